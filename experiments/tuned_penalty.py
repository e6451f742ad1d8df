"""A ridge penalty, tuned by the gradient of the held-out error through the fit itself."""

import jax
import jax.numpy as jnp
import numpy as np

import jaxreg
from jaxreg import plots
from jaxreg.experiment import Experiment

with Experiment("tuned_penalty") as experiment, jax.enable_x64(True):
    random = experiment.rng(0)
    X = random.normal(size=(240, 30))
    y = X @ random.normal(0, 0.3, 30) + random.normal(size=240)

    def held_out(log_l2: jax.Array) -> jax.Array:
        w, b = jaxreg.solve(X[:40], y[:40], l2=jnp.exp(log_l2))
        return jaxreg.cost(w, b, X[40:], y[40:])

    options = experiment.settings(alpha=2.0, steps=30)
    start = jnp.log(0.003)
    tuned = jaxreg.descend(held_out, start, **options)

    grid = np.geomspace(1e-3, 30, 400)
    errors = jax.vmap(held_out)(jnp.log(grid))
    experiment.record("l2", jnp.exp(tuned.params), grid[errors.argmin()], rtol=0.02, source="best of a grid")
    experiment.claim("30 steps do as well as a grid of 400", tuned.history[-1] <= errors.min() + 1e-9)

    # The same descent a step at a time, to draw where it went.
    path = [start]
    for _ in range(options["steps"]):
        path.append(jaxreg.descend(held_out, path[-1], alpha=options["alpha"], steps=1).params)
    figure, (ax,) = plots.panels(1)
    plots.scatter(np.exp(path), jax.vmap(held_out)(jnp.array(path)), ax, names=("l2", "held-out cost"),
                  title="Each dot is a step down the held-out cost")  # fmt: skip
    ax.semilogx(grid, errors, color="grey", lw=1, zorder=1)
    ax.annotate("start", (np.exp(path[0]), held_out(start)), (8, 4), textcoords="offset points")
    ax.annotate(
        f"end: l2 = {np.exp(path[-1]):.3g}",
        (np.exp(path[-1]), tuned.history[-1]),
        (-30, 14),
        textcoords="offset points",
    )
    experiment.picture("descent", figure)
