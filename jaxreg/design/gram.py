"""The Gram matrix of [1, terms, y] for one block of rows, on the host or on a device, and its factor."""

__lazy_modules__ = ["jax"]

import jax
import numpy as np

from jaxreg.runtime.linalg import column_norms, interruptibly, invert_upper, solve_upper

# Bounds on the trace of the inverse correlation matrix; times EPS, that is the relative error.
_TRUSTED_TERMS = 1e5
_TRUSTED_TARGET = 1e6
_WORTH_PROBES = 400


def gram_parts[A: (np.ndarray, jax.Array)](
    terms: A, y: A, weights: A | None, trend: np.ndarray | None, whitening: np.ndarray | None
) -> tuple[A, A]:
    """The middle of the weighted Gram matrix of [1, terms, y] @ whitening, and its first and last rows.

    Taking it in parts saves a copy of the rows. With a `trend`, y is replaced by its residual from that
    slope. `terms` may be overwritten. Unlike @, `dot` releases the GIL however small its result.
    """
    xp = terms.__array_namespace__()
    outer = xp.stack([xp.ones_like(y), y if trend is None else y - terms.dot(trend)])
    if weights is not None:
        root = xp.sqrt(weights.astype(float))
        terms *= root[:, None]
        outer *= root
    if whitening is None:
        edges = [outer.dot(outer[0])[:, None], outer.dot(terms), outer.dot(outer[1])[:, None]]
        return terms.T.dot(terms), xp.concatenate(edges, axis=1)
    white = terms @ whitening[1:-1]
    white += outer.T @ whitening[:: len(whitening) - 1]
    gram = white.T.dot(white)
    return gram[1:-1, 1:-1], gram[:: len(gram) - 1]


def whole_gram(middle: np.ndarray, edges: np.ndarray) -> np.ndarray:
    gram = np.empty((len(middle) + 2,) * 2)
    gram[1:-1, 1:-1], gram[:: len(gram) - 1], gram[:, :: len(gram) - 1] = middle, edges, edges.T
    return gram


def correlation_of(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A unit diagonal, and the norms that restore it. Columns of zeros stay exactly zero that way."""
    norms = np.sqrt(gram.diagonal())
    divisor = np.where(norms > 0, norms, 1)
    correlation = gram / divisor
    correlation /= divisor[:, None]
    np.fill_diagonal(correlation, 1)
    return correlation, norms


def trusted_cholesky(gram: np.ndarray) -> np.ndarray | None:
    """The factor of a Gram matrix that ends with y, if it proves itself as accurate as a QR factorisation."""
    correlation, norms = correlation_of(gram)
    try:
        R = interruptibly(np.linalg.cholesky, correlation, upper=True)
    except np.linalg.LinAlgError:
        return None
    terms, target = _growth(R)
    return np.multiply(R, norms, out=R) if terms < _TRUSTED_TERMS and target < _TRUSTED_TARGET else None


def _growth(R: np.ndarray) -> tuple[float, float]:
    """The sums of squares of the columns of R⁻¹: all but the last, and the last."""
    if len(R) < _WORTH_PROBES:
        growth = column_norms(invert_upper(R)) ** 2
        return growth[:-1].sum(), growth[-1]
    # The chance that so many random probes fall short by a factor of ten is under 1e-10.
    probes = np.random.default_rng(0).standard_normal((len(R), 33))
    probes[-1], probes[:, -1] = 0, np.arange(len(R)) == len(R) - 1
    growth = column_norms(solve_upper(R, probes)) ** 2
    return growth[:-1].mean(), growth[-1]
