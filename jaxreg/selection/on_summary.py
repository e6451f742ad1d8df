"""Squared loss on full batches. It needs only the summary, so a step costs the same at any row count."""

__lazy_modules__ = ["jax", "jaxreg.design.scaled_rows", "jaxreg.optimize.driver", "jaxreg.selection.row_cost"]

import jax
import numpy as np

from jaxreg.design.design import Design
from jaxreg.design.scaled_rows import Rows
from jaxreg.linear.curvature import few_rows, principal_axes
from jaxreg.linear.direct import Conditioning, solve_many
from jaxreg.linear.lasso import lasso
from jaxreg.objective.losses import SQUARED
from jaxreg.optimize.driver import sweep_problem
from jaxreg.optimize.problem import Problem, Stepping, Yardstick
from jaxreg.optimize.quadratic import sweep_quadratic
from jaxreg.optimize.runs import Runs
from jaxreg.selection.grid import Grid, of_minima, with_slopes
from jaxreg.selection.row_cost import RowCost, Variant, kinks_of


def solve_exactly(design: Design, grid: Grid) -> tuple[Runs, dict[int, Conditioning]]:
    (sets, terms), smooth = design.inert.shape, (grid.variants.l1 == 0) & (not grid.positive)
    coef, slopes = np.zeros((2, sets, len(grid.l2), len(grid.widths), terms))
    cost, conditioning = np.zeros(coef.shape[:3]), dict[int, Conditioning]()
    if smooth.all():
        coef, slopes, cost, _, conditioning = solve_many(design, grid.l2, grid.widths)
    else:
        if smooth.any():
            coef[:, smooth], slopes[:, smooth], cost[:, smooth], *_ = solve_many(
                design, grid.l2[smooth], grid.widths
            )
        l2, l1, _ = grid.variants.take(~smooth)
        coef[:, ~smooth], slopes[:, ~smooth], cost[:, ~smooth] = lasso(
            design, l2, l1, grid.positive, grid.widths
        )
    coef, slopes = (part.swapaxes(1, 2).reshape(sets, -1, terms) for part in (coef, slopes))
    cost = cost.swapaxes(1, 2).reshape(sets, -1)
    return of_minima(design, coef, slopes, np.zeros_like(cost), cost), conditioning


def descend_on_summary(design: Design, grid: Grid, stepping: Stepping) -> Runs:
    quadratic = principal_axes(design, grid.widths, grid.l2, grid.start)

    def unrotated() -> Problem:
        free = grid.free(design)
        few = few_rows(design, free.shape[2] - 1)[:, None]
        Z, y = (few[..., :-1] * free[:, :, None]), few[..., -1].repeat(free.shape[1], axis=1)
        rows = Rows(Z.reshape(-1, 1, *Z.shape[2:]), y.reshape(-1, 1, y.shape[2]), np.ones((1, 1, y.shape[2])))
        penalty = jax.tree.map(lambda part: part.reshape(len(rows.y), 1, -1), grid.penalty(free))
        args, kinks = (rows, Variant(None, penalty, None)), kinks_of if grid.kinked else None
        return Problem(
            RowCost(SQUARED), quadratic.start[:, None], args, Z[0, 0].size, lanes=True, kinks=kinks
        )

    rise = (0.5 * design.y_spread**2).repeat(grid.size)
    # Only solvers that see the coordinates take their rate from the size of the parameters.
    distance = rise if stepping.solver.rotates else grid.distance(design, design.y_size[:, None]).ravel()
    if not grid.kinked:
        return with_slopes(design, grid, sweep_quadratic(quadratic, unrotated, rise, distance, stepping))
    lowest, landscape = solve_exactly(design, grid)[0].cost[:, None], quadratic.landscape(distance)
    safe = stepping.solver.automatic_rate(landscape)
    yardstick = Yardstick(lowest, rise[:, None], 0 * lowest, landscape, safe)
    return with_slopes(design, grid, sweep_problem(unrotated(), yardstick, stepping))
