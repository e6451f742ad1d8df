"""Slices of the cost through a model's parameters, with the path that descent took if it was recorded."""

# No other picture needs JAX.
__lazy_modules__ = ["jax", "jaxreg.objective.cost", "jaxreg.objective.losses", "jaxreg.runtime.placement"]

from collections.abc import Sequence
from functools import partial

import jax
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from jaxreg.data.columns import Column
from jaxreg.objective.cost import cost
from jaxreg.objective.losses import LOSSES
from jaxreg.objective.means import IDENTITY
from jaxreg.objective.penalties import Penalty
from jaxreg.plots import style
from jaxreg.plots.labels import shortened
from jaxreg.plots.points import (
    MOST_POINTS,
    Rows,
    position,
    require_model,
    scaled_terms,
    targets,
    thinned,
    vector,
)
from jaxreg.plots.runs import early_steps, scaled_as
from jaxreg.results.model import Model
from jaxreg.results.model_text import INTERCEPT
from jaxreg.runtime.errors import InputError
from jaxreg.runtime.placement import precision
from jaxreg.runtime.text import counted, not_above
from jaxreg.sampling import Sample

_GRID, _MOST_STEPS = 81, 2000


class _Slice:
    """The cost in a few scaled parameters, with the others held where the fit ended."""

    def __init__(
        self, model: Model, X: Rows, y: Column | None, weights: ArrayLike | None, terms: Sequence[int | str]
    ) -> None:
        require_model(model, diverged_too=True)
        names = [*model.features, INTERCEPT]
        self.free = [position("term", term, names) for term in terms]
        self.model = model
        labels = zip(self.free, shortened([names[j] for j in self.free], 32), strict=True)
        self.labels = [f"w for {label}" if j < len(names) - 1 else "b" for j, label in labels]
        end = np.append(model.scaled_coef, model.scaled_intercept)
        if not (np.abs(end) < 1e100).all():
            raise InputError("this run overflowed, so there is no cost to draw around it; take fewer steps")
        self.end, held = end[self.free], end.copy()
        held[self.free] = 0
        penalised = np.arange(len(end)) < len(end) - 1
        self.l2, self.l1 = np.outer([model.l2, model.l1], penalised[self.free])
        self.held_penalty = float(Penalty(np.array(model.l2), np.array(model.l1)).value(held[:-1]))

        actual, (Z, offset) = targets(model, X, y), scaled_terms(model, X)
        if weights is None:
            weights = X.weights if isinstance(X, Sample) and X.weights is not None else np.ones(len(actual))
        (Z, y, weights, offset), self.caption = thinned(
            Z, actual, vector("weights", weights), offset,
            rows=X.rows if isinstance(X, Sample) else 0,
            most=len(actual) if model.least_squares else MOST_POINTS,
        )  # fmt: skip
        design = np.column_stack([Z, np.ones(len(y))])
        design, offset = design[:, self.free], offset + design @ held
        if model.least_squares:  # the triangular factor has the same squared cost as all the rows
            table = np.column_stack([design, y - offset]) * (weights / weights.sum())[:, None] ** 0.5
            table = np.asarray(np.linalg.qr(table, mode="r"))
            table, weights, offset = table * np.sqrt(len(table)), np.ones(len(table)), np.zeros(len(table))
            design, y = table[:, :-1], table[:, -1]
        self.design, self.y, self.weights, self.offset = design, y, weights, offset

    def path(self) -> np.ndarray:
        """The free parameters at each step, or at the end alone if no more was recorded."""
        model = self.model
        if model.path is None or model.gradients is None:
            return self.end[None]
        path = model.path
        if _shows_its_start(model):
            path = np.vstack([path[0] + model.alpha * model.gradients[0], path])
        return np.roll(path[early_steps(len(path), _MOST_STEPS)], -1, axis=1)[:, self.free]

    def bottom(self) -> np.ndarray:
        """The bottom of the slice under squared loss, near enough to aim the view for other losses."""
        if self.model.mean != IDENTITY:
            return self.end
        roots = np.sqrt(self.weights / self.weights.sum())
        system = np.vstack([self.design * roots[:, None], np.diag(self.l2**0.5)])
        misses = np.append((self.y - self.offset) * roots, 0 * self.l2) - system @ self.end
        sizes = np.linalg.norm(system, axis=0).clip(min=1e-300)  # unscaled columns would look collinear
        return self.end + np.linalg.lstsq(system / sizes, misses)[0] / sizes

    def cost(self, points: np.ndarray) -> np.ndarray:
        model = self.model
        if (loss := model.own_loss or LOSSES.get(model.loss)) is None:
            raise InputError("a saved model does not keep a custom loss, so its cost cannot be drawn")
        at = partial(
            cost, b=0.0, X=self.design, y=self.y, weights=self.weights, offset=self.offset,
            loss=loss, delta=model.delta, quantile=model.quantile, l2=self.l2, l1=self.l1,
        )  # fmt: skip
        with precision():
            costs = jax.jit(lambda points: jax.lax.map(at, points, batch_size=_GRID))(points)
            return np.asarray(costs) + self.held_penalty


