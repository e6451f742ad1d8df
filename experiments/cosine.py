"""Thirteen plain powers and a million steps, to fit cos(x/2)."""

import numpy as np

import jaxreg
from jaxreg import plots
from jaxreg.experiment import Experiment

x = np.arange(20.0)
y = np.cos(x / 2)


with Experiment("cosine") as lab:
    runs = jaxreg.sweep(
        x, y, names=["x"], **lab.settings(degree=13, basis="power", alpha=0.1, steps=1_000_000)
    )
    model = runs[0]
    lab.record("J, RMSE", [model.cost, model.rmse], "0.00280569 0.0749")
    lab.record("optimum's RMSE", jaxreg.fit(x, y, degree=13).rmse, "9.83e-8")
    lab.claim("after a million steps it is still descending", model.history[-1] < model.history[-2])

    figure, (fitted, curve) = plots.panels(2)
    plots.fit_curve(model, x, y, fitted)
    plots.learning_curves(runs, curve)
    lab.picture("fit", figure)
