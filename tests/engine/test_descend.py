"""`descend` takes the steps of a plain Optax loop, and works under the caller's transformations."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import jaxreg
from tests.engine import helpers
from tests.engine.helpers import FACTORIES, ZEROS, Z, course, flat, plain_loop, smooth, y
from tests.library.oracles import assert_close

NAMED = {"gd": optax.sgd, "momentum": lambda alpha: optax.sgd(alpha, 0.9), "adam": optax.adam}


@pytest.fixture(autouse=True)
def float64():
    with jax.enable_x64():
        yield


@pytest.mark.parametrize("name", NAMED | FACTORIES)
def test_it_follows_a_plain_loop(name):
    run = jaxreg.descend(smooth, ZEROS, Z, y, alpha=0.2, steps=20, solver=FACTORIES.get(name, name))
    params, history = plain_loop(smooth, ZEROS, Z, y, optimizer=(NAMED | FACTORIES)[name](0.2), steps=20)
    assert_close([*flat(run.params), *run.history], [*flat(params), *history], 1e-12)


def test_a_schedule_multiplies_the_rate():
    decay = optax.exponential_decay(1.0, 10, 0.5)
    expected = plain_loop(
        course, ZEROS, Z, y, optimizer=optax.sgd(lambda t: 0.2 * 0.5 ** (t / 10)), steps=20
    )[1]
    assert_close(
        jaxreg.descend(course, ZEROS, Z, y, alpha=0.2, steps=20, schedule=decay).history, expected, 1e-7
    )


def test_vmap_over_alpha_is_a_sweep():
    rates = np.array([0.01, 0.3, 0.9])
    runs = jax.jit(jax.vmap(lambda alpha: jaxreg.descend(course, ZEROS, Z, y, alpha=alpha, steps=30)))(rates)
    assert_close(runs.history, jaxreg.sweep(helpers.X, y, alpha=rates, steps=30).history)


def test_grad_goes_through_the_steps():
    def last(alpha, target):
        return jaxreg.descend(lambda w, t: (w - t) ** 2, 0, target, alpha=alpha, steps=5).history[-1]

    # The cost after n steps is t²(1 − 2α)²ⁿ.
    assert_close(jax.grad(last, (0, 1))(0.1, 3.0), [-20 * 9 * 0.8**9, 6 * 0.8**10])


def test_it_follows_the_callers_precision():
    with jax.enable_x64(False):
        run = jaxreg.descend(course, ZEROS, Z.copy(), y.copy(), steps=3)
    assert run.history.dtype == run.params[1].dtype == np.float32


def test_a_hand_written_gradient_is_the_one_followed():
    def doubled(params, X, y):
        error = X @ params[0] + params[1] - y
        return [2 * X.T @ error / len(y), 2 * error.mean()]

    run = jaxreg.descend(course, ZEROS, Z, y, alpha=0.1, steps=10, grad=doubled)
    assert_close(run.history, jaxreg.descend(course, ZEROS, Z, y, alpha=0.2, steps=10).history)


@pytest.mark.parametrize("make", [helpers.equinox_model, helpers.flax_model])
def test_modules(make):
    model, f, moves = make()
    model = jax.tree.map(lambda leaf: leaf.astype(float) if moves(leaf) else leaf, model)
    run = jaxreg.descend(f, model, Z, y, solver="adam", alpha=0.01, steps=10)
    params, history = helpers.module_loop(model, f, moves, optimizer=optax.adam(0.01), steps=10)
    assert_close([*flat(eqx.filter(run.params, moves)), *run.history], [*flat(params), *history])
    assert f(run.params, Z, y) == pytest.approx(history[-1])


def test_a_changed_closure_is_seen():
    target = np.array([1.0])

    def f(w):
        return jnp.sum((w - target) ** 2)

    assert jaxreg.descend(f, 0.0, alpha=0.5, steps=1).params == 1
    target[0] = 2
    assert jaxreg.descend(f, 0.0, alpha=0.5, steps=1).params == 2


@pytest.mark.parametrize("function", [jaxreg.descend, jaxreg.sweep_cost])
@pytest.mark.parametrize(
    ("f", "params", "options", "cause"),
    [
        (lambda w: w, np.ones(2), {}, r"one number.*\(2,\)"),
        (lambda w: (w.sum(), 1), np.ones(2), {}, "one number.*tuple"),
        (lambda w: np.asarray(w).sum(), np.ones(2), {}, "jax.numpy"),
        (jnp.sum, jnp.arange(2), {}, "no floating-point"),
        (jnp.sum, np.ones(2) * 1j, {}, "complex"),
        (jnp.sum, np.ones(2), {"grad": lambda w: w[:, None]}, "shapes of params"),
        (jnp.sum, np.ones(2), {"solver": "direct"}, "direct"),
        (jnp.sum, np.ones(2), {"solver": optax.adam(0.1)}, "function from the rate"),
        (jnp.sum, np.ones(2), {"alpha": -1}, "alpha"),
        (jnp.sum, np.ones(2), {"steps": 0}, "steps"),
    ],
)
def test_bad_calls_name_the_cause(function, f, params, options, cause):
    with pytest.raises(jaxreg.InputError, match=cause):
        function(f, params, **options)
