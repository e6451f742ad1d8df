"""The exact least-squares solution, for every training set, penalty and degree at once."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxreg.design.design import Design
from jaxreg.linear.ridge import quick_ridge
from jaxreg.runtime.linalg import (
    EPS,
    column_norms,
    invert_upper,
    solve_upper,
    thin_svd,
    triangular,
    with_rows,
)

_WIDE = 200
_CHUNK_VALUES = 1_000_000
_DETERMINED = 1 - 1e-10  # a coefficient is determined if its axis lies this fully in the span of the rows


class Conditioning(NamedTuple):
    """`inverse @ inverse.T` is the pseudo-inverse of the cost's Hessian in the coefficients."""

    inverse: np.ndarray
    collinear: np.ndarray


class Solution(NamedTuple):
    """Arrays with the axes (set, penalty, width), and for coefficients one more, padded with zeros."""

    coef: np.ndarray
    slopes: np.ndarray
    cost: np.ndarray
    rank: np.ndarray
    conditioning: dict[int, Conditioning]
    """By width, for the first set and the first penalty. Without a penalty, in the best-conditioned basis."""


def solve(design: Design, l2: np.ndarray, widths: Sequence[int]) -> Solution:
    """`widths` count leading columns. Collinear ones get the coefficients of least norm."""
    free = l2 == 0
    if design.orthogonal is None or not free.any():
        return solve_as_given(design, l2, widths)
    exact = _solve_powers(design, design.orthogonal, widths)
    if len(l2) == 1:
        return exact
    solution = solve_as_given(design, np.where(free, l2.max(), l2), widths)
    for part, exact_part in zip(solution[:4], exact[:4], strict=True):
        part[:, free] = exact_part
    return solution._replace(conditioning=exact.conditioning) if free[0] else solution


