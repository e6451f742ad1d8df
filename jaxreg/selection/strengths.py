"""The scale of an automatic grid of penalties, from the pull of the data on coefficients that are zero."""

__lazy_modules__ = ["jaxreg.runtime.placement", "jaxreg.selection.on_rows", "jaxreg.selection.row_problem"]

import numpy as np

from jaxreg.runtime.placement import precision
from jaxreg.selection.grid import Grid, Variants
from jaxreg.selection.on_rows import pull_at_zero
from jaxreg.selection.row_problem import RowProblem
from jaxreg.selection.training import Training


def with_strengths(training: Training) -> Variants:
    settings, variants = training.settings, training.settings.variants
    design = training.design(range(1), degree := max(settings.degrees))
    F, y = design.factor[0, :, :-1], design.factor[0, :, -1]
    pull = squared = y @ F
    if not settings.loss.quadratic:
        quantiles = np.unique(variants.quantile)
        zeros = np.zeros(len(quantiles))
        grid = Grid(training.widths([degree]), Variants(zeros, zeros, quantiles), None)
        with precision():
            rows = [training.rows(0)]
            pull = pull_at_zero(
                RowProblem(design, grid, rows, training.loss, settings.delta, settings.steppings[0], {})
            )
    l2, l1, _ = variants
    if "l1" in settings.automatic:
        # A hair more, so that rounding leaves no coefficient in the first run.
        strongest = pull.max() if settings.positive and pull.max() > 0 else abs(pull).max()
        l1 = l1 * (strongest * (1 + (1e-12 if settings.loss.quadratic else 1e-6)) or 1.0)
    if "l2" in settings.automatic:
        # The ratio of the pulls is that of the curvatures.
        ratio = abs(pull).max() / abs(squared).max()
        l2 = l2 * (np.vdot(F, F) / F.shape[1] * (ratio if 0 < ratio < np.inf else 1) or 1.0)
    return variants._replace(l2=l2, l1=l1)
