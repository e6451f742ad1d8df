"""Text into cells, which pyarrow does, and the choice of the delimiter."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from jaxreg.data.columns.cells import is_figure
from jaxreg.data.tables.layout import Record, is_comment, require_narrow
from jaxreg.runtime.errors import InputError

ALIGNED = "  "  # two or more spaces part the columns, so that a cell may hold single ones
_DECIMAL_COMMA = re.compile(rb"(?:[-+]?\d+(?:,\d+)?)?\s*")
_AS_TEXT = pyarrow.csv.ConvertOptions(default_column_type=pa.string(), check_utf8=False)


class Split(NamedTuple):
    table: pa.Table
    others: list[pyarrow.csv.InvalidRow]  # rows of another width, numbered from 1 without empty lines


class OpenQuote(Exception):
    """Its argument is the line."""


def split(text: bytes, delimiter: str, width: int, convert: pyarrow.csv.ConvertOptions = _AS_TEXT) -> Split:
    """The columns are named "0", "1", …. The text has been through `regular`."""
    others: list[pyarrow.csv.InvalidRow] = []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        others.append(row)
        return "skip"

    columns = list(map(str, range(width)))
    # Small blocks stay in the cache, but must hold a row.
    size = len(text) + 1 if convert is _AS_TEXT else None
    table = pyarrow.csv.read_csv(
        pa.BufferReader(text or b"\n"),
        pyarrow.csv.ReadOptions(column_names=columns, use_threads=False, block_size=size),
        pyarrow.csv.ParseOptions(
            delimiter="\t" if delimiter == ALIGNED else delimiter,
            newlines_in_values=b'"' in text,
            invalid_row_handler=set_aside,
        ),
        convert,
    )
    return Split(table, others)


def regular(text: bytes, delimiter: str) -> bytes:
    """The text without the spaces that only align its cells."""
    if delimiter == ALIGNED:
        return re.sub(
            rb"[ \t]{2,}", b"\t", re.sub(rb"(?<![^\r\n])[ \t]+|(?<![ \t])[ \t]++(?![^\r\n])", b"", text)
        )
    if delimiter == " ":
        codes = np.frombuffer(text.replace(b"\t", b" "), np.uint8)
        codes = codes[(codes != 32) | np.append(codes[1:] > 32, False)]
        return codes[(codes != 32) | np.append(False, codes[:-1] > 32)].tobytes()
    if b'"' in text and (mark := re.escape(delimiter.encode())) and b' "' in text:
        return re.sub(rb'(?<![^%s\r\n]) *("[^"]*(?:""[^"]*)*")' % mark, rb"\1", text)
    return text


def records(text: bytes, delimiter: str) -> list[Record]:
    """The rows that are not blank, whatever their widths, with their lines."""
    single, others = split(text, delimiter, 1)
    by_width = defaultdict(list)
    for row in others:
        by_width[row.actual_columns].append(row)
    found: dict[int, list[str]] = {}
    for width, rows in by_width.items():
        require_narrow(width)
        table = split("".join(f"\n{row.text}" for row in rows).encode(), delimiter, width).table
        cells = zip(*(column.to_pylist() for column in table.columns), strict=True)
        found.update(zip((row.number for row in rows), map(list, cells), strict=False))

    lines, singles, line = text.splitlines(), iter(single.column(0).to_pylist()), 0
    mark = re.escape(b"\t" if delimiter == ALIGNED else delimiter.encode())
    closed = re.compile(rb'(?:(?:"(?:[^"]|"")*+" *|(?!")[^%s\n]*)(?:%s|\Z))*+' % (mark, mark))
    result = []
    for number in range(1, single.num_rows + len(others) + 1):
        while line < len(lines) - 1 and not lines[line]:
            line += 1
        row = found.get(number) or [next(singles, "")]
        first, joined = line, ",".join(row)
        line += 1 + joined.count("\n") + joined.count("\r") - joined.count("\r\n")
        if line > first + 1 and not closed.fullmatch(b"\n".join(lines[first:line])):
            raise OpenQuote(first + 1)  # it would swallow the rows after it
        if "".join(row).strip() or row == [""]:  # a lone "" is a missing value in a table of one column
            result.append(Record(first + 1, line, row))
    return result


def find_delimiter(lines: Sequence[bytes]) -> str:
    """The delimiter that gives the most rows of one width, and the most numbers in them."""
    lines = [line for line in lines if line.strip()]
    lines = [line for line in lines if not is_comment(line[:9].decode(errors="ignore"))] or lines
    parts = [b"".join(lines[:50]), b"".join(lines[50:][-50:])]
    one_heading = b"," in parts[0] and re.fullmatch(rb"[^,;|\t]+", lines[0])
    if one_heading and all(map(_DECIMAL_COMMA.fullmatch, lines[1:])):
        return ";"  # a single column, with decimal commas

    def merit(delimiter: str) -> float:
        by_width = defaultdict(list)
        for part in parts if delimiter == "," or delimiter.encode() in b"".join(parts) else ():
            with suppress(OpenQuote, InputError):
                for *_, row in records(regular(part, delimiter), delimiter):
                    by_width[len(row)].append(row)
        merits = [0.0]
        for width, rows in by_width.items():
            sample = rows[:0:-1][:: 1 + len(rows) // 5] or rows
            cells = [cell for row in sample for cell in row[:12] if cell.strip()]
            share = sum(map(is_figure, cells)) / max(len(cells), 1)
            # Spaces are common inside cells, so they need numbers and a clear lead.
            weight = 0.3 * (delimiter == ",") if width == 1 else 0.6 * bool(share) if " " in delimiter else 1
            if all(re.search("[;|\t]", "".join(row)) for row in rows):  # as when it is the decimal mark
                weight /= 2
            if " " in delimiter and all(any("," in c and not is_figure(c) for c in r[:12]) for r in rows):
                weight /= 4
            has_header = width > 1 and not any(map(is_figure, rows[0][:12]))
            merits.append(weight * (1 + has_header) * len(rows) * (0.1 + share**2))
        return max(merits)

    return max([*",\t;| ", ALIGNED], key=merit)
