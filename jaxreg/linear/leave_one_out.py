"""Leave-one-out residuals of an exact fit, from the fit to all rows instead of one refit a row."""

import numpy as np

from jaxreg.runtime.linalg import column_norms

_MOST_LEVERAGE = 1 - 1e-5
_ITERATIONS = 30


def residuals(
    Z: np.ndarray,
    y: np.ndarray,
    shares: np.ndarray,
    coef: np.ndarray,
    inverse: np.ndarray,
    l2: float,
    intercept: bool,
) -> np.ndarray | None:
    """None if the model leans so hard on some row that only a refit is accurate.

    Z and y are centred if there is an intercept, and `inverse @ inverse.T` inverts the cost's Hessian.
    With a penalty, Z must be z-scores.
    """
    away = 1 / (1 - shares) if intercept else np.ones_like(shares)  # the means move away from a row left out
    pull, whitened, residual = shares * away, Z @ inverse, y - Z @ coef
    leverage = pull * column_norms(whitened.T) ** 2
    if not leverage.max() < _MOST_LEVERAGE:
        return None
    held_out = residual / (1 - leverage)
    if l2 == 0:
        return away * held_out

    # Without a row, each column has another σ, which changes its penalty slightly. Iterate on that change.
    relief, leaning = l2 * pull[:, None] * Z**2, whitened @ inverse.T
    if (pull[:, None] * Z**2).max() > 0.9:
        return None
    change = -(pull * held_out)[:, None] * leaning
    for _ in range(_ITERATIONS):
        direct = (relief * (coef + change)) @ inverse @ inverse.T
        previous, held_out = held_out, (residual - np.einsum("ij,ij->i", Z, direct)) / (1 - leverage)
        if np.abs(held_out - previous).max() <= 1e-12 * np.abs(held_out).max():
            return away * held_out
        change = direct - (pull * held_out)[:, None] * leaning
    return None
