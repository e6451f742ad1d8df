"""Totals, codes for missing values, dates and identifiers."""

import json
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from jaxreg.data.columns import Encoding, as_table, dataset
from jaxreg.data.columns.dates import read_date
from jaxreg.data.tables import blocks, delimited, read_table
from jaxreg.runtime.errors import InputError
from tests.columns.helpers import encoded, gather


@pytest.fixture(params=["frame", "file", "streamed"])
def table(request, tmp_path, monkeypatch):
    """Rows as a frame, as a file, and as a file that is read a few rows at a time."""
    if request.param == "streamed":
        monkeypatch.setattr(blocks, "FIRST_BLOCK_BYTES", 64)
        monkeypatch.setattr(blocks, "BLOCK_BYTES", 64)
        monkeypatch.setattr(delimited, "_HEAD_BYTES", 64)
        monkeypatch.setattr(dataset, "HELD_BYTES", 0)

    def make(rows, names=None):
        frame = pd.DataFrame(rows, columns=names)
        frame.to_csv(path := tmp_path / "table.csv", index=False)
        return frame if request.param == "frame" else read_table(path)

    return make


SHOPS = [(f"shop {name}", x, 2 * x + 100) for x, name in enumerate("abcdefghijkl", 1)]
NAMES = ["shop", "x", "y"]


@pytest.mark.parametrize(
    "rows",
    [
        [*SHOPS, ("Total", 78, 1356), ("Average", 6.5, 113)],
        [*SHOPS[:6], ("Subtotal", 21, 642), *SHOPS[6:], ("Subtotal", 57, 714), ("Grand total:", 78, 1356)],
        [*SHOPS[:1], ("North Total", 1, 102), *SHOPS[1:], ("South Total", 77, 1254)],
        [("TOTAL", 78, 1356), *SHOPS],
        [*SHOPS, ("Summe", None, 1356)],
        [*SHOPS, ("Total", 6.5, 1356)],
        [*SHOPS, ("Mean", 6.5, 113), ("Median", 6.5, 113), ("Max", 12, 124), ("Std. dev.", 3.61, 7.21)],
        [*SHOPS, (None, "Total", 1356)],
        [*SHOPS, ("SD", 3.61, 7.21), ("SEM", 1.04, 2.08), ("CV%", 55.5, 6.4), ("n", 12, 12)],
        [
            *SHOPS[:6],
            ("Mean", 3.5, 107),
            ("SD", 1.87, 3.74),
            *SHOPS[6:],
            ("Mean", 9.5, 119),
            ("SD", 1.87, 3.74),
        ],
        [("Subtotal", 21, 642), *SHOPS[:6], ("Subtotal", 57, 714), *SHOPS[6:]],
    ],
)
def test_totals_are_left_out_and_counted(table, rows):
    found, X, y = gather(table(rows, NAMES), missing="error", features=["x"])
    assert list(zip(X[:, 0], y, strict=True)) == [row[1:] for row in SHOPS]
    assert (found.rows, found.dropped_rows) == (12, 0)
    assert found.notes[0].startswith(f"left out {len(rows) - 12} row")


@pytest.mark.parametrize("at", [0, 2, 7, 12])
@pytest.mark.parametrize("name", ["Total", "Max", "Total Wine"])
def test_a_shop_called_total_stays(table, name, at):
    assert gather(table([*SHOPS[:at], (name, 3, 106), *SHOPS[at:]], NAMES))[0].rows == 13


def test_a_man_called_max_may_have_top_marks(table):
    assert gather(table([*SHOPS, ("Max", 12, 124)], NAMES))[0].rows == 13


def test_a_recurring_word_among_numbers_is_no_label(table):
    with pytest.raises(InputError, match="'max' is not a number"):
        gather(table({"depth": [1, 2, 4, 8, "max", "max", "max"] * 3, "y": range(21)}))


def test_a_grade_called_average_stays_though_one_row_is_average(table):
    grades = [("Poor", 1, 2), ("Good", 5, 4), ("Average", 3, 3), ("Average", 4, 1), ("Average", 1, 5)]
    assert gather(table(grades * 3, NAMES))[0].rows == 15


