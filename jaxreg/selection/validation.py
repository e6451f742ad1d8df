"""Scores the models fitted to training sets on the folds that those sets left out."""

__lazy_modules__ = ["jaxreg.selection.scoring"]

from collections.abc import Iterator

import numpy as np

from jaxreg.data.columns import Batch
from jaxreg.design.design import Design, squared_errors
from jaxreg.design.folds import select
from jaxreg.linear.direct import solve
from jaxreg.linear.leave_one_out import Ridges, Rows, residuals
from jaxreg.optimize.runs import DIVERGED, Runs
from jaxreg.selection.grid import Grid
from jaxreg.selection.scoring import scores
from jaxreg.selection.training import Training

_BLOCK_VALUES = 1 << 17


class HeldOutErrors:
    """Running sums over the folds, which may be too many to hold each one's errors."""

    def __init__(self) -> None:
        self._unit = 1.0  # keeps the squares of squared errors in range
        self._weighted = self._sum = self._squares = np.zeros(())
        self._count, self._weight = 0, 0.0

    def add(self, errors: np.ndarray, weights: np.ndarray) -> None:
        """The folds' weights, and their mean losses and mean squared errors: (fold, 2, run)."""
        usable = np.isfinite(errors) & (errors != 0)
        if not self._count and usable.any():
            self._unit = float(np.median(abs(errors[usable][:100])))
        errors = errors / self._unit
        self._weighted = self._weighted + np.einsum("s,s...->...", weights, errors)
        self._sum = self._sum + errors.sum(axis=0)
        self._squares = self._squares + (errors**2).sum(axis=0)
        self._count, self._weight = self._count + len(weights), self._weight + weights.sum()

    def add_refits(
        self, training: Training, design: Design, runs: Runs, first: int, delta: float | None
    ) -> None:
        """`design` and `runs` start at set `first`. Set 0 has all the rows, and set k + 1 lacks fold k."""
        mine, start = slice(int(first == 0), None), max(first - 1, 0)
        parts = (runs.labels["slopes"], runs.labels["level"], runs.labels["quantile"], runs.status)
        slopes, level, quantile, status = (
            part.reshape(len(design.inert), -1, *part.shape[1:])[mine] for part in parts
        )
        if not len(level):
            return
        assert training.held_out is not None
        folds, fitted = training.held_out.take(slice(start, start + len(level))), design.moments.take(mine)
        if training.loss.quadratic:
            errors = _with_losses(squared_errors(folds.at_degree(fitted.basis.degree), fitted, slopes, level))
        else:
            settings, shared = (
                np.full_like(level[0], delta) if delta else quantile[0],
                not training.whole_here,
            )
            errors = np.array(
                [
                    scores(
                        training.held_out_rows(1 + start + k),
                        fitted.take([k]),
                        slopes[k],
                        level[k],
                        training.loss,
                        settings,
                        shared,
                    )
                    for k in range(len(level))
                ]
            )
        self.add(np.where((status == DIVERGED)[:, None] | np.isnan(errors), np.inf, errors), folds.weight)

    def labels(self, diverged: np.ndarray) -> dict[str, np.ndarray]:
        """The means over all held-out rows, and the standard errors of the folds' means."""
        loss, mse = np.where(diverged, np.inf, self._unit * self._weighted / self._weight)
        variance = np.maximum(self._squares / self._count - (self._sum / self._count) ** 2, 0)
        loss_stderr, stderr = self._unit * np.sqrt(variance / (self._count - 1))
        return {"cv_loss": loss, "cv_loss_stderr": loss_stderr, "cv_mse": mse, "cv_stderr": stderr}


def _with_losses(squares: np.ndarray) -> np.ndarray:
    return squares[:, None] * np.array([[0.5], [1]])


def without_refits(
    design: Design, grid: Grid, zscores: bool, batches: Iterator[Batch]
) -> HeldOutErrors | None:
    """Leave-one-out errors of exact fits, in one more pass over the rows, or None where that is not sound."""
    fits, widths, l2 = [], grid.widths, grid.l2
    plain = design.orthogonal or design
    if not l2.all():
        solution = solve(plain, np.zeros(1), widths)
        if any(part.collinear.any() for part in solution.conditioning.values()):
            return None
    for place, width in enumerate(widths):
        if not l2.all():
            axes, coef = solution.conditioning[width].inverse, solution.coef[0, :, place, :width]
            fits.append((plain, place, l2 == 0, Ridges(axes, np.ones((1, axes.shape[1])), coef, np.zeros(1))))
        if l2.any():
            if (
                ridges := Ridges.of(design.factor[0, :, :width], design.factor[0, :, -1], l2[l2 > 0])
            ) is None:
                return None
            fits.append((design, place, l2 > 0, ridges))
    errors, terms = HeldOutErrors(), max(widths)
    longest = max(4096, _BLOCK_VALUES // max(terms, grid.size))
    for batch in batches:
        length = -(-len(batch.y) // max(1, len(batch.y) // longest))
        for start in range(0, len(batch.y), length):
            X, y, weights, *_ = select(batch, slice(start, start + length))
            weights = np.ones(len(y)) if weights is None else np.asarray(weights, float)
            y = np.asarray(y, float) - design.moments.origin[0, -1] - design.moments.offset[0, -1]
            shares, squares = weights / design.moments.weight[0], np.empty((len(y), len(widths), len(l2)))
            centred = {id(mine): mine for mine, *_ in fits}
            Z = {key: mine.centred_terms(np.asarray(X)) for key, mine in centred.items()}
            for mine, place, which, ridges in fits:
                rows = Rows(Z[id(mine)][:, : widths[place]], y, shares)
                if (found := residuals(rows, ridges, design.intercept, zscores)) is None:
                    return None
                squares[:, place, which] = found**2
            errors.add(_with_losses(squares.reshape(len(y), -1)), weights)
    return errors
