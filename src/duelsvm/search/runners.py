"""The runners, which cross-validate the settings of one kind of estimator on shared work."""

import copy
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from duelsvm.core.arrays import Array
from duelsvm.core.kernels.functions import SQUARED_DISTANCE, KernelFunction
from duelsvm.models.cell_models import Cell, Cells, Recipe, fit_cell
from duelsvm.models.cells import CellClassifier
from duelsvm.models.classifier import assemble
from duelsvm.models.kernel_classifier import KernelClassifier
from duelsvm.models.validation import read_sample
from duelsvm.native.side_by_side import Job
from duelsvm.native.threads import count_threads, map_in_threads
from duelsvm.search.metrics import count_labels
from duelsvm.search.trials import Params, Runner, Study, Trial, by_kernel
from duelsvm.table.pipeline import last_step, transform_by
from duelsvm.training.fitting import SolverPlan, Trained
from duelsvm.training.jobs import Solution
from duelsvm.training.partition import Catchment, Partition, partition
from duelsvm.training.sample import ParameterKeys, Sample
from duelsvm.training.settings import Settings, SharedDistances
from duelsvm.training.splits import Splits
from duelsvm.training.trainer import Trainer

# Cross-validating one fit at a time, for a model that can share no work.


def with_setting(estimator: Any, setting: Params) -> Any:
    """Give an unfitted copy with these parameters. Steps among them are copied too."""
    return clone(estimator).set_params(**clone(setting, safe=False))


class PlainRunner:
    """Runs any classifier, as `GridSearchCV` would."""

    splits_share_work = False

    def __init__(self, estimator: Any, study: Study) -> None:
        if get_tags(estimator).input_tags.pairwise:
            raise ValueError(
                "SVMSearchCV takes a precomputed matrix for a bare SVC or NPSVC, not a Pipeline."
            )
        self.estimator, self.study = estimator, study

    def restricted(self, is_kept: Array) -> "PlainRunner":
        """Give the same runner on some of the rows."""
        splits = self.study.splits.restricted(is_kept)
        return PlainRunner(self.estimator, replace(self.study, splits=splits))

    def _fit(self, setting: Params, split: int) -> Any:
        train, _ = self.study.splits[split]
        return self.study.rows.take(train).fit(with_setting(self.estimator, setting))

    def origin(self) -> Params:
        """Give C=1, and the gamma that "scale" comes to in the first split."""
        prefix, _ = last_step(self.estimator)
        gamma = last_step(self._fit({f"{prefix}gamma": "scale"}, 0))[1].gamma_
        return {f"{prefix}C": 1.0} | ({f"{prefix}gamma": gamma} if gamma else {})

    def groups(self, trials: list[Trial]) -> list[list[Trial]]:
        """Take one at a time."""
        return [[trial] for trial in trials]

    def run(self, group: list[Trial], splits: Sequence[int]) -> Iterator[None]:
        """Fit and score."""
        for trial, split in product(group, splits):
            yield
            start, model = time.perf_counter(), None
            with self.study.attempting(trial):
                model = self._fit(trial.setting, split)
            if model is not None:
                trial.fit_times[split] = time.perf_counter() - start
                self.study.score(trial, split, model)
                trial.score_times[split] = time.perf_counter() - start - trial.fit_times[split]


# Cross-validating many settings of a kernel classifier at once, on shared work.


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
        return suggested(self.estimator._settings().function, self.sample)

    def _sides_of(self, split: int) -> tuple[Sample, Array]:
        """Give a split's training set, and how often it holds each row out."""
        if split in self._sides:
            return self._sides[split]
        train, test = self.study.splits[split]
        n_rows = len(self.sample.labels)
        training = self.sample.reweighted(np.bincount(train, minlength=n_rows), split)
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
        settings, kernels = model._settings(), (model.kernel, self.estimator.kernel)
        if kernels[0] != kernels[1] and any(callable(it) or it == "precomputed" for it in kernels):
            raise ValueError(
                "Set a precomputed or callable kernel on the estimator, not in a grid."
            )
        return model, replace(
            settings, n_jobs=1, probability=False
        ) if self._only_counts else settings

    def _plan(self, settings: Settings, training: Sample, held_out: Array) -> SolverPlan:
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


# Cross-validating a pipeline: its early steps once for each fold, and its classifier on that.


MakeRunner = Callable[[Any, Study], Runner]
FOLDS_ALWAYS_KEPT = 10  # More are kept only while they fit in the cache's budget.


