"""How the coefficients of a sweep change along one of its settings."""

import numpy as np
from matplotlib.axes import Axes

from jaxreg.plots import style
from jaxreg.plots.labels import shortened
from jaxreg.plots.runs import AXIS_LABELS, OF_THE_MODEL, best_run, describe, like_best
from jaxreg.results.sweep import Sweep
from jaxreg.runtime.errors import InputError, Keyword

_MOST_NAMED, _MOST_LINES = 10, 200


def lasso_path(runs: Sweep, ax: Axes | None = None) -> Axes:
    """Each scaled coefficient against `l1`. The terms that last longest are named."""
    shown, best = _along(runs, "l1"), best_run(runs)
    coef = runs.scaled_coef[shown]
    ax = _lines(runs, shown, "l1", np.lexsort((-abs(coef).max(axis=0), -np.count_nonzero(coef, axis=0))), ax)
    if best is not None:
        marks = {runs.simplest_index: ("simplest as good", ":"), best: ("best", "--")}
        for run, (name, dashes) in marks.items():
            ax.axvline(
                runs.l1[run], color=style.INK, lw=1, ls=dashes, label=f"{name}: {describe(runs, run, ['l1'])}"
            )
    style.strengths(ax, runs.l1[shown])
    style.legend(ax)
    return ax


def quantile_curves(runs: Sweep, ax: Axes | None = None) -> Axes:
    """Each scaled coefficient against `quantile`. A sloping line shows a term that changes the spread."""
    shown = _along(runs, "quantile")
    ax = _lines(
        runs, shown, "quantile", np.argsort(-abs(runs.scaled_coef[shown]).max(axis=0), kind="stable"), ax
    )
    style.legend(ax)
    return ax


def _along(runs: Sweep, setting: str) -> np.ndarray:
    """For each value of this setting in order, the lowest run of a model that is otherwise like the best."""
    if not isinstance(runs, Sweep) or setting not in runs.varied() or not len(runs.winners):
        raise InputError("this picture needs a sweep over several values of ", Keyword(setting))
    alike = like_best(runs, [name for name in (*OF_THE_MODEL, "scale") if name != setting])[0]
    alike, values = alike[runs.status[alike] != "diverged"], getattr(runs, setting)
    alike = alike[np.lexsort((runs.cost[alike], values[alike]))]
    return alike[np.unique(values[alike], return_index=True)[1]]


def _lines(runs: Sweep, shown: np.ndarray, setting: str, order: np.ndarray, ax: Axes | None) -> Axes:
    model, x = runs[int(shown[0])], getattr(runs, setting)[shown]
    ax = style.styled(
        ax,
        "Lasso path" if setting == "l1" else "Coefficients by quantile",
        AXIS_LABELS[setting],
        "scaled coefficient",
    )
    ax.axhline(0, color=style.GREY, lw=0.8)
    terms = order[order < len(model.features)][:_MOST_LINES].tolist()
    labels = shortened([model.features[term] for term in terms[:_MOST_NAMED]], 32)
    for place, term in enumerate(terms):
        look: style.Look = {"color": "#BBBBBB", "lw": 0.7, "zorder": 1}
        if place < _MOST_NAMED:
            look = {
                "color": style.SERIES[place % 5],
                "ls": "-" if place < 5 else "-.",
                "lw": 1.6,
                "label": f" {labels[place]}",  # after a space, or "_a" would have no entry
            }
        ax.plot(x, runs.scaled_coef[shown, term], marker="." if len(x) <= 12 else "", **look)
    return ax
