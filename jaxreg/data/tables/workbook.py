"""A sheet of a spreadsheet: xlsx, xls or ods. It is held in memory."""

import zipfile
from collections.abc import Collection, Iterator, Sequence
from itertools import islice
from typing import NamedTuple
from xml.etree.ElementTree import ParseError

from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from jaxreg.data.columns.cells import spell, statistic_in
from jaxreg.data.columns.marks import Marks, find_marks
from jaxreg.data.columns.names import quoted
from jaxreg.data.columns.table import HEAD_ROWS, Chunk, Table, Text, rows_from
from jaxreg.data.tables.body import Body, piece_of
from jaxreg.data.tables.layout import LAYOUT_ROWS, Record, find_layout
from jaxreg.data.tables.source import Source
from jaxreg.data.tables.xlsx import require_modest, require_small_sheet, uncomputed_cells
from jaxreg.runtime.errors import InputError, Keyword, Message, listing, unknown
from jaxreg.runtime.text import counted

_UNCOMPUTED = "#NULL!"  # counts as missing, and keeps the column in the table


class Sheet(NamedTuple):
    rows: dict[int, list[object]]  # those that are not empty, by their number
    uncomputed: Sequence[tuple[int, int]] = ()  # the rows and columns of formulas that have no value
    notes: tuple[str, ...] = ()


class SheetTable(Table):
    def __init__(
        self,
        source: Source,
        sheet: str | int | None,
        decimal: str | None,
        header: bool | None,
        skip: int | None,
    ) -> None:
        with source.reporting(CalamineError, zipfile.BadZipFile, NotImplementedError, ValueError, ParseError):
            require_modest(source)
            with open(source.path, "rb") as file, CalamineWorkbook.from_filelike(file) as book:
                found = (
                    _first_table(book, source) if sheet is None else _named_sheet(book, source, str(sheet))
                )
        rows = {line: row for line, row in found.rows.items() if line > (skip or 0)}
        # Only numbers typed as text have a decimal mark. True numbers are then spelled to agree with them.
        columns = enumerate(zip(*rows.values(), strict=True))
        typed = {str(j): Text.of([c for c in column if isinstance(c, str)]) for j, column in columns}
        self.marks = Marks(decimal) if decimal else find_marks([Chunk.of(0, typed, rows_from(0))])
        texts = {line: [_as_text(cell, self.marks.shown) for cell in row] for line, row in rows.items()}
        texts = {line: cells for line, cells in texts.items() if "".join(cells).strip()}
        # Columns to the left of the table are empty, like the margin of a page.
        margin = min(
            (next(j for j, cell in enumerate(row) if cell.strip()) for row in texts.values()), default=0
        )
        records = [Record(line, line, cells[margin:]) for line, cells in texts.items()]
        layout = find_layout(records[: LAYOUT_ROWS + HEAD_ROWS], header, skip is not None)
        start, body = layout.start, Body(layout, "row")
        records = [Record(line - start, line - start, cells) for line, _, cells in records if line > start]
        piece = piece_of(records, layout, layout.names, 0)
        self._chunk = next(body.chunks([piece]), piece.chunk.take(slice(0)))
        self.names, self.has_header, self.notes = (
            layout.names,
            bool(layout.header),
            found.notes + body.notes(skip or 0),
        )
        # A row of nothing but a label and formulas is a total, and would be left out anyway.
        used = set((piece.lines[: len(self._chunk)] + start).tolist())
        self._uncomputed = {
            layout.names[j - margin]: line
            for line, j in reversed(found.uncomputed)
            if line in used and j - margin < layout.width and not any(map(statistic_in, texts[line]))
        }

    def chunks(self, names: Sequence[str], verbatim: Collection[str] = ()) -> Iterator[Chunk]:
        yield self.head(names)

    def head(self, names: Sequence[str]) -> Chunk:
        for name in filter(self._uncomputed.__contains__, names):
            raise InputError(
                f"row {self._uncomputed[name]}, column {quoted(name)}: the formula has no stored value; "
                "save the workbook from a spreadsheet program, or add the column to ",
                Keyword("ignore"),
            )
        return self._chunk


def _read_sheet(book: CalamineWorkbook, source: Source, name: str) -> Sheet:
    uncomputed = uncomputed_cells(source, name)
    try:
        sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        merged = sheet.merged_cell_ranges
    except MergedCellsNotSupported:
        sheet, merged = book.get_sheet_by_name(name, load_merged_cells=False), []
    height, width = (index + 1 for index in sheet.end or (0, 0))
    width = max([width, *(j + 1 for _, j in uncomputed)])
    require_small_sheet(name, height, width)
    rows: dict[int, list[object]] = {}
    for line, cells in enumerate(sheet.to_python(skip_empty_area=False), 1):
        if cells.count("") < len(cells):
            rows[line] = [*cells, *[""] * (width - len(cells))]
    for line, j in uncomputed:
        rows.setdefault(line, [""] * width)[j] = _UNCOMPUTED
    # Only downwards: a title that is merged across the table would look like a header.
    filled = 0
    for (top, j), (bottom, _) in merged:
        if top + 1 in rows and j < width:
            for line in filter(rows.__contains__, range(top + 2, min(bottom + 1, height) + 1)):
                rows[line][j], filled = rows[top + 1][j], filled + 1
    notes = (f"gave {counted(filled, 'merged cell')} the value at the top of the merge",) * bool(filled)
    return Sheet(dict(sorted(rows.items())), uncomputed, notes)


def _named_sheet(book: CalamineWorkbook, source: Source, sheet: str) -> Sheet:
    choices = {str(number): name for number, name in enumerate(book.sheet_names, 1)}
    choices |= {name.casefold(): name for name in book.sheet_names}
    if sheet.casefold() not in choices:
        raise unknown("sheet", sheet, book.sheet_names)
    return _read_sheet(book, source, choices[sheet.casefold()])


def _first_table(book: CalamineWorkbook, source: Source) -> Sheet:
    """The first visible sheet with rows of numbers, which a cover sheet lacks, or else the longest."""
    names = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    chosen, best = "", Sheet({})
    for name in names:
        sheet = _read_sheet(book, source, name)
        top = islice(sheet.rows.values(), HEAD_ROWS)
        has_numbers = sum(any(isinstance(cell, int | float) for cell in row) for row in top) > 2
        if has_numbers or len(sheet.rows) > len(best.rows):
            chosen, best = name, sheet
        if has_numbers:
            break
    note = Message(
        f"read the sheet {quoted(chosen)} of {listing(names)}; for another, set ", Keyword("sheet")
    )
    return best._replace(notes=(note,) * (len(names) > 1) + best.notes)


def _as_text(cell: object, decimal: str | None) -> str:
    if not isinstance(cell, float):
        return str(cell)
    text = spell(cell)
    if decimal is None and len(text.partition(".")[2]) == 3:
        return text + "0"  # 1.234 could be read as thousands, and 1.2340 cannot
    return text.replace(".", decimal or ".")
