"""What the text of one cell means: a number, a missing value, a date or a category."""

import math
import re
from collections import Counter
from collections.abc import Iterable

MISSING = frozenset({"", "?", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null"})
# Among words, these are categories like any other.
MISSING_NUMBER = MISSING | {"none", "-", "--", "–", "—", ".", "-nan"}
TRUTH = {"false": 0.0, "true": 1.0}

_LONGEST_NUMBER = 400
_ASCII_SIGNS = str.maketrans("−－．，", "--.,")
_DRESSED = re.compile(r"([-+]?)[$€£¥₹]? ?([-+]?)([\d.,][\d.,' ’]*?(?:[eE][-+]?\d+)?) ?([$€£¥₹%]?)(-?)")
_ACCOUNTING_ZERO = re.compile(r"[$€£¥₹] ?-|- ?[$€£¥₹]")
_DEBIT = re.compile(r"([$€£¥₹]?) ?\((.*)\)")
_DIGITS = {
    mark: re.compile(
        # Thousands come in threes, or in twos and a last three as in India.
        rf"(\d*|[1-9]\d{{0,2}}([{other}' ’])(?:(?:\d{{3}}\2)*|(?:\d\d\2)*)\d{{3}})"
        rf"(?:[{mark}](\d*))?([eE][-+]?\d+)?"
    )
    for mark, other in (".,", ",.")
}
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_TIME = r"\d\d?(?::\d\d(?::\d\d(?:[.,]\d+)?)?|\.\d\d\.\d\d) ?(?:[ap]m)? ?(?:z|utc|[-+]\d\d:?(?:\d\d)?)?"
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?|\d{4}-\d\d|\d{8}(?=t)"
    rf"|(?:\d\d?[-. ]{{1,2}})?{_MONTH}[- ](?:\d\d?,? )?\d\d(?:\d\d)?|\d\d?[- ]{_MONTH}"
)
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\.?,? "
_DATE = rf"(?i)(?:{_WEEKDAY})?(?:{_DAY})(?:(?:t|,? )(?:{_TIME}|\d{{6}}z?))?|{_TIME}"


def is_missing(cell: str) -> bool:
    """Whether the cell, in a column of numbers, says that there is none."""
    return cell.strip().lower() in MISSING_NUMBER


def is_date(cell: str) -> bool:
    """Whether the cell is a date, a time of day or both."""
    return re.fullmatch(_DATE, cell.strip()) is not None


def read_number(cell: str, mark: str) -> float | None:
    """The number in a cell, if any, given the decimal mark: 1.5, 1 234,5, $1,200, (30) or 12%."""
    if len(cell) > _LONGEST_NUMBER or "_" in cell:
        return None
    if mark == "." or "." not in cell:
        try:
            return float(cell.replace(mark, "."))
        except ValueError:
            pass
    text = " ".join(cell.translate(_ASCII_SIGNS).split())
    if _ACCOUNTING_ZERO.fullmatch(text):
        return 0.0
    if debit := _DEBIT.fullmatch(text):
        text = f"-{debit[1]}{debit[2].strip()}"
    dressed = _DRESSED.fullmatch(text)
    digits = dressed and _DIGITS[mark].fullmatch(dressed[3])
    if not dressed or not digits:
        return None
    sign = dressed[1] + dressed[2] + dressed[5]
    whole, separator, fraction, exponent = digits.groups("")
    if len(sign) > 1 or not (whole or fraction):
        return None
    number = float(f"{sign}{whole.replace(separator, '')}.{fraction}{exponent}")
    return number / 100 if dressed[4] == "%" else number


def readings(cell: str) -> set[float]:
    """Every number that the cell could be when the decimal mark is unknown: 1,234 has two."""
    marks = ".," if "." in cell or "," in cell else "."
    numbers = (read_number(cell, mark) for mark in marks)
    return {number for number in numbers if number is not None and not math.isnan(number)}


def decimal_mark(columns: Iterable[Iterable[str]], *, comma_likely: bool = False) -> str | None:
    """The decimal mark that most columns of numbers show, or None if the cells leave it in doubt.

    1.234 alone counts as a decimal point unless a comma is likely, as it is between semicolons.
    """
    votes: Counter[str] = Counter()
    in_doubt = comma_likely
    for column in columns:
        shown: Counter[str] = Counter()
        for cell in column:
            if "." in cell or "," in cell:
                marks = "".join(mark for mark in ".," if read_number(cell, mark) is not None)
                shown[marks] += 1
                in_doubt |= len(marks) == 2 and "," in cell
                if max(shown["."], shown[","], shown[""]) == 20:
                    break
        if shown["."] + shown[","] > shown[""]:
            votes["." if shown["."] >= shown[","] else ","] += 1
    if votes:
        return "." if votes["."] >= votes[","] else ","
    return None if in_doubt else "."


def spell(number: float) -> str:
    """The shortest text that reads back as the number; nothing for NaN."""
    return "" if math.isnan(number) else repr(number).removesuffix(".0")
