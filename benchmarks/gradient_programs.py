"""Whole costs and gradients in the style of courses, notebooks and libraries, each with its likely bugs.

A program takes a generator and the name of a bug to plant, or "", and returns the call to check.
The cases are model-written, from the manual alone. `benchmarks.gradient_corpus` scores them.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy import linalg, sparse, special

Function = Callable[..., Any]
Array = Any  # NumPy's, JAX's or a tracer, as in the code that these programs stand for
Rng = np.random.Generator


class Call(NamedTuple):
    f: Function
    grad: Function | None
    args: tuple[object, ...]
    argnums: int | tuple[int, ...] = 0
    has_aux: bool = False


type Program = Callable[[Rng, str], Call]
PROGRAMS: dict[Program, tuple[str, ...]] = {}


def with_bugs(*bugs: str) -> Callable[[Program], Program]:
    def register(program: Program) -> Program:
        PROGRAMS[program] = bugs
        return program

    return register


def regression(rng: Rng, rows: int = 30, columns: int = 3) -> tuple[Array, Array]:
    X = rng.normal(size=(rows, columns))
    return X, X @ rng.normal(size=columns) + 1 + rng.normal(size=rows)


@with_bugs("division inside the loop", "x left out", "returns inside the loop")
def one_variable_lab(rng: Rng, bug: str) -> Call:
    def compute_cost(x: Array, y: Array, w: float, b: float) -> float:
        return sum((w * x[i] + b - y[i]) ** 2 for i in range(x.shape[0])) / (2 * x.shape[0])

    def compute_gradient(x: Array, y: Array, w: float, b: float) -> tuple[float, float]:
        m, dj_dw, dj_db = x.shape[0], 0.0, 0.0
        for i in range(m):
            error = w * x[i] + b - y[i]
            dj_dw += error * (1 if bug == "x left out" else x[i])
            dj_db += error
            if bug == "division inside the loop" and i < m - 1:
                dj_db /= m
            if bug == "returns inside the loop":
                break
        return dj_dw / m, dj_db / m

    x, y = np.array([1.0, 2.0]), np.array([300.0, 500.0])  # fitted exactly by the start
    return Call(compute_cost, compute_gradient, (x, y, 200, 100), (2, 3))


@with_bugs("integer accumulator", "last column for all")
def house_prices_lab(rng: Rng, bug: str) -> Call:
    def compute_cost(X: Array, y: Array, w: Array, b: float) -> float:
        cost = 0.0
        for i in range(X.shape[0]):
            cost = cost + (np.dot(X[i], w) + b - y[i]) ** 2
        return np.squeeze(cost / (2 * X.shape[0]))

    def compute_gradient(X: Array, y: Array, w: Array, b: float) -> tuple[float, Array]:
        m, n = X.shape
        dj_dw, dj_db = np.zeros(n, dtype=int if bug == "integer accumulator" else float), 0.0
        for i in range(m):
            err = np.dot(X[i], w) + b - y[i]
            for j in range(n):
                dj_dw[j] = dj_dw[j] + err * X[i, -1 if bug == "last column for all" else j]
            dj_db = dj_db + err
        return dj_db / m, dj_dw / m

    X, y = np.array([[2104, 5, 1, 45], [1416, 3, 2, 40], [852, 2, 1, 35]]), np.array([460, 232, 178])
    w = np.array([0.39133535, 18.75376741, -53.36032453, -26.42131618])  # nearly exact
    return Call(compute_cost, compute_gradient, (X, y, w, 785.1811367994083), (2, 3))


@with_bugs("penalty not divided by m", "intercept penalised", "no sigmoid")
def regularised_logistic_lab(rng: Rng, bug: str) -> Call:
    def sigmoid(z: Array) -> Array:
        return 1.0 / (1.0 + np.exp(-np.clip(z, -500, 500)))

    def compute_cost(X: Array, y: Array, w: Array, b: float, lambda_: float = 1) -> float:
        cost = 0.0
        for i in range(len(y)):
            f_wb = sigmoid(np.dot(X[i], w) + b)
            cost += -y[i] * np.log(f_wb) - (1 - y[i]) * np.log(1 - f_wb)
        return cost / len(y) + lambda_ / (2 * len(y)) * sum(w_j**2 for w_j in w)

    def compute_gradient(X: Array, y: Array, w: Array, b: float, lambda_: float) -> tuple[float, Array]:
        m, z = len(y), X @ w + b
        err = (z if bug == "no sigmoid" else sigmoid(z)) - y
        penalty = lambda_ * w / (1 if bug == "penalty not divided by m" else m)
        return err.mean() + (bug == "intercept penalised") * lambda_ * b / m, X.T @ err / m + penalty

    X, y = rng.uniform(30, 100, size=(25, 2)), rng.integers(2, size=25)  # raw exam marks
    return Call(compute_cost, compute_gradient, (X, y, np.zeros(2), 0.0, 0.7), (2, 3))


@with_bugs("zeroes theta[0] in place", "theta[0] penalised")
def column_vectors(rng: Rng, bug: str) -> Call:
    def cost(theta: Array, X: Array, y: Array) -> Array:
        r = X @ theta - y
        return (r.T @ r + 2 * theta[1:].T @ theta[1:]) / (2 * len(y))  # of shape (1, 1)

    def gradient(theta: Array, X: Array, y: Array) -> Array:
        r = X @ theta - y
        shrunk = theta if bug == "zeroes theta[0] in place" else theta.copy()
        if bug != "theta[0] penalised":
            shrunk[0] = 0
        return (X.T @ r + 2 * shrunk) / len(y)

    X, y = regression(rng)
    return Call(cost, gradient, (np.zeros((4, 1)), np.c_[np.ones(len(y)), X], y[:, None]))


@with_bugs("sum for a mean", "adds a column to the frame")
def data_frame(rng: Rng, bug: str) -> Call:
    def cost(w: Array, b: float, df: Array) -> float:
        return ((df[["size", "age"]].dot(w) + b - df["price"]) ** 2).mean()

    def gradient(w: Array, b: float, df: Array) -> tuple[Array, float]:
        error = df[["size", "age"]].dot(w) + b - df.price
        if bug == "adds a column to the frame":
            df["error"] = error
        dw = 2 * df[["size", "age"]].mul(error, axis=0).mean()  # a Series
        return dw, 2 * (error.sum() if bug == "sum for a mean" else error.mean())

    columns = {"size": rng.integers(500, 3000, 20), "age": rng.uniform(0, 80, 20), "town": ["a", "b"] * 10}
    df = pd.DataFrame(columns | {"price": rng.normal(3e5, 5e4, 20)})
    return Call(cost, gradient, (np.zeros(2), 0, df), (0, 1))


@with_bugs("inner derivative missing", "wrong index")
def lists_and_math(rng: Rng, bug: str) -> Call:
    def cost(p: list[float], points: list[tuple[float, float]]) -> float:
        return math.fsum((p[0] * math.exp(-p[1] * t) + p[2] - v) ** 2 for t, v in points)

    def gradient(p: list[float], points: list[tuple[float, float]]) -> list[float]:
        g = [0.0, 0.0, 0.0]
        for t, v in points:
            decay = math.exp(-p[1] * t)
            r = 2 * (p[0] * decay + p[2] - v)
            g[0] += r * decay
            g[1] -= (
                r
                * p[1 if bug == "wrong index" else 0]
                * decay
                * (1 if bug == "inner derivative missing" else t)
            )
            g[2] += r
        return g

    points = [(t, 3 * math.exp(-0.1 * t) + rng.normal(0, 0.1)) for t in range(0, 60, 4)]
    return Call(cost, gradient, ([1, 1, 0], points))


@with_bugs("tanh slope of z", "bias summed over units", "dW2 of the input")
def two_layer_network(rng: Rng, bug: str) -> Call:
    def forward(p: dict[str, Array], X: Array, Y: Array) -> tuple[float, dict[str, Array]]:
        Z1 = p["W1"] @ X + p["b1"]
        A2 = special.expit(p["W2"] @ np.tanh(Z1) + p["b2"])
        return -np.mean(Y * np.log(A2) + (1 - Y) * np.log(1 - A2)), {"Z1": Z1, "A2": A2}

    def backward(p: dict[str, Array], X: Array, Y: Array) -> dict[str, Array]:
        cache = forward(p, X, Y)[1]
        A1, dZ2 = np.tanh(cache["Z1"]), (cache["A2"] - Y) / Y.size
        dZ1 = p["W2"].T @ dZ2 * (1 - (cache["Z1"] if bug == "tanh slope of z" else A1) ** 2)
        db1 = np.full((4, 1), dZ1.sum()) if bug == "bias summed over units" else dZ1.sum(1, keepdims=True)
        dW2 = dZ2 @ (cache["Z1"] if bug == "dW2 of the input" else A1).T
        return {"W1": dZ1 @ X.T, "b1": db1, "W2": dW2, "b2": dZ2.sum(axis=1, keepdims=True)}

    p = {"W1": 0.01 * rng.normal(size=(4, 2)), "W2": 0.01 * rng.normal(size=(1, 4))}
    p |= {"b1": np.zeros((4, 1)), "b2": np.zeros((1, 1))}
    return Call(forward, backward, (p, rng.normal(size=(2, 20)), rng.integers(2, size=(1, 20))), has_aux=True)


@with_bugs("mask forgotten", "penalty halved", "one hidden unit dropped")
def relu_softmax_network(rng: Rng, bug: str) -> Call:
    def loss_and_gradient(p: list[Array], X: Array, y: Array) -> tuple[float, list[Array]]:
        W1, b1, W2, b2 = p
        hidden = np.maximum(0, X.dot(W1) + b1)
        scores = hidden.dot(W2) + b2
        scores -= scores.max(axis=1, keepdims=True)
        probs = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
        loss = -np.log(probs[range(len(y)), y]).mean() + 1e-3 * (np.sum(W1 * W1) + np.sum(W2 * W2))
        probs[range(len(y)), y] -= 1
        probs /= len(y)
        dhidden, reg = probs.dot(W2.T), 1e-3 if bug == "penalty halved" else 2e-3
        if bug != "mask forgotten":
            dhidden[hidden <= 0] = 0
        db1 = dhidden.sum(0) * (np.arange(20) < 20 - (bug == "one hidden unit dropped"))
        return loss, [X.T.dot(dhidden) + reg * W1, db1, hidden.T.dot(probs) + reg * W2, probs.sum(0)]

    p = [0.1 * rng.normal(size=(6, 20)), np.zeros(20), 0.1 * rng.normal(size=(20, 3)), np.zeros(3)]
    args = p, rng.normal(size=(30, 6)), rng.integers(3, size=30)
    return Call(lambda *a: loss_and_gradient(*a)[0], lambda *a: loss_and_gradient(*a)[1], args)


@with_bugs("true class not counted", "margin of 0")
def multiclass_hinge(rng: Rng, bug: str) -> Call:
    def loss(W: Array, X: Array, y: Array) -> float:
        total = 0.0
        for x, label in zip(X, y, strict=True):
            scores = x.dot(W)
            total += sum(max(0, scores[j] - scores[label] + 1) for j in range(3) if j != label)
        return total / len(y)

    def gradient(W: Array, X: Array, y: Array) -> Array:
        scores, rows = X @ W, np.arange(len(y))
        active = (scores - scores[rows, y][:, None] + (bug != "margin of 0") > 0).astype(float)
        active[rows, y] = 0
        active[rows, y] = 0 if bug == "true class not counted" else -active.sum(axis=1)
        return X.T @ active / len(y)

    args = 1e-4 * rng.normal(size=(4, 3)), rng.normal(size=(15, 4)), rng.integers(3, size=15)
    return Call(loss, gradient, args)


@with_bugs("repeated rows assigned once")
def embeddings(rng: Rng, bug: str) -> Call:
    def loss(U: Array, V: Array, users: Array, items: Array, ratings: Array) -> Array:
        return jnp.mean((jnp.sum(U[users] * V[items], axis=1) - ratings) ** 2)

    def gradient(U: Array, V: Array, users: Array, items: Array, ratings: Array) -> tuple[Array, Array]:
        error = 2 * (np.sum(U[users] * V[items], axis=1) - ratings)[:, None] / len(ratings)
        dU, dV = np.zeros_like(U), np.zeros_like(V)
        np.add.at(dU, users, error * V[items])
        if bug:
            dV[items] += error * U[users]
        else:
            np.add.at(dV, items, error * U[users])
        return dU, dV

    data = rng.integers(30, size=40), rng.integers(12, size=40), rng.integers(1, 6, size=40)
    return Call(loss, gradient, (np.zeros((30, 3)), np.zeros((12, 3)), *data), (0, 1))  # a saddle


@with_bugs("derivative in the variance", "log term missing")
def gaussian_likelihood(rng: Rng, bug: str) -> Call:
    def nll(mu: float, sigma: float, x: Array) -> float:
        assert sigma > 0
        return len(x) * math.log(sigma) + np.sum((x - mu) ** 2) / (2 * sigma**2)

    def score(mu: float, sigma: float, x: Array) -> tuple[float, float]:
        dsigma = (bug != "log term missing") * len(x) / sigma - np.sum((x - mu) ** 2) / sigma**3
        scale = 2 * sigma if bug == "derivative in the variance" else 1
        return np.sum(mu - x) / sigma**2, dsigma / scale

    x = rng.normal(170, 0.5, 50)
    return Call(nll, score, (x.mean(), 0.5, x), (0, 1))


@with_bugs("trace term missing", "length scale not in logs")
def gaussian_process(rng: Rng, bug: str) -> Call:
    def nll(theta: Array, D: Array, y: Array) -> float:
        K = np.exp(theta[0] - D / np.exp(2 * theta[1]) / 2) + np.exp(theta[2]) * np.eye(len(y))
        L = linalg.cholesky(K, lower=True)
        return y @ linalg.cho_solve((L, True), y) / 2 + np.log(np.diag(L)).sum()

    def gradient(theta: Array, D: Array, y: Array) -> Array:
        signal, noise = np.exp(theta[0] - D / np.exp(2 * theta[1]) / 2), np.exp(theta[2]) * np.eye(len(y))
        inverse = np.linalg.inv(signal + noise)
        inner = (bug != "trace term missing") * inverse - np.outer(inverse @ y, inverse @ y)
        power = 3 if bug == "length scale not in logs" else 2
        return np.array(
            [np.sum(inner * dK) / 2 for dK in (signal, signal * D / np.exp(power * theta[1]), noise)]
        )

    x = rng.uniform(0, 5, 15)
    return Call(nll, gradient, (np.array([0.0, 0, -6]), (x[:, None] - x) ** 2, np.sin(x)))


@with_bugs("exposure left out")
def sparse_poisson(rng: Rng, bug: str) -> Call:
    def nll(beta: Array, X: Array, counts: Array, exposure: Array) -> float:
        mean = exposure * np.exp(X @ beta)
        return np.sum(mean - special.xlogy(counts, mean) + special.gammaln(counts + 1))

    def gradient(beta: Array, X: Array, counts: Array, exposure: Array) -> Array:
        return X.T @ ((1 if bug else exposure) * np.exp(X @ beta) - counts)

    X = sparse.random_array((60, 8), density=0.3, rng=rng).tocsr()
    return Call(nll, gradient, (np.zeros(8), X, rng.poisson(3, 60), rng.uniform(0.5, 2, 60)))


@with_bugs("last coordinate forgotten", "one interior sign")
def rosenbrock(rng: Rng, bug: str) -> Call:
    def f(x: Array) -> float:
        return float(sum(100.0 * (x[1:] - x[:-1] ** 2.0) ** 2.0 + (1 - x[:-1]) ** 2.0))

    def der(x: Array) -> Array:
        g = np.zeros_like(x)
        g[:-1] = -400 * x[:-1] * (x[1:] - x[:-1] ** 2) - 2 * (1 - x[:-1])
        g[1:] += 200 * (x[1:] - x[:-1] ** 2)
        g[-1] *= bug != "last coordinate forgotten"
        g[137] *= -1 if bug == "one interior sign" else 1
        return g

    return Call(f, der, (np.ones(300),))


@with_bugs("stale activations", "gradients accumulate")
def layer_object(rng: Rng, bug: str) -> Call:
    class Regressor:
        def __init__(self, X: Array, y: Array) -> None:
            self.X, self.y, self.error, self.dw = X, y, None, np.zeros(X.shape[1])

        def loss(self, w: Array) -> float:
            return np.mean((self.X @ w - self.y) ** 2)

        def gradient(self, w: Array) -> Array:
            if self.error is None or bug != "stale activations":
                self.error = self.X @ w - self.y
            if bug != "gradients accumulate":
                self.dw[:] = 0
            self.dw += 2 * self.X.T @ self.error / len(self.y)
            return self.dw  # the same buffer at every call

    model = Regressor(*regression(rng))
    return Call(model.loss, model.gradient, (np.zeros(3),))


@with_bugs("transposed", "symmetry assumed")
def quadratic_form(rng: Rng, bug: str) -> Call:
    A = rng.normal(size=(5, 5))
    slope = {"": A + A.T, "transposed": 2 * A.T, "symmetry assumed": 2 * A}[bug]
    return Call(lambda x: x @ A @ x, lambda x: slope @ x, (np.zeros(5),))


@with_bugs("clipped", "normalised", "rounded", "nan_to_num hides a bug", "on a minibatch")
def training_step(rng: Rng, bug: str) -> Call:
    @jax.jit
    def loss(p: Array, X: Array, y: Array) -> Array:
        return jnp.mean((X @ p["w"] + p["b"] - y) ** 2)

    by_jax = jax.jit(jax.grad(loss))

    def gradient(p: Array, X: Array, y: Array) -> Array:
        rows = slice(-1 if bug == "on a minibatch" else None)
        edit: Function = {
            "clipped": lambda g: jnp.clip(g, -1, 1),
            "normalised": lambda g: g / jnp.linalg.norm(g),
            "rounded": lambda g: jnp.round(g, 3),
            "nan_to_num hides a bug": lambda g: jnp.nan_to_num(jnp.sqrt(g) ** 2),
        }.get(bug, lambda g: g)
        return jax.tree.map(edit, by_jax(p, X[rows], y[rows]))

    X, y = regression(rng)
    return Call(loss, gradient, ({"w": jnp.zeros(3), "b": 0.0}, jnp.asarray(X), jnp.asarray(y)))


@with_bugs("stop_gradient on the mean", "square root of zero under where")
def batch_norm(rng: Rng, bug: str) -> Call:
    def loss(w: Array, X: Array, y: Array) -> Array:
        z = X @ w
        mean = jax.lax.stop_gradient(z.mean()) if bug == "stop_gradient on the mean" else z.mean()
        h = (z - mean) / jnp.sqrt(z.var() + 1e-5)
        safe = h if bug == "square root of zero under where" else jnp.where(h > 0, h, 1)
        return jnp.mean((jnp.where(h > 0, jnp.sqrt(safe) ** 3, 0) - y) ** 2)

    return Call(loss, None, (rng.normal(size=3), *regression(rng)))


@with_bugs("cotangent averaged", "cotangent's first entry", "saves the output", "cotangent clipped")
def elementwise_vjp(rng: Rng, bug: str) -> Call:
    def backward(x: Array, g: Array) -> tuple[Array]:
        used = {"cotangent averaged": g.mean(), "cotangent's first entry": g[0]}.get(bug, g)
        return ((jnp.clip(g, -1, 1) if bug == "cotangent clipped" else used) * jax.nn.sigmoid(x),)

    softplus = jax.custom_vjp(lambda x: jnp.logaddexp(x, 0))
    softplus.defvjp(lambda x: (softplus(x), softplus(x) if bug == "saves the output" else x), backward)
    return Call(lambda w, X, y: jnp.mean((softplus(X @ w) - y) ** 2), None, (np.zeros(3), *regression(rng)))


@with_bugs("cotangent averaged", "cotangent reversed", "cotangent ignored")
def vjp_under_a_sum(rng: Rng, bug: str) -> Call:
    def backward(x: Array, g: Array) -> tuple[Array]:
        used = {"cotangent averaged": g.mean(), "cotangent reversed": g[::-1], "cotangent ignored": 1.0}
        return (used.get(bug, g) * jnp.cos(x),)

    sine = jax.custom_vjp(lambda x: jnp.sin(x))
    sine.defvjp(lambda x: (jnp.sin(x), x), backward)
    return Call(lambda x: sine(x).sum(), None, (rng.normal(size=4),))


@with_bugs("second tangent dropped", "wrong value in the rule")
def two_argument_jvp(rng: Rng, bug: str) -> Call:
    @partial(jax.custom_jvp, nondiff_argnums=(0,))
    def norm(eps: float, a: Array, b: Array) -> Array:
        return jnp.sqrt(a**2 + b**2 + eps)

    @norm.defjvp
    def rule(eps: float, primals: Array, tangents: Array) -> tuple[Array, Array]:
        (a, b), (da, db), value = primals, tangents, norm(eps, *primals)
        slope = (a * da + (bug != "second tangent dropped") * b * db) / value
        return value**2 if bug == "wrong value in the rule" else value, slope

    return Call(lambda a, b: norm(0.1, a, b).sum(), None, (np.ones(3), np.zeros(3)), (0, 1))


@with_bugs("implicit derivative inverted")
def implicit_root(rng: Rng, bug: str) -> Call:
    @jax.custom_vjp
    def root(a: Array) -> Array:
        def newton(x: Array) -> Array:
            return x - (x**3 + x - a) / (3 * x**2 + 1)

        return jax.lax.fori_loop(0, 60, lambda _, x: newton(x), a)

    root.defvjp(lambda a: (root(a), root(a)), lambda x, g: (g * (3 * x**2 + 1) ** (1 if bug else -1),))
    return Call(lambda a: jnp.sum((root(a) - 1) ** 2), None, (rng.normal(size=3),))


@with_bugs("truncated in time")
def recurrent_network(rng: Rng, bug: str) -> Call:
    @jax.tree_util.register_dataclass
    @dataclass
    class Cell:
        W: Array
        U: Array

    def loss(cell: Cell, xs: Array, carry: Function = lambda h: h) -> Array:
        def step(h: Array, x: Array) -> tuple[Array, Array]:
            return jnp.tanh(cell.W @ carry(h) + cell.U @ x), h.sum()

        return jnp.mean(jax.lax.scan(step, jnp.zeros(4), xs)[1] ** 2)

    grad = jax.jit(jax.grad(partial(loss, carry=jax.lax.stop_gradient) if bug else loss))
    cell = Cell(jnp.asarray(0.4 * rng.normal(size=(4, 4))), jnp.asarray(rng.normal(size=(4, 2))))
    return Call(loss, grad, (cell, rng.normal(size=(12, 2))))


@with_bugs("another key", "not rescaled")
def dropout(rng: Rng, bug: str) -> Call:
    def loss(w: Array, X: Array, y: Array, key: Array, keep: float) -> Array:
        return jnp.mean((jax.random.bernoulli(key, keep, X.shape) * X / keep @ w - y) ** 2) / 2

    def gradient(w: Array, X: Array, y: Array, key: Array, keep: float) -> Array:
        mask = jax.random.bernoulli(jax.random.split(key)[0] if bug == "another key" else key, keep, X.shape)
        return (mask * X / (1 if bug == "not rescaled" else keep)).T @ (mask * X / keep @ w - y) / len(y)

    return Call(loss, gradient, (jnp.ones(3), *regression(rng), jax.random.key(0), 0.8))


@with_bugs("m - 1", "sign of one weight")
def float32_globals(rng: Rng, bug: str) -> Call:
    X, y = (part.astype(np.float32) for part in regression(rng))

    def cost(w: Array) -> float:
        return float(np.mean((X @ np.asarray(w, dtype=np.float32) - y) ** 2))

    def gradient(w: Array) -> Array:
        g = 2 * X.T @ (X @ w.astype(np.float32) - y) / (len(y) - (bug == "m - 1"))
        return g * np.float32([1, -1 if bug == "sign of one weight" else 1, 1])

    return Call(cost, gradient, (np.zeros(3, np.float32),))


@with_bugs("+ 1 forgotten")
def entropy(rng: Rng, bug: str) -> Call:
    p = np.array([0.9, 0.0999, 1e-4])
    return Call(lambda p: np.sum(p * np.log(p)), lambda p: np.log(p) + (not bug), (p,))


@with_bugs("one power too low")
def raw_polynomial(rng: Rng, bug: str) -> Call:
    def gradient(c: Array, x: Array, y: Array) -> Array:
        powers = [3, 2, 0 if bug else 1, 0]
        return np.array([np.mean(2 * (np.polyval(c, x) - y) * x**k) for k in powers])

    years = np.arange(1990, 2020)
    args = np.zeros(4), years, rng.normal(50, 5, 30)
    return Call(lambda c, x, y: np.mean((np.polyval(c, x) - y) ** 2), gradient, args)


@with_bugs("returns nothing", "returns the cost", "returns the new weights")
def unfinished(rng: Rng, bug: str) -> Call:
    def cost(w: Array, x: Array, y: Array) -> float:
        return np.mean((w * x - y) ** 2) / 2

    def gradient(w: Array, x: Array, y: Array) -> Array:
        slope = np.mean((w * x - y) * x)
        wrong = {"returns nothing": None, "returns the cost": cost(w, x, y)}
        return w - 0.01 * slope if bug == "returns the new weights" else wrong.get(bug, slope)

    X, y = regression(rng, columns=1)
    return Call(cost, gradient, (0.0, X[:, 0], y))
