"""Running users' functions in float64 without disturbing the program around them."""

import contextlib
import functools
import gc
import types
from collections.abc import Callable, Iterator, Sequence
from typing import TypeGuard

import jax
import numpy as np

from jaxreg.gradcheck.programs import forget_programs

_LIBRARIES = {"builtins", "jax", "jaxlib", "numpy", "optax", "pandas", "scipy"}
_MOST_OBJECTS = 20_000

type _Reader = Callable[[], object]
type _Writer = Callable[[object], None]


def rounding_unit(array: np.ndarray | jax.Array) -> float:
    """The relative spacing of an array's type, and never finer than float64's."""
    floating = jax.numpy.issubdtype(array.dtype, jax.numpy.floating)
    return max(float(jax.numpy.finfo(array.dtype).eps) if floating else 0.0, 2.0**-52)


@contextlib.contextmanager
def float64_scope(*functions: object) -> Iterator[list[np.ndarray | jax.Array]]:
    """Switch this thread to float64, and silence the overflows that probing far from a point provokes.

    Yields the arrays that the functions reach without being handed them: closures, globals, attributes.

    While compiled code holds a NumPy array, JAX keeps that object in the precision it was first traced in,
    and the other precision silently rounds it or crashes. A view is another object on the same memory, so
    the functions are lent views. Caches are cleared only for an array that is stuck and cannot be swapped.
    """
    nodes = _reachable(functions)
    captured = [node for node in nodes if isinstance(node, np.ndarray | jax.Array)]
    with contextlib.ExitStack() as scope:
        shared = []
        if not jax.config.read("jax_enable_x64") and any(map(_narrows, captured)):
            views = {id(array): array.view() for array in filter(_narrows, captured)}
            for node in nodes:
                _lend(node, views, scope)
            shared = [array for array in filter(_narrows, _reachable(functions)) if id(array) in views]
        scope.callback(_release, shared)
        scope.enter_context(jax.enable_x64(True))
        _release(shared)
        scope.enter_context(jax.debug_nans(False))
        scope.enter_context(jax.debug_infs(False))
        scope.enter_context(np.errstate(all="ignore"))
        yield captured


def _narrows(array: object) -> TypeGuard[np.ndarray]:
    """Whether JAX, in its present mode, takes this NumPy array in a narrower type than its own."""
    if not isinstance(array, np.ndarray) or array.dtype.kind not in "iufc" or hasattr(array, "mask"):
        return False
    return jax.dtypes.canonicalize_dtype(array.dtype) != array.dtype


def _lend(holder: object, views: dict[int, np.ndarray], scope: contextlib.ExitStack) -> None:
    """Swap the arrays in a closure cell, dict, list or object for their views until `scope` closes."""
    for read, write in _variables(holder):
        if (view := views.get(id(array := read()))) is not None:
            scope.callback(_give_back, read, write, view, array)
            write(view)


def _give_back(read: _Reader, write: _Writer, view: np.ndarray, array: object) -> None:
    with contextlib.suppress(LookupError, ValueError):  # the functions may have deleted or reassigned it
        if read() is view:
            write(array)


def _variables(holder: object) -> Iterator[tuple[_Reader, _Writer]]:
    """A reader and a writer for each assignable place in `holder` that may hold a NumPy array."""
    if isinstance(holder, types.CellType) and _referents(holder):
        yield lambda: holder.cell_contents, functools.partial(setattr, holder, "cell_contents")
    is_function = isinstance(holder, types.FunctionType)
    table = getattr(holder, "__globals__" if is_function else "__dict__", holder)
    if isinstance(table, dict | list) and type(table) in (dict, list):
        for key, value in list(table.items() if isinstance(table, dict) else enumerate(table)):
            if isinstance(value, np.ndarray):
                yield functools.partial(table.__getitem__, key), functools.partial(table.__setitem__, key)


def _release(arrays: Sequence[np.ndarray]) -> None:
    """Make JAX let go of any of these arrays that it holds in the other precision, as gently as will do."""

    def stuck(array: np.ndarray) -> bool:
        trace = jax.make_jaxpr(lambda: jax.lax.neg(array))()
        return getattr(trace.eqns[0].invars[0].aval, "dtype", None) != jax.dtypes.canonicalize_dtype(
            array.dtype
        )

    # A trace may live on in a reference cycle, such as that of the exception it failed with.
    for forget in (forget_programs, jax.clear_caches):
        if any(map(stuck, arrays)):
            forget()
            gc.collect()


def _reachable(roots: Sequence[object]) -> list[object]:
    seen: dict[int, object] = {}
    queue = list(roots)
    for node in queue:
        if id(node) not in seen and len(seen) < _MOST_OBJECTS:
            seen[id(node)] = node
            queue.extend(_referents(node))
    return list(seen.values())


def _referents(node: object) -> list[object]:
    if isinstance(node, np.ndarray | jax.Array | types.ModuleType):
        return []
    if isinstance(node, dict):
        return list(node.values())
    if isinstance(node, tuple | list):
        return [item for item in node if not isinstance(item, int | float)]
    if isinstance(node, functools.partial):
        return [node.func, node.args, node.keywords]
    if isinstance(node, types.MethodType):
        return [node.__func__, node.__self__]
    if isinstance(node, types.CellType):
        with contextlib.suppress(ValueError):  # raised by a variable that is not assigned yet
            return [node.cell_contents]
    if isinstance(node, types.FunctionType):
        return [node.__closure__, node.__defaults__, node.__kwdefaults__, *_globals_used(node)]
    if isinstance(node, type) and _in_library(node.__module__):
        return []
    return [*getattr(node, "__dict__", {}).values(), type(node)]


def _globals_used(function: types.FunctionType) -> list[object]:
    if _in_library(function.__globals__.get("__name__", "")):
        return []
    codes = [function.__code__]
    for code in codes:
        codes.extend(inner for inner in code.co_consts if isinstance(inner, types.CodeType))
    names = {name for code in codes for name in code.co_names}
    used = [function.__globals__.get(name) for name in names]
    modules = [m for m in used if isinstance(m, types.ModuleType) and not _in_library(m.__name__)]
    return used + [vars(module).get(name) for module in modules for name in names]


def _in_library(module: object) -> bool:
    return str(module).partition(".")[0] in _LIBRARIES
