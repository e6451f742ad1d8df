"""Gradients derived by hand, in NumPy. Nothing is fitted with them: they exist to check `jax.grad`."""

from collections.abc import Callable

import numpy as np

SLOPES: dict[str, Callable[[np.ndarray, float], np.ndarray]] = {
    "squared": lambda residual, delta: residual,
    "huber": lambda residual, delta: np.clip(residual, -delta, delta),
    "log_cosh": lambda residual, delta: delta * np.tanh(residual / delta),
}
"""The derivative of each built-in loss with respect to the prediction."""


def analytic_gradient(
    w: np.ndarray,
    b: float,
    X: np.ndarray,
    y: np.ndarray,
    *,
    loss: str = "squared",
    delta: float = 1.0,
    l2: float = 0.0,
    weights: np.ndarray | None = None,
) -> tuple[np.ndarray, float]:
    """dJ/dw = (1/m) Σ slope·x + l2·w and dJ/db = (1/m) Σ slope."""
    weights = np.ones(len(y)) if weights is None else weights
    slope = weights * SLOPES[loss](X @ w + b - y, delta) / weights.sum()
    return slope @ X + l2 * w, slope.sum()
