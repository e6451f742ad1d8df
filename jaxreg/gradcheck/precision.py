"""How finely users' functions compute, and how closely their results can therefore be judged."""

import functools
import math
from collections.abc import Iterator

import jax.numpy as jnp
import numpy as np

DOUBLE, SINGLE, BFLOAT = 2.0**-52, 2.0**-23, 2.0**-7
_NAMES = {SINGLE: "float32", 2.0**-10: "float16", BFLOAT: "bfloat16"}


@functools.cache
def is_float(dtype: np.dtype) -> bool:
    return bool(jnp.issubdtype(dtype, jnp.floating))


@functools.cache
def rounding_unit(dtype: np.dtype) -> float:
    """The relative spacing of a type, and never finer than float64's."""
    return max(float(jnp.finfo(dtype).eps) if is_float(dtype) else 0.0, DOUBLE)


class Tolerance:
    """The error allowed to results that passed through a type with this `rounding` unit."""

    def __init__(self, rounding: float) -> None:
        self.rounding = rounding
        self.is_half = rounding > SINGLE
        self.relative = max(1e-6, min(1e3 * rounding, math.sqrt(rounding) / 2))
        self.noise = min(self.relative, 1e2 * rounding)
        """What rounding may leave of terms that cancel, as a share of them."""

    def floor(self, table: np.ndarray) -> np.ndarray:
        """Near an optimum a result is all cancellation, so it is also judged by its size in other rows."""
        sizes = np.where(np.isfinite(table), abs(table), 0)
        if self.is_half:  # rounding the parameters alone moves a result by a share of its largest size
            return self.noise * sizes.max(axis=0)
        sizes.sort(axis=0)
        return max(1e-9, self.noise) * sizes[len(sizes) // 2]

    def differ(self, a: np.ndarray, b: np.ndarray, slack: np.ndarray) -> np.ndarray:
        return abs(a - b) > self.relative * np.maximum(abs(a), abs(b)) + slack

    def relative_errors(
        self, a: np.ndarray, b: np.ndarray, floor: np.ndarray, wrong: np.ndarray
    ) -> np.ndarray:
        """With NaN for the gaps that were put down to a kink or to noise."""
        sizes = np.maximum(abs(a), abs(b))
        sizes = np.where(wrong, sizes, np.maximum(sizes, floor / self.relative))
        errors = abs(a - b) / np.where(sizes > 0, sizes, 1)
        return np.where(wrong | (errors <= self.relative), errors, np.nan)

    def notes(self) -> Iterator[str]:
        if self.rounding > DOUBLE:
            name = _NAMES.get(self.rounding, "8 bits or fewer")
            yield (
                f"the functions use a precision below float64 ({name}), "
                f"so the tolerance is {self.relative:.1e}"
            )
