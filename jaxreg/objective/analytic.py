"""Gradients derived by hand, in NumPy. Nothing is fitted with them: they exist to check `jax.grad`."""

from collections.abc import Callable

import numpy as np

SLOPES: dict[str, Callable[[np.ndarray, np.ndarray, float], np.ndarray]] = {
    "squared": lambda prediction, y, _: prediction - y,
    "huber": lambda prediction, y, delta: np.clip(prediction - y, -delta, delta),
    "log_cosh": lambda prediction, y, delta: delta * np.tanh((prediction - y) / delta),
    "logistic": lambda prediction, y, _: 0.5 * np.tanh(0.5 * prediction) + (0.5 - y),
    "poisson": lambda prediction, y, _: np.exp(prediction) - y,
    "quantile": lambda prediction, y, quantile: np.heaviside(prediction - y, 0.5) - quantile,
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
    quantile: float = 0.5,
    l2: float = 0.0,
    l1: float = 0.0,
    weights: np.ndarray | None = None,
) -> tuple[np.ndarray, float]:
    """dJ/dw = (1/m) Σ slope·x + l2·w + l1·sign(w) and dJ/db = (1/m) Σ slope."""
    weights = np.ones(len(y)) if weights is None else weights
    slope = weights * SLOPES[loss](X @ w + b, y, quantile if loss == "quantile" else delta) / weights.sum()
    return slope @ X + l2 * w + l1 * np.sign(w), slope.sum()
