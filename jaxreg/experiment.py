"""`Experiment`: keeps what a script found, and what it would take to find it again."""

__lazy_modules__ = ["jaxreg.plots"]

import json
import os
import platform
import re
from collections.abc import Mapping
from decimal import Decimal, InvalidOperation
from importlib import metadata
from pathlib import Path
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

import jaxreg
from jaxreg.plots import save
from jaxreg.results.comparison import Comparison
from jaxreg.runtime.checks import numbers, whole
from jaxreg.runtime.errors import InputError, JaxregError, listing, printable
from jaxreg.runtime.files import replacing
from jaxreg.runtime.strict_json import Json, strict
from jaxreg.runtime.text import name_of, short

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

FOLDER_VARIABLE = "JAXREG_OUT"
_PACKAGES = ("jax", "jaxlib", "optax", "numpy", "scipy", "matplotlib")
_MOST_SHOWN, _BESIDE = 12, 44


class MismatchError(JaxregError, AssertionError):
    """A figure is not what was expected, or a claim does not hold."""


class Experiment:
    """Writes NAME.json and NAME-PICTURE.png to `folder`: by default `$JAXREG_OUT`, or else `out`.

    Use it in a `with` block, whose end writes the record and raises `MismatchError` if a check failed.
    """

    def __init__(
        self, name: str, folder: str | os.PathLike[str] | None = None, *, quiet: bool = False
    ) -> None:
        self.name, self._quiet = _file_name("an experiment", name), quiet
        self.folder = Path(folder or os.environ.get(FOLDER_VARIABLE) or "out")
        self._settings: dict[str, Json] = {}
        self._seeds: list[int] = []
        self._figures: dict[str, dict[str, Json]] = {}
        self._claims: dict[str, bool] = {}
        self._pictures: list[str] = []
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"cannot write to {printable(str(self.folder), 200)}: {error.strerror}"
            ) from None

    def settings(self, **values: object) -> dict[str, Any]:  # no narrower type can be passed on with **
        """Records these and returns them, so that `sweep(X, y, **experiment.settings(...))` uses them."""
        for name, value in values.items():
            plain = _plain(value, describing=True)
            if name == "seed" and value is not None:
                self._note_seeds(plain)
            elif self._settings.setdefault(name, plain) != plain:
                raise InputError(f"the setting '{printable(name)}' is already recorded with another value")
        return values

    def rng(self, seed: int = 0) -> np.random.Generator:
        """A NumPy generator whose seed is recorded."""
        self._note_seeds(seed)
        return np.random.default_rng(seed)

    def _note_seeds(self, seeds: object) -> None:
        found = (
            whole("seed", seed, 0, 2**63 - 1) for seed in (seeds if isinstance(seeds, list) else [seeds])
        )
        self._seeds = list(dict.fromkeys([*self._seeds, *found]))

    def record(
        self,
        name: str,
        value: object,
        expected: ArrayLike | None = None,
        *,
        rtol: float | None = None,
        atol: float = 0,
        source: str = "expected",
    ) -> None:
        """Keeps a number, a word, an array, a dict of those or a sweep's table, and checks it if asked.

        Expected numbers must agree to `atol + rtol·|expected|`, where `rtol` is 1e-6 by default. Given as
        text, such as "4.50 -5.5e5", they must agree to the digits shown, or to 1e-11 if that is looser.
        `source` says where they come from.
        """
        _require_new("figure", name, self._figures)
        computed, shown, match = _plain(value), _shown(value), None
        if expected is not None:
            wanted = expected.split() if isinstance(expected, str) else expected
            words = isinstance(value, str)  # which may hold spaces
            match = value == expected if words else _agrees(name, value, wanted, rtol, atol)
            shown = shown if words else _shown(value, wanted)
            gap = f"\n{'':51}" if len(shown) > _BESIDE else "  "
            shown += f"{gap}{printable(source)} {_shown(expected, wanted)}"
        self._figures[name] = {
            "name": name,
            "computed": computed,
            "expected": _plain(expected),
            "source": None if expected is None else source,
            "match": match,
        }
        self._say({True: "ok", False: "MISMATCH", None: ""}[match], f"{printable(name, 200):39} {shown}")

    def claim(self, statement: str, holds: ArrayLike) -> None:
        """Something that must be true. An array must be true throughout."""
        _require_new("claim", statement, self._claims)
        if (truth := np.asarray(holds)).dtype != bool or not truth.size:
            raise InputError(f"the claim '{printable(statement)}' needs True or False; got {_shown(holds)}")
        self._claims[statement] = bool(truth.all())
        self._say("ok" if truth.all() else "FAILS", printable(statement, 200))

    def picture(self, name: str, figure: "Figure | Axes") -> Path:
        """Saves a matplotlib figure, or the one that some axes are in: as PNG, unless `name` has a suffix."""
        file = f"{self.name}-{_file_name('a picture', name)}"
        file += "" if re.search(r"\.[A-Za-z]{3,4}$", name) else ".png"
        _require_new("picture", file, self._pictures)
        save(figure, self.folder / file)
        self._pictures.append(file)
        return self.folder / file

    @property
    def failures(self) -> list[str]:
        """The figures that did not match, and the claims that did not hold."""
        mismatched = [name for name, figure in self._figures.items() if figure["match"] is False]
        return mismatched + [statement for statement, holds in self._claims.items() if not holds]

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> None:
        """A script that stops early leaves a record too, so that an older one cannot pass for its result."""
        if isinstance(error, SystemExit) and not error.code:
            error = None
        record = {
            "experiment": self.name,
            "ok": error is None and not self.failures,
            "error": None if error is None else repr(error),
            "settings": self._settings,
            "seeds": self._seeds,
            "versions": _versions(),
            "figures": list(self._figures.values()),
            "claims": self._claims,
            "pictures": self._pictures,
        }
        with replacing(self.folder / f"{self.name}.json") as stream:
            stream.write(json.dumps(record, indent=1, allow_nan=False).encode() + b"\n")
        if error is None and self.failures:
            raise MismatchError(f"{self.name} is not as expected: {listing(self.failures)}")

    def _say(self, verdict: str, text: str) -> None:
        if not self._quiet:
            print(f"  {verdict:9}{text}")


