"""The three witnesses' gradients at every point, and where they truly disagree."""

import numpy as np

from jaxreg.gradcheck.calls import is_domain_error
from jaxreg.gradcheck.cost import Cost
from jaxreg.gradcheck.derivatives import Autodiff, Claim
from jaxreg.gradcheck.lines import Lines
from jaxreg.gradcheck.precision import Tolerance
from jaxreg.gradcheck.probes import FEWEST_POINTS, LARGE, MOST_SINGLES, Survey
from jaxreg.gradcheck.rules import rule_fault
from jaxreg.gradcheck.screening import screen
from jaxreg.gradcheck.trial import Trial


class Evidence:
    """Tables of points × coordinates, with NaN where a witness has nothing to say."""

    def __init__(
        self,
        cost: Cost,
        claim: Claim,
        autodiff: Autodiff,
        survey: Survey,
        rounding: float,
        rng: np.random.Generator,
    ) -> None:
        self._cost, self._claim, self._autodiff, self.survey, self._rng = cost, claim, autodiff, survey, rng
        self.points = points = survey.points
        self.claimed = claim(points)
        self.failures = dict(claim.failures)
        """Exceptions that count against the claim, by point."""
        self.numeric = np.full(points.shape, np.nan)
        self.autodiff = self.numeric.copy() if claim is autodiff else autodiff(points)
        self.autodiff[np.isinf(self.autodiff)] = np.nan
        self.uses_autodiff = claim is not autodiff and not autodiff.why_not
        self.tolerance = Tolerance(max(rounding, cost.rounding, claim.rounding, autodiff.rounding))
        self._floor = self._floors()
        self._trial = Trial(cost, survey, claim, self.claimed, self.tolerance, self._floor, rng)

        self.sharp = np.zeros(points.shape, bool)
        """Where `numeric` is precise enough to show beside a wrong claim."""
        self.faulty, self.against_numeric, self.autodiff_refuted, self._certain = np.zeros(
            (4, *points.shape), bool
        )
        self.in_failed_group = np.zeros(points.shape[1], bool)
        self.wrong_leaves: set[int] = set()
        self.group_error = np.nan  # the worst relative error of a group that passed
        self._any_slope, self._skipped = False, np.zeros(len(points), bool)
        if self.uses_autodiff:
            self._compare_with_autodiff()
        self._confirmed = self._certain.copy()
        self._compare_with_differences()

        self.rule_fault = None
        if autodiff.has_custom_rules and not autodiff.why_not:
            by_jax = self.claimed if claim is autodiff else self.autodiff
            self.rule_fault = rule_fault(autodiff, survey, by_jax, self.tolerance, self._floor, rng)
        self.wrong = self.faulty.any(axis=0)
        if self.wrong.any():
            self.wrong_leaves.update(np.unique(cost.layout.leaf_of[self.wrong]).tolist())
        self.unverified = ((self._confirmed.sum(axis=0) < FEWEST_POINTS) | self.in_failed_group) & ~self.wrong
        self.expected = np.where(self.autodiff_refuted | np.isnan(self.autodiff), self.numeric, self.autodiff)

    @property
    def is_flat(self) -> bool:
        """Whether the cost's slope was measured, and is zero everywhere."""
        if self._any_slope or self._has_slope(self.expected * self.survey.steps):
            return False
        return len(self.points) >= FEWEST_POINTS and not self.unverified.all()

    @property
    def is_clear(self) -> bool:
        """Whether the claim has passed, with no sign of a narrow type."""
        return not (self.wrong.any() or self.unverified.any() or self.failures or self._trial.met_noise)

    def relative_errors(self) -> np.ndarray:
        return self.tolerance.relative_errors(self.claimed, self.expected, self._floor, self.faulty)

    def _has_slope(self, changes: np.ndarray) -> bool:
        """Whether any of these changes over a natural step is more than rounding error."""
        return bool((abs(changes) > 1e-9 * self.survey.step_change).any())

    def _floors(self) -> np.ndarray:
        table = np.where(np.isnan(self.autodiff), self.claimed, self.autodiff)
        floor = self.tolerance.floor(table)
        if self.tolerance.is_half and floor.size > MOST_SINGLES:
            # Among so many, some derivatives cancel at every point, and keep the errors of their neighbours.
            leaf_of = self._cost.layout.leaf_of
            squares, counts = np.bincount(leaf_of, floor**2), np.bincount(leaf_of)
            floor += np.sqrt(squares / counts)[leaf_of]
        # A derivative that is zero everywhere, as of a bias before a normalisation, comes out as pure noise.
        return floor + self.tolerance.noise * self.survey.step_change / self.survey.steps[0]

    def _compare_with_autodiff(self) -> None:
        suspects = self.tolerance.differ(self.claimed, self.autodiff, self._floor)
        if not self._autodiff.has_own_rules:  # then autodiff that the claim confirms outranks any difference
            self._certain = np.isfinite(self.claimed - self.autodiff) & ~suspects
        size = suspects.shape[1]
        for at in np.flatnonzero(suspects.any(axis=1)).tolist():
            # A fault is proved once for each coordinate, or in a large model for each leaf.
            units = self._cost.layout.leaf_of if size > LARGE else np.arange(size)
            proved: np.ndarray = units[self.faulty.any(axis=0)]
            is_known = np.isin(units[suspects[at]], proved).all()
            self.faulty[at] = suspects[at] if is_known else self._persisting(at, suspects[at])

    def _persisting(self, at: int, suspects: np.ndarray) -> np.ndarray:
        """The gaps from autodiff that survive tiny moves, as a bug's does, unlike a kink's or rounding's."""
        gap = self.claimed[at] - self.autodiff[at]
        drift = np.full(gap.size, np.nan)
        for nearby in self._trial.near(at):
            # Another cotangent changes the backward pass's rounding errors, and should change no more.
            _, autodiff = self._autodiff.pull(nearby, self._rng.uniform(1, 2, len(nearby)))
            drifts: np.ndarray = abs(self._claim(nearby) - autodiff - gap)
            drift = np.fmax.reduce([drift, *drifts])
            if not (suspects & ~(drift >= abs(gap) / 4)).any():
                break
        return suspects & (drift < abs(gap) / 4)

    def _compare_with_differences(self) -> None:
        size, layout = self.points.shape[1], self._cost.layout
        self._skipped[list(self.failures)] = True
        # At a kink, 0/0 is as good an answer as any. Only the first point can lie on one.
        if 0 in self.failures and is_domain_error(self.failures[0]) and not self._trial.is_smooth(0):
            del self.failures[0]
        if size <= MOST_SINGLES:
            if self._cost.program is None and size > 1:
                self._glance()
            self._difference(None)
            return
        self.faulty[1:] |= ~np.isfinite(self.claimed[1:]) & ~self._skipped[1:, None]
        if not (suspects := np.flatnonzero(self.faulty.any(axis=0))).size:
            self._difference(self._screen())
        else:
            leading = suspects[layout.first_of_each_leaf(suspects)]
            self._difference(leading[:2] if size > LARGE else suspects[:MOST_SINGLES])

    def _glance(self) -> None:
        """Settle the points that need no closer look, which spares a slow cost most of its calls."""
        slopes, errors = self._trial.glance()
        passed = ~np.isnan(errors) & ~self.faulty.any(axis=1)
        self._confirmed[passed] = self._skipped[passed] = True
        self._any_slope = self._has_slope(slopes[passed])
        self.group_error = np.fmax.reduce(errors[passed], initial=np.nan)

    def _screen(self) -> np.ndarray:
        """Test all coordinates in groups. Returns those to be looked at singly."""
        layout = self._cost.layout
        is_traced = self._cost.program is not None
        groups = 1 if self._certain.all() else 8 if is_traced or layout.size > LARGE else MOST_SINGLES
        labels, outcome, culprits = screen(self._trial, groups, self._certain, self._skipped)
        self._confirmed |= outcome.confirmed[:, labels]
        self._any_slope = self._has_slope(outcome.value)
        errors = abs(outcome.claimed / outcome.value - 1)
        self.group_error = np.fmax.reduce(errors[errors <= self.tolerance.relative], initial=np.nan)
        failed = outcome.refuted.any(axis=0)
        self.in_failed_group = failed[labels]
        for group in np.flatnonzero(failed):
            first, last = layout.leaf_of[labels == group][[0, -1]].tolist()
            if first == last:
                self.wrong_leaves.add(first)
        return culprits

    def _difference(self, coordinates: np.ndarray | None) -> None:
        """Test these coordinates singly, or all of them."""
        labels, chosen = None, slice(None) if coordinates is None else coordinates
        if coordinates is not None:
            if not coordinates.size:
                return
            labels = np.full(self.points.shape[1], -1, np.int16)
            labels[coordinates] = np.arange(coordinates.size)
        certain, steps = self._certain[:, chosen], self.survey.steps[:, chosen]
        outcome = self._trial(
            Lines(self._cost, self.points, self.survey.steps, labels), certain, self._skipped
        )
        self.numeric[:, chosen] = numeric = outcome.value / steps
        self.sharp[:, chosen] = outcome.error <= 0.1 * abs(outcome.claimed - outcome.value)
        self._confirmed[:, chosen] |= outcome.confirmed
        self.against_numeric[:, chosen] = outcome.refuted
        self.faulty[:, chosen] |= outcome.refuted
        if self.uses_autodiff:
            slack = self._floor[chosen] + outcome.error / steps
            refuted = self.tolerance.differ(self.autodiff[:, chosen], numeric, slack)
            self.autodiff_refuted[:, chosen] = refuted & ~certain
