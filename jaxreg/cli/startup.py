"""JAX's settings for the command line. They go in the environment, so that JAX need not be imported."""

__lazy_modules__ = ["jaxreg.objective.losses"]

import glob
import os
import re
from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from jaxreg.objective.losses import loss_for

CACHE_BYTES = 100 << 20
_LARGE_FILE = 10 << 20
_MANY_RUNS = 2048


def configure_jax(arguments: Namespace) -> None:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if vars(arguments).get("devices") == "cpu":
        os.environ["JAX_PLATFORMS"] = "cpu"
    elif not _may_gain_from_gpu(arguments):
        os.environ.setdefault("JAX_PLATFORMS", "cpu")  # starting CUDA takes longer than the whole job
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ and (folder := _private_cache()):
        os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder)
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
        os.environ["JAX_PERSISTENT_CACHE_ENABLE_XLA_CACHES"] = "none"


def _may_gain_from_gpu(arguments: Namespace) -> bool:
    flags = vars(arguments)
    on_rows = flags.get("loss") and not loss_for(flags["loss"]).quadratic
    heavy = on_rows and os.path.isfile(flags["file"]) and os.path.getsize(flags["file"]) > _LARGE_FILE
    return bool(flags.get("devices") or heavy or len(flags.get("alpha") or ()) >= _MANY_RUNS)


def _cache_folder() -> Path | None:
    if (chosen := os.environ.get("JAXREG_CACHE")) is not None:
        return Path(chosen) / "compiled" if chosen else None
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(base, "jaxreg", "compiled") if os.path.isabs(base) else None


def _private_cache() -> Path | None:
    """It holds machine code, so it is used only if nobody else can write to it. Old entries make room."""
    if (folder := _cache_folder()) is None:
        return None
    try:
        for each in (folder.parent, folder):
            each.mkdir(mode=0o700, parents=True, exist_ok=True)
            status = each.stat()
            if hasattr(os, "geteuid") and (status.st_uid != os.geteuid() or status.st_mode & 0o022):
                return None
        entries = [(entry.stat(), entry) for entry in folder.glob("*-cache")]
    except OSError:
        return None
    size = 0
    for status, entry in sorted(entries, key=lambda pair: -pair[0].st_mtime):
        if (size := size + status.st_size) > CACHE_BYTES:
            with suppress(OSError):
                entry.unlink()
    return folder


def repair_cache(warning: str) -> bool:
    """Whether this is JAX's complaint about the cache. An unreadable entry is removed, to be rewritten.

    Only the text tells: JAX warns with a plain UserWarning, and never overwrites an entry. Asked to raise
    instead, it would end the command.
    """
    found = re.match(r"Error (reading|writing) persistent compilation cache entry for '([^']*)'", warning)
    if found and found[1] == "reading" and (folder := _cache_folder()):
        with suppress(OSError):
            for entry in folder.glob(f"{glob.escape(found[2])}*-cache"):
                entry.unlink()
    return bool(found)
