"""Slow, plain implementations of the specification. They share no code with jaxreg."""

import itertools
from typing import NamedTuple

import mpmath
import numpy as np
from numpy.polynomial import chebyshev
from scipy import optimize

SCALES = ("zscore", "mean", "max", "none")
BASES = ("orthogonal", "power")


def problem(seed=0, rows=40, columns=3):
    """Columns of mildly different scales and means, and a noisy, slightly curved y."""
    generator = np.random.default_rng(seed)
    X = generator.normal(size=(rows, columns)) * generator.uniform(0.5, 2, columns)
    X += generator.uniform(-1, 1, columns)
    return X, 3 + X @ generator.normal(size=columns) + 0.3 * X[:, 0] ** 2 + 0.5 * generator.normal(size=rows)


def assert_close(actual, expected, tolerance=1e-9):
    """Equal relative to the largest entry, for vectors in which some entries may be zero."""
    expected = np.asarray(expected, float)
    assert np.shape(actual) == expected.shape
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * np.abs(expected).max())


def rmse(prediction, y):
    return np.sqrt(np.mean((prediction - y) ** 2))


def exponents(columns, degree):
    """Each term's power of each column, in scikit-learn's order."""
    return [
        np.bincount(term, minlength=columns)
        for total in range(1, degree + 1)
        for term in itertools.combinations_with_replacement(range(columns), total)
    ]


def scaler(X, scale="zscore", degree=1, basis="orthogonal", intercept=True):
    """Learns the terms and their scaling from X, and returns the function that applies them."""
    low, high = X.min(axis=0), X.max(axis=0)

    def terms(rows):
        powers = exponents(X.shape[1], degree)
        if degree == 1 or basis == "power":
            return np.column_stack([np.prod(rows**power, axis=1) for power in powers])
        table = chebyshev.chebvander((2 * rows - low - high) / (high - low), degree)
        return np.column_stack([table[:, range(len(low)), power].prod(axis=1) for power in powers])

    T = terms(X)
    shift = T.mean(axis=0) if intercept and scale in ("zscore", "mean") else 0
    divisor = {"zscore": T.std(axis=0), "mean": np.ptp(T, axis=0), "max": np.abs(T).max(axis=0), "none": 1}
    return lambda rows: (terms(rows) - shift) / divisor[scale]


def design(X, intercept=True, **options):
    """The scaled terms behind the intercept's column, which is zero if there is no intercept."""
    return np.column_stack([np.full(len(X), float(intercept)), scaler(X, intercept=intercept, **options)(X)])


def penalty(Z, l2):
    return l2 * (np.arange(Z.shape[1]) > 0)


def curvatures(Z, l2=0):
    return np.linalg.eigvalsh(Z.T @ Z / len(Z) + np.diag(penalty(Z, l2)))


def loss_and_slope(residual, loss, delta):
    if loss == "squared":
        return residual**2 / 2, residual
    if loss == "huber":
        inner = np.clip(residual, -delta, delta)
        return inner * (residual - inner / 2), inner
    assert loss == "log_cosh"
    delta = delta or 1
    scaled = residual / delta
    return delta**2 * (np.logaddexp(scaled, -scaled) - np.log(2)), delta * np.tanh(scaled)


def cost_and_gradient(theta, Z, y, l2=0, loss="squared", delta=None, weights=None):
    """Row by row, as in the course. theta is the intercept, then the weights."""
    weights = np.ones(len(y)) if weights is None else weights
    losses, slopes = loss_and_slope(Z @ theta - y, loss, delta)
    gradient = np.zeros_like(theta)
    for row, slope in zip(Z, weights * slopes, strict=True):
        gradient += slope * row
    ridge, m = penalty(Z, l2) * theta, weights.sum()
    return weights @ losses / m + ridge @ theta / 2, gradient / m + ridge


def plain():
    return lambda gradient: gradient


def momentum(decay=0.9, nesterov=False):
    velocity = 0

    def direction(gradient):
        nonlocal velocity
        velocity = gradient + decay * velocity
        return gradient + decay * velocity if nesterov else velocity

    return direction


