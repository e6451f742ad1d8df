"""Costs as users write them, and `solve` under `vmap`: NumPy arrays in and out, float64."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxreg
from benchmarks import peers
from benchmarks.race import Peer, close, race, shape, table
from benchmarks.sweeps import STEPS, same_start, stable_rates


def course(params: Any, X: Any, y: Any) -> Any:
    w, b = params
    return jnp.mean((X @ w + b - y) ** 2) / 2


def logistic(params: Any, X: Any, y: Any) -> Any:
    margin = X @ params[0] + params[1]
    return jnp.mean(jnp.logaddexp(0, margin) - y * margin)


def network(params: Any, X: Any, y: Any) -> Any:
    return course(params["out"], jnp.tanh(X @ params["w"] + params["b"]), y)


def _race(
    work: str, f: Callable[..., Any], arguments: Any, rates: Any, steps: int, target: float | None
) -> None:
    timed = min(steps, 200)
    race(
        f"`sweep_cost`, {work}, {shape(arguments[1])}, {len(rates)} rates × {steps} steps",
        lambda: jaxreg.sweep_cost(f, *arguments, alpha=rates, steps=steps).history,
        Peer(
            "plain JAX",
            lambda: np.asarray(peers.plain_sweep(f, timed, rates, *arguments)),
            target,
            steps / timed,
            same_start,
        ),
    )


def z_scores(rows: float, columns: int) -> tuple[np.ndarray, np.ndarray]:
    X, y = table(rows, columns)
    return (X - X.mean(axis=0)) / X.std(axis=0), y


@jax.jit
def _ours(X: Any, y: Any, weightings: Any) -> Any:
    return jnp.column_stack(jax.vmap(lambda weights: jaxreg.solve(X, y, weights=weights))(weightings))


@jax.jit
def _lstsq(X: Any, y: Any, weightings: Any) -> Any:
    A = jnp.column_stack([X, jnp.ones_like(y)])
    return jax.vmap(lambda root: jnp.linalg.lstsq(A * root[:, None], y * root)[0])(jnp.sqrt(weightings))


def run(size: float) -> None:
    generator, zeros = np.random.default_rng(0), (np.zeros(8), np.zeros(()))
    Z, y = z_scores(20_000 * size, 8)
    _race("the course's cost", course, (zeros, Z, y), stable_rates(Z, y, 64), STEPS, 500)
    _race("logistic", logistic, (zeros, Z, 1.0 * (y > y.mean())), np.geomspace(1e-3, 1, 32), 200, None)
    Z, y = z_scores(2000 * size, 8)
    start = {
        "w": generator.normal(size=(8, 32)) / 3,
        "b": np.zeros(32),
        "out": (generator.normal(size=32) / 6, np.zeros(())),
    }
    _race("a network of 32 units", network, (start, Z, np.sin(y)), np.geomspace(1e-3, 0.1, 32), 200, 2)

    X, y = table(2000 * size, 10)
    weightings = generator.poisson(1, (1000, len(y))).astype(float)
    race(
        f"`vmap(solve)`, 1000 weightings of {shape(X)}",
        lambda: np.asarray(_ours(X, y, weightings)),
        Peer("`vmap` of `jnp.linalg.lstsq`", lambda: np.asarray(_lstsq(X, y, weightings)), 10, agrees=close),
    )
