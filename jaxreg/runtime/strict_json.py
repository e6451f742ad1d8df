"""Turns results into values that strict JSON can hold."""

import math
from collections.abc import Mapping, Sequence
from enum import Enum

import numpy as np

type Json = bool | int | float | str | Sequence[Json] | Mapping[str, Json] | None


def strict(value: object) -> Json:
    """Plain JSON values, with null for NaN and infinity."""
    if isinstance(value, np.ndarray | np.generic):
        array: np.ndarray = np.asarray(value)
        if array.dtype.kind == "f" and not (finite := np.isfinite(array)).all():
            array = np.where(finite, array, np.array(None))
        return array.tolist()
    if hasattr(value, "to_json"):
        return value.to_json()
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return strict_fields(value)
    if isinstance(value, list | tuple):
        return [strict(part) for part in value]
    if isinstance(value, Enum):
        return value.value
    if value is None or isinstance(value, int | float | str):
        return None if isinstance(value, float) and not math.isfinite(value) else value
    raise TypeError(f"JSON cannot hold a {type(value).__name__}")


def strict_fields(fields: Mapping[str, object]) -> dict[str, Json]:
    return {name: strict(value) for name, value in fields.items()}
