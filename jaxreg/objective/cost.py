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
from jaxreg.runtime.errors import InputError, Keyword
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
    setting: ArrayLike | None = None,
    penalty: Penalty | None = None,
    width: ArrayLike | None = None,
) -> Array:
    """J = Σ share·loss(X·w + b, y) + penalty(w), where a row's share is its weight over m."""
    J = dot(shares, loss(dot(X, w) + b, y, setting, width))
    return J if penalty is None else J + penalty.value(w)


def dot(left: Array, right: Array) -> Array:
    return jnp.matmul(left, right, precision=precision_for(jnp.result_type(left, right)))


class CostOptions(TypedDict, total=False):
    loss: str | Loss | Callable[[Array, Array], Array]
    delta: ArrayLike | None
    quantile: ArrayLike | None
    l2: ArrayLike
    l1: ArrayLike
    offset: Numbers | None
    weights: Numbers | None


class Regression(NamedTuple):
    """The arguments of a pure function, as arrays."""

    X: Array
    y: Array
    weights: Array | None
    offset: Array | None
    setting: Array | None
    """The loss's."""
    l2: Array | None
    l1: Array | None

    def checked(self, loss: Loss) -> "Checked":
        """Under the caller's `jit`, only shapes can be checked."""
        X = self.X[:, None] if self.X.ndim == 1 else self.X
        if X.ndim != 2 or len(X) == 0:
            raise InputError(f"X must have the shape (rows, features), with at least one row; got {X.shape}")
        y = _vector("y", self.y, len(X), "rows")
        weights = (
            jnp.ones_like(y) if self.weights is None else _vector("weights", self.weights, len(X), "rows")
        )
        weights, setting = weights.astype(jnp.result_type(X, y)), self.setting
        offset = None if self.offset is None else _vector("offset", self.offset, len(X), "rows")
        if offset is not None and loss.of_residual:
            y, offset = y - offset, None
        if setting is None and loss.setting:
            with jax.default_matmul_precision(precision_for(weights.dtype)):
                setting = jnp.asarray(loss.pure_default or default_delta(X, y, weights, huber_slope))
        unpenalised, l2 = (
            self.l2 is None and self.l1 is None,
            jnp.zeros((), X.dtype) if self.l2 is None else self.l2,
        )
        return Checked(X, y, weights, offset, setting, None if unpenalised else Penalty(l2, self.l1))


class Checked(NamedTuple):
    X: Array
    y: Array
    weights: Array
    offset: Array | None
    setting: Array | None
    penalty: Penalty | None


def parsed(X: Numbers, y: Numbers, options: CostOptions) -> tuple[Loss, Regression]:
    options = given(options, CostOptions)
    loss, level = loss_for(options.get("loss", "squared")), options.get("quantile")
    if "quantile" in options and loss.setting != "quantile":
        raise InputError(Keyword("quantile"), " needs ", Keyword("loss", "quantile"))
    if isinstance(level, int | float) and not 0 < level < 1:
        raise InputError(Keyword("quantile"), f" must lie between 0 and 1; got {level:g}")
    setting = level if loss.setting == "quantile" else options.get("delta")
    optional = (options.get("weights"), options.get("offset"), setting, options.get("l2"), options.get("l1"))
    return loss, Regression(
        _floats(X), _floats(y), *(None if part is None else _floats(part) for part in optional)
    )


def cost(w: Numbers, b: ArrayLike, X: Numbers, y: Numbers, **options: Unpack[CostOptions]) -> Array:
    """J = (1/m) Σ loss(X·w + b, y) + (l2/2)·‖w‖² + l1·‖w‖₁, in the caller's precision.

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
    X, y, weights, offset, setting, penalty = data.checked(loss)
    if b.size != 1:
        raise InputError(f"b must be one number; got the shape {b.shape}")
    w, b = _vector("w", w, X.shape[1], "columns"), b.reshape(()) + (0 if offset is None else offset)
    setting = jax.lax.stop_gradient(setting) if data.setting is None else setting
    return objective(w, b, X, y, weights / weights.sum(), loss, setting, penalty)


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
