"""Learning curves: the cost of each run, step by step."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm, Normalize
from matplotlib.typing import LineStyleType

from jaxreg.plots import style
from jaxreg.plots.labels import named
from jaxreg.plots.runs import above, best_run, describe, early_steps, has_curves, like_best
from jaxreg.plots.style import Look
from jaxreg.results.comparison import Comparison
from jaxreg.results.model import Model
from jaxreg.runtime.errors import InputError, Keyword, Message
from jaxreg.runtime.text import short

_MOST_NAMED, _MOST_LINES, _MOST_STEPS = 12, 60, 600
_DIVERGED: Look = {"color": style.RED, "ls": "--"}
_GIVE_STEPS = Message("give ", Keyword("alpha"), " or ", Keyword("steps"))
_DASHES: list[LineStyleType] = ["-", ":", "-.", (0, (5, 1, 1, 1, 1, 1))]
_SETTINGS = {
    "alpha": "learning rate α",
    "degree": "degree",
    "l2": "penalty l2",
    "l1": "penalty l1",
    "quantile": "quantile",
}


def learning_curves(
    runs: Comparison | Model, ax: Axes | None = None, *, optimum: float | None = None
) -> Axes:
    """The cost against the step, or its excess over `optimum`. Diverged runs leave by the top."""
    if isinstance(runs, Model):
        return _one_curve(runs, ax, optimum)
    best = best_run(runs)
    if not has_curves(runs):
        raise InputError("these runs were solved outright, so they have no learning curves; ", _GIVE_STEPS)
    among, where = np.arange(len(runs)), ""
    if len(runs) > _MOST_NAMED and {"alpha", "solver"} & set(runs.varied()):
        among, where = like_best(runs, runs.SETTINGS[1:])
    shown = _spread(among, _MOST_LINES)
    shown = shown if best is None else np.union1d(shown, [best])
    where += f" ({len(shown)} of {len(among):,} runs)" * (len(shown) < len(among))

    ax = _axes(ax, f"Learning curves{where}", set(runs.unit[shown]), optimum)
    settings, diverged = runs.varied(among), runs.status[shown] == "diverged"
    looks = (_each_named if len(shown) <= _MOST_NAMED else _in_families)(ax, runs, shown, settings)
    if best is not None and len(shown) > 1:
        label = f"{describe(runs, best, _with_rate(settings))}: best"
        colour = looks[best]["color"] if "solver" in settings else style.INK
        looks[best] = {"color": colour, "lw": 2.6, "zorder": 4, "label": label}
    _draw(ax, runs.history_steps, runs.history[shown], diverged, [looks[run] for run in shown], optimum)
    style.legend(ax, columns=3 if len(settings) <= 1 else 2)
    return ax


def _one_curve(model: Model, ax: Axes | None, optimum: float | None) -> Axes:
    if not has_curves(model):
        raise InputError("this model was solved outright, so it has no learning curve; ", _GIVE_STEPS)
    rate = "" if model.alpha is None else f" at α {short(model.alpha)}"
    ax = _axes(
        ax,
        f"{named(model.solver)}{rate}: {model.status}",
        {"epoch" if model.solver == "sgd" else "step"},
        optimum,
    )
    diverged = model.status == "diverged"
    look: Look = _DIVERGED if diverged else {"color": style.BLUE}
    _draw(ax, model.history_steps, model.history[None], np.array([diverged]), [look], optimum)
    return ax


def _axes(ax: Axes | None, title: str, units: set[str], optimum: float | None) -> Axes:
    unit = units.pop() if len(units) == 1 else "pass over the rows"
    return style.styled(ax, title, unit, "cost J" if optimum is None else "cost J above the optimum")


def _with_rate(settings: list[str]) -> list[str]:
    return settings if settings and "solver" not in settings else list(dict.fromkeys([*settings, "alpha"]))


def _spread(values: np.ndarray, most: int) -> np.ndarray:
    return values[np.unique(np.linspace(0, len(values) - 1, most).round().astype(int))]


def _each_named(ax: Axes, runs: Comparison, shown: np.ndarray, settings: list[str]) -> dict[int, Look]:
    """A legend entry for every run. Colour follows the solver, or else the order of the runs."""
    looks: dict[int, Look] = {}
    usable = shown[runs.status[shown] != "diverged"]
    for run in shown:
        look: Look = {"color": style.RAMP(np.searchsorted(usable, run) / max(1, len(usable) - 1))}
        if "solver" in settings:
            earlier = np.count_nonzero(runs.solver[usable[usable < run]] == runs.solver[run])
            look = {"color": _solver_colour(runs, run), "ls": _DASHES[earlier % len(_DASHES)]}
        label = f"{describe(runs, run, _with_rate(settings))}: {runs.status[run]}"
        looks[run] = {**(look if run in usable else _DIVERGED), "lw": 1.5, "label": label}
    return looks


def _in_families(ax: Axes, runs: Comparison, shown: np.ndarray, settings: list[str]) -> dict[int, Look]:
    """Too many runs to name: a colour for each solver, or a colour bar for the setting that varies."""
    failed = runs.status[shown] == "diverged"
    looks: dict[int, Look] = {run: {**_DIVERGED, "lw": 0.7, "alpha": 0.6} for run in shown[failed]}
    if failed.any():
        looks[shown[failed][0]]["label"] = "diverged"
    usable = shown[~failed]
    if "solver" in settings:
        for solver in dict.fromkeys(runs.solver[usable]):
            own = usable[runs.solver[usable] == solver]
            looks |= {run: {"color": _solver_colour(runs, run), "lw": 0.7, "alpha": 0.3} for run in own}
            leader = own[np.lexsort((runs.cost[own], runs.converged_at[own]))[0]]
            label = describe(runs, leader, _with_rate(settings))
            looks[leader] |= {"lw": 1.8, "alpha": 1, "zorder": 3, "label": label}
    elif len(usable):
        name = settings[0] if settings else "alpha"
        values = getattr(runs, name)[usable]
        by_size = name != "degree" and 0 < 10 * values.min() < values.max()
        colours = ScalarMappable((LogNorm if by_size else Normalize)(values.min(), values.max()), style.RAMP)
        bar = ax.figure.colorbar(colours, ax=ax, label=_SETTINGS[name], pad=0.02)
        if by_size:
            style.plain_ticks(bar.ax.yaxis)
        for run, tint in zip(usable, colours.to_rgba(values), strict=True):
            looks[run] = {"color": tint, "lw": 1}
    return looks


def _solver_colour(runs: Comparison, run: int) -> str:
    return style.SERIES[list(dict.fromkeys(runs.solver)).index(runs.solver[run]) % len(style.SERIES)]


def _draw(
    ax: Axes,
    steps: np.ndarray,
    costs: np.ndarray,
    diverged: np.ndarray,
    looks: list[Look],
    optimum: float | None,
) -> None:
    kept = early_steps(len(steps), _MOST_STEPS)
    steps, costs = steps[kept], costs[:, kept].astype(float)
    if optimum is not None:
        costs = above(costs, optimum)
    low, high = _readable_range(costs, diverged)
    style.show_range(ax, low, high)
    # Just out of sight, so that a line to infinity keeps its direction and the transforms stay finite.
    beyond = 1e3 * np.abs(ax.get_ylim()).sum()
    for cost, look in zip(np.maximum(np.fmin(costs, beyond), low), looks, strict=True):
        ax.plot(steps, cost, marker="." if len(steps) <= 20 else "", **look)
    if steps[-1] > 100:
        style.logarithmic(ax, "x")
    else:
        style.whole_ticks(ax.xaxis)


def _readable_range(costs: np.ndarray, diverged: np.ndarray) -> tuple[float, float]:
    """That of the runs that did not diverge, with headroom for the others to be seen leaving."""
    drawable = np.abs(costs) < 1e200
    basis = drawable & ~diverged[:, None]
    if not basis.any():
        basis = drawable & (np.arange(costs.shape[1]) < 10)
    if not basis.any():
        return 1.0, 10.0
    values = costs[drawable]
    low, high = float(values.min()), float(costs[basis].max())
    if low == 0 and high > 0:
        low = float(values[values > 0].min())
    if diverged.all():
        return low, high
    if (start := np.max(costs[:, 0], where=basis[:, 0], initial=low)) > low > 0:
        high = min(high, 100 * start)  # a passing spike is not worth the room
    return low, high + diverged.any() * max(2 * high, high - low)
