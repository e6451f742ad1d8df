"""Functions in the style of a course's labs, checked as they stand."""

import json

import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks.gradient_corpus import raising
from jaxreg.gradcheck import Slip, check_cost, check_gradient
from jaxreg.testing import assert_cost, assert_gradient

LINE = np.array([1.0, 2, 4]), np.array([300.0, 500, 820])


def compute_cost(X, y, w, b):
    total = 0.0
    for i in range(X.shape[0]):
        total += (np.dot(X[i], w) + b - y[i]) ** 2
    return total / (2 * X.shape[0])


def compute_gradient(X, y, w, b):
    dj_dw, dj_db = np.zeros_like(w), 0.0
    for i in range(X.shape[0]):
        error = np.dot(X[i], w) + b - y[i]
        dj_dw = dj_dw + error * X[i]
        dj_db += error
    return dj_db / X.shape[0], dj_dw / X.shape[0]


def in_order(*args):
    return compute_gradient(*args)[::-1]


def vectorised(X, y, w, b):
    return jnp.mean((X @ w + b - y) ** 2) / 2


@pytest.mark.parametrize("f", [compute_cost, vectorised])
def test_either_order_passes_where_shapes_tell_them_apart(H, f):
    assert "swapped" not in str(assert_gradient(f, in_order, *H, np.zeros(3), 0, argnums=(2, 3)))
    report = assert_gradient(f, compute_gradient, *H, np.zeros(3), 0, argnums=(2, 3))
    assert "look swapped: it returns (b, w)" in str(report)


def test_two_numbers_in_the_other_order_fail_and_name_the_remedy():
    report = check_gradient(compute_cost, compute_gradient, *LINE, 0, 0, argnums=(2, 3))
    assert (report.ok, report.slip) == (False, Slip.SWAPPED)
    assert "pass argnums=(3, 2)" in str(report)
    assert check_gradient(compute_cost, compute_gradient, *LINE, 0, 0, argnums=(3, 2)).ok


def test_faults_are_named_by_the_costs_own_arguments(H):
    def grad(*args):
        db, dw = compute_gradient(*args)
        return 100 * db, dw * [1, -1, 1]

    report = check_gradient(compute_cost, grad, *H, np.zeros(3), 0, argnums=(2, 3))
    assert [(m.name, m.slip) for m in report.mismatches] == [("w[1]", Slip.SIGN), ("b", Slip.FACTOR)]
    assert "m = 100" in str(report)
    short = check_gradient(compute_cost, lambda *a: (np.zeros(2), 0), *H, np.zeros(3), 0, argnums=(2, 3))
    assert short.shape_error == "w is an array of shape (3,), but its gradient is an array of shape (2,)"


def test_one_argument_may_be_chosen(H):
    report = check_gradient(compute_cost, lambda *a: in_order(*a)[0], *H, [0, 0, 0], 5, argnums=2)
    assert (report.ok, report.coordinates) == (True, 3)


def test_a_loop_over_many_rows_is_neither_traced_nor_called_for_each_coordinate():
    x, calls = np.linspace(0, 1, 300), []

    def f(x, y, w, b):
        calls.append(type(w))
        return sum((w * x[i] + b - y[i]) ** 2 for i in range(len(x))) / (2 * len(x))

    report = check_gradient(f, in_order, x, 2 * x + 1, 0, 0, argnums=(2, 3))
    assert (report.ok, "f loops in Python" in str(report)) == (True, True)
    assert len(calls) < 80
    assert all(issubclass(kind, np.ndarray | float) for kind in calls)


def test_equal_costs_pass_even_at_a_perfect_fit(H):
    X, w = H[0], np.array([0.2, 10, -1.5])
    for y in H[1], X @ w + 50:
        report = assert_cost(compute_cost, vectorised, X, y, w, 50, argnums=(2, 3))
        assert (report.points, report.max_relative_error < 1e-12) == (9, True)


@pytest.mark.parametrize(
    ("edit", "slip", "words"),
    [
        (lambda J, w, b: 2 * J, Slip.FACTOR, "forgotten ½"),
        (lambda J, w, b: 100 * J, Slip.FACTOR, "m = 100 too large"),
        (lambda J, w, b: J + 5, Slip.MISSING_TERM, "add -5"),
        (lambda J, w, b: J + 0.5 * w @ w, Slip.MISSING_TERM, "add -0.5 × the sum of squares of w"),
        (lambda J, w, b: J if b >= 0 else np.nan, Slip.NOT_FINITE, "log(0)"),
        (lambda J, w, b: 0, Slip.CONSTANT, "does not depend"),
        (lambda J, w, b: J if b == 0 else [][0], Slip.EXCEPTION, "IndexError"),
        (lambda J, w, b: (w.fill(0), J)[1], Slip.MUTATION, "f changes its argument w"),
    ],
)
def test_a_wrong_cost_is_named_though_it_may_agree_at_the_given_point(Z, edit, slip, words):
    def f(X, y, w, b):
        return edit(compute_cost(X, y, w, b), w, b)

    report = check_cost(f, vectorised, *Z, np.zeros(3), 0, argnums=(2, 3))
    assert (report.ok, report.slip) == (False, slip)
    assert words in str(report)
    assert json.loads(json.dumps(report.to_json(), allow_nan=False))["slip"] == slip


def test_costs_that_could_not_be_compared_are_not_ok(Z):
    assert check_cost(lambda w: 0, lambda w: 0, [1, 2]).slip == Slip.CONSTANT
    assert "NaN or infinite" in str(check_cost(lambda w: w, lambda w: np.nan, 1.0))
    picky = raising(lambda w, X, y: w**2, lambda w: w != 1)
    report = check_cost(picky, picky, 1.0, *Z)
    assert (report.ok, "too few points" in str(report)) == (False, True)


@pytest.mark.parametrize("xp", [np, jnp])
@pytest.mark.parametrize("dtype", [np.float32, jnp.bfloat16])
def test_a_narrow_cost_is_compared_at_its_own_precision(Z, xp, dtype):
    def f(X, y, w, b):
        return vectorised(X, y, xp.asarray(w).astype(dtype).astype(float), b), "aux"

    arguments, options = (*Z, np.array([100.0, 10, -30]), 400), {"argnums": (2, 3), "has_aux": True}
    assert check_cost(f, vectorised, *arguments, **options).ok
    assert not check_cost(f, lambda *args: 1.5 * vectorised(*args), *arguments, **options).ok


def test_assert_cost_fails_with_the_report_at_the_callers_line():
    with pytest.raises(
        AssertionError, match=r"(?s)at the given point: f 2, reference 1\n.*factor of 2"
    ) as caught:
        assert_cost(lambda w: 2 * w**2, lambda w: w**2, 1.0)
    assert [entry.path.name for entry in caught.traceback.filter(caught)] == ["test_labs.py"]
