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
        (X - [0, 4e9], {"l2": [1e-3, 10], "scale": "none"}),
        (X - [0, 4e9], {"l2": [1e-3, 10], "scale": "none", "intercept": False}),
        (GENERATOR.normal(size=(ROWS, 250)), {"l2": [0.5, 10]}),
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


def test_many_penalties_equal_each_one_alone():
    wide = GENERATOR.standard_t(5, size=(1500, 40)) + GENERATOR.normal(size=(1500, 1))
    y, l2 = wide[:, :9].sum(axis=1) + GENERATOR.normal(size=1500), np.geomspace(1e-5, 100, 60)
    for folds in ("loo", 3):
        alone = [jaxreg.fit(wide, y, l2=strength, folds=folds).cv_mse for strength in l2[::7]]
        np.testing.assert_allclose(jaxreg.sweep(wide, y, l2=l2, folds=folds).cv_mse[::7], alone, rtol=1e-10)


@pytest.mark.parametrize("shape", [(600, 450), (900, 250), (100, 450)])
@pytest.mark.parametrize("l2", [[0.1], [0, 1e-13, 1e-5, 1], np.geomspace(1e-9, 1, 10)], ids=len)
def test_every_route_to_a_wide_ridge_is_accurate(shape, l2):
    generator = np.random.default_rng(0)
    wide, y = (
        generator.normal(size=shape) + 3 * generator.normal(size=(shape[0], 1)),
        generator.normal(size=shape[0]),
    )
    U, sizes, Vt = np.linalg.svd((wide - wide.mean(axis=0)) / wide.std(axis=0), full_matrices=False)
    U, sizes, Vt = U[:, : len(y) - 1], sizes[: len(y) - 1], Vt[: len(y) - 1]
    expected = sizes / (sizes**2 + len(y) * np.c_[l2]) * (y @ U) @ Vt
    runs = jaxreg.sweep(wide, y, l2=l2, solver="direct", folds=0)
    np.testing.assert_allclose(runs.scaled_coef, expected, atol=1e-10 * abs(expected).max())
