"""Gradients at many points: JAX's own, and the user's."""

import functools
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
import numpy as np

from jaxreg.gradcheck.calls import Failures, UserFunction, summary
from jaxreg.gradcheck.cost import Cost
from jaxreg.gradcheck.matching import GradientReader
from jaxreg.gradcheck.precision import DOUBLE, rounding_unit
from jaxreg.gradcheck.programs import Constants, Program, in_batches, program_for, traced
from jaxreg.runtime.errors import InputError

_BATCH = 9

type _RowFunction = Callable[[np.ndarray, np.ndarray], np.ndarray]


class Autodiff:
    """JAX's derivatives of a cost. Its first call finds a way to compute them, or else sets `why_not`."""

    def __init__(self, cost: Cost, required: bool) -> None:
        self._cost, self._required = cost, required
        self._batch = _BATCH if cost.batch > 1 else 1
        program = cost.program
        self.has_own_rules = program is None or program.has_own_rules
        self.has_custom_rules = program is None or program.has_custom_rules
        self.rounding = DOUBLE
        self.why_not: str | None = None
        self.failures: Failures = {}
        """Of the latest call."""
        self._pull: _RowFunction | None = None
        self._push: _RowFunction = self._push_eagerly

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self.pull(points, np.ones(len(points)))[1]

    def pull(self, points: np.ndarray, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Reverse mode: the values, and the gradients for these cotangents, divided by them."""
        self.failures = {}
        if self._pull is None:
            table = self._first_pull(points, seeds)
        else:
            try:
                table = self._pull(points, seeds)
            except jax.errors.JaxRuntimeError:  # a callback has raised, and only single calls say where
                table = self._pull_eagerly(points, seeds)
        table[:, 1:] /= seeds[:, None]
        return table[:, 0], table[:, 1:]

    def push(self, points: np.ndarray, tangents: np.ndarray) -> np.ndarray | None:
        """Forward mode, or None if f has none."""
        if self._cost.program is not None and self._cost.program.has_reverse_rules:
            return None
        try:
            return self._push(points, tangents)[:, 1]
        except Exception:  # a custom_vjp, in a cost that could not be traced
            return None

    def _first_pull(self, points: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        failure: Exception | None = None
        for make in self._ways():
            try:
                pull = make()
                table = pull(points, seeds)
            except Exception as error:
                failure = error
                continue
            if (failure := self.failures.get(0)) is None:
                self._pull = pull
                return table
        if self._required and failure is not None:
            raise InputError(f"grad=None needs jax.grad(f), which raised {summary(failure)}") from failure
        self.why_not = f"jax.grad(f) raises {summary(failure)}" if failure else self._cost.why_untraced
        self._pull, self.failures = lambda points, _: self._blank(points), {}
        return self._blank(points)

    def _ways(self) -> Iterator[Callable[[], _RowFunction]]:
        cost, program = self._cost, self._cost.program
        if program is not None and not program.has_custom_rules:
            yield lambda: self._rows(program.pullbacks, cost.constants)
        elif program is not None:  # only a trace of a derivative shows what the rules do
            if not program.has_reverse_rules:
                yield self._through_forward_trace
            yield self._through_reverse_trace
        has_rules = (
            program.has_custom_rules
            if program
            else isinstance(cost.f.original, jax.custom_vjp | jax.custom_jvp)
        )
        if self._required or has_rules:  # run op by op, JAX also follows Python branches
            yield lambda: self._pull_eagerly

    def _rows(self, compiled: Callable[..., jax.Array], constants: Constants) -> _RowFunction:
        return functools.partial(in_batches, functools.partial(compiled, constants), self._batch)

    def _traced(self, function: Callable[..., object], other: object) -> tuple[Program, Constants]:
        leaves = self._cost.f.moving_leaves(self._cost.layout.start)
        with self._cost.f.scope():
            trace = traced(function, leaves, leaves if other is None else other)
        program, constants = program_for(trace, len(leaves))
        self.rounding = program.rounding
        return program, constants

    def _through_forward_trace(self) -> _RowFunction:
        """One trace serves both modes, since JAX itself transposes the forward rules."""
        program, constants = self._traced(self._jvp, None)
        self._push = self._rows(program.pushforwards, constants)
        return self._rows(program.transposed_pushforwards, constants)

    def _through_reverse_trace(self) -> _RowFunction:
        program, constants = self._traced(self._vjp, np.float64(1))
        return self._rows(program.traced_pullbacks, constants)

    def _jvp(self, leaves: list[jax.Array], tangents: list[jax.Array]) -> tuple[jax.Array, jax.Array]:
        return jax.jvp(self._cost.scalar, (leaves,), (tangents,))

    def _vjp(self, leaves: list[jax.Array], seed: jax.Array | np.float64) -> list[jax.Array]:
        value, pull = jax.vjp(self._cost.scalar, leaves)
        return [value, *pull(seed if seed.dtype == value.dtype else jnp.asarray(seed, value.dtype))[0]]

    def _on_device(self, vector: np.ndarray) -> list[jax.Array]:
        return [jnp.array(leaf) for leaf in self._cost.f.moving_leaves(vector)]

    def _blank(self, points: np.ndarray) -> np.ndarray:
        return np.full((len(points), 1 + points.shape[1]), np.nan)

    def _pull_eagerly(self, points: np.ndarray, seeds: np.ndarray) -> np.ndarray:
        table = self._blank(points)
        with self._cost.f.scope():
            for row, (point, seed) in enumerate(zip(points, seeds, strict=True)):
                try:
                    parts = self._vjp(self._on_device(point), seed)
                    table[row] = np.concatenate([np.asarray(part, np.float64).ravel() for part in parts])
                except Exception as error:
                    self.failures[row] = error
        return table

    def _push_eagerly(self, points: np.ndarray, tangents: np.ndarray) -> np.ndarray:
        with self._cost.f.scope():
            pairs = zip(map(self._on_device, points), map(self._on_device, tangents), strict=True)
            return np.array([[float(part) for part in self._jvp(*pair)] for pair in pairs])


class HandWritten:
    """The user's gradient, with a row of NaN for each point at which it raises."""

    def __init__(self, grad: UserFunction, has_aux: bool) -> None:
        self.function, self.reader = grad, GradientReader(grad.layout, has_aux)
        self.rounding = DOUBLE
        self.failures: Failures = {}
        """Of the latest call."""
        self._call: Callable[[np.ndarray], object] = grad.settle

    def __call__(self, points: np.ndarray) -> np.ndarray:
        table, self.failures = np.full(points.shape, np.nan), {}
        for row, point in enumerate(points):
            result = self._call(point)
            self._call = self._settled_call
            if isinstance(result, Exception):
                self.failures[row] = result
                continue
            leaves = self.reader(result)
            self.rounding = max(
                self.rounding, self.function.rounding, *(rounding_unit(a.dtype) for a in leaves)
            )
            np.concatenate([leaf.ravel() for leaf in leaves], out=table[row], casting="unsafe")
        return table

    def _settled_call(self, point: np.ndarray) -> object:
        try:
            return self.function(point)
        except Exception as error:
            return error


type Claim = Autodiff | HandWritten
"""The gradient under test."""
