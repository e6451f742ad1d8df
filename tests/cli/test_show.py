"""Saved sweeps, the axes as flags, and progress on a terminal."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import jaxreg


def test_a_saved_sweep_shows_as_it_first_did(command):
    line = "sweep houses.csv --scale max,zscore --batch-size 10,all --seed 0:2 --alpha 0.1 --epochs 5"
    first = command(f"{line} --save-runs runs.zip")
    assert "over 3 seeds" in first.out
    assert command("show runs.zip --plot runs.png").out == first.out
    assert Path("runs.png").stat().st_size > 10_000
    assert command("show runs.zip --json").json == command(f"{line} --json").json
    assert "would replace" in command("sweep houses.csv --save-runs houses.csv").err


def test_models_and_costs_show_too_and_a_sweep_predicts_by_its_best(command):
    assert command("fit houses.csv --save m.json").out == command("show m.json --plot m.png").out
    command("sweep houses.csv --degree 1,2 --save best.json --save-runs runs.zip")
    assert command("predict runs.zip houses.csv").out == command("predict best.json houses.csv").out
    jaxreg.sweep_cost(lambda w: (w - 3) ** 2, 0.0, alpha=[0.4, 1.1]).save("cost.zip")
    assert "Use alpha 0.4" in command("show cost.zip").out
    assert "no model" in command("predict cost.zip houses.csv").err
    Path("runs.zip").write_bytes(Path("runs.zip").read_bytes()[:-100])
    done = command("show runs.zip")
    assert (done.status, "damaged" in done.err) == (2, True)


def test_work_that_reports_nothing_still_shows_on_a_terminal(houses):
    main, terminal = pytest.importorskip("pty").openpty()
    line = [sys.executable, "-m", "jaxreg", "fit", "-"]
    with subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=terminal) as waiting:
        os.close(terminal)
        assert b"working" in os.read(main, 100)
        assert waiting.communicate(houses.read_bytes())[0].startswith(b"price from 100 rows")
    os.close(main)
