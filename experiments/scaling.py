"""Scaling the houses: three scalers, rounder contours, and a rate 100,000 times larger."""

import numpy as np

import jaxreg
from experiments.course import HOUSE_COLUMNS, HOUSES, Lab
from jaxreg import plots
from jaxreg.runtime.text import not_above

NEW_HOUSE = [[1200, 3, 1, 40]]


with Lab("scaling", HOUSES) as lab:
    X, y = lab.load()
    houses = {**dict(zip(HOUSE_COLUMNS, X.T, strict=True)), "price ($1000s)": y}
    model = jaxreg.sweep(houses, **lab.settings(alpha=0.1, steps=1000))[0]
    Z, facts = model.transform(X), jaxreg.diagnose(houses)
    lab.published("means", model.shift, "1.42e3 2.72 1.38 38.4")
    lab.published("standard deviations", model.divisor, "411.62 0.65 0.49 25.78")
    lab.published("ranges, raw", np.ptp(X, axis=0), "2.41e3 4 1 95")
    lab.published("ranges, z-scored", np.ptp(Z, axis=0), "5.85 6.14 2.06 3.69")
    lab.published("cost at 0, 100, 200, 300", model.history[:301:100], "5.76170e4 221.086 219.209 219.207")
    lab.published("w, b", [*model.scaled_coef, model.scaled_intercept], "110.56 -21.27 -32.71 -37.97 363.16")
    lab.published("a new house, scaled", model.transform(NEW_HOUSE), "-0.53 0.43 -0.79 0.06")
    lab.published("its price", 1000 * model.predict(NEW_HOUSE), "318709")
    assert facts.alpha_max is not None  # squared loss always has one
    lab.expected("limit, condition", [facts.alpha_max, facts.condition], "0.950422 6.29")

    figure, axes = plots.panels(3, columns=3, size=(4.4, 3.6))
    for (title, values), ax in zip(
        {"Raw": X, "Centred": X - model.shift, "Z-scored": Z}.items(), axes, strict=True
    ):
        plots.scatter(values[:, 0], values[:, 3], ax, names=("size", "age"), title=title, equal=True)
    lab.picture("size-and-age", figure)

    figure, axes = plots.panels(3, columns=3, size=(4.4, 3))
    for scale, ax in zip(("max", "mean", "zscore"), axes, strict=True):
        scaled = jaxreg.fit(houses, scale=scale).transform(X)
        plots.feature_ranges(scaled, ax, names=HOUSE_COLUMNS, title=f'scale="{scale}"')
        lab.record(f"condition number, {scale}", jaxreg.diagnose(houses, scale=scale).condition)
    lab.picture("scalers", figure)

    figure, axes = plots.panels(4, size=(4.5, 3.6))
    for name, ax in zip(HOUSE_COLUMNS, axes, strict=True):
        plots.predictions(model, houses, ax=ax, feature=name)
    lab.picture("predictions", figure)

    figure, axes = plots.panels(2, size=(5.5, 6.4))
    for scale, ax in zip(("none", "zscore"), axes, strict=True):
        limit = jaxreg.diagnose(houses, scale=scale).alpha_max
        assert limit is not None
        descent = jaxreg.sweep(houses, scale=scale, alpha=0.8 * limit, steps=100, record=True)[0]
        lab.record(f"contours, {scale}: rate and limit", [descent.alpha, limit])
        plots.cost_contours(descent, houses, ax=ax, terms=("size", "age"))
        ax.set_title(f"{ax.get_title()}: the limit is α {not_above(limit)}")
    lab.picture("contours", figure)
