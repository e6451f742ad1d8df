"""Stability limits, verdicts and the advice that goes with them."""

import re

import numpy as np
import optax
import pytest

import jaxreg
from jaxreg import ConvergenceWarning, DivergenceError
from tests.library import oracles

NAMES = ["size", "bed", "age"]


def suggested_rate(error):
    return float(re.search(r"try alpha=([\d.e+-]*\d)", str(error.value)).group(1))


def test_the_known_limits_of_the_houses(H):
    raw, scaled = jaxreg.diagnose(*H, scale="none", names=NAMES), jaxreg.diagnose(*H)
    assert (raw.alpha_max, scaled.alpha_max) == pytest.approx((4.51079e-7, 1.86814), rel=3e-6)
    assert scaled.alpha_best == pytest.approx(0.992575, rel=1e-6)
    assert (raw.optimal_cost, scaled.optimal_cost) == pytest.approx((24.896219, 24.896219), rel=1e-7)
    assert (raw.column, scaled.column) == ("size", None)
    assert re.search(r"4\.51e-0?7 diverge because size dwarfs.*z-scoring allows 1\.[89]", raw.advice)


@pytest.mark.parametrize("l2", [0, 0.5])
@pytest.mark.parametrize("scale", oracles.SCALES)
@pytest.mark.parametrize("terms", [{}, {"degree": 2}, {"degree": 2, "basis": "power"}, {"intercept": False}])
def test_the_diagnosis_comes_from_the_hessian(data, terms, scale, l2):
    Z = oracles.design(data[0], scale=scale, **terms)
    values = oracles.curvatures(Z, l2)[0 if terms.get("intercept", True) else 1 :]
    facts = jaxreg.diagnose(*data, scale=scale, l2=l2, **terms)
    expected = (2 / values[-1], 2 / (values[0] + values[-1]), values[-1] / values[0])
    assert (facts.alpha_max, facts.alpha_best, facts.condition) == pytest.approx(expected, rel=1e-9)


def test_the_steps_needed_are_those_that_the_best_rate_takes(data):
    facts = jaxreg.diagnose(*data, scale="max")
    taken = jaxreg.sweep(*data, scale="max", alpha=facts.alpha_best).converged_at[0]
    assert taken == pytest.approx(facts.steps_needed, abs=1)


def test_no_limit_is_stated_where_none_holds(data):
    assert jaxreg.diagnose(*data, loss="huber").alpha_max is None
    assert np.isnan(jaxreg.sweep(*data, solver="adam", alpha=0.1).alpha_max).all()


def test_a_small_step_is_not_convergence(H):
    with pytest.warns(ConvergenceWarning, match="17 steps"):
        model = jaxreg.fit(*H, scale="none", alpha=1e-7, steps=17)
    assert (model.status, len(model.history)) == ("slow", 17)


def test_a_rate_past_the_limit_has_diverged_while_its_cost_still_falls(H):
    runs = jaxreg.sweep(*H, alpha=[0.1, 1.88], steps=10)
    assert runs.cost[1] < runs.cost[0]
    assert (list(runs.status), runs.best_index) == (["slow", "diverged"], 0)


def test_the_verdict_changes_at_the_limit(H):
    limit = jaxreg.diagnose(*H).alpha_max
    runs = jaxreg.sweep(*H, alpha=limit * np.array([1 - 1e-9, 1 + 1e-9]), steps=2)
    assert list(runs.status) == ["oscillating", "diverged"]


@pytest.mark.parametrize("steps", [2, 30, 1000])
def test_oscillating_means_that_most_of_the_excess_changes_sign(diabetes, steps):
    X, y = diabetes
    Z = oracles.design(X)
    curvatures, V = np.linalg.eigh(Z.T @ Z / len(y))
    runs = jaxreg.sweep(X, y, alpha=np.linspace(0.2, 0.4969, 40), steps=steps)
    excess = (
        0.5 * curvatures * (np.array([oracles.parameters(m) - oracles.ridge(Z, y) for m in runs]) @ V) ** 2
    )
    flipping = np.sum(excess * (runs.alpha[:, None] * curvatures > 1), axis=1)
    np.testing.assert_allclose(runs.excess, excess.sum(axis=1), rtol=1e-6)
    np.testing.assert_array_equal(runs.status == "oscillating", flipping > excess.sum(axis=1) / 2)