def test_a_total_far_down_is_found_in_a_column_that_is_not_used(table):
    rows = [(f"s{i}", i % 9, i % 5) for i in range(1100)]
    total = ("Total", sum(row[1] for row in rows), 2200)
    assert gather(table([*rows, total, ("Average", 3.99, 2)], NAMES))[0].rows == 1100


def test_arrays_stay_level_with_the_rows_around_a_total():
    frame = pd.DataFrame([*SHOPS[:6], ("Subtotal", 21, 642), *SHOPS[6:]], columns=NAMES)
    found, _, _ = gather(frame, weights=np.arange(13.0))
    assert found.scan(list)[0].weights.tolist() == [*range(6), *range(7, 13)]


X = np.arange(1.0, 41)


@pytest.mark.parametrize("code", [-999, -99.99, 9999, 99.9, float(np.float32(-999.9))])
@pytest.mark.parametrize("at", [0, 39])
def test_nines_far_outside_are_missing_however_rare(table, code, at):
    columns = {"x": X, "y": np.where(at + 1 == X, code, 0.1 * X + 5)}
    found, _, y = gather(table(columns))
    assert y.tolist() == np.delete(0.1 * X + 5, at).tolist()
    assert "for a missing value (1 in y); to keep it, pass not_na=" in found.notes[0]
    assert gather(table(columns), not_na=code)[0].rows == 40


@pytest.mark.parametrize(
    "x",
    [
        [999, *range(1, 30), *range(100, 2100, 200)],
        [*range(960, 1000)],
        [-99.9, *np.linspace(-99, -95, 39)],
        [0, 1] * 20,
        [0] * 30 + [1, 1, 2, 3, 1, 2, 1] + [80] * 3,
        [0] * 30 + [0.1, 0.12, 0.13, 0.14, 0.15] + [1] * 5,
        [1, 10, 100, 1000, 10_000] * 8,
        [0, 99] * 20,
        [*range(1, 35), 900, 2000, 3500, 7300, 7300, 7300],
        [*np.linspace(0, 1, 30), *[np.log(0.01)] * 10],
        [*range(1, 9)] * 4 + [24] * 8,
        [9, 29, 99, 9] * 10,
        [99, 149, 199, 349, 999] * 8,
        [4.99, 9.99, 19.99, 99.99] * 10,
        [0] * 30 + [1, 1, 2, 3, 5, 8, 13, 21, 30, 99],
    ],
)
def test_ordinary_columns_raise_nothing(table, x):
    found, X, _ = gather(table({"x": x, "y": np.sin(np.arange(40))}))
    assert (X[:, 0].tolist(), found.notes) == (list(x), [])


def test_nines_are_a_code_beyond_a_dense_column_and_a_question_beyond_a_sparse_one(table):
    assert gather(table({"wind": [999, *X[1:] * 9], "y": np.sin(X)}))[0].rows == 39
    with pytest.raises(InputError, match=r"99 is far .* in share; .* na=99, .* not_na=99"):
        gather(table({"share": [1, 5, 10, 25, 99, 30], "y": np.sin(X[:6])}))


def test_a_date_as_a_serial_number_serves_only_when_nothing_else_is_there(table):
    columns = {"date": 46_000 + X, "sales to date": X**2, "y": np.sin(X)}
    assert gather(table(columns))[0].encoding.names == ("sales to date",)
    assert gather(table(columns), ignore=["sales to date"])[0].encoding.names == ("date",)


def test_months_in_digits_are_evenly_spaced_across_years(table):
    _, days, _ = gather(table({"Date": [202511, 202512, 202601, 202602], "y": [1, 3, 2, 5]}))
    assert np.diff(days[:, 0]).tolist() == [30, 31, 31]


def test_a_code_is_told_by_its_sign_and_a_column_of_codes_is_left_out(table):
    found, _, _ = gather(table({"rain": [-99.9, *X[1:] * 8], "snow": [-9999] * 40, "y": np.sin(X)}))
    assert (found.encoding.names, found.rows) == (("rain",), 39)


