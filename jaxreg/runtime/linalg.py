"""Dense linear algebra on stacks of matrices, where NumPy's own is missing or slow."""

import functools
from collections.abc import Callable, Sequence

import numpy as np

from jaxreg.runtime.threads import in_background

_LONG_CALL = 1e9
EPS = float(np.finfo(float).eps)


def interruptibly[Result](
    factorise: Callable[..., Result], matrix: np.ndarray, **options: bool | str
) -> Result:
    """LAPACK cannot be stopped, so a long call runs on a thread that Ctrl-C can leave behind."""
    if matrix.size * min(matrix.shape[-2:]) < _LONG_CALL:
        return factorise(matrix, **options)
    return in_background(functools.partial(factorise, matrix, **options)).result()


def triangular(matrix: np.ndarray) -> np.ndarray:
    """Upper-triangular R with RᵀR = MᵀM."""
    return interruptibly(np.linalg.qr, matrix, mode="r")


def column_norms(matrix: np.ndarray) -> np.ndarray:
    return np.sqrt(np.einsum("...ij,...ij->...j", matrix, matrix))


def with_rows(matrix: np.ndarray, rows: int) -> np.ndarray:
    """Pads with rows of zeros, which leave MᵀM as it is."""
    missing = rows - matrix.shape[-2]
    if missing <= 0:
        return matrix
    return np.concatenate([matrix, np.zeros((*matrix.shape[:-2], missing, matrix.shape[-1]))], axis=-2)


def corner(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A view of the start of the last axes, to hold something of this shape."""
    return array[(slice(None),) * (array.ndim - len(shape)) + tuple(map(slice, shape))]


def concatenate_padded(arrays: Sequence[np.ndarray], axis: int = 0) -> np.ndarray:
    """The later axes are filled up with zeros to the longest."""
    shape = [max(lengths) for lengths in zip(*(array.shape for array in arrays), strict=True)]
    shape[axis], end = sum(array.shape[axis] for array in arrays), 0
    whole = np.zeros(shape, np.result_type(*{array.dtype for array in arrays}))
    for array in arrays:
        place = list(map(slice, array.shape))
        place[axis] = slice(end, end := end + array.shape[axis])
        whole[tuple(place)] = array
    return whole


def solve_upper(R: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Back substitution, by halves so that large systems are matrix products. SciPy's is slow to import."""
    half = R.shape[-1] // 2
    if half <= 32:
        return np.linalg.solve(R, right)
    lower = solve_upper(R[..., half:, half:], right[..., half:, :])
    upper = solve_upper(R[..., :half, :half], right[..., :half, :] - R[..., :half, half:] @ lower)
    return np.concatenate([upper, lower], axis=-2)


def invert_upper(R: np.ndarray) -> np.ndarray:
    half = R.shape[-1] // 2
    if half <= 32:
        return np.linalg.inv(R)
    inverse = np.zeros(R.shape)
    top = inverse[..., :half, :half] = invert_upper(R[..., :half, :half])
    bottom = inverse[..., half:, half:] = invert_upper(R[..., half:, half:])
    inverse[..., :half, half:] = -times_upper(top @ R[..., :half, half:], bottom)
    return inverse


def times_upper(matrix: np.ndarray, R: np.ndarray) -> np.ndarray:
    """`matrix @ R` in about half the work, for an upper-triangular R."""
    size, product = R.shape[-1], np.empty(matrix.shape)
    step = max(256, size // 8)
    for start in range(0, size, step):
        end = min(size, start + step)
        np.matmul(matrix[..., :end], R[..., :end, start:end], out=product[..., start:end])
    return product


def thin_svd(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """U, s, Vᵀ. A well-conditioned matrix that is wide or large takes the faster route through MMᵀ."""
    rows, columns = matrix.shape[-2:]
    if rows > columns > 200:
        V, s, Ut = thin_svd(matrix.mT)
        return Ut.mT, s, V.mT
    if 32 < rows < columns / 1.5 or 200 < rows <= columns:
        squares, U = interruptibly(np.linalg.eigh, matrix @ matrix.mT)
        if (squares[..., 0] > 1e-4 * squares[..., -1]).all():
            s, U = np.sqrt(squares[..., ::-1]), np.ascontiguousarray(U[..., ::-1])
            return U, s, (U / s[..., None, :]).mT @ matrix
    return interruptibly(np.linalg.svd, matrix, full_matrices=False)
