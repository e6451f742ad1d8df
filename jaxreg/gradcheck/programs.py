"""Compiled code, shared by all functions that trace to the same operations on the same shapes."""

import functools
from collections.abc import Callable

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr
from jax.typing import ArrayLike

from jaxreg.runtime import programs


def scaled_gradient(f: Callable[[jax.Array], jax.Array], vector: ArrayLike, seed: ArrayLike) -> jax.Array:
    """jax.grad of f. Another `seed` for the backward pass changes its rounding errors and no more."""
    return jax.grad(lambda v: seed * f(v))(jax.numpy.asarray(vector)) / seed


class Program:
    """A trace as functions of its constants and then its arguments. Each compiles on first use."""

    def __init__(self, trace: programs.Trace) -> None:
        def evaluate(constants: list[jax.Array], *arguments: ArrayLike) -> jax.Array:
            return trace(constants, *arguments)[0]

        def gradient(constants: list[jax.Array], vector: ArrayLike, seed: ArrayLike) -> jax.Array:
            return scaled_gradient(functools.partial(evaluate, constants), vector, seed)

        text = str(trace.jaxpr)
        self.has_own_rules = "custom_" in text or "stop_gradient" in text
        self.uses_float32 = "f32[" in text
        self.run = jax.jit(evaluate)
        self.batched = jax.jit(jax.vmap(evaluate, in_axes=(None, 0)))
        self.gradient = jax.jit(gradient)  # not for `has_own_rules`: equal operations may differ in rules


def program_for(closed: ClosedJaxpr) -> tuple[Program, list[jax.Array]]:
    """The program for a result of `jax.make_jaxpr`, and the constants to call it with."""
    trace, constants = programs.shared_trace(closed)
    return _program(trace), [jax.device_put(c.copy()) if isinstance(c, np.ndarray) else c for c in constants]


def forget_programs() -> None:
    """Let go of all shared code."""
    _program.cache_clear()
    programs.forget_programs()


@functools.lru_cache(64)
def _program(trace: programs.Trace) -> Program:
    return Program(trace)
