"""Splitting and sampling rows: stratified, by group, or forward in time."""

from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.model_selection import BaseCrossValidator, PredefinedSplit, check_cv
from sklearn.utils import check_random_state

from duelsvm.core.arrays import Array, Matrix, starts_of

# Folds: stratified, by group, or forward in time.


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


def _deal_groups(labels: Array, groups: Array, n_folds: int, random_state: Any) -> Array:
    """Deal whole groups out, sorted by their commonest class, and then by size.

    `StratifiedGroupKFold` balances a little better, but takes minutes on many groups.
    """
    group_of, _ = number_groups(groups)
    counts = sp.csr_array((np.ones(len(labels)), (group_of, labels)))
    keys = check_random_state(0 if random_state is None else random_state).rand(counts.shape[0])
    order = np.lexsort((keys, -counts.sum(axis=1), counts.argmax(axis=1)))
    fold_of_group = np.empty(len(order), np.int64)
    fold_of_group[order] = np.arange(len(order)) % n_folds
    return fold_of_group[group_of]


def number_groups(groups: Array) -> tuple[Array, int]:
    """Give each row its group's place in sorted order, and count the groups: two at least."""
    try:
        distinct, group_of = np.unique(groups, return_inverse=True)
    except TypeError as error:
        raise ValueError(f"groups has missing values, or mixed types: {error}.") from error
    if len(distinct) < 2:
        raise ValueError("All rows are in one group, or of one time, so none can be held out.")
    return group_of, len(distinct)


def split_rows(
    cv: Any, random_state: Any, X: Matrix, labels: Array, rows: Array, groups: Array | None = None
) -> list[Split]:
    """Split the given rows by a count or a splitter. Fixed splits speak of all rows."""
    cv, own_groups = 5 if cv is None else cv, () if groups is None else (groups[rows],)
    if isinstance(cv, Integral):
        deal: Any = _deal_groups if own_groups else _deal
        fold_of = deal(labels[rows], *own_groups, int(cv), random_state)
        pairs = [(rows[fold_of != fold], rows[fold_of == fold]) for fold in range(int(cv))]
    elif hasattr(cv, "split") and not isinstance(cv, PredefinedSplit):
        places = cv.split(X[rows], labels[rows], *own_groups)
        pairs = [(rows[train], rows[test]) for train, test in places]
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


@dataclass(eq=False, repr=False)
class ForwardFolds(BaseCrossValidator):  # type: ignore[misc]
    """Validates on later rows. Its `groups` are times, and rows of one time stay together."""

    __metadata_request__split: ClassVar = {"groups": True}

    n_splits: int = 5

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[tuple[Array, Array]]:
        """Cut the rows into ``n_splits + 1`` periods; each but the first is held out in turn."""
        if groups is None:
            raise ValueError("ForwardFolds needs each row's time, as groups.")
        time_of, n_times = number_groups(np.asarray(groups))
        earlier = starts_of(np.bincount(time_of))[:-1]
        period = earlier * (self.n_splits + 1) // len(time_of)
        period[-1] = max(period[-1], 1)  # even if nearly all rows are of the last time
        period = np.arange(n_times) if n_times <= self.n_splits + 1 else period
        period = period[time_of]
        for held_out in np.unique(period)[1:]:
            yield np.flatnonzero(period < held_out), np.flatnonzero(period == held_out)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Count the splits, of which few distinct times give fewer."""
        return self.n_splits if groups is None else sum(1 for _ in self.split(X, y, groups))


def index_splits(
    cv: Any, random_state: Any, y: Array, groups: Array | None = None
) -> list[tuple[Array, Array]]:
    """Give (train, test) rows that have two classes to train on.

    A count gives shuffled, stratified folds, even for smaller classes, and keeps groups whole.
    """
    labels = np.unique(y, return_inverse=True)[1]
    if hasattr(cv, "split"):
        splits = list(cv.split(labels, labels, groups))
    else:
        if groups is None:
            # Each class is dealt from a later fold than the last, so that the folds come out even.
            fold_of = (
                _deal(labels, cv, random_state) + starts_of(np.bincount(labels))[labels]
            ) % cv
        else:
            fold_of = _deal_groups(labels, groups, cv, random_state)
        splits = [(np.flatnonzero(fold_of != k), np.flatnonzero(fold_of == k)) for k in range(cv)]
    return [(train, test) for train, test in splits if len(test) and np.ptp(labels[train]) > 0]


# Setting rows aside for a final test.


def _last_units(unit_of: Array, share: float) -> Array:
    """Mark the rows of the last units, as near the share as whole units come, but never all."""
    in_last = np.cumsum(np.bincount(unit_of)[::-1])[:-1]
    n_units = 1 + np.abs(in_last - share * len(unit_of)).argmin()
    return np.asarray(unit_of > unit_of.max() - n_units)


def held_out_rows(
    share: float, seed: int | None, y: Array, groups: Array | None = None, is_timed: bool = False
) -> Array:
    """Mark a share of the rows: the latest, or whole groups, or else that share of each class."""
    random = np.random.default_rng(seed or 0)
    if groups is not None:
        unit_of, n_units = number_groups(groups)
        return _last_units(unit_of if is_timed else random.permutation(n_units)[unit_of], share)
    labels = np.unique(y, return_inverse=True)[1]
    order = np.lexsort((random.random(len(y)), labels))
    is_held_out = np.empty(len(y), np.bool_)
    is_held_out[order] = np.diff(np.floor(np.arange(len(y) + 1) * share + 0.5)) > 0
    # A class keeps at least one row to train on.
    firsts = np.unique(labels, return_index=True)[1]
    is_held_out[firsts[np.bincount(labels, ~is_held_out) == 0]] = False
    if not is_held_out.any():
        raise ValueError(f"A test size of {share} holds out none of the {len(y)} rows.")
    return is_held_out
