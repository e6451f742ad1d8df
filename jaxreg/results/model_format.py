"""The saved model: versioned JSON with a checksum. docs/model-format.md describes it."""

import hashlib
import json
import os
from collections.abc import Mapping

import numpy as np

from jaxreg.data.columns import Encoding
from jaxreg.design.basis import Basis
from jaxreg.design.terms import ALONE, Form
from jaxreg.linear.predictor import CLASSICAL, Predictor, Uncertainty
from jaxreg.objective.means import CUSTOM, IDENTITY, MEANS
from jaxreg.runtime import limits
from jaxreg.runtime.errors import InputError, Message, printable
from jaxreg.runtime.files import replacing
from jaxreg.runtime.strict_json import Json, strict_fields

FORMAT, VERSION = "jaxreg-model", 2

_NUMBERS = ("intercept", "scaled_intercept", "cost", "r2", "rmse")
_ADDED_NUMBERS = (
    "initial_cost",
    "quantile",
    "cv_loss",
    "adjusted_r2",
    "f_statistic",
    "aic",
    "deviance",
    "dispersion",
)
_OPTIONAL_NUMBERS = ("intercept_stderr", "alpha", "delta", "cv_mse", *_ADDED_NUMBERS)
_PER_TERM = ("coef", "scaled_coef", "shift", "divisor")
_TEXTS = ("target", "status", "solver", "loss", "scale", "basis", "mean")


