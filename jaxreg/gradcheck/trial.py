"""Testing claimed slopes against finite differences, with no more of them than the verdict needs."""

from typing import NamedTuple

import numpy as np

from jaxreg.gradcheck.cost import Cost
from jaxreg.gradcheck.differences import central, noise_level, scheme_for, slopes
from jaxreg.gradcheck.lines import Lines
from jaxreg.gradcheck.precision import Tolerance
from jaxreg.gradcheck.probes import Survey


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
        claimed: np.ndarray,
        tolerance: Tolerance,
        floor: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self.cost, self.survey, self.claimed, self.rng = cost, survey, claimed, rng
        self._tolerance, self._floor = tolerance, floor
        self._noise: dict[int, float] = {}

    def __call__(self, lines: Lines, certain: np.ndarray | None = None) -> Outcome:
        """Slopes that are `certain` already get one look, and no diagnosis."""
        scheme, claimed = scheme_for(self.cost), lines.along(self.claimed)
        floor = lines.length(self._floor)
        slack = self._tolerance.relative * lines.length(self.claimed) + floor
        value, error = np.full((2, *claimed.shape), np.nan)
        confirmed, refuted = np.zeros((2, *claimed.shape), bool)
        pending, finite = ~confirmed, np.isfinite(claimed)

        for step in scheme.quick:
            entries = np.nonzero(pending & finite)
            slope, resolution = central(lines, *entries, step)
            ours = claimed[entries]
            # So close an agreement is no accident, and needs no error bar.
            agrees = (abs(slope - ours) + resolution <= slack[entries]) | ((slope == 0) & (ours == 0))
            confirmed[entries], value[entries] = agrees, np.where(agrees, slope, np.nan)
            pending = ~confirmed if certain is None else ~(confirmed | certain)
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
        return Outcome(claimed, value, error, confirmed, refuted)

    def _noise_at(self, at: int) -> float:
        if at not in self._noise:
            self._noise[at] = noise_level(self.cost, self.survey, at, self.rng)
        return self._noise[at]
