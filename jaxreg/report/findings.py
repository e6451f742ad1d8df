"""What a study found, in plain words."""

import math
from typing import NamedTuple

import numpy as np

from jaxreg.objective.losses import LOSSES
from jaxreg.objective.means import IDENTITY
from jaxreg.plots.runs import best_run
from jaxreg.report.study import Study
from jaxreg.results.sweep import Sweep
from jaxreg.runtime.errors import Spelling, listing, printable, spelled
from jaxreg.runtime.text import counted, not_above, sentence, short

_SCALING_MATTERS, _TOO_MANY_STEPS = 10, 50_000


class Finding(NamedTuple):
    question: str
    answer: str
    reason: str
    anchor: str


def findings(study: Study, spell: Spelling = str) -> list[Finding]:
    return [
        Finding("How good is the fit?", *_quality(study), "fit"),
        Finding("Which degree?", *_degree(study), "degree" if len(study.ranking) > 1 else "fit"),
        Finding("Which learning rate?", *_rate(study, spell), "rate"),
        Finding("Does scaling matter?", *_scaling(study), "scaling"),
    ]


def amount(number: float, digits: int = 3) -> str:
    """For prose: 68,700 rather than 6.87e4."""
    text = short(number, digits)
    is_large = min(1000, 10**digits - 0.5) <= abs(number) < 1e9
    return f"{float(text):,.0f}" if is_large and float(text).is_integer() else text


def share(fraction: float) -> str:
    """A percentage that is never rounded up to 100."""
    if not 0.995 <= fraction < 1:
        return f"{fraction:.0%}"
    decimals = -math.ceil(math.log10(1 - fraction)) - 1
    return f"{fraction:.{decimals}%}" if decimals <= 3 else "over 99.999%"


def _quality(study: Study) -> tuple[str, str]:
    model, target = study.model, printable(study.model.target)
    if model.mean != IDENTITY or model.quantile is not None:
        return _quality_by_loss(study)
    if math.isnan(model.r2):
        return f"{target} never varies, so there is nothing to explain.", ""
    answer = f"It explains {share(model.r2) if model.r2 > 0 else 'none'} of the variation in {target}."
    reason = f"A typical error (RMSE) is {amount(model.rmse)} on the rows it was fitted to"
    if model.cv_mse is not None:
        reason += f", and {amount(model.cv_mse**0.5)} on rows held out"
    sample = study.sample
    spread = np.cov(sample.y, aweights=sample.weights, ddof=0) ** 0.5
    about = "about " * (sample.rows > len(sample.y))
    return answer, f"{reason}. Always guessing the mean would miss by {about}{amount(float(spread))}."


def _quality_by_loss(study: Study) -> tuple[str, str]:
    model, sample, outcome = study.model, study.sample, printable(study.model.outcome)
    predicted = model.mean_at(model.linear_at(sample.encoded))
    about = "about " * (sample.rows > len(sample.y))

    def mean(values: np.ndarray) -> float:
        return float(np.average(values, weights=sample.weights))

    trained = amount(study.ranking.train_loss[study.ranking.simplest_index])
    reason = f"The mean {printable(model.loss)} loss is {trained} on the rows it was fitted to"
    reason += "." if model.cv_loss is None else f", and {amount(model.cv_loss)} on rows held out."
    if model.quantile is not None:
        aim = f"It predicts the quantile {short(model.quantile)} of {outcome}"
        below = share(mean(sample.y <= predicted))
        return (
            f"{aim}: {about}{below} of the rows lie below it.",
            reason,
        )
    if model.loss in LOSSES and LOSSES[model.loss].binary:
        right, common = share(mean((predicted > 0.5) == sample.y)), share(0.5 + abs(mean(sample.y) - 0.5))
        guess = f"Always guessing the commoner class would be right for {common}."
        return f"It predicts {outcome} rightly for {about}{right} of the rows.", f"{guess} {reason}"
    spread = mean((sample.y - mean(sample.y)) ** 2) ** 0.5
    guess = f"Always guessing the mean would miss by {about}{amount(spread)}."
    return f"It misses {outcome} by {amount(model.rmse)} in a typical row (RMSE).", f"{guess} {reason}"


def _at(l2: float, l1: float) -> str:
    strengths = [f"{name} = {short(value)}" for name, value in (("l2", l2), ("l1", l1)) if value]
    return " and ".join(strengths)


