"""The cells' models: fitting them, and answering for each row by the cell that it lies in.

A parameter must mean in a cell what it means on the whole data. So `CellSettings` works out gamma,
the class weights and the class order once, on all the rows, and hands each cell its part of them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import joblib
import numpy as np

from duelsvm.core.arrays import Array, Matrix, batches
from duelsvm.core.kernels.functions import Spread
from duelsvm.models.prediction import DuelPredictor, Explanation
from duelsvm.native.threads import count_threads, map_in_threads
from duelsvm.strategies.row_loop import STRATEGIES
from duelsvm.training.fitting import train
from duelsvm.training.partition import CellRows, Partition, partition
from duelsvm.training.parts import Parts
from duelsvm.training.progress import progress_bar
from duelsvm.training.sample import Sample, entrants_among, weigh_classes
from duelsvm.training.settings import USUAL_CACHE, Budget, Settings
from duelsvm.training.splits import DEFAULT_FOLDS, Dealing, make_splits
from duelsvm.training.workers import cluster_is_active, soonest_return

CHUNK_ROWS = 2048
ABSENT = 1000  # how far below a cell's classes the others are graded, as classes of no weight are


class Cell(NamedTuple):
    """A fitted cell. One that has a single class needs no model."""

    classes: Array  # their numbers among all the classes
    n_rows: int
    parts: Parts | None = None


@dataclass(frozen=True, eq=False)
class Cells:
    """The record of a model on cells: a partition, and its cells in order."""

    partition: Partition
    cells: list[Cell]
    classes: Array
    gamma: float
    shape_fit: tuple[int, ...]
    feature_names: Array | None = None
    costs: Array | None = None

    @property
    def svms(self) -> list[Parts]:
        """The SVMs that make up the model."""
        return [cell.parts for cell in self.cells if cell.parts]


@dataclass(frozen=True, eq=False)
class CellSettings:
    """An SVM's settings, with all that they take from the whole data."""

    settings: Settings
    cell_size: int
    gamma: float
    class_weights: Array
    class_order: Array
    n_rows: int  # those that have any weight

    @classmethod
    def of(
        cls,
        settings: Settings,
        cell_size: int,
        classes: Array,
        sizes: Array,
        spread: Spread,
        n_features: int,
    ) -> Self:
        """Work them out from the classes, and how many rows of any weight each has."""
        weights = weigh_classes(settings.class_weight, classes, sizes)
        entrants = entrants_among(weights * sizes)
        gamma = settings.kernel(spread, n_features).gamma
        order = settings.in_class_order(classes, entrants)
        return cls(settings, cell_size, gamma, weights, order, int(sizes[entrants].sum()))

    @classmethod
    def for_sample(cls, settings: Settings, cell_size: int, sample: Sample) -> Self:
        """Work them out from rows that are all in memory."""
        sizes = sample.by_class(sample.weights > 0)
        return cls.of(settings, cell_size, sample.classes, sizes, sample, sample.X.shape[1])

    def weighted_rows(self, sample: Sample) -> Array:
        """Mark the rows that count for anything."""
        return np.asarray((sample.weights > 0) & (self.class_weights > 0)[sample.labels])

    def for_cell(self, classes: Array) -> Settings:
        """Give the settings of a cell, whose classes are the numbers of those that it has."""
        return replace(
            self.settings,
            gamma=self.gamma,
            class_weight={label: float(self.class_weights[label]) for label in classes.tolist()},
            class_order=self.class_order[np.isin(self.class_order, classes)].tolist(),
            n_jobs=1,
            warm_start=False,
        )


