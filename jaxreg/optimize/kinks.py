"""Costs with a kink or a wall where a parameter is zero, and the exact minimum of such a quadratic.

The method guesses which parameters are not zero, and solves for those. It takes as many rounds however
ill-conditioned the cost is, and its zeros are exact. The arrays may be NumPy's or JAX's.
"""

from typing import NamedTuple

import numpy as np

from jaxreg.runtime.control import either, repeat

_FIRST_ENTRANTS = 16


class Kinks(NamedTuple):
    """How steeply the cost rises to either side of each parameter's zero. Infinity is a wall."""

    left: np.ndarray
    right: np.ndarray

    def slopes(self, v: np.ndarray) -> np.ndarray:
        xp = v.__array_namespace__()
        return xp.where(v < 0, -self.left, self.right * (v > 0))

    def steepest(self, v: np.ndarray, gradient: np.ndarray) -> np.ndarray:
        """At a zero, what is left of the gradient once the kink has resisted it."""
        xp = v.__array_namespace__()
        return gradient + xp.minimum(xp.maximum(-gradient, -self.left), self.right) * (v == 0)

    def sides(self, v: np.ndarray, slope: np.ndarray) -> np.ndarray:
        """The side of its kink that each parameter is on, or is about to go to."""
        xp = v.__array_namespace__()
        return xp.sign(xp.where(v == 0, -slope, v))

    def stopped(self, sides: np.ndarray, v: np.ndarray) -> np.ndarray:
        """With zero for each parameter that has left its side."""
        return v.__array_namespace__().where((self.left > 0) & (v * sides <= 0), 0, v)


class Factored(NamedTuple):
    """The Hessian FᵀF + ridge·I, for an F so wide that the product must not be formed."""

    F: np.ndarray
    ridge: float

    def __matmul__(self, v: np.ndarray) -> np.ndarray:
        return self.F.T @ (self.F @ v) + self.ridge * v

    def diagonal(self) -> np.ndarray:
        return np.einsum("ij,ij->j", self.F, self.F) + self.ridge

    def block(self, index: np.ndarray) -> np.ndarray:
        columns = self.F[:, index]
        return columns.T @ columns + self.ridge * np.eye(len(index))


type Hessian = np.ndarray | Factored


def solve_on(hessian: Hessian, free: np.ndarray, right: np.ndarray) -> np.ndarray:
    """The Hessian's inverse times `right`, in the free parameters. Rounding must not leave it singular."""
    xp, numbers = right.__array_namespace__(), np.finfo(right.dtype)
    damping, least = 100 * numbers.eps, numbers.tiny**0.25
    if xp is not np:
        assert not isinstance(hessian, Factored)
        added = xp.where(free, damping * hessian.diagonal() + least, 1)
        return xp.linalg.solve(hessian * (free & free[:, None]) + xp.diag(added), right * free)
    index, solution = free.nonzero()[0], np.zeros(len(right))
    block = hessian.block(index) if isinstance(hessian, Factored) else hessian.take(index, 0).take(index, 1)
    diagonal = block.reshape(-1)[:: len(index) + 1]
    diagonal += damping * diagonal + least
    solution[index] = np.linalg.solve(block, right[index])
    return solution


class _Guess(NamedTuple):
    v: np.ndarray
    gradient: np.ndarray
    slope: np.ndarray
    free: np.ndarray
    going: np.ndarray
    rounds: np.ndarray | int


def kinked_minimum(hessian: Hessian, gradient: np.ndarray, start: np.ndarray, kinks: Kinks) -> np.ndarray:
    """Of the quadratic that has this gradient at `start`, plus the kinks."""
    xp, size, kinked = gradient.__array_namespace__(), len(start), kinks.left > 0
    roots = xp.sqrt(hessian.diagonal())
    roots, eps = xp.where(roots > 0, roots, 1), np.finfo(gradient.dtype).eps
    initial = (abs(gradient) / roots).max()

    def at(v: np.ndarray, moved: bool = True) -> tuple[np.ndarray, np.ndarray]:
        smooth = gradient + hessian @ (v - start) if moved else gradient
        return smooth, kinks.steepest(v, smooth + kinks.slopes(v))

    def widened(v: np.ndarray, rounds: np.ndarray | int, moved: bool = True) -> _Guess:
        """Frees the zeros that are pushed hardest: at most as many as are free already."""
        (smooth, slope), held = at(v, moved), kinked & (v == 0)
        push, noise = abs(slope) / roots, 1000 * eps * (initial + (abs(v - start) * roots).max())
        noise += eps * (abs(v) @ roots)  # no step is finer than the rounding of v
        entering = held & (push > noise)
        if size > _FIRST_ENTRANTS:
            most = xp.minimum(xp.maximum(size - held.sum(), _FIRST_ENTRANTS), size)
            entering &= push >= xp.sort(push * held)[size - most]
        return _Guess(v, smooth, slope, ~held | entering, push.max() > noise, rounds)

    def advance(guess: _Guess) -> _Guess:
        v, smooth, slope, free, going, rounds = guess
        step, sides = -solve_on(hessian, free, slope), kinks.sides(v, slope)
        crossing = kinked & ((v + step) * sides < 0)

        def narrowed() -> _Guess:
            # Stopping all that cross is quick. Where it gains nothing, stop the first, which always does.
            leap = xp.where(crossing, -v, step)
            ratios = xp.where(crossing, -v / xp.where(crossing, step, 1), 2)
            gains = (smooth + kinks.slopes(sides) + 0.5 * (hessian @ leap)) @ leap < 0
            stopped = xp.where(gains, crossing, ratios == ratios.min())
            moved = xp.where(stopped, 0, v + step * xp.where(gains, 1, ratios.min()))
            return _Guess(moved, *at(moved), free & ~stopped, going, rounds + 1)

        return either(crossing.any(), narrowed, lambda: widened(v + step, rounds + 1))

    first = widened(start, xp.asarray(0), moved=False)
    return repeat(lambda guess: guess.going & (guess.rounds < 100 + 20 * size), advance, first).v
