"""How much of a large set it takes to calibrate.

The probabilities rest on the few rows near a border. So fewer folds will do only where both of two
classes have many rows. Otherwise every fold is trained, but roughly, and the easy rows are sampled.
"""

from collections.abc import Sequence

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.training.data.folds import Fold
from duelsvm.training.data.sample import Sample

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
