"""Training sets under a loss that needs the rows: their costs as one `Problem`, and samples of them."""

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
from jaxreg.design.device_rows import spread
from jaxreg.design.folds import select
from jaxreg.design.scaled_rows import Rows, capacity, place_rows
from jaxreg.linear.direct import Conditioning, solve
from jaxreg.objective.losses import Loss
from jaxreg.objective.threshold import centre_and_spread, default_delta, sample_positions
from jaxreg.optimize.loop import evaluate_all
from jaxreg.optimize.minimum import Evaluate
from jaxreg.optimize.newton import Local
from jaxreg.optimize.problem import Problem, Stepping
from jaxreg.optimize.solvers import BFGS, NEWTON
from jaxreg.optimize.step import Method
from jaxreg.runtime import limits, placement
from jaxreg.runtime.errors import Keyword, Message
from jaxreg.runtime.processes import exchange
from jaxreg.runtime.programs import compiled, keyed, tracing
from jaxreg.runtime.threads import CORES
from jaxreg.selection.by_newton import TrainingSet
from jaxreg.selection.grid import Grid
from jaxreg.selection.row_cost import BlockSum, RowCost, Variant, block_size, kinks_of

_TILE = 128
_BLOCK_UNIT = 8192


class Surveyed(NamedTuple):
    """A sample of a set's rows, on the host."""

    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    """They add up to 1."""
    offset: np.ndarray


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
        conditioning: dict[int, Conditioning],
    ) -> None:
        """`conditioning` is the first set's without a penalty, as far as it is known, and is added to."""
        self.design, self.grid, self.batches, self.stepping = design, grid, batches, stepping
        self.free, self.l2 = grid.free(design), np.resize(grid.l2, (1, grid.size))
        self.start, self.linked = grid.origin(self.free), loss.mean is not None
        self.loss, self._conditioning = loss, conditioning
        self.where = stepping.placement or self._default_placement()
        if (
            self.where.memory is not None and stepping.solver is not NEWTON
        ):  # which leaves the rows as they are
            self._require_room()
        self._placed: dict[tuple[int, type], Rows] = {}
        self.curvature: Local | None = None
        """At the first set's unpenalised minimum of degree 1, if the search has left it."""
        self._whole: dict[int, Batch] = {}

        self.setting = np.full(self.free.shape[:2], delta or np.resize(grid.variants.quantile, grid.size))
        for index, (X, y, shares, *_) in enumerate(self._samples if loss.robust and delta is None else ()):
            terms = (design.orthogonal or design).scaling(index)(X)
            found = [default_delta(terms[:, :width], y, shares) for width in grid.widths]
            self.setting[index] = np.repeat(found, len(grid.l2))
        if self.linked:
            self.centre = np.array([[self._level(index)] for index in range(len(batches))])
            self.spread = np.ones_like(self.centre)
        else:
            robust = np.array([centre_and_spread(s.y, s.weights) for s in self._samples])
            self.centre = robust[:, :1]
            self.spread = np.minimum(3 * robust[:, 1:], design.y_spread[:, None])
            """Of y: its standard deviation, unless outliers have made that meaningless. With a link, 1."""

    def _require_room(self) -> None:
        split, rows = not self.stepping.batch_size, len(self.batches[0].y)
        limits.refuse_above(
            self.where.most_row_values(split),
            rows * self.design.inert.shape[1],
            f"holding {rows:,} rows on the device for this loss or solver",
            "values",
            Message("give more ", Keyword("devices")) if split else "use full batches, or fewer rows",
        )

    def _level(self, index: int) -> float:
        level = self.loss.level_for(self.design.mean_response[index])
        return level if self.batches[index].offset is None else level - self._samples[index].offset.mean()

    @functools.cached_property
    def _surveys(self) -> list[tuple[int, Surveyed]]:
        return [survey(batch, self.where) for batch in self.batches]

    @property
    def _samples(self) -> list[Surveyed]:
        return [sample for _, sample in self._surveys]

    @property
    def longest(self) -> int:
        return max(count for count, _ in self._surveys)

    def _default_placement(self) -> placement.Placement:
        first, batch_size = self.batches[0], self.stepping.batch_size
        if not isinstance(first.X, np.ndarray) and not batch_size:
            return placement.holding(first.X)
        return placement.default((batch_size or len(first.y)) * self.free.size * self.stepping.rate_count)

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
            self.grid.penalty(free),
            self.setting if self.loss.setting else None,
        )
        block = block_size(room, runs, columns, self.where.on_cpu)
        count = self.longest if shards == 1 else room
        blocks = None if self.where.on_cpu else -(-count // (block or room))
        if blocks and block:  # shorter blocks, so that few fillers are visited
            block -= (block - -(-count // blocks)) // _BLOCK_UNIT * _BLOCK_UNIT
        summed = functools.partial(BlockSum, RowCost(self.loss), block, blocks)
        args = (rows, np.array([[count]], np.int32), variant)
        work, foreign = room * (columns // 4 + 10), not self.loss.built_in
        return Problem(
            summed(False),
            self.start,
            args,
            work,
            summed(True),
            _TILE,
            sharded=split,
            foreign=foreign,
            kinks=kinks_of if self.grid.kinked else None,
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
        offsets = [s.offset[rows % len(s.y)] for s in self._samples]
        return theta[..., :1] + theta[..., 1:] @ terms.mT + np.array(offsets)[:, None]

    def probe(self, predictions: np.ndarray) -> Probe:
        return Probe._make(
            map(np.asarray, _probe(self.loss, predictions, self.sample[0], self.setting[..., None]))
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

    def training_set(self, design: Design, index: int) -> TrainingSet:
        shared, unit = self.where.spans_processes, float(self.spread[index, 0]) or 1.0
        unit = min(unit, self.setting[index].min()) if self.loss.robust else unit
        if index not in self._whole:
            self._whole[index] = _on_devices(self.batches[index], self.stepping.placement)
        return TrainingSet(design, index, self._whole[index], shared, self.loss, unit)

    def whitening(self, design: Design, index: int, width: int, l2: float) -> np.ndarray:
        """Axes along which least squares with this penalty is a round bowl."""
        if index == 0 == l2 and width in self._conditioning:
            return self._conditioning[width].inverse
        one = design.take([index]) if len(design.inert) > 1 else design
        known = solve(one, np.array([l2]), [width]).conditioning
        self._conditioning |= known if index == 0 == l2 else {}
        return known[width].inverse


def survey(batch: Batch, where: placement.Placement | None) -> tuple[int, Surveyed]:
    """The most rows that any process holds, and a sample of the rows of all."""
    counts, before, shared = [len(batch.y)], 0, where is not None and where.spans_processes
    if shared:
        counts = [int(part["rows"]) for part in exchange(rows=counts[0])]
        before = sum(counts[: jax.process_index()])
    rows = sample_positions(sum(counts)) - before
    mine = select(batch._replace(labels=None, clusters=None), rows[(rows >= 0) & (rows < len(batch.y))])
    mine = mine if mine.weights is not None else mine._replace(weights=np.ones(len(mine.y)))
    arrays = {name: np.asarray(part, float) for name, part in mine._asdict().items() if part is not None}
    if shared:
        parts = exchange(**arrays)
        arrays = {name: np.concatenate([part[name] for part in parts]) for name in arrays}
    X, y, weights = arrays["X"], arrays["y"], arrays["weights"]
    return max(counts), Surveyed(X, y, weights / weights.sum(), arrays.get("offset", 0 * y))


def _on_devices(batch: Batch, where: placement.Placement | None) -> Batch:
    """Rows stay where they are, unless other devices have been asked for."""
    if where is None or where.local.one_cpu or not isinstance(batch.X, np.ndarray):
        return batch
    X, y, weights, offset = spread(*batch[:3], batch.offset, where.local)
    return Batch._make((X, y, weights, None, offset, None))


def keyed_loss(loss: Loss) -> Loss:
    """A user's loss, equal to any other that traces to the same operations."""
    with tracing("loss"):
        use = jax.value_and_grad(lambda prediction, y: loss(prediction, y, 1.0).sum())
        value = keyed(loss.value, use, np.zeros(7), np.zeros(7))
        return replace(loss, value=value, mean=loss.mean and keyed(loss.mean, loss.mean, np.zeros(7)))
