"""Lays a study out as one HTML page, with its pictures inside it."""

import warnings
from typing import Unpack

import jinja2
import numpy as np
from markupsafe import Markup

from jaxreg.data.columns import Column, Data
from jaxreg.plots.labels import shortened
from jaxreg.plots.points import is_binary
from jaxreg.plots.runs import share_a_loss
from jaxreg.report.cautions import cautions
from jaxreg.report.effects import largest
from jaxreg.report.findings import findings, penalties, told
from jaxreg.report.pictures import images
from jaxreg.report.prose import amount, breakable, in_full, loss_name
from jaxreg.report.study import CHECKED_TERMS, TRIAL_STEPS, Study, examine
from jaxreg.results.model import Model, Printed
from jaxreg.results.model_text import INTERCEPT, linear_units
from jaxreg.runtime.checks import given
from jaxreg.runtime.errors import JaxregWarning, Spelling, printable, spelled
from jaxreg.runtime.text import counted, sentence, short
from jaxreg.selection.options import Options

_MOST_LISTED, _MOST_RANKED, _MOST_TOLD = 100, 12, 10
_LEADING, _MINOR = 3, 0.1  # of the largest effect
_DIGITS = 4


def render(
    X: Data, y: Column | None = None, *, title: str, spell: Spelling = str, **options: Unpack[Options]
) -> str:
    """The report on these data, as a page that needs no other file, script or connection.

    X, y and the options are those of `fit`, and `alpha`, `degree` and `l2` may be lists to choose from.
    Options that say how to step affect only the study of rates: the model reported is at the optimum.
    `spell` writes the options that the page names.
    """
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", JaxregWarning)  # the page says it all
        study = examine(X, y, given(options, Options))
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("jaxreg.report", "."), autoescape=True, undefined=jinja2.StrictUndefined,
        trim_blocks=True, lstrip_blocks=True,
        finalize=lambda text: text if isinstance(text, Markup) else breakable(text),
    )  # fmt: skip
    templates.filters |= {each.__name__: each for each in (short, amount, counted, in_full, sentence)}
    model, effects = study.model, study.effects
    printed, columns = model.printed(_DIGITS), model.encoding.features
    return templates.get_template("page.html").render(
        title=printable(str(title), 200),
        study=study,
        penalty=penalties(model.l2, model.l1),
        one_loss=share_a_loss(study.ranking),
        loss=loss_name(model.loss),
        binary=is_binary(model),
        columns=", ".join(shortened(columns[:8])) + f" and {len(columns) - 8:,} more" * (len(columns) > 8),
        findings=findings(study, spell),
        effects=[told(model, effect) for effect in effects[:_MOST_TOLD]],
        leading=len(largest(effects, _LEADING, _MINOR)),
        cautions=cautions(study, spell),
        images=images(study),
        coefficients=_coefficients(model, printed),
        printed=printed,
        baselines=[in_full(f"{name}={level}") for name, level in model.baselines.items()],
        degrees=_degrees(study),
        about_errors=spelled(model.about_errors, spell),
        units=linear_units(model),
        checked_terms=CHECKED_TERMS,
        trial_steps=TRIAL_STEPS,
    )


def _coefficients(model: Model, printed: Printed) -> list[tuple[str, float, float, float]]:
    """Name, value and interval (NaN if none holds), in the order of the picture, then the intercept."""
    bounds = np.full((len(model.coef), 2), np.nan) if model.stderr is None else model.coef_interval()
    order = np.argsort(-np.abs(model.scaled_coef), kind="stable")[:_MOST_LISTED]
    margin = np.nan
    if model.uncertainty is not None and model.intercept_stderr is not None:
        margin = model.uncertainty.quantile(0.95) * model.intercept_stderr
    last = (INTERCEPT, printed.intercept, model.intercept - margin, model.intercept + margin)
    return [*((model.features[j], printed.coef[j], bounds[j, 0], bounds[j, 1]) for j in order), last]


def _degrees(study: Study) -> list[tuple[int, float, float, float, float, bool]]:
    """Degree, penalties, both errors and whether it was chosen. Of a long sweep, an even spread."""
    runs, chosen = study.ranking, study.ranking.simplest_index
    spread = runs.rivals[np.linspace(0, len(runs.rivals) - 1, _MOST_RANKED).round().astype(int)]
    shown = np.union1d(spread, [chosen, runs.best_index])
    training, held_out = (
        runs.shown_as(loss[runs.replicas].mean(axis=1)) for loss in (runs.train_loss, runs.cv_loss)
    )
    return [(runs.degree[i], runs.l2[i], runs.l1[i], training[i], held_out[i], i == chosen) for i in shown]
