"""A file of arrays and the JSON that describes them: an uncompressed zip, which NumPy's `load` also opens."""

import json
import os
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from jaxreg.runtime.errors import InputError, printable
from jaxreg.runtime.files import replacing
from jaxreg.runtime.strict_json import Json, strict

FORMAT, VERSION = "jaxreg-sweep", 1
_INDEX = "index.json"


def is_archive(path: str | os.PathLike[str]) -> bool:
    """False for what cannot be read, too, which the reader of models will explain."""
    if not os.path.isfile(path) or not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as stream:
        return stream.read(2) == b"PK"


def write(path: str | os.PathLike[str], content: Mapping[str, object]) -> None:
    with replacing(path) as stream, zipfile.ZipFile(stream, "w") as archive:

        def described(value: object, name: str) -> Json:
            # JSON has no NaN or infinity, so those go as arrays too.
            if isinstance(value, np.ndarray) or (isinstance(value, float) and not np.isfinite(value)):
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, value, allow_pickle=False)
                return {"$array": name}
            if isinstance(value, tuple) and hasattr(value, "_asdict"):
                value = value._asdict()
            if isinstance(value, Mapping):
                return {key: described(part, f"{name}/{key}".lstrip("/")) for key, part in value.items()}
            if isinstance(value, list | tuple):
                return [described(part, f"{name}/{index}") for index, part in enumerate(value)]
            return strict(value)

        index = {"format": FORMAT, "version": VERSION, "sweep": described(content, "")}
        archive.writestr(zipfile.ZipInfo(_INDEX), json.dumps(index, allow_nan=False))


@contextmanager
def reading(path: str | os.PathLike[str]) -> Iterator["Record"]:
    """Whatever goes wrong in the block is put down to the file. Each member's checksum is verified."""
    name = printable(os.fspath(path), 200)
    try:
        with zipfile.ZipFile(path) as archive, np.errstate(all="ignore"):
            if _INDEX not in archive.namelist() or any(m.compress_type for m in archive.infolist()):
                raise _Refused(f"{name} is not a saved jaxreg sweep")
            index = Record(json.loads(archive.read(_INDEX)), archive)
            if index.text("format") != FORMAT:
                raise _Refused(f"{name} is not a saved jaxreg sweep")
            if (version := index.plain("version", int)) > VERSION:
                raise _Refused(
                    f"{name} has format version {version}, ",
                    f"newer than this release's {VERSION}; upgrade jaxreg",
                )
            yield index["sweep"]
    except _Refused as error:
        raise InputError(error.message) from None
    except KeyError as error:
        raise InputError(f"{name} is damaged: it lacks {printable(str(error))}") from None
    except _FAULTS as error:
        raise InputError(f"{name} is damaged: {printable(str(error), 100)}") from None


class _Refused(InputError):
    pass


_FAULTS = (
    zipfile.BadZipFile,
    OSError,
    EOFError,
    ValueError,
    TypeError,
    LookupError,
    ArithmeticError,
    RuntimeError,
    MemoryError,
)


class Record:
    """A part of the description, whose fields are checked as they are asked for."""

    def __init__(self, stored: Json, archive: zipfile.ZipFile) -> None:
        self.stored, self._archive = stored, archive

    def __getitem__(self, key: str) -> "Record":
        if not isinstance(self.stored, dict):
            raise KeyError(key)
        return Record(self.stored[key], self._archive)

    def __bool__(self) -> bool:
        return self.stored is not None

    def each(self) -> list["Record"]:
        return [Record(part, self._archive) for part in self.as_a(list)]

    def as_a[Value](self, kind: type[Value]) -> Value:
        if type(self.stored) is not kind:
            raise TypeError(f"a field is not of the type {kind.__name__}")
        return self.stored

    def plain[Value](self, key: str, kind: type[Value]) -> Value:
        return self[key].as_a(kind)

    def text(self, key: str) -> str:
        return self.plain(key, str)

    def number(self, key: str) -> float:
        stored = self[key].stored
        return float(stored if isinstance(stored, int | float) else self.array(key))

    def array(self, key: str, *shape: int) -> np.ndarray:
        """`shape` is that of its first axes."""
        with self._archive.open(f"{self[key].text('$array')}.npy") as member:
            values: np.ndarray = np.lib.format.read_array(member, allow_pickle=False)
            if member.read(1) or values.shape[: len(shape)] != shape:
                raise ValueError(f"'{key}' has the wrong shape")
        return values

    def optional(self, key: str, *shape: int) -> np.ndarray | None:
        return self.array(key, *shape) if self[key] else None
