"""The user's cost and gradient as functions of a flat vector, compiled where JAX can trace them."""

import copy
import functools
import re
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.gradcheck.layout import Layout, ShapeMismatch, real_array
from jaxreg.gradcheck.precision import rounding_unit
from jaxreg.gradcheck.programs import program_for, scaled_gradient
from jaxreg.runtime.errors import InputError, printable

BATCH = 64
# A Python loop over rows unrolls into a program that takes longer to compile than to difference.
_MOST_OPERATIONS = 500
_MATH_DOMAIN = re.compile(r"math domain error|expected a (positive|nonnegative) input")


def _summary(error: Exception) -> str:
    """An exception's type and first line."""
    return printable(f"{type(error).__name__}: {str(error).partition(chr(10))[0]}", 160)


def _widen(leaf: object, integers: bool) -> object:
    """Data in float64. Integer arrays are left alone unless asked, since they may be indices or keys."""
    kinds = "iuf" if integers else "f"
    if hasattr(leaf, "iloc") and hasattr(leaf, "astype"):  # pandas, whose labels the function may use
        numeric = (array := real_array(leaf)) is not None and array.dtype.kind in kinds
        return leaf.astype(np.float64) if numeric else leaf
    if not isinstance(leaf, np.ndarray | np.floating | jax.Array) or (array := real_array(leaf)) is None:
        return leaf
    return array.astype(np.float64)[()] if array.dtype.kind in kinds + "V" else array


def _fresh[Leaf](leaf: Leaf) -> Leaf:
    return copy.copy(leaf) if isinstance(leaf, np.ndarray) or hasattr(leaf, "iloc") else leaf


class UserFunction:
    """Calls `function(params, *args)` on copies, so that nothing it overwrites is seen again."""

    def __init__(self, label: str, function: Callable[..., object], layout: Layout, args: object) -> None:
        self._function, self.layout = function, layout
        leaves, self._structure = jax.tree.flatten(args)
        failures = []
        # NumPy code assigns into its arrays and JAX code uses `.at`, so settle on whichever runs.
        for integers, self._wants_jax in [(True, False), (True, True), (False, False), (False, True)]:
            self._leaves = [_widen(leaf, integers) for leaf in leaves]
            try:
                self.first_result = self(layout.start)
                return
            except Exception as error:
                failures.append(error)
        if isinstance(failures[0], ArithmeticError) or _MATH_DOMAIN.match(str(failures[0])):
            # The math module raises where NumPy would return NaN: the point is outside the domain.
            self._leaves = [_widen(leaf, True) for leaf in leaves]
            self._wants_jax, self.first_result = False, np.nan
            return
        raise InputError(f"{label}(params, *args) raised {_summary(failures[0])}") from failures[0]

    def __call__(self, vector: np.ndarray | jax.Array) -> object:
        leaves = [_fresh(leaf) for leaf in self._leaves]
        if self._wants_jax:
            vector = jnp.asarray(vector)
            leaves = [jnp.asarray(leaf) if isinstance(leaf, np.ndarray) else leaf for leaf in leaves]
        args = jax.tree.unflatten(self._structure, leaves)
        return self._function(self.layout.unflatten(_fresh(vector)), *args)

    def scalar(self, vector: jax.Array) -> jax.Array:
        """The result of a cost, without the axes of length 1 that it may have."""
        return jnp.asarray(self(vector)).reshape(())


class Cost:
    """Values of f, NaN outside its domain, and `jax.grad` of it where there is one."""

    def __init__(self, f: UserFunction, needs_autodiff: bool) -> None:
        self._f = f
        value = real_array(f.first_result)
        if value is None or value.size != 1:
            found = type(f.first_result).__name__ if value is None else f"shape {value.shape}"
            raise InputError(f"f must return one real number, not {found}; sum or average the losses")
        self.rounding = rounding_unit(value)
        self.inner_rounding = self.rounding  # coarser if f passes through float32 on the way
        self.has_own_rules = True
        self._batched: Callable[..., jax.Array] | None = None
        self._pullback: Callable[..., jax.Array] = functools.partial(scaled_gradient, f.scalar)
        self.why_no_autodiff = self._compile()
        if needs_autodiff and self.why_no_autodiff:
            try:  # run op by op, jax.grad also follows Python branches
                self.autodiff(f.layout.start)
            except Exception as error:
                raise InputError(f"grad=None needs jax.grad(f), which raised {_summary(error)}") from error
            self.why_no_autodiff = None

    def values(self, points: np.ndarray) -> np.ndarray:
        """f at each row of `points`."""
        if self._batched is None:
            values = np.array([self._value(point) for point in points])
        else:  # one padded shape, so one compilation
            rows = np.arange(len(points) + -len(points) % BATCH).reshape(-1, BATCH)
            batches = [self._batched(points.take(batch, axis=0, mode="clip")) for batch in rows]
            values = np.concatenate([np.asarray(batch, np.float64) for batch in batches])[: len(points)]
        return np.where(np.isfinite(values), values, np.nan)

    def autodiff(self, point: np.ndarray, seed: float = 1.0) -> np.ndarray:
        """jax.grad of f, by way of `scaled_gradient`."""
        return np.asarray(self._pullback(point, np.float64(seed)))

    def _value(self, point: np.ndarray) -> float:
        try:
            value = real_array(self._f(point))
        except Exception:  # f has run at the given point, so this one is outside its domain
            return np.nan
        return np.nan if value is None else float(value.item())

    def _compile(self) -> str | None:
        """Compile batches of values and the gradient. Returns the reason if that cannot be done."""
        start, one = self._f.layout.start, np.float64(1)
        try:
            trace = jax.make_jaxpr(self._f.scalar)(start)
            if len(trace.eqns) > _MOST_OPERATIONS:
                return f"f unrolls into {len(trace.eqns):,} operations, too many to compile"
            program, constants = program_for(trace)
            self.has_own_rules = program.has_own_rules
            if program.uses_float32:
                self.inner_rounding = max(self.rounding, float(np.finfo(np.float32).eps))
            pullback = functools.partial(program.gradient, constants)
            if self.has_own_rules:  # only a trace of the gradient shows what the rules do
                backward, its_constants = program_for(jax.make_jaxpr(self._pullback)(start, one))
                pullback = functools.partial(backward.run, its_constants)
            pullback(start, one)
            self._pullback = pullback
            program.batched(constants, np.tile(start, (BATCH, 1)))
            self._batched = functools.partial(program.batched, constants)
        except Exception as error:
            return f"JAX cannot trace and differentiate f ({type(error).__name__})"
        return None


class Claim:
    """The gradient under test: the user's, or `jax.grad` itself."""

    def __init__(self, grad: UserFunction | None, cost: Cost) -> None:
        self._grad, self._cost = grad, cost
        self.rounding = 0.0

    def __call__(self, point: np.ndarray) -> np.ndarray | None:
        """The gradient as a vector, or None where the function refuses the point."""
        try:
            if self._grad is None:
                return self._cost.autodiff(point)
            leaves = self._grad.layout.leaves_of(self._grad(point))
        except ShapeMismatch:
            raise
        except Exception:
            return None
        self.rounding = max(self.rounding, *map(rounding_unit, leaves))
        return np.concatenate([leaf.ravel().astype(np.float64) for leaf in leaves])
