"""The runners, which cross-validate the settings of one kind of estimator on shared work.

A bare SVM shares its kernel values between settings and splits. A pipeline shares each fold's
fitted early steps, and a model on cells shares its partition. `make_runner` chooses among them.
"""

import copy
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from duelsvm.core.arrays import Array
from duelsvm.core.kernels.functions import SQUARED_DISTANCE, KernelFunction
from duelsvm.models.cell_models import Cell, Cells, CellSettings, fit_cell
from duelsvm.models.cells import CellClassifier
from duelsvm.models.classifier import assemble
from duelsvm.models.kernel_classifier import KernelClassifier
from duelsvm.models.validation import read_sample
from duelsvm.native.threads import count_threads, map_in_threads
from duelsvm.search.metrics import count_labels
from duelsvm.search.rows import Estimator, Rows
from duelsvm.search.trials import Batch, Fit, Params, Runner, Study, Trial, own_name
from duelsvm.table.pipeline import last_step, transform_by
from duelsvm.training.fitting import Trained
from duelsvm.training.partition import CellRows, Partition, partition
from duelsvm.training.plan import SolverPlan
from duelsvm.training.sample import ParameterKeys, Sample
from duelsvm.training.settings import USUAL_CACHE, Settings, SharedDistances
from duelsvm.training.solutions import Solution
from duelsvm.training.splits import Splits
from duelsvm.training.trainer import Trainer

KERNEL_PARAMETERS = ("kernel", "gamma", "degree", "coef0")


def make_runner(estimator: BaseEstimator, study: Study) -> Runner:
    """Choose the runner for an SVM, a model on cells, or else a pipeline."""
    if isinstance(estimator, KernelClassifier):
        return KernelRunner(estimator, study)
    if isinstance(estimator, CellClassifier):
        return CellRunner(estimator, study)
    return PipelineRunner(estimator, study)


def svm_in(estimator: BaseEstimator) -> KernelClassifier | None:
    """Find the classifier whose C and gamma a search would tune."""
    _, classifier = last_step(estimator)
    if isinstance(classifier, CellClassifier):
        classifier._settings()  # which refuses anything but an SVM inside
        return classifier.estimator
    return classifier if isinstance(classifier, KernelClassifier) else None


def with_setting(estimator: Estimator, setting: Params) -> Estimator:
    """Give an unfitted copy with these parameters. Steps among them are copied too."""
    model: Estimator = clone(estimator).set_params(**clone(setting, safe=False))
    return model


def _grouped(trials: Iterable[Trial], key: Callable[[Params], Hashable]) -> list[list[Trial]]:
    """Group trials by a key of their settings, in the order in which the keys first come."""
    groups = defaultdict(list)
    for trial in trials:
        groups[key(trial.setting)].append(trial)
    return list(groups.values())


def _kernel_key(setting: Params) -> str:
    """Give a key that is equal for the settings that can share kernel values."""
    return repr(
        [item for item in sorted(setting.items()) if own_name(item[0]) in KERNEL_PARAMETERS]
    )


def _suggested(function: KernelFunction, sample: Sample) -> Params:
    """Give the C and gamma that the data's scale suggests."""
    first_gamma = function.first_gamma or function.scale_gamma
    if first_gamma:
        return {"C": 1.0, "gamma": first_gamma(sample)}
    return {"C": sample.spread_gamma(SQUARED_DISTANCE) if function.is_linear else 1.0}


# A bare SVM: many settings and splits in one call of the solver.

SOLUTION_BYTES = 6  # for each row and plane: 12 bytes a coefficient, where half the rows have one
SPLITS_AT_ONCE = 32  # Each has several weights for every row, so no more are held at once.


class _Planned(NamedTuple):
    """A fit that is ready for the solver."""

    fit: Fit
    split: int
    template: KernelClassifier
    plan: SolverPlan
    held_out: Array  # how often the split holds each row out


