"""Evaluating a trace with every float in float64, so that a cost which rounds can still be differenced."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, Literal, Var
from jax.typing import ArrayLike

from jaxreg.gradcheck.precision import DOUBLE, rounding_unit

_CALLS = {"jit", "closed_call", "checkpoint", "remat2", "custom_jvp_call", "custom_vjp_call"}
# Their results depend on the very types that they were traced with.
_AS_TRACED = {"bitcast_convert_type", "nextafter", "pure_callback", "io_callback", "ffi_call"}


def evaluate_wide(traced: Jaxpr | ClosedJaxpr, *arguments: ArrayLike) -> list[ArrayLike]:
    jaxpr, constants = getattr(traced, "jaxpr", traced), getattr(traced, "consts", ())
    variables = [*jaxpr.constvars, *jaxpr.invars]
    known: dict[Var, ArrayLike] = dict(zip(variables, map(_wide, [*constants, *arguments]), strict=True))

    def read(atom: Var | Literal) -> ArrayLike:
        return _wide(jnp.asarray(atom.val, _type_of(atom))) if isinstance(atom, Literal) else known[atom]

    for eqn in jaxpr.eqns:
        results = _apply(eqn, [read(atom) for atom in eqn.invars])
        known.update(zip(eqn.outvars, map(_wide, results), strict=True))
    return [read(atom) for atom in jaxpr.outvars]


def _apply(eqn: JaxprEqn, operands: list[ArrayLike]) -> Sequence[ArrayLike]:
    params = eqn.params
    if eqn.primitive.name in _CALLS:
        return evaluate_wide(params.get("call_jaxpr") or params["jaxpr"], *operands)
    if eqn.primitive.name in _AS_TRACED:
        operands = [jnp.asarray(x, _type_of(atom)) for x, atom in zip(operands, eqn.invars, strict=True)]
    else:
        params = {name: _wide_setting(value) for name, value in params.items()}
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
