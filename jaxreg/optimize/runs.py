"""What the engine answers: flat arrays with one leading axis of runs."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from jaxreg.runtime.linalg import concatenate_padded

STATUSES = np.array(["converged", "slow", "oscillating", "diverged"])
CONVERGED, SLOW, OSCILLATING, DIVERGED = range(4)


class Runs(NamedTuple):
    """NaN marks what does not apply."""

    steps: np.ndarray
    """The update counts of the history's entries, which all runs share."""
    labels: Mapping[str, np.ndarray]
    """The settings that tell the runs apart, and whatever else their maker knows about each."""
    params: np.ndarray
    cost: np.ndarray
    excess: np.ndarray
    status: np.ndarray
    arrived: np.ndarray
    """The step since which a run has been within the tolerance, or 0."""
    alpha: np.ndarray
    alpha_max: np.ndarray
    safe_alpha: np.ndarray
    initial: np.ndarray
    """The cost at the start."""
    history: np.ndarray
    path: np.ndarray | None = None
    gradients: np.ndarray | None = None

    @classmethod
    def of_minima(cls, params: np.ndarray, cost: np.ndarray, found: np.ndarray | bool = True) -> Self:
        """Runs that had no rate."""
        none, zero = np.full(len(cost), np.nan), np.zeros(len(cost), int)
        excess, status = np.where(found, zero, none), np.where(found, zero + CONVERGED, SLOW)
        return cls(
            np.ones(1, int), {}, params, cost, excess, status, zero, none, none, none, none, cost[:, None]
        )

    def labelled(self, **labels: np.ndarray) -> Self:
        return self._replace(labels={**self.labels, **labels})

    def take(self, index: np.ndarray) -> "Runs":
        return _combined([self], lambda parts: parts[0][index])


def joined(parts: Sequence[Runs]) -> Runs:
    """One after another. Those with fewer parameters end in zeros."""
    return parts[0] if len(parts) == 1 else _combined(parts, concatenate_padded)


def _combined(parts: Sequence[Runs], combine: Callable[[Sequence[np.ndarray]], np.ndarray]) -> Runs:
    labels = {name: combine([part.labels[name] for part in parts]) for name in parts[0].labels}
    fields = (None if field[0] is None else combine(field) for field in list(zip(*parts, strict=True))[2:])
    return Runs._make((parts[0].steps, labels, *fields))
