"""Judging what a column holds. Its first rows decide only if they, and the rest, are all of one sort."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from enum import Enum

import numpy as np

from jaxreg.data.columns.cells import MISSING, MISSING_NUMBER, TRUTH, may_be_label, readings, spell
from jaxreg.data.columns.dates import COMPACT, is_date, is_time
from jaxreg.data.columns.names import is_unnamed
from jaxreg.data.columns.reading import MissingCodes, plain_numbers
from jaxreg.data.columns.table import HEAD_ROWS, Chunk, Table, Text
from jaxreg.runtime.errors import Keyword, Message

MAX_GUESSED_LEVELS = 100
DATE_NAME = re.compile(r"(?i)(.*[\W_])?(date|datum|datetime|timestamp|yyyymmdd)([\W_].*)?")

_ID_NAME = re.compile(r"(?i:(.*[\W_])?id)|.*[a-z](Id|ID)")
# These could also name a measurement, such as a price index or nitric oxide.
_COUNTER_NAME = re.compile(
    r"(?i)index|idx|obs|row|record|((row|record|serial|s[lr]?)[\W_]*)?(names|number|no|nr|#)\.?"
)


class Kind(Enum):
    """The values finish the sentence "the column …"."""

    NUMBER = "holds numbers"
    CATEGORY = "holds text categories"
    EMPTY = "is empty"
    CODED = "holds nothing but a code for missing values"
    CONSTANT = "is the same in every row"
    ROW_NUMBER = "is an unnamed row number"
    IDENTIFIER = Message("is a row number or an identifier (name it in ", Keyword("features"), " to use it)")
    DATE = Message("holds dates (name it in ", Keyword("features"), " to use it)")
    TIME = Message("holds times of day (name it in ", Keyword("features"), " to use it)")
    SERIAL = Message("holds dates as numbers (name it in ", Keyword("features"), " to use it)")
    FREE_TEXT = Message("is text with too many different values (set ", Keyword("categorical"), " to use it)")


UNITS = {Kind.DATE: "days", Kind.TIME: "hours"}
DATES = (*UNITS, Kind.SERIAL)


class Revised(Exception):
    """Later rows have overturned a judgement of earlier ones, so the pass must start again."""


def is_free_text(levels: int, rows: int) -> bool:
    """Whether text is too varied to be categories: they would learn the rows by heart."""
    return levels > MAX_GUESSED_LEVELS or levels > max(10, rows / 2) or levels == rows > 2


class Kinds(dict[str, Kind]):
    def __init__(
        self, table: Table, head: Chunk, names: Sequence[str], categorical: Collection[str], na: MissingCodes
    ) -> None:
        self._table, self._na, self._final = table, na, set(categorical)
        self.update({n: Kind.CATEGORY if n in categorical else self._judged(head, n) for n in names})

    def reconsider(self, name: str, chunk: Chunk | None = None) -> None:
        """Judges a column again, from a later chunk or all rows. Raises `Revised` if its kind changes."""
        if name in self and name not in self._final:
            kind = self._of_whole(name) if chunk is None else self._judged(chunk, name)
            if kind is not self[name]:
                self[name] = kind
                raise Revised

    def _judged(self, chunk: Chunk, name: str) -> Kind:
        tally = _Tally([chunk], name, self._na)
        return self._of_whole(name) if tally.numbers and tally.words else tally.kind()

    def _of_whole(self, name: str) -> Kind:
        self._final.add(name)
        return _Tally(self._table.chunks([name]), name, self._na).kind()


class _Tally:
    """A column's numbers and words. Past a hundred different words, no later row can matter."""

    def __init__(self, chunks: Iterable[Chunk], name: str, na: MissingCodes) -> None:
        self._name, self._na = name, na
        self.rows = self.numbers = 0
        self.words: Counter[str] = Counter()
        self._some = np.empty(0)  # of the numbers
        self._marks: Counter[str] = Counter()  # such as + and -, which are missing only among numbers
        for chunk in chunks:
            at = chunk.positions.get(name)
            numbers = self._sort(chunk.texts[name]) if at is None else chunk.matrix[:, at]
            known = ~np.isnan(numbers)
            for code in na.numbers:
                known &= numbers != code
            self.rows, self.numbers = self.rows + len(chunk), self.numbers + int(known.sum())
            if len(self._some) < 10 * HEAD_ROWS:
                self._some = np.append(self._some, numbers[known][: 10 * HEAD_ROWS])
            if len(self.words) > MAX_GUESSED_LEVELS:
                break

    def _sort(self, text: Text) -> np.ndarray:
        numbers = plain_numbers(text.values)
        counts = np.bincount(text.codes, minlength=len(numbers))
        for j in np.flatnonzero(np.isnan(numbers) & (counts > 0)).tolist():
            value = text.values[j].strip()
            if self._na.is_no_number(value) or may_be_label(value, int(counts[j])):
                self._marks[value] += not self._na.is_no_level(value)
            elif found := readings(value):
                numbers[j] = min(found)
            elif len(self.words) < HEAD_ROWS:
                self.words[value] += int(counts[j])
            else:
                break
        return numbers[text.codes]

    def kind(self) -> Kind:
        words, marks = self.words, {mark.lower() for mark in +self._marks}
        if not words and self.numbers:
            return _kind_of_numbers(self._name, self._some)
        if not words:  # such as + and -, or an NA that is to be taken as written
            are_levels = marks & MISSING or (len(marks) > 1 and marks - MISSING_NUMBER)
            return Kind.CATEGORY if are_levels else Kind.EMPTY
        different = len(words) + len(set(self._some.tolist()))
        # A few words among numbers are mistakes to report. Many different ones are codes, as on tickets.
        mostly_numbers = words.total() <= self.numbers or 3 * len(words) < different
        few_words = len(words) <= max(20, min(different / 10, MAX_GUESSED_LEVELS))
        is_truth = not self.numbers and all(word.lower() in TRUTH for word in words)
        if (mostly_numbers and few_words) or is_truth:
            return Kind.NUMBER
        dates = Counter({word: count for word, count in words.items() if is_date(word)})
        if 2 * dates.total() > words.total() + self.numbers:
            return Kind.TIME if is_time(next(iter(dates))) else Kind.DATE
        return Kind.FREE_TEXT if is_free_text(different, self.rows) else Kind.CATEGORY


def _kind_of_numbers(name: str, numbers: np.ndarray) -> Kind:
    if dated := DATE_NAME.fullmatch(name):
        if all(COMPACT.fullmatch(spell(number)) for number in numbers.tolist()):
            return Kind.DATE
        return Kind.SERIAL if dated[2] == name else Kind.NUMBER  # but not `sales to date`
    is_id, is_counter = _ID_NAME.fullmatch(name), _COUNTER_NAME.fullmatch(name)
    if not (is_id or is_counter or is_unnamed(name)) or (np.floor(np.abs(numbers)) != numbers).any():
        return Kind.NUMBER
    ordered = np.unique(numbers)
    if is_id or (is_counter and len(numbers) == len(ordered) > 0.9 * (ordered[-1] - ordered[0])):
        return Kind.IDENTIFIER
    return Kind.ROW_NUMBER if is_unnamed(name) and len(numbers) == len(ordered) else Kind.NUMBER
