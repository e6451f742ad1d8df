"""The covariance of a fit's coefficients, from the Hessian at its minimum and the rows' own gradients."""

__lazy_modules__ = [
    "jaxreg.design.scaled_rows",
    "jaxreg.objective.derivatives",
    "jaxreg.runtime.processes",
    "jaxreg.selection.row_sums",
]

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxreg.design.batch import Batch
from jaxreg.design.coordinates import Coordinates, beside, over_blocks, room_for
from jaxreg.design.design import Design
from jaxreg.design.scaled_rows import capacity
from jaxreg.linear.predictor import CLASSICAL, CLUSTERED, SANDWICH, Uncertainty
from jaxreg.linear.sandwich import Block, Meat, meat_for
from jaxreg.objective.derivatives import derivatives
from jaxreg.objective.losses import Loss
from jaxreg.results.statistics import Inferred
from jaxreg.runtime.errors import InputError, Keyword
from jaxreg.runtime.processes import added
from jaxreg.selection.row_sums import RowSums
from jaxreg.selection.training import Training

_STATIONARY = 1e-2  # the distance from the minimum that is allowed, as a share of the prediction's spread


class Fitted(NamedTuple):
    """An unpenalised fit to all rows."""

    design: Design
    axes: np.ndarray
    """Of the scaled coefficients, along which least squares is a round bowl."""
    slopes: np.ndarray
    level: float
    loss: Loss
    setting: float | None


def infer(training: Training, fitted: Fitted) -> Inferred:
    design, axes, slopes, level, loss, setting = fitted
    settings, count, width = training.settings, training.summary.observations, len(axes)
    weight, shared = design.moments.weight[0], not training.whole_here
    kind = SANDWICH if settings.covariance == CLASSICAL and not loss.likelihood else settings.covariance
    if shared and kind in ("hac", CLUSTERED):
        raise InputError(
            Keyword("clusters" if kind == CLUSTERED else "covariance"), " needs the rows in one process"
        )
    coordinates, live = (
        Coordinates(design, 0, axes, training.summary.rows),
        np.append(design.intercept, axes.any(axis=0)),
    )
    freedom = count - np.count_nonzero(live)
    if freedom <= 0:
        return Inferred(None, "there are no more rows than coefficients")
    # The design's triangular factor takes the coefficients to the whitened ones.
    F = design.factor[0, :, :width]
    v = np.append(design.y_mean[0] + level, (F @ axes).T @ (F @ (slopes[:width] * design.divisor[0, :width])))
    v[0] *= design.intercept

    root = np.eye(len(v))[:, live]  # of the inverse Hessian
    if not loss.quadratic:
        local = training.curvature if design.moments.basis.degree == 1 else None
        if local is None:
            with beside(rows := training.rows(0)):
                local = RowSums(rows, coordinates, loss, weight, shared).expand(v, None, setting, signed=True)
        bends, directions = np.linalg.eigh(np.nan_to_num(local.hessian[live][:, live]))
        root = root @ directions / np.sqrt(bends)
        step, unit = root @ (local.gradient @ root), 1 if loss.mean else design.y_spread[0]
        if not (bends[0] > 1e-14 * bends[-1] and np.linalg.norm(step) <= _STATIONARY * unit):
            return Inferred(None, "the loss has a kink, or no curvature, at this minimum")

    meat = None if kind == CLASSICAL else meat_for(kind, training.summary.rows, training.counted, weight)
    totals = np.zeros(3)
    if meat or loss.mean:
        pass_over = _Pass(coordinates, fitted, v, root, meat)
        totals = (
            pass_over(iter([training.rows(0)])) if settings.needs_rows else training.scan(pass_over, False)
        )
        totals = (added(totals) if shared else totals) / weight
    if meat is None:
        root, degrees = root / np.sqrt(count), np.inf
    else:
        if (why := meat.refusal()) is not None:
            return Inferred(None, why)
        sizes, directions = np.linalg.eigh(
            added(meat.total(count, freedom)) if shared else meat.total(count, freedom)
        )
        root, degrees = (
            root @ directions * np.sqrt(sizes.clip(min=0)),
            meat.freedom(freedom) if loss.quadratic else np.inf,
        )

    factor, offset = axes @ root[1:] / design.divisor[0, :width, None], design.moments.offset[0, :width]
    uncertainty = Uncertainty(factor, offset, 1.0, 1.0, degrees, design.intercept, kind, root[0], None)
    mse, pearson, saturated = totals.tolist()
    return Inferred(uncertainty, "", mse, pearson * count / freedom, saturated, int(live.sum()))


class _Pass:
    """Feeds the rows' gradients to the meat, and sums their squared errors, Pearson's, and `saturated`."""

    def __init__(
        self, coordinates: Coordinates, fitted: Fitted, v: np.ndarray, root: np.ndarray, meat: Meat | None
    ) -> None:
        self._coordinates, self._fitted, self._root, self._meat = coordinates, fitted, root, meat
        self._theta = coordinates.on_columns(v)

    def __call__(self, batches: Iterator[Batch]) -> np.ndarray:
        totals, quadratic = np.zeros(3), self._fitted.loss.quadratic
        for batch in batches:
            width = max(self._coordinates.size, batch.X.shape[1])
            self._rows = room_for(len(batch.y), width)
            for sums, part in over_blocks(batch, width, self._of_block, with_jax=not quadratic):
                totals += sums
                if self._meat:
                    self._meat.add(part)
        return totals

    def _of_block(self, rows: Batch) -> tuple[np.ndarray, tuple[np.ndarray, ...]]:
        loss, columns, sums = self._fitted.loss, self._coordinates.columns(rows.X), np.zeros(3)
        linear = columns.dot(self._theta[1:]) + self._theta[0] + (0 if rows.offset is None else rows.offset)
        if loss.quadratic:  # by hand, so that an exact fit need not start JAX
            slopes, bends = np.asarray(linear - rows.y), np.ones(len(linear))
        elif loss.binary and self._meat is None:  # which has no dispersion
            slopes = bends = np.zeros(len(linear))
        else:
            _, slopes, bends = np.asarray(
                derivatives(loss, linear, rows.y, self._fitted.setting, None, capacity(self._rows))
            )
        y, weights = (
            np.asarray(rows.y, float),
            np.ones(len(slopes)) if rows.weights is None else np.asarray(rows.weights, float),
        )
        if loss.mean:
            errors = np.asarray(loss.mean(linear)) - y
            pearson = np.divide(slopes**2, bends, out=np.zeros(len(y)), where=bends > 0)
            sums = (
                np.array([errors**2, pearson, loss.saturated(y) if loss.saturated else np.nan * y]) @ weights
            )
        if self._meat is None:
            return sums, ()
        white = np.asarray(self._coordinates.rows(columns) @ self._root)
        return sums, self._meat.part(Block(white, slopes, bends, weights, rows.clusters))
