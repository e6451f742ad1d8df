"""The decimal mark of a table, which is one for all of its rows."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from jaxreg.data.columns.cells import is_missing, read_number, readings

if TYPE_CHECKING:
    from jaxreg.data.columns.table import Chunk

_EITHER = re.compile(r"\s*-?[1-9]\d{0,2}([.,])\d\d\d\s*")  # the usual cell that two marks could read
_WHOLE = re.compile(r"\s*-?[1-9]\d{0,2}\s*")
_ENOUGH = 100_000  # such cells with a point, and nothing else, to stop looking


class Marks(NamedTuple):
    shown: str | None = None  # by a cell that only one mark can read, or by the user
    likely: str | None = None  # failing that, the mark of cells such as 1.234, unless they are in doubt

    @property
    def decimal(self) -> str | None:
        return self.shown or self.likely


def find_marks(chunks: Iterable["Chunk"], comma_likely: bool = False) -> Marks:
    """Reads on until some cell shows the mark. Most columns of numbers then decide.

    1.234 alone has a decimal point, except where commas are likely, as between semicolons, and beside whole
    numbers such as 990, which a writer of three decimals would not have left bare.
    """
    seen: defaultdict[str, Counter[str]] = defaultdict(Counter)
    in_doubt = comma_likely
    for chunk in chunks:
        for name, text in chunk.texts.items():
            if name in seen or may_hold_numbers(text.values):
                _count(text.values, seen[name])
        votes = Counter(
            "." if kinds["."] >= kinds[","] else ","
            for kinds in seen.values()
            if kinds["."] + kinds[","] > kinds["other"]
        )
        if votes:
            return Marks("." if votes["."] >= votes[","] else ",")
        in_doubt = comma_likely or any(
            kinds["either ,"]
            or (kinds["either ."] and (kinds["hundreds"] or (kinds["whole"] and kinds["padded"])))
            for kinds in seen.values()
        )
        if not in_doubt and sum(kinds["either ."] for kinds in seen.values()) > _ENOUGH:
            break
    return Marks(None, "." if not in_doubt and any(kinds["either ."] for kinds in seen.values()) else None)


def may_hold_numbers(cells: Sequence[str]) -> bool:
    present = [cell for cell in cells[:20] if not is_missing(cell)]
    return 2 * sum(bool(readings(cell)) for cell in present) >= len(present)


def _count(cells: Iterable[str], kinds: Counter[str]) -> None:
    for cell in cells:
        if "." not in cell and "," not in cell:
            if not kinds["hundreds"] and _WHOLE.fullmatch(cell):
                kinds["hundreds" if abs(int(cell)) >= 100 else "whole"] += 1
            continue
        marks = (
            ".,"
            if _EITHER.fullmatch(cell)
            else [mark for mark in ".," if read_number(cell, mark) is not None]
        )
        kinds[
            ("either ," if "," in cell else "either .") if len(marks) == 2 else "".join(marks) or "other"
        ] += 1
        kinds["padded"] += cell.rstrip().endswith("0")
        if max(kinds["."], kinds[","], kinds["other"]) >= 20:
            return
