"""How a table's columns become a model's numeric features. A model remembers this for prediction."""

import sys
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property, lru_cache

import numpy as np

from jaxreg.data.columns.cells import SYMBOLS
from jaxreg.data.columns.codes import blank_known
from jaxreg.data.columns.derived import Derived, needed_by, parse_derived, parse_offset
from jaxreg.data.columns.levels import MISSING_LEVEL, indicators, positions_in, read_levels
from jaxreg.data.columns.names import Names, as_tuple, default_names, quoted
from jaxreg.data.columns.reading import Input, MissingCodes, Reader, cell_error
from jaxreg.data.columns.table import Chunk, Matrix, Table, Text, take_columns
from jaxreg.design.batch import rows_per_batch
from jaxreg.design.packed import Packing
from jaxreg.runtime.errors import InputError, Keyword, listing
from jaxreg.runtime.strict_json import Json, strict_fields

MAX_LEVELS = 1000
MAX_INDICATORS = 10_000
_WORTH_PACKING = 40  # levels


@dataclass
class Tally:
    """The rows of a table that are empty for a cause other than a missing input, and notes on its reading."""

    blank: int = 0  # and other lines that are not data
    unseen: int = 0
    first_unseen: str = ""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Encoding:
    columns: tuple[Input, ...]
    features: tuple[str, ...]  # the source and derived columns that the model uses, in order
    derived: tuple[Derived, ...] = ()
    na: tuple[str, ...] = ()
    every_level: str | None = None  # the category that has no baseline, since it stands in for the intercept
    offset: Derived | None = None  # follows the features in an encoded matrix: see `split`
    classes: tuple[str, ...] = ()  # the target's words for 0 and 1
    not_na: tuple[str, ...] = ()
    decimal: str | None = field(default=None, compare=False)  # the mark, if the training rows had one
    answers: tuple[Input, ...] = field(default=(), compare=False)  # how the target's columns were written

    def __post_init__(self) -> None:
        count = sum(map(len, self._indicated.values()))
        if count > MAX_INDICATORS:
            size = f"the categories of {listing(self._levels)} make {count:,} columns"
            raise InputError(size, f"; the limit is {MAX_INDICATORS:,}, so add some to ", Keyword("ignore"))

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The source columns that prediction needs."""
        return tuple(column.name for column in self.columns)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The encoded columns, in order."""
        names = []
        for name in self.features:
            levels = self._indicated.get(name)
            names += [name] if levels is None else [f"{name}={level or MISSING_LEVEL}" for level in levels]
        return tuple(names)

    @cached_property
    def groups(self) -> tuple[int, ...]:
        """For each of `names`: -1 for a number, or which categorical column it is an indicator of."""
        categories = [name for name in self.features if name in self._levels]
        groups = []
        for name in self.features:
            levels = self._indicated.get(name)
            groups += [-1] if levels is None else [categories.index(name)] * len(levels)
        return tuple(groups)

    @cached_property
    def _packed(self) -> str | None:
        largest = max(
            (name for name in self.features if name in self._levels),
            key=lambda name: len(self._levels[name]),
            default=None,
        )
        return largest if largest and len(self._levels[largest]) > _WORTH_PACKING else None

    @cached_property
    def packing(self) -> Packing | None:
        """How `design` packs the largest category, if it has enough levels to be worth that."""
        if self._packed is None:
            return None
        before = self.features[: self.features.index(self._packed)]
        return Packing(
            sum(len(self._indicated.get(name, [name])) for name in before), len(self._indicated[self._packed])
        )

    def _width(self, packed: bool) -> int:
        return len(self.names) - (self.packing.size - 1 if packed and self.packing else 0)

    @property
    def baselines(self) -> dict[str, str]:
        """For each category, the level that its other levels are measured from."""
        contrasted = (name for name in self.features if name in self._levels and name != self.every_level)
        return {name: self._levels[name][0] or MISSING_LEVEL for name in contrasted}

    @cached_property
    def _indicated(self) -> dict[str, tuple[str, ...]]:
        """The levels that have a column."""
        return {name: levels[self._first(name) :] for name, levels in self._levels.items()}

    def _first(self, name: str) -> int:
        return int(name != self.every_level)

    @cached_property
    def _levels(self) -> dict[str, tuple[str, ...]]:
        return {column.name: column.levels for column in self.columns if column.levels is not None}

    @cached_property
    def _numeric(self) -> dict[str, int]:
        return {name: j for j, name in enumerate(n for n in self.inputs if n not in self._levels)}

    @cached_property
    def _means(self) -> np.ndarray | None:
        means = np.array([column.mean for column in self.columns if column.levels is None], np.float64)
        return None if np.isnan(means).all() else means

    @cached_property
    def _is_identity(self) -> bool:
        plain = not (self._levels or self.na or self.offset) and self._means is None
        return plain and self.features == self.inputs

    @classmethod
    def for_array(
        cls,
        width: int,
        names: Sequence[str] | None = None,
        derive: Sequence[str] = (),
        features: Sequence[str] | None = None,
    ) -> "Encoding":
        """The encoding of a plain array, all of whose columns are inputs."""
        if names is None and not derive and features is None:
            return _plain(width)
        inputs = default_names(width) if names is None else as_tuple(names)
        if len(inputs) != width or len(set(inputs)) != width:
            raise InputError(f"X has {width} columns, so it needs {width} different names: {listing(inputs)}")
        derived = parse_derived(as_tuple(derive), inputs)
        chosen = (*inputs, *(column.name for column in derived))
        if features is not None:
            chosen = Names(chosen).find_all(features)
        return cls(tuple(map(Input, inputs)), *arrange(chosen, derived))

    def encode_array[M: Matrix](self, X: M) -> M:
        """Encodes a NumPy or JAX matrix whose columns are `inputs`. It is not copied without need."""
        if self._levels:
            raise InputError(f"the model has categories ({listing(self._levels)}), so pass a data frame")
        if X.shape[1:] != (width := len(self.columns),):
            raise InputError(f"X has shape {X.shape}, but needs {width} columns: {listing(self.inputs)}")
        if self._is_identity:
            return X
        xp = X.__array_namespace__()
        if not xp.isdtype(X.dtype, "real floating"):  # powers of integers would wrap
            X = xp.astype(X, float)
        for code in MissingCodes(self.na).numbers:
            X = xp.where(xp.equal(X, code), xp.nan, X)
        return self.design(X, {})

    def encode(self, table: Table) -> Iterator[np.ndarray]:
        """One encoded row for each row of the table, in batches. A row that lacks an input holds NaN."""
        return (X for X, _ in self.encode_keeping(table, ()))

    def encode_keeping(
        self, table: Table, keep: Sequence[str], tally: Tally | None = None
    ) -> Iterator[tuple[np.ndarray, list[list[str]]]]:
        """Like `encode`, with each batch's cells of the columns in `keep`, one list of text a column.

        With a `tally`, an unseen category is counted there, and is no error.
        """
        source = self._sources(table)
        kept = [Names(table.names).find(name) for name in as_tuple(keep)]
        na, counts = MissingCodes(self.na, self.not_na), tally or Tally()
        numeric = [column for column in self.columns if column.levels is None]
        reader = Reader(table, na, {source[column.name]: column for column in numeric}, self.decimal)
        verbatim = {*kept, *(source[name] for name in self._levels)}
        if self.decimal == "," and not table.marks.shown:  # the table would take 1.250 for 1.25 by itself
            verbatim.update(source.values())
        for chunk in table.chunks(list(dict.fromkeys([*source.values(), *kept])), verbatim):
            numbers = blank_known(
                reader.numbers(chunk, [source[name] for name in self._numeric])[0], numeric, na.exempt
            )
            levels = {name: read_levels(chunk, source[name], na) for name in self._levels}
            counts.unseen += int(self._unseen(chunk, levels, source, tally).sum())
            texts = [chunk.text(name) for name in kept]
            for rows, X in self.designs(numbers, levels):
                cells = [text.take(rows).cells() for text in texts]
                if chunk.skipped is None:
                    yield X, cells
                else:
                    counts.blank += int(chunk.skipped[rows].sum())
                    yield from _spaced(X, cells, chunk.skipped[rows])
        counts.notes = (*table.notes, *reader.notes())

    def _sources(self, table: Table) -> dict[str, str]:
        """The table's column for each input."""
        names = Names(table.names)
        found = {name: match for name in self.inputs if (match := names.get(name)) is not None}
        claims = Counter(found.values())
        absent = [n for n in self.inputs if n not in found or (claims[found[n]] > 1 and found[n] != n)]
        if not absent:
            return found
        if table.has_header:
            spare = [name for name in table.names if name not in claims]
            near = [match for name in absent[:8] for match in get_close_matches(name, spare, n=1)]
            hint = f"did you mean {quoted(near[0])}?" if near else f"it has {listing(table.names)}"
            raise InputError(f"the model needs {listing(absent)}, which the table lacks; {hint}")
        if len(table.names) != len(self.inputs):
            raise InputError(
                f"the table has no header and {len(table.names)} columns, "
                f"but the model needs {len(self.inputs)}: {listing(self.inputs)}"
            )
        return dict(zip(self.inputs, table.names, strict=True))

    def _unseen(
        self, chunk: Chunk, levels: Mapping[str, Text], source: Mapping[str, str], tally: Tally | None
    ) -> np.ndarray:
        """Which rows have a category that the model lacks."""
        rows = np.zeros(len(chunk), bool)
        for name, text in levels.items():
            if (unseen := (positions_in(self._levels[name], text) < 0) & ~text.blank()).any():
                row, known = int(unseen.argmax()), listing(filter(None, self._levels[name]))
                problem = f"the model has not seen {quoted(text.cell(row))}; it knows {known}"
                error = cell_error(chunk.locate(row), source[name], problem)
                if tally is None:
                    raise error
                rows, tally.first_unseen = rows | unseen, tally.first_unseen or str(error)
        return rows

    def designs(
        self, numbers: np.ndarray, levels: Mapping[str, Text], packed: bool = False
    ) -> Iterator[tuple[slice, np.ndarray]]:
        """`design` for successive slices of rows, small enough that new columns take little memory."""
        count = 1 if self._is_identity else max(1, round(len(numbers) / rows_per_batch(self._width(packed))))
        step = 1 + len(numbers) // count
        for start in range(0, len(numbers), step):
            rows = slice(start, start + step)
            yield (
                rows,
                self.design(numbers[rows], {name: levels[name].take(rows) for name in self._levels}, packed),
            )

    def design[M: Matrix](self, numbers: M, levels: Mapping[str, Text], packed: bool = False) -> M:
        """The encoded matrix, from a matrix of the numeric inputs and the levels of the others."""
        xp = numbers.__array_namespace__()
        if self._means is not None:
            numbers = xp.where(xp.isnan(numbers), self._means, numbers)
        if not (self._levels or self.derived or self.offset):
            return take_columns(numbers, [self._numeric[name] for name in self.features])
        columns = {name: numbers[:, j] for name, j in self._numeric.items()}
        offset = [replace(self.offset, name="")] if self.offset else []  # no column is nameless
        for derived in (*self.derived, *offset):
            with np.errstate(all="ignore"):
                values = derived.evaluate(columns, xp)
            defined = xp.isfinite(values)
            for name in derived.uses:  # NaN to the power 0 is 1
                defined &= xp.isfinite(columns[name])
            columns[derived.name] = xp.where(defined, values, xp.nan)
        blocks = {name: xp.expand_dims(column, axis=0) for name, column in columns.items()}
        for name, known in self._levels.items():
            if packed and name == self._packed:
                blocks[name] = positions_in(known, levels[name])[None] - float(self._first(name))
            else:
                blocks[name] = indicators(known, levels[name], self._first(name))
        return xp.concat([blocks[name] for name in (*self.features, *[""] * len(offset))]).T

    def split(self, encoded: np.ndarray, packed: bool = False) -> tuple[np.ndarray, np.ndarray | None]:
        """The columns that `names` describes, and the offset if these rows have one."""
        width = self._width(packed)
        return (encoded[:, :width], encoded[:, width]) if encoded.shape[1] > width else (encoded, None)

    def to_json(self) -> dict[str, Json]:
        return {
            "inputs": [strict_fields(vars(column)) for column in self.columns],
            "derive": [str(column) for column in self.derived],
            "features": list(self.features),
            "na": list(self.na),
            "every_level": self.every_level,
            "offset": self.offset.expression if self.offset else None,
            "classes": list(self.classes),
            "not_na": list(self.not_na),
            "decimal": self.decimal,
            "answers": [strict_fields(vars(column)) for column in self.answers],
        }

    @classmethod
    def from_json(cls, stored: Json) -> "Encoding":
        """The inverse of `to_json`. Anything else raises InputError."""
        if not isinstance(stored, dict) or not isinstance(described := stored.get("inputs"), list):
            raise _damaged("inputs")
        columns = tuple(map(_stored_input, described))
        inputs = _different_texts([column.name for column in columns], "inputs")
        numeric = [column.name for column in columns if column.levels is None]
        derived = parse_derived(_different_texts(stored.get("derive"), "derive"), numeric)
        known = _different_texts([*inputs, *(column.name for column in derived)], "derive")
        features = _different_texts(stored.get("features"), "features")
        if not set(features) <= set(known) or (known and not features):
            raise _damaged("features")
        every_level = stored.get("every_level")  # format 1 lacks it
        categories = [name for name in inputs if name in features and name not in numeric]
        if not (every_level is None or (isinstance(every_level, str) and every_level in categories)):
            raise _damaged("every_level")
        text, classes = stored.get("offset"), _different_texts(stored.get("classes", []), "classes")
        if not isinstance(text, str | None) or len(classes) not in (0, 2):
            raise _damaged("classes" if isinstance(text, str | None) else "offset")
        offset = None if text is None else parse_offset(text, numeric)
        na = _different_texts(stored.get("na"), "na")
        if (decimal := stored.get("decimal")) not in (None, ".", ","):
            raise _damaged("decimal")
        if not isinstance(described := stored.get("answers", []), list):
            raise _damaged("answers")
        answers = tuple(map(_stored_input, described))
        not_na = _different_texts(stored.get("not_na", []), "not_na")
        return cls(columns, features, derived, na, every_level, offset, classes, not_na, decimal, answers)


