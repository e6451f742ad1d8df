import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxreg.data.columns.cells import is_missing, read_number, readings
from jaxreg.data.columns.dates import is_date
from jaxreg.data.columns.marks import find_marks
from jaxreg.data.columns.table import Chunk, Text


@pytest.mark.parametrize(
    ("cell", "mark", "number"),
    [
        (" 1.5 ", ".", 1.5),
        ("1,234,567.5", ".", 1234567.5),
        ("12,34,567", ".", 1234567),
        ("1'234.5", ".", 1234.5),
        ("1.234,5", ",", 1234.5),
        ("1\u202f234,5", ",", 1234.5),
        ("1,5E-3", ",", 0.0015),
        ("−2", ".", -2),
        ("(30)", ".", -30),
        ("30-", ".", -30),
        ("-$1,200", ".", -1200),
        ("3,5 €", ",", 3.5),
        ("12.5%", ".", 0.125),
        *[
            (cell, ".", None)
            for cell in ("1,5", "0,123", "1_0", "1 2", "1,234 567", "--1", "$", ".", "2²", "")
        ],
        ("1.5", ",", None),
    ],
)
def test_spellings_of_numbers(cell, mark, number):
    assert read_number(cell, mark) == number


@given(st.floats(-1e15, 1e15))
def test_grouped_numbers_read_back(number):
    english = f"{number:,.3f}"
    assert read_number(english, ".") == float(f"{number:.3f}")
    assert read_number(english.translate(str.maketrans(".,", ",.")), ",") == float(f"{number:.3f}")


@given(st.text("0123456789.,-+e$% ()'", max_size=9))
def test_any_cell_has_at_most_two_readings(cell):
    assert len(readings(cell)) <= 2


@pytest.mark.parametrize(
    ("columns", "comma_likely", "mark"),
    [
        ([["1,234"]], False, None),
        ([["1.234"]], False, "."),
        ([["1.234"]], True, None),
        ([["1,234"], ["0.5"]], False, "."),
        ([["1.234"], ["0,5"]], False, ","),
        ([["1,234"], ["St. Ives", "Dr. No", "1.5"]], False, None),
    ],
)
def test_decimal_mark(columns, comma_likely, mark):
    chunk = Chunk.of(1, {str(j): Text.of(cells) for j, cells in enumerate(columns)}, str)
    assert find_marks([chunk], comma_likely).decimal == mark


def test_dates():
    dates = ["2024-01-31", "31/01/2024", "18.00.00", "2024-01-31T10:00:00+01:00", "3 Mar 2024", "9:30 PM"]
    assert all(map(is_date, dates))
    assert not any(map(is_date, ["March", "10-20", "north", "1.5"]))


def test_punctuation_alone_is_missing():
    assert all(map(is_missing, ["***", " : ", "---", "…", "+/-", "#####", "#DIV/0!"]))
    assert not any(map(is_missing, ["$ -", "0", "-1", "✓", "x"]))
