"""Runs a test on the GPU, or without one, on the CPU by the code that a GPU would get."""

from contextlib import contextmanager, nullcontext

import jax

from benchmarks.compiled.dry_run import as_on_a_gpu


@contextmanager
def on_a_gpu(*arrays):
    with jax.enable_x64(True):
        resident = jax.device_put(arrays, jax.devices()[0])
    with nullcontext() if jax.default_backend() == "gpu" else as_on_a_gpu(jax.Array):
        yield resident
