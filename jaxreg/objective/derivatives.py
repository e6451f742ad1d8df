"""A loss with its first two derivatives at each row, by autodiff.

A solver that is given these can leave the rows where they are. Differentiating the whole cost would take a
copy of them in JAX, and a product with the identity for the Hessian.
"""

from typing import cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.typing import ArrayLike

from jaxreg.objective.losses import Loss
from jaxreg.runtime.arrays import Array
from jaxreg.runtime.programs import WIDE_AND_SERIAL, compiled


def _derivatives(loss: Loss, rows: Array, setting: ArrayLike | None, width: ArrayLike | None) -> jax.Array:
    def total(prediction: jax.Array) -> tuple[jax.Array, jax.Array]:
        losses = loss(prediction, jnp.asarray(rows[1]), setting, width)
        return losses.sum(), losses

    tangent = jnp.ones_like(rows[0])
    slopes, bends, losses = jax.jvp(jax.grad(total, has_aux=True), (rows[0],), (tangent,), has_aux=True)
    return jnp.stack([losses, slopes, bends])


on_device = compiled(static=1)(_derivatives)
on_one_core = compiled(static=1, options=WIDE_AND_SERIAL)(_derivatives)


def derivatives(
    loss: Loss, prediction: np.ndarray, y: np.ndarray, setting: float | None, width: float | None, room: int
) -> np.ndarray:
    """(3, rows). On the host, the rows are padded to `room`, so that blocks share their code."""
    if not isinstance(prediction, np.ndarray):
        return cast("np.ndarray", on_device(loss, jnp.stack([prediction, y]), setting, width))
    rows = np.ones((2, room))
    rows[0, : len(y)], rows[1, : len(y)] = prediction, y
    return np.asarray(on_one_core(loss, rows, setting, width))[:, : len(y)]


@compiled(static=1)
def mean_losses(loss: Loss, predictions: Array, y: Array, shares: Array, settings: Array) -> jax.Array:
    """For predictions with the axes (run, row). A row with no share counts for nothing."""
    losses = jax.vmap(lambda prediction, setting: loss(prediction, jnp.asarray(y), setting))(
        predictions, settings
    )
    return jnp.where(shares > 0, losses * shares, 0).sum(axis=1)
