import json
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest

from benchmarks.gradient_corpus import SQUARED, SQUARED_GRADIENT, edited
from jaxreg.gradcheck import Slip, check_gradient
from jaxreg.runtime.errors import InputError
from jaxreg.testing import assert_gradient


def square(w):
    return np.sum(np.asarray(w) ** 2)


@pytest.mark.parametrize(
    "convert",
    [np.ndarray.tolist, np.int32, np.float32, lambda a: jnp.asarray(a, jnp.float32)],
    ids=["lists", "int32", "float32", "jax float32"],
)
def test_any_input_type_is_checked_in_float64(H, convert):
    report = check_gradient(SQUARED, SQUARED_GRADIENT, (convert(np.ones(3)), 1), *map(convert, H))
    assert report.max_relative_error < 1e-10
    assert not jax.config.read("jax_enable_x64")


def test_data_frames_keep_their_labels():
    frame = pd.DataFrame({"x": np.float32([1, 2, 3]), "y": [2, 4, 7]})
    assert check_gradient(
        lambda w, d: ((w * d.x - d.y) ** 2).sum(), lambda w, d: (2 * (w * d.x - d.y) * d.x).sum(), 1, frame
    ).ok


def test_index_arrays_and_functional_updates():
    def grad(w, index):
        return (0 * w).at[index].add(2 * w[index])

    assert check_gradient(lambda w, index: jnp.sum(w[index] ** 2), grad, [1, 2, 3], np.array([0, 2, 2])).ok


@pytest.mark.parametrize("used_before", [False, True])
@pytest.mark.parametrize("convert", [lambda value: value, float], ids=["traceable", "opaque"])
def test_a_jitted_closure_over_numpy_works_in_both_precisions(used_before, convert):
    x = np.array([0.1, 0.7])
    compiled = jax.jit(lambda w: jnp.sum((x * w) ** 2))
    if used_before:
        compiled(np.ones(2))
    report = check_gradient(lambda w: convert(compiled(w)), lambda w: 2 * x**2 * w, np.ones(2))
    assert report.ok
    assert report.max_relative_error < 1e-9
    after = compiled(np.ones(2))
    assert after.dtype == np.float32
    assert after == pytest.approx(0.5)


def test_closed_over_float32_widens_the_tolerance_but_still_finds_bugs(H):
    X, y = map(jnp.asarray, H)

    def f(w):
        return jnp.sum((X @ w - y) ** 2) / 2

    optimum = np.linalg.lstsq(*H)[0]
    report = check_gradient(f, lambda w: X.T @ X @ w - X.T @ y, optimum)
    assert report.ok
    assert "below float64" in str(report)
    assert check_gradient(f, lambda w: 1.01 * X.T @ (X @ w - y), optimum).slip == Slip.FACTOR


def test_half_precision_does_not_excuse_a_bug():
    assert check_gradient(square, lambda w: np.float16(3 * w), [1, 2]).mismatches[0].at_given_point


class Layer(NamedTuple):
    weight: np.ndarray
    bias: None


def test_coordinates_of_any_pytree_are_named():
    def f(p):
        return square(p["layer"].weight) + p["gain"] ** 2

    def grad(p):
        return {"gain": 2 * p["gain"], "layer": Layer(p["layer"].weight * [[2, 2], [1, 2]], None)}

    (mismatch,) = check_gradient(f, grad, {"layer": Layer(np.ones((2, 2)), None), "gain": 3}).mismatches
    assert (mismatch.name, mismatch.index) == ("params['layer'].weight[1, 0]", 3)


@pytest.mark.parametrize("names", [(["size", "bed", "age"], "b"), np.array(["size", "bed", "age", "b"])])
def test_names_reach_the_text_and_strict_json(H, names):
    grad = edited(lambda dw, db: [dw * [1, np.nan, 1], db])
    report = check_gradient(SQUARED, grad, ([0, 0, 0], 0), *H, names=names)
    assert not report
    assert "bed: gradient nan" in str(report)
    data = json.loads(json.dumps(report.to_json(), allow_nan=False))
    assert (data["ok"], data["slip"]) == (False, "not_finite")
    assert [(m["name"], m["claimed"]) for m in data["mismatches"]] == [("bed", None)]


@pytest.mark.parametrize("wrong", [None, 1.0, {"v": [1, 1]}, {"w": [1, 1, 1]}, {"w": "text"}])
def test_a_wrong_layout_is_a_finding(wrong):
    report = check_gradient(lambda p: square(p["w"]), lambda p: wrong, {"w": [1, 2]})
    assert (report.ok, report.slip) == (False, Slip.SHAPE)


