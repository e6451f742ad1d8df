"""Races jaxreg against its peers, checks that the answers agree, and prints the ratios as Markdown."""

import argparse
import importlib
import os
import platform
import warnings

import jax
import numpy as np
from threadpoolctl import threadpool_info

import jaxreg
from benchmarks.race import HEADER

USUAL = ("sweeps", "engine", "exact", "losses", "models", "corners", "commands")
ON_REQUEST = ("audit", "streams", "gradient_checks", "gpu", "compiled")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suites", nargs="*", help=f"default: {' '.join(USUAL)}; also: {' '.join(ON_REQUEST)}")
    parser.add_argument(
        "--size", type=float, default=1, help="multiplies the row counts, to try nearby shapes"
    )
    arguments = parser.parse_args()
    if unknown := set(arguments.suites) - {*USUAL, *ON_REQUEST}:
        parser.error(f"unknown suite {unknown.pop()}")
    if "compiled" in arguments.suites:
        if "gpu" in arguments.suites:
            parser.error("compiled keeps JAX off the GPU, so run gpu on its own")
        jax.config.update("jax_platforms", "cpu")
        os.environ["JAX_SKIP_CUDA_CONSTRAINTS_CHECK"] = "1"
    jax.config.update("jax_enable_x64", True)  # for the peers
    warnings.simplefilter("ignore", jaxreg.RankWarning)
    kernels = {
        pool.get("architecture") or pool["internal_api"]
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    }
    print(
        f"{os.cpu_count()} cores, {jax.devices()[0].device_kind}, BLAS {'/'.join(sorted(kernels))}, "
        f"Python {platform.python_version()}, JAX {jax.__version__}, NumPy {np.__version__}"
    )
    for suite in arguments.suites or USUAL:
        module = importlib.import_module(f"benchmarks.{suite}")
        print(f"\n{module.__doc__}\n\n{getattr(module, 'HEADER', HEADER)}", flush=True)
        module.run(arguments.size)


main()
