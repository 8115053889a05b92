"""Cross-validating many settings of a kernel classifier at once, on shared work."""

import copy
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.core.kernels.kernel import SQUARED_DISTANCE, KernelFunction
from duelsvm.estimators.inputs import read_sample
from duelsvm.estimators.kernel_classifier import KernelClassifier
from duelsvm.estimators.protocol import assemble, settings_of
from duelsvm.native.cores import count_threads
from duelsvm.native.side_by_side import Job
from duelsvm.native.threads import map_in_threads
from duelsvm.training.data.sample import Sample
from duelsvm.training.fitting import SolverPlan, Trained
from duelsvm.training.jobs import Solution
from duelsvm.training.settings import Settings
from duelsvm.training.trainer import Trainer
from duelsvm.tuning.scoring import count_labels
from duelsvm.tuning.trials import Params, Study, Trial, by_kernel

# For each row and plane of a solution: 12 bytes a coefficient, where half the rows have one.
SOLUTION_BYTES = 6
# Each split has several weights for every row, so no more than this many are held at once.
SPLITS_AT_ONCE = 32

# The fits that are trained together, by their trial and split.
_Batch = dict[tuple[Trial, int], SolverPlan]


def suggested(function: KernelFunction, sample: Sample) -> Params:
    """Give the C and gamma that the data's scale suggests."""
    if gamma := function.first_gamma or function.scale_gamma:
        return {"C": 1.0, "gamma": gamma(sample)}
    return {"C": sample.spread_gamma(SQUARED_DISTANCE) if function.is_linear else 1.0}


