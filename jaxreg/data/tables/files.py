"""Opening a file as a table. Its first bytes tell the format, whatever its name."""

__lazy_modules__ = [
    "jaxreg.data.tables.delimited",
    "jaxreg.data.tables.parquet",
    "jaxreg.data.tables.workbook",
]

import os
from numbers import Integral

from jaxreg.data.columns import Table
from jaxreg.data.columns.names import quoted
from jaxreg.data.tables.delimited import DelimitedTable
from jaxreg.data.tables.parquet import ParquetTable
from jaxreg.data.tables.source import Progress, Source
from jaxreg.data.tables.workbook import SheetTable
from jaxreg.runtime.errors import InputError, Keyword

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_table(
    path: str | os.PathLike[str],
    *,
    delimiter: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    sheet: str | int | None = None,
    skip: int | None = None,
    dayfirst: bool | None = None,
    progress: Progress | None = None,
) -> Table:
    """Opens delimited text (plain or gzipped), Parquet or a spreadsheet; "-" is standard input.

    Options left unset are judged from the file. `sheet` is a name, or a number counted from 1.
    `skip` lines are passed over at the top. `dayfirst` says whether 01/02/2026 is in February.
    `progress(done, total)` is called during each pass over a large file.
    """
    if decimal not in (None, ".", ","):
        raise InputError(Keyword("decimal"), f" must be . or , and not {quoted(str(decimal))}")
    if delimiter is not None:
        delimiter = _DELIMITER_NAMES.get(delimiter.lower(), delimiter)
        if len(delimiter) != 1 or not delimiter.isascii() or delimiter in '"\r\n\0':
            raise InputError(
                Keyword("delimiter"), f" must be one ASCII character, tab or space, not {quoted(delimiter)}"
            )
    if skip is not None and (isinstance(skip, bool) or not isinstance(skip, Integral) or skip < 0):
        raise InputError(Keyword("skip"), f" must be a number of lines, not {quoted(str(skip))}")
    source = Source(path, progress)
    table: Table
    if source.magic.startswith(_WORKBOOKS):
        table = SheetTable(source, sheet, decimal, header, skip)
    elif sheet is not None:
        raise InputError(Keyword("sheet"), f" is for spreadsheets, and {source.name} is not one")
    elif not source.magic.startswith(b"PAR1\x15"):
        table = DelimitedTable(source, delimiter, decimal, header, skip)
    elif skip:
        raise InputError(Keyword("skip"), f" is for text and spreadsheets, and {source.name} is Parquet")
    else:
        table = ParquetTable(source, decimal)
    table.dayfirst = dayfirst
    return table
