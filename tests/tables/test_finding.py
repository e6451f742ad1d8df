"""The table among titles, comments, units and footers. It is x = 1 … 12, y = 2x + 100 throughout."""

import numpy as np
import pytest

from jaxreg.data.columns import Encoding
from jaxreg.runtime.errors import InputError
from tests.columns.helpers import encoded, gather

PAIRS = [(x, 2 * x + 100) for x in range(1, 13)]


def rows(form="{x},{y}", start=0, stop=12):
    return "".join(form.format(x=x, y=y) + "\n" for x, y in PAIRS[start:stop])


L = "x,y\n" + rows()
SETTINGS = "".join(f"setting {name},{i}\n" for i, name in enumerate("abcdefghijklmnopqrstuvwxyz" * 5))
ALIGNED = rows("{x:4}{y:12}")

FILES = {
    "comments with commas": "# one, two, three, four\n# five, six, 7, 8, 9\n" + L,
    "comments as wide as the table": "# site, north\n# gain, 2\n" + L,
    "many comments": "# some words, and more\n" * 400 + L,
    "other comments": "% made by hand, today\n// and checked, twice\n" + L,
    "header in a comment": "# logger 7, firmware 2, roof\n#x,y\n" + rows(),
    "header and units in comments": "# measured today, by Ann\n# x,y\n# s,mm\n" + rows(),
    "settings": "operator,Ann\ngain,2\nrate,50\nsite,roof\n" + L,
    "more settings than rows": SETTINGS + "\n" + L,
    "settings with colons": "Gain: 2\nRate: 50\n" * 9 + L,
    "a line of station data": '7031,"SAND POINT",AK,-9.0,55.3\n' + L,
    "names and values of a station": "Source,Lat,Lon,Unit\nSat,40.5,-108.5,mm\n" + L,
    "the same, padded": "Source,Lat,Lon,Unit\nSat,40.5,-108.5,mm\nx,y,,\n" + rows("{x},{y},,"),
    "a first row of one word": "x,y\nERR,ERR\n" + rows(),
    "units": "x,y\ns,mm\n" + rows(),
    "units in brackets": "Title\nx,y\n[furlong],(stone)\n" + rows(),
    "one unit": "x,y\n,mm\n" + rows(),
    "a logger's four lines": '"TOA5","roof","1234"\n"t","x","y"\n"TS","Volts","Deg C"\n"","Avg","Smp"\n'
    + rows('"2026-03-{x:02} 10:00:00",{x},{y}'),
    "repeated header": "x,y\n" + rows(stop=2) + "x,y\n" + rows(start=2),
    "pages": "x,y\ns,mm\n" + rows(stop=2) + "\nPage two\nx,y\ns,mm\n" + rows(start=2),
    "comments between rows": "x,y\n" + rows(stop=5) + "# recalibrated, twice, today\n#6,0\n" + rows(start=5),
    "a message between rows": "x,y\n" + rows(stop=5) + "Logger restarted\n" + rows(start=5),
    "footer": L + "\nSource: own survey\n",
    "footer with no gap": L + "Source: own survey\n",
    "footer with numbers": L + "\nSource: own survey, 2025\nn,12\nChecked, 1, 2\n",
    "padded footer": L + ",\nSource: own survey,\n",
    "second table": L + "\nu,v\n1,5\n2,3\n",
    "longer second table": L + "\nResiduals\nu,v,w\n" + "1,5,2\n2,3,4\n" * 20,
    "code fence": "```csv\n" + L + "```\n",
    "aligned": "Station on the roof, 25 m\n   x           y\n              mm\n" + ALIGNED + "Site closed\n",
    "aligned under a rule": "   x           y\n----  ----------\n" + ALIGNED,
    "aligned under comments": "# see the notes below\n#\n#  x           y\n" + ALIGNED,
    "aligned with remarks": "   x           y\n" + ALIGNED.replace("124\n", "124  Provisional\n"),
    "aligned with spaces in names": "   x   air temp   y\n" + rows("{x:4} {x}.{x} {y:12}"),
    "aligned with spaces in cells": "town        x   y\n"
    + rows("New York {x:4} {y:5}").replace("New York  ", "Bonn      ", 3),
    "aligned with decimal commas": "x y\n" + rows("{x},0 {y},0"),
    "gaps": L + "13,***\n14,:\n15,---\n16,..\n17,#DIV/0!\n18,+/-\n",
}


