"""A sweep of regressions, whose degrees and penalties are ranked on held-out rows."""

import operator
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from jaxreg.optimize.runs import CONVERGED, DIVERGED
from jaxreg.results.coefficients import Fits
from jaxreg.results.comparison import Comparison, column
from jaxreg.results.diagnosis import Diagnosis
from jaxreg.results.model import Model
from jaxreg.runtime.errors import DivergenceError, InputError, Keyword, Message
from jaxreg.runtime.text import counted, not_above, short


class Sweep(Comparison):
    """Runs in the order of `itertools.product(solver, alpha, degree, l2)`. NaN marks what does not apply."""

    SETTINGS = ("solver", "degree", "l2")
    COLUMNS = (
        *("solver", "alpha", "degree", "l2", "status", "converged_at"),
        *("cost", "excess", "cv_mse", "cv_stderr", "alpha_max"),
    )

    degree = column(lambda runs: runs.labels["degree"], "The degree.")
    l2 = column(lambda runs: runs.labels["l2"], "The ridge strength.")
    scaled_coef = column(lambda runs: runs.params[:, 1:], "As the optimizer saw them.")
    scaled_intercept = column(lambda runs: runs.params[:, 0], "As the optimizer saw it.")
    cv_mse = column(
        lambda runs: runs.labels["cv_mse"], "Over all held-out rows; infinity if any fold diverged."
    )
    cv_stderr = column(lambda runs: runs.labels["cv_stderr"], "The standard error of the folds' errors.")

    def __init__(self, fits: Fits, correlation: float | None = None) -> None:
        """`correlation` is that of neighbouring residuals, if it made the folds blocks."""
        super().__init__(fits.runs, fits.models)
        self._why_blocks = ""
        if correlation:
            alike = f"neighbouring rows' errors are alike (correlation {correlation:.2f})"
            self._why_blocks = f"validated on blocks of consecutive rows, because {alike}"
            fits.summary = replace(fits.summary, notes=(*fits.summary.notes, self._why_blocks))
        self._fits, summary = fits, fits.summary
        self.target, self.columns, self.notes = summary.target, summary.encoding.names, summary.notes
        self.rows, self.dropped_rows = summary.rows, summary.dropped_rows
        self.path = fits.runs.path
        """With `record`: (runs, steps, 1 + terms), the scaled intercept and coefficients after each step."""
        self.gradients = fits.runs.gradients
        """With `record`: the gradient before each step, laid out as `path`."""

    @property
    def coef(self) -> np.ndarray:
        """In the user's units and plain powers; lower degrees end in zeros."""
        return self._fits.plain[:, 1:]

    @property
    def intercept(self) -> np.ndarray:
        return self._fits.plain[:, 0]

    @property
    def train_mse(self) -> np.ndarray:
        return self._fits.training_errors

    @cached_property
    def features(self) -> list[str]:
        return self._fits.moments.basis.form.names(self.columns)

    def __getitem__(self, run: int) -> Model:
        if not -len(self) <= operator.index(run) < len(self):
            raise IndexError(f"there is no run {run}; the sweep has {len(self)}")
        return self._fits.model(run)

    def __iter__(self) -> Iterator[Model]:
        return (self[run] for run in range(len(self)))

    def _best_model(self) -> int:
        errors = self.cv_mse[self.winners]
        if np.isnan(errors).all():
            problem = "degrees and penalties are ranked on held-out rows, so the sweep or summary needs "
            raise InputError(problem, Keyword("folds"))
        if np.isinf(errors).all():
            rate = float(not_above(np.nanmin(self.runs.safe_alpha) / 2))
            raise DivergenceError("every run diverged on some fold; try ", Keyword("alpha", rate), alpha=rate)
        # Errors that differ only by rounding are a tie, and the simpler model takes it.
        design = next(iter(self._fits.designs.values()))
        rounding = 1e-12 * errors.min() + (1e-14 * np.hypot(design.y_spread[0], design.y_mean[0])) ** 2
        return self._simplest_within(errors.min() + rounding)

    @cached_property
    def simplest_index(self) -> int:
        """The lowest degree, then the strongest penalty, within one standard error of the best."""
        best = self.best_index
        return (
            best
            if len(self.winners) == 1
            else self._simplest_within(self.cv_mse[best] + self.cv_stderr[best])
        )

    def _simplest_within(self, error: float) -> int:
        close = self.winners[self.cv_mse[self.winners] <= error]
        return int(close[np.lexsort((-self.l2[close], self.degree[close]))[0]])

    @cached_property
    def best(self) -> Model:
        return self[self.best_index]

    @cached_property
    def simplest(self) -> Model:
        return self[self.simplest_index]

    @cached_property
    def diagnosis(self) -> Diagnosis:
        """Of plain descent on squared loss, at the best run's degree and penalty."""
        return self._fits.diagnosis((len(self.winners) and self.best_index_or_none) or 0)

    def shortfall(self) -> Message:
        """For a single run that has not converged."""
        steps = counted(int(self.history_steps[-1]), self.unit[0])
        message = f"stopped short of the optimum after {steps} ({self.status[0]}); {self._remedy(0)}"
        if np.isnan(self.alpha[0]):
            return Message(message)
        message += ", or scale the columns" * (self._fits.scale == "none")
        unset = (Keyword("alpha"), ", ", Keyword("steps"), " and ", Keyword("solver"))
        return Message(message, ", or leave ", *unset, " unset to get the optimum")

    def _merit(self, run: int) -> str:
        error = self.cv_mse[run]
        return "" if np.isnan(error) else f" (cross-validated RMSE {short(np.sqrt(error), 4)})"

    def _remarks(self, run: int) -> list[str]:
        simplest, remarks = self.simplest_index, []
        if simplest != run:
            remarks.append(f"{self._describe(simplest)} is simpler and within one standard error")
        for name, least in (("degree", 1), ("l2", 0)):
            values = self.runs.labels[name]
            if least < values[run] in (values.min(), values.max()) and values.min() < values.max():
                edge, beyond = ("highest", "higher") if values[run] == values.max() else ("lowest", "lower")
                remarks.append(
                    f"this {name} is at the edge of the grid, the {edge} tried, so try {beyond} ones too"
                )
        return [*remarks, self._why_blocks]

    def _limit(self, run: int) -> str:
        limit, unscaled = super()._limit(run), self._fits.scale == "none"
        if not limit:
            return "the columns are unscaled" if unscaled and self.runs.status[run] == DIVERGED else ""
        status = self.runs.status[self.alpha_max == self.alpha_max[run]]
        unfinished = ((status != CONVERGED) & (status != DIVERGED)).any()
        if self.solver[run] != "gd" or not (unfinished or (status == DIVERGED).any()):
            return limit
        facts = self.diagnosis
        return limit + (facts.cause if unfinished or facts.lowers_limit else "")

    def _marks(self) -> dict[int, str]:
        return (marks := super()._marks()) and {self.simplest_index: "simplest", **marks}

    def _scores(self, shown: list[int]) -> dict[str, list[str]]:
        errors = [short(error, 6) for error in np.sqrt(self.cv_mse[shown])]
        return {} if np.isnan(self.cv_mse).all() else {"cv RMSE": errors}
