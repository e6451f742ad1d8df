import numpy as np
import pytest


@pytest.fixture
def Z(H):
    """The houses, z-scored."""
    X, y = H
    return (X - np.mean(X, axis=0)) / np.std(X, axis=0), y
