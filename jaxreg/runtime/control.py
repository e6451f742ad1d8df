"""Loops and branches that run as Python on NumPy's arrays, and as JAX's control flow on traced ones."""

__lazy_modules__ = ["jax"]

from collections.abc import Callable
from typing import cast

import jax
import numpy as np

type Truth = np.ndarray | np.bool_ | bool


def is_concrete(value: object) -> bool:
    return isinstance(value, bool | np.generic | np.ndarray)


def repeat[State](going: Callable[[State], Truth], advance: Callable[[State], State], state: State) -> State:
    while is_concrete(answer := going(state)):
        if not answer:
            return state
        state = advance(state)
    return jax.lax.while_loop(going, advance, state)


def either[Result](condition: Truth, then: Callable[[], Result], otherwise: Callable[[], Result]) -> Result:
    if is_concrete(condition):
        return then() if condition else otherwise()
    return cast("Result", jax.lax.cond(condition, then, otherwise))
