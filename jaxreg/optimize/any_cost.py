"""Sweeps a cost that a user brings: finds out what kind it is, runs it, and finds its optimum."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Jaxpr, subjaxprs

from jaxreg.optimize.driver import drive
from jaxreg.optimize.hessian import flattened, largest_curvature, quadratic_of
from jaxreg.optimize.parameters import Parameters
from jaxreg.optimize.polynomial import degrees
from jaxreg.optimize.problem import Cost, Problem, Stepping, Yardstick, share
from jaxreg.optimize.quadratic import sweep_quadratic
from jaxreg.optimize.runs import DIVERGED, Runs
from jaxreg.optimize.solvers import Landscape
from jaxreg.optimize.valleys import Valleys
from jaxreg.optimize.verdicts import limit_for, rates_for
from jaxreg.runtime import placement
from jaxreg.runtime.arrays import Tree
from jaxreg.runtime.errors import InputError
from jaxreg.runtime.programs import Trace, shared_trace, tracing

_MOST_QUADRATIC = 2048
_CACHED_VALUES = 1 << 16


class Swept(NamedTuple):
    runs: list[Runs]
    """For each solver."""
    quadratic: bool
    bounded: bool = True
    consistent: bool = True
    """Whether the gradient that was followed is the cost's own."""


@dataclass(frozen=True)
class _TracedSlope:
    """A trace whose outputs are the cost and then its gradient."""

    trace: Trace

    def __call__(
        self, params: Tree, constants: list[jax.Array], data: list[jax.Array]
    ) -> tuple[jax.Array, Tree]:
        (value, *gradient), (leaves, structure) = (
            self.trace(constants, params, data),
            jax.tree.flatten(params),
        )
        return value.astype(leaves[0].dtype), jax.tree.unflatten(structure, gradient)


@dataclass(frozen=True)
class _TracedCost:
    trace: Trace

    def __call__(self, params: Tree, constants: list[jax.Array], data: list[jax.Array]) -> jax.Array:
        return self.trace(constants, params, data)[0].astype(jax.tree.leaves(params)[0].dtype)


