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
from jaxreg.objective.losses import HUBER, LOSSES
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
    """
    chosen = given(options, Options)
    settings = settle({"loss": HUBER, **chosen}, sweeping=False)
    if not settings.loss.built_in:
        raise InputError("check_losses covers the built-in losses; give your own to check_gradient")
    sample, degree = sample_rows(X, y, chosen, CHECKED_ROWS), settings.degrees[0]
    weights = np.ones(len(sample.y)) if sample.weights is None else sample.weights
    training = Training(
        Encoded(sample.X, sample.encoding),
        sample.y,
        {"weights": weights},
        settings._replace(folding=Folding()),
    )
    with np.errstate(all="ignore"), precision():
        design = training.design(range(1), degree)
        w = solve(design, settings.l2, training.widths([degree])).coef[0, 0, 0]
        Z = design.scaling(0)(sample.X)
        delta = settings.delta or float(default_delta(Z, sample.y, weights))
    params, l2 = (w, design.y_mean[0] - design.mean[0] @ w), settings.l2.item()
    names = [*design.moments.basis.form.names(sample.encoding.names), "(intercept)"]

    def check(loss: str) -> GradientReport:
        def through[Result](function: Callable[..., Result]) -> Callable[..., Result]:
            return lambda params, Z, y, weights: function(
                *params, Z, y, loss=loss, delta=delta, l2=l2, weights=weights
            )

        return check_gradient(
            through(cost), through(analytic_gradient), params, Z, sample.y, weights, names=names
        )

    with precision():
        reports = {
            loss: check(loss) for loss in ([settings.loss.name] if "loss" in chosen else list(LOSSES)[:3])
        }
    return LossChecks(reports, sample)
