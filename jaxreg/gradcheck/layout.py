"""A call's arguments, with the parameters among them seen as one float64 vector of named coordinates."""

import functools
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence, Set
from itertools import accumulate, chain, pairwise

import jax
import numpy as np

from jaxreg.gradcheck.precision import is_float
from jaxreg.runtime.arrays import Tree, is_traced
from jaxreg.runtime.errors import InputError, Keyword, listing

# A check holds some fifty float64 copies of the parameters.
MAX_PARAMETERS = 20_000_000

type Argnums = int | Sequence[int]


def real_array(value: object) -> np.ndarray | None:
    """`value` as an array of real numbers, or None if it is anything else."""
    try:
        array = np.asarray(value)
    except (ValueError, TypeError):
        return None
    return array if array.dtype.kind in "biuf" or is_float(array.dtype) else None


def argument_name(function: Callable[..., object], position: int) -> str:
    """What a function calls one of its positional arguments."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return f"args[{position}]"
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    return names[position] if position < len(names) else f"args[{position}]"


class Layout:
    """All the leaves of the arguments. Those at `slots` move, and `start` is the point that was given.

    Integers move too, since whoever starts from `([0, 0], 0)` means them to. They are `optional`, as are
    the statistics in Flax state: if one proves to be no parameter, `without` gives a layout that holds it.
    """

    def __init__(
        self,
        f: Callable[..., object],
        args: tuple[object, ...],
        argnums: Argnums,
        names: object = None,
        held: frozenset[int] = frozenset(),
    ) -> None:
        self._f, self._given, self._held = f, (args, argnums, names), held
        self.several = isinstance(argnums, Sequence)
        self.argnums = _positions(argnums, len(args))
        models = _model_types()
        located, self.structure = jax.tree.flatten_with_path(_lists_to_arrays(args, models))
        self.paths, self.leaves = [path for path, _ in located], [leaf for _, leaf in located]
        if any(map(is_traced, self.leaves)):
            raise InputError("a check needs concrete arrays, not ones that jit, vmap or grad is tracing")
        self.owners = list(_owners(jax.tree.unflatten(self.structure, self.leaves), models))
        self.chosen = [i for n in self.argnums for i, path in enumerate(self.paths) if path[0].idx == n]

        arrays = {i: array for i in self.chosen if i not in held and (array := self._numbers(i)) is not None}
        self.slots, self.shapes = list(arrays), [array.shape for array in arrays.values()]
        self.optional = {i for i, a in arrays.items() if not is_float(a.dtype) or _is_state(self.owners[i])}
        self.offsets = list(accumulate((array.size for array in arrays.values()), initial=0))
        self.size = self.offsets[-1]
        if self.chosen and not self.slots:
            raise InputError(f"{listing([self.path(self.chosen[0])])} must hold real numbers to be checked")
        if not 0 < self.size <= MAX_PARAMETERS:
            raise InputError(
                f"params holds {self.size:,} numbers; a check takes 1 to {MAX_PARAMETERS:,}"
                + (", so check a smaller model with the same code" if self.size else "")
            )
        self.start = np.concatenate([array.ravel().astype(np.float64) for array in arrays.values()])
        self._names = None if names is None else list(chain(*map(np.ravel, jax.tree.leaves(names))))
        if self._names is not None and len(self._names) != self.size:
            raise InputError(f"names has {len(self._names)} entries for {self.size} parameters")
        if not (finite := np.isfinite(self.start)).all():
            first = int(np.argmin(finite))
            raise InputError(f"{listing([self.name(first)])} is {self.start[first]}; params must be finite")

    def without(self, leaves: Set[int]) -> "Layout":
        return Layout(self._f, *self._given, self._held | frozenset(leaves))

    def _numbers(self, index: int) -> np.ndarray | None:
        """The leaf as an array, unless it is static."""
        leaf = self.leaves[index]
        if (array := real_array(leaf)) is None:
            if isinstance(leaf, complex | np.ndarray | jax.Array) and np.iscomplexobj(leaf):
                raise InputError(f"{listing([self.path(index)])} must hold real numbers, not complex ones")
            return None
        if self.owners[index] is not None:
            return array if hasattr(leaf, "dtype") and is_float(array.dtype) else None
        return None if array.dtype == bool else array

    def root(self, position: int) -> str:
        """The name of an argument."""
        return "params" if self.argnums == (position,) == (0,) else argument_name(self._f, position)

    def path(self, index: int) -> str:
        """The expression that reaches a leaf."""
        return self.root(self.paths[index][0].idx) + jax.tree_util.keystr(self.paths[index][1:])

    @functools.cached_property
    def leaf_of(self) -> np.ndarray:
        """For each coordinate, which of the moving leaves it is in."""
        return np.repeat(np.arange(len(self.slots), dtype=np.int32), np.diff(self.offsets))

    @functools.cached_property
    def leaf_names(self) -> list[str]:
        return [self.path(index) for index in self.slots]

    def first_of_each_leaf(self, coordinates: np.ndarray) -> np.ndarray:
        """The positions of those coordinates that are the first to lie in their leaf."""
        _, positions = np.unique(self.leaf_of[coordinates], return_index=True)
        return np.sort(positions)

    def name(self, coordinate: int) -> str:
        """The user's name for a coordinate, or else the expression that indexes it."""
        if self._names is not None:
            return str(self._names[coordinate])
        leaf = self.leaf_of[coordinate]
        index = np.unravel_index(coordinate - self.offsets[leaf], self.shapes[leaf])
        return self.leaf_names[leaf] + (f"[{', '.join(map(str, index))}]" if index else "")

    def split(self, vector: np.ndarray) -> list[np.ndarray]:
        """The moving leaves, as views of a vector."""
        spans = zip(pairwise(self.offsets), self.shapes, strict=True)
        return [vector[first:end].reshape(shape) if shape else vector[first] for (first, end), shape in spans]

    def parameters(self, moving: Sequence[object]) -> Tree:
        """The parameters as `jax.grad` lays out their gradient, with None for the leaves that stay."""
        placed = dict(zip(self.slots, moving, strict=True))
        args = jax.tree.unflatten(self.structure, map(placed.get, range(len(self.leaves))))
        return tuple(args[n] for n in self.argnums) if self.several else args[self.argnums[0]]

    def notes(self) -> Iterator[str]:
        unmoved = sorted(set(self.chosen).difference(self.slots))
        if shown := [i for i in unmoved if self.owners[i] is None or i in self._held]:
            yield f"passed over, as not differentiable: {listing(map(self.path, shown))}"


