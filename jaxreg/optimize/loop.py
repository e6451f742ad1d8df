"""The loop of steps, compiled for a whole tile of runs at once. Arrays have the axes (group, run, ...)."""

import functools
from collections.abc import Callable
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.optimize.composed import compose
from jaxreg.optimize.problem import Cost
from jaxreg.optimize.step import Method, State, begin, evaluated, settled, step, update, watched
from jaxreg.runtime import arrays
from jaxreg.runtime.arrays import Tree
from jaxreg.runtime.programs import WIDE_AND_SERIAL, compiled


class Program(NamedTuple):
    """All that changes the compiled code."""

    method: Method
    batch_cost: Cost | None = None
    composed: bool = False
    lanes: bool = False
    unroll: int = 1
    wide_rates: bool = False
    """A rate for each parameter: vmap would move the runs first to multiply by a scalar."""
    updates: int = 0
    """Of an epoch, if that is not to be traced. A GPU waits for the host in a loop of traced length."""
    keeps_history: bool = False
    """The history stays on the device, so its last entry is given apart."""


class Tile(NamedTuple):
    """Runs that advance together."""

    start: Tree
    args: tuple[Tree, ...]
    alpha: arrays.Array
    goal: arrays.Array
    offset: arrays.Array


class Stretch(NamedTuple):
    """What one call gives back. In `trace`, the steps come after the runs if it was composed, else before."""

    state: State
    initial: Array | None
    """The cost at the start, from the first call only."""
    at_centre: Array | None
    """The cost at the mean of the recent parameters."""
    trace: tuple[Tree, ...]
    last: Array | None = None
    """The history's last entry, if the program keeps the history."""


def over[Result](axis: int, function: Callable[..., Result]) -> Callable[..., Result]:
    """Like `vmap`, except that an axis of length 1 is shared, as in broadcasting."""

    def mapped(*trees: Tree) -> Result:
        axes = jax.tree.map(lambda part: axis if part.shape[axis] > 1 else None, trees)
        trees = jax.tree.map(lambda part: part if part.shape[axis] > 1 else part.squeeze(axis), trees)
        if jax.tree.leaves(axes):
            return jax.vmap(function, axes, axis)(*trees)
        return jax.tree.map(lambda part: jnp.expand_dims(part, axis), function(*trees))

    return mapped


def _moved[Parts](parts: Parts, source: int, destination: int) -> Parts:
    return jax.tree.map(lambda part: jnp.moveaxis(part, source, destination), parts)


@compiled(static=1)
def begin_tile(method: Method, tile: Tile) -> State:
    return over(0, over(0, functools.partial(begin, method)))(*tile[:3])


def _advance(
    program: Program, length: int, tile: Tile, state: State | None, clock: Array, batches: Tree
) -> Stretch:
    """Runs `length` steps, or epochs of mini-batches.

    `clock` holds the steps done, the steps after which to evaluate the centre, the updates in all, and the
    batches of an epoch. The trace is the cost after each step; with `record`, also the parameters after it
    and the gradient before it.
    """
    stretch = over(0, functools.partial(_advance_group, program, length, clock, batches))(tile, state)
    if not program.keeps_history:
        return stretch
    history = cast("Array", stretch.trace[0])
    return stretch._replace(last=history[..., -1] if program.composed else history[:, -1])


advance = compiled(static=2)(_advance)
advance_alone = compiled(static=2, options=WIDE_AND_SERIAL)(_advance)
"""When each core has its own tile."""
advance_composed = compiled(
    static=2,
    options={
        **WIDE_AND_SERIAL,
        "xla_cpu_multi_thread_eigen": False,
        "xla_cpu_experimental_ynn_fusion_type": "",
    },
)(_advance)
"""For many tiny matrix products on a CPU, where handing each to a thread pool takes longer than it does."""


