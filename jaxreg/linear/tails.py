"""The tail of the F distribution. Importing SciPy's would double the time that `jaxreg fit` takes."""

import math

import numpy as np

_NORMAL = 1e9  # degrees of freedom past which t is normal to nine digits
_MOST_TERMS = 10_000


@np.errstate(all="ignore")
def f_tail(f: np.ndarray, tested: float, freedom: float) -> np.ndarray:
    """The chance of a larger F. With one coefficient tested, F is t², and this is its two-sided p-value."""
    if tested == 1 and freedom > _NORMAL:
        return np.vectorize(math.erfc, otypes=[float])(np.sqrt(f / 2))
    a, b, odds = freedom / 2, tested / 2, tested * np.minimum(f, 1e300) / freedom
    beta = math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)
    front = np.exp(b * np.log(odds) - (a + b) * np.log1p(odds) - beta)
    # The continued fraction converges quickly on one side of the mean, and symmetry gives the other.
    direct = 1 / (1 + odds) < (a + 1) / (a + b + 2)
    first, second = np.where(direct, a, b), np.where(direct, b, a)
    part = front * _continued_fraction(first, second, np.where(direct, 1, odds) / (1 + odds)) / first
    return np.where(direct, part, 1 - part)


def _continued_fraction(a: np.ndarray, b: np.ndarray, x: np.ndarray) -> np.ndarray:
    """That of the incomplete beta function, by Lentz's method."""
    upper, lower = np.ones_like(x), 1 / (1 - (a + b) * x / (a + 1))
    value = lower
    for m in range(1, _MOST_TERMS):
        even, odd = m * (b - m) / (a + 2 * m - 1), -(a + m) * (a + b + m) / (a + 2 * m + 1)
        for term in (even * x / (a + 2 * m), odd * x / (a + 2 * m)):
            upper, lower = 1 + term / upper, 1 / (1 + term * lower)
            value = value * upper * lower
        if not (abs(upper * lower - 1) > 1e-14).any():
            break
    return value
