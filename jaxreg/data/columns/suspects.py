"""Things in a table that are legal but probably not what the user means."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from jaxreg.data.columns.cells import spell
from jaxreg.data.columns.names import quoted
from jaxreg.runtime.errors import Keyword, Message, listing

_SAMPLE_ROWS = 2000
_ID_NAME = re.compile(r"(?i:(.*[\W_])?id|index|row ?(names|number)?|no\.?|#)|.*[a-z](Id|ID)")
_DATE_NAME = re.compile(r"(?i)(.*[\W_])?(date|datetime|timestamp)([\W_].*)?")


def sample_rows(matrix: np.ndarray) -> np.ndarray:
    return matrix[:: 1 + len(matrix) // _SAMPLE_ROWS]


def sentinel_notes(sample: np.ndarray, names: Sequence[str]) -> Iterator[str]:
    """Points out values such as -200 that are frequent, and far outside the rest of their column."""
    often = max(3, len(sample) // 200)
    if len(sample) <= often:
        return
    frequent: dict[float, list[str]] = {}
    far = set()
    for extremes in (np.fmin.reduce(sample), np.fmax.reduce(sample)):
        repeated = ((sample == extremes).sum(axis=0) >= often) & (extremes != 0)
        for j in np.flatnonzero(repeated).tolist():
            value = float(extremes[j])
            frequent.setdefault(value, []).append(names[j])
            rest = np.sort(sample[:, j][(sample[:, j] != value) & ~np.isnan(sample[:, j])])
            if len(rest) >= 5 and np.count_nonzero(rest[1:] != rest[:-1]) >= 4:
                low, high, tenth = float(rest[0]), float(rest[-1]), len(rest) // 10
                spread = float(rest[-1 - tenth]) - float(rest[tenth])
                if max(low - value, value - high) > 2 * (spread or high - low):
                    far.add(value)
    for value in sorted(far):
        yield Message(
            f"{spell(value)} is frequent and far from the other values in {listing(frequent[value])}; "
            "if it stands for a missing value, pass ",
            Keyword("na", value),
        )


def feature_notes(sample: np.ndarray, names: Sequence[str], y: np.ndarray) -> Iterator[str]:
    """Points out columns of numbers that nobody asked for and that are not measurements."""
    copies = (sample == y[:, None]).all(axis=0) & (len(y) > 2)
    for name, column, is_copy in zip(names, sample.T, copies.tolist(), strict=True):
        if _ID_NAME.fullmatch(name) and len(set(column.tolist())) == len(column):
            kind = "an identifier"
        elif _DATE_NAME.fullmatch(name):
            kind = "a date"
        elif is_copy:
            kind = "a copy of the target"
        else:
            continue
        doubt = f"{quoted(name)} is used as a feature but looks like {kind}"
        yield Message(doubt, "; to leave it out, add it to ", Keyword("ignore"))


def totalled_columns(tail: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """The columns in which the last row adds up all others, given the last two rows and the sums of all."""
    with np.errstate(all="ignore"):
        adds_up = np.abs(sums - 2 * tail[-1]) < 1e-5 * np.abs(tail[-1])
        return adds_up & ~np.isclose(tail[-1], 2 * tail[0], rtol=1e-3, atol=0)  # so does a doubling series
