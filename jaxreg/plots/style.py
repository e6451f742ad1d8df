"""The one look of every picture. It is set on each axes, so the host's rcParams stay as they are."""

__lazy_modules__ = ["matplotlib.pyplot"]

import functools
import math
from collections.abc import Sequence
from typing import TypedDict

import matplotlib.pyplot as plt
import numpy as np
from matplotlib import colormaps, font_manager, rcParams, ticker
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import ListedColormap
from matplotlib.text import Text
from matplotlib.typing import ColorType, LineStyleType

from jaxreg.plots.canvas import PANEL
from jaxreg.plots.labels import shortened, width_of, wrapped
from jaxreg.runtime.text import short

# Okabe and Ito's colours, which stay distinct under every common colour blindness.
BLUE, ORANGE, GREEN, PINK, SKY, RED = "#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00"
INK, GREY = "#1A1A1A", "#777777"
SERIES = (BLUE, ORANGE, GREEN, PINK, SKY, GREY)
RAMP = ListedColormap(colormaps["viridis"](np.linspace(0, 0.8, 256)))  # its yellow end vanishes on white
VERDICT_COLOURS = {"converged": BLUE, "slow": "#B5DCF4", "oscillating": "#F0E442", "diverged": RED}

# matplotlib falls back on this font anyway, but warns for each character unless it is asked for.
_PLACEHOLDERS = "Last Resort High-Efficiency"
_NAME_WIDTH, _LETTERS_AN_INCH = 26, 14


class Look(TypedDict, total=False):
    """Properties of a line and its markers."""

    color: ColorType
    alpha: float
    ls: LineStyleType
    lw: float
    marker: str
    ms: float
    mec: ColorType
    mfc: ColorType
    zorder: float
    label: str


BEST: Look = {"marker": "*", "ms": 15, "color": INK, "mec": "white", "ls": "none", "zorder": 5}


def series(number: int) -> str:
    return SERIES[number % len(SERIES)]


