"""How well a model predicts, in the measure that suits its loss, beside a guess that ignores the columns."""

import math
from typing import NamedTuple

import numpy as np

from jaxreg.objective.losses import LOSSES
from jaxreg.objective.means import IDENTITY
from jaxreg.plots.points import is_binary
from jaxreg.report.prose import amount, in_full, loss_name, share
from jaxreg.results.model import Model
from jaxreg.results.scoring import score_of
from jaxreg.runtime.text import short
from jaxreg.sampling import Sample

_FLATTERS = 0.1


class Accuracy(NamedTuple):
    answer: str
    reason: str
    left: float
    """The model's miss as a share of the guess's; NaN if the guess is perfect."""


def accuracy_of(model: Model, sample: Sample) -> Accuracy:
    target = in_full(model.outcome)
    if not np.ptp(sample.y) and not model.r2 > -np.inf:
        return Accuracy(f"{target} never varies, so there is nothing to explain.", "", math.nan)
    linear = model.linear_at(sample.encoded)
    y, predicted = sample.y, model.mean_at(linear)
    shares = np.full(len(y), 1 / len(y)) if sample.weights is None else sample.weights / sample.weights.sum()
    offset = np.zeros(len(y)) if sample.offset is None else sample.offset
    about = "about " * (sample.rows > len(y))

    def quantile(values: np.ndarray, level: float = 0.5) -> float:
        return float(np.quantile(values, level, weights=shares, method="inverted_cdf"))

    if model.least_squares:
        miss, guess = model.rmse, float(np.cov(y - offset, aweights=shares, ddof=0)) ** 0.5
        answer = f"It explains {share(model.r2) if model.r2 > 0 else 'none'} of the variation in {target}"
        if (
            model.cv_mse
            and guess
            and model.r2 > 0
            and (new := 1 - model.cv_mse / guess**2) < model.r2 - _FLATTERS
        ):
            answer += f", but {f'only {share(new)}' if new > 0 else 'none'} on rows held out"
        answer += "."
        reason = f"A typical error (RMSE) is {amount(miss)} on the rows it was fitted to"
        reason += "" if model.cv_mse is None else f", and {amount(model.cv_mse**0.5)} on rows held out"
        reason += f". Always guessing the mean would miss by {about}{amount(guess)}."
    elif is_binary(model):
        miss, guess = shares @ ((predicted > 0.5) != y), 0.5 - abs(shares @ y - 0.5)
        answer = f"It predicts {in_full(model.target)} rightly for {about}{share(1 - miss)} of the rows."
        reason = f"Always guessing the commoner class would be right for {share(1 - guess)}."
        if auc := score_of(model.own_loss or LOSSES[model.loss], None, linear, predicted, y, shares)["auc"]:
            outcome = target + "=1" * (not model.classes)
            reason += f" Given rows with and without {outcome}, it ranks {share(auc)} of pairs rightly (AUC)."
            miss, guess = (1 - auc) ** 0.5, 0.5**0.5  # accuracy is blind to a rare class
    elif (level := model.quantile) is not None:
        errors = np.array([predicted, offset + quantile(y - offset, level)]) - y
        miss, guess = (errors * ((errors > 0) - level)) @ shares
        below = share(shares @ (y <= predicted + 1e-9 * np.abs(y)))
        answer = f"It predicts the quantile {short(level)} of {target}"
        answer += f", and {about}{below} of the rows lie at or below it."
        gain = share(1 - miss / guess) + " lower" if miss < guess else "no lower"
        reason = f"Its {loss_name(model.loss)} is {about}{gain} than with one guess for all rows."
    elif model.mean == IDENTITY:
        errors = np.abs(y - [predicted, offset + quantile(y - offset)])
        answer = f"It predicts {target} to within {about}{amount(quantile(errors[0]))} for half of the rows."
        reason = f"For nine in ten it is within {amount(quantile(errors[0], 0.9))}."
        reason += f" Always guessing the median would be within {amount(quantile(errors[1]))} for half."
        miss, guess = (shares @ np.minimum(each, quantile(each, 0.9)) for each in errors)
    else:
        exposure = np.exp(offset - offset.max()) if model.mean == "exp" else np.ones(len(y))
        miss, guess = np.abs(y - [predicted, exposure * (shares @ y) / (shares @ exposure)]) @ shares
        answer = (
            f"It misses {target} by {about}{amount(miss)} on average, where the mean is {amount(shares @ y)}."
        )
        reason = f"Always guessing the mean{' rate' * bool(offset.any())} would miss by {amount(guess)}."
    return Accuracy(answer, reason, float(miss / guess) if guess else math.nan)
