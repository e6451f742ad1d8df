"""The pictures of a report, as images that its page can hold."""

import base64
import io
import textwrap
from functools import partial
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes

from jaxreg import plots
from jaxreg.plots import style
from jaxreg.plots.figures import Picture, errors_of, over_data
from jaxreg.plots.labels import named
from jaxreg.plots.points import scaled_terms
from jaxreg.report.effects import Effect, largest
from jaxreg.report.findings import in_units, subject_of
from jaxreg.report.study import Study
from jaxreg.results.model import Model
from jaxreg.results.sweep import RANKED

# Small enough to read on a phone, and for two rows of them to leave no large gap on paper.
_WIDTH, _HEIGHT, _DPI = 4.8, 4.0, 160
_MOST_EFFECTS, _MOST_ROWS = 4, 12


class Image(NamedTuple):
    source: str
    description: str
    width: int
    height: int


def images(study: Study) -> dict[str, list[Image]]:
    """By section."""
    model, sample, ranking = study.model, study.sample, study.ranking
    compared = [name for name in RANKED if name in ranking.varied()]
    curves: list[Picture] = [partial(plots.validation_curve, ranking, against=name) for name in compared]
    # Straight lines would say no more than the coefficients, and one column's curve is the fit itself.
    curved = model.degree > 1 and len(model.encoding.features) > 1
    pictures: dict[str, list[Picture]] = {
        "fit": [partial(picture, model, sample) for picture in (over_data(model), errors_of(model))],
        "effects": [
            partial(_effect, model, effect) for effect in largest(study.effects, _MOST_EFFECTS * curved, 0.03)
        ],
        "degree": [*curves, partial(plots.lasso_path, ranking)] if "l1" in compared else curves,
        "coefficients": [partial(plots.coefficients, model, most=_MOST_ROWS)],
        "rate": [partial(picture, study.rates) for picture in (plots.learning_curves, plots.cost_by_rate)],
        "scaling": _valleys(study),
    }
    return {section: list(map(_image, drawn)) for section, drawn in pictures.items()}


def _valleys(study: Study) -> list[Picture]:
    """The term that spreads most, beside the weightiest that spreads less, or else the intercept."""
    descents = [runs[0] for runs in (study.unscaled, study.scaled) if runs]
    terms = scaled_terms(descents[0], study.sample)[0]
    spread = np.where(np.ptp(terms, axis=0) > 0, terms.std(axis=0), 0)
    order = np.argsort(-spread, kind="stable")[: np.count_nonzero(spread)].tolist()
    if len(order) + bool(study.model.intercept) < 2:
        return []
    narrow = [term for term in order if 10 * spread[term] < spread[order[0]]] or order[
        max(1, len(order) // 2) :
    ]
    pair = order[0], max(narrow, key=lambda term: abs(study.model.scaled_coef[term]), default=len(spread))
    return [partial(plots.cost_contours, descent, study.sample, terms=pair) for descent in descents]


def _effect(model: Model, effect: Effect, ax: Axes) -> Axes:
    names = model.encoding.features
    column, unit = named(effect.column, 32, names), in_units(model, 0)[1].strip()
    measure = "\n".join(
        textwrap.wrap(f"change in {named(subject_of(model), 48, names)}{f' ({unit})' * bool(unit)}", 36)
    )
    groups = zip(effect.apart or [effect.overall], (style.RED, style.BLUE)[not effect.apart :], strict=True)
    if effect.step is not None:
        style.styled(ax, f"Effect of {column}", column, measure)
        for group, colour in groups:
            curve = in_units(model, group.curve)[0]
            ax.plot(effect.values, curve, color=colour, lw=2, label=named(group.where, 48, names))
    else:
        style.styled(ax, f"Effect of {column}", measure, "")
        sizes = np.append(np.inf, np.nan_to_num(np.abs(effect.overall.curve[1:]), nan=-1))
        shown = np.sort(np.argsort(-sizes)[:_MOST_ROWS])
        for place, (group, colour) in enumerate(groups):
            height = 0.7 / max(1, len(effect.apart))
            rows = np.arange(len(shown)) - 0.35 + height * (place + 0.5)
            ax.barh(
                rows,
                in_units(model, group.curve[shown])[0],
                height,
                color=colour,
                label=named(group.where, 48, names),
            )
        ax.axvline(0, color=style.INK, lw=1)
        style.name_rows(
            ax, [str(effect.values[level]) + " (baseline)" * (level == 0) for level in shown.tolist()]
        )
    if effect.apart:
        style.legend(ax)
    return ax


def _image(picture: Picture) -> Image:
    figure, (ax,) = plots.panels(1, size=(_WIDTH, _HEIGHT))
    picture(ax=ax)
    if ax.yaxis_inverted() and not ax.containers:  # a row for each term
        figure.set_figheight(1.13 + 0.17 * ax.get_xlabel().count("\n") + 0.28 * len(ax.get_yticks()))
    elif (legend := ax.get_legend()) and (entries := len(legend.get_texts())) > 6:
        figure.set_figheight(_HEIGHT + 0.07 * (entries - 4))
    stream = io.BytesIO()
    if style.lacks_a_font(ax):  # as text, which the reader's browser has fonts for
        with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "jaxreg"}):
            figure.savefig(stream, format="svg", dpi=_DPI, metadata={"Date": None, "Creator": None})
        kind = "svg+xml"
    else:
        figure.savefig(stream, format=(kind := "png"), dpi=_DPI, metadata={"Software": None})
    width, height = (round(inches * _DPI) for inches in figure.get_size_inches())
    labels = " against ".join(filter(None, (ax.get_ylabel(), ax.get_xlabel())))
    source = f"data:image/{kind};base64,{base64.b64encode(stream.getvalue()).decode()}"
    return Image(source, " ".join(f"{ax.get_title()}: {labels}".split()), width, height)
