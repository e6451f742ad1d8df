"""Dates and times of day as numbers."""

import re
from contextlib import suppress
from datetime import datetime

_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]
_MONTH = rf"(?:{'|'.join(_MONTHS)})[a-z]{{0,6}}\.?"
_TIME = (
    r"(?P<clock>\d\d?(?::\d\d(?::\d\d(?:[.,]\d+)?)?|\.\d\d\.\d\d)|(?<=[ t])\d{6}) ?(?P<half>[ap]m)? ?"
    r"(?:z|utc|(?P<zone>[-+]\d\d):?(?P<minutes>\d\d)?)?"
)
_DAY = (
    r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?|\d{4}-(?:0\d|1[0-2])|\d{8}(?=t)"
    rf"|(?:\d\d?[-. ]{{1,2}})?{_MONTH}[- ](?:\d\d?,? )?\d\d(?:\d\d)?|\d\d?[- ]{_MONTH}"
)
_WEEKDAY = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\.?,? "
_DATE = rf"(?i)(?=.)(?:(?:{_WEEKDAY})?(?P<day>{_DAY})(?:(?:t|,? )(?=\d)|$))?(?:{_TIME})?"
_EPOCH = datetime(1970, 1, 1)

# 202603, 20260301 or 20260301:1030
COMPACT = re.compile(r"((?:1[89]|2[01])\d\d(?:0[1-9]|1[0-2]))(?:([0-3]\d)(?:[: _]?((?:\d\d){1,3}))?)?")
YEAR_LAST = re.compile(r"\s*(?:[A-Za-z.]+,? )?(\d\d?)([-/.])(\d\d?)\2\d\d")


def is_date(cell: str) -> bool:
    """Whether the cell is a date, a time of day or both."""
    cell = cell.strip()
    return bool(re.fullmatch(_DATE, cell) or (COMPACT.fullmatch(cell) and not cell.isdigit()))


def is_time(cell: str) -> bool:
    """Whether the cell is a time of day alone. 10.03.04 is taken for a date."""
    return read_date(cell, True, "hours") is not None and read_date(cell, True, "days") is None


def read_date(cell: str, dayfirst: bool, unit: str | None) -> float | None:
    """A date in "days" since 1970 began, or a time of day in "hours". None for others, such as `3 Mar`."""
    cell = cell.strip()
    if compact := COMPACT.fullmatch(cell):
        cell = f"{compact[1]}{compact[2] or '01'}T{compact[3] or '00'}"
    with suppress(ValueError):
        moment = datetime.fromisoformat(cell if unit == "days" else "")
        return moment.timestamp() / 86400 if moment.tzinfo else (moment - _EPOCH).total_seconds() / 86400
    found = re.fullmatch(_DATE if unit == "days" else f"(?i)(?P<day>){_TIME}", cell)
    if not found or (unit == "days" and not found["day"]):
        return None
    clock = re.findall(r"(\d\d?)\D?(\d\d)\D?(.*)", found["clock"] or "0:00")[0]
    hour, minute, second = (float(part.replace(",", ".") or 0) for part in clock)
    if found["half"]:
        hour = hour % 12 + 12 * (found["half"].lower() == "pm")
    if found["zone"]:
        hour -= int(found["zone"]) + int(found["zone"][0] + (found["minutes"] or "0")) / 60
    hours = hour + minute / 60 + second / 3600
    with suppress(ValueError):
        return _days(found["day"].lower(), dayfirst) + hours / 24 if found["day"] else hours
    return None


def _days(text: str, dayfirst: bool) -> int:
    parts = re.findall(r"\d+", text)
    if name := re.search(r"[a-z]{3}", text):
        day, year = ["1", *parts] if len(parts[0]) == 4 else parts
        month = str(_MONTHS.index(name[0]) + 1)
    elif len(parts[0]) == 4:
        year, month, day = [*parts, "1"][:3]
    else:
        first, second, year = parts
        day, month = (first, second) if dayfirst else (second, first)
    century = 0 if len(year) == 4 else 1900 if year >= "69" else 2000
    return (datetime(century + int(year), int(month), int(day)) - _EPOCH).days
