"""From the engine's numbers to models in the user's units."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from jaxreg.design.basis import Basis
from jaxreg.design.batch import Batch
from jaxreg.design.design import Design, squared_errors
from jaxreg.design.moments import Moments
from jaxreg.design.terms import Form
from jaxreg.linear.direct import Conditioning, solve
from jaxreg.linear.identification import (
    Redundancy,
    blind_directions,
    redundancy,
    remarks,
    standard_errors,
    uncertainty_of,
)
from jaxreg.linear.predictor import Predictor
from jaxreg.linear.refinement import AFFORDABLE_VALUES, could_gain, refine
from jaxreg.objective.losses import Loss
from jaxreg.optimize.runs import CONVERGED, STATUSES, Runs
from jaxreg.results.diagnosis import Diagnosis, examine
from jaxreg.results.model import Model
from jaxreg.results.summary import Summary
from jaxreg.runtime.extended import extended


@dataclass
class Fits:
    """The runs of a regression on all rows, and what their models are built from. It holds no rows."""

    runs: Runs
    models: int
    """How many degrees and penalties there are for each solver and rate."""
    summary: Summary
    moments: Moments
    designs: dict[bool, Design]
    """By whether the degree is above 1."""
    conditioning: dict[bool, dict[int, Conditioning]]
    """Without a penalty, for each design and width, as far as it is known."""
    loss: Loss
    scale: str
    basis: str
    start: np.ndarray | None

    def _by_design(self) -> Iterator[tuple[Design, np.ndarray | slice, int]]:
        for curved, design in self.designs.items():
            which = slice(None) if len(self.designs) == 1 else (self.runs.labels["degree"] > 1) == curved
            yield design, which, design.inert.shape[1]

    @cached_property
    @np.errstate(all="ignore")
    def plain(self) -> np.ndarray:
        """Each run's intercept and coefficients, in the user's units and plain powers."""
        runs, plain = self.runs, np.zeros(self.runs.params.shape)
        for design, which, width in self._by_design():
            basis = design.moments.basis
            if basis.degree == 1 or design.to_powers is not None:
                coef = runs.params[which, 1 : 1 + width] / design.divisor[0]
                intercept = runs.params[which, 0] - coef @ design.shift[0]
            else:
                powers, slopes = basis.take(0).from_powers(), runs.labels["slopes"][which]
                coef, at_zero = slopes @ powers[1:].T, powers[0] - design.moments.mean[0, :-1]
                intercept = design.y_mean[0] + runs.labels["level"][which] + slopes @ at_zero
            plain[which, 0], plain[which, 1 : 1 + width] = intercept, coef
        return plain

    @cached_property
    @np.errstate(all="ignore")
    def training_errors(self) -> np.ndarray:
        errors, slopes, level = (
            np.zeros(len(self.runs.cost)),
            self.runs.labels["slopes"],
            self.runs.labels["level"],
        )
        for design, which, width in self._by_design():
            errors[which] = squared_errors(
                design.moments, design.moments, slopes[None, which, :width], level[None, which]
            )[0]
        return errors

    def _setting_of(self, run: int) -> tuple[Design, Basis, float]:
        degree = int(self.runs.labels["degree"][run])
        design = self.designs[degree > 1]
        low, high, _, through_origin, groups = design.moments.basis
        return (
            design,
            Basis(low[0], high[0], degree, through_origin and degree > 1, groups),
            float(self.runs.labels["l2"][run]),
        )

    def _conditioning(self, design: Design, width: int) -> Conditioning:
        """In the slopes."""
        known = self.conditioning[design.moments.basis.degree > 1]
        if width not in known:
            known |= solve(design, np.zeros(1), [width]).conditioning
        inverse, collinear = known[width]
        return Conditioning(inverse / (design.orthogonal or design).divisor[0, :width, None], collinear)

    def polish(self, rows: Callable[[], Batch]) -> None:
        """Gives small exact fits without a penalty the digits that rounding took."""
        runs = self.runs
        for run in np.flatnonzero(runs.labels["l2"] == 0).tolist():
            design, basis, _ = self._setting_of(run)
            width, peers = basis.width, len(set(runs.labels["degree"]) - {1}) if basis.degree > 1 else 1
            if self.summary.rows * design.inert.shape[1] * peers > AFFORDABLE_VALUES:
                continue
            (inverse, collinear), slopes = (
                self._conditioning(design, width),
                runs.labels["slopes"][run, :width],
            )
            if collinear.any() or (
                basis.degree == 1 and not could_gain(design, slopes, inverse, self.plain[run, 0])
            ):
                continue
            polished, constant, cost = refine(rows(), basis, slopes, inverse, design.intercept)
            coef = polished
            if basis.degree > 1:
                powers = basis.from_powers(extended)
                coef, constant = powers[1:] @ polished, constant + powers[0] @ polished
            self.plain[run, 0], self.plain[run, 1 : 1 + width], slopes[:], runs.cost[run] = (
                constant,
                coef,
                polished,
                cost,
            )
            runs.params[run, 1 : 1 + width] = (
                polished if design.to_powers is None else coef
            ) * design.divisor[0, :width]

    @np.errstate(all="ignore")
    def model(self, run: int) -> Model:
        (design, basis, l2), summary, runs, labels = (
            self._setting_of(run),
            self.summary,
            self.runs,
            self.runs.labels,
        )
        moments, width = design.moments, basis.width
        slopes, terms = labels["slopes"][run, :width].copy(), slice(1, 1 + width)
        level = moments.offset[0, -1] + labels["level"][run] - moments.offset[0, :width] @ slopes
        least_squares = self.loss.quadratic and l2 == 0
        mse = 2 * float(runs.cost[run]) if least_squares else float(self.training_errors[run])
        variance = moments.factor[0, :, -1] @ moments.factor[0, :, -1]

        conditioning = self._conditioning(design, width) if l2 == 0 else None
        uncertainty = stderr = intercept_stderr = None
        if conditioning and least_squares and runs.status[run] == CONVERGED:
            uncertainty = uncertainty_of(design, conditioning, mse, summary.observations)
        redundant = redundancy(design, basis, conditioning, of_intercept=uncertainty is not None)
        origin = moments.origin[0, :width].copy()
        constant, collinear = _named(redundant, summary.encoding.names, basis.form)
        blind = blind_directions(design, basis) if conditioning and (constant or collinear) else None
        if uncertainty:
            stderr, intercept_stderr = standard_errors(uncertainty, origin, basis, redundant)
        path, gradients = (None if part is None else part[run, :, : 1 + width].copy() for part in runs[-2:])
        return Model(
            target=summary.target,
            encoding=summary.encoding,
            predictor=Predictor(basis, origin, slopes, float(moments.origin[0, -1] + level), blind),
            uncertainty=uncertainty,
            coef=self.plain[run, terms].copy(),
            intercept=float(self.plain[run, 0]),
            stderr=stderr,
            intercept_stderr=intercept_stderr,
            scaled_coef=runs.params[run, terms].copy(),
            scaled_intercept=float(runs.params[run, 0]),
            shift=design.shift[0, :width],
            divisor=design.divisor[0, :width],
            status=str(STATUSES[runs.status[run]]),
            cost=float(runs.cost[run]),
            r2=float(1 - mse / variance) if variance > 0 else np.nan,
            rmse=float(np.sqrt(mse)),
            cv_mse=_optional(labels["cv_mse"][run]),
            solver=str(labels["solver"][run]).partition(" ")[0],
            loss=self.loss.name,
            scale=self.scale,
            basis=self.basis,
            alpha=_optional(runs.alpha[run]),
            l2=l2,
            delta=_optional(labels["delta"][run]),
            rows=summary.rows,
            dropped_rows=summary.dropped_rows,
            constant=constant,
            collinear=collinear,
            notes=(*summary.notes, *remarks(constant, collinear, summary.rows, basis)),
            history=runs.history[run].copy(),
            history_steps=runs.steps,
            path=path,
            gradients=gradients,
        )

    @np.errstate(all="ignore")
    def diagnosis(self, run: int) -> Diagnosis:
        design, basis, l2 = self._setting_of(run)
        names = basis.form.names(self.summary.encoding.names)
        facts = examine(design, self.moments.at_degree(design.moments.basis.degree), names, l2, self.start)
        if self.loss.quadratic:
            return facts
        advice = "only squared loss has an exact stability limit; for it, " + facts.advice
        cost = float(self.runs.cost[run] - self.runs.excess[run])
        return replace(
            facts, alpha_max=None, alpha_best=None, steps_needed=None, optimal_cost=cost, advice=advice
        )


def _named(redundant: Redundancy, columns: tuple[str, ...], form: Form) -> tuple[tuple[str, ...], ...]:
    if not (redundant.constant.any() or redundant.collinear.any()):
        return (), ()
    constant = tuple(itertools.compress(columns, redundant.constant))
    return constant, tuple(itertools.compress(form.names(columns), redundant.collinear))


def _optional(value: float) -> float | None:
    return None if value != value else float(value)
