"""House prices in Portland, by descent and by the normal equation."""

import jaxreg
from experiments.course import PORTLAND, Lab
from jaxreg import plots

NEW_HOUSE = [[1650, 3]]


with Lab("portland", PORTLAND) as lab:
    X, y = lab.load()
    runs = jaxreg.sweep(X, y, **lab.settings(alpha=[0.003, 0.01, 0.03, 0.1, 0.3], steps=400))
    descent, exact = runs[2], jaxreg.fit(X, y)
    Z = descent.transform(X[:5])
    lab.published("first z-scored sizes", Z[:, 0], "0.13 -0.51 0.51 -0.74 1.27")
    lab.published("first z-scored bedrooms", Z[:, 1], "-0.23 -0.23 -0.23 -1.55 1.10")
    lab.published("descent at 0.03: b", descent.scaled_intercept, "340410.91897274")
    lab.published("descent at 0.03: w", descent.scaled_coef, "109162.68848142 -6293.24735132")
    lab.published("descent: 1650 sq ft, 3 bedrooms", descent.predict(NEW_HOUSE), "293142.43")
    lab.published("normal equation: b", exact.intercept, "89597.9095428")
    lab.published("normal equation: w", exact.coef, "139.21067402 -8738.01911233")
    lab.published("normal equation: the same house", exact.predict(NEW_HOUSE), "293081.46")
    lab.record("runs", runs)

    figure, (curves, ends) = plots.panels(2)
    plots.learning_curves(runs, curves)
    plots.cost_by_rate(runs, ends)
    lab.picture("rates", figure)
