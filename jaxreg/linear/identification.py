"""Which coefficients the data determine, and how precisely."""

from typing import NamedTuple

import numpy as np

from jaxreg.design.basis import Basis
from jaxreg.design.design import Design
from jaxreg.linear.direct import Conditioning
from jaxreg.linear.predictor import Uncertainty
from jaxreg.runtime.errors import listing
from jaxreg.runtime.linalg import column_norms, with_rows


class Redundancy(NamedTuple):
    """Marks on the terms, as plain powers."""

    constant: np.ndarray
    """A constant column, or a product with one."""
    collinear: np.ndarray
    intercept: bool = False
    """Whether the intercept is among the collinear."""


def redundancy(
    design: Design, basis: Basis, conditioning: Conditioning | None, of_intercept: bool
) -> Redundancy:
    """`conditioning` is in the slopes, and None under a penalty, which determines every coefficient.

    At degree 1, only the intercept's mark takes a factorisation, so it is left unset unless `of_intercept`.
    """
    design, width = design.orthogonal or design, basis.width
    inert = design.inert[0, :width]
    constant = basis.involving(inert[: len(basis.low)])
    if conditioning is None:
        return Redundancy(constant, np.zeros(width, bool))
    if (basis.degree == 1 and not of_intercept) or not (conditioning.collinear | (inert & ~constant)).any():
        return Redundancy(constant, conditioning.collinear)
    # A plain power's coefficient mixes scaled ones. It is determined if that mix lies in the rows' span.
    divisor = design.divisor[0, :width]
    spanning = conditioning.inverse * divisor[:, None]
    span = np.linalg.qr(spanning[:, spanning.any(axis=0)])[0]
    powers = basis.from_powers() if basis.degree > 1 else np.zeros((1, width))
    powers[0] -= design.moments.mean[0, :width]
    mixes = (powers / divisor * ~constant).T
    outside = column_norms(mixes - span @ (span.T @ mixes)) > 1e-7 * np.maximum(
        column_norms(mixes), np.eye(1, len(powers))[0]
    )
    # Beside a far outlier, plain powers are too unequal to show which of them are at fault.
    named = outside[1:] & ~constant if basis.degree > 1 else conditioning.collinear
    return Redundancy(constant, named if named.any() else conditioning.collinear, bool(outside[0]))


def blind_directions(design: Design, basis: Basis) -> np.ndarray | None:
    """Combinations of the categories' terms that are the same in every training row, and so have no slope.

    As `Predictor.blind`: a row where one of them differs has categories that never occurred together.
    """
    moments, which = design.moments, np.flatnonzero(basis.of_categories())
    if not len(which):
        return None
    _, sizes, Vt = np.linalg.svd(with_rows(moments.factor[0][:, which], len(which)), full_matrices=False)
    directions = np.zeros((1 + basis.width, np.count_nonzero(null := sizes < 1e-10)))
    directions[1 + which] = Vt[null].T
    directions[0] = -moments.offset[0, : basis.width] @ directions[1:]
    return directions


def remarks(constant: tuple[str, ...], collinear: tuple[str, ...], rows: int, basis: Basis) -> list[str]:
    notes = [f"constant, so given the coefficient 0: {listing(constant)}"] if constant else []
    if not collinear:
        return notes
    if rows <= basis.width:
        fault = f"{rows:,} rows cannot determine {basis.width:,} terms"
        return [*notes, f"{fault}: the fit is not unique, and this is the minimum-norm one"]
    if basis.degree == 1:
        return [
            *notes,
            f"collinear, so the coefficients are not unique (the predictions are): {listing(collinear)}",
        ]
    return [
        *notes,
        f"collinear to within rounding, so the coefficients are not unique: {listing(collinear)}. "
        "A column has too few different values for this degree, or far outliers that a log would tame",
    ]


def uncertainty_of(
    design: Design, conditioning: Conditioning, mse: float, weight: float
) -> Uncertainty | None:
    """For a least-squares fit at its optimum; None if no rows are left over to measure the noise.

    `weight` counts the observations. The sum of relative weights would let their unit decide the errors.
    """
    moments, width = design.moments, len(conditioning.inverse)
    live = width - np.count_nonzero((design.orthogonal or design).inert[0, :width])
    freedom = weight - min(conditioning.inverse.shape[1], live) - design.intercept
    if freedom <= 1e-9:
        return None
    factor, sigma = np.ascontiguousarray(conditioning.inverse), float(np.sqrt(mse * weight / freedom))
    return Uncertainty(
        factor, moments.offset[0, :width], sigma, weight, float(freedom), design.intercept, noise=sigma
    )


def standard_errors(
    uncertainty: Uncertainty, origin: np.ndarray, basis: Basis, redundant: Redundancy
) -> tuple[np.ndarray, float | None]:
    """Of the plain coefficients, with NaN for those that the data do not determine, and of the intercept."""
    factor, at_zero = uncertainty.factor, np.zeros(len(origin))
    if basis.degree > 1:
        powers = basis.from_powers()
        at_zero, factor = powers[0], powers[1:] @ factor
    stderr = uncertainty.sigma / np.sqrt(uncertainty.weight) * column_norms(factor.T)
    stderr[redundant.constant | redundant.collinear] = np.nan
    if not uncertainty.intercept:
        return stderr, None
    return stderr, np.nan if redundant.intercept else float(uncertainty.of_mean(at_zero - origin))
