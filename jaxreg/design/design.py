"""The design matrix that the optimizer sees, as column operations on the moments."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxreg.design.basis import Basis, Index
from jaxreg.design.moments import Moments
from jaxreg.design.scaling import SCALERS
from jaxreg.runtime.errors import InputError
from jaxreg.runtime.linalg import EPS, column_norms

_ROUNDING = 16 * EPS  # also covers numbers that were saved with 15 digits


class Scaling(NamedTuple):
    """From columns to the scaled terms of one training set, for NumPy or JAX arrays."""

    basis: Basis
    powers: bool
    intercept: bool
    shift: np.ndarray
    multiplier: np.ndarray

    def __call__(self, X: np.ndarray) -> np.ndarray:
        scaled = self.basis.terms(X, self.powers) - self.shift
        scaled *= self.multiplier
        return scaled


class Design(NamedTuple):
    """Scaled columns for each of several training sets, along the first axis of every array.

    Two kinds of coefficient appear. *Coef* multiplies the scaled columns. *Slopes* multiply the terms of
    `moments.basis`, which is how a model predicts. Lower degrees use the leading columns of each array.
    """

    moments: Moments
    """Centred with an intercept; about zero without."""
    intercept: bool
    factor: np.ndarray
    """The triangular factor of [scaled columns, y]."""
    mean: np.ndarray
    """Of the scaled columns, as far as the intercept can absorb it."""
    shift: np.ndarray
    divisor: np.ndarray
    noise: np.ndarray
    """How far rounding may have moved each scaled column."""
    inert: np.ndarray
    """Columns that can add nothing: constants beside an intercept, or zeros. Their coefficients stay 0."""
    y_spread: np.ndarray
    mean_response: np.ndarray
    """The mean of y. With a link, `y_mean` is 0 instead, since it has not the units of a prediction."""
    to_powers: np.ndarray | None = None
    orthogonal: "Design | None" = None
    """Beside plain powers, the same model in the well-conditioned basis."""

    @property
    def y_mean(self) -> np.ndarray:
        return self.moments.mean[:, -1]

    @property
    def y_size(self) -> np.ndarray:
        """The root mean square of y."""
        return np.hypot(np.linalg.norm(self.factor[..., -1], axis=1), self.y_mean)

    def take(self, index: Index) -> "Design":
        def part(field: object) -> object:
            if isinstance(field, Moments | Design):
                return field.take(index)
            return field[index] if isinstance(field, np.ndarray) else field

        return Design._make(map(part, self))

    def free(self, width: int) -> np.ndarray:
        """Which entries of θ = (intercept, coefficients) can move: (sets, 1 + width)."""
        free = np.empty((len(self.inert), 1 + width), bool)
        free[:, 0], free[:, 1:] = self.intercept, ~self.inert[:, :width]
        return free

    def scaling(self, index: int) -> Scaling:
        basis, multiplier = self.moments.basis.take(index), ~self.inert[index] / self.divisor[index]
        return Scaling(basis, self.to_powers is not None, self.intercept, self.shift[index], multiplier)

    def centred_terms(self, X: np.ndarray) -> np.ndarray:
        """The first set's scaled terms about their mean, subtracted in two parts to lose no digit."""
        scaling = self.scaling(0)
        centred = scaling.basis.terms(X) - self.moments.origin[0, :-1] - self.moments.offset[0, :-1]
        return (centred if self.to_powers is None else centred @ self.to_powers[0, 1:]) * scaling.multiplier

    def slopes(self, coef: np.ndarray) -> np.ndarray:
        """Both have the shape (sets, runs, terms)."""
        unscaled = coef / self.divisor[:, None]
        return unscaled if self.to_powers is None else unscaled @ self.to_powers[:, 1:].mT

    def coef(self, slopes: np.ndarray) -> np.ndarray:
        unscaled = slopes if self.to_powers is None else slopes @ self.moments.basis.from_powers()[:, 1:].mT
        return unscaled * self.divisor[:, None]

    def level(self, theta: np.ndarray) -> np.ndarray:
        """How far the mean prediction lies above the mean of y: (sets, runs)."""
        return theta[..., 0] - self.y_mean[:, None] + np.matvec(theta[..., 1:], self.mean)


