"""The options that say how to step, which `sweep` and `sweep_cost` share, and checks of single values."""

__lazy_modules__ = ["jax", "jaxreg.runtime.placement"]

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Literal, TypedDict

import jax
import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from jaxreg.optimize.problem import DEFAULT_STEPS, Progress, Stepping
from jaxreg.optimize.solvers import (
    ADAM,
    GD,
    SCHEDULES,
    SGD,
    UNIT_FREE_ADAM,
    Factory,
    Solver,
    schedule_for,
    solver_for,
)
from jaxreg.runtime import limits
from jaxreg.runtime.arrays import is_many
from jaxreg.runtime.checks import flag, listed, numbers, whole
from jaxreg.runtime.errors import InputError, Keyword, unknown
from jaxreg.runtime.placement import requested

type Devices = jax.Device | Sequence[jax.Device] | int | str


class SteppingOptions(TypedDict, total=False):
    alpha: ArrayLike | str | None
    steps: int | None
    solver: str | Factory | Sequence[str | Factory] | Mapping[str, str | Factory] | None
    schedule: str | Callable[..., ArrayLike] | None
    dtype: DTypeLike
    record: bool
    devices: Devices | None
    progress: Progress | None


def solvers_in(choice: object) -> list[Solver]:
    choice = list(choice.values()) if isinstance(choice, Mapping) else choice
    choices = list(choice) if is_many(choice) and not hasattr(choice, "update") else [choice]
    if any(isinstance(each, str) and each == "auto" for each in choices):
        raise InputError("solver 'auto' has no learning curve to compare; run it on its own")
    solvers = [solver_for(each) for each in choices]
    for solver in solvers:
        if solver.factory is None and len(solvers) > 1:
            raise InputError(f"solver '{solver.name}' has no learning curve to compare; run it on its own")
    return solvers


