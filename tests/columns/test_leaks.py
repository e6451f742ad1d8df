"""What must never reach a fit: the target among the features, an index, or a masked value."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold

import jaxreg
from jaxreg import DataWarning, InputError
from jaxreg.data.sources import fold_labels, open_source
from jaxreg.sampling import sample_rows
from jaxreg.sklearn import Regressor

i = np.arange(100)
PEOPLE = pd.DataFrame({"age": 18 + 13 * i % 47, "smoker": np.where(i % 3, "no", "yes"), "w": 1.0 + i % 4})
PEOPLE["charges"] = np.exp(7 + 0.03 * PEOPLE.age + (i % 3 == 0) + 0.4 * np.sin(i))


@pytest.fixture(params=["synthetic", "insurance"])
def costs(request):
    """A table, and statsmodels' R² for the log of its charges."""
    real = request.param == "insurance"
    frame = pd.read_csv(request.getfixturevalue("shared")("real/insurance.csv")) if real else PEOPLE
    r2 = smf.ols("np.log(charges) ~ " + " + ".join(frame.columns.drop("charges")), frame).fit().rsquared
    assert not real or round(r2, 6) == 0.767948
    return frame, r2


def test_a_series_takes_its_column_out_of_the_features(costs):
    frame, r2 = costs
    polars = pl.from_pandas(frame)
    logs = np.log(frame.charges), np.log(frame[["charges"]]), polars["charges"].log()
    for table, y in zip((frame, frame, polars), logs, strict=True):
        with pytest.warns(DataWarning, match="left out charges: it has the name of y"):
            assert jaxreg.fit(table, y).r2 == pytest.approx(r2)


def test_the_target_may_be_an_expression(costs):
    frame, r2 = costs
    for model in (jaxreg.fit(frame, "log(charges)"), jaxreg.fit(frame, target="log(charges)")):
        assert (model.target, model.r2) == ("log(charges)", pytest.approx(r2))
        assert np.isfinite(model.predict(frame.drop(columns="charges"))).all()


def test_every_column_of_an_expression_is_left_out_but_a_real_name_wins():
    assert jaxreg.fit(PEOPLE, "charges / w").encoding.inputs == ("age", "smoker")
    frame = PEOPLE.assign(**{"log(w)": np.cos(i)})
    assert_array_equal(sample_rows(frame, "log(w)", {}, 100).y, np.cos(i))


def test_an_expression_drops_rows_that_lack_an_input():
    with pytest.warns(DataWarning, match="dropped 10 of 100"):
        jaxreg.fit(PEOPLE.assign(charges=PEOPLE.charges.where(i % 10 > 0)), "charges^0 + w")


def test_an_expression_does_not_hide_a_row_of_totals():
    with pytest.raises(InputError, match="row 5 holds the totals"):
        jaxreg.fit({"x": [1, 2, 3, 4, 5, 15], "y": [2, 2, 3, 1, 1, 9]}, "log(y)")


def test_an_array_identical_to_a_column_is_that_column():
    y = PEOPLE.charges.to_numpy()
    model = jaxreg.fit(PEOPLE.assign(copy=y), y)
    assert (model.target, model.encoding.inputs) == ("charges", ("age", "smoker", "w"))
    long = np.sin(np.arange(1500))
    assert jaxreg.fit({"x": long}, np.append(long[:-1], 0)).features == ["x"]


def test_batches_agree_on_a_named_target():
    numbers = PEOPLE.drop(columns="smoker")
    summary = jaxreg.summarize((part, part.charges) for part in (numbers[:99], numbers[99:]))
    assert_allclose(jaxreg.fit(summary).coef, jaxreg.fit(numbers, "charges").coef)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ("log(charges)", {"features": ["age", "charges"]}, "'charges' is part of the target"),
        (np.log(PEOPLE.charges), {"features": ["charges"]}, r"name of y.*to_numpy"),
        *(
            (y, {"derive": ["a=charges/2", "b=a+age"], "features": ["b"]}, "uses the target 'charges'")
            for y in ("log(charges)", np.log(PEOPLE.charges), PEOPLE.charges.to_numpy())
        ),
        ("log(3 - w)", {}, r"row 2: 'log\(3 - w\)' has no finite value"),
        ("log(chargs)", {}, "did you mean 'charges'"),
        ("log(smoker)", {}, "'smoker' cannot be part of the target"),
        ("log(a)", {"derive": "a=2*charges"}, "'a' is derived"),
        ("charges", {"weights": "w", "counts": "w"}, "weights or counts, not both"),
        ("charges", {"counts": -PEOPLE.w}, "counts must be finite"),
        ("charges", {"counts": np.ones(7)}, "counts has 7 values"),
        ("charges", {"counts": "smoker"}, "cannot be the counts"),
    ],
)
def test_refusals(y, options, message):
    with pytest.raises(InputError, match=message):
        jaxreg.fit(PEOPLE, y, **options)


