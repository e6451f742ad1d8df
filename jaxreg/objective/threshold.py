"""Robust statistics, for NumPy or JAX arrays: the spread of y, and the default threshold of Huber's loss."""

from collections.abc import Callable

import jax
import numpy as np

from jaxreg.objective.losses import huber
from jaxreg.runtime.programs import compiled

_EFFICIENT = 1.345  # standard deviations: 95% as efficient as least squares on Gaussian noise
_MAD_TO_SIGMA = 1.4826
_REWEIGHTINGS = 8
SAMPLE_ROWS = 4096

huber_slope = jax.grad(lambda residual, delta: huber(residual, 0 * residual, delta).sum())
_compiled_slope = compiled()(huber_slope)


def sample_positions(rows: int) -> np.ndarray:
    """The rows that robust statistics look at, which bounds their cost. The spacing has no period."""
    if rows <= SAMPLE_ROWS:
        return np.arange(rows)
    steps = np.arange(SAMPLE_ROWS)
    return ((steps + steps * 0.6180339887 % 1) * (rows / SAMPLE_ROWS)).astype(int)


def centre_and_spread[Array: (np.ndarray, jax.Array)](y: Array, shares: Array) -> tuple[Array, Array]:
    """The median, and a standard deviation that outliers cannot inflate: never 0."""
    xp, centre = y.__array_namespace__(), _median(y, shares)
    spread = _MAD_TO_SIGMA * _median(abs(y - centre), shares)
    spread = xp.where(spread > 0, spread, shares @ abs(y - centre))
    return centre, xp.where(spread > 0, spread, 1.0)


def _slope_on_host(residual: np.ndarray, delta: np.ndarray) -> np.ndarray:
    padded = np.zeros(SAMPLE_ROWS)  # so that it compiles once
    padded[: len(residual)] = residual
    return np.asarray(_compiled_slope(padded, delta))[: len(residual)]


def default_delta[Array: (np.ndarray, jax.Array)](
    X: Array, y: Array, shares: Array, slope: Callable[..., np.ndarray | jax.Array] = _slope_on_host
) -> Array:
    """1.345 robust standard deviations of the residuals of a robust fit.

    Least-squares residuals would not do: gross outliers inflate them all.
    """
    xp, rows = X.__array_namespace__(), sample_positions(len(y))
    X, y, shares = X[rows], y[rows], shares[rows] / shares[rows].sum()
    X = xp.concatenate([xp.ones_like(X[:, :1]), X - shares @ X], axis=1)
    # The fit is the same in any coordinates, so their choice needs no derivative.
    fixed = X if xp is np else jax.lax.stop_gradient(X)
    size = abs(fixed).max(axis=0)
    size, eps = xp.where(size > 0, size, 1), np.finfo(X.dtype).eps
    _, s, Vt = xp.linalg.svd(xp.linalg.qr(fixed / size, mode="r"), full_matrices=False)
    spanned = s > 100 * eps * s[0]
    U = X @ (Vt.T / xp.where(spanned, s, np.inf) / size[:, None])

    centre, spread = centre_and_spread(y, shares)
    y = residual = y - centre
    delta = _EFFICIENT * spread
    for _ in range(_REWEIGHTINGS):
        away = xp.where(residual == 0, delta / 2, residual)
        pull = shares * slope(away, delta) / away
        weighted = U.T * pull
        normal = weighted @ U + xp.diag(xp.where(spanned, eps * pull.mean(), 1))
        residual = y - U @ xp.linalg.solve(normal, weighted @ y)
        mad = _median(abs(residual - _median(residual, shares)), shares)
        delta = xp.maximum(_EFFICIENT * _MAD_TO_SIGMA * mad, 1e-6 * spread)
    return delta


def _median[Array: (np.ndarray, jax.Array)](values: Array, shares: Array) -> Array:
    xp, order = values.__array_namespace__(), values.argsort()
    running = shares[order].cumsum()
    # The two middle values; the margin keeps rounding from choosing between them.
    middle = running.searchsorted(running[-1] * xp.asarray([0.5 - 1e-5, 0.5 + 1e-5], dtype=running.dtype))
    return values[order[middle]].sum() / 2
