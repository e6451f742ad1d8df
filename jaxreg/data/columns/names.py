"""Naming columns, and finding them by the names that people type."""

import re
import unicodedata
from collections.abc import Iterable
from functools import cached_property

from jaxreg.runtime.errors import InputError, listing, printable, unknown


def default_names(width: int) -> tuple[str, ...]:
    """The names of an array's columns, or a headerless file's."""
    return tuple(f"x{i}" for i in range(width))


def distinct_names(headings: Iterable[object]) -> tuple[str, ...]:
    """Headings as one-line names. Blank and repeated ones are named as pandas would name them."""
    names: dict[str, None] = {}
    repeats: dict[str, int] = {}
    for position, heading in enumerate(headings):
        name = stem = " ".join(str(heading).split()) or f"Unnamed: {position}"
        while name in names:
            repeats[stem] = repeats.get(stem, 0) + 1
            name = f"{stem}.{repeats[stem]}"
        names[name] = None
    return tuple(names)


def is_unnamed(name: str) -> bool:
    return re.fullmatch(r"Unnamed: \d+(\.\d+)?", name) is not None


def quoted(text: str) -> str:
    return f"'{printable(text)}'"


def as_tuple(values: object) -> tuple[str, ...]:
    """An option that takes one value or several, as text."""
    if isinstance(values, Iterable) and not isinstance(values, str):
        return tuple(map(str, values))
    return () if values is None else (str(values),)


def _loose(name: str) -> str:
    return re.sub(r"^#+|[\s_]+", "", unicodedata.normalize("NFKC", name).casefold())


class Names:
    """Finds a name as written or, failing that, regardless of case, spaces, underscores and a leading #."""

    def __init__(self, names: Iterable[str]) -> None:
        self._exact = dict.fromkeys(names)

    @cached_property
    def _alike(self) -> dict[str, list[str]]:
        alike: dict[str, list[str]] = {}
        for name in self._exact:
            alike.setdefault(_loose(name), []).append(name)
        return alike

    def get(self, name: str) -> str | None:
        if name in self._exact:
            return name
        matches = self._alike.get(_loose(name), [])
        if len(matches) > 1:
            raise InputError(f"{quoted(name)} could mean any of the columns {listing(matches)}")
        return matches[0] if matches else None

    def find(self, name: str) -> str:
        match = self.get(name)
        if match is None:
            raise unknown("column", name, self._exact)
        return match

    def find_all(self, names: object) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.find(name) for name in as_tuple(names)))
