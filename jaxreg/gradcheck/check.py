"""`check_gradient`: gather the evidence, and write the report."""

from collections.abc import Callable, Iterator

import numpy as np

from jaxreg.gradcheck.calls import UserFunction, describe_failures
from jaxreg.gradcheck.cost import Cost
from jaxreg.gradcheck.derivatives import Autodiff, Claim, HandWritten
from jaxreg.gradcheck.differences import scheme_for
from jaxreg.gradcheck.evidence import Evidence
from jaxreg.gradcheck.interpreters import evaluate_weighted
from jaxreg.gradcheck.layout import Argnums, Layout
from jaxreg.gradcheck.matching import NotParameters, ShapeMismatch
from jaxreg.gradcheck.probes import LARGE, MOST_SINGLES, survey
from jaxreg.gradcheck.report import GradientReport, Mismatch, Slip
from jaxreg.gradcheck.setting import Setting
from jaxreg.gradcheck.slips import name_slip
from jaxreg.runtime.errors import listing

_RULE_HINT = "jax.grad of f is itself wrong: look at its custom_vjp, custom_jvp or stop_gradient"
_SAMPLED_A_LEAF = 4


def check_gradient(
    f: Callable[..., object],
    grad: Callable[..., object] | None,
    params: object,
    *args: object,
    argnums: Argnums = 0,
    has_aux: bool = False,
    names: object = None,
    seed: int = 0,
) -> GradientReport:
    """Check `grad(params, *args)` against `jax.grad` and finite differences of `f(params, *args)`.

    Every coordinate is judged on its own scale, at the given point and at probe points around it, in float64
    if the functions will run so.

    Args:
        f: The cost, in JAX, NumPy or plain Python. Returns one number.
        grad: Its gradient, laid out like the parameters. None checks `jax.grad(f)` itself.
        params: The functions' first argument, which holds the parameters unless `argnums` says otherwise.
        args: Their other arguments.
        argnums: Which arguments are the parameters, as in `jax.grad`. Each is any pytree.
        has_aux: Whether `f` returns `(cost, aux)`. `grad` may then return `(gradient, aux)`.
        names: What to call the coordinates: a pytree like the parameters, or a flat list.
        seed: Chooses the probe points.
    """
    args = (params, *args)
    setting = Setting(seed, args, f=f) if grad is None else Setting(seed, args, f=f, grad=grad)
    with setting.scope():
        layout = Layout(f, args, argnums, names)
        while True:
            try:
                return _check(setting, setting.cost("f", layout, has_aux), has_aux, grad is not None)
            except NotParameters as omitted:
                layout = layout.without(omitted.leaves)


def _gather(setting: Setting, cost: Cost, claim: Claim, autodiff: Autodiff) -> Evidence | None:
    """The evidence, gathered again if a narrow type may be to blame for it. None if f has no domain."""
    if (places := survey(cost, setting.rng, claim)) is None:
        return None
    rounding = setting.stored_rounding
    evidence = Evidence(cost, claim, autodiff, places, rounding, setting.rng)
    if not evidence.is_clear:
        if cost.find_hidden_rounding(places.points[1:]):
            return _gather(setting, cost, claim, autodiff)
        if cost.rounding > cost.inner_rounding:  # f was widened, which also widens its domain
            inside = np.isfinite(cost.as_written(places.points)[0])
            if not inside.any():
                return None
            if not inside.all():
                return Evidence(cost, claim, autodiff, places.only(inside), rounding, setting.rng)
    return evidence


def _uneven_fault(setting: Setting, cost: Cost) -> str | None:
    """Under a sum or a mean, a rule sees only equal cotangents. So check f again with uneven ones."""
    if cost.trace is None or cost.program is None or not cost.program.has_array_cotangents:
        return None
    trace, layout = cost.trace, cost.layout

    def f(leaves: list[np.ndarray]) -> object:
        return evaluate_weighted(trace, leaves)

    leaves = tuple(cost.f.moving_leaves(layout.start))
    weighted = Cost(UserFunction("f", f, Layout(f, (leaves,), 0), host_x64=True), has_aux=False)
    autodiff = Autodiff(weighted, required=False)
    if (evidence := _gather(setting, weighted, autodiff, autodiff)) is None or autodiff.why_not:
        return None
    if not (wrong := evidence.wrong_leaves):
        return None
    where = listing([layout.leaf_names[leaf] for leaf in sorted(wrong)])
    return f"it fails for {where} when the entries of its cotangent differ (does it average or reorder them?)"


