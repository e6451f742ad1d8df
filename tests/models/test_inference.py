"""Standard errors that allow for what the rows are like, and figures for the whole fit."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats

import jaxreg
from jaxreg.design import host_rows
from jaxreg.linear.tails import f_tail
from tests.library.oracles import assert_close
from tests.models.helpers import rows

GROUPS = np.arange(1500) * 7 % 41
KINDS = {
    "classical": ({}, {}),
    "hc3": ({"covariance": "hc3"}, {"cov_type": "HC3"}),
    "hac": ({"covariance": "hac"}, {"cov_type": "HAC", "cov_kwds": {"maxlags": 7}}),
    "clusters": ({"clusters": GROUPS}, {"cov_type": "cluster", "cov_kwds": {"groups": GROUPS}}),
}


@pytest.fixture(autouse=True)
def several_blocks(monkeypatch):
    monkeypatch.setattr(host_rows, "_BLOCK_VALUES", 1)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(
    ("degree", "intercept", "weighted"), [(1, True, False), (2, True, True), (1, False, True)]
)
def test_least_squares_agrees_with_statsmodels(kind, degree, intercept, weighted, tmp_path):
    (X, y), (ours, theirs) = rows(count=1500, columns=2), KINDS[kind]
    weights = 1e3 * (1 + np.arange(1500) % 3) if weighted else None
    jaxreg.fit(X, y, degree=degree, intercept=intercept, weights=weights, **ours).save(tmp_path / "m.json")
    model = jaxreg.load(tmp_path / "m.json")
    A = X if degree == 1 else np.column_stack([X, X[:, 0] ** 2, X.prod(axis=1), X[:, 1] ** 2])
    A = sm.add_constant(A) if intercept else A
    expected = sm.WLS(y, A, 1 if weights is None else weights).fit(use_t=True, **theirs)
    table = np.column_stack([expected.params, expected.bse, expected.pvalues, expected.conf_int()])
    np.testing.assert_allclose(model.to_frame()[1 - intercept :], table, rtol=1e-7)
    got = [model.adjusted_r2, model.f_statistic, model.f_pvalue]
    np.testing.assert_allclose(got, [expected.rsquared_adj, expected.fvalue, expected.f_pvalue], rtol=1e-7)
    assert model.aic == (None if weighted else pytest.approx(expected.aic))
    low, high = model.predict_interval(X, kind="confidence")
    assert_close(
        (high - low) / 2 / model.uncertainty.quantile(0.95), np.vecdot(A @ expected.cov_params(), A) ** 0.5
    )
    assert model.covariance == kind


@pytest.mark.parametrize("kind", ["hac", "clusters"])
def test_poisson_agrees_with_statsmodels(kind):
    (X, y), (ours, theirs) = rows("poisson", 1500), KINDS[kind]
    expected = sm.GLM(y, sm.add_constant(X), sm.families.Poisson()).fit(tol=1e-13, **theirs)
    np.testing.assert_allclose(jaxreg.fit(X, y, loss="poisson", **ours).stderr, expected.bse[1:], rtol=1e-5)


@pytest.mark.parametrize(
    ("loss", "options"), [("huber", {}), ("log_cosh", {}), ("logistic", {"covariance": "hc3"})]
)
def test_sandwiches_equal_their_formulas(loss, options):
    X, y = rows(loss, 1500)
    model, A = jaxreg.fit(X, y, loss=loss, **options), sm.add_constant(X)
    mean, delta = model.predict(X), model.delta or 1
    slope, bend = {
        "huber": (np.clip(mean - y, -delta, delta), abs(mean - y) < delta),
        "log_cosh": (delta * np.tanh((mean - y) / delta), np.cosh((mean - y) / delta) ** -2),
        "logistic": (mean - y, mean * (1 - mean)),
    }[loss]
    bread = np.linalg.inv(A.T * bend @ A)
    slope = slope / (1 - bend * np.vecdot(A @ bread, A)) if options else slope
    expected = np.diag(bread @ (A.T * slope**2 @ A) @ bread) ** 0.5
    np.testing.assert_allclose([model.intercept_stderr, *model.stderr], expected, rtol=1e-5)
    with pytest.raises(jaxreg.InputError, match="kind='confidence'"):
        model.predict_interval(X, kind="prediction")


@pytest.mark.parametrize("kind", ["hc3", "clusters"])
def test_counts_are_repeated_rows(kind):
    (X, y), counts = rows(count=1500), np.arange(1500) % 3
    repeated = {"clusters": GROUPS.repeat(counts)} if kind == "clusters" else KINDS[kind][0]
    expected = jaxreg.fit(X.repeat(counts, axis=0), y.repeat(counts), **repeated)
    assert_close(jaxreg.fit(X, y, counts=counts, **KINDS[kind][0]).stderr, expected.stderr)


def test_a_column_of_clusters_is_no_feature():
    X, y = rows(count=1500, columns=1)
    frame = pd.DataFrame({"x": X[:, 0], "shop": [f"shop {group}" for group in GROUPS], "y": y})
    assert_close(jaxreg.fit(frame, clusters="shop").stderr, jaxreg.fit(X, y, clusters=GROUPS).stderr)


def test_the_smokers_error_in_the_insurance_table(shared):
    table = jaxreg.read_table(shared("real/insurance.csv"))
    errors = [
        jaxreg.fit(table, "charges", covariance=kind).to_frame().stderr["smoker=yes"]
        for kind in ("classical", "hc3")
    ]
    np.testing.assert_allclose(errors, [413.153, 578.079], rtol=2e-6)


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ({"l2": 0.1, "covariance": "hc3"}, "penalty"),
        ({"l1": 0.01, "loss": "huber"}, "penalty"),
        ({"loss": "quantile"}, "no curvature"),
        ({"loss": lambda prediction, y: (prediction - y) ** 4}, "may have kinks"),
        ({"loss": lambda prediction, y: abs(prediction - y), "covariance": "hc3"}, "kink"),
        ({"clusters": np.zeros(300, int)}, "one cluster"),
        ({"covariance": "hc3"}, "one row alone"),
    ],
)
def test_where_errors_do_not_hold_there_are_none_and_a_reason(options, why):
    X, y = rows()
    X[:, 3] = np.arange(300) == 0
    model = jaxreg.fit(X, y, **options)
    assert (model.stderr, model.pvalue) == (None, None)
    assert why in repr(model)
    assert model.to_frame().drop(columns="coef").isna().all(axis=None)
    with pytest.raises(jaxreg.InputError, match=why):
        model.coef_interval()


@pytest.mark.parametrize("seed", range(10))
def test_doubts_are_raised_only_where_they_are_due(seed):
    generator = np.random.default_rng(seed)
    x = np.sort(generator.normal(size=400))
    noise, rate = generator.normal(size=400), np.exp(1 + x / 2)
    assert "covariance='hac'" in repr(jaxreg.fit(x, x + np.convolve(noise, [1, 0.8, 0.6], "same")))
    assert "overdispersed" in repr(
        jaxreg.fit(x, generator.poisson(rate * generator.gamma(2, 0.5, 400)), loss="poisson")
    )
    assert not jaxreg.fit(x, x + noise).about_errors
    assert not jaxreg.fit(x, noise > 0.3, loss="logistic").about_errors
    assert not jaxreg.sweep(x, noise > 0.3, degree=[1, 2]).notes
    assert not jaxreg.fit(x, generator.poisson(rate), loss="poisson").about_errors


@pytest.mark.parametrize("tested", [1, 2, 30])
@pytest.mark.parametrize("freedom", [1, 2.5, 10, 1000, 1e6])
def test_the_tail_of_f_is_scipys(tested, freedom):
    f = np.append(np.geomspace(1e-8, 1e4, 60), [0, np.inf, np.nan])
    np.testing.assert_allclose(
        f_tail(f, tested, freedom), stats.f.sf(f, tested, freedom), rtol=1e-7, atol=1e-140
    )
