"""A regression's minimum by Newton's method: for links, quantiles and penalties with kinks."""

import functools
from typing import NamedTuple

import numpy as np

from jaxreg.design.batch import Batch
from jaxreg.design.coordinates import Coordinates, over_blocks, room_for
from jaxreg.design.design import Design
from jaxreg.design.folds import select
from jaxreg.design.scaled_rows import capacity
from jaxreg.objective.derivatives import derivatives
from jaxreg.objective.losses import Loss
from jaxreg.optimize.kinks import Kinks
from jaxreg.optimize.newton import Bottom, Goal, Local, newton, sharpened
from jaxreg.runtime.linalg import EPS, column_norms
from jaxreg.runtime.processes import added
from jaxreg.selection.row_sums import RowSums

_THINNING = 16
_LEAST_SAMPLE = 2000
_WORTH_THRIFT = 3e6  # multiply-adds for one Hessian
_MOST_BLAMED = 3


class TrainingSet(NamedTuple):
    design: Design
    place: int
    rows: Batch
    shared: bool
    """Other processes hold the rest of the rows."""
    loss: Loss
    unit: float
    """A typical distance between linear predictors."""

    @property
    def size(self) -> int:
        return int(self.design.moments.rows[self.place])

    def own_axes(self, width: int) -> np.ndarray:
        """One for each coefficient, as kinks need."""
        sizes = column_norms(self.design.factor[self.place, :, :width])
        return 1 / np.where(self.design.inert[self.place, :width] | (sizes == 0), np.inf, sizes)


