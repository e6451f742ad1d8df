"""What a check found, as data and as text."""

import math
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from enum import StrEnum

from jaxreg.gradcheck.probes import FEWEST_POINTS
from jaxreg.runtime.errors import listing, printable
from jaxreg.runtime.strict_json import Json, strict_fields

_MOST_SHOWN, _PATH_WIDTH = 8, 160


class Slip(StrEnum):
    """The kinds of mistake that a report can name."""

    SIGN = "sign"
    FACTOR = "factor"
    MISSING_TERM = "missing_term"
    SWAPPED = "swapped"
    SHAPE = "shape"
    NOT_FINITE = "not_finite"
    DERIVATIVE_RULE = "derivative_rule"
    EXCEPTION = "exception"
    MUTATION = "mutation"
    CONSTANT = "constant"
    OTHER = "other"


type Finding = tuple[Slip | None, str]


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
        name = printable(self.name, _PATH_WIDTH)
        return f"  {name}: gradient {self.claimed:.8g}{values}{where}\n    {self.hint}"


@dataclass(frozen=True)
class CostMismatch:
    """One point at which two costs differ."""

    at_given_point: bool
    claimed: float
    expected: float
    relative_error: float

    def __str__(self) -> str:
        where = "the given point" if self.at_given_point else "a probe point"
        return f"  at {where}: f {self.claimed:.10g}, reference {self.expected:.10g}"


@dataclass(frozen=True, repr=False, kw_only=True)
class Report(ABC):
    """What any check can find, whatever the values that it compares."""

    points: int = 0
    max_relative_error: float = math.nan
    exception: str | None = None  # raised at a point inside the domain
    mutations: tuple[str, ...] = ()  # a sentence for each argument that a function changed
    constant: bool = False  # the cost does not depend on its parameters
    notes: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return not any(self._findings())

    @property
    def slip(self) -> Slip | None:
        """The kind of the first finding, or None if nothing was found wrong."""
        return next((slip for slip, _ in self._findings()), None)

    def to_json(self) -> dict[str, Json]:
        """The report as strict JSON values: None stands for NaN and infinity."""
        return strict_fields({"ok": self.ok, "slip": self.slip, **asdict(self)})

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        findings = [text for _, text in self._findings()] or [self._pass()]
        return "\n".join([*findings, *(f"  note: {note}" for note in self.notes)])

    @abstractmethod
    def _findings(self) -> Iterator[Finding]: ...

    @abstractmethod
    def _pass(self) -> str: ...

    def _conduct(self, subject: str) -> Iterator[Finding]:
        if self.exception:
            yield Slip.EXCEPTION, f"{subject} fails: {self.exception}."
        if self.mutations:
            yield (
                Slip.MUTATION,
                f"{subject} is unsafe: {'; '.join(self.mutations[:_MOST_SHOWN])}. Work on a copy.",
            )
        if self.constant:
            flat = "wherever it was tried, the cost does not depend on its parameters (an unfilled template?)"
            yield Slip.CONSTANT, f"{subject} not verified: {flat}."

    def _coverage(self, subject: str, judge: str) -> Iterator[Finding]:
        if not self.points:
            reason = f"{judge} is NaN or infinite at the given point and at every other tried"
            yield None, f"{subject} not verified: {reason}."
        elif self.points < FEWEST_POINTS:
            reason = (
                f"{judge} is defined at only {self.points} of those tried, and {FEWEST_POINTS} are needed"
            )
            yield None, f"{subject} not verified: too few points could be judged; {reason}."


@dataclass(frozen=True, repr=False)
class GradientReport(Report):
    """The outcome of `check_gradient`. True only if every coordinate was verified and nothing is wrong."""

    coordinates: int
    witnesses: tuple[str, ...] = ()
    mismatches: tuple[Mismatch, ...] = ()
    wrong_coordinates: int = 0  # of which a large model's `mismatches` are a sample
    wrong_leaves: tuple[str, ...] = ()
    unverified: tuple[str, ...] = ()
    shape_error: str | None = None
    rule_error: str | None = None

    def _findings(self) -> Iterator[Finding]:
        if self.shape_error:
            yield Slip.SHAPE, f"Gradient has the wrong shape: {printable(self.shape_error, 240)}."
        yield from self._conduct("Gradient")
        if self.mismatches:
            commonest = Counter(m.slip for m in self.mismatches).most_common(1)[0][0]
            yield commonest, "\n".join(self._mismatch_lines())
        elif self.wrong_leaves:
            yield Slip.OTHER, f"Gradient is wrong along random directions in {self._leaves()}."
        if self.rule_error:
            yield Slip.DERIVATIVE_RULE, f"A custom derivative rule is wrong: {self.rule_error}."
        if self.shape_error or self.exception or self.wrong_leaves:
            return
        yield from self._coverage("Gradient", "f")
        if self.unverified and self.points >= FEWEST_POINTS:
            reason = "too few points gave a sharp comparison"
            yield None, f"Gradient not verified for {listing(self.unverified)}: {reason}."

    def _leaves(self) -> str:
        shown = ", ".join(printable(name, _PATH_WIDTH) for name in self.wrong_leaves[:_MOST_SHOWN])
        rest = len(self.wrong_leaves) - _MOST_SHOWN
        return shown + (f" and {rest} more" if rest > 0 else "")

    def _mismatch_lines(self) -> Iterator[str]:
        shown = self.mismatches[:_MOST_SHOWN]
        count = "at least " * bool(self.unverified) + f"{self.wrong_coordinates:,}"
        yield f"Gradient is wrong in {count} of {self.coordinates:,} coordinates:"
        yield from map(str, shown)
        if self.wrong_coordinates > len(shown):
            yield f"  and {self.wrong_coordinates - len(shown):,} more"
        if self.wrong_coordinates > len(shown) or len(self.wrong_leaves) > len(shown):
            yield f"  wrong leaves: {self._leaves()}"

    def _pass(self) -> str:
        return (
            f"Gradient ok: agrees with {' and '.join(self.witnesses)} at {self.points} points"
            f" (coordinates: {self.coordinates:,}, worst relative error: {self.max_relative_error:.1e})."
        )


@dataclass(frozen=True, repr=False)
class CostReport(Report):
    """The outcome of `check_cost`. True only if the two costs agree at enough points, and differ at none."""

    mismatches: tuple[CostMismatch, ...] = ()
    likely_slip: Slip = Slip.OTHER
    hint: str | None = None

    def to_json(self) -> dict[str, Json]:
        return {name: value for name, value in super().to_json().items() if name != "likely_slip"}

    def _findings(self) -> Iterator[Finding]:
        yield from self._conduct("Cost")
        if self.mismatches:
            headline = f"Cost differs from the reference at {len(self.mismatches)} of {self.points} points:"
            yield self.likely_slip, "\n".join([headline, *map(str, self.mismatches[:3]), f"    {self.hint}"])
        yield from self._coverage("Cost", "the reference")

    def _pass(self) -> str:
        return (
            f"Cost ok: agrees with the reference at {self.points} points"
            f" (worst relative error: {self.max_relative_error:.1e})."
        )
