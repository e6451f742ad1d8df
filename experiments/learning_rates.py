"""Three learning rates on unscaled houses: one diverges, one oscillates, one creeps."""

import numpy as np

import jaxreg
from experiments.course import HOUSE_COLUMNS, HOUSES, Lab
from jaxreg import plots

# For each rate: the course's cost at iterations 0, 1 and 9 and final weight of size, and jaxreg's verdict.
OUTCOMES = {
    9.9e-7: ("9.55884e4 1.28213e5 1.37435e6", "-0.87", "diverged"),
    9e-7: ("6.64616e4 6.18990e4 3.52385e4", "0.0774", "oscillating"),
    1e-7: ("4.42313e4 2.76461e4 2.08734e3", "0.231", "slow"),
}
COURSE_LIMIT = 9.16403e-7


def iteration_table(model: jaxreg.Model) -> str:
    """As the lab prints it: the cost and parameters after each update, and the gradient before it."""
    assert model.path is not None and model.gradients is not None
    names = [*(f"w{j}" for j in range(len(model.coef))), "b"]
    lines = ["  iter        cost" + "".join(f"{name:>9}" for name in [*names, *(f"dJ/d{n}" for n in names)])]
    values = np.hstack([np.roll(model.path, -1, axis=1), np.roll(model.gradients, -1, axis=1)])
    for step, (cost, row) in enumerate(zip(model.history, values, strict=True)):
        lines.append(f"{step:6} {cost:.5e}" + "".join(f"{value:9.1e}" for value in row))
    return "\n".join(lines)


with Lab("learning_rates", HOUSES) as lab:
    X, y = lab.load()
    facts = jaxreg.diagnose(X, y, scale="none", names=HOUSE_COLUMNS)
    assert facts.alpha_max is not None
    print(f"  {facts.advice}")
    lab.expected("stability limit", facts.alpha_max, "9.16403e-7")
    lab.expected("condition number", facts.condition, "5.86e7")

    # A stand-in has a limit of its own, so its rates keep their places around that.
    rates = np.array(list(OUTCOMES)) * (facts.alpha_max / COURSE_LIMIT if lab.synthetic else 1)
    runs = jaxreg.sweep(
        X, y, names=HOUSE_COLUMNS, record=True, **lab.settings(alpha=rates, steps=10, scale="none")
    )
    assert runs.gradients is not None
    lab.published("first gradient: db, dw", runs.gradients[0, 0], "-3.6e2 -5.5e5 -1.0e3 -5.2e2 -1.2e4")

    figure, axes = plots.panels(6, size=(5, 3.6))
    for run, (costs, weight, verdict) in enumerate(OUTCOMES.values()):
        model, curve, parabola = runs[run], axes[2 * run], axes[2 * run + 1]
        print(f"\n  alpha = {model.alpha:.3g}\n{iteration_table(model)}")
        lab.published(f"cost at 0, 1, 9 (alpha {model.alpha:.2g})", model.history[[0, 1, 9]], costs)
        lab.published(f"final w0 (alpha {model.alpha:.2g})", model.coef[0], weight)
        lab.expected(f"verdict (alpha {model.alpha:.2g})", model.status, verdict)
        plots.learning_curves(runs, curve, run=run)
        plots.cost_parabola(model, X, y, parabola, term="size")
    lab.picture("steps", figure)

    figure, axes = plots.panels(4, size=(4.5, 3.2))
    for name, column, ax in zip(HOUSE_COLUMNS, X.T, axes, strict=True):
        plots.scatter(column, y, ax, names=(name, "price ($1000s)"))
    lab.picture("features", figure)
