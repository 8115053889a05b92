"""Cross-validating many settings of a kernel classifier at once, on shared work."""

import copy
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import FitFailedWarning

from duelsvm.core.arrays import Array
from duelsvm.estimators.kernel_classifier import KernelClassifier
from duelsvm.estimators.pending import PendingFit
from duelsvm.native.cores import count_threads
from duelsvm.native.threads import map_in_threads
from duelsvm.training.data.sample import Sample
from duelsvm.training.engine.budget import Budget
from duelsvm.training.jobs import Solution
from duelsvm.training.trainer import Trainer

Params = dict[str, Any]
KERNEL_PARAMETERS = ("kernel", "gamma", "degree", "coef0")
# For each row and plane of a solution: 12 bytes a coefficient, where half the rows have one.
SOLUTION_BYTES = 6


@dataclass(eq=False)
class Trial:
    """One setting's results: a score, or a dict of them, and two times for each split."""

    setting: Params
    scores: dict[int, Any] = field(default_factory=dict)
    fit_times: dict[int, float] = field(default_factory=lambda: defaultdict(float))
    score_times: dict[int, float] = field(default_factory=lambda: defaultdict(float))
    error: Exception | None = None
    stopped_short: bool = False


# The fits that are trained together, by their trial and split.
_Batch = dict[tuple[Trial, int], PendingFit[KernelClassifier]]


class Trials:
    """Runs settings of one estimator over fixed splits.

    `score(model, rows)` rates a model on held-out rows; without it, the score is accuracy.
    """

    def __init__(
        self,
        estimator: KernelClassifier,
        sample: Sample,
        splits: list[tuple[Array, Array]],
        budget: Budget,
        score: Any = None,
        raise_errors: bool = False,
    ) -> None:
        self.estimator, self.sample, self.splits, self.budget = estimator, sample, splits, budget
        self.score, self.raise_errors = score, raise_errors
        self.trainer = Trainer(sample, budget)
        n_rows = len(sample.labels)
        self.training = [
            sample.reweighted(np.bincount(train, minlength=n_rows), split)
            for split, (train, _) in enumerate(splits)
        ]
        self.held_out = [sample.weights * np.bincount(test, minlength=n_rows) for _, test in splits]

    def restricted(self, is_kept: Array) -> "Trials | None":
        """Give the same trials on some of the rows, unless that empties one side of a split."""
        splits = [(train[is_kept[train]], test[is_kept[test]]) for train, test in self.splits]
        if not all(len(train) and len(test) for train, test in splits):
            return None
        return Trials(
            self.estimator, self.sample, splits, self.budget, self.score, self.raise_errors
        )

    def _plan(self, trial: Trial, split: int) -> PendingFit[KernelClassifier]:
        # A shallow copy keeps the rows that a callable kernel is evaluated against.
        model: KernelClassifier = copy.copy(self.estimator).set_params(**trial.setting)
        model._check_combination()
        if model._has_features != self.estimator._has_features or (
            not model._has_features and model.kernel != self.estimator.kernel
        ):
            raise ValueError(
                "Set a precomputed or callable kernel on the estimator, not in a grid."
            )
        model.n_jobs = 1 if self.score is None else model.n_jobs
        return model._plan(self.training[split], watched=self.held_out[split])

    def _batches(self, trials: list[Trial]) -> Iterator[_Batch]:
        """Plan the fits, in batches whose solutions fit in half of the cache's budget."""
        batch: _Batch = {}
        mains: set[Any] = set()
        room, used = self.budget.cache_bytes / 2, 0.0
        for split in range(len(self.splits)):
            for trial in trials:
                try:
                    pending = self._plan(trial, split)
                except (ValueError, TypeError) as error:
                    self._fail(trial, error)
                    continue
                job = pending.job
                if job.main_work not in mains:
                    rows = job.duels.add_up(self.sample.by_class(job.weights > 0)).sum()
                    copies = job.learner.n_planes * (1 + job.keep_folds * len(job.folds))
                    size = SOLUTION_BYTES * rows * copies
                    if batch and used + size > room:
                        yield batch
                        batch, mains, used = {}, set(), 0.0
                    mains.add(job.main_work)
                    used += size
                batch[trial, split] = pending
        if batch:
            yield batch

    def _fail(self, trial: Trial, error: Exception) -> None:
        if self.raise_errors:
            raise error
        if not trial.error:
            message = f"Fitting {trial.setting} failed, and scores error_score: {error}"
            warnings.warn(message, FitFailedWarning, stacklevel=2)
        trial.error = error

    def _accuracy(
        self, pending: PendingFit[KernelClassifier], solution: Solution, weights: Array
    ) -> float:
        """Predict only the rows whose own class lost a duel, if the others must be right."""
        sample, rows = pending.sample, np.flatnonzero(weights)
        if pending.draft.definition.unbeaten_wins and solution.beaten is not None:
            untrained = ~np.isin(sample.labels[rows], pending.draft.entrants)
            rows = np.union1d(solution.beaten, rows[untrained])
        if not len(rows):
            return 1.0
        pending.model._adopt(pending, solution)
        fitted = pending.model._fitted
        step = max(16, 2**20 // sample.X.shape[1])
        chunks = (sample.X[rows[at : at + step]] for at in range(0, len(rows), step))
        winners = np.concatenate([fitted.referee.decide(fitted.machine, X) for X in chunks])
        return float(1 - weights[rows[winners != sample.labels[rows]]].sum() / weights.sum())

    def _rate(self, batch: _Batch, solved: tuple[tuple[Trial, int], Solution]) -> None:
        """Score one fit, and take it out of its batch so that its model is freed."""
        (trial, split), solution = solved
        start, pending = time.perf_counter(), batch.pop((trial, split))
        try:
            if self.score is None:
                trial.scores[split] = self._accuracy(pending, solution, self.held_out[split])
            else:
                pending.model._adopt(pending, solution)
                trial.scores[split] = self.score(pending.model, self.splits[split][1])
        except ValueError as error:
            self._fail(trial, error)
        trial.score_times[split] = time.perf_counter() - start
        trial.stopped_short |= not solution.converged.all()

    def run(self, settings: list[Params], report: Any = None) -> list[Trial]:
        """Try settings, and give those that were finished before the deadline, in order."""
        trials = [Trial(setting) for setting in settings]
        by_kernel: dict[str, list[Trial]] = defaultdict(list)
        for trial in trials:
            by_kernel[repr([trial.setting.get(name) for name in KERNEL_PARAMETERS])].append(trial)
        # A user's scorer may not be safe on threads, and its predictions bring their own.
        n_threads = count_threads(self.budget.n_jobs) if self.score is None else 1
        self.budget.expected_passes = max(self.budget.expected_passes, 2 * len(by_kernel))
        finished: set[Trial] = set()
        for group in by_kernel.values():
            for batch in self._batches(group):
                start = time.perf_counter()
                solutions = self.trainer.train_together([pending.job for pending in batch.values()])
                if self.budget.time_left <= 0:
                    return [trial for trial in trials if trial in finished]
                share = (time.perf_counter() - start) / len(batch)
                for trial, split in batch:
                    trial.fit_times[split] = share
                map_in_threads(
                    partial(self._rate, batch), zip(list(batch), solutions, strict=True), n_threads
                )
                del solutions
            finished.update(group)
            if report:
                report(len(group))
        return trials
