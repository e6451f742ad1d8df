"""A sweep of regressions, whose degrees and penalties are ranked on held-out rows."""

__lazy_modules__ = ["jaxreg.results.sweep_format"]

import operator
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np

from jaxreg.optimize.runs import CONVERGED, DIVERGED, joined
from jaxreg.results.coefficients import Fits
from jaxreg.results.comparison import Comparison, column
from jaxreg.results.diagnosis import Diagnosis
from jaxreg.results.model import Model
from jaxreg.results.statistics import separation
from jaxreg.results.sweep_format import describe
from jaxreg.runtime.errors import DivergenceError, InputError, Keyword, Message
from jaxreg.runtime.text import counted, not_above, short

RANKED = ("degree", "l2", "l1")
"""The settings that are chosen on held-out rows."""
AXES = ("scale", "batch_size", "seed")


class Sweep(Comparison):
    """In the order of `product(seed, scale, solver, batch_size, alpha, degree, l2, l1, quantile)`."""

    SETTINGS: tuple[str, ...] = ("solver", "degree", "l2", "l1")
    COLUMNS = (
        *("solver", "alpha", "degree", "l2", "l1", "quantile", *AXES, "status", "converged_at"),
        *("cost", "excess", "cv_loss", "cv_loss_stderr", "cv_mse", "cv_stderr", "alpha_max"),
    )

    degree = column(lambda runs: runs.labels["degree"], "The degree.")
    l2 = column(lambda runs: runs.labels["l2"], "The ridge strength.")
    l1 = column(lambda runs: runs.labels["l1"], "The lasso strength.")
    quantile = column(lambda runs: runs.labels["quantile"], "For quantile loss.")
    scale = column(lambda runs: runs.labels["scale"], "The scaler.")
    batch_size = column(lambda runs: runs.labels["batch_size"], "NaN for all the rows at once.")
    seed = column(lambda runs: runs.labels["seed"], "Of the folds and the mini-batches.")
    cv_loss = column(
        lambda runs: runs.labels["cv_loss"], "The mean loss of all held-out rows, by which runs are ranked."
    )
    cv_loss_stderr = column(
        lambda runs: runs.labels["cv_loss_stderr"], "The standard error of the folds' losses."
    )
    scaled_coef = column(lambda runs: runs.params[:, 1:], "As the optimizer saw them.")
    scaled_intercept = column(lambda runs: runs.params[:, 0], "As the optimizer saw it.")
    cv_mse = column(
        lambda runs: runs.labels["cv_mse"], "Over all held-out rows; infinity if any fold diverged."
    )
    cv_stderr = column(lambda runs: runs.labels["cv_stderr"], "The standard error of the folds' errors.")

    def __init__(self, parts: Sequence[Fits], axes: tuple[str, ...], why_blocks: str) -> None:
        """There is a part for each seed and scale. `axes` are those of `AXES` that have several values."""
        fits, runs = parts[0], joined([part.runs for part in parts])
        scales, index = len({part.how.scale for part in parts}), np.arange(len(runs.cost))
        models = index % fits.models
        if scales > 1 and (runs.labels["l2"].any() or runs.labels["l1"].any()):
            models += fits.models * (index // len(fits.runs.cost) % scales)
        super().__init__(runs, models, len(parts) // scales)
        self._parts, self._fits, self._axes, self._why_blocks = parts, fits, axes, why_blocks
        self.SETTINGS += ("quantile",) * (fits.how.loss.setting == "quantile") + axes
        self.loss, summary = fits.how.loss.name, fits.summary
        self.target, self.columns, self.notes = summary.target, summary.encoding.names, summary.notes
        self.rows, self.dropped_rows = summary.rows, summary.dropped_rows
        self.path = runs.path
        """With `record`: (runs, steps, 1 + terms), the scaled intercept and coefficients after each step."""
        self.gradients = runs.gradients
        """With `record`: the gradient before each step, laid out as `path`."""

    def _content(self) -> dict[str, object]:
        parts = list(map(describe, self._parts))
        return {"kind": "regression", "parts": parts, "axes": self._axes, "why_blocks": self._why_blocks}

    def _of[Result](self, run: int, ask: Callable[[Fits, int], Result]) -> Result:
        part, place = divmod(run % len(self), len(self._fits.runs.cost))
        return ask(self._parts[part], place)

    @cached_property
    def _plain(self) -> np.ndarray:
        return np.concatenate([part.plain for part in self._parts])

    @property
    def coef(self) -> np.ndarray:
        """In the user's units and plain powers; lower degrees end in zeros."""
        return self._plain[:, 1:]

    @property
    def intercept(self) -> np.ndarray:
        return self._plain[:, 0]

    @cached_property
    def train_mse(self) -> np.ndarray:
        return np.concatenate([part.training_errors for part in self._parts])

    @cached_property
    def train_loss(self) -> np.ndarray:
        return np.concatenate([part.training_losses for part in self._parts])

    @property
    def least_squares(self) -> bool:
        return self._fits.how.loss.quadratic

    @cached_property
    def features(self) -> list[str]:
        return self._fits.moments.basis.form.names(self.columns)

    def __getitem__(self, run: int) -> Model:
        if not -len(self) <= operator.index(run) < len(self):
            raise IndexError(f"there is no run {run}; the sweep has {len(self)}")
        return self._of(run, Fits.model)

    def __iter__(self) -> Iterator[Model]:
        return (self[run] for run in range(len(self)))

    @cached_property
    def rivals(self) -> np.ndarray:
        """The winners whose losses can be compared: of several quantiles, those of the most central."""
        if "quantile" not in self.SETTINGS or not len(self.winners):
            return self.winners
        levels = self.quantile[self.winners]
        return self.winners[levels == levels[abs(levels - 0.5).argmin()]]

    def _best_model(self) -> int:
        errors = self._pooled(self.cv_loss)[self.rivals]
        if len(errors) == 1:
            return int(self.rivals[0])
        if np.isnan(errors).all():
            problem = "degrees and penalties are ranked on held-out rows, so the sweep or summary needs "
            raise InputError(problem, Keyword("folds"))
        if np.isinf(errors).all() and not np.isnan(self.alpha).all():
            rate = float(not_above(np.nanmin(self.runs.safe_alpha) / 2))
            raise DivergenceError("every run diverged on some fold; try ", Keyword("alpha", rate), alpha=rate)
        # Errors that differ only by rounding are a tie, and the simpler model takes it.
        design = next(iter(self._fits.designs.values()))
        loss, lost = self._fits.how.loss, 1e-14 * np.hypot(design.y_spread[0], design.y_mean[0])
        rounding = lost if loss.rounded else 0.5 * lost**2 * loss.of_residual
        return self._simplest_within(errors.min() + 1e-12 * abs(errors.min()) + rounding)

    @cached_property
    def simplest_index(self) -> int:
        """The lowest degree, then the strongest penalty, within one standard error of the best."""
        best = self.best_index
        return (
            best
            if len(self.rivals) == 1
            else self._simplest_within(self._pooled(self.cv_loss + np.nan_to_num(self.cv_loss_stderr))[best])
        )

    def _simplest_within(self, error: float) -> int:
        close = self.rivals[self._pooled(self.cv_loss)[self.rivals] <= error]
        return int(close[np.lexsort((-self.l2[close], -self.l1[close], self.degree[close]))[0]])

    @cached_property
    def best(self) -> Model:
        return self[self.best_index]

    @cached_property
    def simplest(self) -> Model:
        return self[self.simplest_index]

    @cached_property
    def diagnosis(self) -> Diagnosis:
        """Of plain descent on squared loss, at the best run's degree and penalty."""
        return self._of((len(self.winners) and self.best_index_or_none) or 0, Fits.diagnosis)

    def shortfall(self, run: int) -> Message:
        """For a run that has not converged."""
        if separation := self._separation(run):
            return Message(separation)
        steps = counted(int(self.history_steps[-1]), self.unit[run])
        message = f"stopped short of the optimum after {steps} ({self.status[run]}); {self._remedy(run)}"
        if np.isnan(self.alpha[run]):
            return Message(message)
        message += ", or scale the columns" * (self.scale[run] == "none")
        unset = (Keyword("alpha"), ", ", Keyword("steps"), " and ", Keyword("solver"))
        return Message(message, ", or leave ", *unset, " unset to get the optimum")

    def _merit(self, run: int) -> str:
        name, errors = self._held_out
        return (
            ""
            if np.isnan(errors[run])
            else f" (cross-validated {name} {short(self._pooled(errors)[run], 4)})"
        )

    @cached_property
    def _held_out(self) -> tuple[str, np.ndarray]:
        return "RMSE" if self.least_squares else "loss", self.shown_as(self.cv_loss)

    def shown_as(self, loss: np.ndarray) -> np.ndarray:
        """Mean losses as people read them: those of least squares as RMSE."""
        return np.sqrt(2 * np.maximum(loss, 0)) if self.least_squares else loss

    def _separation(self, run: int) -> str:
        return separation(self._fits.how.loss, self.target, self._of(run, Fits.separating))

    def _remedy(self, run: int) -> str:
        return self._separation(run) or super()._remedy(run)

    def _remarks(self, run: int) -> list[str]:
        simplest, remarks = self.simplest_index, []
        if simplest != run:
            remarks.append(f"{self._describe(simplest)} is simpler and within one standard error")
        for name, least in (("degree", 1), ("l2", 0), ("l1", 0)):
            values = self.runs.labels[name]
            if name == "l1" and not self.scaled_coef[run].any():
                continue  # a stronger one would change nothing
            if least < values[run] in (values.min(), values.max()) and values.min() < values.max():
                edge, beyond = ("highest", "higher") if values[run] == values.max() else ("lowest", "lower")
                remarks.append(
                    f"this {name} is at the edge of the grid, the {edge} tried, so try {beyond} ones too"
                )
        if len(self.rivals) < len(self.winners):
            remarks.append("each quantile is a model of its own, and only the most central is ranked")
        return [*remarks, self._why_blocks]

    def _limit(self, run: int) -> str:
        limit, unscaled = super()._limit(run), self.scale[run] == "none"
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
        name, errors = self._held_out
        counts = [str(count) for count in np.count_nonzero(self.scaled_coef[shown], axis=1)]
        scores = {"terms": counts} if self.l1.any() else {}
        return scores if np.isnan(errors).all() else scores | {f"cv {name}": self._figures(errors, shown, 6)}
