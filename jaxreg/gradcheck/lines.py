"""Straight lines through points, along each of which one group of coordinates moves."""

import numpy as np

from jaxreg.gradcheck.cost import Cost

_CHUNK_NUMBERS = 2**16


class Lines:
    """One line for each row of `points` and each group. A unit along it is that row's `moves`.

    `labels` gives each coordinate's group, or -1. Without it, every coordinate is a group of its own.
    """

    def __init__(
        self, cost: Cost, points: np.ndarray, moves: np.ndarray, labels: np.ndarray | None = None
    ) -> None:
        self.cost, self.points, self.moves = cost, points, moves
        self._are_single = labels is None
        self.labels = np.arange(points.shape[1]) if labels is None else labels
        self.count = points.shape[1] if labels is None else int(labels.max()) + 1

    def values(self, at: np.ndarray, groups: np.ndarray, distances: np.ndarray) -> np.ndarray:
        """The cost at a distance along each of these lines: one row forwards, and one backwards."""
        size, batch = self.points.shape[1], self.cost.batch
        chunk = batch * max(1, _CHUNK_NUMBERS // (size * batch))
        values = np.empty((2, len(at)))
        if chunk == 1:  # long vectors, in which a group is worth picking out
            for i, (row, group, distance) in enumerate(zip(at, groups, distances, strict=True)):
                members = np.flatnonzero(self.labels == group)
                both = np.tile(self.points[row], (2, 1))
                both[:, members] += np.outer([distance, -distance], self.moves[row, members])
                values[:, i] = self.cost.values(both)
            return values
        for first in range(0, len(at), chunk):
            part = slice(first, first + chunk)
            origins = self.points[at[part]]
            moves = self.moves[at[part]] * (distances[part, None] * (self.labels == groups[part, None]))
            values[:, part] = self.cost.values(np.concatenate([origins + moves, origins - moves])).reshape(
                2, -1
            )
        return values

    def along(self, gradients: np.ndarray, at: int | None = None) -> np.ndarray:
        """The slope along each line, by a gradient for each point, or by several for the one `at`."""
        return self._sums(gradients * (self.moves if at is None else self.moves[at]))

    def length(self, gradients: np.ndarray) -> np.ndarray:
        """The size that those slopes have before their terms cancel."""
        terms = gradients * self.moves
        return abs(terms) if self._are_single else np.sqrt(self._sums(terms**2))

    def _sums(self, table: np.ndarray) -> np.ndarray:
        if self._are_single:
            return table
        bins = self.labels + 1
        return np.array([np.bincount(bins, row, self.count + 1)[1:] for row in table])
