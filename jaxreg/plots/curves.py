"""Learning curves: the cost of each run, step by step."""

import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize
from matplotlib.typing import LineStyleType

from jaxreg.plots import style
from jaxreg.plots.labels import named
from jaxreg.plots.runs import (
    AXIS_LABELS,
    OF_THE_METHOD,
    OF_THE_MODEL,
    above,
    best_run,
    describe,
    early_steps,
    has_curves,
    kinds_of,
    like_best,
    over_seeds,
    seeds_caption,
    verdicts_of,
)
from jaxreg.plots.style import Look
from jaxreg.results.comparison import Comparison
from jaxreg.results.model import Model
from jaxreg.runtime.checks import whole
from jaxreg.runtime.errors import InputError, Keyword, Message
from jaxreg.runtime.text import short

_MOST_NAMED, _MOST_LINES, _MOST_STEPS = 12, 60, 600
_DIVERGED: Look = {"color": style.RED, "ls": "--"}
_GIVE_STEPS = Message("give ", Keyword("alpha"), " or ", Keyword("steps"))
_DASHES: list[LineStyleType] = ["-", ":", "-.", (0, (5, 1, 1, 1, 1, 1))]


def learning_curves(
    runs: Comparison | Model, ax: Axes | None = None, *, optimum: float | None = None, run: int | None = None
) -> Axes:
    """The cost from step 0 down to the optimum, or its excess over `optimum`. `run` picks one of a sweep.

    Diverged runs leave by the top. Runs that differ only in seed share a line and a band.
    """
    if isinstance(runs, Model):
        return _one_curve(runs, ax, optimum)
    best = best_run(runs)
    if not has_curves(runs):
        raise InputError("these runs were solved outright, so they have no learning curves; ", _GIVE_STEPS)
    if run is not None or len(runs) == 1:
        return _one_of(runs, whole("run", run or 0, 0, len(runs) - 1), ax, optimum)
    among, where = runs.replicas[:, 0], ""
    if len(among) > _MOST_NAMED and {"alpha", *OF_THE_METHOD} & set(runs.varied()):
        among, where = like_best(runs, OF_THE_MODEL)
    shown = _spread(among, _MOST_LINES)
    shown = shown if best is None else np.union1d(shown, [best])
    where += f" ({len(shown)} of {len(among):,} runs)" * (len(shown) < len(among))

    ax = _axes(ax, f"Learning curves{where}{seeds_caption(runs)}", set(runs.unit[shown]), optimum)
    settings, diverged = runs.varied(among), verdicts_of(runs, shown) == "diverged"
    methods = kinds_of(runs, shown, [name for name in settings if name in OF_THE_METHOD])
    looks = (_each_named if len(shown) <= _MOST_NAMED else _in_families)(ax, runs, shown, settings, methods)
    if best is not None and len(shown) > 1:
        label = f"{describe(runs, best, _with_rate(settings))}: best"
        colour = looks[best]["color"] if methods.any() else style.INK
        looks[best] = {"color": colour, "lw": 2.6, "zorder": 4, "label": label}
    lowest = runs.optimum(best or 0)
    shared = np.allclose([runs.optimum(each) for each in shown], lowest, 1e-6, 0)
    goal = (lowest, "optimum" if shared else "optimum of the best" if best is not None else "")
    groups = runs.replicas[shown]
    costs = runs.history[groups][..., (kept := early_steps(len(runs.history_steps), _MOST_STEPS))]
    lines = [looks[each] for each in shown]
    _draw(ax, runs.history_steps[kept], runs.initial_cost[groups], costs, diverged, lines, optimum, goal)
    style.legend(ax, columns=3 if len(settings) <= 1 else 2)
    return ax


def _one_curve(model: Model, ax: Axes | None, optimum: float | None) -> Axes:
    """A model knows its optimum only once it has arrived there."""
    if not has_curves(model):
        raise InputError("this model was solved outright, so it has no learning curve; ", _GIVE_STEPS)
    title = _title(model.solver, math.nan if model.alpha is None else model.alpha, model.status)
    ax = _axes(ax, title, {"epoch" if model.solver == "sgd" else "step"}, optimum)
    start = math.nan if model.initial_cost is None else model.initial_cost
    lowest = model.cost if model.status == "converged" else math.nan
    return _alone(ax, model.history_steps, start, model.history, model.status, optimum, lowest)


