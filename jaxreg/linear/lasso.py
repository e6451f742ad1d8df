"""Exact least squares under an l1 penalty, or with coefficients that must not be negative."""

import itertools
from collections.abc import Sequence

import numpy as np

from jaxreg.design.design import Design
from jaxreg.objective.penalties import Penalty
from jaxreg.optimize.kinks import Factored, kinked_path
from jaxreg.runtime.linalg import column_norms
from jaxreg.runtime.threads import parallel_map, serial_blas

_WORTH_THREADS = 150  # terms; below it, the work is Python's


def lasso(
    design: Design, l2: np.ndarray, l1: np.ndarray, positive: bool, widths: Sequence[int]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Coefficients, slopes and costs, with the axes (set, penalty, width)."""
    sets, terms = design.inert.shape
    coef = np.zeros((sets, len(l2), len(widths), terms))

    def follow(job: tuple[int, int, float]) -> None:
        index, place, ridge = job
        width, mine = widths[place], np.flatnonzero(l2 == ridge)
        F, y = design.factor[index, :, :width], design.factor[index, :, -1]
        mine = mine[np.argsort(-l1[mine], kind="stable")]
        hessian = Factored(F, ridge) if width > 2 * len(F) else F.T @ F + ridge * np.eye(width)
        wall = np.full(width, np.inf if positive else 0)
        coef[index, mine, place, :width] = kinked_path(hessian, -y @ F, l1[mine], wall)

    jobs = list(itertools.product(range(sets), range(len(widths)), np.unique(l2).tolist()))
    if terms > _WORTH_THREADS and len(jobs) > 1:
        with serial_blas():
            parallel_map(follow, jobs)
    else:
        for job in jobs:
            follow(job)
    flat = coef.reshape(sets, -1, terms)
    residuals = design.factor[..., :-1] @ flat.mT - design.factor[..., -1:]
    cost = 0.5 * (column_norms(residuals) ** 2).reshape(coef.shape[:3])
    cost += Penalty(l2[:, None, None], l1[:, None, None]).value(coef)
    return coef, design.slopes(flat).reshape(coef.shape), cost