TermExtremes = Callable[[Basis, bool], np.ndarray]
"""Given the bases and whether to use plain powers, each set's lowest and highest terms: (2, sets, terms)."""


def make_design(
    moments: Moments, scale: str, powers: bool, intercept: bool, extremes: TermExtremes, linked: bool = False
) -> Design:
    response = moments.mean[:, -1]
    if linked:
        terms = np.arange(moments.origin.shape[1]) < moments.basis.width
        moments = moments._replace(origin=moments.origin * terms, offset=moments.offset * terms)
    basis, scaler = moments.basis, SCALERS[scale]
    fitted = moments if intercept else moments.about_zero()
    mean, covariance, factor = moments.mean[:, :-1], moments.factor[..., :-1], fitted.factor.copy()
    magnitude = basis.magnitudes() if basis.degree > 1 else None
    to_powers = orthogonal = None
    if powers and magnitude is not None:
        to_powers, orthogonal = basis.to_powers(), make_design(moments, "zscore", False, intercept, extremes)
        mean = to_powers[:, 0] + (mean[:, None] @ to_powers[:, 1:])[:, 0]
        covariance, factor[..., :-1] = covariance @ to_powers[:, 1:], factor[..., :-1] @ to_powers[:, 1:]
        magnitude = (magnitude[:, None] @ abs(to_powers[:, 1:]))[:, 0]
    sigma = column_norms(covariance)
    if not np.isfinite(sigma).all():
        raise InputError(f"plain powers up to degree {basis.degree} overflow; use the orthogonal basis")
    noise = _ROUNDING * (np.hypot(mean, sigma) if magnitude is None else magnitude)

    constant = sigma <= noise
    inert = constant if intercept else constant & (abs(mean) <= noise)
    inert = inert | basis.involving(inert[:, : basis.low.shape[1]])
    low, high = extremes(basis, powers) if scaler.needs_range and basis.degree > 1 else basis[:2]
    divisor = scaler.divisor(sigma, low, high)
    # A constant column has no spread to divide by.
    divisor = np.where(inert | (constant & scaler.centres), 1, divisor)
    shift = mean if intercept and scaler.centres else np.zeros_like(mean)
    multiplier = ~inert / divisor
    factor[..., :-1] *= multiplier[:, None]

    y_sigma, y_size = column_norms(moments.factor[..., -1:])[:, 0], abs(moments.mean[:, -1])
    # Distances from the optimum are measured against this, so it must stay above y's own rounding.
    y_spread = np.where(y_sigma > 0, np.maximum(y_sigma, 1e-7 * y_size), y_size)
    scaled_mean = (mean - shift) * multiplier * intercept
    return Design(
        fitted,
        intercept,
        factor,
        scaled_mean,
        shift,
        divisor,
        noise / divisor,
        inert,
        y_spread,
        response,
        to_powers,
        orthogonal,
    )


def squared_errors(rows: Moments, fitted: Moments, slopes: np.ndarray, level: np.ndarray) -> np.ndarray:
    """The mean squared error, on each set of `rows`, of models fitted to the same set of `fitted`.

    `level` and the result have the shape (sets, ...), and `slopes` has one more axis, of terms.
    """
    rows = rows.in_basis(fitted.basis)
    gap = (rows.origin - fitted.origin) + (rows.offset - fitted.offset)
    spread = np.concatenate([rows.factor, gap[:, None]], axis=1)
    residuals = spread[..., :-1] @ slopes.reshape(rows.sets, -1, slopes.shape[-1]).mT - spread[..., -1:]
    residuals[:, -1] += level.reshape(rows.sets, -1)
    return (column_norms(residuals) ** 2).reshape(level.shape)
