"""What a pass rules out besides wrong numbers: crashes, side effects, empty templates and broken rules."""

import json
import math
import types

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

from benchmarks.gradient_corpus import SQUARED, SQUARED_GRADIENT, away_from, opaque, raising, with_rule
from jaxreg.gradcheck import Slip, check_gradient
from jaxreg.runtime.errors import InputError

ZEROS = (np.zeros(3), 0.0)


@pytest.mark.parametrize("f", [SQUARED, opaque(SQUARED)], ids=["traceable", "opaque"])
@pytest.mark.parametrize("error", [RuntimeError, ZeroDivisionError])
def test_a_gradient_that_raises_at_the_probes_fails_with_the_exception(Z, f, error):
    report = check_gradient(f, raising(SQUARED_GRADIENT, away_from(ZEROS), error), ZEROS, *Z)
    assert (report.ok, report.slip, report.mismatches) == (False, Slip.EXCEPTION, ())
    assert f"8 of 9 points where f is finite: {error.__name__}: not here (gradient_corpus.py, line" in str(
        report
    )
    assert json.loads(json.dumps(report.to_json(), allow_nan=False))["exception"] == report.exception


@pytest.mark.parametrize("size", [2, 100])
def test_division_by_zero_at_the_given_point_counts_only_if_the_cost_is_smooth_there(size):
    def direction(w):
        return w * (1 / math.hypot(*w))

    assert check_gradient(jnp.linalg.norm, direction, np.zeros(size)).ok
    report = check_gradient(lambda w: w @ w, lambda w: 2 * math.hypot(*w) * direction(w), np.zeros(size))
    assert report.slip == Slip.EXCEPTION


def test_a_gradient_may_refuse_a_given_point_outside_the_domain():
    def grad(x):
        assert x > 0
        return 1 / x

    assert check_gradient(jnp.log, grad, -1.0).ok


def test_a_cost_defined_at_one_point_is_not_verified(Z):
    def f(p, X, y):
        return jnp.where(jnp.all(p[0] == 0) & (p[1] == 0), SQUARED(p, X, y), jnp.nan)

    report = check_gradient(f, SQUARED_GRADIENT, ZEROS, *Z)
    assert (report.ok, report.points) == (False, 1)
    assert "too few points could be judged" in str(report)


def test_changed_arguments_are_named_and_the_callers_are_untouched():
    def f(w, target):
        target -= w
        return np.sum(target**2)

    def grad(w, target):
        w -= target
        return 2 * w

    w, target = np.ones(2), np.array([3.0, 5.0])
    report = check_gradient(f, grad, w, target)
    assert (report.ok, report.slip, report.mismatches) == (False, Slip.MUTATION, ())
    assert report.mutations == (
        "f changes its argument target in place",
        "grad changes its argument w in place",
    )
    assert (w.tolist(), target.tolist()) == ([1, 1], [3, 5])


@pytest.mark.parametrize("holder", [dict, pd.DataFrame, lambda columns: types.SimpleNamespace(**columns)])
def test_a_change_inside_a_container_is_found(holder):
    def columns(data):
        return vars(data) if isinstance(data, types.SimpleNamespace) else data

    def grad(w, data):
        columns(data)["x"] *= 2
        return w * columns(data)["x"].sum()

    data = holder({"x": np.array([1.0, 2])})
    report = check_gradient(lambda w, data: w**2 * columns(data)["x"].sum(), grad, 1.0, data)
    assert (report.slip, report.mismatches) == (Slip.MUTATION, ())
    assert "grad changes its argument data" in str(report)
    assert list(columns(data)["x"]) == [1, 2]


def test_a_replaced_entry_is_a_change_but_a_rebound_jax_array_is_not():
    def replacing(p):
        p["w"] = 2 * p["w"]
        return p

    def rebinding(w):
        doubled = w
        doubled += w
        return doubled + w - w * 1

    (change,) = check_gradient(lambda p: p["w"] @ p["w"], replacing, {"w": jnp.ones(2)}).mutations
    assert "p['w']" in change
    assert check_gradient(lambda w: w @ w, rebinding, jnp.ones(2)).ok


@pytest.mark.parametrize("size", [3, 100])
@pytest.mark.parametrize("f", [lambda w: 0, lambda w: 0.0 * w.sum(), lambda w: float(w[0]) * 0 + 7])
def test_an_unfilled_template_is_not_ok(f, size):
    report = check_gradient(f, np.zeros_like, np.zeros(size))
    assert (report.ok, report.slip) == (False, Slip.CONSTANT)
    assert "does not depend on its parameters" in str(report)


def test_a_cost_that_varies_only_by_rounding_is_constant():
    assert check_gradient(lambda w: jnp.sum(jax.nn.softmax(w)), None, np.ones(3)).slip == Slip.CONSTANT


