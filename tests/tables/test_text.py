import csv
import gzip
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from jaxreg.data.columns import Encoding
from jaxreg.data.tables import read_table
from jaxreg.runtime.errors import InputError
from tests.columns.helpers import encoded, gather

ROWS = [(1000.5 + 37 * i, ["Köln", "Bonn"][i % 3 == 0], (7 * i) % 11 - 3.25) for i in range(40)]


def text(sep=",", number=str, names=("größe", "town", "y"), end="\n"):
    rows = [names] * bool(names) + [(number(size), town, number(y)) for size, town, y in ROWS]
    return "".join(sep.join(row) + end for row in rows)


def german(number):
    return f"{number:,}".translate(str.maketrans(".,", ",."))


SAVED = {
    "clean": text(),
    "tabs": text("\t"),
    "pipes": text("|"),
    "spaces": text(" "),
    "aligned": text("  ", lambda number: f"{number:9}"),
    "semicolons": text(";"),
    "decimal commas": text(";", lambda number: str(number).replace(".", ",")),
    "thousands points": text(";", german),
    "thousands commas": text(",", lambda number: f'"{number:,}"'),
    "quoted decimal commas": text(",", lambda number: f'"{german(number)}"'),
    "bom": text().encode("utf-8-sig"),
    "utf-16": text("\t").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + text()).encode("utf-16-be"),
    "cp1252": text().encode("cp1252"),
    "minus sign": text().replace("-", "−"),
    "gzip": gzip.compress(text().encode()),
    "crlf": text(end="\r\n"),
    "cr": text(end="\r"),
    "no final newline": text().rstrip(),
    "titles": "Sales, by town\nPrinted today\n\n" + text(),
    "padded titles": "Sales,,\nYear,2024,\n,,\n" + text(),
    "excel hint": "sep=;\n" + text(";"),
    "blank lines": text(end="\n\n"),
    "rows of separators": text(end="\n,,\n"),
    "trailing columns": text(end=",,\n"),
    "trailing separator below the header": text(end=",\n").replace("y,", "y"),
    "spaces around values": text(" , "),
    "space before a quote": text(", ").replace("Bonn", '"Bonn"'),
    "line break in a cell": text().replace("Bonn", '"Bonn\n"'),
    "capitals": text(names=(" GRÖSSE", "Town ", "Y")),
    "numpy header": "# " + text(" "),
    "r row numbers": "".join(f"{i or ''} {line}" for i, line in enumerate(text(" ").splitlines(True))),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, any_size, how):
    table = read(SAVED[how])
    dataset, X, y = gather(table, features=["größe", "town"])
    assert X.tolist() == [[size, town == "Köln"] for size, town, _ in ROWS]
    assert y.tolist() == [row[2] for row in ROWS]
    assert dataset.encoding.names[1].lower() == "town=köln"
    assert dataset.dropped_rows == 0
    again = encoded(dataset.encoding, table)
    assert_array_equal(again[1::2] if how in ("blank lines", "rows of separators") else again, X)


@pytest.mark.parametrize(
    ("content", "names", "first"),
    [
        (text(names=()), ("x0", "x1", "x2"), "1000.5"),
        ("Sales\n" + text(names=()), ("x0", "x1", "x2"), "1000.5"),
        ("1,2,3\n4,5,6\n", ("x0", "x1", "x2"), "1"),
        ("0,1\n1,3\n2,5\n", ("x0", "x1"), "0"),
        ("NA,,3\n4,5,6\n7,8,9\n", ("x0", "x1", "x2"), "NA"),
        ("1,5;2,5\n3,5;4,5\n", ("x0", "x1"), "1,5"),
        ("id,2019,2020\n1,5,6\n2,7,8\n", ("id", "2019", "2020"), "1"),
        ("Author,Ann\n\nx,y\n1,2\n3,4\n", ("x", "y"), "1"),
        ("city\nNew York\nSan Jose\n", ("city",), "New York"),
        ("a,b\nu,v\nw,x\n", ("a", "b"), "u"),
        ("a,,a\n1,2,3\n", ("a", "Unnamed: 1", "a.1"), "1"),
        ("x\n1,5\n2\n3,5\n", ("x",), "1,5"),
        ("x\n5\n", ("x",), "5"),
        ("Prices\nin euros\nx,y\n1,2\n", ("x", "y"), "1"),
    ],
)
def test_which_row_is_the_header(read, content, names, first):
    table = read(content)
    assert table.names == names
    assert table.head(names).text(names[0]).cells()[0] == first


