"""The unit in which rows reach the numerical code."""

import hashlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

BATCH_BYTES = 16 << 20


class Batch(NamedTuple):
    """Some rows, all finite. The arrays may be views of the caller's data, so never write to them."""

    X: np.ndarray  # float64, rows × encoded columns, in any memory order
    y: np.ndarray  # float64
    weights: np.ndarray | None = None  # float64
    labels: np.ndarray | None = None  # int64: one code for each fold, the same in every batch
    offset: np.ndarray | None = None  # float64: added to the linear predictor
    clusters: np.ndarray | None = None  # int64, as labels


def rows_per_batch(width: int) -> int:
    """How many rows of this many float64 columns fill a batch."""
    return max(1, BATCH_BYTES // (8 * max(1, width)))


def text_codes(labels: Iterable[str]) -> np.ndarray:
    """A fold code that depends on the label alone, so that separate tables and processes agree."""
    digests = (hashlib.blake2b(label.encode(errors="replace"), digest_size=8).digest() for label in labels)
    return np.frombuffer(b"".join(digests), "<i8")
