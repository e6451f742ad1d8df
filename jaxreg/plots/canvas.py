"""Figures that need no pyplot, and writing them to files."""

import math
import os
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from jaxreg.runtime.errors import InputError, unknown
from jaxreg.runtime.files import replacing

PANEL = (6.0, 4.2)
FORMATS = ("png", "svg", "pdf", "jpg", "jpeg", "webp")
_DPI = 110


def panels(count: int, columns: int = 2, size: tuple[float, float] = PANEL) -> tuple[Figure, list[Axes]]:
    """A figure of `count` axes, each `size` inches, that pyplot does not know about."""
    if count < 1 or columns < 1:
        raise InputError(f"a figure needs at least one panel and one column; got {count} and {columns}")
    columns = min(count, columns)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(columns * size[0], rows * size[1]), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, place + 1) for place in range(count)]


def image_format(path: str | os.PathLike[str]) -> str:
    """The format that a file's suffix names, and PNG if it has none."""
    suffix = Path(path).suffix.lower().removeprefix(".") or "png"
    if suffix not in FORMATS:
        raise unknown("picture format", suffix, FORMATS)
    return suffix


def save(figure: Figure | Axes, path: str | os.PathLike[str]) -> None:
    """Writes a figure, or the one that some axes are in. A failure leaves any old file whole."""
    if not isinstance(figure, Figure | SubFigure | Axes):
        raise InputError(f"only a matplotlib figure or its axes can be saved, not {type(figure).__name__}")
    kind, whole = image_format(path), figure.figure.figure
    with replacing(path) as stream:
        whole.savefig(stream, format=kind, dpi=_DPI)
