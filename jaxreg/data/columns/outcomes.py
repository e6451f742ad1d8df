"""What a loss asks of y: values that it accepts, and for two classes, words as 0 and 1."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import cast

import numpy as np

from jaxreg.data.columns.frames import as_table
from jaxreg.data.columns.kinds import Kind, Kinds
from jaxreg.data.columns.levels import choose_levels, find_level, positions_in, read_levels
from jaxreg.data.columns.masks import unmasked
from jaxreg.data.columns.names import quoted
from jaxreg.data.columns.reading import MissingCodes, Reader
from jaxreg.data.columns.table import Chunk, Locator, Table
from jaxreg.objective.losses import Loss
from jaxreg.runtime.errors import InputError, listing, unknown

_TEXT = (Kind.CATEGORY, Kind.FREE_TEXT)


def require_accepted(loss: Loss, y: np.ndarray, name: str, locate: Locator) -> None:
    """Missing values are left to the caller."""
    if loss.accepts is None:
        return
    y = np.asarray(y)
    if (refused := ~np.asarray(loss.accepts(y)) & (y == y)).any():
        row = int(refused.argmax())
        wanted = f"needs {loss.wants}" if loss.wants else "does not accept that"
        raise InputError(f"{name} is {y[row]:g} at {locate(row)}, but {loss.name} loss {wanted}")


def classes_of(
    table: Table, name: str, na: MissingCodes, order: Sequence[str], baseline: Mapping[str, str]
) -> tuple[str, ...]:
    """The words for 0 and for 1. Rows are read only until there are two."""
    counts: Counter[str] = Counter()
    with closing(chunk for chunk in table.chunks([name], [name])) as chunks:
        for chunk in chunks:
            counts += read_levels(chunk, name, na).counts()
            del counts[""]
            if len(choose_levels(counts, merge=True)) > 1:
                break
    levels = choose_levels(counts, True, order)
    if len(levels) < 2:
        raise InputError(
            f"{quoted(name)} is {listing(levels) or 'missing'} in every row; it needs two classes"
        )
    # With more than two, the first row of a rarer one is reported as it is read.
    common = sorted(levels, key=counts.__getitem__)[-2:]
    classes = [level for level in levels if level in common]
    first = find_level(classes, baseline[name]) if name in baseline else classes[0]
    if first is None:
        raise unknown(f"class of {quoted(name)}:", baseline[name], classes)
    return tuple(sorted(classes, key=lambda level: level != first))


def class_numbers(chunk: Chunk, name: str, classes: Sequence[str], na: MissingCodes) -> np.ndarray:
    """0, 1, or NaN where the class is missing."""
    text = read_levels(chunk, name, na)
    positions = positions_in(classes, text)
    if (other := (positions < 0) & ~text.blank()).any():
        row = int(other.argmax())
        value, known = quoted(text.values[text.codes[row]]), " and ".join(map(quoted, classes))
        raise InputError(f"{quoted(name)} is {value} at {chunk.locate(row)}, but its two classes are {known}")
    return np.where(positions < 0, np.nan, positions)


def as_classes(y: object, classes: tuple[str, ...] = ()) -> tuple[np.ndarray, tuple[str, ...]]:
    """A lone column as 0, 1 and NaN, and its two words. A column of numbers is left as it is."""
    if getattr(getattr(y, "dtype", None), "kind", "O") in "biuf":
        return cast("np.ndarray", y), ()
    table = as_table(y) or as_table({"y": np.asarray(unmasked(y)).ravel()})
    assert table is not None
    name, na = table.names[0], MissingCodes(())
    if len(table.names) > 1 or not (
        classes or Kinds(table, table.head([name]), [name], (), na)[name] in _TEXT
    ):
        return cast("np.ndarray", y if len(table.names) > 1 else _numbers(table, name, na)), ()
    classes = classes or classes_of(table, name, na, table.categories.get(name, ()), {})
    parts = [class_numbers(chunk, name, classes, na) for chunk in table.chunks([name], [name])]
    return np.concatenate(parts), classes


def _numbers(table: Table, name: str, na: MissingCodes) -> np.ndarray:
    reader = Reader(table, na)
    return np.concatenate([reader.numbers(chunk, [name])[0][:, 0] for chunk in table.chunks([name])])
