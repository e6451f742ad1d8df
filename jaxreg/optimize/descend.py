"""`descend`: one run on any cost, in pure JAX."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxreg.optimize.parameters import Parameters
from jaxreg.optimize.problem import DEFAULT_STEPS, Cost
from jaxreg.optimize.solvers import Factory, schedule_for, solver_for
from jaxreg.optimize.step import Method, State, begin, step
from jaxreg.runtime.arrays import Tree, is_traced
from jaxreg.runtime.checks import numbers, whole
from jaxreg.runtime.errors import InputError
from jaxreg.runtime.limits import MAX_STEPS
from jaxreg.runtime.programs import call_shared, tracing


class Run[P](NamedTuple):
    params: P
    history: jax.Array
    """`history[t]` is the cost after update t + 1."""


def descend[P](
    f: Cost,
    params: P,
    *args: Tree,
    alpha: ArrayLike = 0.1,
    steps: int = DEFAULT_STEPS,
    solver: str | Factory = "gd",
    schedule: str | Callable[..., ArrayLike] | None = None,
    grad: Callable[..., Tree] | None = None,
) -> Run[P]:
    """Takes `steps` steps down `f(params, *args)`, in the caller's precision and on the caller's devices.

    Works under `jit`, `vmap` and `grad`. `grad(params, *args)` takes the place of `jax.grad(f)`.

    >>> descend(lambda w: (w - 3) ** 2, 0.0, alpha=0.25, steps=3).history.tolist()
    [2.25, 0.5625, 0.140625]
    """
    parameters, chosen, count = Parameters(params), solver_for(solver), whole("steps", steps, 1, MAX_STEPS)
    if chosen.factory is None:
        raise InputError(f"the {chosen.name} solver takes no steps; try 'gd', 'momentum', 'adam' or 'lbfgs'")
    if chosen.searches and schedule is not None:
        raise InputError(f"{chosen.name} searches along the full cost, so it takes no schedule")
    if np.ndim(alpha):
        raise InputError("alpha must be one number; for several, use jax.vmap or sweep_cost")
    rate = alpha if is_traced(alpha) else numbers("alpha", alpha, zero_allowed=True).item()
    method = Method(
        parameters.cost(f), parameters.slope(f, grad), chosen, schedule_for(schedule or "constant")
    )

    def run(start: Tree, traced_rate: ArrayLike) -> tuple[Tree, jax.Array]:
        def each_step(state: State, done: jax.Array) -> tuple[State, jax.Array]:
            return (state := step(method, state, args, own_rate, done, count)), state.value

        own_rate = rate if chosen.foreign else traced_rate  # some of Optax's schedules branch on the rate
        state, history = jax.lax.scan(each_step, begin(method, start, args, own_rate), jnp.arange(count))
        return state.params, history

    with tracing("cost or solver"):
        moving, history = call_shared(run, jax.tree.map(jnp.asarray, parameters.start), rate)
    return Run(parameters.whole(moving), history)
