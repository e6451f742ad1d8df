"""Rows that sum up others. One is left out when its label and its arithmetic agree."""

import re
from collections import Counter, deque
from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from jaxreg.data.columns.cells import SUMMARY_WORD, spell, statistic_in
from jaxreg.data.columns.names import quoted
from jaxreg.data.columns.table import Chunk
from jaxreg.runtime.errors import listing
from jaxreg.runtime.text import counted

_HELD_VALUES = 100_000  # a longer table is searched for sums and means alone
_MOST_USES = 50  # of a label by rows of data, after which it is surely a name
_OTHERS: dict[str, Callable[[np.ndarray], Sequence[float]]] = {
    "median": lambda column: [float(np.median(column))],
    "min": lambda column: [column.min()],
    "max": lambda column: [column.max()],
    "count": lambda column: [len(column)],
    "spread": lambda column: [
        deviation * factor
        for deviation in (column.std(), column.std(ddof=1))
        for factor in (1, deviation, len(column) ** -0.5, *np.divide([1, 100], column.mean() or np.nan))
    ],
}


class Labelled(NamedTuple):
    position: int  # in the table
    place: str
    label: str
    values: np.ndarray
    above: np.ndarray  # the running sums and counts


def labelled_columns(chunk: Chunk) -> list[str]:
    """The columns that have a word such as `Total`."""

    def words(cells: Sequence[str]) -> str:
        """Without their digits, most cells are alike and need no search."""
        text = "\n".join(cells).encode(errors="replace").translate(None, b"0123456789+.,:/").decode()
        return "\n".join(set(text.lower().split("\n")))

    return [name for name, text in chunk.texts.items() if re.search(SUMMARY_WORD, words(text.values))]


