"""Sweeps as others would write them. Each z-scores, and returns J after each step: (rates, steps)."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax


@functools.partial(jax.jit, static_argnums=(0, 1))
def plain_sweep(f: Callable[..., Any], steps: int, rates: Any, start: Any, *args: Any) -> Any:
    """jit + vmap + scan + Optax, on any cost."""

    def descend(rate: Any) -> Any:
        optimizer = optax.sgd(rate)

        def step(carry: Any, _: None) -> Any:
            value, gradient = jax.value_and_grad(f)(carry[0], *args)
            change, state = optimizer.update(gradient, carry[1])
            return (optax.apply_updates(carry[0], change), state), value

        (params, _), before = jax.lax.scan(step, (start, optimizer.init(start)), length=steps)
        return jnp.append(before[1:], f(params, *args))

    return jax.vmap(descend)(rates)


@functools.partial(jax.jit, static_argnums=(3, 4))
def _plain(X: Any, y: Any, rates: Any, steps: int, delta: float | None) -> Any:
    def cost(params: Any, Z: Any, y: Any) -> Any:
        prediction = Z @ params[0] + params[1]
        return jnp.mean(
            optax.l2_loss(prediction, y) if delta is None else optax.huber_loss(prediction, y, delta=delta)
        )

    return plain_sweep(
        cost, steps, rates, (jnp.zeros(X.shape[1]), jnp.zeros(())), (X - X.mean(axis=0)) / X.std(axis=0), y
    )


def plain_jax(X: Any, y: Any, rates: Any, steps: int, delta: float | None = None) -> np.ndarray:
    """jit + vmap + scan + Optax over the rows."""
    return np.asarray(_plain(X, y, rates, steps, delta))


def normal_equations(xp: Any, X: Any, y: Any) -> tuple[Any, Any, Any]:
    """The Hessian, right-hand side and mean y² of [z-scores, 1], without ever forming the z-scores."""
    rows, ones = len(y), xp.ones_like(y)
    mean, y_mean = ones @ X / rows, y.mean()
    covariance = X.T @ X / rows - mean[:, None] * mean
    sigma = xp.sqrt(xp.diag(covariance))
    zeros, one = xp.zeros_like(mean), ones[:1]
    top = xp.hstack([covariance / sigma / sigma[:, None], zeros[:, None]])
    right = xp.hstack([(y @ X / rows - mean * y_mean) / sigma, one * y_mean])
    return xp.vstack([top, xp.hstack([zeros, one])]), right[:, None], y @ y / rows


def on_gram(xp: Any, X: Any, y: Any, rates: Any, steps: int) -> Any:
    """All rates at once on the Gram matrix, one product a step, in NumPy, CuPy or PyTorch."""
    hessian, right, y_square = normal_equations(xp, X, y)
    theta, history = 0 * right * rates, []
    gradient = theta - right
    for _ in range(steps):
        theta -= rates * gradient
        gradient = hessian @ theta - right
        history.append(xp.einsum("ir,ir->r", theta, gradient - right))
    return 0.5 * (xp.stack(history).T + y_square)


@functools.partial(jax.jit, static_argnums=4)
def _on_diagonal(curvatures: Any, right: Any, y_square: Any, rates: Any, steps: int) -> Any:
    def step(u: Any, _: None) -> Any:
        u -= rates * (curvatures * u - right)
        return u, 0.5 * y_square + jnp.sum(u * (0.5 * curvatures * u - right), axis=0)

    return jax.lax.scan(step, 0 * right * rates, length=steps)[1]


def hand_tuned(xp: Any, X: Any, y: Any, rates: Any, steps: int) -> np.ndarray:
    """The Gram matrix and its eigenvectors, then a jitted scan on the diagonal. It checks nothing."""
    hessian, right, y_square = normal_equations(xp, X, y)
    curvatures, V = xp.linalg.eigh(hessian)
    return np.asarray(_on_diagonal(curvatures[:, None], V.T @ right, y_square, rates, steps)).T
