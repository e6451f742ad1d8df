"""Judging from its first values what a column holds."""

from collections import Counter
from enum import Enum

import numpy as np

from jaxreg.data.columns.cells import TRUTH, is_date, is_missing, readings
from jaxreg.data.columns.names import is_unnamed
from jaxreg.data.columns.reading import MissingCodes, plain_numbers
from jaxreg.data.columns.table import HEAD_ROWS, Chunk
from jaxreg.runtime.errors import Keyword, Message

MAX_GUESSED_LEVELS = 100


class Kind(Enum):
    """The values finish the sentence "the column …"."""

    NUMBER = "holds numbers"
    CATEGORY = "holds text categories"
    EMPTY = "is empty"
    ROW_NUMBER = "is an unnamed row number"
    DATE = "holds dates or times"
    FREE_TEXT = Message("is text with too many different values (set ", Keyword("categorical"), " to use it)")


def is_free_text(levels: int, rows: int) -> bool:
    """Whether text is too varied to be categories: they would learn the rows by heart."""
    return levels > MAX_GUESSED_LEVELS or levels > max(10, rows / 2) or levels == rows > 2


def kind_of(chunk: Chunk, name: str, na: MissingCodes) -> Kind:
    if name in chunk.positions:
        numbers: np.ndarray | None = chunk.matrix[:, chunk.positions[name]]
    else:
        numbers = plain_numbers(chunk.texts[name].values)
    if numbers is not None and not is_unnamed(name):
        known = ~np.isnan(numbers)
        for code in na.numbers:
            known &= numbers != code
        return Kind.NUMBER if known.any() else Kind.EMPTY
    cells: Counter[str] = Counter()
    for value, count in chunk.text(name).counts().items():
        if not is_missing(value) and value not in na:
            cells[value.strip()] += count
            if len(cells) == HEAD_ROWS:
                break
    if not cells:
        return Kind.EMPTY
    if is_unnamed(name) and all(count == 1 and cell.isdecimal() for cell, count in cells.items()):
        return Kind.ROW_NUMBER
    return _kind_of_text(cells, len(chunk))


def _kind_of_text(cells: Counter[str], rows: int) -> Kind:
    words = [cell for cell in cells if not readings(cell)]
    if all(cell.lower() in TRUTH for cell in cells):
        return Kind.NUMBER
    in_words = sum(cells[word] for word in words)
    # A few words among numbers are mistakes to report. Many different ones are codes, such as ticket numbers.
    mostly_numbers = 2 * in_words <= cells.total() or 3 * len(words) < len(cells)
    if mostly_numbers and len(words) <= max(20, len(cells) / 10):
        return Kind.NUMBER
    if 2 * sum(cells[word] for word in words if is_date(word)) > cells.total():
        return Kind.DATE
    return Kind.FREE_TEXT if is_free_text(len(cells), rows) else Kind.CATEGORY
