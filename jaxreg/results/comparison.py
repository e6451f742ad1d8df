"""What every sweep has: one entry a run, which run is best, and why the others are not."""

__lazy_modules__ = ["jaxreg.results.archive"]

import math
import os
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from jaxreg.optimize.runs import CONVERGED, DIVERGED, SLOW, STATUSES, Runs
from jaxreg.results.archive import write
from jaxreg.runtime.errors import DivergenceError, InputError, Keyword, Message, printable
from jaxreg.runtime.text import counted, not_above, short, table

if TYPE_CHECKING:
    import pandas

_MOST_LINES = 30


def column(read: Callable[[Runs], np.ndarray], doc: str) -> "cached_property[np.ndarray]":
    """An attribute with one entry a run."""
    attribute = cached_property(lambda sweep: read(sweep.runs))
    attribute.__doc__ = doc
    return attribute


class Comparison:
    """Runs along axis 0. NaN marks what does not apply."""

    SETTINGS: tuple[str, ...] = ("solver",)
    COLUMNS: tuple[str, ...] = ("solver", "alpha", "status", "converged_at", "cost", "excess", "alpha_max")

    solver = column(lambda runs: runs.labels["solver"], "The solver's name.")
    unit = column(lambda runs: runs.labels["unit"], "What the history counts: 'step' or 'epoch'.")
    alpha = column(lambda runs: runs.alpha, "The learning rate.")
    alpha_max = column(lambda runs: runs.alpha_max, "The stability limit.")
    status = column(lambda runs: STATUSES[runs.status], "The verdict.")
    cost = column(lambda runs: runs.cost, "The cost at the end; infinity for a run that overflowed.")
    excess = column(lambda runs: runs.excess, "How far that is above the optimum.")
    initial_cost = column(lambda runs: runs.initial, "The cost before the first step.")
    history = column(
        lambda runs: runs.history, "`history[i, t]` is the cost after `history_steps[t]` updates."
    )
    converged_at = column(
        lambda runs: np.where((runs.status == CONVERGED) & (runs.arrived > 0), runs.arrived, np.nan),
        "The steps, or epochs, since which each converged run has stayed within the tolerance.",
    )

    def __init__(self, runs: Runs, models: np.ndarray | None = None, seeds: int = 1) -> None:
        """`models` numbers each run's model, from 0. Different models' costs cannot be compared.

        The runs of each seed follow those of the one before.
        """
        self.runs, self.history_steps, self._seeds = runs, runs.steps, seeds
        self._model = np.zeros(len(runs.cost), int) if models is None else models

    def __len__(self) -> int:
        return len(self.runs.cost)

    @cached_property
    def replicas(self) -> np.ndarray:
        """The runs that differ only in seed: (group, seed)."""
        return np.arange(len(self)).reshape(self._seeds, -1).T

    def _pooled(self, values: np.ndarray, how: Callable[..., np.ndarray] = np.mean) -> np.ndarray:
        """For each run, over all the seeds of its group."""
        with np.errstate(all="ignore"):
            return values if self._seeds == 1 else np.tile(how(values[self.replicas], axis=1), self._seeds)

    @cached_property
    def winners(self) -> np.ndarray:
        """For each model, its best run, unless all of them diverged. Of a group of seeds, the first."""
        runs, pooled = self.runs, self._pooled
        converged = runs.status == CONVERGED
        converged &= ~runs.labels.get("local", ~converged)  # a higher valley is no reason to win
        diverged, converged = pooled(runs.status == DIVERGED, np.any), pooled(converged, np.all)
        merit = np.where(converged, pooled(runs.arrived), pooled(self.cost))
        unsound = np.isinf(pooled(runs.labels.get("cv_loss", self.alpha)))
        order = np.lexsort(
            (pooled(self.excess) * ~converged, merit, ~converged, unsound, diverged, self._model)
        )
        winners = order[:: len(self) // (self._model.max() + 1)]
        return winners[~diverged[winners]]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the whole sweep, atomically and without any of the rows. `jaxreg.load` opens it."""
        write(path, self._content())

    def _content(self) -> dict[str, object]:
        raise NotImplementedError

    @cached_property
    def best_index(self) -> int:
        if not len(self.winners):
            raise self.divergence()
        return int(self.winners[0]) if len(self.winners) == 1 else self._best_model()

    def _best_model(self) -> int:
        raise NotImplementedError

    @cached_property
    def best_index_or_none(self) -> int | None:
        """None if every run diverged, or if there are no folds to rank them on."""
        try:
            return self.best_index
        except (DivergenceError, InputError):
            return None

    def optimum(self, run: int) -> float:
        """The lowest cost of this run's model; NaN if that is not known."""
        alike = np.flatnonzero((self._model == self._model[run]) & (self.excess < np.inf))
        nearest = alike[np.argsort(self.excess[alike])[:1]]
        return float(self.cost[nearest[0]] - self.excess[nearest[0]]) if len(nearest) else math.nan

    def varied(self, among: np.ndarray | slice = slice(None)) -> list[str]:
        """The settings that tell these runs apart. A rate that follows from the other settings is not one."""
        rates = self.alpha[among]
        names, groups = [], np.zeros(len(rates), int)
        for name in self.SETTINGS:
            values, codes = np.unique(self.runs.labels[name][among], return_inverse=True)
            if len(values) > 1:
                names.append(name)
                groups = np.unique(groups * len(values) + codes, return_inverse=True)[1]
        return names + ["alpha"] * bool(len(rates) > groups.max() + 1 and rates.min() < rates.max())

    def to_frame(self) -> "pandas.DataFrame":
        """A pandas data frame with a row for each run."""
        import pandas  # an optional dependency

        return pandas.DataFrame({name: getattr(self, name) for name in self.COLUMNS})

    @cached_property
    def advice(self) -> str:
        """One plain sentence: what to use, and why other runs fail."""
        try:
            best = self.best_index
        except (DivergenceError, InputError) as error:
            return error.message
        sentence = f"use {self._describe(best)}{self._merit(best)}"
        group = self.replicas[best]
        if not np.isnan(steps := self.converged_at[group].max()):
            taken = counted(int(steps), self.unit[best])
            sentence += ", which converges "
            sentence += f"in {taken}" if len(group) == 1 else f"within {taken} for all {len(group):,} seeds"
        elif 0 < (done := np.count_nonzero(self.runs.status[group] == CONVERGED)) < len(group):
            sentence += f", which converges for only {done:,} of {len(group):,} seeds"
        elif self.runs.status[best] != CONVERGED:
            sentence = Message(sentence, ", though it has not converged: ", self._remedy(best))
        return Message(
            sentence, *(Message("; ", part) for part in (*self._remarks(best), self._limit(best)) if part)
        )

    def _merit(self, run: int) -> str:
        return ""

    def _remarks(self, run: int) -> list[str]:
        return []

    def _remedy(self, run: int) -> str:
        """For a run that has neither converged nor diverged."""
        rate, safe, more = self.alpha[run], self.runs.safe_alpha[run], f"run more {self.unit[run]}s"
        if np.isnan(rate):
            return "the cost may have no minimum"
        exact = self.has_exact_limit(run)
        if self.runs.status[run] != SLOW:
            return (
                f"lower the rate to {not_above(safe)}"
                if exact and rate > 1.02 * safe
                else more
                if exact
                else ("lower the rate or give a schedule")
            )
        if self.runs.labels.get("at_rest", 0 * self.alpha)[run]:
            return "its gradient is zero there, so try another start"
        mine = self._stepping_like(run)
        if rate < self.alpha[mine & (self._model == self._model[run])].max():
            return more  # higher rates did worse
        # For mini-batches, the automatic rate assumes a falling schedule.
        if rate < (0.1 if self.unit[run] == "epoch" else 0.7) * safe:
            return f"raise the rate to {not_above(safe)}"
        return more if exact else f"{more}, or try higher rates too"

    def _stepping_like(self, run: int) -> np.ndarray:
        """The runs whose rates can be compared with this one's."""
        labels, batches = (
            self.runs.labels,
            np.nan_to_num(self.runs.labels.get("batch_size", np.zeros(len(self)))),
        )
        scales = labels.get("scale", self.solver)
        return (self.solver == self.solver[run]) & (scales == scales[run]) & (batches == batches[run])

    def has_exact_limit(self, run: int) -> bool:
        return not np.isnan(self.alpha_max[run])

    def _limit(self, run: int) -> str:
        """Why the rates that diverge do so."""
        limit = self.alpha_max[run]
        if np.isnan(limit):
            return ""
        stable = self.alpha[(self.alpha_max == limit) & (self.alpha <= limit)].max(initial=0)
        others = [f"scale {self.setting('scale', run)}"] if "scale" in self.SETTINGS else []
        others += [self.solver[run]] * (self.solver[run] != "gd")
        which = f"with {printable(' and '.join(others))}, " * bool(others)
        return f"{which}rates above {not_above(limit, stable)} diverge"

    def divergence(self) -> DivergenceError:
        """For when every run has diverged."""
        subject = "every run" if len(self) > 1 else f"{self.solver[0]} at alpha={short(self.alpha[0])}"
        safe, tried = np.nanmin(self.runs.safe_alpha), self.alpha.min()
        # Without an exact limit, the automatic rate is a guess.
        rate = float(
            not_above(
                safe if safe < 0.9 * tried or (safe < tried and self.has_exact_limit(0)) else tried / 10
            )
        )
        reason = self._limit(0)
        return DivergenceError(
            f"{subject} diverged{f': {reason}' * bool(reason)}; try ", Keyword("alpha", rate), alpha=rate
        )

    def __repr__(self) -> str:
        marks, shown = self._marks(), self._shown()
        columns = {name: [self.setting(name, run) for run in shown] for name in self._named_settings()}
        if "alpha" in columns or (self.runs.status != CONVERGED).any():
            columns["status"] = [_tally(self.status[self.replicas[run]]) for run in shown]
            units = set(self.unit.tolist())
            columns[f"{units.pop()}s" if len(units) == 1 else "passes"] = [
                _span(self.converged_at[self.replicas[run]]) for run in shown
            ]
        columns["cost"] = self._figures(self.cost, shown, 6)
        if "alpha" in columns:
            columns["excess"] = [short(excess, 2) for excess in self._pooled(self.excess)[shown]]
        columns |= self._scores(shown)
        columns[""] = [f"<- {marks[run]}" if run in marks else "" for run in shown]
        left = [index for index, name in enumerate(columns) if name in ("solver", "scale", "status", "")]
        lines = table([list(columns), *zip(*columns.values(), strict=True)], left)
        lines += f"\n({len(shown)} of {len(self.replicas):,} runs shown)" * (len(shown) < len(self.replicas))
        return lines + f"\n(means over {self._seeds:,} seeds, ± their standard deviation)" * (self._seeds > 1)

    def _figures(self, values: np.ndarray, shown: list[int], digits: int) -> list[str]:
        means, spreads = (
            self._pooled(values)[shown],
            self._pooled(values, lambda rows, axis: rows.std(axis, ddof=1))[shown],
        )
        with_spread = (self._seeds > 1) & np.isfinite(means)
        return [
            short(mean, digits) + f" ± {short(spread, 2)}" * bool(has)
            for mean, spread, has in zip(means, spreads, with_spread, strict=True)
        ]

    def _marks(self) -> dict[int, str]:
        return {} if self.best_index_or_none is None else {self.best_index: "best"}

    def _scores(self, shown: list[int]) -> dict[str, list[str]]:
        return {}

    def _shown(self) -> list[int]:
        """Of a long sweep: the marked runs, those where the verdict changes, and an even spread."""
        if len(self.replicas) <= _MOST_LINES:
            return list(range(len(self.replicas)))
        pool = self.winners if len(self.winners) > 1 else self.replicas[:, 0]
        edges = np.flatnonzero(self.status[pool[1:]] != self.status[pool[:-1]])[:5]
        spread = np.linspace(0, len(pool) - 1, _MOST_LINES - 2 * len(edges) - 2).round().astype(int)
        return sorted({*pool[np.concatenate([spread, edges, edges + 1])].tolist(), *self._marks()})

    def _named_settings(self) -> list[str]:
        rate = [] if np.isnan(self.alpha).all() else ["alpha"]
        return [name for name in dict.fromkeys(self.varied() + rate) if name != "seed"] or ["degree"]

    def setting(self, name: str, run: int) -> str:
        if name != "alpha":
            value = self.runs.labels[name][run]
            if name == "batch_size":
                return "all" if np.isnan(value) else str(int(value))
            return short(value) if isinstance(value, float) else str(value)
        # Three digits must not round a stable rate up past the limit, or the other way.
        rate, limit = self.alpha[run], self.alpha_max[run]
        return next(text for n in (3, 5, 8, 17) if (float(text := short(rate, n)) > limit) == (rate > limit))

    def _describe(self, run: int) -> str:
        words = (f"{name} {self.setting(name, run)}" for name in self._named_settings())
        return ", ".join(printable(word.removeprefix("solver ")) for word in words)


def _tally(verdicts: np.ndarray) -> str:
    names, counts = np.unique(verdicts, return_counts=True)
    return (
        str(names[0])
        if len(names) == 1
        else ", ".join(f"{n} {name}" for name, n in zip(names, counts, strict=True))
    )


def _span(steps: np.ndarray) -> str:
    ends = np.unique([np.fmin.reduce(steps), np.fmax.reduce(steps)])
    return " to ".join(short(end, 9) for end in ends)
