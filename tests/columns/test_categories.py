import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose, assert_array_equal

import jaxreg
from jaxreg import InputError
from jaxreg.data.columns import Encoding, dataset
from tests.columns.helpers import gather

X = np.arange(1.0, 13)
GROUPS = pd.DataFrame({"x": X, "g": np.repeat(list("abc"), 4), "y": 2 * X + np.repeat([10, 20, 30], 4)})
NOISY = GROUPS.assign(h=["u", "v"] * 6, y=GROUPS.y + np.sin(X))


def test_without_an_intercept_every_group_has_a_level(tmp_path):
    model = jaxreg.fit(GROUPS, "y", intercept=False)
    assert (model.features, model.baselines) == (["x", "g=a", "g=b", "g=c"], {})
    assert_allclose(model.coef, [2, 10, 20, 30])
    model.save(tmp_path / "model.json")
    assert_allclose(jaxreg.load(tmp_path / "model.json").predict(GROUPS), GROUPS.y)


def test_only_the_first_category_keeps_every_level():
    model, oracle = jaxreg.fit(NOISY, "y", intercept=False), smf.ols("y ~ 0 + g + h + x", NOISY).fit()
    terms = ["x", "g[a]", "g[b]", "g[c]", "h[T.v]"]
    assert_allclose([model.coef, model.stderr], [oracle.params[terms], oracle.bse[terms]])
    assert (model.encoding.groups, model.baselines) == ((-1, 0, 0, 0, 1), {"h": "u"})


def test_an_encoding_stored_without_the_key_has_baselines():
    encoding = gather(NOISY)[0].encoding
    stored = encoding.to_json()
    del stored["every_level"]
    assert Encoding.from_json(stored) == encoding
    assert encoding.groups == (-1, 0, 0, 1)
    for damaged in ("x", "other", 1, ["g"]):
        with pytest.raises(InputError, match="every_level"):
            Encoding.from_json(stored | {"every_level": damaged})


def test_the_baseline_can_be_chosen():
    model = jaxreg.fit(NOISY, "y", baseline={"G": "B"})
    oracle = smf.ols("y ~ x + C(g, Treatment('b')) + h", NOISY).fit()
    assert (model.features, model.baselines) == (["x", "g=a", "g=c", "h=v"], {"g": "b", "h": "u"})
    assert_allclose([model.intercept, *model.coef], oracle.params.iloc[[0, 4, 1, 2, 3]])
    assert "baselines: g=b, h=u" in str(model)


def test_a_baseline_may_first_appear_late_in_a_stream(monkeypatch):
    monkeypatch.setattr(dataset, "HELD_BYTES", 1)
    monkeypatch.setattr("jaxreg.data.columns.arrow.rows_per_batch", lambda width: 3)
    found, rows, _ = gather(pa.table(GROUPS), baseline={"g": "c"}, intercept=True)
    assert found.encoding.names == ("x", "g=a", "g=b")
    assert_array_equal(rows[:, 1:], pd.get_dummies(GROUPS.g)[["a", "b"]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"baseline": {"g": "z"}}, "'g'.*'z'; choose from a, b, c"),
        ({"baseline": {"x": 1}}, "holds numbers; add it to categorical"),
        ({"baseline": {"g": "a"}, "ignore": ["g"]}, "not among the features"),
        ({"baseline": {"q": "a"}}, "unknown column"),
        ({"baseline": "g=a"}, "must map columns to levels"),
    ],
)
def test_baseline_refusals(options, message):
    with pytest.raises(InputError, match=message):
        jaxreg.fit(GROUPS, "y", **options)


def parquet(frame, folder):
    write = frame.write_parquet if isinstance(frame, pl.DataFrame) else frame.to_parquet
    write(folder / "rows.parquet", row_group_size=5)
    return jaxreg.read_table(folder / "rows.parquet")


SOURCES = {
    "pandas": lambda frame, _: frame,
    "arrow": lambda frame, _: pa.table(frame),
    "pandas on arrow": lambda frame, _: pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype),
    "dict of Series": lambda frame, _: dict(frame.items()),
    "dict of pandas arrays": lambda frame, _: {name: column.array for name, column in frame.items()},
    "dict of Arrow arrays": lambda frame, _: {name: pa.array(column) for name, column in frame.items()},
    "parquet": parquet,
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("order", [["unused", "mid", "low", "high"], [7, 30, 10, 20], [7.0, 3.0, 0.5, 2.0]])
def test_declared_categories_keep_their_order(source, order, tmp_path):
    frame = GROUPS.assign(g=pd.Categorical(np.repeat([order[3], order[1], order[2]], 4), order))
    model = jaxreg.fit(SOURCES[source](frame, tmp_path), "y")
    levels = order[1:]
    if source == "parquet" and not isinstance(order[0], str):  # the file does not hold the order of numbers
        levels.sort()
    assert list(map(type(order[0]), model.encoding.columns[1].levels)) == levels
    assert_allclose(model.predict(frame), frame.y)


@pytest.mark.parametrize("source", [lambda frame, _: frame, lambda frame, _: frame.to_dict(), parquet])
@pytest.mark.parametrize(
    ("dtype", "levels"), [(pl.Enum(["9", "2", "3", "1"]), ("2", "3", "1")), (pl.Categorical, ("1", "2", "3"))]
)
def test_polars_categories(source, dtype, levels, tmp_path):
    frame = pl.DataFrame({"g": pl.Series(["3", "1", "2"] * 4, dtype=dtype), "y": X})
    assert jaxreg.fit(source(frame, tmp_path), "y").encoding.columns[0].levels == levels


def test_declared_categories_are_not_second_guessed():
    days = [f"2024-01-{day:02}" for day in range(1, 13)]
    frame = pd.DataFrame({"day": days, "answer": ["Yes", "yes"] * 6}).astype("category").assign(y=X)
    assert gather(frame)[0].encoding.groups == (0,) * 11 + (1,)
