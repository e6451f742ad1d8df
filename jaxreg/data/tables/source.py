"""A file or a stream that can be read more than once."""

import os
import shutil
import sys
import tempfile
import weakref
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

from jaxreg.runtime.errors import InputError, printable
from jaxreg.runtime.files import create_temporary, discard

type Progress = Callable[[int, int], object]


class Source:
    """A path, or "-" for standard input. Pipes are copied to a temporary file that lasts as long as this."""

    def __init__(self, path: str | os.PathLike[str], progress: Progress | None = None) -> None:
        self.path = os.fspath(path)
        self.name = "standard input" if self.path == "-" else printable(self.path, width=200)
        self.progress = progress or (lambda done, total: None)
        with self.reporting():
            if self.path == "-":
                if sys.stdin is None or sys.stdin.isatty():
                    raise InputError("nothing is piped to standard input; give a file's name")
                self._spool(sys.stdin.buffer)
            elif not os.path.isfile(self.path):
                with open(self.path, "rb") as pipe:
                    self._spool(pipe)
            with open(self.path, "rb") as file:
                self.magic = file.read(8)
            self.size = os.path.getsize(self.path)

    def _spool(self, stream: BinaryIO) -> None:
        # Closed before it is read, since Windows does not open a temporary file twice.
        with create_temporary(tempfile.gettempdir(), 0o600) as copy:
            self.path = copy.name
            weakref.finalize(self, discard, copy.name)
            shutil.copyfileobj(stream, copy)

    @contextmanager
    def reporting(self, *errors: type[BaseException]) -> Iterator[None]:
        """Turns the system's errors, and these of a parser, into one line that names the file."""
        caught: tuple[type[BaseException], ...] = (OSError, EOFError, zlib.error, *errors)
        try:
            yield
        except InputError:
            raise
        except caught as error:
            reason = getattr(error, "strerror", None) or str(error).strip() or "it is damaged"
            raise InputError(f"cannot read {self.name}: {printable(reason, width=150)}") from None
