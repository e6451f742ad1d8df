"""Compiled code, shared by all functions that trace to the same operations on the same shapes."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, Var, jaxprs_in_params

from jaxreg.gradcheck.interpreters import evaluate_wide
from jaxreg.gradcheck.precision import DOUBLE, SINGLE, rounding_unit
from jaxreg.runtime import programs

_SMALL = 4096

type Constants = list[np.ndarray | jax.Array]


class Program:
    """A trace whose inputs are constants, then `leaves` parameters, then what its kind of derivative needs.

    Every method maps over rows of flat float64 vectors, and compiles on first use.
    """

    def __init__(self, trace: programs.Trace, constants: int, leaves: int) -> None:
        self._trace = trace
        self._inputs = _arrays(trace.jaxpr.invars[constants : constants + leaves])
        equations = list(_equations(trace.jaxpr))
        names = {eqn.primitive.name for eqn in equations}
        self.has_custom_rules = any(name.startswith("custom_") for name in names)
        self.has_own_rules = self.has_custom_rules or "stop_gradient" in names
        ruled = _arrays(v for eqn in equations if "custom_vjp" in eqn.primitive.name for v in eqn.outvars)
        self.has_reverse_rules = bool(ruled)
        self.has_array_cotangents = any(aval.size > 1 for aval in ruled)
        computed = _arrays(v for eqn in equations for v in eqn.outvars)
        read = _arrays(v for eqn in equations for v in eqn.invars)
        # Narrow data that is only read is exact, but a gradient may well multiply it in float32.
        stored = min(SINGLE, max((rounding_unit(aval.dtype) for aval in read), default=DOUBLE))
        self.rounding = max([stored, *(rounding_unit(aval.dtype) for aval in computed)])
        self.largest = max((aval.size for aval in computed), default=1)

        self.values = jax.jit(jax.vmap(self._value, in_axes=(None, 0)))
        self.pullbacks = _mapped(self._pullback)
        self.traced_pullbacks = _mapped(self._traced_pullback)
        self.pushforwards = _mapped(self._pushforward)
        self.transposed_pushforwards = _mapped(self._transposed_pushforward)

    def _split(self, vector: jax.Array, wide: bool = False) -> list[jax.Array]:
        parts = jax.lax.split(vector, [aval.size for aval in self._inputs])
        pairs = zip(parts, self._inputs, strict=True)
        return [part.reshape(aval.shape).astype(vector.dtype if wide else aval.dtype) for part, aval in pairs]

    def _value(self, constants: Constants, vector: jax.Array) -> jax.Array:
        if self.rounding == DOUBLE:
            return self._trace(constants, self._split(vector))[0]
        return jnp.asarray(evaluate_wide(self._trace.jaxpr, *constants, *self._split(vector, wide=True))[0])

    def _pullback(self, constants: Constants, vector: jax.Array, seed: jax.Array) -> jax.Array:
        """For a trace of the cost. Not for custom rules, in which equal traces may differ."""
        value, pull = jax.vjp(lambda leaves: self._trace(constants, leaves)[0], self._split(vector))
        return _joined([value, *pull(seed.astype(value.dtype))[0]])

    def _traced_pullback(self, constants: Constants, vector: jax.Array, seed: jax.Array) -> jax.Array:
        """For a trace of the cost's value and gradient."""
        dtype = _arrays(self._trace.jaxpr.invars)[-1].dtype
        return _joined(self._trace(constants, self._split(vector), seed.astype(dtype)))

    def _pushforward(self, constants: Constants, vector: jax.Array, tangent: jax.Array) -> jax.Array:
        """For a trace of the cost's `jvp`, as is the next."""
        return _joined(self._trace(constants, self._split(vector), self._split(tangent)))

    def _transposed_pushforward(self, constants: Constants, vector: jax.Array, seed: jax.Array) -> jax.Array:
        leaves = self._split(vector)
        value = self._trace(constants, leaves, leaves)[0]
        pull = jax.linear_transpose(lambda tangents: self._trace(constants, leaves, tangents)[1], leaves)
        return _joined([value, *pull(seed.astype(value.dtype))[0]])


def _arrays(variables: Iterable[Var | Literal]) -> list[jax.core.ShapedArray]:
    return [variable.aval for variable in variables if isinstance(variable.aval, jax.core.ShapedArray)]


def _joined(arrays: Sequence[jax.Array]) -> jax.Array:
    return jnp.concatenate([array.ravel().astype(np.float64) for array in arrays])


def _mapped(function: Callable[[Constants, jax.Array, jax.Array], jax.Array]) -> Callable[..., jax.Array]:
    """One row after another, so that a rule runs as it was written, unbatched."""
    return jax.jit(lambda constants, *rows: jax.lax.map(lambda row: function(constants, *row), rows))


def _equations(jaxpr: Jaxpr) -> Iterator[JaxprEqn]:
    for eqn in jaxpr.eqns:
        yield eqn
        for inner in jaxprs_in_params(eqn.params):
            yield from _equations(inner)


def traced(function: Callable[..., object], *examples: object) -> ClosedJaxpr:
    """`jax.make_jaxpr`, with any exception raised afterwards: an aborted trace never frees its constants."""
    failures = []

    def guarded(*arguments: object) -> object:
        try:
            return function(*arguments)
        except Exception as error:
            failures.append(error)
            return None

    closed = jax.make_jaxpr(guarded)(*examples)
    if failures:
        raise failures.pop()
    return closed


def program_for(closed: ClosedJaxpr, leaves: int) -> tuple[Program, Constants]:
    """The program for a result of `jax.make_jaxpr`, and the constants to call it with."""
    trace, constants = programs.shared_trace(closed)
    # A small array is passed with each call for less than it costs to place it once.
    placed = [jax.device_put(array) if array.size > _SMALL else array for array in constants]
    return _program(trace, len(constants), leaves), placed


def forget_programs() -> None:
    """Let go of all shared code."""
    _program.cache_clear()
    programs.forget_programs()


@functools.lru_cache(64)
def _program(trace: programs.Trace, constants: int, leaves: int) -> Program:
    return Program(trace, constants, leaves)


def in_batches(function: Callable[..., jax.Array], batch: int, *tables: np.ndarray) -> np.ndarray:
    """A compiled function of the tables' rows. Batches are padded to one shape, so it compiles once."""
    count, results = len(tables[0]), []
    for first in range(0, count, batch):
        if first + batch <= count:
            parts = [table[first : first + batch] for table in tables]
        else:
            parts = [table.take(np.arange(first, first + batch), axis=0, mode="clip") for table in tables]
        results.append(np.asarray(function(*parts)))
    return np.concatenate(results)[:count]
