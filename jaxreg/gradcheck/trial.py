"""Testing claimed slopes against finite differences, with no more of them than the verdict needs."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxreg.gradcheck.cost import Cost
from jaxreg.gradcheck.derivatives import Claim
from jaxreg.gradcheck.differences import central, noise_level, scheme_for, slopes
from jaxreg.gradcheck.lines import Lines
from jaxreg.gradcheck.precision import DOUBLE, Tolerance
from jaxreg.gradcheck.probes import LARGE, Survey, random_moves

_JITTER_PAIRS = 6


class Outcome(NamedTuple):
    """Tables of points × groups, in units of the lines. NaN and False where nothing was measured."""

    claimed: np.ndarray
    value: np.ndarray
    error: np.ndarray
    confirmed: np.ndarray
    refuted: np.ndarray


class Trial:
    """Judges the gradients `claimed` at the survey's points, along any lines through them."""

    def __init__(
        self,
        cost: Cost,
        survey: Survey,
        claim: Claim,
        claimed: np.ndarray,
        tolerance: Tolerance,
        floor: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self.cost, self.survey, self.claimed, self.rng = cost, survey, claimed, rng
        self._claim, self._tolerance, self._floor = claim, tolerance, floor
        self._noise: dict[int, float] = {}

    def glance(self) -> tuple[np.ndarray, np.ndarray]:
        """At each point, the slope in one random direction, and its relative error if that is negligible.

        The bar is the least that any one coordinate is allowed, so to pass it is as good as to pass singly.
        """
        points = len(self.claimed)
        lines = self._one_line_a_point()
        slope, resolution = central(
            lines, np.arange(points), np.zeros(points, int), scheme_for(self.cost).quick[0]
        )
        terms = self.claimed * lines.moves
        bar = (self._tolerance.relative * abs(terms) + self._floor * abs(lines.moves)).min(axis=1)
        gap = abs(slope - terms.sum(axis=1))
        sizes = abs(terms).sum(axis=1) + bar / self._tolerance.relative
        return slope, np.where(gap + resolution <= bar, gap / sizes, np.nan)

    def is_smooth(self, at: int) -> bool:
        row, noise = np.array([at]), np.array([self._noise_at(at)])
        return bool(slopes(self._one_line_a_point(), row, 0 * row, self.survey.values[row], noise).smooth[0])

    @property
    def met_noise(self) -> bool:
        """Whether the cost was found to round far more than float64 does."""
        return any(noise > 1e4 * DOUBLE * abs(self.survey.values[at]) for at, noise in self._noise.items())

    def _one_line_a_point(self) -> Lines:
        size = self.claimed.shape[1]
        moves = self.survey.steps * random_moves(self.rng, self.claimed.shape) / math.sqrt(size)
        return Lines(self.cost, self.survey.points, moves, np.zeros(size, np.int8))

    def __call__(self, lines: Lines, certain: np.ndarray, skipped: np.ndarray) -> Outcome:
        """Slopes that are `certain` already get one look and no diagnosis, and `skipped` points get none."""
        scheme, claimed = scheme_for(self.cost), lines.along(self.claimed)
        floor = lines.length(self._floor)
        slack = self._tolerance.relative * lines.length(self.claimed) + floor
        value, error = np.full((2, *claimed.shape), np.nan)
        confirmed, refuted = np.zeros((2, *claimed.shape), bool)
        pending, finite = ~skipped[:, None], np.isfinite(claimed)

        for step in scheme.quick:
            entries = at, groups = np.nonzero(pending & finite)
            slope, resolution = central(lines, at, groups, step)
            ours = claimed[entries]
            # So close an agreement is no accident, and needs no error bar.
            agrees = (abs(slope - ours) + resolution <= slack[entries]) | ((slope == 0) & (ours == 0))
            confirmed[entries], value[entries] = agrees, np.where(agrees, slope, np.nan)
            pending = ~(confirmed | certain | skipped[:, None])
            if not pending.any():
                return Outcome(claimed, value, slack, confirmed, refuted)

        error[confirmed] = slack[confirmed]
        entries = at, groups = np.nonzero(pending)
        noise = np.array([self._noise_at(row) for row in at.tolist()])
        found, ours = slopes(lines, at, groups, self.survey.values[at], noise), claimed[entries]
        allowed = found.error + np.maximum(slack[entries], self._tolerance.relative * abs(found.value))
        wrong = np.where(finite[entries], abs(ours - found.value) > allowed, found.smooth)
        sharp = found.error <= scheme.sharp * np.maximum(self.survey.step_change, abs(found.value))
        value[entries], error[entries] = found.value, found.error
        refuted[entries], confirmed[entries] = wrong, sharp & ~wrong & finite[entries]
        if self._tolerance.rounding > DOUBLE:
            # Rounding may carry a narrow type across a kink, where the claim is as good on either side.
            for row in np.flatnonzero(refuted.any(axis=1)).tolist():
                for nearby in self.near(row):
                    swings: np.ndarray = abs(lines.along(self._claim(nearby), row) - claimed[row])
                    swing = np.fmax.reduce(swings)
                    refuted[row] &= ~(2 * swing + slack[row] >= abs(claimed[row] - value[row]))
        return Outcome(claimed, value, error, confirmed, refuted)

    def near(self, at: int) -> Iterator[np.ndarray]:
        """Batches of points inside the domain, a tiny move from one, yet far enough to round otherwise."""
        point = self.survey.points[at]
        reach = 3e-3 * self.survey.steps[at] / math.sqrt(point.size)
        reach = np.maximum(reach, 2 * self._tolerance.rounding * abs(point))
        pairs = _JITTER_PAIRS if point.size <= LARGE else 1
        for _ in range(_JITTER_PAIRS // pairs):
            jitter = reach * random_moves(self.rng, (pairs, point.size))
            nearby = np.concatenate([point + jitter, point - jitter])
            if len(inside := nearby[~np.isnan(self.cost.values(nearby))]):
                yield inside

    def _noise_at(self, at: int) -> float:
        if at not in self._noise:
            self._noise[at] = noise_level(self.cost, self.survey, at, self.rng)
            if (rounding := self.cost.inner_rounding) > DOUBLE:  # a staircase looks calm between its steps
                stairs = np.nan_to_num(self.survey.points[at] * self.claimed[at], posinf=0, neginf=0)
                self._noise[at] = max(self._noise[at], rounding / 8 * float(np.linalg.norm(stairs)))
        return self._noise[at]
