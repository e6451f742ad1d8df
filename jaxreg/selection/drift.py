"""Finds rows in time order, on which shuffled folds would let each row be predicted from its neighbours."""

import numpy as np

from jaxreg.design.design import make_design
from jaxreg.linear.direct import solve
from jaxreg.runtime.threads import blas_for
from jaxreg.selection.training import Training

_STRONG = 0.4


def serial_correlation(training: Training) -> float | None:
    """Between neighbouring residuals of the richest least-squares fit, if it is strong."""
    moments, settings, stretches = training.sets.take([0]), training.settings, training.stretches
    assert stretches is not None
    with blas_for(moments.basis.width):
        design = make_design(moments, "zscore", False, settings.intercept, lambda *_: moments.mean)
        l2 = np.zeros(1) if settings.automatic else settings.variants.l2.min(keepdims=True)
        coef = solve(design, l2, [moments.basis.width]).coef[0, 0, 0]
    residuals = stretches.rows.y - design.y_mean[0] - design.centred_terms(stretches.rows.X) @ coef
    return stretches.correlation(residuals, design.y_size[0], _STRONG)