@pytest.mark.parametrize("rows", [slice(0, 10), slice(190, 200)])
def test_any_other_frequent_far_value_is_a_question(table, rows):
    x = np.linspace(1, 9, 200)
    x[rows] = -200
    columns = {"x": x, "y": np.sin(np.arange(200))}
    with pytest.raises(InputError, match=r"-200 is frequent .* in x; .* na=-200, .* not_na=-200"):
        gather(table(columns))
    assert gather(table(columns), na=-200)[0].dropped_by_column == {"x": 10}
    assert gather(table(columns), not_na=-200)[0].rows == 200
    with pytest.raises(InputError, match="in both"):
        gather(table(columns), na=-200, not_na="-200.0")


def saved(encoding):
    return Encoding.from_json(json.loads(json.dumps(encoding.to_json(), allow_nan=False)))


def test_codes_are_missing_in_new_rows_too(table):
    encoding = saved(gather({"a": [999, *X[1:]], "b": X[::-1], "y": np.sin(X)})[0].encoding)
    new = encoded(encoding, table({"a": [999, 1, 1, 1], "b": [1, -999, 999, 2]}))
    assert np.isnan(new).any(axis=1).tolist() == [True, True, False, False]


def test_na_can_be_a_region(table):
    columns = {"region": ["NA", "", "EU"] * 4, "x": ["NA", *X[1:12]], "y": np.sin(X[:12])}
    found, _, _ = gather(table(columns), not_na="NA")
    assert found.encoding.names == ("region=NA", "region=(missing)", "x")
    assert encoded(saved(found.encoding), {"region": "NA", "x": 2}).tolist() == [[1, 0, 2]]


def test_signs_are_categories_among_themselves(table):
    assert gather(table({"g": ["+", "-", "++"] * 3, "y": np.sin(X[:9])}))[0].encoding.names == ("g=++", "g=-")


def test_flagged_numbers_are_read_and_counted(table):
    found, _, y = gather(table({"x": X[:13], "y": [*range(102, 124, 2), "124 #", "126*"]}))
    assert y.tolist() == list(range(102, 128, 2))
    assert found.notes == ["read numbers without the flag after them, such as * (2 in y)"]


@pytest.mark.parametrize(
    ("x", "cell"),
    [(["1%", "2%", "3", "4%"], "'3'"), (["$3", "€4", "$5", "$6"], "'€4'"), ([*range(1, 40), "4%"], "'4%'")],
)
def test_mixed_units_are_refused(table, x, cell):
    with pytest.raises(InputError, match=f"column 'x': {cell}"):
        gather(table({"x": x, "y": np.sin(X[: len(x)])}))


def test_a_currency_may_be_shown_once_and_must_be_the_models(table):
    found, _, _ = gather(table({"x": ["$3", "4", "5"], "z": ["0", "5%", "7%"], "y": [1, 5, 2]}))
    with pytest.raises(InputError, match="'€4' is in €, but the column is in \\$"):
        encoded(saved(found.encoding), {"x": "€4", "z": 0.1})


@pytest.mark.parametrize(
    "cells",
    [
        [*map(str, range(1000)), *["low", "high"] * 600],
        [*["1", "2"] * 500, *["low", "high", "odd"] * 400],
        [*map(str, range(1000)), *(f"A{i}" for i in range(300))],
    ],
    ids=["stray words", "categories", "free text"],
)
def test_a_columns_kind_does_not_depend_on_the_order_of_rows(tmp_path, cells):
    def outcome(column):
        frame = pd.DataFrame({"c": column, "x": np.sin(np.arange(len(column))), "y": 1})
        frame.to_csv(path := tmp_path / "table.csv", index=False)
        try:
            return gather(read_table(path))[0].encoding.names
        except InputError as error:
            return str(error).partition("is not")[2]

    assert outcome(cells) == outcome(cells[::-1]) == outcome(np.random.default_rng(0).permutation(cells))


