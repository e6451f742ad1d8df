"""Finds the minima of costs that have no formula for them, all side by side.

BFGS, in coordinates that the caller has made well conditioned. The line search asks only for the weak Wolfe
conditions, which lets it cope with kinks; SciPy's insists on the strong ones and gives up there. A search is
a value that `advanced` takes one evaluation further, on NumPy or JAX arrays with any leading axes.
"""

__lazy_modules__ = ["jax"]

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from jaxreg.runtime.arrays import Array

type Evaluate = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]

_TRIALS = 60
RESTARTS = 10
DECREASE, CURVATURE = 1e-4, 0.9
"""Wolfe's conditions, as shares of the first slope: of the mean slope so far, and of the last."""


class Precision(NamedTuple):
    typical: Array | float
    """The cost's size without gross outliers, which can swamp its value but not its gradient."""
    negligible: np.ndarray | float = 0.0


class Point(NamedTuple):
    v: np.ndarray
    value: np.ndarray
    gradient: np.ndarray


class Search(NamedTuple):
    at: Point
    inverse: np.ndarray
    """The estimate of the inverse Hessian."""
    direction: np.ndarray
    length: np.ndarray
    low: np.ndarray
    high: np.ndarray
    """The length to try next along the direction, and its bracket."""
    best: Point
    """The lowest point along the direction so far."""
    trials: np.ndarray
    steps: np.ndarray
    active: np.ndarray
    found: np.ndarray

    @property
    def trial(self) -> np.ndarray:
        return self.at.v + self.length[..., None] * self.direction


class Minima(NamedTuple):
    params: np.ndarray
    value: np.ndarray
    found: np.ndarray
    history: list[float]
    """Of the first cost."""


def search_from(point: Point, precision: Precision) -> Search:
    xp = point.v.__array_namespace__()
    zero, slope = xp.zeros_like(point.value), -xp.vecdot(point.gradient, point.gradient)
    inverse = zero[..., None, None] + xp.eye(point.v.shape[-1], dtype=zero.dtype)
    # Whatever the units, the first trial must be long enough for the cost to show it.
    visible = 1e3 * np.finfo(zero.dtype).eps * xp.minimum(abs(point.value), precision.typical)
    active, flat = slope < 0, slope == 0
    length = xp.where(active, xp.maximum(visible / -slope, 1), 1)
    return Search(
        point, inverse, -point.gradient, length, zero, zero + np.inf, point, zero, zero, active, flat
    )


def next_length[A: (np.ndarray, jax.Array)](length: A, low: A, high: A) -> A:
    """To try, between one that was too short, or 0, and one that was too long, or infinity."""
    xp = length.__array_namespace__()
    return xp.where(high == np.inf, 4 * length, xp.where(low > 0, 0.5 * (low + high), 0.25 * high))


def advanced(search: Search, value: np.ndarray, gradient: np.ndarray, precision: Precision) -> Search:
    """Takes in the cost and gradient at `search.trial`."""
    xp, (at, inverse, direction, length, low, high, best, trials, steps, active, found) = (
        value.__array_namespace__(),
        search,
    )

    def either(condition: np.ndarray, one: Point, other: Point) -> Point:
        wide = condition[..., None]
        return Point(*map(xp.where, (wide, condition, wide), one, other))

    rounding, size = 4.5 * np.finfo(value.dtype).eps, abs(at.value)
    unseen = rounding * xp.minimum(size, precision.typical) + precision.negligible
    slope, along = xp.vecdot(at.gradient, direction), xp.vecdot(gradient, direction)
    # Where rounding hides the change in a swamped cost, the slope there tells whether it fell.
    hidden = (size > 100 * precision.typical) & (abs(value - at.value) <= 4 * rounding * size)
    fell = xp.where(hidden, along <= -0.8 * slope, value <= at.value + DECREASE * length * slope)
    fell &= active & xp.isfinite(along)
    wolfe = fell & (along >= CURVATURE * slope)
    best = either(
        xp.where(hidden, wolfe, fell & (value < at.value)), Point(search.trial, value, gradient), best
    )
    low, high = xp.where(fell, length, low), xp.where(fell, high, length)
    ended = wolfe | ((high - low) * -slope < unseen) | (trials + 1 >= _TRIALS)

    moved, turned = best.v - at.v, best.gradient - at.gradient
    stepped, bend = active & ended & (moved != 0).any(axis=-1), xp.vecdot(moved, turned)
    learns = stepped & (bend > 0)
    moved, bend = moved * learns[..., None], xp.where(learns, bend, 1)
    inverse = inverse * xp.where(learns & (steps == 0), bend / xp.vecdot(turned, turned), 1)[..., None, None]
    pulled = xp.matvec(inverse, turned) / bend[..., None]
    pushed = (0.5 * (1 + xp.vecdot(turned, pulled)) / bend)[..., None] * moved - pulled
    change = moved[..., None] * pushed[..., None, :]
    inverse = inverse + change + change.mT

    at = either(stepped, best, at)
    direction = xp.where(stepped[..., None], -xp.matvec(inverse, at.gradient), direction)
    slope = xp.vecdot(at.gradient, direction)
    endless = stepped & ~learns & (length >= 4.0 ** (_TRIALS - 1))
    settled = active & ended & ~(stepped & (-slope > unseen))
    return Search(
        at,
        inverse,
        direction,
        xp.where(ended | ~active, 1, next_length(length, low, high)),
        xp.where(ended, 0, low),
        xp.where(ended, np.inf, high),
        best,
        xp.where(ended, 0, trials + 1),
        steps + stepped,
        active & ~settled & ~endless & (steps < 500 + 100 * direction.shape[-1]),
        found | (settled & ~endless & xp.isfinite(slope)),
    )


def minimise(
    evaluate: Evaluate, start: np.ndarray, whitening: np.ndarray, precision: Precision, most: float = np.inf
) -> Minima:
    """Searches start + whitening·v until no cost can fall further, or for `most` evaluations."""

    def at(v: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        value, gradient = evaluate(start + np.matvec(whitening, v))
        return value, np.vecmat(gradient, whitening)

    origin = np.zeros((*start.shape[:-1], whitening.shape[-1]))
    search = search_from(Point(origin, *at(origin)), precision)
    history: list[float] = []
    while search.active.any() and (most := most - 1) > 0:
        search = advanced(search, *at(search.trial), precision)
        if search.steps.flat[0] > len(history):
            history.append(search.at.value.flat[0])
    value = search.at.value
    return Minima(start + np.matvec(whitening, search.at.v), value, search.found, history or [value.flat[0]])


def minimise_past_kinks(
    evaluate: Evaluate, start: np.ndarray, whitening: np.ndarray, precision: Precision, nudge: np.ndarray
) -> Minima:
    """On a kink, no gradient need point downhill. So search again from nearby, until that gains nothing."""
    best, generator = minimise(evaluate, start, whitening, precision), np.random.default_rng(0)
    gaining = best.found
    for _ in range(RESTARTS):
        if not gaining.any():
            break
        direction = generator.standard_normal(whitening.shape[-1]) / np.sqrt(whitening.shape[-1])
        moved = nudge[..., None] * (whitening @ direction)
        other = minimise(evaluate, best.params + moved, whitening, precision)
        gaining = gaining & (other.value < best.value - 1e-11 * np.abs(best.value))
        lower = [value for value in other.history if gaining.flat[0] and value < best.history[-1]]
        params, value, found = map(np.where, (gaining[..., None], gaining, gaining), other[:3], best[:3])
        best = Minima(params, value, found, best.history + lower)
    return best