@pytest.mark.parametrize("kind", ["weights", "counts"])
def test_the_column_of_weights_is_no_feature_unless_asked_for(kind):
    oracle = smf.wls("charges ~ age + smoker", PEOPLE, weights=PEOPLE.w).fit().params.iloc[[2, 1]]
    assert_allclose(jaxreg.fit(PEOPLE, "charges", **{kind: "w"}).coef, oracle)
    # Weights are often computed from a feature, whose name they then carry.
    assert "age" in jaxreg.fit(PEOPLE, "charges", **{kind: 1 / PEOPLE.age}).features
    assert jaxreg.fit(PEOPLE.age, 2 * PEOPLE.age).coef == pytest.approx([2])
    for X, y in ((PEOPLE, "charges"), (i, np.sin(i))):
        ((name, values),) = sample_rows(X, y, {kind: PEOPLE.w}, 100).weighting.items()
        assert (name, values.tolist()) == (kind, PEOPLE.w.tolist())


@pytest.mark.parametrize("names", [["key"], [None], ["key", None]])
def test_an_index_is_no_feature(names, tmp_path):
    frame = PEOPLE.set_index([np.cos(i + k) for k in range(len(names))]).rename_axis(names)
    frame.to_parquet(tmp_path / "rows.parquet")
    for table in (frame, pa.Table.from_pandas(frame), jaxreg.read_table(tmp_path / "rows.parquet")):
        model = jaxreg.fit(table)
        assert (model.target, model.encoding.inputs) == ("charges", ("age", "smoker", "w"))


def test_a_stored_index_can_be_asked_for():
    table = pa.Table.from_pandas(PEOPLE.set_index("age"))
    model = jaxreg.fit(table, "charges", features=["age"])
    assert_array_equal(model.predict(table), model.predict(PEOPLE))


def masked(values, hidden=-9999):
    return np.ma.array(np.where(i % 10, values, hidden), mask=i % 10 == 0)


@pytest.mark.parametrize("dtype", [int, float, object])
@pytest.mark.filterwarnings("ignore:dropped 10 of 100 rows")
def test_masked_values_in_a_table_are_missing(dtype):
    x, y = masked(i).astype(dtype), masked(2 * i + 1).astype(dtype)
    for table, target in (({"x": i, "y": y}, "y"), ({"x": x}, 2 * i + 1), ({"x": i}, y), ({"x": i}, list(y))):
        for model in (jaxreg.fit(table, target), jaxreg.fit(jaxreg.summarize([(table, target)]))):
            assert (model.coef[0], model.rows) == (pytest.approx(2), 90)
    for option in ("weights", "counts", "folds"):
        assert jaxreg.fit({"x": i, "y": 2 * i, "k": masked(1 + i % 3, 1)}, "y", **{option: "k"}).rows == 90
    assert_array_equal(np.isnan(model.predict({"x": x})), x.mask)


def test_a_masked_category_is_the_missing_one():
    table = {"g": masked(np.where(i % 2, "a", "b"), "hidden"), "y": np.sin(i)}
    assert jaxreg.fit(table, "y").features == ["g=b", "g=(missing)"]


@pytest.mark.parametrize(
    "call",
    [
        lambda x, y: jaxreg.fit(x, masked(y)),
        lambda x, y: jaxreg.fit(list(masked(i)[:, None]), y),
        lambda x, y: jaxreg.fit(x, y, weights=masked(y, 1)),
        lambda x, y: jaxreg.fit({"x": i}, y, counts=masked(y, 1)),
        lambda x, y: jaxreg.fit(x, y, folds=masked(i % 3)),
        lambda x, y: jaxreg.fit({"x": i}, y, folds=masked(np.where(i % 2, "a", "b"), "a")),
        lambda x, y: jaxreg.fit(x, y).predict(masked(i)),
        lambda x, y: jaxreg.fit(jaxreg.summarize([(x, masked(y))])),
        lambda x, y: Regressor().fit(x, masked(y)),
        lambda x, y: Regressor().fit(masked(i)[:, None], y),
        lambda x, y: Regressor().fit(x, y, masked(y, 1)),
        lambda x, y: Regressor().fit(x, y).predict(masked(i)[:, None]),
        lambda x, y: Regressor().fit(x, y).score(x, masked(y)),
    ],
)
def test_elsewhere_a_masked_value_is_refused_as_nan_is(call):
    with pytest.raises(ValueError, match=r"NaN|row 0 has nan|row 0 is missing"):
        call(i[:, None], 2 * i + 1)


@pytest.mark.parametrize("folds", ["loo", "blocks", "forward", KFold(3), 5, None], ids=str)
def test_schemes_and_splitters_are_not_labels(folds):
    assert fold_labels(folds) is None
    for X, y in ((PEOPLE, "charges"), (i, i)):
        assert open_source(X, y, {"folds": folds}).scan(next).labels is None
