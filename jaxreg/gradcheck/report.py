"""What a gradient check found, as data and as text."""

import math
from collections import Counter
from dataclasses import asdict, dataclass
from enum import StrEnum

from jaxreg.runtime.errors import listing, printable
from jaxreg.runtime.strict_json import Json, strict_fields

_MOST_SHOWN = 8


class Slip(StrEnum):
    """The kinds of mistake that a report can name."""

    SIGN = "sign"
    FACTOR = "factor"
    MISSING_TERM = "missing_term"
    SWAPPED = "swapped"
    SHAPE = "shape"
    NOT_FINITE = "not_finite"
    DERIVATIVE_RULE = "derivative_rule"
    OTHER = "other"


@dataclass(frozen=True)
class Mismatch:
    """One wrong coordinate, at the given point if it shows there and otherwise at a probe."""

    name: str
    index: int  # into the flattened parameters
    at_given_point: bool
    parameter: float  # this coordinate's value at that point
    claimed: float
    expected: float
    autodiff: float | None
    finite_difference: float | None
    relative_error: float
    slip: Slip
    hint: str

    def __str__(self) -> str:
        witnesses = {"jax.grad": self.autodiff, "finite differences": self.finite_difference}
        values = "".join(f", {who} {value:.8g}" for who, value in witnesses.items() if value is not None)
        where = "" if self.at_given_point else f" (at a probe point, where it is {self.parameter:.4g})"
        return f"  {printable(self.name)}: gradient {self.claimed:.8g}{values}{where}\n    {self.hint}"


@dataclass(frozen=True, repr=False)
class GradientReport:
    """The outcome of `check_gradient`. True only if every coordinate was verified and none is wrong."""

    coordinates: int
    points: int = 0
    witnesses: tuple[str, ...] = ()
    max_relative_error: float = math.nan
    mismatches: tuple[Mismatch, ...] = ()
    unverified: tuple[str, ...] = ()
    shape_error: str | None = None
    notes: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return self.points > 0 and not (self.mismatches or self.unverified or self.shape_error)

    @property
    def slip(self) -> Slip | None:
        """The commonest kind of slip, or None if nothing was found wrong."""
        if self.shape_error:
            return Slip.SHAPE
        return Counter(m.slip for m in self.mismatches).most_common(1)[0][0] if self.mismatches else None

    def to_json(self) -> dict[str, Json]:
        """The report as strict JSON values: None stands for NaN and infinity."""
        return strict_fields({"ok": self.ok, "slip": self.slip, **asdict(self)})

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        lines = [self._headline(), *map(str, self.mismatches[:_MOST_SHOWN])]
        if len(self.mismatches) > _MOST_SHOWN:
            lines.append(f"  and {len(self.mismatches) - _MOST_SHOWN} more")
        return "\n".join([*lines, *(f"  note: {note}" for note in self.notes)])

    def _headline(self) -> str:
        if self.shape_error:
            return f"Gradient has the wrong shape: {printable(self.shape_error, 240)}."
        if self.mismatches:
            return f"Gradient is wrong in {len(self.mismatches)} of {self.coordinates} coordinates:"
        if not self.points:
            return "Gradient not verified: f is NaN or infinite at the given point and at every other tried."
        if self.unverified:
            return f"Gradient not verified for {listing(self.unverified)}: no point gave a sharp comparison."
        return (
            f"Gradient ok: agrees with {' and '.join(self.witnesses)} at {self.points} points"
            f" (coordinates: {self.coordinates}, worst relative error: {self.max_relative_error:.1e})."
        )
