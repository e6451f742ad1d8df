"""What the text of one cell means: a number, a missing value, a date or the label of a total."""

import math
import re
import string

from jaxreg.data.columns.dates import is_date

MISSING = frozenset({"", "?", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null"})
# Among words, these are categories like any other.
MISSING_NUMBER = MISSING | {"none", "-nan", "-", "--", "---", "–", "—", ".", "..", "*", "***", ":"}
MISSING_NUMBER |= {"#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
SYMBOLS = "$€£¥₹%"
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
_PUNCTUATION = string.punctuation + "–—−…·• "
_FLAGS = "*#†‡§!?"
_SYMBOL = re.compile(f"[{SYMBOLS}]")
_NUMERIC = re.compile(r"[^\w#]*\d[\d\W]*(?:[eET][-+]?\d[\d\W]*Z?)?")
_STATISTICS = {  # the first two may be part of a label, as in "Total 2025"
    "sum": r"(?:sub-?|sous-)?tota+le?s?|sum|(?:zwischen|gesamt)?summe|(?:ins)?gesamt|somme|suma"
    r"|итого|всего|[合小总][計计]",
    "mean": r"average|mean|avg|mittelwert|durchschnitt|moyenne|promedio|平均",
    "median": r"^\W*median\W*$",
    "min": r"^\W*min(?:imum)?\W*$",
    "max": r"^\W*max(?:imum)?\W*$",
    "count": r"^\W*(?:count|n)\W*$",
    "spread": r"^\W*(?:sd|std|sem|cv|rsd|variance|(?:std?|standard)\W*(?:dev(?:iation)?|err(?:or)?))\W*$",
}
_ANY_STATISTIC = "|".join(f"(?P<{name}>{words})" for name, words in _STATISTICS.items())
SUMMARY_WORD = rf"(?m)(?<!\w)(?:{_ANY_STATISTIC})(?!\w)"


def is_missing(cell: str) -> bool:
    """Whether the cell, among numbers, says that there is none: a known word, or punctuation alone."""
    cell = " ".join(cell.split())
    return cell.lower() in MISSING_NUMBER or not (
        cell.strip(_PUNCTUATION) or _ACCOUNTING_ZERO.fullmatch(cell)
    )


def looks_numeric(cell: str) -> bool:
    """A quick guess at `is_figure`."""
    return _NUMERIC.fullmatch(cell) is not None


def is_figure(cell: str) -> bool:
    """Whether the cell is a number, a date or a time."""
    return any(read_number(cell, mark) is not None for mark in ".,") or is_date(cell)


def is_flagged(cell: str) -> bool:
    """Whether the cell is a number with a mark for a footnote, such as 126*."""
    return cell.rstrip()[-1:] in tuple(_FLAGS) and bool(readings(cell))


def symbol_in(cell: str) -> str:
    """A number's currency or percent sign, if it has one."""
    return found[0] if (found := _SYMBOL.search(cell)) else ""


def statistic_in(cell: str) -> str | None:
    """What a row with this label would hold: "sum" for `Grand total`."""
    return found.lastgroup if len(cell) < 60 and (found := re.search(SUMMARY_WORD, cell.lower())) else None


def may_be_label(cell: str, uses: int) -> bool:
    """Whether a word among numbers may label a summary. One that recurs, such as `max`, is a setting."""
    return (statistic := statistic_in(cell)) is not None and (uses == 1 or statistic in ("sum", "mean"))


def read_number(cell: str, mark: str) -> float | None:
    """The number in a cell, if any, given the decimal mark: 1.5, 1 234,5, $1,200, (30), 12% or 126*."""
    if len(cell) > _LONGEST_NUMBER or "_" in cell:
        return None
    if mark == "." or "." not in cell:
        try:
            return float(cell.replace(mark, "."))
        except ValueError:
            pass
    text = " ".join(cell.translate(_ASCII_SIGNS).split()).rstrip(_FLAGS).rstrip()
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


def spell(number: float) -> str:
    """The shortest text that reads back as the number; nothing for NaN."""
    return "" if math.isnan(number) else repr(number).removesuffix(".0")
