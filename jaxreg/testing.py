"""Assertions for users' own test suites."""

import functools
from collections.abc import Callable

from jaxreg.gradcheck import check_cost, check_gradient
from jaxreg.gradcheck.report import Report

__all__ = ["assert_cost", "assert_gradient"]


def _asserting[**Arguments, Outcome: Report](
    check: Callable[Arguments, Outcome],
) -> Callable[Arguments, Outcome]:
    @functools.wraps(check, assigned=())  # for its signature
    def assertion(*args: Arguments.args, **options: Arguments.kwargs) -> Outcome:
        __tracebackhide__ = True  # pytest then points at the caller's line
        report = check(*args, **options)
        if not report.ok:
            raise AssertionError(str(report))
        return report

    assertion.__name__ = assertion.__qualname__ = check.__name__.replace("check", "assert")
    assertion.__doc__ = f"Run `{check.__name__}`, and raise AssertionError with its report unless that is ok."
    return assertion


assert_gradient = _asserting(check_gradient)
assert_cost = _asserting(check_cost)