@pytest.mark.parametrize(
    ("f", "grad", "params", "options", "cause"),
    [
        (3, None, 1.0, {}, "f must be a function"),
        (square, np.ones(2), 1.0, {}, "grad must be a function"),
        (square, None, {}, {}, "holds 0 numbers"),
        (square, None, np.broadcast_to(0.0, 20_000_001), {}, "1 to 20,000,000"),
        (square, None, [1, np.nan], {}, r"params\[1\] is nan"),
        (square, None, {"w": "one"}, {}, r"params\['w'\] must hold real numbers"),
        (square, None, 1j, {}, "must hold real numbers"),
        (square, None, [1, 2], {"names": ["a"]}, "1 entries for 2 parameters"),
        (square, None, [1, 2], {"seed": -1}, "seed"),
        *((square, None, [1, 2], {"argnums": bad}, "argnums must be") for bad in (1, (), (0, -1), "0", 0.0)),
        (square, None, [1, 2], {"has_aux": True}, r"must return \(cost, aux\)"),
        (lambda w: (square(w), w), None, [1, 2], {}, "pass has_aux=True"),
        (square, None, [1, 2], {}, "grad=None needs jax.grad"),
        (lambda w: w**2, None, [1, 2], {}, r"one real number, not shape \(2,\)"),
        (lambda w: None, None, [1, 2], {}, "not NoneType"),
        (square, lambda w, extra: w, [1, 2], {}, r"grad\(params, \*args\) raised TypeError"),
    ],
)
def test_bad_input_gets_one_line_that_names_the_cause(f, grad, params, options, cause):
    with pytest.raises(InputError, match=cause) as caught:
        check_gradient(f, grad, params, **options)
    assert "\n" not in str(caught.value)


def test_assert_gradient_raises_with_the_report():
    assert assert_gradient(square, lambda w: 2 * w, [1, 2]).ok
    with pytest.raises(AssertionError, match=r"(?s)second: gradient 2, .* 4\b.*factor of 2"):
        assert_gradient(square, lambda w: w * [2, 1], [1, 2], names=["first", "second"])


def test_a_tracer_is_refused_and_concrete_arguments_work_under_jit():
    with pytest.raises(InputError, match="concrete"):
        jax.jit(lambda w: check_gradient(jnp.sin, None, w).ok)(1.0)
    assert jax.jit(lambda: check_gradient(jnp.sin, jnp.cos, 1.0).ok)()


@pytest.mark.parametrize("returns_aux", [False, True])
@pytest.mark.parametrize("convert", [lambda value: value, float], ids=["traceable", "opaque"])
def test_aux_is_set_aside(H, convert, returns_aux):
    def f(p, X, y):
        return convert(SQUARED(p, X, y)), {"label": "text", "w": p[0]}

    def grad(p, X, y, factor=1):
        dw, db = SQUARED_GRADIENT(p, X, y)
        return ((dw, factor * db), {"label": "text"}) if returns_aux else (dw, factor * db)

    assert check_gradient(f, grad, ([0, 0, 0], 0), *H, has_aux=True).ok
    assert check_gradient(f, lambda *a: grad(*a, 2), ([0, 0, 0], 0), *H, has_aux=True).slip == Slip.FACTOR


def test_jax_grad_serves_as_it_is_with_argnums_and_aux(H):
    def f(X, w, y, b):
        return SQUARED((w, b), X, y), w

    options = {"argnums": (-1, 1), "has_aux": True}
    for grad in None, jax.grad(f, **options):
        assert check_gradient(f, grad, H[0], np.ones(3), H[1], 0.0, **options).coordinates == 4
        assert assert_gradient(f, grad, H[0], np.ones(3), H[1], 0.0, **options).notes == ()


def test_indices_and_settings_among_the_parameters_are_passed_over():
    def f(p):
        return jnp.sum(p["w"][p["index"]] ** 2) + p["b"] ** 2 * (p["mode"] == "on")

    def grad(p):
        return {"w": np.bincount(p["index"], 2 * p["w"][p["index"]]), "b": 2 * p["b"]}

    params = {"w": [1, 2], "b": 0, "index": np.array([0, 1, 1]), "mode": "on", "key": jax.random.key(0)}
    for gradient in grad, None:
        report = check_gradient(f, gradient, params)
        assert (report.ok, report.coordinates) == (True, 3)
        assert "params['index'], params['key'], params['mode']" in report.notes[0]


def test_an_integer_that_the_gradient_leaves_out_must_be_a_counter_or_a_jax_array():
    f, grad = lambda p: p["w"] ** p["n"], lambda p: {"w": p["n"] * p["w"] ** (p["n"] - 1), "n": None}
    report = assert_gradient(f, grad, {"w": 2.0, "n": jnp.array(3), "step": 7})
    assert report.notes == ("passed over, as not differentiable: params['n']",)
    assert check_gradient(f, grad, {"w": 2.0, "n": 3.0}).slip == Slip.SHAPE


def test_an_intercept_that_starts_from_a_plain_zero_cannot_be_left_out(H):
    report = check_gradient(SQUARED, edited(lambda dw, db: (dw, None)), (np.zeros(3), 0), *H)
    assert [(m.name, m.slip) for m in report.mismatches] == [("params[1]", Slip.MISSING_TERM)]


def test_a_jitted_function_may_be_an_argument():
    scale = np.array([1.0, 2])
    assert check_gradient(lambda w, h: h(w), None, [1, 2], jax.jit(lambda w: scale @ w**2)).ok
