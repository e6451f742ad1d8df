"""Other losses and optimizers, in float64."""

from typing import Any

import numpy as np
from joblib import Parallel, delayed
from scipy.optimize import minimize
from sklearn.linear_model import SGDRegressor
from sklearn.preprocessing import StandardScaler

import jaxreg
from benchmarks import peers
from benchmarks.race import Peer, race, shape, table, within
from benchmarks.sweeps import stable_rates

DELTA, STEPS, EPOCHS = 1.345, 50, 10


def scipy_huber(X: np.ndarray, y: np.ndarray) -> float:
    """The lowest cost that L-BFGS-B finds on z-scores, given the analytic gradient."""
    Z = (X - X.mean(axis=0)) / X.std(axis=0)

    def cost(theta: np.ndarray) -> tuple[float, np.ndarray]:
        residual = Z @ theta[1:] + theta[0] - y
        slope = np.clip(residual, -DELTA, DELTA)
        return slope @ (residual - 0.5 * slope) / len(y), np.append(slope.sum(), slope @ Z) / len(y)

    options = {"ftol": 1e-14, "gtol": 1e-8}
    return minimize(cost, np.zeros(Z.shape[1] + 1), jac=True, method="L-BFGS-B", options=options).fun


def _sgd(X: np.ndarray, y: np.ndarray, count: int, target: float) -> None:
    rates = np.geomspace(1e-4, 1e-3, count)

    def theirs() -> Any:
        Z = StandardScaler().fit_transform(X)
        settings = {
            "penalty": None,
            "learning_rate": "constant",
            "max_iter": EPOCHS,
            "tol": None,
            "random_state": 0,
        }
        fits = (delayed(SGDRegressor(eta0=rate, **settings).fit)(Z, y) for rate in rates)
        # Its loop releases the GIL, so threads give it every core without copying the rows.
        return [fit.coef_ for fit in Parallel(n_jobs=-1 if count > 1 else 1, prefer="threads")(fits)]

    race(
        f"SGD, {shape(X)}, batch size 1, {EPOCHS} epochs, {count} rate{'s' * (count > 1)}",
        lambda: jaxreg.sweep(X, y, solver="sgd", alpha=rates, epochs=EPOCHS).scaled_coef,
        Peer("StandardScaler + SGDRegressor", theirs, target, agrees=within(0.15)),  # the shuffles differ
    )


def run(size: float) -> None:
    X, y = table(100_000 * size, 16)
    wild = y + 30 * (np.arange(len(y)) % 20 == 0)
    rates = stable_rates(X, y, 64)
    race(
        f"Huber sweep, {shape(X)}, 64 rates, {STEPS} steps",
        lambda: jaxreg.sweep(X, wild, loss="huber", delta=DELTA, alpha=rates, steps=STEPS).history,
        Peer("plain JAX", lambda: peers.plain_jax(X, wild, rates, STEPS, DELTA), 3),
    )
    race(
        f"converged Huber `fit`, {shape(X)}",
        lambda: jaxreg.fit(X, wild, loss="huber", delta=DELTA).cost,
        Peer("SciPy L-BFGS-B", lambda: scipy_huber(X, wild), 2, agrees=within(1e-12)),
    )
    _sgd(X, y, 1, 2)
    _sgd(X, y, 32, 15)
