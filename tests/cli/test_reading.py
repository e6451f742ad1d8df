"""Untidy files through the command line. L is x = 1 … 12, y = 2x + 100."""

from pathlib import Path

import numpy as np
import pytest

from jaxreg.selection import fitting


def write(name, *lines):
    Path(name).write_text("".join(f"{line}\n" for line in lines))


def L(form):
    return [form.format(x=x, y=2 * x + 100, g="ab"[x % 2]) for x in range(1, 13)]


def test_totals_spoil_neither_a_fit_nor_a_score(command):
    write("t.csv", "shop,x,y", *L("s{x},{x},{y}"), "", "Total,78,1356", "Average,6.5,113")
    done = command("fit t.csv --json --save m.json")
    assert (done.json["coef"], done.json["rows"]) == (pytest.approx([2]), 12)
    assert "left out 2 rows summing up others: 'Total' in line 15, 'Average' in line 16" in done.err
    write("new.csv", "shop,x,y", *L("s{x},{x},{y}"), "", "Total,78,1356", "t,5,-999")
    score = command("score m.json new.csv --json").json
    assert (score["rows"], score["rmse"]) == (12, pytest.approx(0, abs=1e-9))


def test_codes_name_their_flags(command):
    write("t.csv", "x,y", *L("{x},{y}"), "13,-999")
    assert "--not-na -999" in command("fit t.csv").err
    assert command("fit t.csv --not-na -999 --json").json["rows"] == 13
    write("t.csv", "x,y", *L("{x},{y}"), *["13,-200"] * 3)
    done = command("fit t.csv")
    assert (done.status, "--na -200, and if not, --not-na -200" in done.err) == (2, True)


def test_dates_give_a_slope_with_its_unit(command):
    write("t.csv", "stray, line, 1", "day,y", *L("{x:02}/03/2026,{y}"))
    assert "--dayfirst or --no-dayfirst" in command("fit t.csv").err
    assert "the slope of day is per day" in command("fit t.csv --dayfirst --skip 1 --save m.json").out
    write("new.csv", "day", "01/04/2026")
    assert command("predict m.json new.csv --json").json["prediction"] == pytest.approx([164])
    assert command("fit t.csv --dayfirst --plot p.png").status == 0


def test_every_row_has_an_output_and_empty_ones_are_counted_by_cause(command):
    write("t.csv", "g,x,y", *L("{g},{x},{y}"))
    command("fit t.csv --save m.json")
    write("new.csv", "g,x", "a,1", "", ",", "c,2", "b,", "g,x", "b,3", "")
    done = command("predict m.json new.csv --json --keep g --out p.csv")
    assert done.json["prediction"] == [pytest.approx(102), *[None] * 5, pytest.approx(106)]
    assert [done.json[f"{cause}_rows"] for cause in ("blank", "unseen", "missing")] == [3, 1, 1]
    assert "line 5, column 'g': the model has not seen 'c'" in done.err
    kept = [line.split(",")[0] for line in Path("p.csv").read_text().splitlines()]
    assert kept == ['"g"', '"a"', '""', '""', '"c"', '"b"', '""', '"b"']


def test_a_model_keeps_its_decimal_mark(command):
    write("t.csv", "x;y", *L("{x},0;{y}"))
    command("fit t.csv --save m.json")
    write("new.csv", "x", "1.250")
    done = command("predict m.json new.csv --json")
    assert np.allclose(done.json["prediction"], [2600])
    assert "as in training (1 in x)" in done.err
    assert np.allclose(command("predict m.json new.csv --json --decimal .").json["prediction"], [102.5])


def test_a_read_only_output_is_refused_before_the_work(command, monkeypatch):
    monkeypatch.delattr(fitting, "fit")
    write("m.json", "old")
    Path("m.json").chmod(0o444)
    done = command("fit houses.csv --save m.json")
    assert (done.status, done.err) == (2, "error: cannot write m.json: it is read-only\n")
