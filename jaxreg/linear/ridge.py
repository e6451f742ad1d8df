"""Ridge fits without a factorisation for each penalty, wherever the normal equations are safe."""

import numpy as np

from jaxreg.runtime.linalg import interruptibly, solve_upper

_SAFE = 1e5  # a condition number of the penalised Hessian; times EPS, that is the relative error
_MANY_PENALTIES, _MANY_TERMS = 8, 200


def quick_ridge(F: np.ndarray, y: np.ndarray, l2: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """For a stack of F: the coefficients (F, penalty, term), and which penalties are safe for all of them.

    None if there is too little work for this to be quicker.
    """
    rows, terms = F.shape[1:]
    if len(l2) < _MANY_PENALTIES and terms < _MANY_TERMS:
        return None
    wide = rows < terms
    gram, right = (F @ F.mT, y) if wide else (F.mT @ F, np.vecmat(y, F))
    if len(l2) >= _MANY_PENALTIES:
        squares, axes = interruptibly(np.linalg.eigh, gram)
        lifted = squares[:, None] + l2[:, None]
        safe = (l2 > 0) & (lifted[..., -1] < _SAFE * lifted[..., 0]).all(axis=0)
        solved = (np.vecmat(right, axes)[:, None] / lifted) @ axes.mT
    else:
        solved, diagonal = np.zeros((len(F), len(l2), right.shape[1])), np.einsum("sii->si", gram)
        own, safe = diagonal.copy(), (l2 > 0) & (np.linalg.norm(gram, axis=(1, 2)).max() < 100 * _SAFE * l2)
        for index in np.flatnonzero(safe):
            diagonal[:] = own + l2[index]
            R, v = interruptibly(np.linalg.cholesky, gram, upper=True), solved[:, index]
            for _ in range(2):  # the second time on the residual, which wins back the digits
                left = y - np.matvec(F, np.vecmat(v, F) if wide else v)
                pull = (left if wide else np.vecmat(left, F)) - l2[index] * v
                half = solve_upper(R.mT[:, ::-1, ::-1], pull[:, ::-1, None])[:, ::-1]
                v += solve_upper(R, half)[..., 0]
    return solved @ F if wide else solved, safe
