"""The one cost function. Every gradient of a regression is `jax.grad` of `objective`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypedDict, Unpack

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxreg.objective.losses import Loss, loss_for
from jaxreg.objective.penalties import Penalty
from jaxreg.objective.threshold import default_delta, huber_slope
from jaxreg.runtime.checks import given
from jaxreg.runtime.errors import InputError
from jaxreg.runtime.placement import precision_for
from jaxreg.runtime.programs import compiled

type Numbers = ArrayLike | Sequence[Numbers]


def objective(
    w: Array,
    b: ArrayLike,
    X: Array,
    y: Array,
    shares: Array,
    loss: Loss,
    delta: ArrayLike | None = None,
    penalty: Penalty | None = None,
) -> Array:
    """J = Σ share·loss(X·w + b, y) + penalty(w), where a row's share is its weight over m."""
    J = dot(shares, loss(dot(X, w) + b, y, delta))
    return J if penalty is None else J + penalty.value(w)


def dot(left: Array, right: Array) -> Array:
    return jnp.matmul(left, right, precision=precision_for(jnp.result_type(left, right)))


class CostOptions(TypedDict, total=False):
    loss: str | Loss | Callable[[Array, Array], Array]
    delta: ArrayLike | None
    l2: ArrayLike
    weights: Numbers | None


class Regression(NamedTuple):
    """The arguments of a pure function, as arrays."""

    X: Array
    y: Array
    weights: Array | None
    delta: Array | None
    l2: Array | None

    def checked(self, loss: Loss) -> tuple[Array, Array, Array, Array | None, Penalty | None]:
        """X, y, weights, delta and the penalty. Under the caller's `jit`, only shapes can be checked."""
        X = self.X[:, None] if self.X.ndim == 1 else self.X
        if X.ndim != 2 or len(X) == 0:
            raise InputError(f"X must have the shape (rows, features), with at least one row; got {X.shape}")
        y = _vector("y", self.y, len(X), "rows")
        weights = (
            jnp.ones_like(y) if self.weights is None else _vector("weights", self.weights, len(X), "rows")
        )
        weights, delta = weights.astype(jnp.result_type(X, y)), self.delta
        if delta is None and loss.robust:
            with jax.default_matmul_precision(precision_for(weights.dtype)):
                delta = jnp.asarray(loss.pure_default or default_delta(X, y, weights, huber_slope))
        return X, y, weights, delta, None if self.l2 is None else Penalty(self.l2)


def parsed(X: Numbers, y: Numbers, options: CostOptions) -> tuple[Loss, Regression]:
    options = given(options, CostOptions)
    optional = (options.get("weights"), options.get("delta"), options.get("l2"))
    weights, delta, l2 = (None if value is None else _floats(value) for value in optional)
    return loss_for(options.get("loss", "squared")), Regression(_floats(X), _floats(y), weights, delta, l2)


def cost(w: Numbers, b: ArrayLike, X: Numbers, y: Numbers, **options: Unpack[CostOptions]) -> Array:
    """J = (1/m) Σ loss(X·w + b, y) + (l2/2)·‖w‖², in the caller's precision.

    Works under the caller's `jit`, `vmap` and `grad`, so it checks shapes but not values.

    >>> float(cost([2.0], 1.0, [[1.0], [2.0]], [3.0, 7.0]))
    1.0
    """
    loss, data = parsed(X, y, options)
    # A user's loss is not compiled here, where a later change to its closure would go unseen.
    return (_compiled_cost if loss.built_in else _cost)(loss, _floats(w), _floats(b), data)


def gradient(
    w: Numbers, b: ArrayLike, X: Numbers, y: Numbers, **options: Unpack[CostOptions]
) -> tuple[Array, Array]:
    """(dJ/dw, dJ/db), from `jax.grad` of `cost`."""
    loss, data = parsed(X, y, options)
    return (_compiled_gradient if loss.built_in else _gradient)(loss, _floats(w), _floats(b), data)


def _cost(loss: Loss, w: Array, b: Array, data: Regression) -> Array:
    X, y, weights, delta, penalty = data.checked(loss)
    if b.size != 1:
        raise InputError(f"b must be one number; got the shape {b.shape}")
    w, delta = (
        _vector("w", w, X.shape[1], "columns"),
        jax.lax.stop_gradient(delta) if data.delta is None else delta,
    )
    return objective(w, b.reshape(()), X, y, weights / weights.sum(), loss, delta, penalty)


_gradient = jax.grad(_cost, argnums=(1, 2))
_compiled_cost, _compiled_gradient = compiled(static=1)(_cost), compiled(static=1)(_gradient)


def _floats(value: Numbers) -> Array:
    array = value if isinstance(value, Array) else jnp.asarray(value)
    return array if jnp.issubdtype(array.dtype, jnp.floating) else array.astype(float)


def _vector(name: str, value: Array, length: int, of: str) -> Array:
    # A column of shape (m, 1) must not broadcast against the predictions.
    if value.size != length or value.shape not in ((), (length,), (length, 1)):
        raise InputError(f"X has {length} {of} but {name} has the shape {value.shape}")
    return value.reshape(length)
