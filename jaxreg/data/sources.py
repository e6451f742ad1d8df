"""Turns whatever was passed as X and y into batches. Nothing is modified, and little is copied."""

__lazy_modules__ = ["jaxreg.runtime.placement"]

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple, TypedDict, cast

import numpy as np

from jaxreg.data.columns import Batch, Column, Data, Dataset, Encoding, as_table, prepare
from jaxreg.data.columns.frames import name_of_column
from jaxreg.data.columns.masks import unmasked
from jaxreg.data.columns.origins import words_like
from jaxreg.data.columns.outcomes import as_classes, require_accepted
from jaxreg.data.columns.table import rows_from
from jaxreg.design.folds import SCHEMES, Splitter, label_codes
from jaxreg.design.reduction import UnusableValues
from jaxreg.objective.losses import Loss, loss_for
from jaxreg.runtime.arrays import float64_on_devices, is_many, on_devices
from jaxreg.runtime.errors import InputError, Keyword, printable
from jaxreg.runtime.limits import LARGEST, SMALLEST
from jaxreg.runtime.placement import with_automatic_axes

if TYPE_CHECKING:
    import jax

type LossFunction = Callable[[jax.Array, jax.Array], jax.Array]

_TABLE_OPTIONS = ("ignore", "categorical", "missing", "na", "not_na", "baseline")


class Encoded(NamedTuple):
    """Rows that have been encoded already, such as a sample of a table's."""

    X: np.ndarray
    encoding: Encoding
    target: str = "y"

    def __array__(self, dtype: None = None, copy: None = None) -> np.ndarray:
        return self.X


class SourceOptions(TypedDict, total=False):
    """Which columns and rows are used."""

    target: str | None
    features: Sequence[str] | None
    names: Sequence[str] | None
    derive: str | Sequence[str] | dict[str, str]
    ignore: Sequence[str]
    categorical: Sequence[str]
    missing: str
    na: str | float | Sequence[str | float]
    not_na: str | float | Sequence[str | float]
    baseline: Mapping[str, str | float]
    intercept: bool
    weights: Column | None
    counts: Column | None
    folds: Column | int | Splitter | None
    offset: Column | None
    clusters: Column | None
    loss: str | Loss | LossFunction


def fold_labels(folds: object) -> Column | None:
    """A label for each row, or the name of their column. None for a count, a scheme or a splitter."""
    if isinstance(folds, str):
        return None if folds in SCHEMES else folds
    return cast("Column", folds) if is_many(folds) else None


def row_weights(options: SourceOptions) -> tuple[str, Column | None]:
    """The name of the option that weighs the rows, and its value."""
    weights, counts = options.get("weights"), options.get("counts")
    if weights is not None and counts is not None:
        raise InputError("give ", Keyword("weights"), " or ", Keyword("counts"), ", not both")
    return ("weights", weights) if counts is None else ("counts", counts)


class Arrays:
    """Plain arrays, with the interface of a `Dataset`."""

    target = "y"
    dropped_rows = 0

    def __init__(self, given: object, target: object, options: SourceOptions, labels: object) -> None:
        for name in options.keys() & {*_TABLE_OPTIONS, "target"}:
            raise InputError(f"{name} applies to data frames and files, not to plain arrays")
        X = given.X if isinstance(given, Encoded) else as_numbers("X", given)
        X = X[:, None] if X.ndim == 1 else X
        if X.ndim != 2:
            raise InputError(f"X must have the shape (rows, features); got {X.shape}")
        if 0 in X.shape:
            raise InputError(f"X is empty: it has {X.shape[0]} rows and {X.shape[1]} columns")
        if target is None:
            raise InputError("y is missing; only a data frame or a summary can be fitted without it")
        loss = loss_for(options.get("loss", "squared"))
        target, classes = as_classes(target) if loss.binary else (target, ())
        y, weights = _one_a_row("y", target, X), None
        require_accepted(loss, y, "y", rows_from(0))
        name, given_weights = row_weights(options)
        if given_weights is not None:
            weights = _checked_weights(name, _one_a_row(name, given_weights, X))
        offset = None if "offset" not in options else _one_a_row("offset", options["offset"], X)
        if offset is not None:
            checked_sizes("offset", offset)
        rest = (
            y,
            weights,
            _codes("folds", labels, X),
            offset,
            _codes("clusters", options.get("clusters"), X),
        )
        self.notes: list[str] = []
        if isinstance(given, Encoded):
            self.encoding, self.batch = replace(given.encoding, offset=None), Batch(X, *rest)
            self.target = given.target
            return
        self.encoding = Encoding.for_array(
            X.shape[1], options.get("names"), _derived(options), options.get("features")
        )
        if classes:
            self.encoding = replace(self.encoding, classes=classes)
        with float64_on_devices(X):
            self.batch = Batch(self.encoding.encode_array(X), *rest)

    def scan[Result](self, reducer: Callable[[Iterator[Batch]], Result], packed: bool = False) -> Result:
        """The pass over the rows notices bad values anyway, so they are looked for only once it has."""
        try:
            return reducer(iter([self.batch]))
        except UnusableValues as error:
            refuse_bad_values("X", self.batch.X, self.encoding.names)
            refuse_bad_values("y", self.batch.y)
            raise error from None


