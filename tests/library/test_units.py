"""No fit or verdict depends on the unit of y, of a column, or of the weights."""

import jax.numpy as jnp
import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import example, given, settings
from hypothesis import strategies as st

import jaxreg
from tests.library.oracles import assert_close, coefficients

LOSSES = ("squared", "huber", "log_cosh")
i = np.arange(100)
X = np.column_stack([800 + 24 * (37 * i % 100), 1 + i % 5, 13 * i % 90]).astype(float)
CLEAN = 50 + X @ [0.2, 10, -1.5] + 10 * np.sin(i)
Y = CLEAN + 500 * (i % 10 == 0)
POWERS = st.integers(-16, 16)


def pinball(prediction, y):
    return jnp.maximum(0.7 * (y - prediction), 0.3 * (prediction - y))


def in_any_units(test):
    extremes = example(-16, 16, 0)(example(16, -16, 1)(test))
    return settings(max_examples=4)(given(POWERS, POWERS, st.integers(0, 2))(extremes))


def rescaled(y_power, x_power, column):
    return X * np.where(np.arange(3) == column, 10.0**x_power, 1), Y * 10.0**y_power


@pytest.mark.parametrize(
    ("loss", "options"),
    [
        *(
            (loss, options)
            for loss in LOSSES
            for options in ({}, {"degree": 2, "l2": 0.01}, *({"solver": s} for s in ("gd", "lbfgs")))
        ),
        *((loss, {"solver": "adam", "schedule": "cosine"}) for loss in LOSSES),
        ("squared", {"solver": "adam"}),
        (pinball, {}),
        ("poisson", {}),
        ("quantile", {}),
        ("quantile", {"solver": "gd"}),
    ],
    ids=lambda value: getattr(value, "__name__", str(value)),
)
@in_any_units
def test_every_fit(loss, options, y_power, x_power, column):
    other = rescaled(y_power, x_power, column)
    model, expected = (jaxreg.fit(*data, loss=loss, **options) for data in (other, (X, Y)))
    assert model.status == expected.status == "converged"
    assert_close(model.predict(other[0]) / 10.0**y_power, expected.predict(X), 1e-5)


@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("options", [{}, {"solver": "momentum"}, {"batch_size": 10, "epochs": 40}], ids=str)
@in_any_units
def test_every_verdict(loss, options, y_power, x_power, column):
    runs, expected = (
        jaxreg.sweep(*data, loss=loss, **options) for data in (rescaled(y_power, x_power, column), (X, Y))
    )
    assert list(runs.alpha) == list(expected.alpha)
    assert list(runs.status) == list(expected.status)
    assert runs.best_index == expected.best_index


@pytest.mark.parametrize("loss", ["squared", "huber", "quantile", "poisson", "logistic"])
@in_any_units
def test_every_automatic_lasso(loss, y_power, x_power, column):
    y_power, y = (0, Y > 400) if loss == "logistic" else (y_power, Y)
    other = rescaled(y_power, x_power, column)[0], y * 10.0**y_power
    runs, expected = (jaxreg.sweep(*data, loss=loss, l1="auto", folds=0) for data in (other, (X, y)))
    assert set(runs.status) == {"converged"}
    np.testing.assert_array_equal(runs.coef == 0, expected.coef == 0)
    assert_close(runs[9].predict(other[0]) / 10.0**y_power, expected[9].predict(X), 1e-5)


@pytest.mark.parametrize("unit", [1e-16, 1e-4, 1, 1e4, 1e16])
def test_weights_are_relative_precisions(unit):
    weights = 1 + i % 4
    model, expected = (
        jaxreg.fit(X, CLEAN, weights=unit * weights),
        sm.WLS(CLEAN, sm.add_constant(X), weights).fit(),
    )
    np.testing.assert_allclose(model.stderr, [0.00103866, 0.509380, 0.0276721], rtol=5e-6)
    assert_close([*coefficients(model), model.intercept_stderr], [*expected.params, expected.bse[0]])
    # A new observation is taken to have the mean weight.
    bounds = expected.get_prediction(sm.add_constant(X), weights=weights.mean()).conf_int(obs=True)
    assert_close(np.transpose(model.predict_interval(X)), bounds)


def test_counts_are_repeated_rows():
    counts = 1 + i % 4
    expected = sm.OLS(CLEAN.repeat(counts), sm.add_constant(X.repeat(counts, axis=0))).fit().bse[1:]
    np.testing.assert_allclose(expected, [0.00064884, 0.318207, 0.0172866], rtol=1e-5)
    halves = [(X[part], CLEAN[part], counts[part]) for part in (i < 30, i >= 30)]
    table = {"size": X[:, 0], "bed": X[:, 1], "age": X[:, 2], "n": counts, "y": CLEAN}
    for model in (
        jaxreg.fit(X, CLEAN, counts=counts),
        jaxreg.fit(table, counts="n"),
        jaxreg.fit(jaxreg.summarize(halves, counts=True)),
    ):
        assert_close(model.stderr, expected)
    assert_close(jaxreg.fit(jaxreg.summarize(halves)).stderr, jaxreg.fit(X, CLEAN, weights=counts).stderr)
