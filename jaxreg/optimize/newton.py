"""Newton's method, for any cost that has a Hessian, with kinks at zero or without. On NumPy or JAX arrays."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxreg.optimize.kinks import Kinks, kinked_minimum, solve_on
from jaxreg.runtime.control import Truth, either, repeat

_MOST_EVALUATIONS, _MOST_TRIALS = 1000, 40
_STALE = 0.2  # a kept Hessian must shrink each step by this much
_NARROWING = 0.1


class Local(NamedTuple):
    """A cost near a point, without its kinks."""

    value: np.ndarray
    gradient: np.ndarray
    hessian: np.ndarray


type Expand = Callable[[np.ndarray, np.ndarray | None], Local]
"""(a point, a Hessian to keep in place of computing one) -> the cost there."""


class Goal(NamedTuple):
    unit: np.ndarray | float
    """A typical distance, of which the result is to be right to nine digits."""
    unseen: np.ndarray | float
    """A gain too small to pursue, once the steps no longer shrink."""
    enough: np.ndarray | float = 0.0
    """A gain too small to pursue at all."""


class Bottom(NamedTuple):
    v: np.ndarray
    value: np.ndarray
    gradient: np.ndarray
    hessian: np.ndarray
    step: np.ndarray
    """The last. If it is long, the cost is flat or falls for ever that way."""
    found: Truth


class _State(NamedTuple):
    v: np.ndarray
    at: Local
    step: np.ndarray
    gain: np.ndarray
    """The slope of the cost along the step, negated."""
    length: np.ndarray
    shrinking: np.ndarray
    done: np.ndarray
    trials: np.ndarray
    evaluations: np.ndarray


def newton(
    expand: Expand, start: np.ndarray, at: Local, kinks: Kinks | None, goal: Goal, thrifty: bool = False
) -> Bottom:
    """From `start`, where the cost is `at`. If `thrifty`, a Hessian is kept for as long as it serves."""
    xp, eps = start.__array_namespace__(), np.finfo(start.dtype).eps
    every, zero, one = xp.ones(len(start), bool), xp.asarray(0), xp.ones((), start.dtype)

    last = eps ** (1 / 3) * goal.unit / 3

    def rough(v: np.ndarray) -> np.ndarray | float:
        return 0.0 if kinks is None else kinks.slopes(v) @ v

    def aimed(
        v: np.ndarray, at: Local, before: np.ndarray | None, evaluations: np.ndarray, stale: bool = False
    ) -> _State:
        if kinks is None:
            step = -solve_on(at.hessian, every, at.gradient)
            gain = -at.gradient @ step
        else:
            end = kinked_minimum(at.hessian, at.gradient, v, kinks)
            step, beyond = end - v, kinks.slopes(end)
            gain = (kinks.slopes(v) - beyond) @ v - (at.gradient + beyond) @ step  # without cancellation
        size = xp.sqrt(step @ step)
        shrinking = one if before is None else xp.minimum(size / xp.sqrt(before @ before), 1)
        left = size * shrinking
        if thrifty:  # a kept Hessian may be far out along an axis that only a few rows have
            left = 100 * left if stale else min(left, 100 * size**2 / goal.unit)
        done = (size <= 3 * last) & (left <= eps**0.55 * goal.unit)
        done |= (gain <= goal.enough) | ((gain <= goal.unseen) & (shrinking > 0.5) & (before is not None))
        # Without curvature, the step has no meaningful length.
        length = xp.minimum(100 * (goal.unit + xp.sqrt(v @ v)) / size, one)
        return _State(
            v, at, step, gain, length, 0 * one if before is None else shrinking, done, zero, evaluations
        )

    def advance(state: _State) -> _State:
        v, at, step, gain, length, shrinking, _, trials, evaluations = state
        end = v + length * step
        # The last evaluation is to have its own Hessian, which makes the last step exact.
        keep = thrifty and bool(
            shrinking < _STALE and not trials and not 0 < shrinking**2 * (step @ step) < last**2
        )
        there = expand(end, at.hessian if keep else None)
        if keep:
            there = there._replace(hessian=_updated(at.hessian, end - v, there.gradient - at.gradient))
        rise, turn = there.value - at.value + (rough(end) - rough(v)), (there.gradient - at.gradient) @ step
        # Where rounding hides the change in the cost, the slope there tells whether it fell.
        hidden = (abs(rise) <= 100 * eps * (abs(at.value) + rough(v))) & (turn <= 1.8 * gain)
        fell = (hidden | (rise <= -1e-4 * length * gain)) & xp.isfinite(turn + there.hessian.trace())

        def shorter() -> _State:
            # To where the slope would vanish, or the two tangents meet, whichever is nearer.
            share = xp.minimum(gain, turn - gain - rise / length) / turn
            share = xp.where(share > 0.02, xp.minimum(share, 0.5), xp.where(turn > gain, 0.02, 0.2))
            return state._replace(length=length * share, trials=trials + 1, evaluations=evaluations + 1)

        return either(fell, lambda: aimed(end, there, length * step, evaluations + 1, keep), shorter)

    def going(state: _State) -> np.ndarray:
        return ~state.done & (state.trials < _MOST_TRIALS) & (state.evaluations < _MOST_EVALUATIONS)

    v, at, step, gain, _, shrinking, done, *_ = repeat(going, advance, aimed(start, at, None, zero, thrifty))
    # The last step needs no check where the cost has behaved as the Hessian says.
    trusted = done & ((shrinking <= 0.5) | (gain <= goal.enough) | (step @ step <= eps * goal.unit**2))
    value = at.value + rough(v) - xp.where(trusted, gain - 0.5 * step @ at.hessian @ step, 0)
    end, gradient = xp.where(trusted, v + step, v), at.gradient + xp.where(trusted, at.hessian @ step, 0)
    return Bottom(end, value, gradient, at.hessian, step, done & xp.isfinite(value))


def _updated(hessian: np.ndarray, moved: np.ndarray, turned: np.ndarray) -> np.ndarray:
    """BFGS's correction, for a step that turned the gradient by this much."""
    expected = hessian @ moved
    if not 0 < 0.1 * (moved @ expected) < moved @ turned < np.inf:
        return hessian
    return (
        hessian
        + np.outer(turned, turned / (moved @ turned))
        - np.outer(expected, expected / (moved @ expected))
    )


