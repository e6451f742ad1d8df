"""Plans and runs a sweep: every solver, rate, degree and penalty, on all rows and on each fold's."""

__lazy_modules__ = ["jaxreg.runtime.placement", "jaxreg.selection.on_rows", "jaxreg.selection.row_problem"]

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from jaxreg.design.design import Design
from jaxreg.linear.direct import Conditioning, is_wide
from jaxreg.linear.predictor import CLASSICAL
from jaxreg.optimize.problem import DEFAULT_STEPS, Stepping, share
from jaxreg.optimize.runs import DIVERGED, Runs, joined
from jaxreg.optimize.solvers import DIRECT, NEWTON
from jaxreg.results.coefficients import Fits, How
from jaxreg.runtime.errors import InputError
from jaxreg.runtime.placement import precision
from jaxreg.runtime.threads import blas_for
from jaxreg.selection.assessment import assess, common_delta
from jaxreg.selection.grid import Grid, Variants
from jaxreg.selection.on_rows import descend_on_rows, minimise_on_rows, warn_of_a_link
from jaxreg.selection.on_summary import descend_on_summary, solve_exactly
from jaxreg.selection.options import Settings
from jaxreg.selection.row_problem import RowProblem
from jaxreg.selection.stepping import labels_for
from jaxreg.selection.strengths import with_strengths
from jaxreg.selection.training import Training
from jaxreg.selection.validation import HeldOutErrors, without_refits

_CHUNK_VALUES = 4_000_000
_OPTIONAL_LABELS = ("delta", "cv_loss", "cv_loss_stderr", "cv_mse", "cv_stderr")


class Block(NamedTuple):
    """The runs that share a solver and a design. These are positions in the settings."""

    solver: int
    degrees: list[int]
    penalties: slice
    sets: int
    """How many training sets it can take at a time in bounded memory."""


def run_sweep(training: Training, leave_one_out: bool = False) -> list[Fits] | None:
    """The runs of each seed and scale, which are those of a sweep of that seed and scale alone.

    With `leave_one_out`, for a `training` without folds: None if the errors would need refits.
    """
    settings, parts, strengths = training.settings, [], dict[str, Variants]()
    count, folding = len(settings.seeds) * len(settings.scales), settings.folding
    for index, (seed, scale) in enumerate(itertools.product(settings.seeds, settings.scales)):
        if seed != training.settings.folding.seed and folding.count and not folding.in_order:
            training.deal(folding._replace(seed=seed))
        steppings = [
            s._replace(progress=share(s.progress, index, index + 1, count)) for s in settings.steppings
        ]
        own = settings._replace(steppings=steppings, scales=[scale], folding=folding._replace(seed=seed))
        training.settings, training.curvature = own, None
        if settings.automatic:
            strengths[scale] = strengths.get(scale) or with_strengths(training)
            training.settings = own._replace(variants=strengths[scale], automatic=())
        if (fits := _run_part(training, leave_one_out)) is None:
            return None
        if settings.solvers == [DIRECT] and training.whole_here:
            fits.polish(lambda: training.rows(0))
        parts.append(fits)
    return parts


