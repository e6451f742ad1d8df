"""Costs as users write them, and a loop in plain Optax to compare with."""

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import nnx

from tests.library.oracles import problem

X, y = problem()
Z = (X - X.mean(axis=0)) / X.std(axis=0)
ZEROS = (np.zeros(3), 0.0)


def course(params, X, y):
    w, b = params
    return jnp.mean((X @ w + b - y) ** 2) / 2


def smooth(params, X, y):
    w, b = params
    return jnp.mean(jnp.sqrt(1 + (X @ w + b - y) ** 2))


def plain_loop(f, params, *args, optimizer, steps):
    with jax.enable_x64():
        params = jax.tree.map(lambda leaf: jnp.array(leaf, float), params)
        state, history = optimizer.init(params), []
        gradient, update, f = jax.jit(jax.grad(f)), jax.jit(optimizer.update), jax.jit(f)
        args = jax.tree.map(jnp.array, args)
        for _ in range(steps):
            change, state = update(gradient(params, *args), state, params)
            params = optax.apply_updates(params, change)
            history.append(float(f(params, *args)))
        return jax.tree.map(np.asarray, params), np.array(history)


def flat(params):
    return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(params)])


def equinox_model():
    """With a function, a float, a flag and a counter among its leaves."""
    first, second = jax.random.split(jax.random.key(0))
    layers = [eqx.nn.Linear(3, 4, key=first), eqx.nn.Lambda(jnp.tanh), eqx.nn.Dropout(0.5, inference=True)]
    model = {
        "net": eqx.nn.Sequential([*layers, eqx.nn.Linear(4, "scalar", key=second)]),
        "count": jnp.array([3]),
    }
    return model, lambda model, X, y: jnp.mean((jax.vmap(model["net"])(X) - y) ** 2), eqx.is_inexact_array


def flax_model():
    rngs = nnx.Rngs(0)
    graph, state = nnx.split(
        nnx.Sequential(nnx.Linear(3, 4, rngs=rngs), jnp.tanh, nnx.Linear(4, 1, rngs=rngs))
    )
    return (
        state,
        lambda state, X, y: jnp.mean((nnx.merge(graph, state)(X)[:, 0] - y) ** 2),
        eqx.is_inexact_array,
    )


def module_loop(model, f, moves, **how):
    moving, fixed = eqx.partition(model, moves)
    return plain_loop(lambda moving, *args: f(eqx.combine(moving, fixed), *args), moving, Z, y, **how)


FACTORIES = {
    "rmsprop": optax.rmsprop,
    "cosine": lambda alpha: optax.adam(optax.cosine_decay_schedule(alpha, 20)),
    "warm-up": lambda alpha: optax.sgd(optax.warmup_cosine_decay_schedule(0, alpha, 5, 20, 1e-4)),
    "MultiSteps": lambda alpha: optax.MultiSteps(optax.adam(alpha), 3),
    "by leaf": lambda alpha: optax.multi_transform(
        {"w": optax.adam(alpha), "b": optax.sgd(alpha)}, ("w", "b")
    ),
}
