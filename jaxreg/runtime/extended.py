"""Arrays of more than float64's precision, on any platform."""

from collections.abc import Callable
from decimal import Context, Decimal
from typing import SupportsFloat

import numpy as np
from numpy.typing import ArrayLike

NATIVE = np.finfo(np.longdouble).nmant > 60
"""False on Windows and Apple silicon, where `longdouble` is float64 and far slower decimals stand in."""

_DIGITS = Context(prec=34, traps=[])


def _mixed(operation: Callable[..., Decimal], reflected: bool = False) -> Callable[..., Decimal]:
    def method(self: Decimal, other: SupportsFloat) -> Decimal:
        if isinstance(other, np.ndarray):
            return NotImplemented
        other = other if isinstance(other, Decimal) else Decimal(float(other))
        return _Wide(operation(other, self) if reflected else operation(self, other))

    return method


class _Wide(Decimal):
    """A decimal that mixes with floats, as `longdouble` does."""

    __add__ = __radd__ = _mixed(_DIGITS.add)
    __mul__ = __rmul__ = _mixed(_DIGITS.multiply)
    __sub__, __rsub__ = _mixed(_DIGITS.subtract), _mixed(_DIGITS.subtract, reflected=True)
    __truediv__ = _mixed(_DIGITS.divide)


def extended(values: ArrayLike) -> np.ndarray:
    values = np.asarray(values, float)
    return values.astype(np.longdouble) if NATIVE else np.frompyfunc(_Wide, 1, 1)(values)
