"""Writes files so that a kill, Ctrl-C or a full disk leaves the old one whole, and no temporary one."""

import errno
import os
import re
import stat
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from jaxreg.runtime.errors import InputError, printable

_temporary: set[str] = set()
_creating = threading.RLock()


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A stream to a temporary file, which takes the place of `path` only if the block ends well.

    A pipe, a device or an open descriptor such as /dev/stdout is written in place.
    """
    with _reporting(path):
        if (place := _in_place(path)) is not None:
            with open(place, "wb", closefd=not isinstance(place, int)) as device:
                yield device
            return
        target = os.path.realpath(path)
        stream = _stand_in(target)
        try:
            with stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            os.replace(stream.name, target)
        finally:
            discard(stream.name)


def require_writable(path: str | os.PathLike[str]) -> None:
    """Raises what `replacing` would, so that no work is done in vain."""
    with _reporting(path):
        place = _in_place(path)
        if place is None:
            stream = _stand_in(os.path.realpath(path))
            stream.close()
            discard(stream.name)
        elif isinstance(place, int):
            os.write(place, b"")
        elif not os.access(place, os.W_OK):  # opening a pipe would wait for its reader, and then end it
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))


def _in_place(path: str | os.PathLike[str]) -> int | str | None:
    """The descriptor or the device that a path stands for. None for an ordinary file."""
    if numbered := re.fullmatch(r"/(?:dev|proc/self)/fd/(\d{1,6})", os.path.abspath(path)):
        return int(numbered[1])
    if not os.path.exists(path):
        return None
    status = os.stat(path)
    for descriptor in (1, 2) if os.path.islink(path) else ():
        with suppress(OSError):
            if os.path.samestat(status, os.fstat(descriptor)):
                return descriptor
    return None if stat.S_ISREG(status.st_mode) else os.fspath(path)


def _stand_in(target: str) -> BinaryIO:
    mode = stat.S_IMODE(os.stat(target).st_mode) if os.path.exists(target) else None
    # A rename would get round the file's own permissions, and the superuser has access to anything.
    if mode is not None and not (mode & 0o222 and os.access(target, os.W_OK)):
        raise PermissionError(errno.EACCES, "it is read-only")
    stream = create_temporary(os.path.dirname(target), 0o666 if mode is None else mode)
    if mode is not None:
        with suppress(OSError):  # some file systems have no modes
            os.chmod(stream.name, mode)
    return stream


@contextmanager
def _reporting(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        name = printable(os.fspath(path), 200)
        raise InputError(f"cannot write {name}: {error.strerror or error}") from error


def create_temporary(folder: str, mode: int) -> BinaryIO:
    """A new file, which lasts until `discard` is called with its name or the process is ended."""
    name = os.path.join(folder, f".jaxreg-{os.urandom(6).hex()}.tmp")
    with _creating:
        stream = open(name, "xb", opener=lambda path, flags: os.open(path, flags, mode))  # noqa: SIM115
        _temporary.add(name)
    return stream


def discard(temporary: str) -> None:
    with suppress(OSError):
        os.unlink(temporary)
    _temporary.discard(temporary)


def discard_all() -> None:
    """For a process that is about to exit without unwinding. No other thread can make another afterwards."""
    _creating.acquire()
    for temporary in list(_temporary):
        discard(temporary)
