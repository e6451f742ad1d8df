import os
from argparse import Namespace

import pytest

from jaxreg.cli.startup import configure_jax


@pytest.mark.parametrize(
    ("devices", "before", "after"),
    [("cpu", None, "cpu"), ("cpu", "cuda,cpu", "cpu"), ("gpu", None, None), (2, "cuda,cpu", "cuda,cpu")],
)
def test_asking_for_the_cpu_keeps_cuda_from_starting(devices, before, after, monkeypatch):
    monkeypatch.setattr(os, "environ", {"JAXREG_CACHE": ""} | ({"JAX_PLATFORMS": before} if before else {}))
    configure_jax(Namespace(file="rows.csv", devices=devices, alpha=[0.1] * 5000))
    assert os.environ.get("JAX_PLATFORMS") == after
