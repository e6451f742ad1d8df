"""Reading a gradient, in whatever containers it was returned, as one array for each moving leaf."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import jax
import numpy as np

from jaxreg.gradcheck.layout import Layout, real_array
from jaxreg.runtime.errors import listing


class ShapeMismatch(Exception):
    """A gradient is not laid out like the parameters. It becomes a report, and never reaches the caller."""


class NotParameters(Exception):
    """The gradient leaves out these optional leaves, so the check starts again without them."""

    def __init__(self, leaves: frozenset[int]) -> None:
        self.leaves = leaves


@dataclass(frozen=True)
class _Wanted:
    index: int
    shape: tuple[int, ...]
    optional: bool


type _Found = Iterator[tuple[int, np.ndarray | None]]


class GradientReader:
    """Lists, tuples and arrays stand in for each other, as do mappings and objects with the same keys."""

    def __init__(self, layout: Layout, has_aux: bool) -> None:
        self._layout, self._has_aux = layout, has_aux
        shapes = zip(layout.slots, layout.shapes, strict=True)
        self._template = layout.parameters([_Wanted(i, shape, i in layout.optional) for i, shape in shapes])
        self.reversed = False
        """Whether the gradients of several arguments came last first, as their shapes prove."""

    def __call__(self, result: object) -> list[np.ndarray]:
        is_pair = self._has_aux and isinstance(result, tuple | list) and len(result) == 2
        candidates = [result[0], result] if is_pair and isinstance(result, tuple | list) else [result]
        mismatches = []
        for gradient in candidates:
            try:
                return self._arrays(gradient)
            except ShapeMismatch as mismatch:
                mismatches.append(str(mismatch))
        for gradient in candidates:
            if isinstance(gradient, tuple | list):
                try:
                    arrays = self._arrays(gradient[::-1])
                except ShapeMismatch:
                    continue
                if not self._layout.several:
                    raise ShapeMismatch(f"{mismatches[0]} (swapped: returned in reverse order?)")
                self.reversed = True
                return arrays
        raise ShapeMismatch(mismatches[0])

    def _arrays(self, gradient: object) -> list[np.ndarray]:
        found = dict(self._match(self._template, gradient, ()))
        if omitted := [index for index, array in found.items() if array is None]:
            if len(omitted) == len(found):
                raise self._mismatch(self._template, gradient, ())
            if state := frozenset(i for i in omitted if isinstance(self._layout.leaves[i], jax.Array)):
                raise NotParameters(state)
        # A plain integer may be a counter, or the start `b = 0`. A derivative of zero tells them apart.
        places = zip(self._layout.slots, self._layout.shapes, strict=True)
        return [np.zeros(shape) if (array := found[index]) is None else array for index, shape in places]

    def _match(self, template: object, value: object, path: jax.tree_util.KeyPath) -> _Found:
        if isinstance(template, _Wanted):
            array = real_array(value)
            if array is not None and template.shape in (
                array.shape,
                array.shape or (1,) * len(template.shape),
            ):
                yield template.index, array
                return
        if value is None or getattr(value, "dtype", None) == jax.dtypes.float0 or template is None:
            wanted = jax.tree.leaves(template)
            if all(leaf.optional for leaf in wanted):
                yield from ((leaf.index, None) for leaf in wanted)
                return
        elif isinstance(template, tuple | list) and not isinstance(value, Mapping):
            is_sequence = isinstance(value, tuple | list) or getattr(value, "ndim", 0) > 0
            if is_sequence and isinstance(value, Iterable) and len(list(value)) == len(template):
                for i, (child, part) in enumerate(zip(template, value, strict=True)):
                    yield from self._match(child, part, (*path, jax.tree_util.SequenceKey(i)))
                return
        elif not isinstance(template, _Wanted) and (
            type(value) is type(template) or isinstance(value, Mapping)
        ):
            children, parts = _children(template), _children(value)
            if parts.keys() <= children.keys():
                for name, (key, child) in children.items():
                    yield from self._match(child, parts[name][1] if name in parts else None, (*path, *key))
                return
        elif not jax.tree.leaves(template):
            return
        raise self._mismatch(template, value, path)

    def _mismatch(self, template: object, value: object, path: jax.tree_util.KeyPath) -> ShapeMismatch:
        roots = [self._layout.root(position) for position in self._layout.argnums]
        if not self._layout.several:
            name = roots[0] + jax.tree_util.keystr(path)
        else:
            name = roots[path[0].idx] + jax.tree_util.keystr(path[1:]) if path else f"({', '.join(roots)})"
        several = not path and isinstance(template, _Wanted) and isinstance(value, tuple)
        hint = " (to check several arguments, pass argnums)" if several else ""
        return ShapeMismatch(f"{name} is {_describe(template)}, but its gradient is {_describe(value)}{hint}")


def _children(node: object) -> dict[str, tuple[jax.tree_util.KeyPath, object]]:
    located, _ = jax.tree.flatten_with_path(node, is_leaf=lambda other: other is not node)
    return {jax.tree_util.keystr(key, simple=True): (key, child) for key, child in located}


def _describe(value: object) -> str:
    if isinstance(value, Mapping):
        return f"a mapping of {listing(map(str, value))}"
    if isinstance(value, tuple | list):
        return f"a sequence of {len(value)}"
    if (array := value if isinstance(value, _Wanted) else real_array(value)) is None:
        kind = f"of type {getattr(value, 'dtype', type(value).__name__)}"
        return "missing" if value is None else kind
    return f"an array of shape {array.shape}" if array.shape else "a scalar"
