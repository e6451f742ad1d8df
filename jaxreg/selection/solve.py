"""`solve`: the minimiser of `cost` in pure JAX, for use under the caller's `jit`, `vmap` and `grad`."""

import functools
from typing import NamedTuple, Unpack

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.objective.cost import CostOptions, Numbers, Regression, objective, parsed
from jaxreg.objective.losses import SQUARED, Loss
from jaxreg.objective.penalties import Penalty
from jaxreg.objective.threshold import centre_and_spread, sample_positions
from jaxreg.optimize.implicit import differentiable, traced_minimum
from jaxreg.optimize.minimum import Precision
from jaxreg.runtime.checks import flag
from jaxreg.runtime.placement import precision_for
from jaxreg.runtime.programs import call_shared, compiled, tracing

_PRODUCT_VALUES = 1 << 22


def solve(
    X: Numbers, y: Numbers, *, intercept: bool = True, **options: Unpack[CostOptions]
) -> tuple[Array, Array]:
    """(w, b) that minimise `cost` with the same options, in X's own units; NaN if there is no minimum.

    Differentiable in X, y, `weights`, `l2` and `delta`. Collinear columns get the fit of least norm.

    >>> w, b = solve([0.0, 1.0, 2.0], [1.0, 3.0, 5.0])
    >>> round(float(w[0]), 4), round(float(b), 4)
    (2.0, 1.0)
    """
    (loss, data), intercept = parsed(X, y, options), flag("intercept", intercept)
    if loss.built_in:
        return _compiled_solve(loss, intercept, data)
    with tracing("loss"):
        return call_shared(functools.partial(_solve, loss, intercept), data)


def _solve(loss: Loss, intercept: bool, data: Regression) -> tuple[Array, Array]:
    X, y, weights, delta, penalty = data.checked(loss)
    with jax.default_matmul_precision(precision_for(weights.dtype)):
        # The search is over v, with θ = T·v, where least squares is a round bowl. The minimiser is the same
        # whatever T and the mean are, so they carry no derivative.
        mean = jax.lax.stop_gradient(X.astype(weights.dtype).mean(axis=0)) * intercept
        live = _Inputs(jnp.insert(X - mean, 0, intercept, axis=1), y, weights, delta, penalty)
        fixed = jax.lax.stop_gradient(live)
        (T, v), smooth = _least_squares(fixed, mean), jnp.array(True)
        if not loss.quadratic:
            v, smooth = _search(loss, fixed, T, v)
        theta = T @ differentiable(functools.partial(live.cost, loss, T), v, smooth)
        theta = jnp.where(weights.min() >= 0, theta, jnp.nan)  # a negative weight rewards errors
        return theta[1:], theta[0] - mean @ theta[1:]


_compiled_solve = compiled(static=2)(_solve)


class _Inputs(NamedTuple):
    A: Array
    """The intercept's column, then X about its mean."""
    y: Array
    weights: Array
    delta: Array | None
    penalty: Penalty | None

    def cost(self, loss: Loss, T: Array, v: Array) -> Array:
        theta, idle = T @ v, v * ~T.any(axis=0)  # directions that change nothing are held at zero
        value = objective(theta, 0, self.A, self.y, self.weights / self.weights.sum(), loss, self.delta)
        return value + 0.5 * idle @ idle + (0 if self.penalty is None else self.penalty.value(theta[1:]))


def _search(loss: Loss, inputs: _Inputs, T: Array, least_squares: Array) -> tuple[Array, Array]:
    (A, y, weights, delta, _), cost = inputs, functools.partial(inputs.cost, loss, T)
    rows = sample_positions(len(y))
    centre, spread = centre_and_spread(y[rows], weights[rows] / weights[rows].sum())
    # Least squares may be dragged far by outliers, or lie outside the loss's domain.
    starts = jnp.array(
        [least_squares, centre * (weights @ A / weights.sum()) @ T, jnp.zeros(len(T), T.dtype)]
    )
    start = starts[jnp.argmin(jnp.nan_to_num(jax.vmap(cost)(starts), nan=jnp.inf))]
    typical = jnp.median(abs(loss(A[rows] @ (T @ start), y[rows], delta)))
    precision = Precision(jnp.where(typical > 0, typical, jnp.inf))
    return traced_minimum(cost, start, precision, spread, kinks=loss.bend is None)


