"""The fits, sweeps and checks that a report rests on. Their size is bounded whatever the data's."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from jaxreg.data.columns import Column, Data
from jaxreg.data.columns.names import as_tuple
from jaxreg.data.sources import Encoded, fold_labels
from jaxreg.design.folds import DEFAULT_FOLDS
from jaxreg.design.terms import Form
from jaxreg.gradcheck import GradientReport
from jaxreg.optimize.solvers import BFGS, DIRECT, NEWTON
from jaxreg.results.diagnosis import Diagnosis
from jaxreg.results.model import Model
from jaxreg.results.summary import Summary
from jaxreg.results.sweep import Sweep
from jaxreg.runtime.checks import given
from jaxreg.runtime.errors import InputError
from jaxreg.sampling import Sample, sample_rows
from jaxreg.selection.fitting import diagnose, sweep
from jaxreg.selection.options import Options, Settings, needs_newton, settle
from jaxreg.selection.verification import check_losses

SAMPLED_ROWS, CHECKED_COLUMNS = 5000, 100
_MOST_DEGREE, _MOST_TERMS, _MOST_WORK, _ROWS_A_TERM = 12, 400, 2e10, 3
_STEPPING = ("alpha", "steps", "solver", "batch_size", "epochs", "schedule", "start", "record")
_MODELLING = (
    "degree",
    "l2",
    "l1",
    "positive",
    "scale",
    "basis",
    "loss",
    "delta",
    "quantile",
    "intercept",
    "seed",
    "dtype",
)


class Study(NamedTuple):
    sample: Sample
    ranking: Sweep
    """Degrees and penalties, by their held-out loss."""
    why_one_degree: str
    """For when no other was tried."""
    model: Model
    """At the simplest degree and penalty that are as good as the best, and at the optimum of the loss."""
    explained: Model
    """The same at the lowest degree, whose coefficients can be read."""
    rates: Sweep
    """Descent towards `model`."""
    unscaled: Diagnosis
    scaled: Diagnosis
    """Both of least squares on the columns themselves, at degree 1."""
    valleys: list[Model]
    """Recorded descents on two of the columns, unscaled and z-scored."""
    checks: Mapping[str, GradientReport]


def examine(X: Data, y: Column | None, options: Options) -> Study:
    if isinstance(X, Summary):
        raise InputError("a report draws the rows, which a summary does not hold")
    settings = settle(options, sweeping=True)
    sample = sample_rows(X, y, options, SAMPLED_ROWS)
    exact = _without(options, *_STEPPING)

    folds = options.get("folds", min(DEFAULT_FOLDS, sample.rows) if sample.rows > 2 else 0)
    degrees, why_one = _degrees(sample, settings, options, folds)
    # Where it can, the sweep chooses its own folds, so that it notices rows in time order.
    own_folds = (
        "folds" not in options and folds == DEFAULT_FOLDS and len(degrees) * len(settings.variants.l2) > 1
    )
    outright = (
        DIRECT
        if settings.loss.quadratic
        else NEWTON
        if needs_newton(settings.loss, settings.kinked)
        else BFGS
    )
    ranking = sweep(
        X, y, **exact | {"degree": degrees, "folds": None if own_folds else folds, "solver": outright.name}
    )
    model = explained = ranking.simplest
    if model.degree > min(degrees):
        lowest = ranking.rivals[ranking.degree[ranking.rivals] == min(degrees)]
        explained = ranking[int(lowest[ranking.cv_loss[lowest].argmin()])]

    stepping = _without(
        _settled(options, model), "record", "covariance", *["solver"] * (not settings.solvers[0].factory)
    )
    if settings.needs_rows:  # every step reads every row
        rates = sweep(Encoded(sample.X, sample.encoding), sample.y, **_on_sample(sample, stepping))
    else:
        rates = sweep(X, y, **stepping)

    def curvature(scale: str) -> Diagnosis:
        if (model.scale, model.degree) == (scale, 1) and not (settings.needs_rows or settings.kinked):
            return rates.diagnosis
        linear: Options = {"degree": 1, "scale": scale, "l2": model.l2, "intercept": settings.intercept}
        if settings.loss.quadratic:
            return diagnose(X, y, **_without(_settled(exact, model), "l1", "positive", "covariance") | linear)
        return diagnose(
            Encoded(sample.X, sample.encoding), sample.y, **given({**linear, **sample.weighting}, Options)
        )

    return Study(
        sample=sample,
        ranking=ranking,
        why_one_degree=why_one,
        model=model,
        explained=explained,
        rates=rates,
        unscaled=curvature("none"),
        scaled=curvature("zscore" if model.scale == "none" else model.scale),
        valleys=_valleys(sample, settings),
        checks=_checks(sample, settings, _on_sample(sample, _settled(exact, explained))),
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
    most_terms = min(_MOST_TERMS, rows / _ROWS_A_TERM, (_MOST_WORK / effort / rows) ** 0.5)
    # Past this degree, a polynomial has nothing new to say about columns with so few values.
    exhausted = sum(len(np.unique(column)) - 1 for column in X.T[:_MOST_TERMS])
    higher = range(2, min(_MOST_DEGREE, exhausted) + 1)
    return [1, *(degree for degree in higher if Form(degree, groups=groups).width(X.shape[1]) <= most_terms)]


def _without(options: Options, *dropped: str) -> Options:
    return given(options, Options, *dropped)


def _settled(options: Options, model: Model) -> Options:
    """The options with this model's degree and penalty, and no folds left to choose them on."""
    unfolded = options | {
        "degree": model.degree,
        "l2": model.l2,
        "l1": model.l1,
        "quantile": model.quantile,
        "folds": 0,
    }
    if isinstance(labels := fold_labels(options.get("folds")), str):
        unfolded["ignore"] = [*as_tuple(options.get("ignore", ())), labels]  # or it would become a feature
    return unfolded


def _on_sample(sample: Sample, options: Options) -> Options:
    kept = {name: value for name, value in options.items() if name in _MODELLING + _STEPPING}
    return given(
        kept | {"names": sample.encoding.names, "offset": sample.offset, **sample.weighting}, Options
    )


def _valleys(sample: Sample, settings: Settings) -> list[Model]:
    """The column that spreads most beside one that spreads less, or a lone column beside the intercept."""
    spread = np.where(np.ptp(sample.X, axis=0) > 0, sample.X.std(axis=0), 0)
    order = np.argsort(-spread, kind="stable")[: np.count_nonzero(spread)]
    if len(order) + settings.intercept < 2:
        return []
    pair = list(dict.fromkeys(order[[0, len(order) // 2]]))
    options: Options = {"names": [sample.encoding.names[j] for j in pair], "intercept": settings.intercept}
    options |= {"alpha": "auto", "steps": 100, "record": True}
    options = given({**options, **sample.weighting}, Options)
    X = sample.X[:, pair]
    return [sweep(X, sample.y, **options | {"scale": scale})[0] for scale in ("none", "zscore")]


def _checks(sample: Sample, settings: Settings, options: Options) -> Mapping[str, GradientReport]:
    """At degree 1, since every coefficient takes time. A custom loss has no formula to check."""
    if not settings.loss.built_in:
        return {}
    names = sample.encoding.names[:CHECKED_COLUMNS]
    options = options | {"degree": 1, "loss": settings.loss.name, "names": names}
    return check_losses(sample.X[:, :CHECKED_COLUMNS], sample.y, **options)
