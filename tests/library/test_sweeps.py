"""Every run of a sweep is the same fit done alone, and the best is chosen by the stated rules."""

import itertools

import numpy as np
import pytest

import jaxreg
from jaxreg.selection import minima, planning
from tests.library import oracles
from tests.library.oracles import BASES, assert_close, coefficients, parameters

GRID = {"degree": [3, 1, 2, 3], "l2": [0.1, 0, 0.1]}
METHODS = {
    "direct": ({}, {}),
    "descent": ({"alpha": [0.1, 0.01]}, {"steps": 30}),
    "adam": ({"alpha": [0.1, 0.01]}, {"steps": 30, "solver": "adam"}),
    "huber": ({}, {"loss": "huber"}),
    "huber descent": ({"alpha": [0.1, 0.01]}, {"steps": 30, "loss": "huber"}),
}


@pytest.mark.filterwarnings("ignore::jaxreg.ConvergenceWarning")
@pytest.mark.parametrize("basis", BASES)
@pytest.mark.parametrize("method", METHODS)
def test_each_run_of_an_unsorted_grid_with_repeats_equals_the_fit_alone(method, basis):
    X, y = oracles.problem(columns=1)
    grid, fixed = METHODS[method][0] | GRID, METHODS[method][1] | {"basis": basis, "folds": 2}
    runs, tolerance = jaxreg.sweep(X, y, **grid, **fixed), 1e-6 if method == "huber" else 1e-9
    for index, (model, values) in enumerate(zip(runs, itertools.product(*grid.values()), strict=True)):
        chosen = dict(zip(grid, values, strict=True))
        alone = jaxreg.fit(X, y, **chosen, **fixed)
        assert {name: getattr(runs, name)[index] for name in grid} == chosen
        assert (runs.status[index], model.features) == (alone.status, alone.features)
        assert (runs.cost[index], runs.cv_mse[index]) == pytest.approx((alone.cost, alone.cv_mse), tolerance)
        padding = (0, 3 - model.degree)
        for arrays, read in [
            ((runs.intercept, runs.coef), coefficients),
            ((runs.scaled_intercept, runs.scaled_coef), parameters),
        ]:
            assert_close(
                np.append(arrays[0][index], arrays[1][index]), np.pad(read(alone), padding), tolerance
            )
        assert_close(model.predict(X), alone.predict(X), tolerance)
        assert runs.train_mse[index] == pytest.approx(oracles.rmse(alone.predict(X), y) ** 2, tolerance)
        if "steps" in fixed:
            assert_close(runs.history[index], alone.history)
        assert (model.stderr is None) == (alone.stderr is None)
        if alone.stderr is not None:
            assert_close(model.stderr, alone.stderr)


@pytest.mark.parametrize("method", ["direct", "descent"])
@pytest.mark.parametrize("chunk_values", [1, 1000])
def test_a_grid_run_in_chunks_gives_the_same_results(monkeypatch, method, chunk_values):
    X, y = oracles.problem(columns=1)
    options = GRID | METHODS[method][0] | METHODS[method][1]
    whole = jaxreg.sweep(X, y, **options)
    monkeypatch.setattr(planning, "_CHUNK_VALUES", chunk_values)
    chunked = jaxreg.sweep(X, y, **options)
    for name in ("degree", "l2", "cost", "coef", "intercept", "cv_mse", "cv_stderr", "history"):
        assert_close(getattr(chunked, name), getattr(whole, name))
    assert_close(chunked.best.predict(X), whole.best.predict(X))


def test_compared_solvers_each_run_as_they_would_alone(data):
    solvers, options = ["adam", "gd", "momentum"], {"alpha": [0.003, 0.03, 0.2], "steps": 30}
    runs = jaxreg.sweep(*data, solver=solvers, **options)
    assert list(runs.solver) == list(np.repeat(solvers, 3))
    assert_close(runs.history, np.vstack([jaxreg.sweep(*data, solver=s, **options).history for s in solvers]))


