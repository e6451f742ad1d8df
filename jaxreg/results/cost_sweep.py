"""A sweep of a user's own cost."""

from functools import cached_property

import numpy as np

from jaxreg.optimize.parameters import Parameters
from jaxreg.optimize.runs import Runs
from jaxreg.results.comparison import Comparison
from jaxreg.runtime.errors import DivergenceError
from jaxreg.runtime.text import counted, short

_WRONG_GRADIENT = "grad is not the gradient of the cost, and check_gradient will say where"


class CostSweep[P](Comparison):
    """Runs in the order of `itertools.product(solver, alpha)`."""

    def __init__(
        self, runs: Runs, parameters: Parameters[P], quadratic: bool, bounded: bool, consistent: bool
    ) -> None:
        super().__init__(runs)
        self._parameters, self._bounded, self._consistent = parameters, bounded, consistent
        self.quadratic = quadratic
        """Whether the cost was proved quadratic, with a minimum. Only then is `alpha_max` exact."""
        self.path, self.gradients = (None if part is None else self._tree(part) for part in runs[-2:])
        """With `record`: like `params`, with an axis of steps behind that of the runs."""

    def _tree(self, vectors: np.ndarray) -> P:
        return self._parameters.whole(self._parameters.unflattened(vectors))

    @cached_property
    def params(self) -> P:
        """Where each run ended: the leaves that move have a leading axis of runs."""
        return self._tree(self.runs.params)

    @cached_property
    def best_params(self) -> P:
        return self._tree(self.runs.params[self.best_index])

    def divergence(self) -> DivergenceError:
        if not self._consistent:
            return DivergenceError(f"every run diverged; {_WRONG_GRADIENT}")
        if self._bounded:
            return super().divergence()
        return DivergenceError("the cost has no minimum: it falls without end, so no rate can converge")

    def _remarks(self, run: int) -> list[str]:
        higher = int(np.count_nonzero(self.runs.labels.get("local", 0)))
        return [
            _WRONG_GRADIENT * (not self._consistent),
            f"{counted(higher, 'run')} converged to a higher local minimum" * bool(higher),
        ]

    def has_exact_limit(self, run: int) -> bool:
        return self.quadratic and super().has_exact_limit(run)

    def _limit(self, run: int) -> str:
        if self.quadratic or np.isnan(limit := self.alpha_max[run]):
            return super()._limit(run)
        return f"the stability limit is {short(limit)} at the start, and is only local"
