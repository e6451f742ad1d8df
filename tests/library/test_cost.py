"""The pure functions `cost` and `gradient`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxreg
from jaxreg.objective.analytic import analytic_gradient
from tests.library import oracles
from tests.library.oracles import assert_close

LOSSES = ("squared", "huber", "log_cosh")  # the others take other targets: see test_links and test_quantiles
W = np.array([0.5, -1.0, 2.0])


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64():
        yield


def expected(w, b, X, y, **options):
    return oracles.cost_and_gradient(np.append(b, w), oracles.design(X, scale="none"), y, **options)


@pytest.mark.parametrize("loss", LOSSES)
@settings(max_examples=25)
@given(seed=st.integers(0, 10**6), size=st.sampled_from([1e-2, 1, 1e4]), l2=st.sampled_from([0, 0.3]))
def test_autodiff_equals_the_formulas(loss, seed, size, l2):
    (X, y), generator = oracles.problem(seed), np.random.default_rng(seed)
    point = (size * generator.normal(size=3), size * generator.normal(), X, size * y)
    options = {"loss": loss, "l2": l2, "weights": generator.integers(0, 4, 40)}
    options |= {"delta": size * generator.uniform(0.1, 5)} if loss == "huber" else {}
    value, gradient = expected(*point, **options)
    assert jaxreg.cost(*point, **options) == pytest.approx(value, rel=1e-11)
    for dw, db in (jaxreg.gradient(*point, **options), analytic_gradient(*point, **options)):
        assert_close(np.append(db, dw), gradient, 1e-11)


@pytest.mark.parametrize("loss", LOSSES)
def test_under_jit_vmap_and_grad(data, loss):
    options, points = {"loss": loss} | ({"delta": 1.0} if loss == "huber" else {}), np.array([W, 2 * W])

    def both(w, X, y, l2):
        return jax.value_and_grad(jaxreg.cost)(w, 1.0, X, y, l2=l2, **options)

    results = jax.jit(jax.vmap(both, (0, None, None, None)))(points, *data, 0.1)
    for w, value, dw in zip(points, *results, strict=True):
        wanted = expected(w, 1, *data, l2=0.1, **options)
        assert_close([value, *dw], [wanted[0], *wanted[1][1:]])


@pytest.mark.parametrize("loss", LOSSES)
def test_curvature_at_a_perfect_fit_is_that_of_least_squares(loss):
    X = np.arange(12.0).reshape(4, 3) ** 2
    options = {"loss": loss} | ({"delta": 1.0} if loss == "huber" else {})
    hessian = jax.jit(jax.jacobian(lambda w: jaxreg.gradient(w, 0, X, X @ W, **options)[0]))(W)
    assert_close(hessian, X.T @ X / 4)


@pytest.mark.parametrize(
    ("residual", "value"), [(1e-10, 5e-21), (0.029, np.log(np.cosh(0.029))), (1e300, 1e300)]
)
def test_log_cosh_neither_cancels_nor_overflows(residual, value):
    point = ([0.0], residual, [[0.0]], [0.0])
    assert jaxreg.cost(*point, loss="log_cosh") == pytest.approx(value, rel=1e-11, abs=0)
    assert jaxreg.gradient(*point, loss="log_cosh")[1] == pytest.approx(np.tanh(residual), rel=1e-11, abs=0)


@pytest.mark.parametrize("weights", [None, np.arange(40) % 3], ids=["unweighted", "weighted"])
def test_the_default_delta_is_the_one_that_fit_uses(data, weights):
    model = jaxreg.fit(*data, loss="huber", weights=weights)
    value = jax.jit(
        lambda X, y: jaxreg.cost(model.coef, model.intercept, X, y, loss="huber", weights=weights)
    )
    assert value(*data) == pytest.approx(model.cost, rel=1e-9)


def test_a_custom_loss(data):
    value = jaxreg.cost(W, 1, *data, loss=lambda prediction, y: jnp.abs(prediction - y))
    assert value == pytest.approx(np.abs(data[0] @ W + 1 - data[1]).mean())


def test_a_column_of_targets_does_not_broadcast(data):
    assert jaxreg.cost(W, 1, data[0], data[1][:, None]) == jaxreg.cost(W, 1, *data)


def test_precision_is_the_callers(data):
    single = [part.astype(np.float32) for part in (W, np.array(1), *data)]
    assert (jaxreg.cost(W, 1, *data).dtype, jaxreg.cost(*single).dtype) == (np.float64, np.float32)
    with jax.enable_x64(False):
        assert jaxreg.cost(W, 1, *data).dtype == np.float32


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"w": [1.0, 2.0]}, "3 columns"),
        ({"b": [1.0, 2.0]}, "b must"),
        ({"y": np.ones(39)}, "40 rows"),
        ({"weights": [1.0]}, "weights"),
        ({"loss": "hubert"}, "huber"),
        ({"lambda_": 1}, "unknown option"),
        ({"loss": lambda prediction, y: jnp.sum(prediction)}, "one value a row"),
    ],
)
def test_bad_shapes_and_names_are_refused(data, change, cause):
    call = {"w": W, "b": 0.0, "X": data[0], "y": data[1]} | change
    with pytest.raises(jaxreg.InputError, match=cause):
        jaxreg.cost(**call)
