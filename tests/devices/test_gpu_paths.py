"""What only a GPU does: its pass over the rows, its blocks, its history and its limits."""

import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxreg
from jaxreg.design.basis import Basis
from jaxreg.design.device_rows import DeviceRows
from jaxreg.optimize import driver
from jaxreg.runtime import limits, placement
from tests.devices import jobs
from tests.devices.gpu import on_a_gpu

X, Y, WEIGHTS, LABELS = jobs.data()
RATES = {"alpha": [0.01, 0.1, 0.5, 3], "steps": 40}


@pytest.mark.parametrize(
    ("rows", "weighted", "trend", "dtype"),
    [
        (6007, False, None, float),
        (6007, True, np.array([2, 0.1, 80]), np.float32),
        (512, True, None, int),
        (100, False, np.array([2, 0.1, 80]), float),
    ],
)
def test_the_pass_gives_the_gram_matrix_and_the_extremes(rows, weighted, trend, dtype):
    x, y, weights = (
        (X[:rows] + np.array([1e9, 0, 0]) * (dtype is float)).astype(dtype),
        Y[:rows],
        WEIGHTS[:rows],
    )
    origin = np.append(x[7], y[7])
    columns = np.column_stack([np.ones(rows), x - origin[:-1], y - origin[-1]])
    columns[:, -1] -= 0 if trend is None else columns[:, 1:-1] @ trend
    expected = columns.T * (weights if weighted else 1) @ columns
    with on_a_gpu(x, y, weights if weighted else None) as resident, placement.precision():
        placed = DeviceRows.place(*resident, placement.holding(resident[0]))
        gram, extremes = placed.gram(Basis(np.zeros(3), np.zeros(3)), origin, trend, None)
    norms = expected.diagonal() ** 0.5
    assert (abs(gram - expected) <= 1e-13 * np.outer(norms, norms)).all()
    np.testing.assert_array_equal(extremes, [x.min(axis=0), x.max(axis=0)])


@pytest.mark.parametrize("row", [4321, 6006])
def test_a_nan_is_located(row):
    broken = X.copy()
    broken[row, 2] = np.nan
    with on_a_gpu(broken, Y) as resident, pytest.raises(jaxreg.InputError, match=f"row {row}, column 2"):
        jaxreg.fit(*resident)


def test_rows_in_several_blocks_give_the_same_steps(monkeypatch):
    x, y = np.tile(X, (6, 1)), np.tile(Y, 6)
    options = {"loss": "huber", "delta": 2, "l2": 0.01, "degree": [1, 2], "folds": 0, "alpha": [0.1, 0.3]}
    expected = jaxreg.sweep(x, y, steps=5, devices="cpu", **options).history
    monkeypatch.setattr("jaxreg.selection.row_problem.block_size", lambda *_: 8192)
    monkeypatch.setattr("jaxreg.selection.row_problem._BLOCK_UNIT", 128)
    with on_a_gpu(x, y) as resident:
        np.testing.assert_allclose(jaxreg.sweep(*resident, steps=5, **options).history, expected, rtol=1e-10)


def test_rows_are_centred_before_they_are_rounded_to_float32():
    far, options = X + np.array([1e9, 0, 0]), {"loss": "huber", "delta": 100, "alpha": [0.1, 0.2], "steps": 8}
    with on_a_gpu(far, Y) as resident:
        got = jaxreg.sweep(*resident, dtype="float32", **options).coef
    np.testing.assert_allclose(got, jaxreg.sweep(far, Y, devices="cpu", **options).coef, rtol=1e-4)


@pytest.mark.parametrize("options", [{}, {"solver": "momentum"}, {"l2": [0, 0.1], "folds": LABELS}])
def test_the_history_is_fetched_only_when_read(options, monkeypatch, tmp_path):
    expected = jaxreg.sweep(X, Y, devices="cpu", **RATES, **options)
    fetches, fetch = [], driver._fetched
    monkeypatch.setattr(driver, "_fetched", lambda *args: fetches.append(1) or fetch(*args))
    with on_a_gpu(X, Y) as resident:
        runs, saved, pickled = (jaxreg.sweep(*resident, devices=1, **RATES, **options) for _ in range(3))
    assert runs.status.tolist() == expected.status.tolist()
    assert runs.advice == expected.advice
    assert not fetches

    assert type(runs.history) is np.ndarray
    np.testing.assert_array_equal(runs.cost, runs.history[:, -1])
    saved.save(tmp_path / "sweep.zip")
    for got in (runs, jaxreg.load(tmp_path / "sweep.zip"), pickle.loads(pickle.dumps(pickled.runs))):
        np.testing.assert_allclose(got.history, expected.history, rtol=1e-9)
    np.testing.assert_allclose(runs.best.history, expected.best.history, rtol=1e-9)
    assert len(fetches) == 3


def test_running_out_of_memory_is_a_plain_error():
    with (
        pytest.raises(jaxreg.JaxregError, match=r"ran out of memory when asked for \d"),
        placement.precision(),
    ):
        jnp.ones(1 << 47).block_until_ready()


def test_the_limit_on_rows_follows_the_memory(monkeypatch):
    cpu = placement.requested(jax.devices("cpu")[0])
    assert cpu.most_row_values(split=True) == limits.MAX_ROW_VALUES
    monkeypatch.setattr(placement.Placement, "memory", 24 * 10**9)
    two = placement.Placement(cpu.devices * 2)
    assert (two.most_row_values(split=True), two.most_row_values(split=False)) == (2 * 10**9, 6 * 10**8)


def test_rows_on_a_device_are_not_held_to_the_hosts_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROW_VALUES", 1000)
    with on_a_gpu(X, Y) as resident:
        assert jaxreg.fit(*resident, loss="huber").status == "converged"
    with pytest.raises(jaxreg.InputError, match="the limit is 1,000"):
        jaxreg.fit(X, Y, loss="huber")


def test_rows_too_many_for_the_device_are_refused(monkeypatch):
    with on_a_gpu(X, Y) as resident, monkeypatch.context() as patch:
        patch.setattr(placement.Placement, "memory", 100_000)
        with pytest.raises(
            jaxreg.InputError, match=r"6,007 rows on .* the limit is 4,166; give more devices"
        ):
            jaxreg.sweep(*resident, loss="huber", **RATES)
        assert jaxreg.fit(*resident).r2 == pytest.approx(jaxreg.fit(X, Y).r2)
