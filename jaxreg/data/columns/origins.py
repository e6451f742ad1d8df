"""Finds the columns of a table that an array of values was taken from."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from jaxreg.data.columns.outcomes import class_numbers
from jaxreg.data.columns.reading import MissingCodes, Reader
from jaxreg.data.columns.table import Chunk, Table
from jaxreg.runtime.errors import InputError


class Origin(NamedTuple):
    copies: list[str]  # columns that hold just these values
    namesakes: list[str]  # the column that has their Series' name, if its values are others


def origin_of(values: np.ndarray, series_name: str | None, table: Table, searched: Collection[str]) -> Origin:
    """The values are compared with the column of their name, and those `searched`."""
    named = [name for name in table.names if name == series_name]
    # Equal constants are a coincidence, as in a batch of one row.
    varies = len(values) and np.fmin.reduce(values) < np.fmax.reduce(values)
    copies = _identical(table, list(dict.fromkeys([*named, *(searched if varies else ())])), values)
    return Origin(copies, [name for name in named if name not in copies])


def words_like(values: np.ndarray, classes: Sequence[str], table: Table) -> str | None:
    """The column of words that these zeros and ones stand for, if the table has it."""
    return next(iter(_identical(table, table.names, values, classes)), None)


def _identical(
    table: Table, names: Sequence[str], values: np.ndarray, classes: Sequence[str] = ()
) -> list[str]:
    """Which of these columns hold just these values. Only those that begin with them are read through."""
    if not names:
        return []
    head = table.head(names)
    same, rows = [name for name in names if len(head) and _holds(table, head, name, values, classes)], 0
    if not same:
        return []
    for chunk in table.chunks(same):
        same = [name for name in same if _holds(table, chunk, name, values[rows:], classes)]
        rows += len(chunk)
    return same if rows == len(values) else []


def _holds(table: Table, chunk: Chunk, name: str, values: np.ndarray, classes: Sequence[str]) -> bool:
    with suppress(InputError):  # a column of another kind
        na = MissingCodes(())
        column = (
            class_numbers(chunk, name, classes, na)
            if classes
            else Reader(table, na).numbers(chunk, [name])[0][:, 0]
        )
        return np.array_equal(column, values[: len(chunk)], equal_nan=True)
    return False
