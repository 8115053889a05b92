"""The cells' models: fitting them, and answering for each row by the cell that it lies in."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import joblib
import numpy as np

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.kernels.functions import Spread
from duelsvm.models.prediction import DuelPredictor, Explanation
from duelsvm.native.threads import count_threads, map_in_threads
from duelsvm.strategies.row_loop import STRATEGIES
from duelsvm.training.fitting import train
from duelsvm.training.partition import Catchment, Partition, partition
from duelsvm.training.parts import Parts
from duelsvm.training.progress import progress_bar
from duelsvm.training.sample import Sample, entrants_among, weigh_classes
from duelsvm.training.settings import Budget, Settings
from duelsvm.training.splits import split_rows
from duelsvm.training.workers import cluster_is_active, soonest_return

# Fitting the cells' models, with parameters that mean what they do on the whole data.


class Cell(NamedTuple):
    """A fitted cell. One that has a single class needs no model."""

    classes: Array
    """Their numbers among all the classes."""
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
        """List the SVMs that make up the model."""
        return [cell.parts for cell in self.cells if cell.parts]


@dataclass(frozen=True, eq=False)
class Recipe:
    """An SVM's settings, with all that they take from the whole data."""

    settings: Settings
    cell_size: int
    gamma: float
    class_weights: Array
    class_order: Array
    n_rows: int

    @classmethod
    def of(
        cls,
        settings: Settings,
        cell_size: int,
        classes: Array,
        sizes: Array,
        rows: Spread,
        n_features: int,
    ) -> "Recipe":
        """Work it out from the classes, and how many rows of any weight each has."""
        weights = weigh_classes(settings.class_weight, classes, sizes)
        entrants = entrants_among(weights * sizes)
        gamma, order = (
            settings.kernel(rows, n_features).gamma,
            settings.in_class_order(classes, entrants),
        )
        return cls(settings, cell_size, gamma, weights, order, int(sizes[entrants].sum()))

    @classmethod
    def for_sample(cls, settings: Settings, cell_size: int, sample: Sample) -> "Recipe":
        """Work it out from rows that are all here."""
        sizes = sample.by_class(sample.weights > 0)
        return cls.of(settings, cell_size, sample.classes, sizes, sample, sample.X.shape[1])

    def weighted_rows(self, sample: Sample) -> Array:
        """Mark the rows that count for anything."""
        return np.asarray((sample.weights > 0) & (self.class_weights > 0)[sample.labels])

    def settings_for(self, present: Array) -> Settings:
        """Give the settings of a cell, whose classes are the numbers of those that it has."""
        return replace(
            self.settings,
            gamma=self.gamma,
            class_weight=dict(
                zip(present.tolist(), self.class_weights[present].tolist(), strict=True)
            ),
            class_order=self.class_order[np.isin(self.class_order, present)].tolist(),
            n_jobs=1,
            warm_start=False,
        )


def _sample_of(whole: Sample, rows: Array, cell_size: int) -> Sample:
    """Copy a cell's rows. Too many are all one point, so each class becomes one heavy row."""
    weights = whole.weights[rows]
    classes, firsts, labels = np.unique(whole.labels[rows], return_index=True, return_inverse=True)
    if len(rows) > cell_size:
        totals = np.bincount(labels, weights)
        kept = np.sort(np.argsort(-totals, kind="stable")[:cell_size])
        rows, weights, classes = rows[firsts[kept]], totals[kept], classes[kept]
        labels = np.arange(len(kept))
    groups = None if whole.groups is None else whole.groups[rows]
    return Sample(whole.X[rows], labels, classes, weights, groups=groups)


def check_splitter(settings: Settings, labels: Array, groups: Array | None) -> None:
    """Let a splitter refuse the whole data. A cell that it refuses is just split at random."""
    if settings.needs_folds(STRATEGIES[settings.strategy]) and hasattr(settings.cv, "split"):
        next(iter(settings.cv.split(labels[:, None], labels, groups)), None)


def _can_split(cv: Any, cell: Sample) -> bool:
    """Tell whether a cell has the rows and groups that the folds ask for."""
    try:
        split_rows(cv, 0, cell.X, cell.labels, np.arange(len(cell.labels)), cell.groups)
    except ValueError:
        return False
    return True


def fit_cell(recipes: Sequence[Recipe], whole: Sample, rows: Array, budget: Budget) -> list[Cell]:
    """Fit one cell by each of some recipes, which share what work they can."""
    cell = _sample_of(whole, rows, recipes[0].cell_size)
    if cell.n_classes < 2:
        return [Cell(cell.classes, len(cell.labels))] * len(recipes)
    settings = [recipe.settings_for(cell.classes) for recipe in recipes]
    cv = settings[0].cv
    if (cell.groups is not None or hasattr(cv, "split")) and not _can_split(cv, cell):
        cell.groups, settings = None, [replace(it, cv=5) for it in settings]
    return [Cell(cell.classes, len(cell.labels), it.parts) for it in train(settings, cell, budget)]


