"""A table that is read once, for the many fits of a report."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import IO, NamedTuple

import numpy as np

from jaxreg.data.columns import Batch, Column, Data
from jaxreg.data.sources import Arrays, Encoded, SourceOptions, open_source, row_weights
from jaxreg.results.model import Model
from jaxreg.results.sweep import Sweep
from jaxreg.runtime.checks import given
from jaxreg.runtime.errors import InputError
from jaxreg.sampling import Sample, sample_rows
from jaxreg.selection.fitting import sweep
from jaxreg.selection.options import Options

_SPENT_ON_READING = SourceOptions.__optional_keys__ - {"intercept", "loss", "folds"}


class Rows(NamedTuple):
    """Encoded rows, with the notes that their table gave them."""

    X: Encoded
    y: np.ndarray
    columns: SourceOptions
    """The options that have a value for each row."""
    notes: tuple[str, ...]

    @classmethod
    def read(cls, X: Data, y: Column | None, options: Options) -> "Rows":
        source = open_source(X, y, options)
        batch = source.batch if isinstance(source, Arrays) else source.scan(_spooled)
        weighed = row_weights(options)[0]
        columns = {
            weighed: batch.weights,
            "folds": batch.labels,
            "offset": batch.offset,
            "clusters": batch.clusters,
        }
        encoded = Encoded(batch.X, source.encoding, source.target)
        return cls(encoded, batch.y, given(columns, SourceOptions), tuple(source.notes))

    @classmethod
    def of(cls, sample: Sample) -> "Rows":
        columns = given({**sample.weighting, "offset": sample.offset}, SourceOptions)
        return cls(Encoded(sample.X, sample.encoding, sample.target), sample.y, columns, sample.notes)

    def sample(self, most: int) -> Sample:
        sample = sample_rows(self.X, self.y, self.columns, most)
        return sample._replace(encoding=self.X.encoding, target=self.X.target, notes=self.notes)

    def sweep(self, options: Options, inferring: bool = False) -> Sweep:
        """Folds and clusters are for `inferring` alone: descent needs neither."""
        merged = given({**given(options, Options, *_SPENT_ON_READING), **self.columns}, Options)
        if not inferring:
            merged = given({**merged, "folds": 0}, Options, "clusters", "covariance")
        return sweep(self.X, self.y, **merged)

    def named(self, model: Model) -> Model:
        """As if it had been fitted on the table."""
        return replace(
            model, target=self.X.target, encoding=self.X.encoding, notes=(*self.notes, *model.notes)
        )


def _spooled(batches: Iterator[Batch]) -> Batch:
    """As maps of nameless temporary files, which need not fit in memory."""
    files: dict[str, IO[bytes]] = {}
    parts: dict[str, np.ndarray] = {}
    try:
        with ExitStack() as stack:
            for batch in batches:
                parts = {name: part for name, part in batch._asdict().items() if part is not None}
                files = files or {name: stack.enter_context(tempfile.TemporaryFile()) for name in parts}
                for name, part in parts.items():
                    files[name].write(np.ascontiguousarray(part).data)
            for name, file in files.items():
                file.flush()
                mapped = np.asarray(np.memmap(file, parts[name].dtype, "r"))
                parts[name] = mapped.reshape(-1, *parts[name].shape[1:])
    except OSError as error:
        problem = f"cannot keep the rows in a temporary file: {error.strerror or error}"
        raise InputError(f"{problem}; set TMPDIR to a folder with room") from None
    return Batch(**parts)
