"""Which rates to try, and what became of each run, judged against the true optimum."""

from typing import NamedTuple

import numpy as np

from jaxreg.optimize.problem import Stepping, Yardstick
from jaxreg.optimize.runs import CONVERGED, DIVERGED, OSCILLATING, SLOW, Runs
from jaxreg.runtime.arrays import Tree

_AROUND_LIMIT = np.array([0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 0.45, 0.6, 0.8, 0.95, 1.05, 2])
_AROUND_GUESS = np.array([0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100])
_RECENT = 256


class Descent(NamedTuple):
    """Runs that are yet to be judged. Only the history includes the yardstick's offset."""

    steps: np.ndarray
    params: np.ndarray
    initial: np.ndarray
    value: np.ndarray
    arrived: np.ndarray
    steady: np.ndarray
    """The cost once the run's going back and forth is taken out."""
    history: np.ndarray
    path: np.ndarray | None
    gradients: np.ndarray | None
    last: np.ndarray | None = None
    """The history's last entry, if the history and the parameters are `Deferred`."""
    held: Tree = None
    """Then, the parameters on their device: (group, run, ...), perhaps with spare runs at the end."""


def tolerance(dtype: type[np.floating], restless: bool = False) -> float:
    """A run has converged when its cost is within this, squared, of the yardstick's rise."""
    return 1e-2 if restless else 1e-6 if dtype is np.float64 else 1e-3


def goal_for(yardstick: Yardstick, stepping: Stepping) -> np.ndarray:
    allowed = tolerance(stepping.dtype, bool(stepping.batch_size) or stepping.kinked) ** 2 * yardstick.rise
    return yardstick.lowest + allowed + 8 * np.finfo(stepping.dtype).eps * np.abs(yardstick.lowest)


def limit_for(yardstick: Yardstick, stepping: Stepping) -> np.ndarray:
    """The stability limit that the yardstick's curvature sets, or NaN if the solver has none."""
    steady = stepping.schedule is None and not stepping.batch_size
    return ((steady and stepping.solver.limit) or np.nan) / yardstick.landscape.largest


def rates_for(yardstick: Yardstick, stepping: Stepping) -> np.ndarray:
    """(group, variant, rate)."""
    rates = stepping.rates
    if isinstance(rates, str):
        if rates == "auto" or stepping.solver.searches:
            return yardstick.safe_alpha[..., None]
        limit = limit_for(yardstick, stepping).flat[0] if yardstick.exact else np.nan
        grid = yardstick.safe_alpha.flat[0] * _AROUND_GUESS if np.isnan(limit) else limit * _AROUND_LIMIT
        rates = np.array([float(f"{rate:.2e}") for rate in grid])
    return np.zeros((*yardstick.lowest.shape, 1)) + rates


def judge(descent: Descent, alphas: np.ndarray, yardstick: Yardstick, stepping: Stepping) -> Runs:
    """The runs are in the order (group, variant, rate)."""
    limit = limit_for(yardstick, stepping) if yardstick.exact else np.nan * yardstick.lowest
    marks = [yardstick.lowest, yardstick.rise, yardstick.offset, goal_for(yardstick, stepping), limit]
    lowest, rise, offset, goal, limit, safe = (
        np.array([*marks, yardstick.safe_alpha]).reshape(6, -1).repeat(alphas.shape[-1], axis=1)
    )
    alpha, level, arrived, history = alphas.ravel(), descent.value, descent.arrived, descent.history
    if stepping.batch_size:
        # At a constant rate the cost jitters for ever, and a single epoch's would leave the verdict to luck.
        levels = _recent_means(history) if stepping.schedule is None else history
        level, arrived = levels[:, -1], arrival(levels, descent.steps, goal)
    converged, oscillating = level <= goal, descent.steady - lowest < 0.5 * (level - lowest)
    if np.isnan(limit[0]):
        history = np.asarray(history)
        recent = history[:, -max(2, min(history.shape[1] // 4, _RECENT)) :]
        wobbling = _wobbling(recent)
        # A run that leaps far out and back may happen to end near its start.
        height = np.where(wobbling, np.maximum(recent.mean(axis=1) - offset, descent.value), descent.value)
        diverged = (height > np.maximum(lowest + rise, descent.initial)) | (
            _running_away(history) & ~converged
        )
        # Mini-batches always wobble a little, which counts only if it is much of the excess.
        rough = (
            abs(np.diff(recent)).mean(axis=1) > 0.2 * (level - lowest) if len(descent.steps) > 1 else False
        )
        oscillating |= wobbling & (rough | (not stepping.batch_size))
    else:
        diverged = alpha > limit
    status = np.where(converged, CONVERGED, np.where(oscillating, OSCILLATING, SLOW))
    status[diverged | ~np.isfinite(descent.value)] = DIVERGED
    last = history[:, -1] if descent.last is None else descent.last
    cost, excess = np.fmin(last, np.inf), np.fmin(descent.value - lowest, np.inf).clip(min=0)
    return Runs(
        descent.steps,
        {},
        descent.params,
        cost,
        excess,
        status,
        arrived,
        alpha,
        limit,
        safe,
        descent.initial + offset,
        history,
        descent.path,
        descent.gradients,
    )


def arrival(history: np.ndarray, steps: np.ndarray, goal: np.ndarray) -> np.ndarray:
    """The step since which each run has met its goal, or 0."""
    within = np.logical_and.accumulate(history[:, ::-1] <= goal[:, None], axis=1).sum(axis=1)
    return np.append(steps, 0)[len(steps) - within]


def _recent_means(history: np.ndarray) -> np.ndarray:
    """At each entry, the mean over the last quarter of the entries so far."""
    # Summed from the end, where costs are smallest, so that the first ones do not swamp them.
    later = np.pad(np.cumsum(history[:, ::-1], axis=1, dtype=float)[:, ::-1], ((0, 0), (0, 1)))
    ends = np.arange(1, history.shape[1] + 1)
    starts = 3 * ends // 4
    return (later[:, starts] - later[:, ends]) / (ends - starts)


def _running_away(history: np.ndarray) -> np.ndarray:
    """The cost grows ever faster."""
    rises = np.diff(history[:, -max(6, min(history.shape[1] // 2, _RECENT)) :])
    return (history.shape[1] >= 10) & (rises > 0).all(axis=1) & (np.diff(rises) > 0).all(axis=1)


def _wobbling(recent: np.ndarray) -> np.ndarray:
    """The cost has risen by more than it has gained, and by more than rounding."""
    rounding = 8 * np.finfo(recent.dtype).eps * np.abs(recent[:, 1:])
    risen = np.maximum(np.diff(recent) - rounding, 0).sum(axis=1)
    return risen > np.maximum(recent[:, 0] - recent[:, -1], 0)
