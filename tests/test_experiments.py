import hashlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from experiments import __main__ as runner
from experiments import course, fetch
from experiments.__main__ import main
from tests.conftest import ROOT

ON_FILES = ("restaurant", "learning_rates", "scaling", "sgd", "portland")


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    """So that what the runner sets is undone."""
    monkeypatch.setenv("JAXREG_OUT", "")
    monkeypatch.setenv(course.FOLDER_VARIABLE, "")


def run(name, data, out):
    status = main([name, "--data", str(data), "--out", str(out)])
    return status, json.loads((out / f"{name}.json").read_text())


@pytest.mark.parametrize("name", runner.scripts())
def test_every_script_runs_without_the_courses_files_and_claims_no_match_it_lacks(name, tmp_path, capsys):
    status, results = run(name, tmp_path, tmp_path)
    matches, synthetic = (
        {figure["match"] for figure in results["figures"]},
        results["settings"].get("synthetic"),
    )
    assert status == 0 and all(results["claims"].values()) and False not in matches
    assert bool(synthetic) == (name in ON_FILES) == ("stand-in" in capsys.readouterr().out)
    assert matches == {None} if synthetic else True in matches or results["claims"]
    assert results["pictures"] and all(
        (tmp_path / picture).read_bytes().startswith(b"\x89PNG") for picture in results["pictures"]
    )
    assert name == "polynomials" or "published" not in {figure["source"] for figure in results["figures"]}


@pytest.mark.parametrize("name", ON_FILES)
def test_the_published_figures_come_out_of_the_courses_files(name, shared, tmp_path):
    status, results = run(name, shared("course"), tmp_path)
    assert status == 0 and not results["settings"]["synthetic"]
    published = [figure for figure in results["figures"] if figure["source"] == "published"]
    assert published and all(figure["match"] for figure in published)
    assert not any(
        word in figure["name"] for figure in published for word in ("limit", "condition", "verdict")
    )


def test_a_new_file_is_found_and_a_broken_one_does_not_stop_the_rest(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(runner, "HERE", tmp_path)
    (tmp_path / "_helper.py").write_text("raise SystemExit(9)")
    (tmp_path / "broken.py").write_text("1 +")
    (tmp_path / "mine.py").write_text(
        "from jaxreg.experiment import Experiment\nwith Experiment('any name') as e: e.record('a', 1, 1)"
    )
    assert main(["mine", "--out", str(tmp_path / "out")]) == 0
    assert main(["--out", str(tmp_path / "out")]) == 1
    printed = capsys.readouterr().out
    assert printed.count("1 of 1 figures match") == 2 and "Failed: broken\n" in printed


def test_a_script_needs_nothing_but_the_package(tmp_path):
    shutil.copy(ROOT / "experiments" / "own_cost.py", tmp_path)
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "jaxreg").symlink_to(ROOT / "jaxreg")
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    done = subprocess.run([sys.executable, "own_cost.py"], cwd=tmp_path, env=environment, capture_output=True)
    assert done.returncode == 0, done.stderr
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == [
        "own_cost-decay.png",
        "own_cost.json",
    ]


def test_a_mismatch_is_shown_and_exits_non_zero(tmp_path, capsys):
    np.savetxt(tmp_path / course.PORTLAND, course.stand_in(course.PORTLAND), delimiter=",")
    status, results = run("portland", tmp_path, tmp_path)
    assert status == 1 and not any(figure["match"] for figure in results["figures"])
    assert "MISMATCH" in capsys.readouterr().out


@pytest.mark.parametrize("content", ["", "size,price\n1,2\n", "1,2\n" * 20])
def test_a_damaged_file_gets_one_line(tmp_path, capsys, content):
    (tmp_path / course.PORTLAND).write_text(content)
    assert main(["portland", "--data", str(tmp_path), "--out", str(tmp_path)]) == 2
    assert capsys.readouterr().err.endswith("is not the course's file, which has rows of 3 numbers\n")


@pytest.mark.parametrize("file", [course.RESTAURANTS, course.PORTLAND, course.HOUSES])
def test_stand_ins_have_the_shape_and_scales_of_the_real_files(shared, file):
    real, synthetic = course.read(shared(f"course/{file}")), course.stand_in(file)
    assert real.shape == synthetic.shape
    for measure in (np.mean, np.std):
        np.testing.assert_allclose(measure(synthetic, axis=0), measure(real, axis=0), rtol=0.35)


def test_fetching_keeps_a_file_only_if_its_checksum_is_right(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(fetch, "FILES", {"a folder/rows.txt": hashlib.sha256(b"1,2\n").hexdigest()})
    served, kept = tmp_path / "mirror" / fetch.WEEK / "a folder" / "rows.txt", tmp_path / "data" / "rows.txt"
    arguments = ["--source", (tmp_path / "mirror").as_uri(), "--data", str(kept.parent)]
    assert fetch.main(arguments) == 1 and "cannot fetch" in capsys.readouterr().err
    served.parent.mkdir(parents=True)
    served.write_bytes(b"1,3\n")
    assert fetch.main(arguments) == 1 and "checksum" in capsys.readouterr().err and not kept.exists()
    served.write_bytes(b"1,2\n")
    assert fetch.main(arguments) == 0 and kept.read_bytes() == b"1,2\n"
    served.unlink()
    assert fetch.main(arguments) == 0


def test_the_documented_checksums_are_those_that_fetching_uses():
    documented = (course.FOLDER.parent / "README.md").read_text()
    assert all(f"{checksum}  {Path(path).name}" in documented for path, checksum in fetch.FILES.items())


def test_the_checksums_are_those_of_the_courses_files(shared):
    for path, checksum in fetch.FILES.items():
        assert hashlib.sha256(shared(f"course/{Path(path).name}").read_bytes()).hexdigest() == checksum
