"""Linear and polynomial regression by gradient descent, on JAX."""

# JAX is slow to load, and `--help` and exact fits never need it. Unlike `lazy import`, this also parses on
# the Python 3.12 of the GPU machines, where everything is imported at once.
__lazy_modules__ = [
    "jaxreg.data.tables",
    "jaxreg.experiment",
    "jaxreg.gradcheck",
    "jaxreg.objective.cost",
    "jaxreg.objective.losses",
    "jaxreg.optimize.descend",
    "jaxreg.plots",
    "jaxreg.results.cost_sweep",
    "jaxreg.results.diagnosis",
    "jaxreg.results.loading",
    "jaxreg.results.model",
    "jaxreg.results.summary",
    "jaxreg.results.sweep",
    "jaxreg.selection.fitting",
    "jaxreg.selection.solve",
    "jaxreg.selection.summary",
    "jaxreg.selection.sweep_cost",
    "jaxreg.selection.verification",
    "jaxreg.testing",
]

import jaxreg.plots as plots
import jaxreg.testing as testing
from jaxreg.data.tables import read_table
from jaxreg.experiment import Experiment
from jaxreg.gradcheck import check_cost, check_gradient
from jaxreg.objective.cost import cost, gradient
from jaxreg.objective.losses import Loss
from jaxreg.optimize.descend import descend
from jaxreg.results.cost_sweep import CostSweep
from jaxreg.results.diagnosis import Diagnosis
from jaxreg.results.loading import load
from jaxreg.results.model import Model
from jaxreg.results.summary import Summary
from jaxreg.results.sweep import Sweep
from jaxreg.runtime.errors import (
    ConvergenceWarning,
    DataWarning,
    DivergenceError,
    InputError,
    JaxregError,
    JaxregWarning,
    RankWarning,
)
from jaxreg.selection.fitting import diagnose, fit, sweep
from jaxreg.selection.solve import solve
from jaxreg.selection.summary import summarize
from jaxreg.selection.sweep_cost import sweep_cost
from jaxreg.selection.verification import check_losses

__version__ = "0.1.0"
__all__ = [
    "ConvergenceWarning",
    "CostSweep",
    "DataWarning",
    "Diagnosis",
    "DivergenceError",
    "Experiment",
    "InputError",
    "JaxregError",
    "JaxregWarning",
    "Loss",
    "Model",
    "RankWarning",
    "Summary",
    "Sweep",
    "check_cost",
    "check_gradient",
    "check_losses",
    "cost",
    "descend",
    "diagnose",
    "fit",
    "gradient",
    "load",
    "plots",
    "read_table",
    "solve",
    "summarize",
    "sweep",
    "sweep_cost",
    "testing",
]
