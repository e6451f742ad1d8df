"""Parquet files, read a batch at a time."""

import base64
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property

import pyarrow as pa
import pyarrow.parquet

from jaxreg.data.columns.arrow import arrow_chunk, data_columns, declared_orders, index_columns
from jaxreg.data.columns.marks import Marks
from jaxreg.data.columns.names import distinct_names
from jaxreg.data.columns.table import HEAD_ROWS, Chunk, Table, rows_from
from jaxreg.data.tables.layout import require_narrow
from jaxreg.data.tables.source import Source
from jaxreg.design.batch import rows_per_batch
from jaxreg.runtime.errors import InputError

_MAX_BATCH_ROWS = 1 << 18  # text takes far more room than the 8 bytes of a number
_ERRORS = (pa.ArrowException, UnicodeError)


class ParquetTable(Table):
    def __init__(self, source: Source, decimal: str | None) -> None:
        self._source = source
        with source.reporting(*_ERRORS), self._open() as file:
            schema = file.schema_arrow
            stored = [schema.field(i).name for i in data_columns(schema)]
            self._dictionaries = _dictionary_columns(file)
        self.index = index_columns(schema)
        require_narrow(len(stored))
        if len(set(stored)) < len(stored):
            raise InputError(f"{source.name} has two columns of the same name")
        self.names = distinct_names(stored)
        self._stored = dict(zip(self.names, stored, strict=True))
        if decimal:
            self.marks = Marks(decimal)

    @cached_property
    def categories(self) -> Mapping[str, Sequence[str]]:
        """Parquet keeps the order of text only: numbers come back as plain columns."""
        names = [name for name in self.names if self._stored[name] in self._dictionaries]
        orders: dict[str, Sequence[str]] = dict.fromkeys(names, ())
        for table, _ in self._read(names, 1) if names else ():
            return {**orders, **declared_orders(table)}
        return orders

    def _open(self) -> pyarrow.parquet.ParquetFile:
        # Without a buffer size, a whole row group is loaded at once, however large.
        return pyarrow.parquet.ParquetFile(self._source.path, pre_buffer=False, buffer_size=1 << 16)

    def chunks(self, names: Sequence[str], verbatim: Collection[str] = ()) -> Iterator[Chunk]:
        size, done = min(rows_per_batch(len(names)), _MAX_BATCH_ROWS), 0
        for table, total in self._read(names, size):
            yield arrow_chunk(table, rows_from(done), verbatim)
            done += table.num_rows
            if total > size:
                self._source.progress(done, total)

    def head(self, names: Sequence[str]) -> Chunk:
        for table, _ in self._read(names, HEAD_ROWS):
            return arrow_chunk(table, rows_from(0))
        return Chunk.of(0, {}, rows_from(0))

    def _read(self, names: Sequence[str], size: int) -> Iterator[tuple[pa.Table, int]]:
        stored = [self._stored[name] for name in names]
        with self._source.reporting(*_ERRORS, KeyError), self._open() as file:
            for batch in file.iter_batches(size, columns=stored):
                batch.validate(full=True)
                table = pa.Table.from_batches([batch]).select(stored).rename_columns(names)
                yield table, file.metadata.num_rows


def _dictionary_columns(file: pyarrow.parquet.ParquetFile) -> set[str]:
    """The columns that were dictionaries when written, which only the writer's own schema tells in full."""
    fields = list(file.schema_arrow)
    with suppress(KeyError, ValueError, *_ERRORS):
        written = base64.b64decode((file.metadata.metadata or {})[b"ARROW:schema"])
        fields += pa.ipc.read_schema(pa.py_buffer(written))
    return {field.name for field in fields if pa.types.is_dictionary(field.type)}
