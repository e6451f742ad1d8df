"""A model beside its data. X and y are as for `fit`; X may also be a `Sample`, which holds its own y."""

import textwrap

import numpy as np
from matplotlib.axes import Axes

from jaxreg.data.columns import Column
from jaxreg.objective.means import IDENTITY
from jaxreg.plots import style
from jaxreg.plots.labels import named, shortened
from jaxreg.plots.points import Rows, numeric_inputs, observed, position, require_model
from jaxreg.results.model import Model
from jaxreg.results.model_text import baseline_text, linear_units
from jaxreg.runtime.checks import whole
from jaxreg.runtime.errors import InputError, listing
from jaxreg.runtime.text import short

MOST_TERMS = 40
_LABEL_WIDTH = 36


def fit_curve(model: Model, X: Rows, y: Column | None = None, ax: Axes | None = None) -> Axes:
    """The fitted line or polynomial over the data, for a model of one column, with its prediction band."""
    numeric, inputs = numeric_inputs(model), model.encoding.inputs
    if len(inputs) != 1 or not numeric:
        raise InputError(
            f"a curve needs a model of one numeric column, not {listing(inputs)}; draw predictions"
        )
    (actual, _, x), caption = observed(model, X, y, inputs[0])
    title = f"Fit of degree {model.degree}" if model.degree > 1 else "Fit"
    ax = style.styled(ax, title + caption, *shortened([inputs[0], model.outcome]))
    style.dots(ax, x, actual, label="data")
    grid = model.encoding.encode_array((across := np.linspace(x.min(), x.max(), 400))[:, None])
    with np.errstate(all="ignore"):  # a derived column may be undefined between the rows
        linear = model.linear_at(grid)
        label = "fit" if model.quantile is None else f"quantile {short(model.quantile)}"
        ax.plot(across, model.mean_at(linear), color=style.RED, lw=2, label=label)
        if model.uncertainty is not None:
            kind = "confidence" if model.uncertainty.noise is None else "prediction"
            (low, high), label = model.bounds(grid, linear, 0.95, kind), f"95% {kind} interval"
            ax.fill_between(across, low, high, color=style.ORANGE, alpha=0.2, lw=0, label=label)
    if room := np.ptp(actual):  # a high degree can swing far away between the rows
        ax.set_ylim(*np.clip(ax.get_ylim(), actual.min() - room / 2, actual.max() + room / 2))
    style.legend(ax)
    return ax


def predictions(
    model: Model, X: Rows, y: Column | None = None, ax: Axes | None = None, *, feature: int | str = 0
) -> Axes:
    """Predictions over targets, against one of the model's numeric input columns."""
    names = numeric_inputs(model)
    name = names[position("feature", feature, names)]
    (actual, predicted, x), caption = observed(model, X, y, name)
    ax = style.styled(ax, f"Predictions{caption}", *shortened([name, model.outcome]))
    style.dots(ax, x, actual, label="actual")
    style.dots(ax, x, predicted, style.ORANGE, "predicted", marker="x")
    style.legend(ax)
    return ax


def predicted_against_actual(model: Model, X: Rows, y: Column | None = None, ax: Axes | None = None) -> Axes:
    """A perfect fit lies on the diagonal."""
    (actual, predicted), caption = observed(model, X, y)
    target = named(model.outcome)
    ax = style.styled(ax, f"Actual against predicted{caption}", f"predicted {target}", f"actual {target}")
    style.dots(ax, predicted, actual)
    if model.mean != IDENTITY:  # classes and small counts show nothing one row at a time
        _local_means(ax, predicted, actual, model.quantile)
    ends = [predicted.min(), predicted.max()]
    ax.plot(ends, ends, color=style.INK, lw=1, ls="--", label="perfect fit")
    style.legend(ax)
    return ax


def residuals(model: Model, X: Rows, y: Column | None = None, ax: Axes | None = None) -> Axes:
    """Errors against predictions. A bend asks for a higher degree, and a fan shows uneven noise."""
    (actual, predicted), caption = observed(model, X, y)
    target = named(model.outcome)
    ax = style.styled(ax, f"Residuals{caption}", f"predicted {target}", "actual − predicted")
    error = actual - predicted
    style.dots(ax, predicted, error)
    ax.axhline(0, color=style.INK, lw=1, ls="--", label="no error")
    _local_means(ax, predicted, error, model.quantile)
    style.legend(ax)
    return ax


def _local_means(ax: Axes, x: np.ndarray, y: np.ndarray, quantile: float | None) -> None:
    if len(x) >= 100:
        groups = np.array_split(np.argsort(x), min(20, len(x) // 25))
        typical = [
            y[group].mean() if quantile is None else np.quantile(y[group], quantile) for group in groups
        ]
        label = "local mean" if quantile is None else f"local quantile {short(quantile)}"
        ax.plot(
            [np.median(x[group]) for group in groups],
            typical,
            "D",
            color=style.RED,
            mec="white",
            ms=6,
            label=label,
        )


def coefficients(model: Model, ax: Axes | None = None, *, most: int = MOST_TERMS) -> Axes:
    """The largest scaled coefficients, with 95% intervals if they hold."""
    require_model(model)
    effect, target = model.scaled_coef, linear_units(model)
    shown = np.argsort(-np.abs(effect), kind="stable")[: whole("most", most, 1, 1000)]
    plain = model.degree == 1 or model.basis == "power"
    with_intervals = plain and model.stderr is not None
    title = f"Largest {len(shown)} of {len(effect):,}" if len(shown) < len(effect) else "Coefficients"
    unit = {"zscore": "standard deviation", "none": "unit"}.get(model.scale, "scaled unit")
    names = [model.features[term] for term in shown]
    baselines = {c: level for c, level in model.baselines.items() if any(f"{c}=" in name for name in names)}
    label = [f"change in {target}", f"per {unit}", *textwrap.wrap(baseline_text(baselines), _LABEL_WIDTH)]
    ax = style.styled(
        ax, title + ", 95% intervals" * with_intervals, "\n".join(label),
        "term" if plain else "orthogonal term, by its highest power",
    )  # fmt: skip
    rows = np.arange(len(shown))
    ax.axvline(0, color=style.INK, lw=1, ls="--")
    if with_intervals:
        low, high = (model.coef_interval() * model.divisor[:, None])[shown].T
        ax.hlines(rows, low, high, color=style.BLUE, lw=1.8)
    ax.plot(effect[shown], rows, "o", color=style.BLUE, ms=5)
    style.name_rows(ax, names)
    return ax
