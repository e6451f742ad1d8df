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

    options = experiment.settings(alpha=5.0, steps=30)
    start = jnp.log(0.003)
    tuned = jaxreg.descend(held_out, start, **options)

    grid = np.geomspace(1e-3, 30, 400)
    errors = jax.vmap(held_out)(jnp.log(grid))
    experiment.record("l2", jnp.exp(tuned.params), grid[errors.argmin()], rtol=0.02, source="best of a grid")
    experiment.claim("30 steps do as well as a grid of 400", tuned.history[-1] <= errors.min() + 1e-9)

    # The same descent a step at a time, to draw where it went.
    path = [start]
    for _ in range(30):
        path.append(jaxreg.descend(held_out, path[-1], alpha=options["alpha"], steps=1).params)
    steps = jnp.array(path)
    title = f"Each dot is a step, from l2 = {jnp.exp(start):.3g} to {jnp.exp(path[-1]):.3g}"
    figure, (ax,) = plots.panels(1)
    plots.scatter(jnp.exp(steps), jax.vmap(held_out)(steps), ax, names=("l2", "held-out cost"), title=title)
    ax.semilogx(grid, errors, color="grey", lw=1, zorder=1)
    experiment.picture("descent", figure)
