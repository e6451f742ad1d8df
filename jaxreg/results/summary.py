"""The rows of a table, reduced to what squared loss needs."""

from dataclasses import dataclass

from jaxreg.data.columns import Encoding
from jaxreg.design.folds import Folds
from jaxreg.runtime.errors import InputError, listing


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """Stands in for the rows in any fit or sweep on squared loss, up to its own degree."""

    folds: Folds
    encoding: Encoding
    target: str
    observations: float
    """The rows, or the sum of their counts."""
    dropped_rows: int = 0
    notes: tuple[str, ...] = ()

    @property
    def rows(self) -> int:
        return int(self.folds.moments.rows.sum())

    @property
    def degree(self) -> int:
        return self.folds.moments.basis.degree

    def __repr__(self) -> str:
        folds = f", {count} folds" if (count := len(self.folds.labels)) > 1 else ""
        return f"Summary({self.rows:,} rows of {listing(self.encoding.names)}; degree {self.degree}{folds})"

    def __add__(self, other: "Summary") -> "Summary":
        if not isinstance(other, Summary):
            return NotImplemented
        if (self.encoding, self.target) != (other.encoding, other.target):
            ours, theirs = (listing([*part.encoding.names, part.target]) for part in (self, other))
            raise InputError(f"these rows differ in their columns or categories: {ours} against {theirs}")
        if self.folds.moments.basis[2:] != other.folds.moments.basis[2:]:
            raise InputError("these summaries differ in degree or intercept")
        notes = tuple(dict.fromkeys(self.notes + other.notes))
        dropped = self.dropped_rows + other.dropped_rows
        folds, observations = self.folds.merge(other.folds), self.observations + other.observations
        return Summary(folds, self.encoding, self.target, observations, dropped, notes)

    def __radd__(self, other: int) -> "Summary":
        return self if other == 0 else NotImplemented  # so that `sum` works