Source = Arrays | Dataset


def open_source(X: Data, y: Column | None, options: SourceOptions) -> Source:
    labels, (weights_name, weights) = fold_labels(options.get("folds")), row_weights(options)
    if y is not None and "target" in options:
        raise InputError("give y or target, not both")
    offset, clusters = options.get("offset"), options.get("clusters")
    columns = {"y": y, weights_name: weights, "folds": labels, "offset": offset, "clusters": clusters}
    for name, other in columns.items():
        _refuse_reordered(X, name, other)
    table = as_table(X)
    if table is None:
        for name, value in columns.items():
            if isinstance(value, str):
                raise InputError(f"{name} names the column '{printable(value)}', but X is not a data frame")
        return Arrays(X, y, options, labels)
    if "names" in options:
        raise InputError("names is for plain arrays; this table names its own columns")
    target, loss = options.get("target", y), loss_for(options.get("loss", "squared"))
    y_series = name_of_column(target)
    classes: tuple[str, ...] = ()
    if loss.binary and not isinstance(target, str | None):
        numbers, classes = as_classes(target)
        target = (classes and words_like(numbers, classes, table)) or numbers
    return prepare(
        table,
        target=target if target is None or isinstance(target, str) else np.asarray(_flat("y", target)),
        weights=weights
        if weights is None or isinstance(weights, str)
        else _checked_weights(weights_name, _flat(weights_name, weights)),
        weights_name=weights_name,
        y_series=y_series,
        loss=loss,
        classes=classes,
        offset=offset
        if offset is None or isinstance(offset, str)
        else np.asarray(_flat("offset", offset), float),
        clusters=clusters
        if clusters is None or isinstance(clusters, str)
        else label_codes(unmasked(clusters), "clusters"),
        labels=labels if labels is None or isinstance(labels, str) else label_codes(unmasked(labels)),
        baseline=options.get("baseline"),
        intercept=bool(options.get("intercept", True)),
        features=options.get("features"),
        derive=_derived(options),
        missing=options.get("missing", "drop"),
        na=options.get("na", ()),
        not_na=options.get("not_na", ()),
        categorical=options.get("categorical", ()),
        ignore=options.get("ignore", ()),
    )


def _codes(name: str, labels: object, X: np.ndarray) -> np.ndarray | None:
    codes = None if labels is None else label_codes(unmasked(labels), name)
    if codes is not None and len(codes) != len(X):
        raise InputError(f"X has {len(X):,} rows but {name} has {len(codes):,} labels")
    return codes


def _refuse_reordered(X: object, name: str, other: object) -> None:
    """Rows are paired by position, which is surely a mistake if pandas labels them in another order."""
    ours, theirs = (getattr(each, "index", None) for each in (X, other))
    if ours is None or theirs is None or not (hasattr(ours, "equals") and hasattr(theirs, "equals")):
        return
    if not ours.equals(theirs) and len(ours) == len(theirs) and ours.isin(theirs).all():
        raise InputError(
            f"{name} has X's row labels in another order; use {name}.loc[X.index], or {name}.to_numpy()"
        )


