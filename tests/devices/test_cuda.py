"""Every jitted function lowers for CUDA, and the plan for a GPU gives the CPU's results."""

import re
import sys

import jax
import numpy as np
import optax
import pytest

import jaxreg
from jaxreg.optimize import loop
from jaxreg.runtime import placement, programs
from tests.devices import jobs
from tests.devices.gpu import on_a_gpu

X, Y, WEIGHTS, LABELS = jobs.data()
CASES = jobs.cases(WEIGHTS, LABELS) | {
    "momentum": {"solver": "momentum", "alpha": [0.1, 0.2], "steps": 16, "record": True},
    "lbfgs": {"solver": "lbfgs", "loss": "huber", "steps": 4},
    "factory": {"solver": optax.rmsprop, "alpha": 0.1, "steps": 16, "schedule": "cosine"},
    "single_rows": {"solver": "sgd", "alpha": 0.001, "epochs": 1},
    "last_epoch_cut_short": {"solver": "adam", "alpha": [0.01, 0.1], "steps": 17, "batch_size": 1000},
    "float32": {"alpha": [0.1, 0.2], "steps": 16, "dtype": "float32", "solver": ["gd", "adam"]},
    "float32_rows": {"alpha": [0.1, 0.2], "steps": 16, "dtype": "float32", "loss": "huber", "delta": 100},
}


def test_every_jitted_path_lowers_for_cuda_without_tf32(monkeypatch):
    lowered, jitted = {}, programs._jitted

    def watched(function, *key):
        def call(*args):
            if not any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(args)):
                text = jitted(function, *key).trace(*args).lower(lowering_platforms=("cuda",)).as_text()
                lowered.setdefault(function, []).append(text)
            return jitted(function, *key)(*args)

        return call

    monkeypatch.setattr(programs, "_jitted", watched)
    monkeypatch.setattr(placement.Placement, "on_cpu", False)
    monkeypatch.setattr(placement.Placement, "memory", 1 << 30)
    monkeypatch.setattr("jaxreg.data.sources.on_devices", lambda value: isinstance(value, jax.Array))
    monkeypatch.setattr("jaxreg.runtime.arrays.on_devices", lambda value: isinstance(value, jax.Array))
    with jax.enable_x64(True):
        resident = jax.device_put((X, Y))
    for name, options in CASES.items():
        if name not in ("log_cosh", "custom"):
            jobs.results(*resident, options | {"devices": 1})
    jaxreg.fit(*resident, solver="gd", devices=1)
    jaxreg.gradient(np.ones(3, np.float32), 0.0, X, Y, loss="log_cosh")

    jaxreg.cost(np.ones(3, np.float32), 0.0, X, Y)
    for f in (jobs.bowl, jobs.valley):
        jaxreg.sweep_cost(f, np.zeros(3), *resident, steps=4, solver=["gd", "adam"], devices=1)
    with jax.default_matmul_precision("highest"):  # these two follow the caller's settings
        jaxreg.descend(jobs.valley, np.zeros(3), X, Y, steps=4)
    jaxreg.solve(X, Y, loss="huber")

    modules = [module for name, module in sys.modules.items() if name.startswith("jaxreg.")]
    values = [value for module in modules for value in vars(module).values()]
    compiled = {f.__wrapped__ for f in values if getattr(f, "__code__", None) is loop.advance.__code__}
    assert lowered.keys() == compiled
    text = "".join(text for texts in lowered.values() for text in texts)
    products = re.findall(r"stablehlo\.dot_general.*", text)
    assert any("f32" in product for product in products)
    assert all("precision = [HIGHEST, HIGHEST]" in product for product in products if "f32" in product)
    assert not re.search("xla_cpu|callback|lapack", text)


def test_small_jobs_stay_on_the_cpu():
    assert placement.default(work_a_step=1000).on_cpu
    assert placement.default(work_a_step=1e9).devices == (jax.devices()[0],)


def assert_close(got, expected, name):
    for key in expected:
        tolerance = 1e-4 if "float32" in name else 1e-9
        np.testing.assert_allclose(got[key], expected[key], rtol=tolerance, atol=1e-12, err_msg=key)


@pytest.mark.parametrize("name", CASES)
def test_a_gpu_agrees_with_the_cpu(name):
    with on_a_gpu(X, Y) as resident:
        got = jobs.results(*resident, {**CASES[name], "devices": 1})
    with jax.default_device(jax.devices("cpu")[0]):
        assert_close(got, jobs.results(X, Y, {**CASES[name], "devices": "cpu"}), name)


def test_a_cost_of_your_own_agrees_with_the_cpu():
    with on_a_gpu(X, Y) as resident:
        got = jobs.own_costs(*resident, devices=1)
    with jax.default_device(jax.devices("cpu")[0]):
        assert_close(got, jobs.own_costs(X, Y, devices="cpu"), "own costs")
