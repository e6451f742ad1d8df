"""The scalers. Each turns a column x into (x − shift) / divisor."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Scaler(NamedTuple):
    centres: bool
    needs_range: bool
    divisor: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
    """From a column's population σ, lowest value and highest value."""


SCALERS = {
    "zscore": Scaler(True, False, lambda sigma, low, high: sigma),
    "mean": Scaler(True, True, lambda sigma, low, high: high - low),
    "max": Scaler(False, True, lambda sigma, low, high: np.maximum(abs(low), abs(high))),
    "none": Scaler(False, False, lambda sigma, low, high: np.ones_like(sigma)),
}