def _advance_group(
    program: Program, length: int, clock: Array, batches: Tree, tile: Tile, state: State | None
) -> Stretch:
    method, (done, last, total, each_epoch) = program.method, clock
    axis, initial = -1 if program.lanes else 0, None
    if state is None:
        state = over(0, functools.partial(begin, method))(*tile[:3])
        initial = state.value
    if program.composed:
        state, history = over(0, functools.partial(compose, method, length, done))(state, *tile[1:])
        return Stretch(state, initial, None, (history,))
    runs = _moved(tile, 0, axis)

    def each_step(state: State, inputs: tuple[Array, Tree]) -> tuple[State, tuple[Tree, ...]]:
        index, epoch = inputs

        def one(before: State, tile: Tile) -> tuple[State, tuple[Tree, ...]]:
            alpha, goal, offset = map(jnp.asarray, tile[2:])
            if epoch is None:
                after = step(method, before, tile.args, alpha, index, total)
            else:
                after = settled(method, before, tile.args, alpha * each_epoch) if method.kinks else before
                after = evaluated(method, after, tile.args)
            path = (after.params, before.gradient) if method.record else ()
            return watched(after, goal, index), (after.value + offset, *path)

        if epoch is not None:
            counts = (jnp.minimum(each_epoch, total - index * each_epoch), index * each_epoch, total)
            runs_last = _moved(((state.params, state.memory), tile.args[-1], tile.alpha), 0, -1)
            params, memory = _moved(_epoch(program, epoch, counts, *runs_last), -1, 0)
            state = state._replace(params=params, memory=memory)
        return over(axis, one)(state, runs)

    steps = done + jnp.arange(length, dtype=jnp.int32)
    state, trace = jax.lax.scan(each_step, _moved(state, 0, axis), (steps, batches), unroll=program.unroll)
    state, at_centre = _moved(state, axis, 0), None
    if method.centred:
        cost = functools.partial(
            over(0, lambda centre, args: method.cost(centre, *args)), state.centre, tile.args
        )
        # A branch makes a GPU wait for the host, and beside an epoch one more cost is little.
        at_centre = (
            jnp.asarray(cost())
            if program.updates
            else jax.lax.cond(done + length >= last, cost, lambda: state.value)
        )
    return Stretch(state, initial, at_centre, _moved(trace, -1, 1) if program.lanes else trace)


type _Position = tuple[Tree, Tree]
"""The parameters and the optimizer's memory."""


def _epoch(
    program: Program,
    batches: Tree,
    counts: tuple[Array, ...],
    position: _Position,
    own: Tree,
    alpha: arrays.Array,
) -> _Position:
    """With the runs last. `counts` are the batches to use, the updates done before, and those in all."""
    assert program.batch_cost is not None
    cost, (count, done, total) = program.batch_cost, counts
    method = program.method._replace(cost=cost, slope=None)
    if program.wide_rates:
        alpha = jnp.broadcast_to(alpha, jax.tree.leaves(position)[0].shape)

    def each_batch(index: Array, position: _Position) -> _Position:
        batch = jax.tree.map(
            lambda part: jax.lax.dynamic_index_in_dim(part, index, 0, False, allow_negative_indices=False),
            batches,
        )

        def all_costs(params: Tree) -> tuple[Array, Array]:
            values = jnp.asarray(over(-1, lambda params, own: cost(params, batch, own))(params, own))
            return values.sum(), values

        def one(position: _Position, value: Array, gradient: Tree, own: Tree, alpha: Array) -> _Position:
            state = State(*position, value, gradient, None, value, value)
            return update(method, state, (batch, own), alpha, done + index, total)[:2]

        # Runs are independent, so this is each one's gradient; unlike vmap(grad), it keeps the runs last.
        gradients, values = jax.grad(all_costs, has_aux=True)(position[0])
        return over(-1, one)(position, values, gradients, own, alpha)

    def unless_done(index: Array, position: _Position) -> _Position:
        return jax.tree.map(
            functools.partial(jnp.where, index < count), each_batch(index, position), position
        )

    if program.updates:
        return jax.lax.fori_loop(jnp.int32(0), jnp.int32(program.updates), unless_done, position)
    return jax.lax.fori_loop(0, count, each_batch, position)


@compiled(static=1)
def evaluate_all(method: Method, params: Tree, args: tuple[Tree, ...]) -> tuple[Array, Tree]:
    """Every problem's cost and gradient."""
    return over(0, over(0, method.evaluate))(params, args)