def _one_of(runs: Comparison, run: int, ax: Axes | None, optimum: float | None) -> Axes:
    status, start = runs.status[run], runs.initial_cost[run]
    ax = _axes(ax, _title(runs.solver[run], runs.alpha[run], status), {runs.unit[run]}, optimum)
    return _alone(ax, runs.history_steps, start, runs.history[run], status, optimum, runs.optimum(run))


def _title(solver: str, alpha: float, status: str) -> str:
    return f"{named(solver)}{'' if math.isnan(alpha) else f' at α {short(alpha)}'}: {status}"


def _alone(
    ax: Axes,
    steps: np.ndarray,
    start: float,
    costs: np.ndarray,
    status: str,
    optimum: float | None,
    lowest: float,
) -> Axes:
    diverged, kept = np.array([status == "diverged"]), early_steps(len(steps), _MOST_STEPS)
    look: Look = _DIVERGED if diverged[0] else {"color": style.BLUE}
    _draw(
        ax,
        steps[kept],
        np.array([[start]]),
        costs[None, None, kept],
        diverged,
        [look],
        optimum,
        (lowest, "optimum"),
    )
    return ax


def _axes(ax: Axes | None, title: str, units: set[str], optimum: float | None) -> Axes:
    unit = units.pop() if len(units) == 1 else "pass over the rows"
    measure = "cost J" if optimum is None else f"cost J above the optimum, {short(optimum, 4)}"
    return style.styled(ax, title, unit, measure)


def _with_rate(settings: list[str]) -> list[str]:
    return (
        settings
        if settings and not set(OF_THE_METHOD) & set(settings)
        else list(dict.fromkeys([*settings, "alpha"]))
    )


def _spread(values: np.ndarray, most: int) -> np.ndarray:
    return values[np.unique(np.linspace(0, len(values) - 1, most).round().astype(int))]


def _each_named(
    ax: Axes, runs: Comparison, shown: np.ndarray, settings: list[str], methods: np.ndarray
) -> dict[int, Look]:
    """A legend entry for every run. Colour follows the method, or else the order of the runs."""
    looks: dict[int, Look] = {}
    verdicts = verdicts_of(runs, shown)
    usable = verdicts != "diverged"
    for place, run in enumerate(shown):
        look: Look = {"color": style.RAMP(usable[:place].sum() / max(1, usable.sum() - 1))}
        if methods.any():
            earlier = np.count_nonzero((usable & (methods == methods[place]))[:place])
            turn = earlier + methods[place] // len(style.SERIES)
            look = {"color": style.series(methods[place]), "ls": _DASHES[turn % len(_DASHES)]}
        alike = runs.status[runs.replicas[run]] == verdicts[place]
        how_many = "" if alike.all() else f"{alike.sum()} of {len(alike)} "
        label = f"{describe(runs, run, _with_rate(settings))}: {how_many}{verdicts[place]}"
        looks[run] = {**(look if usable[place] else _DIVERGED), "lw": 1.5, "label": label}
    return looks


