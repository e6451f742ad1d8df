"""All that squared loss needs to know about sets of rows, and how such sets merge."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxreg.design.basis import Basis, Index
from jaxreg.design.gram import trusted_cholesky
from jaxreg.runtime.linalg import triangular, with_rows

_FEW_FOLDS = 5
_POOLED_VALUES = 1_000_000
_WORTH_A_GRAM = 100  # columns


class Moments(NamedTuple):
    """The means and covariance of [terms, y], for each of several sets of rows along the first axis.

    The mean is `origin + offset`, with `origin` a value from the data: the differences between means
    near 1e9 would otherwise lose their last digits. factorᵀ·factor is the population covariance, and
    `factor` is upper triangular, except that at degree 1 it need not be if it has fewer rows than terms.
    """

    basis: Basis
    rows: np.ndarray
    weight: np.ndarray
    origin: np.ndarray
    offset: np.ndarray
    factor: np.ndarray

    @property
    def sets(self) -> int:
        return len(self.rows)

    @property
    def mean(self) -> np.ndarray:
        return self.origin + self.offset

    def take(self, index: Index) -> "Moments":
        return Moments(self.basis.take(index), *(field[index] for field in self[1:]))

    def in_basis(self, basis: Basis) -> "Moments":
        """The same rows, with their Chebyshev terms taken over other ranges."""
        if basis.degree == 1 or basis.recurrence:
            return self._replace(basis=basis)
        moved = np.flatnonzero(((basis.low != self.basis.low) | (basis.high != self.basis.high)).any(axis=1))
        origin, offset, factor = self.origin.copy(), self.offset.copy(), self.factor.copy()
        if len(moved):
            change = self.basis.take(moved).to_range_of(basis.take(moved))
            factor[moved, :, :-1] = factor[moved, :, :-1] @ change[:, 1:]
            offset[moved, :-1] = change[:, 0] + (self.mean[moved, None, :-1] @ change[:, 1:])[:, 0]
            origin[moved, :-1] = 0
        return self._replace(basis=basis, origin=origin, offset=offset, factor=factor)

    def at_degree(self, degree: int) -> "Moments":
        """A lower degree is the leading columns; degree 1 goes back to the columns as they were given."""
        old = self.basis
        if degree == old.degree:
            return self
        width = old._replace(degree=degree).width
        kept = np.append(np.arange(width), -1)
        origin, offset = self.origin[:, kept], self.offset[:, kept]
        factor = self.factor[:, : width + 1, kept]
        if factor.shape[1] > width:
            factor[:, width, -1] = np.linalg.norm(self.factor[:, width:, -1], axis=1)
        if degree == 1 and not old.through_origin:
            origin[:, :-1], unit = old.straight
            factor[..., :-1] *= unit[:, None]
            offset[:, :-1] = self.mean[:, :width] * unit
        return Moments(old._replace(degree=degree), self.rows, self.weight, origin, offset, factor)

    def about_zero(self) -> "Moments":
        """Second moments in place of the covariance, as a fit without an intercept needs."""
        zero = np.zeros_like(self.origin)
        factor = triangular(np.concatenate([self.mean[:, None], self.factor], axis=1))
        return self._replace(origin=zero, offset=zero, factor=factor)

    def pool(self, members: np.ndarray) -> "Moments":
        """One merged set for each row of `members`, which lists sets and may end in -1 for none."""
        step = max(1, _POOLED_VALUES // (members.shape[1] * self.factor.shape[2] ** 2))
        if len(members) > step:
            return concatenate([self.pool(members[i : i + step]) for i in range(0, len(members), step)])
        count, size = members.shape
        present = members >= 0
        members = np.where(present, members, members[:, :1])
        low, high = self.basis.low[members].min(axis=1), self.basis.high[members].max(axis=1)
        basis = self.basis._replace(low=low, high=high)
        parts = self.take(members.ravel()).in_basis(basis.take(np.arange(count).repeat(size)))
        origin, offset = parts.origin.reshape(count, size, -1), parts.offset.reshape(count, size, -1)

        weights = self.weight[members] * present
        weight = weights.sum(axis=1)
        share = (weights / weight[:, None])[..., None]
        gaps = (origin - origin[:, :1]) + (offset - offset[:, :1])
        gap = (share * gaps).sum(axis=1, keepdims=True)
        within = parts.factor.reshape(count, size, -1, gaps.shape[-1])
        stacked = np.concatenate([within, (gaps - gap)[:, :, None]], axis=2) * np.sqrt(share)[..., None]
        factor = _factors(stacked.reshape(count, -1, gaps.shape[-1]))
        rows = (self.rows[members] * present).sum(axis=1)
        return Moments(basis, rows, weight, origin[:, 0], offset[:, 0] + gap[:, 0], factor)

    def total(self) -> "Moments":
        return self if self.sets == 1 else self.pool(np.arange(self.sets)[None])

    def training_sets(self) -> "Moments":
        """All the sets merged, then all but the first, all but the second and so on, in linear time."""
        index = np.arange(self.sets)
        if self.sets <= _FEW_FOLDS:
            others = [[*np.delete(index, fold), -1] for fold in index]
            return self.pool(np.array([index, *others]))
        sibling = np.where(index ^ 1 < self.sets, index ^ 1, -1)
        outside_pairs = self.pool(np.column_stack([index, sibling])[::2]).training_sets()
        partner = np.where(sibling < 0, -1, outside_pairs.sets + sibling)
        members = np.vstack([[0, -1], np.column_stack([1 + index // 2, partner])])
        return concatenate([outside_pairs, self]).pool(members)


def _factors(stacks: np.ndarray) -> np.ndarray:
    if not _WORTH_A_GRAM < stacks.shape[2] < stacks.shape[1] / 2:
        return triangular(stacks)
    quick = (trusted_cholesky(rows.T @ rows) for rows in stacks)
    return np.array([triangular(rows) if R is None else R for rows, R in zip(stacks, quick, strict=True)])


def concatenate(parts: Sequence[Moments]) -> Moments:
    if len(parts) == 1:
        return parts[0]
    height = max(part.factor.shape[1] for part in parts)
    low, high = (np.concatenate([part.basis[end] for part in parts]) for end in (0, 1))
    padded = (part._replace(factor=with_rows(part.factor, height))[1:] for part in parts)
    fields = (np.concatenate(field) for field in zip(*padded, strict=True))
    return Moments(parts[0].basis._replace(low=low, high=high), *fields)
