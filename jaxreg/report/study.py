"""The fits, sweeps and checks that a report rests on. Their size is bounded whatever the data's."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from jaxreg.data.columns import Column, Data
from jaxreg.design.folds import DEFAULT_FOLDS
from jaxreg.design.terms import Form
from jaxreg.gradcheck import GradientReport
from jaxreg.optimize.solvers import BFGS, DIRECT, NEWTON
from jaxreg.plots.points import scaled_terms
from jaxreg.report.accuracy import Accuracy, accuracy_of
from jaxreg.report.effects import Effect, effects_of
from jaxreg.report.rows import Rows
from jaxreg.results.model import Model
from jaxreg.results.summary import Summary
from jaxreg.results.sweep import Sweep
from jaxreg.runtime.checks import given
from jaxreg.runtime.errors import InputError
from jaxreg.sampling import Sample
from jaxreg.selection.options import Options, Settings, needs_newton, settle
from jaxreg.selection.verification import check_losses

SAMPLED_ROWS, CHECKED_TERMS, TRIAL_STEPS = 5000, 100, 100
_MOST_DEGREE, _MOST_TERMS, _MOST_WORK, _ROWS_A_TERM = 12, 400, 2e10, 3
_MOST_SEARCHED = 120  # terms, for a loss that has no direct solver
_STEPPING = ("alpha", "steps", "solver", "batch_size", "epochs", "schedule", "start", "record")


class Study(NamedTuple):
    """Everything after `model` is about that one model: its loss, degree and penalty."""

    sample: Sample
    ranking: Sweep
    """Degrees and penalties, by their held-out loss."""
    why_one_degree: str
    """For when no other was tried."""
    model: Model
    """At the simplest degree and penalty that are as good as the best, and at the optimum of the loss."""
    accuracy: Accuracy
    effects: list[Effect]
    rates: Sweep
    unscaled: Sweep | None
    """None if plain powers overflow."""
    scaled: Sweep
    """Each is one short run of plain descent, recorded."""
    checks: Mapping[str, GradientReport]


def examine(X: Data, y: Column | None, options: Options) -> Study:
    if isinstance(X, Summary):
        raise InputError("a report draws the rows, which a summary does not hold")
    settings = settle(options, sweeping=True)
    rows = Rows.read(X, y, options)
    sample = rows.sample(SAMPLED_ROWS)

    folds = options.get("folds", min(DEFAULT_FOLDS, sample.rows) if sample.rows > 2 else 0)
    degrees, why_one = _degrees(sample, settings, options, folds)
    # Where it can, the sweep chooses its own folds, so that it notices rows in time order.
    own_folds = (
        "folds" not in options and folds == DEFAULT_FOLDS and len(degrees) * len(settings.variants.l2) > 1
    )
    loss = settings.loss
    outright = DIRECT if loss.quadratic else NEWTON if needs_newton(loss, settings.kinked) else BFGS
    choice: Options = {"degree": degrees, "folds": None if own_folds else folds, "solver": outright.name}
    ranking = rows.sweep(given(options, Options, *_STEPPING) | choice, inferring=True)
    model = rows.named(ranking.simplest)

    chosen = options | {"degree": model.degree, "l2": model.l2, "l1": model.l1}
    chosen |= {"quantile": model.quantile, "delta": model.delta, "scale": model.scale}
    exact = given(chosen, Options, *_STEPPING, "seed")
    stepping = given(chosen, Options, "record", *["solver"] * (not settings.solvers[0].factory))
    # Where every step reads every row, the sample stands in for them.
    rates = (Rows.of(sample) if settings.needs_rows else rows).sweep(stepping)
    tried = rows if loss.quadratic else Rows.of(sample)
    trial = exact | {"alpha": "auto", "steps": TRIAL_STEPS, "record": True}
    overflows = model.degree * np.log10(np.abs(sample.X).max() + 1) > 60
    return Study(
        sample=sample,
        ranking=ranking,
        why_one_degree=why_one,
        model=model,
        accuracy=accuracy_of(model, sample),
        effects=effects_of(model, sample),
        rates=rates,
        unscaled=None if overflows else tried.sweep(trial | {"scale": "none", "basis": "power"}),
        scaled=tried.sweep(trial | {"scale": "zscore" if model.scale == "none" else model.scale}),
        checks=_checks(model, sample) if loss.built_in else {},
    )


def _degrees(sample: Sample, settings: Settings, options: Options, folds: object) -> tuple[list[int], str]:
    if "degree" in options:
        return settings.degrees, "this is the degree that was asked for"
    if "start" in options:
        return [1], "a starting point suits one degree only"
    if isinstance(folds, int) and folds == 0:
        return [1], "there are no folds to rank degrees on"
    degrees = degrees_to_try(sample.X, sample.rows, sample.encoding.groups, _effort(settings))
    return degrees, "degree 2 has more terms than are worth trying on these rows"


def _effort(settings: Settings) -> int:
    """How many passes over the rows the fits of one degree take, roughly."""
    passes = 500 if settings.loss.rounded else 50
    return 1 if settings.loss.quadratic else passes * len(settings.variants.l2)


def degrees_to_try(X: np.ndarray, rows: int, groups: tuple[int, ...] = (), effort: int = 1) -> list[int]:
    """From 1 up, while the terms are few beside the rows and quick to fit. X is a sample of those rows."""
    ceiling = _MOST_TERMS if effort == 1 else _MOST_SEARCHED
    most_terms = min(ceiling, rows / _ROWS_A_TERM, (_MOST_WORK / effort / rows) ** 0.5)
    # Past this degree, a polynomial has nothing new to say about columns with so few values.
    exhausted = sum(len(np.unique(column)) - 1 for column in X.T[:_MOST_TERMS])
    higher = range(2, min(_MOST_DEGREE, exhausted) + 1)
    return [1, *(degree for degree in higher if Form(degree, groups=groups).width(X.shape[1]) <= most_terms)]


def _checks(model: Model, sample: Sample) -> Mapping[str, GradientReport]:
    """On the model's own terms, as far as there is time for."""
    terms = scaled_terms(model, sample)[0][:, :CHECKED_TERMS]
    own = {name: getattr(model, name) for name in ("loss", "l2", "l1", "delta", "quantile")}
    options = given({**own, **sample.weighting, "names": model.features[:CHECKED_TERMS]}, Options)
    return check_losses(terms, sample.y, **options)
