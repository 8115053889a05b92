"""How much a model leans on each of a table's columns, by shuffling one at a time."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.training.engine.budget import progress_bar

ROWS = 3000  # predicted for each column: a sample of a long table, or a short one several times
MIN_ROWS, MAX_REPEATS = 50, 10
MAX_COLUMNS = 20_000
MAX_VALUES = 5 * 10**9  # read by all the predictions together; beyond it, fewer rows are used


class RowSample:
    """A uniform sample of a stream of rows."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(0)
        self._parts: list[Array] = []

    def add(self, X: Array, *beside: Array) -> None:
        """Offer more rows, with their labels and the like."""
        parts = [self._random.random(len(X)), X, *beside]
        if self._parts:
            parts = [np.concatenate(both) for both in zip(self._parts, parts, strict=True)]
        kept = np.argsort(parts[0])[:ROWS]
        self._parts = [part[kept] for part in parts]

    def rows(self) -> list[Array]:
        """Give the rows that were kept, in a random order, and what came beside them."""
        return self._parts[1:]


def affordable_rows(n_columns: int, n_features: int) -> int:
    """Count the rows to predict for each column."""
    return max(MIN_ROWS, min(ROWS, MAX_VALUES // (n_columns * n_features)))


def permutation_importance(
    measure: Callable[[Array], Array], X: Array, columns: Mapping[str, Any], verbose: bool
) -> dict[str, Array]:
    """Give what some measures lose by shuffling each column.

    The features that one column became, such as its categories, are shuffled together.
    """
    random, whole, shuffled, losses = np.random.default_rng(0), measure(X), X.copy(), {}
    n_repeats = min(MAX_REPEATS, max(1, affordable_rows(len(columns), X.shape[1]) // len(X)))
    orders = [random.permutation(len(X)) for _ in range(n_repeats)]
    with progress_bar(verbose, len(columns), "Shuffling", " columns") as bar:
        for name, features in columns.items():
            measured = []
            for order in orders:
                shuffled[:, features] = X[np.ix_(order, features)]
                measured.append(measure(shuffled))
            shuffled[:, features], losses[name] = X[:, features], whole - np.mean(measured, axis=0)
            bar.update(1)
    return losses
