"""A fitted model: its coefficients, its predictions and their intervals."""

__lazy_modules__ = ["jax", "jaxreg.results.model_format"]

import os
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple, cast

import jax
import numpy as np

from jaxreg.data.columns import Data, Encoding, as_table
from jaxreg.data.sources import as_numbers, checked_sizes
from jaxreg.design.host_rows import in_blocks
from jaxreg.linear.predictor import Predictor, Uncertainty
from jaxreg.objective.losses import SQUARED
from jaxreg.results.model_format import read, write
from jaxreg.runtime.arrays import float64_on_devices, is_traced
from jaxreg.runtime.errors import (
    ConvergenceWarning,
    DataWarning,
    DivergenceError,
    InputError,
    listing,
    printable,
    unknown,
)
from jaxreg.runtime.text import counted, short, table

INTERVALS = ("confidence", "prediction")

_PROBES = 256
_VISIBLE = 1e-3  # the share of the predictions' range by which printed coefficients may miss them
_FULL_DIGITS = 17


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
    cost: float
    r2: float
    rmse: float
    cv_mse: float | None
    solver: str
    loss: str
    scale: str
    basis: str
    alpha: float | None
    l2: float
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
            self.rmse > 0 and self.r2 < 1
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

    def predict(self, X: Data) -> np.ndarray:
        """One prediction a row. A table's columns are matched by name, and a row that lacks one gets NaN.

        Under the caller's `jit`, `vmap` or `grad`, it takes an array and follows the caller's precision.
        """
        if is_traced(X):
            with jax.default_matmul_precision("highest"):
                return self.predictor.traced(self._encoded_array(cast("np.ndarray", X)))  # it acts as one
        return np.concatenate(parts) if len(parts := [y for _, y in self._predictions(X)]) != 1 else parts[0]

    def predict_interval(
        self, X: Data, level: float = 0.95, kind: str = "prediction"
    ) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper bounds for a new observation, or with `kind="confidence"` for the mean."""
        bounds = [y + np.outer([-1, 1], self.margin(rows, level, kind)) for rows, y in self._predictions(X)]
        low, high = np.concatenate(bounds, axis=1)
        return low, high

    def coef_interval(self, level: float = 0.95) -> np.ndarray:
        """Lower and upper bounds for each of `coef`; NaN for those that the data do not determine."""
        quantile = self._uncertainty(level).quantile(level)
        stderr = np.full_like(self.coef, np.nan) if self.stderr is None else self.stderr
        return self.coef[:, None] + np.outer(stderr, [-quantile, quantile])

    def outside(self, X: Data) -> np.ndarray:
        """Which rows lie outside the training range in some column."""
        return np.concatenate([self.predictor.outside(np.asarray(rows)) for rows in self._encoded(X)])

    def transform(self, X: Data) -> np.ndarray:
        """The scaled terms that `scaled_coef` multiplies."""
        rows = np.concatenate([np.asarray(rows, float) for rows in self._encoded(X)])
        return (self.predictor.basis.terms(rows, self.basis == "power") - self.shift) / self.divisor

    def margin(self, encoded: np.ndarray, level: float, kind: str) -> np.ndarray:
        """Half the width of the interval at rows that are already encoded."""
        if kind not in INTERVALS:
            raise unknown("kind of interval", kind, INTERVALS)
        uncertainty, predictor, encoded = self._uncertainty(level), self.predictor, np.asarray(encoded)
        error = np.empty(len(encoded))

        def fill(blocks: Iterator[slice]) -> None:
            for rows in blocks:
                error[rows] = uncertainty.of_mean(predictor.basis.terms(encoded[rows]) - predictor.origin)

        in_blocks(len(encoded), len(predictor.slopes), fill)
        return uncertainty.quantile(level) * np.hypot(error, uncertainty.sigma * (kind == "prediction"))

    def _uncertainty(self, level: float) -> Uncertainty:
        if not 0 < level < 1:
            raise InputError(f"the level of an interval lies between 0 and 1, such as 0.95; got {level}")
        if self.uncertainty is None:
            raise InputError(
                "this model has no intervals: they hold only for a converged least-squares fit "
                "with no penalty and more rows than coefficients"
            )
        return self.uncertainty

    def _encoded(self, X: Data) -> list[np.ndarray]:
        columns = len(self.encoding.inputs)
        named, unnamed = as_table(X), self.encoding == Encoding.for_array(columns)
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

    def _predictions(self, X: Data) -> list[tuple[np.ndarray, np.ndarray]]:
        if self.status == "diverged":
            warnings.warn(
                "this run diverged, so its predictions mean nothing", ConvergenceWarning, stacklevel=3
            )
        with np.errstate(all="ignore"), float64_on_devices(X):
            parts = [(rows, self.predictor(rows)) for rows in self._encoded(X)]
            if as_table(X) is None and not np.isfinite(parts[0][1].sum()):
                checked_sizes("X", parts[0][0], self.encoding.names)  # good rows may get NaN too
        return parts

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes versioned JSON, atomically. `jaxreg.load` gives back bit-identical predictions."""
        if self.status == "diverged":
            raise DivergenceError("this run diverged, so there is no model to save")
        write(path, {field.name: getattr(self, field.name) for field in fields(self)})

    def __repr__(self) -> str:
        return self.to_text(most=40)

    def to_text(self, most: int | None = None) -> str:
        """The readable table, with at most `most` coefficients."""
        how = [
            self.solver,
            f"degree {self.degree}" * (self.degree > 1),
            f"{self.loss} loss" * (not self.least_squares),
        ]
        how += [
            f"{name} {short(value)}" for name in ("alpha", "l2", "delta") if (value := getattr(self, name))
        ]
        printed = self.printed()
        errors = None if printed.instead else self.stderr
        stderr = [None] * len(self.coef) if errors is None else list(errors)
        terms = [
            ("(intercept)", printed.intercept, self.intercept_stderr),
            *zip(self.features, printed.coef, stderr, strict=True),
        ]
        shown = terms[: None if most is None else 1 + most]
        rows = [
            ("term", "scaled coefficient" if printed.instead else "coefficient", "std. error"),
            *((name, short(c, printed.digits), short(e)) for name, c, e in shown),
        ]
        quality = f"R² {short(self.r2, 6)}   RMSE {short(self.rmse, 6)}   cost {short(self.cost, 6)}"
        data = f"{printable(self.target)} from {counted(self.rows, 'row')}"
        lines = [
            f"{data} ({', '.join(filter(None, how))}): {self.status}",
            table([row[: 2 if errors is None else 3] for row in rows]),
            *[f"... and {len(terms) - len(shown):,} more"] * (len(shown) < len(terms)),
            *filter(None, [printed.instead, baseline_text(self.baselines, most)]),
            quality
            + (f"   cross-validated RMSE {short(self.cv_mse**0.5, 6)}" if self.cv_mse is not None else ""),
        ]
        return "\n".join(lines)


def baseline_text(baselines: dict[str, str], most: int | None = None) -> str:
    """Such as "baseline: smoker=no", or nothing if there is none."""
    levels = [f"{name}={level}" for name, level in baselines.items()]
    return f"baseline{'s' * (len(levels) > 1)}: {listing(levels, most or len(levels))}" if levels else ""


def load(path: str | os.PathLike[str]) -> Model:
    """Opens a file written by `Model.save`. Nothing in it is ever run."""
    build: Callable[..., Model] = Model
    return build(**read(path))
