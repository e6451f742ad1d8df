"""CSV and its relatives."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress

from jaxreg.data.columns.marks import Marks, find_marks
from jaxreg.data.columns.table import HEAD_ROWS, Chunk, Table
from jaxreg.data.tables.blocks import not_text, read_blocks, whole_lines
from jaxreg.data.tables.body import Body, Piece, piece_of
from jaxreg.data.tables.layout import LAYOUT_ROWS, Record, find_layout
from jaxreg.data.tables.source import Source
from jaxreg.data.tables.splitting import ALIGNED, OpenQuote, find_delimiter, records, regular
from jaxreg.data.tables.typed import TypedParser
from jaxreg.runtime.errors import InputError
from jaxreg.runtime.threads import CORES, streaming_map

_HEAD_BYTES = 1 << 19
_SMALL_BYTES = 4 << 20
_MOST_BLOCKS_AHEAD = 8


class DelimitedTable(Table):
    def __init__(
        self,
        source: Source,
        delimiter: str | None,
        decimal: str | None,
        header: bool | None,
        skip: int | None,
    ) -> None:
        self._source, self._skip = source, skip or 0
        top = self._top()
        if top.count(b"\0") > len(top) // 100:
            raise not_text(source.name)
        declared = re.match(rb'"?sep=([^"\w\r\n\0\x80-\xff])"?\1*\r?\n', top)  # Excel's hint
        top, self._skip = top[declared.end() if declared else 0 :], self._skip + bool(declared)
        top = whole_lines(top, LAYOUT_ROWS + 200)
        self._delimiter = delimiter or (
            declared[1].decode() if declared else find_delimiter(top.splitlines(True))
        )
        rows, phrases = self._records(top, self._delimiter), None
        if self._delimiter in (" ", ALIGNED):
            phrases = []
            with suppress(InputError):
                phrases = self._records(top, ALIGNED)
        self._layout = layout = find_layout(rows, header, skip is not None, phrases)
        self.names, self.has_header, self.notes = layout.names, bool(layout.header), layout.notes
        rows = [
            Record(line - layout.start, last - layout.start, cells)
            for line, last, cells in rows
            if line > layout.start
        ]
        head = piece_of(rows[:HEAD_ROWS], layout, self.names, 0)
        self._head = next(Body(layout, "line").chunks([head]), head.chunk.take(slice(0)))
        widths = [len(record.cells) for record in rows[:100] if len(record.cells) >= layout.width]
        self._width = max(set(widths), key=widths.count, default=layout.width)
        self.comma_likely = self._delimiter == ";"
        marks = Marks(decimal) if decimal else find_marks([self._head], self.comma_likely)
        if marks.shown:
            self.marks = marks

    def _top(self) -> bytes:
        """Enough of the file to judge its layout."""
        top = b""
        with closing(read_blocks(self._source, self._skip)) as blocks:
            while len(top) <= _HEAD_BYTES and (block := next(blocks, b"")):
                top += block
        return top

    def _records(self, top: bytes, delimiter: str) -> list[Record]:
        with _located(lambda: self._skip):
            found = records(regular(top, delimiter), delimiter)
        return [Record(line + self._skip, last + self._skip, cells) for line, last, cells in found]

    def head(self, names: Sequence[str]) -> Chunk:
        return self._head

    def chunks(self, names: Sequence[str], verbatim: Collection[str] = ()) -> Iterator[Chunk]:
        layout, above = self._layout, self._layout.start
        is_text = set(names) <= set(verbatim)
        if self._source.size < _SMALL_BYTES:  # where a total would have its label
            names = [*names, *self.names[:2]]
        typed = TypedParser(layout, self._head, self._delimiter, self._width, names, verbatim)

        def parse(block: bytes) -> Piece:
            block = regular(block, self._delimiter) or b"\n"
            piece = typed.parse(block, self.known_decimal, lambda: None if is_text else self.marks.decimal)
            return piece or piece_of(records(block, self._delimiter), layout, names, len(block.splitlines()))

        def pieces() -> Iterator[Piece]:
            nonlocal above
            blocks = read_blocks(self._source, layout.start, report=True)
            for piece in streaming_map(parse, blocks, min(CORES + 1, _MOST_BLOCKS_AHEAD)):
                above += piece.length
                yield piece

        body = Body(layout, "line")
        with _located(lambda: above):
            yield from body.chunks(pieces())
        self.notes = body.notes(self._skip)


@contextmanager
def _located(lines_above: Callable[[], int]) -> Iterator[None]:
    try:
        yield
    except OpenQuote as error:
        problem = "a quote opens there and is not closed at the end of a cell"
        raise InputError(f"line {lines_above() + error.args[0]}: {problem}") from None
