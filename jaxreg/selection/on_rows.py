"""Losses other than squared, and mini-batches: the solvers that must visit the rows again and again."""

import functools
import warnings

import numpy as np

from jaxreg.design.coordinates import beside
from jaxreg.design.scaled_rows import Rows, epochs, steepest_row
from jaxreg.linear.curvature import few_rows, principal_axes
from jaxreg.optimize.driver import horizon_for, sweep_problem
from jaxreg.optimize.problem import Minibatches, Problem, Yardstick
from jaxreg.optimize.runs import CONVERGED, SLOW, Runs
from jaxreg.optimize.solvers import Landscape, minibatch_rate
from jaxreg.runtime.errors import InputError, JaxregWarning
from jaxreg.runtime.limits import LARGEST
from jaxreg.runtime.linalg import EPS
from jaxreg.runtime.placement import precision
from jaxreg.selection.by_newton import Search
from jaxreg.selection.grid import of_minima, with_slopes
from jaxreg.selection.minima import Solved, minima_of
from jaxreg.selection.on_summary import solve_exactly
from jaxreg.selection.row_cost import RowCost
from jaxreg.selection.row_problem import RowProblem


def warn_of_a_link(sets: RowProblem) -> None:
    """A loss with a link, such as Poisson's, is not lowest where the prediction is y."""
    y = sets.sample[0].repeat(sets.grid.size, axis=1)
    below, at, above = (sets.probe(y + side * sets.spread[..., None]).losses for side in (-1, 0, 1))
    if np.mean((below < at) | (above < at) | ~np.isfinite(at)) >= 0.5:
        message = (
            "this loss does not predict y itself, so predict and cv_mse need jaxreg.Loss(loss, mean=...)"
        )
        warnings.warn(message, JaxregWarning, stacklevel=1)


def pull_at_zero(sets: RowProblem) -> np.ndarray:
    """The negated gradient in the first set's coefficients, where they are zero and the intercept is best."""
    design, pulls = sets.design, []
    training, width = sets.training_set(design, 0), design.inert.shape[1]
    axes, start = training.own_axes(width), np.append(sets.centre[0], np.zeros(width))
    for setting in sets.setting[0].tolist():
        with beside(training.rows):
            search = Search(training, axes, start)
            bottom = search.minimum(0, LARGEST, False, setting if sets.loss.setting else None)
        pulls.append(-bottom.gradient[1:] / np.where(axes > 0, axes, np.inf))
    return np.concatenate(pulls)


def minimise_on_rows(sets: RowProblem) -> Runs:
    given, shape, solved = sets.design, sets.setting.shape, minima_of(sets)
    coef, slopes = np.zeros((2, *shape, given.inert.shape[1]))
    level, cost, found = np.zeros(shape), np.zeros(shape), np.zeros(shape, bool)
    for design, which, minima, _ in solved:
        theta = minima.params[:, which]
        slopes[:, which], level[:, which] = design.slopes(theta[..., 1:]), design.level(theta)
        coef[:, which] = theta[..., 1:] if design is given else given.coef(slopes[:, which])
        cost[:, which], found[:, which] = minima.value[:, which], minima.found[:, which]
    runs = _labelled(of_minima(given, coef, slopes, level, cost, found), sets, solved)
    if not sets.stepping.until_converged:
        return runs
    # Searches differ in length, so only a single fit keeps more than its last cost.
    steps = np.arange(1, len(minima.history) + 1)
    return runs._replace(steps=steps, history=np.broadcast_to(minima.history, (cost.size, len(steps))))


def descend_on_rows(sets: RowProblem, seed: int) -> Runs:
    design, grid, stepping, shape = sets.design, sets.grid, sets.stepping, sets.setting.shape
    solved = [] if sets.loss.quadratic else minima_of(sets)
    axes, zeros = principal_axes(design, grid.widths, grid.l2, None), np.zeros(shape)
    if sets.loss.quadratic:
        lowest = solve_exactly(design, grid)[0].cost if grid.kinked else axes.lowest
        lowest, rise = lowest.reshape(shape), 0.5 * design.y_spread[:, None] ** 2 + zeros
        bend, mean_bend, size = zeros + 1, zeros + 1, design.y_size[:, None]
    else:
        lowest, rise, bend, mean_bend, size = _measures(sets, solved)
    flattest = bend
    if stepping.batch_size:
        # A bounded slope needs a larger rate to arrive at all, and the falling schedule makes that safe.
        flattest, bend = np.minimum(mean_bend, bend), bend if sets.loss.bend is None else mean_bend
    largest, smallest, _ = (part.reshape(shape) for part in axes.landscape(zeros.ravel()))
    largest = largest * np.where(sets.l2 > 0, np.maximum(bend, 1), bend)  # the penalty does not bend less
    landscape = Landscape(largest, smallest * flattest, grid.distance(design, size))
    safe = stepping.solver.automatic_rate(landscape)

    with precision(stepping.dtype):
        problem = sets.problem(design, stepping.dtype, stepping.rate_count)
        if stepping.batch_size:
            count = len(sets.batches[0].y)
            batch_size, free = min(stepping.batch_size, count), sets.free[0].astype(stepping.dtype)
            steepest = np.asarray(steepest_row(sets.rows(design, stepping.dtype), free)) * count * bend
            stepping = stepping._replace(batch_size=batch_size)
            problem = _in_batches(sets, problem, batch_size, seed)
            updates = horizon_for(problem, stepping).updates
            safe = minibatch_rate(stepping.solver, landscape, steepest, batch_size, updates)
    yardstick = Yardstick(lowest, rise, zeros, landscape, safe)
    runs = sweep_problem(problem, yardstick, stepping._replace(placement=sets.where))
    return _labelled(with_slopes(design, grid, runs), sets, solved)


