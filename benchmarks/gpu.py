"""Data already on the default device, float64. Without a GPU it rehearses, on far fewer rows."""

import functools
import importlib
import traceback
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxreg
from benchmarks import peers
from benchmarks.engine import course, logistic
from benchmarks.race import Peer, close, race, row, seconds, shape, table, timed
from benchmarks.sweeps import STEPS, same_start, stable_rates

DELTA, QUANTILE = 1.345, 0.8
ON_GPU = jax.default_backend() == "gpu"


def _on_device(rows: float, columns: int) -> tuple[Any, Any]:
    keys = jax.random.split(jax.random.key(0), 3)
    X = jax.random.normal(keys[0], (int(rows), columns))
    y = 5 + X @ jax.random.normal(keys[1], (columns,)) + jax.random.normal(keys[2], (int(rows),))
    return jax.block_until_ready((X * jnp.geomspace(0.1, 100, columns) + 1, y))


@jax.jit
def _jax_on_gram(X: Any, y: Any, rates: Any) -> Any:
    hessian, right, y_square = peers.normal_equations(jnp, X, y)

    def step(carry: Any, _: None) -> Any:
        theta = carry[0] - rates * carry[1]
        gradient = hessian @ theta - right
        return (theta, gradient), jnp.sum(theta * (gradient - right), axis=0)

    zeros = 0 * right * rates
    return 0.5 * (jax.lax.scan(step, (zeros, zeros - right), length=STEPS, unroll=8)[1].T + y_square)


def _huber_by_hand(xp: Any, X: Any, y: Any, rates: Any, steps: int) -> Any:
    centred = X - X.mean(0)
    Z = xp.hstack([centred / xp.sqrt((centred**2).mean(0)), xp.ones_like(y)[:, None]])
    theta, history = 0 * Z[0][:, None] * rates, []
    for _ in range(steps + 1):
        residual = Z @ theta - y[:, None]
        slope = xp.clip(residual, -DELTA, DELTA)
        history.append((slope * (residual - 0.5 * slope)).mean(0))
        theta = theta - rates / len(y) * (Z.T @ slope)
    return xp.stack(history[1:]).T


def _other_libraries(work: Callable[..., Any], how: str, *arrays: Any) -> list[Peer]:
    """PyTorch and CuPy, where installed, on the same memory."""
    found = []
    for name, module in (("PyTorch", "torch"), ("CuPy", "cupy")):
        try:
            xp = importlib.import_module(module)
        except ImportError:
            print(f"({name} is not installed)")
            continue
        shared = [xp.from_dlpack(jnp.asarray(array)) for array in arrays]

        def run(xp: Any = xp, shared: list[Any] = shared) -> np.ndarray:
            result = work(xp, *shared)
            return result.cpu().numpy() if hasattr(result, "cpu") else result.get()

        found.append(Peer(f"{name}, {how}", run, 2))
    return found


def _squared(rows: float) -> None:
    X, y = _on_device(rows, 64)
    rates = stable_rates(X, y, 4096)
    part = rates[:64]  # plain JAX holds rows × rates residuals, so it gets few rates and few steps
    race(
        f"squared, {shape(X)}, 4096 rates × {STEPS} steps (target: 25 ms at 10,000,000 rows on an H100)",
        lambda: jaxreg.sweep(X, y, alpha=rates, steps=STEPS).history,
        Peer("plain JAX", lambda: peers.plain_jax(X, y, part, 10), 2, 64 * STEPS / 10, same_start),
        Peer("hand-tuned JAX", lambda: peers.hand_tuned(jnp, X, y, rates, STEPS), 2),
        Peer("JAX, Gram matrix", lambda: np.asarray(_jax_on_gram(X, y, rates)), 2),
        *_other_libraries(functools.partial(peers.on_gram, steps=STEPS), "Gram matrix", X, y, rates),
    )
    _alone("the same, leaving the history unread", lambda: jaxreg.sweep(X, y, alpha=rates, steps=STEPS))
    _alone("`fit`, which is mostly the pass over the rows", lambda: jaxreg.fit(X, y))
    _alone("floor: one read of the data", lambda: X.sum().block_until_ready())


def _alone(work: str, call: Callable[[], Any]) -> None:
    timing = timed(call)
    row(work, seconds(timing.first), seconds(timing.warm), *[""] * 4)