def test_a_cost_that_is_flat_only_around_the_given_point_is_checked():
    f, grad = lambda w: jnp.maximum(1 - w, 0) ** 2, lambda w: -2 * max(1 - w, 0)
    assert check_gradient(f, grad, 3.0).ok
    assert not check_gradient(f, lambda w: 0.0, 3.0).ok


@pytest.mark.parametrize("by_hand", [None, SQUARED_GRADIENT])
def test_a_rule_that_ignores_its_cotangent_fails(Z, by_hand):
    report = check_gradient(with_rule(SQUARED, SQUARED_GRADIENT, jnp.ones_like), by_hand, ZEROS, *Z)
    assert (report.ok, report.slip, report.mismatches) == (False, Slip.DERIVATIVE_RULE, ())


@pytest.mark.parametrize("uses_cotangent", [False, True])
def test_a_rule_written_in_numpy_is_checked_too(uses_cotangent):
    f = jax.custom_vjp(lambda w: np.sum(np.sin(np.asarray(w))))
    f.defvjp(lambda w: (f(w), np.asarray(w)), lambda w, g: (np.cos(w) * (float(g) if uses_cotangent else 1),))
    assert check_gradient(f, None, np.ones(2)).ok == uses_cotangent
    assert check_gradient(f, np.cos, np.ones(2)).ok == uses_cotangent


def test_a_forward_pass_that_returns_another_value_fails():
    f = jax.custom_vjp(jnp.sin)
    f.defvjp(lambda x: (jnp.sin(x) + 1, x), lambda x, g: (g * jnp.cos(x),))
    assert "its custom rule gives the value" in check_gradient(f, None, 1.0).rule_error


@pytest.mark.parametrize("use", [lambda t: t + 1, jnp.ones_like], ids=["affine", "constant"])
def test_a_forward_rule_that_is_not_linear_fails(use):
    f = jax.custom_jvp(jnp.sin)
    f.defjvp(lambda x, t: (f(*x), jnp.cos(*x) * use(*t)))
    assert "forward mode" in check_gradient(f, None, 1.0).rule_error


def test_a_rule_that_crashes_is_an_error_unless_another_gradient_is_under_test():
    f = jax.custom_jvp(jnp.sin)
    f.defjvp(lambda x, t: (f(*x), jnp.cos(*x) * abs(*t)))
    with pytest.raises(InputError, match="Transpose rule"):
        check_gradient(f, None, 1.0)
    assert "jax.grad(f) raises NotImplementedError" in check_gradient(f, np.cos, 1.0).notes[0]


def test_a_cost_that_scales_its_parameters_in_place_is_found_from_zero():
    def f(w):
        w *= 2
        return w @ w

    assert check_gradient(f, lambda w: 8 * w, np.zeros(2)).mutations == ("f changes its argument w in place",)


def test_an_added_entry_is_a_change():
    def grad(p):
        p["last"] = 2 * p["w"]
        return {"w": p["last"]}

    params = {"w": np.ones(2)}
    report = check_gradient(lambda p: p["w"] @ p["w"], grad, params)
    assert report.mutations == ("grad changes its argument p['last'] in place",)
    assert list(params) == ["w"]


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit, jax.checkpoint], ids=["plain", "jit", "checkpoint"])
@pytest.mark.parametrize("use", [lambda g: g, jnp.mean], ids=["right", "averaged"])
def test_a_rule_under_a_sum_is_given_uneven_cotangents(wrap, use):
    sine = jax.custom_vjp(lambda x: (jnp.sin(x), 2 * x))  # whose second result is not meant to be used
    sine.defvjp(lambda x: (sine(x), x), lambda x, g: (use(g[0]) * jnp.cos(x),))
    report = check_gradient(wrap(lambda x, b: sine(x)[0].sum() + b**2), None, np.ones(3), 1.0, argnums=(0, 1))
    assert report.ok == (use is not jnp.mean)
    assert report.ok or "fails for x when the entries of its cotangent differ" in str(report)


def test_a_cost_is_judged_as_numpy_runs_it_where_its_trace_differs():
    def f(w):
        prediction = 2 * w
        error = prediction
        error -= 1  # which changes the prediction too, but not in JAX
        return error @ prediction

    assert not check_gradient(f, jax.grad(f), np.zeros(2)).ok
    report = check_gradient(f, lambda w: 4 * (2 * w - 1), np.zeros(2))
    assert (report.ok, report.witnesses) == (True, ("finite differences",))
    assert "gives another value when JAX traces it" in report.notes[0]
    assert check_gradient(f, None, jnp.zeros(2)).ok