def _check(setting: Setting, cost: Cost, has_aux: bool, is_by_hand: bool) -> GradientReport:
    layout, autodiff = cost.layout, Autodiff(cost, required=not is_by_hand)
    by_hand = HandWritten(setting.function("grad", layout), has_aux) if is_by_hand else None
    try:
        evidence = _gather(setting, cost, by_hand or autodiff, autodiff)
    except ShapeMismatch as mismatch:
        return GradientReport(layout.size, shape_error=str(mismatch))
    if evidence is None:
        return GradientReport(layout.size, mutations=tuple(cost.f.changes()))
    places = evidence.survey
    if cost.drop_unfaithful_trace(places.points, places.values):
        return _check(setting, cost, has_aux, is_by_hand)
    errors = evidence.relative_errors()
    mismatches = list(_mismatches(evidence, errors, setting, layout, not by_hand))
    rule_error = evidence.rule_fault
    if not (rule_error or evidence.wrong_leaves or autodiff.why_not):
        rule_error = _uneven_fault(setting, cost)
    functions = [cost.f, by_hand.function] if by_hand else [cost.f]
    notes = [
        *_order_notes(layout, by_hand, mismatches),
        *layout.notes(),
        *_coverage_notes(evidence, autodiff),
        *(note for function in functions for note in function.notes()),
        *evidence.tolerance.notes(),
        *scheme_for(cost).notes,
    ]
    return GradientReport(
        coordinates=layout.size,
        points=len(places.points),
        witnesses=("jax.grad", "finite differences") if evidence.uses_autodiff else ("finite differences",),
        max_relative_error=float(np.fmax.reduce(errors, axis=None, initial=evidence.group_error)),
        mismatches=tuple(mismatches),
        wrong_coordinates=int(np.count_nonzero(evidence.wrong)),
        wrong_leaves=tuple(layout.leaf_names[leaf] for leaf in sorted(evidence.wrong_leaves)),
        unverified=tuple(_names(layout, evidence.unverified)),
        exception=describe_failures(
            "grad" if by_hand else "jax.grad", evidence.failures, len(places.points), "f"
        ),
        mutations=tuple(change for function in functions for change in function.changes()),
        constant=evidence.is_flat,
        rule_error=rule_error,
        notes=tuple(notes),
    )


def _names(layout: Layout, chosen: np.ndarray) -> Iterator[str]:
    """The chosen coordinates, or the name of their leaf where it has very many."""
    for leaf in np.unique(layout.leaf_of[chosen]).tolist() if chosen.any() else ():
        first, end = layout.offsets[leaf : leaf + 2]
        members = (first + np.flatnonzero(chosen[first:end])).tolist()
        yield from map(layout.name, members) if len(members) <= MOST_SINGLES else [layout.leaf_names[leaf]]


def _reported(evidence: Evidence, layout: Layout) -> list[int]:
    """The wrong coordinates. Of a large model, a few from each leaf, those that were differenced first."""
    wrong = np.flatnonzero(evidence.wrong)
    if layout.size <= LARGE:
        return wrong.tolist()
    leaves = np.split(wrong, np.searchsorted(wrong, layout.offsets[1:-1]))
    undifferenced = np.isnan(evidence.numeric).all(axis=0)
    orders = (members[np.argsort(undifferenced[members], kind="stable")] for members in leaves)
    return [int(j) for members in orders for j in members[:_SAMPLED_A_LEAF]]


def _mismatches(
    evidence: Evidence, errors: np.ndarray, setting: Setting, layout: Layout, claim_is_autodiff: bool
) -> Iterator[Mismatch]:
    if not evidence.wrong.any():
        return
    places, row_counts = evidence.survey, setting.row_counts(layout)
    claimed, expected, faulty = evidence.claimed, evidence.expected, evidence.faulty
    for j in _reported(evidence, layout):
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
        shows_numeric = (
            evidence.sharp[at, j] or evidence.against_numeric[at, j] or evidence.autodiff_refuted[at, j]
        )
        yield Mismatch(
            name=layout.name(j),
            index=j,
            at_given_point=bool(at == 0 and places.includes_given),
            parameter=float(places.points[at, j]),
            claimed=float(claimed[at, j]),
            expected=float(expected[at, j]),
            autodiff=None if np.isnan(autodiff) else autodiff,
            finite_difference=numeric if shows_numeric else None,
            relative_error=float(errors[at, j]),
            slip=slip,
            hint=hint,
        )


def _order_notes(layout: Layout, by_hand: HandWritten | None, mismatches: list[Mismatch]) -> Iterator[str]:
    was_reversed = by_hand is not None and by_hand.reader.reversed
    looks_reversed = len(mismatches) > 1 and all(m.slip == Slip.SWAPPED for m in mismatches)
    if was_reversed or (looks_reversed and len(layout.argnums) > 1):
        backwards = layout.argnums[::-1]
        order = f"grad's results look swapped: it returns ({', '.join(map(layout.root, backwards))})"
        if was_reversed:
            yield f"{order}, as their shapes show, and was checked in that order"
        else:
            yield f"{order}. If that order is meant, pass argnums={backwards}"


def _coverage_notes(evidence: Evidence, autodiff: Autodiff) -> Iterator[str]:
    if autodiff.why_not:
        yield f"{autodiff.why_not}, so finite differences were the only witness"
    yield from evidence.survey.notes()
    if unexamined := np.count_nonzero(evidence.in_failed_group & np.isnan(evidence.numeric).all(axis=0)):
        yield f"{unexamined:,} more coordinates are in groups that failed, but were not examined"
