"""Three optimizers on mini-batches, over eight seeds: are their differences larger than luck's?"""

import numpy as np
import optax

import jaxreg
from jaxreg import plots
from jaxreg.experiment import Experiment

SOLVERS = {"sgd": optax.sgd, "momentum": lambda alpha: optax.sgd(alpha, momentum=0.9), "adam": optax.adam}

with Experiment("optimizers") as experiment:
    random = experiment.rng(0)
    X = random.normal(size=(512, 8)) + 2 * random.normal(size=(512, 1))  # alike columns make a narrow valley
    y = X @ random.normal(size=8) + random.normal(size=512)

    options = experiment.settings(solver=SOLVERS, alpha=np.geomspace(0.003, 0.3, 5), seed=range(8))
    options |= experiment.settings(batch_size=32, epochs=100, schedule="linear")
    runs = jaxreg.sweep(X, y, **options)
    experiment.record("runs", runs)

    ends: dict[str, np.ndarray] = {}
    solver_of_group = runs.solver[runs.replicas[:, 0]]
    for solver in SOLVERS:  # each at the rate that suits it, or the comparison would be of rates
        groups = runs.replicas[solver_of_group == solver]
        excess = runs.excess[groups]
        best = int(excess.mean(axis=1).argmin())
        ends[solver] = excess[best]
        first = int(groups[best, 0])
        experiment.record(f"{solver}: the rate that ends lowest", runs.alpha[first])
        experiment.record(f"{solver}: least and most excess cost", [ends[solver].min(), ends[solver].max()])
    table = np.stack(list(ends.values()))
    least, most = table.min(axis=1), table.max(axis=1)
    experiment.record("their ranges over the seeds overlap", least.max() < most.min())
    experiment.claim("with every seed, each ends within 0.001 of the optimum", most < 1e-3)

    experiment.picture("seeds", plots.sweep_figure(runs))
