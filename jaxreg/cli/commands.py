"""What each command does: read the file, call the library, print the result."""

__lazy_modules__ = ["jaxreg.plots", "jaxreg.report", "jaxreg.selection.verification"]

import json
import os
import sys
from argparse import Namespace
from collections.abc import Hashable
from contextlib import nullcontext
from typing import TYPE_CHECKING

import numpy as np

from jaxreg.cli.console import Progress, as_flag, clearing_status, note, print_result, tell, with_flags
from jaxreg.data.columns import Table
from jaxreg.data.columns.encoding import Tally
from jaxreg.data.tables import read_table, write_csv
from jaxreg.objective.means import IDENTITY
from jaxreg.plots import coefficients, fit_figure, image_format, learning_curves, panels, save, sweep_figure
from jaxreg.report import render
from jaxreg.results.comparison import Comparison
from jaxreg.results.loading import load
from jaxreg.results.model import Model
from jaxreg.results.sweep import Sweep
from jaxreg.runtime.checks import given
from jaxreg.runtime.errors import DivergenceError, InputError, printable
from jaxreg.runtime.files import replacing, require_writable
from jaxreg.runtime.strict_json import Json, strict, strict_fields
from jaxreg.runtime.text import counted, data_used, sentence, short
from jaxreg.runtime.text import table as aligned
from jaxreg.sampling import sample_rows
from jaxreg.selection import fitting
from jaxreg.selection.options import Options
from jaxreg.selection.verification import check_losses

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PLOTTED_ROWS = 20_000
_TABLE_SUFFIXES = (".csv", ".tsv", ".gz", ".parquet", ".xlsx", ".xls", ".ods")
_READING = ("delimiter", "decimal", "header", "sheet", "skip", "dayfirst")
_COEFFICIENT_KEYS = ("coef", "intercept", "stderr", "intercept_stderr", "pvalue", "intercept_pvalue")
_MODEL_KEYS = (
    *("target", "features", *_COEFFICIENT_KEYS, "coef_reproduces", "baselines", "r2", "rmse", "cost"),
    *("cv_mse", "status", "solver", "loss", "alpha", "degree", "l2", "delta", "rows", "dropped_rows"),
    *("l1", "positive", "quantile", "classes", "cv_loss", "covariance", "adjusted_r2", "f_statistic"),
    *("f_pvalue", "aic", "deviance", "dispersion"),
)


def sweep(arguments: Namespace) -> int:
    table, options = _open(arguments)
    runs = fitting.sweep(table, **options | {"progress": Progress("fitting")})
    if arguments.save_runs:
        runs.save(arguments.save_runs)
    try:
        best, failure = runs.best, None
    except (DivergenceError, InputError) as error:
        best, failure = None, error
    if best:
        note(*best.notes[len(runs.notes) :])
    _show_sweep(runs, arguments.json)
    if arguments.save and best:
        best.save(arguments.save)
    if arguments.plot:
        save(sweep_figure(runs, lambda: sample_rows(table, None, options, _PLOTTED_ROWS)), arguments.plot)
    if isinstance(failure, DivergenceError) or (failure and arguments.save):
        raise failure
    if failure:
        note(failure)
    return 0


def _show_sweep(runs: Comparison, as_json: bool) -> None:
    best = runs.best_index_or_none
    about: dict[str, object] = {
        "best": best,
        "alpha_max": runs.alpha_max[best or 0],
        "advice": with_flags(runs.advice),
    }
    lines = [str(runs), *[sentence(with_flags(runs.advice))] * (best is not None)]
    if isinstance(runs, Sweep):
        lines.insert(0, data_used(runs.target, runs.columns, runs.rows))
        about |= {name: getattr(runs, name) for name in ("target", "loss", "rows", "dropped_rows")}
        about |= {"features": runs.columns, "notes": list(map(with_flags, runs.notes))}
        about["simplest"] = None if best is None else runs.simplest_index
    if not as_json:
        return print_result("\n\n".join(lines))
    rows = zip(*(strict(getattr(runs, key)) for key in runs.COLUMNS), strict=True)
    return _show_json(
        {**strict_fields(about), "runs": [dict(zip(runs.COLUMNS, row, strict=True)) for row in rows]}
    )


