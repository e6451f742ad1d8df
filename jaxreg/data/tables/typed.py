"""The fast way through a block of delimited text: numbers are converted as it is split.

Only the few rows that might not be data are looked at one by one.
"""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.csv

from jaxreg.data.columns.arrow import arrow_chunk
from jaxreg.data.columns.cells import MISSING_NUMBER, is_figure, is_missing, looks_numeric
from jaxreg.data.columns.table import Chunk, rows_from
from jaxreg.data.tables.blocks import PART, count_byte
from jaxreg.data.tables.body import Piece
from jaxreg.data.tables.layout import COMMENT_MARKS, ROWS_OF_DATA, Layout, Role
from jaxreg.data.tables.splitting import OpenQuote, Split, records, split

_NULLS = {spelling for word in MISSING_NUMBER for spelling in (word, word.upper(), word.title())}
_NO_MARK = "\x01"  # so that a number with any mark fails, while the file's is unknown
_SHORT_BYTES = 1 << 20


class TypedParser:
    """Reads `names` from blocks of a table whose rows have `width` cells, counting empty ones at the end."""

    def __init__(
        self,
        layout: Layout,
        head: Chunk,
        delimiter: str,
        width: int,
        names: Sequence[str],
        verbatim: Collection[str],
    ) -> None:
        self._layout, self._delimiter, self._width = layout, delimiter, width
        self._plain = re.compile(r" *[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)? *", re.ASCII)
        figures = [layout.names[j] for j in layout.figures]
        # Two columns of figures tell a row of data from others, whichever are wanted.
        plain = [name for name in figures[:20] if self._is_plain(head.texts[name].values)]
        self._probes = plain[:2] or figures[:1]
        wanted = {*names, *self._probes}
        self._names = {str(j): name for j, name in enumerate(layout.names) if name in wanted}
        self._numeric = {
            key
            for key, name in self._names.items()
            if name not in verbatim and self._is_plain(head.texts[name].values)
        }
        self._mixed: set[str] = set()  # of those, the ones that had words in the last block
        # A repeated header becomes a row with no numbers, and is found as one.
        gaps = (value for key in self._numeric for value in head.texts[self._names[key]].values[:200])
        words = (cell for heading in layout.headings for cell in heading if not is_figure(cell))
        self._nulls = [cell for cell in {*_NULLS, *filter(is_missing, gaps), *words} if len(cell) < 50][:2000]

    def _is_plain(self, cells: Sequence[str]) -> bool:
        return all(
            len(cell) < 99 and (self._plain.fullmatch(cell) or is_missing(cell)) for cell in cells[:200]
        )

    def parse(self, block: bytes, mark: str | None, settle: Callable[[], str | None]) -> Piece | None:
        """None if the block has rows of several lines or widths. `settle` finds the mark, at a cost."""
        with suppress(pa.ArrowInvalid, OpenQuote):
            try:
                found = self._split(block, mark, self._numeric - self._mixed)
            except pa.ArrowInvalid:
                mark = mark or settle()
                guessed = self._split(block, mark, None).table.schema
                self._mixed = {
                    field.name for field in guessed if field.type not in (pa.int64(), pa.float64(), pa.null())
                }
                found = self._split(block, mark, self._numeric - self._mixed)
            return self._piece(block, found)
        return None

    def _split(self, block: bytes, mark: str | None, numeric: Collection[str] | None) -> Split:
        types = dict.fromkeys(self._names, pa.dictionary(pa.int32(), pa.string()))
        padding = dict.fromkeys(map(str, range(self._layout.width, self._width)), pa.null())
        convert = pyarrow.csv.ConvertOptions(
            column_types={} if numeric is None else types | dict.fromkeys(numeric, pa.float64()) | padding,
            include_columns=list(self._numeric) if numeric is None else [*self._names, *padding],
            null_values=self._nulls,
            decimal_point=mark or _NO_MARK,
            check_utf8=False,
        )
        return split(block, self._delimiter, self._width, convert)

    def _piece(self, block: bytes, found: Split) -> Piece | None:
        table = found.table.select(list(self._names)).rename_columns(list(self._names.values()))
        chunk, codes = arrow_chunk(table, rows_from(0)), np.frombuffer(block, np.uint8)
        # A stray word should not slow every block after it.
        texts = {key: chunk.texts[name].values for key, name in self._names.items() if name in chunk.texts}
        self._mixed = {key for key in self._mixed if re.search(r"[^-+.,\deE ]", "".join(texts.get(key, "")))}
        suspect = self._lacks_figures(chunk)
        # A footer that a blank line in the block before has set apart makes a short block.
        is_plain = len(block) > _SHORT_BYTES and not (suspect.any() or found.others or b"#" in block)
        if is_plain and block.endswith(b"\n") and count_byte(block, b"\n") == len(chunk):
            return Piece(chunk, lines := np.arange(1, len(chunk) + 1), lines, (), len(chunk))

        bounds = _line_bounds(block)
        lines = np.arange(1, (length := len(bounds) - 1) + 1)
        firsts = codes[bounds[:-1]]
        lines = lines[(firsts != 10) & (firsts != 13)]
        if len(lines) != len(chunk) + len(found.others):
            return None
        others = [row.number - 1 for row in found.others]
        ragged, lines = lines[others], np.delete(lines, others)
        firsts = codes[np.minimum(bounds[lines - 1] + (firsts[lines - 1] == ord('"')), len(block) - 1)]
        suspect |= np.isin(firsts, list(COMMENT_MARKS.encode())) | (
            (firsts >= ord("A")) & (0 in self._layout.figures)
        )
        ends = bounds[lines] - 1 - (codes[bounds[lines] - 2] == 13)
        # Nothing but delimiters, which spreadsheets write by the million.
        bare = suspect & (ends - bounds[lines - 1] < self._width) & (codes[bounds[lines] - 1] == 10)

        looked = np.sort(np.append(lines[suspect & ~bare], ragged)).tolist()
        text = b"".join(block[bounds[line - 1] : bounds[line]] for line in looked)
        rows = [
            r._replace(line=looked[r.line - 1], last=looked[r.line - 1])
            for r in records(text, self._delimiter)
        ]
        roles = [(record, self._layout.role(record.cells)) for record in rows]
        kept = [record.line for record, role in roles if role in ROWS_OF_DATA]
        if np.isin(ragged, kept).any():
            return None
        if not (stays := ~suspect | np.isin(lines, kept)).all():
            chunk, lines = chunk.take(np.flatnonzero(stays)), lines[stays]
        return Piece(chunk, lines, lines, [pair for pair in roles if pair[1] is not Role.DATA], length)

    def _lacks_figures(self, chunk: Chunk) -> np.ndarray:
        if chunk.positions:
            lacking = np.isnan(chunk.matrix[:, 0])
            lacking[lacking] = np.isnan(chunk.matrix[lacking]).all(axis=1)
            return lacking
        codes, values = chunk.texts[(self._probes or list(chunk.texts))[0]]
        return ~np.array([bool(looks_numeric(v) if self._probes else v.strip()) for v in values], bool)[codes]


def _line_bounds(block: bytes) -> np.ndarray:
    """Where each line begins, and the last ends."""
    codes = np.frombuffer(block, np.uint8)

    def after(code: int) -> np.ndarray:
        return np.concatenate(
            [np.flatnonzero(codes[i : i + PART] == code) + i + 1 for i in range(0, len(block), PART)]
        )

    ends = after(10)
    if b"\r" in block:
        returns = after(13)
        ends = np.sort(np.append(ends, returns[codes[np.minimum(returns, len(block) - 1)] != 10]))
    return np.concatenate([[0], ends[ends < len(block)], [len(block)]])
