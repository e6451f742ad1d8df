"""Squared loss on full batches. It needs only the summary, so a step costs the same at any row count."""

__lazy_modules__ = ["jaxreg.design.scaled_rows", "jaxreg.selection.row_cost"]

import numpy as np

from jaxreg.design.design import Design
from jaxreg.design.scaled_rows import Rows
from jaxreg.linear.curvature import few_rows, principal_axes
from jaxreg.linear.direct import Conditioning, solve
from jaxreg.objective.losses import SQUARED
from jaxreg.optimize.problem import Problem, Stepping
from jaxreg.optimize.quadratic import sweep_quadratic
from jaxreg.optimize.runs import Runs
from jaxreg.selection.grid import Grid, of_minima, with_slopes
from jaxreg.selection.row_cost import RowCost, Variant, penalty_for


def solve_exactly(design: Design, grid: Grid) -> tuple[Runs, dict[int, Conditioning]]:
    solution, (sets, terms) = solve(design, grid.l2, grid.widths), design.inert.shape
    coef, slopes = (part.swapaxes(1, 2).reshape(sets, -1, terms) for part in solution[:2])
    cost = solution.cost.swapaxes(1, 2).reshape(sets, -1)
    return of_minima(design, coef, slopes, np.zeros_like(cost), cost), solution.conditioning


def descend_on_summary(design: Design, grid: Grid, stepping: Stepping) -> Runs:
    quadratic = principal_axes(design, grid.widths, grid.l2, grid.start)

    def unrotated() -> Problem:
        free = grid.free(design)
        few = few_rows(design, free.shape[2] - 1)[:, None]
        Z, y = (few[..., :-1] * free[:, :, None]), few[..., -1].repeat(free.shape[1], axis=1)
        rows = Rows(Z.reshape(-1, 1, *Z.shape[2:]), y.reshape(-1, 1, y.shape[2]), np.ones((1, 1, y.shape[2])))
        penalty = penalty_for(np.resize(grid.l2, (len(rows.y), 1)), free.reshape(len(rows.y), 1, -1))
        args = (rows, Variant(None, penalty, None))
        return Problem(RowCost(SQUARED), quadratic.start[:, None], args, Z[0, 0].size, lanes=True)

    rise = (0.5 * design.y_spread**2).repeat(grid.size)
    # Only solvers that see the coordinates take their rate from the size of the parameters.
    distance = rise if stepping.solver.rotates else grid.distance(design, design.y_size[:, None]).ravel()
    return with_slopes(design, grid, sweep_quadratic(quadratic, unrotated, rise, distance, stepping))