@pytest.mark.parametrize("top", ["0,1,2", "2019,2020,2021", "1,oops,3"])
def test_an_unclear_header_is_settled_by_a_flag(read, top):
    content = top + "\n" + "0.5,1.5,2.5\n" * 4
    with pytest.raises(InputError, match=r"line 1.*header=True or header=False"):
        read(content)
    assert read(content, header=True).names == tuple(top.split(","))
    assert len(read(content, header=False).head(["x0"])) == 5


@pytest.mark.parametrize(
    ("content", "mark"), [('x,y\n"1,234",1\n"2,500",2\n', ","), ("x;y\n1.234;1\n2.500;2\n", ".")]
)
def test_ambiguous_numbers_are_settled_by_a_flag(read, content, mark):
    with pytest.raises(InputError, match=r"line 2, column 'x'.*1\.234 or 1234.*decimal='\.' or decimal=','"):
        gather(read(content))
    assert gather(read(content, decimal=mark))[1].tolist() == [[1.234], [2.5]]
    assert gather(read(content, decimal=".,".replace(mark, "")))[1].tolist() == [[1234], [2500]]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,Bonn", "line 44 has 2 of 3 columns.*'Bonn'"),
        ("1,Bonn,2,extra", "line 44 has 4 of 3 columns.*'extra'"),
        ("oops,Bonn,2", "line 44, column 'größe': 'oops' is not a number"),
        ("true,Bonn,2", "line 44, column 'größe': 'true' is not a number"),
        ('"1,5",Bonn,2', "line 44, column 'größe'.*set decimal"),
        ("1e999,Bonn,2", "line 44, column 'größe': inf"),
        ('1,Bonn,"2', "line 44: a quote"),
    ],
)
def test_a_bad_row_is_located(read, any_size, row, message):
    with pytest.raises(InputError, match=message):
        gather(read(f"Title\n{text()}\n{row}\n{text(names=())}"))


def test_an_open_quote_in_an_unused_column_loses_no_rows(read, any_size):
    with pytest.raises(InputError, match="line 62: a quote"):
        gather(read("x,y,note\n" + "1,2,a\n" * 60 + '1,2,"b\n' + "3,4,c\n" * 9), features=["x"])


def test_an_inch_mark_is_a_plain_character(read, any_size):
    assert gather(read("x,y,disk\n" + '1,2,5" wide\n3,4,none\n' * 40))[0].rows == 80


def test_prediction_keeps_rows_of_missing_values(read, any_size):
    X = encoded(Encoding.for_array(2), read("x0,x1\n" + "1,2\nNA,NA\n,\n3,\n" * 30))
    assert np.isnan(X).sum(axis=1).tolist() == [0, 2, 2, 1] * 30
    assert np.isnan(encoded(Encoding.for_array(1), read("x0\n" + '1\n""\n' * 99))).sum() == 99


def test_a_headerless_file_is_matched_by_position(read):
    encoding = Encoding.for_array(2, names=["a", "b"])
    assert encoded(encoding, read("1,2\n3,4\n")).tolist() == [[1, 2], [3, 4]]
    with pytest.raises(InputError, match="no header and 3 columns"):
        encoded(encoding, read("1,2,3\n"))


