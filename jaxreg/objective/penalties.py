"""The penalty on the coefficients."""

from typing import NamedTuple

from jaxreg.runtime.arrays import Array


class Penalty(NamedTuple):
    """Its strengths are traced: one number, or one for each coefficient."""

    l2: Array

    def value(self, w: Array) -> Array:
        return 0.5 * (self.l2 * w * w).sum()
