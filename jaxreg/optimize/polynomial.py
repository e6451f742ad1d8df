"""Proves that a cost is quadratic, by following the degree of each value in its trace.

Sampling cannot decide it: a hinge far from the start looks quadratic. Any operation not listed here counts
as no polynomial, which includes `stop_gradient` and functions with derivative rules of their own.
"""

import math
from collections.abc import Sequence

import jax.numpy as jnp
from jax.extend.core import Jaxpr, JaxprEqn, Literal, Var

_LINEAR = {
    *("add", "add_any", "sub", "neg", "reduce_sum", "cumsum", "copy", "sharding_constraint", "reshard"),
    *("broadcast_in_dim", "reshape", "squeeze", "transpose", "rev", "tile", "pad"),
    *("concatenate", "stack", "unstack", "split", "slice"),
    # An index or a condition that depends on the parameters is no polynomial, and so neither is the result.
    *("dynamic_slice", "dynamic_update_slice", "gather", "scatter", "scatter-add", "select_n"),
}
_PRODUCTS = {"mul", "dot_general", "conv_general_dilated"}
_CALLS = {"jit", "remat2"}


def degrees(jaxpr: Jaxpr, inputs: Sequence[float]) -> list[float]:
    """A bound on the degree of each output, given those of the inputs. Infinity for no polynomial."""
    known: dict[Var, float] = dict(zip(jaxpr.invars, inputs, strict=True))

    def of(value: Var | Literal) -> float:
        return 0 if isinstance(value, Literal) else known.get(value, 0)

    for equation in jaxpr.eqns:
        operands = [of(value) for value in equation.invars]
        if any(operands) and equation.primitive.name in _CALLS:
            inner = equation.params["jaxpr"]
            results = degrees(getattr(inner, "jaxpr", inner), operands)
        else:
            results = [_degree(equation, operands) if any(operands) else 0] * len(equation.outvars)
        known.update(zip(equation.outvars, results, strict=True))
    return [math.inf if jaxpr.effects else of(value) for value in jaxpr.outvars]


def _degree(equation: JaxprEqn, operands: list[float]) -> float:
    match equation.primitive.name, equation.invars:
        case name, _ if name in _LINEAR:
            return max(operands)
        case name, _ if name in _PRODUCTS:
            return sum(operands)
        case "div", _ if not operands[1]:
            return operands[0]
        case "square", _:
            return 2 * operands[0]
        case "integer_pow", _ if equation.params["y"] > 0:
            return equation.params["y"] * operands[0]
        case "pow", [_, Literal(val=power)] if power in (1, 2):
            return float(power) * operands[0]
        case "convert_element_type", _ if equation.params["new_dtype"] == jnp.float64:
            return operands[0]  # any other type would round
    return math.inf
