import numpy as np
from scipy.optimize import linprog


def zscores(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


def rows(loss="squared", count=300, columns=4, seed=0):
    """Correlated columns in unequal units, of which every other one matters, and a y that suits the loss."""
    generator = np.random.default_rng(seed)
    Z = generator.normal(size=(count, columns)) + 0.5 * generator.normal(size=(count, 1))
    linear = Z @ np.resize([0.8, 0, -0.5, 0], columns) / max(1, columns / 4) ** 0.5 + 0.3
    if loss == "logistic":
        y = generator.logistic(size=count) < linear
    else:
        y = (
            generator.poisson(np.exp(linear))
            if loss == "poisson"
            else linear + generator.standard_t(4, count)
        )
    return Z * np.geomspace(0.1, 100, columns) + 2, y.astype(float)


def linear_program(Z, y, level, l1=0.0, weights=None, positive=False):
    """The least pinball cost, and the intercept and coefficients that have it."""
    (count, width), identity = Z.shape, np.eye(len(y))
    shares = np.ones(count) / count if weights is None else weights / weights.sum()
    prices = np.concatenate([[0], np.full(2 * width, l1), level * shares, (1 - level) * shares])
    bounds = (
        [(None, None)]
        + [(0, None)] * width
        + [(0, 0 if positive else None)] * width
        + [(0, None)] * 2 * count
    )
    best = linprog(
        prices, A_eq=np.column_stack([np.ones(count), Z, -Z, identity, -identity]), b_eq=y, bounds=bounds
    )
    return best.fun, np.append(best.x[0], best.x[1 : 1 + width] - best.x[1 + width : 1 + 2 * width])


def assert_optimal(gradient, w, l1, positive=False, tolerance=1e-9):
    """The conditions that make w the minimum of a convex cost with this smooth gradient, plus l1·‖w‖₁."""
    assert not (positive and (w < 0).any())
    np.testing.assert_allclose(gradient[w != 0], -l1 * np.sign(w[w != 0]), rtol=0, atol=tolerance)
    assert ((-gradient if positive else abs(gradient))[w == 0] <= l1 + tolerance).all()
