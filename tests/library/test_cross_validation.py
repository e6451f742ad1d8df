"""cv_mse is what refitting by hand on each fold's training rows gives."""

import numpy as np
import pytest

import jaxreg
from jaxreg.design import folds, moments
from tests.library import oracles
from tests.library.oracles import BASES, SCALES, assert_close

LABELS = np.arange(40) % 7 % 4
GRID = {"degree": [1, 2, 3], "l2": [0, 0.05]}


def assert_refits(X, y, labels, weights=None, solve=oracles.ridge, options=GRID, tolerance=1e-9, **terms):
    runs = jaxreg.sweep(X, y, **{"folds": labels, **options}, weights=weights, **terms)
    for model, stderr in zip(runs, runs.cv_stderr, strict=True):

        def train(kept, model=model):
            rows = np.flatnonzero(kept).repeat(1 if weights is None else weights[kept])
            theta = solve(oracles.design(X[rows], degree=model.degree, **terms), y[rows], model.l2)
            scaled = oracles.scaler(X[rows], degree=model.degree, **terms)
            return lambda new: theta[0] + scaled(new) @ theta[1:]

        overall, each = oracles.held_out_errors(X, y, labels, train, weights)
        assert model.cv_mse == pytest.approx(overall, rel=tolerance)
        assert stderr == pytest.approx(np.std(each, ddof=1) / np.sqrt(len(each)), rel=100 * tolerance)


@pytest.fixture
def pair():
    return oracles.problem(columns=2)


@pytest.mark.parametrize("weights", [None, np.arange(40) % 3], ids=["unweighted", "weighted"])
@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("basis", BASES)
def test_scaling_and_basis_are_learned_from_training_rows_only(pair, basis, scale, weights):
    assert_refits(*pair, LABELS, weights, basis=basis, scale=scale)


@pytest.mark.parametrize("scale", SCALES)
def test_without_an_intercept(pair, scale):
    assert_refits(*pair, LABELS, basis="power", scale=scale, intercept=False)


@pytest.mark.parametrize("loss", [{}, {"loss": "huber", "delta": 0.5}], ids=["squared", "huber"])
def test_unfinished_descent(pair, loss):
    def solve(Z, y, l2):
        return oracles.descend(Z, y, 0.05, 30, l2=l2, **loss).path[-1]

    assert_refits(*pair, LABELS, solve=solve, options={**GRID, **loss, "alpha": 0.05, "steps": 30})


def test_the_optimum_of_huber_loss(pair):
    loss = {"loss": "huber", "delta": 0.5}

    def solve(Z, y, l2):
        return oracles.minimum(Z, y, l2=l2, **loss).x

    assert_refits(*pair, LABELS, 1 + np.arange(40) % 3, solve, {**GRID, **loss}, tolerance=1e-5)


@pytest.mark.parametrize("pooled_values", [4_000_000, 100])
@pytest.mark.parametrize("count", ["loo", 40])
def test_leave_one_out(pair, count, pooled_values, monkeypatch):
    monkeypatch.setattr(moments, "_POOLED_VALUES", pooled_values)
    assert_refits(*pair, np.arange(40), options={**GRID, "folds": count})


@pytest.mark.parametrize("labels", [LABELS, np.arange(40)], ids=["folds", "leave-one-out"])
@pytest.mark.parametrize("column", [0, 2], ids=["x", "y"])
def test_a_held_out_outlier_leaves_no_trace_in_the_training_set(pair, labels, column):
    table = np.column_stack(pair)
    table[17, column] = 1e3 if column == 0 else 1e9
    assert_refits(table[:, :2], table[:, 2], labels, tolerance=1e-7)


def test_a_column_that_is_constant_once_a_fold_is_held_out(pair):
    X, y = np.column_stack([pair[0], 0.1 + (np.arange(40) == 5)]), pair[1]

    def train(rows):
        return jaxreg.sweep(X[rows], y[rows], solver="direct")[0].predict

    expected = oracles.held_out_errors(X, y, LABELS, train)[0]
    assert jaxreg.fit(X, y, folds=LABELS).cv_mse == pytest.approx(expected, rel=1e-9)


def test_large_folds_read_in_slabs(monkeypatch):
    monkeypatch.setattr(folds, "_SLAB_VALUES", 1)
    X, y = oracles.problem(rows=13_000, columns=2)
    assert_refits(X, y, np.arange(13_000) // 5000, 1 + np.arange(13_000) % 2, scale="mean")


def test_wide_folds():
    assert_refits(*oracles.problem(columns=220), LABELS, options={"l2": [0, 0.05]})


@pytest.mark.parametrize(
    "labels", [list("abcd"), [-5, 0, 300, 2**40], [0.5, 1.5, 2.5, 3.5]], ids=["text", "integers", "floats"]
)
def test_labels_may_be_of_any_kind(pair, labels):
    given = [labels[label] for label in LABELS]
    assert jaxreg.fit(*pair, folds=given).cv_mse == pytest.approx(jaxreg.fit(*pair, folds=LABELS).cv_mse)


def test_leave_one_out_picks_the_right_degree_for_years(years):
    x, y = years
    noisy = y + 0.05 * np.random.default_rng(0).normal(size=36)
    best = jaxreg.sweep(x, noisy, degree=range(1, 16), folds="loo").best
    assert best.degree == 7
    assert np.sqrt(best.cv_mse) == pytest.approx(0.03734, abs=5e-6)


def test_sorted_rows_are_shuffled_by_the_seed(years):
    first, again, other = (jaxreg.fit(*years, degree=7, folds=5, seed=seed).cv_mse for seed in (0, 0, 1))
    assert first == again != other
    assert 10 * max(first, other) < jaxreg.fit(*years, degree=7, folds=np.arange(36) // 8).cv_mse


def test_five_folds_are_the_default_only_where_models_are_compared(pair):
    assert_close(jaxreg.sweep(*pair, **GRID).cv_mse, jaxreg.sweep(*pair, **GRID, folds=5).cv_mse)
    assert jaxreg.fit(*pair, degree=2, l2=0.1).cv_mse is None


@pytest.mark.parametrize("zero", [0, np.int64(0), 0.0])
def test_zero_folds_turn_validation_off(pair, zero):
    assert np.isnan(jaxreg.sweep(*pair, **GRID, folds=zero).cv_mse).all()
