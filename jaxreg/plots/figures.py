"""Whole figures, with the panels that suit a result. `sample` is called only if a panel needs rows."""

import math
from collections.abc import Callable
from functools import partial

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from jaxreg.plots.canvas import PANEL, panels
from jaxreg.plots.curves import learning_curves
from jaxreg.plots.fits import class_overlap, coefficients, fit_curve, predicted_against_actual, residuals
from jaxreg.plots.grids import cost_by_rate, final_costs, rate_degree_map, validation_curve
from jaxreg.plots.paths import lasso_path, quantile_curves
from jaxreg.plots.points import is_binary, numeric_inputs
from jaxreg.plots.runs import OF_THE_METHOD, best_run, has_curves
from jaxreg.results.comparison import Comparison
from jaxreg.results.model import Model
from jaxreg.results.sweep import RANKED, Sweep
from jaxreg.sampling import Sample

type Picture = Callable[..., Axes]


def sweep_figure(runs: Comparison, sample: Callable[[], Sample] | None = None) -> Figure:
    """Learning curves and verdicts if rates vary; errors and the best fit if degrees or penalties do."""
    best, settings = best_run(runs), runs.varied()
    pictures: list[Picture] = []
    if has_curves(runs):
        # Optimizers part ways near the optimum, where the plain cost looks flat for all of them.
        close = {"solver", "batch_size", "seed"}
        by_method = close & set(settings) and set(settings) <= {*close, "alpha"}
        optimum = runs.optimum(best or 0) if by_method else math.nan
        pictures.append(partial(learning_curves, runs, optimum=None if math.isnan(optimum) else optimum))
    if "alpha" in settings and "degree" in settings and isinstance(runs, Sweep):
        pictures.append(partial(rate_degree_map, runs))
    elif "alpha" in settings:
        pictures.append(partial(cost_by_rate, runs))
    elif has_curves(runs) and {*OF_THE_METHOD, "seed"} & set(settings):
        pictures.append(partial(final_costs, runs))
    if not isinstance(runs, Sweep):
        return _drawn(pictures)
    compared = [name for name in RANKED if name in settings and len(runs.winners)]
    if "l1" in compared:
        pictures.append(partial(lasso_path, runs))
    pictures += [partial(validation_curve, runs, against=name) for name in compared]
    if "quantile" in settings and len(runs.winners):
        pictures.append(partial(quantile_curves, runs))
    if sample and best is not None and (compared or not pictures):
        pictures.append(partial(over_data(runs.best), runs.best, sample()))
    return _drawn(pictures or [partial(validation_curve, runs)])


def fit_figure(model: Model, sample: Callable[[], Sample]) -> Figure:
    """The fit over the data, its residuals, the coefficients of several columns, and any learning curve."""
    rows = sample()
    pictures: list[Picture] = [
        partial(picture, model, rows) for picture in (over_data(model), errors_of(model))
    ]
    if len(model.encoding.names) > 1:
        pictures.append(partial(coefficients, model))
    if has_curves(model):
        pictures.append(partial(learning_curves, model))
    return _drawn(pictures, tall=len(model.encoding.names) > 1 and len(model.features) > 24)


def over_data(model: Model) -> Picture:
    """A sample holds features only, so a curve needs the model's one input to be among them."""
    inputs = model.encoding.inputs
    curved = (
        len(inputs) == len(numeric_inputs(model)) == 1
        and inputs[0] in model.encoding.names
        and not model.encoding.offset
    )
    return fit_curve if curved else predicted_against_actual


def errors_of(model: Model) -> Picture:
    """The residuals of two classes are two straight lines, whatever the fit."""
    return class_overlap if is_binary(model) else residuals


def _drawn(pictures: list[Picture], tall: bool = False) -> Figure:
    columns = 2 if len(pictures) in (2, 4) else 3
    figure, axes = panels(len(pictures), columns, (PANEL[0], 6.0 if tall else 4.8))
    for picture, ax in zip(pictures, axes, strict=True):
        picture(ax=ax)
    return figure
