"""The minima that runs on an arbitrary cost are judged against, found by searching on from where they end."""

__lazy_modules__ = ["scipy.optimize"]

from collections.abc import Sequence

import numpy as np
import scipy.optimize

from jaxreg.optimize.minimum import Evaluate, Precision, minimise
from jaxreg.optimize.problem import Stepping, Yardstick
from jaxreg.optimize.runs import CONVERGED, SLOW, Runs
from jaxreg.optimize.solvers import Landscape
from jaxreg.optimize.verdicts import Descent, arrival, goal_for, judge

_MOST_DENSE, _MOST_VALLEYS = 200, 8


class Valleys:
    def __init__(
        self,
        evaluate: Evaluate,
        start: np.ndarray,
        descents: Sequence[Descent],
        bend: float,
        distance: float,
        most: int,
    ) -> None:
        """`bend` and `distance` are typical of the cost, and `most` bounds a search's evaluations."""
        self._evaluate, self._bend, self._nudge, self._most = evaluate, bend, 1e-3 * distance, most
        first = float(evaluate(start)[0])
        ends = [end for d in descents for end in zip(d.value, d.params, strict=True) if np.isfinite(end[0])]
        reached, best = min([(first, start), *ends], key=lambda end: end[0])
        self.lowest, bottom = self._bottom_from(best)
        self._rise = first - self.lowest
        # From a steep start, a tiny share of the fall can still be far from the bottom.
        if (left := np.sum((bottom - best) ** 2)) > 0 and reached > self.lowest:
            self._rise = min(self._rise, 1e6 * (reached - self.lowest) * np.sum((bottom - start) ** 2) / left)

    def _search(self, start: np.ndarray) -> tuple[float, np.ndarray]:
        if len(start) <= _MOST_DENSE:
            whitening = np.eye(len(start)) / self._bend**0.5
            found = minimise(self._evaluate, start, whitening, Precision(np.inf), self._most)
            return float(found.value), found.params
        options = {"maxfun": self._most, "ftol": 1e-15, "gtol": 0}
        result = scipy.optimize.minimize(self._evaluate, start, jac=True, method="L-BFGS-B", options=options)
        return float(result.fun), result.x

    def _bottom_from(self, start: np.ndarray) -> tuple[float, np.ndarray]:
        """A search that cannot move may be on a saddle or a kink, so it tries again from nearby."""
        start = start.astype(float)
        here, found = float(self._evaluate(start)[0]), self._search(start)
        if found[0] < here - 1e-9 * abs(here):
            return found
        other = self._search(start + self._nudge * np.random.default_rng(0).normal(size=len(start)))
        return other if other[0] < here - 1e-9 * abs(here) else found if found[0] < here else (here, start)

    def judged(self, descent: Descent, rates: np.ndarray, guess: Yardstick, stepping: Stepping) -> Runs:
        """A run that has come to rest above the lowest valley is judged against its own."""
        zero, history = np.zeros(rates.shape[1:]), descent.history
        yardstick = guess._replace(
            lowest=zero + self.lowest, rise=zero + self._rise, offset=zero, exact=False
        )
        allowed = goal_for(yardstick, stepping)[0] - self.lowest
        recent = np.column_stack([descent.initial, history])[:, -max(2, history.shape[1] // 10) :]
        resting = (np.ptp(recent, axis=1) <= allowed) & (descent.value > self.lowest + allowed)
        lowest, left = yardstick.lowest[0].copy(), resting.copy()
        for _ in range(_MOST_VALLEYS):
            if left.any():
                run = left.argmax()
                alike = left & (abs(descent.value - descent.value[run]) <= allowed)
                lowest[alike], left = self._bottom_from(descent.params[run])[0], left & ~alike
        landscape = Landscape._make(part + zero for part in guess.landscape)
        yardstick = yardstick._replace(
            lowest=lowest[None], landscape=landscape, safe_alpha=guess.safe_alpha + zero
        )
        arrived = arrival(history, descent.steps, goal_for(yardstick, stepping)[0])
        runs = judge(descent._replace(arrived=arrived), rates.mT, yardstick, stepping)
        # Where the gradient is not the cost's own, a run can pass through the lowest cost without staying.
        passing = (runs.status == CONVERGED) & (recent[:, -1] - recent[:, -2] > 1e4 * allowed)
        stationary = [
            bool(r and not self._evaluate(p.astype(float))[1].any())
            for r, p in zip(resting, descent.params, strict=True)
        ]
        runs = runs._replace(
            status=np.where(passing, SLOW, runs.status), excess=runs.excess + lowest - self.lowest
        )
        return runs.labelled(local=resting & (runs.status == CONVERGED), at_rest=np.array(stationary))
