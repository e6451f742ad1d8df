"""The arrays that users' functions read without being handed them. Nothing here changes a function."""

import gc
import sys
from collections.abc import Sequence
from types import CodeType, FunctionType, ModuleType

import jax
import numpy as np

from jaxreg.gradcheck.programs import forget_programs
from jaxreg.runtime.stand_ins import with_own_arrays

_LIBRARIES = {"equinox", "flax", "jax", "jaxlib", "jaxreg", "numpy", "optax", "pandas", "scipy"}
_MOST_OBJECTS = 5000
_JITTED = type(jax.jit(abs))


def arrays_read(roots: Sequence[object]) -> list[np.ndarray | jax.Array]:
    """Those in closures, globals, defaults and attributes."""
    seen: dict[int, object] = {}
    queue, arrays = list(roots), []
    for node in queue:
        if id(node) not in seen and len(seen) < _MOST_OBJECTS:
            seen[id(node)] = node
            if isinstance(node, np.ndarray | jax.Array):
                arrays.append(node)
            elif not isinstance(node, float | int | str | ModuleType | None):
                queue += _referents(node)[:_MOST_OBJECTS]
    return arrays


def _referents(node: object) -> list[object]:
    if isinstance(node, FunctionType):
        return [node.__closure__, node.__defaults__, node.__kwdefaults__, *_globals_used(node)]
    if isinstance(node, type):
        return [] if _in_library(node.__module__) else [*vars(node).values(), *node.__bases__]
    if type(node) is _JITTED:  # which also refers to its caches
        return [getattr(node, "__wrapped__", None)]
    return gc.get_referents(node)


def _globals_used(function: FunctionType) -> list[object]:
    if _in_library(function.__globals__.get("__name__")):
        return []
    codes = [function.__code__]
    for code in codes:
        codes.extend(inner for inner in code.co_consts if isinstance(inner, CodeType))
    names = {name for code in codes for name in code.co_names}
    used = [function.__globals__.get(name) for name in names]
    near = [*used, *gc.get_referents(*function.__closure__ or ())]
    modules = [m for m in near if isinstance(m, ModuleType) and not _in_library(m.__name__)]
    return used + [vars(module).get(name) for module in modules for name in names]


def _in_library(module: object) -> bool:
    package = str(module).partition(".")[0]
    return package in _LIBRARIES or package in sys.stdlib_module_names


def shared_with_host(roots: Sequence[object], arrays: Sequence[np.ndarray | jax.Array]) -> list[np.ndarray]:
    """Those of the `arrays` that the host's JAX narrows, and that `with_own_arrays` cannot replace."""
    plain = [a for a in arrays if type(a) is np.ndarray and a.dtype.kind in "iufc"]
    narrowed = [a for a in plain if jax.dtypes.canonicalize_dtype(a.dtype) != a.dtype]
    remaining = set(map(id, arrays_read(with_own_arrays(roots)))) if narrowed else set()
    return [array for array in narrowed if id(array) in remaining]


def release(arrays: Sequence[np.ndarray]) -> None:
    """Make JAX let go of any of these that it holds in the other precision, as gently as will do.

    While compiled code holds a NumPy array, JAX keeps that object in the precision it was first traced in,
    and the other precision silently rounds it or crashes.
    """

    def stuck(array: np.ndarray) -> bool:
        trace = jax.make_jaxpr(lambda: jax.lax.neg(array))()
        held_as = getattr(trace.eqns[0].invars[0].aval, "dtype", None)
        return held_as != jax.dtypes.canonicalize_dtype(array.dtype)

    # A trace may live on in a reference cycle, such as that of the exception it failed with.
    for forget in (forget_programs, jax.clear_caches):
        if any(map(stuck, arrays)):
            forget()
            gc.collect()
