"""Rows in which a category of many levels is one column of numbers, and their moments without indicators."""

from typing import NamedTuple

import numpy as np

from jaxreg.design.basis import Basis
from jaxreg.design.batch import Batch
from jaxreg.design.moments import Moments
from jaxreg.design.reduction import moments_of, reduce_rows, usable
from jaxreg.design.terms import Form
from jaxreg.runtime.linalg import triangular


class Packing(NamedTuple):
    """One column stands for `size` indicators. It holds which of them is 1, or −1 for none."""

    start: int
    size: int

    def unpacked(self, X: np.ndarray) -> np.ndarray:
        indicators = X[:, self.start, None] == np.arange(self.size)
        return np.hstack([X[:, : self.start], indicators, X[:, self.start + 1 :]])

    def reduce(self, batch: Batch, form: Form) -> Moments:
        """At degree 1, the rows have the moments of each level's mean, and of the deviations from those."""
        (start, size), count = self, len(batch.y)
        level, weights = batch.X[:, start].astype(np.intp) + 1, batch.weights
        totals = np.bincount(level, weights, size + 1).astype(float)
        seen, weight = np.flatnonzero(totals), totals.sum()
        columns = np.vstack([batch.X.T, batch.y])
        columns[start] = 0
        ends = usable(np.array([columns.min(axis=1), columns.max(axis=1)]))
        origin = np.median(columns[:, :: max(1, count // 15)], axis=1)
        columns -= origin[:, None]
        means = np.zeros((len(columns), size + 1))
        for column, mean in zip(columns, means, strict=True):
            for _ in range(2):  # the second time takes out the rounding of the first
                part = np.bincount(level, column if weights is None else column * weights, size + 1)
                part[seen] /= totals[seen]
                column -= part[level]
                mean += part
        within = reduce_rows(Batch(columns[:-1].T, columns[-1], weights), Form(), None).factor[0]

        def widened(rows: np.ndarray, indicators: np.ndarray | float) -> np.ndarray:
            middle = np.broadcast_to(indicators, (len(rows), size))
            return np.hstack([rows[:, :start], middle, rows[:, start + 1 :]])

        indicators = seen[:, None] == 1 + np.arange(size)
        between = np.insert(widened(means.T[seen], indicators), 0, 1, axis=1) * np.sqrt(
            totals[seen, None] / weight
        )
        heaviest_first = between[np.argsort(-totals[seen], kind="stable")]
        R = triangular(np.vstack([heaviest_first, np.insert(widened(within, 0), 0, 0, axis=1)]))
        low, high = widened(ends, np.array([indicators.all(axis=0), indicators.any(axis=0)]))[:, None, :-1]
        basis = Basis(low, high, *form)
        return moments_of(basis, np.array([count]), np.array([weight]), widened(origin[None], 0), R[None])
