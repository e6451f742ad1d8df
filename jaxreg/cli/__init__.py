"""The `jaxreg` command. Exit status: 0 done; 1 no usable result; 2 bad call or input."""

__lazy_modules__ = ["jaxreg.cli.commands"]

import errno
import gc
import os
import signal
import sys
import threading
import time
import warnings
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from jaxreg.cli import console, startup
from jaxreg.cli.arguments import parse
from jaxreg.cli.commands import COMMANDS
from jaxreg.runtime.errors import DivergenceError, JaxregError, JaxregWarning
from jaxreg.runtime.files import discard_all

# Those that end a process and can be caught, where the system has them.
_SIGNALS = "INT TERM HUP QUIT BREAK ALRM VTALRM PROF USR1 USR2 XCPU IO PWR"


def run(argv: Sequence[str], own_process: bool = False) -> int:
    """Runs one command and returns its exit status. Only in a process of its own does it set JAX up."""
    try:
        arguments = parse(argv)
        with warnings.catch_warnings():
            warnings.simplefilter("always", JaxregWarning)
            warnings.showwarning = _show_warning
            if own_process:
                startup.configure_jax(arguments)
            status = COMMANDS[arguments.command](arguments)
        sys.stdout.flush()
        return status
    except SystemExit as done:  # --help and --version
        return int(done.code or 0)
    except BrokenPipeError:
        return 128 + 13  # as if SIGPIPE had ended it, which is what `| head` expects
    except (JaxregError, OSError, MemoryError) as error:
        label = "error: out of memory:" if isinstance(error, MemoryError) else "error:"
        closed = isinstance(error, OSError) and error.errno == errno.EBADF
        with suppress(OSError):  # standard error may be what failed
            console.tell(label, "standard output is closed" if closed else error)
        return 1 if isinstance(error, DivergenceError) else 2


def _show_warning(message: Warning | str, category: type[Warning], *_: object, **__: object) -> None:
    if not startup.repair_cache(str(message)):
        console.tell("note:" if issubclass(category, JaxregWarning) else "warning:", message)


def main() -> NoReturn:
    """The work runs on a second thread, so that Ctrl-C is heard even inside a long call to XLA or LAPACK."""
    _open_closed_streams()
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    for name in _SIGNALS.split():
        number = getattr(signal, f"SIG{name}", None)
        if number and (name == "INT" or signal.getsignal(number) == signal.SIG_DFL):  # nohup ignores one
            signal.signal(number, lambda number, frame: _leave(128 + number))
    # Importing JAX makes many lasting objects and little garbage; scanning them again and again is slow.
    gc.set_threshold(500_000)
    status = [1]
    threading.stack_size(16 << 20)
    worker = threading.Thread(target=lambda: status.append(run(sys.argv[1:], own_process=True)), daemon=True)
    worker.start()
    start = time.monotonic()
    while worker.is_alive():
        worker.join(0.1)
        with suppress(OSError):
            console.show_time_since(start)
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError), console.clearing_status():
            stream.flush()
    _leave(status[-1])


def _open_closed_streams() -> None:
    """Otherwise files would take their descriptors. Writing a result to a closed output still fails."""
    for name, mode, flags in (("in", "r", os.O_RDONLY), ("out", "w", os.O_RDONLY), ("err", "w", os.O_WRONLY)):
        if getattr(sys, f"std{name}") is None:
            setattr(sys, f"std{name}", open(os.open(os.devnull, flags), mode))  # noqa: SIM115


def _leave(status: int) -> NoReturn:
    discard_all()
    os._exit(status)  # tearing down JAX and Arrow takes longer than a small job
