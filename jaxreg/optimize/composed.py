"""Many steps of plain descent on a diagonal cost, without a loop.

There each step multiplies every coordinate's distance from the optimum by a fixed factor. So with
t = a·n + b, the cost after step t is Σ (share of the cost × factor²ᵃⁿ) × factor²ᵇ: one small matrix product
gives the whole history. The plain loop takes the same steps, and is this module's oracle in the tests.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.optimize.step import Method, State, update
from jaxreg.runtime.arrays import Tree
from jaxreg.runtime.programs import compiled


def diagonal_costs(u: Array, sizes: Array, target: Array) -> Array:
    residual = sizes * u - target
    return 0.5 * residual * residual


def diagonal_cost(u: Array, sizes: Array, target: Array) -> Array:
    """½‖sizes·u − target‖²: any quadratic that has a minimum, seen along its principal axes."""
    return diagonal_costs(u, sizes, target).sum()


def steady_cost[A: (np.ndarray, Array)](
    u: A, sizes: np.ndarray, target: np.ndarray, alphas: np.ndarray, limit: float
) -> A:
    """For each run, the cost without the axes along which a step, past half the limit, jumps the minimum."""
    left = (sizes * u - target) * (alphas.mT * sizes**2 <= limit / 2)
    return 0.5 * left.__array_namespace__().vecdot(left, left).ravel()


@compiled()
def in_own_axes(
    u: Tree,
    sizes: np.ndarray,
    target: np.ndarray,
    alphas: np.ndarray,
    limit: float,
    start: np.ndarray,
    Vt: np.ndarray,
) -> tuple[Array, Array]:
    """Where the runs ended, as start + V·u, and their `steady_cost`. On a GPU, this spares the host."""
    ends = jnp.asarray(u, float)[: len(start), : alphas.shape[2]]
    return (start[:, None] + ends @ Vt).reshape(alphas.size, -1), steady_cost(
        ends, sizes, target, alphas, limit
    )


def compose(
    method: Method,
    length: int,
    done: Array,
    state: State,
    args: tuple[Array, Array],
    alpha: Array,
    goal: Array,
    offset: Array,
) -> tuple[State, Array]:
    """The state after `length` steps, and the cost after each."""

    def move(u: Array) -> Array:
        before = state._replace(params=jnp.zeros_like(u), gradient=method.evaluate(u, args)[1])
        return jnp.asarray(update(method, before, args, alpha, done, done).params)

    u = jnp.asarray(state.params)
    first, rate = jax.jvp(move, (u,), (jnp.ones_like(u),))
    factor = jnp.where(
        first == 0, 1, 1 + rate
    )  # a coordinate at rest stays so; otherwise ∞ · 0 would come up

    inner = _inner_length(length)
    outer, squared = -(-length // inner), factor * factor
    fine = _powers(squared, inner) * squared
    coarse = _powers(jax.lax.integer_pow(squared, inner), outer) * diagonal_costs(u, *args)
    with_offset = [
        jnp.pad(part, ((0, 0), (0, 1)), constant_values=c) for part, c in ((coarse, offset), (fine, 1))
    ]
    history = jnp.matmul(with_offset[0], with_offset[1].T).ravel()[:length]

    # A stable run's cost only falls, so the steps above the goal can be counted in two stages.
    blocks = jnp.maximum(jnp.sum(coarse.sum(axis=1) > goal, dtype="int32") - 1, 0)
    above = blocks * inner + jnp.sum((fine * coarse[blocks]).sum(axis=1) > goal, dtype="int32")
    power, total = _geometric(factor, length)
    value = jnp.sum(diagonal_costs(u, *args) * power * power)
    since = jnp.where(state.arrived > 0, state.arrived, done + jnp.minimum(above + 1, length))
    after = state._replace(params=u + total * first, value=value, arrived=jnp.where(value <= goal, since, 0))
    return after, history


def _inner_length(length: int) -> int:
    """About the square root, and a divisor if there is one near, which saves a copy of the history."""
    root = math.isqrt(length - 1) + 1
    return next((n for n in range(root, 2 * root) if length % n == 0), root)


def _powers(base: Array, count: int) -> Array:
    """base⁰, base¹, … along a new first axis, by repeated squaring."""
    exponents, result = jnp.arange(count)[:, None], jnp.ones((count, len(base)), base.dtype)
    for bit in range((count - 1).bit_length()):
        result, base = result * jnp.where(exponents >> bit & 1 > 0, base, 1), base * base
    return result


def _geometric(base: Array, count: int) -> tuple[Array, Array]:
    """baseⁿ, and 1 + base + … + baseⁿ⁻¹. The closed form of that sum would cancel for a base near 1."""
    power, total = base, jnp.ones_like(base)
    for digit in f"{count:b}"[1:]:
        power, total = power * power, total * (1 + power)
        if digit == "1":
            power, total = power * base, 1 + total * base
    return power, total
