"""Fitting the cells' models, with parameters that mean what they do on the whole data."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import joblib
import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.estimators.inputs import weigh_classes
from duelsvm.estimators.kernel_classifier import KernelClassifier
from duelsvm.native.cores import count_threads
from duelsvm.native.threads import map_in_threads
from duelsvm.strategies.catalogue import STRATEGIES
from duelsvm.training.data.folds import split_rows
from duelsvm.training.data.partition import Catchment, Partition, partition
from duelsvm.training.data.sample import Sample
from duelsvm.training.engine.budget import Budget, progress_bar
from duelsvm.training.engine.cluster import cluster_is_active, soonest_return
from duelsvm.training.trainer import Trainer


class Cell(NamedTuple):
    """A fitted cell. One that has a single class needs no model."""

    classes: Array
    """Their numbers among all the classes."""
    n_rows: int
    model: KernelClassifier | None = None


class Cells(NamedTuple):
    """A partition, and its cells in order."""

    partition: Partition
    cells: list[Cell]


@dataclass(frozen=True, eq=False)
class Recipe:
    """An estimator, with all that its parameters take from the whole data."""

    estimator: KernelClassifier
    cell_size: int
    gamma: float
    class_weights: Array
    class_order: Array
    n_rows: int

    @classmethod
    def of(
        cls,
        estimator: KernelClassifier,
        cell_size: int,
        classes: Array,
        sizes: Array,
        scale_gamma: Callable[[], float],
        n_features: int,
    ) -> "Recipe":
        """Work it out from the classes, and how many rows of any weight each has."""
        weights = weigh_classes(estimator.class_weight, classes, sizes)
        entrants = np.flatnonzero(weights * sizes)
        if len(entrants) < 2:
            raise ValueError(
                f"Training needs rows of at least two classes; got {len(entrants)} class "
                "with any weight."
            )
        gamma = 0.0 if estimator.kernel == "linear" else estimator.gamma
        gamma = scale_gamma() if gamma == "scale" else 1 / n_features if gamma == "auto" else gamma
        order = estimator._in_class_order(classes, entrants)
        return cls(estimator, cell_size, float(gamma), weights, order, int(sizes[entrants].sum()))

    @classmethod
    def for_sample(cls, estimator: KernelClassifier, cell_size: int, sample: Sample) -> "Recipe":
        """Work it out from rows that are all here."""
        sizes = sample.by_class(sample.weights > 0)

        def scale_gamma() -> float:
            return sample.remember("gamma", sample.scale_gamma)

        return cls.of(estimator, cell_size, sample.classes, sizes, scale_gamma, sample.X.shape[1])

    def weighted_rows(self, sample: Sample) -> Array:
        """Mark the rows that count for anything."""
        return np.asarray((sample.weights > 0) & (self.class_weights > 0)[sample.labels])

    def model_for(self, cell: Sample) -> KernelClassifier:
        """Give an unfitted model whose classes are a cell's class numbers."""
        model, present = copy.copy(self.estimator), cell.classes
        model.gamma, model.n_features_in_ = self.gamma, cell.X.shape[1]
        model.n_jobs, model.verbose, model.warm_start = 1, False, False
        if model.class_weight is not None:
            weights = self.class_weights[present]
            model.class_weight = dict(zip(present.tolist(), weights.tolist(), strict=True))
        if model.class_order is not None:
            model.class_order = self.class_order[np.isin(self.class_order, present)].tolist()
        return model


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


def check_splitter(estimator: KernelClassifier, labels: Array, groups: Array | None) -> None:
    """Let a splitter refuse the whole data. A cell that it refuses is just split at random."""
    if estimator._needs_folds(STRATEGIES[estimator.strategy]) and hasattr(estimator.cv, "split"):
        next(iter(estimator.cv.split(labels[:, None], labels, groups)), None)


def _can_split(model: KernelClassifier, cell: Sample) -> bool:
    """Tell whether a cell has the rows and groups that the model's folds ask for."""
    try:
        split_rows(model.cv, 0, cell.X, cell.labels, np.arange(len(cell.labels)), cell.groups)
    except ValueError:
        return False
    return True


def fit_cell(recipes: Sequence[Recipe], whole: Sample, rows: Array, budget: Budget) -> list[Cell]:
    """Fit one cell by each of some recipes, which share what work they can."""
    cell = _sample_of(whole, rows, recipes[0].cell_size)
    if cell.n_classes < 2:
        return [Cell(cell.classes, len(cell.labels))] * len(recipes)
    models = [recipe.model_for(cell) for recipe in recipes]
    if (cell.groups is not None or hasattr(models[0].cv, "split")) and not _can_split(
        models[0], cell
    ):
        cell.groups = None
        for model in models:
            model.cv = 5
    plans, trainer = [model._plan(cell) for model in models], Trainer(cell, budget)
    jobs = [plan.job for plan in plans]
    solutions = trainer.train_together(jobs) if len(jobs) > 1 else [trainer.train(jobs[0])]
    for plan, solution in zip(plans, solutions, strict=True):
        plan.model._adopt(plan, solution)
    return [Cell(cell.classes, len(cell.labels), model) for model in models]


def _fit_in_its_time(recipe: Recipe, whole: Sample, rows: Array, share: float, n_jobs: int) -> Cell:
    """Fit a cell in its own share of `max_time`, so that the last cells get theirs too."""
    estimator = recipe.estimator
    seconds = None if estimator.max_time is None else estimator.max_time * min(1, share)
    memory = estimator.cache_size * n_jobs / max(n_jobs, count_threads(estimator.n_jobs))
    return fit_cell([recipe], whole, rows, Budget.starting_now(n_jobs, memory, seconds))[0]


def fit_cells(recipe: Recipe, sample: Sample, whole: Catchment, n_threads: int) -> Cells:
    """Cut some rows into cells and fit them: on threads, or on joblib's cluster if there is one."""
    tree, catchments = partition(sample.X, whole, recipe.cell_size, n_threads)
    at_once = min(n_threads, len(catchments))
    with progress_bar(bool(recipe.estimator.verbose), len(catchments), "Training", "cell") as bar:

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
            return Cells(tree, map_in_threads(fit_here, catchments, at_once))
        cells = []
        run = joblib.Parallel(n_jobs=-1, batch_size=1, return_as=soonest_return())
        for cell in run(map(task, catchments)):
            cells.append(cell)
            bar.update(1)
        return Cells(tree, cells)
