"""Which products of columns a polynomial holds, in scikit-learn's order."""

import functools
import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

NUMBER, ALONE = -1, -2

type Recurrence = tuple[tuple[tuple[float, ...], ...], ...]
"""(a, b, c), each by degree and then by column, in P[k + 1] = a·(x − b)·P[k] − c·P[k − 1]."""


class Form(NamedTuple):
    """A polynomial, apart from the ranges of its columns."""

    degree: int = 1
    through_origin: bool = False
    groups: tuple[int, ...] = ()
    """For each column NUMBER, or the categorical column that it indicates a level of; empty for numbers only.

    A term has at most one factor from such a column: an indicator's square is itself, and two levels never
    meet. ALONE marks a level that is in no product, because the other levels' products already cover it.
    """
    recurrence: Recurrence = ()
    """Of each column's polynomials, in place of Chebyshev's over its range."""

    def width(self, columns: int) -> int:
        if self.degree == 1 or not self.groups:
            return math.comb(columns + self.degree, self.degree) - 1
        sizes, ways = Counter(self.groups), [1] + [0] * self.degree
        numbers, alone = sizes.pop(NUMBER, 0), sizes.pop(ALONE, 0)
        for size in sizes.values():  # ways[k] counts the products of k indicators
            ways = [these + size * fewer for these, fewer in zip(ways, [0, *ways], strict=False)]
        return alone - 1 + sum(n * math.comb(numbers + self.degree - k, numbers) for k, n in enumerate(ways))

    def names(self, columns: Sequence[str]) -> list[str]:
        """Such as `size`, `size^2` and `size*age`."""
        if self.degree == 1:
            return list(columns)
        factors = [name if name.isidentifier() else f"({name})" for name in columns]
        products = [
            "*".join(factors[j] if power == 1 else f"{factors[j]}^{power}" for j, power in term.items())
            for term in _terms(self, len(columns))[len(columns) :]
        ]
        return [*columns, *products]


def _terms(form: Form, columns: int) -> list[Counter[int]]:
    groups = form.groups or (NUMBER,) * columns
    ends = {group: j + 1 for j, group in enumerate(groups)} | {ALONE: columns}
    following = [j if group == NUMBER else ends[group] for j, group in enumerate(groups)]
    terms = newest = [[j] for j in range(columns)]
    for _ in range(form.degree - 1):
        newest = [[*t, j] for t in newest for j in range(following[t[-1]], columns) if groups[j] != ALONE]
        terms = terms + newest
    return list(map(Counter, terms))


@functools.lru_cache(maxsize=64)
def layout(form: Form, columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Each term's columns and their powers: two arrays (terms, slots), filled up with unused columns."""
    slots = min(columns, form.degree)
    used, powers = [], []
    for term in _terms(form, columns):
        used.append([*term, *(j for j in range(slots) if j not in term)][:slots])
        powers.append([term[j] for j in used[-1]])
        powers[-1][0] -= form.through_origin
    return np.array(used), np.array(powers)
