"""Losses: each maps predictions and targets to one loss a row."""

from __future__ import annotations

__lazy_modules__ = ["jax", "jax.numpy", "jax.typing", "scipy.special"]

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Literal

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike
from scipy.special import gammaln, xlogy

from jaxreg.objective import means
from jaxreg.runtime.errors import InputError, unknown
from jaxreg.runtime.text import name_of


@dataclass(frozen=True)
class Loss:
    """A loss and what goes with it. Only `value` is needed; give `mean` if the model has a link."""

    value: Callable[..., Array]
    """(prediction, y) -> one loss a row, where the prediction is the linear predictor."""
    mean: Callable[[np.ndarray], np.ndarray] | None = None
    """From the linear predictor to the mean of y, such as `jnp.exp`."""
    _: KW_ONLY
    name: str = ""
    start: Callable[[float], float] | None = None
    """From the mean of y to a linear predictor to start from. Known means need none."""
    bend: float | None = None
    """A bound on the second derivative. Without one, the loss may have kinks or a limited domain."""
    accepts: Callable[[np.ndarray], np.ndarray] | None = None
    wants: str = ""
    """Which values of y are usable, and the same in words."""
    likelihood: bool = False
    """It is minus the log-likelihood, up to a constant, so its Hessian gives the standard errors."""

    saturated: Callable[[np.ndarray], np.ndarray] | None = None
    """If it is half the deviance: minus the log-likelihood of a perfect prediction."""
    setting: Literal["delta", "quantile"] | None = None
    """The option that `value` takes as a third argument."""
    pure_default: float | None = None
    """That option's default in the pure functions, if it is not taken from the data."""
    rounded: Callable[..., Array] | None = None
    """`value`, with its kink rounded off over a width that is given last."""
    of_residual: bool = False
    """It depends on prediction − y alone."""
    quadratic: bool = False
    """It is ½(prediction − y)², for which a summary can stand in for the rows."""
    binary: bool = False
    """y is one of two classes."""

    def __post_init__(self) -> None:
        for name in ("value", "mean", "start", "accepts"):
            if not callable(part := getattr(self, name)) and (part is not None or name == "value"):
                raise InputError(f"a Loss's {name} must be a function, not {type(part).__name__}")
        if not self.name:
            own = name_of(self.value)
            object.__setattr__(self, "name", "custom" if own in LOSSES else own)

    @cached_property
    def built_in(self) -> bool:
        return LOSSES.get(self.name) == self

    @property
    def robust(self) -> bool:
        """It turns from squared to linear at a residual of delta."""
        return self.setting == "delta"

    @cached_property
    def mean_name(self) -> str:
        return means.name_of_mean(self.mean)

    def level_for(self, mean: float) -> float:
        """The constant linear predictor that gives this mean, or 0 if none is known."""
        known = means.MEANS.get(self.mean_name)
        link = self.start or (known and known.link)
        level = float(link(np.float64(mean))) if link else 0.0
        return level if np.isfinite(level) else 0.0

    def __call__(
        self, prediction: Array, y: Array, setting: ArrayLike | None = None, width: ArrayLike | None = None
    ) -> Array:
        if width is not None and self.rounded:
            losses = self.rounded(prediction, y, setting, width)
        else:
            losses = self.value(prediction, y, setting) if self.setting else self.value(prediction, y)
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


def logistic(prediction: Array, y: Array) -> Array:
    """log(1 + eᵖ) − y·p, without overflow. Unlike `abs`, the branches keep every derivative right at 0."""
    above = prediction > 0
    return (above - y) * prediction + jnp.log1p(jnp.exp(jnp.where(above, -prediction, prediction)))


def poisson(prediction: Array, y: Array) -> Array:
    """Half the deviance, eᵖ − y − y·(p − log y), without cancellation for large counts."""
    seen = y > 0
    gap = jnp.where(seen, prediction - jnp.log(jnp.where(seen, y, 1)), 0)
    alone = jnp.where(seen, 0, prediction)
    return jnp.where(seen, y * (jnp.expm1(gap) - gap), jnp.exp(alone) - y * alone)


def pinball(prediction: Array, y: Array, quantile: Array) -> Array:
    """q·|r| below y, and (1 − q)·|r| above."""
    residual = prediction - y
    return residual * (0.5 * jnp.sign(residual) + 0.5 - quantile)


def _rounded_pinball(prediction: Array, y: Array, quantile: Array, width: Array) -> Array:
    """The linear program's logarithmic barrier, with its slack variables eliminated."""
    residual = (prediction - y) / width
    size = jnp.sqrt(1 + residual * residual)
    return width * (0.5 * (size - jnp.log1p(size)) + (0.5 - quantile) * residual)


def _poisson_saturated(y: np.ndarray) -> np.ndarray:
    if (top := y.max()) < len(y) / 4 and ((counts := y.astype(int)) == y).all():
        return _poisson_saturated(np.arange(top + 1))[counts]
    return np.where(y < 1e6, gammaln(y + 1) - xlogy(y, y) + y, 0.5 * np.log(2 * np.pi * y.clip(min=1)))


SQUARED = Loss(squared, name="squared", bend=1, of_residual=True, quadratic=True)
HUBER = Loss(huber, name="huber", bend=1, setting="delta", of_residual=True)
_BUILT_IN = (
    SQUARED,
    HUBER,
    Loss(log_cosh, name="log_cosh", bend=1, setting="delta", pure_default=1.0, of_residual=True),
    Loss(
        logistic,
        means.sigmoid,
        name="logistic",
        bend=0.25,
        accepts=lambda y: (y == 0) | (y == 1),
        wants="0 or 1, true or false, or two words",
        likelihood=True,
        saturated=np.zeros_like,
        binary=True,
    ),
    Loss(
        poisson,
        means.exp,
        name="poisson",
        accepts=lambda y: y >= 0,
        wants="counts of 0 or more",
        likelihood=True,
        saturated=_poisson_saturated,
    ),
    Loss(
        pinball,
        name="quantile",
        setting="quantile",
        pure_default=0.5,
        rounded=_rounded_pinball,
        of_residual=True,
    ),
)
LOSSES = {loss.name: loss for loss in _BUILT_IN}


def loss_for(choice: object) -> Loss:
    if isinstance(choice, Loss):
        if choice.name in LOSSES and not choice.built_in:
            return replace(choice, name=f"custom {choice.name}")  # a saved model finds its loss by name
        return replace(choice, mean=None) if choice.mean and choice.mean_name == means.IDENTITY else choice
    if callable(choice):
        return Loss(choice)
    if not isinstance(choice, str) or choice not in LOSSES:
        raise unknown("loss", choice, LOSSES)
    return LOSSES[choice]


def _lost(prediction: Array, y: Array) -> Array:
    raise InputError("a file cannot hold a loss of your own; give it with jaxreg.load(path, loss=...)")


def lost_loss(name: str, mean: str) -> Loss:
    """Stands in for a user's loss in what was saved."""
    known = means.MEANS.get(mean)
    return Loss(_lost, known.of if known and mean != means.IDENTITY else None, name=name)


def is_lost(loss: Loss) -> bool:
    return loss.value is _lost
