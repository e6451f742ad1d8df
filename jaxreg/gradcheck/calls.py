"""Calling a user's function: in float64 if it will run so, on copies, and watching what it does to them."""

import contextlib
import copy
import itertools
import re
import traceback
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.gradcheck.layout import Layout, argument_name, real_array
from jaxreg.gradcheck.precision import DOUBLE, is_float, rounding_unit
from jaxreg.runtime.errors import InputError, printable
from jaxreg.runtime.placement import precision
from jaxreg.runtime.stand_ins import with_own_arrays

_MATH_DOMAIN = re.compile(r"math domain error|expected a (positive|nonnegative) input|expected a number")
# Comparing the data can cost more than a call. Later changes are still found, once, at the end.
_WATCHED_CALLS = 10
_LIBRARIES = tuple(str(Path(file).parent) for file in (jax.__file__, np.__file__, __file__))

type Failures = dict[int, Exception]
"""What was raised, by row."""


def summary(error: Exception) -> str:
    """An exception's type and first line."""
    first_line = str(error).strip().partition("\n")[0]
    return printable(f"{type(error).__name__}: {first_line}".removesuffix(": "), 160)


def located_summary(error: Exception) -> str:
    """The summary, and the last line of the user's code that the exception passed through."""
    frames = [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(_LIBRARIES)]
    place = "".join(f" ({printable(Path(f.filename).name)}, line {f.lineno})" for f in frames[-1:])
    return summary(error) + place


def describe_failures(label: str, failures: Failures, points: int, where: str) -> str | None:
    if not failures:
        return None
    error = located_summary(next(iter(failures.values())))
    return f"{label} raises at {len(failures)} of {points} points where {where} is finite: {error}"


def is_domain_error(error: Exception) -> bool:
    """Whether the math module has raised where NumPy would return NaN or infinity."""
    return isinstance(error, ArithmeticError) or bool(_MATH_DOMAIN.match(str(error)))


class _Manner(NamedTuple):
    wide: bool  # in float64, rather than in the types that were given
    float_integers: bool  # integer data may overflow, but may also be indices or keys
    as_jax: bool  # NumPy code assigns into its arrays, and JAX code uses `.at`


_MANNERS = [
    *itertools.starmap(_Manner, itertools.product([True], [True, False], [False, True])),
    *itertools.starmap(_Manner, itertools.product([False], [False], [False, True])),
]


