"""Copies of users' functions that read views of their arrays, so that tracing them leaves the host alone."""

import copy
import functools
from collections.abc import Iterator
from contextlib import suppress
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import cast

import jax
import numpy as np

from jaxreg.runtime.arrays import is_traced

_DEEPEST, _MOST_ITEMS = 12, 1000


def with_own_arrays[Value](value: Value) -> Value:
    """A user's function or data, with stand-ins for the arrays that it reads. The original is not touched.

    JAX holds a NumPy array in the precision that it first traced it in, for as long as any program uses it,
    so float64 here and float32 in the host would round or crash each other. A view counts as another array.
    """
    seen: dict[int, tuple[object, object]] = {}

    def own[Part](value: Part, depth: int) -> Part:
        if depth > _DEEPEST or isinstance(value, float | int | str | type | ModuleType | None):
            return value
        if id(value) not in seen:
            seen[id(value)] = value, value  # ends cycles, and keeps the id from being reused
            seen[id(value)] = value, rebuilt(value, depth + 1)
        return cast("Part", seen[id(value)][1])

    def changes[Key, Part](parts: dict[Key, Part], depth: int) -> dict[Key, Part]:
        items = list(parts.items()) if len(parts) <= _MOST_ITEMS else []
        return {key: new for key, old in items if (new := own(old, depth)) is not old}

    def rebuilt(value: object, depth: int) -> object:
        match value:
            case np.ndarray():
                return value.view()
            case jax.Array():  # the host's mesh would become part of our program
                meshed = not is_traced(value) and isinstance(value.sharding, jax.NamedSharding)
                if meshed and value.is_fully_addressable:
                    return _off_mesh(value)
            case dict() if type(value) is dict:
                return value | new if (new := changes(value, depth)) else value
            case tuple() | list():
                if len(value) <= _MOST_ITEMS and (changed := changes(dict(enumerate(value)), depth)):
                    items = [changed.get(index, item) for index, item in enumerate(value)]
                    return getattr(value, "_make", type(value))(items)
            case FunctionType():
                cells = dict(enumerate(value.__closure__ or ()))
                # Our own and JAX's modules hold no arrays of the user's.
                theirs = str(value.__globals__.get("__name__")).partition(".")[0] not in ("jax", "jaxreg")
                names = value.__globals__.keys() & _names(value.__code__) if theirs else ()
                new_globals = changes({name: value.__globals__[name] for name in names}, depth)
                new_cells = changes(cells, depth - 1)
                defaults, keywords = own(value.__defaults__, depth), own(value.__kwdefaults__, depth)
                if (
                    new_globals
                    or new_cells
                    or defaults is not value.__defaults__
                    or keywords is not value.__kwdefaults__
                ):
                    scope = value.__globals__ | new_globals if new_globals else value.__globals__
                    closure = tuple((cells | new_cells).values())
                    twin = FunctionType(value.__code__, scope, value.__name__, defaults, closure)
                    twin.__kwdefaults__, twin.__dict__ = keywords, vars(value).copy()
                    return twin
            case CellType():
                with suppress(ValueError):  # an empty cell
                    if (contents := own(value.cell_contents, depth - 1)) is not value.cell_contents:
                        return CellType(contents)
            case MethodType():
                if (owned := own(parts := (value.__func__, value.__self__), depth - 1)) is not parts:
                    return MethodType(*owned)
            case functools.partial():
                if (call := own(bound := (value.func, value.args, value.keywords), depth - 1)) is not bound:
                    return type(value)(call[0], *call[1], **call[2])
            case jax.stages.Wrapped() if hasattr(value, "__wrapped__"):  # `jit` would keep our trace of it
                if (inner := own(value.__wrapped__, depth)) is not value.__wrapped__:
                    return inner
            case _:
                if attributes := changes(dict(getattr(value, "__dict__", {})), depth):
                    with suppress(TypeError, copy.Error):
                        if (copied := copy.copy(value)) is not value:
                            vars(copied).update(attributes)
                            return copied
        return value

    return own(value, 0)


def _off_mesh(array: jax.Array) -> jax.Array:
    """By way of the host: moved straight to one device, an array keeps the mesh in its type."""
    if jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key):
        return jax.random.wrap_key_data(
            _off_mesh(jax.random.key_data(array)), impl=jax.random.key_impl(array)
        )
    return jax.device_put(np.asarray(array))


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
