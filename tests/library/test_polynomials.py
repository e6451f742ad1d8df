import mpmath
import numpy as np
import pytest
from sklearn.preprocessing import PolynomialFeatures

import jaxreg
from tests.library import oracles
from tests.library.oracles import BASES, SCALES, assert_close, coefficients, exact_least_squares, rmse


def test_terms_come_in_the_order_of_scikit_learn(data):
    X, y = data
    model = jaxreg.fit(X, y, degree=3, names=list("abc"), basis="power", scale="none")
    expansion = PolynomialFeatures(3, include_bias=False).fit(X)
    assert model.features == [name.replace(" ", "*") for name in expansion.get_feature_names_out(list("abc"))]
    assert_close(model.transform(X), expansion.transform(X))


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("basis", BASES)
def test_coefficients_are_plain_powers_in_any_basis(data, basis, intercept):
    model = jaxreg.fit(*data, degree=3, basis=basis, intercept=intercept)
    assert_close(coefficients(model), exact_least_squares(*data, 3, intercept), 1e-11)


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("basis", BASES)
def test_ridge_acts_in_the_basis_chosen(data, basis, scale):
    (X, y), new, options = data, oracles.problem(1)[0], {"degree": 3, "basis": basis, "scale": scale}
    model, theta = jaxreg.fit(X, y, l2=0.05, **options), oracles.ridge(oracles.design(X, **options), y, 0.05)
    terms = oracles.scaler(X, **options)(new)
    assert_close(oracles.parameters(model), theta)
    assert_close(model.transform(new), terms)
    assert_close(model.predict(new), theta[0] + terms @ theta[1:])
    assert_close(PolynomialFeatures(3).fit_transform(new) @ coefficients(model), model.predict(new))


@pytest.mark.parametrize("basis", BASES)
@pytest.mark.parametrize("options", [{}, {"l2": 0.1}, {"alpha": 0.01}, {"loss": "huber"}])
def test_without_an_intercept_the_curve_passes_through_the_origin(data, basis, options):
    X, y = data[0][:, :1] + 5, data[1]
    model = jaxreg.sweep(
        X, y, degree=3, basis=basis, intercept=False, solver="gd" if "alpha" in options else "auto", **options
    ).best
    assert model.intercept == 0
    assert model.predict([0]) == pytest.approx([0], abs=1e-12)
    assert_close(X ** [1, 2, 3] @ model.coef, model.predict(X))


@pytest.mark.parametrize("basis", BASES)
def test_small_integers_do_not_wrap(basis):
    x = np.arange(20, dtype=np.int32)
    model = jaxreg.fit(x, np.cos(x / 2), degree=13, basis=basis)
    assert rmse(model.predict(x), np.cos(x / 2)) == pytest.approx(9.83e-8, rel=1e-3)
    assert_close(model.transform(x), model.transform(x.astype(float)))


@pytest.mark.parametrize("basis", BASES)
@pytest.mark.parametrize(("degree", "expected"), [(7, 4.47e-3), (15, 3.70e-9)])
def test_polynomials_in_years_stay_accurate_after_saving(years, tmp_path, basis, degree, expected):
    x, y = years
    jaxreg.fit(x, y, degree=degree, basis=basis).save(tmp_path / "model.json")
    assert rmse(jaxreg.load(tmp_path / "model.json").predict(x), y) == pytest.approx(expected, rel=2e-3)


def test_an_exact_polynomial_has_a_tiny_cost_that_is_never_negative():
    x = np.arange(20.0)
    X = x[:, None] ** [1, 2, 3]
    assert 0 <= jaxreg.diagnose(X, x**2).optimal_cost < 1e-20
    assert 0 <= jaxreg.fit(X, x**2).cost < 1e-20
    assert jaxreg.fit(X, x**2, alpha="auto").history.min() >= 0


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("basis", BASES)
def test_the_square_of_a_binary_column_is_named_as_redundant(data, basis, scale):
    X, y = np.column_stack([data[0][:, 0], np.arange(40) % 2]), data[1]
    with pytest.warns(jaxreg.RankWarning, match=r"flag\^2"):
        model = jaxreg.fit(X, y, degree=2, basis=basis, scale=scale, names=["x", "flag"])
    Z = oracles.design(X, degree=2, basis="power")
    assert_close(model.predict(X), Z @ oracles.ridge(Z, y))
    assert_close(PolynomialFeatures(2).fit_transform(X) @ coefficients(model), model.predict(X))
    assert_close(model.transform(X) @ model.scaled_coef + model.scaled_intercept, model.predict(X))


def test_plain_powers_of_a_binary_column_get_the_minimum_norm(data):
    X, y = np.column_stack([data[0][:, 0], np.arange(40) % 2]), data[1]
    with pytest.warns(jaxreg.RankWarning):
        model = jaxreg.fit(X, y, degree=2, basis="power")
    assert_close(oracles.parameters(model), oracles.ridge(oracles.design(X, degree=2, basis="power"), y))


