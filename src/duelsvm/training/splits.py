"""Splitting and sampling rows: stratified, by group, or forward in time.

`make_splits` turns every `cv` in the package into pairs of training and held-out rows, and
`stratified_sample` picks the rows that stand in for a set that is too large. The other two samples
favour rare classes, or hard rows. All take `labels` as class numbers, and give row numbers.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from numbers import Integral
from typing import Any, ClassVar, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.model_selection import BaseCrossValidator, PredefinedSplit, StratifiedKFold, check_cv
from sklearn.utils import check_random_state

from duelsvm.core.arrays import Array, starts_of

DEFAULT_FOLDS = 5

Split = tuple[Array, Array]  # the numbers of the training rows, and of the held-out rows
Seed = int | np.random.RandomState | None
"""A `random_state`. None stands for 0, so that results repeat."""


class Fold(NamedTuple):
    """A split as a weight for every row: as a factor on C in training, and as a held-out row."""

    weights: Array
    held_out: Array


@dataclass(frozen=True, eq=False)
class Splits:
    """A sequence of splits of `n_rows` rows.

    Training rows that are simply all the others are stored as None, so that leaving one out takes
    memory linear in the rows.
    """

    pairs: list[tuple[Array | None, Array]]
    n_rows: int
    is_kept: Array | None = None
    """If given, the rows that it does not mark are left out of both sides."""

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, number: int) -> Split:
        train, test = self.pairs[number]
        if train is None:
            train = np.delete(np.arange(self.n_rows), test)
        if self.is_kept is None:
            return train, test
        return train[self.is_kept[train]], test[self.is_kept[test]]

    def __iter__(self) -> Iterator[Split]:
        return (self[number] for number in range(len(self)))

    def restricted(self, is_kept: Array) -> "Splits":
        """Give the same splits of only the rows that a mask marks."""
        if self.is_kept is not None:
            is_kept = is_kept & self.is_kept
        return replace(self, is_kept=is_kept)

    def usable(self, labels: Array) -> "Splits":
        """Keep the splits that have two classes to train on and a row to score, if any do."""
        pairs = [
            pair
            for pair, (train, test) in zip(self.pairs, self, strict=True)
            if len(test) and len(train) and np.ptp(labels[train]) > 0
        ]
        return replace(self, pairs=pairs)


class Dealing(Enum):
    """How a count of folds is filled, if there are no groups. All three are stratified."""

    EVEN = auto()  # shuffled, into folds of equal sizes
    BY_CLASS = auto()
    """Shuffled, so that a class's folds depend on no other class. A model's own folds are so,
    which lets it gain and lose classes."""
    IN_ORDER = auto()
    """As in `GridSearchCV`, and so not shuffled. Classes too small for that are dealt evenly."""


def make_splits(
    cv: Any,
    labels: Array,
    groups: Array | None = None,
    *,
    is_timed: bool = False,
    random_state: Seed = None,
    dealing: Dealing = Dealing.EVEN,
    X: Any = None,
    y: Any = None,
    among: Array | None = None,
) -> Splits:
    """Turn a `cv` into splits.

    `cv` is a splitter, a list of splits, a count of folds (5 for None), or the share of the rows
    that a single split holds out. A count or a share keeps the classes' shares, or else keeps each
    of two or more `groups` whole; if `is_timed`, those are times, and later rows are held out.
    A splitter is shown `X` and `y`, or by default the labels.

    Given `among`, in rising order, only those rows are split, and at random if they are a single
    one of the groups. A list of splits still speaks of all rows, and is left as it is.
    """
    n_rows = len(labels)
    if cv is None:
        cv = DEFAULT_FOLDS
    if is_timed and isinstance(cv, Integral):
        cv = ForwardFolds(int(cv))
    is_rule = isinstance(cv, Integral | float) or hasattr(cv, "split")
    if isinstance(cv, PredefinedSplit) or not is_rule:
        return _stored(check_cv(cv).split(), n_rows, dealing)

    is_part = among is not None and len(among) < n_rows
    rows = np.arange(n_rows) if among is None else among
    labels = labels[rows]
    if is_part and groups is not None:
        if is_one_group(groups[rows]) and not is_one_group(groups):
            cv = DEFAULT_FOLDS
            groups = None
        else:
            groups = groups[rows]

    if hasattr(cv, "split"):
        if is_part:
            X, y = (None if given is None else given[rows] for given in (X, y))
        pairs = cv.split(labels if X is None else X, labels if y is None else y, groups)
        return _stored(((rows[train], rows[test]) for train, test in pairs), n_rows, dealing)
    if isinstance(cv, float):
        is_held_out = _hold_out(cv, labels, groups, is_timed, random_state)
        return Splits([(rows[~is_held_out], rows[is_held_out])], n_rows)

    if groups is None:
        fold_of = _deal_rows(int(cv), labels, random_state, dealing)
    else:
        fold_of = _deal_groups(int(cv), labels, groups, random_state)
    folds = [rows[fold_of == fold] for fold in np.flatnonzero(np.bincount(fold_of))]
    is_kept = np.bincount(rows, minlength=n_rows) > 0 if is_part else None
    return Splits([(None, test) for test in folds], n_rows, is_kept)


def _stored(pairs: Iterable[tuple[Any, Any]], n_rows: int, dealing: Dealing) -> Splits:
    """Store pairs of row numbers or of masks, which a splitter or the user gave."""
    every = np.arange(n_rows)
    stored: list[tuple[Array | None, Array]] = []
    for pair in pairs:
        try:
            train, test = (every[side] if len(side) else every[:0] for side in pair)
        except IndexError as error:
            raise ValueError(f"The splits in cv do not fit the data: {error}.") from error
        # `GridSearchCV` keeps a split that holds nothing out, and gives it the error score.
        if len(test) or dealing is Dealing.IN_ORDER:
            is_rest = np.array_equal(train, np.delete(every, test))
            stored.append((None if is_rest else train, test))
    if not stored:
        raise ValueError("cv holds out no rows. If it is a generator, pass it as a list.")
    return Splits(stored, n_rows)


def order_by_class(labels: Array) -> Array:
    """Give the order that lists rows class by class, and keeps their order within each."""
    return np.argsort(labels.astype(np.uint16), kind="stable")  # which takes linear time


def is_one_group(groups: Array) -> bool:
    """Tell whether some rows are all of one group, as the first period of a split by time may be.

    Such a part of the data cannot be split by its groups, so a fit to it splits it at random.
    """
    return bool((groups == groups[:1]).all())


def _number_groups(groups: Array) -> tuple[Array, int]:
    """Give each row its group's place in sorted order, and count the groups: two at least."""
    try:
        distinct, group_of = np.unique(groups, return_inverse=True)
    except TypeError as error:
        raise ValueError(f"groups has missing values, or mixed types: {error}.") from error
    if len(distinct) < 2:
        raise ValueError("All rows are in one group, or of one time, so none can be held out.")
    return group_of, len(distinct)


