"""What only a real process shows: imports, signals, pipes and the compilation cache."""

import os
import signal
import subprocess
import time
from argparse import Namespace
from pathlib import Path

import pytest

from jaxreg.cli import startup

pytestmark = pytest.mark.skipif(os.name != "posix", reason="uses POSIX signals and permissions")


def imported(done):
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in done.err.splitlines()}


def test_help_imports_nothing_heavy(process):
    done = process("--help", python=["-X", "importtime"])
    assert (done.status, "sweep" in done.out) == (0, True)
    assert "argparse" in imported(done)
    assert not imported(done) & {"jax", "numpy"}


def test_an_exact_fit_and_its_predictions_need_no_jax(process):
    for line in ("fit houses.csv --save m.json", "predict m.json houses.csv"):
        done = process(line, python=["-X", "importtime"])
        assert done.status == 0
        assert not imported(done) & {"jax", "pandas", "matplotlib", "scipy", "sklearn"}
        assert "pyarrow.compute" not in done.err


def test_saved_files_serve_in_a_process_of_their_own(process):
    first = process("sweep houses.csv --degree 1,2 --save-runs runs.zip")
    assert process("show runs.zip").out == first.out
    assert process("score runs.zip houses.csv").status == 0


def test_standard_input_is_read_but_never_replaced(process, houses):
    with houses.open() as stream:
        assert process("fit - --json", stdin=stream).json["rows"] == 100
    with houses.open() as stream:
        assert "would replace" in process("fit - --save houses.csv", stdin=stream).err


def test_ctrl_c_stops_a_long_sweep_that_shows_progress(start, tmp_path):
    with start("sweep houses.csv --alpha 1e-9:1e-8:512 --steps 1000000000 --save m.json") as running:
        assert running.stderr.readline().startswith("fitting")
        running.send_signal(signal.SIGINT)
        output = running.communicate(timeout=30)
    assert (running.returncode, output) == (130, ("", ""))
    assert not Path("m.json").exists()


def test_a_closed_pipe_is_not_an_error(start):
    with start("fit houses.csv") as running:
        running.stdout.close()
        assert running.stderr.read() == ""
    assert running.returncode == 141


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGUSR1"])
def test_a_signal_while_reading_a_pipe_leaves_nothing(start, tmp_path, monkeypatch, name):
    (spool := tmp_path / "spool").mkdir()
    monkeypatch.setenv("TMPDIR", str(spool))
    number = getattr(signal, name)
    unignored = f"signal.signal(signal.{name}, signal.SIG_DFL)"
    with start("fit -", stdin=subprocess.PIPE, before=unignored) as running:
        while not list(spool.glob(".jaxreg-*")) and running.poll() is None:
            time.sleep(0.02)
        running.send_signal(number)
        assert running.wait(30) == 128 + number
        assert running.stderr.read() == ""
    assert not list(spool.iterdir())


def test_a_piped_table_leaves_nothing(process, houses, tmp_path, monkeypatch):
    (spool := tmp_path / "spool").mkdir()
    monkeypatch.setenv("TMPDIR", str(spool))
    with houses.open() as stream:
        assert process("fit -", stdin=stream).status == 0
    assert not list(spool.iterdir())


def test_closed_streams_give_no_traceback(process):
    done = process("fit houses.csv --save m.json", before="os.close(1)")
    assert (done.status, done.err) == (2, "error: standard output is closed\n")
    assert process("predict m.json houses.csv --out p.csv", before="os.closerange(0, 3)").status == 0
    assert len(Path("p.csv").read_text().splitlines()) == 101


def test_standard_output_by_name_is_appended_to(process):
    process("fit houses.csv --save m.json")
    Path("log").write_text("before\n")
    append = "os.dup2(os.open('log', os.O_WRONLY | os.O_APPEND), 1)"
    assert process("predict m.json houses.csv --out /dev/stdout", before=append).status == 0
    lines = Path("log").read_text().splitlines()
    assert (lines[:2], len(lines)) == (["before", '"prediction"'], 102)


def test_the_cache_is_private_and_heals(process, tmp_path):
    first = process("sweep houses.csv")
    folder = tmp_path / "cache" / "compiled"
    entries = {entry: entry.stat().st_size for entry in folder.iterdir()}
    assert entries
    assert folder.stat().st_mode & 0o077 == 0
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:40])
    assert process("sweep houses.csv") == first
    assert all(entry.stat().st_size > 40 for entry in entries)

    rows = Path("houses.csv").read_text().splitlines()
    Path("fewer.csv").write_text("\n".join(rows[:77]))
    assert process("sweep fewer.csv").status == 0
    assert set(folder.iterdir()) == entries.keys()


@pytest.fixture
def configured(monkeypatch, tmp_path):
    """The cache folder that the command would give JAX, if any."""

    def configure(base):
        monkeypatch.setattr(os, "environ", {"JAXREG_CACHE": str(base)})
        startup.configure_jax(Namespace(file="-"))
        return os.environ.get("JAX_COMPILATION_CACHE_DIR")

    return configure


def test_a_cache_that_others_can_write_to_or_that_cannot_be_made_is_not_used(configured, tmp_path):
    assert configured(tmp_path) == str(tmp_path / "compiled")
    (tmp_path / "compiled").chmod(0o777)
    assert configured(tmp_path) is None
    (tmp_path / "file").touch()
    assert configured(tmp_path / "file") is None
    assert configured("") is None


def test_the_cache_is_bounded_and_loses_its_oldest_entries(configured, tmp_path, monkeypatch):
    folder = Path(configured(tmp_path))
    for age in range(5):
        (folder / f"{age}-cache").write_bytes(bytes(100))
        os.utime(folder / f"{age}-cache", (1000 - age,) * 2)
    monkeypatch.setattr(startup, "CACHE_BYTES", 250)
    configured(tmp_path)
    assert sorted(entry.name for entry in folder.iterdir()) == ["0-cache", "1-cache"]