def fit(arguments: Namespace) -> int:
    table, options = _open(arguments)
    model = fitting.fit(table, **options | {"progress": Progress("fitting")})
    if arguments.save:
        model.save(arguments.save)
    _show_model(model, arguments.json)
    if arguments.plot:
        save(fit_figure(model, lambda: sample_rows(table, None, options, _PLOTTED_ROWS)), arguments.plot)
    return 0


def _show_model(model: Model, as_json: bool) -> None:
    if not as_json:
        return print_result(model.to_text(spell=as_flag))
    withheld = () if model.coef_reproduces else _COEFFICIENT_KEYS
    result = {key: None if key in withheld else getattr(model, key) for key in _MODEL_KEYS}
    said = {"about_errors": with_flags(model.about_errors), "notes": list(map(with_flags, model.notes))}
    return _show_json(strict(result | said))


def show(arguments: Namespace) -> int:
    _protect_inputs(arguments)
    saved = load(arguments.model)
    note(*getattr(saved, "notes", ()))
    if isinstance(saved, Model):
        _show_model(saved, arguments.json)
    else:
        _show_sweep(saved, arguments.json)
    if arguments.plot:
        save(_without_rows(saved) if isinstance(saved, Model) else sweep_figure(saved), arguments.plot)
    return 0


def _without_rows(model: Model) -> "Figure":
    curves = model.alpha is not None
    figure, axes = panels(1 + curves)
    coefficients(model, axes[0])
    if curves:
        learning_curves(model, axes[1])
    return figure


def _saved_model(path: str) -> Model:
    """Or a saved sweep's best."""
    saved = load(path)
    if not isinstance(saved, Model | Sweep):
        raise InputError(f"{printable(path, 200)} is a sweep of a cost, which has no model")
    return saved if isinstance(saved, Model) else saved.best


def predict(arguments: Namespace) -> int:
    _protect_inputs(arguments)
    model, table = _saved_model(arguments.model), _read(arguments)
    keep = _column_names(arguments.keep or [], table)
    bounded = arguments.interval or arguments.level is not None
    of_mean = arguments.confidence or (bounded and model.mean != IDENTITY)
    interval = "confidence" if of_mean else "prediction" if bounded else None
    level = 0.95 if arguments.level is None else arguments.level
    if interval:
        if model.uncertainty and model.uncertainty.noise is None and not of_mean:
            raise InputError("this loss gives no bounds for a new observation; --confidence gives the mean's")
        _predicted(
            model, np.empty((0, len(model.encoding.names))), interval, level
        )  # refuses before any output
    if arguments.json and keep and not arguments.out:
        raise InputError("--keep copies columns into the CSV, so with --json it needs --out")
    names = ["prediction", *(["lower", "upper"] if interval else [])]
    if clashing := set(names) & {name.casefold() for name in keep}:
        raise InputError(f"--keep {clashing.pop()} would give two columns that name; rename it in the file")
    held: list[list[np.ndarray]] = [[np.empty(0)] * len(names)]
    rows = incomplete = undetermined = outside = 0
    tally = Tally()

    printing = nullcontext(None if arguments.json else sys.stdout.buffer)
    with replacing(arguments.out) if arguments.out else printing as stream, np.errstate(all="ignore"):
        for X, kept in model.encoding.encode_keeping(table, keep, tally):
            columns = _predicted(model, X, interval, level)
            if stream and len(X):
                with clearing_status():
                    write_csv(stream, [*keep, *names], [*kept, *columns], header=rows == 0)
            if arguments.json:
                held.append(columns)
            rows += len(X)
            unanswered = X[np.isnan(columns[0])]
            complete = int(np.isfinite(unanswered).all(axis=1).sum())
            incomplete, undetermined = incomplete + len(unanswered) - complete, undetermined + complete
            outside += int(model.predictor.outside(model.encoding.split(X)[0]).sum())
        if stream and rows == 0:
            write_csv(stream, [*keep, *names], [np.empty(0)] * len(keep + names))

    empty = {
        "blank_rows": (tally.blank, "the line is blank, or is not data"),
        "missing_rows": (incomplete - tally.blank - tally.unseen, "an input is missing"),
        "unseen_rows": (tally.unseen, f"a category is new ({tally.first_unseen})"),
        "undetermined_rows": (undetermined, "the training rows do not determine that combination of inputs"),
    }
    note(*tally.notes)
    note(*(f"no prediction for {n:,} of {counted(rows, 'row')}: {why}" for n, why in empty.values() if n))
    if outside:
        note(f"{outside:,} of {counted(rows, 'row')} outside the training range")
    if arguments.json:
        result = dict(zip(names, map(np.concatenate, zip(*held, strict=True)), strict=True))
        counts = {key: count for key, (count, _) in empty.items()} | {"outside_rows": outside}
        _show_json(strict({**result, **counts}))
    return 0