def _checksum(model: Json) -> str:
    return hashlib.sha256(json.dumps(model, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def write(path: str | os.PathLike[str], fields: Mapping[str, object]) -> None:
    model = strict_fields(fields)
    lines = ",\n".join(f"    {json.dumps(name)}: {json.dumps(value)}" for name, value in model.items())
    head = f'"format": "{FORMAT}",\n  "version": {VERSION},\n  "sha256": "{_checksum(model)}"'
    with replacing(path) as stream:
        stream.write(f'{{\n  {head},\n  "model": {{\n{lines}\n  }}\n}}\n'.encode())


def read(path: str | os.PathLike[str]) -> dict[str, object]:
    name = printable(os.fspath(path), 200)
    try:
        with open(path, "rb") as stream:
            # A large table given by mistake is turned away without being read.
            document = json.loads(head + stream.read()) if b"{" in (head := stream.read(64)) else None
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from None
    except (ValueError, RecursionError):
        raise InputError(f"{name} is damaged or is not a saved model: it is not complete JSON") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{name} is not a saved jaxreg model")
    version = document.get("version")
    if type(version) is int and version > VERSION:
        raise InputError(
            f"{name} has format version {version}, newer than this release's {VERSION}; upgrade jaxreg"
        )
    try:
        _require(version in (1, VERSION), "its version is unknown")
        _require(document.get("sha256") == _checksum(document.get("model")), "its checksum does not match")
        model = _typed(document, "model", dict)
        return _fields(_from_version_1(model) if version == 1 else model)
    except KeyError as error:
        raise InputError(f"{name} is damaged: it lacks {error}") from None
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise InputError(f"{name} is damaged: {printable(str(error), 100)}") from None


def _from_version_1(model: dict[str, Json]) -> dict[str, Json]:
    """Its polynomials hold every product of indicators, and it predicts for any combination of categories."""
    predictor = _typed(model, "predictor", dict)
    basis = {**_typed(predictor, "basis", dict), "groups": [], "recurrence": []}
    errors = None
    if model["uncertainty"] is not None:
        old = _typed(model, "uncertainty", dict)
        errors = {**old, "kind": CLASSICAL, "at_mean": None, "noise": old["sigma"], "asked": True}
    added: dict[str, Json] = dict.fromkeys((*_ADDED_NUMBERS, "rank"))
    added |= {
        "l1": 0,
        "positive": False,
        "mean": IDENTITY,
        "about_errors": "",
    }
    return {
        **model,
        **added,
        "uncertainty": errors,
        "predictor": {**predictor, "basis": basis, "blind": None},
    }


def _fields(model: dict[str, Json]) -> dict[str, object]:
    encoding = Encoding.from_json(model["encoding"])
    predictor = _predictor(_typed(model, "predictor", dict), len(encoding.names))
    terms = len(predictor.slopes)
    has_intervals = model["uncertainty"] is not None
    uncertainty = _uncertainty(_typed(model, "uncertainty", dict), terms) if has_intervals else None
    errors = model["stderr"] is not None or model["intercept_stderr"] is not None
    _require(has_intervals or not errors, "it has standard errors but no uncertainty")
    undetermined = uncertainty and uncertainty.intercept and model["intercept_stderr"] is None
    _require(not float(_array(model, "cv_mse")) < 0, "'cv_mse' is negative")
    history = _array(model, "history", -1)
    _require(model["mean"] in (*MEANS, CUSTOM), "its mean is unknown")
    return {
        "encoding": encoding,
        "predictor": predictor,
        "uncertainty": uncertainty,
        "stderr": None if model["stderr"] is None else _array(model, "stderr", terms),
        "history": history,
        "about_errors": Message(_typed(model, "about_errors", str)),
        "positive": _typed(model, "positive", bool),
        "rank": None if model["rank"] is None else _typed(model, "rank", int),
        "history_steps": _counts(model, "history_steps", len(history)),
        **{
            name: None if model[name] is None else _array(model, name, len(history), 1 + terms)
            for name in ("path", "gradients")
        },
        **{name: _array(model, name, terms) for name in _PER_TERM},
        **{name: float(_array(model, name)) for name in (*_NUMBERS, "l2", "l1")},
        **{name: None if model[name] is None else float(_array(model, name)) for name in _OPTIONAL_NUMBERS},
        **({"intercept_stderr": np.nan} if undetermined else {}),
        **{name: _typed(model, name, str) for name in _TEXTS},
        **{name: _typed(model, name, int) for name in ("rows", "dropped_rows")},
        **{name: tuple(map(str, _typed(model, name, list))) for name in ("constant", "collinear", "notes")},
    }


def _predictor(stored: dict[str, Json], columns: int) -> Predictor:
    basis = _typed(stored, "basis", dict)
    degree = _typed(basis, "degree", int)
    _require(columns > 0 and 1 <= degree <= limits.MAX_DEGREE, "its degree or columns are out of range")
    low, high = (_array(basis, end, columns, finite=True) for end in ("low", "high"))
    groups = _counts(basis, "groups", -1).tolist()
    _require(len(groups) in (0, columns) and min(groups, default=0) >= ALONE, "its groups are out of range")
    steps = _array(basis, "recurrence", 3, -1, columns, finite=True).tolist() if basis["recurrence"] else []
    _require(
        not steps or (len(steps[0]) >= degree and 0 not in np.ravel(steps[0])), "its recurrence is incomplete"
    )
    recurrence = tuple(tuple(map(tuple, part)) for part in steps)
    form = Form(degree, _typed(basis, "through_origin", bool), tuple(groups), recurrence)
    terms = form.width(columns)
    blind = None if stored["blind"] is None else _array(stored, "blind", 1 + terms, -1, finite=True)
    origin, slopes = (_array(stored, name, terms, finite=True) for name in ("origin", "slopes"))
    level = float(_array(stored, "level", finite=True))
    return Predictor(Basis(low, high, *form), origin, slopes, level, blind)


def _uncertainty(stored: dict[str, Json], terms: int) -> Uncertainty:
    factor = np.empty((0, 0)) if stored["factor"] == [] else _array(stored, "factor", terms, -1, finite=True)
    offset = _array(stored, "offset", terms, finite=True)
    sigma, weight = (float(_array(stored, name, finite=True)) for name in ("sigma", "weight"))
    freedom = np.inf if stored["freedom"] is None else float(_array(stored, "freedom", finite=True))
    at_mean = None if stored["at_mean"] is None else _array(stored, "at_mean", factor.shape[1], finite=True)
    noise = None if stored["noise"] is None else float(_array(stored, "noise", finite=True))
    _require(sigma >= 0 and weight > 0 and freedom > 0, "its uncertainty is out of range")
    return Uncertainty(
        factor,
        offset,
        sigma,
        weight,
        freedom,
        _typed(stored, "intercept", bool),
        _typed(stored, "kind", str),
        at_mean,
        noise,
        _typed(stored, "asked", bool),
    )


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise ValueError(problem)


def _typed[Value](stored: dict[str, Json], name: str, kind: type[Value]) -> Value:
    value = stored[name]
    if not isinstance(value, kind) or type(value) is not kind:  # True is not a count
        raise ValueError(f"'{name}' has the wrong type")
    return value


def _counts(stored: dict[str, Json], name: str, length: int) -> np.ndarray:
    values = _array(stored, name, length)
    _require(bool((abs(values) < 2**53).all()), f"'{name}' is out of range")
    return values.astype(int)


def _array(stored: dict[str, Json], name: str, *shape: int, finite: bool = False) -> np.ndarray:
    array = np.array(stored[name], float)
    fits = array.ndim == len(shape) and all(shape[i] in (-1, size) for i, size in enumerate(array.shape))
    whole = not finite or bool(np.isfinite(array).all())
    _require(fits and whole, f"'{name}' has the wrong shape or a gap")
    return array
