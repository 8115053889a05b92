"""How much each of the user's columns matters to the chosen model."""

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.core.kernels.catalogue import function_of
from duelsvm.core.machine.gradients import squared_gradients
from duelsvm.core.machine.model import Machine
from duelsvm.core.sparse import compacted, with_columns_from
from duelsvm.tuning.auto.candidates import Candidate
from duelsvm.tuning.auto.contest import Contest, weights_of
from duelsvm.tuning.auto.smooth_loss import OwnDuels

SHUFFLED_ROWS, LEAST_ROWS = 1200, 150  # of all folds together
MAX_SHUFFLED_COLUMNS = 200
SHUFFLING_WORK = 5e9  # multiplications


def _by_shuffling(contest: Contest, best: Candidate, columns: list[Array], n_rows: int) -> Array:
    """Give the margin that held-out rows lose when a column is shuffled among them."""

    def of_fold(fold: int, _: int) -> Array:
        parts, rows = best.models[fold], contest.folds[fold][1]
        some = np.random.default_rng(0).permutation(len(rows.labels))[: n_rows // len(best.models)]
        X, own = (
            best.design.curves[fold].apply(rows.X[some]),
            OwnDuels(parts.referee.duels, parts.sizes),
        )
        donors = X[np.roll(np.arange(len(some)), 1)]
        margins = [
            own.margins(parts.machine.exact.scores(mixed), rows.labels[some]).scores.min(axis=1)
            for mixed in (with_columns_from(X, donors, it) for it in [np.arange(0), *columns])
        ]
        kept = np.tanh(margins) @ weights_of(rows)[some]
        return np.asarray(kept[0] - kept[1:])

    return np.asarray(np.sum(contest.each(of_fold, range(len(best.models))), axis=0).clip(0))


def _along_sparse(machine: Machine, features: Array) -> Array:
    """Go by each plane's linear part, since gradients would be dense."""
    vectors, kernel = compacted(machine.vectors, features), machine.kernel
    function, planes = function_of(kernel), machine.coefficients
    assert function.slope
    slope = 2 * function.slope(kernel, function.values(kernel, np.ones(1)))
    squares = np.diff(planes.indptr) @ (planes @ vectors).power(2) * slope**2
    return np.asarray(squares * (vectors.power(2).mean(axis=0) - vectors.mean(axis=0) ** 2).clip(0))


def _by_gradients(contest: Contest, best: Candidate, columns: list[Array]) -> Array:
    """Give the planes' typical gradient along each column, times that column's spread."""

    def of_fold(fold: int, n_threads: int) -> Array:
        curves, machine = best.design.curves[fold], best.models[fold].machine
        squares = squared_gradients(machine, len(curves.knots), n_threads).sum(axis=0)
        weights = dict(enumerate(squares * curves.curved(contest.folds[fold][0].X).var(axis=0)))
        if len(curves.features) and len(machine.support):
            weights |= dict(
                zip(curves.features.tolist(), _along_sparse(machine, curves.features), strict=True)
            )
        return np.array([sum(weights.get(k, 0.0) for k in it.tolist()) for it in columns])

    return np.asarray(np.sqrt(np.sum(contest.each(of_fold, range(len(best.models))), axis=0)))


def importances(contest: Contest, best: Candidate, columns: dict[str, Array]) -> dict[str, float]:
    """Share 1 out among columns, given the features that each becomes.

    Gradients miss a category that settles the answer by itself, as no plane is steep there. So
    they serve only where there are too many columns to shuffle, or where none is missed.
    """
    places, machine = list(columns.values()), best.models[-1].machine
    cost = len(places) * (
        30 * len(machine.support) + machine.vectors.size + machine.coefficients.nnz
    )
    n_rows, sizes = int(min(SHUFFLED_ROWS, SHUFFLING_WORK / max(1, cost))), np.zeros(0)
    if len(places) <= MAX_SHUFFLED_COLUMNS:
        sizes = _by_shuffling(contest, best, places, max(n_rows, LEAST_ROWS, 2 * len(best.models)))
    if not sizes.any():
        sizes = _by_gradients(contest, best, places)
    shares = sizes / sizes.sum() if sizes.any() else np.full(len(places), 1 / max(1, len(places)))
    return dict(zip(columns, shares.tolist(), strict=True))