def _file_name(owner: str, name: str) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w .+=,-]*", name):
        got = printable(repr(name))
        raise InputError(
            f"the name of {owner} goes into a file's, so keep to letters, digits and -; got {got}"
        )
    return name


def _require_new(kind: str, name: str, known: Mapping[str, object] | list[str]) -> None:
    if not isinstance(name, str):
        raise InputError(f"a {kind} takes its name first, as text; got {printable(repr(name))}")
    if name in known:
        raise InputError(f"there is already a {kind} called '{printable(name)}'; give this one another name")


def _plain(value: object, describing: bool = False) -> Json:
    """As JSON. When `describing`, what JSON cannot hold, such as an optimizer, is kept by name."""
    if isinstance(value, Comparison):
        value = {name: getattr(value, name) for name in value.COLUMNS}
    if isinstance(value, Mapping):
        return {str(key): _plain(part, describing) for key, part in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(part, describing) for part in value]
    if hasattr(value, "__array__"):
        if (array := np.asarray(value)).dtype.kind in "biufU":
            return strict(array)
        value = array.tolist()
        if isinstance(value, list):
            return _plain(value, describing)
    try:
        return strict(value)
    except TypeError as error:
        if describing:
            return name_of(value) if callable(value) else str(value)
        raise InputError(f"{error}; record numbers, words, arrays or a sweep") from None


def _agrees(name: str, value: object, expected: ArrayLike, rtol: float | None, atol: float) -> bool:
    values, wanted = np.ravel(np.asarray(value)), np.ravel(expected)
    if values.dtype.kind == "O" and not all(isinstance(each, str) for each in values):
        raise InputError(f"'{printable(name)}' cannot be compared: it must be numbers or words")
    if values.shape != wanted.shape:
        return False
    if values.dtype.kind in "OU":
        return values.tolist() == wanted.tolist()
    margin, as_text = numbers("atol", atol, zero_allowed=True), wanted.dtype.kind == "U"
    if as_text:
        margin = np.maximum(margin, [_half_unit(text) for text in wanted.tolist()])
    relative = numbers("rtol", (1e-11 if as_text else 1e-6) if rtol is None else rtol, zero_allowed=True)
    values, wanted = values.astype(float), wanted.astype(float)
    with np.errstate(invalid="ignore"):
        allowed = (np.maximum if as_text else np.add)(margin, relative * np.abs(wanted))
        close = (np.abs(values - wanted) <= allowed) & np.isfinite(wanted)
    return bool((close | (values == wanted)).all())


def _half_unit(text: str) -> float:
    """Of the last digit."""
    try:
        exponent = Decimal(text).as_tuple().exponent
    except InvalidOperation:
        raise InputError(f"expected values must be numbers between spaces; got '{printable(text)}'") from None
    return 0.5 * 10.0**exponent if isinstance(exponent, int) else 0


def _shown(value: object, like: ArrayLike = ()) -> str:
    """On one line, and to the digits of `like` where that is text."""
    if isinstance(value, Comparison):
        return printable(value.advice, 200)
    if isinstance(value, Mapping):
        return printable(", ".join(f"{key}: {_shown(part)}" for key, part in value.items()), 200)
    if isinstance(value, list | tuple) and not np.size(like):
        return printable(" ".join(map(_shown, value)), 200)
    values, patterns = np.ravel(np.asarray(value)), np.ravel(like).tolist()
    patterns = patterns if len(patterns) == len(values) else [None] * _MOST_SHOWN
    words = " ".join(map(_written, values[:_MOST_SHOWN].tolist(), patterns))
    return words + f" and {len(values) - _MOST_SHOWN:,} more" * (len(values) > _MOST_SHOWN)


def _written(value: object, pattern: object) -> str:
    if not isinstance(value, float) or value != value:
        return printable(str(value), 200)
    if not isinstance(pattern, str):
        return short(value, 6 if pattern is None else 9)
    mantissa, scientific, _ = pattern.lower().partition("e")
    text = f"{value:.{len(mantissa.partition('.')[2])}{scientific or 'f'}}"
    return re.sub(r"e\+?(-?)0?", r"e\1", text)


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version(), "jaxreg": jaxreg.__version__}
    versions |= {name: metadata.version(name) for name in _PACKAGES}
    return versions | {"platform": platform.platform()}
