"""A model as a table to read."""

from typing import TYPE_CHECKING

import numpy as np

from jaxreg.objective.means import IDENTITY, MEANS
from jaxreg.runtime.errors import Spelling, listing, printable, spelled
from jaxreg.runtime.text import counted, short, table

if TYPE_CHECKING:
    from jaxreg.results.model import Model

INTERCEPT = "(intercept)"


def text_of(model: "Model", most: int | None, spell: Spelling) -> str:
    how = [
        model.solver,
        f"degree {model.degree}" * (model.degree > 1),
        f"{model.loss} loss" * (not model.least_squares),
    ]
    numbers = ("alpha", "l2", "l1", "delta", "quantile")
    how += [f"{name} {short(value)}" for name in numbers if (value := getattr(model, name))]
    how += [
        "positive" * model.positive,
        f"offset {printable(offset.name)}" if (offset := model.encoding.offset) else "",
    ]
    printed, names = model.printed(), [INTERCEPT, *model.features]
    values = np.append(printed.intercept, printed.coef)
    columns = {
        "term": names,
        "scaled " * bool(printed.instead) + "coefficient": [short(c, printed.digits) for c in values],
    }
    if model.stderr is not None and model.pvalue is not None and not printed.instead:
        columns["std. error"] = list(map(short, [model.intercept_stderr, *model.stderr]))
        columns["p"] = [short(p, 2) for p in (model.intercept_pvalue, *model.pvalue)]
    shown = list(zip(*columns.values(), strict=True))[: None if most is None else 1 + most]
    data = f"{printable(model.outcome)} from {counted(model.rows, 'row')}"
    lines = [
        f"{data} ({', '.join(filter(None, how))}): {model.status}",
        table([list(columns), *shown]),
        f"... and {len(names) - len(shown):,} more" * (len(shown) < len(names)),
        printed.instead,
        f"coefficients are changes in {linear_units(model)}" * (model.mean != IDENTITY),
        baseline_text(model.baselines, most),
        *_quality(model),
        spelled(model.about_errors, spell),
    ]
    return "\n".join(filter(None, lines))


def _quality(model: "Model") -> list[str]:
    first: dict[str, float | None] = {"R²": model.r2, "RMSE": model.rmse, "cost": model.cost}
    if model.deviance is not None or model.quantile is not None:
        first = {"deviance": model.deviance, "cost": model.cost}
    if model.least_squares and model.cv_mse is not None:
        first["cross-validated RMSE"] = model.cv_mse**0.5
    else:
        first["cross-validated loss"] = model.cv_loss
    second = {
        "adjusted R²": model.adjusted_r2,
        "F": model.f_statistic,
        "AIC": model.aic,
        "dispersion": model.dispersion,
    }
    return [
        "   ".join(f"{name} {short(x, 6)}" for name, x in line.items() if x is not None)
        for line in (first, second)
    ]


def linear_units(model: "Model") -> str:
    """What the coefficients change, such as "log claims"."""
    known = MEANS.get(model.mean)
    return known.units.format(printable(model.outcome, 40)) if known else "the linear predictor"


def baseline_text(baselines: dict[str, str], most: int | None = None) -> str:
    """Such as "baseline: smoker=no", or nothing if there is none."""
    levels = [f"{name}={level}" for name, level in baselines.items()]
    return f"baseline{'s' * (len(levels) > 1)}: {listing(levels, most or len(levels))}" if levels else ""
