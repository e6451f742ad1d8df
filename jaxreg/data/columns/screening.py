"""What is wrong with rows that read well: totals, codes for missing values, and doubtful features."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from jaxreg.data.columns.cells import spell
from jaxreg.data.columns.codes import Codes, is_code, refuse_other_codes
from jaxreg.data.columns.kinds import DATE_NAME, Kind, Kinds, Revised
from jaxreg.data.columns.names import quoted
from jaxreg.data.columns.reading import Span, counts_by_column
from jaxreg.data.columns.table import Chunk
from jaxreg.data.columns.totals import Totals
from jaxreg.runtime.errors import InputError, Keyword, Message

_SAMPLE_ROWS = 2000
_LAST_ROWS = 7  # among which a total may stand, above a mean and the like


@dataclass
class Findings:
    """What one pass over a table hands to the next."""

    kinds: Kinds
    labels: list[str]  # columns that are read for the labels of totals
    spare: Sequence[str]  # and those to add if a total turns up without one
    totals: dict[int, bool] = field(default_factory=dict)
    spans: dict[str, Span] = field(default_factory=dict)
    genuine: list[float] = field(default_factory=list)  # nines that proved to be data


class Screening:
    """One pass. It sees the features' columns and the target's as two matrices, so that neither is copied."""

    def __init__(self, findings: Findings, names: Sequence[Sequence[str]], exempt: Sequence[float]) -> None:
        self._findings, self._exempt = findings, exempt
        self._names, self._target = [*names[0], *names[1]], len(names[0])
        self._totals = Totals(len(self._names), findings.totals)
        self._codes = [Codes(part, exempt, findings.spans) for part in names]
        self._sample = self._last = np.empty((0, len(self._names)))
        self._share, self._place, self._rows = 1.0, "", 0
        self._doubts: list[str] = []

    @property
    def spans(self) -> dict[str, Span]:
        return self._codes[0].spans | self._codes[1].spans

    @property
    def codes(self) -> Counter[tuple[str, float]]:
        return self._codes[0].found + self._codes[1].found

    def clean(
        self, chunk: Chunk, parts: list[np.ndarray], sums: np.ndarray
    ) -> tuple[list[np.ndarray], np.ndarray]:
        """The matrices with NaN for codes and totals, and which rows are data."""
        is_data = np.ones(len(chunk), bool)
        is_data[self._totals.among(chunk, parts, sums)] = False
        if not is_data.all():
            parts = [np.where(is_data[:, None], part, np.nan) for part in parts]
        if len(rows := np.flatnonzero(is_data)):
            self._last = np.vstack([self._last, _rows(parts, rows[-_LAST_ROWS:])])[-_LAST_ROWS:]
            self._place, self._rows = chunk.locate(int(rows[-1])), self._rows + len(rows)
            parts = [codes.blanked(part) for codes, part in zip(self._codes, parts, strict=True)]
            while self._share * self._rows > 2 * _SAMPLE_ROWS:
                self._sample, self._share = self._sample[::2], self._share / 2
            # Steps of the golden ratio spread evenly, and fall in with no period of the rows.
            spread = np.arange(math.ceil(self._share * len(rows))) * 0.6180339887 % 1
            picked = rows if self._share == 1 else rows[(spread * len(rows)).astype(int)]
            self._sample = np.vstack([self._sample, _rows(parts, picked)])
        return parts, is_data

    def conclude(self, asked: bool) -> None:
        """Raises `Revised` if another pass is needed. The features may have been `asked` for by name."""
        findings, names, sample = self._findings, self._names, self._sample
        adds_up = self._totals.unlabelled(self._last) & (self._rows > 5)
        if revisions := self._totals.revisions():
            findings.totals |= revisions
            raise Revised
        if adds_up[:, self._target].any() and findings.spare:
            findings.labels, findings.spare = [*findings.labels, *findings.spare], ()
            raise Revised
        spans, kinds = self.spans, findings.kinds
        coded = [
            name for name, _ in self.codes if math.isnan(spans[name][0]) and kinds.get(name) is Kind.NUMBER
        ]
        if coded or not all(codes.stand() for codes in self._codes):
            kinds.update(dict.fromkeys(coded, Kind.CODED))
            findings.spans = spans
            raise Revised
        for name, code in self.codes:
            if not is_code(code, name, sample[:, names.index(name)]):
                findings.spans = spans | {name: (min(spans[name][0], code), max(spans[name][1], code))}
                findings.genuine.append(code)
                raise Revised
        if adds_up[-1:, self._target].any():
            target, place = names[self._target], self._place
            if adds_up[-1].sum() > max(1, len(names) / 2):
                raise InputError(f"{place} holds the totals of the rows above; remove it, or label it Total")
            if abs(self._last[-1, self._target]) >= np.abs(spans[target]).max():
                total = f"{quoted(target)} in {place} is the sum of the rows above"
                self._doubts.append(f"{total}; if it is a total, remove it")
        refuse_other_codes(sample, names, [*self._exempt, *findings.genuine])
        y = sample[:, self._target]
        copies = ((sample == y[:, None]) | np.isnan(y[:, None])).all(axis=0) & (len(np.unique(y)) > 1)
        for name, is_copy in zip(() if asked else names[: self._target], copies.tolist(), strict=False):
            if is_copy or (kinds[name] is Kind.NUMBER and DATE_NAME.fullmatch(name)):
                kind = "a copy of the target" if is_copy else "a date"
                doubt = f"{quoted(name)} is used as a feature but looks like {kind}"
                self._doubts.append(Message(doubt, "; to leave it out, add it to ", Keyword("ignore")))

    def notes(self) -> list[str]:
        notes = self._totals.notes()
        for code in sorted({code for _, code in self.codes}):
            counts = Counter({name: count for (name, value), count in self.codes.items() if value == code})
            took = f"took {spell(code)} for a missing value ({counts_by_column(counts)})"
            notes.append(Message(took, "; to keep it, pass ", Keyword("not_na", code)))
        return notes + self._doubts


def _rows(parts: Sequence[np.ndarray], rows: np.ndarray) -> np.ndarray:
    return np.hstack([part[rows] for part in parts])
