"""Finds rows in time order, on which shuffled folds would let each row be predicted from its neighbours."""

from collections.abc import Iterator

import numpy as np

from jaxreg.design.batch import Batch
from jaxreg.design.design import make_design
from jaxreg.design.folds import select
from jaxreg.linear.direct import solve
from jaxreg.runtime.linalg import EPS
from jaxreg.runtime.threads import blas_for
from jaxreg.selection.training import Training

_STRETCHES, _STRETCH_ROWS = 4, 512
_STRONG, _SIGNIFICANT = 0.4, 3


def serial_correlation(training: Training) -> float | None:
    """Between neighbouring residuals of the richest least-squares fit, if it is strong."""
    moments, intercept = training.sets.take([0]), training.settings.intercept
    with blas_for(moments.basis.width):
        design = make_design(moments, "zscore", False, intercept, lambda *_: moments.mean)
        coef = solve(design, training.settings.l2.min(keepdims=True), [moments.basis.width]).coef[0, 0, 0]

    def sample(batches: Iterator[Batch]) -> np.ndarray:
        """Residuals on a few stretches of consecutive rows, which bounds the work at any size."""
        batch = next(batches)
        count = len(batch.y)
        length = count if count <= _STRETCHES * _STRETCH_ROWS else _STRETCH_ROWS
        starts = np.linspace(0, count - length, 1 if length == count else _STRETCHES).astype(int)
        X, y, weights, *_ = select(batch, (starts[:, None] + np.arange(length)).ravel())
        residuals = np.asarray(y, float) - design.y_mean[0] - design.centred_terms(np.asarray(X)) @ coef
        if abs(residuals).max() < 1e4 * EPS * design.y_size[0]:
            residuals[:] = 0
        return (residuals if weights is None else residuals * np.sqrt(np.asarray(weights))).reshape(
            -1, length
        )

    assert training.source is not None
    residuals = training.source.scan(sample)
    residuals -= np.median(residuals)
    bound = np.quantile(abs(residuals), 0.9)  # so that a few outliers cannot hide it
    residuals = residuals.clip(-bound, bound) / bound
    near, far = (np.sum(residuals[:, lag:] * residuals[:, :-lag]) / np.sum(residuals**2) for lag in (1, 2))
    # Errors that reverse within two rows are a cycle too fast for the fit to learn from its neighbours.
    drifts = near > max(_STRONG, _SIGNIFICANT / residuals.size**0.5) and far > -_STRONG / 2
    return float(near) if drifts else None
