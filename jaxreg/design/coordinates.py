"""Coordinates in which a solver searches one training set, and the rows in them, a block at a time."""

__lazy_modules__ = ["jaxreg.runtime.placement"]

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from jaxreg.design.batch import Batch
from jaxreg.design.design import Design
from jaxreg.design.folds import select
from jaxreg.design.host_rows import block_rows, in_blocks
from jaxreg.runtime.linalg import column_norms
from jaxreg.runtime.placement import on_host, precision

_DEVICE_BLOCK = 1 << 26
_FEW_VALUES = 1 << 18
_HARMLESS_GROWTH = 1000


class Coordinates:
    """v = (the mean prediction, u), where the scaled coefficients are `axes` times u.

    `axes` is a matrix, or a vector that stands for a diagonal one.
    """

    def __init__(self, design: Design, index: int, axes: np.ndarray, rows: int) -> None:
        width = len(axes)
        self.axes, self.intercept, self.size = axes, design.intercept, 1 + axes.shape[-1]
        self._scaling, self._mean = design.scaling(index), design.mean[index, :width]
        self.from_columns: np.ndarray | None = None
        """If X is used as it is: from v to the intercept and coefficients of X's own columns."""
        if design.moments.basis.degree == 1 and rows > 10 * width and rows * width > _FEW_VALUES:
            slopes = self._scaling.multiplier[:, None] * (axes if axes.ndim == 2 else np.diag(axes))
            centre = design.moments.mean[index, :-1]
            sizes = np.hypot(centre, column_norms(design.moments.factor[index, :, :-1]))
            if (sizes @ abs(slopes)).max(initial=0) < _HARMLESS_GROWTH:
                self.from_columns = np.block([[1, -centre @ slopes], [0 * centre[:, None], slopes]])

    def theta(self, v: np.ndarray) -> np.ndarray:
        coef = self.axes @ v[1:] if self.axes.ndim == 2 else self.axes * v[1:]
        return np.concatenate([[v[0] - self._mean @ coef], coef])

    def nearest(self, theta: np.ndarray) -> np.ndarray:
        """The inverse of `theta`."""
        coef, axes = theta[1 : 1 + len(self.axes)], self.axes
        if not coef.any():
            return np.append(theta[0] * self.intercept, np.zeros(self.size - 1))
        u = np.linalg.lstsq(axes, coef)[0] if axes.ndim == 2 else coef / np.where(axes > 0, axes, np.inf)
        return np.concatenate([[(theta[0] + self._mean @ coef) * self.intercept], u])

    def columns(self, X: np.ndarray) -> np.ndarray:
        """What u multiplies, or with `from_columns`, X itself."""
        if self.from_columns is not None:
            return X.astype(float, copy=False)
        centred = self._scaling(X)[:, : len(self.axes)] - self._mean
        return centred @ self.axes if self.axes.ndim == 2 else centred * self.axes

    def on_columns(self, v: np.ndarray) -> np.ndarray:
        """The intercept and the coefficients of `columns`."""
        return v if self.from_columns is None else self.from_columns @ v

    def rows(self, columns: np.ndarray) -> np.ndarray:
        """What v multiplies."""
        xp = columns.__array_namespace__()
        whole = xp.concatenate([xp.full((len(columns), 1), float(self.intercept)), columns], axis=1)
        return whole if self.from_columns is None else whole @ self.from_columns

    def holds(self, rows: int) -> bool:
        """Whether that many rows are worth keeping in these coordinates."""
        return self.from_columns is None and (rows * self.size <= _FEW_VALUES or rows < 4 * self.size)


def over_blocks[Result](
    batch: Batch, width: int, task: Callable[[Batch], Result], with_jax: bool = True
) -> list[Result]:
    """The task's results for consecutive blocks of rows, on the host's cores or where the rows are."""
    count = len(batch.y)
    if not isinstance(batch.X, np.ndarray):
        length = count if len(batch.X.devices()) > 1 else max(1, _DEVICE_BLOCK // width)
        return [task(select(batch, slice(at, at + length))) for at in range(0, count, length)]

    def run(blocks: Iterator[slice]) -> list[Result]:
        with on_host() if with_jax else nullcontext():
            return [task(select(batch, rows)) for rows in blocks]

    return [result for results in in_blocks(count, width, run, folded=False) for result in results]


def beside(batch: Batch) -> AbstractContextManager[None]:
    """For JAX calls on these rows, which are to run where the rows are."""
    return on_host() if isinstance(batch.X, np.ndarray) else precision()


def room_for(rows: int, width: int) -> int:
    """The most rows that a block has."""
    return min(rows, block_rows(width))
