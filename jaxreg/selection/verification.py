"""Checks the built-in losses' gradients on a user's own data."""

from collections.abc import Callable
from typing import Unpack

import numpy as np

from jaxreg.data.columns import Column, Data
from jaxreg.data.sources import Encoded
from jaxreg.design.folds import Folding
from jaxreg.gradcheck import GradientReport, check_gradient
from jaxreg.linear.direct import solve
from jaxreg.objective.analytic import analytic_gradient
from jaxreg.objective.cost import cost
from jaxreg.objective.losses import HUBER, LOSSES, Loss
from jaxreg.objective.threshold import default_delta
from jaxreg.runtime.checks import given
from jaxreg.runtime.errors import InputError
from jaxreg.runtime.placement import precision
from jaxreg.runtime.text import data_used
from jaxreg.sampling import Sample, sample_rows
from jaxreg.selection.options import Options, settle
from jaxreg.selection.training import Training

CHECKED_ROWS = 2000


class LossChecks(dict[str, GradientReport]):
    """A report for each loss, and which data they were made on."""

    def __init__(self, reports: dict[str, GradientReport], sample: Sample) -> None:
        super().__init__(reports)
        self.target, self.columns, self.notes = sample.target, sample.encoding.names, sample.notes
        self.rows = len(sample.y)

    @property
    def ok(self) -> bool:
        return all(self.values())

    def __repr__(self) -> str:
        reports = (f"{loss:9} {report}" for loss, report in self.items())
        return "\n".join([data_used(self.target, self.columns, self.rows), *reports])


def check_losses(X: Data, y: Column | None = None, **options: Unpack[Options]) -> LossChecks:
    """For each built-in loss, compares the analytic gradient, `jax.grad` and finite differences.

    It uses up to 2,000 of the rows, scaled as `fit` would with these options, around the least-squares fit.
    A loss that does not accept y is checked on ranks of y: whether it is above its mean, or how many tenths
    of the rows lie below it.
    """
    chosen = given(options, Options)
    unset: Options = {"loss": "quantile" if "quantile" in chosen else "huber"}
    settings = settle(unset | chosen, sweeping=False)
    if not settings.loss.built_in:
        raise InputError("check_losses covers the built-in losses; give your own to check_gradient")
    sample, degree = sample_rows(X, y, chosen, CHECKED_ROWS), settings.degrees[0]
    weights = np.ones(len(sample.y)) if sample.weights is None else sample.weights
    plain = settings._replace(folding=Folding(), loss=HUBER)
    training = Training(Encoded(sample.X, sample.encoding), sample.y, {"weights": weights}, plain)
    l2, l1, quantile = (float(part[0]) for part in settings.variants)
    with np.errstate(all="ignore"), precision():
        design = training.design(range(1), degree)
        w = solve(design, np.array([l2]), training.widths([degree])).coef[0, 0, 0]
        Z = design.scaling(0)(sample.X)
        delta = settings.delta or float(default_delta(Z, sample.y, weights))
    names = [*design.moments.basis.form.names(sample.encoding.names), "(intercept)"]

    def check(loss: Loss) -> GradientReport:
        own = (
            {"quantile": np.nan_to_num(quantile, nan=0.5)} if loss.setting == "quantile" else {"delta": delta}
        )

        def through[Result](function: Callable[..., Result]) -> Callable[..., Result]:
            return lambda params, Z, y, weights: function(
                *params, Z, y, loss=loss.name, l2=l2, l1=l1, weights=weights, **own
            )

        y, slopes, level = _accepted(loss, sample.y), w, design.y_mean[0]
        if loss.mean:  # the least-squares fit, brought to the link's scale
            slopes, level = w / (abs(Z @ w - design.mean[0] @ w).max() or 1), loss.level_for(y.mean())
        params = (slopes, level - design.mean[0] @ slopes)
        return check_gradient(through(cost), through(analytic_gradient), params, Z, y, weights, names=names)

    with precision(), np.errstate(all="ignore"):
        reports = {
            loss.name: check(loss) for loss in ([settings.loss] if "loss" in chosen else LOSSES.values())
        }
    return LossChecks(reports, sample)


def _accepted(loss: Loss, y: np.ndarray) -> np.ndarray:
    if loss.accepts is None or loss.accepts(y).all():
        return y
    return 1.0 * (y > y.mean()) if loss.binary else np.floor(10 * np.searchsorted(np.sort(y), y) / len(y))
