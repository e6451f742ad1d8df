"""Passes over rows in host memory: cache-sized blocks, spread over the cores, multiplied by BLAS."""

import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from jaxreg.design.basis import Basis
from jaxreg.design.gram import gram_parts, whole_gram
from jaxreg.runtime.threads import CORES, parallel_map, serial_blas

_BLOCK_VALUES = 1 << 17
_TASK_VALUES = 1 << 23
_WORTH_THREADS = 600_000
_FOLD = 32


def block_rows(width: int) -> int:
    # A wide block's Gram matrix must be worth adding up.
    return max(512, max(_BLOCK_VALUES // width, min(width, 2048)) // _FOLD * _FOLD)


def in_blocks[Result](
    rows: int, width: int, task: Callable[[Iterator[slice]], Result], folded: bool = True
) -> list[Result]:
    """Calls `task` on runs of consecutive blocks, in parallel when that pays."""
    block = block_rows(width)

    def run(span: range) -> Result:
        # The last few rows get a block of their own, so that all the others can be folded.
        edges = sorted(
            {*span, span.stop - (span.stop - span.start) % _FOLD * (folded and rows > 1000), span.stop}
        )
        return task(itertools.starmap(slice, itertools.pairwise(edges)))

    if rows * width < _WORTH_THREADS:
        return [run(range(0, rows, block))]
    # A task may return width² values, so wide tasks are longer, and their results stay small beside the rows.
    tasks = CORES * -(-rows * width // (CORES * max(_TASK_VALUES, 200 * width**2)))
    length = -(-rows // (tasks * _FOLD)) * _FOLD
    with serial_blas():
        return parallel_map(run, [range(at, min(at + length, rows), block) for at in range(0, rows, length)])


def _folded(block: np.ndarray) -> np.ndarray:
    """Several rows side by side, because NumPy's loops are slow along a short last axis."""
    foldable = block.flags.c_contiguous and len(block) % _FOLD == 0
    return block.reshape(-1, _FOLD * block.shape[1]) if foldable else block


def block_extremes(block: np.ndarray) -> np.ndarray:
    """The lowest and the highest value of each column, as two rows. NaN shows in both."""
    folded, width = _folded(block), block.shape[1]
    low, high = folded.min(axis=0).reshape(-1, width), folded.max(axis=0).reshape(-1, width)
    return np.array([low.min(axis=0), high.max(axis=0)], float)


class HostRows(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray | None

    def extremes(self, basis: Basis | None = None, powers: bool = False) -> np.ndarray:
        """Of the columns, or of a basis's terms."""

        def task(blocks: Iterator[slice]) -> np.ndarray:
            terms = (basis.terms(self.X[rows], powers) if basis else self.X[rows] for rows in blocks)
            return np.vstack([block_extremes(block) for block in terms])

        return block_extremes(
            np.vstack(in_blocks(len(self.y), basis.width if basis else self.X.shape[1], task))
        )

    def gram(
        self, basis: Basis, origin: np.ndarray, trend: np.ndarray | None, whitening: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The Gram matrix about `origin`, and the columns' extremes unless those are known already."""
        tiled, first_look = np.tile(origin[:-1], _FOLD), basis.degree == 1 and whitening is None

        def task(blocks: Iterator[slice]) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
            middle, edges = np.zeros((basis.width,) * 2), np.zeros((2, basis.width + 2))
            extremes, buffer = [], np.empty(0)
            for rows in blocks:
                terms = basis.terms(self.X[rows])
                folded = _folded(terms)
                if buffer.shape != folded.shape:
                    buffer = np.empty_like(folded, float)  # reused: fresh pages cost more than the arithmetic
                shifted = np.subtract(folded, tiled[: folded.shape[1]], out=buffer).reshape(terms.shape)
                extremes.append(block_extremes(terms) if first_look else np.zeros((2, 1)))
                weights = None if self.weights is None else self.weights[rows]
                parts = gram_parts(shifted, self.y[rows] - origin[-1:], weights, trend, whitening)
                middle += parts[0]
                edges += parts[1]
            return middle, edges, extremes

        middles, edges, extremes = zip(*in_blocks(len(self.y), basis.width, task), strict=True)
        seen = block_extremes(np.concatenate([part for parts in extremes for part in parts]))
        return whole_gram(sum(middles[1:], middles[0]), sum(edges[1:], edges[0])), seen
