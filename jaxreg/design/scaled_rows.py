"""The scaled rows on devices, for losses and mini-batches that need every row."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.design.basis import Basis
from jaxreg.design.batch import Batch
from jaxreg.design.design import Design, Scaling
from jaxreg.design.device_rows import spread
from jaxreg.design.host_rows import in_blocks
from jaxreg.design.terms import Form
from jaxreg.runtime.arrays import Array
from jaxreg.runtime.placement import Placement, precision
from jaxreg.runtime.programs import compiled
from jaxreg.runtime.threads import one_ahead

_ALIGNMENT = 64  # JAX's CPU back end uses an array in place if it starts on such a boundary


class Rows(NamedTuple):
    """Filler rows repeat a real one, with a share of 0."""

    Z: Array
    """The intercept's column, the scaled terms, and the offset if there is one."""
    y: Array
    shares: Array


def capacity(rows: int) -> int:
    """Rounds up to one of a few sizes, so that a new row count seldom compiles anything."""
    unit = max(128, 1 << max(0, rows.bit_length() - 3))
    return -(-rows // unit) * unit


def place_rows(
    batches: Sequence[Batch], design: Design, longest: int, dtype: type, where: Placement, split: bool
) -> Rows:
    """Each set's rows, with the axes (set, 1, shard, row): `split` among the devices, or whole on each.

    `longest` is the most rows that any set has in any process.
    """
    shards = len(where.local.devices) if split else 1
    room, columns = (
        capacity(-(-longest // shards)),
        1 + design.inert.shape[1] + (batches[0].offset is not None),
    )
    length, totals = shards * room, design.moments.weight
    if isinstance(batches[0].X, np.ndarray):
        shapes = [(len(batches), length, *tail) for tail in ([columns], [], [])]
        parts: list[Array] = [_aligned_zeros(shape, dtype) for shape in shapes]
        for index, batch in enumerate(batches):
            _fill(batch, design.scaling(index), totals[index], *(np.asarray(part[index]) for part in parts))
        rows = Rows._make(part.reshape(len(batches), 1, shards, room, *part.shape[2:]) for part in parts)
    else:
        sets, sharing = [], Placement(where.local.devices[:shards])
        for index, batch in enumerate(batches):
            basis, powers, *rest = design.scaling(index)
            layout = (basis.form, powers, shards, room, np.dtype(dtype))
            with precision():  # rounded to float32 only once they are centred
                given = spread(*batch[:3], batch.offset, sharing)
                sets.append(_filled_on_device(layout, given, basis[:2], rest, totals[index]))
        rows = sets[0] if len(sets) == 1 else Rows._make(map(jnp.concatenate, zip(*sets, strict=True)))
    return where.put(rows, axis=2 if split else None)


def _aligned_zeros(shape: tuple[int, ...], dtype: type) -> np.ndarray:
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(size + _ALIGNMENT, np.uint8)
    start = -raw.ctypes.data % _ALIGNMENT
    return raw[start : start + size].view(dtype).reshape(shape)


def _fill(
    batch: Batch, scaling: Scaling, total: float, Z: np.ndarray, y: np.ndarray, shares: np.ndarray
) -> None:
    def fill(blocks: Iterator[slice]) -> None:
        for rows in blocks:
            Z[rows, 0], Z[rows, 1 : 1 + len(scaling.shift)] = scaling.intercept, scaling(batch.X[rows])

    count = len(batch.y)
    in_blocks(count, Z.shape[1], fill)
    y[:count], shares[:count] = batch.y, (1 if batch.weights is None else batch.weights) / total
    if batch.offset is not None:
        Z[:count, -1] = batch.offset
    Z[count:], y[count:] = Z[0], y[0]


@compiled(static=1)
def _filled_on_device(
    layout: tuple[Form, bool, int, int, np.dtype],
    rows: tuple[Array, Array, Array | None, Array | None],
    ends: tuple[Array, Array],
    rest: list[Array],
    total: float,
) -> Rows:
    """Each shard is filled up on its own, so that no row leaves its device."""
    kind, powers, shards, room, dtype = layout
    scaling = Scaling._make((Basis._make((*ends, *kind)), powers, *rest))

    def of_shard(X: np.ndarray, y: np.ndarray, weights: Array | None, offset: Array | None) -> Rows:
        extra, ones = (0, room - len(y)), jnp.ones(len(y))
        Z = jnp.column_stack([scaling.intercept * ones, scaling(X), *([] if offset is None else [offset])])
        shares = jnp.pad((ones if weights is None else weights.astype(float)) / total, extra)
        real = jnp.arange(room) < len(y)
        Z, targets = (
            jnp.where(real[:, None], jnp.pad(Z, (extra, (0, 0))), Z[0]),
            jnp.where(real, jnp.pad(y, extra), y[0]),
        )
        return Rows(Z, targets, shares)

    filled = jax.vmap(of_shard)(*jax.tree.map(lambda part: part.reshape(shards, -1, *part.shape[1:]), rows))
    return Rows._make(part.astype(dtype)[None, None] for part in filled)


@compiled()
def steepest_row(rows: Rows, free: np.ndarray) -> jax.Array:
    """For each variant, the largest of share·‖row‖² over the columns that it uses."""
    return jnp.max(rows.Z[..., : free.shape[1]] ** 2 @ free.T * rows.shares[..., None], axis=(1, 2, 3))


def epochs(
    rows: Rows, count: int, size: int, seed: int, where: Placement, lengths: Iterable[int]
) -> Iterator[Rows]:
    """The first `count` rows in batches of `size`, shuffled afresh for each epoch: (epoch, batch, row).

    Each batch's cost estimates that of all rows. Another core shuffles ahead while descent runs.
    """
    generator, dtype = np.random.default_rng(seed), rows.y.dtype.type
    real = np.arange(-(-rows.y.shape[-1] // size) * size).reshape(-1, size) < count
    scale = (real * count / np.maximum(real.sum(axis=1, keepdims=True), 1)).astype(dtype)
    # Two sets of buffers take turns: one is being read while the other is filled.
    buffers: dict[tuple[int, int], list[np.ndarray]] = {}

    def shuffled(length: int) -> np.ndarray:
        order: np.ndarray = np.zeros((length, real.size), np.intp)
        order[:, :count] = np.arange(count)
        generator.permuted(order[:, :count], axis=1, out=order[:, :count])
        return order.reshape(length, -1, size)

    def dealt(turn: int, length: int) -> Rows:
        order = shuffled(length)
        with precision(dtype):
            if (key := (turn % 2, length)) not in buffers:
                buffers[key] = [_aligned_zeros(order.shape + part.shape[4:], dtype) for part in rows]
            pairs = zip(rows, buffers[key], strict=True)
            Z, y, shares = (np.asarray(part)[0, 0, 0].take(order, 0, out, "clip") for part, out in pairs)
            shares *= scale
        return Rows(Z, y, shares)

    def on_devices() -> Iterator[Rows]:
        with precision(dtype):
            placed = where.put(scale)
        for order in one_ahead(shuffled(length).astype(np.uint32) for length in lengths):
            with precision(dtype):
                batches = _dealt_on_device(rows, order, placed)
            yield batches

    return one_ahead(dealt(*turn) for turn in enumerate(lengths)) if where.one_cpu else on_devices()


@compiled()
def _dealt_on_device(rows: Rows, order: np.ndarray, scale: Array) -> Rows:
    Z, y, shares = (part[0, 0, 0][order] for part in rows)
    return Rows(Z, y, shares * scale)
