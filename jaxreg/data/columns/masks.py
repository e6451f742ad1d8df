"""NumPy's masked arrays, whose hidden values any plain conversion would bring back."""

import sys

import numpy as np

_EXACT = 2**53


def unmasked[Values](values: Values) -> Values | np.ndarray | list[object]:
    """The values with NaN for each masked one. Anything that has no mask is returned as it is."""
    if "numpy.ma" not in sys.modules:  # slow to import, and nothing is masked until it is
        return values
    if isinstance(values, list | tuple):
        has_masks = any(issubclass(kind, np.ma.MaskedArray) for kind in set(map(type, values)))
        return list(map(unmasked, values)) if has_masks else values
    if not isinstance(values, np.ma.MaskedArray):
        return values
    if values.dtype.names:  # records, whose mask is made of records too
        return np.array(values.tolist(), object)
    data, mask = np.asarray(values.data), np.ma.getmaskarray(values)
    if not mask.any():
        return data
    if data.dtype.kind in "MS":
        data = data.astype(str)
    fits_floats = data.dtype.kind in "fb" or (data.dtype.kind in "iu" and np.abs(data).max() < _EXACT)
    return np.where(mask, np.nan, data if fits_floats else data.astype(object))[()]
