"""Mistakes that students make in a hand-written gradient, planted and caught."""

import textwrap
from collections.abc import Callable
from functools import partial

import numpy as np
from matplotlib.colors import ListedColormap

import jaxreg
from experiments.course import HOUSE_COLUMNS, HOUSES, STAND_IN_SEED, stand_in
from jaxreg import plots
from jaxreg.experiment import Experiment
from jaxreg.plots import style

Parameters = tuple[np.ndarray, float]
Bug = Callable[[np.ndarray, float, int], Parameters]

# Each takes the right (dw, db) and the row count, and returns what the slip would have given.
BUGS: dict[str, Bug] = {
    "no bug": lambda dw, db, m: (dw, db),
    "y - prediction for prediction - y": lambda dw, db, m: (-dw, -db),
    "no division by m": lambda dw, db, m: (m * dw, m * db),
    "the cost's 1/2 forgotten": lambda dw, db, m: (2 * dw, 2 * db),
    "db never summed": lambda dw, db, m: (dw, 0 * db),
    "bedrooms and floors swapped": lambda dw, db, m: (dw[[0, 2, 1, 3]], db),
    "the loop stops a column early": lambda dw, db, m: (dw * [1, 1, 1, 0], db),
    "division by m - 1": lambda dw, db, m: (dw * m / (m - 1), db * m / (m - 1)),
}


def cost(parameters: Parameters, X: np.ndarray, y: np.ndarray) -> object:
    return jaxreg.cost(*parameters, X, y)


def gradient(bug: Bug, parameters: Parameters, X: np.ndarray, y: np.ndarray) -> Parameters:
    w, b = parameters
    error = X @ w + b - y
    return bug(error @ X / len(y), error.mean(), len(y))


with Experiment("gradient_bugs") as lab:
    lab.settings(seed=STAND_IN_SEED)
    table, names = stand_in(HOUSES), [*HOUSE_COLUMNS, "b"]
    X, y = table[:, :-1], table[:, -1]
    # The hardest place to look: at the optimum, the right gradient and most wrong ones are zero.
    optimum = jaxreg.fit(X, y)
    figure, (ax,) = plots.panels(1, size=(11.5, 5))
    title = "check_gradient finds each planted bug, says where it is, and names the slip"
    style.styled(ax, title, "each partial derivative: hand-written ÷ true", "").grid(False)
    wrong = np.zeros((len(BUGS), len(names)))
    for row, (name, bug) in enumerate(BUGS.items()):
        report = jaxreg.check_gradient(
            cost, partial(gradient, bug), (optimum.coef, optimum.intercept), X, y, names=names
        )
        said = report.mismatches[0].hint if report.mismatches else "passes"
        lab.record(name, said)
        lab.record(f"{name}: worst relative error", report.max_relative_error)
        lab.claim(f"{name}: {'passes' if name == 'no bug' else 'caught'}", report.ok == (name == "no bug"))

        ratios = {each.index: each.claimed / each.expected + 0 for each in report.mismatches}
        wrong[row, list(ratios)] = 1
        for column in range(len(names)):
            ax.text(
                column,
                row,
                f"× {ratios[column]:.3g}" if column in ratios else "right",
                ha="center",
                va="center",
            )
        ax.text(len(names) - 0.35, row, textwrap.fill(said, 62), va="center", fontsize=9)
    ax.pcolor(
        np.arange(len(names)),
        np.arange(len(BUGS)),
        wrong,
        cmap=ListedColormap(["#DCEEF9", "#F6BE96"]),
        ec="white",
        lw=3,
    )
    ax.set(xlim=(-0.5, 2 * len(names) - 0.5), ylim=(len(BUGS) - 0.5, -0.5))
    ax.set_xticks([*range(len(names)), 1.3 * len(names)], [*names, "what the check says"], fontsize=10)
    ax.set_yticks(range(len(BUGS)), list(BUGS), fontsize=10)
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    ax.spines[:].set_visible(False)
    ax.xaxis.set_label_coords(0.25, -0.02)
    lab.picture("errors", figure)
