"""One pass over a table: it drops incomplete rows, and learns the categories, means and counts."""

from collections import Counter
from collections.abc import Generator
from typing import NamedTuple

import numpy as np

from jaxreg.data.columns import suspects
from jaxreg.data.columns.derived import Derived, needed_by, undefined_at
from jaxreg.data.columns.encoding import MAX_LEVELS, Encoding, Input
from jaxreg.data.columns.kinds import MAX_GUESSED_LEVELS, Kind, is_free_text, kind_of
from jaxreg.data.columns.levels import MISSING_LEVEL, choose_levels, find_level, read_levels
from jaxreg.data.columns.names import quoted
from jaxreg.data.columns.outcomes import class_numbers, classes_of, require_accepted
from jaxreg.data.columns.reading import MissingCodes, cell_error, read_numbers
from jaxreg.data.columns.roles import Request, Source, assign_roles, columns_of, no_features, not_a_feature
from jaxreg.data.columns.table import Chunk, Locator, Table, Text
from jaxreg.design.batch import text_codes
from jaxreg.runtime.errors import InputError, Keyword, Message, listing, printable, unknown

_FILL = Keyword("missing", "mean")


class Rows(NamedTuple):
    """The usable rows of a chunk, read but not yet encoded."""

    numbers: np.ndarray
    levels: dict[str, Text]
    y: np.ndarray
    weights: np.ndarray | None
    labels: np.ndarray | None
    offset: np.ndarray | None  # if it came as an array
    clusters: np.ndarray | None
    locate: Locator


class KindsChanged(Exception):
    """A column that began empty has values after all, so the survey must start again."""


