"""Learning-rate sweeps: raw NumPy arrays in, histories out, z-scoring included, float64, 1000 steps."""

import numpy as np

import jaxreg
from benchmarks import peers
from benchmarks.race import Peer, close, race, shape, table

STEPS = 1000


def same_start(ours: np.ndarray, theirs: np.ndarray) -> None:
    """A slow peer has run only the first rates and steps."""
    close(ours[: len(theirs), : theirs.shape[1]], theirs)


def stable_rates(X: np.ndarray, y: np.ndarray, count: int) -> np.ndarray:
    return np.geomspace(1e-3, 0.9, count) * jaxreg.diagnose(X, y).alpha_max


def _race(rows: float, columns: int, count: int, plain_steps: int, target: float = 1.2) -> None:
    X, y = table(rows, columns)
    rates = stable_rates(X, y, count)
    race(
        f"`sweep`, {shape(X)}, {count} rates",
        lambda: jaxreg.sweep(X, y, alpha=rates, steps=STEPS).history,
        Peer("hand-tuned JAX", lambda: peers.hand_tuned(np, X, y, rates, STEPS), target),
        Peer(
            "plain JAX",
            lambda: peers.plain_jax(X, y, rates, plain_steps),
            None,
            STEPS / plain_steps,
            same_start,
        ),
    )


def run(size: float) -> None:
    _race(442 * size, 10, 12, plain_steps=STEPS, target=0.7)
    _race(100 * size, 4, 1024, plain_steps=STEPS)
    _race(20_000 * size, 8, 64, plain_steps=200)
    _race(200_000 * size, 64, 256, plain_steps=20)
