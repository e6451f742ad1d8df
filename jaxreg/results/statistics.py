"""Figures for a fit as a whole, and what to say of its standard errors."""

from typing import NamedTuple

import numpy as np

from jaxreg.linear.predictor import CLASSICAL, SANDWICH, Predictor, Uncertainty
from jaxreg.linear.serial import Stretches
from jaxreg.objective.losses import Loss
from jaxreg.objective.means import mean_of
from jaxreg.runtime.errors import Keyword, Message, listing, printable
from jaxreg.runtime.text import short

_CORRELATED, _OVERDISPERSED = 0.2, 1.3
_KINDS = {
    SANDWICH: "sandwich",
    "hc3": "hc3, which allows for uneven noise",
    "hac": "hac, which allows for uneven noise and serial correlation",
    "clusters": "clustered",
}


class Inferred(NamedTuple):
    """From a pass over the rows at the minimum. NaN marks what was not computed."""

    uncertainty: Uncertainty | None
    why_none: str
    mse: float = np.nan
    dispersion: float = np.nan
    saturated: float = np.nan
    """The mean of the loss's `saturated`."""
    parameters: int = 0


class Statistics(NamedTuple):
    adjusted_r2: float | None = None
    f_statistic: float | None = None
    aic: float | None = None
    deviance: float | None = None
    dispersion: float | None = None
    rank: int | None = None


def of_least_squares(
    classical: Uncertainty,
    chosen: Uncertainty | None,
    slopes: np.ndarray,
    mse: float,
    variance: float,
    equal_precision: bool,
) -> Statistics:
    """F tests that every slope is zero, with the covariance that was chosen."""
    count, freedom = classical.weight, classical.freedom
    rank = round(count - freedom) - classical.intercept
    if not (mse > 0 and variance > 0):
        return Statistics(rank=rank)
    f = None
    if chosen is classical and rank:
        f = float(max(variance - mse, 0) / rank / (mse / freedom))
    elif chosen is not None and rank:
        sizes = np.linalg.norm(chosen.factor, axis=1).clip(min=1e-300)
        white, _, found, _ = np.linalg.lstsq(chosen.factor / sizes[:, None], slopes / sizes, 1e-7)
        f = float(white @ white / rank) if found == rank else None  # too few clusters leave it undefined
    aic = count * (np.log(2 * np.pi * mse) + 1) + 2 * (count - freedom)
    adjusted = 1 - mse / variance * (count - classical.intercept) / freedom
    return Statistics(float(adjusted), f, float(aic) if equal_precision else None, rank=rank)


def of_likelihood(loss: Loss, mean_loss: float, count: float, inferred: Inferred | None) -> Statistics:
    deviance = 2 * count * mean_loss
    if inferred is None:
        return Statistics(deviance=deviance)
    aic = deviance + 2 * count * inferred.saturated + 2 * inferred.parameters
    return Statistics(aic=aic, deviance=deviance, dispersion=None if loss.binary else inferred.dispersion)


def why_no_errors(loss: Loss, unpenalised: bool, converged: bool, inferred: Inferred | None) -> str:
    if not unpenalised:
        why = "a penalty or a bound biases the coefficients, so they would mislead"
    elif not converged:
        why = "the fit has not converged"
    elif inferred is not None:
        why = inferred.why_none
    elif loss.quadratic:
        why = "there are no more rows than coefficients"
    elif loss.built_in:
        why = f"{loss.name} loss has no curvature to take them from; bootstrap it with solve"
    else:
        why = Message("this loss may have kinks; if it has none, set ", Keyword("covariance", "hc3"))
    return Message("no standard errors: ", why)


def doubts(uncertainty: Uncertainty, statistics: Statistics, alike: float, count: float) -> str:
    """Which errors these are, unless classical, and where the rows contradict what they assume."""
    kind, dispersion = uncertainty.kind, statistics.dispersion or 0
    said: list[str] = [f"standard errors: {_KINDS[kind]}"] if kind in _KINDS else []
    if kind == CLASSICAL and dispersion > max(_OVERDISPERSED, 1 + 4 * (2 / count) ** 0.5):
        fault = f"the counts are overdispersed ({short(dispersion)} times a Poisson's variance)"
        said.append(
            Message(fault, ", so these standard errors are too small; set ", Keyword("covariance", "hc3"))
        )
    if alike and kind in (CLASSICAL, SANDWICH, "hc3"):
        fault = f"neighbouring rows' errors are alike (serial correlation {alike:.2f})"
        said.append(
            Message(fault, ", so these standard errors are too small; set ", Keyword("covariance", "hac"))
        )
    return Message(*(Message("; " * bool(index), part) for index, part in enumerate(said)))


def alike_errors(stretches: Stretches, predictor: Predictor, loss: Loss, y_size: float) -> float:
    """The correlation of neighbouring errors, or 0 if it is too weak to matter."""
    X, y, _, _, offset, _ = stretches.rows
    # Classes that are sorted, as they often are, have alike errors for that reason alone.
    if loss.binary and np.count_nonzero(np.diff(y)) <= 1:
        return 0.0
    fitted = mean_of(loss.mean_name, loss.mean, predictor(X) + (0 if offset is None else offset))
    return stretches.correlation(y - fitted, y_size, _CORRELATED) or 0.0


def separation(loss: Loss, target: str, terms: list[str]) -> str:
    """Why there is no minimum, given the terms along which the cost falls for ever."""
    if not terms:
        return ""
    who, target = (
        listing(terms) if len(terms) == 1 else f"a combination of {listing(terms)}",
        printable(target),
    )
    what = f"separates the classes of {target}" if loss.binary else f"separates rows where {target} is 0"
    what = what if loss.built_in else "lowers the cost for ever"
    fault = f"{who} {what}, so there is no optimum and the coefficients grow without end"
    return Message(fault, "; add a penalty such as ", Keyword("l2", 0.01), ", or leave out a column")
