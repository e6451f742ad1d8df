"""The fast paths take exactly the steps of a plain loop over the rows."""

import numpy as np
import optax
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxreg
from jaxreg.optimize import tiling
from jaxreg.runtime import limits
from tests.library import oracles
from tests.library.oracles import BASES, SCALES, assert_close, parameters

STEPS = 30
FRACTIONS = np.array([0.02, 0.6, 1.05])
START = ([0.5, -1.0, 2.0], -3.0)


def assert_follows_loop(X, y, terms=None, weights=None, options=None, oracle=None, rates=None, **both):
    """`terms` choose the scaled columns; `options` go to jaxreg alone, `oracle` to the loop alone."""
    terms, rows = terms or {}, np.arange(len(y)).repeat(1 if weights is None else weights)
    Z = oracles.design(X[rows], **terms)
    rates = rates or FRACTIONS * 2 / oracles.curvatures(Z, both.get("l2", 0))[-1]
    runs = jaxreg.sweep(
        X, y, alpha=rates, steps=STEPS, weights=weights, record=True, **terms, **(options or {}), **both
    )
    for index, alpha in enumerate(rates):
        expected = oracles.descend(Z, y[rows], alpha, STEPS, **(oracle or {}), **both)
        np.testing.assert_allclose(runs.history[index], expected.history, 1e-9, 1e-18 * expected.history[0])
        assert_close(runs.path[index], expected.path)
        assert_close(runs.gradients[index], expected.gradients)
        assert_close(parameters(runs[index]), expected.path[-1])
        assert runs.cost[index] == pytest.approx(expected.history[-1], rel=1e-9)
        if runs.status[index] != "diverged":
            assert_close(runs[index].predict(X[rows]), Z @ expected.path[-1])


KINDS = {
    "plain": lambda X: X,
    "badly scaled": lambda X: X * [1e4, 1, 1e-3],
    "offset": lambda X: X + 1e3,
    "nearly collinear": lambda X: X[:, :1] + 1e-6 * X,
    "rank-deficient": lambda X: np.column_stack([X[:, :2], X[:, 0] - 2 * X[:, 1]]),
}


@settings(max_examples=80)
@given(
    seed=st.integers(0, 10**6),
    rows=st.integers(8, 40),
    kind=st.sampled_from(list(KINDS)),
    scale=st.sampled_from(SCALES),
    intercept=st.booleans(),
    weighted=st.booleans(),
    l2=st.sampled_from([0, 1e-3, 2]),
    start=st.sampled_from([None, START]),
)
def test_plain_descent(seed, rows, kind, scale, intercept, weighted, l2, start):
    X, y = oracles.problem(seed, rows)
    start = start and (start[0], start[1] * intercept)
    weights = np.arange(rows) % 4 if weighted else None
    assert_follows_loop(
        KINDS[kind](X), y, {"scale": scale, "intercept": intercept}, weights, l2=l2, start=start
    )


@pytest.mark.parametrize("l2", [0, 0.1])
@pytest.mark.parametrize("scale", ["zscore", "none"])
@pytest.mark.parametrize("shape", [(2, 3), (12, 300)])
def test_wide_data(shape, scale, l2):
    start = (np.cos(np.arange(shape[1])), 1.0)
    assert_follows_loop(*oracles.problem(0, *shape), {"scale": scale}, l2=l2, start=start)


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("basis", BASES)
def test_polynomials(basis, scale):
    terms = {"degree": 3, "basis": basis, "scale": scale}
    assert_follows_loop(*oracles.problem(columns=2), terms, np.arange(40) % 3, l2=0.01)


@pytest.mark.parametrize(
    ("solver", "rule"),
    [
        ("momentum", oracles.momentum),
        ("adam", oracles.adam),
        (lambda alpha: optax.sgd(alpha, 0.5, nesterov=True), lambda: oracles.momentum(0.5, nesterov=True)),
    ],
    ids=["momentum", "adam", "factory"],
)
@pytest.mark.parametrize("kind", ["plain", "badly scaled", "rank-deficient"])
@pytest.mark.parametrize("terms", [{}, {"scale": "max", "intercept": False}], ids=["zscore", "origin"])
def test_optimizers(data, solver, rule, kind, terms):
    X, y = data
    extra = {"options": {"solver": solver}, "oracle": {"rule": rule}, "rates": [0.003, 0.03, 0.2]}
    assert_follows_loop(KINDS[kind](X), y, terms, **extra, l2=0.1, start=(START[0], 0))


