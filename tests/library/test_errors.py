"""Bad input gets one line that names the cause."""

import numpy as np
import optax
import pytest
from scipy import sparse

import jaxreg
from tests.library.oracles import problem

X, y = problem()


def assert_refused(cause, function, *args, **options):
    with pytest.raises(jaxreg.InputError, match=cause) as error:
        function(*args, **options)
    assert "\n" not in str(error.value)
    assert len(str(error.value)) < 250


@pytest.mark.parametrize("function", [jaxreg.fit, jaxreg.sweep, jaxreg.diagnose])
@pytest.mark.parametrize(
    ("X", "y", "cause"),
    [
        ([], [], "empty"),
        (X[:, :0], y, "empty"),
        (X, y[1:], "40 rows.*39"),
        (X, None, "y is missing"),
        (None, y, "X"),
        (3.0, 4.0, "shape"),
        (X[None], y, "shape"),
        (X, X, "one number a row"),
        ([[1, 2], [3]], [1, 2], "equal length"),
        ([["a"], ["b"]], [1, 2], "numbers"),
        (X, ["a"] * 40, "numbers"),
        (X, "price", "not a data frame"),
        (X * 1j, y, "real"),
        (np.arange(40).astype("datetime64[D]"), y, "real"),
        (sparse.csr_array(X), y, "sparse"),
        ((row for row in X), y, "numbers"),
        ([[1.0], [None]], [1, 2], "row 1"),
        (np.ma.masked_greater(X, 1), y, "row"),
        (X * 1e200, y, "too large"),
        (X * 1e-200, y, "too small"),
        (X, y * 1e200, "too large"),
        (X, y * 1e-200, "too small"),
    ],
)
def test_bad_data(function, X, y, cause):
    assert_refused(cause, function, X, y)


@pytest.mark.parametrize("options", [{}, {"degree": 2, "folds": 3}, {"loss": "huber"}])
@pytest.mark.parametrize("rows", [40, 30_000])
@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinity"), (-np.inf, "infinity")])
def test_a_bad_value_is_reported_with_its_place(rows, value, word, options):
    X, y = problem(rows=rows)
    y[31] = value
    assert_refused(f"y has {word} at row 31", jaxreg.fit, X, y, **options)
    X[17, 2] = value
    assert_refused(f"X has {word} at row 17, column 2", jaxreg.fit, X, y, **options)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        (name, value)
        for name, values in {
            "alpha": [0, -1, np.nan, np.inf, "fast", "grid", [], [[0.1]], [0.1, -1], 1j, {"a": 1}],
            "steps": [0, -1, 2.5, "many", np.nan, [10], 10**12, True],
            "degree": [0, 1.5, "2", [], [1, 0], 101, [[1, 2]]],
            "l2": [-1, np.nan, "strong", []],
            "scale": ["standard", True, ["zscore", "standard"]],
            "basis": ["legendre", 3],
            "loss": ["l1", 3, ["huber"], np.array(["huber", "squared"])],
            "solver": ["newtonian", 3, [], optax.adam(0.1), lambda alpha: alpha, ["gd", "direct"], [["gd"]]],
            "schedule": ["warm", 3, ["linear"]],
            "delta": [1.0],
            "start": [0, ([0, 0], 0), ([0, 0, np.nan], 0), ([0, 0, 0], [0, 0]), "zeros"],
            "folds": [1, -2, 2.5, 41, [0, 1], "five", np.zeros(40), np.zeros((40, 2)), True],
            "weights": [-np.ones(40), np.zeros(40), np.ones(39), np.full(40, np.nan), 2.0, "w"],
            "batch_size": [0, 1.5],
            "epochs": [0],
            "seed": [-1, 0.5, "x"],
            "intercept": ["no", 2, [True]],
            "dtype": ["float16", int, "nonsense"],
            "names": [["a"], 3],
            "progress": [True],
        }.items()
        for value in values
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_option_is_named(name, value):
    assert_refused(name, jaxreg.sweep, X, y, **{name: value})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"alpah": 0.1}, "did you mean 'alpha'"),
        ({"learning_rate": 0.1}, "alpha"),
        ({"alpha": [0.1, 0.2]}, "sweep"),
        ({"solver": "direct", "alpha": 0.1}, "alpha"),
        ({"solver": "direct", "loss": "huber"}, "squared"),
        ({"solver": "gd", "epochs": 3}, "epochs"),
        ({"solver": "sgd", "epochs": 3, "steps": 3}, "not both"),
        ({"solver": "lbfgs", "batch_size": 3}, "batch_size"),
        ({"loss": "huber", "delta": 0}, "delta"),
        ({"loss": "huber", "delta": [1, 2]}, "delta"),
        ({"derive": "a=__import__('os')"}, "__import__"),
        ({"derive": "a=log(x0)"}, "row"),
    ],
)
def test_options_that_make_no_sense(options, cause):
    assert_refused(cause, jaxreg.fit, X, y, **options)


@pytest.mark.parametrize(
    ("shape", "options", "cause"),
    [
        ((40, 50), {"degree": 10}, "75,394,027,565 terms.*limit"),
        (
            (40, 3),
            {"alpha": np.ones(1000), "l2": np.ones(10_000), "degree": range(1, 101)},
            "1,000,000,000 runs",
        ),
        ((40, 3), {"degree": range(1, 10**30)}, "runs.*limit"),
        ((40, 2000), {"alpha": np.ones(100_000)}, "coefficients.*limit"),
        ((40, 100), {"alpha": np.ones(5000), "record": True}, "recording.*limit"),
        ((6000, 100), {"alpha": 0.1, "folds": "loo"}, "a fold for each row.*limit"),
    ],
)
def test_a_request_too_large_is_refused_with_its_size(shape, options, cause):
    assert_refused(cause, jaxreg.sweep, *problem(0, *shape), **options)


@pytest.mark.parametrize("degree", [1, 2])
@pytest.mark.parametrize("method", ["predict", "predict_interval"])
@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (X[:, :2], "3"),
        (X[None], "shape"),
        ([[0, 0, 0], [0, np.nan, 0]], "row 1, column 1"),
        ([["a"] * 3], "numbers"),
    ],
)
def test_bad_rows_to_predict(degree, method, rows, cause):
    assert_refused(cause, getattr(jaxreg.fit(X, y, degree=degree), method), rows)


@pytest.mark.parametrize("options", [{"level": 95}, {"level": 0}, {"kind": "credible"}])
def test_a_bad_interval(options):
    assert_refused(next(iter(options)), jaxreg.fit(X, y).predict_interval, X, **options)
