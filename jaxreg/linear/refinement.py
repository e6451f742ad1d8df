"""Polishes a least-squares solution on the rows themselves, in extended precision.

Turning Chebyshev slopes into plain powers cancels digits, and so does an intercept far from the data.
Small problems get those digits back. The gradient is written out, because JAX has no such precision.
"""

from typing import NamedTuple

import numpy as np

from jaxreg.design.basis import Basis
from jaxreg.design.batch import Batch
from jaxreg.design.design import Design
from jaxreg.runtime.extended import NATIVE, extended
from jaxreg.runtime.linalg import EPS, column_norms

AFFORDABLE_VALUES = 30_000 if NATIVE else 1_000


class Refined(NamedTuple):
    slopes: np.ndarray
    constant: float
    cost: float


def could_gain(design: Design, slopes: np.ndarray, inverse: np.ndarray, intercept: float) -> bool:
    """At degree 1: whether rounding may have reached some coefficient's twelfth digit."""
    moments = design.moments
    sizes = abs(moments.mean[0]) + column_norms(moments.factor[0])
    errors = column_norms(inverse.T)
    magnified = sizes[:-1] @ errors
    blur = 1e12 * EPS * (sizes[-1] + sizes[:-1] @ abs(slopes) + magnified * abs(moments.factor[0, -1, -1]))
    return bool(
        (blur * errors > abs(slopes)).any() or (design.intercept and blur * magnified > abs(intercept))
    )


def refine(rows: Batch, basis: Basis, slopes: np.ndarray, inverse: np.ndarray, intercept: bool) -> Refined:
    """Two Newton steps. `inverse @ inverse.T` inverts the Hessian in the slopes."""
    terms, y = basis.terms(extended(rows.X)), extended(rows.y)
    shares = extended(np.ones(len(y)) if rows.weights is None else rows.weights)
    shares /= shares.sum()
    if intercept:
        centre, level = shares @ terms, shares @ y
        terms, y = terms - centre, y - level
    slopes = extended(slopes)
    for _ in range(2):
        slopes += inverse @ ((shares * (y - terms @ slopes)) @ terms @ inverse)
    constant = level - centre @ slopes if intercept else 0.0
    residuals = y - terms @ slopes
    return Refined(slopes, constant, float(0.5 * shares @ (residuals * residuals)))
