"""Deals rows into folds, and reduces each fold to its moments."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from jaxreg.design.batch import Batch, text_codes
from jaxreg.design.moments import Moments, concatenate
from jaxreg.design.packed import Packing
from jaxreg.design.reduction import reduce_rows, reduce_small_sets
from jaxreg.design.terms import Form
from jaxreg.runtime import limits
from jaxreg.runtime.errors import InputError
from jaxreg.runtime.threads import blas_for

if TYPE_CHECKING:
    from jaxreg.runtime.placement import Placement

LEAVE_ONE_OUT = 2**62
"""A fold count that no table reaches, so that each row is a fold."""

_SLAB_VALUES = 1 << 22
_SMALL_FOLD_VALUES = 10_000


class Splitter(Protocol):
    """As scikit-learn defines one."""

    def split(self, X: np.ndarray, y: np.ndarray) -> Iterable[tuple[np.ndarray, np.ndarray]]: ...


class Folding(NamedTuple):
    """How rows are dealt into folds. Labels, which travel with the rows, need none of this."""

    count: int | None = None  # type: ignore[assignment]  # hides tuple.count, which nothing calls
    seed: int = 0
    in_order: bool = False
    """Stretches of consecutive rows, in place of a shuffle."""
    forward: bool = False
    """Each fold but the first is predicted from the earlier ones alone."""
    splitter: Splitter | None = None
    rows: tuple[int, ...] = ()
    """Of each class, or in all, which stretches depend on."""
    by_class: bool = False
    """y is 0 or 1, and each fold gets its share of both."""


DEFAULT_FOLDS = 5
SCHEMES = {
    "loo": Folding(LEAVE_ONE_OUT),
    "blocks": Folding(DEFAULT_FOLDS, in_order=True),
    "forward": Folding(DEFAULT_FOLDS + 1, in_order=True, forward=True),
}


class Folds(NamedTuple):
    """One set of moments for each label, in rising order. Without folds there is one, labelled 0."""

    labels: np.ndarray
    moments: Moments

    def merge(self, other: Folds) -> Folds:
        labels = np.union1d(self.labels, other.labels)
        members = np.full((len(labels), 2), -1)
        members[np.searchsorted(labels, self.labels), 0] = np.arange(len(self.labels))
        members[np.searchsorted(labels, other.labels), 1] = len(self.labels) + np.arange(len(other.labels))
        members = np.where(members[:, :1] < 0, members[:, ::-1], members)
        return Folds(labels, concatenate([self.moments, other.moments]).pool(members))


def label_codes(labels: object, option: str = "folds") -> np.ndarray:
    """An integer for each label that depends on the label alone, so that batches and processes agree."""
    labels = np.asarray(labels)
    if labels.ndim != 1:
        wanted = "a count or " * (option == "folds") + "one label a row"
        raise InputError(f"{option} must be {wanted}; got the shape {labels.shape}")
    if labels.dtype.kind in "iub":
        return labels.astype(np.int64, copy=False)
    if (labels != labels).any():
        raise InputError(f"the {option[:-1]} label of row {np.argmax(labels != labels)} is missing")
    names, index = np.unique(labels.astype(str), return_inverse=True)
    return text_codes(names)[index]


def dealt(batches: Iterable[Batch], folding: Folding, seen: int = 0) -> Iterator[Batch]:
    """The rows that have weight. Given a count, they are dealt into that many folds of equal size.

    `seen` counts rows dealt earlier. Rows are copied only a slab at a time, and only if they must be.
    """
    count, seed = folding[:2]
    generator = np.random.default_rng([seed, seen] if seen else seed) if count else None
    before = [seen, seen]
    for batch in batches:
        weightless = batch.weights is not None and not batch.weights.all()
        if not (count or weightless or batch.labels is not None):
            yield batch
            continue
        # The slabs of a host array decide the shuffle, but a device is faster with all its rows at once.
        length, labels = max(4096, _SLAB_VALUES // batch.X.shape[1]), []
        whole = not (weightless or isinstance(batch.X, np.ndarray))
        for start in range(0, len(batch.y), length):
            slab = batch if whole else select(batch, slice(start, start + length))
            if weightless and slab.weights is not None:
                slab = select(slab, np.flatnonzero(slab.weights))
            rows = min(length, len(batch.y) - start) if whole else len(slab.y)
            if generator:
                classes = np.asarray(slab.y)[start * whole :][:rows] == 1 if folding.by_class else None
                labels.append(_labels(folding, rows, classes, before, generator))
            if rows and not whole:
                yield slab._replace(labels=labels.pop()) if count else slab
        if whole:
            yield batch._replace(labels=np.concatenate(labels)) if count else batch


def _labels(
    folding: Folding, rows: int, classes: np.ndarray | None, before: list[int], generator: np.random.Generator
) -> np.ndarray:
    """For the next rows. `before` counts the rows of each class so far, and is brought up to date."""
    labels, count = np.empty(rows, np.int64), folding.count or 1
    kinds: list[slice | np.ndarray] = [slice(None)] if classes is None else [~classes, classes]
    for kind, mine in enumerate(kinds):
        size = len(labels[mine])
        if folding.in_order:
            labels[mine] = (before[kind] + np.arange(size)) * count // max(1, folding.rows[kind])
        else:
            # One class is dealt from each end, so that the folds' sizes stay even.
            turn = before[kind] + generator.permutation(size)
            labels[mine] = (~turn if kind else turn) % count
        before[kind] += size
    return labels


def rows_by_class(batches: Iterable[Batch], by_class: bool) -> tuple[int, ...]:
    counts = np.sum([(len(b.y), np.count_nonzero(b.y) * by_class) for b in dealt(batches, Folding())], axis=0)
    return int(counts[0] - counts[1]), int(counts[1])


def select(batch: Batch, rows: np.ndarray | slice) -> Batch:
    return Batch._make(None if part is None else _take(part, rows) for part in batch)


def joined(batches: Sequence[Batch]) -> Batch:
    def join(parts: tuple[np.ndarray, ...]) -> np.ndarray | None:
        return None if parts[0] is None else parts[0].__array_namespace__().concatenate(parts)

    return batches[0] if len(batches) == 1 else Batch._make(map(join, zip(*batches, strict=True)))


def _take(array: np.ndarray, rows: np.ndarray | slice) -> np.ndarray:
    # `take` is several times faster than indexing, except that it first copies a Fortran-ordered array.
    if isinstance(rows, np.ndarray) and (not isinstance(array, np.ndarray) or array.flags.c_contiguous):
        return array.take(rows, axis=0)
    return array[rows]


def reduce_folds(
    batches: Iterable[Batch], form: Form, placement: Placement | None, packing: Packing | None
) -> Folds:
    """One pass over batches that `dealt` has labelled."""
    folds: Folds | None = None
    rows = 0
    for batch in (part for whole in batches for part in _by_device(whole)):
        rows += len(batch.y)
        labels, order, starts = _grouped(batch.labels)
        count = len(labels if folds is None else np.union1d(labels, folds.labels))
        columns = batch.X.shape[1] + (packing.size - 1 if packing else 0)
        check_size(columns, form, rows, count)
        with blas_for(form.width(columns)):
            if packing:
                parts = (
                    [batch] if len(labels) == 1 else (select(batch, p) for p in np.split(order, starts[1:-1]))
                )
                moments = concatenate([packing.reduce(part, form) for part in parts])
            elif len(labels) == 1:
                moments = reduce_rows(batch, form, placement)
            else:
                moments = _reduce_each(batch, order, starts, form, placement)
            folds = Folds(labels, moments) if folds is None else folds.merge(Folds(labels, moments))
    if folds is None:
        raise InputError("there are no rows to fit")
    return folds


def _by_device(batch: Batch) -> Iterator[Batch]:
    """Sharded rows are dealt a shard at a time: a fold taken from them all would be whole on each device."""
    shards = [] if batch.labels is None else getattr(batch.X, "addressable_shards", [])
    if len(shards) < 2 or shards[0].data.shape[1] < batch.X.shape[1]:
        yield batch
        return
    rest = [None if part is None else np.asarray(part) for part in batch[1:]]
    for shard in shards:
        if shard.replica_id == 0:
            yield Batch._make([shard.data, *(None if p is None else p[shard.index[0]] for p in rest)])


def _grouped(labels: np.ndarray | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct labels, the rows in order of label, and where each label's rows start and end."""
    if labels is None:
        return np.zeros(1, np.int64), np.empty(0), np.empty(0)
    small = labels.min() >= 0 and labels.max() < 256  # NumPy sorts bytes in linear time
    order = np.argsort(labels.astype(np.uint8) if small else labels, kind="stable")
    ordered = labels[order]
    starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    return ordered[starts].astype(np.int64), order, np.append(starts, len(labels))


