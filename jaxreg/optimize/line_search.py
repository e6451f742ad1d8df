"""A line search as an Optax transformation. It compiles in a fraction of the time that Optax's own takes."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array

from jaxreg.optimize.minimum import CURVATURE, DECREASE, next_length
from jaxreg.runtime.arrays import Tree

_MOST_TRIALS = 30


class Reached(NamedTuple):
    value: Array
    grad: Tree


class _Search(NamedTuple):
    length: Array
    bracket: Array
    best_length: Array
    best: Reached
    trials: Array


def weak_wolfe() -> optax.GradientTransformationExtraArgs:
    """Scales the updates so that the cost falls, and its slope with it. The state is the cost there."""

    def init(params: Tree) -> Reached:
        return Reached(jnp.zeros((), optax.tree.dtype(params, "highest")), optax.tree.zeros_like(params))

    def update(
        way: Tree,
        state: Reached,
        params: Tree,
        *,
        value: Array,
        grad: Tree,
        value_fn: Callable[[Tree], Array],
        **_: Tree,
    ) -> tuple[Tree, Reached]:
        start, slope = value.astype(state.value.dtype), optax.tree.vdot(grad, way)

        def tried(search: _Search) -> _Search:
            length, (low, high), best_length, best, trials = search
            reached, gradient = jax.value_and_grad(value_fn)(optax.tree.add_scale(params, length, way))
            rise, along = reached.astype(start.dtype) - start, optax.tree.vdot(gradient, way)
            fell = (rise <= DECREASE * length * slope) & jnp.isfinite(along)
            low, high = jnp.where(fell, length, low), jnp.where(fell, high, length)
            # Until some length has worked, go to the bottom of the parabola through this one.
            parabola = jnp.fmin(jnp.fmax(-0.5 * slope * length / (rise - slope * length), 1e-3), 0.5)
            following = jnp.where(low > 0, next_length(length, low, high), parabola * length)
            found = (length, Reached(reached.astype(start.dtype), gradient))
            best_length, best = optax.tree.where(fell, found, (best_length, best))
            trials = jnp.where(fell & (along >= CURVATURE * slope), _MOST_TRIALS, trials + 1)
            return _Search(following.astype(length.dtype), jnp.array([low, high]), best_length, best, trials)

        zero, bracket = jnp.zeros_like(start), jnp.array([0, jnp.inf], start.dtype)
        first = _Search(zero + 1, bracket, zero, Reached(start, grad), jnp.where(slope < 0, 0, _MOST_TRIALS))
        end = jax.lax.while_loop(lambda search: search.trials < _MOST_TRIALS, tried, first)
        return optax.tree.scale(end.best_length, way), end.best

    return optax.GradientTransformationExtraArgs(init, update)