def _deal_rows(n_folds: int, labels: Array, random_state: Seed, dealing: Dealing) -> Array:
    """Give each row's fold, by dealing each class out like cards."""
    sizes = np.bincount(labels)
    fold_of = np.empty(len(labels), np.int64)
    if dealing is Dealing.IN_ORDER and sizes.max() >= n_folds and np.count_nonzero(sizes > 1) > 1:
        for fold, (_, test) in enumerate(StratifiedKFold(n_folds).split(labels, labels)):
            fold_of[test] = fold
        return fold_of

    keys = check_random_state(random_state or 0).rand(sizes.max())
    by_class = order_by_class(labels)
    for start, size in zip(starts_of(sizes)[:-1].tolist(), sizes.tolist(), strict=True):
        shuffled = by_class[start + np.argsort(keys[:size])]
        # Folds come out even if each class starts at the fold where the last one stopped.
        first_fold = 0 if dealing is Dealing.BY_CLASS else start
        fold_of[shuffled] = np.arange(first_fold, first_fold + size) % n_folds
    return fold_of


def _deal_groups(n_folds: int, labels: Array, groups: Array, random_state: Seed) -> Array:
    """Give each row's fold, by dealing out whole groups, sorted by commonest class and by size.

    `StratifiedGroupKFold` balances a little better, but takes minutes on many groups.
    """
    group_of, n_groups = _number_groups(groups)
    counts = sp.csr_array((np.ones(len(labels)), (group_of, labels)))
    keys = check_random_state(random_state or 0).rand(n_groups)
    order = np.lexsort((keys, -counts.sum(axis=1), counts.argmax(axis=1)))
    fold_of_group = np.empty(n_groups, np.int64)
    fold_of_group[order] = np.arange(n_groups) % n_folds
    return fold_of_group[group_of]