def styled(ax: Axes | None, title: str, xlabel: str, ylabel: str) -> Axes:
    if ax is None:
        ax = plt.subplots(figsize=PANEL, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(True, color="#E8E8E8", linewidth=0.8)
    ax.set_axisbelow(True)
    ax.tick_params(which="both", labelsize=9, color=GREY)
    as_typed(ax.set_title(title, fontsize=11))
    as_typed(ax.set_xlabel(xlabel, fontsize=10), ax.set_ylabel(ylabel, fontsize=10))
    return ax


def as_typed(*texts: Text) -> None:
    """Keeps text from being read as TeX, and finds its characters in any installed font."""
    for text in texts:
        others = dict.fromkeys(filter(None, map(_other_font, sorted(set(text.get_text())))))
        text.set(parse_math=False, usetex=False, fontfamily=[*rcParams["font.family"], *others])


@functools.cache
def _other_font(character: str) -> str | None:
    def has_it(path: str) -> bool:
        try:
            return font_manager.get_font(path).get_char_index(ord(character)) != 0
        except (OSError, RuntimeError):  # matplotlib's list of fonts outlives their files
            return False

    if character.isascii() or has_it(font_manager.findfont(font_manager.FontProperties())):
        return None
    fonts = (font for font in font_manager.fontManager.ttflist if font.name != _PLACEHOLDERS)
    return next((font.name for font in fonts if has_it(font.fname)), _PLACEHOLDERS)


def lacks_a_font(ax: Axes) -> bool:
    """Whether some character is drawn as a box, because no installed font has it."""
    return any(_PLACEHOLDERS in text.get_fontfamily() for text in ax.findobj(Text))


def name_rows(ax: Axes, names: Sequence[str]) -> None:
    """Labels rows 0, 1, … from the top down."""
    roomy = len(names) <= 16
    shown = shortened(names, 44 if roomy else 32)
    if roomy:
        shown = [wrapped(label, _NAME_WIDTH) for label in shown]
    small = not roomy or any("\n" in label for label in shown)
    ax.set_yticks(range(len(shown)), shown, fontsize=7.5 if small else 9)
    as_typed(*ax.get_yticklabels())
    ax.set_ylim(len(shown) - 0.4, -0.6)
    ax.locator_params(axis="x", nbins=4)  # long names leave little width


def legend(ax: Axes, columns: int = 3) -> None:
    """Under the axes, where it can hide no data, in as many of these columns as fit."""
    widths = [width_of(label) + 7 for label in ax.get_legend_handles_labels()[1]]
    grid = ax.get_gridspec()
    room = _LETTERS_AN_INCH * (ax.figure.bbox.width / ax.figure.dpi / (grid.ncols if grid else 1) - 0.5)
    columns = min(columns, len(widths))
    while columns > 1 and sum(map(max, np.array_split(widths, columns))) > room:
        columns -= 1
    box = ax.legend(
        loc="upper center", bbox_to_anchor=(0.5, 0), borderaxespad=4.8, ncols=columns, fontsize=8.5,
        frameon=False, columnspacing=1.2, handletextpad=0.5,
    )  # fmt: skip
    as_typed(*box.get_texts())


def logarithmic(ax: Axes, which: str) -> None:
    ax.set(**{f"{which}scale": "log"})
    plain_ticks(getattr(ax, f"{which}axis"))


def steps_axis(ax: Axes, last: int) -> None:
    """From step 0. A long run gets logarithms from step 1 on, since most happens early."""
    if last <= 100:
        whole_ticks(ax.xaxis)
        return
    ax.set_xscale("symlog", linthresh=1, linscale=0.35)
    ax.xaxis.set_major_formatter(lambda value, _: short(value, 5))
    ax.set_xlim(-0.2, last**1.03)


def strengths(ax: Axes, x: np.ndarray) -> None:
    """A logarithmic x axis for these rising penalties, of which the first may be 0."""
    if x[0] > 0:
        logarithmic(ax, "x")
    elif len(x) > 1:
        ax.set_xscale("symlog", linthresh=10 ** (np.log10(x[1]) // 1))
        ax.xaxis.set_major_formatter(lambda value, _: short(value))


def plain_ticks(axis: Axis) -> None:
    """On a log axis, numbers as jaxreg prints them, and in between the powers of ten if those are few."""

    def between(value: float, _: float) -> str:
        low, high = sorted(math.log10(max(end, 1e-300)) for end in axis.get_view_interval())
        leading = "2346" if high - low < 1 else "25" if high - low < 2 else ""
        return short(value, 5) if high - low < 0.4 or f"{value:e}"[0] in leading else ""

    axis.set_major_formatter(lambda value, _: short(value, 5))
    axis.set_minor_formatter(between)


def whole_ticks(axis: Axis) -> None:
    axis.set_major_locator(ticker.MaxNLocator(nbins=15, steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))


def show_range(ax: Axes, low: float, high: float) -> None:
    """Sets the y axis to this range with a margin, in logarithms if it spans many sizes."""
    if low > 0 and high == low:
        low, high = low / 10, high * 10
    if low > 0 and high > 5 * low:
        logarithmic(ax, "y")
        margin = high**0.04 / low**0.04
        ax.set_ylim(low / margin, high * margin)
    else:
        margin = max(0.05 * (high - low), 1e-6 * abs(high)) or 1
        ax.set_ylim(low - margin, high + margin)


def mark_off_scale(ax: Axes, x: np.ndarray, colour: str, label: str, height: float = 0.98) -> None:
    """Arrowheads along the top, for values too large to draw."""
    if len(x):
        edge = ax.get_xaxis_transform()
        ax.plot(x, np.full(len(x), height), "^", color=colour, transform=edge, label=label)


def dots(
    ax: Axes, x: np.ndarray, y: np.ndarray, colour: str = BLUE, label: str = "", marker: str = "o"
) -> None:
    """The more there are, the smaller and fainter."""
    crowd = max(1.0, len(x) / 100) ** 0.3
    ax.plot(
        x, y, marker, color=colour, label=label, ms=5.5 / crowd**0.7, alpha=0.85 / crowd,
        mew=0 if marker == "o" else 1.2, rasterized=len(x) > 1000,
    )  # fmt: skip
