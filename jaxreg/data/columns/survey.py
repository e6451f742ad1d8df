"""One pass over a table: it drops incomplete rows, and learns the categories, means and counts."""

from collections import Counter
from collections.abc import Generator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jaxreg.data.columns.cells import readings
from jaxreg.data.columns.derived import Derived, needed_by, undefined_at
from jaxreg.data.columns.encoding import MAX_LEVELS, Encoding
from jaxreg.data.columns.kinds import DATES, MAX_GUESSED_LEVELS, UNITS, Kind, Revised, is_free_text
from jaxreg.data.columns.levels import MISSING_LEVEL, choose_levels, find_level, read_levels
from jaxreg.data.columns.names import quoted
from jaxreg.data.columns.outcomes import class_numbers, classes_of, require_accepted
from jaxreg.data.columns.reading import Input, MissingCodes, NotANumber, Reader, cell_error, counts_by_column
from jaxreg.data.columns.roles import Request, Source, assign_roles, columns_of, no_features, not_a_feature
from jaxreg.data.columns.screening import Findings, Screening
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


class Survey:
    def __init__(self, table: Table, request: Request, findings: Findings) -> None:
        self._table, self._request, self._kinds = table, request, findings.kinds
        self._labels = findings.labels
        self._na = MissingCodes(request.na, request.not_na)
        self._roles = roles = assign_roles(request, self._kinds)
        self._reader = Reader(
            table, self._na, {n: Input(n, unit=UNITS.get(self._kinds[n])) for n in roles.numeric}
        )
        # An expression would disguise a total or a code for missing values, so its columns are screened.
        answers = columns_of(roles.target) or ("y",)
        self._screening = Screening(findings, [roles.numeric, answers], self._na.exempt)
        self.target = roles.target.name if isinstance(roles.target, Derived) else answers[0]
        self._classes = request.classes
        if roles.in_words:
            order = table.categories.get(self.target, ())
            self._classes = classes_of(table, self.target, self._na, order, request.baseline)
        self.rows_read = self.rows_used = self._position = 0  # the last counts totals too
        self.dropped: Counter[str] = Counter()
        self._filled: Counter[str] = Counter()
        self._levels: dict[str, Counter[str]] = {name: Counter() for name in roles.categories}
        self._weighted = np.zeros((2, len(roles.numeric)))  # the means' numerators and denominators

    def read(self) -> Generator[Rows]:
        request, roles = self._request, self._roles
        sources = (roles.target, request.weights, request.labels, request.clusters, request.offset)
        empty = [name for name, kind in self._kinds.items() if kind is Kind.EMPTY]
        names = [*roles.numeric, *roles.categories, *empty, *(n for s in sources for n in columns_of(s))]
        texts = (request.labels, request.clusters, roles.target if roles.in_words else None)
        verbatim = [*roles.categories, *(name for source in texts for name in columns_of(source))]
        for chunk in self._table.chunks(list(dict.fromkeys([*names, *self._labels])), verbatim):
            for name in empty:
                self._kinds.reconsider(name, chunk)
            try:
                rows = self._usable_rows(chunk)
            except NotANumber as error:
                self._kinds.reconsider(error.column)
                raise
            self._position += len(chunk)
            self.rows_used += len(rows.y)
            if len(rows.y):
                yield rows
        for role, source in zip(
            ("y", request.weights_name, "folds", "clusters", "offset"), sources, strict=True
        ):
            if isinstance(source, np.ndarray) and len(source) != self._position:
                raise _misaligned(role, source, f"{self._position:,}")
        self._check_whole()

    def _usable_rows(self, chunk: Chunk) -> Rows:
        request, roles = self._request, self._roles
        numbers, sums = self._reader.numbers(chunk, roles.numeric)
        levels = {name: read_levels(chunk, name, self._na) for name in self._open_categories()}
        answers = self._answers(chunk)
        with np.errstate(all="ignore"):
            parts, is_data = self._screening.clean(
                chunk, [numbers, answers], np.append(sums, answers.sum(axis=0))
            )
        incomplete = np.flatnonzero(np.isnan(sums) | (parts[0] is not numbers)).tolist()
        numbers, y = parts[0], self._targets(chunk, parts[1])
        self.rows_read += int(np.count_nonzero(is_data))
        weighed = request.weights_name
        weights = None if request.weights is None else self._values(chunk, request.weights, weighed)
        offset = (
            self._values(chunk, request.offset, "offset") if isinstance(request.offset, np.ndarray) else None
        )
        require_accepted(request.loss, y, quoted(self.target), chunk.locate)

        gaps = {roles.numeric[j]: np.isnan(numbers[:, j]) for j in incomplete}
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

        kept = self._complete_rows(chunk, gaps, is_data)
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

    def _answers(self, chunk: Chunk) -> np.ndarray:
        """The target's column, or those of its expression."""
        target = self._roles.target
        if self._roles.in_words:
            return class_numbers(chunk, self.target, self._classes, self._na)[:, None]
        if isinstance(target, Derived):
            return self._reader.numbers(chunk, target.uses)[0]
        return self._values(chunk, target, "y")[:, None]

    def _targets(self, chunk: Chunk, answers: np.ndarray) -> np.ndarray:
        """The target, with NaN where it is missing."""
        if not isinstance(target := self._roles.target, Derived):
            return answers[:, 0]
        with np.errstate(all="ignore"):
            y = target.evaluate(dict(zip(target.uses, answers.T, strict=True)), np)
        missing = np.isnan(answers).any(axis=1)
        if (undefined := ~missing & ~np.isfinite(y)).any():
            raise undefined_at(chunk.locate(int(undefined.argmax())), target.name)
        return np.where(missing, np.nan, y)

    def _values(self, chunk: Chunk, source: Source, role: str) -> np.ndarray:
        if isinstance(source, np.ndarray):
            chunk = Chunk(self._aligned(chunk, source, role)[:, None], {role: 0}, {}, chunk.locate)
            return Reader(self._table, self._na).numbers(chunk, [role])[0][:, 0]
        return self._reader.numbers(chunk, [source])[0][:, 0]

    def _aligned(self, chunk: Chunk, values: np.ndarray, role: str) -> np.ndarray:
        stop = self._position + len(chunk)
        if len(values) < stop:
            raise _misaligned(role, values, f"at least {stop:,}")
        return values[self._position : stop]

    def _complete_rows(
        self, chunk: Chunk, gaps: dict[str, np.ndarray], is_data: np.ndarray
    ) -> slice | np.ndarray:
        gaps = {name: lacking for name, gap in gaps.items() if (lacking := gap & is_data).any()}
        if not gaps:
            return slice(None) if is_data.all() else np.flatnonzero(is_data)
        if self._request.missing == "error":
            row, name = min((int(gap.argmax()), name) for name, gap in gaps.items())
            problem = Message("a value is missing; see ", Keyword("missing", "drop"), " and ", _FILL)
            raise cell_error(chunk.locate(row), name, problem)
        self.dropped.update({name: int(gap.sum()) for name, gap in gaps.items()})
        return np.flatnonzero(is_data & ~np.logical_or.reduce(list(gaps.values())))

    def _open_categories(self) -> list[str]:
        """The columns that can still turn out to be categories."""
        forced = self._request.categorical
        return [n for n, seen in self._levels.items() if n in forced or len(seen) <= MAX_GUESSED_LEVELS]

    def _learn(self, rows: Rows) -> None:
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

    def _check_whole(self) -> None:
        if not self.rows_read:
            raise InputError("the table has no rows of data")
        for name, seen in self._levels.items():
            if any(map(readings, seen)):
                self._kinds.reconsider(name)
        self._screening.conclude(asked=self._request.features is not None)
        if 2 * self.rows_used < self.rows_read:
            where = counts_by_column(self.dropped)
            raise InputError(
                f"{self._dropped_rows()} lack a value, which is over half ({where}); ",
                *(Message(note, "; or ") for note in self._screening.notes()[:1] if self._screening.codes),
                Message("add such columns to ", Keyword("ignore"), ", or fill them with ", _FILL),
            )
        unfit = self._unfit_categories()
        if self._request.features is not None and unfit:
            raise not_a_feature(*next(iter(unfit.items())))
        self._give_way_to_dates(unfit)
        if len(unfit) == len(self._roles.features):
            raise no_features(unfit)
        for name, typed in self._request.baseline.items():
            if name in unfit:
                raise not_a_feature(name, unfit[name])
            if name in self._levels and find_level(levels := self._chosen_levels(name), typed) is None:
                raise unknown(
                    f"level of {quoted(name)}:", typed, [level or MISSING_LEVEL for level in levels]
                )

    def _give_way_to_dates(self, unfit: dict[str, str]) -> None:
        """Columns such as a station's name and height turn out to be no reason to leave its dates out."""
        same = [name for name, (low, high) in self._screening.spans.items() if low == high]
        idle = dict.fromkeys(same, Kind.CONSTANT.value) | unfit
        has_dates = any(self._kinds.get(name) in DATES for name in self._roles.left_out)
        if has_dates and idle.keys() >= set(self._roles.features):
            self._kinds.update({name: Kind(idle[name]) for name in self._roles.features})
            raise Revised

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
                unfit[name] = Kind.CONSTANT.value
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
        spans, codes = self._screening.spans, self._screening.codes

        def described(name: str) -> Input:
            if name in self._levels:
                return Input(name, self._chosen_levels(name))
            span = spans[name] if spans[name][0] <= spans[name][1] else None
            found = tuple(sorted(code for column, code in codes if column == name))
            return replace(self._reader.column(name), mean=means.get(name), span=span, codes=found)

        columns = tuple(
            described(name)
            for name in needed_by((*features, *columns_of(self._request.offset)), roles.derived)
            if name in self._kinds
        )
        # With no intercept to absorb it, a dropped level would be held at zero.
        first = next((name for name in features if name in self._levels), None)
        every_level = None if self._request.intercept else first
        offset = self._request.offset if isinstance(self._request.offset, Derived) else None
        return Encoding(
            columns,
            features,
            roles.derived,
            self._request.na,
            every_level,
            offset,
            self._classes,
            self._request.not_na,
            self._table.known_decimal,
            () if roles.in_words else tuple(map(described, columns_of(roles.target))),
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
        for name in roles.numeric:
            if unit := UNITS.get(self._kinds[name]):
                since = "1970-01-01" if unit == "days" else "midnight"
                notes.append(
                    f"read {printable(name)} as {unit} since {since}, so its slope is per {unit[:-1]}"
                )
        notes += self._reader.notes() + self._screening.notes()
        if self.dropped:
            notes.append(
                f"dropped {self._dropped_rows()} for missing values ({counts_by_column(self.dropped)})"
            )
        if self._filled:
            notes.append(f"filled missing values with the column's mean ({counts_by_column(self._filled)})")
        for name, levels in self._levels.items():
            if name not in unfit and (merged := sorted(levels.keys() - self._chosen_levels(name))):
                took = f"in {printable(name)}, took {listing(merged)} for another spelling of a category"
                notes.append(Message(took, "; to keep spellings apart, set ", Keyword("categorical")))
        return notes

    def _dropped_rows(self) -> str:
        return f"{self.rows_read - self.rows_used:,} of {self.rows_read:,} rows"


def _misaligned(role: str, values: np.ndarray, rows: str) -> InputError:
    return InputError(f"{role} has {len(values):,} values, but the table has {rows} rows")
