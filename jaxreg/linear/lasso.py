"""Exact least squares under an l1 penalty, or with coefficients that must not be negative."""

import itertools
from collections.abc import Sequence

import numpy as np

from jaxreg.design.design import Design
from jaxreg.objective.penalties import Penalty
from jaxreg.optimize.homotopy import kinked_paths
from jaxreg.runtime.linalg import column_norms


def lasso(
    design: Design, l2: np.ndarray, l1: np.ndarray, positive: bool, widths: Sequence[int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Coefficients, slopes and costs, with the axes (set, penalty, width)."""
    sets, terms = design.inert.shape
    coef = np.zeros((sets, len(l2), len(widths), terms))

    for ridge, (place, width) in itertools.product(np.unique(l2).tolist(), enumerate(widths)):
        mine = np.flatnonzero(l2 == ridge)
        mine, F, y = (
            mine[np.argsort(-l1[mine], kind="stable")],
            design.factor[..., :width],
            design.factor[..., -1],
        )
        coef[:, mine, place, :width] = kinked_paths(F, y, ridge, l1[mine], np.inf if positive else 0)
    flat = coef.reshape(sets, -1, terms)
    residuals = design.factor[..., :-1] @ flat.mT - design.factor[..., -1:]
    cost = 0.5 * (column_norms(residuals) ** 2).reshape(coef.shape[:3])
    cost += Penalty(l2[:, None, None], l1[:, None, None]).value(coef)
    return coef, design.slopes(flat).reshape(coef.shape), cost
