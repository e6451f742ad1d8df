"""The entry point: validate, gather the evidence, write the report."""

from collections.abc import Callable, Collection, Iterator

import jax
import numpy as np

from jaxreg.gradcheck.evidence import RELATIVE_TOLERANCE, Evidence
from jaxreg.gradcheck.functions import Claim, Cost, UserFunction
from jaxreg.gradcheck.layout import Layout, ShapeMismatch, lists_to_arrays
from jaxreg.gradcheck.precision import float64_scope, rounding_unit
from jaxreg.gradcheck.probes import Survey, survey
from jaxreg.gradcheck.report import GradientReport, Mismatch, Slip
from jaxreg.gradcheck.slips import name_slip
from jaxreg.runtime.errors import InputError

_RULE_HINT = "jax.grad of f is itself wrong: look at its custom_vjp, custom_jvp or stop_gradient"


def check_gradient(
    f: Callable[..., object],
    grad: Callable[..., object] | None,
    params: object,
    *args: object,
    names: object = None,
    seed: int = 0,
) -> GradientReport:
    """Check `grad(params, *args)` against `jax.grad` and finite differences of `f(params, *args)`.

    Every coordinate is judged on its own scale, in float64, at `params` and at probe points around it.

    Args:
        f: The cost, in JAX, NumPy or plain Python. Returns one number.
        grad: Its gradient, laid out like `params`. None checks `jax.grad(f)` itself.
        params: Any pytree of up to 10,000 real numbers.
        args: Passed on to both functions.
        names: What to call the coordinates: a pytree like `params`, or a flat list.
        seed: Chooses the probe points.
    """
    if not callable(f):
        raise InputError(f"f must be a function of (params, *args), not {type(f).__name__}")
    if grad is not None and not callable(grad):
        raise InputError(f"grad must be a function of (params, *args) or None, not {type(grad).__name__}")
    if not isinstance(seed, int | np.integer) or seed < 0:
        raise InputError(f"seed must be a whole number from 0 up, not {type(seed).__name__} {seed!s:.20}")
    layout, rng = Layout(params, names), np.random.default_rng(seed)
    args = tuple(map(lists_to_arrays, args))
    # Arrays among the arguments are copied; any other argument may hold arrays of its own.
    leaves = jax.tree.leaves(args)
    with float64_scope(f, grad, *(leaf for leaf in leaves if not hasattr(leaf, "shape"))) as captured:
        cost = Cost(UserFunction("f", f, layout, args), needs_autodiff=grad is None)
        claim = Claim(None if grad is None else UserFunction("grad", grad, layout, args), cost)
        if (places := survey(cost, layout.start, rng)) is None:
            return GradientReport(layout.size)
        use_autodiff = grad is not None and not cost.why_no_autodiff
        rounding = max([cost.inner_rounding, *map(rounding_unit, captured)])
        try:
            evidence = Evidence(cost, claim, places, use_autodiff, rounding, rng)
        except ShapeMismatch as mismatch:
            return GradientReport(layout.size, shape_error=str(mismatch))

        row_counts = {array.shape[0] for array in [*leaves, *captured] if getattr(array, "shape", ())}
        errors = evidence.relative_errors()
        settled = (evidence.verified | evidence.faulty).any(axis=0)
        return GradientReport(
            coordinates=layout.size,
            points=len(places.points),
            witnesses=("jax.grad", "finite differences") if use_autodiff else ("finite differences",),
            max_relative_error=float(np.fmax.reduce(errors, axis=None, initial=evidence.group_error)),
            mismatches=tuple(_mismatches(evidence, errors, places, layout, row_counts, grad is None)),
            unverified=tuple(layout.name(int(j)) for j in np.flatnonzero(~settled)),
            notes=tuple(_notes(evidence, places, cost)),
        )


def _mismatches(
    evidence: Evidence,
    errors: np.ndarray,
    places: Survey,
    layout: Layout,
    row_counts: Collection[int],
    claim_is_autodiff: bool,
) -> Iterator[Mismatch]:
    claimed, expected, faulty = evidence.claimed, evidence.expected, evidence.faulty
    for j in map(int, np.flatnonzero(faulty.any(axis=0))):
        wrong = np.flatnonzero(faulty[:, j])
        at = wrong[0]
        if evidence.autodiff_refuted[wrong, j].any() and not evidence.against_numeric[:, j].any():
            slip, hint = Slip.DERIVATIVE_RULE, f"the gradient matches finite differences, but {_RULE_HINT}"
        else:
            # The given point may sit on a kink, which would spoil a pattern that the probes show.
            rows = wrong[1:] if at == 0 and wrong.size > 2 else wrong
            slip, hint = name_slip(j, rows, evidence, layout, row_counts)
            if slip != Slip.NOT_FINITE and (claim_is_autodiff or evidence.autodiff_refuted[at, j]):
                hint += f"; {_RULE_HINT}"
        autodiff, numeric = (float(table[at, j]) for table in (evidence.autodiff, evidence.numeric))
        yield Mismatch(
            name=layout.name(j),
            index=j,
            at_given_point=bool(at == 0 and places.includes_given),
            parameter=float(places.points[at, j]),
            claimed=float(claimed[at, j]),
            expected=float(expected[at, j]),
            autodiff=None if np.isnan(autodiff) else autodiff,
            finite_difference=None if np.isnan(numeric) else numeric,
            relative_error=float(errors[at, j]),
            slip=slip,
            hint=hint,
        )


def _notes(evidence: Evidence, places: Survey, cost: Cost) -> Iterator[str]:
    if cost.why_no_autodiff:
        yield f"{cost.why_no_autodiff}, so finite differences were the only witness"
    if not places.includes_given:
        yield "the given point is outside f's domain, so only other points were checked"
    if evidence.tolerance > RELATIVE_TOLERANCE:
        yield f"the functions use a precision below float64, so the tolerance is {evidence.tolerance:.1e}"
    if evidence.unexamined:
        yield f"{evidence.unexamined} more coordinates are in groups that failed, but were not examined"
