"""The shape of a pytree of parameters, as plain data: which entries of a vector go where."""

__lazy_modules__ = ["jax"]

import math
from collections.abc import Callable

import jax
import numpy as np

from jaxreg.results.archive import Record
from jaxreg.runtime.arrays import Tree


def outline_of(tree: Callable[[np.ndarray], Tree], size: int) -> dict[str, object]:
    """Any container but a dict, list or tuple is code, so it becomes a dict of its leaves by path."""
    places = np.arange(size)

    def of(node: Tree) -> dict[str, object]:
        if isinstance(node, np.ndarray) and node.size and np.may_share_memory(node, places):
            return {"kind": "moving", "first": int(node.flat[0]), "shape": node.shape}
        if isinstance(node, jax.Array) and jax.dtypes.issubdtype(node.dtype, jax.dtypes.prng_key):
            node = jax.random.key_data(node)
        if isinstance(node, np.ndarray | np.generic | jax.Array):
            return {"kind": "array", "values": np.asarray(node)}
        if type(node) in (list, tuple) and isinstance(node, list | tuple):
            return {"kind": type(node).__name__, "parts": list(map(of, node))}
        if not (type(node) is dict and all(isinstance(key, str | int) for key in node)):
            leaves = jax.tree.leaves_with_path(node)
            if node is None or (leaves and not leaves[0][0]):
                return {"kind": "value", "value": node if isinstance(node, bool | int | str) else None}
            node = {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in leaves}
        return {"kind": "dict", "keys": list(node), "parts": list(map(of, node.values()))}

    return of(tree(places))


def tree_from(stored: Record) -> Callable[[np.ndarray], Tree]:
    """From vectors, under any leading axes, to the pytree."""
    kind = stored.text("kind")
    if kind == "moving":
        first, shape = stored.plain("first", int), [length.as_a(int) for length in stored["shape"].each()]
        return lambda vectors: vectors[..., first : first + math.prod(shape)].reshape(
            (*vectors.shape[:-1], *shape)
        )
    if kind in ("array", "value"):
        fixed = stored.array("values") if kind == "array" else stored["value"].stored
        return lambda _: fixed
    parts = list(map(tree_from, stored["parts"].each()))
    if kind == "dict":
        keys = stored.plain("keys", list)
        return lambda vectors: {key: part(vectors) for key, part in zip(keys, parts, strict=True)}
    container = {"list": list, "tuple": tuple}[kind]
    return lambda vectors: container(part(vectors) for part in parts)
