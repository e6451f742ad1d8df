"""What a saved sweep holds: its runs, and all that their models are built from. It has none of the rows."""

import numpy as np

from jaxreg.data.columns import Encoding
from jaxreg.design.basis import Basis
from jaxreg.design.design import make_design
from jaxreg.design.folds import Folds
from jaxreg.design.moments import Moments
from jaxreg.linear.predictor import Uncertainty
from jaxreg.objective.losses import LOSSES, Loss, lost_loss
from jaxreg.optimize.runs import STATUSES, Runs
from jaxreg.results.archive import Record
from jaxreg.results.coefficients import Fits, How
from jaxreg.results.statistics import Inferred
from jaxreg.results.summary import Summary
from jaxreg.runtime.errors import Message


def runs_from(stored: Record) -> Runs:
    steps, count = stored.array("steps"), len(stored.array("cost"))
    labels = {name: stored["labels"].array(name, count) for name in stored.plain("labels", dict)}
    arrays = (stored.array(name, count) for name in Runs._fields[2:-3])
    traces = (stored.optional(name, count, len(steps)) for name in Runs._fields[-3:])
    runs = Runs._make((steps, labels, *arrays, *traces))
    if not count or runs.history is None or not np.isin(runs.status, range(len(STATUSES))).all():
        raise ValueError("its runs are incomplete")
    return runs


def describe(fits: Fits) -> dict[str, object]:
    summary, loss = fits.summary, fits.how.loss
    return {
        "runs": fits.runs,
        "models": fits.models,
        "coefficients": fits.plain,
        "training_errors": fits.training_errors,
        "encoding": summary.encoding,
        "data": {
            name: getattr(summary, name) for name in ("target", "observations", "dropped_rows", "notes")
        },
        "moments": fits.moments,
        "divisors": [{"degree": d.moments.basis.degree, "values": d.divisor} for d in fits.designs.values()],
        "settings": fits.how._asdict() | {"loss": loss.name, "mean": loss.mean_name},
        "inferred": {str(degree): inferred for degree, inferred in fits.inferred.items()},
        "serial": {str(degree): alike for degree, alike in fits.all_correlations().items()},
    }


def fits_from(stored: Record, own_loss: Loss | None) -> Fits:
    runs, how, moments = (
        runs_from(stored["runs"]),
        _how(stored["settings"], own_loss),
        _moments(stored["moments"]),
    )
    data, designs = stored["data"], {}
    summary = Summary(
        Folds(np.zeros(1, np.int64), moments),
        Encoding.from_json(stored["encoding"].stored),
        data.text("target"),
        data.number("observations"),
        data.plain("dropped_rows", int),
        tuple(note.as_a(str) for note in data["notes"].each()),
    )
    for part in stored["divisors"].each():
        # Any range that gives the same divisors will do for the terms' own.
        degree, ends = part.plain("degree", int), np.array([0, 1])[:, None, None] * part.array("values", 1)
        settings = (how.scale, how.basis == "power", how.intercept)
        designs[degree > 1] = make_design(
            moments.at_degree(degree), *settings, lambda *_, e=ends: e, bool(how.loss.mean)
        )
    fits = Fits(
        runs, stored.plain("models", int), summary, moments, designs, {False: {}, True: {}}, how, None
    )
    fits.plain, fits.training_errors = (
        stored.array("coefficients", *runs.params.shape),
        stored.array("training_errors", len(runs.cost)),
    )
    fits.inferred = {int(key): _inferred(stored["inferred"][key]) for key in stored.plain("inferred", dict)}
    fits.serial = {int(key): stored["serial"].number(key) for key in stored.plain("serial", dict)}
    return fits


def _how(stored: Record, own_loss: Loss | None) -> How:
    name = stored.text("loss")
    return How(
        own_loss or LOSSES.get(name) or lost_loss(name, stored.text("mean")),
        stored.text("scale"),
        stored.text("basis"),
        stored.optional("start"),
        stored.plain("positive", bool),
        stored.text("covariance"),
        stored.plain("equal_precision", bool),
        stored.plain("intercept", bool),
        stored.plain("covariance_asked", bool),
    )


def _moments(stored: Record) -> Moments:
    basis = stored["basis"]
    groups = tuple(group.as_a(int) for group in basis["groups"].each())
    recurrence = tuple(
        tuple(tuple(x.as_a(float) for x in row.each()) for row in part.each())
        for part in basis["recurrence"].each()
    )
    form = (basis.plain("degree", int), basis.plain("through_origin", bool), groups, recurrence)
    arrays = (stored.array(name, 1) for name in Moments._fields[1:])
    return Moments(Basis(basis.array("low", 1), basis.array("high", 1), *form), *arrays)


def _inferred(stored: Record) -> Inferred:
    uncertainty = None
    if part := stored["uncertainty"]:
        sigma, weight, freedom = map(part.number, ("sigma", "weight", "freedom"))
        rest = (part.plain("intercept", bool), part.text("kind"), part.optional("at_mean"))
        uncertainty = Uncertainty(part.array("factor"), part.array("offset"), sigma, weight, freedom, *rest)
    mse, dispersion, saturated = map(stored.number, ("mse", "dispersion", "saturated"))
    return Inferred(
        uncertainty,
        Message(stored.text("why_none")),
        mse,
        dispersion,
        saturated,
        stored.plain("parameters", int),
    )
