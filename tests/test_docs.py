"""Runs the examples in the README, the manual and the docstrings."""

import doctest
import importlib
import re
import shlex
import shutil

import matplotlib
import pytest

from jaxreg.cli import run
from tests.conftest import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def pages_with(language):
    return pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, language)], ids=lambda p: p.name)


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    shutil.copy(ROOT / "data" / "diabetes.csv", tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    matplotlib.use("Agg")


@pages_with("python")
@pytest.mark.filterwarnings("ignore::jaxreg.DataWarning")
def test_python_examples_run_and_print_what_they_say(page, scratch, capsys):
    """A comment `# -> text` says that the block prints that text."""
    namespace = {}
    for block in blocks(page, "python"):
        exec(compile(block, str(page), "exec"), namespace)
        printed = capsys.readouterr().out
        for promised in re.findall(r"# -> (.*)", block):
            assert promised in printed


@pages_with("console")
def test_commands_print_what_is_shown(page, scratch, capfd):
    """Lines that end in ... are cut short."""
    for block in blocks(page, "console"):
        for line, shown in re.findall(r"^\$ jaxreg (.*)\n((?:[^$].*\n|\n)*)", block, re.MULTILINE):
            assert run(shlex.split(line)) == 0
            printed = capfd.readouterr().out
            for expected in shown.splitlines():
                assert expected.removesuffix("...") in printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(
    "module",
    [
        "jaxreg.objective.cost",
        "jaxreg.optimize.descend",
        *(f"jaxreg.selection.{name}" for name in ("fitting", "solve", "sweep_cost")),
    ],
)
def test_docstring_examples(module):
    result = doctest.testmod(importlib.import_module(module))
    assert result.attempted > 0
    assert result.failed == 0
