"""Notes and progress, which go to standard error so that standard output holds only results."""

import re
import shlex
import sys
import time

from jaxreg.runtime.errors import JaxregError, Keyword, printable, spelled

_QUIET_SECONDS = 1.0
_ERASE_LINE = "\r\x1b[K"


def as_flag(keyword: Keyword) -> str:
    """Such as `--batch-size`, `--no-header` or `--na -200`."""
    name, value = keyword.name.replace("_", "-"), keyword.value
    if value is None or isinstance(value, bool):
        return f"--no-{name}" if value is False else f"--{name}"
    word = shlex.quote(value) if isinstance(value, str) else keyword.literal
    return f"--{name}={word}" if re.match(r"-[^\d.]", word) else f"--{name} {word}"  # or -inf would be a flag


def with_flags(said: str | BaseException) -> str:
    """A note, a warning or an error, with its options written as flags."""
    if isinstance(said, JaxregError | Warning) and len(said.args) == 1:
        said = said.args[0]
    return spelled(said if isinstance(said, str) else str(said), as_flag)


def tell(label: str, said: str | BaseException) -> None:
    line = printable(f"{label} {with_flags(said)}", 2000)
    print(_ERASE_LINE * sys.stderr.isatty() + line, file=sys.stderr, flush=True)


def note(*notes: str | BaseException) -> None:
    for each in notes:
        tell("note:", each)


def show(result: str) -> None:
    if sys.stderr.isatty():
        print(_ERASE_LINE, end="", file=sys.stderr, flush=True)
    print(result)


class Progress:
    """Silent for short work. A terminal gets one line that updates; a log gets a line now and then."""

    def __init__(self, activity: str) -> None:
        self._activity, self._due = activity, 0.0

    def __call__(self, done: float, total: float = 1) -> None:
        now = time.monotonic()
        self._due = self._due or now + _QUIET_SECONDS
        if now < self._due or done >= total:
            return
        terminal = sys.stderr.isatty()
        line = f"{self._activity} {done / total:4.0%}"
        print(_ERASE_LINE + line if terminal else line + "\n", end="", file=sys.stderr, flush=True)
        self._due = now + (0.1 if terminal else 5)
