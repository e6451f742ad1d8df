"""Scores the models fitted to training sets on the folds that those sets left out."""

from collections.abc import Iterator

import numpy as np

from jaxreg.data.columns import Batch
from jaxreg.design.design import Design, squared_errors
from jaxreg.design.folds import select
from jaxreg.design.moments import Moments
from jaxreg.linear.direct import solve
from jaxreg.linear.leave_one_out import residuals
from jaxreg.optimize.runs import DIVERGED, Runs
from jaxreg.selection.grid import Grid

_BLOCK_VALUES = 1 << 14


class HeldOutErrors:
    """Running sums over the folds, which may be too many to hold each one's errors."""

    def __init__(self, y_spread: float) -> None:
        self._unit = y_spread**2 or 1.0  # keeps the squares of squared errors in range
        self._weighted = self._sum = self._squares = np.zeros(())
        self._count, self._weight = 0, 0.0

    def add(self, errors: np.ndarray, weights: np.ndarray) -> None:
        """Some folds' mean squared errors, along the first axis, and those folds' weights."""
        errors = errors / self._unit
        self._weighted = self._weighted + np.einsum("s,s...->...", weights, errors)
        self._sum = self._sum + errors.sum(axis=0)
        self._squares = self._squares + (errors**2).sum(axis=0)
        self._count, self._weight = self._count + len(weights), self._weight + weights.sum()

    def add_refits(self, folds: Moments, design: Design, runs: Runs, first: int) -> None:
        """`design` and `runs` start at set `first`. Set 0 has all the rows, and set k + 1 lacks fold k."""
        mine = slice(int(first == 0), None)
        parts = (runs.labels["slopes"], runs.labels["level"], runs.status)
        slopes, level, status = (part.reshape(len(design.inert), -1, *part.shape[1:])[mine] for part in parts)
        if len(level):
            start = max(first - 1, 0)
            folds = folds.take(slice(start, start + len(level))).at_degree(design.moments.basis.degree)
            errors = squared_errors(folds, design.moments.take(mine), slopes, level)
            self.add(np.where((status == DIVERGED) | np.isnan(errors), np.inf, errors), folds.weight)

    @property
    def mean(self) -> np.ndarray:
        """Over all held-out rows."""
        return self._unit * self._weighted / self._weight

    @property
    def stderr(self) -> np.ndarray:
        variance = np.maximum(self._squares / self._count - (self._sum / self._count) ** 2, 0)
        return self._unit * np.sqrt(variance / (self._count - 1))


def without_refits(design: Design, grid: Grid, batches: Iterator[Batch]) -> HeldOutErrors | None:
    """Leave-one-out errors of exact fits, in one more pass over the rows, or None where that is not sound."""
    fits, (widths, l2, _) = [], grid
    for strength in l2:
        mine = (strength == 0 and design.orthogonal) or design
        solution = solve(mine, np.array([strength]), widths)
        if any(part.collinear.any() for part in solution.conditioning.values()):
            return None
        fits.append((mine, solution))
    errors, terms = HeldOutErrors(design.y_spread[0]), max(widths)
    length = max(256, _BLOCK_VALUES // terms)
    for batch in batches:
        for start in range(0, len(batch.y), length):
            X, y, weights, *_ = select(batch, slice(start, start + length))
            weights = np.ones(len(y)) if weights is None else np.asarray(weights, float)
            y = np.asarray(y, float) - design.moments.origin[0, -1] - design.moments.offset[0, -1]
            shares, squares = weights / design.moments.weight[0], np.empty((len(y), len(widths), len(l2)))
            for p, (mine, solution) in enumerate(fits):
                if p == 0 or mine is not fits[p - 1][0]:
                    Z = mine.centred_terms(np.asarray(X))
                for d, width in enumerate(widths):
                    fit = (solution.coef[0, 0, d, :width], solution.conditioning[width].inverse, l2[p])
                    if (found := residuals(Z[:, :width], y, shares, *fit, design.intercept)) is None:
                        return None
                    squares[:, d, p] = found**2
            errors.add(squares.reshape(len(y), -1), weights)
    return errors
