"""The folds behind pair errors and calibration."""

from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import PredefinedSplit, check_cv
from sklearn.utils import check_random_state

from duelsvm.core.arrays import Array, Matrix, starts_of


class Fold(NamedTuple):
    """A weight for every row: as a factor on C in training, and as a held-out row."""

    weights: Array
    held_out: Array


class Split(NamedTuple):
    """How often each row is trained on, and how often it is held out."""

    train: Array
    test: Array


def _deal(labels: Array, n_folds: int, random_state: Any) -> Array:
    """Shuffle each class and deal it out. A class's folds depend on no other class."""
    sizes = np.bincount(labels)
    keys = check_random_state(0 if random_state is None else random_state).rand(sizes.max())
    by_class, starts = np.argsort(labels.astype(np.uint16), kind="stable"), starts_of(sizes)
    fold_of = np.empty(len(labels), np.int64)
    for start, size in zip(starts.tolist(), sizes.tolist(), strict=False):
        fold_of[by_class[start + np.argsort(keys[:size])]] = np.arange(size) % n_folds
    return fold_of


def split_rows(cv: Any, random_state: Any, X: Matrix, labels: Array, rows: Array) -> list[Split]:
    """Split the given rows by a count or a splitter. Fixed splits speak of all rows."""
    cv = 5 if cv is None else cv
    if isinstance(cv, Integral):
        fold_of = _deal(labels[rows], int(cv), random_state)
        pairs = [(rows[fold_of != fold], rows[fold_of == fold]) for fold in range(int(cv))]
    elif hasattr(cv, "split") and not isinstance(cv, PredefinedSplit):
        pairs = [(rows[train], rows[test]) for train, test in cv.split(X[rows], labels[rows])]
    else:
        every = np.arange(len(labels))
        try:
            pairs = [(every[train], every[test]) for train, test in check_cv(cv).split()]
        except IndexError as error:
            raise ValueError(f"The splits in cv do not fit the data: {error}.") from error
    splits = [
        Split(*(np.bincount(side, minlength=len(labels)) for side in pair))
        for pair in pairs
        if len(pair[1])
    ]
    if not splits:
        raise ValueError("cv holds out no rows. If it is a generator, pass it as a list.")
    return splits


def index_splits(n_folds: int, random_state: Any, y: Array) -> list[tuple[Array, Array]]:
    """Give shuffled, stratified (train, test) rows, even for classes smaller than `n_folds`."""
    labels = np.unique(y, return_inverse=True)[1]
    fold_of = _deal(labels, n_folds, random_state)
    # Each class is dealt from a later fold than the last, so that the folds come out even.
    fold_of = (fold_of + starts_of(np.bincount(labels))[labels]) % n_folds
    splits = [(np.flatnonzero(fold_of != k), np.flatnonzero(fold_of == k)) for k in range(n_folds)]
    return [(train, test) for train, test in splits if len(test) and len(set(labels[train])) > 1]
