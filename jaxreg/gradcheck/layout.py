"""A pytree of parameters seen as one float64 vector, with a name for each coordinate."""

import math
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

import jax
import numpy as np

from jaxreg.runtime.errors import InputError, listing

# Measuring every coordinate's scale takes time that grows as the square of their count.
MAX_PARAMETERS = 10_000


class ShapeMismatch(Exception):
    """A gradient is not laid out like the parameters. It becomes a report, and never reaches the caller."""


def real_array(value: object) -> np.ndarray | None:
    """`value` as an array of real numbers, or None if it is anything else."""
    try:
        array = np.asarray(value)
    except (ValueError, TypeError):
        return None
    return array if array.dtype.kind in "biuf" or array.dtype == jax.numpy.bfloat16 else None


def lists_to_arrays(tree: object) -> object:
    """The tree with each rectangular list of numbers made one array, as whoever wrote `[0, 0, 0]` meant."""

    def holds_numbers(node: object) -> bool:
        return isinstance(node, list) and all(np.isscalar(item) or holds_numbers(item) for item in node)

    def is_table(node: object) -> bool:
        return holds_numbers(node) and real_array(node) is not None

    return jax.tree.map(lambda node: np.array(node) if is_table(node) else node, tree, is_leaf=is_table)


class Layout:
    """Converts between the user's parameters and a flat vector. `start` is the point that was given."""

    def __init__(self, params: object, names: object = None) -> None:
        located, self._structure = jax.tree.flatten_with_path(lists_to_arrays(params))
        self._paths = ["params" + jax.tree_util.keystr(path) for path, _ in located]
        leaves = []
        for path, (_, leaf) in zip(self._paths, located, strict=True):
            if (array := real_array(leaf)) is None:
                raise InputError(f"{listing([path])} must hold real numbers; pass anything else in args")
            leaves.append(array)
        self._shapes = [leaf.shape for leaf in leaves]
        self._offsets = np.cumsum([0, *(leaf.size for leaf in leaves)])
        self.size = int(self._offsets[-1])
        if not 0 < self.size <= MAX_PARAMETERS:
            raise InputError(
                f"params holds {self.size:,} numbers; check_gradient takes 1 to {MAX_PARAMETERS:,}"
                + (", so check a smaller model with the same code" if self.size else "")
            )
        self.start = np.concatenate([leaf.ravel().astype(np.float64) for leaf in leaves])
        self._names = None if names is None else list(chain(*map(np.ravel, jax.tree.leaves(names))))
        if self._names is not None and len(self._names) != self.size:
            raise InputError(f"names has {len(self._names)} entries for {self.size} parameters")
        if (unusable := np.flatnonzero(~np.isfinite(self.start))).size:
            first = int(unusable[0])
            raise InputError(f"{listing([self.name(first)])} is {self.start[first]}; params must be finite")

    def name(self, coordinate: int) -> str:
        """The user's name for a coordinate, or else the expression that indexes it."""
        if self._names is not None:
            return str(self._names[coordinate])
        leaf = int(np.searchsorted(self._offsets, coordinate, side="right")) - 1
        index = np.unravel_index(coordinate - self._offsets[leaf], self._shapes[leaf])
        return self._paths[leaf] + (f"[{', '.join(map(str, index))}]" if index else "")

    def unflatten(self, vector: np.ndarray | jax.Array) -> object:
        """Parameters in the user's structure, as views of a NumPy or JAX vector."""
        spans = zip(self._offsets, self._shapes, strict=False)
        leaves = [vector[i : i + math.prod(s)].reshape(s) if s else vector[i] for i, s in spans]
        return jax.tree.unflatten(self._structure, leaves)

    def leaves_of(self, gradient: object) -> list[np.ndarray]:
        """A gradient's arrays in the parameters' order. Lists, tuples and arrays stand in for each other."""
        template = self.unflatten(self.start)
        try:
            return list(_matching_leaves(template, gradient, "params"))
        except ShapeMismatch as mismatch:
            if isinstance(gradient, tuple | list) and _fits(template, gradient[::-1]):
                raise ShapeMismatch(f"{mismatch} (returned in reverse order?)") from None
            raise


def _fits(template: object, value: object) -> bool:
    try:
        return bool(list(_matching_leaves(template, value, "")))
    except ShapeMismatch:
        return False


def _matching_leaves(template: object, value: object, path: str) -> Iterator[np.ndarray]:
    if isinstance(template, np.ndarray | np.generic):
        array = real_array(value)
        if array is not None and (array.shape == template.shape or (array.ndim, template.size) == (0, 1)):
            yield array
            return
    elif isinstance(template, tuple | list):
        dimensions = getattr(value, "ndim", 0)
        is_sequence = isinstance(value, tuple | list) or dimensions > 0
        if is_sequence and isinstance(value, Iterable) and len(list(value)) == len(template):
            for i, (child, part) in enumerate(zip(template, value, strict=True)):
                yield from _matching_leaves(child, part, f"{path}[{i}]")
            return
    elif template is None:
        return
    elif type(value) is type(template) or isinstance(value, Mapping):
        children, parts = _children(template), _children(value)
        if children.keys() == parts.keys():
            for key, child in children.items():
                yield from _matching_leaves(child, parts[key], path + key)
            return
    raise ShapeMismatch(f"{path} is {_describe(template)}, but its gradient is {_describe(value)}")


def _children(node: object) -> dict[str, object]:
    located, _ = jax.tree.flatten_with_path(node, is_leaf=lambda other: other is not node)
    return {jax.tree_util.keystr(path): child for path, child in located}


def _describe(value: object) -> str:
    if isinstance(value, Mapping):
        return f"a mapping of {listing(map(str, value))}"
    if isinstance(value, tuple | list):
        return f"a sequence of {len(value)}"
    if (array := real_array(value)) is None:
        return "None" if value is None else f"a {type(value).__name__} that does not hold real numbers"
    return f"an array of shape {array.shape}" if array.ndim else "a scalar"