def test_standard_input_can_be_read_twice(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(SAVED["gzip"])))
    table = read_table("-")
    assert gather(table)[0].rows == gather(table)[0].rows == 40


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        ("x,y\n", {}, "no rows"),
        (SAVED["gzip"][:-30], {}, "cannot read"),
        (bytes(range(256)), {}, "not Parquet"),
        (b"PK\x03\x04 and no more", {}, "cannot read"),
        (b"PAR1\x15 and no more", {}, "cannot read"),
        ("1," * 10_001, {}, "limit is 10,000"),
        (gzip.compress(b"x,y\n1,2\n" + b"\n" * (30 << 20), 1), {}, "4 MB of blank lines"),
        (text(), {"skip": -1}, "^skip must"),
        (text(), {"skip": 99}, "empty"),
        (gzip.compress(b"1" * (30 << 20), 1), {}, "limit of 16 MB"),
        (text(), {"delimiter": "ab"}, "^delimiter must"),
        (text(), {"decimal": ";"}, "^decimal must"),
        (text(), {"sheet": "a"}, "^sheet is"),
    ],
    ids=lambda value: repr(value)[:20],
)
def test_unusable_files(read, content, options, message):
    with pytest.raises(InputError, match=message):
        gather(read(content, **options))


def test_a_missing_file_or_a_folder(tmp_path):
    for path in (tmp_path, tmp_path / "absent"):
        with pytest.raises(InputError, match="cannot read"):
            read_table(path)


PIECES = [*',,;\t \n\n\r"#\0', "1", "2.5", "1,234", "a", "NA", "é", "inf", "2020", "sep=", "\n1,2", "\n3,4,5"]
SOUP = st.lists(st.sampled_from(PIECES), max_size=40).map(lambda pieces: "".join(pieces).encode())


@settings(max_examples=300)
@given(st.sampled_from([b"", b"x,y\n" + b"1,2\n3,5\n" * 50]), st.binary() | SOUP, st.none() | st.booleans())
def test_any_bytes_give_a_result_or_a_clear_error(read, any_size, start, rest, header):
    try:
        dataset, X, _ = gather(read(start + rest, header=header), target=None)
    except InputError as error:
        assert str(error).isprintable()
    else:
        assert X.shape == (dataset.rows, len(dataset.encoding.names))


@settings(max_examples=40)
@given(
    st.lists(st.tuples(st.floats(-1e300, 1e300), st.text('ab,;"\n é', max_size=4)), min_size=1, max_size=60),
    st.sampled_from(",;\t"),
)
def test_what_the_csv_module_writes_reads_back(read, any_size, rows, delimiter):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter).writerows([("x0", "note"), *rows])
    batches = list(Encoding.for_array(1).encode_keeping(read(out.getvalue(), decimal="."), ["note"]))
    assert [x for X, _ in batches for x in X[:, 0]] == [x for x, _ in rows]
    assert [cell.strip() for _, (kept,) in batches for cell in kept] == [note.strip() for _, note in rows]


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("a\n1\n\n3\n", "read lines 2 to 4, with names from line 1; skipped 1 blank line"),
        ("a,b\n1,2\n2,1\n,\n3,4\n", "skipped 1 blank line"),
        ("a,a,y\n1,2,3\n4,5,6\n", "the later ones are called a.1"),
    ],
)
def test_what_could_mislead_is_noted(read, content, note):
    list((table := read(content)).chunks(["a"]))
    assert note in table.notes[0]


def test_cells_of_several_lines_and_blank_rows_at_the_end_need_no_note(read):
    table = read('a,a.1\n1,"x\ny"\n2,z\n,\n\n')
    assert (sum(map(len, table.chunks(["a"]))), table.notes) == (2, ())


def test_accounting_format(read):
    _, X, _ = gather(read('a,y\n" $1,200.00 ",2\n" $-   ",4\n" $ (3.50)",5\n'))
    assert X.ravel().tolist() == [1200, 0, -3.5]
