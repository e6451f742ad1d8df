"""The exact solver: its accuracy on hard problems, by every route, and what it says of rank."""

import json

import numpy as np
import pytest

import jaxreg
from jaxreg import RankWarning
from jaxreg.design import host_rows, reduction
from tests.library import oracles
from tests.library.oracles import SCALES, assert_close, coefficients, exact_least_squares, parameters

i = np.arange(100.0)
NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{k}" for k in range(1, 6))]
GRAM = {"jaxreg.design.reduction._SMALL_QR": 0}
ROUTES = {
    "householder": {"jaxreg.design.reduction._SMALL_QR": np.inf},
    "gram": GRAM,
    "two passes": {**GRAM, "jaxreg.design.gram._TRUSTED_TERMS": 0},
    "pilot": {**GRAM, "jaxreg.design.reduction._WORTH_A_PILOT": 0},
}


@pytest.fixture(params=ROUTES)
def route(request, monkeypatch):
    """Sends small data down the routes of large data, without the refinement that would hide their errors."""
    for name, value in {**ROUTES[request.param], "jaxreg.results.coefficients.AFFORDABLE_VALUES": 0}.items():
        monkeypatch.setattr(name, value)


@pytest.fixture(params=["native", "decimal"])
def any_platform(request, monkeypatch):
    """Also as on platforms whose long double is plain float64."""
    if request.param == "decimal":
        monkeypatch.setattr("jaxreg.runtime.extended.NATIVE", False)


@pytest.mark.usefixtures("any_platform")
@pytest.mark.parametrize("name", NIST)
@pytest.mark.parametrize("options", [{}, {"basis": "power", "scale": "none"}], ids=["default", "raw"])
def test_nist_certified_values(shared, name, options):
    certified = json.loads(shared("nist/certified.json").read_text())[name]
    table = np.loadtxt(shared(f"nist/{name}.csv"), delimiter=",", skiprows=1)
    y, first = table[:, 0], int(not certified["intercept"])
    model = jaxreg.fit(table[:, 1:], y, degree=certified["degree"], intercept=not first, **options)
    np.testing.assert_allclose(coefficients(model)[first:], np.array(certified["coefficients"], float), 1e-10)
    exact = float(certified["residual_sd"]) == 0
    np.testing.assert_allclose(
        [model.intercept_stderr, *model.stderr][first:],
        np.array(certified["standard_errors"], float),
        rtol=1e-9,
        atol=1e-14 * np.abs(y).max() * exact,
    )
    assert model.r2 == pytest.approx(float(certified["r_squared"]), rel=1e-10)


@pytest.mark.usefixtures("any_platform")
@pytest.mark.parametrize("noise", [0, 1e3, 1e5, 1e7])
def test_ten_digits_on_a_noisy_quintic(noise):
    x = i[:21]
    y = np.polyval(np.ones(6), x) + np.round(noise * np.random.default_rng(0).normal(size=21))
    np.testing.assert_allclose(coefficients(jaxreg.fit(x, y, degree=5)), exact_least_squares(x, y, 5), 1e-10)


def test_ten_digits_at_degree_ten_far_from_zero():
    x = np.random.default_rng(0).uniform(-9, -3, 80)
    y = np.tanh(x + 6) + 0.01 * np.sin(50 * x)
    np.testing.assert_allclose(
        coefficients(jaxreg.fit(x, y, degree=10)), exact_least_squares(x, y, 10), 1e-10
    )


def test_ten_digits_on_nearly_collinear_columns():
    X, y = oracles.problem(columns=5)
    X = 1e3 + X[:, :1] + 1e-4 * X
    np.testing.assert_allclose(coefficients(jaxreg.fit(X, y)), exact_least_squares(X, y), 1e-10)


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("kind", ["plain", "collinear", "offset", "perfect", "weighted", "curved", "origin"])
def test_every_route_is_as_accurate_as_qr(kind):
    X, y = oracles.problem(rows=600, columns=2)
    X = {"collinear": X[:, :1] + 1e-5 * X, "offset": X + 1e9}.get(kind, X)
    y = X @ [2, -3] + 1 + 1e-7 * y if kind == "perfect" else y
    options = {
        "weighted": {"weights": np.geomspace(1e-4, 1e4, 600)},
        "curved": {"degree": 2},
        "origin": {"degree": 2, "intercept": False},
    }.get(kind, {})
    model = jaxreg.fit(X, y, **options)
    np.testing.assert_allclose(coefficients(model), exact_least_squares(X, y, **options), 1e-9)
    squares = (model.predict(X) - y) ** 2
    assert model.cost == pytest.approx(np.average(squares, weights=options.get("weights")) / 2, 1e-6, 0)


@pytest.mark.usefixtures("route")
def test_every_route_names_constant_and_collinear_columns():
    X, y = oracles.problem(rows=2000)
    with pytest.warns(RankWarning):
        model = jaxreg.fit(np.column_stack([X, 0.1 + 0 * y, 0.3 * X[:, 1]]), y, names=list("abcde"))
    assert (model.constant, model.collinear) == (("d",), ("b", "e"))
    assert model.cost == pytest.approx(jaxreg.fit(X, y).cost, rel=1e-11)


@pytest.mark.usefixtures("route")
@pytest.mark.parametrize("heavy", [1e8, 1e16])
def test_a_very_heavy_row_pins_the_fit_without_drowning_the_rest(heavy):
    X, y = oracles.problem(rows=600, columns=2)
    weights = np.where(np.arange(600) == 311, heavy, 1)
    assert_close(
        coefficients(jaxreg.fit(X, y, weights=weights)), exact_least_squares(X, y, weights=weights), 1e-7
    )