class Totals:
    """Follows the running sums of some columns. `settled` holds what an earlier pass found out about rows."""

    def __init__(self, width: int, settled: dict[int, bool]) -> None:
        self._settled, self._position = settled, 0
        self._running = np.zeros((2, width))  # each column's sum and count, without the totals
        self._starts = deque([self._running], maxlen=200)  # the same where a group may have begun
        self._held: list[np.ndarray] | None = []
        self._kept: list[Labelled] = []
        self._uses: Counter[str] = Counter()  # of labels, by rows that are data
        self._weak: list[Labelled] = []
        self.found: list[Labelled] = []

    def among(self, chunk: Chunk, parts: Sequence[np.ndarray], sums: np.ndarray) -> list[int]:
        """The chunk's totals. `parts` hold its columns, and `sums` their sums, or NaN if they have gaps."""
        labels: dict[int, str] = {}
        for text in map(chunk.texts.__getitem__, labelled_columns(chunk)):
            known = [bool(statistic_in(v)) and self._uses[v.strip()] < _MOST_USES for v in text.values]
            labels |= {row: text.cell(row) for row in np.flatnonzero(np.array(known)[text.codes]).tolist()}
        first, self._position = self._position, self._position + len(chunk)
        if self._position * len(sums) > _HELD_VALUES:
            self._held = None
        if not labels and self._held is None:
            added = np.array([sums, np.full(len(sums), len(chunk))])
            for j, column in enumerate(column for part in parts for column in part.T):
                if np.isnan(sums[j]):
                    added[:, j] = _sum_and_count(column)
            self._running = self._running + added
            return []
        matrix, rows, start = np.column_stack(parts), [], 0
        for row, label in sorted(labels.items()):
            if self._uses[label] < _MOST_USES:
                self._add(matrix[start:row])
                entry = Labelled(first + row, chunk.locate(row), label, matrix[row].copy(), self._running)
                follows = bool(self.found) and self.found[-1].position == entry.position - 1
                alone = not follows and labels.get(row + 1, label) == label and _may_be_chance(entry)
                is_total = self._settled.get(entry.position, False if alone else None)
                if is_total is None:
                    is_total = self._adds_up(entry, self._running, *(self._running - self._starts))
                if is_total:
                    self.found.append(entry)
                    self._starts += [self._running] * (not np.array_equal(self._running, self._starts[-1]))
                    rows.append(row)
                else:
                    self._uses[label] += 1
                    self._kept += [entry] * (statistic_in(label) == "sum" and len(self._kept) < 200)
                start = row + is_total
        self._add(matrix[start:])
        return rows

    def _add(self, rows: np.ndarray) -> None:
        self._running = self._running + _sum_and_count(rows)
        if self._held is not None:
            self._held.append(rows)

    def _adds_up(self, row: Labelled, *spans: np.ndarray) -> bool:
        """Whether the row has its label's statistic of one of the spans, each of which is sums and counts."""
        statistic, filled = statistic_in(row.label), np.nan_to_num(row.values) != 0
        sums, counts = np.swapaxes(spans, 0, 1)
        with np.errstate(all="ignore"):
            agree = means = _agree(row.values, sums / counts, 1e-9)
        if statistic == "sum":  # such a row may give a price or a rate as a mean
            agree = _agree(row.values, sums, 0.005)
            filled = filled & (agree | ~means)
        elif statistic in _OTHERS:
            agree = np.zeros_like(means)
            if self._held:  # of the whole table, or of the last group
                self._held = [np.concatenate(self._held)]
                for span, (j, column) in product((0, -2, -1), enumerate(self._held[0].T)):
                    agree[span, j] = _has(_OTHERS[statistic], column, int(counts[span, j]), row.values[j])
        votes, cells, rows = (agree & filled).sum(axis=-1), filled.sum(axis=-1), counts.max(axis=1)
        sure = (votes == cells) & (votes > 1) & (statistic == "sum")
        # The fewer columns agree, the more rows it takes to rule out chance.
        likely = ((2 * votes > cells) & (rows > 1)) | (
            (2 * votes == cells) & (rows > 3) & (statistic == "sum")
        )
        if is_total := bool((sure | (likely & (votes > 0))).any()):
            self._weak += [row] * (not (sure & (rows > 2)).any())
        return is_total

    def revisions(self) -> dict[int, bool]:
        """At the end, the rows that were misjudged: totals on top, and chance agreements under a name."""
        tops = []
        for row, end in zip(self._kept, [*(r.above for r in self._kept[1:]), self._running], strict=False):
            own = _sum_and_count(row.values[None])
            tops += [row] * self._adds_up(row, self._running - own, end - row.above - own)
        heads = Counter(row.label for row in tops)
        revised = {row.position: True for row in tops if heads[row.label] == self._uses[row.label]}
        totals = Counter(row.label for row in self.found)
        revised |= {row.position: False for row in self._weak if self._uses[row.label] > totals[row.label]}
        return {position: is_total for position, is_total in revised.items() if position not in self._settled}

    def unlabelled(self, last: np.ndarray) -> np.ndarray:
        """For each of the last rows but the first, the columns in which it is the sum of all above."""
        with np.errstate(all="ignore"):
            above = self._running[0] - np.nancumsum(last[::-1], axis=0)[::-1]
            doubles = np.isclose(last[1:], 2 * last[:-1], rtol=1e-3, atol=0)  # such a series adds up too
            return (np.abs(above - last)[1:] < 1e-5 * np.abs(last[1:])) & ~doubles

    def notes(self) -> list[str]:
        places = listing((f"{quoted(row.label)} in {row.place}" for row in self.found), most=3)
        notes = [f"left out {counted(len(self.found), 'row')} summing up others: {places}"] * bool(self.found)
        return notes + [
            f"kept {quoted(row.label)} in {row.place} as data, since it is not the sum of other rows"
            for row in self._kept
            if self._uses[row.label] == 1 and re.fullmatch(r"(?i)\W*(grand |sub-?)?totals?\W*", row.label)
        ]


def _may_be_chance(row: Labelled) -> bool:
    """A man called Max may have top marks, so such a row is a summary only beside another."""
    statistic = statistic_in(row.label)
    return statistic in ("min", "max") or (statistic in _OTHERS and not (row.values % 1 > 0).any())


def _sum_and_count(rows: np.ndarray) -> np.ndarray:
    known = ~np.isnan(rows)
    with np.errstate(all="ignore"):
        return np.array([rows.sum(axis=0, where=known), known.sum(axis=0)])


def _agree(shown: np.ndarray, exact: np.ndarray, tolerance: float) -> np.ndarray:
    """Equal within the tolerance, or but for rounding to the digits shown."""
    rounding = [0.51 * 10.0 ** -len(spell(value).partition(".")[2]) for value in shown.tolist()]
    return np.abs(shown - exact) <= np.clip(rounding, tolerance * np.abs(exact), 0.05 * np.abs(exact))


def _has(
    statistic: Callable[[np.ndarray], Sequence[float]], column: np.ndarray, last: int, shown: float
) -> bool:
    values = column[~np.isnan(column)][-last:]
    return last > 2 and bool(_agree(np.array([shown]), np.array(statistic(values)), 1e-9).any())