def _least_squares(inputs: _Inputs, mean: Array) -> tuple[Array, Array]:
    """T such that Tᵀ·(the squared cost's Hessian)·T = I, with zeros where that is flat; and the fit, as v.

    Under `vmap` over the weights, the factorisation of the rows is shared, and each weighting costs only a
    small Cholesky factor. One that this cannot resolve gets a factorisation of its own.
    """
    A, y, weights, _, penalty = inputs
    (rows, columns), eps, identity = A.shape, jnp.finfo(A.dtype).eps, jnp.eye(A.shape[1], dtype=A.dtype)
    roots = jnp.insert(jnp.broadcast_to(0 if penalty is None else penalty.l2**0.5, columns - 1), 0, 0).astype(
        A.dtype
    )

    def whitening(shares: Array) -> Array:
        centre = jnp.insert(shares @ A[:, 1:] * A[0, 0], 0, 0)
        R = jnp.linalg.qr((A - centre) * jnp.sqrt(shares)[:, None], mode="r")
        norms = jnp.hypot(jnp.linalg.norm(R, axis=0), roots)
        noise = 16 * eps * (jnp.insert(abs(mean), 0, 0) + abs(centre) + jnp.linalg.norm(R, axis=0))
        norms = jnp.where(norms <= noise, jnp.inf, norms)
        _, sizes, Vt = jnp.linalg.svd(jnp.vstack([R, jnp.diag(roots)]) / norms, full_matrices=False)
        flat = sizes <= jnp.sqrt(Vt**2 @ (noise / norms) ** 2) + 4 * eps * sizes[0]
        return identity.at[0].add(-centre) @ (Vt.T / jnp.where(flat, jnp.inf, sizes) / norms[:, None])

    T = whitening(jnp.full(rows, 1 / rows, A.dtype))
    gram, penalised = _gram(jnp.column_stack([A @ T, y]), weights), roots[:, None] * T
    L = jnp.linalg.cholesky(gram[:-1, :-1] + penalised.T @ penalised + identity * ~T.any(axis=0))
    inverse = jax.scipy.linalg.solve_triangular(L, identity, lower=True)
    sound = jnp.linalg.norm(L) * jnp.linalg.norm(inverse) < columns * eps**-0.125

    # Unlike `cond`, a loop is skipped under `vmap` when no weighting needs it. Its body must depend on its
    # state, or XLA would move the factorisation out of it.
    def on_its_own(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        T, v = whitening(weights * ~state[2] / weights.sum()), jnp.zeros(columns, A.dtype)
        for _ in range(3):  # one step at rate 1 reaches the bottom, and the others remove its rounding
            v -= jax.grad(inputs.cost, 2)(SQUARED, T, v)
        return T, v, jnp.array(True)

    shared = (T @ inverse.T, inverse @ gram[:-1, -1], sound)
    return jax.lax.while_loop(lambda state: ~state[2], on_its_own, shared)[:2]


def _gram(columns: Array, weights: Array) -> Array:
    left, right = np.triu_indices(width := columns.shape[1])
    if len(columns) * len(left) > _PRODUCT_VALUES:
        return columns.T * weights @ columns / weights.sum()
    # Formed from the products of each row, so that all weightings share one matrix product.
    place = np.empty((width, width), int)
    place[left, right] = place[right, left] = range(len(left))
    return (weights @ (columns[:, left] * columns[:, right]))[place] / weights.sum()
