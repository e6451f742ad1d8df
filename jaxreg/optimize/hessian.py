"""The curvature of a single cost, from autodiff: all of it for a quadratic, otherwise its largest."""

import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from jaxreg.optimize.minimum import Evaluate
from jaxreg.optimize.problem import Problem
from jaxreg.optimize.quadratic import Quadratic
from jaxreg.optimize.solvers import BFGS
from jaxreg.optimize.step import Method
from jaxreg.runtime.arrays import Tree
from jaxreg.runtime.linalg import EPS
from jaxreg.runtime.programs import compiled

_LANCZOS_STEPS = 20


@compiled(static=2)
def _derivatives(
    method: Method, order: int, start: Tree, args: Tree, at: np.ndarray, along: Tree
) -> Sequence[jax.Array]:
    """At a flat vector: the cost, its gradient and at order 2 the Hessian; or that times `along`."""
    start, args = jax.tree.map(lambda part: part[0, 0], (start, args))
    unravel = ravel_pytree(start)[1]

    def slope(vector: jax.Array) -> tuple[jax.Array, jax.Array]:
        value, gradient = method.evaluate(unravel(vector), args)
        return ravel_pytree(gradient)[0], value

    if order == 1:
        return slope(jnp.asarray(at))[::-1]
    if along is not None:  # in reverse, which a `custom_vjp` allows; the Hessian is symmetric
        return jax.vjp(slope, at, has_aux=True)[1](along)
    gradient, product, value = jax.linearize(slope, at, has_aux=True)
    return value, gradient, jax.lax.map(product, jnp.eye(len(at)), batch_size=32)


def _at(problem: Problem, order: int) -> Callable[..., Sequence[jax.Array]]:
    method = Method(problem.cost, problem.slope, BFGS, None)
    return functools.partial(_derivatives, method, order, problem.start, problem.args)


def flattened(problem: Problem) -> tuple[np.ndarray, Evaluate]:
    """The start as one vector, and the cost and its gradient as a function of such vectors."""

    def evaluate(vector: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        value, gradient = map(np.asarray, _at(problem, 1)(vector, None))
        return value, gradient

    return np.concatenate([leaf.ravel() for leaf in jax.tree.leaves(problem.start)]), evaluate


def largest_curvature(problem: Problem, at: np.ndarray) -> float:
    """By Lanczos's method. NaN if JAX cannot differentiate the gradient."""
    vector = np.random.default_rng(0).normal(size=len(at))
    vector, before, beside = vector / np.linalg.norm(vector), 0 * vector, [0.0]
    diagonal: list[float] = []
    while len(diagonal) < min(len(at), _LANCZOS_STEPS):
        try:
            product = np.asarray(_at(problem, 2)(at, vector)[0])
        except (NotImplementedError, TypeError, ValueError):
            return np.nan
        diagonal.append(product @ vector)
        left = product - diagonal[-1] * vector - beside[-1] * before
        if not (length := float(np.linalg.norm(left))) > 1e-10 * abs(diagonal[-1]):
            break
        vector, before, beside = left / length, vector, [*beside, length]
    matrix = np.diag(diagonal) + np.diag(beside[1 : len(diagonal)], -1)
    return float(np.linalg.eigvalsh(matrix)[-1]) if np.isfinite(matrix).all() else np.nan


def _factored_cost(params: Tree, start: jax.Array, A: jax.Array, b: jax.Array) -> jax.Array:
    residual = A @ (ravel_pytree(params)[0] - start) - b
    return 0.5 * residual @ residual


def quadratic_of(
    problem: Problem,
) -> tuple[Quadratic, Callable[[], Problem], np.ndarray, np.ndarray, np.ndarray] | None:
    """The arguments of `sweep_quadratic` for a cost known to be quadratic, or None if it has no minimum."""
    start, evaluate = flattened(problem)
    first, gradient, hessian = map(np.asarray, _at(problem, 2)(start, None))
    # On a unit diagonal, the parameters' units play no part in what counts as flat.
    norms = np.sqrt(abs(hessian.diagonal()))
    units = np.where(norms > 0, norms, 1)
    if (
        not np.isfinite(first + gradient.sum() + hessian.sum())
        or gradient[norms == 0].any()
        or hessian[norms == 0].any()
    ):
        return None
    curvatures, V = np.linalg.eigh(hessian / units / units[:, None])
    slopes, rounding = gradient / units @ V, 64 * EPS * max(curvatures[-1], 1)
    unclear = curvatures < rounding
    kept = ~unclear | (abs(slopes) > 1e-12 * np.linalg.norm(slopes))
    roots = curvatures.clip(min=rounding) ** 0.5
    A, b = (kept * roots)[:, None] * V.T * norms, kept * -slopes / roots
    fall = 0.5 * b @ b
    if curvatures[0] < -1e3 * rounding or b[unclear] @ b[unclear] > 1e6 * (
        abs(first) + b[~unclear] @ b[~unclear]
    ):
        return None

    # The cost at the optimum is a difference of large numbers, unless it is evaluated there.
    move = V @ (b / roots) / units
    at_optimum = evaluate(start + move)[0]
    offset = np.array([at_optimum if abs(first - fall - at_optimum) <= 1e-11 * fall else first - fall])
    axes = Quadratic.of_residuals(start[None], A[None], b[None], np.array([kept.sum()]))
    # From a steep start, a tiny share of the fall can still be far from the optimum along the flattest axis.
    flattest = axes.landscape(offset).smallest.item()
    args = tuple(part[None, None] for part in (start, A, b))
    unrotated = functools.partial(Problem, _factored_cost, problem.start, args, A.size, lanes=True)
    return (
        axes._replace(rest=axes.rest + offset),
        unrotated,
        np.array([min(fall, max(1e-24 * fall, 0.5e6 * flattest * move @ move))]),
        np.array([abs(move).max() or 1]),
        offset,
    )
