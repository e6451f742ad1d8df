"""The figures published in the course's labs, to the digits shown."""

from decimal import Decimal

import jax
import numpy as np
import pytest

import jaxreg

x = np.arange(20.0)


def assert_shown(actual, shown):
    for value, text in zip(np.ravel(actual), shown.split(), strict=True):
        last_digit = 10.0 ** Decimal(text).as_tuple().exponent
        assert value == pytest.approx(float(text), rel=1e-11, abs=0.5001 * last_digit)


def run(X, y, **options):
    return jaxreg.sweep(X, y, **options)[0]


def test_restaurant_cost_and_gradients(course):
    X, y = course("ex1data1")
    with jax.enable_x64():
        assert_shown(jaxreg.cost([2], 1, X, y), "75.203")
        assert_shown(np.append(*jaxreg.gradient([0], 0, X, y)), "-65.32884974555672 -5.83913505154639")
        assert_shown(np.append(*jaxreg.gradient([0.2], 0.2, X, y)), "-47.41610118114435 -4.007175051546391")


def test_restaurant_descent(course):
    model = run(*course("ex1data1"), alpha=0.01, steps=1500, scale="none")
    assert_shown([*model.coef, model.intercept], "1.166362350335582 -3.63029143940436")
    assert_shown(model.history[::150], "6.74 5.31 4.96 4.76 4.64 4.57 4.53 4.51 4.50 4.49")
    assert_shown(1e4 * model.predict([3.5, 7.0]), "4519.77 45342.45")


def test_unscaled_houses_at_three_rates(course):
    runs = jaxreg.sweep(*course("houses"), alpha=[9.9e-7, 9e-7, 1e-7], steps=10, scale="none", record=True)
    assert list(runs.status) == ["diverged", "oscillating", "slow"]
    assert_shown(runs.history[0, [0, 1, 9]], "9.55884e4 1.28213e5 1.37435e6")
    assert_shown(runs.history[1, [0, 1, 9]], "6.64616e4 6.18990e4 3.52385e4")
    assert_shown(runs.history[2, [0, 1, 9]], "4.42313e4 2.76461e4 2.08734e3")
    assert_shown(runs.coef[:, 0], "-0.87 0.0774 0.231")
    assert_shown(runs.gradients[0, 0], "-3.6e2 -5.5e5 -1.0e3 -5.2e2 -1.2e4")


def test_zscored_houses(course):
    X, y = course("houses")
    model = jaxreg.fit(X, y, alpha=0.1, steps=1000)
    assert_shown(model.shift, "1.42e3 2.72 1.38 38.4")
    assert_shown(model.divisor, "411.62 0.65 0.49 25.78")
    assert_shown(np.ptp(model.transform(X), axis=0), "5.85 6.14 2.06 3.69")
    assert_shown(model.history[:400:100], "5.76170e4 221.086 219.209 219.207")
    assert_shown([*model.scaled_coef, model.scaled_intercept], "110.56 -21.27 -32.71 -37.97 363.16")
    assert_shown(model.transform([1200, 3, 1, 40]), "-0.53 0.43 -0.79 0.06")
    assert_shown(1000 * model.predict([1200, 3, 1, 40]), "318709")


@pytest.mark.parametrize(("scale", "shown"), [("none", "9.16403e-7 5.86e7"), ("zscore", "0.950422 6.29")])
def test_limits_and_condition_of_the_houses(course, scale, shown):
    facts = jaxreg.diagnose(*course("houses"), scale=scale)
    assert_shown([facts.alpha_max, facts.condition], shown)


@pytest.mark.parametrize("seed", range(5))
def test_sgd_on_the_houses_ends_within_two_percent(course, seed):
    model = jaxreg.fit(*course("houses"), solver="sgd", seed=seed)
    expected = [110.56, -21.27, -32.71, -37.97, 363.16]
    np.testing.assert_allclose([*model.scaled_coef, model.scaled_intercept], expected, rtol=0.02)


@pytest.mark.parametrize(
    ("X", "y", "options", "shown"),
    [
        (x, 1 + x**2, {"alpha": 1e-2, "steps": 1000}, "18.7 -52.0834"),
        (x**2, 1 + x**2, {"alpha": 1e-5, "steps": 10_000}, "1.00 0.0490"),
        (x, x**2, {"alpha": 1e-7, "steps": 10_000, "degree": 3}, "0.08 0.54 0.03 0.0106"),
    ],
)
def test_unscaled_polynomials(X, y, options, shown):
    model = run(X, y, scale="none", basis="power", **options)
    assert_shown([*model.coef, model.intercept], shown)


def test_zscored_cubic():
    model = run(x, x**2, degree=3, basis="power", alpha=0.1, steps=100_000)
    assert_shown([*model.scaled_coef, model.scaled_intercept], "5.27e-5 1.13e2 8.43e-5 123.5000")
    assert_shown(np.ptp(model.transform(x), axis=0), "3.3 3.18 3.28")


def test_cosine_in_plain_powers_stalls():
    model = run(x, np.cos(x / 2), degree=13, basis="power", alpha=0.1, steps=1_000_000)
    assert_shown([model.cost, model.rmse], "0.00280569 0.0749")
    assert model.status == "slow"  # 0.1 is past half the limit, but the steep directions settled long ago


def test_cosine_in_the_orthogonal_basis_reaches_the_optimum():
    model = jaxreg.fit(x, np.cos(x / 2), degree=13, alpha=0.1, steps=10_000)
    assert_shown(model.rmse, "9.83e-8")


def test_portland_by_descent(course):
    X, y = course("ex1data2")
    model = run(X, y, alpha=0.03, steps=400)
    assert_shown(model.transform(X[:5]), "0.13 -0.23 -0.51 -0.23 0.51 -0.23 -0.74 -1.55 1.27 1.10")
    assert_shown(
        [model.scaled_intercept, *model.scaled_coef], "340410.91897274 109162.68848142 -6293.24735132"
    )
    assert_shown(model.predict([1650, 3]), "293142.43")


def test_portland_by_the_normal_equation(course):
    model = jaxreg.fit(*course("ex1data2"), scale="none")
    assert_shown([model.intercept, *model.coef], "89597.9095428 139.21067402 -8738.01911233")
    assert_shown(model.predict([1650, 3]), "293081.46")
