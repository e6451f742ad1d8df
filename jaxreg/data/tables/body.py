"""Which rows below the header are data, and where the table ends. Text files and sheets share this."""

from collections import Counter, deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxreg.data.columns.names import quoted
from jaxreg.data.columns.table import Chunk, Text, rows_from
from jaxreg.data.tables.layout import ROWS_OF_DATA, Layout, Record, Role, used_width
from jaxreg.runtime.errors import InputError, Keyword
from jaxreg.runtime.text import counted

_LONGEST_FOOTER = 1000


class Piece(NamedTuple):
    """A block of lines, counted from 1."""

    chunk: Chunk  # the rows that may be data
    lines: np.ndarray  # on which those begin
    lasts: np.ndarray  # and end
    odd: Sequence[tuple[Record, Role]]  # every row that is neither blank nor plain data
    length: int


def piece_of(records: Sequence[Record], layout: Layout, names: Iterable[str], length: int) -> Piece:
    """Those columns of some records, as text."""
    roles = [Role.DATA if layout.is_plain(record.cells) else layout.role(record.cells) for record in records]
    kept = [record for record, role in zip(records, roles, strict=True) if role in ROWS_OF_DATA]
    columns = list(zip(*(record.cells for record in kept), strict=False)) or [()] * layout.width
    wanted = set(names)
    texts = {
        name: Text.of(cells) for name, cells in zip(layout.names, columns, strict=False) if name in wanted
    }
    lines, lasts = np.array([record[:2] for record in kept], np.intp).reshape(-1, 2).T
    odd = [(record, role) for record, role in zip(records, roles, strict=True) if role is not Role.DATA]
    return Piece(Chunk.of(len(kept), texts, rows_from(0)), lines, lasts, odd, length)


class Body:
    """One pass over the rows. After a blank line, rows that do not fit are a footer, unless data follows."""

    def __init__(self, layout: Layout, unit: str) -> None:
        self._layout, self._unit = layout, unit
        self._end = self._given = layout.start  # the last line of data, and the last that was handed on
        self._blank = 0
        self._skipped: Counter[Role] = Counter()
        self._tail: list[tuple[Record, Role]] = []  # the odd rows after the last line of data
        self._after_gap = False

    def chunks(self, pieces: Iterable[Piece]) -> Generator[Chunk]:
        """The pieces begin just under the header."""
        held: deque[Piece] = deque()
        above = self._layout.start
        for piece in pieces:
            held.append(piece._replace(lines=piece.lines + above, lasts=piece.lasts + above))
            goes_on = self._follow(piece, above)
            above += piece.length
            while held and not (held[0].lasts > self._end).any():
                yield from self._rows_of(held.popleft())
            if not goes_on:
                break
        for piece in held:
            yield from self._rows_of(piece)

    def _follow(self, piece: Piece, above: int) -> bool:
        """Moves the end of the table down through a piece. False if another table begins there."""
        odd_lines = [record.line for record, _ in piece.odd]
        plain = np.append(0, above + piece.lasts[~np.isin(piece.lines, odd_lines)])
        for (line, last, cells), role in piece.odd:
            self._reach(int(plain[np.searchsorted(plain, above + line) - 1]))
            previous = self._tail[-1][0].last if self._tail else self._end
            self._after_gap |= above + line - previous - 1 > self._layout.spacing
            titled = any(role is Role.TEXT for _, role in self._tail[-1:])
            self._tail.append((Record(above + line, above + last, cells), role))
            if self._after_gap and (role is Role.HEADING or (role is Role.RAGGED and titled)):
                return False
            is_prose = role is Role.HEADING and 0 in self._layout.figures
            is_row = role in (*ROWS_OF_DATA, Role.RAGGED) and not is_prose
            if role is Role.REMARKED or (is_row and not self._after_gap) or len(self._tail) > _LONGEST_FOOTER:
                self._reach(above + last)
        self._reach(int(plain[-1]))
        return True

    def _reach(self, line: int) -> None:
        """The table goes on to this line, so the odd rows above it are in the table."""
        if line <= self._end:
            return
        for record, role in self._tail:
            if role is Role.RAGGED:
                raise self._ragged(record)
            if role not in (Role.LABELLED, Role.HEADING):
                self._skipped[role] += 1
        self._end, self._tail, self._after_gap = line, [], False

    def _rows_of(self, piece: Piece) -> Iterator[Chunk]:
        if count := int(np.searchsorted(piece.lasts, self._end, "right")):
            lines, unit = piece.lines[:count], self._unit
            skipped = lines - np.append(self._given, piece.lasts[: count - 1]) - 1
            self._given = int(piece.lasts[count - 1])
            self._blank += int(skipped.sum())
            chunk = piece.chunk if count == len(piece.lines) else piece.chunk.take(slice(count))
            yield replace(
                chunk, locate=lambda row: f"{unit} {lines[row]}", skipped=skipped if skipped.any() else None
            )

    def _ragged(self, record: Record) -> InputError:
        cells, names = record.cells, self._layout.names
        detail = (
            f"it ends with {quoted(cells[-1])}, before column {quoted(names[len(cells)])}"
            if len(cells) < len(names)
            else f"{quoted(cells[used_width(cells) - 1])} lies beyond {quoted(names[-1])}"
        )
        hint = "; if the table begins further down, set ", Keyword("skip")
        problem = f"{self._unit} {record.line} has {len(cells)} of {len(names)} columns: {detail}"
        return InputError(problem, *hint * (record.line < self._layout.start + 10))

    def notes(self, skip: int) -> tuple[str, ...]:
        """Once the pass is over: which lines were used, unless all were."""
        layout, unit, skipped = self._layout, self._unit, self._skipped.copy()
        remarks = skipped.pop(Role.REMARKED, 0)
        above = (layout.header or layout.start + 1) - 1
        counts = [
            (above - skip, f"{counted(above, unit)} above the table"),
            (layout.units, f"{counted(layout.units, unit)} of units or notes under the header"),
            (blank := self._blank - skipped.total(), counted(max(blank, 0), f"blank {unit}")),
            *((count, counted(count, role.value)) for role, count in skipped.items()),
            (remarks, f"words after the last column in {counted(remarks, unit)}"),
        ]
        parts = [text for count, text in counts if count > 0]
        if self._tail:
            line, _, cells = self._tail[0][0]
            parts.append(f"all from {unit} {line} on ({quoted(' '.join(cells).strip())})")
        if not parts:
            return layout.notes
        names = f", with names from {unit} {layout.header}" * bool(layout.header)
        used = f"read {unit}s {layout.start + 1} to {self._given}{names}; skipped {', '.join(parts)}"
        return (*layout.notes, used)
