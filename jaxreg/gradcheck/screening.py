"""Differencing many coordinates: a few groups along random directions, then a search in those that fail."""

import math
from typing import NamedTuple

import numpy as np

from jaxreg.gradcheck.differences import central, scheme_for
from jaxreg.gradcheck.layout import Layout
from jaxreg.gradcheck.lines import Lines
from jaxreg.gradcheck.probes import LARGE, MOST_SINGLES, random_moves
from jaxreg.gradcheck.trial import Outcome, Trial

_BRANCHES = 4


class Screen(NamedTuple):
    labels: np.ndarray  # each coordinate's group
    outcome: Outcome
    culprits: np.ndarray  # coordinates that deserve a look of their own


def screen(trial: Trial, groups: int, certain: np.ndarray, skipped: np.ndarray) -> Screen:
    """Test about this many groups. Every leaf has an equal voice in its group, however small it is."""
    layout, survey = trial.cost.layout, trial.survey
    pieces = _pieces(layout, math.ceil(layout.size / groups))
    count = int(pieces[-1]) + 1
    bundles = np.arange(count) if count <= 2 * groups else np.arange(count) * groups // count
    widths, companions = np.bincount(pieces), np.bincount(bundles)
    weights = 1 / np.sqrt(widths * companions[bundles])
    moves = random_moves(trial.rng, survey.steps.shape)
    moves *= survey.steps
    moves *= weights[pieces]
    lines = Lines(trial.cost, survey.points, moves, bundles.astype(np.int16)[pieces])
    starts = np.searchsorted(lines.labels, np.arange(lines.count))
    outcome = trial(lines, np.logical_and.reduceat(certain, starts, axis=1), skipped)

    failures = outcome.refuted.sum(axis=0)
    failed = np.argsort(-failures, kind="stable")[: np.count_nonzero(failures)]
    leading = failed[layout.first_of_each_leaf(starts[failed])]
    searched = leading[:4] if layout.size > LARGE else list(dict.fromkeys([*leading, *failed]))[:8]
    kept = 1 if layout.size > LARGE else MOST_SINGLES // max(len(searched), 1)
    gaps: np.ndarray = abs(outcome.claimed - outcome.value)
    gaps[~outcome.refuted] = -1
    culprits = [_narrow(trial, lines, int(np.argmax(gaps[:, g])), g, kept) for g in searched]
    return Screen(lines.labels, outcome, np.concatenate(culprits) if culprits else np.empty(0, int))


def _pieces(layout: Layout, width: int) -> np.ndarray:
    """A label for each coordinate, which changes at each new leaf and after `width` coordinates."""
    spans = zip(layout.offsets, layout.offsets[1:], strict=False)
    starts = [start for first, end in spans for start in range(first, end, width)]
    return np.repeat(np.arange(len(starts)), np.diff([*starts, layout.size]))


def _narrow(trial: Trial, lines: Lines, at: int, group: int, kept: int) -> np.ndarray:
    """At most `kept` members of a group, found by following whichever part disagrees most."""
    members = np.flatnonzero(lines.labels == group)
    step, row = scheme_for(trial.cost).quick[0], slice(at, at + 1)
    while members.size > kept:
        parts = np.array_split(members, min(_BRANCHES, math.ceil(members.size / kept)))
        labels = np.full(lines.labels.size, -1, np.int8)
        for label, part in enumerate(parts):
            labels[part] = label
        # Fewer coordinates can each go further, and must, to stay above the noise.
        moves = lines.moves[row] * math.sqrt(np.count_nonzero(lines.labels == group) / members.size)
        finer = Lines(trial.cost, lines.points[row], moves, labels)
        slope, _ = central(finer, np.zeros(len(parts), int), np.arange(len(parts)), step)
        claimed = [trial.claimed[at, part] @ moves[0, part] for part in parts]
        members = parts[int(np.argmax(abs(slope - claimed)))]
    return members
