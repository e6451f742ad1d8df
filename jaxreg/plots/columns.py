"""Columns of data, before any model."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from jaxreg.data.columns import Data, Encoding
from jaxreg.data.sources import as_numbers
from jaxreg.plots import style
from jaxreg.plots.fits import MOST_TERMS
from jaxreg.plots.labels import shortened
from jaxreg.plots.points import thinned, vector
from jaxreg.runtime.errors import InputError


def scatter(
    x: ArrayLike,
    y: ArrayLike,
    ax: Axes | None = None,
    *,
    names: Sequence[str] = ("x", "y"),
    title: str = "",
    equal: bool = False,
) -> Axes:
    """One column against another. With `equal`, a unit is as long on both axes."""
    if isinstance(names, str) or len(names) != 2:
        raise InputError("names must be a pair: one for x and one for y")
    columns, caption = thinned(vector("x", x), vector("y", y))
    ax = style.styled(ax, (title + caption).strip(), *shortened(list(map(str, names))))
    style.dots(ax, columns[0], columns[1])
    if equal:
        ax.set_aspect("equal", adjustable="datalim")
    return ax


def feature_ranges(
    X: Data, ax: Axes | None = None, *, names: Sequence[str] | None = None, title: str = "Ranges"
) -> Axes:
    """Each column's range, middle half and median on one axis. `model.transform(X)` shows a scaler."""
    values = np.asarray(as_numbers("X", X), float)
    if values.ndim not in (1, 2) or not values.size:
        raise InputError(f"X must have the shape (rows, features); got {values.shape}")
    (values,), _ = thinned(values.reshape(len(values), -1), most=len(values))
    given = getattr(X, "columns", None) if names is None else names
    labels = Encoding.for_array(values.shape[1], None if given is None else list(map(str, given))).names
    shown = np.sort(np.argsort(-np.ptp(values, axis=0), kind="stable")[:MOST_TERMS])
    title += f" (the {len(shown)} widest of {len(labels):,})" * (len(shown) < len(labels))

    ax = style.styled(ax, title, "value: range, middle half and median", "feature")
    low, first, median, third, high = np.quantile(values[:, shown], [0, 0.25, 0.5, 0.75, 1], axis=0)
    rows = np.arange(len(shown))
    ax.hlines(rows, low, high, color=style.BLUE, lw=1.2)
    ax.hlines(rows, first, third, color=style.BLUE, lw=5)
    ax.plot(median, rows, "o", color="white", mec=style.INK, ms=5)
    style.name_rows(ax, [labels[column] for column in shown])
    return ax
