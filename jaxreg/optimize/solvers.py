"""The solvers and rate schedules. A solver makes an Optax transformation from a rate, or needs no rate."""

__lazy_modules__ = ["jax", "jax.numpy", "jaxreg.optimize.line_search", "jaxreg.runtime.programs", "optax"]

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxreg.optimize.line_search import weak_wolfe
from jaxreg.runtime.arrays import Tree
from jaxreg.runtime.errors import InputError, unknown
from jaxreg.runtime.programs import keyed, tracing
from jaxreg.runtime.text import name_of

type Factory = Callable[..., optax.GradientTransformation | optax.MultiSteps]
"""From a rate to an optimizer."""
type Schedule = Callable[[jax.Array, jax.typing.ArrayLike], jax.typing.ArrayLike]
"""(updates done, updates in all) -> the factor on the rate."""

_MOMENTUM = 0.9
_MOST_BAKED_RATES = 256


class Landscape(NamedTuple):
    """What an automatic rate is derived from."""

    largest: np.ndarray
    smallest: np.ndarray
    """The extreme eigenvalues of the Hessian."""
    distance: np.ndarray
    """A typical size of the parameters."""

    @property
    def best_rate(self) -> np.ndarray:
        """Shrinks the steepest and the flattest direction equally fast."""
        return 2 / (self.largest + self.smallest)


def _descent_rate(landscape: Landscape) -> np.ndarray:
    # On ill-conditioned data the best rate is so near the limit that the steepest direction barely shrinks.
    return np.minimum(landscape.best_rate, 1.9 / landscape.largest)


def _adam_rate(landscape: Landscape) -> np.ndarray:
    return 0.05 * landscape.distance


def _cautious_rate(landscape: Landscape) -> np.ndarray:
    return np.minimum(0.5 * _descent_rate(landscape), _adam_rate(landscape))


class Solver(NamedTuple):
    name: str
    factory: Factory | None = None
    """None for a minimiser, which goes to the optimum outright."""
    automatic_rate: Callable[[Landscape], np.ndarray] = _cautious_rate
    rotates: bool = False
    """Its path is the same in any orthonormal coordinates, so it can run where the cost is diagonal."""
    limit: float | None = None
    """On a quadratic cost it is stable exactly while α × the largest curvature is at most this."""
    push: float | None = None
    """Where steps are proportional to the gradient: by how much it multiplies a steady one."""
    searches: bool = False
    """It searches along each direction, so the cost never rises."""
    foreign: bool = False
    """It is a user's code."""


def _lbfgs(alpha: float) -> "optax.GradientTransformation":
    """Optax's, whose first trial has a length of 1 in any units. In large ones, that would not show."""

    def lengthen(
        change: Tree, count: jax.Array, _: Tree, *, value: jax.Array, grad: Tree, **__: Tree
    ) -> Tree:
        slope = optax.tree.norm(grad)
        factor = jnp.minimum(1e-4 * abs(value) / slope, slope)
        return optax.tree.scale(jnp.where((count == 0) & (factor > 1), factor, 1), change), count + 1

    return optax.chain(
        optax.lbfgs(alpha, linesearch=None),
        optax.GradientTransformationExtraArgs(lambda _: jnp.int32(0), lengthen),
        weak_wolfe(),
    )


DIRECT, BFGS, NEWTON = Solver("direct"), Solver("bfgs"), Solver("newton")
GD = Solver("gd", lambda alpha: optax.sgd(alpha), _descent_rate, rotates=True, limit=2, push=1)
SGD = GD._replace(name="sgd")
ADAM = Solver("adam", lambda alpha: optax.adam(alpha), _adam_rate)
UNIT_FREE_ADAM = ADAM._replace(factory=lambda alpha: optax.adam(alpha, eps=1e-9 * alpha))
"""For automatic rates, which follow the data's units: a fixed ε would swamp the gradients in small ones."""
_DESCENDING = (
    GD,
    SGD,
    Solver(
        "momentum",
        lambda alpha: optax.sgd(alpha, momentum=_MOMENTUM),
        _descent_rate,
        rotates=True,
        limit=2 * (1 + _MOMENTUM),
        push=1 / (1 - _MOMENTUM),
    ),
    ADAM,
    Solver(
        "lbfgs",
        _lbfgs,
        lambda landscape: np.ones_like(landscape.largest),
        rotates=True,
        searches=True,
    ),
)
SOLVERS = {solver.name: solver for solver in (DIRECT, BFGS, NEWTON, *_DESCENDING)}

