"""Minima in pure JAX, differentiable by the implicit function theorem rather than through the search."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from jaxreg.optimize.minimum import RESTARTS, Point, Precision, advanced, search_from
from jaxreg.runtime import arrays

type _Found = tuple[Array, Array, Array, Array]
"""A point, its cost, whether it is a minimum, and the searches so far."""


def traced_minimum(
    cost: Callable[[Array], Array], start: Array, precision: Precision, unit: Array, kinks: bool
) -> tuple[Array, Array]:
    """The minimiser, or NaN if there is none; and whether the gradient vanishes there, unlike on a kink.

    `unit` is a typical distance in these coordinates, which must be well conditioned.
    """
    evaluate = jax.value_and_grad(cost)

    def search(start: Array) -> tuple[arrays.Array, ...]:
        end = jax.lax.while_loop(
            lambda search: search.active,
            lambda search: advanced(search, *evaluate(search.trial), precision),
            search_from(Point._make((start, *evaluate(start))), precision),
        )
        return end.at.v, end.at.value, end.found

    def restart(state: _Found) -> _Found:
        v, value, _, count = state
        nudge = 1e-3 * unit * jax.random.normal(jax.random.key(count), v.shape, v.dtype)
        other = search(v + nudge * (count > 0))
        gained = other[1] < value - 50 * jnp.finfo(v.dtype).eps * abs(other[1])
        v, value, found = jax.tree.map(lambda *both: jnp.where(gained, *both), other, state[:3])
        return v, value, found, jnp.where(gained, count + 1, tries)

    # On a kink, no gradient need point downhill. So search again from nearby, until that gains nothing.
    tries = 1 + RESTARTS * kinks
    unsearched = (start, jnp.array(jnp.inf, start.dtype), jnp.array(False), jnp.int32(0))
    v, value, found, _ = jax.lax.while_loop(lambda state: state[3] < tries, restart, unsearched)

    # The search stops when the cost no longer shows progress, at half the digits. Newton adds the rest.
    hessian, eps = jax.hessian(cost)(v), jnp.finfo(v.dtype).eps
    step = jnp.linalg.solve(hessian, evaluate(v)[1])
    smooth = jnp.linalg.norm(step) <= 30 * eps**0.5 * unit + 100 * eps * jnp.linalg.norm(v)
    # A cost that is no higher far away has no minimum here, however flat it has become.
    flattest, far = jnp.linalg.eigh(hessian)[1][:, 0], 10 * (jnp.linalg.norm(v - start) + unit)
    ways = jnp.array([far * flattest, -far * flattest, 10 * (v - start)])
    values, slopes = jax.vmap(lambda way: jax.jvp(cost, (v + way,), (way,)))(ways)
    lower = (
        (values <= value) & (slopes <= eps * precision.typical) & (jnp.linalg.norm(ways, axis=1) >= 10 * unit)
    )
    return jnp.where(found & ~lower.any(), jnp.where(smooth, v - step, v), jnp.nan), smooth


def differentiable(cost: Callable[[Array], Array], minimiser: arrays.Array, smooth: arrays.Array) -> Array:
    """The same minimiser, with derivatives in whatever `cost` closes over. They are NaN unless `smooth`."""

    def tangent(product: Callable[[Array], Array], change: Array) -> Array:
        hessian = jax.jacobian(product)(jnp.zeros_like(minimiser))
        return jnp.linalg.solve(jnp.where(smooth, hessian, jnp.nan), change)

    return jax.lax.custom_root(jax.grad(cost), minimiser, lambda _, found: found, tangent)
