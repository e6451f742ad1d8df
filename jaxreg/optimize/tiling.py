"""Cuts the runs into tiles that fit in cache, and the steps into calls short enough to let Ctrl-C through."""

from collections.abc import Callable
from typing import NamedTuple

from jaxreg.optimize.composed import diagonal_cost
from jaxreg.optimize.loop import Program, Stretch, advance, advance_alone, advance_composed
from jaxreg.optimize.problem import Problem, Stepping
from jaxreg.optimize.solvers import GD
from jaxreg.optimize.step import Method
from jaxreg.runtime.limits import MAX_UPDATES
from jaxreg.runtime.placement import Placement
from jaxreg.runtime.threads import CORES

# Work is counted in multiply-adds, roughly.
_CALL_WORK = 5e8
_LEAST_STEP_WORK = 200
_EXCHANGE_WORK = 2e6  # the wait for other devices' sums
_WORTH_THREADS = 3e7
_CALL_VALUES = 1 << 22
_CPU_TILE, _GPU_TILE = 1 << 15, 1 << 24


class Plan(NamedTuple):
    program: Program
    tall: int
    wide: int
    """The groups and the runs of a tile. All tiles have one shape, so that they share code."""
    length: int
    """The steps of a call."""
    shards: int
    """How many devices share a tile's runs."""
    advance: Callable[..., Stretch]


def plan_for(
    problem: Problem, method: Method, stepping: Stepping, shape: tuple[int, ...], steps: int, where: Placement
) -> Plan:
    """`shape` is (groups, runs, parameters)."""
    (groups, runs, size), solver, one_cpu = shape, method.solver, where.one_cpu
    diagonal, batches, batch_size = problem.cost is diagonal_cost, problem.batches, stepping.batch_size or 0
    composed = diagonal and solver.factory is GD.factory and method.schedule is None and not method.record
    shards = 1 if problem.sharded else len(where.devices)
    work = problem.work * (20 if solver.searches else 1)

    most = max(8, (_CPU_TILE if where.on_cpu else _GPU_TILE) * shards // max(size, batch_size))
    most = most if diagonal else min(max(most, 64), problem.tile if one_cpu else 4096)
    if one_cpu and work * groups * runs * steps > _WORTH_THREADS and not composed:
        most = min(most, max(32 if batch_size == 1 else 1, -(-groups * runs // CORES)))
    # A loop over single rows is vectorised well only across 8 or 32 runs, so it is faster to add some.
    unit = shards if batch_size != 1 or not one_cpu or runs == 1 else 8 if runs <= 8 else 32
    wide = -(-_evenly(runs, most) // unit) * unit
    tall = _evenly(groups, max(1, most // wide))

    takes_any_rate = not (problem.foreign or solver.foreign or problem.kinks)
    forgetful = not method.record and (batches is not None or (diagonal and not solver.searches))
    program = Program(
        method._replace(forgetful=forgetful),
        batch_cost=None if batches is None else batches.cost,
        composed=composed,
        lanes=problem.lanes and batches is None,
        unroll=8 if problem.lanes and not where.on_cpu and not solver.searches and batches is None else 1,
        wide_rates=one_cpu and batch_size == 1 and takes_any_rate,
        updates=0
        if where.on_cpu or batches is None
        else min(batches.each_epoch, stepping.steps or MAX_UPDATES),
    )

    least = _EXCHANGE_WORK if problem.sharded and len(where.devices) > 1 else _LEAST_STEP_WORK
    affordable = _CALL_WORK * (1 if where.on_cpu else 1000) / max(tall * wide * work / shards, least)
    stored = tall * wide * (1 + 2 * size * method.record) + (0 if batches is None else batches.values)
    longest = max(1, int(min(affordable, _CALL_VALUES * (1 if where.on_cpu else 8) / stored)))
    calls = -(-steps // longest)
    # A last call of another length would be compiled separately.
    calls = next((n for n in range(calls, 2 * min(calls, 1000) + calls) if steps % n == 0), calls)
    tiles = -(-groups // tall) * -(-runs // wide)
    alone = one_cpu and not problem.lanes and batches is None and tiles >= CORES > 1
    tuned = advance_composed if composed and one_cpu else advance_alone if alone else advance
    return Plan(program, tall, wide, -(-steps // calls), shards, tuned)


def _evenly(count: int, most: int) -> int:
    return -(-count // -(-count // most))