class Sharpened(NamedTuple):
    v: np.ndarray
    rounded: Bottom
    """The minimum of the last rounded cost, from which `v` is extrapolated to no rounding."""
    width: np.ndarray


def sharpened(
    expand: Callable[[np.ndarray, np.ndarray], Local],
    start: np.ndarray,
    kinks: Kinks | None,
    widest: np.ndarray | float,
    finest: np.ndarray | float,
    share: np.ndarray | float,
) -> Sharpened:
    """The minimum of a sum of kinked terms, each about `share` of it, whose kinks `expand(v, width)` rounds.

    Once the width is small, the minimum moves on a line towards the true one.
    """
    xp = start.__array_namespace__()

    def bottom(v: np.ndarray, width: np.ndarray) -> Bottom:
        goal = Goal(width, 0.0, 0.01 * width * share)
        return newton(lambda v, _: expand(v, width), v, expand(v, width), kinks, goal)

    def beyond(v: np.ndarray, way: np.ndarray) -> np.ndarray:
        return v + way if kinks is None else kinks.stopped(xp.sign(v), v + way)

    def advance(state: tuple[Bottom, np.ndarray, np.ndarray]) -> tuple[Bottom, np.ndarray, np.ndarray]:
        last, way, width = state
        found = bottom(beyond(last.v, _NARROWING * way), _NARROWING * width)
        return found, found.v - last.v, _NARROWING * width

    def going(state: tuple[Bottom, np.ndarray, np.ndarray]) -> np.ndarray:
        return state[2] > xp.maximum(1e-5 * share * xp.minimum(state[0].value, widest), finest)

    width = xp.asarray(widest, start.dtype)
    last, way, width = repeat(going, advance, (bottom(start, width), 0 * start, width))
    return Sharpened(beyond(last.v, way * _NARROWING / (1 - _NARROWING)), last, width)
