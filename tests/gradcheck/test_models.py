"""Equinox modules, Flax state, and very many parameters."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from jaxreg.gradcheck import Slip, check_gradient

ROWS = np.random.default_rng(0).normal(size=(16, 4))
X, Y = jnp.asarray(ROWS[:, :3]), jnp.asarray(ROWS[:, 3])


class Network(eqx.Module):
    layers: eqx.nn.MLP
    order: jax.Array
    temperature: float
    label: str = eqx.field(static=True)

    def __init__(self, width):
        self.layers = eqx.nn.MLP(3, "scalar", width, 2, key=jax.random.key(0))
        self.order, self.temperature, self.label = jnp.array([2, 0, 1]), 0.5, "small"

    def __call__(self, x):
        return self.layers(x[self.order]) * self.temperature


def loss(model, X, y):
    return jnp.mean((jax.vmap(model)(X) - y) ** 2)


def middle_bias(model):
    return model.layers.layers[1].bias


def overcounting(f):
    """f, with a backward rule that is 1% too large for one leaf."""
    same = jax.custom_vjp(lambda x: x)
    same.defvjp(lambda x: (x, None), lambda _, g: (1.01 * g,))
    return lambda model, *args: f(eqx.tree_at(middle_bias, model, replace_fn=same), *args)


def test_an_equinox_module_is_checked_on_its_float_arrays():
    model = Network(8)
    floats = sum(leaf.size for leaf in jax.tree.leaves(eqx.filter(model, eqx.is_inexact_array)))
    for grad in None, eqx.filter_jit(eqx.filter_grad(loss)):
        report = check_gradient(loss, grad, model, X, Y)
        assert (report.ok, report.coordinates, report.notes) == (True, floats, ())


@pytest.mark.parametrize("where", ["grad", "rule"])
def test_a_fault_in_an_equinox_module_is_named_by_path(where):
    wrong = overcounting(loss)
    functions = (loss, eqx.filter_jit(eqx.filter_grad(wrong))) if where == "grad" else (wrong, None)
    report = check_gradient(*functions, Network(8), X, Y)
    assert (report.slip, report.wrong_leaves) == (Slip.FACTOR, ("params.layers.layers[1].bias",))
    assert report.mismatches[0].name.startswith("params.layers.layers[1].bias[")


def test_a_gradient_that_leaves_out_a_float_leaf_fails():
    def grad(model, X, y):
        return eqx.tree_at(middle_bias, eqx.filter(model, eqx.is_inexact_array), None)

    assert (
        "params.layers.layers[1].bias is an array" in check_gradient(loss, grad, Network(8), X, Y).shape_error
    )


class Block(nnx.Module):
    def __init__(self):
        rngs = nnx.Rngs(0)
        self.first, self.norm = nnx.Linear(3, 4, rngs=rngs), nnx.BatchNorm(4, rngs=rngs)
        self.drop, self.last = nnx.Dropout(0.2, rngs=rngs), nnx.Linear(4, 1, rngs=rngs)
        self.calls = nnx.Variable(jnp.array(0))

    def __call__(self, x):
        self.calls[...] += 1
        return self.last(self.drop(jnp.tanh(self.norm(self.first(x)))))[:, 0]


def block_loss(model, X, y):
    return jnp.mean((model(X) - y) ** 2)


def test_flax_state_is_checked_and_the_model_is_left_as_it_was():
    model = Block()
    graph, state = nnx.split(model)
    by_flax = nnx.jit(nnx.grad(block_loss))

    def f(state, X, y):
        return block_loss(nnx.merge(graph, state), X, y)

    def wrong(state, X, y):
        gradient = by_flax(nnx.merge(graph, state), X, y)
        gradient["last"]["kernel"][...] *= -1
        return gradient

    report = check_gradient(block_loss, by_flax, model, X, Y)
    assert (report.ok, report.coordinates) == (True, 16 + 8 + 5)
    assert "params.norm.mean.value" in report.notes[0]
    assert check_gradient(f, None, state, X, Y).ok
    report = check_gradient(f, wrong, state, X, Y)
    assert (report.slip, report.wrong_leaves) == (Slip.SIGN, ("params['last']['kernel'].value",))
    assert (int(model.calls[...]), model.norm.mean[...].tolist()) == (0, [0] * 4)


def test_a_wrong_rule_for_one_leaf_of_a_million_parameters_is_found():
    report = check_gradient(overcounting(loss), None, Network(1000), X[:4], Y[:4])
    assert report.coordinates > 1_000_000
    assert report.wrong_leaves == ("params.layers.layers[1].bias",)
    assert "at least" in str(report)


@pytest.mark.parametrize("convert", [lambda w: w, np.asarray], ids=["traceable", "opaque"])
def test_one_wrong_coordinate_of_a_large_leaf_is_singled_out(convert):
    target = np.random.default_rng(0).normal(size=50_000)

    def f(p):
        return ((convert(p["w"]) - target) ** 2).sum() / 2 + p["b"] ** 2

    def check(factor=1.0, b=2):
        factors = np.where(np.arange(target.size) == 43_210, factor, 1)
        return check_gradient(f, lambda p: {"w": (p["w"] - target) * factors, "b": b * p["b"]}, start)

    start = {"w": np.zeros(target.size), "b": 1.0}
    assert check().ok
    assert [m.name for m in check(factor=1.1).mismatches] == ["params['w'][43210]"]
    assert [m.name for m in check(b=2.01).mismatches] == ["params['b']"]
    assert [m.slip for m in check(factor=np.nan).mismatches] == [Slip.NOT_FINITE]


def test_a_report_on_a_large_wrong_leaf_stays_short():
    report = check_gradient(lambda w: w @ w, lambda w: w, np.ones(50_000))
    assert (report.wrong_coordinates, len(report.mismatches), report.slip) == (50_000, 4, Slip.FACTOR)
    assert len(str(report).splitlines()) < 15