@pytest.mark.parametrize("how", FILES)
@pytest.mark.parametrize("long", [False, True])
def test_the_table_is_found(read, monkeypatch, how, long):
    if long:
        monkeypatch.setattr("jaxreg.data.tables.blocks.FIRST_BLOCK_BYTES", 32)
        monkeypatch.setattr("jaxreg.data.tables.blocks.BLOCK_BYTES", len(FILES[how]) // 2)
    _, X, y = gather(read(FILES[how]), features=["x"])
    assert list(zip(X[:, 0], y, strict=True)) == PAIRS


@pytest.mark.parametrize(
    ("how", "note"),
    [
        (
            "comments with commas",
            "read lines 4 to 15, with names from line 3; skipped 2 lines above the table",
        ),
        ("units", "read lines 3 to 14, with names from line 1; skipped 1 line of units"),
        ("pages", "skipped 1 line of units or notes under the header, 1 blank line, 1 text row, 2 repeated"),
        ("second table", "read lines 2 to 13, with names from line 1; skipped all from line 15 on ('u v')"),
        ("aligned with remarks", "words after the last column in 1 line"),
    ],
)
def test_the_lines_used_are_stated(read, how, note):
    (found,) = gather(read(FILES[how]))[0].notes
    assert note in found


STRAYS = ["\n", ",,\n", "x,g,y\n", "# a comment\n", "# a,1,2\n", "Restarted\n", "Restarted,,\n", " \n"]


@pytest.mark.parametrize("end", ["", "\nSource: us\n", "\nslope,,2\n", "\nu,v,w\n" + "1,2,3\n" * 50])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_stray_rows_anywhere_in_a_long_file(read, any_size, end, newline):
    lines = [f"{i / 4},{'ab'[i % 2]},{i % 7}\n" for i in range(300)]
    for i in range(290, 40, -11):
        lines.insert(i, STRAYS[i % len(STRAYS)])
    table = read(("x,g,y\n" + "".join(lines) + end).replace("\n", newline))
    dataset, X, y = gather(table)
    assert (X[:, 0].tolist(), y.tolist()) == ([i / 4 for i in range(300)], [i % 7 for i in range(300)])
    predicted = encoded(dataset.encoding, table)[:, 0]
    assert np.isnan(predicted).tolist() == [line in STRAYS for line in lines]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x,y\n1,102\n2\n" + rows(start=2), "line 3 has 1 of 2 columns.*skip"),
        (L + "13\n", "line 14 has 1 of 2"),
        (L + "\n13\n14,128\n", "line 15 has 1 of 2"),
        ("x,y\noops,102\n" + rows(start=1), "line 2, column 'x': 'oops'"),
        ("x,y\n" + rows(stop=3) + "four,five\n" + rows(start=4), "line 5, column 'x': 'four'"),
        ("x,y\n<0.1,<0.5\n" + rows(), "line 2, column 'x': '<0.1'"),
        ("shop,x,y\n" + rows("a,{x},{y}") + "\nb,due,due\n" + rows("c,{x},{y}"), "line 15, .*'due'"),
        ("shop,y\nAnn,absent\n" + rows("s{x},{y}"), "line 2, column 'y': 'absent'"),
        ("shop,y\n" + rows("a,{y}") + "\na,absent\n" + rows("b,{y}"), "line 15, column 'y': 'absent'"),
        ("shop,y\na,1\nAnn,absent\nBob,absent\n" + rows("s{x},{y}"), "line 3, column 'y'"),
        ("shop,y\n" + rows("a,{y}") + "Smith, Jones,5\n", "line 14 has 3 of 2"),
        ("x,y\n" + rows("{x},5,{y},5"), "line 2 has 4 of 2"),
    ],
)
def test_faulty_rows_are_not_passed_over(read, content, message):
    with pytest.raises(InputError, match=message):
        gather(read(content), categorical=["shop"] * content.startswith("shop"))


def test_skip_settles_which_table(read, any_size):
    content = '# an "open, quote\nu,v\n' + "1,2\n3,5\n" * 60 + "\n" + L
    dataset, X, _ = gather(read(content, skip=123))
    assert X[:, 0].tolist() == list(range(1, 13))
    assert dataset.notes == []
    with pytest.raises(InputError, match="line 137, column 'y'"):
        gather(read(content + "13,oops\n", skip=123))


@pytest.mark.parametrize("top", ["400,410,420,430", "412,443,490,555"])
def test_wavelengths_over_small_values_are_a_question(read, top):
    content = top + "\n" + "0.5,0.25,0.75,0.1\n" * 6
    with pytest.raises(InputError, match=r"line 1 .* could be column names or data"):
        read(content)
    assert read(content, header=True).names == tuple(top.split(","))
    assert read("y," + content.replace("\n0.5", "\n0.3,0.5")).names == ("y", *top.split(","))


def test_labels_that_begin_like_comments_are_data(read):
    assert gather(read("colour,x,y\n" + rows("#ff00{x:02},{x},{y}")))[0].rows == 12
    assert read("a,y\n" + rows("a,{y}")).names == ("a", "y")
    assert read("% fat,y\n" + rows()).names == ("% fat", "y")
    assert read("#,x,y\n" + rows("{x},{x},{y}")).names == ("#", "x", "y")


def test_a_name_may_begin_with_a_hash(read):
    assert read("#items,y\n" + rows()).names == ("#items", "y")
    assert gather(read("# of beds,y\n" + rows()), features=["# of beds"])[1].shape == (12, 1)


def test_names_that_look_like_units_head_a_table_of_words(read):
    assert read("day,hour\nMon,early\nTue,late\n").names == ("day", "hour")


def test_doses_with_spaces_do_not_make_spaces_the_delimiter(read):
    assert read("daily dose,arm,site,y\n" + rows("{x} mg,a,b,{y}")).names[0] == "daily dose"


def test_a_title_over_numbered_rows_is_no_header(read):
    for title in ("##XYPOINTS\n", "# made today\n"):
        assert read(title + rows()).names == ("x0", "x1")


def test_a_blank_first_row_has_its_prediction(read):
    X = encoded(Encoding.for_array(2), read("x0,x1\n,\n1,2\n\n3,4\n\n"))
    assert np.isnan(X[:, 0]).tolist() == [True, False, True, False]


def test_years_as_names_over_columns_that_are_empty(read):
    content = "country,1990,1991,1992,1993\n" + rows("c{x},{x},{y},{x}.5,").replace("c3,3,106,3.5", "c3,,,")
    assert read(content).names == ("country", "1990", "1991", "1992", "1993")


def test_rows_with_no_numbers_at_the_top(read):
    assert read('"","town"\n"1","Bonn"\n"2","Ulm"\n"3","Bonn"\n').names == ("Unnamed: 0", "town")
    assert len(read("NA,NA\n" + rows()).head(["x0"])) == 13
