"""`sweep_cost`: many learning rates at once, on a cost of your own."""

from collections.abc import Callable
from typing import Unpack

import jax
import numpy as np

from jaxreg.optimize.any_cost import AnyCost
from jaxreg.optimize.parameters import Parameters
from jaxreg.optimize.problem import Cost
from jaxreg.optimize.runs import joined
from jaxreg.optimize.solvers import GD, SGD
from jaxreg.results.cost_sweep import CostSweep, Findings
from jaxreg.runtime.arrays import Tree, on_devices
from jaxreg.runtime.checks import given
from jaxreg.runtime.errors import InputError
from jaxreg.runtime.placement import precision
from jaxreg.runtime.stand_ins import with_own_arrays
from jaxreg.selection.stepping import (
    SteppingOptions,
    check_results,
    count_runs,
    labels_for,
    solvers_in,
    steppings_for,
)


def sweep_cost[P](
    f: Cost,
    params: P,
    *args: Tree,
    grad: Callable[..., Tree] | None = None,
    **options: Unpack[SteppingOptions],
) -> CostSweep[P]:
    """Descends `f(params, *args)` at every `alpha` and with every `solver`, and judges each run.

    Without `alpha`, it tries rates on both sides of the stability limit.

    >>> sweep_cost(lambda w: (w - 3) ** 2, 0.0, alpha=[0.001, 0.4, 1.1]).status.tolist()
    ['slow', 'converged', 'diverged']
    """
    chosen = given(options, SteppingOptions)
    count_runs(chosen, sweeping=True)
    # There are no rows to deal into batches here, so "sgd" means what it does in Optax.
    solvers = [GD if solver is SGD else solver for solver in solvers_in(chosen.get("solver", "gd"))]
    if solvers[0].factory is None:
        raise InputError(f"the {solvers[0].name} solver has no learning rate to sweep")
    steppings, parameters = steppings_for(chosen, solvers, "grid", 1, alone=False), Parameters(params)
    for leaf in jax.tree.leaves((params, args)):
        on_devices(leaf)  # refuses tracers
    check_results(steppings, 1, parameters.size, "parameters")
    with np.errstate(all="ignore"), precision():
        f, args, grad = jax.tree.map(with_own_arrays, (f, args, grad))
        runs, *facts = AnyCost(f, parameters, args, grad).sweep(steppings)
    labelled = [
        part.labelled(**labels_for(steppings[index], len(part.cost))) for index, part in enumerate(runs)
    ]
    return CostSweep(joined(labelled), parameters.from_vectors, Findings(*facts))