def test_rows_split_among_blocks_and_threads(monkeypatch):
    for name, value in {"_BLOCK_VALUES": 1 << 10, "_TASK_VALUES": 1 << 12, "_WORTH_THREADS": 0}.items():
        monkeypatch.setattr(host_rows, name, value)
    monkeypatch.setattr(reduction, "_WORTH_A_PILOT", 0)
    X, y = oracles.problem(rows=20_011)
    Z = oracles.design(X, degree=2, scale="mean")
    model = jaxreg.fit(X, y, degree=2, scale="mean")
    assert_close(parameters(model), oracles.ridge(Z, y))
    assert_close(model.predict(X), Z @ oracles.ridge(Z, y))


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize(
    ("X", "y", "expected"),
    [
        (np.column_stack([1e7 * np.sin(i), np.cos(i)]), np.sin(i) + 3 * np.cos(i), [1e-7, 3]),
        (1990 + i[:36], 2 * i[:36] + 1, [2]),
        (4155915305 + 200 * i, 200 * i, [1]),
        (1e-18 * i, i, [1e18]),
        (1e-140 * i, 1e140 * i, [1e280]),
        (1e140 * i, 1e-140 * i, [1e-280]),
        (1.7e12 + i, i, [1]),
        (i, 1e15 + i, [1]),
    ],
)
def test_units_and_offsets_cost_no_accuracy(X, y, expected, scale):
    model = jaxreg.fit(X, y, scale=scale)
    np.testing.assert_allclose(model.coef, expected, rtol=1e-12)
    assert_close(model.predict(X), y, 1e-12)


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("value", [0, 0.1, 14.62])
def test_a_constant_column_is_named_and_gets_zero(H, value, scale):
    X, y = H
    with pytest.warns(RankWarning, match="constant.*flat"):
        model = jaxreg.fit(np.column_stack([X, value + 0 * y]), y, scale=scale, names=[*"abc", "flat"])
    assert_close(model.coef, [*jaxreg.fit(X, y).coef, 0])
    assert model.coef[3] == 0
    assert np.isnan(model.stderr).tolist() == [False, False, False, True]


@pytest.mark.parametrize("scale", SCALES)
def test_a_column_in_two_units_is_named_twice(H, scale):
    X, y = H
    both, alone = np.column_stack([X, 0.09290304 * X[:, 0]]), jaxreg.fit(X, y)
    with pytest.warns(RankWarning, match="feet, metres"):
        model = jaxreg.fit(both, y, scale=scale, names=["feet", "bed", "age", "metres"])
    assert_close(model.predict(both), alone.predict(X))
    np.testing.assert_allclose(model.stderr, [np.nan, *alone.stderr[1:], np.nan], rtol=1e-9)
    assert_close(parameters(model), oracles.ridge(oracles.design(both, scale=scale), y), 1e-8)


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("shape", [(5, 10), (30, 250)])
def test_wide_data_gets_the_minimum_norm_fit_and_says_so(shape, scale):
    X, y = oracles.problem(0, *shape)
    with pytest.warns(RankWarning, match="not unique"):
        model = jaxreg.fit(X, y, scale=scale)
    assert_close(parameters(model), oracles.ridge(oracles.design(X, scale=scale), y))
    assert model.stderr is None


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("shape", [(40, 3), (5, 10), (30, 250)])
def test_ridge_acts_on_scaled_weights_and_spares_the_intercept(shape, scale, intercept):
    X, y = oracles.problem(0, *shape)
    Z = oracles.design(X, intercept, scale=scale)
    model, theta = jaxreg.fit(X, y, l2=0.3, scale=scale, intercept=intercept), oracles.ridge(Z, y, 0.3)
    assert_close(parameters(model), theta)
    assert_close(model.predict(X), Z @ theta)
    assert_close(X @ model.coef + model.intercept, Z @ theta)
    assert model.cost == pytest.approx(oracles.cost_and_gradient(theta, Z, y, 0.3)[0], rel=1e-9)
    assert model.rmse == pytest.approx(oracles.rmse(Z @ theta, y), rel=1e-9)


@pytest.mark.parametrize("scale", SCALES)
def test_without_an_intercept_a_constant_column_stands_in_for_it(data, scale):
    X, y = data
    model = jaxreg.fit(np.column_stack([np.full(40, 0.1), X]), y, intercept=False, scale=scale)
    assert model.intercept == 0
    assert_close(model.coef * [0.1, 1, 1, 1], exact_least_squares(X, y))


def test_one_row_is_fitted_by_the_intercept():
    with pytest.warns(RankWarning):
        model = jaxreg.fit([[1.0, 2.0]], [7.0])
    assert (model.predict([[5, 5]]).tolist(), model.stderr) == ([7], None)


@pytest.mark.parametrize("options", [{}, {"degree": 3}, {"alpha": "auto"}, {"loss": "huber"}])
def test_constant_columns_alone_give_the_mean(options):
    with pytest.warns(RankWarning, match="constant"):
        model = jaxreg.fit(np.full((5, 3), 0.7), [1, 2, 3, 4, 5], **options)
    assert not model.coef.any()
    assert model.predict([[0, 9, 9]]) == pytest.approx([3])


@pytest.mark.parametrize("value", [0, 0.1, -1e9])
@pytest.mark.parametrize("options", [{}, {"alpha": "auto"}, {"loss": "huber"}, {"loss": "log_cosh"}])
def test_a_constant_target_is_fitted_by_the_intercept(data, value, options):
    model = jaxreg.fit(data[0], np.full(40, value), **options)
    assert model.status == "converged"
    assert_close(coefficients(model), [value, 0, 0, 0])
