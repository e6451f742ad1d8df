"""A fitted model: its coefficients, its predictions and their intervals."""

__lazy_modules__ = ["jax", "jaxreg.results.model_format"]

import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, cast

import jax
import numpy as np

from jaxreg.data.columns import Column, Data, Encoding, as_table
from jaxreg.data.columns.derived import needed_by
from jaxreg.data.columns.observed import without_totals
from jaxreg.data.columns.outcomes import require_accepted
from jaxreg.data.columns.table import rows_from
from jaxreg.data.sources import as_numbers, checked_sizes
from jaxreg.design.host_rows import in_blocks
from jaxreg.linear.predictor import CLASSICAL, Predictor, Uncertainty
from jaxreg.linear.tails import f_tail
from jaxreg.objective.losses import LOSSES, SQUARED, Loss
from jaxreg.objective.means import IDENTITY, mean_of
from jaxreg.results.model_format import write
from jaxreg.results.model_text import INTERCEPT, text_of
from jaxreg.results.scoring import Score, score_of, values_of
from jaxreg.runtime.arrays import float64_on_devices, is_traced
from jaxreg.runtime.errors import (
    ConvergenceWarning,
    DataWarning,
    DivergenceError,
    InputError,
    Keyword,
    Spelling,
    printable,
    unknown,
)

if TYPE_CHECKING:
    import pandas

INTERVALS = ("confidence", "prediction")

_PROBES = 256
_VISIBLE = 1e-3  # the share of the predictions' range by which printed coefficients may miss them
_FULL_DIGITS = 17
_SMALL_COVARIANCE = 200  # terms; a larger one is saved only if it was asked for