class UserFunction:
    """A function of the layout's vector. `settle` finds the manner of calling it, and must come first."""

    def __init__(self, label: str, function: Callable[..., object], layout: Layout, host_x64: bool) -> None:
        self.label, self.original, self.layout, self._host_x64 = label, function, layout, host_x64
        self.rounding = DOUBLE
        """Of the parameters that it is given."""

    def settle(self, vector: np.ndarray) -> object:
        """The result at `vector`, or the exception if that only says that the point is outside the domain."""
        failures = []
        for manner in _MANNERS:
            self._prepare(manner)
            try:
                result = self(vector)
            except Exception as error:
                failures.append(error)
                continue
            if not self._altered_jax:
                return result
        if failures and not is_domain_error(failures[0]):
            raise InputError(f"{self.label}(params, *args) raised {summary(failures[0])}") from failures[0]
        self._prepare(_MANNERS[0])
        return failures[0]

    def _prepare(self, manner: _Manner) -> None:
        layout, self._manner = self.layout, manner
        self._function = with_own_arrays(self.original)
        self._changed: dict[jax.tree_util.KeyPath, None] = {}
        self._calls, self._altered_jax = 0, False
        moving, chosen = set(layout.slots), set(layout.chosen)
        self._jax = [manner.as_jax or owner is not None for owner in layout.owners]
        data = {}
        with self.scope():
            for i, leaf in enumerate(layout.leaves):
                if i not in moving:
                    integers = manner.float_integers and i not in chosen and layout.owners[i] is None
                    data[i] = self._placed(i, _widened(leaf, integers) if manner.wide else leaf)
        copies = [_copied(data.get(i)) for i in range(len(layout.leaves))]
        self._data = {i: leaf for i, leaf in data.items() if copies[i] is not leaf}
        """The originals of the copies that are lent to the function."""
        self._lent = list(map(with_own_arrays, copies))
        self._types = [np.dtype(float) if manner.wide else self._own_type(i) for i in layout.slots]
        self.rounding = max(map(rounding_unit, self._types))

    def _own_type(self, index: int) -> np.dtype:
        dtype = getattr(self.layout.leaves[index], "dtype", None)
        with self.scope():
            return jax.dtypes.canonicalize_dtype(dtype if dtype is not None and is_float(dtype) else float)

    def _placed(self, index: int, leaf: object) -> object:
        return jnp.array(leaf) if self._jax[index] and _is_numeric(leaf) else leaf

    def scope(self) -> contextlib.AbstractContextManager[None]:
        """The JAX settings under which the function runs."""
        return contextlib.nullcontext() if self._manner.wide or self._host_x64 else precision(np.float32)

    def moving_leaves(self, vector: np.ndarray) -> list[np.ndarray]:
        """A vector as the parameters' arrays, in the types that the function takes."""
        leaves = self.layout.split(vector)
        return (
            leaves if self._manner.wide else [a.astype(t) for a, t in zip(leaves, self._types, strict=True)]
        )

    def unwatched(self, moving: Sequence[object]) -> object:
        """The result for these very leaves, which may be tracers."""
        result = self._function(*self._arguments(moving))
        if self._changed:
            self._inspect_data()
        return result

    def _arguments(self, moving: Sequence[object]) -> tuple[object, ...]:
        leaves = self._lent.copy()
        for index, leaf in zip(self.layout.slots, moving, strict=True):
            leaves[index] = leaf
        return jax.tree.unflatten(self.layout.structure, leaves)

    def __call__(self, vector: np.ndarray) -> object:
        slots, kept = self.layout.slots, self.moving_leaves(vector)
        self._calls += 1
        with self.scope():
            lent = [jnp.array(a) if self._jax[i] else a.copy() for i, a in zip(slots, kept, strict=True)]
            args = self._arguments(lent)
            before = jax.tree.leaves(args)
            try:
                return self._function(*args)
            finally:
                for index, old, new in zip(slots, kept, lent, strict=True):
                    if type(new) is np.ndarray and not _same(old, new):
                        self._record(index)
                self._inspect_containers(before, args)
                if self._calls <= _WATCHED_CALLS or self._changed:
                    self._inspect_data()

    def _record(self, index: int) -> None:
        if isinstance(self.layout.leaves[index], jax.Array):
            self._altered_jax = True  # on the array that was given, `x -= 1` would have made a new one
        else:
            self._changed[self.layout.paths[index]] = None

    def _inspect_data(self) -> None:
        for index, leaf in self._data.items():
            if not _same(leaf, self._lent[index]):
                self._record(index)
                self._lent[index] = with_own_arrays(_copied(leaf))

    def _inspect_containers(self, before: list[object], args: tuple[object, ...]) -> None:
        """Finds entries that were replaced, removed or added, as by `params["w"] = ...`."""
        if list(map(id, before)) != list(map(id, jax.tree.leaves(args))):
            after = dict(jax.tree.leaves_with_path(args))
            for path, old, owner in zip(self.layout.paths, before, self.layout.owners, strict=False):
                new = after.pop(path, None)
                # A model's running statistics and random counters are there to be updated.
                if owner is None and not _same(old, new):
                    self._changed[path] = None
            self._changed |= {path: None for path in after if path[0] not in self._model_arguments()}

    def _model_arguments(self) -> set[object]:
        owned = zip(self.layout.paths, self.layout.owners, strict=True)
        return {path[0] for path, owner in owned if owner is not None}

    def changes(self) -> Iterator[str]:
        """A sentence for each argument that the function has changed."""
        self._inspect_data()
        for path in self._changed:
            name = argument_name(self.original, path[0].idx) + jax.tree_util.keystr(path[1:])
            yield f"{self.label} changes its argument {printable(name)} in place"

    def notes(self) -> Iterator[str]:
        if not self._manner.wide:
            yield f"{self.label} does not run in float64, so it was run in its arguments' own precision"


def _is_numeric(leaf: object) -> bool:
    return isinstance(leaf, np.ndarray | np.floating) and real_array(leaf) is not None


def _is_frame(leaf: object) -> bool:
    return hasattr(leaf, "iloc")  # pandas, whose labels the function may use


def _widened(leaf: object, integers: bool) -> object:
    """Data in float64, and on the host."""
    is_array = isinstance(leaf, np.ndarray | np.floating | jax.Array)
    if not (is_array or _is_frame(leaf)) or (array := real_array(leaf)) is None:
        return leaf
    widens = is_float(array.dtype) or (integers and array.dtype.kind in "iu")
    if not is_array:
        return leaf.astype(np.float64) if widens and hasattr(leaf, "astype") else leaf
    array = leaf if isinstance(leaf, np.ndarray) else array  # a mask must stay
    return array.astype(np.float64, copy=False)[()] if widens else array


def _held_arrays(leaf: object) -> dict[str, np.ndarray]:
    """The attributes that are arrays, in an object that JAX does not look into."""
    attributes = {} if callable(leaf) else getattr(leaf, "__dict__", {})
    return {name: value for name, value in attributes.items() if isinstance(value, np.ndarray)}


def _copied(leaf: object) -> object:
    if isinstance(leaf, np.ndarray):
        return copy.copy(leaf)
    if _is_frame(leaf):
        return copy.deepcopy(leaf)
    if (arrays := _held_arrays(leaf)) and not isinstance(leaf, ModuleType):
        leaf = copy.copy(leaf)
        vars(leaf).update({name: array.copy() for name, array in arrays.items()})
    return leaf


def _same(old: object, new: object) -> bool:
    if old is new:
        return True
    if isinstance(old, np.ndarray) and isinstance(new, np.ndarray):
        return old.shape == new.shape and old.tobytes() == new.tobytes()
    if _is_frame(old) and hasattr(old, "equals"):
        return bool(old.equals(new))
    if (first := real_array(old)) is not None and (second := real_array(new)) is not None:
        return _same(first, second)
    arrays = _held_arrays(new)
    return type(old) is type(new) and all(_same(a, arrays.get(name)) for name, a in _held_arrays(old).items())