def _degree(study: Study) -> tuple[str, str]:
    ranking, model = study.ranking, study.model
    kind = "a linear model" if model.degree == 1 else f"with {len(model.coef):,} terms"
    answer = f"Degree {model.degree}, {kind}"
    answer += f", at {_at(model.l2, model.l1)}." if model.l2 or model.l1 else "."
    if len(ranking.rivals) == 1:
        return answer, f"No other was tried: {study.why_one_degree}."

    best, simplest, degrees = ranking.best_index, ranking.simplest_index, np.unique(ranking.degree)
    tried = f"degree{'s' * (len(degrees) > 1)} {listing(map(str, degrees), 4)}"
    if len(degrees) > 1 and (np.diff(degrees) == 1).all():
        tried = f"degrees {degrees[0]} {'and' if len(degrees) == 2 else 'to'} {degrees[-1]}"
    penalties, errors = len(ranking.rivals) // len(degrees), ranking.shown_as(ranking.cv_loss)
    measure = "RMSE" if model.least_squares else "mean loss"
    reason = f"Of {tried}{f' with {penalties} penalties' * (penalties > 1)}, "
    if best == simplest:
        reason += f"it predicts held-out rows best ({measure} {amount(errors[best], 4)}"
        if study.explained.degree != model.degree:
            lowest = errors[ranking.rivals][ranking.degree[ranking.rivals] == degrees[0]].min()
            reason += f", against {amount(lowest, 4)} at degree {degrees[0]}"
        reason += ")."
    else:
        penalty = f" at {_at(ranking.l2[best], ranking.l1[best]) or 'no penalty'}" * (penalties > 1)
        reason += (
            f"degree {ranking.degree[best]}{penalty} predicts held-out rows best "
            f"({measure} {amount(errors[best], 4)}), but this simpler model "
            f"({amount(errors[simplest], 4)}) is within one standard error of it."
        )
    return answer, reason


def _rate(study: Study, spell: Spelling) -> tuple[str, str]:
    runs, best = study.rates, best_run(study.rates)
    scope = f" This was measured on {runs.rows:,} of the rows." * (runs.rows < study.model.rows)
    if best is None:
        return "None of those tried.", sentence(spelled(runs.advice, spell)) + scope
    solver, facts = printable(runs.solver[best]), runs.diagnosis
    scaling = {"none": "unscaled", "zscore": "z-scored"}.get(runs.best.scale, f"{runs.best.scale}-scaled")
    terms = "columns" if runs.best.degree == 1 else f"terms of degree {runs.best.degree}"
    answer = f"α = {short(runs.alpha[best])}{f' with {solver}' * (solver != 'gd')}, on {scaling} {terms}."
    reason = f"It {_progress(runs, best)}."
    if runs.status[best] != "converged" and solver == "gd" and facts.steps_needed:
        reason += f" Full convergence takes about {amount(facts.steps_needed, 2)} at the ideal rate"
        reason += ", so the exact solver is the better tool." if facts.steps_needed > _TOO_MANY_STEPS else "."
    if np.isfinite(runs.alpha_max[best]):
        reason += f" Any rate above {not_above(runs.alpha_max[best])} diverges."
    elif (failed := (runs.status == "diverged") & (runs.solver == runs.solver[best])).any():
        reason += f" The lowest rate seen to diverge was {short(runs.alpha[failed].min())}."
    return answer, reason + scope


def _progress(runs: Sweep, run: int) -> str:
    unit = runs.unit[run]
    if np.isfinite(runs.converged_at[run]):
        return f"converges in {counted(int(runs.converged_at[run]), unit)}"
    verb = "has converged within" if runs.status[run] == "converged" else "has not fully converged after"
    return f"{verb} {counted(int(runs.history_steps[-1]), unit)}"


def _scaling(study: Study) -> tuple[str, str]:
    raw, scaled = study.unscaled, study.scaled
    linear = study.model.degree == 1 and study.model.least_squares
    scope = "The" if linear else "For linear least squares, the"
    sizes = f"{amount(raw.condition)} unscaled and {amount(scaled.condition)} scaled"
    reason = f"{scope} condition number, which sets the pace of descent, is {sizes}."
    if raw.condition < _SCALING_MATTERS * scaled.condition:
        return "Not much.", reason
    reason += f" Unscaled, any rate above {not_above(raw.alpha_max or 0)} diverges"
    if raw.steps_needed:
        reason += f" and the ideal one needs about {amount(raw.steps_needed, 2)} steps"
    if raw.column:
        reason += f"; the column most to blame is {printable(raw.column)}"
    return "Yes, for gradient descent.", reason + "."