def adam():
    first = second = count = 0

    def direction(gradient):
        nonlocal first, second, count
        first, second, count = 0.9 * first + 0.1 * gradient, 0.999 * second + 0.001 * gradient**2, count + 1
        return first / (1 - 0.9**count) / (np.sqrt(second / (1 - 0.999**count)) + 1e-8)

    return direction


class Run(NamedTuple):
    history: np.ndarray
    path: np.ndarray
    gradients: np.ndarray


def descend(Z, y, alpha, steps, start=None, rule=plain, schedule=lambda done: 1, **cost):
    theta, direction = np.zeros(Z.shape[1]) if start is None else np.append(start[1], start[0]), rule()
    gradient, entries = cost_and_gradient(theta, Z, y, **cost)[1], []
    for done in range(steps):
        theta, before = theta - alpha * schedule(done) * direction(gradient), gradient
        value, gradient = cost_and_gradient(theta, Z, y, **cost)
        entries.append((value, theta, before))
    return Run(*map(np.array, zip(*entries, strict=True)))


def descend_in_batches(Z, y, alpha, epochs, batch_size, seed, rule=plain, schedule=lambda done: 1, **cost):
    """The cost after each epoch, and the last parameters. Each epoch draws a permutation from NumPy."""
    theta, direction, generator = np.zeros(Z.shape[1]), rule(), np.random.default_rng(seed)
    history, done = [], itertools.count()
    for _ in range(epochs):
        for rows in np.split(generator.permutation(len(y)), range(batch_size, len(y), batch_size)):
            gradient = cost_and_gradient(theta, Z[rows], y[rows], **cost)[1]
            theta = theta - alpha * schedule(next(done)) * direction(gradient)
        history.append(cost_and_gradient(theta, Z, y, **cost)[0])
    return np.array(history), theta


def parameters(model):
    return np.append(model.scaled_intercept, model.scaled_coef)


def coefficients(model):
    return np.append(model.intercept, model.coef)


def ridge(Z, y, l2=0):
    """The minimum of squared loss with the weights of least norm. Z's first column is the intercept's."""
    mean, level = Z[:, 1:].mean(axis=0) * Z[0, 0], y.mean() * Z[0, 0]
    stacked = np.vstack([Z[:, 1:] - mean, np.sqrt(l2 * len(y)) * np.eye(len(mean))])
    w = np.linalg.lstsq(stacked, np.append(y - level, np.zeros(len(mean))), rcond=1e-12)[0]
    return np.append(level - mean @ w, w)


def minimum(Z, y, **cost):
    """SciPy's optimum of any built-in loss."""
    return optimize.minimize(
        lambda theta: cost_and_gradient(theta, Z, y, **cost), ridge(Z, y), jac=True, options={"gtol": 1e-11}
    )


def exact_least_squares(X, y, degree=1, intercept=True, weights=None):
    """The intercept and plain-power coefficients, from the normal equation in 150 digits."""
    X = np.reshape(X, (len(y), -1))
    with mpmath.workdps(150):
        precise = np.vectorize(lambda value: mpmath.mpf(float(value)), otypes=[object])
        powers = [np.zeros(X.shape[1], int)] * intercept + exponents(X.shape[1], degree)
        A = np.column_stack([np.prod(precise(X) ** power.astype(object), axis=1) for power in powers])
        weighted = A.T if weights is None else A.T * precise(weights)
        solution = mpmath.lu_solve(mpmath.matrix(weighted @ A), mpmath.matrix(weighted @ precise(y)))
        return np.array([0.0] * (not intercept) + [float(value) for value in solution])


def held_out_errors(X, y, labels, train, weights=None):
    """The mean squared error over all held-out rows, and each fold's. `train(rows)` returns a predictor."""
    weights, squares = np.ones(len(y)) if weights is None else weights, np.empty(len(y))
    folds = [labels == label for label in np.unique(labels)]
    for fold in folds:
        squares[fold] = (train(~fold)(X[fold]) - y[fold]) ** 2
    return np.average(squares, weights=weights), [np.average(squares[f], weights=weights[f]) for f in folds]
