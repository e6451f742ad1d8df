"""Polynomial terms, and the matrices that turn one polynomial basis into another.

Above degree 1, jaxreg summarises, solves and predicts in products of Chebyshev polynomials over each
column's range. Plain powers, and Chebyshev polynomials over another range, are linear combinations of those.
Where the values do not suit them, a recurrence gives other polynomials, which are the same for every set.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from jaxreg.design.terms import NUMBER, Form, Recurrence, layout
from jaxreg.runtime.arrays import Array

type Index = int | slice | list[int] | np.ndarray


class Basis(NamedTuple):
    """The terms of a polynomial. `low` and `high` may have a leading axis: one basis for each set of rows.

    At degree 1 the terms are the columns themselves. Through the origin, each term is its first column
    times a Chebyshev product of one degree less, so that it is exactly zero at zero.
    """

    low: np.ndarray
    high: np.ndarray
    degree: int = 1
    through_origin: bool = False
    groups: tuple[int, ...] = ()
    recurrence: Recurrence = ()

    @property
    def form(self) -> Form:
        return Form(self.degree, self.through_origin, self.groups, self.recurrence)

    @property
    def width(self) -> int:
        return self.form.width(self.low.shape[-1])

    @property
    def centre(self) -> np.ndarray:
        return 0.5 * self.low + 0.5 * self.high

    @property
    def stretch(self) -> np.ndarray:
        """(x − centre)·stretch spans −1 to 1, or is 0 for a constant column."""
        span = self.high - self.low
        return 2 * (span > 0) / (span + (span == 0))

    @property
    def half_range(self) -> np.ndarray:
        return 0.5 * (self.high - self.low)

    @property
    def straight(self) -> tuple[np.ndarray, np.ndarray]:
        """x = the first + the second × its polynomial of degree 1."""
        if not self.recurrence:
            return self.centre, self.half_range
        return 0 * self.low + self.recurrence[1][0], 0 * self.low + np.reciprocal(self.recurrence[0][0])

    @property
    def layout(self) -> tuple[np.ndarray, np.ndarray]:
        return layout(Form(*self[2:5]), self.low.shape[-1])

    def take(self, index: Index) -> "Basis":
        return Basis(self.low[index], self.high[index], *self[2:])

    def terms[A: Array](self, X: A, powers: bool = False) -> A:
        """(..., rows, columns) to (..., rows, terms), for NumPy or JAX arrays. `powers`: plain powers."""
        if self.degree == 1:
            return X
        xp = X.__array_namespace__()
        x = xp.moveaxis(X, -1, 0)
        t = x if powers or self.recurrence else (x - self.centre.T[..., None]) * self.stretch.T[..., None]
        t = t.astype(xp.result_type(t, self.low)).copy()
        table, twice = [xp.ones_like(t), t], 2 * t
        if self.recurrence and not powers:
            steps = np.array(self.recurrence).reshape(3, -1, len(t), *[1] * (t.ndim - 1))
            table = [0 * t, table[0]]
            for a, b, c in steps.swapaxes(0, 1)[: self.degree]:
                table.append((t - b) * a * table[-1] - c * table[-2])
            del table[0]
        for _ in range(self.degree + 1 - len(table)):
            table.append(t * table[-1] if powers else twice * table[-1] - table[-2])
        stacked = xp.stack(table)
        used, exponents = self.layout
        product = stacked[exponents[:, 0], used[:, 0]]
        for slot in range(1, used.shape[1]):
            product *= stacked[exponents[:, slot], used[:, slot]]
        if self.through_origin:
            product *= x[used[:, 0]]
        return xp.moveaxis(product, 0, -1)

    def involving(self, columns: np.ndarray) -> np.ndarray:
        """Which terms have a factor among the columns marked."""
        if self.degree == 1:
            return columns
        used, exponents = layout(Form(self.degree, False, self.groups), self.low.shape[-1])
        return (columns[..., used] & (exponents > 0)).any(axis=-1)

    def of_categories(self) -> np.ndarray:
        """Which terms are products of indicators alone."""
        return ~self.involving(np.array(self.groups or (NUMBER,) * self.low.shape[-1]) == NUMBER)

    def magnitudes(self) -> np.ndarray:
        """For each Chebyshev term, the size against which rounding of the inputs is measured."""
        used, exponents = self.layout
        largest = np.maximum(abs(self.low), abs(self.high))
        steps = np.array(self.recurrence)
        blur = (
            0 * largest + abs(steps[0] * steps[1]).max(axis=0) if self.recurrence else largest * self.stretch
        )
        sizes = 4 * (1 + (np.maximum(blur, 1)[..., used] * exponents).sum(axis=-1))
        return sizes * largest[..., used[:, 0]] if self.through_origin else sizes

    # Each matrix M below has the shape (..., 1 + terms, terms), and new terms = M[0] + old terms @ M[1:].

    def to_range_of(self, other: "Basis") -> np.ndarray:
        """`other`'s terms from this basis's. Well conditioned when `other`'s range contains this one."""
        slope, level = other.stretch * self.half_range, other.stretch * (self.centre - other.centre)
        return self._expand(slope, level, old_chebyshev=True, new_chebyshev=True)

    def to_powers(self) -> np.ndarray:
        """Plain powers from this basis's terms."""
        if self.recurrence:
            a, b, c = np.array(self.recurrence)[:, : self.degree].transpose(0, 2, 1)
            k, times_x = np.arange(self.degree), np.zeros((len(a), self.degree + 1, self.degree + 1))
            times_x[:, k + 1, k], times_x[:, k, k], times_x[:, k[:-1], k[1:]] = 1 / a, b, (c / a)[:, 1:]
            columns = [np.linalg.matrix_power(times_x, power)[..., 0] for power in range(self.degree + 1)]
            return self._for_each_set(np.stack(columns, axis=-1))
        return self._expand(self.half_range, self.centre, old_chebyshev=True, new_chebyshev=False)

    def from_powers(self, widen: Callable[[np.ndarray], np.ndarray] = np.asarray) -> np.ndarray:
        """This basis's terms from plain powers, in the precision that `widen` gives."""
        if self.recurrence:
            one = widen(np.eye(1, self.degree + 1).repeat(self.low.shape[-1], axis=0))
            columns = [0 * one, one]
            for a, b, c in widen(np.array(self.recurrence)).swapaxes(0, 1)[: self.degree, ..., None]:
                columns.append(a * (np.roll(columns[-1], 1, axis=1) - b * columns[-1]) - c * columns[-2])
            return self._for_each_set(np.stack(columns[1:], axis=-1))
        stretch = widen(self.stretch)
        return self._expand(stretch, stretch * -self.centre, old_chebyshev=False, new_chebyshev=True)

    def _for_each_set(self, by_column: np.ndarray) -> np.ndarray:
        return self._multiply_out(np.broadcast_to(by_column, (*self.low.shape, *by_column.shape[1:])))

    def _expand(
        self, slope: np.ndarray, level: np.ndarray, old_chebyshev: bool, new_chebyshev: bool
    ) -> np.ndarray:
        """Writes the new polynomials of (slope·t + level) in the old polynomials of t."""
        size = self.degree + 1
        identity, times_t = np.eye(size), np.eye(size, k=-1)
        if old_chebyshev:
            times_t = 0.5 * (times_t + times_t.T)
            times_t[1, 0] = 1
        times = slope[..., None, None] * times_t + level[..., None, None] * identity
        columns = [np.broadcast_to(identity[:, :1], (*slope.shape, size, 1)), times[..., :1]]
        for _ in range(self.degree - 1):
            product = times @ columns[-1]
            columns.append(2 * product - columns[-2] if new_chebyshev else product)
        return self._multiply_out(np.concatenate(columns, axis=-1))

    def _multiply_out(self, by_column: np.ndarray) -> np.ndarray:
        """From one change of basis for each column to the change for their products."""
        used, exponents = self.layout
        old = np.zeros((1 + len(used), self.low.shape[-1]), np.int8)
        np.put_along_axis(old[1:], used, exponents, axis=1)
        matrix = np.ones((*by_column.shape[:-3], len(old), len(used)), by_column.dtype)
        unmatched = old.sum(axis=1, dtype=np.int8)[:, None]
        for column, exponent in zip(used.T, exponents.T, strict=True):
            matrix *= by_column[..., column, old[:, column], exponent]
            unmatched = unmatched - old[:, column]
        matrix *= unmatched == 0
        if self.through_origin:
            matrix *= np.append(-1, used[:, 0])[:, None] == used[:, 0]
        return matrix
