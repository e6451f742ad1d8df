"""Pictures of sweeps and fits. Each draws on `ax`, by default a new pyplot figure, and returns the axes."""

from jaxreg.plots.canvas import image_format, panels, save
from jaxreg.plots.columns import feature_ranges, scatter
from jaxreg.plots.curves import learning_curves
from jaxreg.plots.figures import fit_figure, sweep_figure
from jaxreg.plots.fits import (
    class_overlap,
    coefficients,
    fit_curve,
    predicted_against_actual,
    predictions,
    residuals,
)
from jaxreg.plots.grids import cost_by_rate, final_costs, rate_degree_map, validation_curve
from jaxreg.plots.landscape import cost_contours, cost_parabola
from jaxreg.plots.paths import lasso_path, quantile_curves

__all__ = [
    "class_overlap",
    "coefficients",
    "cost_by_rate",
    "cost_contours",
    "cost_parabola",
    "feature_ranges",
    "final_costs",
    "fit_curve",
    "fit_figure",
    "image_format",
    "lasso_path",
    "learning_curves",
    "panels",
    "predicted_against_actual",
    "predictions",
    "quantile_curves",
    "rate_degree_map",
    "residuals",
    "save",
    "scatter",
    "sweep_figure",
    "validation_curve",
]
