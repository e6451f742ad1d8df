import csv
import datetime
import gzip
import io
import subprocess
import sys
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxreg.data.tables import read_table, write_csv
from jaxreg.runtime.errors import InputError
from tests.columns.helpers import gather

FRAME = pd.DataFrame(
    {
        "day": [datetime.date(2024, 1, day) for day in range(1, 6)],
        "x": [1.234, None, 3.5, 4.0, 0.1],
        "kind": ["a", "b", "b", "a", "b"],
        "y": [1, 2, 3, 4, 6],
    },
    index=[9, 3, 4, 1, 7],
)


def workbook(**sheets):
    book, out = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(out)
    return out.getvalue()


ROWS = [list(FRAME), *FRAME.astype(object).where(FRAME.notna(), None).to_numpy().tolist()]
FILES = {
    "parquet": FRAME.to_parquet(),
    "parquet decimals": FRAME.assign(x=[x and Decimal(str(x)) for _, x, _, _ in ROWS[1:]]).to_parquet(),
    "xlsx": workbook(data=ROWS),
    "xlsx with a cover": workbook(cover=[["Report"]], data=[["", "Title"], [], *([None, *r] for r in ROWS)]),
    "gzip": gzip.compress(FRAME.to_csv().encode()),
}


@pytest.mark.parametrize("kind", FILES)
def test_formats_agree(read, kind):
    dataset, X, y = gather(read(FILES[kind]), target=None)
    assert dataset.encoding.names == ("x", "kind=b")
    assert (X.tolist(), y.tolist()) == ([[1.234, 0], [3.5, 1], [4, 0], [0.1, 1]], [1, 3, 4, 6])


@pytest.mark.parametrize("name", ["tiny.xls", "tiny.ods"])
def test_other_spreadsheets(name):
    _, X, y = gather(read_table(Path(__file__).with_name(name)))
    assert (X.tolist(), y.tolist()) == ([[1], [2], [4]], [2.5, 4, 7])


def test_choosing_a_sheet(read):
    book = workbook(First=ROWS, Second=[["u", "y"], [1.234, 1], ["2,5", 2], ["oops", 3], [4, 4]])
    assert "'First'" in read(book).notes[0]
    assert read(book, sheet=2).names == ("u", "y")
    assert gather(read(book, sheet="second"), na=["oops"])[1].tolist() == [[1.234], [2.5], [4]]
    with pytest.raises(InputError, match="row 4, column 'u': 'oops'"):
        gather(read(book, sheet=2))
    with pytest.raises(InputError, match="did you mean 'Second'"):
        read(book, sheet="secnd")


@settings(max_examples=200)
@given(st.sampled_from(list(FILES)), st.integers(0, 999), st.binary(min_size=1, max_size=4))
def test_a_damaged_file_gives_a_result_or_an_error(read, kind, where, damage):
    at = where * len(FILES[kind]) // 1000
    with suppress(InputError):
        gather(read(FILES[kind][:at] + damage + FILES[kind][at + len(damage) :]), target=None)


def written(names, columns):
    out = io.BytesIO()
    write_csv(out, names, columns, header=True)
    return list(csv.reader(io.StringIO(out.getvalue().decode(), newline="")))


@given(st.lists(st.floats()))
def test_written_numbers_read_back_exactly(numbers):
    rows = written(["prediction"], [np.array(numbers)])[1:]
    assert [float(cell) if cell else None for (cell,) in rows] == [x if x == x else None for x in numbers]


def test_written_text_stays_text():
    cells = ["=1+1", " @A1", "-2+3", "\tx", "-2.5", 'a,"b"\nç', ""]
    rows = written(["=name", "p"], [cells, np.full(7, 0.1)])
    assert [row[0] for row in rows] == ["'=name", "'=1+1", "' @A1", "'-2+3", "'\tx", *cells[4:]]
    assert rows[1][1] == "0.1"


def test_slow_libraries_are_not_imported_without_need(tmp_path):
    (tmp_path / "small").write_text("x,g,y\n1,a,2\n2,b,3\n4,a,4\n")
    (tmp_path / "large").write_text("x,g,y\n" + "1,a,2\n2,b,\n4,b,4\n" * 80_000)
    (tmp_path / "parquet").write_bytes(FILES["parquet decimals"])
    script = """if True:
        import io, sys, numpy
        from jaxreg.data.columns import prepare
        from jaxreg.data.tables import read_table, write_csv
        for name in ("small", "large", "parquet"):
            prepare(read_table(f"{sys.argv[1]}/{name}"), target="y").scan(list)
            assert name == "parquet" or "pyarrow.compute" not in sys.modules
        write_csv(io.BytesIO(), ["a", "b"], [["text"], numpy.ones(1)])
        assert not {"pandas", "jax"} & sys.modules.keys()
    """
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)


@pytest.mark.parametrize(
    ("name", "target", "options", "shape", "r2"),
    [
        ("winequality-red", "quality", {}, (1599, 11), 0.36055170),
        ("Advertising", "Sales", {}, (200, 3), 0.89721064),
        ("insurance", "charges", {}, (1338, 8), 0.75091303),
        ("auto-mpg", "MPG", {}, (392, 7), 0.82147808),
        ("housing", "median_house_value", {}, (20433, 12), 0.64646383),
        ("AirQualityUCI", "C6H6(GT)", {"not_na": -200}, (9357, 12), 0.99924304),
        ("AirQualityUCI", "C6H6(GT)", {"na": ["-200"], "ignore": ["NMHC(GT)"]}, (6941, 11), 0.979),
    ],
)
def test_public_files(shared, name, target, options, shape, r2):
    dataset, X, y = gather(read_table(shared(f"real/{name}.csv")), target, **options)
    design = np.column_stack([np.ones(len(y)), X])
    residual = y - design @ np.linalg.lstsq(design, y)[0]
    assert X.shape == shape
    assert 1 - residual.var() / y.var() == pytest.approx(r2, abs=5e-4 if "na" in options else 5e-9)
    assert not any("missing value (" in note for note in dataset.notes)


def test_a_public_file_with_a_code_of_its_own(shared):
    with pytest.raises(InputError, match=r"-200 is frequent.* na=-200.* not_na=-200"):
        gather(read_table(shared("real/AirQualityUCI.csv")), "C6H6(GT)")
