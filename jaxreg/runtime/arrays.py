"""Arrays that may be NumPy's or JAX's. JAX is not imported to tell which."""

__lazy_modules__ = ["jax", "jaxreg.runtime.placement"]

import sys
from collections.abc import Collection, Sized
from contextlib import AbstractContextManager, nullcontext
from typing import TypeGuard

import jax
import numpy as np

from jaxreg.runtime.errors import InputError
from jaxreg.runtime.placement import Placement, precision

type Array = np.ndarray | jax.Array
type Tree = object
"""A JAX pytree: arrays in any nesting of containers."""


def is_many(value: object) -> TypeGuard[Collection[object]]:
    return isinstance(value, Sized) and not isinstance(value, str) and getattr(value, "ndim", 1) > 0


def is_traced(value: object) -> bool:
    return "jax" in sys.modules and isinstance(value, jax.core.Tracer)


def on_devices(value: object) -> bool:
    """Whether this is a JAX array that NumPy could not view without a transfer."""
    if type(value) is np.ndarray or "jax" not in sys.modules or not isinstance(value, jax.Array):
        return False
    if is_traced(value):
        raise InputError(
            "under jit, vmap or grad, use cost, gradient, descend, solve or Model.predict; "
            "the rest needs concrete arrays"
        )
    return len(devices := value.devices()) > 1 or next(iter(devices)).platform != "cpu"


def float64_on_devices(*values: object, placement: "Placement | None" = None) -> AbstractContextManager[None]:
    """jaxreg's JAX settings, if any of these is or will be on a device."""
    if placement is not None:
        return placement.session()
    return precision() if any(map(on_devices, values)) else nullcontext()
