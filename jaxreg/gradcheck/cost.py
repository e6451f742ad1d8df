"""The user's cost as a function of flat vectors, compiled where JAX can trace it."""

import contextlib
import functools
from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr

from jaxreg.gradcheck.calls import Failures, UserFunction
from jaxreg.gradcheck.layout import real_array
from jaxreg.gradcheck.precision import BFLOAT, DOUBLE, SINGLE, Tolerance, is_float, rounding_unit
from jaxreg.gradcheck.programs import Constants, Program, in_batches, program_for, traced
from jaxreg.runtime.errors import InputError, Keyword

# A Python loop over rows unrolls into a program that takes longer to trace and compile than to difference.
_MOST_OPERATIONS, _MOST_NUMPY_OPERATIONS, _OPERATIONS_A_LEAF = 500, 100, 50
_BATCH_NUMBERS, _LARGEST_BATCH = 2**16, 128
# A type, the next finer one, and a relative move that only the finer one can show.
_NUDGES = [(BFLOAT, SINGLE, 2.0**-13), (BFLOAT, SINGLE, 2.0**-18), (SINGLE, DOUBLE, 2.0**-34)]


class Cost:
    """Values of f, and NaN outside its domain."""

    def __init__(self, f: UserFunction, has_aux: bool) -> None:
        self.f, self.layout = f, f.layout
        self._has_aux = has_aux
        first = f.settle(self.layout.start)
        first = np.nan if isinstance(first, Exception) else self._without_aux(first)
        self._output_rounding = rounding_unit(self._one_number(first).dtype)
        self.rounding = max(self._output_rounding, f.rounding)
        """The coarsest that f is known to compute in."""
        self.program: Program | None = None
        self.constants: Constants = []
        self.trace: ClosedJaxpr | None = None
        """Unlike the program, which others share, it holds f's own derivative rules."""
        self.why_untraced = self._trace(is_numpy=not isinstance(first, jax.Array))
        self._compiled: Callable[[np.ndarray], jax.Array] | None = None
        self.batch = 1
        """So many values cost about as much as one."""
        if self.program is not None:
            self.rounding = max(self.rounding, self.program.rounding)
            self._compiled = functools.partial(self.program.values, self.constants)
            fitting = _BATCH_NUMBERS // max(self.layout.size, min(self.program.largest, _BATCH_NUMBERS // 8))
            self.batch = min(max(fitting, 1), _LARGEST_BATCH)

    @property
    def inner_rounding(self) -> float:
        """The coarsest that `values` computes in."""
        return self.rounding if self._compiled is None else DOUBLE

    @property
    def value_rounding(self) -> float:
        """The relative spacing of its results. Half precision is usually summed in float32."""
        return max(self._output_rounding, min(self.rounding, SINGLE)) if self._compiled is None else DOUBLE

    def values(self, points: np.ndarray) -> np.ndarray:
        """f at each row of `points`; if it is compiled, with float64 in place of any narrower type."""
        values = None
        if self._compiled is not None and len(points):
            try:
                values = in_batches(self._compiled, self.batch, points)
            except Exception:  # an operation that cannot be batched or widened, or a callback that raises
                self._compiled, self.batch = None, 1
        if values is None:  # f has run at the given point, so where it raises is outside its domain
            values, _ = self.as_written(points)
        return np.where(np.isfinite(values), values, np.nan)

    def as_written(self, points: np.ndarray) -> tuple[np.ndarray, Failures]:
        """Plain calls of f, with NaN where it raises."""
        values, failures = np.full(len(points), np.nan), {}
        for row, point in enumerate(points):
            try:
                value = self._without_aux(self.f(point))
                values[row] = value if isinstance(value, float) else self._one_number(value).item()
            except Exception as error:
                failures[row] = error
        return values, failures

    def scalar(self, leaves: Sequence[object]) -> jax.Array:
        """f of the moving leaves, as JAX needs it for a derivative."""
        value = self._without_aux(self.f.unwatched(leaves))
        if not isinstance(value, jax.Array) or value.shape or not is_float(value.dtype):
            value = jnp.asarray(value).reshape(())
        return value if is_float(value.dtype) else value.astype(float)

    def drop_unfaithful_trace(self, points: np.ndarray, values: np.ndarray) -> bool:
        """Whether a plain call at the last point belies the trace's `values`, as after `b = a; b -= y`.

        The call also shows changes to the arguments that the given point hides, such as `w *= 2` at w = 0.
        """
        leaves, tolerance = self.layout.leaves, Tolerance(self.rounding)
        if self.program is None or all(isinstance(leaves[i], jax.Array) for i in self.layout.slots):
            return False
        plain, _ = self.as_written(points[-1:])
        slack = tolerance.relative * abs(values).max()
        if tolerance.is_half or not tolerance.differ(plain, values[-1:], slack).any():
            return False
        self.program, self.trace, self._compiled, self.batch = None, None, None, 1
        self.why_untraced = (
            f"{self.f.label} gives another value when JAX traces it (random, or `-=` on an alias?)"
        )
        return True

    def find_hidden_rounding(self, points: np.ndarray) -> bool:
        """Whether an untraced f proves coarser than was known, by ignoring moves that it ought to show."""
        if self._compiled is not None:
            return False
        here, known = self.values(points), self.rounding
        for leaf in np.argsort(np.diff(self.layout.offsets))[-8:]:
            first, end = self.layout.offsets[leaf : leaf + 2]
            few = first + np.argsort(abs(points[:, first:end]).sum(axis=0))[-4:]
            moves = np.zeros(points.shape)
            moves[:, few] = points[:, few]
            slope = abs(self.values(points + moves / 32) - here) * 32
            for rounding, finer, nudge in _NUDGES:
                if rounding > self.rounding:
                    telling = slope * nudge > 4 * finer * abs(here)
                    ignored = self.values((points + nudge * moves)[telling]) == here[telling]
                    if ignored.sum() >= max(2, ignored.size / 2):
                        self.rounding = rounding
        return self.rounding > known

    def _without_aux(self, result: object) -> object:
        if self._has_aux and isinstance(result, tuple | list) and len(result) == 2:
            return result[0]
        if self._has_aux and self.f.label == "f":  # a reference need not have any
            raise InputError("with ", Keyword("has_aux", True), f", {self.f.label} must return (cost, aux)")
        return result

    def _one_number(self, result: object) -> np.ndarray:
        if (value := real_array(result)) is not None and value.size == 1:
            return value
        found = (
            type(result).__name__ if value is None or isinstance(result, tuple) else f"shape {value.shape}"
        )
        remedy: list[str | Keyword] = ["sum or average the losses"]
        if isinstance(result, tuple):
            remedy = ["for (cost, aux), pass ", Keyword("has_aux", True)]
        raise InputError(f"{self.f.label} must return one real number, not {found}; ", *remedy)

    def _trace(self, is_numpy: bool) -> str | None:
        """Finds the program. Returns the reason if there is none."""
        leaves, label = self.f.moving_leaves(self.layout.start), self.f.label
        allowance = _OPERATIONS_A_LEAF * max(len(leaves) - 2, 0)
        if is_numpy and _exceeds(self.f, leaves, _MOST_NUMPY_OPERATIONS + allowance):
            return f"{label} loops in Python"
        try:
            with self.f.scope():
                trace = traced(self.scalar, leaves)
            if len(trace.eqns) > _MOST_OPERATIONS + allowance:
                return f"{label} unrolls into {len(trace.eqns):,} operations, too many to compile"
            self.program, self.constants = program_for(trace, len(leaves))
            self.trace = trace
        except Exception as error:
            return f"JAX cannot trace {label} ({type(error).__name__})"
        return None


class _Tallied(np.ndarray):
    """An array that counts its uses, and those of what is computed from it, until they pass a limit."""

    left: list[int]

    def __array_finalize__(self, parent: object) -> None:
        self.left = getattr(parent, "left", [1])
        self._count()

    def __getitem__(self, key: object) -> object:  # type: ignore[override]
        self._count()
        return np.ndarray.__getitem__(self, key)  # type: ignore[call-overload]

    def _count(self) -> None:
        self.left[0] -= 1
        if self.left[0] < 0:
            raise OverflowError


def _exceeds(f: UserFunction, leaves: list[np.ndarray], limit: int) -> bool:
    """Whether NumPy code does more operations than this on its parameters. A trace cannot be cut short."""
    left, tallied = [limit], [np.array(leaf).view(_Tallied) for leaf in leaves]
    for leaf in tallied:
        leaf.left = left
    with contextlib.suppress(Exception):
        f.unwatched(tallied)
    return left[0] < 0