def _hold_out(
    share: float, labels: Array, groups: Array | None, is_timed: bool, random_state: Seed
) -> Array:
    """Mark a share of the rows: the latest, or whole groups, or else that share of each class."""
    n_rows = len(labels)
    random = np.random.default_rng(random_state or 0)
    if groups is not None:
        place_of, n_groups = _number_groups(groups)
        if not is_timed:
            place_of = random.permutation(n_groups)[place_of]
        # Take the last groups, as near to the share as whole groups come, but never all.
        rows_in_last = np.cumsum(np.bincount(place_of)[::-1])[:-1]
        n_taken = 1 + np.abs(rows_in_last - share * n_rows).argmin()
        return np.asarray(place_of >= n_groups - n_taken)

    # Go through the classes, and take a row whenever the rounded count that is due rises.
    order = np.lexsort((random.random(n_rows), labels))
    n_due = np.floor(np.arange(n_rows + 1) * share + 0.5)
    is_held_out = np.empty(n_rows, np.bool_)
    is_held_out[order] = np.diff(n_due) > 0

    # A class keeps at least one row to train on.
    present, first_rows = np.unique(labels, return_index=True)
    n_trained = np.bincount(labels, ~is_held_out)[present]
    is_held_out[first_rows[n_trained == 0]] = False
    if not is_held_out.any():
        raise ValueError(f"A test size of {share} holds out none of the {n_rows} rows.")
    return is_held_out


@dataclass(eq=False, repr=False)
class ForwardFolds(BaseCrossValidator):  # type: ignore[misc]
    """Validates on later rows. Its `groups` are times, and rows of one time stay together."""

    __metadata_request__split: ClassVar = {"groups": True}

    n_splits: int = DEFAULT_FOLDS

    def split(self, X: Any, y: Any = None, groups: Any = None) -> Iterator[Split]:
        """Cut the rows into ``n_splits + 1`` periods; each but the first is held out in turn."""
        if groups is None:
            raise ValueError("ForwardFolds needs each row's time, as groups.")
        time_of, n_times = _number_groups(np.asarray(groups))
        n_periods = self.n_splits + 1
        if n_times <= n_periods:
            period_of = time_of
        else:
            n_earlier = starts_of(np.bincount(time_of))[:-1]
            periods = n_earlier * n_periods // len(time_of)
            periods[-1] = max(periods[-1], 1)  # even if nearly all rows are of the last time
            period_of = periods[time_of]
        for period in np.unique(period_of)[1:]:
            yield np.flatnonzero(period_of < period), np.flatnonzero(period_of == period)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Count the splits, of which few distinct times give fewer."""
        if groups is None:
            return self.n_splits
        return sum(1 for _ in self.split(X, y, groups))


def stratified_sample(
    labels: Array, count: float, *, least: float = 0, among: Array | None = None
) -> Array:
    """Pick about `count` rows, the same ones every time, and give their numbers in order.

    Each class keeps its share, rounded up, and no fewer than `least` rows if it has them. Given
    `among`, only those rows are drawn from.
    """
    shuffled = np.random.default_rng(0).permutation(len(labels) if among is None else among)
    sizes = np.bincount(labels[shuffled])
    quotas = np.maximum(sizes * count / len(shuffled), least)
    by_class = shuffled[np.argsort(labels[shuffled], kind="stable")]
    class_of = labels[by_class]
    place_in_class = np.arange(len(by_class)) - starts_of(sizes)[class_of]
    return np.sort(by_class[place_in_class < quotas[class_of]])


def balanced_batches(labels: Array, size: int, among: Array | None = None) -> Iterator[Array]:
    """Give batch after batch of up to `size` rows, as balanced as the classes allow.

    Each lists its rows class by class, and takes the next ones of each class's shuffled rows.
    """
    shuffled = np.random.default_rng(0).permutation(len(labels) if among is None else among)
    by_class = shuffled[order_by_class(labels[shuffled])]
    sizes = np.bincount(labels[by_class])
    starts = starts_of(sizes)[labels[by_class]]
    place_in_class = np.arange(len(by_class)) - starts
    first = np.sort(np.argsort(place_in_class, kind="stable")[:size])
    class_of = labels[by_class[first]]
    quotas = np.bincount(class_of)[class_of]
    places = place_in_class[first]
    while True:
        yield by_class[starts[first] + places]
        places = (places + quotas) % sizes[class_of]


def importance_sample(importances: Array, count: int) -> tuple[Array, Array]:
    """Pick about `count` rows, each by a chance that grows with its importance.

    Also give how many rows each one stands for. A row of no importance is never picked.
    """
    rows = np.flatnonzero(importances)
    if count >= len(rows):
        return rows, np.ones(len(rows))
    # The rows that are sure to be picked leave their excess to the others.
    ranked = np.sort(importances[rows])[::-1]
    scales = (count - np.arange(len(ranked))) / np.cumsum(ranked[::-1])[::-1]
    n_sure = np.argmax(scales * ranked <= 1)
    chances = np.minimum(1, importances[rows] * scales[n_sure])
    is_picked = np.diff(np.floor(np.cumsum(chances) + 0.5), prepend=0) > 0
    return rows[is_picked], 1 / chances[is_picked]