def test_a_degree_beyond_the_distinct_values_passes_through_their_means():
    x, y = np.arange(40) % 4, np.sin(np.arange(40))
    with pytest.warns(jaxreg.RankWarning):
        model = jaxreg.fit(x, y, degree=9)
    assert_close(model.predict([0, 1, 2, 3]), y.reshape(10, 4).mean(axis=0))


def test_a_derived_column_is_remembered(data):
    X, y = data
    model = jaxreg.fit(X, y, names=["width", "depth", "age"], derive="area=width*depth")
    Z = oracles.design(np.column_stack([X, X[:, 0] * X[:, 1]]))
    assert model.features == ["width", "depth", "age", "area"]
    assert_close(model.predict(X), Z @ oracles.ridge(Z, y))


def test_collinear_terms_are_named_as_the_plain_powers_that_are_shown():
    generator = np.random.default_rng(0)
    X = np.column_stack([generator.normal(size=80), np.arange(80) % 2])
    y = generator.normal(size=80)
    with pytest.warns(jaxreg.RankWarning):
        model = jaxreg.fit(X, y, degree=3, names=["x", "on"])
    assert set(model.collinear) == {"on", "on^2", "on^3", "x*on", "x*on^2"}
    x, on = X.T
    plain = jaxreg.fit(np.column_stack([x, x**2, x**3, x**2 * on, on, x * on]), y)
    determined = [model.features.index(name) for name in ("x", "x^2", "x^3", "x^2*on")]
    np.testing.assert_allclose(model.stderr[determined], plain.stderr[:4], rtol=1e-9)
    assert np.isnan(model.stderr).sum() == 5


def exact_predictions(A, y):
    with mpmath.workdps(400):
        A, y = mpmath.matrix(A), mpmath.matrix(y.tolist())
        return np.array((A * mpmath.lu_solve(A.T * A, A.T * y)).tolist(), float)[:, 0]


@pytest.mark.parametrize("options", [{}, {"basis": "power"}, {"intercept": False}], ids=str)
@pytest.mark.parametrize(("far", "degree"), [([1e6], 6), ([-1e9], 4), ([60], 12), ([-1e4, 3e5], 7)])
def test_a_far_outlier_does_not_collapse_the_basis(far, degree, options, tmp_path):
    x = np.append(np.linspace(0, 1, 60), far)
    y, powers = np.sin(6 * x), range(not options.get("intercept", True), degree + 1)
    with mpmath.workdps(400):
        expected = exact_predictions([[mpmath.mpf(value) ** k for k in powers] for value in x], y)
    jaxreg.fit(x, y, degree=degree, **options).save(tmp_path / "m.json")
    model = jaxreg.load(tmp_path / "m.json")
    np.testing.assert_allclose(model.predict(x), expected, atol=1e-7)
    assert (model.collinear, model.constant) == ((), ())


def test_an_outlier_beside_other_columns_in_a_sweep_with_folds():
    generator = np.random.default_rng(0)
    X = np.column_stack([generator.uniform(size=80), generator.normal(size=80)])
    y = np.sin(5 * X[:, 0]) + X[:, 1] ** 2
    X[17, 0] = 1e5
    with pytest.warns(
        jaxreg.RankWarning, match="far outliers"
    ):  # its products with the other column collapse
        jaxreg.fit(X, y, degree=4)
    X[17, 0] = 400
    runs = jaxreg.sweep(X, y, degree=[1, 4], l2=[0, 1e-3], folds=3)
    for model in (runs[0], runs[2]):
        with mpmath.workdps(400):
            terms = [[0, 0], *oracles.exponents(2, model.degree)]
            A = [[mpmath.mpf(a) ** int(i) * mpmath.mpf(b) ** int(j) for i, j in terms] for a, b in X]
        np.testing.assert_allclose(model.predict(X), exact_predictions(A, y), atol=1e-7)


def test_many_terms_take_polynomials_that_suit_the_rows(monkeypatch):
    X, y = oracles.problem(rows=400)
    X[:, 2] = X[:, 2].round().clip(-2, 2)
    expected = jaxreg.fit(X, y, degree=4, folds=3)
    monkeypatch.setattr("jaxreg.selection.training._MANY_TERMS", 10)
    for basis in ("orthogonal", "power"):
        model = jaxreg.fit(X, y, degree=4, folds=3, basis=basis)
        assert model.predictor.basis.recurrence
        np.testing.assert_allclose([model.coef, model.stderr], [expected.coef, expected.stderr], rtol=1e-7)
        assert model.cv_mse == pytest.approx(expected.cv_mse)
        np.testing.assert_allclose(
            model.transform(X) @ model.scaled_coef + model.scaled_intercept, expected.predict(X)
        )
