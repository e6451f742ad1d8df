"""Logistic, Poisson, lasso and quantile fits, against peers run to the same accuracy."""

import importlib.util
import tracemalloc
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import statsmodels.api as sm
from sklearn.linear_model import LassoCV, LogisticRegression, PoissonRegressor, QuantileRegressor
from sklearn.model_selection import PredefinedSplit

import jaxreg
from benchmarks.race import Peer, race, row, shape, table, within


def _zscores(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sigma = X.std(axis=0)
    return (X - X.mean(axis=0)) / sigma, sigma


def _links(rows: float, columns: int, target: float) -> None:
    X, signal = table(rows, columns)
    generator, linear = np.random.default_rng(1), (signal - signal.mean()) / signal.std()
    classes = 1.0 * (generator.logistic(size=len(X)) < 1.5 * linear)
    for loss, y in (("logistic", classes), ("poisson", 1.0 * generator.poisson(np.exp(1 + 0.5 * linear)))):
        family = {"logistic": "binomial", "poisson": "poisson"}[loss]

        def estimator(solver: str, loss: str = loss) -> Any:
            settings = {"solver": solver, "tol": 1e-8, "max_iter": 1000}
            if loss == "logistic":
                return LogisticRegression(alpha=0, **settings)
            return PoissonRegressor(alpha=0, **settings)

        def on_zscores(y: np.ndarray = y, estimator: Callable[[str], Any] = estimator) -> np.ndarray:
            Z, sigma = _zscores(X)  # without which L-BFGS takes hundreds of steps
            return estimator("lbfgs").fit(Z, y).coef_.ravel() / sigma

        def by_newton(y: np.ndarray = y, estimator: Callable[[str], Any] = estimator) -> np.ndarray:
            return estimator("newton-cholesky").fit(X, y).coef_.ravel()

        def by_statsmodels(y: np.ndarray = y, loss: str = loss) -> np.ndarray:
            model = sm.Logit if loss == "logistic" else sm.Poisson
            return model(y, sm.add_constant(X), check_rank=False).fit(disp=0).params[1:]

        def by_glum(y: np.ndarray = y, family: str = family) -> np.ndarray:
            from glum import GeneralizedLinearRegressor

            return GeneralizedLinearRegressor(family=family, alpha=0, gradient_tol=1e-8).fit(X, y).coef_

        peers = {
            "scikit-learn, L-BFGS": on_zscores,
            "scikit-learn, Newton": by_newton,
            "statsmodels": by_statsmodels,
        }
        peers |= {"glum": by_glum} if importlib.util.find_spec("glum") else {}

        def ours(y: np.ndarray = y, loss: str = loss) -> np.ndarray:
            return jaxreg.fit(X, y, loss=loss).coef

        race(
            f"{loss}, {shape(X)}", ours, *(Peer(*peer, target, agrees=within(1e-6)) for peer in peers.items())
        )
        _memory(ours, X)


def _lasso(rows: float, columns: int, target: float) -> None:
    X, _ = table(rows, columns)
    generator = np.random.default_rng(2)
    slopes = generator.standard_normal(columns) * (generator.random(columns) < 0.5)
    y = _zscores(X)[0] @ slopes + 0.5 * np.linalg.norm(slopes) * generator.standard_normal(len(X))
    folds = generator.permutation(len(X)) % 5

    def ours() -> np.ndarray:
        return jaxreg.sweep(X, y, l1="auto", folds=folds).cv_mse

    def theirs(jobs: int) -> np.ndarray:
        search = LassoCV(cv=PredefinedSplit(folds), n_jobs=jobs, tol=1e-8, max_iter=100_000)
        return search.fit(_zscores(X)[0], y).mse_path_.mean(axis=1)

    # It scales the columns once rather than for each fold, so the errors differ a little.
    peers = (
        Peer(f"`LassoCV(n_jobs={n})`", lambda n=n: theirs(n), target, agrees=within(0.02)) for n in (1, -1)
    )
    race(f"lasso, 100 penalties × 5 folds, {shape(X)}", ours, *peers)
    _memory(ours, X)


def _quantile(rows: float) -> None:
    X, y = table(rows, 10)

    def ours() -> np.ndarray:
        return jaxreg.fit(X, y, loss="quantile", quantile=0.75).coef

    def interior_point() -> np.ndarray:
        return QuantileRegressor(quantile=0.75, alpha=0, solver="highs-ipm").fit(X, y).coef_

    def reweighted() -> np.ndarray:
        return sm.QuantReg(y, sm.add_constant(X)).fit(0.75).params[1:]

    exact = Peer("scikit-learn, HiGHS", interior_point, 2, agrees=within(1e-6))
    race(
        f"quantile, {shape(X)}", ours, Peer("statsmodels, to 1e-3", reweighted, 2, agrees=within(1e-3)), exact
    )
    _memory(ours, X)


def _memory(work: Callable[[], Any], X: np.ndarray) -> None:
    if X.nbytes < 1e6:
        return
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    row("", "", "", "NumPy's peak memory, in copies of X", "", f"{peak / X.nbytes:.2f}", "under 1")


def run(size: float) -> None:
    warnings.simplefilter("ignore", UserWarning)  # the peers'
    _links(400_000 * size, 32, 3)
    _links(1000 * size, 10, 1)
    _lasso(200_000 * size, 64, 10)
    _lasso(442 * size, 10, 5)
    _lasso(5000 * size, 500, 1.5)
    _quantile(50_000 * size)
