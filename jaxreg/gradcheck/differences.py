"""Finite differences with error bars, which widen at kinks, in noise and at the edge of the domain."""

import math
from typing import NamedTuple

import numpy as np

from jaxreg.gradcheck.cost import Cost
from jaxreg.gradcheck.lines import Lines
from jaxreg.gradcheck.precision import DOUBLE, SINGLE
from jaxreg.gradcheck.probes import Survey

_SHRINK = 4.0
_BLUNT = "finite differences of an untraced cost in half precision may miss an error below 20%"


class Scheme(NamedTuple):
    """How far to step, in natural steps, for a cost of some precision."""

    quick: tuple[float, ...]  # single central differences, which may confirm a slope but never refute it
    ladder: np.ndarray
    noise_spacing: float
    safety: float  # an error bar is this many times the estimated error
    sharp: float  # and confirms a slope if it is less than this share of it
    notes: tuple[str, ...] = ()


_DOUBLE = Scheme((2.0**-12, 2.0**-19), _SHRINK ** -np.arange(14.0), 1e-3, 10.0, 1e-2)
_SINGLE = _DOUBLE._replace(quick=(2.0**-3,))
_HALF = Scheme((4.0,), _SHRINK ** -np.arange(-4.0, 2.0), 0.3, 4.0, 0.2, (_BLUNT,))


def scheme_for(cost: Cost) -> Scheme:
    return _HALF if cost.inner_rounding > SINGLE else _SINGLE if cost.inner_rounding > DOUBLE else _DOUBLE


class Slopes(NamedTuple):
    """Estimated derivatives. Any subgradient of a kink lies within `error` of `value`."""

    value: np.ndarray
    error: np.ndarray
    smooth: np.ndarray


def noise_level(cost: Cost, survey: Survey, at: int, rng: np.random.Generator) -> float:
    """The rounding error of f near a point: what sixth differences along a short line leave over."""
    point = survey.points[at]
    move = scheme_for(cost).noise_spacing * survey.steps[at] * rng.normal(size=point.size)
    distances = np.arange(1, 17) / math.sqrt(point.size)
    parts = np.array_split(
        distances, math.ceil(distances.size / cost.batch)
    )  # to spare a large model's memory
    values = np.concatenate([cost.values(point + np.outer(part, move)) for part in parts])
    leftovers = abs(np.diff(values, 6)) / math.sqrt(math.comb(12, 6))
    usable = leftovers[np.isfinite(leftovers)]
    return float(np.median(usable)) if usable.size else 0.0


def central(lines: Lines, at: np.ndarray, groups: np.ndarray, step: float) -> tuple[np.ndarray, np.ndarray]:
    """One central difference along each of these lines, and the least change that it could show."""
    ahead, behind = lines.values(at, groups, np.full(len(at), step))
    return (ahead - behind) / (2 * step), lines.cost.value_rounding * abs(ahead) / (2 * step)


def slopes(lines: Lines, at: np.ndarray, groups: np.ndarray, here: np.ndarray, noise: np.ndarray) -> Slopes:
    """The derivative along each of these lines, at whose origins the cost is `here`.

    Central differences are taken on a ladder of shrinking steps and extrapolated; the rung with the
    smallest error bar wins.
    """
    scheme = scheme_for(lines.cost)
    rungs, step = len(scheme.ladder), scheme.ladder[:, None]
    values = lines.values(np.tile(at, rungs), np.tile(groups, rungs), np.repeat(scheme.ladder, len(at)))
    ahead, behind = values.reshape(2, rungs, -1)

    quotients = (ahead - behind) / (2 * step)
    extrapolated = quotients[1:] + np.diff(quotients, axis=0) / (_SHRINK**2 - 1)
    value, truncation = extrapolated[1:], abs(np.diff(extrapolated, axis=0))
    # Curvature parts the one-sided slopes in proportion to the step; a kink parts them at any step.
    gap = (ahead - 2 * here + behind) / step
    jump = abs(gap[2:] + np.diff(gap, axis=0)[1:] / (_SHRINK - 1))
    spacing = lines.cost.value_rounding * np.maximum(abs(ahead), abs(behind))[2:] / step[2:]
    scatter: np.ndarray = noise / step[2:]
    rounding: np.ndarray = np.maximum(spacing, scatter)
    blur = scheme.safety * (truncation + rounding)
    error = np.fmin(blur + jump, np.inf)

    best = np.argmin(error, axis=0), np.arange(len(at))
    # Ripples finer than the winning step pass for noise, yet finer rungs agree on another slope.
    disagreement = abs(value - value[best])
    finer = np.arange(len(value))[:, None] > best[0]
    dissent = finer & (value != 0) & (disagreement > scheme.safety * (truncation + jump + spacing))
    doubt = 2 * np.max(np.where(dissent, disagreement, 0), axis=0)
    return Slopes(value[best], error[best] + doubt, np.isfinite(error[best]) & (jump[best] <= blur[best]))
