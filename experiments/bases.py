"""The cosine again: the same polynomial in plain powers and in the orthogonal basis."""

import numpy as np

import jaxreg
from jaxreg import plots
from jaxreg.experiment import Experiment

x = np.arange(20.0)
y = np.cos(x / 2)

with Experiment("bases") as lab:
    figure, axes = plots.panels(4)
    rmse = {}
    for basis, fitted, curve in zip(("power", "orthogonal"), axes[:2], axes[2:], strict=True):
        runs = jaxreg.sweep(
            x, y, names=["x"], basis=basis, **lab.settings(degree=13, alpha=0.1, steps=10_000)
        )
        rmse[basis] = runs[0].rmse
        lab.record(f"{basis}: condition number", runs.diagnosis.condition)
        plots.fit_curve(runs[0], x, y, fitted).set_title(f'basis="{basis}", after 10,000 steps')
        plots.learning_curves(runs, curve)
    axes[2].sharey(axes[3])
    lab.picture("cosine", figure)

    lab.record("power: RMSE", rmse["power"])
    lab.record("orthogonal: RMSE", rmse["orthogonal"], "9.83e-8")
    lab.claim(
        "in as many steps, the orthogonal basis gets 100,000 times closer",
        rmse["power"] > 1e5 * rmse["orthogonal"],
    )
