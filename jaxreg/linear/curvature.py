"""The squared cost as a few rows, and along its principal axes.

Parameters are vectors θ = (intercept, coefficients). Without an intercept, θ₀ has no effect.
"""

from collections.abc import Sequence

import numpy as np

from jaxreg.design.design import Design
from jaxreg.linear.direct import solve
from jaxreg.optimize.quadratic import Quadratic
from jaxreg.runtime.linalg import concatenate_padded


def few_rows(design: Design, width: int) -> np.ndarray:
    """Rows [A t], such that ½‖Aθ − t‖² is the squared cost of all the rows: (sets, rows, width + 2)."""
    factor = design.factor[:, : width + 1]
    rows = np.zeros((len(factor), 1 + factor.shape[1], width + 2))
    rows[:, 0, 0], rows[:, 0, 1:-1], rows[:, 0, -1] = design.intercept, design.mean[:, :width], design.y_mean
    rows[:, 1:, 1:-1], rows[:, 1:, -1] = factor[..., :width], factor[..., -1]
    if design.factor.shape[1] > width + 1:
        rows[:, -1, -1] = np.linalg.norm(design.factor[:, width:, -1], axis=1)
    return rows


def principal_axes(
    design: Design, widths: Sequence[int], l2: np.ndarray, start: np.ndarray | None
) -> Quadratic:
    """The costs in the order (set, width, penalty), padded so that all widths share code."""
    by_width = [_at_width(design, width, l2, start) for width in widths]
    if len(widths) == 1:
        return by_width[0]
    fields = (
        concatenate_padded([part.reshape(-1, len(l2), *part.shape[1:]) for part in parts], axis=1)
        for parts in zip(*by_width, strict=True)
    )
    return Quadratic._make(field.reshape(-1, *field.shape[2:]) for field in fields)


def _at_width(design: Design, width: int, l2: np.ndarray, start: np.ndarray | None) -> Quadratic:
    rows, free = few_rows(design, width).repeat(len(l2), axis=0), design.free(width).repeat(len(l2), axis=0)
    A, y, origin, span = rows[..., :-1], rows[..., -1], np.zeros(free.shape), None
    if start is not None:
        origin = start * free
        y = y - np.matvec(A, origin)
    if l2.any():
        root, within = np.sqrt(np.resize(l2, len(A)))[:, None] * (np.arange(1 + width) > 0), origin
        if width > 2 * y.shape[1]:
            # Wide data: the iterates stay in the span of the rows and the start, which is much smaller.
            Q = np.linalg.qr(np.concatenate([A, origin[:, None]], axis=1)[..., 1:].mT)[0]
            span = np.zeros((len(A), 1 + Q.shape[2], 1 + width))
            span[:, 0, 0], span[:, 1:, 1:] = 1, Q.mT
            A, within, root = A @ span.mT, np.matvec(span, origin), root[:, : span.shape[1]]
        else:
            root = root * free
        A = np.concatenate([A, root[..., None] * np.eye(root.shape[1])], axis=1)
        y = np.concatenate([y, -root * within], axis=1)
    axes = Quadratic.of_residuals(origin, A, y, free.sum(axis=1))
    # The direct solver decides what is collinear, unless the singular values leave no doubt.
    if not axes.sizes[:, -1].min() > 1e-6 * axes.sizes.max() + 1e3 * design.noise.max():
        rank = solve(design, l2, [width]).rank.ravel() + design.intercept
        axes = axes._replace(rank=np.minimum(axes.rank, rank))
    return axes if span is None else axes._replace(Vt=axes.Vt @ span)
