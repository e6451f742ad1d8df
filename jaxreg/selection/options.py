"""The options of `fit`, `sweep` and `diagnose`, checked once, before any data is read."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from jaxreg.data.columns import Encoding
from jaxreg.data.sources import SourceOptions
from jaxreg.design.folds import DEFAULT_FOLDS, SCHEMES, Folding, Splitter, checked_term_count
from jaxreg.design.scaling import SCALERS
from jaxreg.design.terms import ALONE, NUMBER, Form
from jaxreg.objective.losses import Loss, loss_for
from jaxreg.optimize.problem import Stepping
from jaxreg.optimize.solvers import BFGS, DIRECT, GD, SGD, Solver
from jaxreg.runtime import limits
from jaxreg.runtime.arrays import is_many
from jaxreg.runtime.checks import choice, flag, numbers, whole
from jaxreg.runtime.errors import InputError, Keyword
from jaxreg.selection.stepping import (
    Devices,
    SteppingOptions,
    check_results,
    count_runs,
    solvers_in,
    steppings_for,
)

if TYPE_CHECKING:
    from jaxreg.runtime.placement import Placement

BASES = ("orthogonal", "power")


class DataOptions(SourceOptions, total=False):
    """Which columns and rows are used, and how they are reduced."""

    degree: int | Sequence[int]
    intercept: bool
    seed: int
    devices: Devices | None


class Options(DataOptions, SteppingOptions, total=False):
    """docs/library.md describes each."""

    start: tuple[ArrayLike, float] | None
    scale: str
    basis: str
    l2: ArrayLike
    delta: float | None
    batch_size: int | None
    epochs: int | None


class Settings(NamedTuple):
    steppings: list[Stepping]
    degrees: list[int]
    l2: np.ndarray
    start: np.ndarray | None
    scale: str
    basis: str
    loss: Loss
    delta: float | None
    intercept: bool
    folding: Folding

    @property
    def solvers(self) -> list[Solver]:
        return [stepping.solver for stepping in self.steppings]

    @property
    def placement(self) -> "Placement | None":
        return self.steppings[0].placement

    @property
    def needs_rows(self) -> bool:
        return any(map(self.visits_rows, self.steppings))

    def visits_rows(self, stepping: Stepping) -> bool:
        return not self.loss.quadratic or stepping.batch_size is not None or stepping.solver is BFGS

    def form(self, encoding: Encoding) -> Form:
        """At the highest degree."""
        degree, groups = max(self.degrees), encoding.groups
        if max(groups, default=NUMBER) == NUMBER:
            groups = ()
        elif encoding.every_level is not None:
            first = groups.index(0)
            groups = (*groups[:first], ALONE, *groups[first + 1 :])
        return Form(degree, degree > 1 and not self.intercept, groups)

    def check_against(self, encoding: Encoding) -> None:
        """Refuses what cannot be done with these columns, before the pass over the rows."""
        degree = max(self.degrees)
        terms = checked_term_count(len(encoding.names), self.form(encoding))
        check_results(self.steppings, len(self.degrees) * len(self.l2), terms, "terms")
        if self.start is not None and min(self.degrees) < degree:
            raise InputError(Keyword("start"), " fits one degree only, and this sweep has several")
        if self.start is not None and len(self.start) != 1 + terms:
            given = len(self.start) - 1
            raise InputError(Keyword("start"), f" has {given} coefficients but there are {terms} terms")


def settle(options: Mapping[str, object], sweeping: bool) -> Settings:
    """Fills in the defaults, of which some depend on other options."""
    get = options.get
    count_runs(options, sweeping)
    degree = get("degree", 1)
    degrees = [whole("degree", d, 1, limits.MAX_DEGREE) for d in (degree if is_many(degree) else [degree])]
    l2, loss = numbers("l2", get("l2", 0), zero_allowed=True), loss_for(get("loss", "squared"))
    if "delta" in options and not loss.robust:
        raise InputError(
            Keyword("delta"),
            " is the threshold of a robust loss, so it needs ",
            Keyword("loss", "huber"),
            " or 'log_cosh'",
        )
    if is_many(get("delta")):
        raise InputError(Keyword("delta"), " must be one number")
    models = len(degrees) * len(l2)
    compares_rates = sweeping and models == 1
    solvers = _solvers(options, loss, compares_rates)
    rates: Literal["auto", "grid"] = "grid" if compares_rates and solvers[0].factory else "auto"
    return Settings(
        steppings=steppings_for(options, solvers, rates, models, alone=not sweeping),
        degrees=degrees,
        l2=l2,
        start=_start(options["start"]) if "start" in options else None,
        scale=choice("scale", get("scale", "zscore"), SCALERS),
        basis=choice("basis", get("basis", "orthogonal"), BASES),
        loss=loss,
        delta=numbers("delta", get("delta")).item() if "delta" in options else None,
        intercept=flag("intercept", get("intercept", True)),
        folding=folding_for(get("folds", DEFAULT_FOLDS if models > 1 else 0))._replace(
            seed=whole("seed", get("seed", 0), 0, 2**63 - 1)
        ),
    )


def _solvers(options: Mapping[str, object], loss: Loss, compares_rates: bool) -> list[Solver]:
    chosen = options.get("solver", "auto")
    stepping = [name for name in ("batch_size", "epochs", "alpha", "steps", "schedule") if name in options]
    stepping += ["record"] * bool(options.get("record"))
    if isinstance(chosen, str | list | tuple) and chosen in ("auto", ["auto"], ("auto",)):
        if stepping or compares_rates:
            return [SGD if {"batch_size", "epochs"} & options.keys() else GD]
        return [DIRECT if loss.quadratic else BFGS]
    solvers = solvers_in(chosen)
    if solvers[0].factory is None and stepping:
        name = solvers[0].name
        raise InputError(
            f"the {name} solver goes straight to the optimum, so ", Keyword(stepping[0]), " does not apply"
        )
    if solvers == [DIRECT] and not loss.quadratic:
        raise InputError("the direct solver handles squared loss only; leave ", Keyword("solver"), " unset")
    return solvers


def folding_for(folds: object) -> Folding:
    if isinstance(folds, str):
        return SCHEMES.get(folds, Folding())  # otherwise a column of labels
    if hasattr(folds, "split"):
        return Folding(splitter=cast("Splitter", folds))
    if is_many(folds) or folds == 0:
        return Folding()
    return Folding(whole("folds", folds, 2, limits.MAX_SUMMARY_VALUES))


def _start(start: object) -> np.ndarray:
    try:
        w, b = start if is_many(start) else ()
        theta = np.append(np.asarray(b, float).reshape(1), np.asarray(w, float))
    except (TypeError, ValueError):
        raise InputError("start must be a pair (w, b) of the coefficients and the intercept") from None
    if not np.isfinite(theta).all():
        raise InputError(Keyword("start"), " holds NaN or infinity")
    return theta
