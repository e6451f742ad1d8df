"""A source of named columns, read in chunks of rows."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import ModuleType
from typing import NamedTuple, Protocol, Self

import numpy as np

from jaxreg.data.columns.cells import spell
from jaxreg.data.columns.marks import Marks, find_marks, may_hold_numbers

HEAD_ROWS = 1000

type Locator = Callable[[int], str]


class ArrowStream(Protocol):
    def __arrow_c_stream__(self) -> object: ...


class Matrix(Protocol):
    """Rows by columns, in NumPy or JAX."""

    def __array_namespace__(self) -> ModuleType: ...
    def __getitem__(self, key: tuple[slice, slice | int | list[int]], /) -> Self: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> object: ...


class Text(NamedTuple):
    """A column of text. Each different value is held, and interpreted, only once."""

    codes: np.ndarray
    values: Sequence[str]

    @classmethod
    def of(cls, cells: Sequence[str]) -> "Text":
        code_of = {value: code for code, value in enumerate(dict.fromkeys(cells))}
        return cls(np.fromiter(map(code_of.__getitem__, cells), np.intp, len(cells)), list(code_of))

    def take(self, rows: slice | np.ndarray) -> "Text":
        return Text(self.codes[rows], self.values)

    def cell(self, row: int) -> str:
        return self.values[self.codes[row]].strip()

    def cells(self) -> list[str]:
        return [self.values[code] for code in self.codes.tolist()]

    def blank(self) -> np.ndarray:
        """Which rows are empty."""
        return np.array([not value for value in self.values], bool)[self.codes]

    def counts(self) -> Counter[str]:
        """How many rows have each value."""
        counts: Counter[str] = Counter()
        for value, count in zip(self.values, np.bincount(self.codes).tolist(), strict=False):
            if count:
                counts[value] += count
        return counts


@dataclass(frozen=True)
class Chunk:
    """Consecutive rows of a table, as they are stored: numbers in one matrix, and the rest as text."""

    matrix: np.ndarray  # float64, NaN where empty
    positions: dict[str, int]  # of the matrix's columns
    texts: dict[str, Text]
    locate: Locator  # where the user finds a row of this chunk: "line 12"
    skipped: np.ndarray | None = None  # how many lines that are not data lie just above each row

    @classmethod
    def of(cls, rows: int, columns: Mapping[str, np.ndarray | Text], locate: Locator) -> "Chunk":
        texts = {name: column for name, column in columns.items() if isinstance(column, Text)}
        numeric = [name for name in columns if name not in texts]
        matrix = np.empty((rows, len(numeric)), order="F")
        for position, name in enumerate(numeric):
            matrix[:, position] = columns[name]
        return cls(matrix, {name: position for position, name in enumerate(numeric)}, texts, locate)

    def __len__(self) -> int:
        return len(self.matrix)

    def take(self, rows: slice | np.ndarray) -> "Chunk":
        """Some rows, for a reader that has yet to locate them."""
        matrix = self.matrix[rows] if isinstance(rows, slice) else self.matrix.T.take(rows, axis=1).T
        return replace(
            self, matrix=matrix, texts={name: text.take(rows) for name, text in self.texts.items()}
        )

    def text(self, name: str) -> Text:
        """Any column as text."""
        if name in self.texts:
            return self.texts[name]
        numbers, codes = np.unique(self.matrix[:, self.positions[name]], return_inverse=True)
        return Text(codes, [spell(number) for number in numbers.tolist()])


def take_columns[M: Matrix](matrix: M, positions: list[int]) -> M:
    """Those columns of a matrix: itself or a view where possible."""
    first = positions[0] if positions else 0
    if positions != list(range(first, first + len(positions))):
        return matrix[:, positions]
    return matrix if len(positions) == matrix.shape[1] else matrix[:, first : first + len(positions)]


def rows_from(start: int) -> Locator:
    """Locates rows by their position, counted from 0 as in a data frame."""
    return lambda row: f"row {start + row}"


class Table(ABC):
    """Named columns that can be read any number of times."""

    names: tuple[str, ...]
    has_header = True
    index: Collection[str] = ()  # columns that label the rows, and are used only if asked for
    notes: tuple[
        str, ...
    ] = ()  # decisions made in reading that the user should hear of, in full after a pass
    dayfirst: bool | None = None  # the user's word on dates such as 01/02/2026
    comma_likely = False  # as the decimal mark

    @abstractmethod
    def chunks(self, names: Sequence[str], verbatim: Collection[str] = ()) -> Iterator[Chunk]:
        """All rows of at least these columns. `verbatim` ones keep what floats would lose, as in 007."""

    @abstractmethod
    def head(self, names: Sequence[str]) -> Chunk:
        """The first rows, from which the meaning of the columns is judged."""

    @cached_property
    def categories(self) -> Mapping[str, Sequence[str]]:
        """The columns whose type says that they are categories, with the order that it gives, if any."""
        return {}

    @cached_property
    def marks(self) -> Marks:
        """The decimal mark of numbers stored as text. Finding it may take a pass over the table."""
        texts = self.head(self.names).texts
        names = [name for name, text in texts.items() if may_hold_numbers(text.values)]
        return find_marks(self.chunks(names, names) if names else (), self.comma_likely)

    @property
    def known_decimal(self) -> str | None:
        """The mark, if there has been reason to find it."""
        return self.marks.decimal if "marks" in vars(self) else None