class KernelRunner:
    """Runs a kernel classifier. A split is a weighting of all the rows, so all share one cache."""

    def __init__(
        self, estimator: KernelClassifier, study: Study, sample: Sample | None = None
    ) -> None:
        rows = study.rows
        self._estimator = estimator
        self._study = study
        self._sample = sample or read_sample(estimator, rows.X, rows.y, rows.weights, rows.groups)
        self._trainer = Trainer(self._sample, study.budget)
        self._sides: dict[int, tuple[Sample, Array]] = {}
        # Such scores need only the winners, and so no model is built.
        are_counted = all(metric.is_counted for metric in study.metrics.values())
        self._only_counts = are_counted and not study.scores_training

    def restricted(self, is_kept: Array) -> "KernelRunner":
        """Give the same runner on the rows that a mask marks."""
        return KernelRunner(self._estimator, self._study.restricted(is_kept), self._sample)

    def origin(self) -> Params:
        """Give the C and gamma that the data's scale suggests."""
        return _suggested(self._estimator._settings().function, self._sample)

    def groups(self, trials: list[Trial]) -> list[list[Trial]]:
        """Group by kernel, and note that each group will want the same distances."""
        groups = _grouped(trials, _kernel_key)
        budget = self._study.budget
        budget.expected_passes = max(budget.expected_passes, 2 * len(groups))
        return groups

    def prepare(self, group: list[Trial], splits: Sequence[int]) -> Iterator[Batch]:
        """Plan the fits, in batches whose solutions fit in half of the cache's budget."""
        study = self._study
        configured = {}
        for trial in group:
            with study.attempting(*(trial.fits[split] for split in splits)):
                configured[trial] = self._configure(trial.setting)

        for first in range(0, len(splits), SPLITS_AT_ONCE):
            planned: list[_Planned] = []
            sizes: dict[Hashable, float] = {}  # Fits that differ only in deciding share a solution.
            for split, trial in product(splits[first : first + SPLITS_AT_ONCE], configured):
                model, settings = configured[trial]
                training, held_out = self._sides_of(split)
                plan = None
                with study.attempting(trial.fits[split]):
                    plan = SolverPlan(settings, training, watched=held_out)
                if plan is None:
                    continue
                job = plan.job
                if job.main_work not in sizes:
                    n_rows = job.duels.add_up(training.by_class(job.weights > 0)).sum()
                    n_models = 1 + len(job.folds) if job.keep_folds else 1
                    size = SOLUTION_BYTES * n_rows * job.learner.n_planes * n_models
                    if planned and sum(sizes.values()) + size > study.budget.cache_bytes / 2:
                        yield self._batch(planned)
                        planned, sizes = [], {}
                    sizes[job.main_work] = size
                planned.append(_Planned(trial.fits[split], split, model, plan, held_out))
            if planned:
                yield self._batch(planned)

    def _configure(self, setting: Params) -> tuple[KernelClassifier, Settings]:
        """Give a setting's unfitted model, and the settings to train it by."""
        model = copy.copy(self._estimator).set_params(**setting)
        settings = model._settings()
        kernels = model.kernel, self._estimator.kernel
        changes_input = any(callable(kernel) or kernel == "precomputed" for kernel in kernels)
        if changes_input and model.kernel != self._estimator.kernel:
            raise ValueError(
                "Set a precomputed or callable kernel on the estimator, not in a grid."
            )
        if self._only_counts:
            settings = replace(settings, n_jobs=1, probability=False)
        return model, settings

    def _sides_of(self, split: int) -> tuple[Sample, Array]:
        """Give a split's training set, and how often it holds each row out."""
        if split not in self._sides:
            if len(self._sides) == SPLITS_AT_ONCE:
                self._sides.popitem()
            train, test = self._study.splits[split]
            n_rows = len(self._sample.labels)
            training = self._sample.reweighted(np.bincount(train, minlength=n_rows), split)
            self._sides[split] = training, np.bincount(test, minlength=n_rows).astype(np.float64)
        return self._sides[split]

    def _batch(self, planned: list[_Planned]) -> Batch:
        solutions: dict[int, Solution] = {}

        def solve() -> None:
            start = time.perf_counter()
            # Another batch may be training too, and a trainer remembers its last kernel.
            trainer = copy.copy(self._trainer)
            solutions.update(enumerate(trainer.train_together([it.plan.job for it in planned])))
            seconds = time.perf_counter() - start
            for each in planned:
                each.fit.fit_time += seconds / len(planned)

        def score_one(place: int) -> None:
            self._score(planned[place], solutions.pop(place))  # which frees each once it is scored

        def score() -> None:
            # A user's scorer may not be safe on threads, and its predictions bring their own.
            n_threads = count_threads(self._study.budget.n_jobs) if self._only_counts else 1
            map_in_threads(score_one, range(len(planned)), n_threads)
            planned.clear()

        return Batch(solve, score)

    def _score(self, planned: _Planned, solution: Solution) -> None:
        start = time.perf_counter()
        study, sample, fit = self._study, self._sample, planned.fit
        trained = Trained(planned.plan, solution)
        rows = np.flatnonzero(planned.held_out)
        weights = sample.weights[rows] * planned.held_out[rows]
        model = None
        with study.attempting(fit):
            if self._only_counts and weights.any():
                winners = self._predict(trained, rows)
                fit.score = study.score_counts(count_labels(sample.labels[rows], winners, weights))
            else:
                model = assemble(planned.template, trained.parts)
        if model is not None:
            study.score(fit, model, study.splits[planned.split])
        fit.score_time = time.perf_counter() - start
        fit.n_iterations = int(solution.planes.reports["iterations"].sum())
        fit.stopped_short = not solution.converged.all()

    def _predict(self, trained: Trained, rows: Array) -> Array:
        """Give the class numbers that win some held-out rows.

        The solver has noted the rows whose own class lost a duel. Under most strategies all the
        others must be right, so only those are predicted.
        """
        sample, draft, beaten = self._sample, trained.plan.draft, trained.solution.beaten
        winners = sample.labels[rows]
        in_doubt = np.arange(len(rows))
        if draft.definition.unbeaten_wins and beaten is not None:
            is_trained = np.bincount(draft.entrants, minlength=sample.n_classes) > 0
            is_beaten = np.bincount(beaten, minlength=len(sample.labels)) > 0
            in_doubt = np.flatnonzero(is_beaten[rows] | ~is_trained[winners])
        step = max(16, 2**20 // sample.X.shape[1])
        for first in range(0, len(in_doubt), step):
            chunk = in_doubt[first : first + step]
            parts = trained.parts
            winners[chunk] = parts.referee.decide(parts.machine, sample.X[rows[chunk]])
        return winners


# A pipeline: its early steps once for each fold, and its last step on the rows that they give.

FOLDS_ALWAYS_KEPT = 10  # More are kept only while they fit in the cache's budget.


class PipelineRunner:
    """Runs a `Pipeline`, by giving each fold's transformed rows a runner of their own.

    What can share no work is fitted one setting and split at a time, as `GridSearchCV` would.
    """

    def __init__(self, pipeline: Pipeline, study: Study) -> None:
        # A subclass may resample, and a precomputed matrix has columns for the training rows only.
        is_precomputed = getattr(svm_in(pipeline), "kernel", None) == "precomputed"
        self._shares_steps = type(pipeline) is Pipeline and not is_precomputed
        if not self._shares_steps and get_tags(pipeline).input_tags.pairwise:
            raise ValueError(
                "SVMSearchCV takes a precomputed matrix for a bare SVC or NPSVC, not a Pipeline."
            )
        self._pipeline = pipeline
        self._study = study
        self._name, self._last = pipeline.steps[-1]
        self._keys = ParameterKeys()
        self._is_kept: Array | None = None
        # Only the early steps' latest setting keeps its folds. Restricted runners share them.
        self._folds: dict[Hashable, dict[int, _Fold]] = {}

    def restricted(self, is_kept: Array) -> "PipelineRunner":
        """Give the same runner on the rows that a mask marks. Shared early steps still see all."""
        if not self._shares_steps:
            return PipelineRunner(self._pipeline, self._study.restricted(is_kept))
        runner = copy.copy(self)
        runner._is_kept = is_kept
        return runner

    def origin(self) -> Params:
        """Give the C and gamma that the first fold's transformed rows suggest."""
        if self._shares_steps:
            values = self._runner(self._last, self._fold({}, 0)).origin()
            return {f"{self._name}__{name}": value for name, value in values.items()}
        prefix, _ = last_step(self._pipeline)
        train, _ = self._study.splits[0]
        model = with_setting(self._pipeline, {f"{prefix}gamma": "scale"})
        gamma = last_step(self._study.rows.take_for_training(train).fit(model))[1].gamma_
        return {f"{prefix}C": 1.0, f"{prefix}gamma": gamma} if gamma else {f"{prefix}C": 1.0}

    def groups(self, trials: list[Trial]) -> list[list[Trial]]:
        """Group by the early steps' setting, then by the last step, and then by its kernel."""
        if not self._shares_steps:
            return [[trial] for trial in trials]
        groups = _grouped(trials, self._early_key)
        for key in (lambda setting: self._keys.of(setting.get(self._name)), _kernel_key):
            groups = [part for group in groups for part in _grouped(group, key)]
        return groups

    def prepare(self, group: list[Trial], splits: Sequence[int]) -> Iterator[Batch]:
        """Have each fold's own runner try the last step's parameters."""
        last = group[0].setting.get(self._name, self._last)
        for split in splits:
            if not self._shares_steps:
                yield _plain_batch(self._pipeline, self._study, group[0], split)
                continue
            fits = [trial.fits[split] for trial in group]
            runner = None
            with self._study.attempting(*fits):
                fold = self._fold(group[0].setting, split)
                if svm_in(last) is not None:
                    runner = self._runner(last, fold)
            if fits[0].error:
                continue
            for fit in fits:
                fit.fit_time += fold.seconds / len(fits)
            fold.seconds = 0.0

            # These trials write to the same fits. The fold's study has only the split 0.
            inner = [Trial(self._own(trial.setting), {0: trial.fits[split]}) for trial in group]
            if runner is None:  # The grid has put another kind of classifier last.
                yield from (_plain_batch(last, fold.study(), trial, 0) for trial in inner)
            else:
                for part in runner.groups(inner):
                    yield from runner.prepare(part, [0])

    def _early(self, setting: Params) -> Params:
        """Give the early steps' part of a setting."""
        return {key: value for key, value in setting.items() if key.split("__")[0] != self._name}

    def _early_key(self, setting: Params) -> Hashable:
        return tuple((key, self._keys.of(setting[key])) for key in sorted(self._early(setting)))

    def _own(self, setting: Params) -> Params:
        """Give the last step's part of a setting, under that step's own names."""
        prefix = f"{self._name}__"
        return {key.removeprefix(prefix): setting[key] for key in setting if key.startswith(prefix)}

    def _fold(self, setting: Params, split: int) -> "_Fold":
        """Fit the early steps on a split, unless that fold is still kept."""
        key = self._early_key(setting)
        if key not in self._folds:
            self._folds.clear()
        kept = self._folds.setdefault(key, {})
        if split in kept:
            return kept[split]
        fold = _Fold(with_setting(self._pipeline, self._early(setting)), self._study, split)
        n_bytes = 3 * len(kept) * fold.n_bytes  # Its runner copies the rows too.
        if len(kept) < FOLDS_ALWAYS_KEPT or n_bytes < self._study.budget.cache_bytes:
            kept[split] = fold
        return fold

    def _runner(self, last: BaseEstimator, fold: "_Fold") -> Runner:
        """Give the runner of a last step on a fold's rows."""
        key = None if last is self._last else self._keys.of(last)
        if key not in fold.runners:
            fold.runners[key] = make_runner(clone(last), fold.study())
        runner = fold.runners[key]
        return runner if self._is_kept is None else runner.restricted(self._is_kept[fold.places])


def _plain_batch(estimator: BaseEstimator, study: Study, trial: Trial, split: int) -> Batch:
    """Fit and score one setting on one split. It is all the user's code, so it stays here."""

    def fit_and_score() -> None:
        start = time.perf_counter()
        fit = trial.fits[split]
        train, test = study.splits[split]
        with study.attempting(fit):
            model = study.rows.take_for_training(train).fit(with_setting(estimator, trial.setting))
        fitted = time.perf_counter()
        fit.fit_time += fitted - start
        if not fit.error:
            study.score(fit, model, (train, test))
            fit.score_time = time.perf_counter() - fitted

    return Batch(None, fit_and_score)


class _Fold:
    """A pipeline's early steps as fitted on one split, and that split's rows as they come out."""

    def __init__(self, pipeline: Pipeline, study: Study, split: int) -> None:
        start = time.perf_counter()
        train, test = study.splits[split]
        name, _ = pipeline.steps[-1]
        early = clone(pipeline).set_params(**{name: "passthrough"})
        training = study.rows.take(train)
        X = early.fit_transform(training.X, training.y)
        steps = early.steps[:-1]
        places = train
        # If the held-out rows cannot be transformed, the scorer meets that error and reports it.
        with suppress(Exception):
            X = _stack(X, transform_by(steps, study.rows.take(test).X))
            places = np.concatenate([train, test])
        rows = study.rows.with_features(None).take(places).with_features(X)
        are_named = all(metric.is_named for metric in study.metrics.values())

        def present(model: BaseEstimator, chosen: Array) -> tuple[BaseEstimator, Rows]:
            is_held_out = len(chosen) > 0 and chosen[0] >= len(train)
            if is_held_out and are_named:
                return model, rows.take(chosen)
            # A user's scorer expects the whole pipeline, and the rows as they were given.
            whole = Pipeline([*steps, (name, model)])
            return study.present(whole, places[chosen] if len(chosen) else test)

        held_out = np.arange(len(train), len(places))
        splits = Splits([(None, held_out)], len(places))
        self._study = replace(study, rows=rows, splits=splits, present=present)
        # Each fold keeps its own distances, of 4 bytes, if all the folds' fit in one cache.
        self._keeps_distances = 4 * len(places) ** 2 * len(study.splits) <= study.budget.cache_bytes
        self.places = places  # its rows' numbers in the whole data, with the training rows first
        self.n_bytes = 12 * X.nnz if sp.issparse(X) else 8 * int(np.prod(np.shape(X[:1]))) * len(X)
        self.runners: dict[Hashable, Runner] = {}
        self.seconds = time.perf_counter() - start

    def study(self) -> Study:
        """Give the search as a last step sees it: one split of the transformed rows."""
        budget = self._study.budget
        distances = SharedDistances() if self._keeps_distances else budget.distances
        return replace(self._study, budget=replace(budget, distances=distances))


def _stack(first: Any, second: Any) -> Any:
    """Join two sets of rows, in whatever container the early steps gave them."""
    if sp.issparse(first) or sp.issparse(second):
        return sp.vstack([sp.csr_array(first), sp.csr_array(second)], format="csr")
    if hasattr(first, "iloc"):
        import pandas as pd

        return pd.concat([first, second])
    if hasattr(first, "vstack"):  # Polars
        return first.vstack(second)
    return np.concatenate([first, second]) if hasattr(first, "shape") else [*first, *second]


# A model on cells: only a sample of the cells, so that the cost has a bound.

ROWS_A_SPLIT = 20_000  # in the cells that one split fits; each split takes other cells
MIN_CELLS = 2
# For each row and opponent. Beyond it, the solver's steps take longer than the kernel's values.
COSTLY_ITERATIONS = 4


class CellRunner:
    """Cuts the space once, which needs no labels, and then fits and scores only some cells."""

    def __init__(
        self, estimator: CellClassifier, study: Study, sample: Sample | None = None
    ) -> None:
        rows = study.rows
        self._estimator = estimator
        self._study = study
        self._function = estimator._settings().function
        self._sample = sample or read_sample(
            estimator.estimator, rows.X, rows.y, rows.weights, rows.groups
        )
        self._partitions: dict[int, tuple[Partition, list[CellRows]]] = {}
        self._n_threads = count_threads(study.budget.n_jobs)

    def restricted(self, is_kept: Array) -> "CellRunner":
        """Give the same runner on the rows that a mask marks."""
        return CellRunner(self._estimator, self._study.restricted(is_kept), self._sample)

    def origin(self) -> Params:
        """Give the C and gamma that the data's scale suggests."""
        values = _suggested(self._function, self._sample)
        return {f"estimator__{name}": value for name, value in values.items()}

    def groups(self, trials: list[Trial]) -> list[list[Trial]]:
        """Group by kernel."""
        return _grouped(trials, _kernel_key)

    def prepare(self, group: list[Trial], splits: Sequence[int]) -> Iterator[Batch]:
        """Fit the settings that have the same cells together, and leave only their scoring.

        The cells themselves keep all the threads busy.
        """
        study = self._study
        alike: dict[Hashable, dict[Trial, CellClassifier]] = defaultdict(dict)
        for trial in group:
            with study.attempting(*(trial.fits[split] for split in splits)):
                model = with_setting(self._estimator, trial.setting)
                alike[model.cell_size, repr(model._settings().class_weight)][trial] = model
        for models, split in product(alike.values(), splits):
            templates = {trial.fits[split]: model for trial, model in models.items()}
            batch = None
            with study.attempting(*templates):
                batch = self._fit(templates, split)
            if batch:
                yield batch

    def _partition(self, cell_size: int) -> tuple[Partition, list[CellRows]]:
        if cell_size not in self._partitions:
            sample = self._sample
            is_used = np.zeros(len(sample.labels), np.bool_)
            for train, test in self._study.splits:
                is_used[train] = True
                is_used[test] = True
            whole = CellRows.of(np.flatnonzero(is_used & (sample.weights > 0)))
            self._partitions[cell_size] = partition(sample.X, whole, cell_size, self._n_threads)
        return self._partitions[cell_size]

    def _choose_cells(self, cells: list[CellRows], split: int, in_test: Array) -> list[int]:
        """Take cells in a random order, from this split's place in it, until there are enough."""
        labels, n_classes = self._sample.labels, self._sample.n_classes
        order = np.random.default_rng(0).permutation(len(cells))
        first = split * len(cells) // len(self._study.splits)
        chosen: list[int] = []
        n_rows = 0
        for number in np.roll(order, -first).tolist():
            if n_rows >= ROWS_A_SPLIT and len(chosen) >= MIN_CELLS:
                break
            chosen.append(number)
            if np.ptp(labels[cells[number].rows]):  # One class costs nothing.
                n_rows += len(cells[number].rows)
        if self._study.is_accuracy:
            return chosen

        # Other scores weigh each class, or need them all. So for each held-out class that the
        # chosen cells lack, add the cell that has most of it.
        sizes = np.array([np.bincount(labels[it.own], in_test[it.own], n_classes) for it in cells])
        is_lacking = sizes.any(axis=0) & ~sizes[chosen].any(axis=0)
        while is_lacking.any():
            chosen.append(int(sizes[:, is_lacking.argmax()].argmax()))
            is_lacking &= sizes[chosen[-1]] == 0
        return chosen

    def _fit(self, templates: dict[Fit, CellClassifier], split: int) -> Batch:
        """Fit models of one cell size on some of a split's cells."""
        start = time.perf_counter()
        study = self._study
        in_training, in_test = (
            np.bincount(side, minlength=len(study.rows)) for side in study.splits[split]
        )
        training = self._sample.reweighted(in_training, split)
        settings = [
            CellSettings.for_sample(it._settings(), it.cell_size, training)
            for it in templates.values()
        ]
        tree, cell_rows = self._partition(settings[0].cell_size)
        chosen = self._choose_cells(cell_rows, split, in_test)

        at_once = min(self._n_threads, len(chosen))
        budget = replace(
            study.budget,
            n_jobs=self._n_threads // at_once,
            cache_size=(study.budget.cache_size or USUAL_CACHE) / at_once,
        )
        is_trained = settings[0].weighted_rows(training)
        # For a cell that has no training rows, or that a row on a border falls into.
        commonest = Cell(training.by_class(training.weights).argmax(0, keepdims=True), 0)

        def fit_one(number: int) -> list[Cell]:
            rows = cell_rows[number].rows
            rows = rows[is_trained[rows]]
            if not len(rows):
                return [commonest] * len(settings)
            return fit_cell(settings, training, rows, replace(budget, distances=SharedDistances()))

        fitted = map_in_threads(fit_one, chosen, at_once)
        seconds = time.perf_counter() - start

        # The models are scored only on the rows that lie in the chosen cells.
        own = np.sort(np.concatenate([cell_rows[number].own for number in chosen]))
        train = np.repeat(own, in_training[own])
        test = np.repeat(own, in_test[own])
        shape = len(train), training.X.shape[1]

        def score() -> None:
            for place, (fit, template) in enumerate(templates.items()):
                start = time.perf_counter()
                cells = [commonest] * len(cell_rows)
                for number, of_each_setting in zip(chosen, fitted, strict=True):
                    cells[number] = of_each_setting[place]
                gamma = settings[place].gamma
                record = Cells(tree, cells, training.classes, gamma, shape, training.feature_names)
                study.score(fit, assemble(template, record), (train, test))
                fit.fit_time += seconds / len(templates)
                fit.score_time = time.perf_counter() - start
                fit.stopped_short = any(svm.fit_status for svm in record.svms)
                if len(chosen) < len(cell_rows):
                    fit.n_sampled = len(test)
                    n_steps = sum(svm.n_iter.sum() / (len(svm.classes) - 1) for svm in record.svms)
                    fit.is_costly = n_steps > COSTLY_ITERATIONS * sum(it.n_rows for it in cells)

        return Batch(None, score)
