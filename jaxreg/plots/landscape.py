"""Slices of the cost through a model's parameters, with the path that descent took if it was recorded."""

# No other picture needs JAX.
__lazy_modules__ = ["jax", "jaxreg.objective.cost", "jaxreg.objective.losses", "jaxreg.runtime.placement"]

from collections.abc import Callable, Sequence
from functools import partial

import jax
import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from jaxreg.data.columns import Column, Data
from jaxreg.objective.cost import cost
from jaxreg.objective.losses import LOSSES
from jaxreg.objective.means import IDENTITY
from jaxreg.plots import style
from jaxreg.plots.points import MOST_POINTS, position, require_model, targets, thinned, vector
from jaxreg.plots.runs import early_steps
from jaxreg.results.model import Model
from jaxreg.results.model_text import INTERCEPT
from jaxreg.runtime.errors import InputError
from jaxreg.runtime.placement import precision
from jaxreg.runtime.text import counted, short

_GRID, _MOST_STEPS = 81, 2000


class _Slice:
    """The cost in a few scaled parameters, with the others held where the fit ended."""

    def __init__(
        self, model: Model, X: Data, y: Column | None, weights: ArrayLike | None, terms: Sequence[int | str]
    ) -> None:
        require_model(model, diverged_too=True)
        names = [*model.features, INTERCEPT]
        self.free = [position("term", term, names) for term in terms]
        self.model = model
        self.labels = [f"w for {style.named(names[j])}" if j < len(names) - 1 else "b" for j in self.free]
        self.end = np.append(model.scaled_coef, model.scaled_intercept)
        if not (np.abs(self.end) < 1e100).all():
            raise InputError("this run overflowed, so there is no cost to draw around it; take fewer steps")
        actual = targets(model, X, y)
        weights = np.ones(len(actual)) if weights is None else vector("weights", weights)
        most = len(actual) if model.least_squares else MOST_POINTS
        Z = model.transform(X)
        own = model.predict_linear(X) - model.predict_linear(X, 0) if model.encoding.offset else 0 * Z[:, 0]
        (Z, y, weights, offset), self.caption = thinned(Z, actual, weights, own, most=most)
        self.offset: np.ndarray | None = None if model.least_squares else offset
        y = y - offset if model.least_squares else y
        table = np.column_stack([Z, np.ones(len(y)), y])
        if model.least_squares:  # the triangular factor has the same squared cost as all the rows
            table = np.asarray(np.linalg.qr(table * (weights / weights.sum())[:, None] ** 0.5, mode="r"))
            table, weights = table * np.sqrt(len(table)), np.ones(len(table))
        self.design, self.y, self.weights = table[:, :-1], table[:, -1], weights
        self.l2, self.l1 = np.outer([model.l2, model.l1], np.append(np.ones(Z.shape[1]), 0))

    def path(self) -> np.ndarray:
        """The free parameters at each step, or at the end alone if no more was recorded."""
        model = self.model
        if model.path is None or model.gradients is None:
            return self.end[None, self.free]
        path = model.path
        if model.solver == "gd" and model.history_steps[0] == 1:  # the start is one plain step back
            path = np.vstack([path[0] + model.alpha * model.gradients[0], path])
        return np.roll(path[early_steps(len(path), _MOST_STEPS)], -1, axis=1)[:, self.free]

    def _at(self, function: "Callable[..., jax.Array]", point: "jax.Array") -> "jax.Array":
        theta = jax.numpy.asarray(self.end).at[np.array(self.free)].set(point)
        return function(theta, 0.0, self.design, self.y, l2=self.l2, weights=self.weights, offset=self.offset)

    def bottom(self) -> np.ndarray:
        """The bottom of the slice under squared loss, near enough to aim the view for other losses."""
        if self.model.mean != IDENTITY:
            return self.end[self.free]
        end, gradient = self.end[self.free], jax.grad(partial(self._at, cost))
        with precision():
            slope, curvature = jax.jit(lambda at: (gradient(at), jax.jacfwd(gradient)(at)))(end)
            return end - np.linalg.pinv(curvature) @ np.asarray(slope)

    def cost(self, points: np.ndarray) -> np.ndarray:
        model = self.model
        if (loss := model.own_loss or LOSSES.get(model.loss)) is None:
            raise InputError("a saved model does not keep a custom loss, so its cost cannot be drawn")
        at = partial(
            self._at, partial(cost, loss=loss, delta=model.delta, quantile=model.quantile, l1=self.l1)
        )
        with precision():
            return np.asarray(jax.jit(lambda points: jax.lax.map(at, points, batch_size=_GRID))(points))


def cost_contours(
    model: Model,
    X: Data,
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

    scaling = "unscaled" if model.scale == "none" else f"{model.scale} scaling"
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
    X: Data,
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


def _draw_path(ax: Axes, model: Model, x: np.ndarray, y: np.ndarray) -> None:
    if len(x) > 1:
        steps = counted(int(model.history_steps[-1]), "epoch" if model.solver == "sgd" else "step")
        ax.plot(x, y, ".-", color=style.RED, lw=1, ms=4, label=f"{steps} at α {short(model.alpha)}")
        ax.plot(x[0], y[0], "o", mfc="none", mec=style.INK, ms=9, label="start")
    ax.plot(x[-1], y[-1], "s", color=style.RED, mec="white", ms=6, label="end")
    style.legend(ax, columns=2)
