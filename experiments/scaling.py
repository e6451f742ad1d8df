"""Scaling the houses: three scalers, rounder contours, and a rate 100,000 times larger."""

import numpy as np

import jaxreg
from experiments.course import HOUSE_COLUMNS, HOUSES
from experiments.lab import Lab
from jaxreg import plots

NEW_HOUSE = [[1200, 3, 1, 40]]


def run(lab: Lab) -> None:
    X, y = lab.load(HOUSES)
    houses = {**dict(zip(HOUSE_COLUMNS, X.T, strict=True)), "price ($1000s)": y}
    model = jaxreg.sweep(houses, alpha=0.1, steps=1000)[0]
    Z, facts = model.transform(X), jaxreg.diagnose(houses)
    lab.compare("means", model.shift, "1.42e3 2.72 1.38 38.4")
    lab.compare("standard deviations", model.divisor, "411.62 0.65 0.49 25.78")
    lab.compare("ranges, raw", np.ptp(X, axis=0), "2.41e3 4 1 95")
    lab.compare("ranges, z-scored", np.ptp(Z, axis=0), "5.85 6.14 2.06 3.69")
    lab.compare("cost at 0, 100, 200, 300", model.history[:301:100], "5.76170e4 221.086 219.209 219.207")
    lab.compare("w, b", [*model.scaled_coef, model.scaled_intercept], "110.56 -21.27 -32.71 -37.97 363.16")
    lab.compare("a new house, scaled", model.transform(NEW_HOUSE), "-0.53 0.43 -0.79 0.06")
    lab.compare("its price", 1000 * model.predict(NEW_HOUSE), "318709")
    assert facts.alpha_max is not None  # squared loss always has one
    lab.compare("limit, condition (not in the course)", [facts.alpha_max, facts.condition], "0.950422 6.29")

    figure, axes = plots.panels(3, columns=3, size=(4.4, 3.6))
    for (title, values), ax in zip(
        {"Raw": X, "Centred": X - model.shift, "Z-scored": Z}.items(), axes, strict=True
    ):
        plots.scatter(values[:, 0], values[:, 3], ax, names=("size", "age"), title=title, equal=True)
    lab.save("size-and-age", figure)

    figure, axes = plots.panels(3, columns=3, size=(4.4, 3))
    for scale, ax in zip(("max", "mean", "zscore"), axes, strict=True):
        scaled = jaxreg.fit(houses, scale=scale).transform(X)
        plots.feature_ranges(scaled, ax, names=HOUSE_COLUMNS, title=f'scale="{scale}"')
        lab.note(f"condition number, {scale}", jaxreg.diagnose(houses, scale=scale).condition)
    lab.save("scalers", figure)

    figure, axes = plots.panels(4, size=(4.5, 3.6))
    for name, ax in zip(HOUSE_COLUMNS, axes, strict=True):
        plots.predictions(model, houses, ax=ax, feature=name)
    lab.save("predictions", figure)

    figure, axes = plots.panels(2, size=(5.5, 5))
    for scale, ax in zip(("none", "zscore"), axes, strict=True):
        runs = jaxreg.sweep(
            houses, features=["size", "age"], scale=scale, alpha="auto", steps=100, record=True
        )
        plots.cost_contours(runs[0], houses, ax=ax)
    lab.save("contours", figure)
