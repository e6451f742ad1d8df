"""The minima of quadratics for a whole range of kinks, followed from one change of their zeros to the next.

Between changes a minimum moves on a line. Each change sweeps one parameter into or out of the Hessian, which
is kept as the sweeps so far, so it costs one product with a vector. Rounding can lead that astray, so every
answer is checked, and mended if need be.
"""

import numpy as np

from jaxreg.optimize.kinks import Factored, Kinks, kinked_minimum

_MOST_VALUES = 30_000_000
_COLLINEAR = 1e-10


def kinked_paths(
    F: np.ndarray, y: np.ndarray, ridge: float, strengths: np.ndarray, wall: float
) -> np.ndarray:
    """Minimises ½‖F·v − y‖² + ½·ridge·‖v‖² + strength·‖v‖₁ for each F of a stack: (F, strength, v).

    The strengths fall. `wall` is infinity to keep v from being negative, and otherwise 0.
    """
    (count, rows, size), pull = F.shape, np.vecmat(y, F)
    gram = None if size > 2 * rows else F.mT @ F
    if gram is not None:
        np.einsum("sii->si", gram)[:] += ridge
    roots = np.sqrt(np.einsum("sij,sij->sj", F, F) + ridge)
    roots[roots == 0] = 1
    paths, reached = np.zeros((count, len(strengths), size)), np.full(count, np.inf)
    if len(strengths) > 2 + size / 200:
        reached = _follow(paths, F, gram, ridge, pull, roots, strengths, wall)

    left = pull[:, None] - (paths @ gram if gram is not None else paths @ F.mT @ F + ridge * paths)
    limits = strengths[:, None]
    faults = np.where(
        paths == 0, np.maximum(left, -left - wall) - limits, abs(left - limits * np.sign(paths))
    )
    noise = (
        1e-13 * size**0.5 * (abs(pull / roots).max(axis=1)[:, None] + abs(paths * roots[:, None]).max(axis=2))
    )
    for s, p in np.argwhere(~((faults / roots[:, None]).max(axis=2) <= noise)).tolist():
        hessian = Factored(F[s], ridge) if gram is None else gram[s]
        near = (
            paths[s, p]
            if strengths[p] >= reached[s] and np.isfinite(noise[s, p])
            else paths[s, p - 1]
            if p
            else 0 * pull[s]
        )
        right = np.full(size, strengths[p])
        paths[s, p] = kinked_minimum(hessian, hessian @ near - pull[s], near, Kinks(right + wall, right))
    return paths + 0.0  # no zero has a sign


def _follow(
    paths: np.ndarray,
    F: np.ndarray,
    gram: np.ndarray | None,
    ridge: float,
    pull: np.ndarray,
    roots: np.ndarray,
    strengths: np.ndarray,
    wall: float,
) -> np.ndarray:
    """Fills in the paths, and gives the least strength that each has reached.

    With the Hessian's diagonal scaled to 1, `x` holds each parameter that is not zero, and the pull on each
    that is. `rates` is how x changes as the strength falls, and `sides` the signs times the scaled kinks.
    """
    (count, rows, size), each, unit = F.shape, np.arange(len(F)), 1 / roots
    x, strength = pull * unit, np.maximum(abs(pull).max(axis=1), strengths[0])
    rates, sides, barred = np.zeros((3, count, size))
    most = min(4 * (size if ridge else min(rows, size)) + 8, _MOST_VALUES // (count * size))
    sweeps, pivots = np.empty((count, min(most, size + size // 8 + 8), size)), np.empty((count, most))
    knots, points = [strength], [0 * x]
    for k in range(most):
        # How far the strength can fall before each parameter reaches zero, or leaves it upwards or downwards.
        free, room = sides != 0, strength[:, None] * unit
        gaps = np.array([np.where(free, sides * x, room - x), room + x + wall])
        paces = np.array([np.where(free, -sides * rates, unit + rates), (unit - rates) * ~free])
        falls = (
            (np.where(paces > 0, gaps.clip(min=0) / paces, np.inf) + barred).swapaxes(0, 1).reshape(count, -1)
        )
        event = falls.argmin(axis=1)
        fall, j = np.minimum(falls[each, event], strength - strengths[-1]), event % size
        x += fall[:, None] * rates
        strength, going = strength - fall, fall < strength - strengths[-1]
        leaving = free[each, j] & going
        x[each, j] *= ~leaving
        knots.append(strength)
        points.append(x * free)
        if not going.any():
            break

        if gram is None:
            column = np.vecmat(F[each, :, j], F)
            column[each, j] += ridge
        else:
            column = gram[each, j]
        column *= unit * unit[each, j][:, None]
        column -= np.vecmat(sweeps[each, :k, j] / pivots[:, :k], sweeps[:, :k])
        pivot = column[each, j] = column[each, j] - 2 * leaving
        usable = going & (leaving | (pivot > _COLLINEAR))
        barred[each, j] = np.where(going & ~usable, np.inf, 0)
        way, before = 1.0 - 2 * leaving, sides[each, j]
        after = np.where(usable, ~leaving * unit[each, j] * (1.0 - 2 * (event >= size)), before)
        x[each, j] = np.where(usable, strength * before, x[each, j])
        sides[each, j] = after
        rates -= column * (after - before)[:, None]
        column[each, j] -= way
        if k == sweeps.shape[1]:
            sweeps = np.concatenate([sweeps, np.empty_like(sweeps)], axis=1)
        sweeps[:, k], pivots[:, k] = column, np.where(usable, pivot, np.inf)
        rates += column * (np.vecdot(column, sides) / pivots[:, k])[:, None]
        rates[each, j] += 2 * usable * after

    at, values = np.array(knots), np.array(points)
    later = (at[:, :, None] > strengths).sum(axis=0).clip(1, len(at) - 1)
    low, high = at[later, each[:, None]], at[later - 1, each[:, None]]
    share = np.where(high > low, (high - strengths) / (high - low), 1).clip(0, 1)[..., None]
    paths[:] = (share * values[later, each[:, None]] + (1 - share) * values[later - 1, each[:, None]]) * unit[
        :, None
    ]
    np.maximum(paths, 0 if wall else -np.inf, out=paths)
    return strength
