"""`summarize`: one pass over batches of rows, into a summary that adds to others."""

__lazy_modules__ = ["jaxreg.runtime.processes"]

import itertools
import json
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from typing import Unpack

import numpy as np

from jaxreg.data.columns import Data, Dataset, Encoding, as_table
from jaxreg.data.sources import Source, open_source
from jaxreg.design.basis import Basis
from jaxreg.design.batch import Batch
from jaxreg.design.folds import Folds, dealt, reduce_folds
from jaxreg.design.moments import Moments
from jaxreg.design.terms import Form, Recurrence
from jaxreg.linear.serial import Stretches, stretches_of
from jaxreg.results.summary import Summary
from jaxreg.runtime.arrays import float64_on_devices
from jaxreg.runtime.checks import given
from jaxreg.runtime.errors import InputError, Keyword
from jaxreg.runtime.processes import exchange
from jaxreg.selection.options import DataOptions, Settings, settle


def summarize(batches: Iterable[Data | Sequence[Data]] | Data, **options: Unpack[DataOptions]) -> Summary:
    """Reduces batches of `(X, y)` or `(X, y, weights)`, or tables, holding only one at a time.

    `degree` is the highest that will be fitted, and `folds` a count to shuffle the rows into. `counts=True`
    takes the third part of each batch as counts. If `devices` span several processes, each passes its own
    rows and all get the summary of the whole.
    """
    chosen = given(options, DataOptions)
    for name in chosen.keys() & {"loss", "clusters"}:
        raise InputError(
            "a summary serves least squares with classical errors, so it takes no ", Keyword(name)
        )
    settings = settle({"folds": 0, **chosen}, sweeping=True)
    if len(settings.seeds) > 1:
        raise InputError("a summary deals its rows once, so it takes one ", Keyword("seed"))
    if settings.folding.in_order or settings.folding.splitter:
        raise InputError(
            "a summary cannot tell where its rows will end, so give folds as a count or a column's name"
        )
    if repeats := chosen.get("counts") is True:
        del chosen["counts"]
    if as_table(batches) is not None:
        each: Iterable[object] = [batches]
    elif isinstance(batches, Iterable):
        each = batches
        if any(
            not isinstance(chosen.get(name, ""), str | int)
            for name in ("weights", "counts", "folds", "offset")
        ):
            raise InputError(
                "with batches, give weights as (X, y, weights) and folds as a count or a column's name"
            )
    else:
        raise InputError("summarize takes an iterable of (X, y) batches")
    total: Summary | None = None
    for index, batch in enumerate(each):
        parts = (batch, None) if as_table(batch) is not None else batch
        if not isinstance(parts, tuple | list) or len(parts) not in (2, 3):
            raise InputError(f"batch {index} must be (X, y) or (X, y, weights), not {type(batch).__name__}")
        X, y, weights = parts[0], parts[1], parts[2] if len(parts) == 3 else None
        if all(isinstance(part, Sized) and len(part) == 0 for part in (X, y)) or (
            weights is not None and not np.asarray(weights).any()
        ):
            continue
        try:
            mine = chosen.copy()
            if weights is not None:
                mine["counts" if repeats else "weights"] = weights
            source = open_source(X, y, mine)
            with float64_on_devices(*parts, placement=settings.placement):
                summary = summarize_source(source, settings, "counts" in mine, total.rows if total else 0)
            total = total + summary if total else summary
        except InputError as error:
            raise InputError(f"batch {index}: ", error.message) from None
    if total is None:
        raise InputError("there are no rows to summarize")
    with float64_on_devices(placement=settings.placement):
        return across_processes(total, settings)


def summarize_source(
    source: Source,
    settings: Settings,
    counted: bool,
    rows_before: int = 0,
    glimpse: Callable[[Stretches, Form], None] | None = None,
    recurrence: Recurrence = (),
) -> Summary:
    """`counted`: the rows' weights are counts. `glimpse` is shown some of the first batch."""
    packed = max(settings.degrees) == 1 and settings.placement is None and isinstance(source, Dataset)

    def reduce(batches: Iterator[Batch]) -> Folds:
        settings.check_against(source.encoding)
        batches, form = (
            map(settings.net, batches),
            settings.form(source.encoding)._replace(recurrence=recurrence),
        )
        packing = source.encoding.packing if packed else None
        if glimpse and (first := next(batches, None)):
            glimpse(stretches_of(first, packing), form)
            batches = itertools.chain([first], batches)
            del first
        labelled = dealt(batches, settings.folding, rows_before)
        return reduce_folds(labelled, form, settings.placement, packing)

    with np.errstate(all="ignore"):
        folds = source.scan(reduce, packed)
    observations = float((folds.moments.weight if counted else folds.moments.rows).sum())
    return Summary(
        folds, source.encoding, source.target, observations, source.dropped_rows, tuple(source.notes)
    )


def across_processes(summary: Summary, settings: Settings) -> Summary:
    """The sum of every process's summary, added in the same order on each so that all agree to the bit."""
    if settings.placement is None or not settings.placement.spans_processes:
        return summary
    moments = summary.folds.moments
    about = [
        summary.encoding.to_json(),
        summary.target,
        summary.observations,
        summary.dropped_rows,
        summary.notes,
        moments.basis[2:5],
    ]
    arrays = dict(zip(Moments._fields[1:], moments[1:], strict=True))
    parts = []
    for part in exchange(
        about=json.dumps(about), labels=summary.folds.labels, ends=moments.basis[:2], **arrays
    ):
        encoding, target, observations, dropped, notes, (degree, through_origin, groups) = json.loads(
            str(part["about"])
        )
        theirs = Moments(
            Basis(part["ends"][0], part["ends"][1], degree, through_origin, tuple(groups)),
            *(part[name] for name in arrays),
        )
        parts.append(
            Summary(
                Folds(part["labels"], theirs),
                Encoding.from_json(encoding),
                target,
                observations,
                dropped,
                tuple(notes),
            )
        )
    return sum(parts[1:], parts[0])
