"""The numbers that a model predicts with, and those that say how far to trust it."""

__lazy_modules__ = ["scipy.special"]

import copy
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from jaxreg.design.basis import Basis
from jaxreg.design.host_rows import in_blocks
from jaxreg.design.terms import NUMBER
from jaxreg.linear.tails import f_tail
from jaxreg.runtime.errors import InputError


class Predictor(NamedTuple):
    """The linear predictor, level + (terms − origin)·slopes. The basis's range is the training rows'."""

    basis: Basis
    origin: np.ndarray
    slopes: np.ndarray
    level: float
    blind: np.ndarray | None = None
    """A row is determined where blind[0] + (terms − origin)·blind[1:] is all zero."""

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """NaN for a combination of categories that the fit cannot determine."""
        if not isinstance(X, np.ndarray):
            return np.asarray(self._of_block(X))
        if self.basis.degree == 1 and X.dtype == np.float64 and self.blind is None and self._near_zero:
            prediction = X @ self.slopes
            prediction += self.level - self.origin @ self.slopes
            return prediction
        prediction = np.empty(len(X))

        def fill(blocks: Iterator[slice]) -> None:
            for rows in blocks:
                prediction[rows] = self._of_block(X[rows])

        in_blocks(len(X), len(self.slopes), fill)
        return prediction

    def traced(self, X: np.ndarray) -> np.ndarray:
        """On copies: JAX would hold the model's own arrays in the precision that it first saw them in."""
        low, high = self.basis[:2]
        if X.dtype != np.float64 and ((low < high) & (abs(low) > 1e4 * (high - low))).any():
            raise InputError(
                "a column lies too far from zero for float32 to tell its values apart; enable x64"
            )
        return copy.deepcopy(self)._of_block(X)

    def _of_block(self, X: np.ndarray) -> np.ndarray:
        terms = self.basis.terms(X) - self.origin
        prediction = terms @ self.slopes + self.level
        if self.blind is not None:  # only tables have categories, so these are NumPy's arrays
            unseen = (
                (np.array(self.basis.groups) != NUMBER)
                & (self.basis.low == self.basis.high)
                & (self.basis.low != X)
            )
            prediction[
                unseen.any(axis=1) | (np.abs(self.blind[0] + terms @ self.blind[1:]) > 1e-6).any(axis=1)
            ] = np.nan
        return prediction

    @property
    def _near_zero(self) -> bool:
        """Whether skipping the subtraction of the origin costs under three digits."""
        return bool(
            np.abs(self.slopes) @ (np.abs(self.origin) - 1e3 * (self.basis.high - self.basis.low)) <= 0
        )

    def outside(self, X: np.ndarray) -> np.ndarray:
        return ((self.basis.low > X) | (self.basis.high < X)).any(axis=1)


CLASSICAL, SANDWICH, CLUSTERED = "classical", "sandwich", "clusters"
COVARIANCES = (CLASSICAL, "hc3", "hac")
"""Those that can be asked for."""


class Uncertainty(NamedTuple):
    """The slopes' covariance is sigma²/weight · factor·factorᵀ."""

    factor: np.ndarray
    offset: np.ndarray
    """The terms' mean, from the predictor's origin."""
    sigma: float
    weight: float
    freedom: float
    """Infinity for the normal distribution."""
    intercept: bool
    kind: str = CLASSICAL
    at_mean: np.ndarray | None = None
    """A row of the factor for the fit at the terms' mean. None if its error is independent, and sigma's."""
    noise: float | None = None
    """The standard deviation of a new observation, if it has just one."""
    asked: bool = False

    def of_mean(self, terms: np.ndarray) -> np.ndarray:
        """The standard error of the linear predictor at each row of terms, measured from the origin."""
        rows = (terms - self.offset) @ self.factor
        rows, alone = (rows, self.intercept) if self.at_mean is None else (rows + self.at_mean, 0)
        return self.sigma * np.sqrt((np.sum(rows**2, axis=-1) + alone) / self.weight)

    def quantile(self, level: float) -> float:
        return float(stdtrit(self.freedom, 0.5 + level / 2))

    def pvalue(self, ratio: np.ndarray) -> np.ndarray:
        """Two-sided, for an estimate over its standard error."""
        return f_tail(ratio**2, 1, self.freedom)
