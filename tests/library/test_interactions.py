"""Polynomials of categories, and which coefficients and predictions the data determine."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import jaxreg
from jaxreg.design.terms import ALONE, Form
from tests.library.oracles import assert_close


@pytest.fixture
def shops():
    generator = np.random.default_rng(0)
    columns = {"town": list("abc"), "x": np.linspace(1, 9, 50), "open": ["no", "yes"]}
    frame = pd.DataFrame({name: generator.choice(values, 120) for name, values in columns.items()})
    return frame.assign(y=frame.x**2 * (frame.town == "b") + generator.normal(size=120))


@pytest.mark.parametrize("groups", [(0, 0, -1, 1), (-1, 0, 0, 0, 1, 2, 2, -1), (0, 1), (-1, ALONE, 0, 0, 1)])
@pytest.mark.parametrize("degree", [1, 2, 3, 5])
def test_the_count_of_terms_is_that_of_their_names(groups, degree):
    names = Form(degree, groups=groups).names(list("abcdefgh")[: len(groups)])
    assert len(set(names)) == len(names) == Form(degree, groups=groups).width(len(groups))


@pytest.mark.parametrize("basis", ["orthogonal", "power"])
@pytest.mark.parametrize("intercept", [True, False])
def test_a_polynomial_holds_each_interaction_once(shops, intercept, basis, tmp_path):
    model = jaxreg.fit(shops, degree=2, intercept=intercept, basis=basis, folds=3)
    expected = smf.ols("y ~ (town + x + open)**2 + I(x**2)", shops).fit()
    assert len(model.coef) + intercept == len(expected.params)
    assert_close(model.predict(shops), expected.fittedvalues)
    term = model.features.index("(town=b)*x")
    assert_close(
        [model.coef[term], model.stderr[term]], [expected.params["town[T.b]:x"], expected.bse["town[T.b]:x"]]
    )
    assert np.isfinite(model.stderr).all()
    model.save(tmp_path / "model.json")
    loaded = jaxreg.load(tmp_path / "model.json")
    assert loaded.features == model.features
    np.testing.assert_array_equal(loaded.predict(shops), model.predict(shops))


def test_one_category_has_no_higher_degree(shops):
    runs = jaxreg.sweep(shops[["town", "y"]], degree=[1, 2], scale="none")
    assert_close(runs[1].stderr, runs[0].stderr)
    assert runs.best.degree == 1


def test_insurance_at_degree_two(shared):
    model = jaxreg.fit(jaxreg.read_table(shared("real/insurance.csv")), "charges", degree=2)
    term = model.features.index("bmi*(smoker=yes)")
    assert (len(model.coef), np.isfinite(model.stderr).all()) == (36, True)
    assert (model.coef[term], model.stderr[term]) == pytest.approx((1478.04, 56.02), abs=0.005)


@pytest.mark.parametrize("unseen", [("a", "no"), ("c", "yes")])
def test_a_pair_of_levels_never_seen_together_gets_no_number(shops, unseen, tmp_path):
    left_out = ((shops.town == unseen[0]) & (shops.open == unseen[1])).to_numpy()
    with pytest.warns(jaxreg.RankWarning):
        model = jaxreg.fit(shops[~left_out], degree=2)
    model.save(tmp_path / "model.json")
    for each in (model, jaxreg.load(tmp_path / "model.json")):
        np.testing.assert_array_equal(np.isnan(each.predict(shops)), left_out)
        np.testing.assert_array_equal(np.isnan(each.predict_interval(shops)[0]), left_out)
    assert np.isfinite(jaxreg.fit(shops[~left_out]).predict(shops)).all()


@pytest.mark.filterwarnings("ignore::jaxreg.RankWarning", "ignore::jaxreg.DataWarning")
def test_nested_categories_predict_only_where_they_nest(shops):
    model = jaxreg.fit(shops.assign(coast=np.where(shops.town == "a", "east", "west")), "y")
    rows = {"town": ["a", "a", "b"], "coast": ["east", "west", "west"], "x": [1, 1, 1], "open": ["no"] * 3}
    assert np.isnan(model.predict(rows)).tolist() == [False, True, False]


@pytest.mark.filterwarnings("ignore::jaxreg.RankWarning")
@pytest.mark.parametrize(("shift", "identified"), [(0, True), (32, False)])
def test_the_intercept_keeps_its_error_unless_it_is_among_the_collinear(H, shift, identified, tmp_path):
    X, y = H
    jaxreg.fit(np.column_stack([X, 1.8 * X[:, 0] + shift]), y).save(tmp_path / "model.json")
    model, expected = jaxreg.load(tmp_path / "model.json"), sm.OLS(y, sm.add_constant(X)).fit().bse
    np.testing.assert_allclose(model.stderr, [np.nan, *expected[2:], np.nan])
    np.testing.assert_allclose(model.intercept_stderr, expected[0] if identified else np.nan)
