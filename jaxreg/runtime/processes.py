"""Exchanges small arrays among the processes of a `jax.distributed` job."""

import io

import numpy as np
from jax.experimental.multihost_utils import process_allgather
from numpy.typing import ArrayLike


def exchange(**arrays: ArrayLike) -> list[dict[str, np.ndarray]]:
    """Every process's arrays, in process order. Their shapes may differ."""
    stream = io.BytesIO()
    np.savez(stream, allow_pickle=False, **arrays)
    mine = np.frombuffer(stream.getvalue(), np.uint8)
    sizes = process_allgather(np.int32(len(mine)))
    everyone = process_allgather(np.pad(mine, (0, sizes.max() - len(mine))))
    return [
        dict(np.load(io.BytesIO(row[:size].tobytes()))) for row, size in zip(everyone, sizes, strict=True)
    ]


def added(part: np.ndarray) -> np.ndarray:
    """The sum over every process, in the same order on each."""
    return np.sum([each["part"] for each in exchange(part=part)], axis=0)