def _predicted(model: Model, X: np.ndarray, interval: str | None, level: float) -> list[np.ndarray]:
    linear = model.linear_at(X)
    return [model.mean_at(linear), *(model.bounds(X, linear, level, interval) if interval else ())]


def score(arguments: Namespace) -> int:
    model, table = _saved_model(arguments.model), _read(arguments)
    figures = model.score(table, arguments.target, weights=arguments.weights)
    note(*table.notes)
    if arguments.json:
        _show_json(strict(figures))
    else:
        print_result(
            aligned([(name, f"{x:,}" if isinstance(x, int) else short(x, 6)) for name, x in figures.items()])
        )
    return 0


def check(arguments: Namespace) -> int:
    table, options = _open(arguments)
    checked = check_losses(table, **options)
    note(*checked.notes)
    if arguments.json:
        about = {"ok": checked.ok, "target": checked.target, "features": checked.columns}
        _show_json(strict({**about, "losses": checked}))
    else:
        print_result(str(checked))
    return 0 if checked.ok else 1


def report(arguments: Namespace) -> int:
    table, options = _open(arguments)
    title = "standard input" if arguments.file == "-" else os.path.basename(arguments.file)
    page = render(table, title=title, spell=as_flag, **options)
    with replacing(arguments.out) as stream:
        stream.write(page.encode(errors="backslashreplace"))
    tell("wrote", arguments.out)
    return 0


COMMANDS = {command.__name__: command for command in (sweep, fit, predict, score, show, check, report)}


def _show_json(result: Json) -> None:
    print_result(json.dumps(result, allow_nan=False))


def _read(arguments: Namespace) -> Table:
    reading = {name: getattr(arguments, name) for name in _READING}
    return read_table(arguments.file, **reading, progress=Progress("reading"))


def _open(arguments: Namespace) -> tuple[Table, Options]:
    _protect_inputs(arguments)
    table = _read(arguments)
    flags = {name: value for name, value in vars(arguments).items() if name in Options.__annotations__}
    for name in ("features", "ignore", "categorical"):
        flags[name] = flags[name] and _column_names(flags[name], table)
    flags["baseline"] = flags["baseline"] and dict(flags["baseline"])
    return table, given(flags, Options)


def _column_names(lists: list[str], table: Table) -> list[str]:
    """Splits at commas, unless the whole is the name of a column."""
    names = (name for text in lists for name in ([text] if text in table.names else text.split(",")))
    return list(filter(None, map(str.strip, names)))


def _protect_inputs(arguments: Namespace) -> None:
    """Before any work: every output can be written, and would replace neither an input nor another output."""
    flags = vars(arguments)
    taken = {_identity(flags[name]): "an input" for name in ("file", "model") if flags.get(name)}
    for flag in ("save", "save-runs", "plot", "out"):
        if (path := flags.get(flag.replace("-", "_"))) is None:
            continue
        folder = os.path.dirname(os.path.realpath(path))
        if path in ("", "-") or os.path.isdir(path) or not os.path.isdir(folder):
            raise InputError(f"--{flag} needs the name of a file in a folder that exists; got {path!r}")
        if (identity := _identity(path)) in taken and (os.path.isfile(path) or not os.path.exists(path)):
            raise InputError(f"--{flag} {path} would replace {taken[identity]}; choose another name")
        kind = os.path.splitext(path)[1].lower()
        if kind in _TABLE_SUFFIXES and (kind, arguments.command) != (".csv", "predict"):
            raise InputError(f"--{flag} does not write a {kind} file; choose another name")
        require_writable(path)
        taken[identity] = f"the output of --{flag}"
    if flags.get("plot"):
        image_format(arguments.plot)


def _identity(path: str) -> Hashable:
    """The same for every name of one file, links and a redirected standard input included."""
    try:
        status = os.fstat(sys.stdin.fileno()) if path == "-" else os.stat(path)
    except (OSError, ValueError):
        return os.path.realpath(path)
    return status.st_dev, status.st_ino
