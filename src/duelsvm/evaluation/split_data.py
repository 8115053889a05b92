"""The data sets of a comparison, checked and split."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from sklearn.model_selection import check_cv

from duelsvm.core.arrays import Array, count_rows
from duelsvm.estimators.inputs import encode_labels
from duelsvm.training.data.folds import ForwardFolds, index_splits
from duelsvm.tuning.rows import Rows


class SplitData(NamedTuple):
    """One data set. If it `is_timed`, its rows' groups are times."""

    rows: Rows
    splits: list[tuple[Array, Array]]
    is_timed: bool


def counted_splits(n_folds: int, random_state: Any, rows: Rows, is_timed: bool) -> list[Any]:
    """Split forward in time, by group, or at random."""
    cv = ForwardFolds(n_folds) if is_timed else n_folds
    return index_splits(cv, random_state, rows.labels, rows.groups)


def _by_data_set(name: str, values: Any, datasets: Mapping[str, Any]) -> Mapping[str, Any]:
    if values is None:
        return {}
    if not isinstance(values, Mapping):
        if len(datasets) > 1:
            raise TypeError(f"With several data sets, {name} must be a dict with their names.")
        return dict.fromkeys(datasets, values)
    if unknown := [key for key in values if key not in datasets]:
        raise ValueError(f"{name} names {unknown[0]!r}, which is not one of the data sets.")
    return values


def _split(rows: Rows, is_timed: bool, cv: Any, random_state: Any) -> SplitData:
    if isinstance(cv, Integral):
        splits = counted_splits(int(cv), random_state, rows, is_timed)
    else:
        every, splitter = np.arange(len(rows.labels)), check_cv(cv, rows.y, classifier=True)
        splits = [(every[a], every[b]) for a, b in splitter.split(rows.X, rows.y, rows.groups)]
    if len(splits) < 2:
        raise ValueError("It has too few rows or classes for two folds.")
    return SplitData(rows, splits, is_timed)


def split_all(
    datasets: Mapping[str, Any], cv: Any, random_state: Any, **columns: Any
) -> dict[str, SplitData]:
    """Join each data set with its `groups`, `times` and `sample_weight`, and split it."""
    given = {name: _by_data_set(name, values, datasets) for name, values in columns.items()}
    prepared = {}
    for name, (X, y) in datasets.items():
        groups, times, weights = (
            given[it].get(name) for it in ("groups", "times", "sample_weight")
        )
        classes, labels = encode_labels(y)
        if count_rows(X) != len(labels):
            raise ValueError(f"Data set {name!r} has {count_rows(X)} rows but {len(y)} labels.")
        if groups is not None and times is not None:
            raise ValueError(f"Data set {name!r} has both groups and times; give one.")
        y = np.array(classes.tolist())[labels]  # of a fixed type, which sorts faster than objects
        try:
            rows = Rows.checked(X, y, weights, groups if times is None else times)
            prepared[name] = _split(rows, times is not None, cv, random_state)
        except ValueError as error:
            raise ValueError(f"Data set {name!r}: {error}") from error
    return prepared
