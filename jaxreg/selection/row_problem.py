"""Training sets under a loss that needs the rows: their costs as one `Problem`, and their minima."""

__lazy_modules__ = ["jaxreg.runtime.processes"]

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.design.batch import Batch
from jaxreg.design.design import Design
from jaxreg.design.folds import select
from jaxreg.design.scaled_rows import Rows, capacity, place_rows
from jaxreg.linear.direct import is_wide, solve
from jaxreg.objective.losses import Loss
from jaxreg.objective.threshold import centre_and_spread, default_delta, sample_positions
from jaxreg.optimize.loop import evaluate_all
from jaxreg.optimize.minimum import Evaluate, Minima, Precision, minimise, minimise_past_kinks
from jaxreg.optimize.problem import Problem, Stepping
from jaxreg.optimize.solvers import BFGS
from jaxreg.optimize.step import Method
from jaxreg.runtime import placement
from jaxreg.runtime.errors import InputError
from jaxreg.runtime.linalg import corner
from jaxreg.runtime.processes import exchange
from jaxreg.runtime.programs import compiled, keyed, tracing
from jaxreg.runtime.threads import CORES
from jaxreg.selection.grid import Grid
from jaxreg.selection.row_cost import BlockSum, RowCost, Variant, block_size, penalty_for

_TILE = 128


class Probe(NamedTuple):
    """A loss at some predictions: its values, those for each row given alone, and its second derivatives."""

    losses: np.ndarray
    alone: np.ndarray
    bends: np.ndarray


@compiled(static=1)
def _probe(loss: Loss, prediction: np.ndarray, y: np.ndarray, delta: np.ndarray) -> list[jax.Array]:
    flat, y_flat, deltas = (part.ravel() for part in jnp.broadcast_arrays(prediction, y, delta))
    slopes = jax.grad(lambda p: loss(p, y_flat, deltas).sum())
    alone = jax.vmap(lambda p, y, delta: loss(p[None], y[None], delta)[0])(flat, y_flat, deltas)
    results = loss(flat, y_flat, deltas), alone, jax.grad(lambda p: slopes(p).sum())(flat)
    return [result.reshape(prediction.shape) for result in results]