def _sample_of(whole: Sample, rows: Array, cell_size: int) -> Sample:
    """Copy a cell's rows, and number its classes among themselves."""
    weights = whole.weights[rows]
    classes, firsts, labels = np.unique(whole.labels[rows], return_index=True, return_inverse=True)
    if len(rows) > cell_size:
        # Only copies of one point cannot be cut apart, so each class becomes one heavy row.
        totals = np.bincount(labels, weights)
        heaviest = np.sort(np.argsort(-totals, kind="stable")[:cell_size])
        rows = rows[firsts[heaviest]]
        weights = totals[heaviest]
        classes = classes[heaviest]
        labels = np.arange(len(heaviest))
    groups = None if whole.groups is None else whole.groups[rows]
    return Sample(whole.X[rows], labels, classes, weights, groups=groups)


def check_splitter(settings: Settings, labels: Array, groups: Array | None) -> None:
    """Let a splitter refuse the whole data. A cell that it refuses is just split at random."""
    if settings.needs_folds(STRATEGIES[settings.strategy]) and hasattr(settings.cv, "split"):
        next(iter(settings.cv.split(labels[:, None], labels, groups)), None)


def fit_cell(
    candidates: Sequence[CellSettings], whole: Sample, rows: Array, budget: Budget
) -> list[Cell]:
    """Fit one cell with each of some settings, which share what work they can."""
    cell = _sample_of(whole, rows, candidates[0].cell_size)
    n_rows = len(cell.labels)
    if cell.n_classes < 2:
        return [Cell(cell.classes, n_rows)] * len(candidates)
    all_settings = [candidate.for_cell(cell.classes) for candidate in candidates]
    cv = all_settings[0].cv
    if cell.groups is not None or hasattr(cv, "split"):
        try:
            make_splits(cv, cell.labels, cell.groups, dealing=Dealing.BY_CLASS, X=cell.X)
        except ValueError:  # The cell lacks the rows or groups that the folds ask for.
            cell.groups = None
            all_settings = [replace(settings, cv=DEFAULT_FOLDS) for settings in all_settings]
    return [Cell(cell.classes, n_rows, it.parts) for it in train(all_settings, cell, budget)]


def _fit_in_its_time(
    shared: CellSettings, whole: Sample, rows: Array, n_own: int, at_once: int, n_jobs: int
) -> Cell:
    """Fit a cell in its own share of `max_time`, so that the last cells get theirs too."""
    settings = shared.settings
    time_share = min(1, at_once * n_own / shared.n_rows)
    seconds = None if settings.max_time is None else settings.max_time * time_share
    thread_share = n_jobs / max(n_jobs, count_threads(settings.n_jobs))
    memory = thread_share * (settings.cache_size or USUAL_CACHE)
    return fit_cell([shared], whole, rows, Budget.starting_now(n_jobs, memory, seconds))[0]


def fit_cells(
    shared: CellSettings, sample: Sample, region: CellRows, n_threads: int
) -> tuple[Partition, list[Cell]]:
    """Cut a region into cells and fit them: on threads, or on joblib's cluster if there is one."""
    tree, leaves = partition(sample.X, region, shared.cell_size, n_threads)
    at_once = min(n_threads, len(leaves))
    n_jobs = n_threads // at_once

    def fit_here(leaf: CellRows) -> Cell:
        cell = _fit_in_its_time(shared, sample, leaf.rows, leaf.n_own, at_once, n_jobs)
        bar.update(1)
        return cell

    def remote_task(leaf: CellRows) -> object:
        """Send a worker only the cell's own rows."""
        rows = leaf.rows
        groups = None if sample.groups is None else sample.groups[rows]
        own = Sample(
            sample.X[rows], sample.labels[rows], sample.classes, sample.weights[rows], groups=groups
        )
        every = np.arange(len(rows))
        return joblib.delayed(_fit_in_its_time)(shared, own, every, leaf.n_own, at_once, 1)

    with progress_bar(bool(shared.settings.verbose), len(leaves), "Training", "cell") as bar:
        if not cluster_is_active():
            return tree, map_in_threads(fit_here, leaves, at_once)
        cells = []
        run = joblib.Parallel(n_jobs=-1, batch_size=1, return_as=soonest_return())
        for cell in run(map(remote_task, leaves)):
            cells.append(cell)
            bar.update(1)
        return tree, cells


