"""Numbers and tables as plain text."""

import math
import unicodedata
from collections.abc import Sequence
from decimal import ROUND_FLOOR, Context

from jaxreg.runtime.errors import listing, printable


def short(number: float | None, digits: int = 3) -> str:
    """Such as 0.95 or 9.16e-7, and a dash for a number that does not apply."""
    if number is None or math.isnan(number):
        return "-"
    mantissa, _, exponent = f"{number + 0:.{digits}g}".partition("e")
    return f"{mantissa}e{int(exponent)}" if exponent else mantissa


def not_above(number: float, floor: float = 0, digits: int = 3) -> str:
    """Like `short` but rounded down, so that a rate stays stable; with more digits to stay over `floor`."""
    for length in range(digits, 18):
        # The margin keeps a limit of 2, computed as 1.9999999999999996, from printing as 1.99.
        rounded = float(Context(length, ROUND_FLOOR).create_decimal_from_float(float(number) * (1 + 1e-14)))
        if rounded > floor:
            break
    return short(rounded, length)


def name_of(function: object) -> str:
    name = getattr(getattr(function, "func", function), "__name__", "<lambda>")
    return "custom" if name == "<lambda>" else name


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + "s" * (count != 1)


def sentence(text: str) -> str:
    return f"{text[0].upper()}{text[1:]}."


def data_used(target: str, columns: Sequence[str], rows: int) -> str:
    return f"{printable(target)} from {listing(columns, most=40)} ({counted(rows, 'row')})"


def table(rows: Sequence[Sequence[str]], left: Sequence[int] = (0,)) -> str:
    """Aligned columns, to the right except those in `left`."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]

    def padded(index: int, cell: str) -> str:
        gap = " " * (widths[index] - _width(cell))
        return cell + gap if index in left else gap + cell

    return "\n".join("  ".join(padded(*entry) for entry in enumerate(row)).rstrip() for row in cells)


def _width(cell: str) -> int:
    return sum(2 if unicodedata.east_asian_width(c) in "WF" else not unicodedata.combining(c) for c in cell)