def _reduce_each(
    batch: Batch,
    order: np.ndarray,
    starts: np.ndarray,
    form: Form,
    placement: Placement | None,
) -> Moments:
    sizes = np.diff(starts)
    longest, width = sizes.max(), form.width(batch.X.shape[1])
    if longest * width > _SMALL_FOLD_VALUES or longest * len(sizes) > 4 * len(order):
        parts = (select(batch, rows) for rows in np.split(order, starts[1:-1]))
        return concatenate([reduce_rows(part, form, placement) for part in parts])
    place = np.arange(longest)
    rows = order[starts[:-1, None] + place % sizes[:, None]]
    weights = (place < sizes[:, None]) * (
        1.0 if batch.weights is None else np.asarray(batch.weights, float)[rows]
    )
    X, y = (np.asarray(part, float)[rows] for part in batch[:2])
    return reduce_small_sets(X, y, weights, form)


def checked_term_count(columns: int, form: Form) -> int:
    terms, request = form.width(columns), f"degree {form.degree} on {columns:,} columns"
    if form.degree > 1:
        limits.refuse_above(
            limits.MAX_TERMS, terms, request, "terms", "lower the degree or use fewer columns"
        )
    return terms


def check_size(columns: int, form: Form, rows: int, folds: int) -> None:
    width, request = checked_term_count(columns, form), f"degree {form.degree} on {columns:,} columns"
    sets = folds + (folds > 1)
    limits.refuse_above(
        limits.MAX_SUMMARY_VALUES,
        sets * min(rows, width + 1) * (width + 1),
        request
        + (" with a fold for each row" if folds == rows > 1 else f" with {folds:,} folds" * (folds > 1)),
        "values for its summary",
        "use fewer columns or folds, or a lower degree",
    )
