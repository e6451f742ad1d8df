"""What both checks start from: valid options, jaxreg's JAX settings, and the cost on its layout."""

import contextlib
from collections.abc import Callable, Iterator

import jax
import numpy as np

from jaxreg.gradcheck.calls import UserFunction
from jaxreg.gradcheck.captured import arrays_read, release, shared_with_host
from jaxreg.gradcheck.cost import Cost
from jaxreg.gradcheck.layout import Layout
from jaxreg.gradcheck.precision import DOUBLE, SINGLE, rounding_unit
from jaxreg.runtime.errors import InputError
from jaxreg.runtime.placement import precision


class Setting:
    """The functions of one check, by the names that messages give them."""

    def __init__(self, seed: int, args: tuple[object, ...], **functions: Callable[..., object]) -> None:
        for label, function in functions.items():
            if not callable(function):
                raise InputError(
                    f"{label} must be a function of the arguments, not {type(function).__name__}"
                )
        if not isinstance(seed, int | np.integer) or seed < 0:
            raise InputError(f"seed must be a whole number from 0 up, not {type(seed).__name__} {seed!s:.20}")
        self._functions, self.rng = functions, np.random.default_rng(seed)
        self._host_x64 = bool(jax.config.jax_enable_x64)
        # Arrays among the arguments are copied; any other argument may hold arrays of its own.
        leaves = jax.tree.leaves(args)
        roots = [*functions.values(), *(leaf for leaf in leaves if not hasattr(leaf, "shape"))]
        self._captured = arrays_read(roots)
        self._shared = shared_with_host(roots, self._captured)
        self.stored_rounding = min(
            SINGLE, max((rounding_unit(a.dtype) for a in self._captured), default=DOUBLE)
        )
        """Of the data that the functions are not handed, and so may multiply in a narrower type."""

    @contextlib.contextmanager
    def scope(self) -> Iterator[None]:
        """Float64 for this thread, and silence about the overflows that probing far from a point provokes."""
        try:
            with precision(), np.errstate(all="ignore"):
                release(self._shared)
                yield
        finally:
            release(self._shared)

    def function(self, label: str, layout: Layout) -> UserFunction:
        return UserFunction(label, self._functions[label], layout, self._host_x64)

    def cost(self, label: str, layout: Layout, has_aux: bool) -> Cost:
        """A cost, whose layout passes over the integer parameters that it cannot take as floats."""
        try:
            return Cost(self.function(label, layout), has_aux)
        except InputError:
            needed = {
                leaf for leaf in layout.optional if not self._runs(label, layout, layout.optional - {leaf})
            }
            if not needed or not self._runs(label, layout, needed):
                raise
        return Cost(self.function(label, layout.without(needed)), has_aux)

    def _runs(self, label: str, layout: Layout, held: set[int]) -> bool:
        try:
            smaller = layout.without(held)
            self.function(label, smaller).settle(smaller.start)
        except InputError:
            return False
        return True

    def row_counts(self, layout: Layout) -> set[int]:
        """The numbers that m may stand for."""
        data = [leaf for index, leaf in enumerate(layout.leaves) if index not in layout.slots]
        return {shape[0] for array in [*data, *self._captured] if (shape := getattr(array, "shape", ()))}
