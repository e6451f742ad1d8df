"""From whatever holds the rows to a bounded number of points to draw."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from jaxreg.data.columns import Column, Data, Encoding, as_table
from jaxreg.data.sources import as_numbers
from jaxreg.objective.losses import LOSSES
from jaxreg.results.model import Model
from jaxreg.results.scoring import values_of
from jaxreg.runtime.errors import InputError, unknown
from jaxreg.sampling import Sample

MOST_POINTS = 5000

type Rows = Data | Sample
type Points = tuple[list[np.ndarray], str]
"""Columns, and the end of a title, which says so if these are not all the rows."""


def thinned(*columns: ArrayLike, rows: int = 0, most: int = MOST_POINTS) -> Points:
    """Rows with no missing value, and always the same choice of them. `rows` counts a larger whole."""
    arrays = [np.asarray(column, float) for column in columns]
    if len({len(array) for array in arrays}) > 1:
        lengths = " and ".join(f"{length:,}" for length in dict.fromkeys(map(len, arrays)))
        raise InputError(f"the columns to draw must be equally long; got {lengths} rows")
    complete = [np.isfinite(array).all(axis=tuple(range(1, array.ndim))) for array in arrays]
    kept = np.flatnonzero(np.all(complete, axis=0))
    if not len(kept):
        raise InputError("there is no row of finite numbers to draw")
    rows = max(rows, len(kept))
    if len(kept) > most:
        kept = np.sort(np.random.default_rng(0).choice(kept, most, replace=False))
    return [array[kept] for array in arrays], f" ({len(kept):,} of {rows:,} rows)" * (len(kept) < rows)


def vector(name: str, values: ArrayLike) -> np.ndarray:
    array = np.asarray(as_numbers(name, values), float)
    if array.ndim == 0 or array.shape[1:] not in ((), (1,)):
        raise InputError(f"{name} must hold one number a row; got the shape {array.shape}")
    return array.reshape(-1)


def position(kind: str, choice: int | str, names: Sequence[str]) -> int:
    """Where a name, or an index, stands among `names`."""
    if isinstance(choice, str) and choice in names:
        return names.index(choice)
    if isinstance(choice, int | np.integer) and 0 <= choice < len(names):
        return int(choice)
    raise unknown(kind, choice, names)


def targets(model: Model, X: Rows, y: Column | None) -> np.ndarray:
    """y itself, or the column or expression that it names, which by default is the model's target."""
    if isinstance(X, Sample):
        return X.y
    return values_of("y", X, model.target if y is None else y, model.encoding, model.classes)


def require_model(model: Model, diverged_too: bool = False) -> None:
    if not isinstance(model, Model):
        raise InputError(f"this picture needs a Model, such as runs.best, not {type(model).__name__}")
    if model.status == "diverged" and not diverged_too:
        raise InputError("this run diverged, so it has no fit to draw")


def observed(model: Model, X: Rows, y: Column | None, feature: str | None = None) -> Points:
    """The targets, the model's predictions and, if one is named, an input column."""
    require_model(model)
    prediction = model.mean_at(model.linear_at(X.encoded)) if isinstance(X, Sample) else model.predict(X)
    inputs = [] if feature is None else [_column(model, X, feature)]
    return thinned(targets(model, X, y), prediction, *inputs, rows=X.rows if isinstance(X, Sample) else 0)


def scaled_terms(model: Model, X: Rows) -> tuple[np.ndarray, np.ndarray]:
    """What `scaled_coef` multiplies, and each row's offset."""
    if isinstance(X, Sample):
        Z = replace(model, encoding=Encoding.for_array(X.X.shape[1])).transform(X.X)
        return Z, np.zeros(len(Z)) if X.offset is None else X.offset
    Z = model.transform(X)
    return Z, model.predict_linear(X) - model.predict_linear(X, 0) if model.encoding.offset else np.zeros(
        len(Z)
    )


def is_binary(model: Model) -> bool:
    return bool((loss := model.own_loss or LOSSES.get(model.loss)) and loss.binary)


def numeric_inputs(model: Model) -> list[str]:
    require_model(model)
    return [column.name for column in model.encoding.columns if column.levels is None]


def _column(model: Model, X: Rows, name: str) -> np.ndarray:
    if isinstance(X, Sample):
        return X.X[:, position("feature", name, X.encoding.names)]
    inputs, table = model.encoding.inputs, as_table(X)
    # A model of a plain array reads a frame by position.
    if table is None or (
        name in inputs and model.encoding == Encoding.for_array(len(inputs)) and name not in table.names
    ):
        return np.reshape(as_numbers("X", X), (-1, len(inputs)))[:, inputs.index(name)]
    return values_of(name, X, name, model.encoding)
