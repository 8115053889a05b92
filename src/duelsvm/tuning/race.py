"""Scoring settings on no more splits than it takes to tell them apart."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.tuning.driver import run_trials
from duelsvm.tuning.progress import Progress
from duelsvm.tuning.rows import Rows
from duelsvm.tuning.trials import Params, Runner, Study, Trial

# Held-out rows: for a first look, which drops the settings that are clearly behind, and in all.
FIRST_ROWS, ENOUGH_ROWS = 1000, 3000
MAX_SKEW = 0.1  # of those rows, which may be of another class than the whole table's shares give
CLEARLY_BEHIND = 2.0  # standard errors
LOSS_SPREAD = 2.0  # A row's loss typically varies by this many times the mean loss.


def standard_error(score: float, n_rows: float) -> float:
    """Estimate a score's error: as that of a share of the rows, or else of a mean loss."""
    n_rows = max(n_rows, 1)
    if 0 <= score <= 1:
        return math.sqrt((score * (1 - score) + 1 / n_rows) / n_rows)
    return LOSS_SPREAD * abs(score) / math.sqrt(n_rows)


def _effective_rows(rows: Rows, held_out: Array, is_accuracy: bool) -> float:
    """Count as many independent, equal rows as would give a score as surely as these do."""
    weights = np.ones(len(held_out)) if rows.weights is None else rows.weights[held_out]
    # Other scores than accuracy may rest on the rarest class as much as on the commonest.
    kinds = np.zeros(len(held_out), int) if is_accuracy else rows.labels[held_out]
    sums, squares = np.bincount(kinds, weights), np.bincount(kinds, weights**2)
    if not sums.any():
        return 0.0
    count = np.count_nonzero(sums) ** 2 / (squares[sums > 0] / sums[sums > 0] ** 2).sum()
    return float(count if rows.groups is None else min(count, len(set(rows.groups[held_out]))))


def _growing_counts(study: Study) -> Array:
    """Count the rows that are scored as each split joins, from the last, until there are enough."""
    rows, counts = study.rows, list[float]()
    is_held_out, sizes = np.zeros(len(rows.labels), np.bool_), np.bincount(rows.labels)
    for split in reversed(range(len(study.splits))):
        is_held_out[study.splits[split][1]] = True
        held_out = np.flatnonzero(is_held_out)
        # The last splits of a sorted table may hold only some of the classes.
        shares = np.bincount(rows.labels[held_out], minlength=len(sizes)) / max(1, len(held_out))
        is_typical = split == 0 or np.abs(shares - sizes / sizes.sum()).sum() / 2 < MAX_SKEW
        counts.append(is_typical * _effective_rows(rows, held_out, study.scoring.is_accuracy))
        if counts[-1] >= ENOUGH_ROWS and not study.is_of_cells:
            break
    return np.maximum.accumulate(counts)


class Race:
    """Runs settings in up to two legs. It starts from the last split: by time, the latest."""

    def __init__(
        self,
        runner: Runner,
        study: Study,
        fold_scores: Callable[[Trial], Array],
        progress: Progress,
        share: float = 1.0,
    ) -> None:
        self._runner, self._study, self._fold_scores = runner, study, fold_scores
        self._progress, self.share = progress, share
        order, counts = range(len(study.splits))[::-1], _growing_counts(study)
        n_first = 1 + int(np.searchsorted(counts, FIRST_ROWS))
        # A late look saves less than the splits lose by not sharing their kernel values.
        n_first = n_first if 2 * n_first <= len(counts) and not study.is_of_cells else len(counts)
        self._first, self._rest = sorted(order[:n_first]), sorted(order[n_first : len(counts)])
        self._n_first_rows, self.n_rows = counts[n_first - 1], counts[-1]
        self._leading = -np.inf  # the best score at the first look

    @property
    def n_splits(self) -> int:
        """Count the splits of a setting that is not dropped."""
        return len(self._first) + len(self._rest)

    def _run_leg(self, trials: list[Trial], splits: list[int]) -> list[Trial]:
        report = partial(self._progress.report, share=self.share, part=len(splits) / self.n_splits)
        return run_trials(self._runner, self._study, trials, splits, report)

    def run(self, settings: list[Params]) -> list[Trial]:
        """Give the trials that finished their first leg in time."""
        trials = self._run_leg([Trial(setting) for setting in settings], self._first)
        if self._rest:
            scores = [float(self._fold_scores(trial).mean()) for trial in trials]
            self._leading = max([self._leading, *filter(math.isfinite, scores)])
            least = self._leading - CLEARLY_BEHIND * standard_error(
                self._leading, self._n_first_rows
            )
            ahead = [
                trial for trial, score in zip(trials, scores, strict=True) if not score < least
            ]
            self._progress.expect(
                len(ahead) - len(trials), self.share, len(self._rest) / self.n_splits
            )
            self._run_leg(ahead, self._rest)
        return trials