def solve_many(design: Design, l2: np.ndarray, widths: Sequence[int]) -> Solution:
    """The same in bounded memory, and by the quickest safe route. A penalty gets no `conditioning`."""
    (sets, terms), F, y = design.inert.shape, design.factor[..., :-1], design.factor[..., -1]
    quick = [quick_ridge(F[..., :width], y, l2) for width in widths] if l2.any() else [None]
    step = len(l2) if is_wide(F.shape[1], terms) else max(1, _CHUNK_VALUES // (sets * terms**2))
    careful_only = any(found is None for found in quick)
    if careful_only and len(l2) <= step:
        return solve(design, l2, widths)
    coef, safe = np.zeros((sets, len(l2), len(widths), terms)), np.full(len(l2), not careful_only)
    for place, found in enumerate(quick if safe.all() else ()):
        assert found is not None
        coef[:, :, place, : widths[place]], safe = (
            found[0] * ~design.inert[:, None, : widths[place]],
            safe & found[1],
        )
    flat, rank = coef.reshape(sets, -1, terms), np.zeros(coef.shape[:3], int)
    cost = 0.5 * (
        (column_norms(F @ flat.mT - y[..., None]) ** 2).reshape(rank.shape)
        + l2[:, None] * np.vecdot(coef, coef)
    )
    solution, rest = (
        Solution(coef, design.slopes(flat).reshape(coef.shape), cost, rank, {}),
        np.flatnonzero(~safe),
    )
    for some in (rest[first : first + step] for first in range(0, len(rest), step)):
        careful = solve(design, l2[some], widths)
        for part, careful_part in zip(solution[:4], careful[:4], strict=True):
            part[:, some] = careful_part
        solution.conditioning.update(careful.conditioning if some[0] == 0 else {})
    return solution


def _solve_powers(design: Design, orthogonal: Design, widths: Sequence[int]) -> Solution:
    """Without a penalty the fit is the same in any basis, so plain powers need not cost any accuracy."""
    exact = solve_as_given(orthogonal, np.zeros(1), widths)
    exact = exact._replace(coef=design.coef(exact.slopes[:, 0])[:, None])
    if (exact.rank < widths).any():
        # Which of many fits has the least norm does depend on the basis.
        plain = solve_as_given(design, np.zeros(1), widths)
        sound = (exact.rank < widths) & (plain.rank == exact.rank)
        exact.coef[sound], exact.slopes[sound] = plain.coef[sound], plain.slopes[sound]
    return exact


def is_wide(rows: int, terms: int) -> bool:
    """Wide designs are decomposed once for all penalties, and nothing of the size terms × terms is formed."""
    return terms > max(rows, _WIDE)


def solve_as_given(design: Design, l2: np.ndarray, widths: Sequence[int]) -> Solution:
    sets, rows, terms = len(design.factor), design.factor.shape[1], design.factor.shape[2] - 1
    shape = (sets, len(l2), len(widths))
    conditioning = {}
    if is_wide(rows, terms):
        coef, cost, rank = np.zeros((*shape, terms)), np.zeros(shape), np.zeros(shape, int)
        solved = np.zeros(shape, bool)
    else:
        inside = np.arange(terms) < np.array(widths)[:, None]
        coef, cost, solved, inverse = _back_substitute(design, l2, inside)
        rank = (~design.inert @ inside.T.astype(int))[:, None].repeat(len(l2), axis=1)
        for width in widths:
            conditioning[width] = Conditioning(inverse[0, 0, :width, :width], np.zeros(width, bool))

    for s, d in () if solved.all() else np.argwhere(~solved.all(axis=1)).tolist():
        width, spectrum = widths[d], None
        columns, y = design.factor[s, :, :width], design.factor[s, :, -1]
        for p in np.flatnonzero(~solved[s, :, d]):
            if l2[p] == 0:
                noise = design.noise[s, :width]
                fitted, inverse, collinear = _interpolate(columns, y, noise) or _least_norm(columns, y, noise)
            else:
                spectrum = spectrum or _spectrum(columns, design.noise[s, :width])
                fitted, inverse, collinear = _ridge(spectrum, y, l2[p], with_inverse=s == p == 0)
            coef[s, p, d] = 0
            coef[s, p, d, :width] = fitted * ~design.inert[s, :width]
            cost[s, p, d] = 0.5 * (np.sum((columns @ fitted - y) ** 2) + l2[p] * fitted @ fitted)
            rank[s, p, d] = inverse.shape[1] if l2[p] == 0 else np.sum(~design.inert[s, :width])
            if s == p == 0:
                conditioning[width] = Conditioning(inverse, collinear)
    slopes = design.slopes(coef.reshape(sets, -1, terms)).reshape(coef.shape)
    return Solution(coef, slopes, cost, rank, conditioning)


def _tolerance(noise: np.ndarray, norms: np.ndarray) -> np.ndarray:
    """What rounding in the data and in the factorisation can add to each column, whatever the row count."""
    return noise + 8 * EPS * np.sqrt(norms.shape[-1]) * norms


def _back_substitute(design: Design, l2: np.ndarray, inside: np.ndarray) -> tuple[np.ndarray, ...]:
    """Weights, costs, whether full rank is certain, and R⁻¹. Each width is a leading block of R."""
    sets, terms = design.inert.shape
    R = design.factor if design.factor.shape[1] >= terms else triangular(design.factor)
    R = with_rows(R, terms + 1)[:, None].repeat(len(l2), axis=1)
    diagonal = np.arange(terms)
    if l2.any() or design.inert.any():
        penalty = np.zeros((sets, len(l2), terms, terms + 1))
        penalty[..., diagonal, diagonal] = np.where(design.inert[:, None], 1, np.sqrt(l2)[:, None])
        R = triangular(np.concatenate([R, penalty], axis=2))
    square, y = R[..., :terms, :terms], R[..., -1]
    tolerance = _tolerance((design.noise * ~design.inert)[:, None], column_norms(square))
    pivots = square[..., diagonal, diagonal]
    # LAPACK refuses a whole stack for one zero pivot. A tiny one fails the test of rank just as well.
    square[..., diagonal, diagonal] = np.where(pivots == 0, EPS * tolerance, pivots)
    inverse = invert_upper(square)
    solved = (column_norms(tolerance[..., None] * inverse) ** 2).cumsum(axis=-1)[
        ..., inside.sum(axis=1) - 1
    ] < 1
    live = ~design.inert[:, None, :, None]
    coef = (solve_upper(square, y[..., :-1, None] * inside.T) * live).mT
    cost = 0.5 * (y[..., :-1] ** 2 @ ~inside.T + y[..., -1:] ** 2)
    return np.ascontiguousarray(coef), cost, solved, inverse * live


def _interpolate(columns: np.ndarray, y: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, ...] | None:
    """The least-norm solution where there are fewer rows than columns and the rows are clearly independent.

    Cholesky's factor of their small Gram matrix is many times faster than an SVD, and refinement wins back
    the digits that it loses.
    """
    if not _WIDE / 4 < len(y) < len(noise):
        return None
    gram, norms = columns @ columns.T, column_norms(columns)
    try:
        root = invert_upper(np.linalg.cholesky(gram, upper=True))
    except np.linalg.LinAlgError:
        return None
    blur = max(1e4 * EPS * np.linalg.norm(gram), _tolerance(noise * (norms > 0), norms).max() ** 2)
    if not blur * np.vdot(root, root) < 1:
        return None
    V = columns.T @ root
    inverse, coef = V @ root.T, np.zeros(len(noise))
    for _ in range(4):
        coef += inverse @ (y - columns @ coef)
    return coef, inverse, (norms > 0) & (column_norms(V.T) ** 2 < _DETERMINED)


def _least_norm(columns: np.ndarray, y: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, ...]:
    """Rank is judged on columns of equal length, so that units play no part in it."""
    norms = column_norms(columns)
    live = norms > 0
    norms = np.where(live, norms, norms.max() or 1)
    U, s, Vt = thin_svd(columns / norms)
    kept = s > np.sqrt(Vt**2 @ (_tolerance(noise * live, norms) / norms) ** 2)
    if not kept.all():
        U, s, Vt = U[:, kept], s[kept], Vt[kept]
    collinear = live & (column_norms(Vt) ** 2 < _DETERMINED)
    if norms.min() > (1 - 1e-9) * norms.max() or not collinear.any():
        inverse = Vt.T / s / norms[:, None]
    else:
        # The norm to minimise is that of the coefficients. Past a millionfold, rounding would decide it.
        lengths = np.maximum(norms / norms.max(), 1e-6)
        Q, R = np.linalg.qr((Vt * lengths).T)
        inverse = Q @ invert_upper(R).T / s * (lengths / norms)[:, None]
    return inverse @ (y @ U), inverse, collinear


def _spectrum(columns: np.ndarray, noise: np.ndarray) -> tuple[np.ndarray, ...]:
    U, s, Vt = thin_svd(columns)
    return U, np.where(s > np.sqrt(Vt**2 @ noise**2), s, 0), Vt


def _ridge(
    spectrum: tuple[np.ndarray, ...], y: np.ndarray, l2: float, with_inverse: bool
) -> tuple[np.ndarray, ...]:
    U, s, Vt = spectrum
    inverse = Vt.T / np.sqrt(s * s + l2) if with_inverse else np.empty((0, 0))
    return (s / (s * s + l2) * (y @ U)) @ Vt, inverse, np.zeros(Vt.shape[1], bool)