def arrange(
    features: Sequence[str], derived: tuple[Derived, ...]
) -> tuple[tuple[str, ...], tuple[Derived, ...]]:
    """The features with derived ones last, and the derived columns that they need."""
    if not features:
        raise InputError("there is no column to use as a feature; set ", Keyword("features"))
    computed, needed = {column.name for column in derived}, set(needed_by(features, derived))
    return tuple(sorted(features, key=computed.__contains__)), tuple(d for d in derived if d.name in needed)


def _spaced(
    X: np.ndarray, cells: list[list[str]], skipped: np.ndarray
) -> Iterator[tuple[np.ndarray, list[list[str]]]]:
    """The rows with an empty one for each line that was skipped, so that they stay level with the file's."""
    places, step = np.cumsum(skipped + 1) - 1, rows_per_batch(X.shape[1])
    for start in range(0, places[-1] + 1, step):
        wanted = np.arange(start, min(start + step, places[-1] + 1))
        rows = np.searchsorted(places, wanted)
        present = places[rows] == wanted
        pairs = list(zip(rows.tolist(), present.tolist(), strict=True)) if cells else []
        texts = [[column[row] if is_present else "" for row, is_present in pairs] for column in cells]
        yield np.where(present[:, None], X[rows], np.nan), texts


@lru_cache(maxsize=16)
def _plain(width: int) -> Encoding:
    names = default_names(width)
    return Encoding(tuple(map(Input, names)), names)


