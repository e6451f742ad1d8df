"""A sheet of a spreadsheet: xlsx, xls or ods. It is held in memory."""

import zipfile
from collections.abc import Collection, Iterator, Sequence

from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from jaxreg.data.columns.cells import decimal_mark, spell
from jaxreg.data.columns.names import quoted
from jaxreg.data.columns.table import HEAD_ROWS, Chunk, Table
from jaxreg.data.tables.layout import Record, find_layout
from jaxreg.data.tables.source import Source
from jaxreg.runtime.errors import InputError, Keyword, Message, listing, unknown

MAX_UNPACKED_BYTES = 1 << 30
MAX_CELLS = 20_000_000

type Cells = Sequence[Sequence[object]]


class SheetTable(Table):
    def __init__(
        self, source: Source, sheet: str | int | None, decimal: str | None, header: bool | None
    ) -> None:
        with source.reporting(CalamineError, zipfile.BadZipFile, NotImplementedError, ValueError):
            _require_modest(source)
            with open(source.path, "rb") as file, CalamineWorkbook.from_filelike(file) as book:
                rows, notes = _first_table(book) if sheet is None else (_named_sheet(book, str(sheet)), ())
        # Only numbers typed as text have a decimal mark. True numbers are then spelled to agree with them.
        typed = ([c for c in column if isinstance(c, str)] for column in zip(*rows[:HEAD_ROWS], strict=True))
        self.decimal = decimal or decimal_mark(typed)
        texts = ([_as_text(cell, self.decimal) for cell in row] for row in rows)
        records = [Record(line, cells) for line, cells in enumerate(texts, 1) if "".join(cells).strip()]
        # Columns to the left of the table are empty, like the margin of a page.
        margin = min((next(j for j, cell in enumerate(r.cells) if cell.strip()) for r in records), default=0)
        records = [Record(line, cells[margin:]) for line, cells in records]
        layout = find_layout(records, header)
        self.names, self.has_header, self.notes = layout.names, layout.has_header, notes + layout.notes
        lines = [record.line for record in records[layout.start :]]
        self._chunk = layout.chunk(records[layout.start :], self.names, lambda row: f"row {lines[row]}")

    def chunks(self, names: Sequence[str], verbatim: Collection[str] = ()) -> Iterator[Chunk]:
        yield self._chunk

    def head(self, names: Sequence[str]) -> Chunk:
        return self._chunk


def _require_modest(source: Source) -> None:
    if source.magic.startswith(b"PK"):
        with zipfile.ZipFile(source.path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                limit = MAX_UNPACKED_BYTES >> 20
                raise InputError(f"{source.name} unpacks to over the limit of {limit:,} MB; save it as CSV")


def _cells(book: CalamineWorkbook, name: str) -> Cells:
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    rows, columns = (index + 1 for index in sheet.end or (0, 0))
    if rows * columns > MAX_CELLS:
        raise InputError(
            f"the sheet {quoted(name)} spans {rows:,} rows and {columns:,} columns; "
            f"the limit is {MAX_CELLS:,} cells, so save it as CSV"
        )
    return sheet.to_python(skip_empty_area=False)


def _named_sheet(book: CalamineWorkbook, sheet: str) -> Cells:
    choices = {str(number): name for number, name in enumerate(book.sheet_names, 1)}
    choices |= {name.casefold(): name for name in book.sheet_names}
    if sheet.casefold() not in choices:
        raise unknown("sheet", sheet, book.sheet_names)
    return _cells(book, choices[sheet.casefold()])


def _first_table(book: CalamineWorkbook) -> tuple[Cells, tuple[str, ...]]:
    """The first visible sheet with rows of numbers, which a cover sheet lacks, or else the longest."""
    names = [
        sheet.name
        for sheet in book.sheets_metadata
        if sheet.typ == SheetTypeEnum.WorkSheet and sheet.visible == SheetVisibleEnum.Visible
    ]
    chosen = ""
    rows: Cells = []
    for name in names:
        cells = _cells(book, name)
        has_numbers = sum(any(isinstance(c, int | float) for c in row) for row in cells[:HEAD_ROWS]) > 2
        if has_numbers or len(cells) > len(rows):
            chosen, rows = name, cells
        if has_numbers:
            break
    note = f"read the sheet {quoted(chosen)} of {listing(names)}; for another, set "
    return rows, (Message(note, Keyword("sheet")),) if len(names) > 1 else ()


def _as_text(cell: object, decimal: str | None) -> str:
    if not isinstance(cell, float):
        return str(cell)
    text = spell(cell)
    if decimal is None and len(text.partition(".")[2]) == 3:
        return text + "0"  # 1.234 could be read as thousands, and 1.2340 cannot
    return text.replace(".", decimal or ".")
