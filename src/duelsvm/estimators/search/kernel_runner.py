"""Cross-validating many settings of a kernel classifier at once, on shared work."""

import copy
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.estimators.kernel_classifier import KernelClassifier
from duelsvm.estimators.pending import PendingFit
from duelsvm.estimators.search.scoring import count_labels
from duelsvm.estimators.search.trials import Params, Report, Study, Trial, by_kernel
from duelsvm.native.cores import count_threads
from duelsvm.native.threads import map_in_threads
from duelsvm.training.data.sample import Sample
from duelsvm.training.jobs import Solution
from duelsvm.training.trainer import Trainer

# For each row and plane of a solution: 12 bytes a coefficient, where half the rows have one.
SOLUTION_BYTES = 6
# Each split has several weights for every row, so no more than this many are held at once.
SPLITS_AT_ONCE = 32

# The fits that are trained together, by their trial and split.
_Batch = dict[tuple[Trial, int], PendingFit[KernelClassifier]]


def suggested(kernel: Any, sample: Sample) -> Params:
    """Give the C and gamma that the data's scale suggests."""
    if kernel == "rbf":
        return {"C": 1.0, "gamma": sample.spread_gamma()}
    if kernel in ("poly", "sigmoid"):
        return {"C": 1.0, "gamma": sample.scale_gamma()}
    return {"C": sample.spread_gamma() if kernel == "linear" else 1.0}


