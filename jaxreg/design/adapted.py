"""Polynomials that suit where a column's values lie, for when Chebyshev's over its range do not.

A far outlier squeezes the other rows into a sliver of the range, where high degrees cannot be told apart.
Products of (x − node) can, if the outlier is the first node: they are exactly zero there.
"""

from collections.abc import Iterator

import numpy as np

from jaxreg.design.batch import Batch
from jaxreg.design.host_rows import block_extremes
from jaxreg.design.terms import Recurrence

_SAMPLE_ROWS, _TAIL_ROWS = 4096, 8
_FAR, _FAR_IF_FREE, _LOST = 300, 10, 1e10


def squeezed(
    sample: np.ndarray, low: np.ndarray, high: np.ndarray, degree: int, any_basis: bool
) -> np.ndarray:
    """Which columns have a far outlier. Less will do if the fit is the same in `any_basis`."""
    ordered, tenth = np.sort(sample, axis=0), max(1, len(sample) // 10)
    bulk = ordered[-1 - tenth] - ordered[tenth] if len(sample) > 4 else 0 * low
    ratio = min(_FAR, max(_FAR_IF_FREE, _LOST ** (1 / degree))) if any_basis else _FAR
    return (bulk > 0) & (high - low > ratio * bulk)


def sample_with_tails(batches: Iterator[Batch]) -> tuple[np.ndarray, np.ndarray]:
    """Rows evenly spread, and each column's lowest and highest few values."""
    samples, tails, stride = list[np.ndarray](), np.empty(0), 1
    for batch in batches:
        X = np.asarray(batch.X)
        while sum(map(len, samples)) + len(X) // stride > 2 * _SAMPLE_ROWS:
            samples, stride = [np.concatenate(samples)[::2]] if samples else [], 2 * stride
        samples.append(X[::stride].astype(float))
        pieces = [block_extremes(piece) for piece in np.array_split(X, min(len(X), 256))]
        ordered: np.ndarray = np.concatenate([tails.reshape(-1, X.shape[1]), *pieces])
        ordered.sort(axis=0)
        tails = np.concatenate([ordered[:_TAIL_ROWS], ordered[-_TAIL_ROWS:]])
    return np.concatenate(samples), tails


def recurrence_for(sample: np.ndarray, tails: np.ndarray, outlying: np.ndarray, degree: int) -> Recurrence:
    columns = []
    for values, ends, far in zip(sample.T, tails.T, outlying.tolist(), strict=True):
        # Orthogonal polynomials end where the values do, and their recurrence is unstable at an outlier.
        few = len(np.unique(values)) <= 2 * degree
        columns.append(
            _through_nodes(np.append(values, ends), degree) if far or few else _orthonormal(values, degree)
        )
    return tuple(tuple(map(tuple, part)) for part in np.transpose(columns, (2, 1, 0)).tolist())


def _through_nodes(x: np.ndarray, degree: int) -> list[tuple[float, float, float]]:
    """Each node is where the product so far is largest, which keeps the products well conditioned."""
    steps, product, node = [], np.ones(len(x)), x[abs(x - np.median(x)).argmax()]
    for _ in range(degree):
        product = product * (x - node)
        stretch = 1 / (abs(product).max() or np.ptp(x) or 1)
        steps.append((stretch, node, 0.0))
        product, node = product * stretch, x[abs(product).argmax()]
    return steps


def _orthonormal(x: np.ndarray, degree: int) -> list[tuple[float, float, float]]:
    """Over these values, by Stieltjes's method."""
    steps, before, current, size = [], np.zeros(len(x)), np.ones(len(x)), 0.0
    for _ in range(degree):
        node = float(x @ current**2) / len(x)
        following = (x - node) * current - size * before
        new = float(following @ following / len(x)) ** 0.5
        steps.append((1 / new, node, size / new))
        before, current, size = current, following / new, new
    return steps
