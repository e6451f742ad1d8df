"""`fit`, `sweep` and `diagnose`. A fit is a sweep of one run."""

import warnings
from dataclasses import replace
from typing import Unpack

import numpy as np

from jaxreg.data.columns import Column, Data
from jaxreg.design.folds import LEAVE_ONE_OUT, Folding
from jaxreg.results.diagnosis import Diagnosis
from jaxreg.results.model import Model
from jaxreg.results.summary import Summary
from jaxreg.results.sweep import AXES, Sweep
from jaxreg.runtime.arrays import float64_on_devices
from jaxreg.runtime.checks import given, listed
from jaxreg.runtime.errors import ConvergenceWarning, DataWarning, RankWarning
from jaxreg.selection.drift import serial_correlation
from jaxreg.selection.options import Options, settle
from jaxreg.selection.planning import can_leave_one_out_directly, run_sweep
from jaxreg.selection.training import Training

_OF_STEPPING = ("alpha", "steps", "solver", "batch_size", "epochs", "schedule", "record")


def fit(X: Data | Summary, y: Column | None = None, **options: Unpack[Options]) -> Model:
    """Fits one model: exactly, unless `alpha`, `steps` or a `solver` asks for descent.

    X is an array, a data frame or a `Summary`; y is an array or the name of a column of X.
    With `l1` or `l2` as "auto", it is the best of a grid on held-out rows.
    Raises `DivergenceError` if descent diverges, and warns if it stops short of the optimum.

    >>> fit([0, 1, 2, 3], [1, 3, 5, 7]).coef
    array([2.])
    """
    runs = _run(X, y, given(options, Options), sweeping=False)
    model = runs[0] if len(runs) == 1 else runs.best
    if model.status == "diverged":
        raise runs.divergence()
    for note in model.notes[len(runs.notes) :]:
        warnings.warn(note, RankWarning, stacklevel=2)
    if model.status != "converged":
        warnings.warn(runs.shortfall(runs.best_index), ConvergenceWarning, stacklevel=2)
    return model


def sweep(X: Data | Summary, y: Column | None = None, **options: Unpack[Options]) -> Sweep:
    """Runs every combination of the options that are given several values, such as `alpha` and `degree`.

    With nothing to vary, it tries rates on both sides of the stability limit.

    >>> sweep([0, 1, 2, 3], [1, 3, 5, 7], alpha=[0.001, 1, 3]).status.tolist()
    ['slow', 'converged', 'diverged']
    """
    return _run(X, y, given(options, Options), sweeping=True)


def diagnose(X: Data | Summary, y: Column | None = None, **options: Unpack[Options]) -> Diagnosis:
    """The stability limit, best rate and condition number of plain descent, without taking a step.

    It takes the options of `fit`, and ignores those that only say how to step.

    >>> round(diagnose([0, 1, 2, 3], [1, 3, 5, 7]).alpha_max, 9)
    2.0
    """
    return _run(X, y, given(options, Options, *_OF_STEPPING), sweeping=False).diagnosis


def _run(X: Data | Summary, y: Column | None, options: Options, sweeping: bool) -> Sweep:
    settings = settle({"degree": X.degree, **options} if isinstance(X, Summary) else options, sweeping)
    count = settings.folding.count
    one_a_row = isinstance(X, np.ndarray) and X.shape[:1] == (count,) and not settings.folding.forward
    leaves_one_out = one_a_row or (count == LEAVE_ONE_OUT and not isinstance(X, Summary))
    # Runs that overflow are results, not accidents.
    with np.errstate(all="ignore"), float64_on_devices(X, placement=settings.placement):
        fits, correlation = None, None
        if leaves_one_out and can_leave_one_out_directly(settings):
            training = Training(X, y, options | {"folds": 0}, settings._replace(folding=Folding()))
            fits = run_sweep(training, leave_one_out=True) if training.summary.rows > 2 else None
        if fits is None:
            training = Training(X, y, options, settings)
            if (
                count
                and "folds" not in options
                and training.whole_here
                and (correlation := serial_correlation(training))
            ):
                training.deal(
                    settings.folding._replace(
                        in_order=True, rows=() if settings.loss.binary else (training.summary.rows,)
                    )
                )
            fits = run_sweep(training)
        assert fits is not None
    for note in training.summary.notes:
        warnings.warn(note, DataWarning, stacklevel=3)
    why_blocks = ""
    if correlation:
        alike = f"neighbouring rows' errors are alike (correlation {correlation:.2f})"
        why_blocks = f"validated on blocks of consecutive rows, because {alike}"
        for part in fits:
            part.summary = replace(part.summary, notes=(*part.summary.notes, why_blocks))
    axes = tuple(name for name in AXES if len(listed(options.get(name))) > 1)
    return Sweep(fits, axes, why_blocks)