def _derived(options: SourceOptions) -> Sequence[str]:
    derive = options.get("derive", ())
    return [f"{name}={text}" for name, text in derive.items()] if isinstance(derive, dict) else derive


def as_numbers(name: str, value: object) -> np.ndarray:
    """A real-valued NumPy array, in its own type if it has one, or the same array on a device."""
    if on_devices(value):
        # A device array offers all that is asked of it here.
        array = cast("np.ndarray", with_automatic_axes(cast("jax.Array", value)))
    elif isinstance(value, str | os.PathLike):
        raise InputError(
            f"{name} must be numbers or a data frame; to use a file, pass jaxreg.read_table(path)"
        )
    elif hasattr(value, "toarray"):
        raise InputError(f"{name} is sparse, which is not supported; pass {name}.toarray()")
    else:
        try:
            array = np.asarray(unmasked(value))
            if array.dtype.kind in "OUSV" or array.dtype == np.longdouble:
                array = array.astype(float)
        except (TypeError, ValueError, OverflowError) as error:
            reason = printable(str(error), 100)
            raise InputError(f"{name} must be numbers, in rows of equal length ({reason})") from None
    if array.dtype.kind in "cmM":
        raise InputError(f"{name} must hold real numbers, not {array.dtype}")
    return array


def _flat(name: str, values: object) -> np.ndarray:
    values = as_numbers(name, values)
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.ndim != 1:
        raise InputError(f"{name} must hold one number a row; got the shape {values.shape}")
    return values


def _one_a_row(name: str, values: object, X: np.ndarray) -> np.ndarray:
    with float64_on_devices(values):
        values = _flat(name, values)
    if len(values) != len(X):
        raise InputError(f"X has {len(X):,} rows but {name} has {len(values):,}")
    return np.asarray(values) if isinstance(X, np.ndarray) else values


def _checked_weights(name: str, weights: np.ndarray) -> np.ndarray:
    with float64_on_devices(weights):
        low, high = (float(weights.min()), float(weights.max())) if len(weights) else (0, 0)
    if not 0 <= low <= high < LARGEST:
        values = np.asarray(weights, float)
        row = np.argmin((values >= 0) & (values < LARGEST))
        raise InputError(f"{name} must be finite and not negative; row {row} has {values[row]:g}")
    if high == 0:
        raise InputError(f"the {name} are all zero, so every row has zero weight")
    return weights


def refuse_bad_values(name: str, values: np.ndarray, names: tuple[str, ...] = ()) -> None:
    """Raises for the first value that cannot be fitted, with its row and column, counted from 0."""
    largest = checked_sizes(name, values, names)
    for column in np.flatnonzero((largest > 0) & (largest < SMALLEST))[:1].tolist():
        place = _place(column, names) if names else name
        raise InputError(f"{place} never exceeds {largest[column]:g}, too small to square; rescale it")


def _place(column: int, names: tuple[str, ...]) -> str:
    return f"column {column} ({printable(names[column])})"


def checked_sizes(name: str, values: np.ndarray, names: tuple[str, ...] = ()) -> np.ndarray:
    """Each column's largest size. Raises for the first value that is missing or too large."""
    values = np.asarray(values).reshape(len(values), -1)
    step, largest = max(1, 2**20 // values.shape[1]), np.zeros(values.shape[1])
    for start in range(0, len(values), step):
        sizes = np.abs(values[start : start + step].astype(float))
        for row, column in np.argwhere(~(sizes < LARGEST))[:1].tolist():
            value = float(values[start + row, column])
            what = (
                "NaN"
                if np.isnan(value)
                else "infinity"
                if np.isinf(value)
                else f"{value:g}, too large to square,"
            )
            raise InputError(
                f"{name} has {what} at row {start + row}" + (f", {_place(column, names)}" if names else "")
            )
        largest = np.maximum(largest, sizes.max(axis=0))
    return largest
