"""How much a model leans on each of a table's columns, by shuffling one at a time."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.sparse import with_columns_from
from duelsvm.training.engine.progress import progress_bar

ROWS = 3000  # predicted for each column: a sample of a long table, or a short one several times
MIN_ROWS, MAX_REPEATS = 50, 10
MAX_COLUMNS = 20_000
MAX_VALUES = 5 * 10**9  # read by all the predictions together; beyond it, fewer rows are used


class RowSample:
    """A uniform sample of a stream of rows."""

    def __init__(self, size: int = ROWS) -> None:
        self._size = size
        self._random = np.random.default_rng(0)
        self._parts: list[Array] = []

    def add(self, X: Matrix, *beside: Array) -> None:
        """Offer more rows, with their labels and the like."""
        parts = [self._random.random(X.shape[0]), X, *beside]
        if self._parts:
            parts = [
                sp.vstack(both, format="csr") if sp.issparse(both[0]) else np.concatenate(both)
                for both in zip(self._parts, parts, strict=True)
            ]
        kept = np.argsort(parts[0])[: self._size]
        self._parts = [part[kept] for part in parts]

    def rows(self) -> list[Array]:
        """Give the rows that were kept, in a random order, and what came beside them."""
        return self._parts[1:]


def affordable_rows(n_columns: int, X: Matrix) -> int:
    """Count the rows to predict for each column."""
    n_features = 1 + X.size // X.shape[0]
    return max(MIN_ROWS, min(ROWS, MAX_VALUES // (n_columns * n_features)))


def permutation_importance(
    measure: Callable[[Matrix], Array], X: Matrix, columns: Mapping[str, Any], verbose: bool
) -> dict[str, Array]:
    """Give what some measures lose by shuffling each column.

    The features that one column became, such as its categories, are shuffled together.
    """
    random, whole, n_rows, losses = np.random.default_rng(0), measure(X), X.shape[0], {}
    n_repeats = min(MAX_REPEATS, max(1, affordable_rows(len(columns), X) // n_rows))
    shuffles = [X[random.permutation(n_rows)] for _ in range(n_repeats)]
    with progress_bar(verbose, len(columns), "Shuffling", " columns") as bar:
        for name, features in columns.items():
            measured = [measure(with_columns_from(X, it, features)) for it in shuffles]
            losses[name] = whole - np.mean(measured, axis=0)
            bar.update(1)
    return losses
