"""Reading a chunk's columns as numbers, the same way for fitting and predicting."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from jaxreg.data.columns.cells import (
    MISSING,
    TRUTH,
    is_flagged,
    is_missing,
    may_be_label,
    read_number,
    readings,
    spell,
    symbol_in,
)
from jaxreg.data.columns.dates import YEAR_LAST, read_date
from jaxreg.data.columns.names import quoted
from jaxreg.data.columns.table import Chunk, Table, Text, take_columns
from jaxreg.runtime.errors import InputError, Keyword, Message, printable

type Span = tuple[float, float]


@dataclass(frozen=True)
class Input:
    """A source column: a category if it has levels, otherwise a number."""

    name: str
    levels: tuple[str, ...] | None = None  # the first is the baseline; "" is the missing category
    mean: float | None = None  # stands in for a missing number
    unit: str | None = None  # "days" for dates, and "hours" for times of day
    # How it was written, which does not change what the encoded column is.
    dayfirst: bool | None = field(default=None, compare=False)
    symbol: str | None = field(default=None, compare=False)  # a currency's, or %
    span: Span | None = field(default=None, compare=False)
    codes: tuple[float, ...] = field(default=(), compare=False)


class MissingCodes:
    """The user's word on what is missing, and what is not. -200 also stands for -200.0 and -200,0."""

    def __init__(self, codes: Sequence[str] = (), exempt: Sequence[str] = ()) -> None:
        self._words, self._kept = ({text.strip().casefold() for text in texts} for texts in (codes, exempt))
        self.numbers = [n for code in codes if (n := _either_mark(code)) is not None]
        self.exempt = [n for text in exempt if (n := _either_mark(text)) is not None]
        if both := [text for text in exempt if text in self]:
            raise InputError(f"{quoted(both[0])} is in both ", Keyword("na"), " and ", Keyword("not_na"))

    def __contains__(self, cell: str) -> bool:
        is_word = cell.strip().casefold() in self._words
        return is_word or (bool(self.numbers) and _either_mark(cell) in self.numbers)

    def is_no_number(self, cell: str) -> bool:
        return is_missing(cell) or cell in self

    def is_no_level(self, level: str) -> bool:
        return (level.lower() in MISSING and level.casefold() not in self._kept) or level in self


def _either_mark(cell: str) -> float | None:
    number = read_number(cell, ".")
    return read_number(cell, ",") if number is None else number


class NotANumber(InputError):
    """A word in a column of numbers, which may be a column of words after all."""

    def __init__(self, *parts: str | Keyword, column: str = "") -> None:
        super().__init__(*parts)
        self.column = column


def cell_error(place: str, name: str, *problem: str | Keyword) -> InputError:
    return InputError(f"{place}, column {quoted(name)}: ", *problem)


def plain_numbers(cells: Sequence[str], mark: str | None = ".") -> np.ndarray:
    """A shortcut for the usual cells, which are numbers as Python writes them. NaN for any other."""
    unusual = re.compile({".": "_", ",": "[_.]", None: "[_.,]"}[mark])
    if unusual.search("".join(cells)):
        cells = ["" if unusual.search(cell) else cell for cell in cells]
    numbers = []
    for cell in cells if mark != "," else (cell.replace(",", ".") for cell in cells):
        try:
            numbers.append(float(cell))
        except ValueError:
            numbers.append(math.nan)
    return np.array(numbers)