SCHEDULES: dict[str, Schedule | None] = {
    "constant": None,
    "linear": lambda done, total: 1 - done / total,
    "cosine": lambda done, total: 0.5 + 0.5 * jnp.cos(jnp.pi * done / total),
    "invscaling": lambda done, total: jax.lax.rsqrt(jnp.sqrt(done + 1)),
}


def solver_for(choice: object) -> Solver:
    if _is_optimizer(choice):
        raise InputError("solver must be a function from the rate to an optimizer, such as optax.adam")
    if callable(choice):
        return Solver(name_of(choice), choice, foreign=True)
    if not isinstance(choice, str) or choice not in SOLVERS:
        raise unknown("solver", choice, ["auto", *SOLVERS])
    return SOLVERS[choice]


def schedule_for(choice: object) -> Schedule | None:
    """A name, or an Optax schedule: a function from the update count to the factor on the rate."""
    if callable(choice):
        return lambda done, total: choice(done)
    if not isinstance(choice, str) or choice not in SCHEDULES:
        raise unknown("schedule", choice, SCHEDULES)
    return SCHEDULES[choice]


def optimizer_at(solver: Solver, alpha: object) -> "optax.GradientTransformationExtraArgs":
    assert solver.factory is not None
    made = solver.factory(alpha)
    if not _is_optimizer(made):
        raise InputError(f"the solver must return an Optax optimizer, not {type(made).__name__}")
    whole = made.gradient_transformation() if isinstance(made, optax.MultiSteps) else made
    return optax.with_extra_args_support(whole)


def _is_optimizer(value: object) -> bool:
    return hasattr(value, "init") and hasattr(value, "update")


def keyed_solver(solver: Solver, params: Tree, rates: np.ndarray) -> Solver:
    """A user's solver, equal to any other that does the same to these parameters."""

    def with_key(solver: Solver) -> Solver:
        def use(alpha: jax.Array, params: Tree) -> Tree:
            optimizer, extra = optimizer_at(solver, alpha), {"value": alpha, "value_fn": optax.tree.sum}
            return optimizer.update(params, optimizer.init(params), params, grad=params, **extra)

        assert solver.factory is not None
        return solver._replace(factory=keyed(solver.factory, use, rates.flat[0], params))

    with tracing("solver"):
        try:
            return with_key(solver)
        except jax.errors.ConcretizationTypeError:
            return with_key(_baked(solver, np.unique(rates)))


def _baked(solver: Solver, rates: np.ndarray) -> Solver:
    """Some of Optax's schedules branch on the rate, so each of these gets an optimizer of its own."""
    if len(rates) > _MOST_BAKED_RATES:
        raise InputError(
            f"this solver needs each rate as a plain number, which limits it to {_MOST_BAKED_RATES} rates; "
            "give its schedule, with a peak of 1, as the option schedule"
        )
    made = [optimizer_at(solver, rate) for rate in rates.tolist()]

    def factory(alpha: jax.Array) -> optax.GradientTransformation:
        def update(*arguments: Tree, **extra: Tree) -> Tree:
            branches = [lambda each=each: each.update(*arguments, **extra) for each in made]
            return jax.lax.switch(jnp.argmax(alpha == rates), branches)

        return optax.GradientTransformationExtraArgs(made[0].init, update)

    return solver._replace(factory=factory)


def keyed_schedule(schedule: Schedule | None, example: np.generic) -> Schedule | None:
    if schedule in SCHEDULES.values() or schedule is None:
        return schedule
    with tracing("schedule"):
        return keyed(schedule, schedule, example, example)


def minibatch_rate(
    solver: Solver, landscape: Landscape, steepest_row: np.ndarray, batch_size: int, updates: int
) -> np.ndarray:
    """Stable for every batch, and no larger than the flattest direction needs: the rest would be noise."""
    if solver.push is None:
        return solver.automatic_rate(landscape) * min(1, 30 / np.sqrt(updates))
    steepest = landscape.largest + steepest_row / batch_size
    return np.minimum(1 / steepest, 30 / (landscape.smallest * updates)) / solver.push
