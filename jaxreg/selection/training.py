"""The data of one call: its summary, its training sets, and the rows if a solver asks for them."""

__lazy_modules__ = ["jaxreg.runtime.placement", "jaxreg.selection.row_problem"]

import functools
from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from jaxreg.data.columns import Batch, Column, Data
from jaxreg.data.sources import Arrays, Source, open_source
from jaxreg.design.adapted import recurrence_for, sample_with_tails, squeezed
from jaxreg.design.basis import Basis
from jaxreg.design.design import Design, make_design
from jaxreg.design.folds import (
    LEAVE_ONE_OUT,
    Folding,
    Splitter,
    check_size,
    dealt,
    joined,
    rows_by_class,
    select,
)
from jaxreg.design.moments import Moments, concatenate
from jaxreg.design.reduction import reduce_rows, rows_on
from jaxreg.design.terms import Form
from jaxreg.linear.predictor import CLASSICAL
from jaxreg.linear.serial import Stretches
from jaxreg.objective.losses import Loss
from jaxreg.optimize.newton import Local
from jaxreg.results.summary import Summary
from jaxreg.runtime import limits
from jaxreg.runtime.arrays import is_many
from jaxreg.runtime.errors import InputError, Keyword, Message, printable
from jaxreg.runtime.linalg import column_norms
from jaxreg.runtime.placement import holding
from jaxreg.selection.options import DataOptions, Options, Settings
from jaxreg.selection.row_problem import keyed_loss
from jaxreg.selection.summary import across_processes, summarize_source

_MANY_TERMS = 1500


class _ManyTerms(Exception):
    pass


