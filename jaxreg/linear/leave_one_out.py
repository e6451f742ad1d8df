"""Leave-one-out residuals of exact fits, from the fit to all rows instead of one refit a row."""

from typing import NamedTuple

import numpy as np

from jaxreg.runtime.linalg import column_norms, thin_svd

_MOST_LEVERAGE = 1 - 1e-5
_ITERATIONS = 30
_TOLERANCE = 1e-11
_PILOT_ROWS, _WORTH_A_PILOT = 96, 1e8


class Ridges(NamedTuple):
    """Fits of one design, whose Hessians have the inverses axes·diag(gains)·axesᵀ within the rows' span."""

    axes: np.ndarray
    gains: np.ndarray
    coef: np.ndarray
    l2: np.ndarray

    @classmethod
    def of(cls, F: np.ndarray, y: np.ndarray, l2: np.ndarray) -> "Ridges | None":
        """None if the columns' sizes are too unequal for one decomposition to serve these penalties."""
        U, sizes, Vt = thin_svd(F)
        gains = 1 / (sizes**2 + l2[:, None])
        return (
            cls(Vt.T, gains, (gains * sizes * (y @ U)) @ Vt, l2)
            if gains.max() * sizes[0] ** 2 < 1e12
            else None
        )


class Rows(NamedTuple):
    """Centred, if there is an intercept."""

    Z: np.ndarray
    y: np.ndarray
    shares: np.ndarray


def residuals(rows: Rows, fits: Ridges, intercept: bool, zscores: bool) -> np.ndarray | None:
    """(row, penalty). None if a model leans so hard on some row that only a refit is accurate.

    With a penalty, the columns must be z-scores or unscaled.
    """
    Z, y, shares = rows
    away = 1 / (1 - shares) if intercept else np.ones_like(shares)  # the means move away from a row left out
    pull, turned = (shares * away)[:, None], Z @ fits.axes
    left = 1 - pull * (turned**2 @ fits.gains.T)
    if not left.min() > 1 - _MOST_LEVERAGE:
        return None
    held_out = (y[:, None] - Z @ fits.coef.T) / left
    if not fits.l2.any():
        return away[:, None] * held_out
    # Without a row, the rest weigh more and each column has another σ. Both relieve the penalty slightly.
    relief = pull * Z**2 if zscores else shares[:, None]
    if relief.max() > 0.9:
        return None
    changes = _changes(_Relieved(Z, turned, pull, relief, left, held_out), fits)
    return None if np.isnan(changes).any() else away[:, None] * (held_out + changes)


class _Relieved(NamedTuple):
    Z: np.ndarray
    turned: np.ndarray
    pull: np.ndarray
    relief: np.ndarray
    left: np.ndarray
    held_out: np.ndarray

    def change(self, fits: Ridges, index: int) -> np.ndarray:
        """What the relief adds to each row's residual under one penalty, by iteration; NaN if that fails."""
        axes, l2, left, plain = fits.axes, fits.l2[index], self.left[:, index], self.held_out[:, index]
        outside = 1 / l2 * (axes.shape[1] < len(axes))  # the gain outside the rows' span
        scaled = axes * (fits.gains[index] - outside)
        inverse = scaled @ axes.T if len(plain) > len(axes) else None
        leaning, relief = (self.turned * fits.gains[index]) @ axes.T, l2 * self.relief
        weighed, moved, change, last = leaning * relief, 0.0, np.zeros(len(plain)), 0.0
        # The row's own pull on the coefficients is solved for at once, so each round gains a whole order.
        left = left - self.pull[:, 0] * np.vecdot(weighed, leaning)
        for _ in range(_ITERATIONS):
            coef = fits.coef[index] + moved
            held_out = (plain * self.left[:, index] - np.vecdot(weighed, coef)) / left
            step, change = abs(held_out - plain - change).max(), held_out - plain
            if step * min(1, step / last if last else 1) <= _TOLERANCE * abs(plain).max():
                return change
            pushed, last = relief * (coef - (self.pull[:, 0] * held_out)[:, None] * leaning), step
            moved = pushed @ scaled @ axes.T if inverse is None else pushed @ inverse
            moved = moved + outside * pushed if outside else moved
        return np.nan * change


def _changes(rows: _Relieved, fits: Ridges) -> np.ndarray:
    """They vary smoothly with the penalty, so of many penalties, a few give the rest as combinations."""
    count, (length, width) = len(fits.l2), rows.Z.shape

    def exact(rows: _Relieved, which: list[int]) -> np.ndarray:
        return np.array([rows.change(fits, index) for index in which]).T

    every = list(range(count))
    if count < 20 or length < 8 * _PILOT_ROWS or count * length * width**2 < _WORTH_A_PILOT:
        return exact(rows, every)
    ordinariness: np.ndarray = rows.left.min(axis=1) / rows.relief.max(axis=1)
    unusual = ordinariness.argsort()[: _PILOT_ROWS // 3]
    chosen = sorted({*unusual.tolist(), *range(0, length, 3 * length // (2 * _PILOT_ROWS))})
    sizes = abs(rows.held_out).max(axis=0)
    pilot = exact(_Relieved._make(part[chosen] for part in rows), every) / sizes
    if not np.isfinite(pilot).all():
        return exact(rows, every)
    nodes, rest = list[int](), pilot
    while (norms := column_norms(rest)).max() > 10 * _TOLERANCE and len(nodes) < count:
        nodes.append(int(norms.argmax()))
        rest = rest - np.outer(rest[:, nodes[-1]], rest[:, nodes[-1]] @ rest) / norms.max() ** 2
    worst = int(norms.argmax())
    known = exact(rows, [*nodes, worst]) / sizes[[*nodes, worst]]
    changes = known[:, :-1] @ np.linalg.lstsq(pilot[:, nodes], pilot)[0]
    # The pilot's worst penalty is checked on all the rows.
    return (
        changes * sizes
        if abs(changes[:, worst] - known[:, -1]).max() < 100 * _TOLERANCE
        else exact(rows, every)
    )