class AnyCost[P]:
    def __init__(
        self, f: Cost, parameters: Parameters[P], args: Tree, grad: Callable[..., Tree] | None
    ) -> None:
        self._f, self._parameters, self._grad = f, parameters, grad
        self._args, self._structure = jax.tree.flatten(
            jax.tree.map(lambda arg: np.asarray(arg) if hasattr(arg, "to_numpy") else arg, args)
        )

    def _problem(
        self, function: Callable[..., Tree], dtype: type, where: placement.Placement
    ) -> tuple[Problem, Trace]:
        """Arrays among the arguments are traced, and anything else is part of the program."""

        def of_arrays(params: Tree, data: list[jax.Array]) -> Tree:
            arrays = iter(data)
            return function(
                params,
                *jax.tree.unflatten(
                    self._structure, [next(arrays) if _is_data(a) else a for a in self._args]
                ),
            )

        start = jax.tree.map(lambda leaf: np.asarray(leaf, dtype), self._parameters.start)
        data = [
            a.astype(dtype, copy=False) if jnp.issubdtype(a.dtype, jnp.floating) else a
            for a in filter(_is_data, self._args)
        ]
        with placement.precision(dtype):
            with tracing("cost or its gradient"):
                trace, constants = shared_trace(jax.make_jaxpr(of_arrays)(start, data))
            start, args = jax.tree.map(lambda leaf: leaf[None, None], (start, (constants, data)))
            args = where.put(args)
        sizes = list(_sizes(trace.jaxpr))
        slope = _TracedSlope(trace) if len(trace.jaxpr.outvars) > 1 else None
        tile = max(1, _CACHED_VALUES // max(sizes, default=1))
        return Problem(_TracedCost(trace), start, args, 1 + sum(sizes), slope, tile, foreign=True), trace

    def sweep(self, steppings: Sequence[Stepping]) -> Swept:
        """To be used under `placement.precision()`."""
        steppings = [
            s._replace(progress=share(s.progress, i, i + 1, len(steppings))) for i, s in enumerate(steppings)
        ]
        where, bounded = (steppings[0].placement or placement.default(np.inf)).local, True
        if self._grad is None:
            problem, trace = self._problem(self._parameters.cost(self._f), np.float64, where)
            constants, leaves, data = map(jax.tree.leaves, (problem.args[0], problem.start, problem.args[1]))
            inputs = [0] * len(constants) + [1] * len(leaves) + [0] * len(data)
            if sum(leaf.size for leaf in leaves) <= _MOST_QUADRATIC and degrees(trace.jaxpr, inputs)[0] <= 2:
                if (bowl := quadratic_of(problem)) is not None:
                    return Swept(
                        [sweep_quadratic(*bowl[:4], stepping, bowl[4]) for stepping in steppings], True
                    )
                bounded = False
        return self._sweep_in_tiles([s._replace(placement=where) for s in steppings], where, bounded)

    def _sweep_in_tiles(self, steppings: list[Stepping], where: placement.Placement, bounded: bool) -> Swept:
        slope, dtype = self._parameters.slope(self._f, self._grad), steppings[0].dtype
        problem, trace = self._problem(slope, dtype, where)
        true = precise = problem if dtype is np.float64 else self._problem(slope, np.float64, where)[0]
        if self._grad is not None:
            # A hand-written gradient may be wrong, so it finds the optimum only if JAX has none.
            with suppress(InputError):
                true = self._problem(self._parameters.slope(self._f, None), np.float64, where)[0]
        start, evaluate = flattened(true)
        first, gradient = evaluate(start)
        if not (np.isfinite(first) and np.isfinite(gradient).all()):
            raise InputError("the cost or its gradient is NaN or infinite at the starting point")

        largest, zero = largest_curvature(true, start), np.zeros((1, 1))
        # Where the start is flat: the curvature of a parabola that falls by the cost's own size.
        guess = gradient @ gradient / (abs(first) or 1)
        largest = largest if largest > 1e-9 * guess else np.nan
        bend = largest if largest > 0 else guess or 1
        distance = max(np.sqrt(np.mean(start**2)), np.abs(gradient).max() / bend) or 1
        landscape = Landscape(zero + bend, zero + bend, zero + distance)
        guesses = [
            Yardstick(zero, zero, zero, landscape, s.solver.automatic_rate(landscape), True)
            for s in steppings
        ]
        alphas = [
            rates_for(guess._replace(exact=largest > 0), s)
            for guess, s in zip(guesses, steppings, strict=True)
        ]
        descents = [
            drive(problem, s, a, zero - np.inf, zero, True) for s, a in zip(steppings, alphas, strict=True)
        ]

        # A cost that rounds to float32 does so whatever the parameters are.
        coarse = getattr(trace.jaxpr.outvars[0].aval, "dtype", None) != np.float64
        steppings = [s._replace(dtype=np.float32) if coarse else s for s in steppings]
        most = min(max(100, sum(d.steps[-1] * len(d.value) for d in descents) // 50), 2000)
        valleys = Valleys(evaluate, start, descents, bend, distance, most)
        bounded = bounded and bool(valleys.lowest > -1e20 * (abs(first) + bend * distance**2))

        runs = []
        for descent, rates, guess, stepping in zip(descents, alphas, guesses, steppings, strict=True):
            mine = valleys.judged(descent, rates, guess, stepping)
            if largest > 0:
                mine = mine._replace(alpha_max=limit_for(guess, stepping).repeat(rates.size))
            runs.append(
                mine
                if bounded
                else mine._replace(status=0 * mine.status + DIVERGED, excess=mine.excess + np.inf)
            )
        followed = gradient if true is precise else flattened(precise)[1](start)[1]
        return Swept(runs, False, bounded, bool(abs(followed - gradient).max() <= 1e-3 * abs(gradient).max()))


def _is_data(leaf: object) -> bool:
    """NumPy's masks are not, since their values decide shapes."""
    return isinstance(leaf, jax.Array) or (isinstance(leaf, np.ndarray) and leaf.dtype.kind in "iufc")


def _sizes(jaxpr: Jaxpr) -> Iterator[int]:
    """Of every value computed, which is a rough measure of the work and of the cache that it needs."""
    for equation in jaxpr.eqns:
        yield from (math.prod(getattr(value.aval, "shape", ())) for value in equation.outvars)
    for inner in subjaxprs(jaxpr):
        yield from _sizes(inner)
