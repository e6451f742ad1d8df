"""Opens whatever was saved."""

__lazy_modules__ = [
    "jaxreg.optimize.parameters",
    "jaxreg.results.cost_sweep",
    "jaxreg.results.outline",
    "jaxreg.results.sweep",
    "jaxreg.results.sweep_format",
]

import os
from collections.abc import Callable

from jaxreg.objective.losses import Loss, loss_for
from jaxreg.objective.means import CUSTOM
from jaxreg.optimize.parameters import Parameters
from jaxreg.results import model_format
from jaxreg.results.archive import Record, is_archive, reading
from jaxreg.results.cost_sweep import CostSweep, Findings
from jaxreg.results.model import Model
from jaxreg.results.outline import tree_from
from jaxreg.results.sweep import Sweep
from jaxreg.results.sweep_format import fits_from, runs_from
from jaxreg.runtime.arrays import Tree
from jaxreg.runtime.errors import InputError, printable


def load(
    path: str | os.PathLike[str], loss: Loss | None = None, like: Tree = None
) -> "Model | Sweep | CostSweep[Tree]":
    """Opens a saved model or sweep.

    A file holds no code. So `loss` gives back a loss of your own, and `like`, the classes of a cost's
    parameters: pass what the sweep started from.
    """
    own = None if loss is None else loss_for(loss)
    if not is_archive(path):
        build: Callable[..., Model] = Model
        model = build(**model_format.read(path), own_loss=own)
        _require_loss(own, model.loss, model.mean)
        return model
    with reading(path) as stored:
        of_a_cost = stored.text("kind") == "cost"
        if of_a_cost:
            runs = _cost_sweep(stored)
        else:
            parts, settings = stored["parts"].each(), stored["parts"].each()[0]["settings"]
            fitted = settings.text("loss"), settings.text("mean")
            axes = tuple(name.as_a(str) for name in stored["axes"].each())
            sweep = Sweep([fits_from(part, own) for part in parts], axes, stored.text("why_blocks"))
            repr(sweep), repr(sweep[0])  # whatever is amiss shows now rather than later
    if not of_a_cost:
        _require_loss(own, *fitted)
        return sweep
    if like is None:
        return runs
    parameters = Parameters(like)
    if parameters.size != runs.runs.params.shape[1]:
        raise InputError(
            f"like has {parameters.size:,} parameters, but the sweep has {runs.runs.params.shape[1]:,}"
        )
    return CostSweep(runs.runs, parameters.from_vectors, runs.findings)


def _cost_sweep(stored: Record) -> "CostSweep[Tree]":
    findings = Findings._make(stored["findings"].plain(name, bool) for name in Findings._fields)
    runs = CostSweep(runs_from(stored["runs"]), tree_from(stored["outline"]), findings)
    repr(runs), runs.params
    return runs


def _require_loss(own: Loss | None, name: str, mean: str) -> None:
    if own and (own.name, own.mean_name) != (name, mean):
        raise InputError(f"this was fitted with {printable(name)} loss and the mean {printable(mean)}")
    if mean == CUSTOM and own is None:
        raise InputError("its mean is a function of your own, so open it with jaxreg.load(path, loss=...)")
