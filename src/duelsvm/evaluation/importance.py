"""How much a model leans on each of a table's columns, by shuffling one at a time."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.training.engine.budget import progress_bar

ROWS = 3000  # predicted for each column: a sample of a long table, or a short one several times
MAX_REPEATS = 10
MAX_COLUMNS = 2000


class RowSample:
    """A uniform sample of a stream of rows."""

    def __init__(self) -> None:
        self._random = np.random.default_rng(0)
        self._parts: list[Array] = []

    def add(self, X: Array, labels: Array) -> None:
        """Offer more rows."""
        parts = [self._random.random(len(X)), X, labels]
        if self._parts:
            parts = [np.concatenate(both) for both in zip(self._parts, parts, strict=True)]
        kept = np.argsort(parts[0])[:ROWS]
        self._parts = [part[kept] for part in parts]

    def rows(self) -> tuple[Array, Array]:
        """Give the rows that were kept, and their labels."""
        return self._parts[1], self._parts[2]


def permutation_importance(
    score: Callable[[Array], float], X: Array, columns: Mapping[str, Any], verbose: bool
) -> dict[str, float]:
    """Give the score lost by shuffling each column, the largest first.

    The features that one column became, such as its categories, are shuffled together.
    """
    random, whole, shuffled, losses = np.random.default_rng(0), score(X), X.copy(), {}
    orders = [random.permutation(len(X)) for _ in range(min(MAX_REPEATS, -(-ROWS // len(X))))]
    with progress_bar(verbose, len(columns), "Shuffling", " columns") as bar:
        for name, features in columns.items():
            scores = []
            for order in orders:
                shuffled[:, features] = X[np.ix_(order, features)]
                scores.append(score(shuffled))
            shuffled[:, features], losses[name] = X[:, features], whole - float(np.mean(scores))
            bar.update(1)
    return dict(sorted(losses.items(), key=lambda item: -item[1]))
