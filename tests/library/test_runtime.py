"""What jaxreg asks of its host: no needless compilation, no changed settings, bounded memory."""

import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxreg
from tests.library.oracles import assert_close, problem

SETTINGS = ("jax_enable_x64", "jax_default_matmul_precision", "jax_numpy_rank_promotion", "jax_debug_nans")
TASKS = {
    "descent": dict,
    "adam": lambda: {"solver": "adam"},
    "huber": lambda: {"loss": "huber"},
    "sgd": lambda: {"solver": "sgd"},
    "custom loss": lambda: {"loss": lambda prediction, y: jnp.abs(prediction - y) ** 3},
    "custom solver": lambda: {"solver": lambda alpha: optax.sgd(alpha, 0.5)},
}


@pytest.mark.parametrize("task", TASKS)
def test_new_rates_penalties_data_and_row_counts_compile_nothing(compilations, task):
    jaxreg.sweep(*problem(), alpha=[0.01, 0.1, 0.2], l2=0.1, steps=30, **TASKS[task]())
    compilations.clear()
    jaxreg.sweep(*problem(1, rows=57), alpha=[0.02, 0.03, 9], l2=2, steps=30, scale="max", **TASKS[task]())
    assert not compilations


@pytest.mark.parametrize("options", [{}, {"loss": "huber"}], ids=["squared", "huber"])
def test_degrees_and_folds_share_compiled_code(compilations, options):
    runs = jaxreg.sweep(*problem(columns=1), alpha=0.01, steps=29, degree=range(2, 12), folds=3, **options)
    assert len(runs) == 10
    assert 0 < len(compilations) <= 4


@pytest.mark.parametrize(
    "host",
    [
        lambda: jax.enable_x64(True),
        lambda: jax.numpy_rank_promotion("raise"),
        lambda: jax.numpy_dtype_promotion("strict"),
        lambda: jax.default_matmul_precision("bfloat16"),
        lambda: jax.debug_nans(True),
        lambda: jax.debug_infs(True),
        lambda: jax.transfer_guard("disallow"),
        lambda: np.errstate(all="raise"),
    ],
    ids=["x64", "rank", "dtype", "matmul", "nans", "infs", "transfers", "numpy"],
)
@pytest.mark.parametrize("task", ["descent", "huber"])
def test_the_hosts_settings_are_neither_obeyed_nor_changed(data, host, task):
    options = {"alpha": [0.01, 0.1, 1e300], "l2": 0.1, "steps": 30, **TASKS[task]()}
    expected = jaxreg.sweep(*data, **options)
    with host():
        before = [getattr(jax.config, name) for name in SETTINGS], np.geterr()
        runs = jaxreg.sweep(*data, **options)
        assert repr(runs) == repr(expected)
        assert ([getattr(jax.config, name) for name in SETTINGS], np.geterr()) == before
    assert runs.history.dtype == np.float64
    np.testing.assert_array_equal(runs.history, expected.history)


def test_sweeps_may_run_in_several_threads():
    def history(seed):
        return jaxreg.sweep(*problem(seed), alpha=[0.01, 0.1, 0.2], l2=0.1, steps=30).history

    with ThreadPoolExecutor(4) as pool:
        assert_close(list(pool.map(history, range(8))), [history(seed) for seed in range(8)], 1e-14)


def peak_memory(function, *args, **options):
    tracemalloc.start()
    try:
        function(*args, **options)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("dtype", "options"),
    [(float, {}), (np.float32, {}), (float, {"degree": 2}), (float, {"folds": 5})],
    ids=["plain", "float32", "polynomial", "folds"],
)
def test_memory_does_not_grow_with_the_rows(dtype, options, monkeypatch):
    monkeypatch.setattr("jaxreg.design.folds._SLAB_VALUES", 1 << 16)
    monkeypatch.setattr("jaxreg.runtime.threads.CORES", 1)  # or the peak depends on how the threads overlap
    X, y = (part.astype(dtype) for part in problem(rows=1_000_000, columns=4))
    few, many = (peak_memory(jaxreg.fit, X[:rows], y[:rows], **options) for rows in (250_000, None))
    assert many < few + 3_000_000


def test_a_summary_holds_one_batch_at_a_time():
    few, many = (peak_memory(jaxreg.summarize, (problem(k, 20_000) for k in range(n))) for n in (3, 30))
    assert many < 1.5 * few
