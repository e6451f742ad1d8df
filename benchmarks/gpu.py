"""Data already on the default device, float64. Without a GPU it rehearses, on far fewer rows."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxreg
from benchmarks import peers
from benchmarks.race import Peer, close, race, row, seconds, shape, table, timed
from benchmarks.sweeps import STEPS, same_start, stable_rates

DELTA = 1.345
ON_GPU = jax.default_backend() == "gpu"


def _on_device(rows: float, columns: int) -> tuple[Any, Any]:
    keys = jax.random.split(jax.random.key(0), 3)
    X = jax.random.normal(keys[0], (int(rows), columns))
    y = 5 + X @ jax.random.normal(keys[1], (columns,)) + jax.random.normal(keys[2], (int(rows),))
    return jax.block_until_ready((X * jnp.geomspace(0.1, 100, columns) + 1, y))


@jax.jit
def _jax_on_gram(X: Any, y: Any, rates: Any) -> Any:
    hessian, right, y_square = peers.normal_equations(jnp, X, y)

    def step(carry: Any, _: None) -> Any:
        theta = carry[0] - rates * carry[1]
        gradient = hessian @ theta - right
        return (theta, gradient), jnp.sum(theta * (gradient - right), axis=0)

    zeros = 0 * right * rates
    return 0.5 * (jax.lax.scan(step, (zeros, zeros - right), length=STEPS, unroll=8)[1].T + y_square)


def _huber_by_hand(xp: Any, X: Any, y: Any, rates: Any, steps: int) -> Any:
    centred = X - X.mean(0)
    Z = xp.hstack([centred / xp.sqrt((centred**2).mean(0)), xp.ones_like(y)[:, None]])
    theta, history = 0 * Z[0][:, None] * rates, []
    for _ in range(steps + 1):
        residual = Z @ theta - y[:, None]
        slope = xp.clip(residual, -DELTA, DELTA)
        history.append((slope * (residual - 0.5 * slope)).mean(0))
        theta = theta - rates / len(y) * (Z.T @ slope)
    return xp.stack(history[1:]).T


def _other_libraries(work: Callable[..., Any], how: str, *arrays: Any) -> list[Peer]:
    """PyTorch and CuPy, where installed, on the same memory."""
    found = []
    for name, module in (("PyTorch", "torch"), ("CuPy", "cupy")):
        try:
            xp = importlib.import_module(module)
        except ImportError:
            print(f"({name} is not installed)")
            continue
        shared = [xp.from_dlpack(jnp.asarray(array)) for array in arrays]

        def run(xp: Any = xp, shared: list[Any] = shared) -> np.ndarray:
            result = work(xp, *shared)
            return result.cpu().numpy() if hasattr(result, "cpu") else result.get()

        found.append(Peer(f"{name}, {how}", run, 2))
    return found


def _squared(rows: float) -> None:
    X, y = _on_device(rows, 64)
    rates = stable_rates(X, y, 4096)
    part = rates[:64]  # plain JAX holds rows × rates residuals, so it gets few rates and few steps
    race(
        f"squared, {shape(X)}, 4096 rates × {STEPS} steps (target: 25 ms at 10,000,000 rows on an H100)",
        lambda: jaxreg.sweep(X, y, alpha=rates, steps=STEPS).history,
        Peer("plain JAX", lambda: peers.plain_jax(X, y, part, 10), 2, 64 * STEPS / 10, same_start),
        Peer("hand-tuned JAX", lambda: peers.hand_tuned(jnp, X, y, rates, STEPS), 2),
        Peer("JAX, Gram matrix", lambda: np.asarray(_jax_on_gram(X, y, rates)), 2),
        *_other_libraries(functools.partial(peers.on_gram, steps=STEPS), "Gram matrix", X, y, rates),
    )
    row(
        "floor: one read of the data", "", seconds(timed(lambda: X.sum().block_until_ready()).warm), *[""] * 4
    )


def _huber(rows: float, steps: int = 50) -> None:
    X, y = _on_device(rows, 64)
    rates = stable_rates(X, y, 256)
    race(
        f"Huber, {shape(X)}, 256 rates × {steps} steps",
        lambda: jaxreg.sweep(X, y, loss="huber", delta=DELTA, alpha=rates, steps=steps).history,
        Peer("plain JAX", lambda: peers.plain_jax(X, y, rates, steps, DELTA), 2),
        *_other_libraries(functools.partial(_huber_by_hand, steps=steps), "by hand", X, y, rates),
    )


def run(size: float) -> None:
    size *= 1 if ON_GPU else 1e-3
    _squared(10_000_000 * size)
    _huber(1_000_000 * size)
    X, y = table(100, 4)
    peer = Peer(
        "the same with `devices='cpu'`", lambda: jaxreg.sweep(X, y, devices="cpu").history[0], agrees=close
    )
    race("a small sweep, 100 × 4", lambda: jaxreg.sweep(X, y).history[0], peer)