def _stack(first: Any, second: Any) -> Any:
    if sp.issparse(first) or sp.issparse(second):
        return sp.vstack([sp.csr_array(first), sp.csr_array(second)], format="csr")
    if hasattr(first, "iloc"):
        import pandas as pd

        return pd.concat([first, second])
    if hasattr(first, "vstack"):  # polars
        return first.vstack(second)
    return np.concatenate([first, second]) if hasattr(first, "shape") else [*first, *second]


class _Fold:
    """The early steps as fitted on one split, and that split's rows as they come out."""

    def __init__(self, pipeline: Pipeline, study: Study, split: int) -> None:
        start, (train, test) = time.perf_counter(), study.splits[split]
        self._name = pipeline.steps[-1][0]
        early = clone(pipeline).set_params(**{self._name: "passthrough"})
        training = study.rows.take(train)
        X, self._steps = early.fit_transform(training.X, training.y), early.steps[:-1]
        self.rows, self._outer, self._test = train, study, test
        # If the held-out rows cannot be transformed, the scorer meets that error and reports it.
        with suppress(Exception):
            X = _stack(X, transform_by(self._steps, study.rows.take(test).X))
            self.rows = np.concatenate([train, test])
        self._rows, self._n_training = (
            study.rows.with_features(None).take(self.rows).with_features(X),
            len(train),
        )
        self.n_bytes = 12 * X.nnz if sp.issparse(X) else 8 * int(np.prod(np.shape(X[:1]))) * len(X)
        self.runners: dict[Hashable, Runner] = {}
        self.seconds = time.perf_counter() - start

    def study(self) -> Study:
        """Give the search as the last step sees it: one split, with the training rows first."""
        outer, rows, steps, name = self._outer, self.rows, self._steps, self._name
        inner, test, n_training = self._rows, self._test, self._n_training

        def score_model(model: Any, chosen: Array) -> Any:
            is_held_out = len(chosen) and chosen[0] >= n_training
            if is_held_out and outer.scoring.are_named:
                return outer.scoring.of_model(inner, model, chosen)
            # A user's scorer expects the whole pipeline, and the rows as they were given.
            whole = Pipeline([*steps, (name, model)])
            return outer.score_model(whole, rows[chosen] if len(chosen) else test)

        places = np.arange(len(rows))
        return replace(
            outer,
            rows=inner,
            splits=Splits([(places[:n_training], places[n_training:])], len(rows)),
            budget=replace(outer.budget, distances=SharedDistances()),
            score_model=score_model,
        )


class _Folds:
    """The folds of the early steps' latest setting, which later trials may use again."""

    def __init__(self, pipeline: Pipeline, study: Study) -> None:
        self._pipeline, self._study = pipeline, study
        self._key: Hashable = None
        self._kept: dict[int, _Fold] = {}

    def of(self, key: Hashable, early: Params) -> Callable[[int], _Fold]:
        """Give what finds each split's fold. It still does once the next setting has begun."""
        if key != self._key:
            self._key, self._kept = key, {}
        return partial(self._get, self._kept, early)

    def _get(self, kept: dict[int, _Fold], early: Params, split: int) -> _Fold:
        if split in kept:
            return kept[split]
        fold = _Fold(with_setting(self._pipeline, early), self._study, split)
        n_bytes = 3 * len(kept) * fold.n_bytes
        if len(kept) < FOLDS_ALWAYS_KEPT or n_bytes < self._study.budget.cache_bytes:
            kept[split] = fold
        return fold


