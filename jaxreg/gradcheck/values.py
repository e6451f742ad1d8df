"""`check_cost`: two costs' values, compared at the given point and at probes around it."""

from collections.abc import Callable

import numpy as np

from jaxreg.gradcheck.cost import Cost
from jaxreg.gradcheck.derivatives import Autodiff, Failures, describe_failures
from jaxreg.gradcheck.layout import Argnums, Layout
from jaxreg.gradcheck.precision import Tolerance
from jaxreg.gradcheck.probes import FEWEST_POINTS, survey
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
    setting = Setting(seed, f=f, reference=reference)
    with setting.scope():
        right = setting.cost("reference", Layout(f, args, argnums), has_aux)
        layout = right.layout
        ours = Cost(setting.function("f", layout), has_aux)
        if (places := survey(right, setting.rng, Autodiff(right, required=False))) is None:
            return CostReport(mutations=(*ours.f.changes(), *right.f.changes()))
        expected, _ = _values(right, places.points)
        inside = np.isfinite(expected)  # in its own precision, the reference may have a smaller domain
        points, expected = places.points[inside], expected[inside]
        includes_given = bool(places.includes_given and inside[0])
        claimed, failures = _values(ours, points)

        def judge() -> tuple[Tolerance, np.ndarray, np.ndarray]:
            tolerance = Tolerance(max(setting.stored_rounding(layout), ours.rounding, right.rounding))
            floor = tolerance.floor(expected) if len(points) else np.zeros(())
            wrong = tolerance.differ(claimed, expected, floor) | ~np.isfinite(claimed)
            wrong[list(failures)] = False
            return tolerance, floor, wrong

        tolerance, floor, wrong = judge()
        if wrong.any() and any([cost.find_hidden_rounding(points[1:]) for cost in (ours, right)]):  # noqa: C419
            tolerance, floor, wrong = judge()
        sizes = np.maximum(abs(claimed), abs(expected))
        sizes = np.where(wrong, sizes, np.maximum(sizes, floor / tolerance.relative))
        errors = abs(claimed - expected) / np.where(sizes > 0, sizes, 1)

        slip, hint = Slip.OTHER, None
        if wrong.any():
            rows = setting.row_counts(layout)
            slip, hint = name_cost_slip(
                claimed[wrong], expected[wrong], points[wrong], layout, rows, tolerance.relative
            )
        outside = ["the given point is outside the reference's domain, so only other points were checked"]
        return CostReport(
            points=len(points),
            max_relative_error=float(np.fmax.reduce(errors, initial=np.nan)),
            mismatches=tuple(
                CostMismatch(
                    includes_given and at == 0, float(claimed[at]), float(expected[at]), float(errors[at])
                )
                for at in np.flatnonzero(wrong).tolist()
            ),
            likely_slip=slip,
            hint=hint,
            exception=describe_failures("f", failures, len(points), "the reference"),
            mutations=(*ours.f.changes(), *right.f.changes()),
            constant=len(points) >= FEWEST_POINTS and bool(np.ptp(claimed) == 0),
            notes=(
                *layout.notes(),
                *([] if includes_given else outside),
                *ours.f.notes(),
                *right.f.notes(),
                *tolerance.notes(),
            ),
        )


def _values(cost: Cost, points: np.ndarray) -> tuple[np.ndarray, Failures]:
    values, failures = np.full(len(points), np.nan), {}
    for at, point in enumerate(points):
        try:
            values[at] = cost.as_written(point)
        except Exception as error:
            failures[at] = error
    return values, failures
