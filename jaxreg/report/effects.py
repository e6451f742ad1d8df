"""What each column does to a model's predictions, in the data's own units, at any degree.

A number is moved only a little way from its value in each row, and those changes are added up along the
column (accumulated local effects). So a polynomial is never asked about rows unlike those that it has seen.
"""

from typing import NamedTuple

import numpy as np

from jaxreg.data.columns.levels import MISSING_LEVEL
from jaxreg.objective.means import IDENTITY
from jaxreg.report.prose import amount, in_full
from jaxreg.results.model import Model
from jaxreg.sampling import Sample

_MOST_COLUMNS, _MOST_VALUES, _LEAST_ROWS = 24, 1_000_000, 500
_BINS, _TAILS = 20, 0.02
_LEAST_GROUP, _DEPENDS, _STANDS_OUT = 10, 1 / 3, 4


class Group(NamedTuple):
    """The effect among some of the rows."""

    where: str
    change: float
    """The mean change for one `step`, or of the level that is `told`."""
    curve: np.ndarray
    """At each of `values`, from the first. NaN where there are no rows."""


class Effect(NamedTuple):
    """Changes are in the predicted mean or, for a log link, in its logarithm."""

    column: str
    size: float
    """The standard deviation that it gives the predictions."""
    values: np.ndarray
    """Rising numbers, or levels with the baseline first."""
    step: float | None
    told: int
    """For a category, the level that moves the predictions most."""
    overall: Group
    apart: tuple[Group, ...]
    """Two groups, if the effect depends on another column."""
    doubtful: bool


def effects_of(model: Model, sample: Sample) -> list[Effect]:
    """The largest first, and without the columns that do nothing."""
    with np.errstate(all="ignore"):
        probe = _Probe(model, sample)
        found = [probe.effect(name) for name in probe.candidates()]
    floor = 1e-9 * np.abs(probe.response(probe.linear)).max()
    return sorted((each for each in found if each and each.size > floor), key=lambda each: -each.size)


def largest(effects: list[Effect], most: int, least: float) -> list[Effect]:
    """Those that are at least this share of the first."""
    return [effect for effect in effects[:most] if effect.size >= least * effects[0].size]


