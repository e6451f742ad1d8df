"""Reading a chunk's columns as numbers, the same way for fitting and predicting."""

import math
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from jaxreg.data.columns.cells import TRUTH, is_missing, read_number, readings, spell
from jaxreg.data.columns.names import quoted
from jaxreg.data.columns.table import Chunk, Table, take_columns
from jaxreg.runtime.errors import InputError, Keyword, Message


class MissingCodes:
    """The user's own ways of writing a missing value. -200 also stands for -200.0 and -200,0."""

    def __init__(self, codes: Sequence[str]) -> None:
        self._words = {code.strip().casefold() for code in codes}
        self.numbers = [n for code in codes if (n := _either_mark(code)) is not None]

    def __contains__(self, cell: str) -> bool:
        is_word = cell.strip().casefold() in self._words
        return is_word or (bool(self.numbers) and _either_mark(cell) in self.numbers)


def _either_mark(cell: str) -> float | None:
    number = read_number(cell, ".")
    return read_number(cell, ",") if number is None else number


def read_numbers(
    table: Table, chunk: Chunk, names: Sequence[str], na: MissingCodes
) -> tuple[np.ndarray, np.ndarray]:
    """Columns as a matrix with NaN for missing values, and their sums (NaN where one is missing)."""
    if all(name in chunk.positions for name in names):
        matrix = take_columns(chunk.matrix, [chunk.positions[name] for name in names])
    else:
        matrix = np.empty((len(chunk), len(names)), order="F")
        for j, name in enumerate(names):
            stored = chunk.positions.get(name)
            matrix[:, j] = _parse(table, chunk, name, na) if stored is None else chunk.matrix[:, stored]
    for code in na.numbers:
        matrix = np.where(matrix == code, np.nan, matrix)
    # Sums find the columns that need a closer look, in one pass and with no temporary of the matrix's size.
    with np.errstate(all="ignore"):
        sums = np.einsum("ij->j", matrix)
    for j in np.flatnonzero(~np.isfinite(sums)).tolist():
        if (infinite := np.isinf(matrix[:, j])).any():
            row = int(infinite.argmax())
            value = spell(float(matrix[row, j]))
            remedy = Message(Keyword("na", value), " treats it as missing")
            raise cell_error(chunk.locate(row), names[j], f"{value} is not a finite number; ", remedy)
    return matrix, sums


def cell_error(place: str, name: str, *problem: str | Keyword) -> InputError:
    return InputError(f"{place}, column {quoted(name)}: ", *problem)


def plain_numbers(cells: Sequence[str]) -> np.ndarray | None:
    """A shortcut for the usual column, in which every cell is empty or a number as Python writes them."""
    if "_" not in "".join(cells):
        with suppress(ValueError):
            return np.array([float(cell) if cell else math.nan for cell in cells])
    return None


def _parse(table: Table, chunk: Chunk, name: str, na: MissingCodes) -> np.ndarray:
    codes, values = chunk.texts[name]
    mark = table.decimal
    if mark == "." and (plain := plain_numbers(values)) is not None:
        return plain[codes]
    numbers = [_number(value, mark, na) for value in values]
    if all(number is None or math.isnan(number) for number in numbers):
        numbers = [TRUTH.get(value.strip().lower(), n) for value, n in zip(values, numbers, strict=True)]
    unread = np.array([number is None for number in numbers], bool)[codes]
    if unread.any():
        row = int(unread.argmax())
        raise cell_error(chunk.locate(row), name, _why_not_a_number(values[codes[row]].strip(), mark))
    return np.array(numbers, np.float64)[codes]


def _number(cell: str, mark: str | None, na: MissingCodes) -> float | None:
    if mark:
        number = read_number(cell, mark)
    else:
        candidates = readings(cell)
        number = candidates.pop() if len(candidates) == 1 else None
    return math.nan if number is None and (is_missing(cell) or cell in na) else number


def _why_not_a_number(cell: str, mark: str | None) -> str:
    candidates, cell = sorted(readings(cell)), quoted(cell)
    if len(candidates) > 1:
        either = " or ".join(map(spell, candidates))
        marks = Message(Keyword("decimal", "."), " or ", Keyword("decimal", ","))
        return Message(f"{cell} could be {either}; give the decimal mark with ", marks)
    if candidates:
        return Message(f"{cell} is not a number when the decimal mark is '{mark}'; set ", Keyword("decimal"))
    remedy = Message("add it to ", Keyword("na"), ", or the column to ", Keyword("categorical"))
    return Message(f"{cell} is not a number; ", remedy)