@pytest.mark.parametrize(
    "options", [{}, {"loss": lambda p, y: 0.5 * (p - y) ** 2}], ids=["exact", "measured"]
)
def test_good_rates_on_a_flat_valley_are_slow(diabetes, options):
    runs = jaxreg.sweep(*diabetes, alpha=[0.3, 0.4, 0.47, 0.4969], **options)
    assert list(runs.status) == ["slow", "slow", "slow", "oscillating"]


def test_every_printed_rate_is_safe_to_paste_back(diabetes):
    for scale in ("none", "zscore"):
        facts = jaxreg.diagnose(*diabetes, scale=scale)
        limit, best, advised = (
            float(re.search(rf"{name} +(\S+)", repr(facts))[1])
            for name in ("alpha_max", "alpha_best", "above")
        )
        assert best < limit
        assert "diverged" not in jaxreg.sweep(*diabetes, scale=scale, alpha=[limit, best, advised]).status
        assert (best, limit) == pytest.approx((facts.alpha_best, facts.alpha_max), rel=1e-5)


def test_the_table_shows_why_a_run_with_the_optimal_cost_is_slow(diabetes):
    rows = [line.split() for line in repr(jaxreg.sweep(*diabetes, steps=5000)).splitlines()]
    slow, converged = (next(row for row in rows if row[0] == rate) for rate in ("0.149", "0.472"))
    assert (slow[1], converged[1], slow[3], rows[0][4]) == ("slow", "converged", converged[3], "excess")
    assert float(slow[4]) > 1000 * float(converged[4])


@pytest.mark.parametrize("options", [{}, {"solver": "adam"}, {"loss": "huber"}])
def test_rates_that_are_all_too_small_get_a_higher_one(H, options):
    advice = jaxreg.sweep(*H, alpha=[1e-5, 1e-4], **options).advice
    rate = float(re.search(r"raise the rate to ([\d.e-]*\d)", advice)[1])
    assert jaxreg.sweep(*H, alpha=rate, **options).status[0] == "converged"


def test_there_is_no_word_of_slow_runs_when_all_converge(diabetes):
    runs = jaxreg.sweep(*diabetes, alpha=[0.4, 0.45], steps=5000)
    assert set(runs.status) == {"converged"}
    assert "slow" not in runs.advice


@pytest.mark.parametrize("batch_size", [1, 10])
def test_mini_batches_get_one_verdict_whatever_the_seed_in_epochs(H, batch_size):
    options = {"alpha": batch_size * np.array([1e-5, 2e-3, 0.09]), "batch_size": batch_size, "epochs": 200}
    sweeps = [jaxreg.sweep(*H, **options, seed=seed) for seed in range(10)]
    assert {tuple(runs.status) for runs in sweeps} == {("slow", "converged", "oscillating")}
    assert np.ptp([runs.converged_at[1] for runs in sweeps]) <= 2
    assert "epochs" in sweeps[0].advice
    assert "step" not in sweeps[0].advice + repr(sweeps[0])


@pytest.mark.parametrize("options", [{}, {"loss": "huber"}, {"alpha": 0.5}, {"solver": "adam"}])
def test_a_models_solver_can_be_asked_for(H, options):
    model = jaxreg.fit(*H, **options)
    np.testing.assert_array_equal(jaxreg.fit(*H, **options | {"solver": model.solver}).coef, model.coef)


@pytest.mark.parametrize("options", [{"alpha": 0.1}, {"solver": "lbfgs"}, {"solver": "gd", "loss": "huber"}])
def test_descent_with_folds_runs_to_convergence(diabetes, options):
    model = jaxreg.fit(*diabetes, folds=5, **options)
    exact = jaxreg.fit(*diabetes, folds=5, loss=model.loss)
    assert (model.status, model.cv_mse) == ("converged", pytest.approx(exact.cv_mse, rel=1e-6))


@pytest.mark.parametrize("solver", ["gd", "momentum"])
@pytest.mark.parametrize("unit", [1e-4, 1e8, -1, 1e-100, 1e100])
def test_the_units_of_y_change_no_verdict_or_step_count(H, unit, solver):
    X, y = H
    runs, scaled = (jaxreg.sweep(X, y * factor, solver=solver) for factor in (1, unit))
    assert list(scaled.status) == list(runs.status)
    np.testing.assert_array_equal(scaled.converged_at, runs.converged_at)


def test_the_default_grid_brackets_the_limit(H):
    runs = jaxreg.sweep(*H)
    np.testing.assert_array_equal(runs.status == "diverged", runs.alpha > 1.86814)
    assert {"slow", "converged", "diverged"} <= set(runs.status)
    assert runs.history.shape == (len(runs), 1000)


