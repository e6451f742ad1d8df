import numpy as np
import pytest

from benchmarks.gradient_corpus import BUGS, CORRECT, cases, check_grads_accepts
from benchmarks.gradient_programs import PROGRAMS
from jaxreg.gradcheck import Slip, check_gradient

SLIPS = {
    "sign": (Slip.SIGN, "sign is flipped"),
    "factor 2": (Slip.FACTOR, "2 too large"),
    "factor 1/2": (Slip.FACTOR, "2 too small"),
    "missing 1/m": (Slip.FACTOR, "m = 40 too large"),
    "1/m twice": (Slip.FACTOR, "m = 40 too small"),
    "m - 1": (Slip.FACTOR, "m/(m − 1)"),
    "one weight off by 0.01%": (Slip.FACTOR, "1.0001"),
    "intercept zeroed": (Slip.MISSING_TERM, "params[1]:"),
    "ridge term missing": (Slip.MISSING_TERM, "L2"),
    "intercept penalised": (Slip.MISSING_TERM, "add -0.3 × the parameter"),
    "two weights swapped": (Slip.SWAPPED, "the derivative for params[0][1]"),
    "returns (db, dw)": (Slip.SHAPE, "reverse order"),
    "column vector": (Slip.SHAPE, "(4, 1)"),
    "NaN": (Slip.NOT_FINITE, "params[0][3]"),
    "wrong custom_vjp": (Slip.FACTOR, "custom_vjp"),
    "updates w in place": (Slip.MUTATION, "grad changes its argument p[0]"),
    "the cost centres X in place": (Slip.MUTATION, "f changes its argument X"),
    "raises for a negative weight": (Slip.EXCEPTION, "OverflowError: not here"),
    "unfilled template": (Slip.CONSTANT, "does not depend on its parameters"),
    "custom_vjp ignores the cotangent": (Slip.DERIVATIVE_RULE, "not linear in its cotangent"),
    "custom_vjp drops the cotangent's sign": (Slip.DERIVATIVE_RULE, "not linear in its cotangent"),
    "custom_jvp adds a constant": (Slip.DERIVATIVE_RULE, "forward mode"),
    "bfloat16, intercept zeroed": (Slip.MISSING_TERM, "bfloat16"),
}


def test_the_corpus_is_broad():
    assert len(BUGS) >= 30
    assert len(CORRECT) >= 30
    assert SLIPS.keys() <= BUGS.keys()


@pytest.mark.parametrize("case", list(cases(every_setting=False)), ids=lambda case: case.name)
def test_verdict_and_slip(case):
    report = check_gradient(case.f, case.grad, case.params, *case.args)
    assert report.ok == case.correct, report
    assert (report.slip is None) == (case.correct or "too few points" in str(report))
    if expected := SLIPS.get(case.name.rpartition(" (")[0]):
        assert report.slip == expected[0]
        assert expected[1] in str(report)


def test_the_baseline_is_wired_to_tell_right_from_wrong():
    by_name = {case.name: case for case in cases()}
    assert check_grads_accepts(by_name["squared (unit, random)"])
    assert not check_grads_accepts(by_name["sign (unit, random)"])


@pytest.mark.parametrize(
    ("program", "bug"),
    [(program, bug) for program, bugs in PROGRAMS.items() for bug in ("", *bugs)],
    ids=lambda value: getattr(value, "__name__", value or "right"),
)
def test_whole_programs(program, bug):
    call = program(np.random.default_rng(0), bug)
    report = check_gradient(call.f, call.grad, *call.args, argnums=call.argnums, has_aux=call.has_aux)
    assert report.ok == (not bug), report
    assert (report.slip is None) == (not bug), report
