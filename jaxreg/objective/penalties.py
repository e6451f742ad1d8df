"""The penalty on the coefficients."""

from typing import NamedTuple

from jaxreg.runtime.arrays import Array


class Penalty(NamedTuple):
    """Its strengths are traced: one number, or one for each coefficient."""

    l2: Array
    l1: Array | None = None
    wall: Array | None = None
    """Infinity for a coefficient that must not be negative, and otherwise 0."""

    def value(self, w: Array) -> Array:
        """Summed over the last axis."""
        ridge = 0.5 * (self.l2 * w * w).sum(axis=-1)
        # Unlike `abs`, this has the gradient 0 at 0.
        return (
            ridge if self.l1 is None else ridge + (self.l1 * w * w.__array_namespace__().sign(w)).sum(axis=-1)
        )

    def kinks(self) -> tuple[Array, Array]:
        """How steeply it rises to the left and to the right of zero."""
        assert self.l1 is not None
        return self.l1 if self.wall is None else self.l1 + self.wall, self.l1
