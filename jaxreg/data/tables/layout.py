"""Where a table begins among rows of text, and what its columns are called."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from jaxreg.data.columns.cells import is_missing, readings
from jaxreg.data.columns.names import default_names, distinct_names, quoted
from jaxreg.data.columns.table import Chunk, Locator, Text
from jaxreg.runtime.errors import InputError, Keyword, Message, listing
from jaxreg.runtime.text import counted

MAX_COLUMNS = 10_000
LAYOUT_ROWS = 100


class Record(NamedTuple):
    """A row that is not blank."""

    line: int
    cells: list[str]

    def is_followed_by(self, other: "Record") -> bool:
        """Whether no blank row can lie between them. Cells may span lines."""
        return other.line - self.line == 1 or any("\n" in cell or "\r" in cell for cell in self.cells)


@dataclass(frozen=True)
class Layout:
    names: tuple[str, ...]
    has_header: bool
    start: int  # how many records come before the data
    notes: tuple[str, ...]

    def chunk(self, records: Sequence[Record], names: Iterable[str], locate: Locator) -> Chunk:
        """Those columns of some records, none of which may be ragged."""
        width, wanted = len(self.names), set(names)
        for row, (_, cells) in enumerate(records):
            if len(cells) != width and (len(cells) < width or _used_width(cells) > width):
                detail = (
                    f"it ends with {quoted(cells[-1])}, before column {quoted(self.names[len(cells)])}"
                    if len(cells) < width
                    else f"{quoted(cells[_used_width(cells) - 1])} lies beyond {quoted(self.names[-1])}"
                )
                raise InputError(f"{locate(row)} has {len(cells)} of {width} columns: {detail}")
        columns = list(zip(*(record.cells for record in records), strict=False)) or [()] * width
        named = zip(self.names, columns, strict=False)
        return Chunk.of(len(records), {n: Text.of(cells) for n, cells in named if n in wanted}, locate)


def require_narrow(width: int) -> None:
    if width > MAX_COLUMNS:
        raise InputError(f"the table has {width:,} columns; the limit is {MAX_COLUMNS:,}")


def usual_width(records: Sequence[Record]) -> int:
    """The commonest number of cells; the greatest if there is a tie."""
    counts = Counter(len(record.cells) for record in records)
    return max(
        counts, key=lambda width: (width > 1 and 4 * counts[width] >= len(records), counts[width], width)
    )


def find_layout(records: Sequence[Record], header: bool | None) -> Layout:
    """Judges the first records. `header` says whether there is one, if the user did."""
    if not records:
        raise InputError("the table is empty")
    widest = max(_used_width(record.cells) for record in records)
    require_narrow(widest)
    top = records[: max(10, min(LAYOUT_ROWS, 20_000 // max(widest, 1)))]
    width = usual_width(top)
    numeric = _numeric_columns([record.cells for record in top if len(record.cells) == width])
    at = None if header is False else _header_position(top, numeric, required=bool(header))
    first = _data_position(top, numeric) if at is None else at
    start = first if at is None else at + 1
    # Columns at the end that have neither a name nor a value are not part of the table.
    used = min(width, max((_used_width(record.cells) for record in records[start:]), default=0))
    if at is None:
        names = default_names(max(used, 1))
    else:
        names = distinct_names(_headings(records[at].cells, [record.cells for record in top[start:]], used))

    notes: list[str] = []
    if first:
        title = quoted(" ".join(top[0].cells).strip())
        notes.append(f"skipped {counted(first, 'row')} above the table, starting with {title}")
    repeated = [n for n in names if n.endswith(".1") and at is not None and n not in records[at].cells]
    if repeated:
        notes.append(f"some columns have the same name, so the later ones are called {listing(repeated)}")
    if at is None and header is None:
        found = f"found no header, so the columns are called {listing(names, most=3)}; see "
        notes.append(Message(found, Keyword("header", True)))
    gaps = [above.line + 1 for above, below in pairwise(records[start:]) if not above.is_followed_by(below)]
    if gaps:
        notes.append(f"skipped blank rows within the table, starting with row {gaps[0]}")
    return Layout(names, at is not None, start, tuple(notes))


def _used_width(cells: Sequence[str]) -> int:
    return next((j for j in range(len(cells), 0, -1) if cells[j - 1].strip()), 0)


def _filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def _numeric_columns(rows: list[list[str]]) -> list[int]:
    numeric = []
    for j, column in enumerate(zip(*rows[-20:], strict=True)):
        numbers = [bool(readings(cell)) for cell in column if not is_missing(cell)]
        if numbers and (2 * sum(numbers) >= len(numbers) or all(numbers[len(numbers) * 3 // 4 :])):
            numeric.append(j)
    return numeric


def _split(cells: list[str], numeric: list[int]) -> tuple[list[float], list[str]]:
    """The numbers and the words that a row has in the numeric columns."""
    present = [cells[j] for j in numeric if j < len(cells) and not is_missing(cells[j])]
    numbers = [min(found) for cell in present if (found := readings(cell))]
    return numbers, [cell for cell in present if not readings(cell)]


def _header_position(records: Sequence[Record], numeric: list[int], required: bool) -> int | None:
    """The header is the fullest row above the numbers that has words in their columns."""
    width = max(_used_width(record.cells) for record in records[-20:])
    candidates: list[int] = []
    for at, (_, cells) in enumerate(records):
        numbers, words = _split(cells, numeric)
        is_wide = 2 * _filled(cells) >= min(width, usual_width(records))
        if is_wide and len(numbers) > len(words) and (2 * len(numbers) > len(numeric) or len(cells) >= width):
            if not candidates and (required or _is_numbered_header(records[at:], numeric)):
                return at
            break
        if is_wide and (words or not numeric):
            candidates.append(at)
    if not candidates:
        return _data_position(records, numeric) if required or not numeric else None
    fullest = max(min(width, _filled(records[at].cells)) for at in candidates)
    full = [at for at in candidates if _filled(records[at].cells) >= fullest]
    if numeric:  # a gap ends a block of titles; within a block, names come before units
        while len(full) > 1 and records[full[-1]].line - records[full[0]].line > full[-1] - full[0]:
            full.pop(0)
    numbers, words = _split(records[full[0]].cells, numeric)
    if len(numbers) >= len(words) > 0 and not required and not all(map(_is_year, numbers)):
        raise _unclear_header(records[full[0]])
    return full[0]


def _is_numbered_header(records: Sequence[Record], numeric: list[int]) -> bool:
    """Whether a first row that is mostly numbers is a header, such as `id,2019,2020`. Raises if it may be."""
    numbers, words = _split(records[0].cells, numeric)
    below = [number for record in records[1:20] for number in _split(record.cells, numeric)[0]]
    years = len(numbers) > 1 and all(map(_is_year, numbers)) and not all(map(_is_year, below))
    counting = len(numbers) > 1 and numbers == list(range(len(numbers)))
    if words and (years or counting):
        return True
    fractional = 4 * sum(not number.is_integer() for number in below) > 3 * len(below)
    unnamed_index = not records[0].cells[0].strip()
    in_order = numbers in (sorted(set(numbers)), sorted(set(numbers), reverse=True))
    if words or (years and in_order) or (counting and (fractional or unnamed_index or len(numbers) > 3)):
        raise _unclear_header(records[0])
    return False


def _is_year(number: float) -> bool:
    return number.is_integer() and 1900 <= number <= 2100


def _unclear_header(record: Record) -> InputError:
    return InputError(
        f"line {record.line} ({listing(record.cells, most=5)}) could be column names or data; ",
        Message("say which with ", Keyword("header", True), " or ", Keyword("header", False)),
    )


def _data_position(records: Sequence[Record], numeric: list[int]) -> int:
    """Where a table with no header begins: below any titles, which leave most columns empty."""
    width = usual_width(records)
    for at, (_, cells) in enumerate(records):
        numbers, words = _split(cells, numeric)
        if numbers or 2 * _filled(cells) > width or (len(cells) >= width and numeric and not words):
            return at
    return 0


def _headings(cells: list[str], rows: list[list[str]], width: int) -> list[str]:
    if cells[0].strip() == "#" and len(cells) == width + 1 > 1:  # as NumPy's savetxt writes it
        cells = cells[1:]
    cells = [cells[0].removeprefix("# "), *cells[1:]]
    counts_rows = all(row[0].strip() == str(i) for i, row in enumerate(rows, 1))
    if len(cells) == width - 1 and counts_rows and len(rows) > 2:  # R writes no heading over its row numbers
        cells = ["", *cells]
    return cells[: max(_used_width(cells), width, 1)]