class Training:
    """Set 0 is all the rows. With folds, set k + 1 is what predicts the held-out set k."""

    def __init__(self, X: Data | Summary, y: Column | None, options: Options, settings: Settings) -> None:
        self.settings, self.source, self._options = settings, None, options
        self.counted = "counts" in options
        self.curvature: Local | None = None
        """As `RowProblem.curvature`. It saves the standard errors a pass."""
        self.stretches: Stretches | None = None
        if isinstance(X, Summary):
            _check_summary(X, y, options, settings)
            self.summary = X
        else:
            self.source = open_source(X, y, options)
        placement = settings.placement
        self.whole_here = self.source is not None and not (placement and placement.spans_processes)
        self.deal(settings.folding)

    def deal(self, folding: Folding) -> None:
        """Reduces the rows to these folds, and merges those into training sets."""
        self.__dict__.pop("_all_rows", None)  # they carry their labels
        if self.source is not None:
            if folding.in_order and not folding.rows:
                rows = self.source.scan(functools.partial(rows_by_class, by_class=folding.by_class))
                folding = folding._replace(rows=rows)
            self.settings = settings = self.settings._replace(folding=folding)
            self.summary = across_processes(self._summarized(self.source), settings)
        moments = self.summary.folds.moments.at_degree(max(self.settings.degrees))
        self.held_out: Moments | None = None
        self._splits: list[np.ndarray] = []
        self._tests: list[np.ndarray] = []
        if folding.splitter is not None:
            self._split(folding.splitter, moments)
        elif not self._validates(moments.sets):
            self.sets = moments.total()
        elif folding.forward:
            index = np.arange(moments.sets)
            self.sets = moments.pool(np.where(index < np.append(moments.sets, index[1:])[:, None], index, -1))
            self.held_out = moments.take(index[1:])
        else:
            self.sets, self.held_out = moments.training_sets(), moments
        if self.settings.loss.built_in and self.settings.loss.mean:
            self._require_variety()

    def _summarized(self, source: Source) -> Summary:
        """In Chebyshev's polynomials, unless they do not suit the rows."""
        settings, degree = self.settings, max(self.settings.degrees)
        any_basis = settings.solvers[0].factory is None and not (
            settings.kinked or settings.variants.l2.any()
        )
        summary = None

        def glimpse(stretches: Stretches, form: Form) -> None:
            self.stretches = stretches
            # Terms that are nearly orthogonal save a second pass, which for so many is most of the work.
            if (
                self.whole_here
                and any_basis
                and degree > 2
                and form.width(stretches.rows.X.shape[1]) > _MANY_TERMS
            ):
                raise _ManyTerms

        with suppress(_ManyTerms):
            summary = summarize_source(source, settings, self.counted, glimpse=glimpse)
            if degree == 1 or not self.whole_here or self.stretches is None:
                return summary
            basis = summary.folds.moments.basis
            if not squeezed(
                self.stretches.rows.X, basis.low.min(axis=0), basis.high.max(axis=0), degree, any_basis
            ).any():
                return summary
        sample, tails = self.scan(sample_with_tails, labelled=False)
        outlying = squeezed(sample, tails[0], tails[-1], degree, any_basis)
        if summary is not None and not outlying.any():
            return summary
        with np.errstate(all="ignore"):
            recurrence = recurrence_for(sample, tails, outlying, degree)
        return summarize_source(source, settings, self.counted, recurrence=recurrence)

    def _require_variety(self) -> None:
        loss, means = self.settings.loss, self.sets.mean[:, -1]
        constant = column_norms(self.sets.factor[..., -1:])[:, 0] <= 1e-14 * abs(means)
        for index in np.flatnonzero(constant & (loss.binary | (means == 0)))[:1]:
            where = "every row" if index == 0 else "every row that one of the folds trains on"
            words = self.summary.encoding.classes or ("0", "1")
            fault = f"{printable(self.summary.target)} is {printable(words[round(means[index])])} in {where}"
            remedy = Message("; it is too rare for these ", Keyword("folds")) if index else ""
            needs = "both classes" if loss.binary else "a count above 0"
            raise InputError(f"{fault}, but {loss.name} loss needs {needs}", remedy)

    def _validates(self, found: int) -> bool:
        folds, asked = self._options.get("folds"), self.settings.folding.count
        if folds is None or (not is_many(folds) and folds == 0):
            return folds is None and found > 1 and (asked is not None or self.source is None)
        if self.source is None and found != asked and (asked or 0) < LEAVE_ONE_OUT:
            raise InputError(f"the summary has {found if found > 1 else 'no'} folds; give folds to summarize")
        if asked is not None and found < asked < LEAVE_ONE_OUT:
            raise InputError(
                f"{asked:,} folds need at least as many rows, and there are {self.summary.rows:,}"
            )
        if found < 2:
            raise InputError("cross-validation needs at least two folds, and these rows make only one")
        return True

    def _split(self, splitter: Splitter, whole: Moments) -> None:
        """A splitter's sets may overlap, so each is reduced on its own."""
        if not self.whole_here:
            raise InputError("a splitter needs all the rows in one process; give folds as a count or labels")
        rows, form = self._all_rows, whole.basis.form
        positions = np.arange(len(rows.y))
        try:
            splits = splitter.split(np.asarray(rows.X), np.asarray(rows.y))
            pairs = [(positions[train], positions[test]) for train, test in splits]
        except (ValueError, TypeError, IndexError) as error:
            problem = f"cannot split the {len(positions):,} rows in use ({printable(str(error), 120)})"
            raise InputError(f"the splitter {problem}; for groups, give their labels as folds") from error
        if not pairs or not all(len(train) and len(test) for train, test in pairs):
            raise InputError("the splitter must give rows to train on and rows to test on in every fold")
        check_size(rows.X.shape[1], form, len(positions), len(pairs))
        trains, tests = zip(
            *([reduce_rows(select(rows, part), form, None) for part in pair] for pair in pairs), strict=True
        )
        self.sets, self.held_out = concatenate([whole, *trains]), concatenate(tests)
        self._splits, self._tests = map(list, zip(*pairs, strict=True))

    @functools.cached_property
    def loss(self) -> Loss:
        """As compiled code is to be keyed."""
        return self.settings.loss if self.settings.loss.built_in else keyed_loss(self.settings.loss)

    @property
    def equal_precision(self) -> bool:
        """Whether every observation has the weight 1."""
        return bool(self.sets.weight[0] == self.summary.observations) and "weights" not in self._options

    def widths(self, degrees: list[int]) -> list[int]:
        return [self.sets.basis._replace(degree=degree).width for degree in degrees]

    def design(self, sets: range, degree: int) -> Design:
        settings = self.settings
        moments = (
            self.sets if self.sets.sets == 1 else self.sets.take(slice(sets.start, sets.stop))
        ).at_degree(degree)
        extremes = functools.partial(self._term_extremes, sets.start)
        return make_design(
            moments,
            settings.scale,
            settings.basis == "power",
            settings.intercept,
            extremes,
            settings.loss.mean is not None,
        )

    def scan[Result](self, reducer: Callable[[Iterator[Batch]], Result], labelled: bool = True) -> Result:
        """Another pass over the rows that have weight, with their fold labels if those are wanted."""
        assert self.source is not None
        folding = self.settings.folding if labelled else Folding()
        return self.source.scan(lambda batches: reducer(dealt(map(self.settings.net, batches), folding)))

    def _training_part(self, batch: Batch, index: int) -> Batch:
        if index == 0:
            return batch
        if self._splits:
            return select(batch, self._splits[index - 1])
        labels, fold = np.asarray(batch.labels), self.summary.folds.labels[index - 1]
        return select(
            batch, np.flatnonzero(labels <= fold if self.settings.folding.forward else labels != fold)
        )

    def _term_extremes(self, first: int, bases: Basis, powers: bool) -> np.ndarray:
        """The one thing that a summary cannot tell, so these scalers take a pass of their own."""
        if not self.whole_here:
            raise InputError(
                f"above degree 1, scale='{self.settings.scale}' needs all the rows; use 'zscore'"
            )

        def reduce(batches: Iterator[Batch]) -> np.ndarray:
            low, high = np.full((2, len(bases.low), bases.width), np.inf) * [[[1]], [[-1]]]
            for batch in batches:
                for index in range(len(low)):
                    if len((rows := self._training_part(batch, first + index)).y):
                        seen = rows_on(rows, None).extremes(bases.take(index), powers)
                        low[index], high[index] = (
                            np.minimum(low[index], seen[0]),
                            np.maximum(high[index], seen[1]),
                        )
            return np.array([low, high])

        return reduce(iter([self._all_rows])) if self._splits else self.scan(reduce)

    def rows(self, index: int) -> Batch:
        """One training set, in memory. In a job of several processes, this process's part of it."""
        return self._training_part(self._all_rows, index)

    def held_out_rows(self, index: int) -> Batch:
        """The rows that this training set is scored on."""
        rows = self._all_rows
        if self._tests:
            return select(rows, self._tests[index - 1])
        fold = self.summary.folds.labels[index - 1 + self.settings.folding.forward]
        return select(rows, np.flatnonzero(np.asarray(rows.labels) == fold))

    @functools.cached_property
    def _all_rows(self) -> Batch:
        if self.whole_here:
            most = limits.MAX_ROW_VALUES
            if isinstance(self.source, Arrays) and not isinstance(X := self.source.batch.X, np.ndarray):
                most = max(most, holding(X).most_row_values(split=True))
            limits.refuse_above(
                most,
                self.summary.rows * self.summary.folds.moments.basis.width,
                f"holding {self.summary.rows:,} rows for this loss or solver",
                "values",
                "squared loss on full batches streams at any size",
            )
        if isinstance(self.source, Arrays) and (batch := self.source.batch).weights is None:
            # Slabs of one array, which need not be copied together again.
            labels = [part.labels for part in self.scan(list) if part.labels is not None]
            return self.settings.net(batch)._replace(labels=np.concatenate(labels) if labels else None)
        return joined(self.scan(list))


