"""What a strategy is made of. The rest of the package reads these, and never tests its name.

A `Family` says which `Duels` are trained. A `Strategy` says how they decide a row: by a compiled
function of a scoreboard, and of the `Rules` that were fitted.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, NamedTuple, Protocol

import numpy as np

from duelsvm.core.arrays import Array, spans, starts_of
from duelsvm.core.machine.scoring import Scoreboard
from duelsvm.native.calling import ArrayOf, FloatMatrix, Floats, IntMatrix, Ints

UNDECIDED = -1


class Duels(NamedTuple):
    """The binary problems that a strategy needs trained."""

    starts: Array  # (duels + 1,): where each duel begins in the next two
    classes: Array  # each duel's classes, in ascending order
    on_first: Array  # whether each of those is on its duel's first side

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

    def add_up_sides(self, by_class: Array) -> tuple[Array, Array]:
        """Do as `add_up` does, for each duel's first side and for its second."""
        values = by_class[self.classes]
        first, second = np.where([self.on_first, ~self.on_first], values, 0)
        return np.add.reduceat(first, self.starts[:-1]), np.add.reduceat(second, self.starts[:-1])

    def log_odds(self, sizes: Array) -> Array:
        """Give each duel's log-odds by its classes' sizes alone; 0 if a side has none."""
        first, second = self.add_up_sides(sizes)
        is_fought = (first > 0) & (second > 0)
        return np.asarray(np.log(np.where(is_fought, first, 1) / np.where(is_fought, second, 1)))


@lru_cache(2)
def every_pair(n_classes: int) -> Duels:
    """List the pairs (0, 1), (0, 2), ..., (1, 2), ..."""
    classes = np.column_stack(np.triu_indices(n_classes, 1)).ravel()
    return Duels(np.arange(0, len(classes) + 1, 2), classes, np.arange(len(classes)) % 2 == 0)


def log_odds_of(sigmoids: Array, scores: Array) -> Array:
    """Turn (rows, duels) scores into the first sides' log-odds.

    `sigmoids` is (duels, 2): Platt's A and B, where P(first side) = 1 / (1 + exp(A·score + B)).
    """
    log_odds: Array = -sigmoids[:, 0] * scores
    log_odds -= sigmoids[:, 1].copy()  # which is contiguous, and so quicker
    return log_odds


class Rules(NamedTuple):
    """A strategy's fitted settings. Each strategy reads the few that concern it."""

    n_classes: int
    entrants: Ints  # the classes that can win, in the order that the DAGs start from
    order: Annotated[Array, ArrayOf(np.int16, 2)]  # (pairs, 2) of entrants, most reliable first
    children: IntMatrix  # (nodes, 2): a node's number, or the complement (~) of a class
    sigmoids: FloatMatrix  # (nodes, 2): Platt's A and B
    threshold: float
    break_ties: bool
    shortcut: bool  # look for an unbeaten class first


class ClassScratch(NamedTuple):
    """Three vectors over the classes, for a strategy to use as it likes."""

    marks: Ints
    counts: Ints
    values: Floats


Play = Callable[[Scoreboard, Rules, ClassScratch], int]


@dataclass(frozen=True, kw_only=True)
class Family:
    """A set of duels. Strategies of one family can share a trained model and its calibration."""

    name: str
    duels: Callable[[int, Array], Duels]  # from the number of classes and a tree's children, if any
    count_duels: Callable[[int, Array], int]  # without the memory that listing them takes
    logits: Callable[[Rules, Array], Array]  # (rows, classes), from the first sides' log-odds
    is_pairwise: bool = False  # The duels are every pair, in order. Only those have pair errors.
    # It gives the children, from the distances between the classes' centres and the entrants.
    grow_tree: Callable[[Array, Array], Array] | None = None
    keeps_sigmoids: bool = False  # They are the referee's, and calibration adds only a temperature.


class Finisher(Protocol):
    """A strategy as it is defined, in Python, for the rows that its `play` leaves undecided."""

    def play(self, scores: Array) -> tuple[int, list[int]]:
        """Give the winner for one row's scores, and the duels played."""

    def count_duels(self, scores: Array) -> Array:
        """Count the duels played for each row of (rows, duels) scores."""


@dataclass(frozen=True, kw_only=True)
class Strategy:
    """Which duels a strategy needs, how it decides and grades a row, and what it must learn."""

    family: Family
    play: Play  # compiled: gives one row's winner, or UNDECIDED if there is a finisher
    grade: Callable[[Rules, Array], Array]  # (rows, classes), from (rows, duels) scores
    unbeaten_wins: bool  # A class that wins all its duels wins the row, so a search skips it.
    finisher: Callable[[Rules, Array], Finisher] | None = None  # made from each pair's error
    needs_pair_errors: bool = False
    needs_sigmoids: bool = False  # of held-out scores, which give it probabilities of its own
    follows_class_order: bool = False
    votes_as_libsvm: bool = False  # Ties then go to the first class, unless `break_ties`.
    has_graph: bool = False  # `formats/onnx.py` can write it.
    for_two_classes: "Strategy | None" = None  # what stands in for it then

    def __post_init__(self) -> None:
        if self.needs_pair_errors and not self.family.is_pairwise:
            raise ValueError(f"The {self.family.name} family has no pair errors to give.")
        if self.needs_sigmoids and not self.family.keeps_sigmoids:
            raise ValueError(f"The {self.family.name} family keeps no sigmoids to give.")

    @property
    def needs_features(self) -> bool:
        """Tell whether training measures the rows, which a precomputed kernel does not allow."""
        return self.family.grow_tree is not None

    def among(self, n_classes: int) -> "Strategy":
        """Give the strategy that is played among so many classes."""
        return self.for_two_classes if self.for_two_classes and n_classes == 2 else self
