"""A bounded sample of the rows that a fit would use, for pictures and checks."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxreg.data.columns import Batch, Column, Data, Encoding
from jaxreg.data.sources import Arrays, SourceOptions, open_source, refuse_bad_values, row_weights
from jaxreg.design.folds import Folding, dealt, joined, select
from jaxreg.runtime.arrays import float64_on_devices


class Sample(NamedTuple):
    X: np.ndarray
    """Encoded, as a model's `predictor` takes them."""
    y: np.ndarray
    weights: np.ndarray | None
    encoding: Encoding
    target: str
    rows: int
    """In the whole."""
    notes: tuple[str, ...] = ()
    weights_name: str = "weights"
    offset: np.ndarray | None = None

    @property
    def encoded(self) -> np.ndarray:
        """As `Model.linear_at` takes them."""
        return self.X if self.offset is None else np.column_stack([self.X, self.offset])

    @property
    def weighting(self) -> SourceOptions:
        """The option that passes `weights` on as what they were given as."""
        return {"counts": self.weights} if self.weights_name == "counts" else {"weights": self.weights}


def sample_rows(X: Data, y: Column | None, options: SourceOptions, most: int) -> Sample:
    """At most `most` rows, drawn at random from data of any size: always the same, in their order."""

    def reduce(batches: Iterator[Batch]) -> tuple[Batch, int]:
        held: list[Batch] = []
        generator, keys, rows = np.random.default_rng(0), np.empty(0), 0
        for batch in dealt(batches, Folding()):
            rows += len(batch.y)
            drawn = generator.random(len(batch.y))
            chosen = _lowest(drawn, most)
            keys = np.append(keys, drawn[chosen])
            kept = _lowest(keys, most)
            held, keys = [select(joined([*held, select(batch, chosen)]), kept)], keys[kept]
        return held[0], rows

    source = open_source(X, y, options)
    if isinstance(source, Arrays):
        refuse_bad_values("X", source.batch.X, source.encoding.names)
        refuse_bad_values("y", source.batch.y)
    with float64_on_devices(X):
        batch, rows = source.scan(reduce)
    weights = None if batch.weights is None else np.asarray(batch.weights, float)
    offset = None if batch.offset is None else np.asarray(batch.offset, float)
    X, y = np.asarray(batch.X, float), np.asarray(batch.y, float)
    return Sample(
        X,
        y,
        weights,
        source.encoding,
        source.target,
        rows,
        tuple(source.notes),
        row_weights(options)[0],
        offset,
    )


def _lowest(keys: np.ndarray, count: int) -> np.ndarray:
    return np.arange(len(keys)) if len(keys) <= count else np.sort(np.argpartition(keys, count)[:count])
