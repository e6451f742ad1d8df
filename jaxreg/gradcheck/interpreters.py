"""Evaluating a trace with some of its operations altered."""

from collections.abc import Callable, Mapping, Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, Var
from jax.typing import ArrayLike

from jaxreg.gradcheck.precision import DOUBLE, is_float, rounding_unit

_PLAIN_CALLS = {"jit", "closed_call", "checkpoint", "remat2"}
_CALLS = _PLAIN_CALLS | {"custom_jvp_call", "custom_vjp_call"}
# Their results depend on the very types that they were traced with.
_AS_TRACED = {"bitcast_convert_type", "nextafter", "pure_callback", "io_callback", "ffi_call"}


type _Apply = Callable[[JaxprEqn, list[ArrayLike]], Sequence[ArrayLike]]


def _evaluate(traced: Jaxpr | ClosedJaxpr, arguments: Sequence[ArrayLike], apply: _Apply) -> list[ArrayLike]:
    jaxpr, constants = getattr(traced, "jaxpr", traced), getattr(traced, "consts", ())
    variables = [*jaxpr.constvars, *jaxpr.invars]
    known: dict[Var, ArrayLike] = dict(zip(variables, [*constants, *arguments], strict=True))

    def read(atom: Var | Literal) -> ArrayLike:
        return jnp.asarray(atom.val, _type_of(atom)) if isinstance(atom, Literal) else known[atom]

    for eqn in jaxpr.eqns:
        known.update(zip(eqn.outvars, apply(eqn, [read(atom) for atom in eqn.invars]), strict=True))
    return [read(atom) for atom in jaxpr.outvars]


def evaluate_weighted(trace: ClosedJaxpr, leaves: Sequence[ArrayLike]) -> ArrayLike:
    """A cost, with the entries of each `custom_vjp` result weighted unevenly, and so their cotangents too."""
    typed = [jnp.asarray(leaf, _type_of(var)) for leaf, var in zip(leaves, trace.jaxpr.invars, strict=True)]
    return _evaluate(trace, typed, _apply_weighted)[0]


def _apply_weighted(eqn: JaxprEqn, operands: list[ArrayLike]) -> Sequence[ArrayLike]:
    if eqn.primitive.name in _PLAIN_CALLS:
        return _evaluate(eqn.params.get("call_jaxpr") or eqn.params["jaxpr"], operands, _apply_weighted)
    results = _bind(eqn, operands, eqn.primitive.get_bind_params(eqn.params))
    return list(map(_weighted, results)) if eqn.primitive.name == "custom_vjp_call" else results


def _weighted(array: jax.Array) -> jax.Array:
    if not is_float(array.dtype):
        return array
    # Below 1, so that a probability stays one.
    return array * np.linspace(1, 0.5, array.size).reshape(array.shape).astype(array.dtype)


def evaluate_wide(traced: Jaxpr | ClosedJaxpr, *arguments: ArrayLike) -> list[ArrayLike]:
    """With every float in float64, so that a cost which rounds can still be differenced."""
    return list(map(_wide, _evaluate(traced, arguments, _apply_wide)))


def _apply_wide(eqn: JaxprEqn, operands: list[ArrayLike]) -> Sequence[ArrayLike]:
    params, operands = eqn.params, list(map(_wide, operands))
    if eqn.primitive.name in _CALLS:
        return evaluate_wide(params.get("call_jaxpr") or params["jaxpr"], *operands)
    if eqn.primitive.name in _AS_TRACED:
        operands = [jnp.asarray(x, _type_of(atom)) for x, atom in zip(operands, eqn.invars, strict=True)]
    else:
        params = {name: _wide_setting(value) for name, value in params.items()}
    return _bind(eqn, operands, params)


def _bind(eqn: JaxprEqn, operands: list[ArrayLike], params: Mapping[str, object]) -> list[jax.Array]:
    results = eqn.primitive.bind(*operands, **params)
    return results if eqn.primitive.multiple_results else [results]


def _type_of(atom: Var | Literal) -> np.dtype | None:
    return getattr(atom.aval, "dtype", None)


def _is_narrow(dtype: np.dtype | None) -> bool:
    return dtype is not None and rounding_unit(dtype) > DOUBLE


def _wide(value: ArrayLike) -> ArrayLike:
    return jnp.asarray(value, np.float64) if _is_narrow(getattr(value, "dtype", None)) else value


def _wide_setting(value: object) -> object:
    if isinstance(value, np.dtype) and _is_narrow(value):
        return np.dtype(np.float64)
    if isinstance(value, ClosedJaxpr):  # the body of a loop or a branch
        shapes = [a.update(dtype=np.dtype(np.float64)) if _is_narrow(a.dtype) else a for a in value.in_avals]
        return jax.make_jaxpr(lambda *arguments: evaluate_wide(value, *arguments))(*shapes)
    return tuple(map(_wide_setting, value)) if type(value) is tuple else value