def steppings_for(
    options: Mapping[str, object],
    solvers: list[Solver],
    rates: Literal["auto", "grid"],
    others: int,
    alone: bool,
    kinked: bool = False,
) -> list[Stepping]:
    """One for each solver and batch size. `rates` is the default; `others` counts each rate's runs."""
    get = options.get
    steps, epochs = (
        whole(name, get(name), 1, limits.MAX_STEPS) if name in options else None
        for name in ("steps", "epochs")
    )
    sizes = [
        None if size is None else whole("batch_size", size, 1, limits.MAX_STEPS)
        for size in listed(get("batch_size"))
    ]
    batch_size, compared = next(filter(None, sizes), None), len(solvers) * len(sizes) > 1
    if epochs and steps:
        raise InputError("give ", Keyword("steps"), " or ", Keyword("epochs"), ", not both")
    if epochs and not (batch_size or SGD in solvers):
        needs = (Keyword("solver", "sgd"), " or a ", Keyword("batch_size"))
        raise InputError(Keyword("epochs"), " counts passes of mini-batches, so it needs ", *needs)
    if solvers[0].searches and len(solvers) == 1 and (batch_size or "schedule" in options):
        takes = (Keyword("batch_size"), " or ", Keyword("schedule"))
        raise InputError(f"{solvers[0].name} searches along the full cost, so it takes no ", *takes)
    progress, alpha = get("progress", _silent), get("alpha")
    if not callable(progress):
        raise InputError("progress must be a function that takes the fraction done")
    automatic = isinstance(alpha, str) and alpha == "auto"
    schedule = schedule_for(get("schedule", "constant"))
    common = Stepping(
        solvers[0],
        rates="auto" if automatic else rates if alpha is None else numbers("alpha", alpha),
        steps=steps,
        until_converged=alone and steps is None and schedule is None,
        epochs=epochs,
        batch_size=batch_size,
        schedule=schedule,
        dtype=_dtype(get("dtype", np.float64)),
        record=flag("record", get("record", False)),
        kept=0,
        placement=requested(options["devices"]) if "devices" in options else None,
        progress=progress,
        kinked=kinked,
    )
    kept = max(2, limits.HISTORY_VALUES // (common.rate_count * len(solvers) * len(sizes) * others))

    def sizes_for(solver: Solver) -> list[int | None]:
        if len(solvers) > 1 and (solver is GD or solver.searches):  # beside others, these take all the rows
            return [None]
        return [1] if solver is SGD and not batch_size else sizes

    def own(solver: Solver, name: str, size: int | None) -> Stepping:
        mine = common._replace(solver=solver, name=name, kept=kept, batch_size=size)
        if solver is ADAM and isinstance(mine.rates, str) and not kinked:  # whose gradient has no unit
            mine = mine._replace(solver=UNIT_FREE_ADAM)
        if compared:  # each gets as many passes over the data
            passes = steps or epochs or DEFAULT_STEPS
            mine = mine._replace(steps=None if size else passes, epochs=passes if size else None)
            mine = mine._replace(schedule=None if solver.searches else schedule)
        if (
            (mine.batch_size or (kinked and solver.factory and not solver.searches))
            and "schedule" not in options
            and isinstance(mine.rates, str)
            and mine.rates == "auto"
        ):
            # At a constant rate, they never settle.
            return mine._replace(
                schedule=SCHEDULES["linear"], until_converged=mine.until_converged and not kinked
            )
        return mine

    named = zip(solvers, _names(get("solver"), solvers), strict=True)
    return [own(solver, name, size) for solver, name in named for size in sizes_for(solver)]


def _names(chosen: object, solvers: list[Solver]) -> list[str]:
    """Solvers of the same name are numbered."""
    if isinstance(chosen, Mapping):
        return list(map(str, chosen))
    names = [solver.name for solver in solvers]
    return [name + f" {place}" * (names.count(name) > 1) for place, name in enumerate(names, 1)]


def labels_for(stepping: Stepping, count: int) -> dict[str, np.ndarray]:
    """For that many runs. The method is what a model names as its solver."""
    method = stepping.name if stepping.solver.foreign else stepping.solver.name
    labels = {"solver": stepping.name, "method": method, "unit": "epoch" if stepping.batch_size else "step"}
    return {name: np.full(count, text) for name, text in labels.items()}


def _silent(done: float) -> None:
    pass


def count_runs(options: Mapping[str, object], sweeping: bool) -> None:
    """Checks the size of the grid from lengths alone, so that an absurd one is never built."""
    count = 1
    for name in ("alpha", "degree", "l2", "l1", "quantile", "solver", "scale", "batch_size", "seed"):
        if is_many(values := options.get(name)) and not hasattr(values, "init"):
            # `len` overflows on a huge range.
            count *= -((values.start - values.stop) // values.step) if type(values) is range else len(values)
            if count <= 0:
                raise InputError(Keyword(name), " is empty")
            if count > 1 and not sweeping:
                raise InputError(Keyword(name), " has several values; use sweep to run them all")
    limits.refuse_above(limits.MAX_RUNS, count, "this sweep", "runs", "use a coarser grid")


def check_results(steppings: Sequence[Stepping], others: int, size: int, unit: str) -> None:
    """Refuses a sweep whose results, of `size` numbers for each run, would be too large."""
    first = steppings[0]
    count = first.rate_count * len(steppings) * others
    runs = f"a sweep of {count:,} runs of {size:,} {unit}"
    limits.refuse_above(limits.MAX_COEFFICIENTS, count * size, runs, "coefficients", "use a coarser grid")
    if first.record:
        values = 2 * count * (size + 1) * min(first.steps or first.epochs or 2000, first.kept)
        limits.refuse_above(limits.MAX_RECORDED_VALUES, values, f"recording {runs}", "values", "record less")


def _dtype(dtype: object) -> type[np.floating]:
    for known in (np.float64, np.float32):
        with suppress(TypeError, ValueError):
            if np.dtype(known) == dtype:
                return known
    raise unknown("dtype", getattr(dtype, "__name__", dtype), ("float64", "float32"))
