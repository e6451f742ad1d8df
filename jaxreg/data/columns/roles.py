"""Which columns are the target, the features, the weights and the fold labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from jaxreg.data.columns.derived import Derived, needed_by
from jaxreg.data.columns.encoding import arrange
from jaxreg.data.columns.kinds import DATES, UNITS, Kind
from jaxreg.data.columns.names import quoted
from jaxreg.objective.losses import Loss
from jaxreg.runtime.errors import InputError, Keyword, Message, listing

# A column's name, or values that are aligned with the table's rows.
type Source = str | np.ndarray

_USABLE = (Kind.NUMBER, Kind.CATEGORY)


def columns_of(source: Source | Derived | None) -> tuple[str, ...]:
    """The columns of the table that are read for it."""
    return source.uses if isinstance(source, Derived) else (source,) if isinstance(source, str) else ()


@dataclass(frozen=True)
class Request:
    """What the user asked for, with every name spelled as in the table."""

    target: Source | Derived | None
    weights: Source | None
    weights_name: str  # of the option that gave them
    labels: Source | None
    clusters: Source | None
    offset: np.ndarray | Derived | None
    loss: Loss
    classes: tuple[str, ...]  # of a target that came as an array of words
    features: tuple[str, ...] | None
    derived: tuple[Derived, ...]
    categorical: tuple[str, ...]
    ignore: tuple[str, ...]
    missing: str
    na: tuple[str, ...]
    not_na: tuple[str, ...]
    orders: Mapping[str, Sequence[str]]  # of the categories that declare one
    baseline: Mapping[str, str]
    intercept: bool
    answers: tuple[str, ...]  # further columns that hold the target, or that it was computed from
    reserved: tuple[str, ...]  # features only if asked for
    namesakes: Mapping[str, str]  # among both, those known only by a Series' name, and what to tell the user

    def candidates(self, names: tuple[str, ...]) -> list[str]:
        """The columns whose kind matters."""
        wanted = set(names).difference(self.ignore)
        if self.features is not None and self.target is not None:
            wanted &= set(self.features)
        wanted.update(columns_of(self.target), columns_of(self.weights), columns_of(self.offset))
        wanted.update(name for column in self.derived for name in column.uses)
        return [name for name in names if name in wanted]


@dataclass(frozen=True)
class Roles:
    target: Source | Derived
    in_words: bool  # the target is a column of two words
    features: tuple[str, ...]
    derived: tuple[Derived, ...]
    numeric: list[str]  # the source columns read as numbers
    categories: list[str]  # and as categories
    left_out: dict[str, str]  # and why


def assign_roles(request: Request, kinds: Mapping[str, Kind]) -> Roles:
    others = (request.weights, request.labels, request.clusters, request.offset)
    reserved = {*(name for source in others for name in columns_of(source)), *request.reserved}
    free = [name for name in kinds if name not in reserved and name not in request.ignore]
    target = _last_usable(free, request, kinds) if request.target is None else request.target
    in_words = request.loss.binary and isinstance(target, str) and kinds[target] is Kind.CATEGORY
    numbers = {"target": None if in_words else target, request.weights_name: request.weights}
    for role, source in (numbers | {"offset": request.offset}).items():
        for name in columns_of(source):
            part = "part of " * (isinstance(source, Derived) and source.name != name)
            _require_numbers(name, kinds, f"{part}the {role}")
    answers = (*columns_of(target), *request.answers)
    for name in set(answers).intersection(columns_of(request.offset)):
        raise InputError(f"the offset uses the target {quoted(name)}, which would give the answer away")

    left_out: dict[str, str] = {}
    if request.features is None:
        left_out = {name: why for name, why in request.namesakes.items() if name not in request.ignore}
        free = [name for name in free if name not in answers]
        left_out |= {name: kinds[name].value for name in free if kinds[name] not in _USABLE}
        for fallback in (DATES, [Kind.IDENTIFIER]):  # when there is nothing else
            if not request.derived and left_out.keys() >= set(free):
                left_out = {
                    name: why
                    for name, why in left_out.items()
                    if kinds.get(name) not in fallback or name not in free
                }
        chosen = [name for name in (*free, *(d.name for d in request.derived)) if name not in left_out]
    else:
        chosen = list(request.features)
    chosen = [name for name in chosen if name not in request.ignore]
    if not chosen and left_out:
        raise no_features(left_out)
    if not chosen and answers and request.features is None:
        raise InputError(f"there is no column to use as a feature besides the target, {listing(answers)}")
    features, derived = arrange(chosen, request.derived)

    for column in derived:
        for name in column.uses:
            if name in answers:
                raise InputError(
                    f"the derived column {quoted(column.name)} uses the target {quoted(name)}, "
                    "which would give the answer away"
                )
            if name in kinds:
                _require_numbers(name, kinds, f"part of {quoted(str(column))}")
    for name in features:
        if name in answers and name in request.namesakes:
            raise not_a_feature(name, request.namesakes[name])
        if name in answers:
            part = "part of " * isinstance(target, Derived)
            raise InputError(f"{quoted(name)} is {part}the target, so it cannot be a feature too")
        if kinds.get(name) is Kind.FREE_TEXT:
            raise not_a_feature(name, kinds[name].value)
    inputs = [name for name in needed_by((*features, *columns_of(request.offset)), derived) if name in kinds]
    numeric = [name for name in inputs if kinds[name] is not Kind.CATEGORY]
    categories = [name for name in inputs if kinds[name] is Kind.CATEGORY]
    for name in request.baseline:
        if name not in categories and not (in_words and name == target):
            why = Message("holds numbers; add it to ", Keyword("categorical"))
            why = why if name in numeric else Message("is not among the features")
            raise InputError(Keyword("baseline"), f" names {quoted(name)}, which ", why)
    return Roles(target, in_words, features, derived, numeric, categories, left_out)


def no_features(reasons: Mapping[str, str]) -> InputError:
    first = next(iter(reasons))
    return InputError(f"none of {listing(reasons)} can be a feature: {quoted(first)} ", reasons[first])


def not_a_feature(name: str, reason: str) -> InputError:
    return InputError(f"{quoted(name)} cannot be a feature: it ", reason)


def _last_usable(free: list[str], request: Request, kinds: Mapping[str, Kind]) -> str:
    usable = [name for name in free if kinds[name] in _USABLE]
    numeric = [name for name in usable if kinds[name] is Kind.NUMBER or request.loss.binary]
    if not numeric:
        raise InputError("no column holds numbers, so none can be the target; check ", Keyword("delimiter"))
    if usable[-1] != numeric[-1] or usable[-1] in (request.features or ()):
        why = "is a feature" if usable[-1] == numeric[-1] else Kind.CATEGORY.value
        problem = f"the last usable column, {quoted(usable[-1])}, {why}"
        raise InputError(problem, "; set ", Keyword("target"), f" to one of {listing(numeric, most=12)}")
    return usable[-1]


def _require_numbers(name: str, kinds: Mapping[str, Kind], role: str) -> None:
    # An empty column may have values further down.
    if kinds[name] in (Kind.CATEGORY, Kind.FREE_TEXT, *UNITS):
        what = "dates or times" if kinds[name] in UNITS else "text"
        hint = ("; for two classes, set ", Keyword("loss", "logistic"))
        hinted = role == "the target" and kinds[name] is Kind.CATEGORY
        raise InputError(f"{quoted(name)} cannot be {role}: it holds {what}, not numbers", *hint * hinted)
