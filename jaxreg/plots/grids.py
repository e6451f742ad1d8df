"""How the runs of a sweep end, across its rates, degrees and penalties."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from jaxreg.plots import style
from jaxreg.plots.labels import named
from jaxreg.plots.runs import above, best_run, describe, like_best
from jaxreg.results.comparison import Comparison
from jaxreg.results.sweep import RANKED, Sweep
from jaxreg.runtime.errors import InputError, Keyword, unknown
from jaxreg.runtime.text import not_above

_RATE = "learning rate α"
_MARKERS = {"converged": "o", "slow": "s", "oscillating": "D"}


def cost_by_rate(runs: Comparison, ax: Axes | None = None) -> Axes:
    """How far above the optimum each rate ends, and its verdict, with the stability limit if there is one."""
    shown, where = like_best(runs, runs.SETTINGS)
    rates, status = _rates(runs)[shown], runs.status[shown]
    if np.isnan(rates).any():
        raise InputError("these runs have no learning rates to compare; give ", Keyword("alpha"))
    optimum = runs.optimum(shown[0])
    known = bool(np.isfinite(optimum))
    final = above(runs.cost, optimum) if known else runs.cost
    cost = final[shown]
    measure = "final cost J above the optimum" if known else "final cost J"
    ax = style.styled(ax, f"Where each rate ends{where}", _RATE, measure)
    style.logarithmic(ax, "x")
    usable = np.flatnonzero(status != "diverged")
    if len(usable):
        usable = usable[np.argsort(rates[usable])]
        style.show_range(ax, cost[usable].min(), cost[usable].max())
        ax.plot(rates[usable], cost[usable], color=style.GREY, lw=0.8)
    else:
        ax.set_yticks([])
    few = len(shown) <= 64
    for verdict, marker in _MARKERS.items():
        if (these := status == verdict).any():
            look: style.Look = {"color": style.VERDICT_COLOURS[verdict], "mec": style.GREY, "label": verdict}
            ax.plot(rates[these], cost[these], marker, ms=7 if few else 4, mew=0.7 * few, **look)
    style.mark_off_scale(ax, rates[status == "diverged"], style.RED, "diverged")
    if np.isfinite(limit := runs.alpha_max[shown[0]]):
        ax.axvline(
            limit,
            color=style.INK,
            ls="--",
            lw=1,
            label=f"stability limit {not_above(limit)}" + " (local)" * (not runs.has_exact_limit(shown[0])),
        )
    if (best := best_run(runs)) is not None:
        ax.plot(runs.alpha[best], final[best], label=f"best: {describe(runs, best, ['alpha'])}", **style.BEST)
    style.legend(ax)
    return ax


def rate_degree_map(runs: Sweep, ax: Axes | None = None) -> Axes:
    """The verdict of every rate at every degree, under the stability limit that the curvature predicts."""
    shown, where = like_best(runs, [name for name in runs.SETTINGS if name != "degree"])
    if runs.varied(shown) != ["degree", "alpha"]:
        raise InputError("the map needs a sweep over several rates and several degrees")
    rates, across = np.unique(_rates(runs)[shown], return_inverse=True)
    degrees, up = np.unique(runs.degree[shown], return_inverse=True)
    ax = style.styled(ax, f"Verdicts by rate and degree{where}", _RATE, "degree")
    verdicts, limits = np.full((len(degrees), len(rates)), np.nan), np.empty(len(degrees))
    limits[up] = runs.alpha_max[shown]
    for code, (verdict, colour) in enumerate(style.VERDICT_COLOURS.items()):
        if (these := runs.status[shown] == verdict).any():
            verdicts[up[these], across[these]] = code
            ax.plot([], [], "s", ms=9, color=colour, label=verdict)

    colours = ListedColormap(list(style.VERDICT_COLOURS.values()))
    x, y = 10 ** np.clip(_edges(np.log10(rates)), -160, 160), _edges(degrees)
    ax.pcolormesh(x, y, verdicts, cmap=colours, vmin=-0.5, vmax=colours.N - 0.5, rasterized=True)
    if np.isfinite(limits).any():
        ax.plot(limits, degrees, ".-", color=style.INK, label="predicted stability limit")
    if (best := best_run(runs)) is not None:
        label = f"best: {describe(runs, best, ['degree', 'alpha'])}"
        ax.plot(runs.alpha[best], runs.degree[best], label=label, **style.BEST)
    style.logarithmic(ax, "x")
    style.whole_ticks(ax.yaxis)
    ax.set(xlim=(x[0], x[-1]), ylim=(y[0], y[-1]))
    style.legend(ax)
    return ax


def _rates(runs: Comparison) -> np.ndarray:
    """A log axis overflows on values near the limits of a float."""
    return np.clip(runs.alpha.astype(float), 1e-150, 1e150)


def _edges(centres: np.ndarray) -> np.ndarray:
    padded = np.pad(centres.astype(float), 1, mode="reflect", reflect_type="odd")
    return (padded[1:] + padded[:-1]) / 2


def validation_curve(runs: Sweep, ax: Axes | None = None, *, against: str | None = None) -> Axes:
    """Training and held-out error against `"degree"`, `"l2"` or `"l1"`, at the best of the other settings."""
    best, settings = best_run(runs), runs.varied()
    against = against or next((name for name in RANKED if name in settings), "degree")
    if against not in RANKED:
        raise unknown("setting", against, RANKED)
    values, winners = getattr(runs, against), runs.rivals
    if not len(winners):
        raise InputError("every run diverged, so there are no errors to draw")
    ranked = winners[np.lexsort((runs.cv_loss[winners], values[winners]))]
    x, first = np.unique(values[ranked], return_index=True)
    shown = ranked[first]
    training, held_out = runs.shown_as(runs.train_loss[shown]), runs.shown_as(runs.cv_loss[shown])

    others = [name for name in RANKED if name in settings and name != against]
    title = f"Error against {against}" + "".join(f", each at its best {name}" for name in others)
    ax = style.styled(
        ax,
        title,
        against,
        f"{'RMSE' if runs.least_squares else named(runs.loss) + ' loss'} of {named(runs.target)}",
    )
    # A wild extrapolation on one fold must not flatten the rest.
    finite = np.isfinite(held_out)
    usual = max(training.max(), np.min(held_out, where=finite, initial=np.inf))
    visible = finite & (held_out <= usual + 4 * abs(usual))
    errors = np.concatenate([training, held_out[visible]])
    dot = 5 if len(x) <= 40 else 0
    ax.plot(x, training, "s--", ms=dot, color=style.ORANGE, label="training")
    if visible.any():
        loss = np.where(visible, runs.cv_loss[shown], np.nan)
        lower, upper = runs.shown_as(loss + np.outer([-1, 1], runs.cv_loss_stderr[shown]))
        ax.plot(x, runs.shown_as(loss), "o-", ms=dot, color=style.BLUE, label="held out, ± 1 standard error")
        ax.vlines(x, lower, upper, color=style.BLUE, alpha=0.4)
        errors = np.append(errors, np.fmin(upper, held_out + 0.5 * abs(held_out))[visible])
    # Nor must a training error near zero, from a model with a term for every row.
    floor = held_out[visible].min() / 100 if visible.any() and errors.min() >= 0 else -np.inf
    style.show_range(ax, max(errors.min(), floor), errors.max())
    style.mark_off_scale(ax, x[~visible & ~np.isnan(held_out)], style.BLUE, "held out, off the scale")
    if best is not None and np.isfinite(runs.cv_loss[best]):
        _mark_choices(ax, runs, values, [against, *others])
    if against == "degree":
        style.whole_ticks(ax.xaxis)
    else:
        style.strengths(ax, x)
    style.legend(ax, columns=2)
    return ax


def _mark_choices(ax: Axes, runs: Sweep, values: np.ndarray, settings: list[str]) -> None:
    ring: style.Look = {"marker": "o", "ms": 13, "mfc": "none", "mec": style.INK, "ls": "none"}
    choices = {runs.simplest_index: ("simplest as good", ring), runs.best_index: ("best", style.BEST)}
    for run, (name, look) in choices.items():
        label = f"{name}: {describe(runs, run, settings)}"
        ax.plot(values[run], runs.shown_as(runs.cv_loss[run]), label=label, **look)