def _damaged(field: str) -> InputError:
    return InputError(f"the description of the columns is damaged, in '{field}'")


def _different_texts(stored: Json, field: str) -> tuple[str, ...]:
    if isinstance(stored, list) and len({text for text in stored if isinstance(text, str)}) == len(stored):
        return tuple(stored)
    raise _damaged(field)


def _stored_input(stored: Json) -> Input:
    if not isinstance(stored, dict) or not stored.keys() >= {"name", "levels", "mean"}:
        raise _damaged("inputs")
    name, levels, mean = stored["name"], stored["levels"], stored["mean"]
    if levels is not None:
        levels = _different_texts(levels, "levels")
        if not 2 <= len(levels) <= MAX_LEVELS or mean is not None or stored.get("unit"):
            raise _damaged("levels")
    # Format 1 has none of the rest.
    choices = {"unit": ("days", "hours"), "dayfirst": (True, False), "symbol": tuple(SYMBOLS)}
    for key, known in choices.items():
        if stored.get(key) not in (None, *known):
            raise _damaged(key)
    span = _numbers(stored.get("span") or [], "span")
    if len(span) not in (0, 2):
        raise _damaged("span")
    return Input(
        name,
        levels,
        None if mean is None else _numbers([mean], "mean")[0],
        **{key: stored.get(key) for key in choices},
        span=(span[0], span[1]) if span else None,
        codes=_numbers(stored.get("codes", []), "codes"),
    )


def _numbers(stored: Json, field: str) -> tuple[float, ...]:
    if isinstance(stored, list) and all(
        type(n) in (int, float) and abs(n) <= sys.float_info.max for n in stored
    ):
        return tuple(map(float, stored))
    raise _damaged(field)
