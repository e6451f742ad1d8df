"""What the engine answers: flat arrays with one leading axis of runs."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from jaxreg.runtime.linalg import concatenate_padded

STATUSES = np.array(["converged", "slow", "oscillating", "diverged"])
CONVERGED, SLOW, OSCILLATING, DIVERGED = range(4)


class Deferred:
    """An array that is fetched from its device when first read, which frees it there."""

    def __init__(self, fetch: Callable[[], np.ndarray]) -> None:
        self._source: Callable[[], np.ndarray] | np.ndarray = fetch

    def __array__(self, dtype: np.dtype | None = None, copy: bool | None = None) -> np.ndarray:
        if callable(source := self._source):
            self._source = source = source()
        return np.asarray(source, dtype, copy=copy)

    def __reduce__(self) -> tuple[Callable[..., np.ndarray], tuple[np.ndarray]]:
        return np.asarray, (np.asarray(self),)


class _Fields(NamedTuple):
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


class Runs(_Fields):
    """NaN marks what does not apply. The history may be given as a `Deferred`, and reads as an array."""

    __slots__ = ()

    @property
    def history(self) -> np.ndarray:
        history = super().history
        return np.asarray(history) if isinstance(history, Deferred) else history

    def _asdict(self) -> dict[str, object]:
        return super()._asdict() | {"history": self.history}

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

    def field_of(field: Sequence[np.ndarray]) -> np.ndarray | Deferred | None:
        if any(isinstance(part, Deferred) for part in field):
            return Deferred(lambda: combine(list(map(np.asarray, field))))
        return None if field[0] is None else combine(field)

    return Runs._make((parts[0].steps, labels, *map(field_of, list(zip(*parts, strict=True))[2:])))
