"""The levels of a category: how they are spelled, ordered, recognised and turned into numbers."""

import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np

from jaxreg.data.columns.cells import TRUTH, read_number
from jaxreg.data.columns.reading import MissingCodes
from jaxreg.data.columns.table import Chunk, Text

MISSING_LEVEL = "(missing)"


def read_levels(chunk: Chunk, name: str, na: MissingCodes) -> Text:
    """A column as categories, with "" for a missing one."""
    codes, values = chunk.text(name)
    levels = map(_tidy, values)
    return Text(codes, ["" if na.is_no_level(level) else level for level in levels])


def choose_levels(counts: Counter[str], merge: bool, declared: Sequence[str] = ()) -> tuple[str, ...]:
    """The levels in order. With `merge`, the commonest of several spellings stands for them all."""
    levels = list(counts)
    if merge:
        rarest_first = sorted(counts, key=lambda level: (counts[level], level))
        levels = list({_loose(level): level for level in rarest_first}.values())
    levels.sort(key=_order)
    if declared:
        ranks = positions_in([_tidy(level) for level in declared if level.strip()], Text.of(levels))
        levels = [levels[i] for i in np.argsort(np.where(ranks < 0, len(declared), ranks), kind="stable")]
    return tuple(levels)


def find_level(levels: Sequence[str], typed: str) -> str | None:
    """The level that a person means by this text, if any."""
    if typed == MISSING_LEVEL and "" in levels:
        return ""
    position = int(positions_in(levels, Text.of([_tidy(typed)]))[0])
    return None if position < 0 else levels[position]


def positions_in(levels: Sequence[str], text: Text) -> np.ndarray:
    """Each row's position among the levels, or -1. A value may be another spelling of just one level."""
    exact = {level: position for position, level in enumerate(levels)}
    alike: dict[str | float, int] = {}
    if not exact.keys() >= set(text.values):
        for level, position in exact.items():
            key = _loose(level)
            alike[key] = -1 if key in alike else position
    found = [exact[value] if value in exact else alike.get(_loose(value), -1) for value in text.values]
    return np.array(found, np.intp)[text.codes]


def indicators(levels: Sequence[str], text: Text, first: int) -> np.ndarray:
    """A row of zeros and ones for each level from `first` on, with NaN for a value that is none of them."""
    positions = positions_in(levels, text)
    rows = (positions == np.arange(first, len(levels))[:, None]).astype(np.float64)
    rows[:, positions < 0] = np.nan
    return rows


def _tidy(value: str) -> str:
    return unicodedata.normalize("NFC", " ".join(value.split()))


def _loose(level: str) -> str | float:
    """Equal for Yes, yes and "yes.", and for 1, 1.0 and true, which differ between a frame and its file."""
    number = read_number(level, ".")
    folded = unicodedata.normalize("NFKC", level).casefold()
    return TRUTH.get(folded, folded.rstrip(".") or folded) if number is None else number


def _order(level: str) -> tuple[bool, float, str, str]:
    """Numbers by size, then words by the alphabet, then the missing category."""
    number = read_number(level, ".")
    size = number if number is not None and np.isfinite(number) else np.inf
    return not level, size, level.casefold(), level
