import io
import zipfile

import openpyxl
import pytest

from jaxreg.data.tables import xlsx
from jaxreg.runtime.errors import InputError
from tests.columns.helpers import gather

ROWS = [[x, 2 * x + 100] for x in range(1, 13)]


def saved(rows, merged=(), **cells):
    book, out = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    for span in merged:
        book.active.merge_cells(span)
    for place, value in cells.items():
        book.active[place] = value
    book.save(out)
    return out.getvalue()


def edited(content, old, new):
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as before, zipfile.ZipFile(out, "w") as after:
        assert any(old in before.read(name) for name in before.namelist())
        for name in before.namelist():
            after.writestr(name, before.read(name).replace(old, new))
    return out.getvalue()


def test_cells_merged_down_give_each_row_their_value(read):
    rows = [["Sales"], ["region", "x", "y"], *([{1: "north", 7: "south"}.get(x), x, y] for x, y in ROWS)]
    dataset, X, _ = gather(read(saved(rows, merged=["A1:C1", "A3:A8", "A9:A14"])))
    assert (dataset.encoding.names, X[:, 0].tolist()) == (("region=south", "x"), [0] * 6 + [1] * 6)
    assert "10 merged cells" in dataset.notes[0]


def test_a_sheet_has_units_totals_and_footers_as_text_does(read):
    body = [["x", "y"], ["s", "mm"], *ROWS, ["Total", 1356], [], ["Source: us"], [], ["u", "v"], [1, 2]]
    content = saved([["Title"], [], *body])
    for table in (read(content), read(content, skip=2)):
        dataset, X, _ = gather(table)
        assert X[:, 0].tolist() == list(range(1, 13))
        assert dataset.notes[0].startswith("read rows 5 to 17, with names from row 3")


FORMULAS = saved([["w", "x", "y"], *([x % 5, x, f"=2*B{x + 1}+100"] for x, _ in ROWS)])


@pytest.mark.parametrize("stored", [b"<v></v>", b"", b"<v>0</v>"])
def test_formulas_with_no_value_are_named(read, stored):
    empty = (
        b"<v />"
        if b"<v />" in zipfile.ZipFile(io.BytesIO(FORMULAS)).read("xl/worksheets/sheet1.xml")
        else b"<v></v>"
    )
    table = read(edited(FORMULAS, empty, stored))
    with pytest.raises(InputError, match="row 2, column 'y': the formula has no stored value"):
        gather(table, target=None)
    assert gather(table, target="x", ignore=["y"])[0].rows == 12
    assert gather(read(edited(FORMULAS, empty, b"<v>7</v>")))[2].tolist() == [7] * 12


def test_a_total_with_no_value_does_no_harm(read):
    assert gather(read(saved([["x", "y"], *ROWS, ["Total", "=SUM(B2:B13)"]])))[0].rows == 12


def test_a_sheet_is_measured_before_it_is_loaded(read, monkeypatch):
    assert gather(read(saved([["x", "y"], *ROWS], Z9999=" ")))[0].rows == 12
    with pytest.raises(InputError, match=r"spans 1,048,576 rows and 91 columns.*stray cell"):
        read(saved([["x", "y"], *ROWS], CM1048576=" "))
    monkeypatch.setattr(xlsx, "MAX_TEXT_BYTES", 300_000)
    with pytest.raises(InputError, match="MB of text"):
        read(saved([["x", "y", "note"], *([*row, "a" * 32_000] for row in ROWS)]))
