"""Everything that jaxreg raises or warns with, and helpers for wording it."""

import difflib
from collections.abc import Callable, Iterable
from typing import NamedTuple, Self


class Keyword(NamedTuple):
    """An option that a message names. The library shows it as a keyword, and the command line as a flag."""

    name: str
    value: str | float | None = None

    @property
    def literal(self) -> str:
        """The value as one would type it: -200 and 4.5e-7, rather than -200.0 and 4.5e-07."""
        if isinstance(self.value, float):
            return repr(float(self.value)).removesuffix(".0").replace("e-0", "e-")
        return repr(self.value)

    def __str__(self) -> str:
        return self.name if self.value is None else f"{self.name}={self.literal}"


type Spelling = Callable[[Keyword], str]


class Message(str):
    """Text that remembers which of its parts are options. Nest it in another, since an f-string forgets."""

    parts: tuple[str | Keyword, ...]

    def __new__(cls, *parts: str | Keyword) -> Self:
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = parts
        return message


def spelled(text: str | Keyword, spell: Spelling) -> str:
    """The text with its options written in another way."""
    if isinstance(text, Message):
        return "".join(spelled(part, spell) for part in text.parts)
    return spell(text) if isinstance(text, Keyword) else text


class JaxregError(Exception):
    """Base of every deliberate error. The message is one line and names the cause."""

    def __init__(self, *parts: str | Keyword) -> None:
        self.message = Message(*parts)
        super().__init__(self.message)


class InputError(JaxregError, ValueError):
    """The data, a file or an option cannot be used."""


class DivergenceError(JaxregError, ArithmeticError):
    """Descent diverged, so there is no model to return."""

    def __init__(self, *parts: str | Keyword, alpha: float | None = None) -> None:
        super().__init__(*parts)
        self.alpha = alpha
        """A rate that should work, if one is known."""


class JaxregWarning(UserWarning):
    """Base of every warning."""


class ConvergenceWarning(JaxregWarning):
    """A fit stopped short of the optimum."""


class RankWarning(JaxregWarning):
    """Constant or collinear columns leave some coefficients undetermined."""


class DataWarning(JaxregWarning):
    """Rows or columns of a table were left out, or look suspicious."""


def printable(text: str, width: int = 60) -> str:
    """Users' text for a message or a terminal: one short line, with control characters spelled out."""
    shown = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text[: width + 1])
    return shown if len(shown) <= width else shown[: width - 1] + "…"


def listing(names: Iterable[str], most: int = 8) -> str:
    """Names joined by commas, cut short when there are many."""
    names = list(names)
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(printable(name) for name in names[:most]) + rest


def unknown(kind: str, name: object, known: Iterable[str]) -> InputError:
    """The error for a mistyped name, suggesting the nearest."""
    by_folded = {choice.casefold(): choice for choice in known}
    nearest = difflib.get_close_matches(str(name).casefold(), by_folded, n=1)
    if nearest:
        hint = f"did you mean '{printable(by_folded[nearest[0]])}'?"
    else:
        hint = f"choose from {listing(by_folded.values(), most=12)}"
    return InputError(f"unknown {kind} '{printable(str(name))}'; {hint}")
