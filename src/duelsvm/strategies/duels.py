"""The list of binary problems that a strategy needs trained."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from duelsvm.core.arrays import Array, spans, starts_of


class Duels(NamedTuple):
    """For each duel, its classes in ascending order, and which of them are on the first side."""

    starts: Array
    classes: Array
    on_first: Array

    @property
    def size(self) -> int:
        """Count the duels."""
        return len(self.starts) - 1

    @property
    def are_pairs(self) -> bool:
        """Tell whether every duel is between two single classes."""
        return len(self.classes) == 2 * self.size

    def take(self, chosen: Array) -> "Duels":
        """Select some duels."""
        entries = spans(self.starts, chosen)
        starts = starts_of(self.starts[chosen + 1] - self.starts[chosen])
        return Duels(starts, self.classes[entries], self.on_first[entries])

    def sides(self, duel: int) -> tuple[Array, Array]:
        """Give the classes on a duel's first side, and on its second."""
        span = slice(self.starts[duel], self.starts[duel + 1])
        return self.classes[span][self.on_first[span]], self.classes[span][~self.on_first[span]]

    def add_up(self, by_class: Array) -> Array:
        """Sum a value of each class over the classes of each duel."""
        return np.add.reduceat(by_class[self.classes], self.starts[:-1])


@lru_cache(2)
def every_pair(n_classes: int) -> Duels:
    """List the pairs (0, 1), (0, 2), ..., (1, 2), ..."""
    classes = np.column_stack(np.triu_indices(n_classes, 1)).ravel()
    return Duels(np.arange(0, len(classes) + 1, 2), classes, np.arange(len(classes)) % 2 == 0)


@lru_cache(2)
def each_against_rest(n_classes: int) -> Duels:
    """Set each class against all the others."""
    return Duels(
        np.arange(n_classes + 1) * n_classes,
        np.tile(np.arange(n_classes), n_classes),
        np.eye(n_classes, dtype=np.bool_).ravel(),
    )


def between_groups(groups: list[tuple[Array, Array]]) -> Duels:
    """Set each group of classes against its partner."""
    classes = [np.union1d(first, second) for first, second in groups]
    on_first = [np.isin(both, first) for both, (first, _) in zip(classes, groups, strict=True)]
    starts = starts_of([len(both) for both in classes])
    return Duels(starts, np.concatenate(classes).astype(np.int64), np.concatenate(on_first))


def log_odds_of(sigmoids: Array, scores: Array) -> Array:
    """Give the first sides' log-odds, where P(first side) = 1 / (1 + exp(A·score + B))."""
    log_odds: Array = -sigmoids[:, 0] * scores
    log_odds -= sigmoids[:, 1].copy()  # which is contiguous, and so quicker
    return log_odds
