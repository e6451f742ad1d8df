"""From the engine's numbers to models in the user's units."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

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
from jaxreg.linear.serial import Stretches
from jaxreg.objective.losses import Loss, is_lost
from jaxreg.objective.penalties import Penalty
from jaxreg.optimize.runs import CONVERGED, STATUSES, Runs
from jaxreg.results.diagnosis import Diagnosis, examine
from jaxreg.results.model import Model
from jaxreg.results.statistics import (
    Inferred,
    Statistics,
    alike_errors,
    doubts,
    of_least_squares,
    of_likelihood,
    why_no_errors,
)
from jaxreg.results.summary import Summary
from jaxreg.runtime.extended import extended


class How(NamedTuple):
    """The settings that all runs share."""

    loss: Loss
    scale: str
    basis: str
    start: np.ndarray | None
    positive: bool
    covariance: str
    equal_precision: bool
    intercept: bool
    covariance_asked: bool


@dataclass
class Fits:
    """The runs of a regression on all rows, and what their models are built from."""

    runs: Runs
    models: int
    """How many degrees and penalties there are for each solver and rate."""
    summary: Summary
    moments: Moments
    designs: dict[bool, Design]
    """By whether the degree is above 1."""
    conditioning: dict[bool, dict[int, Conditioning]]
    """Without a penalty, for each design and width, as far as it is known."""
    how: How
    stretches: Stretches | None
    """The only rows that are kept."""
    inferred: dict[int, Inferred] = field(default_factory=dict)
    """By degree, where the classical errors of least squares will not do."""
    serial: dict[int, float] = field(default_factory=dict)
    """By degree, as far as it is known: the correlation of neighbouring errors if it matters, or else 0."""

    @cached_property
    def unpenalised(self) -> np.ndarray:
        return (self.runs.labels["l2"] == 0) & (self.runs.labels["l1"] == 0) & (not self.how.positive)

    @cached_property
    @np.errstate(all="ignore")
    def training_losses(self) -> np.ndarray:
        l2, l1 = (self.runs.labels[name][:, None] for name in ("l2", "l1"))
        return self.runs.cost - Penalty(l2, l1).value(self.runs.params[:, 1:])

    def by_design(self) -> Iterator[tuple[Design, np.ndarray | slice, int]]:
        for curved, design in self.designs.items():
            which = slice(None) if len(self.designs) == 1 else (self.runs.labels["degree"] > 1) == curved
            yield design, which, design.inert.shape[1]

    @cached_property
    @np.errstate(all="ignore")
    def plain(self) -> np.ndarray:
        """Each run's intercept and coefficients, in the user's units and plain powers."""
        runs, plain = self.runs, np.zeros(self.runs.params.shape)
        for design, which, width in self.by_design():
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
        """Mean squared errors. With a link, they take a pass over the rows, which sets this."""
        errors, slopes, level = (
            np.zeros(len(self.runs.cost)),
            self.runs.labels["slopes"],
            self.runs.labels["level"],
        )
        for design, which, width in self.by_design():
            errors[which] = squared_errors(
                design.moments, design.moments, slopes[None, which, :width], level[None, which]
            )[0]
        return errors

    def _setting_of(self, run: int) -> tuple[Design, Basis, float]:
        degree = int(self.runs.labels["degree"][run])
        design = self.designs[degree > 1]
        low, high, _, through_origin, groups, recurrence = design.moments.basis
        return (
            design,
            Basis(
                low[0],
                high[0],
                degree,
                through_origin and degree > 1,
                groups,
                recurrence if degree > 1 else (),
            ),
            float(self.runs.labels["l2"][run]),
        )

    def whitening(self, run: int) -> tuple[Design, np.ndarray]:
        """The best-conditioned design, and axes along which this run's least squares is a round bowl."""
        design, basis, _ = self._setting_of(run)
        best = design.orthogonal or design
        return best, self._conditioning(design, basis.width).inverse * best.divisor[0, : basis.width, None]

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
        for run in np.flatnonzero(self.unpenalised).tolist():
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
        loss, plain = self.how.loss, bool(self.unpenalised[run])
        least_squares = loss.quadratic and plain
        mse = 2 * float(runs.cost[run]) if least_squares else float(self.training_errors[run])
        variance = moments.factor[0, :, -1] @ moments.factor[0, :, -1]

        conditioning = self._conditioning(design, width) if plain else None
        uncertainty = stderr = intercept_stderr = None
        converged, inferred = runs.status[run] == CONVERGED, self.inferred.get(basis.degree)
        statistics = Statistics()
        if conditioning and converged and least_squares:
            uncertainty = classical = uncertainty_of(design, conditioning, mse, summary.observations)
            if classical and inferred:
                uncertainty = inferred.uncertainty and inferred.uncertainty._replace(noise=classical.noise)
            if classical:
                statistics = of_least_squares(
                    classical, uncertainty, slopes, mse, variance, self.how.equal_precision
                )
        elif conditioning and converged and inferred:
            uncertainty = inferred.uncertainty
        if loss.saturated:
            statistics = of_likelihood(
                loss,
                float(self.training_losses[run]),
                summary.observations,
                inferred if uncertainty else None,
            )
        redundant = redundancy(design, basis, conditioning, of_intercept=uncertainty is not None)
        origin = moments.origin[0, :width].copy()
        constant, collinear = _named(redundant, summary.encoding.names, basis.form)
        blind = blind_directions(design, basis) if conditioning and (constant or collinear) else None
        if uncertainty:
            stderr, intercept_stderr = standard_errors(uncertainty, origin, basis, redundant)
        path, gradients = (None if part is None else part[run, :, : 1 + width].copy() for part in runs[-2:])
        predictor = Predictor(basis, origin, slopes, float(moments.origin[0, -1] + level), blind)
        if uncertainty:
            if basis.degree not in self.serial and self.stretches:
                self.serial[basis.degree] = alike_errors(self.stretches, predictor, loss, design.y_size[0])
            about_errors = doubts(
                uncertainty, statistics, self.serial.get(basis.degree, 0), summary.observations
            )
        else:
            about_errors = why_no_errors(loss, plain, converged, inferred)
        return Model(
            target=summary.target,
            encoding=summary.encoding,
            predictor=predictor,
            about_errors=about_errors,
            **statistics._asdict(),
            uncertainty=uncertainty and uncertainty._replace(asked=self.how.covariance_asked),
            initial_cost=_optional(runs.initial[run]),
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
            solver=str(labels["method"][run]),
            cv_loss=_optional(labels["cv_loss"][run]),
            loss=loss.name,
            mean=loss.mean_name,
            own_loss=None if loss.built_in or is_lost(loss) else loss,
            scale=self.how.scale,
            basis=self.how.basis,
            l1=float(labels["l1"][run]),
            positive=self.how.positive,
            quantile=_optional(labels["quantile"][run]),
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

    def all_correlations(self) -> dict[int, float]:
        """`serial` for every model that has standard errors, after which the rows are not needed."""
        runs = np.flatnonzero(self.unpenalised & (self.runs.status == CONVERGED))
        for run in runs[np.unique(self.runs.labels["degree"][runs], return_index=True)[1]].tolist():
            self.model(run)
        return self.serial

    def separating(self, run: int) -> list[str]:
        """The terms along which this run's cost falls for ever."""
        marks = self.runs.labels["separating"][run] if "separating" in self.runs.labels else ()
        return list(itertools.compress(self.moments.basis.form.names(self.summary.encoding.names), marks))

    @np.errstate(all="ignore")
    def diagnosis(self, run: int) -> Diagnosis:
        design, basis, l2 = self._setting_of(run)
        names = basis.form.names(self.summary.encoding.names)
        facts = examine(
            design, self.moments.at_degree(design.moments.basis.degree), names, l2, self.how.start
        )
        if self.how.loss.quadratic and not (self.how.positive or self.runs.labels["l1"][run]):
            return facts
        kinks = " without l1 or positive" * self.how.loss.quadratic
        advice = f"only squared loss{kinks} has an exact stability limit; for it, {facts.advice}"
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