def _fit_in_its_time(recipe: Recipe, whole: Sample, rows: Array, share: float, n_jobs: int) -> Cell:
    """Fit a cell in its own share of `max_time`, so that the last cells get theirs too."""
    settings = recipe.settings
    seconds = None if settings.max_time is None else settings.max_time * min(1, share)
    memory = settings.cache_size * n_jobs / max(n_jobs, count_threads(settings.n_jobs))
    return fit_cell([recipe], whole, rows, Budget.starting_now(n_jobs, memory, seconds))[0]


def fit_cells(
    recipe: Recipe, sample: Sample, whole: Catchment, n_threads: int
) -> tuple[Partition, list[Cell]]:
    """Cut some rows into cells and fit them: on threads, or on joblib's cluster if there is one."""
    tree, catchments = partition(sample.X, whole, recipe.cell_size, n_threads)
    at_once = min(n_threads, len(catchments))
    with progress_bar(bool(recipe.settings.verbose), len(catchments), "Training", "cell") as bar:

        def share(catchment: Catchment) -> float:
            return at_once * catchment.n_own / recipe.n_rows

        def fit_here(catchment: Catchment) -> Cell:
            n_jobs = n_threads // at_once
            cell = _fit_in_its_time(recipe, sample, catchment.rows, share(catchment), n_jobs)
            bar.update(1)
            return cell

        def task(catchment: Catchment) -> object:
            rows, groups = catchment.rows, sample.groups
            own = sample.X[rows], sample.labels[rows], sample.classes, sample.weights[rows]
            small = Sample(*own, groups=None if groups is None else groups[rows])
            every = np.arange(len(rows))
            return joblib.delayed(_fit_in_its_time)(recipe, small, every, share(catchment), 1)

        if not cluster_is_active():
            return tree, map_in_threads(fit_here, catchments, at_once)
        cells = []
        run = joblib.Parallel(n_jobs=-1, batch_size=1, return_as=soonest_return())
        for cell in run(map(task, catchments)):
            cells.append(cell)
            bar.update(1)
        return tree, cells


# Answering for each row by the cell that it lies in.


CHUNK_ROWS = 2048
ABSENT = 1000  # how far below a cell's classes the others are graded, as classes of no weight are


def _predictor(cell: Cell) -> DuelPredictor | None:
    return DuelPredictor(cell.parts, cell.classes, n_jobs=1) if cell.parts else None


@dataclass(frozen=True)
class CellPredictor:
    """The `Predictor` of a model on cells."""

    fitted: Cells
    answers: Array
    strategy: str
    n_jobs: int | None

    def _by_cell(self, X: Matrix, compute: Callable[[Cell, Matrix], Array], out: Array) -> Array:
        """Fill in what each row's own cell says of it."""
        n_threads = count_threads(self.n_jobs)
        routes = self.fitted.partition.route(X, n_threads)
        chunks = [
            (cell, rows[at : at + CHUNK_ROWS])
            for cell, rows in zip(self.fitted.cells, routes, strict=True)
            for at in range(0, len(rows), CHUNK_ROWS)
        ]

        def fill(chunk: tuple[Cell, Array]) -> None:
            cell, rows = chunk
            out[rows] = compute(cell, X[rows])

        map_in_threads(fill, chunks, n_threads)
        return out

    def winners(self, X: Matrix) -> Array:
        """Give each row's class as a number."""

        def choose(cell: Cell, rows: Matrix) -> Array:
            return cell.classes[own.winners(rows)] if (own := _predictor(cell)) else cell.classes

        return self._by_cell(X, choose, np.empty(X.shape[0], np.intp))

    def grades(self, X: Matrix) -> Array:
        """Give every class a score. One that a row's cell lacks is far below the others."""

        def grade(cell: Cell, rows: Matrix) -> Array:
            present = own.grades(rows) if (own := _predictor(cell)) else np.ones((rows.shape[0], 1))
            graded = np.repeat(present.min(axis=1, keepdims=True) - ABSENT, len(self.answers), 1)
            graded[:, cell.classes] = present
            return graded

        return self._by_cell(X, grade, np.empty((X.shape[0], len(self.answers))))

    def decisions(self, X: Matrix) -> Array:
        """Give the grades, or for two classes one score: 1 or -1 in a cell of one class."""

        def score(cell: Cell, rows: Matrix) -> Array:
            return own.decisions(rows) if (own := _predictor(cell)) else 2.0 * cell.classes - 1

        if len(self.answers) > 2:
            return self.grades(X)
        return self._by_cell(X, score, np.empty(X.shape[0]))

    def probabilities(self, X: Matrix) -> Array:
        """Give each cell's probabilities, with 0 for the classes that it lacks."""

        def spread(cell: Cell, rows: Matrix) -> Array:
            shares = np.zeros((rows.shape[0], len(self.answers)))
            shares[:, cell.classes] = own.probabilities(rows) if (own := _predictor(cell)) else 1
            return shares

        return self._by_cell(X, spread, np.empty((X.shape[0], len(self.answers))))

    def explain(self, row: Matrix) -> Explanation:
        """List the duels that one row's cell plays for it."""
        routes = self.fitted.partition.route(row)
        cell = next(it for it, rows in zip(self.fitted.cells, routes, strict=True) if len(rows))
        names = self.answers[cell.classes]
        if not cell.parts:
            return Explanation(self.strategy, names.tolist()[0], ())
        return DuelPredictor(cell.parts, names, n_jobs=1).explain(row)
