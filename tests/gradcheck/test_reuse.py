"""Compiled code is shared between checks, never when it is stale, and the caller's own is left alone."""

import functools
import types

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks.gradient_corpus import SQUARED, SQUARED_GRADIENT, edited, with_forward_rule, with_rule
from jaxreg.gradcheck import check_gradient, programs

ZEROS = (np.zeros(3), 0.0)


@pytest.mark.parametrize("f", [SQUARED, with_rule(SQUARED, SQUARED_GRADIENT)], ids=["plain", "custom_vjp"])
def test_new_data_and_a_new_function_share_a_program(H, f, monkeypatch):
    X, y = H
    assert check_gradient(f, SQUARED_GRADIENT, ZEROS, X, y).ok
    monkeypatch.setattr(programs, "Program", None)
    report = check_gradient(lambda *args: f(*args), SQUARED_GRADIENT, ZEROS, 2 * X, y + 1)
    assert (report.ok, report.witnesses) == (True, ("jax.grad", "finite differences"))


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit, jax.checkpoint], ids=["plain", "jit", "checkpoint"])
@pytest.mark.parametrize("make", [float, functools.partial(np.full, 2)], ids=["number", "array"])
def test_a_changed_constant_is_seen(wrap, make):
    def cost_with(scale):
        return wrap(lambda w: jnp.sum(scale * w**2))

    assert check_gradient(cost_with(make(1)), lambda w: 2 * w, [1, 2]).ok
    assert not check_gradient(cost_with(make(1.00001)), lambda w: 2 * w, [1, 2]).ok


def test_a_closure_changed_in_place_is_seen():
    x = np.ones(2)
    f = lambda w: jnp.sum(x * w**2)  # noqa: E731
    assert check_gradient(f, lambda w: 2 * w, [1, 2]).ok
    x[1] = 3
    assert not check_gradient(f, lambda w: 2 * w, [1, 2]).ok


def test_a_changed_rule_is_seen(H):
    assert check_gradient(with_rule(SQUARED, SQUARED_GRADIENT), None, ZEROS, *H).ok
    assert not check_gradient(with_rule(SQUARED, edited(lambda dw, db: (dw, -db))), None, ZEROS, *H).ok


def held_in(place, x):
    """A function that returns x, which it finds in this kind of place."""
    if place == "global":
        return eval("lambda: x", {"x": x})
    holder = {"dict": {0: x}, "list": [x], "tuple": (x,), "object": types.SimpleNamespace(x=x)}.get(place)
    if holder is None:
        return lambda: x
    return lambda: holder.x if place == "object" else holder[0]


@pytest.mark.parametrize("used_before", [False, True])
@pytest.mark.parametrize("place", ["cell", "global", "dict", "list", "object", "tuple"])
def test_closing_over_numpy_leaves_the_callers_code_compiled(place, used_before, monkeypatch):
    x = np.array([0.1, 0.7])
    data = held_in(place, x)
    f = lambda w: jnp.sum((data() * w) ** 2)  # noqa: E731
    compiled = jax.jit(f)
    if used_before:
        compiled(np.ones(2))
    monkeypatch.setattr(jax, "clear_caches", lambda: pytest.fail("cleared the caches"))
    report = check_gradient(f, lambda w: 2 * data() ** 2 * w, np.ones(2))
    assert (report.ok, report.notes) == (True, ())
    assert report.max_relative_error < 1e-12
    assert data() is x
    assert compiled(np.ones(2)).dtype == np.float32
    assert compiled(np.ones(2)) == pytest.approx(0.5)


def test_no_variable_of_the_caller_is_reassigned_during_a_check():
    x = np.array([0.1, 0.7])
    scope, seen = {"x": x}, []
    peek = iter(lambda: scope["x"] is x, None).__next__  # reads the caller's own globals, not a copy
    scope["note"] = lambda: seen.append(peek())
    f = eval("lambda w: (note(), ((x * w) ** 2).sum())[1]", scope)
    assert check_gradient(f, lambda w: 2 * x**2 * w, np.ones(2)).ok
    assert set(seen) == {True}


@pytest.mark.parametrize("used_before", [False, True])
@pytest.mark.parametrize("kind", ["custom_vjp", "opaque"])
def test_an_array_that_no_view_can_replace_works_in_both_precisions(kind, used_before):
    class Settings:
        x = np.array([0.1, 0.7])

    @jax.custom_vjp
    def ruled(w):
        return jnp.sum(jnp.multiply(Settings.x, w) ** 2)

    ruled.defvjp(lambda w: (ruled(w), w), lambda w, g: (2 * g * w * Settings.x * Settings.x,))
    host = jax.jit(lambda w: w * Settings.x)
    if used_before:
        host(np.ones(2))
    f = ruled if kind == "custom_vjp" else lambda w: float(ruled.fun(w))
    report = check_gradient(f, lambda w: 2 * Settings.x**2 * w, np.ones(2))
    assert (report.ok, "jax.grad" in report.witnesses) == (True, kind == "custom_vjp")
    assert report.max_relative_error < 1e-9
    assert host(np.ones((3, 2))).dtype == np.float32


def test_a_changed_forward_rule_is_seen(H):
    assert check_gradient(with_forward_rule(SQUARED, SQUARED_GRADIENT), None, ZEROS, *H).ok
    assert not check_gradient(
        with_forward_rule(SQUARED, edited(lambda dw, db: (dw, -db))), None, ZEROS, *H
    ).ok
