"""How well predictions match new rows."""

__lazy_modules__ = ["jax", "jax.numpy", "jaxreg.runtime.placement"]

import jax.numpy as jnp
import numpy as np

from jaxreg.data.columns import Column, Data, Encoding, as_table
from jaxreg.data.columns.observed import observed
from jaxreg.data.columns.outcomes import as_classes
from jaxreg.data.sources import as_numbers
from jaxreg.objective.losses import Loss
from jaxreg.runtime.errors import InputError
from jaxreg.runtime.placement import on_host

type Score = dict[str, float | int | None]


def values_of(
    name: str, X: Data, column: Column, encoding: Encoding, classes: tuple[str, ...] = ()
) -> np.ndarray:
    """A value for each row, NaN where it is missing: those given, or the column or expression named."""
    if not isinstance(column, str):
        values = np.asarray(as_numbers(name, as_classes(column, classes)[0] if classes else column), float)
        if values.shape[1:] not in ((), (1,)):
            raise InputError(f"{name} must hold one number a row; got the shape {values.shape}")
        return values.reshape(-1)
    if (table := as_table(X)) is None:
        raise InputError(f"{name} is missing; only a data frame or a table holds its own")
    return observed(encoding, table, column, classes)


def score_of(
    loss: Loss | None,
    setting: float | None,
    linear: np.ndarray,
    mean: np.ndarray,
    y: np.ndarray,
    shares: np.ndarray,
) -> Score:
    """`loss` is None for a user's loss that a saved model has lost."""
    errors = mean - y
    mse, variance = float(shares @ errors**2), float(shares @ (y - shares @ y) ** 2)
    if loss is None or loss.quadratic:
        value = None if loss is None else 0.5 * mse
    else:
        with on_host():
            value = float(shares @ np.asarray(loss(jnp.asarray(linear), jnp.asarray(y), setting)))
    if loss is not None and loss.binary:
        accuracy = float(shares @ ((linear > 0) == y))
        return {"loss": value, "accuracy": accuracy, "auc": _auc(linear, y, shares), "brier": mse}
    score: Score = {"loss": value, "rmse": mse**0.5, "mae": float(shares @ abs(errors))}
    if loss is not None and loss.setting == "quantile":
        return score | {"coverage": float(shares @ (errors >= 0))}
    return score | {"r2": 1 - mse / variance if variance > 0 else None}


def _auc(linear: np.ndarray, y: np.ndarray, shares: np.ndarray) -> float | None:
    """The chance that a row of class 1 is ranked above one of class 0. A tie counts half."""
    _, ranks = np.unique(linear, return_inverse=True)
    zeros, ones = np.bincount(ranks, shares * (1 - y)), np.bincount(ranks, shares * y)
    pairs = zeros.sum() * ones.sum()
    return float(ones @ (zeros.cumsum() - 0.5 * zeros) / pairs) if pairs else None
