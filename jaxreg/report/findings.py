"""What a study found, in plain words."""

from typing import NamedTuple

import numpy as np

from jaxreg.plots.points import is_binary
from jaxreg.plots.runs import OF_THE_METHOD, best_run, like_best, scaled_as, verdicts_of
from jaxreg.report.effects import Effect
from jaxreg.report.prose import amount, in_full, loss_name
from jaxreg.report.study import Study
from jaxreg.results.model import Model
from jaxreg.results.sweep import Sweep
from jaxreg.runtime.errors import Spelling, listing, printable, spelled
from jaxreg.runtime.text import counted, not_above, sentence, short

_SCALING_MATTERS, _TOO_MANY_STEPS = 10, 50_000
_TURNS = 0.15  # of its range, by which a curve must both rise and fall


class Finding(NamedTuple):
    question: str
    answer: str
    reason: str


def findings(study: Study, spell: Spelling = str) -> dict[str, Finding]:
    """By the section that holds the evidence."""
    return {
        "fit": Finding("How good is the fit?", study.accuracy.answer, study.accuracy.reason),
        "degree": Finding("Which degree?", *_degree(study)),
        "rate": Finding("Which learning rate?", *_rate(study, spell)),
        "scaling": Finding("Does scaling matter?", *_scaling(study)),
    }


def subject_of(model: Model) -> str:
    """What an effect changes."""
    if is_binary(model):
        return f"the chance of {in_full(model.outcome)}{'=1' * (not model.classes)}"
    return in_full(model.target) if model.quantile is None else f"that quantile of {in_full(model.target)}"


def in_units(model: Model, change: np.ndarray | float) -> tuple[np.ndarray, str]:
    """An effect as people read it, and what follows the number."""
    if model.mean == "exp":
        return 100 * np.expm1(np.minimum(change, 700)), "%"
    return (100 * np.asarray(change), " percentage points") if is_binary(model) else (np.asarray(change), "")


def told(model: Model, effect: Effect) -> tuple[str, str]:
    """A sentence, split after the words that name its column."""

    def moves(change: float) -> str:
        size, unit = in_units(model, change)
        return (
            f"{'raises' if change > 0 else 'lowers'} {subject_of(model)} by {amount(abs(size.item()))}{unit}"
        )

    def signed(change: float) -> str:
        size, unit = in_units(model, change)
        return f"{'−' if change < 0 else '+'}{amount(abs(size.item()))}{unit.replace('percentage ', '')}"

    column, values, curve = in_full(effect.column), effect.values, effect.overall.curve
    rises = np.diff(curve)
    varies = effect.apart or model.degree > 1 or model.mean not in ("identity", "exp")
    words = moves(effect.overall.change) + " on average" * bool(varies or model.encoding.derived)
    if effect.step is None:
        lead = f"{column}={in_full(str(values[effect.told]))}"
        words += f", against {'the baseline ' * (effect.column in model.baselines)}"
        words += f"{column}={in_full(str(values[0]))}"
    elif not effect.apart and min(rises.clip(min=0).sum(), -rises.clip(max=0).sum()) > _TURNS * np.ptp(curve):
        digits = 2 + int(np.log10(1 + np.abs(values).max() / np.ptp(values)))
        low, high = (amount(values[place], digits) for place in (curve.argmin(), curve.argmax()))
        span = f"from the trough near {low} to the peak near {high}"
        lead, words = column, f"works both ways: going {span} {moves(np.ptp(curve))}"
    elif len(values) == 2 and values[1] - values[0] == effect.step:
        lead = f"{column} at {amount(values[1], 9)} rather than {amount(values[0], 9)}"
    else:
        lead = f"Each extra {'unit' if effect.step == 1 else f'{amount(effect.step)} units'} of {column}"
    if effect.apart:
        words += ": " + ", and ".join(f"{signed(group.change)} {group.where}" for group in effect.apart)
    return lead, f"{words}{', though the sign is in doubt' * effect.doubtful}."


def penalties(l2: float, l1: float) -> str:
    strengths = [f"{name} = {short(value)}" for name, value in (("l2", l2), ("l1", l1)) if value]
    return " and ".join(strengths)


