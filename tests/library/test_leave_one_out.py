"""The closed form for leave-one-out against one refit a row, which a label for each row forces."""

import numpy as np
import pytest

import jaxreg
from jaxreg.selection import planning

ROWS = 60
GENERATOR = np.random.default_rng(3)
X = GENERATOR.normal(size=(ROWS, 2)) * [1, 1e3] + [0, 4e9]
Y = 1e6 + X[:, 0] ** 2 + GENERATOR.normal(size=ROWS)
WEIGHTS = GENERATOR.uniform(0, 3, ROWS) * (np.arange(ROWS) != 7)


@pytest.fixture
def refits(monkeypatch):
    calls, original = [], planning.HeldOutErrors.add_refits
    monkeypatch.setattr(planning.HeldOutErrors, "add_refits", lambda *a: calls.append(1) or original(*a))
    return calls


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["equal", "weighted"])
@pytest.mark.parametrize(
    ("data", "options"),
    [
        (X, {"degree": [3, 1, 2]}),
        (X, {"l2": [0, 1e-3, 0.3, 100]}),
        (X, {"degree": [1, 2], "scale": "max"}),
        (X[:, :1], {"degree": [1, 3], "l2": [0.1, 0], "basis": "power"}),
        (X[:, :1], {"degree": [1, 2, 3], "intercept": False}),
    ],
)
def test_the_closed_form_equals_refitting(refits, data, options, weights):
    quick = jaxreg.sweep(data, Y, folds="loo", weights=weights, **options)
    assert not refits
    slow = jaxreg.sweep(data, Y, folds=np.arange(ROWS), weights=weights, **options)
    assert refits
    np.testing.assert_allclose(quick.cv_mse, slow.cv_mse, rtol=1e-9)
    np.testing.assert_allclose(quick.cv_stderr, slow.cv_stderr, rtol=1e-8)


@pytest.mark.parametrize("l2", [0, 0.1])
def test_a_row_that_alone_determines_a_weight_is_refitted(refits, l2):
    lonely = np.column_stack([X, np.arange(ROWS) == 5])
    quick = jaxreg.sweep(lonely, Y, folds="loo", l2=l2, solver="direct")
    assert refits
    assert quick.cv_mse == pytest.approx(
        jaxreg.sweep(lonely, Y, folds=np.arange(ROWS), l2=l2, solver="direct").cv_mse
    )


def test_leave_one_out_of_many_rows_needs_no_summary_for_each():
    many = GENERATOR.normal(size=(100_000, 30))
    noise = GENERATOR.normal(size=len(many))
    assert jaxreg.fit(many, many[:, 0] + noise, folds="loo").cv_mse == pytest.approx(noise.var(), rel=1e-3)