def fit_sample(settings: Settings, cell_size: int, sample: Sample) -> Cells:
    """Fit a model on cells to rows that are all in memory."""
    check_splitter(settings, sample.labels, sample.groups)
    shared = CellSettings.for_sample(settings, cell_size, sample)
    everything = CellRows.of(np.flatnonzero(shared.weighted_rows(sample)))
    tree, cells = fit_cells(shared, sample, everything, count_threads(settings.n_jobs))
    return Cells(tree, cells, sample.classes, shared.gamma, sample.X.shape, sample.feature_names)


@dataclass(frozen=True)
class CellPredictor:
    """The `Predictor` of a model on cells."""

    fitted: Cells
    answers: Array
    strategy: str
    n_jobs: int | None

    def _by_cell(
        self, X: Matrix, out: Array, compute: Callable[[Array, DuelPredictor | None, Matrix], Array]
    ) -> Array:
        """Fill `out` with ``compute(classes, predictor, rows)`` for each cell and its rows of X.

        A cell of one class has no predictor.
        """
        n_threads = count_threads(self.n_jobs)
        routes = self.fitted.partition.route(X, n_threads)
        chunks = [
            (cell, rows[batch])
            for cell, rows in zip(self.fitted.cells, routes, strict=True)
            for batch in batches(len(rows), CHUNK_ROWS)
        ]

        def fill(chunk: tuple[Cell, Array]) -> None:
            cell, rows = chunk
            predictor = DuelPredictor(cell.parts, cell.classes, n_jobs=1) if cell.parts else None
            out[rows] = compute(cell.classes, predictor, X[rows])

        map_in_threads(fill, chunks, n_threads)
        return out

    def winners(self, X: Matrix) -> Array:
        """Give each row's class as a number."""

        def choose(classes: Array, predictor: DuelPredictor | None, rows: Matrix) -> Array:
            return classes[predictor.winners(rows)] if predictor else classes

        return self._by_cell(X, np.empty(X.shape[0], np.intp), choose)

    def grades(self, X: Matrix) -> Array:
        """Give every class a score. One that a row's cell lacks is far below the others."""

        def grade(classes: Array, predictor: DuelPredictor | None, rows: Matrix) -> Array:
            present = predictor.grades(rows) if predictor else np.ones((rows.shape[0], 1))
            grades = np.repeat(present.min(axis=1, keepdims=True) - ABSENT, len(self.answers), 1)
            grades[:, classes] = present
            return grades

        return self._by_cell(X, np.empty((X.shape[0], len(self.answers))), grade)

    def decisions(self, X: Matrix) -> Array:
        """Give the grades, or for two classes one score: 1 or -1 in a cell of one class."""
        if len(self.answers) > 2:
            return self.grades(X)

        def score(classes: Array, predictor: DuelPredictor | None, rows: Matrix) -> Array:
            return predictor.decisions(rows) if predictor else np.where(classes == 1, 1.0, -1.0)

        return self._by_cell(X, np.empty(X.shape[0]), score)

    def probabilities(self, X: Matrix) -> Array:
        """Give each cell's probabilities, with 0 for the classes that it lacks."""

        def widen(classes: Array, predictor: DuelPredictor | None, rows: Matrix) -> Array:
            shares = np.zeros((rows.shape[0], len(self.answers)))
            shares[:, classes] = predictor.probabilities(rows) if predictor else 1
            return shares

        return self._by_cell(X, np.empty((X.shape[0], len(self.answers))), widen)

    def explain(self, row: Matrix) -> Explanation:
        """List the duels that one row's cell plays for it."""
        routes = self.fitted.partition.route(row)
        cell = next(it for it, rows in zip(self.fitted.cells, routes, strict=True) if len(rows))
        names = self.answers[cell.classes]
        if not cell.parts:
            return Explanation(self.strategy, names.tolist()[0], ())
        return DuelPredictor(cell.parts, names, n_jobs=1).explain(row)
