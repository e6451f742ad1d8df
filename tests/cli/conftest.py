import json
import os
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest

from jaxreg.cli import run


class Finished(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)


@pytest.fixture
def houses(H, tmp_path, monkeypatch):
    """H as houses.csv in the working folder."""
    monkeypatch.chdir(tmp_path)
    np.savetxt("houses.csv", np.column_stack(H), delimiter=",", header="size,bed,age,price", comments="")
    return tmp_path / "houses.csv"


@pytest.fixture
def command(capfd, houses):
    """Runs a command line in this process."""

    def call(line, *more):
        status = run([*line.split(), *map(str, more)])
        return Finished(status, *capfd.readouterr())

    return call


@pytest.fixture
def start(houses, tmp_path):
    """Starts a command line as a process of its own, with a cache of its own."""

    def popen(line, python=(), before="", **settings):
        if before:  # preexec_fn would run Python in a fork of JAX's threads, which can hang
            replaced = "os.execv(sys.executable, [sys.executable, *sys.argv[1:]])"
            python = ("-c", f"import os, signal, sys; {before}; {replaced}", *python)
        environment = {name: value for name, value in os.environ.items() if not name.startswith("JAX_COMP")}
        environment["JAXREG_CACHE"] = str(tmp_path / "cache")
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(
            [sys.executable, *python, "-m", "jaxreg", *line.split()], env=environment, **pipes, **settings
        )

    return popen


@pytest.fixture
def process(start):
    def call(line, **settings):
        with start(line, **settings) as started:
            output = started.communicate(timeout=120)
        return Finished(started.returncode, *output)

    return call
