"""Where to look: each coordinate's natural step, and points around the given one.

One point is not enough. At an optimum every multiple of the gradient is zero, at w = 0 a penalty vanishes,
and while all parameters are positive a forgotten sign does no harm.
"""

from dataclasses import dataclass

import numpy as np

from jaxreg.gradcheck.functions import BATCH, Cost

# A natural step moves the cost by this share of its size.
_STEP_SHARE = 0.01
# Further out, sigmoids saturate and guards such as log(p + 1e-15) start to matter.
_FURTHEST_CHANGE = 3.0
_STEP_LIMIT = 1e40


@dataclass(frozen=True)
class Survey:
    """The points to check at, all inside the domain. Row 0 is the given point if `includes_given`."""

    points: np.ndarray
    steps: np.ndarray  # for each point and coordinate, a move that changes the cost noticeably
    step_change: float  # by about this much
    includes_given: bool


def values_along(cost: Cost, point: np.ndarray, coordinates: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """f after each row of `moves` is added to that row's `coordinates` of `point`."""
    values = []
    for first in range(0, len(moves), BATCH):
        rows = slice(first, first + BATCH)
        moved = np.tile(point, (len(moves[rows]), 1))
        np.add.at(moved, (np.arange(len(moved))[:, None], coordinates[rows]), moves[rows])
        values.append(cost.values(moved))
    return np.concatenate(values) if values else np.empty(0)


def survey(cost: Cost, given: np.ndarray, rng: np.random.Generator) -> Survey | None:
    """Measure the cost around `given`. None if no point of its domain can be found."""
    plain = np.maximum(abs(given), 1.0)
    scattered = given + plain * rng.normal(size=(8, given.size))
    candidates = np.vstack([given, abs(given), abs(given) + 0.5, -given, 0.5 / plain, scattered, 0 * given])
    values = cost.values(candidates)
    if np.isnan(values).all():
        return None
    first = int(np.argmax(~np.isnan(values)))
    base, value = candidates[first], values[first]

    # A perfect fit costs nothing, so its size is taken from what scaling the parameters would cost.
    rescaled = cost.values(np.outer([0.9, 1.1], base))
    size = float(np.nanmax([abs(value), *abs(rescaled - value)])) or 1.0
    steps = _natural_steps(cost, base, value, _STEP_SHARE * size)

    near, far = rng.normal(size=(2, base.size)) * steps / np.sqrt(base.size)
    wide, around_zero = 100 * rng.normal(size=(2, base.size)) * steps / np.sqrt(base.size)
    furthest = _FURTHEST_CHANGE * size
    probes = [
        _probe(cost, base, near, furthest),
        _probe(cost, base, 10 * far, furthest),
        _probe(cost, base, wide, furthest),
        _probe(cost, base, -wide, furthest),
        _probe(cost, base * rng.uniform(0.3, 0.9, base.size), -far, furthest),
        _probe(cost, -0.25 * base, around_zero / 10, furthest),
        _probe(cost, 0 * base, -around_zero / 10, furthest),
        _probe(cost, base, plain * rng.normal(size=base.size), max(furthest, 1.0)),
    ]
    points = np.array([base, *(probe for probe in probes if probe is not None)])
    # Far probes cost more, so longer steps resolve them better; too long, and a periodic cost aliases.
    steps = np.clip(abs(points - base) / 10, steps, 10 * steps)
    return Survey(points, steps, _STEP_SHARE * size, first == 0)


def _probe(cost: Cost, centre: np.ndarray, move: np.ndarray, furthest: float) -> np.ndarray | None:
    """The longest part of `move` that stays in the domain and changes the cost by at most `furthest`."""
    # The second form serves a centre on the edge of a positive domain.
    for direction in (move, abs(move)):
        points = np.vstack([centre, centre + np.outer(0.5 ** np.arange(15), direction)])
        values = cost.values(points)
        usable = abs(values[1:] - values[0]) <= furthest
        if usable.any():
            return points[1 + np.argmax(usable)]
    return None


def _natural_steps(cost: Cost, point: np.ndarray, value: float, target: float) -> np.ndarray:
    """For each coordinate, a step that changes the cost by about `target`, whatever its units."""

    def change(coordinates: np.ndarray, steps: np.ndarray) -> np.ndarray:
        moves = np.concatenate([steps, -steps])[:, None]
        both = values_along(cost, point, np.tile(coordinates, 2)[:, None], moves).reshape(2, -1)
        return np.nan_to_num(np.fmax(*abs(both - value)), nan=np.inf, posinf=np.inf)

    plain = 0.1 * np.maximum(abs(point), 1.0)
    steps = plain.copy()
    low, high = plain / _STEP_LIMIT, plain * _STEP_LIMIT
    searching = np.arange(point.size)
    for _ in range(12):
        excess = change(searching, steps[searching]) / target
        missed = (excess < 0.25) | (excess > 4)
        searching, excess = searching[missed], excess[missed]
        if not searching.size:
            break
        tried = steps[searching]
        low[searching] = below = np.where(excess < 1, tried, low[searching])
        high[searching] = above = np.where(excess > 1, tried, high[searching])
        # The change grows as the step or as its square; this exponent closes in on either.
        guess = tried * np.clip(excess ** (-2 / 3), 1e-8, 1e8)
        steps[searching] = np.where((below < guess) & (guess < above), guess, np.sqrt(below * above))

    # A huge step is real for a tiny column, where the change grows smoothly with it. For a parameter that
    # the cost ignores or saturates in, all the search found is rounding error.
    huge = np.flatnonzero(steps > 1e3 * plain)
    growth = change(huge, 1.001 * steps[huge]) / change(huge, steps[huge]) - 1
    spurious = huge[~((growth > 2e-4) & (growth < 2e-2))]
    steps[spurious] = plain[spurious]
    return np.where(steps < 1e3 * plain / _STEP_LIMIT, plain, steps)
