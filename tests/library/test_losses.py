"""Fitting with losses other than squared."""

import jax.numpy as jnp
import numpy as np
import pytest
import statsmodels.api as sm
from scipy import optimize

import jaxreg
from tests.library import oracles
from tests.library.oracles import assert_close, coefficients


@pytest.fixture
def spoiled(H):
    return H[0], H[1] + 3000 * (np.arange(100) % 11 == 3)


@pytest.mark.parametrize("loss", ["huber", "log_cosh"])
@pytest.mark.parametrize("options", [{}, {"l2": 0.01}, {"weights": np.arange(100) % 3}])
def test_the_optimum_is_scipys(spoiled, loss, options):
    X, y = spoiled
    model = jaxreg.fit(X, y, loss=loss, **options)
    rows = np.arange(100).repeat(options.get("weights", 1))
    Z = oracles.design(X[rows])
    expected = oracles.minimum(Z, y[rows], loss=loss, delta=model.delta, l2=model.l2)
    assert model.cost == pytest.approx(expected.fun, rel=1e-11)
    assert_close(model.predict(X[rows]), Z @ expected.x, 1e-6)
    assert model.r2 == pytest.approx(1 - oracles.rmse(Z @ expected.x, y[rows]) ** 2 / y[rows].var(), abs=1e-6)


@pytest.mark.parametrize("options", [{"scale": "none"}, {"solver": "gd"}, {"solver": "lbfgs"}])
def test_every_way_leads_to_the_same_optimum(spoiled, options):
    model, expected = jaxreg.fit(*spoiled, loss="huber", **options), jaxreg.fit(*spoiled, loss="huber")
    assert_close(model.predict(spoiled[0]), expected.predict(spoiled[0]), 1e-4)


@pytest.mark.parametrize(("unit", "offset"), [(1e-9, 0), (1e9, 0), (-1, 0), (1, 1e8)])
def test_huber_follows_the_units_of_y(spoiled, unit, offset):
    X, y = spoiled
    model, moved = jaxreg.fit(X, y, loss="huber"), jaxreg.fit(X, unit * y + offset, loss="huber")
    assert moved.delta == pytest.approx(abs(unit) * model.delta, rel=1e-6)
    np.testing.assert_allclose(moved.coef, unit * model.coef, rtol=1e-5)


@pytest.mark.parametrize("size", [1e3, 1e6, 1e10])
@pytest.mark.parametrize("row", [0, 37])
def test_the_size_of_an_outlier_does_not_matter_to_huber(H, size, row):
    X, y = H
    model, clean = (
        jaxreg.fit(X, y + size * (np.arange(100) == row), loss="huber"),
        jaxreg.fit(X, y, loss="huber"),
    )
    assert model.delta == pytest.approx(clean.delta, rel=0.25)
    np.testing.assert_allclose(model.coef, clean.coef, rtol=0.05)


def test_the_default_delta_is_1_345_sigma_of_gaussian_noise():
    X, generator = oracles.problem(rows=10_000)[0], np.random.default_rng(1)
    model = jaxreg.fit(X, X @ [100, 200, 300] + 2 * generator.normal(size=10_000), loss="huber")
    assert model.delta == pytest.approx(2.69, rel=0.06)


def test_weights_count_as_repeated_rows_in_the_default_delta(spoiled):
    (X, y), counts = spoiled, np.arange(100) % 3
    repeated = jaxreg.fit(X.repeat(counts, axis=0), y.repeat(counts), loss="huber")
    assert jaxreg.fit(X, y, weights=counts, loss="huber").delta == pytest.approx(repeated.delta, rel=1e-9)


@pytest.mark.parametrize("loss", ["huber", "log_cosh"])
def test_a_perfect_fit_is_found(H, loss):
    model = jaxreg.fit(H[0], 50 + H[0] @ [0.2, 10, -1.5], loss=loss)
    np.testing.assert_allclose(coefficients(model), [50, 0.2, 10, -1.5], rtol=1e-9)


def test_log_cosh_tends_to_squared_and_to_absolute_loss(H):
    X, y = H
    tiny, huge = (jaxreg.fit(X, unit * y, loss="log_cosh", delta=1) for unit in (1e-6, 1e6))
    median = quantile_regression(X, y, 0.5)
    np.testing.assert_allclose(tiny.coef, 1e-6 * jaxreg.fit(X, y).coef, rtol=1e-6)
    assert huge.cost == pytest.approx(1e6 * np.abs(median[0] + X @ median[1:] - y).mean(), rel=1e-6)


def quantile_regression(X, y, level):
    Z, identity = oracles.design(X, scale="none"), np.eye(len(y))
    prices = np.repeat([0, level, 1 - level], [Z.shape[1], len(y), len(y)])
    bounds = [(None, None)] * Z.shape[1] + [(0, None)] * 2 * len(y)
    return optimize.linprog(prices, A_eq=np.hstack([Z, identity, -identity]), b_eq=y, bounds=bounds).x[
        : Z.shape[1]
    ]


def test_a_kinked_loss_whose_level_changes_between_fits(H):
    def pinball(prediction, y):
        return jnp.maximum(level * (y - prediction), (level - 1) * (y - prediction))

    for level in (0.2, 0.9):
        np.testing.assert_allclose(
            coefficients(jaxreg.fit(*H, loss=pinball)), quantile_regression(*H, level), 1e-5
        )


@pytest.mark.parametrize("level", [1, 8])
def test_poisson_loss_equals_the_generalised_linear_model(data, level):
    X = data[0]
    y = np.random.default_rng(0).poisson(np.exp(level + 0.3 * X[:, 0]))
    model = jaxreg.fit(X, y, loss=lambda prediction, y: jnp.exp(prediction) - y * prediction)
    assert_close(coefficients(model), sm.GLM(y, sm.add_constant(X), sm.families.Poisson()).fit().params, 1e-6)


def test_a_custom_squared_loss_descends_like_the_built_in_one(H):
    rates = [1e-4, 1, 1e5]
    custom = jaxreg.sweep(*H, alpha=rates, loss=lambda prediction, y: 0.5 * (prediction - y) ** 2)
    assert list(custom.status) == ["slow", "converged", "diverged"]
    assert_close(custom.history[:2], jaxreg.sweep(*H, alpha=rates).history[:2])


def test_a_loss_without_a_minimum_is_not_called_converged(data):
    with pytest.warns(jaxreg.ConvergenceWarning, match="no minimum"):
        assert jaxreg.fit(*data, loss=lambda prediction, y: prediction - y).status != "converged"


@pytest.mark.parametrize("options", [{}, {"alpha": 0.1, "steps": 30}], ids=["optimum", "descent"])
@pytest.mark.parametrize(
    ("loss", "cause"),
    [
        (lambda p, y: jnp.mean((p - y) ** 2), "one value a row"),
        (lambda p, y: (p[:, None] - y) ** 2, "one value a row"),
        (lambda p, y: None, "one value a row"),
        (lambda p, y: jnp.sqrt(-1 - (p - y) ** 2), "NaN"),
        (lambda p, y: np.square(np.asarray(p) - y), "traced"),
        (lambda p, y: p - y if p[0] > y[0] else y - p, "traced"),
        (lambda residual: residual**2, "argument"),
        (lambda p, y: (p - y - jnp.mean(p - y)) ** 2, "that row alone"),
    ],
)
def test_a_faulty_loss_gets_an_error_that_says_why(data, loss, cause, options):
    with pytest.raises(jaxreg.InputError, match=cause) as error:
        jaxreg.fit(*data, loss=loss, **options)
    assert "\n" not in str(error.value)
