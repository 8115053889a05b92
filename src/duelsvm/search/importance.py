"""How much a model leans on each of the user's columns.

`shuffling_losses` is the one loop that shuffles columns, whatever is measured. `importances` uses
it on the held-out probabilities of the automatic search's winner, or else goes by its gradients.
"""

from collections.abc import Callable, Mapping

import numpy as np

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.kernels.functions import function_of
from duelsvm.core.machine.gradients import squared_gradients
from duelsvm.core.machine.model import Machine
from duelsvm.core.sparse import compacted, with_columns_from
from duelsvm.search.contest import Candidate, Contest
from duelsvm.search.margins import OwnDuels
from duelsvm.training.progress import progress_bar

MOST_ROWS = 1200  # that are shuffled, in all folds together
LEAST_ROWS = 150
MAX_SHUFFLED_COLUMNS = 200
SHUFFLING_WORK = 5e9  # multiplications


def shuffling_losses(
    measure: Callable[[Matrix], Array],
    X: Matrix,
    columns: Mapping[str, Array],
    n_repeats: int = 1,
    verbose: bool = False,
) -> dict[str, Array]:
    """Give what a measure of some rows loses when each column is shuffled among them.

    `measure` gives a number or an array of them, and more is better. `columns` has the features
    that each column became, which move together. `X` must be in a random order: each row takes
    the column from the row before it, and from one row further back with each repeat.
    """
    places = np.arange(X.shape[0])
    shifts = range(1, max(2, min(n_repeats + 1, len(places))))
    shuffles = [X[np.roll(places, shift)] for shift in shifts]
    whole = measure(X)
    losses = {}
    with progress_bar(verbose, len(columns), "Shuffling", " columns") as bar:
        for name, features in columns.items():
            measured = [measure(with_columns_from(X, donors, features)) for donors in shuffles]
            losses[name] = whole - np.mean(measured, axis=0)
            bar.update(1)
    return losses


def importances(contest: Contest, best: Candidate, columns: dict[str, Array]) -> dict[str, float]:
    """Share 1 out among the columns, given the features that each becomes.

    Gradients miss a category that settles the answer by itself, as no plane is steep there. So
    they serve only where there are too many columns to shuffle, or where none is missed.
    """
    sizes = np.zeros(len(columns))
    if len(columns) <= MAX_SHUFFLED_COLUMNS:
        sizes = _by_shuffling(contest, best, columns)
    if not sizes.any():
        sizes = _by_gradients(contest, best, columns)
    if not sizes.any():
        sizes = np.ones(len(columns))
    return dict(zip(columns, (sizes / sizes.sum()).tolist(), strict=True))


def _by_shuffling(contest: Contest, best: Candidate, columns: dict[str, Array]) -> Array:
    """Give how far held-out rows' Brier score worsens when each column is shuffled among them.

    Margins or mistakes would miss a column that ranks a rare class, but never makes it the answer.
    """
    machine = best.models[-1].machine
    n_folds = len(contest.folds)
    work_a_row = 30 * len(machine.support) + machine.vectors.size + machine.coefficients.nnz
    n_affordable = int(SHUFFLING_WORK / max(1, len(columns) * work_a_row))
    n_rows = max(min(MOST_ROWS, n_affordable), LEAST_ROWS, 2 * n_folds)

    def of_fold(fold: int, _: int) -> list[Array]:
        parts = best.models[fold]
        own_duels = OwnDuels(parts.referee.duels, parts.sizes)
        rows = contest.folds[fold].test
        rows = rows.take(np.random.default_rng(0).permutation(len(rows))[: n_rows // n_folds])

        def merit(X: Matrix) -> Array:
            margins = own_duels.margins(parts.machine.quick.scores(X), rows.labels)
            doubts = 1 - best.link.chances(margins)
            return np.asarray(-np.square(doubts) @ rows.weights_or_ones)

        X = best.design.curves[fold].apply(rows.X)
        return list(shuffling_losses(merit, X, columns).values())

    return np.asarray(np.sum(contest.map_folds(of_fold), axis=0).clip(0))


def _by_gradients(contest: Contest, best: Candidate, columns: dict[str, Array]) -> Array:
    """Give the planes' typical gradient along each column, times that column's spread."""

    def of_fold(fold: int, n_threads: int) -> list[float]:
        curves = best.design.curves[fold]
        machine = best.models[fold].machine
        squares = squared_gradients(machine, len(curves.knots), n_threads).sum(axis=0)
        variances = curves.curved(contest.folds[fold].train.X).var(axis=0)
        of_feature = dict(enumerate(squares * variances))
        if len(curves.features) and len(machine.support):
            of_sparse = _along_sparse(machine, curves.features)
            of_feature.update(zip(curves.features.tolist(), of_sparse, strict=True))
        return [
            sum(of_feature.get(feature, 0.0) for feature in features.tolist())
            for features in columns.values()
        ]

    return np.asarray(np.sqrt(np.sum(contest.map_folds(of_fold), axis=0)))


def _along_sparse(machine: Machine, features: Array) -> Array:
    """Give each sparse feature's squared gradient times its variance.

    It goes by each plane's linear part, since true gradients would be dense.
    """
    function = function_of(machine.kernel)
    assert function.slope
    slope = 2 * function.slope(machine.kernel, function.values(machine.kernel, np.ones(1)))
    planes = machine.coefficients
    vectors = compacted(machine.vectors, features)
    squares = np.diff(planes.indptr) @ (planes @ vectors).power(2) * slope**2
    variances = vectors.power(2).mean(axis=0) - vectors.mean(axis=0) ** 2
    return np.asarray(squares * variances.clip(0))
