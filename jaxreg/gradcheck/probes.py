"""Where to look: each coordinate's natural step, and points around the given one.

One point is not enough. At an optimum every multiple of the gradient is zero, at w = 0 a penalty vanishes,
and while all parameters are positive a forgotten sign does no harm.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from jaxreg.gradcheck.cost import Cost
from jaxreg.gradcheck.lines import Lines

MOST_SINGLES = 64
"""Past this many, coordinates are moved in groups."""
LARGE = 10_000
"""Past this many, there are fewer probes, and a report holds a sample of the wrong coordinates."""
FEWEST_POINTS = 3
"""A result must be confirmed at this many."""

# A natural step moves the cost by this share of its size.
_STEP_SHARE = 0.01
# Further out, sigmoids saturate and guards such as log(p + 1e-15) start to matter.
_FURTHEST_CHANGE = 3.0
_STEP_LIMIT = 1e40
_BAND_WIDTH, _MOST_BANDS = 30.0, 32
_SHARES = np.array([0, *0.5 ** np.arange(15)])  # of a move: none, to measure its centre, and then halvings
# Each probe starts from a multiple of the given point, and goes so many natural steps in a random direction.
# NaN stands for a random shrinking, and for the parameters' plain sizes in place of their natural steps.
_CENTRES = np.array([1, np.nan, -0.25, 1, 1, 1, 0, 1])
_DISTANCES = np.array([100, -1, 10, np.nan, -100, 10, -10, 1])
_DIRECTIONS = np.array([0, 1, 2, 3, 0, 1, 2, 4])


@dataclass(frozen=True)
class Survey:
    """The points to check at, all inside the domain. Row 0 is the given point if `includes_given`."""

    points: np.ndarray
    values: np.ndarray
    steps: np.ndarray  # for each point and coordinate, a move that changes the cost noticeably
    step_change: float  # by about this much
    includes_given: bool

    def only(self, kept: np.ndarray) -> "Survey":
        given = self.includes_given and bool(kept[0])
        return Survey(self.points[kept], self.values[kept], self.steps[kept], self.step_change, given)

    def notes(self) -> Iterator[str]:
        if not self.includes_given:
            yield "the given point is outside f's domain, so only other points were checked"


def random_moves(rng: np.random.Generator, shape: int | tuple[int, ...]) -> np.ndarray:
    """Of either sign and between 0.5 and 1.5 in size, so that no coordinate is left out."""
    moves = 2 * rng.random(shape) - 1
    return moves + np.copysign(0.5, moves)


def survey(
    cost: Cost, rng: np.random.Generator, gradients: Callable[[np.ndarray], np.ndarray] | None = None
) -> Survey | None:
    """Measure the cost around the given point. None if no point of its domain can be found.

    `gradients` tells apart the scales of many coordinates. It need not be right.
    """
    given = base = cost.layout.start
    value, *rescaled = cost.values(np.outer([1, 0.9, 1.1], base)).tolist()
    if math.isnan(value):
        if (inside := _point_inside(cost, given, rng)) is None:
            return None
        base = inside
        value, *rescaled = cost.values(np.outer([1, 0.9, 1.1], base)).tolist()

    # A perfect fit costs nothing, so its size is taken from what scaling the parameters would cost.
    size = max([abs(value), *(abs(other - value) for other in rescaled if not math.isnan(other))]) or 1.0
    target, plain = _STEP_SHARE * size, np.maximum(abs(base), 1.0)
    if base.size <= MOST_SINGLES:
        # A search that began far above a tiny parameter could alias a periodic cost.
        first = np.where(base == 0, 1.0, np.maximum(abs(base) / plain, 1e-16))
        steps = 0.1 * plain * _natural_steps(Lines(cost, base[None], 0.1 * plain[None]), first, value, target)
    else:
        steps = _steps_by_band(cost, base, value, target, rng, gradients)

    count = 4 if base.size > LARGE else len(_CENTRES)
    directions = rng.standard_normal((_DIRECTIONS[:count].max() + 1, base.size))[_DIRECTIONS[:count]]
    centres = np.outer(_CENTRES[:count], base)
    centres[1] = base * rng.uniform(0.3, 0.9, base.size)
    moves = np.outer(_DISTANCES[:count], steps / math.sqrt(base.size))
    moves[3] = plain
    furthest = np.full(count, _FURTHEST_CHANGE * size)
    furthest[3] = max(furthest[3], 1.0)
    moves *= directions
    probes, values = _probes(cost, centres, moves, furthest)
    if (lost := np.isnan(values) & (_CENTRES[:count] != 1)).any():  # their centres are outside the domain
        centres[lost] = base
        probes[lost], values[lost] = _probes(cost, centres[lost], moves[lost], furthest[lost])
    kept = ~np.isnan(values) & (probes != base).any(axis=1)

    points = np.concatenate([base[None], probes[kept]])
    # Far probes cost more, so longer steps resolve them better; too long, and a periodic cost aliases.
    distances: np.ndarray = abs(points - base)
    steps = (distances / 10).clip(steps, 10 * steps)
    return Survey(points, np.concatenate([[value], values[kept]]), steps, target, base is given)


def _point_inside(cost: Cost, given: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    plain = np.maximum(abs(given), 1.0)
    scattered = given + plain * rng.normal(size=(8, given.size))
    candidates = np.vstack([abs(given), abs(given) + 0.5, -given, 0.5 / plain, scattered, 0 * given])
    inside = np.flatnonzero(~np.isnan(cost.values(candidates)))
    return candidates[inside[0]] if inside.size else None


def _probes(
    cost: Cost, centres: np.ndarray, moves: np.ndarray, furthest: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each move, its longest part that stays in the domain and changes the cost by at most `furthest`.

    Returns the points and the cost at each, which is NaN where there is no such part.
    """
    points, (values, at_centres) = centres.copy(), np.full((2, len(centres)), np.nan)
    searching, at_once = np.arange(len(centres)), max(1, cost.batch // len(centres))
    # The positive moves serve a centre on the edge of a positive domain.
    for ahead, shares in (moves, _SHARES), (abs(moves), _SHARES[1:]):
        for first in range(0, len(shares), at_once):
            if not searching.size:
                break
            part = shares[first : first + at_once]
            tried = centres[searching, None] + part[:, None] * ahead[searching, None]
            found = cost.values(tried.reshape(-1, centres.shape[1])).reshape(len(searching), -1)
            if not part[0]:
                at_centres = found[:, 0]
            usable = (abs(found - at_centres[searching, None]) <= furthest[searching, None]) & (part > 0)
            done = usable.any(axis=1)
            longest = done, usable.argmax(axis=1)[done]
            points[searching[done]], values[searching[done]] = tried[longest], found[longest]
            searching = searching[~done & ~np.isnan(at_centres[searching])]
    return points, values


def _steps_by_band(
    cost: Cost,
    base: np.ndarray,
    value: float,
    target: float,
    rng: np.random.Generator,
    gradients: Callable[[np.ndarray], np.ndarray] | None,
) -> np.ndarray:
    """Natural steps, shared by coordinates whose derivatives are of one size.

    The steps are measured on the cost. So a derivative that is wrongly small only lands among quiet ones,
    where its error is all the louder.
    """
    plain, pattern = 0.1 * np.maximum(abs(base), 1.0), random_moves(rng, base.size)

    def measured(labels: np.ndarray) -> np.ndarray:
        moves = plain * pattern / np.sqrt(np.bincount(labels))[labels]
        lines = Lines(cost, base[None], moves[None], labels)
        return plain * _natural_steps(lines, np.ones(lines.count), value, target)[labels]

    steps = measured(np.zeros(base.size, np.int8))
    if gradients is None:
        return steps
    move = steps * pattern / math.sqrt(base.size)
    table = abs(gradients(np.array([base, base + move, 0.9 * base - move])))
    sizes = plain * np.where(np.isfinite(table), table, 0).max(axis=0)
    middle = np.median(sizes[sizes > 0]) if sizes.any() else 1.0
    powers: np.ndarray = np.log(sizes / middle) / math.log(_BAND_WIDTH)
    bands = powers.round().clip(-_MOST_BANDS, _MOST_BANDS).astype(int) + _MOST_BANDS
    occupied = np.bincount(bands) > 0
    labels = (occupied.cumsum() - 1).astype(np.int8)[bands]
    return measured(labels) if labels.any() else steps


def _natural_steps(lines: Lines, first: np.ndarray, value: float, target: float) -> np.ndarray:
    """For each group, the distance along its line that changes the cost by about `target`."""

    def changes(groups: np.ndarray, distances: np.ndarray) -> np.ndarray:
        return (lines.values(np.zeros_like(groups), groups, distances) - value) / target

    def larger(both: np.ndarray) -> np.ndarray:
        return np.fmin(np.fmax(*abs(both)), np.inf)

    steps, searching = first.copy(), np.arange(lines.count)
    low, high = np.full(lines.count, 1 / _STEP_LIMIT), np.full(lines.count, _STEP_LIMIT)
    for _ in range(12):
        both = changes(searching, steps[searching])
        excess = larger(both)
        missed = (excess < 0.25) | (excess > 4)
        if not missed.any():
            break
        searching, excess, (ahead, behind) = searching[missed], excess[missed], both[:, missed]
        tried = steps[searching]
        low[searching] = below = np.where(excess < 1, tried, low[searching])
        high[searching] = above = np.where(excess > 1, tried, high[searching])
        # Where the parabola through the three values reaches the target; without one, a cautious power.
        slope, bend = abs(ahead - behind) / 2, abs(ahead + behind) / 2
        ratio = 2 / (slope + np.sqrt(slope**2 + 4 * bend))
        ratio = np.where(np.isnan(ratio), excess ** (-2 / 3), ratio)
        guess = tried * np.minimum(np.maximum(ratio, 1e-8), 1e8)
        # Unless the cost is near a parabola, guesses crawl along one end of the bracket.
        is_inside = (2 * below <= guess) & (2 * guess <= above)
        steps[searching] = np.where(is_inside, guess, np.sqrt(below * above))

    # A huge step is real for a tiny column, where the change grows smoothly with it. For a parameter that
    # the cost ignores or saturates in, all the search found is rounding error.
    if (huge := np.flatnonzero(steps > 1e3)).size:
        nudge = max(1e-3, 32 * lines.cost.inner_rounding)
        stretched = np.outer(1 + nudge * np.arange(3), steps[huge])
        here, *further = larger(changes(np.tile(huge, 3), stretched.ravel())).reshape(3, -1)
        once, twice = np.array(further) / here - 1
        is_real = (nudge / 5 < once) & (once < 20 * nudge) & (1.7 * once < twice) & (twice < 3 * once)
        steps[huge[~is_real]] = 1
    return np.where(steps < 1e3 / _STEP_LIMIT, 1.0, steps)
