"""Naming the likely mistake from how a wrong result relates to the right one over several points."""

from collections.abc import Collection

import numpy as np

from jaxreg.gradcheck.evidence import Evidence
from jaxreg.gradcheck.layout import Layout
from jaxreg.gradcheck.report import Slip
from jaxreg.runtime.errors import printable

_CLOSE = 1e-4
_SLIGHT = 1e-3
_ONE_POINT = "it shows at this point alone: look for a branch or a special case"
_UNNAMED = "not a constant factor: look for a missing term, a wrong variable or a loop's range"


def name_slip(
    coordinate: int, rows: np.ndarray, evidence: Evidence, layout: Layout, row_counts: Collection[int]
) -> tuple[Slip, str]:
    """The kind of slip and a hint. `rows` are the points at which this coordinate is wrong."""
    ours, right, theta = (t[rows, coordinate] for t in (evidence.claimed, evidence.expected, evidence.points))
    if not np.isfinite(ours).all():
        return Slip.NOT_FINITE, "the cost is smooth here, so look for 0/0, an overflow or a `where` over NaN"
    if not ours.any():
        return Slip.MISSING_TERM, "this derivative is missing: it comes out as zero"
    if not right.any():
        return Slip.OTHER, "the cost does not depend on this parameter here"
    slight = np.all(np.abs(ours - right) < _SLIGHT * np.abs(right))
    close = max(_CLOSE, 2 * evidence.tolerance.relative)
    if len(ours) > 1:
        if named := _as_factor(ours, right, row_counts, close):
            return named
        if not slight and (other := _swapped_with(ours, evidence.expected, rows)) is not None:
            return Slip.SWAPPED, f"swapped entries: this is the derivative for {layout.name(other)}"
        terms = {"": np.ones(1), " × the parameter (an L2 penalty?)": theta}
        terms[" × the parameter's sign (an L1 penalty?)"] = np.sign(theta)
        if named := _as_term(right - ours, terms, close):
            return named
    if slight:
        return Slip.OTHER, "nearly right: look for a small term, or a guard in f such as log(p + 1e-9)"
    if evidence.tolerance.is_half:
        return Slip.OTHER, "half precision hides the pattern: check the same code in float32 to name the slip"
    return Slip.OTHER, _UNNAMED if len(ours) > 1 else _ONE_POINT


def name_cost_slip(
    ours: np.ndarray,
    right: np.ndarray,
    points: np.ndarray,
    layout: Layout,
    row_counts: Collection[int],
    tolerance: float,
) -> tuple[Slip, str]:
    """The kind of slip and a hint, from two costs' values at the `points` where they differ."""
    close = max(_CLOSE, 2 * tolerance)
    if not np.isfinite(ours).all():
        return Slip.NOT_FINITE, "the reference is finite here, so look for log(0), 0/0 or an overflow"
    if len(ours) > 1:
        if named := _as_factor(ours, right, row_counts, close):
            return named
        terms = {"": np.ones(1)}
        for leaf, name in enumerate(layout.leaf_names):
            theta = points[:, layout.offsets[leaf] : layout.offsets[leaf + 1]]
            terms[f" × the sum of squares of {printable(name)} (an L2 penalty?)"] = np.sum(theta**2, axis=1)
            terms[f" × the sum of sizes of {printable(name)} (an L1 penalty?)"] = abs(theta).sum(axis=1)
        if named := _as_term(right - ours, terms, close):
            return named
    return Slip.OTHER, _UNNAMED if len(ours) > 1 else _ONE_POINT


def _as_factor(
    ours: np.ndarray, right: np.ndarray, row_counts: Collection[int], close: float
) -> tuple[Slip, str] | None:
    # Any slight error leaves the ratio near 1, so its distance from 1 must be steady too.
    if (factor := _constant(ours / right, close)) is not None and _constant(
        ours / right - 1, 0.05 + 2 * close
    ):
        return _name_factor(factor, row_counts, close)
    return None


def _as_term(missing: np.ndarray, terms: dict[str, np.ndarray], close: float) -> tuple[Slip, str] | None:
    for wording, term in terms.items():
        if (size := _constant(missing / term, close)) is not None:
            return Slip.MISSING_TERM, f"a missing or extra term: add {size:.4g}{wording}"
    return None


def _constant(values: np.ndarray, within: float) -> float | None:
    middle = float(np.median(values))
    return middle if np.all(np.abs(values - middle) < within * abs(middle)) else None


def _swapped_with(ours: np.ndarray, expected: np.ndarray, rows: np.ndarray) -> int | None:
    gaps: np.ndarray = abs(expected[rows[0]] - ours[0])
    candidates = np.flatnonzero(gaps <= _CLOSE * abs(float(ours[0])))
    table: np.ndarray = expected[rows[:, None], candidates]
    matching = (abs(table - ours[:, None]) <= _CLOSE * abs(ours[:, None])).all(axis=0)
    return int(candidates[matching][0]) if matching.any() else None


def _name_factor(factor: float, row_counts: Collection[int], close: float) -> tuple[Slip, str]:
    known: dict[float, str] = {}
    counts = sorted(count for count in row_counts if count > 2)
    for m in counts:
        known[2 * m] = f"a factor of 2m too large with m = {m} (a missing 1/m and a forgotten ½?)"
        known[m / 2] = f"a factor of m/2 too large with m = {m} (divided by 2 instead of m?)"
    for m in counts:  # where two slips give the same factor, the simpler wins
        known[m] = f"a factor of m = {m} too large (a missing 1/m: a sum for a mean?)"
        known[1 / m] = f"a factor of m = {m} too small (an extra 1/m: a mean for a sum?)"
        known[m / (m - 1)] = f"a factor of m/(m − 1) with m = {m} (divided by m − 1?)"
    known[2] = f"a factor of 2 too large (a forgotten ½{', or a missing 1/m' if 2 in row_counts else ''}?)"
    known[0.5] = "a factor of 2 too small (an extra ½?)"
    nearest = min([1.0, *known], key=lambda value: abs(abs(factor) / value - 1))
    recognised = abs(abs(factor) / nearest - 1) < close
    if recognised and nearest == 1 and factor < 0:
        return Slip.SIGN, "the sign is flipped"
    wording = known[nearest] if recognised and nearest != 1 else f"off by a factor of {abs(factor):.7g}"
    return Slip.FACTOR, wording + (", and the sign is flipped" if factor < 0 else "")
