"""Inverse links: from the linear predictor to the mean of y. A saved model holds one by name."""

__lazy_modules__ = ["jaxreg.runtime.placement"]

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxreg.runtime.placement import precision


class Mean(NamedTuple):
    of: Callable[[np.ndarray], np.ndarray]
    """For NumPy or JAX arrays."""
    link: Callable[[float], float]
    units: str = ""
    """Of the linear predictor, with a place for the target's name."""


def _softplus(linear: np.ndarray) -> np.ndarray:
    return linear.__array_namespace__().logaddexp(linear, 0)


def exp(linear: np.ndarray) -> np.ndarray:
    return linear.__array_namespace__().exp(linear)


def sigmoid(linear: np.ndarray) -> np.ndarray:
    xp = linear.__array_namespace__()
    odds = xp.exp(xp.where(linear > 0, -linear, linear))
    return xp.where(linear > 0, 1, odds) / (1 + odds)


IDENTITY, CUSTOM = "identity", "custom"
MEANS = {
    IDENTITY: Mean(lambda linear: linear, float, "{}"),
    "exp": Mean(exp, np.log, "log {}"),
    "sigmoid": Mean(sigmoid, lambda mean: np.log(mean / (1 - mean)), "log-odds of {}"),
    "softplus": Mean(_softplus, lambda mean: mean + np.log(-np.expm1(-mean)), "inverse softplus of {}"),
}


def name_of_mean(function: Callable[[np.ndarray], np.ndarray] | None) -> str:
    """The known mean that a function equals wherever exp stays finite, or `CUSTOM`."""
    if function is None:
        return IDENTITY
    for name, mean in MEANS.items():
        if function is mean.of:
            return name
    probes = np.outer([-1, 1], np.geomspace(1e-6, 700, 500)).ravel()
    with precision(), np.errstate(all="ignore"):
        values = np.asarray(function(probes), float)
    same = (name for name, mean in MEANS.items() if np.allclose(values, mean.of(probes), 1e-12, 0))
    return next(same, CUSTOM)


def mean_of(name: str, own: Callable[[np.ndarray], np.ndarray] | None, linear: np.ndarray) -> np.ndarray:
    """A known mean by its name, or else a user's own."""
    if name in MEANS:
        return MEANS[name].of(linear)
    assert own is not None
    if not isinstance(linear, np.ndarray):
        return own(linear)
    with precision():
        return np.array(own(linear), float)
