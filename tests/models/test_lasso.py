"""`l1`, the elastic net and `positive`, under squared loss."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import nnls
from sklearn.datasets import load_diabetes
from sklearn.linear_model import ElasticNet, Lasso, lars_path
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jaxreg
from jaxreg.optimize import homotopy, kinks
from tests.library.oracles import assert_close
from tests.models.helpers import assert_optimal, rows, zscores

DIABETES = load_diabetes(return_X_y=True, scaled=False)


def test_the_path_is_that_of_least_angle_regression(monkeypatch):
    monkeypatch.setattr(homotopy, "kinked_minimum", lambda *_: pytest.fail("the path needed mending"))
    X, y = DIABETES
    runs, (knots, _, coef) = (
        jaxreg.sweep(X, y, l1="auto"),
        lars_path(zscores(X), y - y.mean(), method="lasso"),
    )
    expected = np.array([np.interp(runs.l1, knots[::-1], line[::-1]) for line in coef]).T
    assert runs.l1[0] == pytest.approx(knots[0])
    assert_close(runs.scaled_coef, expected, 1e-9)
    np.testing.assert_array_equal(runs.coef == 0, abs(expected) < 1e-12)


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize(("l1", "l2"), [(0.5, 0), (0.5, 0.3), (10, 1)])
def test_the_elastic_net_is_scikit_learns(l1, l2, positive):
    X, y = DIABETES
    peer = ElasticNet(l1 + l2, l1_ratio=l1 / (l1 + l2), positive=positive, tol=1e-14, max_iter=100_000)
    model, expected = jaxreg.fit(X, y, l1=l1, l2=l2, positive=positive), peer.fit(zscores(X), y).coef_
    assert_close(model.scaled_coef, expected, 1e-8)
    np.testing.assert_array_equal(model.coef == 0, expected == 0)
    assert model.stderr is None
    assert "no standard errors: a penalty" in repr(model)


def test_positive_alone_is_non_negative_least_squares():
    X, y = DIABETES
    assert_close(jaxreg.fit(X, y, positive=True, intercept=False).coef, nnls(X, y)[0], 1e-9)
    x = np.linspace(0, 1, 50)
    cubic = jaxreg.fit(x, np.sin(3 * x) + x**3, degree=3, positive=True, intercept=False)
    assert_close(cubic.coef, nnls(x[:, None] ** [1, 2, 3], np.sin(3 * x) + x**3)[0], 1e-9)


@settings(max_examples=60)
@given(
    seed=st.integers(0, 10**6),
    shape=st.sampled_from([(60, 5), (60, 30), (12, 20), (15, 250), (4, 3)]),
    kind=st.sampled_from(["plain", "copies", "whole numbers", "nearly collinear"]),
    scale=st.sampled_from(["zscore", "none"]),
    l2=st.sampled_from([0, 0, 0.01]),
    positive=st.booleans(),
)
def test_every_answer_is_optimal(seed, shape, kind, scale, l2, positive):
    X, y = rows("squared", *shape, seed)
    if kind == "copies":
        X[:, 1], X[:, 2] = X[:, 0], 7.0
    elif kind == "whole numbers":
        X, y = 1.0 * (zscores(X) > 0), y.round()
    elif kind == "nearly collinear":
        X[:, 1] = X[:, 0] + 1e-7 * X[:, 1]
    options = {"l2": l2, "positive": positive, "scale": scale, "folds": 0}
    runs = jaxreg.sweep(X, y, l1="auto", **options)
    alone = jaxreg.sweep(X, y, l1=runs.l1[-1], solver="direct", **options)
    assert not runs.coef[0].any()
    for model in (runs[1], runs[30], runs[70], runs[99], alone[0]):
        Z, w = model.transform(X), model.scaled_coef
        gradient = (model.predict(X) - y) @ (Z - Z.mean(axis=0)) / len(y) + l2 * w
        assert_optimal(gradient, w, model.l1, positive, 1e-9 * max(runs.l1[0], Z.std(axis=0).max()))


def test_folds_scale_their_own_rows_and_fit_returns_the_best():
    (X, y), labels = DIABETES, np.arange(442) % 5
    runs = jaxreg.sweep(X, y, l1="auto", folds=labels)
    for run in (10, runs.best_index):
        peer = make_pipeline(StandardScaler(), Lasso(runs.l1[run], tol=1e-13, max_iter=100_000))
        errors = cross_val_predict(peer, X, y, cv=PredefinedSplit(labels)) - y
        assert (runs.cv_mse[run], 2 * runs.cv_loss[run]) == pytest.approx([np.mean(errors**2)] * 2)
    assert jaxreg.fit(X, y, l1="auto", folds=labels).l1 == runs.l1[runs.cv_mse.argmin()]
    assert runs.simplest.l1 > runs.best.l1


def test_automatic_ridge_brackets_the_best_strength():
    X, y = rows("squared", 60, 40)
    fine = jaxreg.sweep(X, y, l2=np.geomspace(1e-4, 1e3, 200), folds=5)
    assert jaxreg.fit(X, y, l2="auto", folds=5).cv_mse == pytest.approx(fine.cv_mse.min(), rel=0.02)
    both = jaxreg.sweep(X, y, l1="auto", l2="auto")
    assert len(both) == len(set(zip(both.l1, both.l2, strict=True))) == 500
    with pytest.raises(jaxreg.InputError, match="folds"):
        jaxreg.fit(X, y, l2="auto", folds=0)


def test_a_summary_serves_the_lasso_and_runs_keep_their_order():
    X, y = DIABETES[0][:, 2:], DIABETES[1]
    summary = jaxreg.summarize([(X[:200, :3], y[:200]), (X[200:, :3], y[200:])], degree=2, folds=3)
    runs = jaxreg.sweep(summary, degree=[1, 2], l2=[0, 0.1], l1=[0, 3])
    assert runs.l1.tolist() == [0, 3] * 4
    for model in runs:
        expected = jaxreg.fit(X[:, :3], y, degree=model.degree, l2=model.l2, l1=model.l1)
        assert_close(model.predict(X[:, :3]), expected.predict(X[:, :3]))
        assert (model.stderr is None) == bool(model.l1 or model.l2)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"l1": -1}, "l1"),
        ({"l1": "best"}, "auto"),
        ({"l1": [0, 1]}, "sweep"),
        ({"positive": "yes"}, "positive"),
        ({"positive": True, "start": ([-1] * 10, 0), "steps": 3}, "negative"),
        ({"quantile": 0.3}, "loss='quantile'"),
        ({"quantile": 1, "loss": "quantile"}, "between 0 and 1"),
        ({"covariance": "hc9"}, "hc3"),
        ({"covariance": "hc3", "clusters": np.arange(442)}, "not both"),
        ({"clusters": [1, 2]}, "clusters has 2"),
        ({"offset": [1, 2]}, "offset has 2"),
        ({"offset": np.full(442, np.nan)}, "offset has NaN at row 0"),
    ],
)
def test_a_bad_option_is_named(options, said):
    with pytest.raises(jaxreg.InputError, match=said):
        jaxreg.fit(*DIABETES, **options)


def test_the_search_ends_once_its_steps_are_lost_in_rounding(monkeypatch):
    solves, solve_on = [], kinks.solve_on
    monkeypatch.setattr(kinks, "solve_on", lambda *args: solves.append(1) or solve_on(*args))
    hessian, start = np.array([[400.0, 30.0], [30.0, 700.0]]), np.array([5.3, -1.1])
    sides = np.array([0.0, 0.25])
    end = kinks.kinked_minimum(hessian, np.array([1e-5, 0.25001]), start, kinks.Kinks(sides, sides))
    np.testing.assert_allclose(end - start, np.linalg.solve(hessian, [-1e-5, -1e-5]), rtol=1e-6)
    assert len(solves) <= 2
