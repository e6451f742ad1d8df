"""Which runs of a sweep a picture is about, and what to call them."""

from collections.abc import Sequence

import numpy as np

from jaxreg.optimize.solvers import BFGS, DIRECT, NEWTON
from jaxreg.plots.labels import named
from jaxreg.results.comparison import Comparison
from jaxreg.results.model import Model
from jaxreg.runtime.errors import InputError
from jaxreg.runtime.text import short


def best_run(runs: Comparison) -> int | None:
    """None if every run diverged, or if there are no folds to rank them on."""
    if not isinstance(runs, Comparison):
        raise InputError(f"this picture needs the result of sweep(...), not {type(runs).__name__}")
    return runs.best_index_or_none


def has_curves(result: Comparison | Model) -> bool:
    return not np.isin(result.solver, (DIRECT.name, BFGS.name, NEWTON.name)).all()


def above(cost: np.ndarray, optimum: float) -> np.ndarray:
    """The excess over the optimum, raised to a floor below which it would be only rounding."""
    excess = cost.astype(float) - optimum
    return np.maximum(excess, 1e-13 * abs(optimum) or np.min(excess, where=excess > 0, initial=1e-30))


def early_steps(count: int, most: int) -> np.ndarray:
    """Positions of at most `most` steps, densest at the start, where a run changes fastest."""
    if count <= most:
        return np.arange(count)
    return np.unique(np.geomspace(1, count, most).round().astype(int)) - 1


def like_best(runs: Comparison, settings: Sequence[str]) -> tuple[np.ndarray, str]:
    """The runs that share these settings with the best, and words for a title if that leaves any out."""
    best, differing = best_run(runs) or 0, [name for name in runs.varied() if name in settings]
    alike = np.ones(len(runs), bool)
    for name in differing:
        alike &= getattr(runs, name) == getattr(runs, name)[best]
    return np.flatnonzero(alike), f" for {describe(runs, best, differing)}" * bool(differing)


def scaled_as(scale: str) -> str:
    return {"none": "unscaled", "zscore": "z-scored"}.get(scale, f"{scale}-scaled")


def describe(runs: Comparison, run: int, settings: Sequence[str]) -> str:
    words = {
        "solver": named(runs.solver[run]),
        **{name: f"{name} {runs.setting(name, run)}" for name in runs.SETTINGS[1:]},
        "alpha": "" if np.isnan(runs.alpha[run]) else f"α {short(runs.alpha[run])}",
    }
    return ", ".join(filter(None, (words[name] for name in settings))) or words["solver"]