def _positions(argnums: Argnums, count: int) -> tuple[int, ...]:
    chosen = tuple(argnums) if isinstance(argnums, Sequence) else (argnums,)
    valid = [int(n) % count for n in chosen if isinstance(n, int | np.integer) and -count <= n < count]
    if not 0 < len(set(valid)) == len(chosen):
        raise InputError(
            Keyword("argnums"),
            f" must be distinct positions among the {count} arguments given, not {argnums!r:.40}",
        )
    return tuple(valid)


def _model_types() -> tuple[type, ...]:
    """Containers in which only floating-point arrays are parameters, from the libraries that are in use."""
    known = (getattr(sys.modules.get("equinox"), "Module", None), _nnx("Variable"))
    return tuple(kind for kind in known if kind is not None)


def _nnx(name: str) -> type | None:
    return getattr(sys.modules.get("flax.nnx"), name, None)


def _is_state(owner: object) -> bool:
    variable, param = _nnx("Variable"), _nnx("Param")
    return bool(variable and param and isinstance(owner, variable) and not isinstance(owner, param))


def _owners(tree: Tree, models: tuple[type, ...]) -> Iterator[object]:
    """For each leaf, the model that it is part of, or None."""
    for node in jax.tree.leaves(tree, is_leaf=lambda node: isinstance(node, models)):
        yield from [node] * len(jax.tree.leaves(node)) if isinstance(node, models) else [None]


def _lists_to_arrays(tree: Tree, models: tuple[type, ...]) -> Tree:
    """The tree with each rectangular list of numbers made one array, as whoever wrote `[0, 0, 0]` meant."""

    def holds_numbers(node: object) -> bool:
        return isinstance(node, list) and all(np.isscalar(item) or holds_numbers(item) for item in node)

    def is_table(node: object) -> bool:
        return holds_numbers(node) and node != [] and real_array(node) is not None

    def is_whole(node: object) -> bool:
        return isinstance(node, models) or is_table(node)

    return jax.tree.map(lambda node: np.array(node) if is_table(node) else node, tree, is_leaf=is_whole)
