"""Every rate at every degree: runs blow up exactly where the curvature says they will."""

import jax
import jax.numpy as jnp
import numpy as np

import jaxreg
from jaxreg import plots
from jaxreg.experiment import Experiment
from jaxreg.plots import style

x = np.arange(20.0)
y = np.cos(x / 2)
RATES, DEGREES, STEPS = np.geomspace(0.05, 4, 40), range(1, 14), 2000


@jax.jit
def growth(terms: jax.Array) -> jax.Array:
    """Each rate's final cost over its first. Unlike a sweep's verdicts, this ignores the curvature."""

    def cost(params: tuple[jax.Array, jax.Array]) -> jax.Array:
        return jaxreg.cost(*params, terms, y)

    start = (jnp.zeros(terms.shape[1]), jnp.zeros(()))
    ends = jax.vmap(lambda alpha: jaxreg.descend(cost, start, alpha=alpha, steps=STEPS).history[-1])(RATES)
    return ends / cost(start)


with Experiment("stability_map") as lab, jax.enable_x64(True):
    lab.settings(alpha=RATES, degree=DEGREES, steps=STEPS)
    figure, axes = plots.panels(2, size=(6, 4.8))
    figure.suptitle(
        f"Each mark is a run of {STEPS:,} steps. The line was computed without running any", weight="bold"
    )
    for basis, ax in zip(("power", "orthogonal"), axes, strict=True):
        limits = np.array([jaxreg.diagnose(x, y, degree=d, basis=basis).alpha_max or 0 for d in DEGREES])
        terms = (jaxreg.fit(x, y, degree=d, basis=basis).transform(x) for d in DEGREES)
        # Columns of zeros change nothing, and let every degree share one compiled loop.
        padded = [np.pad(Z, [(0, 0), (0, 13 - Z.shape[1])]) for Z in terms]
        fell = np.array([growth(Z) for Z in padded]) <= 1
        lab.record(f"{basis}: limit at degrees 1 and 13", limits[[0, -1]])
        lab.record(f"{basis}: runs, and those that grew", [fell.size, np.sum(~fell)])
        lab.claim(
            f"{basis}: the cost grew in just the runs above the predicted limit",
            fell == (limits[:, None] >= RATES),
        )

        rate, degree = np.meshgrid(RATES, DEGREES)
        style.styled(ax, f'basis="{basis}"', "learning rate α", "degree").grid(False)
        ax.plot(rate[fell], degree[fell], "o", ms=4, color=style.BLUE, label="measured: the cost fell")
        ax.plot(rate[~fell], degree[~fell], "x", ms=5, color=style.RED, label="measured: it grew")
        ax.plot(limits, DEGREES, color=style.INK, lw=1.2, label="predicted limit")
        style.logarithmic(ax, "x")
        style.whole_ticks(ax.yaxis)
        style.legend(ax)
    lab.picture("verdicts", figure)
