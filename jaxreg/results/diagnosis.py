"""How hard a problem is for gradient descent, and why."""

from dataclasses import dataclass, field

import numpy as np

from jaxreg.design.design import Design, make_design
from jaxreg.design.moments import Moments
from jaxreg.linear.curvature import principal_axes
from jaxreg.linear.direct import solve
from jaxreg.optimize.verdicts import tolerance
from jaxreg.runtime.errors import printable
from jaxreg.runtime.text import not_above, short, table

_HARD = 100  # a condition number past which 1000 steps no longer do
_SCALING_HELPS = 10
_SLOW = ", and descent is slow because"


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """Facts about plain descent. Those that hold only for squared loss are None for other losses."""

    alpha_max: float | None
    """Descent diverges at any rate above this."""
    alpha_best: float | None
    """The rate that converges fastest in the long run."""
    condition: float
    """Of the squared cost's Hessian, leaving out the flat directions of collinear columns."""
    steps_needed: int | None
    """To converge at `alpha_best`."""
    optimal_cost: float
    column: str | None
    """The column to blame, if there is anything to blame one for."""
    advice: str
    cause: str = field(default="", compare=False)
    """The end of the advice, which blames the column."""
    lowers_limit: bool = field(default=False, compare=False)
    """Whether the column is why the limit is so low, rather than only why descent is slow."""

    def __repr__(self) -> str:
        steps = "-" if self.steps_needed is None else short(self.steps_needed, 6)
        # Rounded down, so that each can be pasted back, and to enough digits to tell the two apart.
        best = "-" if self.alpha_best is None else not_above(self.alpha_best, digits=6)
        limit = "-" if self.alpha_max is None else not_above(self.alpha_max, self.alpha_best or 0, digits=6)
        facts = [("alpha_max", limit), ("alpha_best", best)]
        facts += [(name, short(getattr(self, name), 6)) for name in ("condition", "optimal_cost")]
        return table([*facts, ("steps_needed", steps), ("column", self.column or "-")]) + "\n" + self.advice


def examine(
    design: Design, moments: Moments, names: list[str], l2: float, start: np.ndarray | None
) -> Diagnosis:
    """For the first set of `design`, as far as the terms named. `moments` is what it was made from."""
    width, strength = [len(names)], np.array([l2])
    axes = principal_axes(design, width, strength, start)
    landscape = axes.landscape(strength)
    limit, best = 2 / landscape.largest.item(), landscape.best_rate.item()
    condition = (landscape.largest / landscape.smallest).item()
    steps = axes.steps_needed(best, allowed=0.5 * (tolerance(np.float64) * design.y_spread[0]) ** 2)

    column, cause, lowers_limit = None, "", False
    if condition > _SCALING_HELPS:
        powers = design.to_powers is not None
        zscored = make_design(moments, "zscore", powers, design.intercept, lambda *_: moments.mean)
        better = principal_axes(zscored, width, strength, None).landscape(strength)
        if condition > _SCALING_HELPS * (better.largest / better.smallest).item():
            column, fault, lowers_limit = _badly_scaled(design, names)
            cause = f"{' because' if lowers_limit else _SLOW} {printable(column)} {fault}"
            cause += f"; z-scoring allows {not_above(2 / better.largest.item(), digits=2)}"
        elif condition > _HARD and len(names) > 1:
            column, other = (names[j] for j in np.argsort(-np.abs(axes.Vt[0, axes.rank[0] - 1, 1:]))[:2])
            remedy = "the orthogonal basis" if powers else "the direct solver or an l2 penalty"
            cause = f"{_SLOW} {printable(column)} is nearly a combination of {printable(other)} and others"
            cause += f"; use {remedy}"
    advice, cost = (
        f"rates above {not_above(limit)} diverge{cause}",
        solve(design, strength, width).cost.item(),
    )
    return Diagnosis(limit, best, condition, steps, cost, column, advice, cause, lowers_limit)


def _badly_scaled(design: Design, names: list[str]) -> tuple[str, str, bool]:
    """The column, its fault, and whether that lowers the stability limit."""
    width = len(names)
    spread, mean = np.linalg.norm(design.factor[0, :, :width], axis=0), design.mean[0, :width]
    size = np.where(design.inert[0, :width], np.nan, np.hypot(spread, mean))
    order = np.argsort(-size)[: np.count_nonzero(~np.isnan(size))]
    biggest, smallest, flattest = order[0], order[-1], order[np.argmin(spread[order])]
    if size[biggest] <= 3:
        fault = "varies little about its mean" if abs(mean[flattest]) > spread[flattest] else "is tiny"
        return names[flattest], fault, False
    if size[biggest] <= 3 * size[smallest]:
        fault = "is large beside the intercept's 1"
    else:
        fault = "dwarfs " + (
            "the other columns" if size[biggest] > 3 * size[order[1]] else printable(names[smallest])
        )
    return names[biggest], fault, True