class KernelRunner:
    """Runs an `SVC` or `NPSVC`. A split is a weighting of all the rows, so all share one cache."""

    def __init__(
        self, estimator: KernelClassifier, study: Study, sample: Sample | None = None
    ) -> None:
        self.estimator, self.study, rows = estimator, study, study.rows
        if sample is None:
            estimator.warm_start = estimator.verbose = False
            sample = estimator._read_sample(rows.X, rows.y, rows.weights, rows.groups)
        self.sample, self.trainer = sample, Trainer(sample, study.budget)
        self._only_counts = study.scoring.are_counted and not study.scores_training
        self._sides: dict[int, tuple[Sample, Array]] = {}

    def restricted(self, is_kept: Array) -> "KernelRunner":
        """Give the same runner on some of the rows."""
        study = replace(self.study, splits=self.study.splits.restricted(is_kept))
        return KernelRunner(self.estimator, study, self.sample)

    def origin(self) -> Params:
        """Give the C and gamma that the data's scale suggests."""
        return suggested(self.estimator.kernel, self.sample)

    def _sides_of(self, split: int) -> tuple[Sample, Array]:
        """Give a split's training set, and how often it holds each row out."""
        if split in self._sides:
            return self._sides[split]
        train, test = self.study.splits[split]
        n_rows, groups = len(self.sample.labels), self.sample.groups
        training = self.sample.reweighted(np.bincount(train, minlength=n_rows), split)
        if groups is not None and (groups[train] == groups[train[:1]]).all():
            training.groups = None  # as in the first period of a split by time
        sides = training, np.bincount(test, minlength=n_rows).astype(np.float64)
        if split < SPLITS_AT_ONCE:
            self._sides[split] = sides
        return sides

    def _configure(self, setting: Params) -> KernelClassifier:
        # A shallow copy keeps the rows that a callable kernel is evaluated against.
        model: KernelClassifier = copy.copy(self.estimator)
        if setting.keys() <= vars(model).keys():  # as `set_params` is slow
            model.__dict__.update(setting)
        else:
            model.set_params(**setting)
        model._check_combination()
        if model._has_features != self.estimator._has_features or (
            not model._has_features and model.kernel != self.estimator.kernel
        ):
            raise ValueError(
                "Set a precomputed or callable kernel on the estimator, not in a grid."
            )
        if self._only_counts:
            model.n_jobs, model.probability = 1, False
        return model

    def _plan(
        self, configured: KernelClassifier, training: Sample, held_out: Array
    ) -> PendingFit[KernelClassifier]:
        model = copy.copy(configured)
        if training.groups is None and self.sample.groups is not None:
            model.cv = 5  # One group can only be split at random.
        return model._plan(training, watched=held_out)

    def _batches(self, trials: list[Trial]) -> Iterator[_Batch]:
        """Plan the fits, in batches whose solutions fit in half of the cache's budget."""
        models = {}
        for trial in trials:
            try:
                models[trial] = self._configure(trial.setting)
            except (ValueError, TypeError) as error:
                self.study.fail(trial, error)
        batch: _Batch = {}
        mains: set[Any] = set()
        room, used = self.study.budget.cache_bytes / 2, 0.0
        for split in range(len(self.study.splits)):
            if batch and split % SPLITS_AT_ONCE == 0:
                yield batch
                batch, mains, used = {}, set(), 0.0
            sides = self._sides_of(split)
            for trial, model in models.items():
                try:
                    pending = self._plan(model, *sides)
                except (ValueError, TypeError) as error:
                    self.study.fail(trial, error)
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

    def _predict(
        self, pending: PendingFit[KernelClassifier], solution: Solution, rows: Array
    ) -> Array:
        """Predict only the rows whose own class lost a duel, if the others must be right."""
        sample, draft = self.sample, pending.draft
        winners, in_doubt = sample.labels[rows], np.arange(len(rows))
        if draft.definition.unbeaten_wins and solution.beaten is not None:
            is_trained = np.zeros(sample.n_classes, np.bool_)
            is_trained[draft.entrants] = True
            is_beaten = np.zeros(len(sample.labels), np.bool_)
            is_beaten[solution.beaten] = True
            in_doubt = np.flatnonzero(is_beaten[rows] | ~is_trained[winners])
        if len(in_doubt):
            pending.model._adopt(pending, solution)
            fitted, step = pending.model._fitted, max(16, 2**20 // sample.X.shape[1])
            for at in range(0, len(in_doubt), step):
                chunk = in_doubt[at : at + step]
                winners[chunk] = fitted.referee.decide(fitted.machine, sample.X[rows[chunk]])
        return winners

    def _rate(self, batch: _Batch, solved: tuple[tuple[Trial, int], Solution]) -> None:
        """Score one fit, and take it out of its batch so that its model is freed."""
        (trial, split), solution = solved
        start, pending = time.perf_counter(), batch.pop((trial, split))
        held_out: Any = pending.job.watched
        rows = np.flatnonzero(held_out)
        weights = self.sample.weights[rows] * held_out[rows]
        is_counted = self._only_counts and weights.any()
        try:
            if is_counted:
                winners = self._predict(pending, solution, rows)
                counts = count_labels(self.sample.labels[rows], winners, weights)
                trial.scores[split] = self.study.scoring.of_counts(counts)
            else:
                pending.model._adopt(pending, solution)
        except ValueError as error:
            self.study.fail(trial, error)
        else:
            if not is_counted:
                self.study.score(trial, split, pending.model)
        trial.score_times[split] = time.perf_counter() - start
        trial.stopped_short |= not solution.converged.all()

    def run(self, settings: list[Params], report: Report) -> list[Trial]:
        """Give the trials that were finished in time, in order."""
        trials, budget = [Trial(setting) for setting in settings], self.study.budget
        groups = by_kernel(trials)
        # A user's scorer may not be safe on threads, and its predictions bring their own.
        n_threads = count_threads(budget.n_jobs) if self._only_counts else 1
        budget.expected_passes = max(budget.expected_passes, 2 * len(groups))
        finished: set[Trial] = set()
        for group in groups:
            for batch in self._batches(group):
                start = time.perf_counter()
                solutions = self.trainer.train_together([pending.job for pending in batch.values()])
                if budget.time_left <= 0:
                    return [trial for trial in trials if trial in finished]
                share = (time.perf_counter() - start) / len(batch)
                for trial, split in batch:
                    trial.fit_times[split] = share
                map_in_threads(
                    partial(self._rate, batch), zip(list(batch), solutions, strict=True), n_threads
                )
                del solutions
            finished.update(group)
            report(group)
        return trials