class Search:
    """One set at one degree. Each minimum is the start for the next."""

    def __init__(self, training: TrainingSet, axes: np.ndarray, start: np.ndarray) -> None:
        design, index, rows, shared, loss, _ = self._training = training
        self.coordinates = Coordinates(design, index, axes, training.size)
        self.sums = RowSums(rows, self.coordinates, loss, design.moments.weight[index], shared)
        self._thrifty = training.size * self.coordinates.size**2 > _WORTH_THRIFT
        self.v = self.coordinates.nearest(start)
        self._hessian: np.ndarray | None = None

    def minimum(self, l2: float, l1: float, positive: bool, setting: float | None) -> Bottom:
        training, axes = self._training, self.coordinates.axes
        ridge, kinks = None, None
        if l2:
            ridge = np.pad(l2 * (axes.T @ axes if axes.ndim == 2 else np.diag(axes**2)), (1, 0))
        if l1 or positive:
            right = np.append(0, l1 * axes)
            kinks = Kinks(right + np.append(0, np.full(len(axes), np.inf if positive else 0)), right)

        if training.loss.rounded:
            finest = 1000 * EPS * (training.design.y_size[training.place] or 1)
            v, last, _ = sharpened(
                lambda v, width: _ridged(self.sums, ridge, setting, v, None, float(width)),
                self.v,
                kinks,
                max(training.unit, finest),
                finest,
                1 / training.size,
            )
            value = _ridged(self.sums, ridge, setting, v, last.hessian).value
            bottom = last._replace(v=v, value=value + (0 if kinks is None else kinks.slopes(v) @ v))
        else:
            expand = functools.partial(_ridged, self.sums, ridge, setting)
            start, at = self._head_start(ridge, kinks, setting) or (self.v, expand(self.v, self._hessian))
            typical = min(abs(at.value), at.hessian.diagonal().max() * training.unit**2)
            bottom = newton(expand, start, at, kinks, Goal(training.unit, 1e-13 * typical), self._thrifty)
        if bottom.found and not self.is_long(bottom.step):
            self.v, self._hessian = bottom.v, bottom.hessian if self._thrifty and not l2 else None
        return bottom

    def _head_start(
        self, ridge: np.ndarray | None, kinks: Kinks | None, setting: float | None
    ) -> tuple[np.ndarray, Local] | None:
        """Of many rows, a sample's minimum is near theirs, and its Hessian will do."""
        _, _, rows, shared, loss, unit = self._training
        stride = len(rows.y) // max(_LEAST_SAMPLE, 100 * len(self.v))
        if stride < 4 or shared or self._hessian is not None:
            return None
        v, ceiling = self.v, np.inf
        for each in [stride, _THINNING] if stride > 3 * _THINNING else [min(stride, _THINNING)]:
            few = select(rows, np.arange(0, len(rows.y), each))
            weight = len(few.y) if few.weights is None else float(few.weights.sum())
            sums = RowSums(few, self.coordinates, loss, weight)
            first = sums.expand(v, None, setting)
            bend, ceiling = first.hessian.diagonal().max(), min(ceiling, first.value + abs(first.value))
            # As if it had a few more rows, since it may lack a rare category.
            steadying = np.diag((np.arange(len(v)) > 0) * 4 * bend / len(few.y)) + (
                0 if ridge is None else ridge
            )
            goal = Goal(unit, 0.0, 2 * len(v) / len(few.y) * min(abs(first.value), bend * unit**2))
            near = newton(
                functools.partial(_ridged, sums, steadying, setting),
                v,
                _with_ridge(first, steadying, v),
                kinks,
                goal,
            )
            if not near.found:
                return None
            v = near.v
        at = _ridged(self.sums, ridge, setting, v, near.hessian)
        return (v, at) if at.value <= max(ceiling, 2 * near.value) else None

    def curvature(self, v: np.ndarray) -> Local | None:
        """The last true Hessian, if no column has moved any row's prediction noticeably from there to v."""
        design, index = self._training[:2]
        if self.sums.last is None or design.moments.basis.degree > 1:
            return None
        moved = self.coordinates.theta(v - self.sums.last[0])
        shifts = moved[1:] / design.divisor[index] * design.moments.basis.half_range[index]
        return (
            self.sums.last[1]
            if max(abs(shifts).max(), abs(v - self.sums.last[0])[0]) < 1e-5 * self._training.unit
            else None
        )

    def is_long(self, step: np.ndarray) -> bool:
        return not self._training.loss.rounded and bool(step @ step > (1e-4 * self._training.unit) ** 2)

    def falls_for_ever(self, bottom: Bottom, setting: float | None) -> bool:
        """Whether the last step was long, and made no row worse."""
        if not self.is_long(bottom.step):
            return False
        coordinates, (_, _, rows, shared, loss, _) = self.coordinates, self._training
        both = coordinates.on_columns(np.column_stack([bottom.v, bottom.step]))
        room, least = capacity(room_for(len(rows.y), len(both))), 1e-9 * np.linalg.norm(bottom.step)

        def worsened(rows: Batch) -> int:
            at, moved = (coordinates.columns(rows.X) @ both[1:] + both[0]).T
            slopes = derivatives(
                loss, at + (0 if rows.offset is None else rows.offset), rows.y, setting, None, room
            )[1]
            return int(((slopes * moved > 0) & (abs(moved) > least)).sum())

        count = np.array(sum(over_blocks(rows, len(both), worsened)))
        return not (added(count) if shared else count)

    def blamed(self, bottom: Bottom, start: np.ndarray, setting: float | None) -> list[int]:
        """The terms along which the cost falls for ever: a few if those suffice, or else all that move."""
        axes = self._training.own_axes(len(self.coordinates.axes))
        moves = abs(self.coordinates.theta(bottom.step)[1:]) / np.where(axes > 0, axes, np.inf)
        order = np.argsort(-moves, kind="stable")[: np.count_nonzero(moves > 1e-6 * moves.max())].tolist()
        for count in range(1, min(_MOST_BLAMED + 1, len(order))):
            chosen = np.arange(len(axes))[:, None] == order[:count]
            alone = Search(self._training, axes[:, None] * chosen, start)
            if alone.falls_for_ever(alone.minimum(0, 0, False, setting), setting):
                return order[:count]
        return order


def _ridged(
    sums: RowSums,
    ridge: np.ndarray | None,
    setting: float | None,
    v: np.ndarray,
    kept: np.ndarray | None,
    width: float | None = None,
) -> Local:
    local = _with_ridge(sums.expand(v, kept, setting, width), ridge, v)
    return local if kept is None else local._replace(hessian=kept)


def _with_ridge(local: Local, ridge: np.ndarray | None, v: np.ndarray) -> Local:
    if ridge is None:
        return local
    pull = ridge @ v
    return Local(local.value + 0.5 * pull @ v, local.gradient + pull, local.hessian + ridge)