class RowProblem:
    """Arrays have the axes (set, width × penalty). To be used under `placement.precision()`."""

    def __init__(
        self,
        design: Design,
        grid: Grid,
        batches: Sequence[Batch],
        loss: Loss,
        delta: float | None,
        stepping: Stepping,
    ) -> None:
        self.design, self.grid, self.batches, self.stepping = design, grid, batches, stepping
        self.free, self.l2 = grid.free(design), np.resize(grid.l2, (1, grid.size))
        self.start = self.free * (0.0 if grid.start is None else grid.start)
        self.loss = loss if loss.built_in else _keyed(loss)
        self.where = stepping.placement or self._default_placement()
        self._placed: dict[tuple[int, type], Rows] = {}

        counts, samples = zip(*map(self._survey, batches), strict=True)
        self.longest, self._samples = max(counts), samples
        self.centre, spread = np.array([centre_and_spread(s.y, s.weights) for s in samples]).T[..., None]
        self.spread = np.minimum(3 * spread, design.y_spread[:, None])
        """Of y: its standard deviation, unless outliers have made that meaningless."""
        self.delta = np.full(self.free.shape[:2], delta or np.nan)
        for index, (X, y, shares, *_) in enumerate(samples if loss.robust and delta is None else ()):
            terms = (design.orthogonal or design).scaling(index)(X)
            found = [default_delta(terms[:, :width], y, shares) for width in grid.widths]
            self.delta[index] = np.repeat(found, len(grid.l2))

    def _default_placement(self) -> placement.Placement:
        first, batch_size = self.batches[0], self.stepping.batch_size
        if not isinstance(first.X, np.ndarray) and not batch_size:
            return placement.holding(first.X)
        return placement.default((batch_size or len(first.y)) * self.free.size * self.stepping.rate_count)

    def _survey(self, batch: Batch) -> tuple[int, Batch]:
        """The most rows that any process holds, and a sample of the rows of all."""
        counts, before = [len(batch.y)], 0
        if self.where.spans_processes:
            counts = [int(part["rows"]) for part in exchange(rows=counts[0])]
            before = sum(counts[: jax.process_index()])
        rows = sample_positions(sum(counts)) - before
        mine = select(batch, rows[(rows >= 0) & (rows < len(batch.y))])
        X, y = np.asarray(mine.X, float), np.asarray(mine.y, float)
        weights = np.ones(len(y)) if mine.weights is None else np.asarray(mine.weights, float)
        if self.where.spans_processes:
            parts = exchange(X=X, y=y, weights=weights)
            X, y, weights = (np.concatenate([part[name] for part in parts]) for name in ("X", "y", "weights"))
        return max(counts), Batch(X, y, weights / weights.sum())

    def rows(self, design: Design, dtype: type) -> Rows:
        if (key := (id(design), dtype)) not in self._placed:
            split = not self.stepping.batch_size
            self._placed[key] = place_rows(self.batches, design, self.longest, dtype, self.where, split)
        return self._placed[key]

    def problem(self, design: Design, dtype: type, rates: int) -> Problem:
        rows, free, split = self.rows(design, dtype), self.grid.free(design), not self.stepping.batch_size
        shards, room, columns = rows.Z.shape[2:]
        runs = free[..., 0].size * rates
        runs = min(_TILE, -(-runs // CORES)) if self.where.one_cpu and rates > 1 else runs
        variant = Variant(
            free.astype(float) if len(self.grid.widths) > 1 else None,
            penalty_for(self.l2, free),
            self.delta if self.loss.robust else None,
        )
        summed = functools.partial(
            BlockSum, RowCost(self.loss), block_size(room, runs, columns, self.where.on_cpu)
        )
        args = (rows, np.array([[self.longest if shards == 1 else room]], np.int32), variant)
        work, foreign = room * (columns // 4 + 10), not self.loss.built_in
        return Problem(
            summed(False), self.start, args, work, summed(True), _TILE, sharded=split, foreign=foreign
        )

    @functools.cached_property
    def sample(self) -> tuple[np.ndarray, np.ndarray]:
        """y and the shares of each set's sample, as (set, 1, row). Fillers have no share."""
        room = capacity(max(len(sample.y) for sample in self._samples))
        y = np.array([np.resize(sample.y, room) for sample in self._samples])
        shares = np.array([np.pad(sample.weights, (0, room - len(sample.y))) for sample in self._samples])
        return y[:, None], shares[:, None]

    def predictions(self, design: Design, theta: np.ndarray) -> np.ndarray:
        """On the samples."""
        rows = np.arange(self.sample[0].shape[2])
        terms = np.array(
            [design.scaling(i)(sample.X)[rows % len(sample.y)] for i, sample in enumerate(self._samples)]
        )
        return theta[..., :1] + theta[..., 1:] @ terms.mT

    def probe(self, predictions: np.ndarray) -> Probe:
        return Probe._make(
            map(np.asarray, _probe(self.loss, predictions, self.sample[0], self.delta[..., None]))
        )

    def evaluator(self, design: Design) -> Evaluate:
        problem = self.problem(design, np.float64, 1)
        method = Method(problem.cost, problem.slope, BFGS, None)

        def evaluate(theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            value, gradient = map(np.asarray, evaluate_all(method, theta, problem.args))
            return value, gradient

        return evaluate

    def finite_cost(self, design: Design, theta: np.ndarray) -> np.ndarray:
        value, gradient = self.evaluator(design)(theta)
        return np.where(np.isfinite(value) & np.isfinite(gradient).all(axis=2), value, np.inf)

    def minima(self) -> list[tuple[Design, np.ndarray, Minima]]:
        """For each design: which variants it has solved. Without a penalty, the best-conditioned one does."""
        orthogonal, free = self.design.orthogonal, self.l2[0] == 0
        parts = [(self.design, ~free), (orthogonal, free)] if orthogonal else [(self.design, free | True)]
        return [(design, which, self._minimise(design)) for design, which in parts if which.any()]

    def _minimise(self, design: Design) -> Minima:
        start, whitening = _least_squares(design, self.grid)
        level, evaluate = np.zeros_like(start), self.evaluator(design)
        level[..., 0], spread = self.centre * design.intercept, self.spread
        if self.loss.bend is None:
            start, typical = self._usable_start(design, [start, level, 0 * level])
            return minimise_past_kinks(evaluate, start, whitening, Precision(typical), 1e-3 * spread)
        # Gross outliers drag least squares so far that the way back would lose every digit.
        start = np.where((design.y_spread[:, None] > 1000 * spread)[..., None], level, start)
        typical = spread * np.fmin(spread, self.delta)
        return minimise(evaluate, start, whitening, Precision(typical, 1e-30 * (spread**2 + self.centre**2)))

    def _usable_start(self, design: Design, candidates: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """The best start and a typical loss there. Least squares may lie outside a user's loss's domain."""
        if design is self.design and self.grid.start is not None:
            candidates.append(self.start)
        costs = np.array([self.finite_cost(design, theta) for theta in candidates])
        if costs.min(axis=0).max() == np.inf:
            raise InputError(
                "the loss or its gradient is NaN or infinite at zero and at the least-squares fit"
            )
        start = np.choose(costs.argmin(axis=0)[..., None], candidates)
        seen = self.probe(self.predictions(design, start))
        if not np.allclose(seen.losses, seen.alone, rtol=1e-9, atol=1e-12 * np.abs(seen.losses).max()):
            raise InputError("the loss of a row must depend on that row alone; use `weights` to weigh rows")
        typical = np.median(np.abs(seen.losses), axis=2)
        return start, np.where(typical > 0, typical, np.inf)


def _keyed(loss: Loss) -> Loss:
    with tracing("loss"):
        use = jax.value_and_grad(lambda prediction, y: loss(prediction, y, 1.0).sum())
        return replace(loss, value=keyed(loss.value, use, np.zeros(7), np.zeros(7)))


def _least_squares(design: Design, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The least-squares fits, and coordinates in which their costs are round bowls."""
    (sets, terms), penalties = design.inert.shape, len(grid.l2)
    start = np.zeros((sets, grid.size, 1 + terms))
    whitening = np.zeros(
        (*start.shape, 1 + (rows if is_wide(rows := design.factor.shape[1], terms) else terms))
    )
    for index, penalty in np.ndindex(sets, penalties):
        solution = solve(design.take([index]) if sets > 1 else design, grid.l2[[penalty]], grid.widths)
        start[index, penalty::penalties, 1:] = solution.coef[0, 0]
        for matrix, width in zip(whitening[index, penalty::penalties], grid.widths, strict=True):
            inverse = solution.conditioning[width].inverse
            corner(matrix[1:, 1:], inverse.shape)[:] = inverse
    start[..., 0] = design.y_mean[:, None] - np.matvec(start[..., 1:], design.mean)
    whitening[..., 0, :] = -np.vecmat(design.mean[:, None], whitening[..., 1:, :])
    whitening[..., 0, 0] = design.intercept
    return start, whitening
