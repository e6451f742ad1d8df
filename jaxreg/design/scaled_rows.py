"""The scaled rows on devices, for losses and mini-batches that need every row."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.design.basis import Basis
from jaxreg.design.batch import Batch
from jaxreg.design.design import Design, Scaling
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
    else:
        sets = []
        for index, batch in enumerate(batches):
            basis, powers, *rest = design.scaling(index)
            layout = (basis.form, powers, length, np.dtype(dtype))
            sets.append(_filled_on_device(layout, (*batch[:3], batch.offset), basis[:2], rest, totals[index]))
        parts = [jnp.stack(part) for part in zip(*sets, strict=True)]
    rows = Rows._make(part.reshape(len(batches), 1, shards, room, *part.shape[2:]) for part in parts)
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
    layout: tuple[Form, bool, int, np.dtype],
    rows: tuple[np.ndarray, np.ndarray, np.ndarray | None, np.ndarray | None],
    ends: tuple[Array, Array],
    rest: list[Array],
    total: float,
) -> Rows:
    (kind, powers, length, dtype), (X, y, weights, offset) = layout, rows
    scaling, real = Scaling._make((Basis._make((*ends, *kind)), powers, *rest)), jnp.arange(length) < len(y)
    index, Z = jnp.arange(length) * real, jnp.insert(scaling(X), 0, scaling.intercept, axis=1)
    Z = Z if offset is None else jnp.column_stack([Z, offset])
    shares = real * (1 if weights is None else weights[index]) / total
    return Rows._make(part.astype(dtype) for part in (Z[index], y[index], shares))


@compiled()
def steepest_row(rows: Rows, free: np.ndarray) -> jax.Array:
    """For each variant, the largest of share·‖row‖² over the columns that it uses."""
    return jnp.max(rows.Z[..., : free.shape[1]] ** 2 @ free.T * rows.shares[..., None], axis=(1, 2, 3))


def epochs(
    rows: Rows, count: int, size: int, seed: int, where: Placement, lengths: Iterable[int]
) -> Iterator[Rows]:
    """The first `count` rows in batches of `size`, shuffled afresh for each epoch: (epoch, batch, row).

    Each batch's cost estimates that of all rows. On a CPU, another core deals ahead while descent runs.
    """
    generator, dtype = np.random.default_rng(seed), rows.y.dtype.type
    real = np.arange(-(-rows.y.shape[-1] // size) * size).reshape(-1, size) < count
    scale = (real * count / np.maximum(real.sum(axis=1, keepdims=True), 1)).astype(dtype)
    # Two sets of buffers take turns: one is being read while the other is filled.
    buffers: dict[tuple[int, int], list[np.ndarray]] = {}

    def dealt(turn: int, length: int) -> Rows:
        order: np.ndarray = np.zeros((length, real.size), np.intp)
        order[:, :count] = np.arange(count)
        generator.permuted(order[:, :count], axis=1, out=order[:, :count])
        order = order.reshape(length, -1, size)
        with precision(dtype):
            if not where.one_cpu:
                Z, y, shares = (part[0, 0, 0, order] for part in rows)
            else:
                if (key := (turn % 2, length)) not in buffers:
                    buffers[key] = [_aligned_zeros(order.shape + part.shape[4:], dtype) for part in rows]
                pairs = zip(rows, buffers[key], strict=True)
                Z, y, shares = (np.asarray(part)[0, 0, 0].take(order, 0, out, "clip") for part, out in pairs)
            shares *= scale
        return Rows(Z, y, shares)

    each = (dealt(*turn) for turn in enumerate(lengths))
    return one_ahead(each) if where.one_cpu else each