DAYS = [date(2026, 3, 1) + timedelta(i) for i in range(20)]
NUMBERS = [(day - date(1970, 1, 1)).days for day in DAYS]


@pytest.mark.parametrize(
    "form",
    ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%A, %B %d, %Y", "%Y%m%d"],
)
def test_dates_serve_when_nothing_else_is_there(table, form):
    found, X, _ = gather(table({"date": [day.strftime(form) for day in DAYS], "y": np.sin(NUMBERS)}))
    assert X[:, 0].tolist() == NUMBERS
    assert found.notes == ["read date as days since 1970-01-01, so its slope is per day"]
    assert (
        encoded(saved(found.encoding), {"date": [DAYS[1].strftime(form), "2026-03-03"]})[:, 0].tolist()
        == NUMBERS[1:3]
    )


def test_dates_serve_beside_columns_that_do_not_vary(table):
    found, X, _ = gather(table({"station": "Ulm", "height": 478, "day": DAYS, "y": np.sin(NUMBERS)}))
    assert X.tolist() == [[number] for number in NUMBERS]
    assert found.notes[0] == "left out station, height: each is the same in every row"


def test_dates_serve_when_asked_for():
    frame = pd.DataFrame(
        {"when": pd.to_datetime(DAYS) + pd.Timedelta(hours=6), "x": X[:20], "y": np.sin(NUMBERS)}
    )
    assert gather(frame)[0].encoding.names == ("x",)
    assert_allclose(gather(frame, features=["when", "x"])[1][:, 0], np.add(NUMBERS, 0.25), rtol=1e-15)


@pytest.mark.parametrize(
    ("cell", "unit", "number"),
    [
        ("1970-01-02T06:00:00+06:00", "days", 1),
        ("02/01/1970 12:30 PM", "days", 1 + 12.5 / 24),
        ("02/01/1970 00:00:00-01:30", "days", 1 + 1.5 / 24),
        ("Feb 1970", "days", 31),
        ("1970-02", "days", 31),
        ("18.30.00", "hours", 18.5),
        ("12:00:36 am", "hours", 0.01),
        *[(cell, "days", None) for cell in ("3 Mar", "Mar-24", "31/02/2026", "10:00", "", "north")],
    ],
)
def test_spellings_of_dates(cell, unit, number):
    assert read_date(cell, True, unit) == (None if number is None else pytest.approx(number))


def test_an_ambiguous_order_of_day_and_month_is_a_question(tmp_path):
    path = tmp_path / "table.csv"
    path.write_text("day,y\n" + "".join(f"{i:02}/03/2026,{i % 5}\n" for i in range(1, 13)))
    with pytest.raises(InputError, match=r"line 2.*'01/03/2026'.*dayfirst=True or dayfirst=False"):
        gather(read_table(path))
    assert gather(read_table(path, dayfirst=True))[1][:, 0].tolist() == NUMBERS[:12]
    assert np.diff(gather(read_table(path, dayfirst=False))[1][:3, 0]).tolist() == [31, 28]
    with pytest.raises(InputError, match="'03/13/2026' is not a date"):
        gather({"day": ["13/03/2026", "03/13/2026", "14/03/2026"], "y": [1, 2, 4]})


@pytest.mark.parametrize(
    ("name", "values", "stays"),
    [
        ("Id", range(1, 13), False),
        ("shop_id", [7, 9] * 6, False),
        ("No.", range(12, 0, -1), False),
        ("year", range(1, 13), True),
        ("NO", range(5, 65, 5), True),
        ("index", np.linspace(99.5, 104, 12), True),
        ("humid", range(1, 13), True),
    ],
)
def test_row_numbers_and_identifiers_are_left_out(name, values, stays):
    columns = as_table({name: list(values), "x": X[:12] * 5 % 12, "y": np.sin(X[:12])})
    assert gather(columns)[0].encoding.names == (name, "x")[not stays :]
    assert gather(columns, features=[name])[0].encoding.names == (name,)
    assert gather(columns, ignore=["x"])[0].encoding.names == (name,)
