"""A model beside its data. X and y are as for `fit`; X may also be a `Sample`, which holds its own y."""

import textwrap

import numpy as np
from matplotlib.axes import Axes

from jaxreg.data.columns import Column
from jaxreg.objective.means import IDENTITY
from jaxreg.plots import style
from jaxreg.plots.labels import named, shortened
from jaxreg.plots.points import Rows, is_binary, numeric_inputs, observed, position, require_model
from jaxreg.results.model import Model
from jaxreg.results.model_text import baseline_text, linear_units
from jaxreg.runtime.checks import whole
from jaxreg.runtime.errors import InputError, Keyword, listing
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
    """A perfect fit lies on the diagonal. With a link or a quantile, the rows' local summaries should."""
    (actual, predicted), caption = observed(model, X, y)
    ax = style.styled(
        ax, f"Actual against predicted{caption}", _predicted(model), f"actual {named(model.outcome, 32)}"
    )
    style.dots(ax, predicted, actual)
    summed_up = model.mean != IDENTITY or model.quantile is not None
    if summed_up:
        _local_summaries(ax, predicted, actual, model)
    ends = [predicted.min(), predicted.max()]
    ax.plot(ends, ends, color=style.INK, lw=1, ls="--", label="as predicted" if summed_up else "perfect fit")
    style.legend(ax)
    return ax


def residuals(model: Model, X: Rows, y: Column | None = None, ax: Axes | None = None) -> Axes:
    """Errors against predictions. A bend asks for a higher degree, and a fan shows uneven noise."""
    (actual, predicted), caption = observed(model, X, y)
    ax = style.styled(ax, f"Residuals{caption}", _predicted(model), "actual − predicted")
    error = actual - predicted
    style.dots(ax, predicted, error)
    ax.axhline(0, color=style.INK, lw=1, ls="--", label="no error")
    _local_summaries(ax, predicted, error, model)
    style.legend(ax)
    return ax


def class_overlap(model: Model, X: Rows, y: Column | None = None, ax: Axes | None = None) -> Axes:
    """The predicted chances in each of two classes. The less they overlap, the better the model."""
    (actual, predicted), caption = observed(model, X, y)
    if not is_binary(model):
        raise InputError(
            "this picture needs a model of two classes, fitted with ", Keyword("loss", "logistic")
        )
    ax = style.styled(ax, f"Predictions by actual class{caption}", _predicted(model), "% of the class's rows")
    edges, words = np.linspace(0, min(1, 1.05 * predicted.max()) or 1, 21), model.classes or ("0", "1")
    for code, (word, colour) in enumerate(zip(shortened(words, 24), (style.BLUE, style.ORANGE), strict=True)):
        counts = np.histogram(predicted[actual == code], edges)[0]
        shares, label = 100 * counts / max(1, counts.sum()), f"actually {word} ({counts.sum():,})"
        ax.stairs(shares, edges, fill=True, facecolor=(colour, 0.45), edgecolor=colour, lw=1.2, label=label)
    style.legend(ax)
    return ax


def _predicted(model: Model) -> str:
    kind = "" if model.quantile is None else f"quantile {short(model.quantile)} of "
    return f"predicted {'chance of ' if is_binary(model) else kind}{named(model.outcome, 32)}"


def _local_summaries(ax: Axes, x: np.ndarray, y: np.ndarray, model: Model) -> None:
    """The statistic that the model's loss aims at, among rows with alike predictions."""
    if len(x) < 100:
        return
    order = np.argsort(x)
    groups = np.array_split(order, min(20, len(x) // 25))
    if is_binary(model):  # most rows may be near 0 or 1, and the middle is what needs checking
        cuts = np.searchsorted(x[order], np.linspace(x.min(), x.max(), 11)[1:-1])
        groups = [group for group in np.split(order, cuts) if len(group) >= 10]
    level = 0.5 if model.delta else model.quantile
    typical = [y[group].mean() if level is None else np.quantile(y[group], level) for group in groups]
    label = "mean" if level is None else "median" if level == 0.5 else f"quantile {short(level)}"
    middles = [np.median(x[group]) for group in groups]
    ax.plot(middles, typical, "D", color=style.RED, mec="white", ms=6, label=f"local {label}")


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
