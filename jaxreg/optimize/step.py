"""One step of one run: an Optax update from `jax.grad` of the cost. Every descent is a loop of these."""

from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.typing import ArrayLike

from jaxreg.optimize.kinks import Kinks
from jaxreg.optimize.problem import Cost, KinksOf, Slope
from jaxreg.optimize.solvers import Schedule, Solver, optimizer_at
from jaxreg.runtime.arrays import Tree

_LONGEST_MEMORY = 32


class Method(NamedTuple):
    """All that decides a step's code. Rates and arguments are traced, and never recompile."""

    cost: Cost
    slope: Slope | None
    solver: Solver
    schedule: Schedule | None
    record: bool = False
    centred: bool = False
    """Keep the mean of the recent parameters, which shows whether the run goes back and forth."""
    forgetful: bool = False
    """Keep no gradient between steps: it is not needed, or cheaper to compute again than to store."""
    kinks: KinksOf | None = None

    def evaluate(self, params: Tree, args: tuple[Tree, ...]) -> tuple[Array, Tree]:
        value, gradient = (self.slope or jax.value_and_grad(self.cost))(params, *args)
        return jnp.asarray(value), gradient


class State(NamedTuple):
    params: Tree
    memory: Tree
    """The optimizer's."""
    value: Array
    gradient: Tree
    centre: Tree
    moving: Array
    arrived: Array
    """The step since which the cost has met the goal, or 0."""


def begin(method: Method, start: Tree, args: tuple[Tree, ...], alpha: ArrayLike) -> State:
    value, gradient = method.evaluate(start, args)
    memory = optimizer_at(method.solver, alpha).init(start)
    gradient, centre = None if method.forgetful else gradient, start if method.centred else None
    return State(start, memory, value, gradient, centre, jnp.array(True), jnp.int32(0))


def update(
    method: Method, state: State, args: tuple[Tree, ...], alpha: ArrayLike, done: Array, total: ArrayLike
) -> State:
    """Moves the parameters along the state's gradient, and leaves its cost and gradient as they were.

    With kinks, any optimizer follows the steepest slope, and a parameter that reaches zero stops there.
    """
    slope, kinks = state.gradient, None
    if method.kinks is not None:
        kinks, start = Kinks._make(method.kinks(args[-1])), cast("np.ndarray", state.params)
        slope = steepest = kinks.steepest(start, cast("np.ndarray", slope))
        sides = kinks.sides(start, steepest)

    def stopped(params: Tree) -> Tree:
        return params if kinks is None else kinks.stopped(sides, cast("np.ndarray", params))

    @jax.custom_jvp
    def cost(params: Tree) -> Array:
        return jnp.asarray(method.cost(params, *args))

    @cost.defjvp
    def _(primals: tuple[Tree], tangents: tuple[Tree]) -> tuple[Array, Array]:
        value, gradient = method.evaluate(primals[0], args)
        return value, jnp.asarray(optax.tree.vdot(gradient, tangents[0]), value.dtype)

    for_line_search = {"value": state.value, "grad": slope, "value_fn": lambda params: cost(stopped(params))}
    change, memory = optimizer_at(method.solver, alpha).update(
        slope, state.memory, state.params, **for_line_search
    )
    if method.schedule is not None:
        factor = method.schedule(done.astype(jnp.promote_types(state.value.dtype, "float32")), total)
        change = jax.tree.map(lambda part: part * jnp.asarray(factor, part.dtype), change)
    return state._replace(params=stopped(optax.apply_updates(state.params, change)), memory=memory)


def step(
    method: Method, state: State, args: tuple[Tree, ...], alpha: ArrayLike, done: Array, total: ArrayLike
) -> State:
    if method.forgetful:
        state = state._replace(gradient=method.evaluate(state.params, args)[1])
    if not method.solver.searches:
        return evaluated(method, update(method, state, args, alpha, done, total), args)
    # A finished line search would spend all its trials on every later step, but not on no slope.
    slope = jax.tree.map(lambda part: part * state.moving, state.gradient)
    moved = update(method, state._replace(gradient=slope), args, alpha, done, total)
    value, gradient = (optax.tree.get(moved.memory, name) for name in ("value", "grad"))
    if method.kinks is not None:  # the search saw no slope in the parameters that it stopped
        value, gradient = method.evaluate(moved.params, args)
    lower, moved = state.moving & (value < state.value), moved._replace(value=value, gradient=gradient)
    return jax.tree.map(lambda new, old: jnp.where(lower, new, old), moved, state)._replace(moving=lower)


def settled(method: Method, state: State, args: tuple[Tree, ...], reach: ArrayLike) -> State:
    """Mini-batches jitter about a zero. A parameter goes to it if a full step at this rate would pass it."""
    value, gradient = method.evaluate(params := jnp.asarray(state.params), args)
    assert method.kinks is not None
    passed = (method.kinks(args[-1])[0] > 0) & (params * (params - reach * jnp.asarray(gradient)) < 0)
    zeroed = jnp.where(passed, 0, params)
    return state._replace(params=jnp.where(method.cost(zeroed, *args) <= value, zeroed, params))


def evaluated(method: Method, state: State, args: tuple[Tree, ...]) -> State:
    if method.forgetful:
        return state._replace(value=jnp.asarray(method.cost(state.params, *args)), gradient=None)
    value, gradient = method.evaluate(state.params, args)
    return state._replace(value=value, gradient=gradient)


def watched(state: State, goal: Array, done: Array) -> State:
    """Notes what the verdict will need, after the step that followed the first `done`."""
    arrived = jnp.where(state.value <= goal, jnp.where(state.arrived > 0, state.arrived, done + 1), 0)
    if state.centre is None:
        return state._replace(arrived=arrived)
    pull = jnp.maximum(4 / (done + 6).astype(goal.dtype), 1 / _LONGEST_MEMORY)
    return state._replace(arrived=arrived, centre=optax.incremental_update(state.params, state.centre, pull))