def _in_families(
    ax: Axes, runs: Comparison, shown: np.ndarray, settings: list[str], methods: np.ndarray
) -> dict[int, Look]:
    """Too many runs to name: a colour for each method, or a colour bar for the setting that varies."""
    failed = verdicts_of(runs, shown) == "diverged"
    looks: dict[int, Look] = {run: {**_DIVERGED, "lw": 0.7, "alpha": 0.6} for run in shown[failed]}
    if failed.any():
        looks[shown[failed][0]]["label"] = "diverged"
    usable = shown[~failed]
    if methods.any():
        for method in np.unique(methods[~failed]):
            own = usable[methods[~failed] == method]
            look: Look = {
                "color": style.series(method),
                "ls": _DASHES[method // len(style.SERIES) % len(_DASHES)],
            }
            looks |= {run: {**look, "lw": 0.7, "alpha": 0.3} for run in own}
            groups = runs.replicas[own]
            leader = own[
                np.lexsort((runs.cost[groups].mean(axis=1), runs.converged_at[groups].mean(axis=1)))[0]
            ]
            looks[leader] |= {"lw": 1.8, "alpha": 1, "zorder": 3}
            if method < _MOST_NAMED:
                looks[leader]["label"] = describe(runs, leader, _with_rate(settings))
    elif len(usable):
        name = settings[0] if settings else "alpha"
        values = getattr(runs, name)[usable]
        by_size = name != "degree" and 0 < 10 * values.min() < values.max()
        colours = ScalarMappable((LogNorm if by_size else Normalize)(values.min(), values.max()), style.RAMP)
        bar = ax.figure.colorbar(colours, ax=ax, label=AXIS_LABELS[name], pad=0.02)
        if by_size:
            style.plain_ticks(bar.ax.yaxis)
        for run, tint in zip(usable, colours.to_rgba(values), strict=True):
            looks[run] = {"color": tint, "lw": 1}
    return looks


def _draw(
    ax: Axes,
    steps: np.ndarray,
    starts: np.ndarray,
    costs: np.ndarray,
    diverged: np.ndarray,
    looks: list[Look],
    optimum: float | None,
    goal: tuple[float, str],
) -> None:
    """`costs` is (lines, seeds, steps), and `goal` the lowest cost and what to call it."""
    if not np.isnan(starts).all():
        steps, costs = np.append(0, steps), np.concatenate([starts[..., None], costs], axis=2)
    costs = over_seeds(costs.astype(float) if optimum is None else above(costs, optimum))
    low, high = _readable_range(np.concatenate(costs), np.tile(diverged, 3))
    lowest, name = goal
    lowest *= abs(lowest) > 1e-9 * abs(low)  # or it is only what rounding left of a cost less its excess
    marked = bool(optimum is None and name and np.isfinite(lowest))
    # An optimum near zero would flatten the curves of a logarithmic axis.
    in_sight = marked and (lowest > low * min(1e-3, low / high) if high > 5 * low > 0 else True)
    style.show_range(ax, min(low, lowest) if in_sight else low, high)
    if marked:
        _mark_optimum(ax, lowest, name, in_sight)
    # Just out of sight, so that a line to infinity keeps its direction and the transforms stay finite.
    beyond = 1e3 * np.abs(ax.get_ylim()).sum()
    for least, median, most, look in zip(*np.maximum(np.fmin(costs, beyond), low), looks, strict=True):
        ax.plot(steps, median, marker="." if len(steps) <= 21 else "", **look)
        if (least < most).any() and look.get("alpha", 1) == 1:
            ax.fill_between(steps, least, most, color=look["color"], alpha=0.2, lw=0)
    style.steps_axis(ax, steps[-1])


def _mark_optimum(ax: Axes, cost: float, name: str, in_sight: bool) -> None:
    """In a strip below all the curves."""
    scale = ax.yaxis.get_transform()
    low, high = scale.transform(np.array(ax.get_ylim()))
    ax.set_ylim(bottom=scale.inverted().transform(np.array([low - 0.06 * (high - low)]))[0])
    if in_sight:
        ax.hlines(cost, 0, 1, transform=ax.get_yaxis_transform(), color=style.GREY, ls="--", lw=1)
    text = f"{'↓ ' * (not in_sight)}{name} {short(cost, 4) if cost else '≈ 0'}"
    ax.text(0.02, 0.02, text, transform=ax.transAxes, fontsize=8.5, color=style.INK)


def _readable_range(costs: np.ndarray, diverged: np.ndarray) -> tuple[float, float]:
    """That of the runs that did not diverge, with headroom for the others to be seen leaving."""
    drawable = np.abs(costs) < 1e200
    basis = drawable & ~diverged[:, None]
    if not basis.any():
        basis = drawable & (np.arange(costs.shape[1]) <= 10)
    if not basis.any():
        return 1.0, 10.0
    values = costs[drawable]
    low, high = float(values.min()), float(costs[basis].max())
    if low >= 0 and high > 0:  # an exact fit falls on to underflow, long after only rounding is left
        low = max(float(values[values > 0].min()), 1e-40 * float(values[0]))
    if diverged.all():
        return low, high
    if (start := np.max(costs[:, 0], where=basis[:, 0], initial=low)) > low > 0:
        high = min(high, 100 * start)  # a passing spike is not worth the room
    return low, high + diverged.any() * max(2 * high, high - low)
