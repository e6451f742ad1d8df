"""Numbers that stand for a missing value, such as -999. They are judged against their whole column."""

import math
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from jaxreg.data.columns.cells import spell
from jaxreg.data.columns.reading import Input, Span
from jaxreg.design.host_rows import HostRows
from jaxreg.runtime.errors import InputError, Keyword, Message, listing

_SPELLED = [f"{sign}{'9' * a}.{'9' * b}" for sign in "+-" for a in range(1, 13) for b in range(7)]
NINES = frozenset(
    number
    for text in _SPELLED
    if float(text) >= 99 or float(text) < -9
    for number in (float(text), float(np.float32(text)) if len(text) < 10 else float(text))
)


def is_far(code: float, span: Span) -> bool:
    """Whether an all-nines number is far outside a column's other values, of which there may be none."""
    low, high = span
    if not low <= high:
        return code <= -99 or code >= 9999
    if code > 0:
        return low < high and code > 2.5 * max(-low, high)
    # Rain of 0 to 300 mm is far from -99.9, by its sign.
    alone = code <= -99 and code < 10 * low and low - code > (high - low) / 20
    return alone or (code < 1.5 * low and low - code > high - low)


def is_code(code: float, name: str, others: np.ndarray) -> bool:
    """Whether nines that are far outside stand for a missing value, given a sample. Raises if in doubt."""
    rest = np.unique(others[~np.isnan(others)])
    if not len(rest) or code <= -99:
        return True
    times = abs(code) / max(-rest[0], rest[-1], 1e-9)
    nines = sum(spell(number).endswith("9") for number in rest.tolist())
    are_prices = nines > max(1, len(rest) / 2) and times < 100  # 9, 29, 99
    are_counts = code == 99 and times < 9 and 2 * (others == 0).sum() > len(others)
    if are_prices or are_counts:
        return False
    gap = max(code - rest[-1], rest[0] - code)
    if times > 9 or code >= 9999 or (len(rest) > 2 and gap > 20 * np.median(np.diff(rest))):
        return True
    raise _question(code, "is", [name])


def _question(value: float, verb: str, names: Sequence[str]) -> InputError:
    return InputError(
        f"{spell(value)} {verb} far from the other values in {listing(names)}; ",
        Message("if it stands for a missing value, pass ", Keyword("na", value)),
        Message(", and if not, ", Keyword("not_na", value)),
    )


def _ends(matrix: np.ndarray) -> np.ndarray:
    """Each column's lowest and highest value, as two rows; NaN for a column that has none."""
    if not matrix.size:
        return np.full((2, matrix.shape[1]), np.nan)
    ends = HostRows(matrix, matrix[:, 0], None).extremes()
    for j in np.flatnonzero(np.isnan(ends[0])).tolist():
        ends[:, j] = np.fmin.reduce(matrix[:, j]), np.fmax.reduce(matrix[:, j])
    return ends


class Codes:
    """Blanks the all-nines codes in some columns, by what has been seen of them so far."""

    def __init__(self, names: Sequence[str], exempt: Collection[float], spans: dict[str, Span]) -> None:
        self._names, self._nines = names, NINES.difference(exempt)
        self._spans = np.array([spans.get(name, (math.nan, math.nan)) for name in names]).reshape(-1, 2).T
        self._verdicts: set[tuple[int, float, bool]] = set()
        self.found: Counter[tuple[str, float]] = Counter()

    @property
    def spans(self) -> dict[str, Span]:
        return dict(zip(self._names, zip(*self._spans.tolist(), strict=True), strict=True))

    def blanked(self, matrix: np.ndarray) -> np.ndarray:
        """The matrix itself, or a copy with NaN for the codes."""
        ends, suspects = _ends(matrix), []
        for j, pair in enumerate(ends.T.tolist()):
            column = matrix[:, j : j + 1]
            while extremes := self._nines.intersection(pair):
                suspects += [(j, value) for value in extremes]
                column = np.where(np.isin(column, list(extremes)), np.nan, column)
                ends[:, j] = pair = _ends(column)[:, 0].tolist()
        self._spans = np.array([np.fmin(self._spans[0], ends[0]), np.fmax(self._spans[1], ends[1])])
        result = matrix
        for j, value in suspects:
            self._verdicts.add((j, value, far := self._is_far(j, value)))
            if far:
                result = matrix.copy("K") if result is matrix else result
                result[(rows := matrix[:, j] == value), j] = np.nan
                self.found[self._names[j], value] += int(rows.sum())
        return result

    def _is_far(self, j: int, value: float) -> bool:
        return is_far(value, (float(self._spans[0, j]), float(self._spans[1, j])))

    def stand(self) -> bool:
        """Whether the later rows have borne out what was decided about the earlier ones."""
        return all(far == self._is_far(j, value) for j, value, far in self._verdicts)


def blank_known(matrix: np.ndarray, columns: Sequence[Input], exempt: Collection[float]) -> np.ndarray:
    """For new rows: a model's own codes, and those that nobody would ask a prediction for, unlike 999."""
    result, nines = matrix, [code for code in NINES.difference(exempt) if not 0 < code < 9999]
    for j, (column, low, high) in enumerate(zip(columns, *_ends(matrix).tolist(), strict=True)):
        if (span := column.span) and (low < span[0] or high > span[1]):
            codes = [*column.codes, *(code for code in nines if low <= code <= high and is_far(code, span))]
            if codes and (rows := np.isin(matrix[:, j], codes)).any():
                result = matrix.copy("K") if result is matrix else result
                result[rows, j] = np.nan
    return result


def refuse_other_codes(sample: np.ndarray, names: Sequence[str], exempt: Collection[float]) -> None:
    """Stops at a value such as -200 that is frequent, and far outside the rest of its column."""
    often = max(3, len(sample) // 200)
    frequent: dict[float, list[str]] = {}
    far = []
    for extremes in _ends(sample):
        # Nobody would choose a code such as -4.60517.
        is_round = np.isclose(extremes % 1, np.round(extremes % 1, 2), rtol=0, atol=1e-4) & (
            abs(extremes) >= 1
        )
        repeated = ((sample == extremes).sum(axis=0) >= often) & is_round & ~np.isin(extremes, [1, *exempt])
        for j in np.flatnonzero(repeated).tolist():
            value, column = float(extremes[j]), sample[:, j]
            frequent.setdefault(value, []).append(names[j])
            far += [value] * _stands_apart(value, np.sort(column[(column != value) & ~np.isnan(column)]))
    for value in far:
        raise _question(value, "is frequent and", frequent[value])


@np.errstate(all="ignore")
def _stands_apart(value: float, rest: np.ndarray) -> bool:
    """`rest` is sorted. Counts that are mostly zero have long tails, and are no sign of a code."""
    steps = np.diff(rest)[np.diff(rest) > 0]
    if len(rest) < 5 or not len(steps) or (value > 0 and rest[0] == rest[len(rest) // 2] == 0):
        return False
    end, tenth = 0 if value < rest[0] else -1, len(rest) // 10
    spread = (value < 0 and rest[-1 - tenth] - rest[tenth]) or rest[-1] - rest[0]  # sizes have long tails
    # In a series such as 1, 10, 100, 1000, each step is far, but not twenty times the one before.
    step, size = (
        (min(steps[end], spread / 10), rest[end] / 50) if len(steps) > 20 else (steps[end], rest[end])
    )
    return bool(abs(value - rest[end]) > max(2 * spread, 20 * step, abs(size)))
