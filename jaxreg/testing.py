"""Assertions for users' own test suites."""

from collections.abc import Callable

from jaxreg.gradcheck import GradientReport, check_gradient


def assert_gradient(
    f: Callable[..., object],
    grad: Callable[..., object] | None,
    params: object,
    *args: object,
    names: object = None,
    seed: int = 0,
) -> GradientReport:
    """Run `check_gradient` and raise AssertionError, with the report as its message, unless it is ok."""
    __tracebackhide__ = True  # pytest then points at the caller's line
    report = check_gradient(f, grad, params, *args, names=names, seed=seed)
    if not report.ok:
        raise AssertionError(str(report))
    return report
