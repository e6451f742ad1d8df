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

    options = experiment.settings(
        solver=SOLVERS, alpha=0.01, batch_size=32, epochs=200, schedule="linear", seed=range(8)
    )
    runs = jaxreg.sweep(X, y, **options)
    experiment.record("runs", runs)
    excess = dict(zip(runs.solver[runs.replicas[:, 0]], runs.excess[runs.replicas], strict=True))
    for solver, ends in excess.items():
        experiment.record(f"{solver}: least, median, most excess", np.quantile(ends, [0, 0.5, 1]))
    experiment.claim(
        "momentum's worst seed beats plain SGD's best", excess["momentum"].max() < excess["sgd"].min()
    )

    experiment.picture("seeds", plots.sweep_figure(runs))
