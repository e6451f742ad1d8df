"""How the runs of a sweep end, across its rates, degrees and penalties."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from jaxreg.plots import style
from jaxreg.plots.labels import named
from jaxreg.plots.runs import (
    AXIS_LABELS,
    OF_THE_METHOD,
    OF_THE_MODEL,
    above,
    best_run,
    describe,
    kinds_of,
    like_best,
    over_seeds,
    seeds_caption,
    share_a_loss,
    verdicts_of,
)
from jaxreg.results.comparison import Comparison
from jaxreg.results.sweep import RANKED, Sweep
from jaxreg.runtime.errors import InputError, Keyword, unknown
from jaxreg.runtime.text import not_above

_RATE = AXIS_LABELS["alpha"]
_MARKERS = {"converged": "o", "slow": "s", "oscillating": "D"}
_MOST_ROWS = 16


def cost_by_rate(runs: Comparison, ax: Axes | None = None) -> Axes:
    """How far above the optimum each rate ends, and its verdict, with the stability limit if there is one.

    Each optimizer, scale and batch size has a line, if they are few.
    """
    shown, where = like_best(runs, OF_THE_MODEL)
    named_by = [name for name in runs.varied(shown) if name in OF_THE_METHOD]
    if kinds_of(runs, shown, named_by).max() >= len(style.SERIES):
        (shown, where), named_by = like_best(runs, OF_THE_MODEL + OF_THE_METHOD), []
    rates, status, methods = _rates(runs)[shown], verdicts_of(runs, shown), kinds_of(runs, shown, named_by)
    if np.isnan(rates).any():
        raise InputError("these runs have no learning rates to compare; give ", Keyword("alpha"))
    (least, cost, most), measure = _ends(runs, shown, methods)
    ax = style.styled(ax, f"Where each rate ends{where}{seeds_caption(runs)}", _RATE, measure)
    style.logarithmic(ax, "x")
    if (usable := status != "diverged").any():
        style.show_range(ax, least[usable].min(), most[usable].max())
    else:
        ax.set_yticks([])
    for method in range(methods.max() + 1):
        first, colour = shown[methods == method][0], style.series(method) if named_by else style.GREY
        own = np.flatnonzero(usable & (methods == method))
        own, label = own[np.argsort(rates[own])], describe(runs, first, named_by) if named_by else ""
        limit, local = runs.alpha_max[first], " (local)" * (not runs.has_exact_limit(first))
        if np.isfinite(limit):
            words = f"limit {not_above(limit)}{local}"
            label, words = (f"{label}: {words}", "") if named_by else ("", f"stability {words}")
            ax.axvline(limit, color=colour if named_by else style.INK, ls="--", lw=1, label=words)
        ax.plot(rates[own], cost[own], color=colour, lw=1.6 if named_by else 0.8, label=label)
        if runs.replicas.shape[1] > 1:
            ax.vlines(rates[own], least[own], most[own], color=colour, lw=4, alpha=0.4)
        if named_by:
            style.mark_off_scale(ax, rates[~usable & (methods == method)], colour, "", 0.98 - 0.03 * method)
    if named_by and not usable.all():
        ax.plot([], [], "^", color=style.GREY, label="diverged")
    _mark_verdicts(ax, rates, cost, status)
    style.mark_off_scale(ax, rates[~usable & (not named_by)], style.RED, "diverged")
    if (best := best_run(runs)) is not None:
        label = f"best: {describe(runs, best, [*named_by, 'alpha'])}"
        ax.plot(runs.alpha[best], cost[shown == best], label=label, **style.BEST)
    style.legend(ax)
    return ax


def final_costs(runs: Comparison, ax: Axes | None = None) -> Axes:
    """A row for each way of stepping: how far above the optimum it ends, and the range over seeds."""
    among, where = like_best(runs, OF_THE_MODEL)
    settings, status = runs.varied(among), verdicts_of(runs, among)
    ends, measure = _ends(runs, among, kinds_of(runs, among, [name for name in settings if name == "scale"]))
    order = np.lexsort((ends[1], status == "diverged"))[:_MOST_ROWS]
    where += f" (the {len(order)} lowest of {len(among):,})" * (len(order) < len(among))
    ax = style.styled(ax, f"Where each run ends{where}{seeds_caption(runs)}", measure, "")
    (least, cost, most), status, rows = ends[:, order], status[order], np.arange(len(order))
    usable = status != "diverged"
    ax.hlines(rows[usable], least[usable], most[usable], color=style.GREY, lw=4, alpha=0.4)
    _mark_verdicts(ax, cost, rows, status)
    if not usable.all():
        edge = np.full(np.count_nonzero(~usable), 0.98)
        ax.plot(
            edge, rows[~usable], ">", color=style.RED, transform=ax.get_yaxis_transform(), label="diverged"
        )
    style.name_rows(ax, [describe(runs, run, settings) for run in among[order]])
    if not usable.any():
        ax.set_xticks([])
    elif 0 < 5 * least[usable].min() < most[usable].max():
        style.logarithmic(ax, "x")
    style.legend(ax)
    return ax


def _ends(runs: Comparison, shown: np.ndarray, kinds: np.ndarray) -> tuple[np.ndarray, str]:
    """Final costs over the seeds, and what they measure. Runs of one kind share an optimum."""
    costs = runs.cost[runs.replicas[shown]].astype(float)
    optima = [runs.optimum(shown[kinds == kind][0]) for kind in range(kinds.max() + 1)]
    if not np.isfinite(optima).all():
        return over_seeds(costs), "final cost J"
    for kind, optimum in enumerate(optima):
        costs[kinds == kind] = above(costs[kinds == kind], optimum)
    return over_seeds(costs), "final cost J above the optimum"


def _mark_verdicts(ax: Axes, x: np.ndarray, y: np.ndarray, status: np.ndarray) -> None:
    few = len(status) <= 64
    for verdict, marker in _MARKERS.items():
        if (these := status == verdict).any():
            look: style.Look = {"color": style.VERDICT_COLOURS[verdict], "mec": style.GREY, "label": verdict}
            ax.plot(x[these], y[these], marker, ms=7 if few else 4, mew=0.7 * few, **look)


def rate_degree_map(runs: Sweep, ax: Axes | None = None) -> Axes:
    """The verdict of every rate at every degree, under the stability limit that the curvature predicts."""
    shown, where = like_best(runs, [name for name in OF_THE_MODEL + OF_THE_METHOD if name != "degree"])
    if runs.varied(shown) != ["degree", "alpha"]:
        raise InputError("the map needs a sweep over several rates and several degrees")
    rates, across = np.unique(_rates(runs)[shown], return_inverse=True)
    degrees, up = np.unique(runs.degree[shown], return_inverse=True)
    ax = style.styled(
        ax, f"Verdicts by rate and degree{where}{seeds_caption(runs, 'the worst')}", _RATE, "degree"
    )
    verdicts, limits = np.full((len(degrees), len(rates)), np.nan), np.empty(len(degrees))
    limits[up] = runs.alpha_max[shown]
    for code, (verdict, colour) in enumerate(style.VERDICT_COLOURS.items()):
        if (these := verdicts_of(runs, shown) == verdict).any():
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
    with np.errstate(all="ignore"):
        trained, validated, stderr = (
            each[runs.replicas].mean(axis=1) for each in (runs.train_loss, runs.cv_loss, runs.cv_loss_stderr)
        )
    ranked = winners[np.lexsort((validated[winners], values[winners]))]
    x, first = np.unique(values[ranked], return_index=True)
    shown = ranked[first]
    training, held_out = runs.shown_as(trained[shown]), runs.shown_as(validated[shown])

    ranked_by = (*RANKED, "scale") if runs.l2.any() or runs.l1.any() else RANKED
    others = [name for name in ranked_by if name in settings and name != against]
    title = f"Error against {against}" + f", each at its best {' and '.join(others)}" * bool(others)
    ax = style.styled(
        ax,
        title + seeds_caption(runs, "mean and range"),
        AXIS_LABELS[against],
        f"{'RMSE' if runs.least_squares else named(runs.loss) + ' loss'} of {named(runs.target)}",
    )
    # A wild extrapolation on one fold must not flatten the rest.
    finite = np.isfinite(held_out)
    training = training if share_a_loss(runs) or not finite.any() else training[:0]
    usual = max(training.max(initial=-np.inf), np.min(held_out, where=finite, initial=np.inf))
    visible = finite & (held_out <= usual + 4 * abs(usual))
    errors = np.concatenate([training, held_out[visible]])
    dot = 5 if len(x) <= 40 else 0
    if len(training):
        ax.plot(x, training, "s--", ms=dot, color=style.ORANGE, label="training")
    if visible.any():
        loss = np.where(visible, validated[shown], np.nan)
        lower, upper = runs.shown_as(loss + np.outer([-1, 1], stderr[shown]))
        ax.plot(x, runs.shown_as(loss), "o-", ms=dot, color=style.BLUE, label="held out, ± 1 standard error")
        ax.vlines(x, lower, upper, color=style.BLUE, alpha=0.4)
        if runs.replicas.shape[1] > 1:
            least, _, most = np.where(
                visible, runs.shown_as(over_seeds(runs.cv_loss[runs.replicas[shown]])), np.nan
            )
            ax.fill_between(x, least, most, color=style.BLUE, alpha=0.2, lw=0)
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
        ax.plot(values[run], runs.shown_as(runs.cv_loss[runs.replicas[run]].mean()), label=label, **look)
