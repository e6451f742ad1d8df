"""Checks of single options."""

from collections.abc import Collection, Mapping

import numpy as np

from jaxreg.runtime.arrays import is_many
from jaxreg.runtime.errors import InputError, Keyword, printable, unknown


def given[Allowed](options: Mapping[str, object], allowed: type[Allowed], *dropped: str) -> Allowed:
    """The options that are set: None counts as unset. `allowed` is a TypedDict."""
    for name in options.keys() - (known := vars(allowed)["__optional_keys__"]):
        if name in ("learning_rate", "lr"):
            raise InputError(f"unknown option '{name}'; the learning rate is called 'alpha'")
        raise unknown("option", name, sorted(known))
    return allowed(
        **{name: value for name, value in options.items() if value is not None and name not in dropped}
    )


def listed(value: object) -> list[object]:
    """An option that may be one value or several."""
    return list(value) if is_many(value) else [value]


def whole(name: str, value: object, least: int, most: int) -> int:
    value = np.asarray(value).item() if getattr(value, "ndim", None) == 0 else value
    if (
        not isinstance(value, int | float)
        or isinstance(value, bool)
        or not least <= value <= most
        or value % 1
    ):
        got = printable(repr(value))
        raise InputError(Keyword(name), f" must be a whole number from {least} to {most:,}; got {got}")
    return int(value)


def numbers(name: str, value: object, zero_allowed: bool = False) -> np.ndarray:
    try:
        values = np.array(value, float, ndmin=1)
    except (TypeError, ValueError, OverflowError):
        values = None
    if values is None or values.ndim > 1:
        also, got = " or 'auto'" * (name in ("alpha", "l1", "l2")), printable(repr(value))
        raise InputError(Keyword(name), f" must be a number or a flat list of numbers{also}; got {got}")
    usable = (values >= 0 if zero_allowed else values > 0) & (values < np.inf)
    if not usable.all():
        sign = "0 or more" if zero_allowed else "positive"
        raise InputError(Keyword(name), f" must be {sign} and finite; got {values[~usable][0]:g}")
    return values


def choice(name: str, value: object, known: Collection[str]) -> str:
    if not isinstance(value, str) or value not in known:
        raise unknown(name, value, known)
    return value


def flag(name: str, value: object) -> bool:
    if is_many(value) or value not in (True, False):
        raise InputError(f"{name} must be True or False; got {printable(repr(value))}")
    return bool(value)
