"""What finished runs need from one more look at the rows: their covariances, and errors under a link."""

__lazy_modules__ = [
    "jaxreg.objective.threshold",
    "jaxreg.runtime.placement",
    "jaxreg.selection.row_problem",
    "jaxreg.selection.scoring",
]

import numpy as np

from jaxreg.linear.predictor import CLASSICAL
from jaxreg.objective.threshold import default_delta
from jaxreg.optimize.runs import CONVERGED
from jaxreg.results.coefficients import Fits
from jaxreg.runtime.placement import precision
from jaxreg.selection.inference import Fitted, infer
from jaxreg.selection.row_problem import survey
from jaxreg.selection.scoring import scores
from jaxreg.selection.training import Training


def assess(training: Training, fits: Fits) -> None:
    runs, loss, labels = fits.runs, training.loss, fits.runs.labels
    settings = labels["delta"] if loss.robust else labels["quantile"]
    smooth = (
        loss.likelihood or loss.bend is not None or not (loss.rounded or fits.how.covariance == CLASSICAL)
    )
    candidates = np.flatnonzero(fits.unpenalised & (runs.status == CONVERGED) & smooth)
    # The converged runs of one degree are one model, for which the nearest to the optimum stands.
    for run in candidates[np.argsort(runs.excess[candidates], kind="stable")].tolist():
        if (degree := int(labels["degree"][run])) not in fits.inferred:
            setting = float(settings[run]) if loss.setting else None
            fitted = Fitted(*fits.whitening(run), labels["slopes"][run], labels["level"][run], loss, setting)
            fits.inferred[degree] = infer(training, fitted)
    if loss.mean is None:
        return
    errors = np.full(
        len(runs.cost),
        np.nan if len(runs.cost) > 1 else next((i.mse for i in fits.inferred.values()), np.nan),
    )
    for design, which, width in fits.by_design() if np.isnan(errors[0]) else ():
        slopes, level = labels["slopes"][which, :width], labels["level"][which]
        errors[which] = scores(
            training.rows(0), design.moments, slopes, level, loss, settings[which], not training.whole_here
        )[1]
    fits.training_errors = errors


def common_delta(training: Training) -> float:
    """The richest model's. A lower threshold would make any model's loss look lower, so all share one."""
    design = training.design(range(1), max(training.settings.degrees))
    with precision():
        X, y, shares, *_ = survey(training.rows(0), training.settings.placement)[1]
        return float(default_delta((design.orthogonal or design).scaling(0)(X), y, shares))