class PipelineRunner:
    """Runs a `Pipeline`, by giving each fold's transformed rows a runner of their own."""

    splits_share_work = False

    def __init__(self, pipeline: Pipeline, study: Study, make_runner: MakeRunner) -> None:
        self.study, self._make_runner = study, make_runner
        self._name, self._last = pipeline.steps[-1]
        self._prefix = f"{self._name}__"
        self._folds, self._keys = _Folds(pipeline, study), ParameterKeys()
        self._is_kept: Array | None = None

    def restricted(self, is_kept: Array) -> "PipelineRunner":
        """Give the same runner, whose last step sees only some of the rows."""
        runner = copy.copy(self)
        runner._is_kept = is_kept
        return runner

    def _early(self, setting: Params) -> tuple[Hashable, Params]:
        """Give a key for the early steps' part of a setting, and that part."""
        early = {k: v for k, v in setting.items() if k.partition("__")[0] != self._name}
        return tuple((name, self._keys.of(early[name])) for name in sorted(early)), early

    def _runner(self, setting: Params, fold: _Fold) -> Runner:
        key = self._keys.of(setting.get(self._name))
        if key not in fold.runners:
            study = fold.study()
            # Each fold may keep its own distances, and all of them must fit in one cache.
            if 4 * len(fold.rows) ** 2 * len(self.study.splits) > study.budget.cache_bytes:
                study.budget.distances = self.study.budget.distances
            fold.runners[key] = self._make_runner(clone(setting.get(self._name, self._last)), study)
        runner = fold.runners[key]
        return runner if self._is_kept is None else runner.restricted(self._is_kept[fold.rows])

    def origin(self) -> Params:
        """Give the C and gamma that the first fold's transformed rows suggest."""
        runner = self._runner({}, self._folds.of(*self._early({}))(0))
        return {self._prefix + name: value for name, value in runner.origin().items()}

    def _own(self, setting: Params) -> Params:
        prefix = self._prefix
        return {k.removeprefix(prefix): v for k, v in setting.items() if k.startswith(prefix)}

    def groups(self, trials: list[Trial]) -> list[list[Trial]]:
        """Group by the early steps' setting, then by the last step, and then by its kernel."""
        alike: dict[Hashable, dict[Hashable, list[Trial]]] = defaultdict(partial(defaultdict, list))
        for trial in trials:
            last = self._keys.of(trial.setting.get(self._name))
            alike[self._early(trial.setting)[0]][last].append(trial)
        return [group for each in alike.values() for it in each.values() for group in by_kernel(it)]

    def run(self, group: list[Trial], splits: Sequence[int]) -> Iterator[Job | None]:
        """Have each fold's own runner try the last step's parameters."""
        fold_of = self._folds.of(*self._early(group[0].setting))
        for split in splits:
            yield None
            runner = None
            with self.study.attempting(*group):
                runner = self._runner(group[0].setting, fold := fold_of(split))
            if runner is None:
                continue
            singles = [Trial(self._own(trial.setting)) for trial in group]
            for some in runner.groups(singles):
                yield from runner.run(some, [0])
            for trial, single in zip(group, singles, strict=True):
                trial.include(split, single)
                trial.fit_times[split] += fold.seconds / len(group)
            fold.seconds = 0.0


# Cross-validating a `CellClassifier` on a sample of its cells, at a cost that has a bound.


ROWS_A_SPLIT = 20_000  # in the cells that one split fits; each split takes other cells
MIN_CELLS = 2
# For each row and opponent. Beyond it, the solver's steps take longer than the kernel's values.
COSTLY_ITERATIONS = 4


