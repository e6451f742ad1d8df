"""What the engine is asked: which costs to descend, how to step, and what to measure the runs against."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from jaxreg.optimize.solvers import Landscape, Schedule, Solver
from jaxreg.runtime.arrays import Array, Tree

if TYPE_CHECKING:
    from jaxreg.runtime.placement import Placement

DEFAULT_STEPS = 1000

type Cost = Callable[..., Array]
"""(params, *args) -> one number."""
type Slope = Callable[..., tuple[Array, Tree]]
"""(params, *args) -> the cost and its gradient."""
type KinksOf = Callable[[Tree], tuple[Array, Array]]
"""(the last argument) -> how steeply the cost rises to the left and right of each parameter's zero."""
type Progress = Callable[[float], None]


class Minibatches(NamedTuple):
    """Steps follow `cost(params, batch, the problem's last argument)`, an estimate of the problem's cost."""

    cost: Cost
    deal: Callable[[Iterable[int]], Iterator[Tree]]
    """For each count of epochs, arrays with the axes (epoch, batch, ...)."""
    each_epoch: int
    values: int
    """How many numbers an epoch holds."""


class Problem(NamedTuple):
    """A grid of costs `cost(params, *args)`, with the axes (group, variant).

    Every array of `start` and `args` has those two axes first. As in broadcasting, an axis of length 1 is
    shared: so rows belong to a group, and are not copied for each penalty tried on them.
    """

    cost: Cost
    start: Tree
    args: tuple[Tree, ...]
    work: float
    """Of one evaluation, in multiply-adds, roughly."""
    slope: Slope | None = None
    """In place of `jax.value_and_grad(cost)`."""
    tile: int = 4096
    """How many runs a CPU core should take at a time."""
    lanes: bool = False
    """The arguments are so small that the runs should fill the CPU's vector lanes."""
    sharded: bool = False
    """The devices have split the arguments among them, so they cannot split the runs."""
    foreign: bool = False
    """The cost calls a user's code."""
    batches: Minibatches | None = None
    kinks: KinksOf | None = None
    """For parameters that are one vector. At a zero, the cost's own gradient must leave the kink out."""


class Yardstick(NamedTuple):
    """What runs are measured against, with the axes (group, variant)."""

    lowest: np.ndarray
    rise: np.ndarray
    """A difference in cost that counts as large. Tolerances are fractions of it."""
    offset: np.ndarray
    """Is left out of the problem's cost and added to the results, so that it cannot swamp the rest."""
    landscape: Landscape
    safe_alpha: np.ndarray
    exact: bool = False
    """The curvature is the same everywhere."""


class Stepping(NamedTuple):
    """How one solver is to be run."""

    solver: Solver
    rates: np.ndarray | Literal["auto", "grid"]
    """Rates, or each problem's own, or a spread around the first problem's."""
    steps: int | None
    until_converged: bool
    epochs: int | None
    batch_size: int | None
    schedule: Schedule | None
    dtype: type[np.floating]
    record: bool
    kept: int
    """The most entries of the history to keep."""
    placement: "Placement | None"
    progress: Progress
    name: str = ""
    """As the results show it."""
    kinked: bool = False
    """The minimum lies on kinks of the cost, where steps never come to rest."""

    @property
    def rate_count(self) -> int:
        """For a grid that is yet to be chosen, the most that it can have."""
        return len(self.rates) if isinstance(self.rates, np.ndarray) else 12 if self.rates == "grid" else 1


def share(progress: Progress, first: int, last: int, total: int) -> Progress:
    """Reports for the stretch from `first` to `last` of a longer job."""
    return lambda done: progress((first + done * (last - first)) / total)
