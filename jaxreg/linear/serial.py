"""Whether neighbouring rows have alike errors, judged on a few stretches, which bounds the work."""

from typing import NamedTuple

import numpy as np

from jaxreg.design.batch import Batch
from jaxreg.design.folds import select
from jaxreg.design.packed import Packing
from jaxreg.runtime.linalg import EPS

_STRETCHES, _STRETCH_ROWS, _MOST_VALUES = 4, 512, 1 << 17
_SIGNIFICANT = 3


class Stretches(NamedTuple):
    rows: Batch
    length: int

    def correlation(self, residuals: np.ndarray, size: float, strong: float) -> float | None:
        """If it is above `strong` and beyond chance. `size` is that of y, whose rounding has no pattern."""
        if abs(residuals).max() < 1e4 * EPS * size:
            return None
        if self.rows.weights is not None:
            residuals = residuals * np.sqrt(self.rows.weights)
        residuals, least = residuals.reshape(-1, self.length), max(strong, _SIGNIFICANT / residuals.size**0.5)
        # Signs settle most cases, in a fraction of the time that sorting takes.
        signs = residuals > np.partition(residuals.ravel(), residuals.size // 2)[residuals.size // 2]
        if not np.count_nonzero(signs[:, 1:] == signs[:, :-1]) > (0.5 + least / 12) * residuals.size:
            return None
        residuals = residuals - np.median(residuals)
        bound = np.quantile(abs(residuals), 0.9)  # so that a few outliers cannot hide it
        residuals = residuals.clip(-bound, bound) / bound
        residuals -= residuals.mean()  # skewed errors lie mostly to one side of their median
        near, far = (
            np.sum(residuals[:, lag:] * residuals[:, :-lag]) / np.sum(residuals**2) for lag in (1, 2)
        )
        # Errors that reverse within two rows are a cycle too fast for the fit to learn from its neighbours.
        return float(near) if near > least and far > -strong / 2 else None


def stretches_of(batch: Batch, packing: Packing | None) -> Stretches:
    """Copies, on the host."""
    count, width = len(batch.y), batch.X.shape[1] + (packing.size if packing else 0)
    length = max(64, min(_STRETCH_ROWS, _MOST_VALUES // (_STRETCHES * width)))
    rows = batch._replace(labels=None, clusters=None)
    if count <= _STRETCHES * length:
        length = count
    else:
        starts = np.arange(_STRETCHES) * (count - length) // (_STRETCHES - 1)
        rows = select(rows, (starts[:, None] + np.arange(length)).ravel())
    rows = rows._replace(X=packing.unpacked(rows.X)) if packing else rows
    return Stretches(Batch._make(None if part is None else np.array(part, float) for part in rows), length)
