"""Functions that compute in less than float64 are judged at their own precision."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks.gradient_corpus import SQUARED_GRADIENT, edited, multiplied_in, only_in_float32, opaque
from jaxreg.gradcheck import check_gradient
from jaxreg.gradcheck.interpreters import evaluate_wide

STARTS = {"zero": (np.zeros(3), 0.0), "near the optimum": (np.array([138.6, 14.1, -39.0]), 412.0)}


@pytest.mark.parametrize("start", STARTS)
@pytest.mark.parametrize("traceable", [True, False])
@pytest.mark.parametrize("dtype", [jnp.bfloat16, jnp.float16, jnp.float32])
def test_a_narrow_product_raises_no_alarm_and_hides_no_bug(Z, dtype, traceable, start):
    f = multiplied_in(dtype) if traceable else opaque(multiplied_in(dtype, np))
    report = check_gradient(f, SQUARED_GRADIENT, STARTS[start], *Z)
    assert (report.ok, "below float64" in str(report)) == (True, True)
    wrong = check_gradient(f, edited(lambda dw, db: (dw * [1, 2, 1], db)), STARTS[start], *Z)
    assert [m.name for m in wrong.mismatches] == ["params[0][1]"]


def test_a_cost_that_refuses_float64_runs_in_float32_and_says_so(Z):
    for grad in None, SQUARED_GRADIENT, jax.grad(only_in_float32):
        report = check_gradient(only_in_float32, grad, STARTS["zero"], *Z)
        assert report.ok
        assert "f does not run in float64" in str(report)
        assert "(float32)" in str(report)
    assert not check_gradient(only_in_float32, edited(lambda dw, db: (dw, 1.01 * db)), STARTS["zero"], *Z).ok


def test_parameters_that_must_be_bfloat16_stay_so():
    x = jnp.array([1, 2, 3], jnp.bfloat16)

    def f(w):
        return jnp.sum(jax.lax.mul(w, x) ** 2)

    report = check_gradient(f, jax.grad(f), jnp.ones(3, jnp.bfloat16))
    assert (report.ok, "(bfloat16)" in str(report)) == (True, True)
    assert not check_gradient(f, lambda w: 1.25 * jax.grad(f)(w), jnp.ones(3, jnp.bfloat16)).ok


def test_a_derivative_that_is_only_rounding_error_is_no_fault(Z):
    def f(p, X, y):
        z = X.astype(jnp.bfloat16) @ p[0].astype(jnp.bfloat16) + p[1].astype(jnp.bfloat16)
        return jnp.mean((z - z.mean() - y / 400) ** 2)

    assert check_gradient(f, None, (np.ones(3), 0.5), *Z).ok


def test_a_point_where_the_narrow_cost_overflows_is_left_out():
    def f(w):
        return jnp.log(jnp.exp(w.astype(jnp.float16)) + 1).astype(float)

    assert check_gradient(f, None, 10.0).ok


def test_a_widened_trace_equals_the_same_code_in_float64():
    def f(w, dtype):
        def step(total, x):
            return total + jax.lax.cond(x > 0, jnp.sin, jax.nn.softplus, x), None

        w = w.astype(dtype)
        total, _ = jax.lax.scan(step, jnp.zeros((), dtype), w)
        return jax.checkpoint(lambda a: a * (w @ jax.nn.relu(w)))(total)

    with jax.enable_x64(True):
        w = np.array([0.1, -0.7, 1.3])
        (wide,) = evaluate_wide(jax.make_jaxpr(lambda w: f(w, jnp.bfloat16))(w), w)
        assert float(wide) == pytest.approx(float(f(w, float)), rel=1e-14)
