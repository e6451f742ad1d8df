"""Arrow columns as chunks.

Values are taken from the buffers, because pyarrow's own conversions import pandas when it is installed.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

import numpy as np
import pyarrow as pa

from jaxreg.data.columns.names import distinct_names, quoted
from jaxreg.data.columns.table import HEAD_ROWS, ArrowStream, Chunk, Locator, Table, Text, rows_from
from jaxreg.design.batch import rows_per_batch
from jaxreg.runtime.errors import InputError, Keyword, printable


def arrow_chunk(table: pa.Table, locate: Locator, verbatim: Collection[str] = ()) -> Chunk:
    """The columns of an Arrow table, under the names that they have there."""
    columns = dict(zip(table.column_names, table.columns, strict=True))
    numeric = [name for name, column in columns.items() if _holds_numbers(column.type, name in verbatim)]
    matrix = np.empty((table.num_rows, len(numeric)), order="F")
    for position, name in enumerate(numeric):
        column = columns.pop(name)
        if pa.types.is_decimal(column.type):  # a direct cast is not correctly rounded
            column = column.cast(pa.string())
        if column.type != pa.float64():
            column = column.cast(pa.float64(), safe=False)
        start = 0
        for piece in column.chunks:
            _copy(piece, np.float64, matrix[start : start + len(piece), position], null=np.nan)
            start += len(piece)
    texts = {name: _text(name, column) for name, column in columns.items()}
    return Chunk(matrix, {name: position for position, name in enumerate(numeric)}, texts, locate)


def _holds_numbers(kind: pa.DataType, verbatim: bool) -> bool:
    exact = pa.types.is_integer(kind) or pa.types.is_boolean(kind)
    return pa.types.is_floating(kind) or pa.types.is_decimal(kind) or (exact and not verbatim)


def _copy(array: pa.Array, dtype: type, out: np.ndarray, null: float) -> None:
    if not len(array):
        return
    validity, data = array.buffers()
    span = slice(array.offset, array.offset + len(array))
    out[:] = np.frombuffer(data, dtype, span.stop)[span]
    if array.null_count:
        out[np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")[span] == 0] = null


def _text(name: str, column: pa.ChunkedArray) -> Text:
    codes = np.zeros(len(column), np.intp)
    if pa.types.is_nested(column.type):  # lists and records have no meaning here, and count as empty
        return Text(codes, [""])
    try:
        if column.type == pa.dictionary(pa.int32(), pa.string()) and not any(
            p.dictionary.null_count for p in column.chunks
        ):
            encoded = column.combine_chunks()  # as text files are read; this needs no slow import
        else:
            if pa.types.is_dictionary(column.type):
                decoded = [p.dictionary.cast(pa.large_string()).take(p.indices) for p in column.chunks]
                column = pa.chunked_array(decoded, pa.large_string())
            encoded = column.cast(pa.large_string()).combine_chunks().dictionary_encode()
        values = encoded.dictionary.to_pylist()
    except (pa.ArrowException, UnicodeDecodeError):
        problem = f"column {quoted(name)} holds {printable(str(column.type))}, not text"
        raise InputError(problem, "; add it to ", Keyword("ignore")) from None
    _copy(encoded.indices, np.int32, codes, null=len(values))
    return Text(codes, [*values, ""])


class ArrowFrame(Table):
    """Any frame that exports Arrow data, such as pyarrow's and Polars'."""

    def __init__(self, frame: ArrowStream) -> None:
        table = pa.RecordBatchReader.from_stream(frame).read_all()
        stored = data_columns(table.schema)
        self.names = distinct_names(table.column_names[i] for i in stored)
        self._table = table.select(stored).rename_columns(self.names)
        self.index = index_columns(table.schema)
        self.categories = declared_orders(self._table)

    def chunks(self, names: Sequence[str], verbatim: Collection[str] = ()) -> Iterator[Chunk]:
        table, step = self._table.select(names), rows_per_batch(len(names))
        for start in range(0, table.num_rows, step):
            yield arrow_chunk(table.slice(start, step), rows_from(start), verbatim)

    def head(self, names: Sequence[str]) -> Chunk:
        return arrow_chunk(self._table.select(names).slice(0, HEAD_ROWS), rows_from(0))


def declared_orders(table: pa.Table) -> dict[str, list[str]]:
    """The values of each dictionary column, in the dictionary's order."""
    orders: dict[str, list[str]] = {}
    for field, column in zip(table.schema, table.columns, strict=True):
        if pa.types.is_dictionary(field.type):
            orders[field.name] = []
            # Polars' Categorical, unlike its Enum, numbers the values as it happens to meet them.
            if not any(key.startswith(b"_PL_CATEGORICAL") for key in field.metadata or ()):
                with suppress(InputError):  # reported if the column is used
                    values = pa.chunked_array([p.dictionary for p in column.chunks], field.type.value_type)
                    orders[field.name] = list(_text(field.name, values).values)
    return orders


def declared_order(column: object) -> list[str] | None:
    """The same for a lone array, or None if it is no dictionary."""
    return declared_orders(pa.table({"": column})).get("")


def index_columns(schema: pa.Schema) -> tuple[str, ...]:
    """The columns that pandas made from a frame's index."""
    with suppress(ValueError, LookupError, TypeError):  # not written by pandas
        return distinct_names(n for n in schema.pandas_metadata["index_columns"] if isinstance(n, str))
    return ()


def data_columns(schema: pa.Schema) -> list[int]:
    """The positions of all columns but the unnamed index that pandas stores with a frame."""
    return [i for i, name in enumerate(schema.names) if not name.startswith("__index_level_")]
