"""Public functions on awkward inputs, beside the fastest peer and the floor (a Gram product or a read)."""

import pickle
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from jax.test_util import check_grads
from sklearn.linear_model import LinearRegression, Ridge, RidgeCV

import jaxreg
from benchmarks import peers
from benchmarks.exact import ill_conditioned
from benchmarks.losses import DELTA, scipy_huber
from benchmarks.race import close, row, seconds, shape, side_by_side, table, timed, times
from benchmarks.sweeps import stable_rates

HEADER = "| function | data | first call | warm | fastest peer | peer, warm | ratio | floor |\n"
HEADER += "|---|---|--:|--:|---|--:|--:|--:|"

Call = Callable[[], Any]


def _datasets(size: float) -> Iterator[tuple[str, Any, np.ndarray]]:
    yield "tiny", *table(100 * size, 4)
    X, y = table(1_000_000 * size, 20)
    yield "tall", X, y
    yield "float32", X.astype(np.float32), y
    yield "data frame", pd.DataFrame(X).add_prefix("c"), y
    yield "ill-conditioned", *ill_conditioned(len(y), 20)
    yield "wide", *table(100 * size, 5000)


def _line(
    function: str,
    data: str,
    ours: Call,
    rivals: dict[str, Call],
    floor: Call | None = None,
    tolerance: float | None = None,
) -> None:
    mine, *others = side_by_side(ours, *rivals.values(), budget=0.3)
    theirs = dict(zip(rivals, others, strict=True))
    name = min(theirs, key=lambda name: theirs[name].warm)
    if tolerance:
        close(mine.answer, theirs[name].answer, tolerance)
    ratio = theirs[name].warm / mine.warm
    cells = (
        seconds(mine.first),
        seconds(mine.warm),
        name,
        seconds(theirs[name].warm),
        times(ratio) + " **slower**" * (ratio < 1),
    )
    row(function, data, *cells, seconds(timed(floor, 0.1).warm) if floor else "")


def _fitting(kind: str, X: Any, y: np.ndarray) -> None:
    data, array = f"{kind}, {shape(X)}", np.asarray(X)
    rates, model = stable_rates(X, y, 64), jaxreg.fit(X, y)

    def double() -> np.ndarray:
        return np.asarray(X, float)  # a peer must compute in float64 to give the same answer

    def gram() -> np.ndarray:
        return array.T @ array if len(y) > array.shape[1] else array @ array.T

    fits = {"LinearRegression": lambda: LinearRegression().fit(double(), y)}
    if kind == "wide":  # the fit of least norm depends on the scaling
        fits["Ridge on z-scores"] = lambda: Ridge(1e-6, solver="cholesky").fit((X - X.mean(0)) / X.std(0), y)
    elif kind != "ill-conditioned":  # where the normal equations lose most of their digits
        fits["Ridge, Cholesky"] = lambda: Ridge(1e-12, solver="cholesky").fit(double(), y)
    _line("`fit`", data, lambda: jaxreg.fit(X, y), fits, gram)
    sweep = {"hand-tuned JAX": lambda: peers.hand_tuned(np, double(), y, rates, 1000)}
    if kind == "wide":
        sweep = {"plain JAX": lambda: peers.plain_jax(X, y, rates, 1000)}
    _line("`sweep`, 64 rates", data, lambda: jaxreg.sweep(X, y, alpha=rates).history, sweep, gram, 1e-6)
    theirs = LinearRegression().fit(X.astype(float), y)
    read = array.sum
    _line("`predict`", data, lambda: model.predict(X), {"LinearRegression": lambda: theirs.predict(X)}, read)


def _the_rest(kind: str, X: np.ndarray, y: np.ndarray) -> None:
    data, w, l2 = f"{kind}, {shape(X)}", np.ones(X.shape[1]), np.geomspace(1e-4, 1, 8)

    def eigenvalues() -> np.ndarray:
        return np.linalg.eigvalsh(np.corrcoef(X.T))[-1]

    _line(
        "`diagnose`",
        data,
        lambda: 2 / jaxreg.diagnose(X, y).alpha_max,
        {"NumPy": eigenvalues},
        tolerance=1e-9,
    )
    batches = list(zip(np.array_split(X, 4), np.array_split(y, 4), strict=True))
    factors = {
        "NumPy QR of each": lambda: [np.linalg.qr(np.column_stack(batch), mode="r") for batch in batches]
    }
    _line("`summarize`, 4 batches", data, lambda: jaxreg.summarize(batches), factors)
    huber = {"SciPy L-BFGS-B": lambda: scipy_huber(X, y)}
    _line(
        "`fit`, Huber", data, lambda: jaxreg.fit(X, y, loss="huber", delta=DELTA).cost, huber, tolerance=1e-10
    )
    if len(y) < 500_000:
        few = slice(2000)
        ridge = {"RidgeCV": lambda: RidgeCV(l2 * len(y[few])).fit(X[few] / X[few].std(axis=0), y[few])}
        _line(
            "`sweep`, 8 penalties, leave-one-out",
            f"{kind}, {shape(X[few])}",
            lambda: jaxreg.sweep(X[few], y[few], l2=l2, folds="loo").best,
            ridge,
        )

    def by_hand(w: Any, b: Any, X: Any, y: Any) -> Any:
        return 0.5 * ((X @ w + b - y) ** 2).mean()

    arguments = jax.device_put((w, 0.0, X, y))
    for function, peer in (
        (jaxreg.cost, jax.jit(by_hand)),
        (jaxreg.gradient, jax.jit(jax.grad(by_hand, (0, 1)))),
    ):
        calls = [lambda f=f: np.hstack(jax.tree.leaves(f(*arguments))) for f in (function, peer)]
        _line(f"`{function.__name__}`", data, calls[0], {"the same, jitted": calls[1]}, tolerance=1e-10)
    if kind == "tiny":
        _checking_and_saving(data, X, y, by_hand)


def _checking_and_saving(data: str, X: np.ndarray, y: np.ndarray, cost: Callable[..., Any]) -> None:
    def f(w: Any, X: Any, y: Any) -> Any:
        return cost(w, 0.0, X, y)

    w, model, theirs = np.ones(X.shape[1]), jaxreg.fit(X, y), LinearRegression().fit(X, y)
    one_direction = {"`check_grads`": lambda: check_grads(lambda w: f(w, X, y), (w,), 1, modes=["rev"])}
    _line("`check_gradient`", data, lambda: jaxreg.check_gradient(f, None, w, X, y), one_direction)
    with tempfile.TemporaryDirectory() as folder:
        ours, other = Path(folder, "model.json"), Path(folder, "model.pickle")
        pickled = {
            "pickle": lambda: (other.write_bytes(pickle.dumps(theirs)), pickle.loads(other.read_bytes()))
        }
        _line("`save` and `load`", data, lambda: (model.save(ours), jaxreg.load(ours)), pickled)


def run(size: float) -> None:
    for kind, X, y in _datasets(size):
        _fitting(kind, X, y)
        if kind in ("tiny", "tall"):
            _the_rest(kind, X, y)
