"""`solve` against NumPy, SciPy and finite differences, and a traced `Model.predict`."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxreg
from tests.engine.helpers import X, flat, y
from tests.library import oracles
from tests.library.oracles import assert_close
from tests.library.test_awkward_losses import absolute, least_absolute_cost, with_outlier

WEIGHTS = 1.0 + np.arange(40) % 3


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64():
        yield


def least_squares(X, y, weights):
    A = np.column_stack([X, np.ones(len(y))]) * np.sqrt(weights)[:, None]
    return np.linalg.lstsq(A, y * np.sqrt(weights))[0]


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("options", [{}, {"loss": "huber", "delta": 0.7}, {"loss": "log_cosh"}])
def test_the_gradient_of_the_cost_vanishes_there(options, intercept):
    options = options | {"l2": 0.1, "weights": WEIGHTS}
    w, b = jaxreg.solve(X, y, intercept=intercept, **options)
    gradient = oracles.cost_and_gradient(np.append(b, w), oracles.design(X, scale="none"), y, **options)[1]
    assert np.abs(gradient[not intercept :]).max() < 1e-12
    assert intercept or b == 0


def test_units_and_offsets_cost_no_digits():
    i = np.arange(100.0)
    w, _ = jaxreg.solve(
        np.column_stack([1e7 * np.sin(i), 1e-9 * np.cos(i), 4155915305 + 200 * i]),
        np.sin(i) + 3 * np.cos(i) + i,
    )
    np.testing.assert_allclose(w, [1e-7, 3e9, 0.005], rtol=1e-11)


@pytest.mark.filterwarnings("ignore::jaxreg.RankWarning")
@pytest.mark.parametrize(
    "extra",
    [0 * y + 14.62, X[:, 0] * 0.0929, np.cos(np.outer(np.arange(40), np.arange(1, 60)))],
    ids=["constant", "collinear", "wide"],
)
def test_undetermined_coefficients_are_those_of_fit(extra):
    wider = np.column_stack([X, extra])
    model = jaxreg.fit(wider, y)
    assert_close(flat(jaxreg.solve(wider, y)), [*model.coef, model.intercept], 1e-8)


def test_a_bootstrap_by_vmap_even_if_a_resample_loses_a_column():
    rare = np.column_stack([X, np.arange(40) == 7])
    counts = np.random.default_rng(0).multinomial(40, np.full(40, 1 / 40), 20).astype(float)
    counts[0, :4] = [1e14, 1e10, 1, 1]
    w, b = jax.jit(jax.vmap(lambda weights: jaxreg.solve(rare, y, weights=weights)))(counts)
    assert 0 < np.sum(counts[:, 7] == 0) < 20
    for each in range(20):
        assert_close(np.append(w[each], b[each]), least_squares(rare, y, counts[each]), 1e-7)


@pytest.mark.parametrize(
    "loss", ["squared", "huber", lambda p, y: jnp.cosh((p - y) / 3)], ids=["squared", "huber", "custom"]
)
def test_derivatives_in_every_input(loss):
    inputs = {"X": X, "y": y, "weights": WEIGHTS, "l2": 0.1} | ({"delta": 0.7} if loss == "huber" else {})

    @jax.jit
    def result(inputs):
        w, b = jaxreg.solve(**inputs, loss=loss)
        return w @ jnp.array([1, 2, 3]) + b

    gradient, generator = jax.jit(jax.grad(result))(inputs), np.random.default_rng(0)
    for name, value in inputs.items():
        step = 1e-6 * generator.normal(size=np.shape(value))
        change = (result(inputs | {name: value + step}) - result(inputs | {name: value - step})) / 2
        assert np.vdot(gradient[name], step) == pytest.approx(float(change), rel=1e-5)


def test_the_default_delta_is_that_of_fit_and_is_differentiated_too():
    assert_close(jaxreg.solve(X, y, loss="huber")[0], jaxreg.fit(X, y, loss="huber").coef, 1e-7)
    step, slope = 1e-7 * np.sin(np.arange(40)), jax.jit(lambda y: jaxreg.solve(X, y, loss="huber")[0][0])
    change = float(slope(y + step) - slope(y - step)) / 2
    assert float(jax.jvp(slope, (y,), (step,))[1]) == pytest.approx(change, rel=1e-4)


def test_second_derivatives():
    def slope(l2):
        return jaxreg.solve([1.0, 2.0], [2.0, 4.0], l2=l2, intercept=False)[0][0]  # 5 / (2.5 + l2)

    assert jax.jit(jax.grad(jax.grad(slope)))(0.5) == pytest.approx(10 / 27)


def test_a_kinked_loss_has_a_minimum_but_no_derivative():
    w, b = jaxreg.solve(X, y, loss=absolute)
    assert np.abs(X @ w + b - y).mean() == pytest.approx(least_absolute_cost(X, y), rel=1e-8)
    assert np.isnan(jax.jit(jax.grad(lambda l2: jaxreg.solve(X, y, loss=absolute, l2=l2)[0][0]))(0.1))


@pytest.mark.parametrize("size", [1e6, 1e20])
def test_the_size_of_an_outlier_does_not_matter(size):
    options = {"loss": "huber", "delta": 1.0}
    assert_close(
        flat(jaxreg.solve(*with_outlier(size), **options)),
        flat(jaxreg.solve(*with_outlier(100), **options)),
        1e-7,
    )


def test_no_minimum_gives_nan():
    def logistic(prediction, y):
        return jnp.logaddexp(0, prediction) - y * prediction

    separated, mixed = 1.0 * (X[:, 0] > X[:, 0].mean()), 1.0 * (np.arange(40) % 3 == 0)
    partly = np.column_stack([X[:, :2], mixed * (np.arange(40) < 10)])
    for rows, target in ((X, separated), (partly, mixed)):
        assert np.isnan(flat(jaxreg.solve(rows, target, loss=logistic))).all()
    assert np.isfinite(flat(jaxreg.solve(X, mixed, loss=logistic))).all()
    assert np.isnan(flat(jaxreg.solve(X, y, loss=lambda prediction, y: prediction - y))).all()


@pytest.mark.parametrize("options", [{}, {"loss": "huber", "delta": 5.0}])
def test_float32(H, options):
    with jax.enable_x64(False):
        w, _ = jaxreg.solve(*H, **options)
    assert w.dtype == np.float32
    np.testing.assert_allclose(w, jaxreg.fit(*H, **options).coef, rtol=1e-4)


@pytest.mark.parametrize(
    "options", [{}, {"degree": 3}, {"degree": 2, "intercept": False}, {"derive": "a=x0*exp(x1/9)"}]
)
def test_predict_is_traceable(options):
    model = jaxreg.fit(X, y, **options)
    assert_close(jax.jit(model.predict)(X), model.predict(X))
    effects = jax.vmap(jax.grad(lambda row: model.predict(row)[0]))(X)
    step = np.array([0, 1e-5, 0])
    assert_close(effects[:, 1], (model.predict(X + step) - model.predict(X - step)) / 2e-5, 1e-7)
    with jax.enable_x64(False):
        assert_close(jax.jit(model.predict)(X.copy()), model.predict(X), 1e-4)


def test_a_negative_weight_gives_nan():
    assert np.isnan(flat(jaxreg.solve(X, y, weights=-WEIGHTS))).all()


def test_a_traced_prediction_refuses_what_float32_cannot_hold():
    seconds = 1.7e9 + np.arange(100)
    model = jaxreg.fit(seconds, np.arange(100))
    assert_close(jax.jit(model.predict)(seconds), np.arange(100))
    with jax.enable_x64(False), pytest.raises(jaxreg.InputError, match="x64"):
        jax.jit(model.predict)(seconds.copy())
