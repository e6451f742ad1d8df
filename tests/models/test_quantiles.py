"""Quantile regression reaches the linear program's optimum."""

import jax.numpy as jnp
import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxreg
from tests.library.oracles import assert_close, coefficients
from tests.models.helpers import linear_program, rows, zscores


@pytest.mark.parametrize("level", [0.01, 0.25, 0.5, 0.9])
def test_engels_households(level):
    data = sm.datasets.engel.load_pandas().data
    model = jaxreg.fit(data, "foodexp", loss="quantile", quantile=level)
    cost, expected = linear_program(data[["income"]].to_numpy(), data.foodexp, level)
    np.testing.assert_allclose([model.cost, *coefficients(model)], [cost, *expected], rtol=1e-8)
    assert model.score(data)["coverage"] == pytest.approx(level, abs=2 / 235)


@settings(max_examples=60)
@given(
    seed=st.integers(0, 10**6),
    level=st.sampled_from([0.02, 0.3, 0.5, 0.95]),
    kind=st.sampled_from(["plain", "ties", "outlier", "far", "exact"]),
    columns=st.sampled_from([1, 4, 25]),
    penalty=st.sampled_from([{}, {}, {"l1": 0.02}, {"positive": True}]),
)
def test_the_cost_is_the_least(seed, level, kind, columns, penalty):
    X, y = rows("squared", 80, columns, seed)
    weights = 1.0 + np.arange(80) % 3
    if kind == "ties":
        X, y = zscores(X).round(), y.round()
    y = {"outlier": y + 1e6 * (np.arange(80) == 5), "exact": X[:, 0] + (np.arange(80) % 9 == 0)}.get(kind, y)
    shift = 1e6 * (kind == "far")
    runs = jaxreg.sweep(
        X, y + shift, loss="quantile", quantile=level, weights=weights, solver="newton", **penalty
    )
    expected = linear_program(runs[0].transform(X), y, level, weights=weights, **penalty)[0]
    assert runs.status[0] == "converged"
    assert runs.cost[0] == pytest.approx(expected, rel=1e-9, abs=1e-7 if shift else 1e-9)


def test_several_quantiles_are_separate_models():
    X, y = rows()
    runs = jaxreg.sweep(X, y, loss="quantile", quantile=[0.1, 0.6, 0.9])
    for model, level in zip(runs, [0.1, 0.6, 0.9], strict=True):
        assert_close(coefficients(model), linear_program(X, y, level)[1], 1e-7)
    assert runs.best.quantile == 0.6
    assert jaxreg.sweep(X, y, loss="quantile", quantile=[0.1, 0.6], degree=[1, 2]).best.quantile == 0.6


@pytest.mark.parametrize("penalty", [{"l1": 0.05}, {"positive": True}], ids=str)
def test_a_users_kinked_loss_takes_a_kinked_penalty(penalty):
    X, y = rows(count=120)
    model = jaxreg.fit(X, y, loss=lambda prediction, y: 0.5 * jnp.abs(prediction - y), **penalty)
    cost, expected = linear_program(zscores(X), y, 0.5, **penalty)
    assert model.cost == pytest.approx(cost, rel=1e-7)
    np.testing.assert_array_equal(model.coef == 0, expected[1:] == 0)