def _labelled(runs: Runs, sets: RowProblem, solved: list[Solved]) -> Runs:
    """A cost that falls for ever has no minimum to converge to, however flat it has become."""
    rates = len(runs.cost) // sets.setting.size
    if sets.loss.robust:
        runs = runs.labelled(delta=sets.setting.ravel().repeat(rates))
    if not sets.linked:
        return runs
    separating = (
        np.any([part.separating for part in solved], axis=0)
        .reshape(sets.setting.size, -1)
        .repeat(rates, axis=0)
    )
    status = np.where(separating.any(axis=1) & (runs.status == CONVERGED), SLOW, runs.status)
    return runs._replace(status=status).labelled(separating=separating)


def _in_batches(sets: RowProblem, problem: Problem, size: int, seed: int) -> Problem:
    """For a single set: sets differ in their count of batches."""
    if sets.where.spans_processes:
        raise InputError("mini-batches cannot be shuffled across processes; use a full-batch solver")
    rows, count, cost = (
        sets.rows(sets.design, sets.stepping.dtype),
        len(sets.batches[0].y),
        RowCost(sets.loss),
    )
    deal = functools.partial(epochs, rows, count, size, seed, sets.where)
    problem = problem._replace(
        batches=Minibatches(cost, deal, -(-count // size), rows.Z.size + 3 * rows.y.size)
    )
    if not sets.loss.quadratic:
        return problem
    # The cost after each epoch comes from the summary, which saves a pass over the rows.
    few = few_rows(sets.design, sets.free.shape[2] - 1)[:, None]
    summary = Rows(few[..., :-1], few[..., -1], np.ones(few.shape[:3]))
    return problem._replace(cost=cost, slope=None, args=(summary, problem.args[-1]))


def _measures(sets: RowProblem, solved: list[Solved]) -> tuple[np.ndarray, ...]:
    """What the verdicts and automatic rates of descent are based on.

    These are the lowest cost; its rise when every prediction shifts by y's spread; the loss's largest second
    derivative, as far as is known; that of a parabola which falls as far from the start to the optimum; and
    the size of the optimal predictions.
    """
    bound, spread, shares = sets.loss.bend, sets.spread, sets.sample[1]
    if bound is None and sets.finite_cost(sets.design, sets.start).max() == np.inf:
        raise InputError("the loss or its gradient is NaN or infinite at the starting point")
    initial = sets.predictions(sets.design, sets.start)
    lowest, optimal = np.zeros(sets.setting.shape), np.zeros_like(initial)
    for design, which, minima, _ in solved:
        lowest[:, which], optimal[:, which] = (
            minima.value[:, which],
            sets.predictions(design, minima.params)[:, which],
        )
    below, at, above, first = map(
        sets.probe, [*(optimal + side * spread[..., None] for side in (-1, 0, 1)), initial]
    )
    rise = np.vecdot(0.5 * (below.losses + above.losses) - at.losses, shares)
    fall = np.vecdot(first.losses - at.losses, shares)
    if ((rise > 0) & (1e-8 * rise < EPS * abs(lowest))).any():
        raise InputError("the cost is too large to show descent's progress; is there a gross outlier in y?")
    gap = np.vecdot((initial - optimal) ** 2, shares)
    mean_bend = 2 * fall.clip(min=1e-3 * rise) / gap.clip(min=1e-3 * spread**2)
    mean_bend = np.where((mean_bend > 0) & (mean_bend < np.inf), mean_bend, 1)
    size = np.vecdot(optimal**2, shares) ** 0.5
    if bound is not None:
        return lowest, rise, bound + 0 * size, np.minimum(mean_bend, bound), size
    bends = np.abs([at.bends, first.bends])
    bend = bends.max(axis=(0, 3), where=np.isfinite(bends), initial=0)
    # Under a link such as exp, y's spread is an absurd shift of the prediction.
    return (
        lowest,
        np.fmin(rise, fall.clip(min=abs(lowest))),
        np.where(bend > 0, bend, mean_bend),
        mean_bend,
        size,
    )
