"""The passes of `host_rows`, for rows that stay on JAX devices. Only small matrices come back."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxreg.design.basis import Basis
from jaxreg.design.gram import gram_parts, whole_gram
from jaxreg.design.terms import Form
from jaxreg.runtime import arrays
from jaxreg.runtime.placement import Placement
from jaxreg.runtime.programs import compiled

_BLOCK_VALUES = 1 << 26
_SPLIT = 128  # partial products for each block: one long, thin product would leave most of a GPU idle


type Rows = tuple[Array, Array, Array | None]
type Ends = tuple[np.ndarray, np.ndarray]


class DeviceRows(NamedTuple):
    """Rows split evenly over the devices. Any that were added to make it even have no weight."""

    X: Array
    y: Array
    weights: Array | None
    shards: int

    @classmethod
    def place(
        cls, X: arrays.Array, y: arrays.Array, weights: arrays.Array | None, placement: Placement
    ) -> "DeviceRows":
        shards = len(placement.devices)
        if extra := -len(y) % shards:
            xp = X.__array_namespace__()
            weights = xp.pad(xp.ones(len(y)) if weights is None else weights, (0, extra))
            X, y = xp.pad(X, ((0, extra), (0, 0)), mode="edge"), xp.pad(y, (0, extra), mode="edge")
        return cls._make((*placement.put((X, y, weights), axis=0), shards))

    def extremes(self, basis: Basis | None = None, powers: bool = False) -> np.ndarray:
        return np.asarray(
            _extremes(basis.form if basis else None, powers, self.X, basis[:2] if basis else None)
        )

    def gram(
        self, basis: Basis, origin: np.ndarray, trend: np.ndarray | None, whitening: np.ndarray | None
    ) -> tuple[np.ndarray, np.ndarray]:
        parts = _gram(basis.form, self.shards, self[:3], basis[:2], origin, trend, whitening)
        # Reading the extremes waits for the device, so it comes after the larger launch.
        extremes = self.extremes() if basis.degree == 1 and whitening is None else np.zeros((2, 1))
        return whole_gram(*map(np.asarray, parts)), extremes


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
        parts = jax.vmap(function)(jax.tree.map(lambda a: a.reshape(count, -1, *a.shape[1:]), rows))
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