def _run_part(training: Training, leave_one_out: bool) -> Fits | None:
    settings, blocks, parts, places = training.settings, list(_plan(training)), [], []
    designs: dict[bool, Design] = {}
    conditioning: dict[bool, dict[int, Conditioning]] = {False: {}, True: {}}
    delta = settings.delta or (common_delta(training) if settings.loss.robust and training.held_out else None)
    for index, block in enumerate(blocks):
        stepping = settings.steppings[block.solver]
        stepping = stepping._replace(progress=share(stepping.progress, index, index + 1, len(blocks)))
        degrees = [settings.degrees[i] for i in block.degrees]
        grid = Grid(
            training.widths(degrees),
            settings.variants.take(block.penalties),
            settings.start,
            settings.positive,
        )
        with blas_for(training.sets.basis.width):
            design, runs, errors = _run_block(
                training, grid, stepping, max(degrees), block.sets, conditioning[max(degrees) > 1], delta
            )
        if (
            leave_one_out
            and (
                errors := training.scan(
                    functools.partial(without_refits, design, grid, settings.scale == "zscore")
                )
            )
            is None
        ):
            return None
        designs[max(degrees) > 1], count = design, len(runs.cost)
        degree, penalty, rate = np.indices((len(degrees), len(grid.l2), count // grid.size)).reshape(3, -1)
        labels = {
            **dict.fromkeys(_OPTIONAL_LABELS, np.full(count, np.nan)),
            **runs.labels,
            **({} if errors is None else errors.labels(runs.status == DIVERGED)),
            **grid.variants.take(penalty)._asdict(),
            **labels_for(stepping, count),
            "batch_size": np.full(count, stepping.batch_size or np.nan),
            "seed": np.full(count, settings.folding.seed),
            "scale": np.full(count, settings.scale),
            "degree": np.array(degrees)[degree],
        }
        parts.append(runs._replace(labels=labels))
        places.append(
            (penalty + block.penalties.start, np.array(block.degrees)[degree], rate, 0 * rate + block.solver)
        )
    runs = joined(parts)
    if settings.models > 1:
        runs = runs.take(np.lexsort(np.concatenate(places, axis=1)))
    moments = training.sets if training.sets.sets == 1 else training.sets.take([0])
    how = How(
        settings.loss,
        settings.scale,
        settings.basis,
        settings.start,
        settings.positive,
        settings.covariance,
        training.equal_precision,
        settings.intercept,
        settings.covariance_asked,
    )
    fits = Fits(
        runs, settings.models, training.summary, moments, designs, conditioning, how, training.stretches
    )
    if not (settings.loss.quadratic and settings.covariance == CLASSICAL):
        with blas_for(training.sets.basis.width):
            assess(training, fits)
    return fits


def can_leave_one_out_directly(settings: Settings) -> bool:
    """A penalty depends on each set's scaling, which has a formula only for plain or z-scored powers."""
    fixed_terms, l2 = max(settings.degrees) == 1 or settings.basis == "power", settings.variants.l2
    known = fixed_terms and set(settings.scales) <= {"none", "zscore" if settings.intercept else "none"}
    smooth = settings.solvers == [DIRECT] and not settings.kinked
    return smooth and settings.placement is None and (known or not l2.any())


def _plan(training: Training) -> Iterator[Block]:
    """Degrees above 1 are leading columns of the highest, so they are solved together."""
    settings, variants = training.settings, len(training.settings.variants.l2)
    straight = [i for i, degree in enumerate(settings.degrees) if degree == 1]
    curved = [i for i, degree in enumerate(settings.degrees) if degree > 1]
    for index, stepping in enumerate(settings.steppings):
        for degrees in filter(None, (straight, curved)):
            terms = 1 + max(training.widths([settings.degrees[i] for i in degrees]))
            wide = is_wide(rows := training.sets.factor.shape[1], terms - 1)
            per_set = matrix = 4 * terms * (2 * rows if wide else terms)
            history = min(stepping.kept, stepping.steps or stepping.epochs or DEFAULT_STEPS)
            history *= 100 if stepping.until_converged else 1
            per_run = terms + history * (1 + 2 * terms * stepping.record) * bool(stepping.solver.factory)
            per_penalty = len(degrees) * (matrix + stepping.rate_count * per_run)
            if stepping.solver is DIRECT:
                per_penalty = len(degrees) * terms
            elif stepping.solver is NEWTON and settings.loss.built_in:
                per_set, per_penalty = per_set + training.summary.rows * terms, len(degrees) * terms
            elif settings.visits_rows(stepping):
                per_set += training.summary.rows * terms
                per_penalty += len(degrees) * min(training.summary.rows, 4096)
            penalties = min(variants, max(1, _CHUNK_VALUES // per_penalty))
            sets = 1 if stepping.batch_size else max(1, _CHUNK_VALUES // (per_set + penalties * per_penalty))
            for first in range(0, variants, penalties):
                yield Block(index, degrees, slice(first, first + penalties), sets)


def _run_block(
    training: Training,
    grid: Grid,
    stepping: Stepping,
    degree: int,
    chunk: int,
    conditioning: dict[int, Conditioning],
    delta: float | None,
) -> tuple[Design, Runs, HeldOutErrors | None]:
    """The design and the runs of all rows, and their errors on held-out rows. Adds to `conditioning`.

    `delta` is the threshold that a robust loss is scored with.
    """
    settings, count = training.settings, training.sets.sets
    errors = None
    for first in range(0, count, chunk):
        sets = range(first, min(first + chunk, count))
        design = training.design(sets, degree)
        now = stepping._replace(progress=share(stepping.progress, first, sets.stop, count))
        if stepping.dtype is np.float32 and stepping.solver.factory:
            _check_single_precision(design)
        if stepping.solver is DIRECT:
            runs, known = solve_exactly(design, grid)
            conditioning |= known if first == 0 and grid.unpenalised[0] else {}
        elif not settings.visits_rows(stepping):
            runs = descend_on_summary(design, grid, now)
        else:
            with precision():
                rows = RowProblem(
                    design,
                    grid,
                    list(map(training.rows, sets)),
                    training.loss,
                    settings.delta,
                    now,
                    conditioning if first == 0 else {},
                )
                runs = (
                    minimise_on_rows(rows)
                    if stepping.solver.factory is None
                    else descend_on_rows(rows, settings.folding.seed)
                )
                if first == 0 and count > 1 and not (settings.loss.built_in or settings.loss.mean):
                    warn_of_a_link(rows)
                if first == 0 and stepping.solver is NEWTON:
                    training.curvature = rows.curvature or training.curvature
                del rows  # a fold's rows are a copy, and the next fold's are about to be made
        now.progress(1)
        if training.held_out is None:
            return design, runs, None
        if errors is None:
            # Copies, so that the folds' arrays can be freed.
            whole = design.take([0]), runs.take(np.arange(len(runs.cost) // len(sets)))
            errors = HeldOutErrors()
            if isinstance(stepping.rates, str) and stepping.rates == "grid":  # every fold must try the same
                stepping = stepping._replace(rates=whole[1].alpha)
        quantile = np.resize(grid.variants.quantile, len(sets) * grid.size)
        runs = runs.labelled(quantile=quantile.repeat(len(runs.cost) // len(quantile)))
        errors.add_refits(training, design, runs, first, delta)
    return *whole, errors


def _check_single_precision(design: Design) -> None:
    """Costs are squares, and one that underflows or overflows would make the verdict false."""
    largest = max(np.abs(part).max() for part in (design.factor, design.mean, design.y_mean))
    if largest > 1e15 or 0 < design.y_spread.min() < 1e-14:
        raise InputError("these numbers are too large or too small to square in float32; use float64")