class KernelRunner:
    """Runs an `SVC` or `NPSVC`. A split is a weighting of all the rows, so all share one cache."""

    splits_share_work = True

    def __init__(
        self, estimator: KernelClassifier, study: Study, sample: Sample | None = None
    ) -> None:
        self.estimator, self.study, rows = estimator, study, study.rows
        sample = sample or read_sample(estimator, rows.X, rows.y, rows.weights, rows.groups)
        self.sample, self.trainer = sample, Trainer(sample, study.budget)
        self._only_counts = study.scoring.are_counted and not study.scores_training
        self._sides: dict[int, tuple[Sample, Array]] = {}

    def restricted(self, is_kept: Array) -> "KernelRunner":
        """Give the same runner on some of the rows."""
        study = replace(self.study, splits=self.study.splits.restricted(is_kept))
        return KernelRunner(self.estimator, study, self.sample)

    def origin(self) -> Params:
        """Give the C and gamma that the data's scale suggests."""
        return suggested(settings_of(self.estimator).function, self.sample)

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
        if len(self._sides) < SPLITS_AT_ONCE:
            self._sides[split] = sides
        return sides

    def _configure(self, setting: Params) -> tuple[KernelClassifier, Settings]:
        model: KernelClassifier = copy.copy(self.estimator)
        if setting.keys() <= vars(model).keys():  # as `set_params` is slow
            model.__dict__.update(setting)
        else:
            model.set_params(**setting)
        settings, kernels = settings_of(model), (model.kernel, self.estimator.kernel)
        if kernels[0] != kernels[1] and any(callable(it) or it == "precomputed" for it in kernels):
            raise ValueError(
                "Set a precomputed or callable kernel on the estimator, not in a grid."
            )
        return model, replace(
            settings, n_jobs=1, probability=False
        ) if self._only_counts else settings

    def _plan(self, settings: Settings, training: Sample, held_out: Array) -> SolverPlan:
        if training.groups is None and self.sample.groups is not None:
            settings = replace(settings, cv=5)  # One group can only be split at random.
        return SolverPlan(settings, training, watched=held_out)

    def _batches(self, settings: dict[Trial, Settings], splits: Sequence[int]) -> Iterator[_Batch]:
        """Plan the fits, in batches whose solutions fit in half of the cache's budget."""
        batch: _Batch = {}
        mains: set[Any] = set()
        room, used = self.study.budget.cache_bytes / 2, 0.0
        for place, split in enumerate(splits):
            if batch and place % SPLITS_AT_ONCE == 0:
                yield batch
                batch, mains, used = {}, set(), 0.0
            sides = self._sides_of(split)
            plans = {}
            for trial, own in settings.items():
                with self.study.attempting(trial):
                    plans[trial] = self._plan(own, *sides)
            for trial, plan in plans.items():
                job = plan.job
                if job.main_work not in mains:
                    rows = job.duels.add_up(self.sample.by_class(job.weights > 0)).sum()
                    copies = job.learner.n_planes * (1 + job.keep_folds * len(job.folds))
                    size = SOLUTION_BYTES * rows * copies
                    if batch and used + size > room:
                        yield batch
                        batch, mains, used = {}, set(), 0.0
                    mains.add(job.main_work)
                    used += size
                batch[trial, split] = plan
        if batch:
            yield batch

    def _predict(self, trained: Trained, rows: Array) -> Array:
        """Predict only the rows whose own class lost a duel, if the others must be right."""
        sample, draft, solution = self.sample, trained.plan.draft, trained.solution
        winners, in_doubt = sample.labels[rows], np.arange(len(rows))
        if draft.definition.unbeaten_wins and solution.beaten is not None:
            is_trained = np.zeros(sample.n_classes, np.bool_)
            is_trained[draft.entrants] = True
            is_beaten = np.zeros(len(sample.labels), np.bool_)
            is_beaten[solution.beaten] = True
            in_doubt = np.flatnonzero(is_beaten[rows] | ~is_trained[winners])
        if len(in_doubt):
            fitted, step = trained.parts, max(16, 2**20 // sample.X.shape[1])
            for at in range(0, len(in_doubt), step):
                chunk = in_doubt[at : at + step]
                winners[chunk] = fitted.referee.decide(fitted.machine, sample.X[rows[chunk]])
        return winners

    def _rate(
        self, batch: _Batch, templates: dict[Trial, Any], solved: tuple[tuple[Trial, int], Solution]
    ) -> None:
        """Score one fit, and take it out of its batch so that its model is freed."""
        (trial, split), solution = solved
        start, trained, model = (
            time.perf_counter(),
            Trained(batch.pop((trial, split)), solution),
            None,
        )
        held_out: Any = trained.plan.job.watched
        rows = np.flatnonzero(held_out)
        weights = self.sample.weights[rows] * held_out[rows]
        with self.study.attempting(trial):
            if self._only_counts and weights.any():
                counts = count_labels(
                    self.sample.labels[rows], self._predict(trained, rows), weights
                )
                trial.scores[split] = self.study.scoring.of_counts(counts)
            else:
                model = assemble(templates[trial], trained.parts)
        if model is not None:
            self.study.score(trial, split, model)
        trial.score_times[split] = time.perf_counter() - start
        trial.steps += int(solution.planes.reports["iterations"].sum())
        trial.stopped_short |= not solution.converged.all()

    def _train(self, batch: _Batch, solutions: list[Solution]) -> None:
        # Another group may be training too, and a trainer remembers its last kernel.
        start, trainer = time.perf_counter(), copy.copy(self.trainer)
        solutions += trainer.train_together([plan.job for plan in batch.values()])
        for trial, split in batch:
            trial.fit_times[split] = (time.perf_counter() - start) / len(batch)

    def groups(self, trials: list[Trial]) -> list[list[Trial]]:
        """Group by kernel, and note that each will want the same distances."""
        groups, budget = by_kernel(trials), self.study.budget
        budget.expected_passes = max(budget.expected_passes, 2 * len(groups))
        return groups

    def run(self, group: list[Trial], splits: Sequence[int]) -> Iterator[Job | None]:
        """Train the settings and splits together, and score them."""
        templates, settings = {}, {}
        for trial in group:
            with self.study.attempting(trial):
                templates[trial], settings[trial] = self._configure(trial.setting)
        # A user's scorer may not be safe on threads, and its predictions bring their own.
        n_threads = count_threads(self.study.budget.n_jobs) if self._only_counts else 1
        for batch in self._batches(settings, splits):
            solutions: list[Solution] = []
            yield partial(self._train, batch, solutions)
            rate = partial(self._rate, batch, templates)
            map_in_threads(rate, zip(list(batch), solutions, strict=True), n_threads)
            solutions.clear()
