"""The searches behind `solve`, in pure JAX. Their inputs carry no derivative."""

import functools
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.objective.cost import objective
from jaxreg.objective.losses import Loss
from jaxreg.objective.penalties import Penalty
from jaxreg.objective.threshold import centre_and_spread, sample_positions
from jaxreg.optimize.implicit import traced_minimum
from jaxreg.optimize.kinks import Kinks
from jaxreg.optimize.minimum import Precision
from jaxreg.optimize.newton import Goal, Local, newton, sharpened
from jaxreg.runtime import arrays


class Inputs(NamedTuple):
    A: Array
    """The intercept's column, then X about its mean."""
    y: Array
    weights: Array
    offset: Array | None
    setting: Array | None
    penalty: Penalty | None

    def cost(self, loss: Loss, T: Array, v: Array, width: arrays.Array | None = None) -> Array:
        theta, idle = T @ v, v * ~T.any(axis=0)  # directions that change nothing are held at zero
        offset, shares = 0 if self.offset is None else self.offset, self.weights / self.weights.sum()
        value = objective(theta, offset, self.A, self.y, shares, loss, self.setting, width=width)
        return value + 0.5 * idle @ idle + (0 if self.penalty is None else self.penalty.value(theta[1:]))


class Found(NamedTuple):
    """The minimiser is θ = T·v. Its derivatives are those of `near`, which minimises the cost at `width`."""

    T: Array
    v: arrays.Array
    near: arrays.Array
    smooth: arrays.Array
    width: arrays.Array | None


def minimum(loss: Loss, inputs: Inputs, T: Array, least_squares: Array) -> Found:
    start, unit, precision = _start(loss, inputs, T, least_squares)
    if loss.rounded:
        return _by_newton(loss, inputs, T, start, unit, None)
    cost = functools.partial(inputs.cost, loss, T)
    v, smooth = traced_minimum(cost, start, precision, unit, kinks=not loss.built_in and loss.bend is None)
    return Found(T, v, v, smooth, None)


def sparse_minimum(loss: Loss, inputs: Inputs, mean: Array) -> Found:
    """Under a penalty with kinks. Its zeros stay zero under a small change, so they are held there."""
    A, weights, penalty = inputs.A, inputs.weights / inputs.weights.sum(), inputs.penalty
    assert penalty is not None
    centre = (weights @ A * A[0, 0]).at[0].set(0)
    sizes = jnp.sqrt(weights @ (A - centre) ** 2)
    noise = 16 * jnp.finfo(A.dtype).eps * (abs(jnp.insert(mean, 0, 0)) + abs(centre))
    axes = 1 / jnp.where(sizes > noise, sizes, jnp.inf)
    T = jnp.eye(len(axes), dtype=A.dtype).at[0].add(-centre) * axes
    kinks = Kinks._make(
        jnp.insert(jnp.where(axes[1:] > 0, side * axes[1:], 0), 0, 0).astype(A.dtype)
        for side in penalty.kinks()
    )
    start, unit, precision = _start(loss, inputs, T, None)
    found = _by_newton(loss, inputs._replace(penalty=Penalty(penalty.l2)), T, start, unit, kinks)

    def past_kinks() -> Found:
        """A user's loss may have kinks of its own. The search then ends beside a zero rather than on it."""

        def allowed(v: Array) -> Array:
            return jnp.where(kinks.left == np.inf, abs(v), v)

        v, _ = traced_minimum(lambda v: inputs.cost(loss, T, allowed(v)), start, precision, unit, kinks=True)
        v = allowed(v) * ((kinks.left == 0) | (abs(v) > 10 * jnp.finfo(v.dtype).eps ** 0.5 * unit))
        return Found(T, v, v, jnp.array(False), None)

    if not loss.built_in:
        found = jax.lax.cond(found.smooth, lambda: found, past_kinks)
    kept = (found.v != 0) | (kinks.left == 0)
    return found._replace(T=T * kept, near=found.near * kept)


def _by_newton(loss: Loss, inputs: Inputs, T: Array, start: Array, unit: Array, kinks: Kinks | None) -> Found:
    eps, first = jnp.finfo(start.dtype).eps, cast("np.ndarray", start)

    def expand(v: np.ndarray, width: np.ndarray | None) -> Local:
        evaluate = jax.value_and_grad(lambda v: inputs.cost(loss, T, v, width))
        (value, gradient), along = jax.linearize(evaluate, v)
        return Local(value, gradient, jax.vmap(along)(jnp.eye(len(v), dtype=v.dtype))[1])

    if loss.rounded:
        finest = 100 * eps * (jnp.median(abs(inputs.y)) + unit)
        sharp, last, width = sharpened(expand, first, kinks, cast("float", unit), finest, 1 / len(inputs.y))
        return Found(T, jnp.where(last.found, sharp, jnp.nan), last.v, jnp.asarray(last.found), width)
    at = expand(first, None)
    typical = jnp.minimum(abs(at.value), at.hessian.diagonal().max() * unit**2)
    bottom = newton(
        lambda v, _: expand(v, None), first, at, kinks, Goal._make((unit, 500 * eps * typical, 0.0))
    )
    # With a link, a last step that is still long shows that there is no minimum nearby.
    found = bottom.found & ((jnp.linalg.norm(bottom.step) < eps**0.25 * unit) | (loss.mean is None))
    v = jnp.where(found, bottom.v, jnp.nan)
    return Found(T, v, v, found, None)


def _start(
    loss: Loss, inputs: Inputs, T: Array, least_squares: Array | None
) -> tuple[Array, Array, Precision]:
    """A point, a typical distance, and a typical loss there."""
    A, y, weights, offset, setting, _ = inputs
    rows, zero = sample_positions(len(y)), jnp.zeros(len(T), T.dtype)
    centre, unit = centre_and_spread(y[rows], weights[rows] / weights[rows].sum())
    if loss.mean is not None:
        mean, unit = weights @ y / weights.sum(), jnp.ones_like(unit)
        centre = jnp.log(mean) - (0 if offset is None else offset.mean())
    level = centre * (weights @ A / weights.sum()) @ T
    # Least squares may be dragged far by outliers, or lie outside the loss's domain.
    starts = jnp.array(
        [zero.at[0].set(level[0]), zero] if least_squares is None else [least_squares, level, zero]
    )
    costs = jax.vmap(functools.partial(inputs.cost, loss, T))(starts)
    start = starts[jnp.argmin(jnp.nan_to_num(costs, nan=jnp.inf))]
    typical = jnp.median(
        abs(loss(A[rows] @ (T @ start) + (0 if offset is None else offset[rows]), y[rows], setting))
    )
    return start, unit, Precision(jnp.where(typical > 0, typical, jnp.inf))
