"""Writes files so that a kill, Ctrl-C or a full disk leaves the old one whole."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from jaxreg.runtime.errors import InputError, printable

_unfinished: set[str] = set()


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A stream to a temporary file, which takes the place of `path` only if the block ends well."""
    try:
        old = os.stat(path) if os.path.exists(path) else None
        if old is not None and not stat.S_ISREG(old.st_mode):
            with open(path, "wb") as stream:  # a pipe or a device, which must not be replaced
                yield stream
            return
        target = os.path.realpath(path)
        temporary = os.path.join(os.path.dirname(target), f".jaxreg-{os.urandom(6).hex()}.tmp")
        _unfinished.add(temporary)
        try:
            with open(temporary, "xb") as stream:
                if old is not None:
                    os.chmod(temporary, stat.S_IMODE(old.st_mode))
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            os.replace(temporary, target)
        finally:
            _discard(temporary)
    except BrokenPipeError:
        raise
    except OSError as error:
        name = printable(os.fspath(path), 200)
        raise InputError(f"cannot write {name}: {error.strerror or error}") from error


def discard_unfinished() -> None:
    """For a process that is about to exit without unwinding."""
    for temporary in list(_unfinished):
        _discard(temporary)


def _discard(temporary: str) -> None:
    with suppress(OSError):
        os.unlink(temporary)
    _unfinished.discard(temporary)
