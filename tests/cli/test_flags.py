"""The library names options as keywords, and only the command line as flags."""

import ast
import copy
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import jaxreg
from jaxreg.cli.console import as_flag, with_flags
from jaxreg.runtime.errors import DataWarning, InputError, Keyword, Message


def test_no_text_outside_the_command_line_names_a_flag():
    package = Path(jaxreg.__file__).parent
    found = [
        f"{path.relative_to(package)}:{node.lineno}"
        for path in package.rglob("*.py")
        if not path.is_relative_to(package / "cli")
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.Constant) and re.search(r"(?<![\w-])--[a-z]", str(node.value))
    ]
    assert found == []


@pytest.mark.parametrize(
    ("keyword", "in_python", "flag"),
    [
        (Keyword("batch_size"), "batch_size", "--batch-size"),
        (Keyword("header", True), "header=True", "--header"),
        (Keyword("header", False), "header=False", "--no-header"),
        (Keyword("folds", 0), "folds=0", "--folds 0"),
        (Keyword("na", -200.0), "na=-200", "--na -200"),
        (Keyword("na", "-inf"), "na='-inf'", "--na=-inf"),
        (Keyword("alpha", np.float64(4.5e-7)), "alpha=4.5e-7", "--alpha 4.5e-7"),
        (Keyword("target", "lot size"), "target='lot size'", "--target 'lot size'"),
    ],
)
def test_an_option_has_both_spellings(keyword, in_python, flag):
    assert (str(keyword), as_flag(keyword)) == (in_python, flag)


@pytest.mark.parametrize("clone", [copy.copy, copy.deepcopy, lambda said: pickle.loads(pickle.dumps(said))])
@pytest.mark.parametrize("kind", [Message, InputError, DataWarning])
def test_copies_keep_their_options(kind, clone):
    said = clone(kind(Message("try ", Keyword("alpha", 0.1))))
    assert (type(said), str(said), with_flags(said)) == (kind, "try alpha=0.1", "try --alpha 0.1")


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("2019,2020,2021\n1,2,3\n4,5,7\n2,2,9\n", "--header or --no-header"),
        ("x,y\n1,2\n-inf,3\n2,5\n", "line 3, column 'x': -inf is not a finite number; --na=-inf"),
        ("x,y\nann,1\nbob,2\ncy,4\n", "set --categorical"),
    ],
)
def test_errors_name_flags(command, text, advice):
    Path("odd.csv").write_text(text)
    assert advice in command("fit odd.csv").err


def test_notes_name_flags_wherever_they_appear(command):
    Path("coded.csv").write_text("x,y\n" + "".join(f"{i % 9 or -999},{i % 7}\n" for i in range(90)))
    for name in ("fit", "sweep"):
        done = command(f"{name} coded.csv --json")
        assert "pass --not-na -999" in done.err
        assert done.json["notes"][0].endswith("pass --not-na -999")
    assert "pass --not-na -999" in command("check coded.csv --loss squared").err
    command("report coded.csv --degree 1 --out page.html")
    assert "pass --not-na -999" in Path("page.html").read_text()