def _check_summary(summary: Summary, y: Column | None, options: Options, settings: Settings) -> None:
    of_rows = options.keys() & DataOptions.__annotations__.keys() - {
        "degree",
        "intercept",
        "folds",
        "seed",
        "devices",
        "loss",
    }
    if y is not None or of_rows:
        raise InputError(f"a summary has no rows, so it takes no {min(of_rows, default='y')}")
    if settings.folding.in_order or settings.folding.splitter:
        raise InputError("a summary does not hold the order of its rows; give folds to summarize")
    if settings.covariance != CLASSICAL:
        raise InputError("a summary has no rows, so it takes no ", Keyword("covariance"))
    if settings.needs_rows:
        raise InputError(
            "a summary serves squared loss on full batches; other losses and mini-batches need the rows"
        )
    settings.check_against(summary.encoding)
    basis, degree = summary.folds.moments.basis, max(settings.degrees)
    if degree > basis.degree:
        raise InputError(f"the summary goes up to degree {basis.degree}; summarize with degree={degree}")
    encoding = summary.encoding
    recoded = (encoding.baselines or encoding.every_level) and (
        encoding.every_level is None
    ) != settings.intercept
    if recoded or (degree > 1 and basis.through_origin == settings.intercept):
        raise InputError(
            f"above degree 1 or with categories, summarize needs intercept={settings.intercept} too"
        )
