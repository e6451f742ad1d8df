import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from jaxreg.data.columns import as_table, prepare
from jaxreg.runtime.errors import InputError
from tests.columns.helpers import encoded, gather

PEOPLE = {
    "age": [20, 30, None, 50, 60, 70],
    "region": ["west", "east", "north", None, "east", "west"],
    "smokes": [True, False, True, True, False, False],
    "y": [1.5, 2.0, 3.0, 4.0, 5.0, 7.0],
}


def categorical_frame(columns):
    return pd.DataFrame(columns).convert_dtypes().astype({"region": "category"})


def polars_categories(columns):
    return pl.DataFrame(columns).with_columns(pl.col("region").cast(pl.Categorical))


@pytest.mark.parametrize(
    "make", [dict, pd.DataFrame, categorical_frame, pl.DataFrame, polars_categories, pa.table]
)
def test_every_kind_of_frame_means_the_same(make):
    dataset, X, y = gather(make(PEOPLE))
    # "north" occurs only in the dropped row, so it gets no column.
    assert dataset.encoding.names == ("age", "region=west", "region=(missing)", "smokes")
    assert X.tolist() == [[20, 1, 0, 1], [30, 0, 0, 0], [50, 0, 1, 1], [60, 0, 0, 0], [70, 1, 0, 0]]
    assert y.tolist() == [1.5, 2, 4, 5, 7]
    assert (dataset.rows, dataset.dropped_rows, dataset.dropped_by_column) == (5, 1, {"age": 1})
    assert dataset.notes == ["dropped 1 of 6 rows for missing values (1 in age)"]


def test_what_is_a_table():
    assert all(as_table(other) is None for other in (np.ones((2, 2)), [[1, 2]], (1, 2), 3.0, "text"))
    assert (
        as_table(pd.Series([1.0], name="size")).names == as_table(pl.Series("size", [1])).names == ("size",)
    )
    assert as_table(pd.DataFrame(np.ones((2, 3)), columns=[0, "a", "a"])).names == ("0", "a", "a.1")
    with pytest.raises(InputError, match="'b' has 1 rows"):
        as_table({"a": [1, 2], "b": [1]})


def test_a_frame_of_floats_is_not_copied(H):
    frame = pd.DataFrame(H[0], index=np.arange(100)[::-1])
    (batch,) = prepare(as_table(frame), target=H[1]).scan(list)
    assert np.shares_memory(batch.X, frame.to_numpy())
    assert_array_equal(batch.X, H[0])


def test_sliced_arrow_columns_keep_their_gaps():
    table = pa.table({"x": [None, 1.0, 2.0, None, 4.0] * 3, "y": range(15)}).slice(9)
    assert gather(table)[2].tolist() == [9, 11, 12, 14]


def test_unusable_columns_are_left_out_and_named():
    i = np.arange(30)
    frame = pd.DataFrame(
        {
            "Unnamed: 0": i,
            "day": pd.date_range("2024-01-01", periods=30),
            "x": np.sin(i),
            "nothing": np.nan,
            "same": "a",
            "y": np.cos(i),
            "comment": [f"note {k}" for k in i],
        }
    )
    for table in (frame, pa.table(frame)):
        dataset, _, _ = gather(table, target=None)
        assert (dataset.target, dataset.encoding.names) == ("y", ("x",))
        for name in ("Unnamed: 0", "day", "nothing", "same", "comment"):
            assert any(note.startswith(f"left out {name}:") for note in dataset.notes)
    assert len(gather(frame, features=["comment"], categorical=["comment"])[0].encoding.names) == 29


def test_spellings_of_a_category_are_merged_unless_it_is_declared():
    table = {"g": ["no", "yes", " Yes", "yes", "no", "no"], "y": [1, 5, 2, 4, 3, 3]}
    dataset, X, _ = gather(table)
    assert (dataset.encoding.names, X[:, 0].tolist()) == (("g=yes",), [0, 1, 1, 1, 0, 0])
    assert "took Yes" in dataset.notes[0]
    assert gather(table, categorical="g")[0].encoding.names == ("g=Yes", "g=yes")


def test_numbers_can_be_declared_categories():
    dataset, _, _ = gather({"g": [10.0, 2.0, 1.0, 2.0], "y": [1, 2, 3, 4]}, categorical=["G"])
    assert dataset.encoding.names == ("g=2", "g=10")


def test_mean_is_weighted_and_comes_from_the_rows_used():
    table = {"x": [1, None, 5, 100], "w": [3, 1, 1, 1], "y": [1, 2, 3, None]}
    dataset, X, _ = gather(table, missing="mean", weights="w")
    assert X[:, 0].tolist() == [1, 2, 5]
    assert dataset.dropped_by_column == {"y": 1}


