import functools
import json
import re
import socket
import subprocess
import sys

import jax
import numpy as np
import pytest

import jaxreg
from jaxreg.design.device_rows import DeviceRows
from jaxreg.runtime.programs import forget_programs
from tests.conftest import ROOT
from tests.devices import jobs

X, Y, WEIGHTS, LABELS = jobs.data()
CASES = jobs.cases(WEIGHTS, LABELS)


def launch(*argument_lists):
    command = [sys.executable, "-m", "tests.devices.jobs"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "cwd": ROOT}
    processes = [subprocess.Popen([*command, *map(str, arguments)], **pipes) for arguments in argument_lists]
    try:
        outputs = [process.communicate(timeout=300) for process in processes]
    finally:
        for process in processes:
            process.kill()
    return [(process.returncode, *output) for process, output in zip(processes, outputs, strict=True)]


def answer(finished):
    status, output, errors = finished
    assert status == 0, errors
    return json.loads(output.splitlines()[-1])


def free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


@functools.cache
def on_one_device(name):
    return jobs.results(X, Y, CASES[name])


def assert_same(got, name):
    for key, expected in on_one_device(name).items():
        # A covariance is taken wherever the search happened to stop.
        tolerance = 1e-5 if key == "stderr" else 1e-10
        np.testing.assert_allclose(got[key], expected, rtol=tolerance, atol=1e-12, err_msg=f"{name}: {key}")


def test_four_devices_agree_with_one():
    answers = answer(*launch(["four_devices"]))
    for name in CASES:
        assert_same(answers[name], name)
    np.testing.assert_allclose(answers["own costs"]["history"], jobs.own_costs(X, Y)["history"], rtol=1e-10)
    resident = answers["resident"]
    expected = jaxreg.fit(X, Y, weights=WEIGHTS, degree=2).predict(X)
    np.testing.assert_allclose(resident.pop("predict"), expected, rtol=1e-10)
    for name, got in resident.items():
        assert_same(got, name)


def test_two_processes_with_their_own_rows_agree_with_one(tmp_path):
    for index, part in enumerate(np.split(np.column_stack([X, Y]), [1001])):
        np.savetxt(tmp_path / f"part{index}.csv", part, delimiter=",", header="a,b,c,y", comments="")
    port = free_port()
    first, second = map(answer, launch(*(["two_processes", port, index, tmp_path] for index in (0, 1))))
    assert first == second
    files = first.pop("files")
    assert files["rows"] == len(Y)
    np.testing.assert_allclose(files["coef"], jaxreg.fit(X, Y).coef, rtol=1e-10)
    for name, got in first.items():
        assert_same(got, name)


def test_a_lost_process_ends_the_job_with_an_error():
    port = free_port()
    (status, output, errors), (lost, _, _) = launch(*(["lose_one", port, index] for index in (0, 1)))
    assert lost == 9
    assert status != 0
    assert "coef" not in output
    assert re.search(
        "another process|another task died", errors
    )  # jaxreg's words, or JAX's if it notices first


@pytest.mark.parametrize("devices", [0, 99, "tpu", [], ["cpu"], 1.5])
def test_unusable_devices_are_refused(devices):
    with pytest.raises(jaxreg.InputError, match="devices"):
        jaxreg.fit(X, Y, devices=devices)


@pytest.mark.parametrize("closeness", [1, 1e-7])
def test_the_pass_on_a_device_is_as_accurate_as_on_the_host(closeness):
    near = np.column_stack([X, X[:, 0] + closeness * np.sin(np.arange(len(X)))])
    model = jaxreg.fit(near, Y, devices=jax.devices()[:1])
    np.testing.assert_allclose(model.predict(near), jaxreg.fit(near, Y).predict(near), rtol=1e-8)
    np.testing.assert_array_equal(model.predictor.basis.low, near.min(axis=0))


def test_a_nan_on_a_device_is_located():
    broken = X.copy()
    broken[4321, 2] = np.nan
    with pytest.raises(jaxreg.InputError, match="row 4321, column 2"):
        jaxreg.fit(broken, Y, devices=1)


def test_rows_that_arrive_sharded_are_never_gathered():
    answers = answer(*launch(["stay_sharded"]))
    assert answers["programs"] > 10
    assert answers["largest"] < jobs.SHARDED_ROWS * 3 / 2  # of values; a device's share is a quarter


def test_the_blocks_of_a_file_share_their_code(tmp_path, monkeypatch, compilations):
    monkeypatch.setattr("jaxreg.data.tables.blocks.FIRST_BLOCK_BYTES", 50_000)
    monkeypatch.setattr("jaxreg.data.tables.blocks.BLOCK_BYTES", 70_000)
    monkeypatch.setattr("jaxreg.data.columns.dataset.HELD_BYTES", 0)
    path, blocks, place = tmp_path / "rows.csv", set(), DeviceRows.place
    np.savetxt(path, np.column_stack([X, Y]), fmt="%.12g", delimiter=",", header="a,b,c,y", comments="")
    monkeypatch.setattr(DeviceRows, "place", lambda X, *rest: blocks.add(len(X)) or place(X, *rest))
    forget_programs()
    model = jaxreg.fit(jaxreg.read_table(path), "y", devices=1)
    assert len(blocks) > 3
    assert len(compilations) <= 2  # the products and the extremes
    np.testing.assert_allclose(model.coef, jaxreg.fit(X, Y).coef, rtol=1e-9)


def test_host_rows_sent_in_several_pieces(monkeypatch):
    monkeypatch.setattr("jaxreg.design.device_rows._PIECE_VALUES", 5000)
    assert_same(jobs.results(X, Y, CASES["exact"] | {"devices": 1}), "exact")