def _huber(rows: float, steps: int = 50) -> None:
    X, y = _on_device(rows, 64)
    rates = stable_rates(X, y, 256)
    race(
        f"Huber, {shape(X)}, 256 rates × {steps} steps",
        lambda: jaxreg.sweep(X, y, loss="huber", delta=DELTA, alpha=rates, steps=steps).history,
        Peer("plain JAX", lambda: peers.plain_jax(X, y, rates, steps, DELTA), 2),
        *_other_libraries(functools.partial(_huber_by_hand, steps=steps), "by hand", X, y, rates),
    )


def _poisson(params: Any, Z: Any, y: Any) -> Any:
    linear = Z @ params[0] + params[1]
    return jnp.mean(jnp.exp(linear) - y - y * linear + jax.scipy.special.xlogy(y, y))


def _pinball(params: Any, Z: Any, y: Any) -> Any:
    residual = y - Z @ params[0] - params[1]
    return jnp.mean(jnp.maximum(QUANTILE * residual, (QUANTILE - 1) * residual))


def _z_scores(rows: float) -> tuple[Any, Any, Any]:
    """Also y, with so much noise that its sign is hard to predict, and a start."""
    X, y = _on_device(rows, 64)
    y = (y - y.mean()) / y.std() + jax.random.normal(jax.random.key(1), y.shape)
    return (X - X.mean(axis=0)) / X.std(axis=0), y, (np.zeros(64), np.zeros(()))


def _plain_jax(f: Callable[..., Any], steps: int, *arguments: Any) -> Peer:
    return Peer("plain JAX", lambda: np.asarray(peers.plain_sweep(f, steps, *arguments)))


def _other_loss(loss: str, rows: float, steps: int = 50) -> None:
    (Z, y, start), rates = _z_scores(rows), np.geomspace(1e-3, 0.1, 256)
    f, y, options = {
        "logistic": (logistic, 1.0 * (y > 0), {}),
        "poisson": (_poisson, jnp.floor(jnp.exp(0.5 * y)), {}),
        "quantile": (_pinball, y, {"quantile": QUANTILE}),
    }[loss]
    race(
        f"{loss}, {shape(Z)}, 256 rates × {steps} steps",
        lambda: jaxreg.sweep(Z, y, loss=loss, alpha=rates, steps=steps, **options).history,
        _plain_jax(f, steps, rates, start, Z, y),
    )


def _own_costs(rows: float, steps: int = 100) -> None:
    (Z, y, start), rates = _z_scores(rows), np.geomspace(1e-3, 0.5, 64)
    for f, target in ((course, y), (logistic, 1.0 * (y > 0))):
        race(
            f"`sweep_cost`, {f.__name__}, {shape(Z)}, 64 rates × {steps} steps",
            lambda f=f, y=target: jaxreg.sweep_cost(f, start, Z, y, alpha=rates, steps=steps).history,
            _plain_jax(f, steps, rates, start, Z, target),
        )


def _batches(rows: float) -> None:
    (X, y), options = _on_device(rows, 64), {"batch_size": 256, "epochs": 2}
    rates, host = np.geomspace(1e-4, 0.1, 256), (np.asarray(X), np.asarray(y))
    race(
        f"batches of 256, {shape(X)}, 256 rates × 2 epochs",
        lambda: jaxreg.sweep(X, y, alpha=rates, **options).history,
        Peer(
            "the same on the CPU", lambda: jaxreg.sweep(*host, alpha=rates, devices="cpu", **options).history
        ),
    )


def _small() -> None:
    X, y = table(100, 4)
    peer = Peer(
        "the same with `devices='cpu'`", lambda: jaxreg.sweep(X, y, devices="cpu").history[0], agrees=close
    )
    race("a small sweep, 100 × 4", lambda: jaxreg.sweep(X, y).history[0], peer)


def run(size: float) -> None:
    """Time on a GPU is scarce, so the goals come first, and one failure does not end the rest."""
    rows, failed = 1_000_000 * size * (1 if ON_GPU else 2e-3), False
    for case, *arguments in (
        (_squared, 10 * rows),
        (_huber, rows),
        (_small,),
        (_own_costs, rows),
        *((_other_loss, loss, rows) for loss in ("logistic", "poisson", "quantile")),
        (_batches, rows / 4),
    ):
        try:
            case(*arguments)
        except Exception:
            failed = True
            traceback.print_exc()
    if failed:
        raise SystemExit("a benchmark failed; see above")
