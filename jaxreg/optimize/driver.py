"""Drives the loop over every rate of every problem, a tile and a stretch of steps at a time.

Between calls it thins the history, reports progress and checks for convergence.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

import jax
import numpy as np

from jaxreg.optimize.composed import diagonal_cost
from jaxreg.optimize.loop import Stretch, Tile, begin_tile
from jaxreg.optimize.problem import DEFAULT_STEPS, Problem, Stepping, Yardstick
from jaxreg.optimize.runs import Deferred, Runs
from jaxreg.optimize.solvers import keyed_schedule, keyed_solver
from jaxreg.optimize.step import Method, State
from jaxreg.optimize.tiling import Plan, plan_for
from jaxreg.optimize.verdicts import Descent, goal_for, judge, rates_for
from jaxreg.runtime import limits, placement
from jaxreg.runtime.arrays import Tree
from jaxreg.runtime.threads import CORES, parallel_map

_CAP_ON_DIAGONAL, _CAP = 1_000_000, 20_000


class Horizon(NamedTuple):
    steps: int
    """Entries of the history: updates, or epochs of mini-batches."""
    updates: int
    open_ended: bool = False
    """Stop as soon as every run has converged."""


def horizon_for(problem: Problem, stepping: Stepping) -> Horizon:
    if problem.batches is not None:
        batches = problem.batches.each_epoch
        epochs = stepping.epochs or min(max(-(-1_000_000 // batches), 10), 2000)
        updates, request = stepping.steps or epochs * batches, f"running {epochs:,} epochs"
        limits.refuse_above(limits.MAX_UPDATES, updates, request, "updates", "use fewer or larger batches")
        return Horizon(-(-updates // batches), updates)
    if stepping.until_converged:
        cap = _CAP_ON_DIAGONAL if problem.cost is diagonal_cost else _CAP
        return Horizon(cap, cap, open_ended=True)
    return Horizon(stepping.steps or DEFAULT_STEPS, stepping.steps or DEFAULT_STEPS)


def sweep_problem(problem: Problem, yardstick: Yardstick, stepping: Stepping) -> Runs:
    """Every rate on every cost of the problem, in the order (group, variant, rate)."""
    alphas = rates_for(yardstick, stepping)
    descent = drive(problem, stepping, alphas, goal_for(yardstick, stepping), yardstick.offset, True)
    return judge(descent, alphas, yardstick, stepping)


def drive(
    problem: Problem,
    stepping: Stepping,
    alphas: np.ndarray,
    goal: np.ndarray,
    offset: np.ndarray,
    centred: bool,
) -> Descent:
    """`alphas` has the axes (group, variant, rate), and `goal` and `offset` the first two of those.

    Runs that are not `centred` are judged without their history, so a GPU keeps it until it is read.
    """
    dtype, (groups, variants, rates) = stepping.dtype, alphas.shape

    def for_each_rate(part: np.ndarray) -> np.ndarray:
        if isinstance(part, np.ndarray) and part.dtype.kind == "f":
            part = part.astype(dtype, copy=False)
        return part.repeat(rates, axis=1) if part.shape[1] > 1 else part

    start, args, goal, offset = jax.tree.map(for_each_rate, (problem.start, problem.args, goal, offset))
    whole = Tile(start, args, alphas.reshape(groups, -1).astype(dtype), goal, offset)
    shape = (groups, variants * rates, sum(part[0, 0].size for part in jax.tree.leaves(start)))
    where = stepping.placement or placement.default(alphas.size * problem.work)
    where, horizon = where if problem.sharded else where.local, horizon_for(problem, stepping)
    with placement.precision(dtype):
        solver = stepping.solver
        if solver.foreign:
            solver = keyed_solver(solver, jax.tree.map(lambda part: part[0, 0], start), alphas.astype(dtype))
        schedule = keyed_schedule(stepping.schedule, dtype(1))
        method = Method(
            problem.cost, problem.slope, solver, schedule, stepping.record, centred, kinks=problem.kinks
        )
        plan = plan_for(problem, method, stepping, shape, horizon.steps, where)
        corners = list(itertools.product(range(0, groups, plan.tall), range(0, shape[1], plan.wide)))
        job = _Job(problem, stepping, plan, horizon, where)
        in_one_piece = job.single_call and len(corners) == 1 and stepping.kept >= horizon.steps
        if in_one_piece and not (where.on_cpu or centred or stepping.record):
            job.plan = plan._replace(program=plan.program._replace(keeps_history=True))
        # Runs that stop when all have converged must keep pace. Otherwise few states need be held at once.
        wave = len(corners) if horizon.open_ended else CORES if where.one_cpu else 1
        results = []
        for first in range(0, len(corners), wave):
            tiles = [job.cut(whole, *corner) for corner in corners[first : first + wave]]
            results += job.finish(tiles, first, len(corners))
    across = -(-shape[1] // plan.wide)

    def untiled(*parts: np.ndarray) -> np.ndarray | Deferred:
        """With one axis of runs, and without the copies that filled up the last tiles."""
        if isinstance(parts[0], Deferred):
            return Deferred(lambda: np.asarray(untiled(*map(np.asarray, parts))))
        rows = [_joined(parts[i : i + across], 1) for i in range(0, len(parts), across)]
        return _joined(rows, 0)[:groups, : shape[1]].reshape(alphas.size, *parts[0].shape[2:])

    fields = (None if parts[0] is None else untiled(*parts) for parts in zip(*results, strict=True))
    return Descent._make((job.steps, *fields, job.held))


class _Job:
    def __init__(
        self, problem: Problem, stepping: Stepping, plan: Plan, horizon: Horizon, where: placement.Placement
    ) -> None:
        self.problem, self.stepping, self.plan, self.horizon, self.where = (
            problem,
            stepping,
            plan,
            horizon,
            where,
        )
        self.steps = (
            np.arange(1, horizon.steps + 1)
            if stepping.kept >= horizon.steps
            else (np.linspace(horizon.steps, 1, stepping.kept)[::-1].round().astype(int))
        )
        self.held: Tree = None
        self.single_call = plan.length == horizon.steps and not horizon.open_ended

    def cut(self, whole: Tile, group: int, run: int) -> Tile:
        plan, where = self.plan, self.where

        def piece(part: np.ndarray) -> np.ndarray:
            for axis, (first, length) in enumerate(((group, plan.tall), (run, plan.wide))):
                if part.shape[axis] not in (1, length):
                    part = part.take(np.arange(first, first + length), axis, mode="clip")
            return part

        tile = whole if whole.alpha.shape == (plan.tall, plan.wide) else jax.tree.map(piece, whole)
        alpha = tile.alpha if tile.alpha.shape[1] == plan.wide else tile.alpha.repeat(plan.wide, axis=1)
        # Work follows its arguments, and goes to the default device if none of them has been put anywhere.
        if plan.shards > 1 or (not where.spans_processes and where != placement.default(np.inf)):
            alpha = where.put(alpha, axis=1 if plan.shards > 1 else None)
        return tile._replace(alpha=alpha)

    def finish(self, tiles: list[Tile], first: int, total: int) -> list[list[np.ndarray | None]]:
        """For each tile, the fields of a `Descent` with the axes (group, run, ...)."""
        method, batches = self.plan.program.method, self.problem.batches
        begun = [None if self.single_call else begin_tile(method, tile) for tile in tiles]
        dealt = itertools.repeat(None) if batches is None else batches.deal(self._lengths())
        states, traces, done = begun, [], 0
        for length, epochs in zip(self._lengths(), dealt, strict=False):
            call = functools.partial(self._advance, length, done, epochs)
            stretches, pieces = zip(*parallel_map(call, list(zip(tiles, states, strict=True))), strict=True)
            states, done = [stretch.state for stretch in stretches], done + length
            traces.append(pieces)
            self.stepping.progress((first + len(tiles) * done / self.horizon.steps) / total)
            if self.horizon.open_ended and all(self._finished(s.state, done) for s in stretches):
                self.steps = self.steps[self.steps <= done]
                break
        results = []
        for start, (state, initial, at_centre, _, last), trace in zip(
            begun, stretches, zip(*traces, strict=True), strict=True
        ):
            numbers = (initial if start is None else start.value, state.value, state.arrived, at_centre)
            history, *path = (_joined(part, 2) for part in zip(*trace, strict=True))
            params = functools.partial(_flat, state.params, 2)
            self.held = state.params if self.plan.program.keeps_history else None
            results.append(
                [
                    params() if self.held is None else cast("np.ndarray", Deferred(params)),
                    *(n if n is None else np.asarray(n) for n in numbers),
                    history,
                    *(path or (None, None)),
                    last if last is None else np.asarray(last),
                ]
            )
        return results

    def _lengths(self) -> Iterator[int]:
        done, horizon = 0, self.horizon
        while done < horizon.steps:
            wanted = self.plan.length
            if horizon.open_ended:
                wanted = min(wanted, 16 if self.stepping.solver.searches else 125 if done < 5000 else 5000)
            yield (length := min(wanted, horizon.steps - done))
            done += length

    def _advance(
        self, length: int, done: int, epochs: Tree, run: tuple[Tile, State | None]
    ) -> tuple[Stretch, list[np.ndarray]]:
        """Also gives the steps of the trace that are to be kept."""
        program, horizon, batches = self.plan.program, self.horizon, self.problem.batches
        last = 0 if horizon.open_ended else horizon.steps
        clock = np.array(
            [done, last, horizon.updates, 0 if batches is None else batches.each_epoch], np.int32
        )
        with placement.precision(self.stepping.dtype):
            stretch = self.plan.advance(program, length, *run, clock, epochs)
        if program.keeps_history:
            history = Deferred(lambda: _fetched(stretch.trace, program.composed)[0])
            return stretch, [cast("np.ndarray", history)]
        trace = _fetched(stretch.trace, program.composed)
        if len(self.steps) < horizon.steps:
            kept = self.steps[slice(*np.searchsorted(self.steps, [done, done + length], "right"))]
            trace = [part[:, :, kept - done - 1] for part in trace]
        return stretch, trace

    def _finished(self, state: State, done: int) -> bool:
        value, arrived, moving = map(np.asarray, (state.value, state.arrived, state.moving))
        # Descent that converges steadily doubles its correct digits in as many steps again. Adam does not.
        polished = (arrived > 0) & (done >= arrived * (2 if self.stepping.solver.rotates else 1))
        return bool((polished | ~(moving & np.isfinite(value))).all())


def _fetched(trace: tuple[Tree, ...], composed: bool) -> list[np.ndarray]:
    """On the host, with the axes (group, run, step, ...)."""
    parts = [np.asarray(trace[0]), *(_flat(part, 3) for part in trace[1:])]
    return parts if composed else [part.swapaxes(1, 2) for part in parts]


def _flat(params: Tree, leading: int) -> np.ndarray:
    """All the leaves side by side, behind this many axes."""
    leaves = map(np.asarray, jax.tree.leaves(params))
    return _joined([leaf.reshape(*leaf.shape[:leading], -1) for leaf in leaves], -1)


def _joined(parts: Sequence[np.ndarray], axis: int) -> np.ndarray:
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=axis)
