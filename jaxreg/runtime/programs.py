"""When two functions are the same program, and a bounded store of compiled programs.

`jit` keys on a function's identity. A new lambda would recompile; worse, a function that reads a variable
which has since changed would silently run with the old value. So users' functions are traced afresh for
every call, and keyed by the operations that they trace to.
"""

import functools
import hashlib
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import cast

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, Var

from jaxreg.runtime.errors import InputError, JaxregError
from jaxreg.runtime.stand_ins import with_own_arrays
from jaxreg.runtime.threads import require_jax_threads

_MOST_PROGRAMS = 64
WIDE_AND_SERIAL: dict[str, str | int] = {
    "xla_cpu_prefer_vector_width": 512,
    "xla_disable_hlo_passes": "cpu-parallel-task-assigner",
}
"""XLA's options for code of which each core runs its own call."""
_CALLS_WITH_RULES = {"custom_jvp_call", "custom_vjp_call"}


class Trace:
    """Operations as a function of their constants and then their arguments. Equal traces are one object."""

    def __init__(self, closed: ClosedJaxpr) -> None:
        def evaluate(constants: list[jax.Array], arguments: list[jax.Array]) -> list[jax.Array]:
            return jax.core.eval_jaxpr(closed.jaxpr, constants, *arguments)

        # Traced again with the constants as arguments, so that it holds none of the user's data.
        self.jaxpr: Jaxpr = jax.make_jaxpr(evaluate)(closed.consts, closed.in_avals).jaxpr

    def __call__(self, constants: Iterable[object], *arguments: object) -> list[jax.Array]:
        return jax.core.eval_jaxpr(self.jaxpr, [], *constants, *jax.tree.leaves(arguments))


def shared_trace(closed: ClosedJaxpr) -> tuple[Trace, list[np.ndarray | jax.Array]]:
    """For a result of `jax.make_jaxpr`: its trace, and the constants to call that with."""
    if any(isinstance(constant, jax.core.Tracer) for constant in closed.consts):
        raise InputError(
            "this function reads a value that jit, vmap or grad is tracing; "
            "only cost, gradient, descend and solve can follow one"
        )
    constants = [c if isinstance(c, jax.Array) else np.asarray(c).view() for c in closed.consts]
    try:
        slot = _slot(_operations(closed.jaxpr))
    except TypeError:  # it holds something that cannot be compared
        slot = []
    if not slot:
        slot.append(Trace(closed))
    return slot[0], constants


@functools.lru_cache(_MOST_PROGRAMS)
def _slot(operations: Hashable) -> list[Trace]:
    return []


def call_shared[Result](function: Callable[..., Result], *args: object) -> Result:
    """`function(*args)`, with the compiled code of any earlier function that traced to the same."""
    require_jax_threads()
    closed, shapes = jax.make_jaxpr(lambda *args: function(*args), return_shape=True)(*args)
    leaves = jax.tree.leaves(args)
    if any(isinstance(value, jax.core.Tracer) for value in (*closed.consts, *leaves)):
        # The caller may differentiate, and equal traces can differ in their derivative rules.
        results = jax.core.eval_jaxpr(closed.jaxpr, closed.consts, *leaves)
    else:
        results = _run(*shared_trace(closed), leaves)
    return cast("Result", jax.tree.unflatten(jax.tree.structure(shapes), results))


@dataclass(frozen=True)
class Keyed[**Arguments, Result]:
    """A function that equals any other with the same key, for use as a static argument."""

    function: Callable[Arguments, Result] = field(compare=False)
    key: Hashable

    def __call__(self, *args: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        return self.function(*args, **keywords)


def keyed[**Arguments, Result](
    function: Callable[Arguments, Result], use: Callable[..., object], *examples: object
) -> Keyed[Arguments, Result]:
    """`use(*examples)` must exercise `function` as the loop will."""
    function, use = with_own_arrays((function, use))
    trace, constants = shared_trace(jax.make_jaxpr(lambda *args: use(*args))(*examples))
    return Keyed(function, (trace, *map(_contents, constants)))


@contextmanager
def tracing(what: str) -> Iterator[None]:
    """Turns a failure of a user's function into one line that names it."""
    try:
        yield
    except JaxregError:
        raise
    except Exception as error:
        reason = f"{type(error).__name__}: {str(error).strip().partition('\n')[0]}"
        untraceable = isinstance(error, jax.errors.JAXTypeError | jax.errors.JAXIndexError)
        remedy = "; use jax.numpy, and jnp.where in place of if" * untraceable
        raise InputError(f"the {what} cannot be traced by JAX ({reason}){remedy}") from error


def compiled[**Arguments, Result](
    static: int = 0, options: Mapping[str, str | int] | None = None
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """`jax.jit` with that many static arguments first, except that programs long unused are freed."""
    settings = tuple((options or {}).items())

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @functools.wraps(function)
        def call(*args: object) -> object:
            shapes = tuple([getattr(leaf, "shape", ()) for leaf in jax.tree.leaves(args[static:])])
            return _jitted(function, settings, args[:static], shapes)(*args)

        return cast("Callable[Arguments, Result]", call)

    return decorate


@functools.lru_cache(_MOST_PROGRAMS)
def _jitted(
    function: Callable[..., object],
    options: tuple[tuple[str, str | int], ...],
    statics: tuple[object, ...],
    shapes: Hashable,
) -> Callable[..., object]:
    # JAX keeps compiled code for as long as the function that it came from, so each gets its own.
    own = functools.wraps(function)(lambda *args: function(*args))
    return jax.jit(own, static_argnums=tuple(range(len(statics))), compiler_options=dict(options) or None)


_run = compiled(static=1)(Trace.__call__)


def forget_programs() -> None:
    _slot.cache_clear()
    _jitted.cache_clear()


def _operations(jaxpr: Jaxpr) -> Hashable:
    """All that decides a jaxpr's values. Its printed form will not do: that leaves out nested constants."""
    numbers: dict[Var, int] = {}

    def atoms(variables: Iterable[Var | Literal]) -> Hashable:
        return tuple(
            (v.aval, _contents(v.val) if isinstance(v, Literal) else numbers.setdefault(v, len(numbers)))
            for v in variables
        )

    def equation(eqn: JaxprEqn) -> Hashable:
        params = [eqn.params["call_jaxpr"]] if eqn.primitive.name in _CALLS_WITH_RULES else eqn.params.items()
        return eqn.primitive, atoms(eqn.invars), atoms(eqn.outvars), _setting(tuple(params))

    return atoms(jaxpr.constvars), atoms(jaxpr.invars), *map(equation, jaxpr.eqns), atoms(jaxpr.outvars)


def _setting(value: object) -> Hashable:
    if isinstance(value, tuple | list):
        return tuple(map(_setting, value))
    if isinstance(value, Jaxpr | ClosedJaxpr):
        return _operations(getattr(value, "jaxpr", value)), *map(_contents, getattr(value, "consts", ()))
    return repr(type(value)), _contents(value) if isinstance(value, float | np.ndarray) else value


def _contents(value: object) -> Hashable:
    if isinstance(value, jax.Array) and jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key):
        value = jax.random.key_data(value)
    array = np.asarray(value)
    return array.dtype, array.shape, hashlib.sha256(array.tobytes()).digest()
