"""A search's splits: how they are chosen, and how they are kept."""

from collections.abc import Iterable, Iterator
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedKFold, check_cv

from duelsvm.core.arrays import Array
from duelsvm.search.rows import Rows
from duelsvm.training.splits import index_splits


class Splits:
    """Pairs of training and held-out rows.

    Training rows that are simply all the others are not stored, so that leaving one out takes
    memory linear in the rows.
    """

    def __init__(self, pairs: Iterable[tuple[Any, Any]], n_rows: int) -> None:
        self._every = np.arange(n_rows)
        self._is_kept: Array | None = None
        self._pairs: list[tuple[Array | None, Array]] = []
        for given in pairs:
            train, test = (self._every[side] if len(side) else self._every[:0] for side in given)
            is_rest = np.array_equal(train, np.delete(self._every, test))
            self._pairs.append((None if is_rest else train, test))

    def __len__(self) -> int:
        return len(self._pairs)

    def __getitem__(self, split: int) -> tuple[Array, Array]:
        train, test = self._pairs[split]
        train = np.delete(self._every, test) if train is None else train
        if self._is_kept is None:
            return train, test
        return train[self._is_kept[train]], test[self._is_kept[test]]

    def __iter__(self) -> Iterator[tuple[Array, Array]]:
        return (self[split] for split in range(len(self)))

    def restricted(self, is_kept: Array) -> "Splits":
        """Give the same splits of some of the rows."""
        splits = Splits([], len(self._every))
        splits._pairs, splits._is_kept = self._pairs, is_kept
        return splits


def choose_splits(cv: Any, rows: Rows, groups: Any) -> Splits:
    """Split as `GridSearchCV` does. But a count keeps groups whole, and allows tiny classes."""
    cv, labels = 5 if cv is None else cv, rows.labels
    if isinstance(cv, Integral):
        sizes = np.bincount(labels)
        if rows.groups is None and sizes.max() >= int(cv) and np.count_nonzero(sizes > 1) > 1:
            return Splits(StratifiedKFold(cv).split(labels, labels), len(labels))
        return Splits(index_splits(cv, None, labels, rows.groups), len(labels))
    splits = Splits(check_cv(cv).split(rows.X, rows.y, groups), len(labels))
    if not splits:
        raise ValueError("cv gave no splits. If it is a generator, pass it as a list.")
    return splits
