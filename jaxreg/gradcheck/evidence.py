"""The three witnesses' gradients at every point, and where they truly disagree."""

import math

import numpy as np

from jaxreg.gradcheck.differences import noise_levels, slopes
from jaxreg.gradcheck.functions import Claim, Cost
from jaxreg.gradcheck.probes import Survey

RELATIVE_TOLERANCE = 1e-6
# Past this many coordinates, finite differences screen them in this many groups.
_GROUPS = 64
_JITTER_PAIRS = 6


class Evidence:
    """Tables of points × coordinates, with NaN where a witness has nothing to say."""

    def __init__(
        self,
        cost: Cost,
        claim: Claim,
        survey: Survey,
        use_autodiff: bool,
        rounding: float,
        rng: np.random.Generator,
    ) -> None:
        self._cost, self._claim, self._survey, self._rng = cost, claim, survey, rng
        self.points = points = survey.points
        size = points.shape[1]
        blank = np.full(size, np.nan)
        answers = [claim(point) for point in points]
        self._answered = [answer is not None for answer in answers]
        self.claimed = np.array([blank if answer is None else answer for answer in answers])
        self.autodiff = np.array([cost.autodiff(point) if use_autodiff else blank for point in points])
        self.autodiff[np.isinf(self.autodiff)] = np.nan
        self._noise = noise_levels(cost, points, survey.steps, rng)

        # No allowance is made for half precision: it would be wide enough to pass anything.
        rounding = min(max(rounding, claim.rounding), float(np.finfo(np.float32).eps))
        self.tolerance = max(RELATIVE_TOLERANCE, 1e3 * rounding)
        # Near an optimum a derivative is all cancellation, so it is also judged by its size elsewhere.
        sizes = np.where(np.isnan(self.autodiff), self.claimed, self.autodiff)
        typical = np.median(abs(np.nan_to_num(sizes, posinf=0, neginf=0)), axis=0)
        self._floor = max(1e-9, 1e2 * rounding) * typical

        suspects = self._differ(self.claimed, self.autodiff, self._floor)
        self.verified = np.isfinite(self.claimed - self.autodiff) & ~suspects
        for at in map(int, np.flatnonzero(suspects.any(axis=1))):
            suspects[at] &= self._persists(at)

        # Without rules of the user's own, autodiff that the claim confirms outranks any difference quotient.
        beyond_doubt = self.verified & (not cost.has_own_rules)

        self.unexamined = 0
        self.group_error = np.nan  # the worst relative error of a group that passed
        singles = np.arange(size) if size <= _GROUPS else np.flatnonzero(suspects.any(axis=0))[:_GROUPS]
        self.numeric, error, refuted = self._difference(singles if singles.size else self._screen())
        self.against_numeric = refuted & ~beyond_doubt
        self.faulty = suspects | self.against_numeric
        self.autodiff_refuted = self._differ(self.autodiff, self.numeric, self._floor + error) & ~beyond_doubt
        self.expected = np.where(self.autodiff_refuted | np.isnan(self.autodiff), self.numeric, self.autodiff)

    def relative_errors(self) -> np.ndarray:
        """The claim's relative errors, with NaN for gaps that were put down to a kink or to noise."""
        sizes = np.maximum(abs(self.claimed), abs(self.expected))
        sizes = np.where(self.faulty, sizes, np.maximum(sizes, self._floor / self.tolerance))
        errors = abs(self.claimed - self.expected) / np.where(sizes > 0, sizes, 1)
        return np.where(self.faulty | (errors <= self.tolerance), errors, np.nan)

    def _differ(self, a: np.ndarray, b: np.ndarray, slack: np.ndarray) -> np.ndarray:
        return abs(a - b) > self.tolerance * np.maximum(abs(a), abs(b)) + slack

    def _persists(self, at: int) -> np.ndarray:
        """Which gaps from autodiff survive tiny moves. A bug's does; a kink's and rounding error's do not."""
        point, gap = self._survey.points[at], self.claimed[at] - self.autodiff[at]
        jitter = self._rng.normal(size=(_JITTER_PAIRS, point.size)) / math.sqrt(point.size)
        nearby = point + 3e-3 * self._survey.steps[at] * np.vstack([jitter, -jitter])
        drift = np.full(point.size, np.nan)
        for other in nearby[~np.isnan(self._cost.values(nearby))]:
            if (claimed := self._claim(other)) is not None:
                autodiff = self._cost.autodiff(other, seed=self._rng.uniform(1, 2))
                drift = np.fmax(drift, abs(claimed - autodiff - gap))
        return drift < abs(gap) / 4

    def _claimed_along(self, at: int, groups: np.ndarray, directions: np.ndarray) -> np.ndarray:
        return np.sum(self.claimed[at, groups] * self._survey.steps[at, groups] * directions, axis=1)

    def _test_along(self, at: int, groups: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, ...]:
        """Difference along each row of `groups`: the slope, its error bar, and if it refutes the claim."""
        moves = self._survey.steps[at, groups] * directions
        found = slopes(self._cost, self._survey.points[at], groups, moves, self._noise[at])
        claimed = self._claimed_along(at, groups, directions)
        slack = found.error + np.linalg.norm(self._floor[groups] * moves, axis=1)
        undefined = ~np.isfinite(claimed) & found.smooth & self._answered[at]
        refuted = self._differ(claimed, found.value, slack) | undefined
        sharp = found.error <= 1e-2 * np.maximum(self._survey.step_change, abs(found.value))
        self.verified[at, groups[sharp & ~refuted & np.isfinite(claimed)]] = True
        return found.value, found.error, refuted

    def _difference(self, coordinates: np.ndarray) -> tuple[np.ndarray, ...]:
        """Tables of derivatives, error bars and refutations, filled in for `coordinates`."""
        value, error = np.full((2, *self.points.shape), np.nan)
        refuted = np.zeros(self.points.shape, bool)
        for at in range(len(self.points) if coordinates.size else 0):
            found = self._test_along(at, coordinates[:, None], np.ones(1))
            value[at, coordinates], error[at, coordinates], refuted[at, coordinates] = found
        return value / self._survey.steps, error / self._survey.steps, refuted

    def _screen(self) -> np.ndarray:
        """The members of the groups that fail worst. Natural steps give each member an equal voice."""
        size = self.points.shape[1]
        width = math.ceil(size / _GROUPS)
        slots = np.arange(math.ceil(size / width) * width).reshape(-1, width)
        groups = np.minimum(slots, size - 1)
        failures = np.zeros(len(groups), int)
        for at in range(len(self.claimed)):
            directions = self._rng.uniform(0.5, 1, groups.shape) * self._rng.choice([-1, 1], groups.shape)
            directions *= (slots < size) / math.sqrt(width)
            value, _, refuted = self._test_along(at, groups, directions)
            failures += refuted
            errors = abs(self._claimed_along(at, groups, directions) / value - 1)
            self.group_error = np.fmax.reduce(errors[errors <= self.tolerance], initial=self.group_error)
        failed = np.argsort(-failures, kind="stable")[: np.count_nonzero(failures)]
        examined = failed[: math.ceil(_GROUPS / width)]
        self.unexamined = np.unique(groups[failed[examined.size :]]).size
        return np.unique(groups[examined])
