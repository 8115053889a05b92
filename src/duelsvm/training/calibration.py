"""Fitting probabilities on the out-of-fold scores of all duels."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.native.threads import map_in_threads
from duelsvm.training.probabilities import HeldOut
from duelsvm.training.sample import Sample
from duelsvm.training.splits import Fold

# How much of a large set it takes to calibrate.
#
# The probabilities rest on the few rows near a border. So fewer folds will do only where both of
# two classes have many rows. Otherwise every fold is trained, but roughly, and the easy rows are
# sampled.


MANY_ROWS = 5000  # from which anything is spared
FOLD_TOLERANCE, MAX_SLACK = 0.05, 50.0  # a twentieth of the margin, unless the fit's is very fine
CLASS_ROWS = 1500  # held out from each of two classes
SCORED_ROWS, SCORED_CLASS_ROWS = 2000, 120  # in all, or for each class if that is more
EASY = 0.1  # a row's chance of being scored if it is no support vector, beside a typical one's


def fold_slack(tolerance: float) -> float:
    """Give the folds' tolerance, as a multiple of the fit's."""
    return min(max(1.0, FOLD_TOLERANCE / tolerance), MAX_SLACK)


def enough_folds(folds: Sequence[Fold], sample: Sample) -> int:
    """Count the folds that hold out enough rows."""
    sizes = np.cumsum([sample.by_class(fold.held_out > 0) for fold in folds], axis=0).min(axis=1)
    n_needed = 1 + int(sizes.searchsorted(CLASS_ROWS))
    return min(n_needed, len(folds)) if sample.n_classes == 2 else len(folds)


def rows_to_score(n_classes: int) -> int:
    """Count the held-out rows that will do, if the hard ones are preferred."""
    return max(SCORED_ROWS, SCORED_CLASS_ROWS * n_classes)


def chances(pulls: Array, n_wanted: int) -> Array:
    """Give each held-out row's chance of being scored, from its coefficients' size in the model."""
    if n_wanted >= len(pulls):
        return np.ones(len(pulls))
    merits = pulls + EASY * (pulls[pulls > 0].mean() if pulls.any() else 1)
    # The rows that are sure to be scored leave their excess to the others.
    ranked = np.sort(merits)[::-1]
    scales = (n_wanted - np.arange(len(ranked))) / np.cumsum(ranked[::-1])[::-1]
    return np.asarray(np.minimum(1, merits * scales[np.argmax(scales * ranked <= 1)]))


# Out-of-fold scores of all duels, from the models that the folds trained.


MAX_SCORES = 2**23  # in all; beyond it, rows are sampled
MIN_ROWS = 200
BYTES_PER_DUEL = 3500  # of those rows' scores and five folds' planes, at the least
MAX_BYTES = 16 * 2**30


def check_calibration_size(n_duels: int, n_classes: int) -> None:
    """Refuse now a calibration that would run out of memory after the training."""
    if (size := n_duels * BYTES_PER_DUEL) > MAX_BYTES:
        raise ValueError(
            f"Probabilities for the {n_duels:,} duels of {n_classes:,} classes would take "
            f"{math.ceil(size / 2**30 * 100) / 100:,} GiB; the limit is {MAX_BYTES >> 30}. "
            "Use strategy 'ovr' or 'apbdt', or leave the probabilities out."
        )


def score_held_out(
    score: Callable[[int | None, Array], Array],
    folds: Sequence[Fold],
    sample: Sample,
    n_duels: int,
    n_threads: int,
    pulls: Array | None = None,
) -> HeldOut:
    """Gather ``score(fold, rows)`` for each fold's held-out rows.

    A fold knows nothing of a class that it holds out whole. The full model, which is fold None,
    scores those rows: they would otherwise teach the calibration that the duels are always wrong.
    Given `pulls`, the size of each row's coefficients, it scores a weighted sample of the rows.
    """
    held_out = np.array([fold.held_out for fold in folds])
    fold_of, rows = held_out.nonzero()
    limit = max(MIN_ROWS, MAX_SCORES // n_duels)
    weights = held_out[fold_of, rows]
    # With only a few rows of each class, weights that stand for many would promise too much.
    if pulls is not None and (n_wanted := rows_to_score(sample.n_classes)) <= limit:
        order = np.argsort(sample.labels[rows], kind="stable")  # so that each class keeps its share
        chance = chances(pulls[rows[order]], n_wanted)
        is_kept = np.diff(np.floor(np.cumsum(chance) + 0.5), prepend=0) > 0
        kept = order[is_kept]
        fold_of, rows, weights = fold_of[kept], rows[kept], weights[kept] / chance[is_kept]
    elif len(rows) > limit:
        # Evenly through the classes, so that each keeps its share.
        spread = np.linspace(0, len(rows) - 1, limit).astype(int)
        kept = np.sort(np.argsort(sample.labels[rows], kind="stable")[spread])
        fold_of, rows, weights = fold_of[kept], rows[kept], weights[kept]
    labels = sample.labels[rows]
    is_trained = np.array([sample.by_class(fold.weights) > 0 for fold in folds])
    scored_by = np.where(is_trained[fold_of, labels], fold_of, len(folds))
    scores = np.empty((len(rows), n_duels))

    def fill(fold: int) -> None:
        here = scored_by == fold
        scores[here] = score(fold if fold < len(folds) else None, rows[here])

    map_in_threads(fill, np.unique(scored_by).tolist(), n_threads)
    return HeldOut(scores, labels, weights)
