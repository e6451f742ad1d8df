"""A passing gradient check beside `jax.test_util.check_grads`, which tries one direction at one point."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.test_util import check_grads

from benchmarks import gradient_corpus as corpus
from benchmarks.race import Peer, race, row, seconds, table, timed
from jaxreg.gradcheck import check_gradient

Function = Callable[..., Any]


def _race(
    work: str, f: Function, grad: Function | None, params: Any, *args: Any, forward: bool = False
) -> None:
    """The peer takes a hand-written gradient as a custom_vjp, and tries forward mode only where we do."""
    ruled, modes = f if grad is None else corpus.with_rule(f, grad), ["fwd", "rev"] if forward else ["rev"]

    def passed(report: Any, _: None) -> None:
        assert report.ok, report

    def theirs() -> None:
        check_grads(lambda p: ruled(p, *args), (params,), 1, modes, eps=1e-7)

    race(
        work, lambda: check_gradient(f, grad, params, *args), Peer("`check_grads`", theirs, 1, agrees=passed)
    )


def _network(width: int, X: np.ndarray, y: np.ndarray) -> None:
    model = eqx.nn.MLP(X.shape[1], "scalar", width, 2, key=jax.random.key(0))
    arrays, static = eqx.partition(model, eqx.is_array)

    def loss(arrays: Any, X: Any, y: Any) -> Any:
        return jnp.mean((jax.vmap(eqx.combine(arrays, static))(X) - y) ** 2)

    count = sum(leaf.size for leaf in jax.tree.leaves(arrays))
    _race(f"Equinox ReLU network, {count:,} parameters", loss, None, arrays, X, y, forward=True)
    by_jax = jax.jit(jax.grad(loss))

    def slightly_wrong(*args: Any) -> Any:
        return eqx.tree_at(lambda m: m.layers[1].bias, by_jax(*args), replace_fn=lambda bias: 1.01 * bias)

    failing = timed(lambda: check_gradient(loss, slightly_wrong, arrays, X, y))
    assert failing.answer.wrong_leaves == ("params.layers[1].bias",), failing.answer
    row("the same, finding a leaf that is 1% off", seconds(failing.first), seconds(failing.warm), *[""] * 4)


def run(size: float) -> None:
    X, y = table(100 * size, 4)
    p, cost, gradient = (np.ones(4), 0.0), corpus.SQUARED, corpus.SQUARED_GRADIENT
    _race("array methods, `grad=None`", lambda w, X, y: 0.5 * ((X @ w - y) ** 2).mean(), None, p[0], X, y)
    _race("`jax.numpy`, `grad=None`", cost, None, p, X, y)
    _race("`jax.numpy`, NumPy gradient", cost, gradient, p, X, y)
    _race("`custom_vjp`", corpus.with_rule(cost, gradient), None, p, X, y)
    _race("`custom_jvp`", corpus.with_forward_rule(cost, gradient), None, p, X, y, forward=True)

    def on_numpy(function: Function) -> Function:
        return lambda p, *args: function((np.asarray(p[0]), float(p[1])), *args)

    _race("Python loops", on_numpy(corpus.looped_cost), on_numpy(corpus.looped_gradient()), p, X, y)
    for width in 64, 1000:
        _network(width, X[:32] / X.std(axis=0), y[:32])