def _degree(study: Study) -> tuple[str, str]:
    ranking, model = study.ranking, study.model
    kind = "a linear model" if model.degree == 1 else f"with {counted(len(model.coef), 'term')}"
    answer = f"Degree {model.degree}, {kind}"
    answer += f", at {penalties(model.l2, model.l1)}." if model.l2 or model.l1 else "."
    if len(ranking.rivals) == 1:
        return answer, f"No other was tried: {study.why_one_degree}."

    best, simplest, degrees = ranking.best_index, ranking.simplest_index, np.unique(ranking.degree)
    tried = f"degree{'s' * (len(degrees) > 1)} {listing(map(str, degrees), 4)}"
    if len(degrees) > 1 and (np.diff(degrees) == 1).all():
        tried = f"degrees {degrees[0]} {'and' if len(degrees) == 2 else 'to'} {degrees[-1]}"
    strengths, errors = len(ranking.rivals) // len(degrees), ranking.shown_as(ranking.cv_loss)
    measure = "RMSE" if model.least_squares else loss_name(model.loss)
    reason = f"Of {tried}{f' with {strengths} penalties' * (strengths > 1)}, "
    if best == simplest:
        reason += f"it predicts held-out rows best ({measure} {amount(errors[best], 4)}"
        if degrees[0] != model.degree:
            lowest = errors[ranking.rivals][ranking.degree[ranking.rivals] == degrees[0]].min()
            reason += f", against {amount(lowest, 4)} at degree {degrees[0]}"
        reason += ")."
    else:
        penalty = f" at {penalties(ranking.l2[best], ranking.l1[best]) or 'no penalty'}" * (strengths > 1)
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
    scaling = scaled_as(runs.best.scale)
    terms = "columns" if runs.best.degree == 1 else f"terms of degree {runs.best.degree}"
    size = runs.batch_size[best]
    method = " and ".join([solver] * (solver != "gd") + [f"batches of {size:.0f}"] * bool(size > 0))
    answer = f"α = {short(runs.alpha[best])}{f' with {method}' * bool(method)}, on {scaling} {terms}."
    reason = f"It {_progress(runs, best)}."
    if runs.status[best] != "converged" and solver == "gd" and facts.steps_needed:
        reason += f" Full convergence takes about {amount(facts.steps_needed, 2)} at the ideal rate"
        reason += ", so the exact solver is the better tool." if facts.steps_needed > _TOO_MANY_STEPS else "."
    alike = like_best(runs, OF_THE_METHOD)[0]
    if np.isfinite(runs.alpha_max[best]):
        reason += f" Any rate above {not_above(runs.alpha_max[best])} diverges."
    elif len(failed := alike[verdicts_of(runs, alike) == "diverged"]):
        reason += f" The lowest rate seen to diverge was {short(runs.alpha[failed].min())}."
    return answer, reason + scope


def _progress(runs: Sweep, run: int) -> str:
    unit = runs.unit[run]
    if np.isfinite(runs.converged_at[run]):
        return f"converges in {counted(int(runs.converged_at[run]), unit)}"
    verb = "has converged within" if runs.status[run] == "converged" else "has not fully converged after"
    return f"{verb} {counted(int(runs.history_steps[-1]), unit)}"


def _scaling(study: Study) -> tuple[str, str]:
    model, scaled, matters = study.model, study.scaled.diagnosis, "Yes, for gradient descent."
    plain = "unscaled" if model.degree == 1 else "as unscaled plain powers"
    if study.unscaled is None:
        return matters, f"These terms are too large for descent {plain}."
    raw, scaling = study.unscaled.diagnosis, scaled_as(study.scaled[0].scale)
    sizes = f"{amount(raw.condition)} {plain}, and {amount(scaled.condition)} {scaling}"
    reason = f"The condition number of the model's terms, which sets the pace of descent, is {sizes}."
    if raw.condition < _SCALING_MATTERS * scaled.condition:
        return "Not much.", reason
    if raw.alpha_max and scaled.alpha_max:
        reason += f" Unscaled, any rate above {not_above(raw.alpha_max)} diverges"
        if raw.steps_needed:
            reason += f" and the ideal one needs about {amount(raw.steps_needed, 2)} steps"
        reason += f"; {scaling}, the limit is {not_above(scaled.alpha_max)}."
    return matters, reason + (f" The term most to blame is {in_full(raw.column)}." if raw.column else "")
