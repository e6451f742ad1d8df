"""CSV and its relatives.

The csv module reads small files, for which it is quicker than importing pyarrow, and any block of a large
one that is not regular enough for pyarrow's typed reader.
"""

__lazy_modules__ = ["jaxreg.data.tables.typed"]

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from itertools import islice

from jaxreg.data.columns.cells import decimal_mark, readings
from jaxreg.data.columns.table import HEAD_ROWS, Chunk, Table
from jaxreg.data.tables.blocks import not_text, read_blocks
from jaxreg.data.tables.layout import LAYOUT_ROWS, Record, find_layout, usual_width
from jaxreg.data.tables.source import Source
from jaxreg.data.tables.typed import TypedParser
from jaxreg.runtime.errors import InputError
from jaxreg.runtime.threads import CORES, streaming_map

_DELIMITERS = ",\t;| "
_DECIMAL_COMMA = re.compile(rb"(?:[-+]?\d+(?:,\d+)?)?\s*")
_HEAD_BYTES = 1 << 19
_MOST_BLOCKS_AHEAD = 8


class DelimitedTable(Table):
    def __init__(
        self, source: Source, delimiter: str | None, decimal: str | None, header: bool | None
    ) -> None:
        self._source = source
        top, self._is_small = self._top()
        if top.count(b"\0") > len(top) // 100:
            raise not_text(source.name)
        declared = re.match(rb'"?sep=([^"\w\r\n\0\x80-\xff])"?\1*\r?\n', top)  # Excel's hint
        self._delimiter = delimiter or (declared[1].decode() if declared else _find_delimiter(top))
        records = list(islice(_split(top, self._delimiter), bool(declared), HEAD_ROWS + LAYOUT_ROWS))
        self._layout = layout = find_layout(records, header)
        self.names, self.has_header, self.notes = layout.names, layout.has_header, layout.notes
        self._sample = sample = records[layout.start :]
        self._lines_above = sample[0].line - 1 if sample else len(top.splitlines())
        self._head = layout.chunk(sample, self.names, lambda row: f"line {sample[row].line}")
        columns = (text.values for text in self._head.texts.values())
        self.decimal = decimal or decimal_mark(columns, comma_likely=self._delimiter == ";")

    def _top(self) -> tuple[bytes, bool]:
        """Enough of the file to judge its layout, and whether that is all of it."""
        top = b""
        with closing(read_blocks(self._source)) as blocks:
            for block in islice(blocks, 3):
                if len(top) > _HEAD_BYTES:
                    return top, False
                top += block
            return top, next(blocks, None) is None

    def head(self, names: Sequence[str]) -> Chunk:
        return self._head

    def chunks(self, names: Sequence[str], verbatim: Collection[str] = ()) -> Iterator[Chunk]:
        if self._is_small:
            parsed: Iterable[Chunk] = (self._parse(names, *block) for block in self._data_blocks())
        else:
            width = usual_width(self._sample) if self._sample else 0
            typed = TypedParser(self, self._delimiter, width, names, verbatim)

            def parse(numbered: tuple[int, bytes]) -> Chunk:
                index, block = numbered
                return typed.parse(block, partial(self._locate, index)) or self._parse(names, index, block)

            parsed = streaming_map(parse, self._data_blocks(report=True), min(CORES + 1, _MOST_BLOCKS_AHEAD))
        yield from filter(len, parsed)

    def _data_blocks(self, report: bool = False) -> Iterator[tuple[int, bytes]]:
        skip = self._lines_above
        for index, block in enumerate(read_blocks(self._source, report=report)):
            if skip:
                lines = block.splitlines(keepends=True)
                block, skip = b"".join(lines[skip:]), max(0, skip - len(lines))
            yield index, block

    def _parse(self, names: Sequence[str], index: int, block: bytes) -> Chunk:
        records = _split(block, self._delimiter, lambda: self._block_at(index)[0])
        return self._layout.chunk(list(records), names, partial(self._locate, index))

    def _block_at(self, index: int) -> tuple[int, bytes]:
        """A block of data and the number of lines above it, which only an error has reason to count."""
        above, block = self._lines_above, b""
        for _, following in islice(self._data_blocks(), index + 1):
            above += len(block.splitlines())
            block = following
        return above, block

    def _locate(self, index: int, row: int) -> str:
        above, block = self._block_at(index)
        records = list(islice(_split(block, self._delimiter, lambda: above), row + 1))
        return f"line {above + (records[-1].line if records else 1)}"


def _split(block: bytes, delimiter: str, lines_above: Callable[[], int] = lambda: 0) -> Iterator[Record]:
    """The rows that are not blank, with the lines of the block on which they start."""
    lines = io.StringIO(block.decode(), newline="").readlines()
    if delimiter == " ":
        lines = [line.replace("\t", " ").strip(" \r\n") + "\n" for line in lines]
    read = partial(csv.reader, delimiter=delimiter, skipinitialspace=True)
    reader, done = read(lines), 0
    try:
        for cells in reader:
            if reader.line_num > done + 1:  # an open quote would swallow the rows after it
                try:
                    list(read(lines[done : reader.line_num], strict=True))
                except csv.Error:
                    problem = "a quote opens there and is not closed at the end of a cell"
                    raise InputError(f"line {lines_above() + done + 1}: {problem}") from None
            # A lone "" is how a table of one column writes a missing value.
            if "".join(cells).strip() or (cells == [""] and '"' in lines[done]):
                yield Record(done + 1, cells)
            done = reader.line_num
    except csv.Error:  # nothing else stops the lenient reader
        problem = f"a cell is over the limit of {csv.field_size_limit():,} characters; is a quote left open?"
        raise InputError(f"line {lines_above() + done + 1}: {problem}") from None


def _find_delimiter(top: bytes) -> str:
    """The delimiter that gives the most even rows and the most numbers; a comma if none splits the rows."""
    lines = top.lstrip().splitlines(keepends=True)[:LAYOUT_ROWS]
    sample = b"".join(lines)
    one_heading = b"," in sample and re.fullmatch(rb"[^,;|\t]+", lines[0])
    if one_heading and all(map(_DECIMAL_COMMA.fullmatch, lines[1:])):
        return ";"  # a single column, with decimal commas

    def merit(delimiter: str) -> float:
        records: list[Record] = []
        if delimiter.encode() in sample:
            with suppress(InputError):
                records.extend(_split(sample, delimiter))
        if not records or (width := usual_width(records)) == 1:
            return 0
        rows = [record.cells for record in records if len(record.cells) == width]
        cells = [cell for row in rows[-10:] for cell in row[:50] if cell.strip()]
        numbers = sum(bool(readings(cell)) for cell in cells) / max(len(cells), 1)
        if delimiter == " " and not numbers:
            return 0
        return len(rows) / len(records) + numbers + 0.25 * (len(records[0].cells) == width)

    return max(_DELIMITERS, key=merit)