class Reader:
    """Reads one table. It starts from what a model knows of its `columns` and `decimal` mark, if anything.

    What the table itself shows comes first, and what is known settles cells that could be read in two ways.
    """

    def __init__(
        self, table: Table, na: MissingCodes, columns: Mapping[str, Input] = {}, decimal: str | None = None
    ) -> None:
        self._table, self._na, self._decimal = table, na, decimal
        self.columns = dict(columns)
        self._orders: dict[str, bool | None] = {}
        self._bare: set[str] = set()  # the columns that have had a number with no symbol
        self._percent: dict[str, tuple[str, str]] = {}  # and where others first had one with %
        self._flagged: Counter[str] = Counter()
        self._as_trained: Counter[str] = Counter()

    def column(self, name: str) -> Input:
        return self.columns.get(name) or Input(name)

    def numbers(self, chunk: Chunk, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Columns as a matrix with NaN for missing values, and their sums (NaN where one is missing)."""
        dates = {name for name in names if name in self.columns and self.columns[name].unit}
        stored = {
            name: chunk.positions[name] for name in names if name in chunk.positions and name not in dates
        }
        if len(stored) == len(names):
            matrix = take_columns(chunk.matrix, list(stored.values()))
        else:
            matrix = np.empty((len(chunk), len(names)), order="F")
            for j, name in enumerate(names):
                read = self._dates if name in dates else self._parse
                matrix[:, j] = chunk.matrix[:, stored[name]] if name in stored else read(chunk, name)
        self._bare.update(stored)
        for name in self._bare.intersection(self._percent):
            place, cell = self._percent[name]
            raise cell_error(place, name, f"{quoted(cell)} has a %, but other cells have none")
        for code in self._na.numbers:
            matrix = np.where(matrix == code, np.nan, matrix)
        # Sums find the columns that need a closer look, in one pass and with no large temporary.
        with np.errstate(all="ignore"):
            sums = np.einsum("ij->j", matrix)
        for j in np.flatnonzero(~np.isfinite(sums)).tolist():
            if (infinite := np.isinf(matrix[:, j])).any():
                row = int(infinite.argmax())
                value = spell(float(matrix[row, j]))
                remedy = Message(Keyword("na", value), " treats it as missing")
                raise cell_error(chunk.locate(row), names[j], f"{value} is not a finite number; ", remedy)
        return matrix, sums

    def _parse(self, chunk: Chunk, name: str) -> np.ndarray:
        text = chunk.texts[name]
        joined = "".join(text.values)
        shown, likely = self._table.marks if "." in joined or "," in joined else (".", None)
        usual = shown or self._decimal or likely
        numbers = plain_numbers(text.values, usual)
        odd = {j: text.values[j] for j in np.flatnonzero(np.isnan(numbers)).tolist()}
        counts = np.bincount(text.codes, minlength=len(numbers))
        read = {j: self._number(value, shown, usual, int(counts[j])) for j, value in odd.items()}
        if len(odd) == len(numbers) and all(n is None or math.isnan(n) for n in read.values()):
            read = {j: TRUTH.get(value.strip().lower(), read[j]) for j, value in odd.items()}
        if (row := _fill(numbers, read, text)) is not None:
            problem = cell_error(chunk.locate(row), name, _why_not_a_number(text.cell(row), shown))
            raise NotANumber(problem.message, column=name)

        self._flagged[name] += int(counts[[j for j, value in odd.items() if is_flagged(value)]].sum())
        if not shown and usual != likely:
            self._as_trained[name] += int(counts[[len(readings(value)) > 1 for value in text.values]].sum())
        symbols = np.zeros(len(numbers), "U1")
        symbols[list(odd)] = list(map(symbol_in, odd.values()))
        # Zero is the same in any unit.
        has_unit = (np.nan_to_num(numbers) != 0) & ~np.isin(numbers, self._na.numbers)
        rows = np.flatnonzero(has_unit[text.codes])
        firsts = np.unique(symbols[text.codes[rows]], return_index=True)[1] if symbols.any() else slice(1)
        for row in np.sort(rows[firsts]).tolist():
            self._note_symbol(chunk.locate(row), name, text.cell(row))
        return numbers[text.codes]

    def _number(self, cell: str, shown: str | None, usual: str | None, uses: int) -> float | None:
        number = read_number(cell, usual) if usual else None
        if number is None and not shown and len(candidates := readings(cell)) == 1:
            number = candidates.pop()
        return self._gap(cell, uses) if number is None else number

    def _gap(self, cell: str, uses: int = 1) -> float | None:
        """NaN if the cell says that there is no value, or is the label of a total."""
        return math.nan if self._na.is_no_number(cell) or may_be_label(cell, uses) else None

    def _note_symbol(self, place: str, name: str, cell: str) -> None:
        """Refuses mixed units. Spreadsheets often show a currency in the first row alone."""
        symbol, known = symbol_in(cell), self.column(name).symbol
        if symbol and known and symbol != known:
            raise cell_error(place, name, f"{quoted(cell)} is in {symbol}, but the column is in {known}")
        if symbol:
            self.columns[name] = replace(self.column(name), symbol=symbol)
        elif name in self._percent:
            raise cell_error(place, name, f"{quoted(cell)} has no %, but other cells have")
        else:
            self._bare.add(name)
        if symbol == "%":
            self._percent.setdefault(name, (place, cell))

    def _dates(self, chunk: Chunk, name: str) -> np.ndarray:
        text, unit = chunk.text(name), self.column(name).unit
        numbers, read = np.empty(len(text.values)), {}
        for j, value in enumerate(text.values):
            order = self._dayfirst(name, value)
            date = None if order is None or value in self._na else read_date(value, order, unit)
            read[j] = self._gap(value) if date is None else date
        if (row := _fill(numbers, read, text)) is not None:
            problem = "is not a time of day" if unit == "hours" else "is not a date, such as 2026-03-01"
            if self._dayfirst(name, text.cell(row)) is None:
                either = (
                    "could have the day or the month first; write dates as 2026-03-01, or read the file with "
                )
                problem = Message(either, Keyword("dayfirst", True), " or ", Keyword("dayfirst", False))
            raise cell_error(chunk.locate(row), name, f"{quoted(text.cell(row))} ", problem)
        return numbers[text.codes]

    def _dayfirst(self, name: str, cell: str) -> bool | None:
        """The order of day and month, which one date anywhere in the column may show. None if in doubt."""
        if not (found := YEAR_LAST.match(cell)):
            return True
        if name not in self._orders:
            cells = (value for part in self._table.chunks([name], [name]) for value in part.text(name).values)
            pairs = ((int(date[1]), int(date[3])) for date in filter(None, map(YEAR_LAST.match, cells)))
            order = self._table.dayfirst
            if order is None:
                known = True if found[2] == "." else self.column(name).dayfirst
                order = next((first > 12 for first, second in pairs if max(first, second) > 12), known)
            self._orders[name] = order
            self.columns[name] = replace(self.column(name), dayfirst=order)
        return int(found[1]) == int(found[3]) or self._orders[name]

    def notes(self) -> list[str]:
        counts = {
            "read numbers without the flag after them, such as *": +self._flagged,
            f"took '{self._decimal}' for the decimal mark, as in training": +self._as_trained,
        }
        return [f"{what} ({counts_by_column(where)})" for what, where in counts.items() if where]


def counts_by_column(counts: Counter[str], most: int = 8) -> str:
    shown = ", ".join(f"{count:,} in {printable(name)}" for name, count in counts.most_common(most))
    return shown + (f", and some in {len(counts) - most} more columns" if len(counts) > most else "")


def _fill(numbers: np.ndarray, read: Mapping[int, float | None], text: Text) -> int | None:
    """Puts in the numbers that some of a column's values were read as. Returns the first row with none."""
    numbers[list(read)] = np.array(list(read.values()), np.float64)
    unread = np.isin(text.codes, [j for j, number in read.items() if number is None])
    return int(unread.argmax()) if unread.any() else None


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
