"""What a strategy says about itself. The rest of the package reads this, and never its name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from duelsvm.core.arrays import Array
from duelsvm.strategies.duels import Duels
from duelsvm.strategies.rules import Play, Rules


@dataclass(frozen=True, kw_only=True)
class Family:
    """A set of duels. Strategies of one family can share a trained model and its calibration."""

    name: str
    duels: Callable[[int, Array], Duels]
    """Lists the duels, given the number of classes and the tree's children, if any."""
    count_duels: Callable[[int, Array], int]
    """Counts them, without the memory that listing them takes."""
    logits: Callable[[Rules, Array], Array]
    """Turns (rows, duels) log-odds of the first sides into (rows, classes) logits."""
    is_pairwise: bool = False
    """Whether the duels are every pair, in order. Only those have pair errors."""
    grow_tree: Callable[[Array, Array], Array] | None = None
    """Gives the children, from the distances between the classes' centres and the entrants."""
    keeps_sigmoids: bool = False
    """Whether the duels' sigmoids are the referee's, and calibration adds only a temperature."""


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
    play: Play
    """Compiled: gives one row's winner, or `UNDECIDED` if there is a finisher."""
    grade: Callable[[Rules, Array], Array]
    """Turns (rows, duels) scores into (rows, classes). The referee lifts the winner to the top."""
    unbeaten_wins: bool
    """Whether a class that wins all its duels wins the row. A search then skips such rows."""
    finisher: Callable[[Rules, Array], Finisher] | None = None
    """Makes the finisher, from the rules and each pair's error."""
    needs_pair_errors: bool = False
    needs_sigmoids: bool = False
    """Whether it plays by sigmoids of held-out scores, and so has probabilities of its own."""
    follows_class_order: bool = False
    votes_as_libsvm: bool = False
    """Whether it is LIBSVM's vote, whose ties go to the first class unless `break_ties`."""
    has_graph: bool = False
    """Whether `export/onnx/decisions.py` can write it."""
    for_two_classes: "Strategy | None" = None
    """What stands in for it when there are only two classes."""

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
