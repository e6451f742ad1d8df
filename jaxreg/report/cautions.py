"""What to distrust: faults of the data, and assumptions of the fit that its errors contradict."""

from collections.abc import Iterator

import numpy as np

from jaxreg.linear.predictor import CLASSICAL
from jaxreg.objective.means import IDENTITY
from jaxreg.report.findings import amount, share
from jaxreg.report.study import Study
from jaxreg.runtime.errors import Spelling, printable, spelled
from jaxreg.runtime.text import counted, sentence, short

_ENOUGH_ROWS = 60
_FEW_VALUES = 12
_ROUNDING = 1e-12  # errors under this share of the variance have no pattern worth a word


def cautions(study: Study, spell: Spelling = str) -> list[str]:
    """The notes are of the lowest degree: above it, a 0-or-1 column is always collinear with its square."""
    names = (study.model.target, *study.model.encoding.inputs)
    notes = [spelled(note, spell) for note in study.explained.notes]
    notes = [note if note.startswith(names) else note[0].upper() + note[1:] for note in notes]
    found = [*notes, *_of_the_target(study), *_of_the_fit(study, spell), *_of_the_errors(study)]
    return [f"{text}." for text in found]


def _of_the_fit(study: Study, spell: Spelling) -> Iterator[str]:
    model, ranking = study.model, study.ranking
    if not all(study.checks.values()):
        yield "The gradient check did not pass; see the end of this page"
    if model.status != "converged":
        yield f"The fit has not converged: {spelled(ranking.shortfall(ranking.simplest_index), spell)}"
    if study.explained.covariance == CLASSICAL and study.explained.about_errors:
        yield sentence(spelled(study.explained.about_errors, spell))[:-1]
    ranked = ranking.simplest
    if ranked.cv_mse is None:
        yield "This fit was not tried on held-out rows, so its error on new rows may be larger"
    elif ranked.cv_mse > max(1.25**2 * ranked.rmse**2, _ROUNDING * study.sample.y.var()) > 0:
        yield "Errors on held-out rows are much larger than on training rows, so R² flatters the fit"
    if model.r2 < 0.5 and model.quantile is None and model.deviance is None:
        yield "Most of the variation is unexplained, so single predictions are rough"
    if model.r2 > 0.995 and 1 < len(model.encoding.names) < model.rows / 2:
        yield f"The fit is nearly perfect: check that no feature gives {printable(model.target)} away"
    if model.degree > 1:
        highest = ", and it is the highest tried, so a higher one may do better still"
        highest *= bool(ranking.degree.min() < model.degree == ranking.degree.max())
        yield f"Degree {model.degree} is not to be trusted outside the range of these rows{highest}"
    if study.scaled.column and model.scale in ("zscore", "none"):  # otherwise size may be the fault
        yield (
            f"{printable(study.scaled.column)} is nearly a combination of other columns, "
            "so their separate coefficients are hard to tell apart"
        )


def _of_the_target(study: Study) -> Iterator[str]:
    y, target = study.sample.y, printable(study.model.target)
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
