"""The options of `fit`, `sweep` and `diagnose`, checked once, before any data is read."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike

from jaxreg.data.columns import Encoding
from jaxreg.data.sources import SourceOptions
from jaxreg.design.batch import Batch
from jaxreg.design.folds import DEFAULT_FOLDS, LEAVE_ONE_OUT, SCHEMES, Folding, Splitter, checked_term_count
from jaxreg.design.scaling import SCALERS
from jaxreg.design.terms import ALONE, NUMBER, Form
from jaxreg.linear.predictor import CLASSICAL, CLUSTERED, COVARIANCES
from jaxreg.objective.losses import Loss, loss_for
from jaxreg.optimize.problem import Stepping
from jaxreg.optimize.solvers import BFGS, DIRECT, GD, NEWTON, SGD, Solver
from jaxreg.runtime import limits
from jaxreg.runtime.arrays import is_many
from jaxreg.runtime.checks import choice, flag, listed, numbers, whole
from jaxreg.runtime.errors import InputError, Keyword
from jaxreg.selection.grid import Variants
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
    seed: int | Sequence[int]
    devices: Devices | None


class Options(DataOptions, SteppingOptions, total=False):
    """docs/library.md describes each."""

    start: tuple[ArrayLike, float] | None
    scale: str | Sequence[str]
    basis: str
    l2: ArrayLike | str
    l1: ArrayLike | str
    positive: bool
    delta: float | None
    quantile: ArrayLike | None
    covariance: str | None
    batch_size: int | Sequence[int | None] | None
    epochs: int | None


class Settings(NamedTuple):
    steppings: list[Stepping]
    degrees: list[int]
    variants: Variants
    automatic: tuple[str, ...]
    """The penalties whose strengths are still fractions of a scale that the data will give."""
    positive: bool
    covariance: str
    covariance_asked: bool
    start: np.ndarray | None
    scales: list[str]
    seeds: list[int]
    basis: str
    loss: Loss
    delta: float | None
    intercept: bool
    folding: Folding

    @property
    def solvers(self) -> list[Solver]:
        return [stepping.solver for stepping in self.steppings]

    @property
    def scale(self) -> str:
        return self.scales[0]

    @property
    def models(self) -> int:
        return len(self.degrees) * len(self.variants.l2)

    @property
    def kinked(self) -> bool:
        return self.positive or bool(self.variants.l1.any())

    @property
    def placement(self) -> "Placement | None":
        return self.steppings[0].placement

    @property
    def needs_rows(self) -> bool:
        return any(map(self.visits_rows, self.steppings))

    def visits_rows(self, stepping: Stepping) -> bool:
        return not self.loss.quadratic or stepping.batch_size is not None or stepping.solver in (BFGS, NEWTON)

    def net(self, batch: Batch) -> Batch:
        """For a loss of the residual, an offset is a change of y."""
        if batch.offset is None or not self.loss.of_residual:
            return batch
        return batch._replace(y=batch.y - batch.offset, offset=None)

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
        check_results(self.steppings, self.models * len(self.scales) * len(self.seeds), terms, "terms")
        if self.start is not None and min(self.degrees) < degree:
            raise InputError(Keyword("start"), " fits one degree only, and this sweep has several")
        if self.start is not None and len(self.start) != 1 + terms:
            given = len(self.start) - 1
            raise InputError(Keyword("start"), f" has {given} coefficients but there are {terms} terms")


def settle(options: Mapping[str, object], sweeping: bool) -> Settings:
    """Fills in the defaults, of which some depend on other options."""
    get = options.get
    count_runs(options, sweeping)
    degrees = [whole("degree", degree, 1, limits.MAX_DEGREE) for degree in listed(get("degree", 1))]
    scales = [choice("scale", scale, SCALERS) for scale in listed(get("scale", "zscore"))]
    seeds = [whole("seed", seed, 0, 2**63 - 1) for seed in listed(get("seed", 0))]
    for name, values in (("scale", scales), ("seed", seeds)):
        if len(set(values)) < len(values):
            raise InputError(Keyword(name), " has the same value twice")
    loss, positive = loss_for(get("loss", "squared")), flag("positive", get("positive", False))
    automatic = tuple(
        name for name in ("l2", "l1") if isinstance(value := get(name), str) and value == "auto"
    )
    variants, start = (
        _variants(options, loss, automatic),
        _start(options["start"]) if "start" in options else None,
    )
    if positive and start is not None and (start[1:] < 0).any():
        raise InputError(
            Keyword("start"), " has a negative coefficient, which ", Keyword("positive"), " forbids"
        )
    if "delta" in options and not loss.robust:
        raise InputError(
            Keyword("delta"),
            " is the threshold of a robust loss, so it needs ",
            Keyword("loss", "huber"),
            " or 'log_cosh'",
        )
    if is_many(get("delta")):
        raise InputError(Keyword("delta"), " must be one number")
    # A penalty acts on scaled coefficients, so with one, each scale is another model.
    penalised = variants.l2.any() or variants.l1.any()
    models = len(degrees) * len(variants.l2) * (len(scales) if penalised else 1)
    rivals = models // len(set(variants.quantile.tolist())) if loss.setting == "quantile" else models
    compares_rates = sweeping and models == 1
    solvers = _solvers(options, loss, compares_rates, positive or bool(variants.l1.any()))
    rates: Literal["auto", "grid"] = "grid" if compares_rates and solvers[0].factory else "auto"
    folding = folding_for(get("folds", DEFAULT_FOLDS if rivals > 1 else 0))
    if automatic and not sweeping and isinstance(get("folds"), int) and get("folds") == 0:
        raise InputError(
            Keyword(automatic[0], "auto"), " is chosen on held-out rows, so it needs ", Keyword("folds")
        )
    others = len(degrees) * len(variants.l2) * len(scales) * len(seeds)
    return Settings(
        steppings=steppings_for(options, solvers, rates, others, not sweeping, loss.rounded is not None),
        degrees=degrees,
        variants=variants,
        automatic=automatic,
        positive=positive,
        covariance=_covariance(options),
        covariance_asked="covariance" in options or "clusters" in options,
        start=start,
        scales=scales,
        seeds=seeds,
        # Orthogonal terms with positive coefficients can have negative ones in plain powers.
        basis=choice("basis", get("basis", "power" if positive else "orthogonal"), BASES),
        loss=loss,
        delta=numbers("delta", get("delta")).item() if "delta" in options else None,
        intercept=flag("intercept", get("intercept", True)),
        folding=folding._replace(
            seed=seeds[0],
            by_class=loss.binary and not folding.in_order and folding.count != LEAVE_ONE_OUT,
        ),
    )


def _variants(options: Mapping[str, object], loss: Loss, automatic: tuple[str, ...]) -> Variants:
    if "quantile" in options and loss.setting != "quantile":
        raise InputError(Keyword("quantile"), " needs ", Keyword("loss", "quantile"))
    levels = numbers("quantile", options.get("quantile", 0.5)) if loss.setting == "quantile" else [np.nan]
    if np.max(levels) >= 1:
        raise InputError(Keyword("quantile"), f" must lie between 0 and 1; got {np.max(levels):g}")
    l2, l1 = (
        fractions(name, loss, len(automatic))
        if name in automatic
        else numbers(name, options.get(name, 0), zero_allowed=True)
        for name in ("l2", "l1")
    )
    if len(l1) * len(l2) * len(levels) == 1:
        return Variants(l2, l1, np.asarray(levels))
    return Variants._make(part.ravel() for part in np.meshgrid(l2, l1, levels, indexing="ij"))


def fractions(name: str, loss: Loss, automatic: int) -> np.ndarray:
    """An automatic grid, falling: for l1, from the least strength that makes every coefficient zero."""
    if name == "l2":
        return np.geomspace(100, 1e-6, 17 if automatic == 1 else 5)
    return np.geomspace(1, 1e-3, 100 if loss.quadratic else 31)


def _covariance(options: Mapping[str, object]) -> str:
    kind = choice("covariance", options.get("covariance", CLASSICAL), COVARIANCES)
    if "clusters" in options and kind != CLASSICAL:
        raise InputError("give ", Keyword("covariance"), " or ", Keyword("clusters"), ", not both")
    return CLUSTERED if "clusters" in options else kind


def needs_newton(loss: Loss, kinked: bool) -> bool:
    """BFGS cannot give exact zeros or a vertex, nor tell that a link's cost has no minimum."""
    return kinked or loss.rounded is not None or loss.mean is not None


def _solvers(options: Mapping[str, object], loss: Loss, compares_rates: bool, kinked: bool) -> list[Solver]:
    chosen = options.get("solver", "auto")
    stepping = [name for name in ("batch_size", "epochs", "alpha", "steps", "schedule") if name in options]
    stepping += ["record"] * bool(options.get("record"))
    if isinstance(chosen, str | list | tuple) and chosen in ("auto", ["auto"], ("auto",)):
        if stepping or compares_rates:
            return [SGD if {"batch_size", "epochs"} & options.keys() else GD]
        return [DIRECT if loss.quadratic else NEWTON if needs_newton(loss, kinked) else BFGS]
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
