"""The variance of a mean gradient, from the rows' own gradients, a block at a time.

The rows come in coordinates where the Hessian is the identity, so this is the covariance of the fit.
"""

from typing import NamedTuple

import numpy as np

from jaxreg.linear.predictor import CLUSTERED, SANDWICH

type Part = tuple[np.ndarray, ...]


class Block(NamedTuple):
    rows: np.ndarray
    slopes: np.ndarray
    bends: np.ndarray
    """The loss's first and second derivatives."""
    weights: np.ndarray
    clusters: np.ndarray | None


class Meat:
    """Independent rows. `part` may run on any thread, and `add` takes the parts in the rows' order."""

    def __init__(self, rows: int, counted: bool, weight: float) -> None:
        """If `counted`, weights are repeats. `weight` is that of all rows."""
        self._rows, self._counted, self._weight = rows, counted, weight
        self._sum: np.ndarray | float = 0.0

    def part(self, block: Block) -> Part:
        scores = self._scores(block._replace(weights=np.sqrt(block.weights)) if self._counted else block)
        return (scores.T.dot(scores),)

    def _scores(self, block: Block) -> np.ndarray:
        return block.rows * (block.slopes * block.weights / self._weight)[:, None]

    def add(self, part: Part) -> None:
        self._sum = self._sum + part[0]

    def total(self, count: float, freedom: float) -> np.ndarray:
        return np.asarray(self._sum)

    def freedom(self, residual: float) -> float:
        return residual

    def refusal(self) -> str | None:
        """Why there is no covariance, if so."""
        return None


class _LeftOut(Meat):
    """HC3: each row's residual is the one that it would have, were it left out."""

    _pinned = False

    def part(self, block: Block) -> Part:
        rows, slopes, bends, weights, _ = block
        left = 1 - np.vecdot(rows, rows) * bends * (1 if self._counted else weights) / self._weight
        self._pinned |= bool(left.min() < 1e-10)
        return super().part(block._replace(slopes=slopes / left))

    def refusal(self) -> str | None:
        return "hc3 is undefined, because one row alone decides a coefficient" if self._pinned else None


class _Serial(Meat):
    """Newey and West's. Its triangular weights are the sums over a sliding window, squared."""

    _recent: np.ndarray | None = None

    @property
    def _lags(self) -> int:
        return int(4 * (self._rows / 100) ** (2 / 9))

    def part(self, block: Block) -> Part:
        return (self._scores(block),)

    def add(self, part: Part) -> None:
        (scores,), lags = part, self._lags
        recent = np.zeros((lags, scores.shape[1])) if self._recent is None else self._recent
        joined = np.concatenate([recent, scores])
        running = np.pad(joined, ((1, 0), (0, 0))).cumsum(axis=0)
        windows, self._recent = running[lags + 1 :] - running[: len(scores)], joined[len(scores) :].copy()
        self._sum = self._sum + windows.T @ windows / (lags + 1)

    def total(self, count: float, freedom: float) -> np.ndarray:
        assert self._recent is not None
        last = self._recent[::-1].cumsum(axis=0)  # the windows that reach past the end
        return self._sum + last.T @ last / (self._lags + 1)


class _Clustered(Meat):
    """The gradients are summed within each cluster, with the usual correction for few clusters."""

    _clusters: Part | None = None

    def part(self, block: Block) -> Part:
        return _by_label(np.asarray(block.clusters), self._scores(block))

    def add(self, part: Part) -> None:
        if self._clusters is None:
            self._clusters, self._waiting = part, list[Part]()
            return
        # Merged only when the waiting parts are as long as the rest, so that the work stays n log n.
        self._waiting.append(part)
        if sum(len(labels) for labels, _ in self._waiting) > len(self._clusters[0]):
            self._merged()

    def _merged(self) -> np.ndarray:
        assert self._clusters is not None
        self._clusters = _by_label(*map(np.concatenate, zip(self._clusters, *self._waiting, strict=True)))
        self._waiting = []
        return self._clusters[1]

    def total(self, count: float, freedom: float) -> np.ndarray:
        sums = self._merged()
        return sums.T @ sums * len(sums) / (len(sums) - 1) * (count - 1) / freedom

    def freedom(self, residual: float) -> float:
        return len(self._merged()) - 1

    def refusal(self) -> str | None:
        return "the rows are all in one cluster" if len(self._merged()) < 2 else None


def _by_label(labels: np.ndarray, scores: np.ndarray) -> Part:
    order = np.argsort(labels, kind="stable")
    distinct, starts = np.unique(labels[order], return_index=True)
    return distinct, np.add.reduceat(scores[order], starts)


def meat_for(kind: str, rows: int, counted: bool, weight: float) -> Meat:
    return {SANDWICH: Meat, "hc3": _LeftOut, "hac": _Serial, CLUSTERED: _Clustered}[kind](
        rows, counted, weight
    )