def test_weights_and_labels_follow_their_rows():
    table = as_table(
        {"x": [1, None, 3, 4], "w": [1, 2, 3, 4], "fold": ["b", "c", "a", "b"], "y": [1, 2, 3, 4]}
    )
    for options in ({"weights": "w", "labels": "fold"}, {"weights": np.arange(1, 5), "labels": [0, 1, 2, 0]}):
        (batch,) = prepare(table, target="y", features=["x"], **options).scan(list)
        assert batch.weights.tolist() == [1, 3, 4]
        assert (batch.labels == batch.labels[0]).tolist() == [True, False, True]
    assert gather(table, weights="w", labels="fold")[0].encoding.names == ("x",)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"target": "agee"}, "did you mean 'age'"),
        ({}, {"target": "region"}, "'region' cannot be the target"),
        ({}, {"target": None, "ignore": ["y", "smokes"]}, "'region', holds text.*set target to"),
        ({}, {"features": ["age", "y"]}, "'y' is the target"),
        ({}, {"target": np.ones(5)}, "y has 5 values"),
        ({}, {"weights": np.ones(7)}, "weights has 7 values"),
        ({}, {"weights": -np.ones(6)}, "row 0: a weight cannot be negative"),
        ({}, {"missing": "error"}, "row 2, column 'age'"),
        ({}, {"missing": "skip"}, "drop, error, mean"),
        ({}, {"ignore": ["age", "region", "smokes"]}, "no column to use"),
        ({"age": [1, 2, None, None, None, None]}, {}, "4 of 6 rows.*4 in age"),
        ({"age": [1, 2, np.inf, 4, 5, 6]}, {}, "row 2, column 'age': inf"),
        ({"age": [1, 2, "x\x1b", 4, 5, 6]}, {}, r"row 2, column 'age': 'x\\x1b' is not a number"),
        ({"age": [1j] * 6}, {}, "complex"),
        ({"age": ["2024-01-01"] * 6}, {"target": "age"}, "holds dates"),
        ({"age": [1, 2, 3, 4, 5, 15], "y": [2, 2, 3, 1, 1, 9]}, {}, "row 5 holds the totals"),
    ],
)
def test_refusals_name_the_cause(change, options, message):
    with pytest.raises(InputError, match=message):
        gather(PEOPLE | change, **options)


def test_a_doubling_series_is_not_taken_for_a_total():
    assert gather({"x": 2.0 ** np.arange(30), "y": 3 * 2.0 ** np.arange(30)})[0].rows == 30


def test_limits_on_categories():
    i = np.arange(2000)
    with pytest.raises(InputError, match="limit is 1,000"):
        gather({"g": i, "y": i}, categorical=["g"])
    many = {f"g{k}": i % 1000 for k in range(11)}
    with pytest.raises(InputError, match="limit is 10,000"):
        gather(many | {"y": i}, categorical=list(many))


@pytest.mark.parametrize("missing", ["drop", "mean"])
def test_a_total_is_found_despite_missing_values(missing):
    with pytest.raises(InputError, match="row 6 holds the totals"):
        gather({"x": [1, 2, np.nan, 4, 5, 3, 15], "y": [2, 2, 3, np.nan, 1, 1, 9]}, missing=missing)


@pytest.mark.parametrize(
    ("change", "note"),
    [
        ({"y": [2, 2, 3, 1, 1, 9]}, "'y' in row 5 is the sum of the rows above"),
        ({"PassengerId": range(6)}, "is a row number or an identifier"),
        ({"Customer ID": range(6)}, "is a row number or an identifier"),
        ({"order_date": [20240101, 20240102] * 3}, "holds dates"),
        ({"order_date": [45292, 45293] * 3}, "like a date"),
        ({"price": [2, 2, 3, 1, 1, 4]}, "like a copy of the target"),
        ({"day": ["Monday, January 1, 2024", "Tue 2024-01-02"] * 3}, "holds dates"),
        ({"day": ["1-Jan", "2-Jan"] * 3}, "holds dates"),
    ],
)
def test_doubtful_rows_and_columns_are_pointed_out(change, note):
    (found,) = gather({"acid": [5, 1, 2, 7, 3, 4], "y": [2, 2, 3, 1, 1, 4]} | change)[0].notes
    assert note in found


def test_numbers_of_a_category_type_are_categories():
    frame = pd.DataFrame({"shop": [1, 2, 3] * 2, "y": [2, 2, 3, 1, 1, 4]}).astype("category")
    assert gather(frame)[0].encoding.names == ("shop=2", "shop=3")


@pytest.mark.parametrize(("name", "hint"), [("sizee", "did you mean 'sizee'"), ("other", "it has other$")])
def test_a_lacking_input_is_explained(name, hint):
    encoding = gather({"age": [1, 2], "size": [4, 3], "y": [1, 3]})[0].encoding
    with pytest.raises(InputError, match=f"needs age, size, which the table lacks; {hint}"):
        encoded(encoding, {name: [1]})
