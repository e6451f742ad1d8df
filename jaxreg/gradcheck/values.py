"""`check_cost`: two costs' values, compared at the given point and at probes around it."""

from collections.abc import Callable

import numpy as np

from jaxreg.gradcheck.calls import describe_failures
from jaxreg.gradcheck.cost import Cost
from jaxreg.gradcheck.derivatives import Autodiff
from jaxreg.gradcheck.layout import Argnums, Layout
from jaxreg.gradcheck.precision import Tolerance
from jaxreg.gradcheck.probes import FEWEST_POINTS, Survey, survey
from jaxreg.gradcheck.report import CostMismatch, CostReport, Slip
from jaxreg.gradcheck.setting import Setting
from jaxreg.gradcheck.slips import name_cost_slip


def check_cost(
    f: Callable[..., object],
    reference: Callable[..., object],
    *args: object,
    argnums: Argnums = 0,
    has_aux: bool = False,
    seed: int = 0,
) -> CostReport:
    """Check that `f(*args)` equals `reference(*args)`, at the given parameters and at probes around them.

    Args:
        f: The cost under test, in JAX, NumPy or plain Python. Returns one number.
        reference: A cost that is known to be right.
        args: Passed on to both.
        argnums: Which arguments are the parameters, as in `jax.grad`. Each is any pytree.
        has_aux: Whether `f` returns `(cost, aux)`. `reference` then may too.
        seed: Chooses the probe points.
    """
    setting = Setting(seed, args, f=f, reference=reference)
    with setting.scope():
        return _check(setting, Layout(f, args, argnums), has_aux)


def _check(setting: Setting, layout: Layout, has_aux: bool) -> CostReport:
    right = setting.cost("reference", layout, has_aux)
    ours = Cost(setting.function("f", right.layout), has_aux)
    if (places := survey(right, setting.rng, Autodiff(right, required=False))) is None:
        return CostReport(mutations=(*ours.f.changes(), *right.f.changes()))
    report = _compare(setting, ours, right, places)
    if report.mismatches and sum(cost.find_hidden_rounding(places.points[1:]) for cost in (ours, right)):
        return _compare(setting, ours, right, places)
    return report


def _compare(setting: Setting, ours: Cost, right: Cost, places: Survey) -> CostReport:
    layout, (expected, _) = right.layout, right.as_written(places.points)
    tolerance = Tolerance(max(setting.stored_rounding, ours.rounding, right.rounding))
    floor, inside = tolerance.floor(expected), np.isfinite(expected)
    places, expected = places.only(inside), expected[inside]  # a narrow type has a smaller domain
    claimed, failures = ours.as_written(places.points)
    wrong = tolerance.differ(claimed, expected, floor) | ~np.isfinite(claimed)
    wrong[list(failures)] = False
    errors = tolerance.relative_errors(claimed, expected, floor, wrong)

    slip, hint, count = Slip.OTHER, None, len(expected)
    if wrong.any():
        tables = claimed[wrong], expected[wrong], places.points[wrong]
        slip, hint = name_cost_slip(*tables, layout, setting.row_counts(layout), tolerance.relative)
    rows = zip(claimed.tolist(), expected.tolist(), errors.tolist(), strict=True)
    return CostReport(
        points=count,
        max_relative_error=float(np.fmax.reduce(errors, initial=np.nan)),
        mismatches=tuple(
            CostMismatch(places.includes_given and at == 0, *row) for at, row in enumerate(rows) if wrong[at]
        ),
        likely_slip=slip,
        hint=hint,
        exception=describe_failures("f", failures, count, "the reference"),
        mutations=(*ours.f.changes(), *right.f.changes()),
        constant=count >= FEWEST_POINTS and bool(np.ptp(claimed) == 0),
        notes=(*layout.notes(), *places.notes(), *ours.f.notes(), *right.f.notes(), *tolerance.notes()),
    )
