"""Which runs of a sweep a picture is about, and what to call them."""

from collections.abc import Sequence

import numpy as np

from jaxreg.optimize.runs import STATUSES
from jaxreg.optimize.solvers import BFGS, DIRECT, NEWTON
from jaxreg.plots.labels import shortened
from jaxreg.results.comparison import Comparison
from jaxreg.results.model import Model
from jaxreg.runtime.errors import InputError
from jaxreg.runtime.text import short

OF_THE_MODEL, OF_THE_METHOD = ("degree", "l2", "l1", "quantile"), ("solver", "scale", "batch_size")
AXIS_LABELS = {
    "alpha": "learning rate α",
    "degree": "degree",
    "l2": "ridge penalty l2",
    "l1": "lasso penalty l1",
    "quantile": "quantile",
}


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
    """The runs that share these settings with the best, and words for a title if that leaves any out.

    Here and in every picture, the run of the first seed stands for its group.
    """
    best, differing = best_run(runs) or 0, [name for name in runs.varied() if name in settings]
    kinds = kinds_of(runs, runs.replicas[:, 0], differing)
    return np.flatnonzero(kinds == kinds[best]), f" for {describe(runs, best, differing)}" * bool(differing)


def kinds_of(runs: Comparison, shown: np.ndarray, settings: Sequence[str]) -> np.ndarray:
    """Numbers the combinations of these settings from 0, in the order that they come."""
    kinds = np.zeros(len(shown), int)
    for name in settings:
        values, codes = np.unique(getattr(runs, name)[shown], return_inverse=True)
        _, first, kinds = np.unique(kinds * len(values) + codes, return_index=True, return_inverse=True)
        kinds = np.argsort(np.argsort(first))[kinds]
    return kinds


def verdicts_of(runs: Comparison, shown: np.ndarray) -> np.ndarray:
    """The worst over the seeds."""
    return STATUSES[runs.runs.status[runs.replicas[shown]].max(axis=1)]


def over_seeds(values: np.ndarray) -> np.ndarray:
    """The least, the median and the most along axis 1. NaN, as after an overflow, counts as the most."""
    ordered = np.sort(values, axis=1)
    middle = values.shape[1] // 2
    return np.stack([ordered[:, 0], ordered[:, middle] / 2 + ordered[:, ~middle] / 2, ordered[:, -1]])


def seeds_caption(runs: Comparison, what: str = "median and range") -> str:
    """A second line for a title."""
    seeds = runs.replicas.shape[1]
    return f"\n{what} of {seeds:,} seeds" * (seeds > 1)


def share_a_loss(runs: Comparison) -> bool:
    """False if each model has a threshold of its own. Only their held-out losses can then be compared."""
    return len(np.unique(runs.runs.labels["delta"])) == 1


def scaled_as(scale: str) -> str:
    return {"none": "unscaled", "zscore": "z-scored"}.get(scale, f"{scale}-scaled")


def describe(runs: Comparison, run: int, settings: Sequence[str]) -> str:
    solvers = np.unique(runs.solver).tolist()
    words = {
        "solver": shortened(solvers, 28)[solvers.index(runs.solver[run])],
        **{name: f"{name.removesuffix('_size')} {runs.setting(name, run)}" for name in runs.SETTINGS[1:]},
        "alpha": "" if np.isnan(runs.alpha[run]) else f"α {short(runs.alpha[run])}",
    }
    return ", ".join(filter(None, (words[name] for name in settings))) or words["solver"]
