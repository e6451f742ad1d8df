"""What to distrust: faults of the data, and assumptions of the fit that its errors contradict."""

from collections.abc import Iterator

import numpy as np

from jaxreg.linear.predictor import CLASSICAL
from jaxreg.objective.means import IDENTITY
from jaxreg.plots.runs import share_a_loss
from jaxreg.report.prose import amount, in_full, share
from jaxreg.report.study import Study
from jaxreg.runtime.errors import Message, Spelling, spelled
from jaxreg.runtime.text import counted, sentence, short

_ENOUGH_ROWS = 60
_FEW_VALUES = 12
_ROUNDING = 1e-12  # errors under this share of the variance have no pattern worth a word
_ROUGH, _SUSPECT = 0.5**0.5, 0.005**0.5  # of a guess's miss


def cautions(study: Study, spell: Spelling = str) -> list[str]:
    names = (study.model.target, *study.model.encoding.inputs)
    # A polynomial's collinear terms are many, and get fewer words below.
    notes = (
        note for note in study.model.notes if study.model.degree == 1 or not note.startswith("collinear")
    )
    said = (*notes, *_of_the_target(study), *_of_the_fit(study), *_of_the_errors(study))
    texts = (spelled(text, spell) for text in said)
    return [f"{text}." if text.startswith(names) else sentence(text) for text in texts]


def _of_the_fit(study: Study) -> Iterator[str]:
    model, ranking, left = study.model, study.ranking, study.accuracy.left
    if not all(study.checks.values()):
        yield "The gradient check did not pass; see the end of this page"
    if model.status != "converged":
        yield Message("The fit has not converged: ", ranking.shortfall(ranking.simplest_index))
    if model.covariance == CLASSICAL and model.about_errors:
        yield model.about_errors
    if model.cv_loss is None or model.cv_mse is None:
        yield "This fit was not tried on held-out rows, so its error on new rows may be larger"
    elif model.cv_mse > _ROUNDING * study.sample.y.var() > 0:
        run, held_out, training = ranking.simplest_index, model.cv_mse**0.5, model.rmse
        if share_a_loss(ranking):
            held_out, training = ranking.shown_as(np.array([model.cv_loss, ranking.train_loss[run]]))
        if held_out > 1.25 * training:
            yield "Errors on held-out rows are much larger than on training rows, so expect worse on new ones"
    if left > _ROUGH and model.quantile is None:
        poor = "Most of the variation is unexplained" if model.least_squares else "It gains little on a guess"
        yield f"{poor}, so single predictions are rough"
    if left < _SUSPECT and 1 < len(model.encoding.names) < model.rows / 2:
        yield f"The fit is nearly perfect: check that no feature gives {in_full(model.target)} away"
    if model.degree > 1:
        highest = ", and it is the highest tried, so a higher one may do better still"
        highest *= bool(ranking.degree.min() < model.degree == ranking.degree.max())
        yield f"Degree {model.degree} is not to be trusted outside the range of these rows{highest}"
    term = study.scaled.diagnosis.column
    if model.degree > 1 and model.collinear and model.rows > len(model.coef):
        terms = f"{counted(len(model.collinear), 'term')}, such as {in_full(model.collinear[-1])},"
        yield f"The coefficients of {terms} are not unique, since these rows cannot tell them apart"
    # With another scaler, the term's size may be the fault.
    elif term and model.scale in ("zscore", "none") and model.scaled_coef[model.features.index(term)]:
        yield (
            f"{in_full(term)} is nearly a combination of other terms, "
            "so their separate coefficients are hard to tell apart"
        )


def _of_the_target(study: Study) -> Iterator[str]:
    y, target = study.sample.y, in_full(study.model.target)
    values, counts = np.unique(y, return_counts=True)
    if len(y) < _ENOUGH_ROWS or len(values) == 1 or study.model.mean != IDENTITY:
        return
    if len(values) <= _FEW_VALUES:
        yield f"{target} takes only {len(values)} values, but the model treats it as continuous"
        return
    for end, inside, name in ((0, slice(1, 6), "lowest"), (-1, slice(-6, -1), "highest")):
        if counts[end] >= max(0.02 * len(y), 5 * counts[inside].max()):
            yield (
                f"{share(counts[end] / len(y))} of the rows have the {name} value of {target}, "
                f"{short(values[end], 9)}, which looks like a cap or a code rather than a measurement"
            )


def _of_the_errors(study: Study) -> Iterator[str]:
    if (
        len(study.sample.y) < _ENOUGH_ROWS
        or not study.model.r2 < 1 - _ROUNDING
        or study.model.mean != IDENTITY
    ):
        return
    predicted = study.model.linear_at(study.sample.encoded)
    error = np.abs(study.sample.y - predicted)
    low, _, high = (third.mean() for third in np.array_split(error[np.argsort(predicted)], 3))
    if max(low, high) > 1.6 * min(low, high) and study.model.covariance == CLASSICAL:
        yield (
            f"Errors are uneven: {amount(low)} on average for the lowest third of predictions, and "
            f"{amount(high)} for the highest. The intervals assume that they are alike"
        )
    # Normal noise goes beyond this in 1 row of 16,000.
    wild = int(np.count_nonzero(error > 4 * study.model.rmse))
    if wild > max(1, len(error) / 1000) and study.model.least_squares:
        yield (
            f"The fit misses {wild:,} of {counted(len(error), 'row')} checked by over four times "
            "the typical error; Huber's loss would give such rows less say"
        )