def cost_contours(
    model: Model,
    X: Rows,
    y: Column | None = None,
    ax: Axes | None = None,
    *,
    terms: Sequence[int | str] = (0, 1),
    weights: ArrayLike | None = None,
) -> Axes:
    """Contours of the cost in two parameters, on equal axes so that a narrow valley looks narrow.

    `terms` are names or positions in `[*model.features, "(intercept)"]`.
    """
    cut = _Slice(model, X, y, weights, terms)
    if len(cut.free) != 2 or len(set(cut.free)) != 2:
        raise InputError("contours need two different terms")
    path, bottom = cut.path(), cut.bottom()
    seen = np.vstack([path, bottom, np.zeros((int(len(path) == 1), 2))])
    centre, reach = (seen.min(axis=0) + seen.max(axis=0)) / 2, 0.75 * np.ptp(seen, axis=0).max() or 1
    across, up = centre[:, None] + reach * np.linspace(-1, 1, _GRID) * [[1.25], [1]]
    cost = cut.cost(np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)).reshape(_GRID, _GRID)

    scaling = scaled_as(model.scale)
    ax = style.styled(ax, f"Cost contours, {scaling}{cut.caption}", *cut.labels)
    ax.grid(False)
    # Rising in squares, a parabola's contours are evenly spaced.
    levels = np.unique(cost.min() + np.ptp(cost) * np.linspace(0.04, 0.95, 14) ** 2)
    if len(levels) > 1:
        ax.contour(across, up, cost, levels, colors=style.SKY, linewidths=0.9, negative_linestyles="solid")
    if model.least_squares and not (model.l1 or model.positive):
        ax.plot(*bottom, label="lowest point", **style.BEST | {"ms": 20, "zorder": 2})
    _draw_path(ax, model, *path.T)
    ax.set_aspect("equal")
    ax.locator_params(nbins=5)
    return ax


def cost_parabola(
    model: Model,
    X: Rows,
    y: Column | None = None,
    ax: Axes | None = None,
    *,
    term: int | str = 0,
    weights: ArrayLike | None = None,
) -> Axes:
    """The cost along one parameter, with descent's steps on it: creeping, hopping across or climbing out."""
    cut = _Slice(model, X, y, weights, [term])
    path, bottom = cut.path(), cut.bottom()
    reach = 1.15 * (np.abs(path - bottom).max() if len(path) > 1 else abs(bottom[0])) or 1
    along = bottom + reach * np.linspace(-1, 1, _GRID)[:, None]
    cost = cut.cost(np.vstack([along, path]))
    ax = style.styled(ax, f"Cost along one parameter{cut.caption}", cut.labels[0], "cost J")
    ax.plot(along[:, 0], cost[:_GRID], color=style.SKY, lw=2, label="cost")
    _draw_path(ax, model, path[:, 0], cost[_GRID:])
    return ax


def _shows_its_start(model: Model) -> bool:
    """Whether it lies one plain step before the first that was recorded."""
    return model.solver == "gd" and model.history_steps[0] == 1 and not (model.l1 or model.positive)


def _draw_path(ax: Axes, model: Model, x: np.ndarray, y: np.ndarray) -> None:
    if len(x) > 1:
        steps = counted(int(model.history_steps[-1]), "epoch" if model.solver == "sgd" else "step")
        ax.plot(x, y, ".-", color=style.RED, lw=1, ms=4, label=f"{steps} at α {not_above(model.alpha or 0)}")
        ax.plot(
            x[0],
            y[0],
            "o",
            mfc="none",
            mec=style.INK,
            ms=9,
            label="start" if _shows_its_start(model) else "first step",
        )
    ax.plot(x[-1], y[-1], "s", color=style.RED, mec="white", ms=6, label="end")
    style.legend(ax, columns=2)
