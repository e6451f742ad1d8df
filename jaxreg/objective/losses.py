"""Losses: each maps predictions and targets to one loss a row."""

from __future__ import annotations

__lazy_modules__ = ["jax", "jax.numpy", "jax.typing"]

from collections.abc import Callable
from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg.runtime.errors import InputError, unknown
from jaxreg.runtime.text import name_of


@dataclass(frozen=True)
class Loss:
    value: Callable[..., Array]
    """(prediction, y) -> one loss a row. A robust loss takes delta too."""
    name: str
    bend: float | None = None
    """A bound on the second derivative. Without one, the loss may have kinks or a limited domain."""
    robust: bool = False
    """It turns from squared to linear at a residual of delta."""
    pure_delta: float | None = None
    """The default of the pure functions, if it is not taken from the data."""
    quadratic: bool = False
    """It is ½(prediction − y)², for which a summary can stand in for the rows."""

    @property
    def built_in(self) -> bool:
        return LOSSES.get(self.name) == self

    def __call__(self, prediction: Array, y: Array, delta: ArrayLike | None = None) -> Array:
        losses = self.value(prediction, y, delta) if self.robust else self.value(prediction, y)
        if (shape := getattr(losses, "shape", ())) != y.shape:
            raise InputError(
                f"the loss must return one value a row, the shape {y.shape}, but returned {shape}"
            )
        return losses.astype(prediction.dtype)


def squared(prediction: Array, y: Array) -> Array:
    """½r², where r = prediction − y."""
    residual = prediction - y
    return 0.5 * residual * residual


def huber(prediction: Array, y: Array, delta: Array) -> Array:
    """½r² where |r| ≤ δ, and δ(|r| − ½δ) beyond."""
    residual = prediction - y
    clipped = jnp.where(residual > delta, delta, jnp.where(residual < -delta, -delta, residual))
    return clipped * (residual - 0.5 * clipped)


def log_cosh(prediction: Array, y: Array, delta: Array) -> Array:
    """δ²·log cosh(r/δ), without overflow for large r or cancellation for small r."""
    residual = (prediction - y) / delta
    size = jnp.abs(residual)
    small = size < 0.03
    square = jnp.where(small, residual, 0.0) ** 2
    series = square * (1 / 2 - square * (1 / 12 - square * (1 / 45 - square * 17 / 2520)))
    return delta * delta * jnp.where(small, series, size + jnp.log1p(0.5 * jnp.expm1(-2 * size)))


SQUARED = Loss(squared, "squared", bend=1, quadratic=True)
HUBER = Loss(huber, "huber", bend=1, robust=True)
LOSSES = {
    loss.name: loss
    for loss in (SQUARED, HUBER, Loss(log_cosh, "log_cosh", bend=1, robust=True, pure_delta=1.0))
}


def loss_for(choice: object) -> Loss:
    if isinstance(choice, Loss):
        return choice
    if callable(choice):
        return Loss(choice, "custom" if name_of(choice) in LOSSES else name_of(choice))
    if not isinstance(choice, str) or choice not in LOSSES:
        raise unknown("loss", choice, LOSSES)
    return LOSSES[choice]
