"""Reduces rows to their `Moments`, by the fastest route that is as accurate as a QR factorisation.

A Gram matrix squares the condition number, so its Cholesky factor is kept only when that factor proves
the error small. Otherwise a second pass multiplies the rows by a whitening matrix from the first, which
makes their Gram matrix well conditioned. Few rows go straight to Householder QR.
"""

from __future__ import annotations

__lazy_modules__ = ["jaxreg.design.device_rows", "jaxreg.runtime.placement"]

import numpy as np

from jaxreg.design.basis import Basis
from jaxreg.design.batch import Batch
from jaxreg.design.device_rows import DeviceRows
from jaxreg.design.gram import correlation_of, trusted_cholesky
from jaxreg.design.host_rows import HostRows
from jaxreg.design.moments import Moments
from jaxreg.design.terms import Form
from jaxreg.runtime.errors import InputError
from jaxreg.runtime.limits import LARGEST, SMALLEST
from jaxreg.runtime.linalg import EPS, column_norms, interruptibly, triangular
from jaxreg.runtime.placement import Placement, holding

_SMALL_QR, _WIDE = 200_000, 200
_WORTH_A_PILOT = 4_000_000


class UnusableValues(InputError):
    """The rows hold NaN, infinity or numbers that cannot be squared. The caller finds out where."""

    def __init__(
        self, message: str = f"a column's size is outside {SMALLEST:g} to {LARGEST:g}; rescale it"
    ) -> None:
        super().__init__(message)


def rows_on(rows: Batch, placement: Placement | None) -> HostRows | DeviceRows:
    """On devices if the rows are there or are asked to be."""
    X, y, weights = rows[:3]
    if placement is None and isinstance(X, np.ndarray):
        return HostRows(X, y, weights)
    return DeviceRows.place(X, y, weights, placement.local if placement else holding(X))


