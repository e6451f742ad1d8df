"""The fast way through a regular block of delimited text: pyarrow converts numbers as it parses."""

import re
from collections.abc import Collection, Sequence

import pyarrow as pa
import pyarrow.csv

from jaxreg.data.columns.arrow import arrow_chunk
from jaxreg.data.columns.cells import MISSING_NUMBER, is_missing
from jaxreg.data.columns.table import Chunk, Locator, Table

_NULLS = sorted({spelling for word in MISSING_NUMBER for spelling in (word, word.upper(), word.title())})


class TypedParser:
    """Reads `names` from blocks of a table whose rows have `width` cells, counting empty ones at the end."""

    def __init__(
        self, table: Table, delimiter: str, width: int, names: Sequence[str], verbatim: Collection[str]
    ) -> None:
        mark = table.decimal or ""
        plain = re.compile(rf" *[-+]?(\d+[{mark}\d]?\d*|[{mark}\d]\d+)([eE][-+]?\d+)? *", re.ASCII)
        texts = table.head(names).texts
        # With the mark in doubt, every cell has to be looked at as text.
        self._numeric = [
            name
            for name in names
            if mark
            and name not in verbatim
            and all(len(v) < 99 and (plain.fullmatch(v) or is_missing(v)) for v in texts[name].values[:200])
        ]
        self._padding = [f"\n{j}" for j in range(len(table.names), width)]  # no real name has a line break
        types = dict.fromkeys(names, pa.string()) | dict.fromkeys(self._numeric, pa.float64())
        self._names = list(names)
        self._delimiter = delimiter
        # Spaces that only align columns, and that pyarrow would take for empty cells.
        self._gaps = [b"  ", b"\t", b"\n ", *([] if self._padding else [b" \n", b" \r"])]
        self._columns = [*table.names, *self._padding]
        self._convert = pyarrow.csv.ConvertOptions(
            column_types=types | dict.fromkeys(self._padding, pa.null()),
            include_columns=[*names, *self._padding],
            null_values=_NULLS,
            decimal_point=mark or ".",
            check_utf8=False,
        )
        self._blank_row = re.compile(rb'[\r\n](?:[ \t%s]|"")++(?![^\r\n])' % re.escape(delimiter.encode()))

    def parse(self, block: bytes, locate: Locator) -> Chunk | None:
        """The block's rows, or None if it has anything that the csv module would read differently."""
        has_quotes = b'"' in block
        if self._delimiter == " " and (block.startswith(b" ") or any(gap in block for gap in self._gaps)):
            return None
        try:
            table = pyarrow.csv.read_csv(
                pa.BufferReader(block),
                pyarrow.csv.ReadOptions(column_names=self._columns, use_threads=False),
                pyarrow.csv.ParseOptions(delimiter=self._delimiter, newlines_in_values=has_quotes),
                self._convert,
            ).select(self._names)
        except pa.ArrowInvalid:
            return None
        if has_quotes and table.num_rows != block.count(b"\n") + (not block.endswith(b"\n")):
            return None  # cells span lines, or a quote is left open
        may_be_blank = all(table[name].null_count for name in self._numeric)
        if may_be_blank and self._blank_row.search(b"\n" + block):
            return None
        chunk = arrow_chunk(table, locate)
        if has_quotes and any(v.lstrip(" ")[:1] == '"' for text in chunk.texts.values() for v in text.values):
            return None  # a quote after a space
        return chunk
