"""`solve`: the minimiser of `cost` in pure JAX, for use under the caller's `jit`, `vmap` and `grad`."""

import functools
from typing import Unpack, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.objective.cost import CostOptions, Numbers, Regression, parsed
from jaxreg.objective.losses import SQUARED, Loss
from jaxreg.objective.penalties import Penalty
from jaxreg.optimize.implicit import differentiable
from jaxreg.runtime.checks import flag
from jaxreg.runtime.placement import precision_for
from jaxreg.runtime.programs import call_shared, compiled, tracing
from jaxreg.selection.traced import Found, Inputs, minimum, sparse_minimum

_PRODUCT_VALUES = 1 << 22


def solve(
    X: Numbers, y: Numbers, *, intercept: bool = True, positive: bool = False, **options: Unpack[CostOptions]
) -> tuple[Array, Array]:
    """(w, b) that minimise `cost` with the same options, in X's own units; NaN if there is no minimum.

    Differentiable in X, y and every number among the options. Collinear columns get the fit of least norm.

    >>> w, b = solve([0.0, 1.0, 2.0], [1.0, 3.0, 5.0])
    >>> round(float(w[0]), 4), round(float(b), 4)
    (2.0, 1.0)
    """
    loss, data = parsed(X, y, options)
    flags = flag("intercept", intercept), flag("positive", positive)
    if loss.built_in:
        return _compiled_solve(loss, *flags, data)
    with tracing("loss"):
        return call_shared(functools.partial(_solve, loss, *flags), data)


def _solve(loss: Loss, intercept: bool, positive: bool, data: Regression) -> tuple[Array, Array]:
    X, y, weights, offset, setting, penalty = data.checked(loss)
    if positive:
        l2, l1, _ = penalty or Penalty(jnp.zeros((), X.dtype))
        penalty = Penalty(l2, 0 * l2 if l1 is None else l1, 0 * l2 + np.inf)
    with jax.default_matmul_precision(precision_for(weights.dtype)):
        # The search is over v, with θ = T·v, where least squares is a round bowl. The minimiser is the same
        # whatever T and the mean are, so they carry no derivative.
        mean = jax.lax.stop_gradient(X.astype(weights.dtype).mean(axis=0)) * intercept
        live = Inputs(jnp.insert(X - mean, 0, intercept, axis=1), y, weights, offset, setting, penalty)
        fixed = jax.lax.stop_gradient(live)
        if penalty is not None and penalty.l1 is not None:
            found = sparse_minimum(loss, fixed, mean)
        else:
            T, v = _least_squares(fixed, mean)
            found = Found(T, v, v, jnp.array(True), None) if loss.quadratic else minimum(loss, fixed, T, v)
        T, exact, near, smooth, width = found
        theta = T @ (
            differentiable(functools.partial(live.cost, loss, T, width=width), near, smooth) + (exact - near)
        )
        usable = weights.min() >= 0  # a negative weight rewards errors
        if loss.built_in and loss.accepts:
            usable &= loss.accepts(cast("np.ndarray", y)).all()
        theta = jnp.where(usable, theta, jnp.nan)
        return theta[1:], theta[0] - mean @ theta[1:]


_compiled_solve = compiled(static=3)(_solve)


def _least_squares(inputs: Inputs, mean: Array) -> tuple[Array, Array]:
    """T such that Tᵀ·(the squared cost's Hessian)·T = I, with zeros where that is flat; and the fit, as v.

    Under `vmap` over the weights, the factorisation of the rows is shared, and each weighting costs only a
    small Cholesky factor. One that this cannot resolve gets a factorisation of its own.
    """
    A, y, weights, _, _, penalty = inputs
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