class Survey:
    def __init__(self, table: Table, request: Request, kinds: dict[str, Kind]) -> None:
        self._table, self._request, self._kinds = table, request, kinds
        self._na = MissingCodes(request.na)
        self._roles = roles = assign_roles(request, kinds)
        # An expression would disguise a total or a code for missing values, so its first column is checked.
        self._checked_name = (*columns_of(roles.target), "y")[0]
        self._checked = np.empty(0)  # its values in the last rows used
        self.target = roles.target.name if isinstance(roles.target, Derived) else self._checked_name
        self._classes = request.classes
        if roles.in_words:
            order = table.categories.get(self.target, ())
            self._classes = classes_of(table, self.target, self._na, order, request.baseline)
        self.rows_read = self.rows_used = 0
        self.dropped: Counter[str] = Counter()
        self._filled: Counter[str] = Counter()
        self._levels: dict[str, Counter[str]] = {name: Counter() for name in roles.categories}
        self._sums = np.zeros(len(roles.numeric) + 1)  # with dropped rows; the last is the target's
        self._weighted = np.zeros((2, len(roles.numeric)))  # the means' numerators and denominators
        self._suspicions: list[str] = []

    def read(self) -> Generator[Rows]:
        request, roles = self._request, self._roles
        sources = (roles.target, request.weights, request.labels, request.clusters, request.offset)
        empty = [name for name, kind in self._kinds.items() if kind is Kind.EMPTY]
        names = [*roles.numeric, *roles.categories, *empty, *(n for s in sources for n in columns_of(s))]
        texts = (request.labels, request.clusters, roles.target if roles.in_words else None)
        verbatim = [*roles.categories, *(name for source in texts for name in columns_of(source))]
        last = None
        for chunk in self._table.chunks(list(dict.fromkeys(names)), verbatim):
            found = {name: kind_of(chunk, name, self._na) for name in empty}
            if any(kind is not Kind.EMPTY for kind in found.values()):
                self._kinds.update(found)
                raise KindsChanged
            rows = self._usable_rows(chunk)
            self.rows_read += len(chunk)
            self.rows_used += len(rows.y)
            if len(rows.y):
                last = rows
                yield rows
        for role, source in zip(
            ("y", request.weights_name, "folds", "clusters", "offset"), sources, strict=True
        ):
            if isinstance(source, np.ndarray) and len(source) != self.rows_read:
                raise _misaligned(role, source, f"{self.rows_read:,}")
        self._check_whole(last)

    def _usable_rows(self, chunk: Chunk) -> Rows:
        request, roles = self._request, self._roles
        numbers, sums = read_numbers(self._table, chunk, roles.numeric, self._na)
        levels = {name: read_levels(chunk, name, self._na) for name in self._open_categories()}
        y, checked = self._targets(chunk)
        weighed = request.weights_name
        weights = None if request.weights is None else self._values(chunk, request.weights, weighed)
        offset = (
            self._values(chunk, request.offset, "offset") if isinstance(request.offset, np.ndarray) else None
        )
        require_accepted(request.loss, y, quoted(self.target), chunk.locate)

        incomplete = np.flatnonzero(np.isnan(sums)).tolist()
        gaps = {roles.numeric[j]: np.isnan(numbers[:, j]) for j in incomplete}
        with np.errstate(all="ignore"):
            sums[incomplete] = [numbers[:, j].sum(where=~gaps[roles.numeric[j]]) for j in incomplete]
            self._sums += np.append(sums, checked.sum(where=~np.isnan(checked)))
        fillable = {}
        if request.missing == "mean":
            fillable, gaps = gaps, {}
        elif request.missing == "error":
            gaps |= {name: text.blank() for name, text in levels.items()}
        gaps[self.target] = np.isnan(y) | gaps.get(self.target, False)
        if weights is not None:
            gaps[request.weights if isinstance(request.weights, str) else weighed] = np.isnan(weights)
            if (weights < 0).any():
                place = chunk.locate(int((weights < 0).argmax()))
                raise InputError(f"{place}: a {weighed.removesuffix('s')} cannot be negative")
        if offset is not None:
            gaps["offset"] = np.isnan(offset) | gaps.get("offset", False)
        labels = self._codes(chunk, request.labels, "folds", gaps)
        clusters = self._codes(chunk, request.clusters, "clusters", gaps)

        kept = self._complete_rows(chunk, gaps)
        if isinstance(kept, np.ndarray):
            numbers = numbers.T.take(kept, axis=1).T
        rows = Rows(
            numbers,
            {name: text.take(kept) for name, text in levels.items()},
            y[kept],
            None if weights is None else weights[kept],
            None if labels is None else labels[kept],
            None if offset is None else offset[kept],
            None if clusters is None else clusters[kept],
            chunk.locate if isinstance(kept, slice) else lambda row: chunk.locate(int(kept[row])),
        )
        self._filled += Counter({name: int(gap[kept].sum()) for name, gap in fillable.items()})
        if len(rows.y):
            self._checked = checked[kept]
            self._learn(rows)
        return rows

    def _codes(
        self, chunk: Chunk, source: Source | None, role: str, gaps: dict[str, np.ndarray]
    ) -> np.ndarray | None:
        """An integer for each row's label. Adds the rows that lack one to `gaps`."""
        if not isinstance(source, str):
            return None if source is None else self._aligned(chunk, source, role)
        labels = read_levels(chunk, source, self._na)
        gaps[source] = labels.blank()
        return text_codes(labels.values)[labels.codes]

    def _targets(self, chunk: Chunk) -> tuple[np.ndarray, np.ndarray]:
        """The target, with NaN where it is missing, and the column that is checked for it."""
        target = self._roles.target
        if self._roles.in_words:
            return (y := class_numbers(chunk, self.target, self._classes, self._na)), y
        if not isinstance(target, Derived):
            return (y := self._values(chunk, target, "y")), y
        inputs = read_numbers(self._table, chunk, target.uses, self._na)[0]
        with np.errstate(all="ignore"):
            y = target.evaluate(dict(zip(target.uses, inputs.T, strict=True)), np)
        missing = np.isnan(inputs).any(axis=1)
        if (undefined := ~missing & ~np.isfinite(y)).any():
            raise undefined_at(chunk.locate(int(undefined.argmax())), target.name)
        return np.where(missing, np.nan, y), inputs[:, 0]

    def _values(self, chunk: Chunk, source: Source, role: str) -> np.ndarray:
        if isinstance(source, np.ndarray):
            chunk = Chunk(self._aligned(chunk, source, role)[:, None], {role: 0}, {}, chunk.locate)
            source = role
        return read_numbers(self._table, chunk, [source], self._na)[0][:, 0]

    def _aligned(self, chunk: Chunk, values: np.ndarray, role: str) -> np.ndarray:
        stop = self.rows_read + len(chunk)
        if len(values) < stop:
            raise _misaligned(role, values, f"at least {stop:,}")
        return values[self.rows_read : stop]

    def _complete_rows(self, chunk: Chunk, gaps: dict[str, np.ndarray]) -> slice | np.ndarray:
        gaps = {name: gap for name, gap in gaps.items() if gap.any()}
        if not gaps:
            return slice(None)
        if self._request.missing == "error":
            row, name = min((int(gap.argmax()), name) for name, gap in gaps.items())
            problem = Message("a value is missing; see ", Keyword("missing", "drop"), " and ", _FILL)
            raise cell_error(chunk.locate(row), name, problem)
        self.dropped.update({name: int(gap.sum()) for name, gap in gaps.items()})
        return np.flatnonzero(~np.logical_or.reduce(list(gaps.values())))

    def _open_categories(self) -> list[str]:
        """The columns that can still turn out to be categories."""
        forced = self._request.categorical
        return [n for n, seen in self._levels.items() if n in forced or len(seen) <= MAX_GUESSED_LEVELS]

    def _learn(self, rows: Rows) -> None:
        numeric = self._roles.numeric
        for name, text in rows.levels.items():
            self._levels[name] += text.counts()
            if name in self._request.categorical and len(self._levels[name]) > MAX_LEVELS:
                raise InputError(
                    f"{quoted(name)} has too many categories; the limit is {MAX_LEVELS:,}, so add it to ",
                    Keyword("ignore"),
                )
        if self._request.missing == "mean":
            with np.errstate(all="ignore"):
                weights = np.ones(len(rows.y)) if rows.weights is None else rows.weights
                known = ~np.isnan(rows.numbers)
                self._weighted += [weights @ np.where(known, rows.numbers, 0), weights @ known]
        if not self.rows_used:
            sample = suspects.sample_rows(rows.numbers)
            with_target = np.column_stack([sample, suspects.sample_rows(self._checked)])
            self._suspicions += suspects.sentinel_notes(with_target, [*numeric, self._checked_name])
            if self._request.features is None:
                self._suspicions += suspects.feature_notes(sample, numeric, with_target[:, -1])

    def _check_whole(self, last: Rows | None) -> None:
        if not self.rows_read:
            raise InputError("the table has no rows of data")
        if last is None or 2 * self.rows_used < self.rows_read:
            raise InputError(
                f"{self._dropped_rows()} lack a value, which is over half ({_counts(self.dropped)}); ",
                Message("add such columns to ", Keyword("ignore"), ", or fill them with ", _FILL),
            )
        self._check_total(last)
        unfit = self._unfit_categories()
        if self._request.features is not None and unfit:
            raise not_a_feature(*next(iter(unfit.items())))
        if len(unfit) == len(self._roles.features):
            raise no_features(unfit)
        for name, typed in self._request.baseline.items():
            if name in unfit:
                raise not_a_feature(name, unfit[name])
            if name in self._levels and find_level(levels := self._chosen_levels(name), typed) is None:
                raise unknown(
                    f"level of {quoted(name)}:", typed, [level or MISSING_LEVEL for level in levels]
                )

    def _check_total(self, last: Rows) -> None:
        y = self._checked
        totalled = suspects.totalled_columns(np.column_stack([last.numbers[-2:], y[-2:]]), self._sums)
        if self.rows_read < 6 or not totalled[-1]:
            return
        place = last.locate(len(last.y) - 1)
        if totalled.sum() > max(1, len(totalled) / 2):
            raise InputError(f"{place} holds the totals of the rows above; remove it")
        if np.abs(y).argmax() == len(last.y) - 1:
            self._suspicions.append(
                f"{quoted(self._checked_name)} in {place} is the sum of the rows above; "
                "if it is a total, remove it"
            )

    def _chosen_levels(self, name: str) -> tuple[str, ...]:
        request = self._request
        levels = choose_levels(
            self._levels[name], name not in request.categorical, request.orders.get(name, ())
        )
        first = find_level(levels, request.baseline[name]) if name in request.baseline else None
        return tuple(sorted(levels, key=lambda level: level != first))

    def _unfit_categories(self) -> dict[str, str]:
        unfit: dict[str, str] = {}
        for name, levels in self._levels.items():
            if name not in self._request.categorical and is_free_text(len(levels), self.rows_used):
                unfit[name] = Kind.FREE_TEXT.value
            elif len(self._chosen_levels(name)) < 2:
                unfit[name] = "is the same in every row"
        return unfit

    def encoding(self) -> Encoding:
        """The encoding of the rows read so far."""
        roles, unfit = self._roles, self._unfit_categories()
        means: dict[str, float] = {}
        if self._request.missing == "mean":
            with np.errstate(all="ignore"):
                means = dict(zip(roles.numeric, np.divide(*self._weighted).tolist(), strict=True))
            if lacking := [name for name, mean in means.items() if not np.isfinite(mean)]:
                raise InputError(f"{listing(lacking)}: there is no mean to fill in; set ", Keyword("ignore"))
        features = tuple(name for name in roles.features if name not in unfit)
        columns = tuple(
            Input(name, self._chosen_levels(name) if name in self._levels else None, means.get(name))
            for name in needed_by((*features, *columns_of(self._request.offset)), roles.derived)
            if name in self._kinds
        )
        # With no intercept to absorb it, a dropped level would be held at zero.
        first = next((name for name in features if name in self._levels), None)
        every_level = None if self._request.intercept else first
        offset = self._request.offset if isinstance(self._request.offset, Derived) else None
        return Encoding(
            columns, features, roles.derived, self._request.na, every_level, offset, self._classes
        )

    def notes(self) -> list[str]:
        roles, unfit = self._roles, self._unfit_categories()
        reasons = roles.left_out | unfit
        unasked = Message("is not named in ", Keyword("features"))
        unused = (column.name for column in self._request.derived if column not in roles.derived)
        reasons |= {name: unasked for name in unused if name not in reasons}
        notes = list(self._table.notes)
        for reason in dict.fromkeys(reasons.values()):
            names = [name for name in reasons if reasons[name] == reason]
            subject = "it" if len(names) == 1 else "each"
            notes.append(Message(f"left out {listing(names)}: {subject} ", reason))
        if self.dropped:
            notes.append(f"dropped {self._dropped_rows()} for missing values ({_counts(self.dropped)})")
        if self._filled:
            notes.append(f"filled missing values with the column's mean ({_counts(self._filled)})")
        for name, levels in self._levels.items():
            if name not in unfit and (merged := sorted(levels.keys() - self._chosen_levels(name))):
                took = f"in {printable(name)}, took {listing(merged)} for another spelling of a category"
                notes.append(Message(took, "; to keep spellings apart, set ", Keyword("categorical")))
        return notes + self._suspicions

    def _dropped_rows(self) -> str:
        return f"{self.rows_read - self.rows_used:,} of {self.rows_read:,} rows"


def _misaligned(role: str, values: np.ndarray, rows: str) -> InputError:
    return InputError(f"{role} has {len(values):,} values, but the table has {rows} rows")


def _counts(by_column: Counter[str], most: int = 8) -> str:
    shown = ", ".join(f"{count:,} in {printable(name)}" for name, count in by_column.most_common(most))
    return shown + (f", and some in {len(by_column) - most} more columns" if len(by_column) > most else "")
