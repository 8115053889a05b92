"""Fitting the cells' models, with parameters that mean what they do on the whole data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import joblib
import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.core.kernels.kernel import Spread
from duelsvm.native.cores import count_threads
from duelsvm.native.threads import map_in_threads
from duelsvm.strategies.catalogue import STRATEGIES
from duelsvm.training.data.class_weights import weigh_classes
from duelsvm.training.data.folds import split_rows
from duelsvm.training.data.partition import Catchment, Partition, partition
from duelsvm.training.data.sample import Sample, entrants_among
from duelsvm.training.engine.budget import Budget
from duelsvm.training.engine.cluster import cluster_is_active, soonest_return
from duelsvm.training.engine.progress import progress_bar
from duelsvm.training.fitting import train
from duelsvm.training.parts import Parts
from duelsvm.training.settings import Settings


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
