"""A restaurant's profit from its city's population: the cost, its gradient, and descent."""

import jax

import jaxreg
from experiments.course import RESTAURANTS, Lab
from jaxreg import plots

POPULATION, PROFIT = "population (10,000s)", "profit ($10,000s)"


with Lab("restaurant", RESTAURANTS) as lab:
    X, y = lab.load()
    with jax.enable_x64(True):
        lab.published("J at w=2, b=1", jaxreg.cost([2.0], 1.0, X, y), "75.203")
        for start, published in (
            (0.0, "-65.32884974555672 -5.83913505154639"),
            (0.2, "-47.41610118114435 -4.007175051546391"),
        ):
            dw, db = jaxreg.gradient([start], start, X, y)
            lab.published(f"gradient at w=b={start}", [dw[0], db], published)

    # A sweep of one rate, because the lab stops short of the optimum and `fit` would warn of it.
    table = {POPULATION: X[:, 0], PROFIT: y}
    runs = jaxreg.sweep(table, **lab.settings(alpha=0.01, steps=1500, scale="none"))
    model = runs[0]
    lab.published("w, b", [*model.coef, model.intercept], "1.166362350335582 -3.63029143940436")
    lab.published(
        "cost every 150 steps", model.history[::150], "6.74 5.31 4.96 4.76 4.64 4.57 4.53 4.51 4.50 4.49"
    )
    lab.published("profit at 35,000 and 70,000", 10_000 * model.predict([3.5, 7.0]), "4519.77 45342.45")

    figure, (data, line, curve) = plots.panels(3, columns=3)
    plots.scatter(X, y, data, names=(POPULATION, PROFIT), title="Profit against population")
    plots.fit_curve(model, table, ax=line)
    plots.learning_curves(runs, curve)
    lab.picture("fit", figure)
