"""The minima of training sets under a loss that needs the rows, by whichever method suits it."""

from typing import NamedTuple

import numpy as np

from jaxreg.design.coordinates import beside
from jaxreg.design.design import Design
from jaxreg.linear.direct import is_wide, solve
from jaxreg.optimize.minimum import Evaluate, Minima, Precision, minimise, minimise_past_kinks
from jaxreg.optimize.solvers import BFGS, NEWTON
from jaxreg.runtime import limits
from jaxreg.runtime.errors import InputError
from jaxreg.runtime.linalg import corner
from jaxreg.selection.by_newton import Search
from jaxreg.selection.grid import Grid
from jaxreg.selection.options import needs_newton
from jaxreg.selection.row_problem import RowProblem


class Solved(NamedTuple):
    design: Design
    which: np.ndarray
    """The variants that this design has solved."""
    minima: Minima
    separating: np.ndarray
    """Marks the terms along which a cost falls for ever: (set, variant, term)."""


def minima_of(sets: RowProblem) -> list[Solved]:
    """Without a penalty, the best-conditioned design solves a variant."""
    given, plain = sets.design, np.resize(sets.grid.unpenalised, sets.grid.size)
    parts = [(given, ~plain), (given.orthogonal, plain)] if given.orthogonal else [(given, plain | True)]
    return [_solved(sets, design, which) for design, which in parts if which.any()]


def _solved(sets: RowProblem, design: Design, which: np.ndarray) -> Solved:
    solver, loss = sets.stepping.solver, sets.loss
    if solver is not NEWTON and not needs_newton(loss, sets.grid.kinked):
        return Solved(design, which, _by_bfgs(sets, design), np.zeros(sets.free[..., 1:].shape, bool))
    start = _level(sets, design) if loss.built_in else _usable_start(sets, design, [])[0]
    solved = _by_newton(sets, design, which, start)
    # BFGS cannot tell that there is no minimum, nor end on a kink, so Newton's method goes before and after.
    if solver is BFGS and not solved.separating.any():
        solved = _by_newton(sets, design, which, _by_bfgs(sets, design).params)
    stuck = which & ~solved.minima.found & ~solved.separating.any(axis=2)
    if loss.built_in or not stuck.any():
        return solved
    other = _by_bfgs(sets, design)  # a user's loss may have kinks, which have no Hessian
    params, value, found = map(np.where, (stuck[..., None], stuck, stuck), other[:3], solved.minima[:3])
    return solved._replace(minima=Minima(params, value, found, other.history))


def _by_newton(sets: RowProblem, design: Design, which: np.ndarray, start: np.ndarray) -> Solved:
    grid, (l2, l1, _), terms = sets.grid, sets.grid.variants, design.inert.shape[1]
    params, value, found = np.zeros(start.shape), np.zeros(start.shape[:2]), np.zeros(start.shape[:2], bool)
    separating = np.zeros((*value.shape, terms), bool)
    if grid.kinked:
        request = "this loss with l1 or positive"
        limits.refuse_above(limits.MAX_TERMS, terms, request, "terms", "use l2, or fewer columns")
    for index, place in np.ndindex(len(start), len(grid.widths)):
        training, width, first = sets.training_set(design, index), grid.widths[place], place * len(l2)
        # From the strongest penalty down, each minimum is near the last.
        mine = [p for p in np.lexsort((-l1, -l2)).tolist() if which[first + p]]
        search, known = None, None
        for p in mine:
            run, kind = (index, first + p), "own" if l1[p] or grid.positive else "ridge" if l2[p] else "plain"
            if search is None or kind != known or sets.stepping.solver is BFGS:
                axes = (
                    training.own_axes(width) if kind == "own" else sets.whitening(design, index, width, l2[p])
                )
                search, known = Search(training, axes, start[run]), kind
            setting = float(sets.setting[run]) if sets.loss.setting else None
            with beside(training.rows):
                bottom = search.minimum(l2[p], l1[p], grid.positive, setting)
                # With a link, a last step that is still long shows that there is no minimum nearby.
                doubtful = sets.linked and search.is_long(bottom.step)
                if doubtful and not (l1[p] or l2[p]) and search.falls_for_ever(bottom, setting):
                    level = _level(sets, design)[run]
                    separating[run][search.blamed(bottom, level, setting)] = True
            params[run][: 1 + width], value[run] = search.coordinates.theta(bottom.v), bottom.value
            if (
                index == 0
                and kind == "plain"
                and sets.loss.built_in
                and (known_there := search.curvature(bottom.v))
            ):
                sets.curvature = known_there
            found[run] = bottom.found and not doubtful
    return Solved(design, which, Minima(params, value, found, [value.flat[0]]), separating)