def test_runs_that_overflow_leave_the_others_alone(H):
    runs, calm = jaxreg.sweep(*H, alpha=[1e300, 0.5, 50]), jaxreg.sweep(*H, alpha=[0.1, 0.5, 0.2])
    assert list(runs.status) == ["diverged", "converged", "diverged"]
    np.testing.assert_array_equal(runs.history[1], calm.history[1])
    assert runs.best.cost == pytest.approx(24.896219)
    with pytest.warns(ConvergenceWarning, match="diverged"):
        runs[0].predict(H[0])


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("solver", ["gd", "momentum", "adam", "lbfgs"])
def test_each_solver_converges_unaided(H, solver, dtype):
    model = jaxreg.fit(*H, solver=solver, dtype=dtype)
    gap = oracles.rmse(model.predict(H[0]), jaxreg.fit(*H).predict(H[0]))
    assert model.status == "converged"
    assert gap <= (1.01e-6 if dtype == "float64" else 1.01e-3) * H[1].std()


@pytest.mark.parametrize("offset", [0, 1e6])
@pytest.mark.parametrize("solver", ["gd", "momentum", "adam", optax.rmsprop])
def test_verdicts_agree_with_the_distance_from_the_optimum(H, solver, offset):
    X, y = H[0], H[1] + offset
    runs, exact = jaxreg.sweep(X, y, solver=solver, alpha=np.geomspace(1e-4, 1e3, 12)), jaxreg.fit(X, y)
    for model in runs:
        if model.status == "diverged":
            assert not model.history[-1] <= np.mean(y**2) / 2 or model.history[-1] > model.history[-2]
        else:
            close = oracles.rmse(model.predict(X), exact.predict(X)) <= 1e-6 * y.std()
            assert close == (model.status == "converged")
            assert model.cost < np.mean(y**2) / 2


def test_float32_out_of_its_range_is_refused_or_judged_truly(H):
    try:
        assert jaxreg.sweep(H[0], 1e-25 * H[1], alpha=1e-6, dtype="float32").status[0] == "slow"
    except jaxreg.InputError as error:
        assert "float32" in str(error)


def test_momentum_has_its_own_limit(H):
    limit = 1.9 * 1.86814
    runs = jaxreg.sweep(*H, solver="momentum", alpha=[0.6 * limit, 0.99 * limit, 1.01 * limit])
    assert list(runs.status) == ["converged", "converged", "diverged"]
    assert runs.alpha_max == pytest.approx([limit] * 3, rel=1e-5)
    assert runs.cost[2] > 1e10


def test_a_bounded_slope_does_not_hide_a_run_that_went_wild(H):
    runs = jaxreg.sweep(*H, loss="huber", alpha=[1e-4, 1, 1e5])
    assert list(runs.status) == ["slow", "converged", "diverged"]


@pytest.mark.filterwarnings("ignore::jaxreg.ConvergenceWarning")
@pytest.mark.parametrize(
    "options",
    [
        {"alpha": 2},
        {"alpha": 0.01, "scale": "none"},
        {"alpha": 5, "solver": "momentum"},
        {"alpha": 0.01, "scale": "none", "solver": "sgd"},
        {"alpha": 1e5, "loss": "huber", "steps": 1000},
    ],
)
def test_divergence_is_an_error_that_gives_a_usable_rate(H, options):
    with pytest.raises(DivergenceError) as error:
        jaxreg.fit(*H, **options)
    assert jaxreg.fit(*H, **{**options, "alpha": suggested_rate(error)}).r2 > 0.9


def test_there_is_no_best_when_every_run_diverged(H):
    runs = jaxreg.sweep(*H, alpha=[2, 3, 4])
    with pytest.raises(DivergenceError) as error:
        _ = runs.best
    assert jaxreg.fit(*H, alpha=suggested_rate(error)).status == "converged"
    assert "diverged" in repr(runs)
    assert runs.advice == str(error.value)


def test_a_fit_that_reaches_its_cap_warns(H):
    with pytest.warns(ConvergenceWarning, match="scale the columns"):
        assert jaxreg.fit(*H, alpha=1e-7, scale="none").status == "slow"


def test_steps_are_taken_exactly_even_after_convergence(H):
    model = jaxreg.fit(*H, steps=1000)
    assert (model.solver, model.status, len(model.history)) == ("gd", "converged", 1000)
