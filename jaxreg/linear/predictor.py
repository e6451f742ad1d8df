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
from jaxreg.runtime.errors import InputError


class Predictor(NamedTuple):
    """y = level + (terms − origin)·slopes. The basis's range is that of the training rows."""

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


class Uncertainty(NamedTuple):
    """The slopes' covariance is sigma²/weight · factor·factorᵀ, with independent noise of one variance."""

    factor: np.ndarray
    offset: np.ndarray
    """The terms' mean, from the predictor's origin."""
    sigma: float
    weight: float
    freedom: float
    intercept: bool

    def of_mean(self, terms: np.ndarray) -> np.ndarray:
        """The standard error of the fitted value at each row of terms, measured from the origin."""
        leverage = np.sum(((terms - self.offset) @ self.factor) ** 2, axis=-1) + self.intercept
        return self.sigma * np.sqrt(leverage / self.weight)

    def quantile(self, level: float) -> float:
        return float(stdtrit(self.freedom, 0.5 + level / 2))
