"""Cross-validating a `CellClassifier` on a sample of its cells, at a cost that has a bound."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.estimators.cells.classifier import CellClassifier
from duelsvm.estimators.cells.training import Cell, Cells, Recipe, fit_cell
from duelsvm.estimators.inputs import read_sample
from duelsvm.estimators.protocol import assemble, settings_of
from duelsvm.native.cores import count_threads
from duelsvm.native.threads import map_in_threads
from duelsvm.training.data.partition import Catchment, Partition, partition
from duelsvm.training.data.sample import Sample
from duelsvm.training.engine.budget import SharedDistances
from duelsvm.tuning.kernel_runner import suggested
from duelsvm.tuning.plain_runner import with_setting
from duelsvm.tuning.trials import Params, Study, Trial, by_kernel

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
        self._function = settings_of(estimator).function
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
            Recipe.for_sample(settings_of(it), it.cell_size, training) for it in models.values()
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
                alike[model.cell_size, repr(settings_of(model).class_weight)][trial] = model
        for models, split in product(alike.values(), splits):
            with self.study.attempting(*models):
                self._try_on_split(models, split)
            yield
