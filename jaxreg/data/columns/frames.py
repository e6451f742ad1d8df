"""Data frames and dicts of columns as tables. No frame library is imported to recognise its frames."""

__lazy_modules__ = ["jaxreg.data.columns.arrow"]

import sys
from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from jaxreg.data.columns.arrow import ArrowFrame, declared_order
from jaxreg.data.columns.masks import unmasked
from jaxreg.data.columns.names import distinct_names, quoted
from jaxreg.data.columns.table import HEAD_ROWS, ArrowStream, Chunk, Table, Text, rows_from
from jaxreg.runtime.errors import InputError

if TYPE_CHECKING:
    import pandas

type Data = ArrayLike | Table | ArrowStream | Mapping[str, ArrayLike]
"""Whatever may be passed as X: an array, a table, a data frame or a dict of columns."""
type Column = str | ArrayLike
"""The name of a column of X, or a value for each row."""


def as_table(obj: object) -> Table | None:
    """A table, data frame, Series or dict of columns as a Table; None for anything else, such as an array."""
    if isinstance(obj, (np.ndarray, list, tuple)):
        return None
    if isinstance(obj, Table):
        return obj
    if isinstance(obj, Mapping):
        return _Columns(obj)
    if (loaded := sys.modules.get("pandas")) and isinstance(obj, (loaded.DataFrame, loaded.Series)):
        return _Pandas(obj if obj.ndim == 2 else obj.to_frame("x0" if obj.name is None else obj.name))
    if hasattr(obj, "__arrow_c_stream__") and hasattr(obj, "to_frame"):
        obj = obj.to_frame(getattr(obj, "name", None) or "x0")
    if hasattr(obj, "__arrow_c_stream__") and hasattr(obj, "schema"):
        return ArrowFrame(obj)
    return None


def name_of_column(values: object) -> str | None:
    """The name of a Series, or of a frame's only column, as a table would spell it."""
    if hasattr(values, "columns") and (table := as_table(values)) is not None:
        return table.names[0] if len(table.names) == 1 else None
    name = getattr(values, "name", None)
    return None if name is None or name == "" else distinct_names([name])[0]


def _declared_in(cells: object) -> Sequence[str] | None:
    """The order of a lone column's categories, or None if its type declares none."""
    dtype = getattr(cells, "dtype", None)
    if dtype is not None and hasattr(dtype, "kind"):  # NumPy's or pandas'
        if hasattr(dtype, "categories"):
            return list(map(str, dtype.categories.tolist()))
        return declared_order(cells) if _is_dictionary(getattr(dtype, "pyarrow_dtype", None)) else None
    if hasattr(cells, "to_frame") and (table := as_table(cells)) is not None:
        return table.categories.get(table.names[0])
    return declared_order(cells) if _is_dictionary(getattr(cells, "type", None)) else None


def _is_dictionary(arrow_type: object) -> bool:
    return hasattr(arrow_type, "index_type")


def _holds_numbers(name: str, dtype: np.dtype, verbatim: Collection[str]) -> bool:
    if dtype.kind == "c":
        raise InputError(f"column {quoted(name)} holds complex numbers")
    return dtype.kind == "f" or (dtype.kind in "iub" and name not in verbatim)


class _InMemory(Table):
    def chunks(self, names: Sequence[str], verbatim: Collection[str] = ()) -> Iterator[Chunk]:
        yield self._first(None, names, verbatim)

    def head(self, names: Sequence[str]) -> Chunk:
        return self._first(HEAD_ROWS, names, ())

    @abstractmethod
    def _first(self, rows: int | None, names: Sequence[str], verbatim: Collection[str]) -> Chunk:
        """That many rows, or all of them."""


class _Pandas(_InMemory):
    def __init__(self, frame: "pandas.DataFrame") -> None:
        self.names = distinct_names(frame.columns.tolist())
        self._frame = frame
        self._dtypes = frame.dtypes.tolist()
        self.categories = {
            name: order
            for i, name in enumerate(self.names)
            if not isinstance(self._dtypes[i], np.dtype)
            and (order := _declared_in(frame.iloc[:, i])) is not None
        }

    def _first(self, rows: int | None, names: Sequence[str], verbatim: Collection[str]) -> Chunk:
        frame = self._frame if rows is None or len(self._frame) <= rows else self._frame.iloc[:rows]
        wanted = set(names)
        numeric, texts = [], {}
        for i, name in enumerate(self.names):
            if name in wanted and _holds_numbers(name, self._dtypes[i], verbatim):
                numeric.append(i)
            elif name in wanted:
                texts[name] = _series_text(frame.iloc[:, i])
        # A frame that is one block of floats is not copied.
        numbers = frame if len(numeric) == len(self.names) else frame.iloc[:, numeric]
        nullable = any(not isinstance(self._dtypes[i], np.dtype) for i in numeric)
        matrix = numbers.to_numpy(np.float64, na_value=np.nan) if nullable else numbers.to_numpy(np.float64)
        return Chunk(matrix, {self.names[i]: at for at, i in enumerate(numeric)}, texts, rows_from(0))


def _series_text(series: "pandas.Series") -> Text:
    try:
        codes, values = series.factorize()
    except (TypeError, NotImplementedError):  # cells such as lists cannot be hashed
        codes, values = series.map(str).factorize()
    return Text(codes + 1, ["", *map(str, values.tolist())])


class _Columns(_InMemory):
    def __init__(self, columns: Mapping[str, ArrayLike]) -> None:
        self.names = distinct_names(columns)
        self._columns = dict(zip(self.names, map(_as_array, self.names, columns.values()), strict=True))
        orders = zip(self.names, map(_declared_in, columns.values()), strict=True)
        self.categories = {name: order for name, order in orders if order is not None}
        self._rows = max(map(len, self._columns.values()), default=0)
        for name, column in self._columns.items():
            if (rows := len(column)) != self._rows:
                raise InputError(f"column {quoted(name)} has {rows} rows, but another has {self._rows}")

    def _first(self, rows: int | None, names: Sequence[str], verbatim: Collection[str]) -> Chunk:
        columns: dict[str, np.ndarray | Text] = {}
        for name in names:
            column = self._columns[name][:rows]
            if _holds_numbers(name, column.dtype, verbatim):
                columns[name] = column
            else:
                cells = column.astype(str) if column.dtype.kind in "MS" else column
                columns[name] = Text.of(["" if cell is None else str(cell) for cell in cells.tolist()])
        return Chunk.of(min(self._rows, rows or self._rows), columns, rows_from(0))


def _as_array(name: str, cells: ArrayLike) -> np.ndarray:
    """A column of a dict. A single value is a column of one row."""
    with suppress(ValueError):  # cells of different lengths
        if (column := np.atleast_1d(np.asarray(unmasked(cells)))).ndim == 1:
            return column
    raise InputError(f"column {quoted(name)} must hold one value for each row")
