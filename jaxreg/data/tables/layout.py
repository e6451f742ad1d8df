"""Where a table begins among rows of text, what its columns are called, and what each row is."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from itertools import groupby, islice, pairwise, takewhile
from statistics import median_low
from typing import NamedTuple

from jaxreg.data.columns.cells import is_figure, is_missing, looks_numeric, readings
from jaxreg.data.columns.names import default_names, distinct_names
from jaxreg.runtime.errors import InputError, Keyword, Message, listing

MAX_COLUMNS = 10_000
LAYOUT_ROWS = 1000  # the table must begin among these

COMMENT_MARKS = "#%/!"
_COMMENT = re.compile(r"\s*(?:#(?![A-Z/0]{3})|%|//|!)")  # but not #N/A
_LIMIT = re.compile(r"\s*[<>≤≥] ?\d")  # a reading that is out of range
_UNIT = re.compile(
    r"[(\[].*[)\]]|.*[/%°^²³$€£].*|[kMGhcmµμunp]?(?:m|g|s|l|L|A|V|W|J|N|K|Pa|Hz|Wh|bar|mol|Ω)[23]?"
    r"|(?i:(?:deg.*|sec|second|min|minute|h|hr|hour|d|day|yr|year|met(?:er|re)|ft|in|lb|pp[mb]|db|rpm|unit"
    r"|usd|eur|gbp|kelvin|celsius|volt|count|percent)s?)|[CF]"
)


class Record(NamedTuple):
    """A row that is not blank, with its first and last lines."""

    line: int
    last: int
    cells: list[str]


class Role(Enum):
    DATA = "row"
    REMARKED = "remark"  # data, and words after the last column of aligned text
    LABELLED = "label"  # it begins with a word where a number belongs: a total, a footer or a mistake
    HEADING = "heading"
    RAGGED = "ragged row"
    TEXT = "text row"
    COMMENT = "comment"
    REPEAT = "repeated header"


ROWS_OF_DATA = (Role.DATA, Role.REMARKED, Role.LABELLED, Role.HEADING)  # unless the table has ended


@dataclass(frozen=True)
class Layout:
    width: int
    figures: tuple[int, ...]  # the columns of numbers and dates
    labels: frozenset[str] = frozenset()  # what the other columns hold, so far as is known
    aligned: bool = False
    numbered: bool = False  # the first column counts the rows
    names: tuple[str, ...] = ()
    header: int = 0  # its line, if there is one
    units: int = 0  # the rows between it and the data
    start: int = 0  # the lines above the data
    headings: frozenset[tuple[str, ...]] = frozenset()  # the header and units, which may come again
    spacing: int = 0  # blank lines between rows
    notes: tuple[str, ...] = ()

    def sort(self, cells: Sequence[str]) -> tuple[list[str], list[str]]:
        """The figures and the words that a row has in the columns of figures."""
        present = [cells[j] for j in self.figures[:200] if j < len(cells) and not is_missing(cells[j])]
        known = list(map(is_figure, present))
        figures = [cell for cell, figure in zip(present, known, strict=True) if figure]
        return figures, [cell for cell, figure in zip(present, known, strict=True) if not figure]

    def heading(self, cells: list[str]) -> list[str]:
        """A row as names, without the mark of a comment or a label such as `Columns:`."""
        is_label = cells[0].endswith(":") and len(cells) > self.width
        if self.aligned and len(cells) > 1 and (is_label or not cells[0].strip(COMMENT_MARKS)):
            cells = cells[1:]
        # R and pandas print no name over their row numbers.
        if self.numbered and len(cells) == self.width - 1 > (not self.aligned) and not is_comment(cells[0]):
            return ["", *cells]
        return [re.sub(r"^\s*(#+ +|// *)(?=\S)", "", cells[0]), *cells[1:]]

    def is_plain(self, cells: Sequence[str]) -> bool:
        """A quick test that passes nearly every row of data, and no other row."""
        fits = len(cells) == self.width and bool(self.figures) and cells[0][:1] not in COMMENT_MARKS
        return fits and looks_numeric(cells[self.figures[0]]) and looks_numeric(cells[self.figures[-1]])

    def role(self, cells: Sequence[str]) -> Role:
        filled = _filled(cells)
        if filled in self.headings:
            return Role.REPEAT
        figures, words = self.sort(cells)
        fits = len(cells) >= self.width >= used_width(cells)
        labelled = bool(words) and _filled(words[:1]) == filled[:1]
        marked = is_comment(cells[0]) and self.figures and cells[0].strip() not in self.labels
        if marked and (self.figures[0] == 0 or not figures or not fits or cells[0].lstrip()[1:2] == " "):
            return Role.COMMENT
        if not fits:
            remark = len(cells) > self.width and not any(map(is_figure, cells[self.width :]))
            if self.aligned and remark and not words and self.width - 1 in self.figures:
                return Role.REMARKED
            is_text = not any(map(is_figure, filled)) if self.figures else len(filled) == 1
            return Role.TEXT if labelled or (is_text and self.labels.isdisjoint(filled)) else Role.RAGGED
        if len(words) > len(figures) and self.labels.isdisjoint(filled):
            if len(set(words)) > 1 or len(filled) > len(words) == 1:
                return Role.HEADING
            if len(filled) == 1 < self.width:
                return Role.TEXT
        return Role.LABELLED if labelled else Role.DATA


def is_comment(cell: str) -> bool:
    return _COMMENT.match(cell) is not None


def require_narrow(width: int) -> None:
    if width > MAX_COLUMNS:
        raise InputError(f"the table has {width:,} columns; the limit is {MAX_COLUMNS:,}")


def used_width(cells: Sequence[str]) -> int:
    return next((j for j in range(len(cells), 0, -1) if cells[j - 1].strip()), 0)


def _filled(cells: Iterable[str]) -> tuple[str, ...]:
    return tuple(filter(None, (cell.strip().lstrip("\ufeff") for cell in cells)))


def find_layout(
    records: Sequence[Record], header: bool | None, at_top: bool, phrases: Sequence[Record] | None = None
) -> Layout:
    """Judges the first records. The user may have said whether there is a header, or that it is `at_top`.

    For text that is aligned by spaces, `phrases` are the same rows split only at wider gaps.
    """
    if not records:
        raise InputError("the table is empty")
    require_narrow(max(len(record.cells) for record in records))
    core = _core(records, at_top)
    rows = [record.cells for record in core[:100]]
    figures = tuple(j for j, column in enumerate(zip(*rows[-20:], strict=True)) if _holds_figures(column))
    others = set(range(len(rows[0]))).difference(figures) if figures else ()
    labels = frozenset(
        label for label in _filled(row[j] for row in rows[1:] for j in others) if not is_missing(label)
    )
    numbered = len(rows) > 2 and any(all(row[0] == str(i) for i, row in enumerate(rows, k)) for k in (0, 1))
    layout = Layout(
        max(1, *(used_width(record.cells) for record in core)), figures, labels, phrases is not None, numbered
    )
    if phrases:  # names may have spaces in them
        plain = {
            r.line for r in records if r.line >= core[0].line or len(layout.heading(r.cells)) == layout.width
        }
        wider = {r.line: r for r in phrases if r.line not in plain and _fullness(r.cells, layout)}
        records = [wider.get(record.line, record) for record in records]

    first = _first_row(records, records.index(core[0]), layout) if figures else len(records)
    top = _heading_rows(records[:first], layout, at_top)
    if not figures:
        first = records.index(top[0]) if top else 0
    elif top and not is_comment(top[0].cells[0]):
        first = records.index(top[0])
        numbers, words = layout.sort(top[0].cells)
        if header is None and len(numbers) >= len(words) and not all(map(_is_year, _numbers(numbers))):
            raise _unclear_header(top[0])
    elif (header and not top) or (header is None and _is_numbered_header(records[first:], layout)):
        top = [records[first]]
    top = [] if header is False else top
    while first and not top and _lacks_figures(records[first - 1].cells, layout):
        first -= 1
    start = top[-1].last if top else records[first].line - 1

    # Columns at the end that have neither a name nor a value are not part of the table.
    cells = layout.heading(top[0].cells) if top else default_names(layout.width)
    names = distinct_names(cells[: max(used_width(cells), layout.width)])
    notes: list[str] = []
    if top and (repeated := [n for n in names if n.endswith(".1") and n not in top[0].cells]):
        notes.append(f"some columns have the same name, so the later ones are called {listing(repeated)}")
    if not top and header is None:
        found = f"found no header, so the columns are called {listing(names, most=3)}; see "
        notes.append(Message(found, Keyword("header", True)))
    gaps = [after.line - before.last - 1 for before, after in pairwise(core)]
    return replace(
        layout,
        width=len(names),
        figures=tuple(j for j in figures if j < len(names)),
        names=names,
        header=top[0].line if top else 0,
        units=len(top[1:]),
        start=start,
        headings=frozenset(_filled(record.cells) for record in top if layout.sort(record.cells)[1]),
        spacing=median_low(gaps) if len(gaps) > 2 else 0,
        notes=tuple(notes),
    )


def _core(records: Sequence[Record], at_top: bool) -> Sequence[Record]:
    """Rows that surely belong to the table: the first sizeable stretch under a header, or the largest.

    Lines of settings such as `gain,2` hold one number each, and count for little.
    """
    plain = [record for record in records if not is_comment(record.cells[0])]
    if len(plain) == 1:  # a header, over labels such as #1
        plain = list(records[records.index(plain[0]) :])
    runs = list(_runs(plain)) or list(_runs(records))
    if not runs or (len(runs[0][0]) < len(plain) / 4 and max(size for _, size, _ in runs) < 0.2):
        widths = Counter(len(record.cells) for record in plain or records)
        width = max(widths, key=lambda w: (w > 1 and 4 * widths[w] >= len(records), widths[w], w))
        return [record for record in records if len(record.cells) == width]
    largest, most, _ = max(runs, key=lambda run: run[1])
    headed = (rows for rows, size, has_header in runs if has_header and (at_top or size >= max(3, most / 10)))
    return next(headed, largest)


def _runs(records: Sequence[Record]) -> Iterator[tuple[list[Record], float, bool]]:
    """Consecutive rows of one width with numbers, their size, and whether as many words stand above them."""
    above = 0
    counted = ((record, sum(map(looks_numeric, record.cells[:12]))) for record in records)
    for (width, numeric), group in groupby(counted, lambda pair: (len(pair[0].cells), pair[1] > 0)):
        pairs = list(islice(group, 300))
        if numeric:
            yield [record for record, _ in pairs], sum(count - 0.95 for _, count in pairs), above == width
            if len(pairs) == 300:
                return
        above = 0 if numeric else width


def _holds_figures(column: Sequence[str]) -> bool:
    figures = [is_figure(cell) for cell in column if not is_missing(cell)]
    return bool(figures) and (2 * sum(figures) >= len(figures) or all(figures[len(figures) * 3 // 4 :]))


def _first_row(records: Sequence[Record], core: int, layout: Layout) -> int:
    """The position of the first row of data. Walks up from the core, past stray rows, to a header."""

    def is_data(cells: list[str], roles: Sequence[Role] = (Role.DATA, Role.REMARKED)) -> bool:
        figures, words = layout.sort(cells)
        is_wide = 2 * len(_filled(cells)) >= layout.width or 2 * len(figures) > len(layout.figures)
        cells = (
            cells[: layout.width] if len(cells) == len(records[core].cells) else cells
        )  # names of empty columns
        return len(figures) > len(words) and is_wide and layout.role(cells) in roles

    first = next((at for at in range(core, len(records)) if is_data(records[at].cells, ROWS_OF_DATA)), core)
    reach = first  # a header is passed if it is a repeat, or if data runs down to it
    for at in reversed(range(first)):
        cells = records[at].cells
        if is_data(cells):
            first = at
        elif (
            at < reach
            and _fullness(cells, layout)
            and not is_comment(cells[0])
            and layout.labels.isdisjoint(_filled(cells[:1]))
        ):
            unbroken = takewhile(lambda k: records[k].last + 1 == records[k + 1].line, range(at - 1, 0, -1))
            reach = next((k for k in unbroken if is_data(records[k].cells)), at)
            reach = next((k + 1 for k in range(reach) if records[k].cells == cells), reach)
            if reach == at:
                break
    return first


def _fullness(row: list[str], layout: Layout) -> float:
    """How many names a row would give the columns; 0 if it cannot be their header."""
    cells = layout.heading(row)
    figures, words = layout.sort(cells)
    filled = min(len(_filled(cells)), layout.width)
    if is_comment(row[0]) or layout.aligned:  # prose splits into any number of cells
        filled *= used_width(cells) == layout.width
    is_wordy = words or not layout.figures or (layout.numbered and not figures and not cells[0])
    return filled - 0.5 * bool(figures) if is_wordy and 2 * filled >= layout.width else 0


def _heading_rows(above: Sequence[Record], layout: Layout, at_top: bool) -> list[Record]:
    """The header among the rows above the data, followed by the rows of units under it."""
    # Values that overshoot the table describe the station, and so does all above them.
    for at, (*_, cells) in reversed(list(enumerate(above[:-1]))):
        if used_width(cells) > layout.width and sum(map(is_figure, cells)) > 1 and not is_comment(cells[0]):
            above = above[at + 1 :]
            break
    fullness = {record.line: _fullness(record.cells, layout) for record in above[:LAYOUT_ROWS]}
    rows = [record for record in above if fullness.get(record.line)]
    plain = [record for record in rows if not is_comment(record.cells[0])]
    if not rows:
        return []
    is_last = True
    if plain and not (all(map(_is_units, plain)) and len(plain) < len(rows)):
        most = max(fullness[record.line] for record in plain)
        last = max(at for at, record in enumerate(plain) if fullness[record.line] > most - 1)
        # A gap ends a block of titles. Within a block, names come before units.
        rows = [
            r
            for at, r in enumerate(plain[: last + 1])
            if at_top or not layout.figures or plain[last].line - r.last <= last - at
        ]
        is_last = layout.width == len(layout.figures) <= 2 and not at_top
    # But comments, and over two columns settings such as `operator,Ann`, look like names above the names.
    if layout.figures:
        named = [r for r in rows if not _is_units(r) and layout.labels.isdisjoint(_filled(r.cells[:1]))]
        rows = [*named[:: -1 if is_last else 1], *rows]
    elif is_last:
        rows.reverse()
    header = max(rows, key=lambda record: fullness[record.line])

    def describes_columns(record: Record) -> bool:
        figures, words = layout.sort(record.cells)
        is_rule = all(len(cell) > 3 and not cell.strip("-=_") for cell in record.cells)
        is_note = is_rule or layout.role(record.cells) in (Role.TEXT, Role.COMMENT)
        is_wordy = len(words) > max(1, len(figures)) or (_is_units(record) and len(words) >= len(figures))
        is_wordy &= not any(map(_LIMIT.match, words))
        return (is_note or is_wordy) and layout.labels.isdisjoint(_filled(record.cells))

    under = (record for record in above if record.line > header.line and layout.figures)
    return [header, *takewhile(describes_columns, under)]


def _lacks_figures(cells: list[str], layout: Layout) -> bool:
    """Whether a row is data whose figures are all missing, rather than a title."""
    return layout.role(cells) is Role.DATA and (
        layout.labels >= set(_filled(cells)) or 2 * len(_filled(cells)) > layout.width
    )


def _is_units(record: Record) -> bool:
    """Whether a row of words is unlike names: units, limits, or one word throughout."""
    cells = [cell for cell in _filled(record.cells) if not is_missing(cell) or "%" in cell]
    units = sum(bool(_UNIT.fullmatch(cell.lstrip("# ")) or _LIMIT.match(cell)) for cell in cells)
    return 2 * units > len(cells) or len(set(cells)) == 1 < len(cells)


def _is_numbered_header(records: Sequence[Record], layout: Layout) -> bool:
    """Whether a first row that is mostly numbers is a header, such as `id,2019,2020`. Raises if it may be."""
    figures, words = layout.sort(records[0].cells)
    numbers = _numbers(figures)
    below = [number for record in records[1:20] for number in _numbers(layout.sort(record.cells)[0])]
    steps = {after - before for before, after in pairwise(numbers)}
    in_order = bool(steps) and (min(steps) > 0 or max(steps) < 0)
    years = bool(steps) and all(map(_is_year, numbers)) and not all(map(_is_year, below))
    counting = bool(steps) and numbers == list(range(len(numbers)))
    # Such as wavelengths over absorbances.
    apart = in_order and len(below) > len(numbers) and min(numbers) > 10 * median_low(map(abs, below))
    apart |= len(steps) == 1 and in_order and len(numbers) > 3 and min(numbers) >= 100
    others = set(_filled(records[0].cells)).difference(_filled(figures), layout.labels)
    if (words and (years or counting or apart)) or (others and years and steps == {1} and len(numbers) > 2):
        return True
    fractional = 4 * sum(not number.is_integer() for number in below) > 3 * len(below)
    unnamed_index = not records[0].cells[0].strip()
    counting &= fractional or unnamed_index or len(numbers) > 3
    if words or apart or counting or (years and in_order):
        raise _unclear_header(records[0])
    return False


def _numbers(cells: Iterable[str]) -> list[float]:
    return [min(found) for cell in cells if (found := readings(cell))]


def _is_year(number: float) -> bool:
    return number.is_integer() and 1900 <= number <= 2100


def _unclear_header(record: Record) -> InputError:
    return InputError(
        f"line {record.line} ({listing(record.cells, most=5)}) could be column names or data; ",
        Message("say which with ", Keyword("header", True), " or ", Keyword("header", False)),
    )
