"""A cost of your own, which no linear model has: the height and rate of a decay, at six learning rates."""

import jax
import jax.numpy as jnp
import numpy as np
from scipy.optimize import curve_fit

import jaxreg
from jaxreg import plots
from jaxreg.experiment import Experiment


def cost(params: dict[str, float], t: jax.Array, y: jax.Array) -> jax.Array:
    return jnp.mean((params["height"] * jnp.exp(-params["rate"] * t) - y) ** 2) / 2


with Experiment("own_cost") as experiment:
    t = np.linspace(0, 4, 80)
    y = 2 * np.exp(-1.3 * t) + experiment.rng(0).normal(0, 0.05, len(t))

    options = experiment.settings(alpha=[0.03, 0.1, 0.3, 1, 3, 10], steps=1000)
    runs = jaxreg.sweep_cost(cost, {"height": 1.0, "rate": 1.0}, t, y, **options)
    experiment.record("runs", runs)
    height, rate = runs.best_params["height"], runs.best_params["rate"]
    peer = curve_fit(lambda t, height, rate: height * np.exp(-rate * t), t, y)[0]
    experiment.record("height, rate", [height, rate], peer, rtol=1e-5, source="SciPy")

    figure, (curves, fitted) = plots.panels(2)
    plots.learning_curves(runs, curves)
    plots.scatter(t, y, fitted, names=("t", "y"), title=f"The best run: y = {height:.3g}·exp(−{rate:.3g}·t)")
    fitted.plot(t, height * np.exp(-rate * t), color="black")
    experiment.picture("decay", figure)
