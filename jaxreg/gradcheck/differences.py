"""Finite differences with error bars, which widen at kinks, in noise and at the edge of the domain."""

import math
from typing import NamedTuple

import numpy as np

from jaxreg.gradcheck.functions import Cost
from jaxreg.gradcheck.probes import values_along

_SHRINK = 4.0
_LADDER = _SHRINK ** -np.arange(14)
_SAFETY = 10.0


class Slopes(NamedTuple):
    """Estimated derivatives. Any subgradient of a kink lies within `error` of `value`."""

    value: np.ndarray
    error: np.ndarray
    smooth: np.ndarray


def noise_levels(cost: Cost, points: np.ndarray, steps: np.ndarray, rng: np.random.Generator) -> list[float]:
    """The rounding error of f near each point: what sixth differences along a short line leave over."""
    directions = 1e-3 * steps * rng.normal(size=points.shape) / math.sqrt(points.shape[1])
    lines = points[:, None] + np.arange(1, 17)[:, None] * directions[:, None]
    values = cost.values(np.concatenate(lines)).reshape(len(points), -1)
    leftovers = abs(np.diff(values, 6)) / math.sqrt(math.comb(12, 6))
    usable = (row[np.isfinite(row)] for row in leftovers)
    return [float(np.median(row)) if row.size else 0.0 for row in usable]


def slopes(cost: Cost, point: np.ndarray, coordinates: np.ndarray, moves: np.ndarray, noise: float) -> Slopes:
    """The derivative of f along each row of `moves`, which says how far that row's `coordinates` go.

    Central differences are taken on a ladder of shrinking steps and extrapolated; the rung with the
    smallest error bar wins.
    """
    signed = np.concatenate([_LADDER, -_LADDER])
    all_moves = (signed[:, None, None] * moves).reshape(-1, moves.shape[1])
    and_none = np.vstack([all_moves, 0 * moves[0]])
    values = values_along(cost, point, np.resize(coordinates, and_none.shape), and_none)
    (ahead, behind), here = values[:-1].reshape(2, _LADDER.size, -1), values[-1]
    step = _LADDER[:, None]

    central = (ahead - behind) / (2 * step)
    extrapolated = central[1:] + np.diff(central, axis=0) / (_SHRINK**2 - 1)
    value, truncation = extrapolated[1:], abs(np.diff(extrapolated, axis=0))
    # Curvature parts the one-sided slopes in proportion to the step; a kink parts them at any step.
    gap = (ahead - 2 * here + behind) / step
    jump = abs(gap[2:] + np.diff(gap, axis=0)[1:] / (_SHRINK - 1))
    spacing = cost.rounding * np.maximum(abs(ahead), abs(behind))[2:] / step[2:]
    blur = _SAFETY * (truncation + np.maximum(spacing, noise / step[2:]))
    error = np.nan_to_num(blur + jump, nan=np.inf, posinf=np.inf)

    best = np.argmin(error, axis=0), np.arange(len(moves))
    # Ripples finer than the winning step pass for noise, yet finer rungs agree on another slope.
    disagreement = abs(value - value[best])
    finer = np.arange(len(value))[:, None] > best[0]
    dissent = finer & (value != 0) & (disagreement > _SAFETY * (truncation + jump + spacing))
    doubt = 2 * np.max(np.where(dissent, disagreement, 0), axis=0)
    return Slopes(value[best], error[best] + doubt, np.isfinite(error[best]) & (jump[best] <= blur[best]))
