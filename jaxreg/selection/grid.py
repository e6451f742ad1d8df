"""The degrees and penalties that share a design, and their runs, in the order (set, width, penalty, rate)."""

from typing import NamedTuple

import numpy as np

from jaxreg.design.design import Design
from jaxreg.objective.penalties import Penalty
from jaxreg.optimize.runs import Runs


class Variants(NamedTuple):
    """What is tried at each degree, in arrays of one length. NaN is no quantile."""

    l2: np.ndarray
    l1: np.ndarray
    quantile: np.ndarray

    def take(self, index: slice | np.ndarray) -> "Variants":
        return Variants(self.l2[index], self.l1[index], self.quantile[index])


class Grid(NamedTuple):
    widths: list[int]
    variants: Variants
    start: np.ndarray | None
    positive: bool = False

    @property
    def l2(self) -> np.ndarray:
        return self.variants.l2

    @property
    def size(self) -> int:
        return len(self.widths) * len(self.l2)

    @property
    def kinked(self) -> bool:
        return self.positive or bool(self.variants.l1.any())

    @property
    def unpenalised(self) -> np.ndarray:
        """For each variant: its fit is the same in any basis."""
        return (self.l2 == 0) & (self.variants.l1 == 0) & (not self.positive)

    def penalty(self, free: np.ndarray) -> Penalty | None:
        """With the axes of `free`. The intercept is never penalised."""
        which = free & (np.arange(free.shape[-1]) > 0)
        l2, l1 = (np.resize(part, (self.size, 1)) * which for part in self.variants[:2])
        if not self.kinked:
            return Penalty(l2) if self.l2.any() else None
        return Penalty(l2, l1, np.where(which, np.inf, 0) if self.positive else None)

    def origin(self, free: np.ndarray) -> np.ndarray:
        """Where descent starts."""
        return free * (0.0 if self.start is None else self.start)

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
