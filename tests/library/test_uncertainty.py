"""Standard errors and intervals: equal to statsmodels', and absent where the formulas do not hold."""

import numpy as np
import pytest
import statsmodels.api as sm
from sklearn.preprocessing import PolynomialFeatures

import jaxreg
from tests.library.oracles import BASES, assert_close, problem

COUNTS = np.arange(40) % 4


@pytest.mark.parametrize("weights", [None, COUNTS], ids=["once", "counted"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("degree", "basis"), [(1, "orthogonal"), *((2, basis) for basis in BASES)])
def test_inference_equals_that_of_statsmodels(data, degree, basis, intercept, weights):
    (X, y), new = data, problem(1)[0]
    model = jaxreg.fit(X, y, degree=degree, basis=basis, intercept=intercept, counts=weights)
    rows = np.arange(40).repeat(1 if weights is None else weights)
    expand = PolynomialFeatures(degree, include_bias=intercept).fit_transform
    expected = sm.OLS(y[rows], expand(X[rows])).fit()
    assert_close([model.intercept_stderr] * intercept + list(model.stderr), expected.bse)
    assert_close(model.coef_interval(0.9), expected.conf_int(0.1)[int(intercept) :])
    assert model.r2 == pytest.approx(expected.rsquared, rel=1e-10)
    for kind in ("confidence", "prediction"):
        bounds = expected.get_prediction(expand(new)).conf_int(obs=kind == "prediction", alpha=0.2)
        assert_close(model.predict_interval(new, 0.8, kind), bounds.T)


def test_converged_descent_has_the_standard_errors_of_the_exact_fit(data):
    assert_close(jaxreg.fit(*data, alpha="auto").stderr, jaxreg.fit(*data).stderr)


def test_a_duplicated_column_leaves_prediction_intervals_unchanged(data):
    X, y = data
    with pytest.warns(jaxreg.RankWarning):
        model = jaxreg.fit(X[:, [0, 1, 2, 0]], y)
    assert_close(model.predict_interval(X[:, [0, 1, 2, 0]]), jaxreg.fit(X, y).predict_interval(X))


@pytest.mark.parametrize(
    "make",
    [
        lambda X, y: jaxreg.fit(X, y, l2=0.1),
        lambda X, y: jaxreg.fit(X, y, loss="quantile"),
        lambda X, y: jaxreg.fit(X[:4], y[:4]),
        lambda X, y: jaxreg.fit(X, y, counts=np.full(40, 1 / 40)),
        lambda X, y: jaxreg.sweep(X, y, alpha=1e-4)[0],
    ],
    ids=["ridge", "quantile", "no freedom", "counts that sum to one", "unconverged"],
)
def test_absent_where_the_formulas_do_not_hold(data, make):
    model = make(*data)
    assert (model.stderr, model.intercept_stderr) == (None, None)
    with pytest.raises(jaxreg.InputError, match="no intervals"):
        model.predict_interval(data[0])