def test_the_best_rate_converges_in_the_fewest_steps(H):
    rates = [0.1, 1.7, 1.0, 0.5, 1e-4, 3]
    runs, Z = jaxreg.sweep(*H, alpha=rates), oracles.design(H[0])
    gaps = (oracles.descend(Z, H[1], 0.5, 100).path - oracles.ridge(Z, H[1])) @ Z.T
    assert runs.converged_at[3] == 1 + np.argmax(np.sqrt(np.mean(gaps**2, axis=1)) <= 1e-6 * H[1].std())
    assert runs.best_index == np.nanargmin(runs.converged_at) == 2
    assert runs.advice.startswith("use alpha 1,")


def test_if_none_converged_the_best_rate_ended_lowest(H):
    runs = jaxreg.sweep(*H, alpha=[1e-5, 1e-3, 1e-4])
    assert (set(runs.status), runs.best_index) == ({"slow"}, 1)


def test_winning_rates_are_ranked_on_held_out_rows():
    X, y = oracles.problem(columns=1)
    runs = jaxreg.sweep(X, y, alpha=[0.01, 0.3, 5], degree=[1, 2, 7])
    assert runs.winners.tolist() == [3, 4, 5]
    assert np.argmin(runs.cost[3:6]) == 2
    assert runs.best_index == 3 + np.argmin(runs.cv_mse[3:6]) == 4
    assert np.isinf(runs.cv_mse[6:]).all()


def test_the_simplest_model_lies_within_one_standard_error(data):
    runs = jaxreg.sweep(*data, degree=[2, 1], l2=np.geomspace(1e-4, 10, 15))
    best = np.argmin(runs.cv_mse)
    close = np.flatnonzero(runs.cv_mse <= runs.cv_mse[best] + runs.cv_stderr[best])
    assert runs.best_index == best
    assert runs.simplest_index == min(close, key=lambda run: (runs.degree[run], -runs.l2[run])) != best


@pytest.mark.parametrize("offset", [0, 1e6])
def test_of_several_perfect_fits_the_lowest_degree_is_best(offset):
    x = np.linspace(-3, 5, 30)
    assert jaxreg.sweep(x, offset + x**2 - x, degree=range(8, 0, -1)).best.degree == 2


def test_without_folds_degrees_are_not_ranked_by_training_cost(data):
    runs = jaxreg.sweep(*data, degree=[1, 2], folds=0)
    assert np.isnan(runs.cv_mse).all()
    with pytest.raises(jaxreg.InputError, match="folds"):
        _ = runs.best


def test_a_sweep_is_a_sequence_and_a_table(H):
    runs = jaxreg.sweep(*H, alpha=[0.001, 0.5, 3])
    assert [model.alpha for model in runs] == runs.to_frame()["alpha"].tolist() == [0.001, 0.5, 3]
    assert (len(runs), runs[-1].alpha, runs[np.int64(1)].alpha) == (3, 3, 0.5)
    assert ["best" in line for line in repr(runs).splitlines()] == [False, False, True, False]
    with pytest.raises(IndexError):
        runs[3]


def test_a_long_sweep_prints_briefly_and_shows_the_best(H):
    text = repr(jaxreg.sweep(*H, alpha=np.geomspace(1e-4, 10, 500)))
    assert len(text.splitlines()) <= 32
    assert all(word in text for word in ("best", "slow", "diverged", "of 500 runs"))


def test_progress_rises_to_one(data):
    seen = []
    jaxreg.sweep(*data, degree=[1, 2], progress=seen.append)
    assert seen == sorted(seen)
    assert 0 <= seen[0] < seen[-1] == 1


@pytest.mark.parametrize("options", [{}, {"alpha": [0.01, 0.1], "steps": 20}], ids=["optimum", "descent"])
def test_degrees_penalties_and_folds_of_any_loss_run_side_by_side(monkeypatch, options):
    searches, original = [], minima.minimise
    monkeypatch.setattr(minima, "minimise", lambda *a: searches.append(a[1].shape[:2]) or original(*a))
    jaxreg.sweep(*oracles.problem(columns=1), loss="huber", degree=range(2, 8), l2=[0, 0.1, 1], **options)
    assert searches == [(6, 18)]