class _Probe:
    def __init__(self, model: Model, sample: Sample) -> None:
        most = max(_LEAST_ROWS, _MOST_VALUES // len(model.coef))
        kept = np.sort(np.random.default_rng(0).permutation(len(sample.y))[:most])
        self.model, self.X, encoding = model, sample.X[kept], model.encoding
        self.weights = np.ones(len(kept)) if sample.weights is None else sample.weights[kept]
        self.offset = 0 if sample.offset is None else sample.offset[kept]
        self.linear = model.predictor(self.X)
        at = self.linear + self.offset
        steepness = (
            np.mean(model.mean_at(at + 1e-3) - model.mean_at(at)) / 1e-3 if model.mean != IDENTITY else 1
        )
        self.noise = model.rmse / steepness * (len(kept) / model.rows) ** 0.5
        """On the linear predictor's scale, of the mean of the rows that each of these stands for."""
        self.levels = {column.name: column.levels for column in encoding.columns if column.levels}
        # A derived column moves with those that it comes from, and is then no column of its own.
        self.followers = [d for d in encoding.derived if {d.name, *d.uses} <= set(encoding.features)]
        widths = {name: len(levels) - (name != encoding.every_level) for name, levels in self.levels.items()}
        ends = np.cumsum([widths.get(name, 1) for name in encoding.features])
        self.places = dict(zip(encoding.features, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))

    def candidates(self) -> list[str]:
        """Of many columns, those whose terms vary most."""
        basis, derived = self.model.predictor.basis, {column.name for column in self.followers}
        names = [name for name in self.places if name not in derived]
        if len(names) <= _MOST_COLUMNS:
            return names
        sizes = (self.model.predictor.slopes * basis.terms(self.X).std(axis=0)) ** 2
        weight = {name: sizes[basis.involving(self._marked(name))].sum() for name in names}
        return sorted(names, key=lambda name: -weight[name])[:_MOST_COLUMNS]

    def _marked(self, name: str) -> np.ndarray:
        """The encoded columns that move with this one."""
        marks, moved = np.zeros(self.X.shape[1], bool), {name}
        for column in self.followers:
            moved |= {column.name} if moved & set(column.uses) else set()
        marks[np.concatenate([self.places[each] for each in moved])] = True
        return marks

    def response(self, linear: np.ndarray) -> np.ndarray:
        return linear if self.model.mean == "exp" else self.model.mean_at(linear + self.offset)

    def _linear_with(self, name: str, values: np.ndarray) -> np.ndarray:
        X = self.X.copy()
        X[:, self.places[name]] = values
        for column in self.followers:
            inputs = {each: X[:, self.places[each][0]] for each in column.uses}
            X[:, self.places[column.name][0]] = column.evaluate(inputs, np)
        return self.model.predictor(X)

    def effect(self, name: str) -> Effect | None:
        return self._of_category(name) if name in self.levels else self._of_number(name)

    def _of_number(self, name: str) -> Effect | None:
        x = self.X[:, self.places[name][0]]
        for tails in (_TAILS * (self.model.degree > 1), 0):  # a polynomial is at its wildest in the tails
            edges = np.unique(np.quantile(x, np.linspace(tails, 1 - tails, _BINS + 1), method="inverted_cdf"))
            if len(edges) > 1:
                break
        else:
            return None
        bins, widths = np.searchsorted(edges[1:-1], x), np.diff(edges)
        low, high = (self._linear_with(name, edges[bins + end, None]) for end in (0, 1))
        slopes = (self.response(high) - self.response(low)) / widths[bins]
        weights = self.weights * (np.isfinite(slopes) & (edges[0] <= x) & (x <= edges[-1]))
        if not weights.any():
            return None
        spread = _deviation(x, weights)
        step = max(10 ** np.floor(np.log10(1.5 * spread or widths[0])), float((x % 1 == 0).all()))

        def group(where: str, own: np.ndarray) -> Group:
            rises = _means(slopes, own, bins, len(widths)) * widths
            curve, seen = np.append(0, np.nancumsum(rises)), np.flatnonzero(~np.isnan(rises))
            if where:
                curve[: seen[0]] = curve[seen[-1] + 2 :] = np.nan
            return Group(where, step * _mean(slopes, own), curve)

        overall = group("", weights)
        own_part = _deviation(np.interp(x, edges, overall.curve), weights)
        shared_part = spread * _deviation(slopes - _means(slopes, weights, bins, len(widths))[bins], weights)
        halves = self._halves(name, spread * (high - low) / widths[bins], weights, bins)
        apart = tuple(group(where, weights * rows) for where, rows in halves)
        size = float(np.hypot(own_part, shared_part))
        return Effect(name, size, edges, step, 0, overall, apart, self._doubtful(name, 0))

    def _of_category(self, name: str) -> Effect | None:
        """Each row, against the same row at the baseline."""
        levels, block = self.levels[name], self.X[:, self.places[name]]
        unmarked = len(levels) - block.shape[1]
        codes = (block @ np.arange(unmarked, len(levels))).round().astype(int)
        baseline = self._linear_with(name, 1.0 * (np.arange(unmarked, len(levels)) == 0))
        changes = self.response(self.linear) - self.response(baseline)
        weights = self.weights * np.isfinite(changes)
        means = _means(changes, weights, codes, len(levels))
        if not (told := int(np.argmax(np.nan_to_num(means) ** 2 * np.bincount(codes, weights, len(levels))))):
            return None

        def group(where: str, own: np.ndarray) -> Group:
            curve = _means(changes, own, codes, len(levels))
            return Group(where, float(curve[told]), curve)

        halves = self._halves(name, self.linear - baseline, weights * (codes == told), codes)
        apart = tuple(group(where, weights * rows) for where, rows in halves)
        values = np.array([level or MISSING_LEVEL for level in levels])
        doubtful = bool(unmarked) and self._doubtful(name, told - 1)
        size = _deviation(changes, weights)
        return Effect(name, size, values, None, told, group("", weights), apart, doubtful)

    def _halves(
        self, name: str, local: np.ndarray, weights: np.ndarray, bins: np.ndarray
    ) -> list[tuple[str, np.ndarray]]:
        """The rows on each side of the other column that this one's effect depends on most, if any."""
        used = weights > 0
        if (self.model.degree == 1 and not self.followers) or used.sum() < 2 * _LEAST_GROUP:
            return []
        X, shares = self.X[used], weights[used] / weights[used].sum()
        # Without the column's own bend, for which any column that is correlated with it would be blamed.
        rest = (local - _means(local, weights, bins, bins.max() + 1)[bins])[used]
        cuts = np.median(X, axis=0)
        cuts = np.where(cuts < X.max(axis=0), cuts, np.max(X, axis=0, where=cuts > X, initial=-np.inf))
        grain = 10 ** np.floor(np.log10(X.std(axis=0)) - 1)  # so that the cut is exact as it is printed
        cuts = np.ceil(cuts / grain - 1e-9) * grain + 1e-9 * grain
        above, counts = cuts < X, (cuts < X).sum(axis=0)
        usable = ~self._marked(name) & (np.minimum(counts, len(X) - counts) >= max(_LEAST_GROUP, len(X) / 20))
        balance = np.abs((shares @ above) * (1 - shares @ above))
        gaps = np.where(usable, (shares * rest) @ above / balance, 0)
        other = int(np.argmax(gaps**2 * balance))
        if abs(gaps[other]) * (balance[other] * len(X)) ** 0.5 <= _STANDS_OUT * self.noise:
            return []
        high, label = self.X[:, other] > cuts[other], in_full(self.model.encoding.names[other])
        if abs(gaps[other]) <= _DEPENDS * max(abs(_mean(local, weights * rows)) for rows in (high, ~high)):
            return []
        label += f" is above {amount(round(cuts[other] / grain[other]) * grain[other], 9)}" * (
            self.model.encoding.groups[other] < 0
        )
        return [(f"where {label}", high), ("elsewhere", ~high)]

    def _doubtful(self, name: str, place: int) -> bool:
        """Where the effect is one coefficient: whether its 95% interval includes zero."""
        alone = self.model.degree == 1 and np.count_nonzero(self._marked(name)) == len(self.places[name])
        pvalue = self.model.pvalue
        return bool(alone) and pvalue is not None and bool(pvalue[self.places[name][place]] > 0.05)


def _mean(values: np.ndarray, weights: np.ndarray) -> float:
    return float(np.average(values[weights > 0], weights=weights[weights > 0]))


def _deviation(values: np.ndarray, weights: np.ndarray) -> float:
    return _mean((values - _mean(values, weights)) ** 2, weights) ** 0.5


def _means(values: np.ndarray, weights: np.ndarray, bins: np.ndarray, count: int) -> np.ndarray:
    return np.bincount(bins, np.where(weights > 0, values, 0) * weights, count) / np.bincount(
        bins, weights, count
    )
