"""The Gram matrix of [1, terms, y] for one block of rows, on the host or on a device, and its factor."""

__lazy_modules__ = ["jax"]

import jax
import numpy as np

from jaxreg.runtime.linalg import column_norms, interruptibly, invert_upper

# Bounds on the trace of the inverse correlation matrix; times EPS, that is the relative error.
_TRUSTED_TERMS = 1e5
_TRUSTED_TARGET = 1e6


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
    correlation = gram / divisor / divisor[:, None]
    np.fill_diagonal(correlation, 1)
    return correlation, norms


def trusted_cholesky(gram: np.ndarray) -> np.ndarray | None:
    """The factor of a Gram matrix that ends with y, if it proves itself as accurate as a QR factorisation."""
    correlation, norms = correlation_of(gram)
    try:
        R = interruptibly(np.linalg.cholesky, correlation, upper=True)
    except np.linalg.LinAlgError:
        return None
    growth = column_norms(invert_upper(R)) ** 2
    return R * norms if growth[:-1].sum() < _TRUSTED_TERMS and growth[-1] < _TRUSTED_TARGET else None