def reduce_rows(batch: Batch, form: Form, placement: Placement | None) -> Moments:
    """One set of rows. Their weights are positive."""
    X, y, weights = batch[:3]
    count, width = len(y), form.width(X.shape[1])

    def by_qr() -> Moments:
        stacked = None if weights is None else np.asarray(weights, float)[None]
        return reduce_small_sets(np.asarray(X, float)[None], np.asarray(y, float)[None], stacked, form)

    if count <= width * (2 if width < _WIDE else 1.1) or (
        count * width**2 <= _SMALL_QR and placement is None
    ):
        return by_qr()

    rows = rows_on(batch, placement)
    extremes = usable(rows.extremes()) if form.degree > 1 else np.zeros((2, X.shape[1]))
    basis = Basis(extremes[0], extremes[1], *form)
    piloted = count * width > _WORTH_A_PILOT and count > 100 * width
    stride = max(1, count // (2 * width + 32 if piloted else 15))
    sample = np.column_stack([basis.terms(np.asarray(X[::stride], float)), np.asarray(y[::stride], float)])
    if not abs(sample).max() < LARGEST:
        raise UnusableValues
    origin = np.sort(sample, axis=0)[len(sample) // 2]
    trend = _close_trend(sample) if piloted else None
    if trend is not None:
        origin[-1] += np.mean((sample - origin) @ np.append(-trend, 1))

    gram, seen = rows.gram(basis, origin, trend, None)
    extremes = extremes if form.degree > 1 else usable(seen)
    if not np.isfinite(gram).all():
        raise UnusableValues
    factor = trusted_cholesky(gram)
    if factor is None and count <= 2 * width:
        return by_qr()
    if factor is None:
        whitening, unwhitening = _whitening(gram)
        factor = triangular(_square_root(rows.gram(basis, origin, trend, whitening)[0]) @ unwhitening)
    if trend is not None:
        factor[:, -1] += factor[:, 1:-1] @ trend
    basis = Basis(extremes[:1], extremes[1:], *form)
    weight = count if weights is None else weights.sum(dtype=float)
    return moments_of(basis, np.array([count]), np.array([weight], float), origin[None], factor[None])


def reduce_small_sets(X: np.ndarray, y: np.ndarray, weights: np.ndarray | None, form: Form) -> Moments:
    """A stack of sets at once. Short ones are filled up with copies of their own rows, without weight."""
    sets, count = y.shape
    extremes = usable(np.array([X.min(axis=1), X.max(axis=1)]))
    basis = Basis(extremes[0], extremes[1], *form)
    columns = np.empty((sets, count, basis.width + 2))
    columns[..., 0], columns[..., 1:-1], columns[..., -1] = 1, basis.terms(X), y
    if not abs(y).max() < LARGEST:
        raise UnusableValues
    few = columns[:, :: max(1, count // 3), 1:]
    origin = np.sort(few, axis=1)[:, few.shape[1] // 2]
    columns[..., 1:] -= origin[:, None]
    if weights is None:
        R = _reflected(columns) if form.degree == 1 and count <= basis.width else triangular(columns)
        return moments_of(basis, np.full(sets, count), np.full(sets, float(count)), origin, R)
    # Householder QR is accurate for rows of very unequal weight only if the heavy ones come first.
    order = np.argsort(-weights, axis=1, kind="stable")[..., None]
    columns = np.take_along_axis(columns * np.sqrt(weights)[..., None], order, axis=1)
    return moments_of(basis, (weights > 0).sum(axis=1), weights.sum(axis=1), origin, triangular(columns))


def _reflected(columns: np.ndarray) -> np.ndarray:
    """The first step of Householder QR, which centres. Wide data would gain nothing from the others."""
    root, total = np.sqrt(columns.shape[1]), columns.sum(axis=1, keepdims=True)
    columns -= (total + root * columns[:, :1]) / (root * (root + 1))
    columns[:, :1] = total / root
    return columns


def moments_of(
    basis: Basis, rows: np.ndarray, weight: np.ndarray, origin: np.ndarray, R: np.ndarray
) -> Moments:
    """The factor of [1, terms, y] holds the means in its first row and the covariance below it."""
    R = R / R[:, :1, :1]
    if 0 < abs(origin[:, -1]).max() + abs(R[..., -1]).max() < SMALLEST:
        raise UnusableValues
    factor = R[:, 1:, 1:] if R.shape[1] > 1 else np.zeros_like(R[:, :, 1:])
    return Moments(basis, rows, weight, origin, R[:, 0, 1:], factor)


def usable(extremes: np.ndarray) -> np.ndarray:
    size = abs(extremes).max(axis=0)
    if not size.max() < LARGEST or (size.min() < SMALLEST and size[size < SMALLEST].any()):
        raise UnusableValues
    return extremes


def _close_trend(sample: np.ndarray) -> np.ndarray | None:
    """Slopes that explain nearly all of y, if any. Taking them out saves a close fit the second pass."""
    centred = sample - sample.mean(axis=0)
    norms = column_norms(centred[:, :-1])
    norms[norms == 0] = np.inf
    terms, y = centred[:, :-1] / norms, centred[:, -1]
    normal = terms.T @ terms + 1e-10 * np.eye(len(norms))
    slopes = np.linalg.solve(normal, y @ terms)
    if not (
        np.linalg.norm(y - terms @ slopes) < 0.01 * np.linalg.norm(y) and slopes @ slopes < 1e4 * (y @ y)
    ):
        return None
    return (slopes + np.linalg.solve(normal, (y - terms @ slopes) @ terms)) / norms


def _whitening(gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A rotation between two column scalings, and its inverse. Being a rotation, it loses no accuracy."""
    correlation, norms = correlation_of(gram)
    values, vectors = interruptibly(np.linalg.eigh, correlation)
    sizes = values.clip(min=EPS * values[-1]) ** 0.5
    return vectors / sizes / np.where(norms > 0, norms, np.inf)[:, None], (vectors * sizes).T * norms


def _square_root(gram: np.ndarray) -> np.ndarray:
    correlation, norms = correlation_of(gram)
    values, vectors = interruptibly(np.linalg.eigh, correlation)
    return (vectors * values.clip(min=0) ** 0.5).T * norms