@pytest.mark.parametrize(
    ("schedule", "factor"),
    [
        ("linear", lambda done: 1 - done / STEPS),
        ("cosine", lambda done: (1 + np.cos(np.pi * done / STEPS)) / 2),
        ("invscaling", lambda done: (done + 1) ** -0.25),
        (optax.exponential_decay(1.0, 10, 0.5), lambda done: 0.5 ** (done / 10)),
    ],
    ids=["linear", "cosine", "invscaling", "optax"],
)
def test_schedules(data, schedule, factor):
    assert_follows_loop(*data, options={"schedule": schedule}, oracle={"schedule": factor})


@pytest.mark.parametrize(
    "loss", [{"loss": "huber", "delta": 0.7}, {"loss": "log_cosh", "delta": 0.7}], ids=["huber", "cosh"]
)
@pytest.mark.parametrize("terms", [{}, {"scale": "none", "intercept": False}], ids=["zscore", "origin"])
def test_other_losses(data, loss, terms):
    assert_follows_loop(*data, terms, np.arange(40) % 4, l2=0.1, start=(START[0], 0), **loss)


def test_rows_taken_a_block_at_a_time(monkeypatch):
    monkeypatch.setattr("jaxreg.selection.row_problem.block_size", lambda *_: 128)
    assert_follows_loop(*oracles.problem(rows=300), loss="huber", delta=0.7, l2=0.1)


def test_runs_cut_into_uneven_tiles_and_steps_into_calls(data, monkeypatch):
    monkeypatch.setattr(tiling, "_CPU_TILE", 1)
    monkeypatch.setattr(tiling, "_CALL_VALUES", 500)
    extra = {
        "options": {"solver": "momentum", "schedule": "linear"},
        "rates": list(np.geomspace(1e-3, 0.5, 19)),
    }
    oracle = {"rule": oracles.momentum, "schedule": lambda done: 1 - done / STEPS}
    assert_follows_loop(*data, **extra, oracle=oracle)


@pytest.mark.parametrize("scale", SCALES)
def test_a_constant_column_never_moves(data, scale):
    X, y = data[0][:, :2], data[1]
    runs = jaxreg.sweep(
        np.column_stack([X, 14.62 + 0 * y]), y, alpha=[0.01, 0.1, 0.2], steps=STEPS, scale=scale
    )
    expected = oracles.descend(oracles.design(X, scale=scale), y, 0.1, STEPS)
    assert_close(parameters(runs[1]), [*expected.path[-1], 0])


@pytest.mark.parametrize("call_values", [1 << 22, 100])
def test_a_thinned_history_keeps_true_values_and_both_ends(data, monkeypatch, call_values):
    options = {"alpha": [0.01, 0.1, 0.2], "steps": STEPS, "record": True}
    whole = jaxreg.sweep(*data, **options)
    monkeypatch.setattr(limits, "HISTORY_VALUES", 25)
    monkeypatch.setattr(tiling, "_CALL_VALUES", call_values)
    thin = jaxreg.sweep(*data, **options)
    assert whole.history_steps.tolist() == list(range(1, STEPS + 1))
    assert thin.history.size <= 25
    assert thin.history_steps[[0, -1]].tolist() == [1, STEPS]
    assert_close(thin.history, whole.history[:, thin.history_steps - 1])
    assert_close(thin.path, whole.path[:, thin.history_steps - 1])


def test_float32_follows_float64_to_its_own_precision(H):
    single, double = (jaxreg.sweep(*H, alpha=[0.001, 0.5, 3], dtype=dtype) for dtype in ("float32", float))
    assert list(single.status) == list(double.status) == ["slow", "converged", "diverged"]
    np.testing.assert_allclose(single.history[:2], double.history[:2], rtol=1e-3)
    np.testing.assert_allclose(single.coef[:2], double.coef[:2], rtol=1e-3)
    assert single.history.dtype == np.float32


@pytest.mark.parametrize("steps", [1, 2, 97, 1000])
@pytest.mark.parametrize("kind", ["plain", "rank-deficient", "nearly collinear"])
def test_composed_steps_equal_the_plain_loop(data, kind, steps):
    """Recording needs every step's parameters, so it takes the loop."""
    X, y = KINDS[kind](data[0]), data[1]
    rates = np.array([1e-9, 0.01, 0.5, 0.7, 0.999, 1.02, 30, 1e200]) * jaxreg.diagnose(X, y).alpha_max
    composed, looped = (
        jaxreg.sweep(X, y, alpha=rates, steps=steps, record=record) for record in (False, True)
    )
    finite = looped.history < 1e300
    np.testing.assert_allclose(composed.history[finite], looped.history[finite], rtol=1e-10)
    assert (composed.history[~finite] >= 1e300).all()
    assert_close(composed.scaled_coef[:5], looped.scaled_coef[:5], 1e-11)
    np.testing.assert_array_equal(composed.converged_at, looped.converged_at)
    assert list(composed.status) == list(looped.status)