class CellRunner:
    """Cuts the space once, which needs no labels, and then fits and scores only some cells."""

    splits_share_work = True

    def __init__(
        self, estimator: CellClassifier, study: Study, sample: Sample | None = None
    ) -> None:
        self.estimator, self.study, rows = estimator, study, study.rows
        self._function = estimator._settings().function
        self.sample = sample or read_sample(
            estimator.estimator, rows.X, rows.y, rows.weights, rows.groups
        )
        self._partitions: dict[int, tuple[Partition, list[Catchment]]] = {}
        self._n_threads = count_threads(study.budget.n_jobs)

    def restricted(self, is_kept: Array) -> "CellRunner":
        """Give the same runner on some of the rows."""
        study = replace(self.study, splits=self.study.splits.restricted(is_kept))
        return CellRunner(self.estimator, study, self.sample)

    def origin(self) -> Params:
        """Give the C and gamma that the data's scale suggests."""
        values = suggested(self._function, self.sample)
        return {f"estimator__{name}": value for name, value in values.items()}

    def _partition(self, cell_size: int) -> tuple[Partition, list[Catchment]]:
        if cell_size not in self._partitions:
            is_used = np.zeros(len(self.sample.labels), np.bool_)
            for train, test in self.study.splits:
                is_used[train] = is_used[test] = True
            whole = Catchment.of(np.flatnonzero(is_used & (self.sample.weights > 0)))
            self._partitions[cell_size] = partition(
                self.sample.X, whole, cell_size, self._n_threads
            )
        return self._partitions[cell_size]

    def _chosen_cells(self, cell_size: int, split: int) -> list[int]:
        """Take cells in a random order, from this split's place in it, until there are enough."""
        _, cells = self._partition(cell_size)
        order = np.random.default_rng(0).permutation(len(cells))
        chosen, n_rows = list[int](), 0
        for number in np.roll(order, -(split * len(cells) // len(self.study.splits))).tolist():
            if n_rows >= ROWS_A_SPLIT and len(chosen) >= MIN_CELLS:
                break
            chosen.append(number)
            if np.ptp(self.sample.labels[cells[number].rows]):  # One class costs nothing.
                n_rows += len(cells[number].rows)
        return chosen

    def _with_every_class(
        self, chosen: list[int], cells: list[Catchment], in_test: Array
    ) -> list[int]:
        """Add, for each held-out class that the cells lack, the cell that has most of it."""
        labels, n_classes = self.sample.labels, self.sample.n_classes
        sizes = np.array([np.bincount(labels[it.own], in_test[it.own], n_classes) for it in cells])
        is_lacking, more = sizes.any(axis=0) & ~sizes[chosen].any(axis=0), []
        while is_lacking.any():
            more.append(int(sizes[:, is_lacking.argmax()].argmax()))
            is_lacking &= sizes[more[-1]] == 0
        return chosen + more

    def _try_on_split(self, models: dict[Trial, CellClassifier], split: int) -> None:
        """Fit and score models of one cell size."""
        start, study, n_rows = time.perf_counter(), self.study, len(self.sample.labels)
        in_training, in_test = (np.bincount(it, minlength=n_rows) for it in study.splits[split])
        training = self.sample.reweighted(in_training, split)
        recipes = [
            Recipe.for_sample(it._settings(), it.cell_size, training) for it in models.values()
        ]
        tree, catchments = self._partition(recipes[0].cell_size)
        is_trained = recipes[0].weighted_rows(training)
        chosen = self._chosen_cells(recipes[0].cell_size, split)
        if not study.scoring.is_accuracy:  # Other scores weigh each class, or need them all.
            chosen = self._with_every_class(chosen, catchments, in_test)
        at_once = min(self._n_threads, len(chosen))
        budget = replace(
            study.budget,
            n_jobs=self._n_threads // at_once,
            cache_size=study.budget.cache_size / at_once,
        )
        # For a cell that has no training rows, or that a row on a border falls into.
        commonest = Cell(training.by_class(training.weights).argmax(0, keepdims=True), 0)

        def fit(number: int) -> list[Cell]:
            rows = catchments[number].rows
            if not len(rows := rows[is_trained[rows]]):
                return [commonest] * len(recipes)
            return fit_cell(recipes, training, rows, replace(budget, distances=SharedDistances()))

        fitted = map_in_threads(fit, chosen, at_once)
        seconds = (time.perf_counter() - start) / len(models)
        own = np.sort(np.concatenate([catchments[number].own for number in chosen]))
        train, test = (np.repeat(own, counts[own]) for counts in (in_training, in_test))
        for place, (trial, model) in enumerate(models.items()):
            start, cells = time.perf_counter(), [commonest] * len(catchments)
            for number, of_each in zip(chosen, fitted, strict=True):
                cells[number] = of_each[place]
            shape, names = (len(train), training.X.shape[1]), training.feature_names
            whole = Cells(tree, cells, training.classes, recipes[place].gamma, shape, names)
            study.score(trial, split, assemble(model, whole), (train, test))
            trial.fit_times[split], trial.score_times[split] = seconds, time.perf_counter() - start
            trial.stopped_short |= any(svm.fit_status for svm in whole.svms)
            if len(chosen) < len(catchments):
                trial.n_sampled += len(test)
                iterations = sum(svm.n_iter.sum() / (len(svm.classes) - 1) for svm in whole.svms)
                trial.is_costly |= iterations > COSTLY_ITERATIONS * sum(it.n_rows for it in cells)

    def groups(self, trials: list[Trial]) -> list[list[Trial]]:
        """Group by kernel."""
        return by_kernel(trials)

    def run(self, group: list[Trial], splits: Sequence[int]) -> Iterator[None]:
        """Fit the settings that have the same cells together."""
        alike: dict[object, dict[Trial, CellClassifier]] = defaultdict(dict)
        for trial in group:
            with self.study.attempting(trial):
                model = with_setting(self.estimator, trial.setting)
                alike[model.cell_size, repr(model._settings().class_weight)][trial] = model
        for models, split in product(alike.values(), splits):
            with self.study.attempting(*models):
                self._try_on_split(models, split)
            yield


# Which runner cross-validates which estimator.


def svm_in(estimator: Any) -> KernelClassifier | None:
    """Find the classifier whose C and gamma a search would tune."""
    _, classifier = last_step(estimator)
    if isinstance(classifier, CellClassifier):
        classifier._settings()
        return classifier.estimator
    return classifier if isinstance(classifier, KernelClassifier) else None


def make_runner(estimator: Any, study: Study) -> Runner:
    """Choose the runner that shares the most work."""
    if isinstance(estimator, KernelClassifier):
        return KernelRunner(estimator, study)
    if isinstance(estimator, CellClassifier):
        return CellRunner(estimator, study)
    # A subclass may resample, and a precomputed matrix has columns for the training rows only.
    is_precomputed = getattr(svm_in(estimator), "kernel", None) == "precomputed"
    if type(estimator) is Pipeline and not is_precomputed:
        return PipelineRunner(estimator, study, make_runner)
    return PlainRunner(estimator, study)