class Printed(NamedTuple):
    """The coefficients to show, of which `digits` are needed to reproduce the model."""

    coef: np.ndarray
    intercept: float
    digits: int
    instead: str = ""
    """If these are not the model's `coef` and `intercept`, a sentence that says what they are."""


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """docs/library.md describes each attribute. One that does not apply is None."""

    target: str
    encoding: Encoding
    predictor: Predictor
    uncertainty: Uncertainty | None
    coef: np.ndarray
    intercept: float
    stderr: np.ndarray | None
    intercept_stderr: float | None
    scaled_coef: np.ndarray
    scaled_intercept: float
    shift: np.ndarray
    divisor: np.ndarray
    status: str
    initial_cost: float | None
    cost: float
    r2: float
    rmse: float
    cv_mse: float | None
    cv_loss: float | None
    adjusted_r2: float | None
    f_statistic: float | None
    aic: float | None
    deviance: float | None
    dispersion: float | None
    rank: int | None
    about_errors: str
    solver: str
    loss: str
    mean: str
    own_loss: Loss | None
    """A user's, which is not saved."""
    scale: str
    basis: str
    alpha: float | None
    l2: float
    l1: float
    positive: bool
    quantile: float | None
    delta: float | None
    rows: int
    dropped_rows: int
    constant: tuple[str, ...]
    collinear: tuple[str, ...]
    notes: tuple[str, ...]
    history: np.ndarray
    history_steps: np.ndarray
    path: np.ndarray | None
    gradients: np.ndarray | None

    @property
    def degree(self) -> int:
        return self.predictor.basis.degree

    @property
    def least_squares(self) -> bool:
        return self.loss == SQUARED.name

    @cached_property
    def features(self) -> list[str]:
        return self.predictor.basis.form.names(self.encoding.names)

    @property
    def baselines(self) -> dict[str, str]:
        """For each category, the level that the coefficients of its other levels are measured from."""
        return self.encoding.baselines

    @cached_property
    def coef_reproduces(self) -> bool:
        """Whether `coef` and `intercept`, in plain powers, give the model's predictions over its range."""
        return not self.printed().instead

    @np.errstate(all="ignore")
    def printed(self, least_digits: int = 6) -> Printed:
        """`coef` and `intercept` if enough digits make them reproduce the model, or else scaled ones."""
        predictor, X = self.predictor, self._probes()
        wanted = predictor(X)
        X, wanted = X[np.isfinite(wanted)], wanted[np.isfinite(wanted)]
        if not len(X):  # a run that overflowed
            return Printed(self.coef, self.intercept, least_digits)
        size, spread = np.abs(wanted).max(), np.ptp(wanted)
        if (
            self.rmse > 0 and self.r2 < 1 and self.mean == IDENTITY
        ):  # where no row lay, a polynomial can swing far wider than the target
            spread = min(spread, 4 * self.rmse / np.sqrt(1 - self.r2))
        tolerance = max(_VISIBLE * (spread or size), 1e-14 * size)
        terms = predictor.basis.terms(X, powers=True)
        for digits in range(least_digits, _FULL_DIGITS + 1):
            rounded = np.array([float(f"{value:.{digits}g}") for value in (self.intercept, *self.coef)])
            if np.abs(rounded[0] + terms @ rounded[1:] - wanted).max() <= tolerance:
                return Printed(self.coef, self.intercept, digits)

        coef, intercept = self.scaled_coef, self.scaled_intercept
        if self.degree > 1 and self.basis == "power":  # scaling does not stop plain powers from cancelling
            coef, intercept = predictor.slopes, float(predictor.level - predictor.origin @ predictor.slopes)
        kind = "orthogonal terms, each named by its highest power" if self.degree > 1 else "columns"
        why = "In plain powers" if self.degree > 1 else "In the data's units"
        instead = f"{why}, rounding would spoil the coefficients, so these are of the scaled {kind}."
        return Printed(coef, intercept, least_digits, instead)

    def _probes(self) -> np.ndarray:
        """Encoded rows across the training range, always the same, with one level of each category."""
        basis, groups = self.predictor.basis, np.array(self.encoding.groups)
        generator = np.random.default_rng(0)
        shares = generator.random((_PROBES, len(groups)))
        shares[:2] = [[0], [1]]
        X = basis.low * (1 - shares) + basis.high * shares
        for group in range(groups.max() + 1):
            columns = np.count_nonzero(groups == group)
            has_baseline = group > 0 or self.encoding.every_level is None
            level = generator.integers(columns + has_baseline, size=(_PROBES, 1))
            X[:, groups == group] = level == np.arange(columns)
        return X

    @property
    def outcome(self) -> str:
        """The target, and if it came as words, the one whose probability is predicted."""
        return f"{self.target}={self.classes[1]}" if self.classes else self.target

    @property
    def classes(self) -> tuple[str, ...]:
        return self.encoding.classes

    @property
    def covariance(self) -> str | None:
        return self.uncertainty.kind if self.uncertainty else None

    @cached_property
    def pvalue(self) -> np.ndarray | None:
        return None if self.stderr is None else self._pvalue(self.coef, self.stderr)

    @property
    def intercept_pvalue(self) -> float | None:
        return (
            None
            if self.intercept_stderr is None
            else float(self._pvalue(self.intercept, self.intercept_stderr))
        )

    @property
    def f_pvalue(self) -> float | None:
        if self.f_statistic is None or self.uncertainty is None or not self.rank:
            return None
        return float(f_tail(np.array(self.f_statistic), self.rank, self.uncertainty.freedom))

    @np.errstate(all="ignore")
    def _pvalue(self, value: np.ndarray | float, stderr: np.ndarray | float) -> np.ndarray:
        assert self.uncertainty is not None
        return self.uncertainty.pvalue(np.divide(value, stderr))

    def to_frame(self, level: float = 0.95) -> "pandas.DataFrame":
        """The coefficient table, indexed by term with the intercept first. NaN marks what does not apply."""
        import pandas  # an optional dependency

        coef, stderr = np.append(self.intercept, self.coef), np.full(1 + len(self.coef), np.nan)
        pvalue = margin = stderr
        if self.stderr is not None:
            stderr = np.array([self.intercept_stderr, *self.stderr], float)
            pvalue, margin = self._pvalue(coef, stderr), stderr * self._uncertainty(level).quantile(level)
        columns = {
            "coef": coef,
            "stderr": stderr,
            "pvalue": pvalue,
            "lower": coef - margin,
            "upper": coef + margin,
        }
        return pandas.DataFrame(columns, pandas.Index([INTERCEPT, *self.features], name="term"))

    def predict(self, X: Data, offset: Column | None = None) -> np.ndarray:
        """The mean for each row. A table's columns are matched by name, and a row that lacks one gets NaN.

        Under the caller's `jit`, `vmap` or `grad`, it takes an array and follows the caller's precision.
        """
        return self.mean_at(self.predict_linear(X, offset))

    def predict_linear(self, X: Data, offset: Column | None = None) -> np.ndarray:
        """The linear predictor, such as the log-odds. `offset` takes the place of the model's own column."""
        if is_traced(X) or is_traced(offset):
            with jax.default_matmul_precision("highest"):
                rows, own = self.encoding.split(self._encoded_array(cast("np.ndarray", jax.numpy.asarray(X))))
                added = own if offset is None else jax.numpy.asarray(offset).reshape(-1)
                return self.predictor.traced(rows) + (0 if added is None else added)
        parts = [linear for _, linear in self._predictions(X, offset)]
        return np.concatenate(parts) if len(parts) != 1 else parts[0]

    def linear_at(self, encoded: np.ndarray) -> np.ndarray:
        """The same for rows that are already encoded, with or without their offset as a last column."""
        rows, offset = self.encoding.split(encoded)
        return self.predictor(rows) if offset is None else self.predictor(rows) + np.asarray(offset)

    @np.errstate(all="ignore")
    def mean_at(self, linear: np.ndarray) -> np.ndarray:
        return mean_of(self.mean, self.own_loss.mean if self.own_loss else None, linear)

    def score(
        self, X: Data, y: Column | None = None, *, weights: Column | None = None, offset: Column | None = None
    ) -> Score:
        """`rows`, `loss` and the figures that suit the loss. Incomplete rows are counted and left out."""
        linear = self.predict_linear(X, offset)
        actual = self._values("y", X, self.target if y is None else y, self.classes)
        shares = np.ones(len(linear)) if weights is None else self._values("weights", X, weights)
        for name, values in (("y", actual), ("weights", shares)):
            if len(values) != len(linear):
                raise InputError(f"X has {len(linear):,} rows but {name} has {len(values):,}")
            if as_table(X) is None:
                checked_sizes(name, values)
        if (table := as_table(X)) is not None:
            actual = without_totals(self.encoding, table, actual)
        if (shares < 0).any():
            raise InputError(f"weights must not be negative; row {np.argmax(shares < 0)} is")
        if loss := self.own_loss or LOSSES.get(self.loss):
            require_accepted(loss, actual, printable(self.target), rows_from(0))
        complete = ~np.isnan(linear + actual + shares)
        if not (used := complete & (shares > 0)).any():
            raise InputError("there is no complete row to score")
        linear, shares = linear[used], shares[used] / shares[used].sum()
        with np.errstate(all="ignore"):
            figures = score_of(
                loss, self.delta or self.quantile, linear, self.mean_at(linear), actual[used], shares
            )
        return {"rows": len(linear), "dropped_rows": int(np.count_nonzero(~complete)), **figures}

    def _values(self, name: str, X: Data, column: Column, classes: tuple[str, ...] = ()) -> np.ndarray:
        return values_of(name, X, column, self.encoding, classes)

    def predict_interval(
        self, X: Data, level: float = 0.95, kind: str | None = None, offset: Column | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Bounds for a new observation, or with `kind="confidence"` or a link, for the mean."""
        parts = [self.bounds(rows, linear, level, kind) for rows, linear in self._predictions(X, offset)]
        low, high = np.concatenate(parts, axis=1)
        return low, high

    def coef_interval(self, level: float = 0.95) -> np.ndarray:
        """Lower and upper bounds for each of `coef`; NaN for those that the data do not determine."""
        quantile = self._uncertainty(level).quantile(level)
        stderr = np.full_like(self.coef, np.nan) if self.stderr is None else self.stderr
        return self.coef[:, None] + np.outer(stderr, [-quantile, quantile])

    def outside(self, X: Data) -> np.ndarray:
        """Which rows lie outside the training range in some column."""
        return np.concatenate([self.predictor.outside(rows) for rows in self._features(X)])

    def transform(self, X: Data) -> np.ndarray:
        """The scaled terms that `scaled_coef` multiplies."""
        rows = np.concatenate(self._features(X), dtype=float)
        return (self.predictor.basis.terms(rows, self.basis == "power") - self.shift) / self.divisor

    def _features(self, X: Data) -> list[np.ndarray]:
        return [self.encoding.split(np.asarray(rows))[0] for rows in self._without_offset(X)._encoded(X)]

    def bounds(self, encoded: np.ndarray, linear: np.ndarray, level: float, kind: str | None) -> np.ndarray:
        """The interval's ends, as two rows, at rows that are already encoded and predicted."""
        kind = kind or ("prediction" if self.mean == IDENTITY else "confidence")
        if kind not in INTERVALS:
            raise unknown("kind of interval", kind, INTERVALS)
        uncertainty, predictor = self._uncertainty(level), self.predictor
        if not len(uncertainty.factor):
            problem = "this model was saved without the covariance that intervals need; fit it with "
            raise InputError(problem, Keyword("covariance", CLASSICAL))
        if (noise := uncertainty.noise if kind == "prediction" else 0) is None:
            problem = f"{printable(self.loss)} loss gives no bounds for a new observation; for the mean, set "
            raise InputError(problem, Keyword("kind", "confidence"))
        encoded, error = self.encoding.split(np.asarray(encoded))[0], np.empty(len(encoded))

        def fill(blocks: Iterator[slice]) -> None:
            for rows in blocks:
                error[rows] = uncertainty.of_mean(predictor.basis.terms(encoded[rows]) - predictor.origin)

        in_blocks(len(encoded), len(predictor.slopes), fill)
        margin = uncertainty.quantile(level) * np.hypot(error, noise)
        return np.sort(self.mean_at(linear + np.outer([-1, 1], margin)), axis=0)

    def _uncertainty(self, level: float) -> Uncertainty:
        if not 0 < level < 1:
            raise InputError(f"the level of an interval lies between 0 and 1, such as 0.95; got {level}")
        if self.uncertainty is None:
            raise InputError("this model has no intervals, and ", self.about_errors or "no standard errors")
        return self.uncertainty

    def _without_offset(self, X: Data) -> "Model":
        """A table then need not have the offset's column."""
        if self.encoding.offset is None or as_table(X) is None:
            return self
        needed = needed_by(self.encoding.features, self.encoding.derived)
        columns = tuple(column for column in self.encoding.columns if column.name in needed)
        return replace(self, encoding=replace(self.encoding, columns=columns, offset=None))

    def _encoded(self, X: Data) -> list[np.ndarray]:
        columns = len(self.encoding.inputs)
        named, plain = as_table(X), replace(self.encoding, classes=()) if self.classes else self.encoding
        unnamed = plain == Encoding.for_array(columns)
        if named is not None and (not unnamed or set(named.names) & set(self.encoding.inputs)):
            return list(self.encoding.encode(named)) or [np.empty((0, len(self.encoding.names)))]
        if named is not None and not all(name.isdecimal() for name in named.names):
            message = "this model was fitted on unnamed columns, so the table's are taken in their order"
            warnings.warn(message, DataWarning, stacklevel=2)
        return [self._encoded_array(as_numbers("X", X))]

    def _encoded_array(self, X: np.ndarray) -> np.ndarray:
        if X.ndim < 2:
            X = X.reshape(-1, 1) if len(self.encoding.inputs) == 1 else X.reshape(1, -1)
        return self.encoding.encode_array(X)

    def _predictions(self, X: Data, offset: Column | None) -> list[tuple[np.ndarray, np.ndarray]]:
        """Batches of encoded rows, and their linear predictors."""
        if self.status == "diverged":
            warnings.warn(
                "this run diverged, so its predictions mean nothing", ConvergenceWarning, stacklevel=4
            )
        with np.errstate(all="ignore"), float64_on_devices(X):
            encoded = self._encoded(X) if offset is None else self._features(X)
            parts = [(rows, self.linear_at(rows)) for rows in encoded]
            if as_table(X) is None and not np.isfinite(parts[0][1].sum()):
                # Good rows may get NaN too.
                checked_sizes("X", parts[0][0], (*self.encoding.names, "the offset"))
        if offset is None:
            return parts
        ends, added = (
            np.cumsum([len(rows) for rows in encoded]),
            self._values("offset", X, offset),
        )
        if len(added) not in (1, ends[-1]):
            raise InputError(f"X has {ends[-1]:,} rows but offset has {len(added):,}")
        pieces = np.split(np.broadcast_to(added, ends[-1]), ends[:-1])
        return [(rows, linear + piece) for (rows, linear), piece in zip(parts, pieces, strict=True)]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes versioned JSON, atomically. `jaxreg.load` gives back bit-identical predictions."""
        if self.status == "diverged":
            raise DivergenceError("this run diverged, so there is no model to save")
        saved = {field.name: getattr(self, field.name) for field in fields(self) if field.name != "own_loss"}
        if self.uncertainty and not self.uncertainty.asked and len(self.coef) > _SMALL_COVARIANCE:
            saved["uncertainty"] = self.uncertainty._replace(factor=np.empty((0, 0)), at_mean=None)
        write(path, saved)

    def __repr__(self) -> str:
        return self.to_text(most=40)

    def to_text(self, most: int | None = None, spell: Spelling = str) -> str:
        """The readable table, with at most `most` coefficients. `spell` writes the options that it names."""
        units = (
            f"the slope of {printable(c.name)} is per {c.unit[:-1]}" for c in self.encoding.columns if c.unit
        )
        return "\n".join([text_of(self, most, spell), *units])
