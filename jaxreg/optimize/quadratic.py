"""Quadratic costs along their principal axes, where a step takes one operation for each parameter."""

__lazy_modules__ = ["jaxreg.optimize.composed", "jaxreg.optimize.driver", "jaxreg.runtime.placement"]

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from jaxreg.optimize.composed import diagonal_cost, in_own_axes, steady_cost
from jaxreg.optimize.driver import drive, sweep_problem
from jaxreg.optimize.problem import Problem, Stepping, Yardstick
from jaxreg.optimize.runs import Runs
from jaxreg.optimize.solvers import Landscape
from jaxreg.optimize.verdicts import goal_for, judge, rates_for
from jaxreg.runtime.linalg import thin_svd
from jaxreg.runtime.placement import precision


class Quadratic(NamedTuple):
    """J(start + V·u) = rest + ½‖sizes·u − target‖², for each of several costs along the first axis."""

    start: np.ndarray
    sizes: np.ndarray
    Vt: np.ndarray
    target: np.ndarray
    rest: np.ndarray
    rank: np.ndarray

    @classmethod
    def of_residuals(cls, start: np.ndarray, A: np.ndarray, b: np.ndarray, rank: np.ndarray) -> Self:
        """J(start + v) = ½‖A·v − b‖²."""
        U, sizes, Vt = thin_svd(A)
        target = np.vecmat(b, U)
        left = b - np.matvec(U, target)
        return cls(
            start, sizes, Vt, target, 0.5 * np.vecdot(left, left), np.minimum(rank, (sizes > 0).sum(axis=1))
        )

    @property
    def flat(self) -> np.ndarray:
        """The part of the optimal cost that lies along flat axes."""
        along: np.ndarray = np.arange(self.sizes.shape[1]) >= self.rank[:, None]
        return 0.5 * (self.target**2 * along).sum(axis=1)

    @property
    def lowest(self) -> np.ndarray:
        return self.rest + self.flat

    def landscape(self, distance: np.ndarray) -> Landscape:
        """With the axes (cost, 1). Flat directions slow nothing, and a cost with no other is given 1."""
        last = self.sizes[np.arange(len(self.rank)), self.rank - 1]
        largest, smallest = np.where(self.rank > 0, [self.sizes[:, 0], last], 1)[..., None] ** 2
        return Landscape(largest, smallest, distance[:, None])

    def steps_needed(self, alpha: float, allowed: float) -> int:
        """For the first cost: the steps of plain descent that bring it within `allowed` of the optimum."""
        rank = max(1, self.rank[0])
        pace, target = alpha * self.sizes[0, :rank] ** 2, self.target[0, :rank]
        shrink = np.minimum(pace, 2 - pace)
        decay = np.log1p(-shrink.clip(pace[-1], 1))

        def short(steps: int) -> bool:
            return bool(0.5 * target**2 @ np.exp(2.0 * steps * decay) > allowed)

        low, high = 0, 1
        while short(high) and high < 10**300:
            low, high = high, 2 * high
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if short(middle) else (low, middle)
        return high


def sweep_quadratic(
    quadratic: Quadratic,
    unrotated: Callable[[], Problem],
    rise: np.ndarray,
    distance: np.ndarray,
    stepping: Stepping,
    offset: np.ndarray | None = None,
) -> Runs:
    """Solvers that depend on the coordinates run on `unrotated()`: the same costs, less `offset`."""
    start, sizes, Vt, target, rest, _ = quadratic
    solver, landscape = stepping.solver, quadratic.landscape(distance)
    flat = quadratic.flat
    if not solver.rotates:
        offset = np.zeros_like(rest) if offset is None else offset
        lowest = (rest - offset + flat)[:, None]
        yardstick = Yardstick(
            lowest, rise[:, None], offset[:, None], landscape, solver.automatic_rate(landscape)
        )
        return sweep_problem(unrotated(), yardstick, stepping)

    safe = solver.automatic_rate(landscape)
    yardstick = Yardstick(flat[:, None], rise[:, None], rest[:, None], landscape, safe, exact=True)
    sizes, target, alphas = sizes[:, None], target[:, None], rates_for(yardstick, stepping)
    problem = Problem(diagonal_cost, np.zeros(sizes.shape), (sizes, target), sizes.shape[2], lanes=True)
    limit = solver.limit if stepping.schedule is None else None
    descent = drive(problem, stepping, alphas, goal_for(yardstick, stepping), yardstick.offset, limit is None)

    if descent.held is not None and limit is not None:
        with precision():
            ends = in_own_axes(descent.held, sizes, target, alphas, limit, start, Vt)
        return judge(
            descent._replace(params=np.asarray(ends[0]), steady=np.asarray(ends[1])),
            alphas,
            yardstick,
            stepping,
        )
    if limit is not None:
        u = descent.params.reshape(len(start), alphas.shape[2], -1)
        descent = descent._replace(steady=steady_cost(u, sizes, target, alphas, limit))

    def rotated(values: np.ndarray, origin: np.ndarray | float) -> np.ndarray:
        return (origin + values.reshape(len(start), -1, values.shape[-1]) @ Vt).reshape(
            *values.shape[:-1], -1
        )

    descent = descent._replace(params=rotated(descent.params, start[:, None]))
    if descent.path is not None and descent.gradients is not None:
        descent = descent._replace(
            path=rotated(descent.path, start[:, None]), gradients=rotated(descent.gradients, 0)
        )
    return judge(descent, alphas, yardstick, stepping)
