"""Notes and progress, which go to standard error so that standard output holds only results."""

import re
import shlex
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from jaxreg.runtime.errors import JaxregError, Keyword, printable, spelled

_QUIET_SECONDS = 1.0
_ERASE_LINE = "\r\x1b[K"


class _StatusLine:
    """The last line of a terminal, which two threads write."""

    def __init__(self) -> None:
        self._lock, self._shown, self.written = threading.Lock(), False, 0.0

    def write(self, text: str) -> None:
        with self._lock:
            print(_ERASE_LINE + text, end="", file=sys.stderr, flush=True)
            self._shown, self.written = True, time.monotonic()

    @contextmanager
    def cleared(self) -> Iterator[None]:
        with self._lock:
            if self._shown:
                print(_ERASE_LINE, end="", file=sys.stderr, flush=True)
            self._shown = False
            yield


_line = _StatusLine()
clearing_status = _line.cleared


def show_time_since(start: float) -> None:
    """For work that cannot tell how far it has come, such as compiling or one long factorisation."""
    now = time.monotonic()
    if now - start > 1.5 * _QUIET_SECONDS and now - _line.written > _QUIET_SECONDS and sys.stderr.isatty():
        _line.write(f"working, {now - start:.0f} s")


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
    with _line.cleared():
        print(line, file=sys.stderr, flush=True)


def note(*notes: str | BaseException) -> None:
    for each in notes:
        tell("note:", each)


def print_result(result: str) -> None:
    with _line.cleared():
        print(result, flush=True)


class Progress:
    """Silent for short work. A terminal gets one line that updates; a log gets a line now and then."""

    def __init__(self, activity: str) -> None:
        self._activity, self._due = activity, 0.0

    def __call__(self, done: float, total: float = 1) -> None:
        now = time.monotonic()
        self._due = self._due or now + _QUIET_SECONDS
        if now < self._due or done >= total:
            return
        terminal, line = sys.stderr.isatty(), f"{self._activity} {done / total:4.0%}"
        if terminal:
            _line.write(line)
        else:
            print(line, file=sys.stderr, flush=True)
        self._due = now + (0.1 if terminal else 5)
