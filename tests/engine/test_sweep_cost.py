"""`sweep_cost` takes the steps of a plain loop on either path, and never guesses that a cost is quadratic."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from scipy import optimize

import jaxreg
from jaxreg import plots
from tests.engine import helpers
from tests.engine.helpers import FACTORIES, ZEROS, X, Z, course, flat, plain_loop, smooth, y
from tests.library.oracles import assert_close

RATES = [0.003, 0.03, 0.2]


def assert_follows_loop(f, params, *args, solver="gd", factory=optax.sgd, rates=RATES):
    runs = jaxreg.sweep_cost(f, params, *args, alpha=rates, steps=20, solver=solver)
    for run, alpha in enumerate(rates):
        expected, history = plain_loop(f, params, *args, optimizer=factory(alpha), steps=20)
        assert_close(runs.history[run], history)
        assert_close(flat(jax.tree.map(lambda leaf, run=run: leaf[run], runs.params)), flat(expected))
    return runs


@jax.custom_jvp
def miscounted(w):
    return w


miscounted.defjvp(lambda primals, tangents: (primals[0], 3 * tangents[0]))

QUADRATIC = {
    "course": course,
    "ridge": lambda p, X, y: course(p, X, y) + 0.1 * p[0] @ p[0],
    "optax": lambda p, X, y: optax.l2_loss(X @ p[0] + p[1], y).mean(),
    "float power": lambda p, X, y: jnp.mean((X @ p[0] + p[1] - y) ** 2.0),
    "masked": lambda p, X, y: jnp.where(y > 0, jnp.square(jnp.tanh(X) @ p[0] + p[1] - y), 0).mean(),
    "indexed": lambda p, X, y: (
        jnp.var(p[0][jnp.array([0, 2, 2, 1])] - y[:4]) + jnp.diff(p[0]) @ jnp.diff(p[0])
    ),
    "jitted": jax.jit(jax.checkpoint(course)),
    "jaxreg.cost": lambda p, X, y: jaxreg.cost(*p, X, y, l2=0.1),
    "collinear": lambda p, X, y: course(p, X[:, [0, 1, 0]], y),
    "negative optimum": lambda p, X, y: course(p, X, y) - 1e3,
    "powers": lambda p, X, y: course(p, (1 + 1e-7 * X) / 2, y),
}
OTHERS = {
    "smooth": smooth,
    "far hinge": lambda p, X, y: course(p, X, y) + jnp.maximum(jnp.abs(p[1]) - 0.9 * abs(y.mean()), 0) ** 2,
    "stop_gradient": lambda p, X, y: jnp.mean((r := X @ p[0] + p[1] - y) * jax.lax.stop_gradient(r)),
    "own rule": lambda p, X, y: course((miscounted(p[0]), p[1]), X, y),
    "saddle": lambda p, X, y: course(p, X, y) - p[0][1] ** 2,
    "slope": lambda p, X, y: course((p[0], 0), X, y) + p[1],
    "product": lambda p, X, y: course((p[0] * (1 + 0.01 * p[1]), 0), X, y),
    "rounded": lambda p, X, y: course((p[0].astype("float32").astype(float), p[1]), X, y),
    "branch": lambda p, X, y: jnp.where(p[1] > 1e9, 0, course(p, X, y)),
}


@pytest.mark.parametrize("name", QUADRATIC | OTHERS)
def test_only_a_proved_bowl_takes_the_fast_path_and_the_iterates_are_the_same(name):
    runs = assert_follows_loop((QUADRATIC | OTHERS)[name], (np.array([0.5, -1, 2]), 0.0), Z, y)
    assert runs.quadratic == (name in QUADRATIC)


@pytest.mark.parametrize("f", [course, smooth])
@pytest.mark.parametrize("name", ["momentum", "adam", *FACTORIES])
def test_any_optimizer(f, name):
    factory = (FACTORIES | {"momentum": lambda alpha: optax.sgd(alpha, 0.9), "adam": optax.adam})[name]
    assert_follows_loop(f, ZEROS, Z, y, solver=FACTORIES.get(name, name), factory=factory)


@pytest.mark.parametrize("name", ["warm-up", "MultiSteps"])
def test_a_regression_takes_the_same_optimizers(name):
    options = {"solver": FACTORIES[name], "alpha": RATES, "steps": 20}
    assert_close(
        jaxreg.sweep(X, y, **options).history, jaxreg.sweep_cost(course, ZEROS, Z, y, **options).history
    )


def test_the_courses_cost_gets_the_verdicts_of_sweep(diabetes):
    X, y = diabetes
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    own, built_in = (
        jaxreg.sweep_cost(course, (np.zeros(10), 0), Z, y, steps=5000),
        jaxreg.sweep(X, y, steps=5000),
    )
    assert own.quadratic
    assert list(own.alpha) == list(built_in.alpha)
    assert own.best_index == built_in.best_index
    assert list(own.status[[0, 5, 8, 9, 10]]) == ["slow", "slow", "converged", "converged", "diverged"]
    assert_close(own.alpha_max, built_in.alpha_max)
    assert_close(own.history[:10], built_in.history[:10])
    assert_close(own.best_params[0], built_in.best.scaled_coef)
    assert repr(own).splitlines()[0].split() == repr(built_in).splitlines()[0].split()
    assert own.advice.endswith("rates above 0.496 diverge")
    assert own.to_frame()["status"].tolist() == list(own.status)


def test_badly_scaled_columns_keep_their_digits(H):
    assert_follows_loop(course, ZEROS, *H, rates=[1e-8, 4.4e-7, 4.6e-7])
    runs = jaxreg.sweep_cost(course, ZEROS, *H, alpha=1e-7)
    assert (runs.alpha_max[0], runs.optimum(0)) == pytest.approx((4.51079e-7, 24.896219), rel=1e-6)


def test_a_perfect_fit_reaches_a_cost_of_nothing():
    runs = jaxreg.sweep_cost(course, ZEROS, Z, Z @ [1, 2, 3.0] + 100, alpha=0.5)
    assert 0 <= runs.cost[0] < 1e-24


@pytest.mark.parametrize("dtype", ["float64", "float32"])
def test_any_cost_is_judged_against_its_optimum_with_a_local_limit(dtype):
    def f(w):
        return jnp.sum(jnp.cosh(w - jnp.array([0.1, -0.2])) * jnp.array([1, 10]))

    runs = jaxreg.sweep_cost(f, np.zeros(2), alpha=[1e-4, 0.1, 0.1985, 5], steps=200, dtype=dtype)
    assert list(runs.status) == ["slow", "converged", "oscillating", "diverged"]
    assert (runs.optimum(0), runs.alpha_max[0]) == pytest.approx((11, 0.2 / np.cosh(0.2)))
    assert runs.history.dtype == dtype
    assert "local" in runs.advice
    assert runs.history[1, int(runs.converged_at[1]) - 1] == pytest.approx(11, rel=3e-6)


@pytest.mark.parametrize("size", [3, 300])
def test_the_best_of_slow_runs_is_not_called_converged(size):
    def f(w):
        return jnp.sum(jnp.logaddexp(w - 50, 50 - w))

    runs = jaxreg.sweep_cost(f, np.zeros(size), alpha=[1e-3, 1e-2], steps=100)
    assert (list(runs.status), runs.optimum(0)) == (["slow", "slow"], pytest.approx(size * np.log(2)))
    assert "raise the rate" in runs.advice


def test_a_wrong_gradient_is_followed_but_not_believed():
    def no_intercept(params, X, y):
        return X.T @ (X @ params[0] + params[1] - y) / len(y), 0.0

    runs = jaxreg.sweep_cost(course, ZEROS, Z, y, alpha=0.5, grad=no_intercept)
    assert (runs.params[1][0], runs.status[0]) == (0, "slow")
    assert runs.excess[0] == pytest.approx(y.mean() ** 2 / 2)


@pytest.mark.parametrize(
    ("f", "start"),
    [
        (lambda w: w[0] ** 2 - w[1] ** 2, [1.0, 0.0]),
        (lambda w: w[0] ** 2 + w[1], [1.0, 0.0]),
        (lambda w: jnp.cos(w[0]) - w[1], [1.0, 0.0]),
    ],
    ids=["saddle", "trough", "not quadratic"],
)
def test_without_a_minimum_nothing_converges(f, start):
    runs = jaxreg.sweep_cost(f, np.array(start), alpha=[0.01, 0.4], steps=100)
    assert set(runs.status) == {"diverged"}
    assert "no minimum" in runs.advice
    with pytest.raises(jaxreg.DivergenceError):
        _ = runs.best_params


def test_a_run_stuck_on_a_saddle_has_not_converged():
    runs = jaxreg.sweep_cost(lambda w: w[0] ** 2 + (w[1] ** 2 - 1) ** 2, np.array([1.0, 0]), alpha=0.1)
    assert (runs.status[0], runs.excess[0]) == ("slow", pytest.approx(1))


def test_solvers_are_compared_and_recorded():
    runs = jaxreg.sweep_cost(
        smooth, ZEROS, Z, y, solver=["gd", "lbfgs"], alpha=[0.5, 1], steps=60, record=True
    )
    with jax.enable_x64():
        lowest = optimize.minimize(lambda v: float(smooth((v[:3], v[3]), Z, y)), np.zeros(4)).fun
        first = jax.grad(smooth)(ZEROS, Z, y)
    assert (runs.solver[runs.best_index], runs.cost[runs.best_index]) == ("lbfgs", pytest.approx(lowest))
    assert runs.path[0].shape == (4, 60, 3)
    assert_close(runs.path[0][:, -1], runs.params[0])
    assert_close(runs.gradients[0][0, 0], first[0])


@pytest.mark.parametrize("make", [helpers.equinox_model, helpers.flax_model])
def test_modules(make):
    model, f, moves = make()
    runs = jaxreg.sweep_cost(f, model, Z, y, solver="adam", alpha=[0.001, 0.01], steps=10)
    params, history = helpers.module_loop(model, f, moves, optimizer=optax.adam(0.01), steps=10)
    assert_close([*flat(eqx.filter(runs.best_params, moves)), *runs.history[1]], [*flat(params), *history])
    assert f(runs.best_params, Z, y) == pytest.approx(history[-1], rel=1e-4)


@pytest.mark.parametrize("f", [course, smooth])
def test_new_data_rates_and_lambdas_compile_nothing_and_are_seen(compilations, f):
    def sweep(Z, y, rates):
        return jaxreg.sweep_cost(lambda params: f(params, Z, y), ZEROS, alpha=rates, steps=20)

    sweep(Z, y, RATES)
    compilations.clear()
    runs = sweep(2 * Z, y + 1, [0.01, 0.02, 0.03])
    assert not compilations
    assert_close(runs.history[0], plain_loop(f, ZEROS, 2 * Z, y + 1, optimizer=optax.sgd(0.01), steps=20)[1])


@pytest.mark.parametrize("f", [course, smooth])
def test_it_goes_into_the_plots(f):
    runs = jaxreg.sweep_cost(f, ZEROS, Z, y)
    curves, ends = plots.sweep_figure(runs).axes
    assert len(curves.lines) == len(runs) == 12
    assert ("local" in str([text.get_text() for text in ends.get_legend().get_texts()])) == (f is smooth)


def test_a_cost_that_is_not_finite_at_the_start_is_refused():
    for f in (lambda w: jnp.log(w - 1), lambda w: (w - np.nan) ** 2):
        with pytest.raises(jaxreg.InputError, match="starting point"):
            jaxreg.sweep_cost(f, 0.0)


@pytest.mark.parametrize(
    ("f", "start", "alpha"),
    [
        (lambda w: jnp.exp(w[0]) - w[0] + (w[1] - 1) ** 2, [30.0, 0], 30 / np.exp(30)),
        (lambda w: 1e8 * w[0] ** 2 + 1e-5 * (w[1] - 1) ** 2, [1.0, 0], 5e-9),
    ],
)
def test_a_steep_start_does_not_loosen_the_verdict(f, start, alpha):
    assert jaxreg.sweep_cost(f, np.array(start), alpha=alpha).status[0] == "slow"


def test_a_run_in_a_higher_valley_has_converged_but_is_not_the_best():
    runs = jaxreg.sweep_cost(lambda w: (w**2 - 1) ** 2 + 0.3 * w, 1.5, alpha=[0.01, 0.05, 0.2], steps=500)
    assert (set(runs.status), runs.best_index) == ({"converged"}, 2)
    assert runs.excess[0] == pytest.approx(runs.cost[0] - runs.cost[2])
    assert "2 runs converged to a higher local minimum" in runs.advice


def test_the_advice_names_a_stationary_start_and_a_wrong_gradient():
    assert "another start" in jaxreg.sweep_cost(lambda w: (w**2 - 1) ** 2, 0.0, alpha=[0.01, 0.1]).advice
    assert "check_gradient" in jaxreg.sweep_cost(lambda w: (w - 3) ** 2, 0.0, grad=lambda w: 6 - 2 * w).advice


def test_frames_and_masks_among_the_arguments():
    def f(params, X, y, used):
        return course(params, X[used], y[used])

    runs = jaxreg.sweep_cost(f, ZEROS, pd.DataFrame(Z), pd.Series(y), y > 0, alpha=0.1)
    assert_close(runs.history, jaxreg.sweep_cost(course, ZEROS, Z[y > 0], y[y > 0], alpha=0.1).history)
