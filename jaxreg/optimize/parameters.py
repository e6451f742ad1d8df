"""A user's cost of any pytree, as a function of the leaves that descent may move."""

import sys
from collections.abc import Callable
from typing import cast

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.optimize.problem import Cost
from jaxreg.runtime.arrays import Tree
from jaxreg.runtime.errors import InputError


class Parameters[P]:
    """Floating-point arrays move. So do plain numbers and NumPy's integers, unless in an Equinox module."""

    def __init__(self, params: P) -> None:
        self._leaves, self._structure = jax.tree.flatten(jax.tree.map(_as_float, params, is_leaf=_is_module))
        self._moves = [_is_a(leaf, jnp.floating) for leaf in self._leaves]
        if any(_is_a(leaf, jnp.complexfloating) for leaf in self._leaves):
            raise InputError("params holds complex numbers; give their real and imaginary parts")
        if not sum(leaf.size for leaf in self._only_moving(self._leaves) if leaf is not None):
            raise InputError("params holds no floating-point numbers, so there is nothing to descend on")
        self.start: Tree = jax.tree.unflatten(self._structure, self._only_moving(self._leaves))
        """As optimizers see the parameters: with None in place of the leaves that stay."""

    def _only_moving(self, leaves: list[jax.Array]) -> list[jax.Array | None]:
        return [leaf if moves else None for leaf, moves in zip(leaves, self._moves, strict=True)]

    def whole(self, moving: Tree) -> P:
        moved = iter(jax.tree.leaves(moving))
        pairs = zip(self._leaves, self._moves, strict=True)
        return cast(
            "P",
            jax.tree.unflatten(self._structure, [next(moved) if moves else leaf for leaf, moves in pairs]),
        )

    @property
    def size(self) -> int:
        return sum(leaf.size for leaf in jax.tree.leaves(self.start))

    def from_vectors(self, vectors: np.ndarray) -> P:
        return self.whole(self.unflattened(vectors))

    def unflattened(self, vectors: np.ndarray) -> Tree:
        """From the moving leaves side by side along the last axis, under any leading axes."""
        leaves, structure = jax.tree.flatten(self.start)
        parts = np.split(vectors, np.cumsum([leaf.size for leaf in leaves[:-1]], dtype=int), axis=-1)
        pairs = zip(parts, leaves, strict=True)
        return jax.tree.unflatten(
            structure, [part.reshape((*vectors.shape[:-1], *leaf.shape)) for part, leaf in pairs]
        )

    def cost(self, f: Cost) -> Callable[..., jax.Array]:
        def cost(moving: Tree, *args: Tree) -> jax.Array:
            value = f(self.whole(moving), *args)
            if isinstance(value, tuple | list | dict | None) or np.size(value) != 1:
                got = f"the shape {value.shape}" if hasattr(value, "shape") else f"a {type(value).__name__}"
                raise InputError(f"the cost must return one number, but returned {got}")
            return jnp.asarray(value, None if _is_a(value, jnp.floating) else float).reshape(())

        return cost

    def slope(self, f: Cost, grad: Callable[..., Tree] | None) -> Callable[..., tuple[jax.Array, Tree]]:
        if grad is None:
            return jax.value_and_grad(self.cost(f))

        def slope(moving: Tree, *args: Tree) -> tuple[jax.Array, Tree]:
            (leaves, structure), given = (
                jax.tree.flatten(moving),
                jax.tree.leaves(grad(self.whole(moving), *args)),
            )
            if len(given) == len(self._leaves):
                given = [leaf for leaf, moves in zip(given, self._moves, strict=True) if moves]
            wanted, got = ([np.shape(leaf) for leaf in each] for each in (leaves, given))
            if wanted != got:
                raise InputError(
                    f"grad must return arrays of the shapes of params, {wanted}, but returned {got}"
                )
            gradient = [jnp.asarray(part, leaf.dtype) for part, leaf in zip(given, leaves, strict=True)]
            return self.cost(f)(moving, *args), jax.tree.unflatten(structure, gradient)

        return slope


def _is_module(node: object) -> bool:
    equinox = sys.modules.get("equinox")
    return equinox is not None and isinstance(node, equinox.Module)


def _is_a(leaf: object, kind: type) -> bool:
    return isinstance(leaf, np.ndarray | np.generic | jax.Array) and jnp.issubdtype(leaf.dtype, kind)


def _as_float(leaf: object) -> object:
    """Someone who starts from `(np.array([0, 0]), 0)` means those to move."""
    if type(leaf) in (int, float) or (not isinstance(leaf, jax.Array) and _is_a(leaf, np.integer)):
        return np.asarray(leaf, float)
    # Under the caller's `jit`, the number 0 arrives as a weakly typed integer.
    weak = isinstance(leaf, jax.Array) and _is_a(leaf, np.integer) and jax.typeof(leaf).weak_type
    return jnp.asarray(leaf, float) if weak else leaf
