"""The passes of `host_rows`, for rows that stay on JAX devices. Only small matrices come back."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.design.basis import Basis
from jaxreg.design.gram import gram_parts, whole_gram
from jaxreg.design.host_rows import block_extremes
from jaxreg.design.terms import Form
from jaxreg.runtime import arrays
from jaxreg.runtime.placement import Placement
from jaxreg.runtime.programs import compiled

_BLOCK_VALUES = 1 << 26
_SPLIT = 128  # partial products for each block: one long, thin product would leave most of a GPU idle


_STREAMED_VALUES, _PIECE_VALUES = 1 << 23, 1 << 18
_FOLD = 16

type Rows = tuple[Array, Array, Array | None]
type Ends = tuple[np.ndarray, np.ndarray]


def spread(
    X: arrays.Array,
    y: arrays.Array,
    weights: arrays.Array | None,
    offset: arrays.Array | None,
    where: Placement,
    length: int = 0,
) -> tuple[Array, Array, Array | None, Array | None]:
    """Splits rows evenly over the devices. Those added for that, or to reach `length`, have no weight."""
    parts = [X, y, weights, offset]
    if extra := max(length - len(y), -len(y) % len(where.devices)):
        xp = X.__array_namespace__()
        parts = [
            None if part is None else xp.pad(part, ((0, extra), (0, 0))[: part.ndim], mode="edge")
            for part in (X, y, None, offset)
        ]
        parts[2] = xp.pad(xp.ones(len(y)) if weights is None else weights, (0, extra))
    return cast("tuple[Array, Array, Array | None, Array | None]", where.put(tuple(parts), axis=0))


class DeviceRows(NamedTuple):
    """Rows that are `spread` over the devices, or few enough to be sent from the host in each pass."""

    X: arrays.Array
    y: arrays.Array
    weights: arrays.Array | None
    where: Placement

    @classmethod
    def place(
        cls, X: arrays.Array, y: arrays.Array, weights: arrays.Array | None, placement: Placement
    ) -> "DeviceRows":
        if isinstance(X, np.ndarray) and X.size <= _STREAMED_VALUES:
            return cls(X, y, weights, placement)
        return cls(*spread(X, y, weights, None, placement)[:3], placement)

    def _pieces(self, width: int) -> Iterator[Rows]:
        """Host rows go in pieces of fixed shape, so that the blocks and folds of a file share their code."""
        if not isinstance(self.X, np.ndarray):
            yield cast("Rows", self[:3])
            return
        length = max(_PIECE_VALUES // width, 2 * width)
        length //= 8 if 8 * len(self.y) <= length else 1  # or a small table would be nearly all filling
        length += -length % len(self.where.devices)
        weights = np.ones(len(self.y)) if self.weights is None else self.weights
        for start in range(0, len(self.y), length):
            X, y, shares = (part[start : start + length] for part in (self.X, self.y, weights))
            yield spread(X, y, shares, None, self.where, length)[:3]

    def extremes(self, basis: Basis | None = None, powers: bool = False) -> np.ndarray:
        kind, ends = (basis.form, basis[:2]) if basis else (None, None)
        pieces = self._pieces(basis.width if basis else self.X.shape[1])
        return _widest([_extremes(kind, powers, X, ends) for X, *_ in pieces])

    def gram(
        self, basis: Basis, origin: np.ndarray, trend: np.ndarray | None, whitening: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        shards, first_look = len(self.where.devices), basis.degree == 1 and whitening is None
        middle, edges = np.zeros((basis.width,) * 2), np.zeros((2, basis.width + 2))
        seen: list[arrays.Array] = []
        for rows in self._pieces(basis.width):
            # XLA is free to copy all the rows for `_first_look`, so there must be room for that.
            if first_look and 3 * 8 * rows[0].size < shards * (self.where.memory or 0):
                *parts, extremes = _first_look(shards, rows, origin[:-1], origin[-1:], trend)
                seen.append(extremes)
            else:
                parts = list(_gram(basis.form, shards, rows, basis[:2], origin, trend, whitening))
                seen.append(_extremes(None, False, rows[0], None) if first_look else np.zeros((2, 1)))
            middle += np.asarray(parts[0])
            edges += np.asarray(parts[1])
        return whole_gram(middle, edges), _widest(seen)


def _widest(extremes: Sequence[arrays.Array]) -> np.ndarray:
    return block_extremes(np.concatenate([np.asarray(part) for part in extremes]))


@compiled(static=1)
def _first_look(
    shards: int, rows: Rows, origin: np.ndarray, level: np.ndarray, trend: np.ndarray | None
) -> tuple[Array, ...]:
    """`gram_parts` and the extremes at degree 1, in a form for which a GPU reads X twice and copies nothing.

    One read is the product, into which XLA fuses the shift and the weights. The other gives all the rest.
    `level` is the origin of y. It comes apart from that of X, since slicing here would prevent the fusion.
    """

    def of_shard(X: Array, y: Array, weights: Array | None) -> tuple[Array, Array, Array, Array]:
        y = y - level if trend is None else y - level - ((X - origin) * trend).sum(axis=1)
        weights = None if weights is None else weights.astype(float)
        terms = X - origin
        # XLA would store the terms to multiply them by the weights' square roots, so one side takes all.
        middle = terms.T @ (terms if weights is None else terms * weights[:, None])
        low, high, *sums = _column_sums(X, y, weights, origin)
        pull, weight = (y, jnp.float64(len(y))) if weights is None else (weights * y, weights.sum())
        corners = jnp.array([[weight, pull.sum()], [pull.sum(), (pull * y).sum()]])
        return (
            0.5 * (middle + middle.T),
            jnp.hstack([corners[:, :1], jnp.stack(sums), corners[:, 1:]]),
            low,
            high,
        )

    if shards == 1:
        middle, edges, low, high = of_shard(*rows)
        return middle, edges, jnp.stack([low, high])
    middle, edges, low, high = jax.vmap(of_shard)(*jax.tree.map(lambda a: _cut(a, shards, -1), rows))
    return middle.sum(axis=0), edges.sum(axis=0), jnp.stack([low.min(axis=0), high.max(axis=0)])


def _cut(part: Array, *lengths: int) -> Array:
    return part.reshape(*lengths, *part.shape[1:])


def _column_sums(X: Array, y: Array, weights: Array | None, origin: np.ndarray) -> Sequence[Array]:
    """Each column's lowest and highest value, and its weighted products about `origin` with 1 and with y.

    XLA gives each reduction down the rows a read of its own. Over two axes that are apart, it fuses them.
    """

    def merged(one: Sequence[Array], other: Sequence[Array]) -> Sequence[Array]:
        return jnp.minimum(one[0], other[0]), jnp.maximum(one[1], other[1]), *map(jnp.add, one[2:], other[2:])

    def reduced(parts: Sequence[Array], *axes: int) -> Sequence[Array]:
        return jax.lax.reduce(tuple(parts), (np.inf, -np.inf, 0.0, 0.0), merged, axes)

    def folded(rows: slice, fold: int) -> Sequence[Array]:
        values, targets, shares = jax.tree.map(lambda a: _cut(a[rows], fold, -1, fold), (X, y, weights))
        values = values.astype(float)
        terms = values - origin if shares is None else (values - origin) * shares[..., None]
        return reduced(reduced((values, values, terms, terms * targets[..., None]), 0, 2), 0)

    whole = len(y) - len(y) % _FOLD**2
    spans = [(slice(0, whole), _FOLD)] * (whole > 0) + [(slice(whole, None), 1)] * (whole < len(y))
    return functools.reduce(merged, itertools.starmap(folded, spans))


@compiled(static=2)
def _extremes(kind: Form | None, powers: bool, X: Array, ends: Ends | None) -> Array:
    terms = X if kind is None or ends is None else Basis._make((*ends, *kind)).terms(X, powers)
    return jnp.stack([terms.min(axis=0), terms.max(axis=0)]).astype(float)


@compiled(static=2)
def _gram(
    kind: Form,
    shards: int,
    rows: Rows,
    ends: Ends,
    origin: np.ndarray,
    trend: np.ndarray | None,
    whitening: np.ndarray | None,
) -> tuple[Array, Array]:
    basis = Basis._make((*ends, *kind))

    def in_parts(
        function: Callable[[Rows], tuple[Array, Array]], count: int, rows: Rows
    ) -> tuple[Array, Array]:
        parts = jax.vmap(function)(jax.tree.map(lambda a: _cut(a, count, -1), rows))
        return parts[0].sum(axis=0), parts[1].sum(axis=0)

    def of_part(rows: Rows) -> tuple[Array, Array]:
        return gram_parts(
            basis.terms(rows[0]) - origin[:-1], rows[1] - origin[-1:], rows[2], trend, whitening
        )

    def of_shard(shard: Rows) -> tuple[Array, Array]:
        count = len(shard[1])
        block = min(count, _BLOCK_VALUES // basis.width)
        block -= block % _SPLIT if block > _SPLIT else 0

        def at(start: Array | int, length: int) -> tuple[Array, Array]:
            split = _SPLIT if length % _SPLIT == 0 and length > _SPLIT * 4 * basis.width else 1
            return in_parts(
                of_part, split, jax.tree.map(lambda a: jax.lax.dynamic_slice_in_dim(a, start, length), shard)
            )

        whole, rest = divmod(count, block)
        total = (
            at(whole * block, rest)
            if rest
            else (jnp.zeros((basis.width,) * 2), jnp.zeros((2, basis.width + 2)))
        )
        return jax.lax.fori_loop(
            0, whole, lambda i, total: jax.tree.map(jnp.add, total, at(i * block, block)), total
        )

    return in_parts(of_shard, shards, rows)