def _level(sets: RowProblem, design: Design) -> np.ndarray:
    level = np.zeros(sets.free.shape)
    level[..., 0] = sets.centre * design.intercept
    return level


def _by_bfgs(sets: RowProblem, design: Design) -> Minima:
    start, whitening = _least_squares(design, sets.grid)
    level, evaluate, spread = _level(sets, design), sets.evaluator(design), sets.spread
    if sets.loss.bend is not None and not sets.grid.kinked:
        # Gross outliers drag least squares so far that the way back would lose every digit.
        start = np.where(sets.linked | (design.y_spread[:, None] > 1000 * spread)[..., None], level, start)
        typical = spread * (np.fmin(spread, sets.setting) if sets.loss.robust else spread)
        return minimise(evaluate, start, whitening, Precision(typical, 1e-30 * (spread**2 + sets.centre**2)))
    start, typical = _usable_start(sets, design, [start])
    mirrored = sets.grid.positive & (np.arange(start.shape[-1]) > 0)
    found = minimise_past_kinks(
        _reflected(evaluate, mirrored), start, whitening, Precision(typical), 1e-3 * spread
    )
    if not sets.grid.kinked:
        return found
    # The search ends beside a kink rather than on it.
    params, sizes = (
        np.where(mirrored, abs(found.params), found.params),
        np.linalg.norm(design.factor[..., :-1], axis=1),
    )
    params[..., 1:] *= abs(params[..., 1:]) * sizes[:, None] > 1e-7 * spread[..., None]
    return found._replace(params=params, value=evaluate(params)[0])


def _reflected(evaluate: Evaluate, mirrored: np.ndarray) -> Evaluate:
    """The cost of the marked parameters' absolute values, which has no wall."""

    def at(theta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        signs = np.where(mirrored & (theta < 0), -1, 1)
        value, gradient = evaluate(signs * theta)
        return value, signs * gradient

    return at if mirrored.any() else evaluate


def _usable_start(
    sets: RowProblem, design: Design, candidates: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray]:
    """The best start and a typical loss there. Least squares may lie outside a user's loss's domain."""
    level = _level(sets, design)
    candidates = [*candidates, level, 0 * level]
    if design is sets.design and sets.grid.start is not None:
        candidates.append(sets.start)
    costs = np.array([sets.finite_cost(design, theta) for theta in candidates])
    if costs.min(axis=0).max() == np.inf:
        raise InputError("the loss or its gradient is NaN or infinite at zero and at the least-squares fit")
    start = np.choose(costs.argmin(axis=0)[..., None], candidates)
    seen = sets.probe(sets.predictions(design, start))
    if not np.allclose(seen.losses, seen.alone, rtol=1e-9, atol=1e-12 * np.abs(seen.losses).max()):
        raise InputError("the loss of a row must depend on that row alone; use `weights` to weigh rows")
    typical = np.median(np.abs(seen.losses), axis=2)
    return start, np.where(typical > 0, typical, np.inf)


def _least_squares(design: Design, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The least-squares fits, and coordinates in which their costs are round bowls."""
    (sets, terms), penalties = design.inert.shape, len(grid.l2)
    start = np.zeros((sets, grid.size, 1 + terms))
    whitening = np.zeros(
        (*start.shape, 1 + (rows if is_wide(rows := design.factor.shape[1], terms) else terms))
    )
    for index, penalty in np.ndindex(sets, penalties):
        solution = solve(design.take([index]) if sets > 1 else design, grid.l2[[penalty]], grid.widths)
        start[index, penalty::penalties, 1:] = solution.coef[0, 0]
        for matrix, width in zip(whitening[index, penalty::penalties], grid.widths, strict=True):
            inverse = solution.conditioning[width].inverse
            corner(matrix[1:, 1:], inverse.shape)[:] = inverse
    start[..., 0] = design.y_mean[:, None] - np.matvec(start[..., 1:], design.mean)
    whitening[..., 0, :] = -np.vecmat(design.mean[:, None], whitening[..., 1:, :])
    whitening[..., 0, 0] = design.intercept
    return start, whitening
