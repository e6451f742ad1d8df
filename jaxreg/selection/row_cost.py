"""A regression's cost as the engine takes it: a function of θ = (intercept, coefficients) and arguments."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxreg.design.scaled_rows import Rows
from jaxreg.objective.cost import dot, objective
from jaxreg.objective.losses import Loss
from jaxreg.objective.penalties import Penalty
from jaxreg.runtime.arrays import Array, Tree

_slice = functools.partial(jax.lax.dynamic_slice_in_dim, allow_negative_indices=False)


class Variant(NamedTuple):
    """What tells apart the costs on one set of rows. None where no variant needs it."""

    free: Array | None
    """1 for the entries of θ that its degree uses."""
    penalty: Penalty | None
    setting: Array | None
    """The loss's."""


@dataclass(frozen=True)
class RowCost:
    loss: Loss

    def __call__(self, theta: jax.Array, rows: Rows, variant: Variant) -> jax.Array:
        theta, offset, Z, y, shares = _arguments(theta, rows, variant)
        return objective(theta, offset, Z, y, shares, self.loss, variant.setting, variant.penalty)

    def with_gradient_on_gpu(
        self, theta: jax.Array, rows: Rows, variant: Variant
    ) -> tuple[jax.Array, jax.Array]:
        """`value_and_grad`, in a form for which one kernel turns the predictions into both losses and slopes.

        XLA would store the losses for a product with the shares, and whatever they share with the slopes.
        """
        _, offset, Z, y, shares = _arguments(theta, rows, variant)

        def predicted(theta: jax.Array) -> tuple[jax.Array, Array | float]:
            used = _arguments(theta, rows, variant)[0]
            return dot(Z, used), 0.0 if variant.penalty is None else variant.penalty.value(used)

        def mean_loss(product: jax.Array) -> jax.Array:
            return (shares * self.loss(product + offset, y, variant.setting)).sum()

        (product, penalty), pull_back = jax.vjp(predicted, theta)
        (gradient,) = pull_back((jax.grad(mean_loss)(product), jnp.ones_like(penalty)))
        return mean_loss(jax.lax.optimization_barrier(product)) + penalty, gradient


def _arguments(
    theta: jax.Array, rows: Rows, variant: Variant
) -> tuple[jax.Array, ArrayLike, jax.Array, jax.Array, jax.Array]:
    theta = theta if variant.free is None else theta * variant.free
    Z, y, shares = map(jnp.asarray, rows)
    Z, offset = (Z[..., :-1], Z[..., -1]) if Z.shape[-1] > len(theta) else (Z, 0)
    return theta, offset, Z, y, shares


@dataclass(frozen=True)
class BlockSum[Result]:
    """A `RowCost`, or its value and gradient, added up over the shards and over blocks of their rows.

    Differentiating the sum instead would hold rows × runs residuals.
    """

    cost: RowCost
    block: int
    """0 for all of a shard's rows at once."""
    gpu_blocks: int | None
    """On a GPU, how many blocks to visit: it would wait for the host in a loop of traced length."""
    differentiate: bool

    def __call__(self, theta: jax.Array, rows: Rows, count: jax.Array, variant: Variant) -> Result:
        """`count` rows of each shard must be visited."""
        both = self.cost.with_gradient_on_gpu if self.gpu_blocks else jax.value_and_grad(self.cost)
        function = cast("Callable[..., Result]", both if self.differentiate else self.cost)
        blocks, shards = self.gpu_blocks or (-(-count // self.block) if self.block else 1), len(rows.y)
        # Each part carries its share of the penalty.
        variant = variant._replace(
            penalty=jax.tree.map(lambda part: part / (blocks * shards), variant.penalty)
        )

        def of_shard(shard: Rows) -> Result:
            if not self.block:
                return function(theta, shard, variant)

            def add_block(index: jax.Array, total: Result) -> Result:
                part = Rows._make(_slice(part, index * self.block, self.block) for part in shard)
                return jax.tree.map(jnp.add, total, function(theta, part, variant))

            zero = jnp.zeros((), theta.dtype)
            return jax.lax.fori_loop(
                0, blocks, add_block, (zero, jnp.zeros_like(theta)) if self.differentiate else zero
            )

        if shards == 1:
            return of_shard(Rows._make(part[0] for part in rows))
        # Devices exchange sums once an evaluation, not once a block.
        return jax.tree.map(lambda values: values.sum(axis=0), jax.vmap(of_shard)(rows))


def block_size(room: int, runs: int, columns: int, on_cpu: bool) -> int:
    """Small enough that rows × runs residuals stay in cache on a CPU, and bounded on a GPU."""
    wanted = min(32768 // runs, (1 << 17) // columns) if on_cpu else (1 << 26) // runs
    wanted = 1 << (max(wanted, 128).bit_length() - 1)
    return 0 if room <= wanted else min(wanted, room & -room)


def kinks_of(variant: Tree) -> tuple[Array, Array]:
    assert isinstance(variant, Variant) and variant.penalty is not None
    return variant.penalty.kinks()
