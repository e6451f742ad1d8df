"""The degrees and penalties that share a design, and their runs, in the order (set, width, penalty, rate)."""

from typing import NamedTuple

import numpy as np

from jaxreg.design.design import Design
from jaxreg.optimize.runs import Runs


class Grid(NamedTuple):
    widths: list[int]
    l2: np.ndarray
    start: np.ndarray | None

    @property
    def size(self) -> int:
        return len(self.widths) * len(self.l2)

    def free(self, design: Design) -> np.ndarray:
        """Which entries of θ can move: (set, width × penalty, 1 + terms)."""
        terms = design.inert.shape[1]
        used = np.arange(1 + terms) <= np.array(self.widths).repeat(len(self.l2))[:, None]
        return design.free(terms)[:, None] & used

    def distance(self, design: Design, size: np.ndarray) -> np.ndarray:
        """The size of the predictions over that of the largest scaled column: (set, width × penalty)."""
        squares = np.insert(np.sum(design.factor[..., :-1] ** 2, axis=1) + design.mean**2, 0, 1, axis=1)
        largest = (squares[:, None] * self.free(design)).max(axis=2)
        return np.where(size * largest > 0, size / np.sqrt(largest), 1)


def with_slopes(design: Design, grid: Grid, runs: Runs) -> Runs:
    """Runs of descent, labelled with the numbers that their models predict with."""
    free = grid.free(design)[:, :, None]
    theta = np.where(free, runs.params.reshape(*free.shape[:2], -1, free.shape[3]), np.float64(0))
    theta = theta.reshape(len(free), -1, free.shape[3])
    slopes, level = design.slopes(theta[..., 1:]), design.level(theta)
    runs = runs._replace(params=theta.reshape(runs.params.shape))
    return runs.labelled(slopes=slopes.reshape(level.size, -1), level=level.ravel())


def of_minima(
    design: Design,
    coef: np.ndarray,
    slopes: np.ndarray,
    level: np.ndarray,
    cost: np.ndarray,
    found: np.ndarray | bool = True,
) -> Runs:
    """The arguments have the axes (set, width × penalty)."""
    intercept = design.y_mean[:, None] + level - np.matvec(coef, design.mean)
    theta = np.concatenate([intercept[..., None], coef], axis=2).reshape(cost.size, -1)
    runs = Runs.of_minima(theta, cost.ravel(), np.ravel(found))
    return runs.labelled(slopes=slopes.reshape(cost.size, -1), level=level.ravel())
