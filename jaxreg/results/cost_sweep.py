"""A sweep of a user's own cost."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jaxreg.optimize.runs import Runs
from jaxreg.results.comparison import Comparison
from jaxreg.results.outline import outline_of
from jaxreg.runtime.errors import DivergenceError
from jaxreg.runtime.text import counted, short

_WRONG_GRADIENT = "grad is not the gradient of the cost, and check_gradient will say where"


class Findings(NamedTuple):
    quadratic: bool
    bounded: bool
    """The cost has a minimum."""
    consistent: bool
    """The gradient is the cost's own."""


class CostSweep[P](Comparison):
    """Runs in the order of `itertools.product(solver, alpha)`."""

    def __init__(self, runs: Runs, tree: Callable[[np.ndarray], P], findings: Findings) -> None:
        """`tree` takes the parameters from vectors to the user's form."""
        super().__init__(runs)
        self._tree, self.findings = tree, findings
        self.quadratic = findings.quadratic
        """Whether the cost was proved quadratic, with a minimum. Only then is `alpha_max` exact."""
        self.path, self.gradients = (None if part is None else tree(part) for part in runs[-2:])
        """With `record`: like `params`, with an axis of steps behind that of the runs."""

    def _content(self) -> dict[str, object]:
        outline = outline_of(self._tree, self.runs.params.shape[1])
        return {"kind": "cost", "runs": self.runs, "outline": outline, "findings": self.findings}

    @cached_property
    def params(self) -> P:
        """Where each run ended: the leaves that move have a leading axis of runs."""
        return self._tree(self.runs.params)

    @cached_property
    def best_params(self) -> P:
        return self._tree(self.runs.params[self.best_index])

    def divergence(self) -> DivergenceError:
        if not self.findings.consistent:
            return DivergenceError(f"every run diverged; {_WRONG_GRADIENT}")
        if self.findings.bounded:
            return super().divergence()
        return DivergenceError("the cost has no minimum: it falls without end, so no rate can converge")

    def _remarks(self, run: int) -> list[str]:
        higher = int(np.count_nonzero(self.runs.labels.get("local", 0)))
        return [
            _WRONG_GRADIENT * (not self.findings.consistent),
            f"{counted(higher, 'run')} converged to a higher local minimum" * bool(higher),
        ]

    def has_exact_limit(self, run: int) -> bool:
        return self.quadratic and super().has_exact_limit(run)

    def _limit(self, run: int) -> str:
        if self.quadratic or np.isnan(limit := self.alpha_max[run]):
            return super()._limit(run)
        return f"the stability limit is {short(limit)} at the start, and is only local"
