"""Lays a study out as one HTML page, with its pictures inside it."""

import base64
import io
import warnings
from functools import partial
from typing import NamedTuple, Unpack

import jinja2
import numpy as np

from jaxreg import plots
from jaxreg.data.columns import Column, Data
from jaxreg.plots.figures import Picture, over_data
from jaxreg.report.cautions import cautions
from jaxreg.report.findings import amount, findings
from jaxreg.report.study import CHECKED_COLUMNS, Study, examine
from jaxreg.results.model import Model, Printed
from jaxreg.results.model_text import INTERCEPT, baseline_text, linear_units
from jaxreg.results.sweep import RANKED
from jaxreg.runtime.checks import given
from jaxreg.runtime.errors import JaxregWarning, Spelling, listing, printable, spelled
from jaxreg.runtime.text import counted, sentence, short
from jaxreg.selection.options import Options

_WIDTH, _HEIGHT, _DPI = 5.2, 4.2, 150
_MOST_LISTED, _MOST_RANKED = 100, 15
_DIGITS = 4


class Image(NamedTuple):
    data: str
    description: str
    width: int
    height: int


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
    )  # fmt: skip
    templates.filters |= {
        "short": short,
        "amount": amount,
        "counted": counted,
        "printable": printable,
        "sentence": sentence,
    }
    printed = study.explained.printed(_DIGITS)
    return templates.get_template("page.html").render(
        title=printable(str(title), 200),
        study=study,
        columns=listing(study.model.encoding.features, most=16),
        findings=findings(study, spell),
        cautions=cautions(study, spell),
        images={section: list(map(_image, pictures)) for section, pictures in _pictures(study).items()},
        coefficients=_coefficients(study.explained, printed),
        printed=printed,
        baselines=baseline_text(study.explained.baselines),
        degrees=_degrees(study),
        about_errors=spelled(study.explained.about_errors, spell),
        units=linear_units(study.explained),
        checked_columns=CHECKED_COLUMNS,
    )


def _pictures(study: Study) -> dict[str, list[Picture]]:
    model, sample, ranking = study.model, study.sample, study.ranking
    compared = [name for name in RANKED if name in ranking.varied()]
    curves: list[Picture] = [partial(plots.validation_curve, ranking, against=name) for name in compared]
    return {
        "fit": [partial(picture, model, sample) for picture in (over_data(model), plots.residuals)],
        "degree": [*curves, partial(plots.lasso_path, ranking)] if "l1" in compared else curves,
        "rate": [partial(picture, study.rates) for picture in (plots.learning_curves, plots.cost_by_rate)],
        "scaling": [_valley(study, descent) for descent in study.valleys],
        "coefficients": [partial(plots.coefficients, study.explained)],
    }


def _valley(study: Study, descent: Model) -> Picture:
    sample = study.sample
    X = sample.X[:, [sample.encoding.names.index(name) for name in descent.features]]
    return partial(plots.cost_contours, descent, X, sample.y, terms=(0, 1), weights=sample.weights)


def _image(picture: Picture) -> Image:
    figure, (ax,) = plots.panels(1, size=(_WIDTH, _HEIGHT))
    picture(ax=ax)
    if ax.yaxis_inverted():  # a row for each name
        figure.set_figheight(1.13 + 0.17 * ax.get_xlabel().count("\n") + 0.24 * len(ax.get_yticks()))
    stream = io.BytesIO()
    figure.savefig(stream, format="png", dpi=_DPI, metadata={"Software": None})
    width, height = (round(inches * _DPI) for inches in figure.get_size_inches())
    description = f"{ax.get_title()}: {ax.get_ylabel()} against {ax.get_xlabel()}"
    return Image(base64.b64encode(stream.getvalue()).decode(), description, width, height)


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
    """Degree, penalties, both errors and whether it was chosen. Of a long sweep, only the best."""
    runs, chosen = study.ranking, study.ranking.simplest_index
    shown = np.union1d(
        runs.rivals[np.argsort(runs.cv_loss[runs.rivals], kind="stable")[:_MOST_RANKED]], [chosen]
    )
    training, held_out = runs.shown_as(runs.train_loss), runs.shown_as(runs.cv_loss)
    return [(runs.degree[i], runs.l2[i], runs.l1[i], training[i], held_out[i], i == chosen) for i in shown]
