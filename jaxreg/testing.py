"""Assertions for users' own test suites."""

from collections.abc import Callable

from jaxreg.gradcheck import CostReport, GradientReport, check_cost, check_gradient
from jaxreg.gradcheck.layout import Argnums


def assert_gradient(
    f: Callable[..., object],
    grad: Callable[..., object] | None,
    params: object,
    *args: object,
    argnums: Argnums = 0,
    has_aux: bool = False,
    names: object = None,
    seed: int = 0,
) -> GradientReport:
    """Run `check_gradient` and raise AssertionError, with the report as its message, unless it is ok."""
    __tracebackhide__ = True  # pytest then points at the caller's line
    return _passed(
        check_gradient(f, grad, params, *args, argnums=argnums, has_aux=has_aux, names=names, seed=seed)
    )


def assert_cost(
    f: Callable[..., object],
    reference: Callable[..., object],
    *args: object,
    argnums: Argnums = 0,
    has_aux: bool = False,
    seed: int = 0,
) -> CostReport:
    """Run `check_cost` and raise AssertionError, with the report as its message, unless it is ok."""
    __tracebackhide__ = True
    return _passed(check_cost(f, reference, *args, argnums=argnums, has_aux=has_aux, seed=seed))


def _passed[Outcome: (GradientReport, CostReport)](report: Outcome) -> Outcome:
    __tracebackhide__ = True
    if not report.ok:
        raise AssertionError(str(report))
    return report
