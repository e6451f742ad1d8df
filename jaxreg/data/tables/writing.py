"""Writing columns as CSV that reads back exactly, and that a spreadsheet cannot mistake for formulas."""

__lazy_modules__ = ["pyarrow", "pyarrow.csv"]

import re
import sys
from collections.abc import Sequence
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from jaxreg.runtime.errors import printable

_FORMULA = re.compile(r"[\t\r]|\s*[-+=@＝＋－＠]")
_SIGNED_NUMBER = re.compile(r"[-+][0-9.,]+([eE][-+]?[0-9]+)?")


def write_csv(
    stream: BinaryIO, names: Sequence[str], columns: Sequence[np.ndarray | Sequence[str]], header: bool = True
) -> None:
    """Appends rows in UTF-8 to a binary stream. A column is an array of numbers or a list of text.

    Numbers get the fewest digits that read back exactly, and NaN is left empty.
    """
    if header:
        _write_rows(stream, [[name] for name in names])
    _write_rows(stream, columns)


def _write_rows(stream: BinaryIO, columns: Sequence[np.ndarray | Sequence[str]]) -> None:
    # Arrays are built from buffers because pa.array imports pandas.
    def numbers(column: np.ndarray) -> "pa.Array":
        values = np.ascontiguousarray(column, np.float64)
        known = np.packbits(~np.isnan(values), bitorder="little")
        return pa.Array.from_buffers(pa.float64(), len(values), [pa.py_buffer(known), pa.py_buffer(values)])

    def text(column: Sequence[str]) -> "pa.Array":
        if stream.isatty():  # a terminal would obey control characters
            column = [printable(cell, sys.maxsize) for cell in column]
        cells = [_inert(cell).encode(errors="replace") for cell in column]
        offsets = np.cumsum([0, *map(len, cells)], dtype=np.int64)
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(cells))]
        return pa.Array.from_buffers(pa.large_string(), len(cells), buffers)

    arrays = [numbers(column) if isinstance(column, np.ndarray) else text(column) for column in columns]
    sink = pa.BufferOutputStream()
    table = pa.Table.from_arrays(arrays, names=[""] * len(arrays))
    pyarrow.csv.write_csv(table, sink, pyarrow.csv.WriteOptions(include_header=False))
    lines = sink.getvalue().to_pybytes()
    if len(arrays) == 1 and arrays[0].null_count:  # readers skip an empty line, which would shift the rest
        lines = b"".join((line or b'""') + b"\n" for line in lines.splitlines())
    stream.write(lines)


def _inert(cell: str) -> str:
    return "'" + cell if _FORMULA.match(cell) and not _SIGNED_NUMBER.fullmatch(cell) else cell
