"""The account of how one row was classified."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.strategies.referee import Referee

NAMES_SHOWN = 4


class PlayedDuel(NamedTuple):
    """One duel. A side is a class in a pair, and otherwise a tuple of classes."""

    first: Any
    second: Any
    score: float
    winner: Any


def as_one_row(row: Any) -> Any:
    """Make a table of a list, an array or a Series."""
    if np.ndim(row) >= 2:
        return row
    if hasattr(row, "to_frame"):
        return row.to_frame().T
    return row.reshape(1, -1) if hasattr(row, "reshape") else [row]


def describe_side(side: Any) -> str:
    """Name a class, or a group by its first few."""
    if not isinstance(side, tuple):
        return str(side)
    if len(side) == 1:
        return str(side[0])
    more = f" and {len(side) - NAMES_SHOWN + 1} more" if len(side) > NAMES_SHOWN else ""
    return "{" + ", ".join(map(str, side[: NAMES_SHOWN - bool(more)])) + more + "}"


@dataclass(frozen=True, repr=False)
class Explanation:
    """The duels that a strategy played for one row, in order, and the class that came of them."""

    strategy: str
    prediction: Any
    duels: tuple[PlayedDuel, ...]

    def __len__(self) -> int:
        return len(self.duels)

    def __iter__(self) -> Any:
        return iter(self.duels)

    def __getitem__(self, index: int) -> PlayedDuel:
        return self.duels[index]

    def __repr__(self) -> str:
        matches = [f"{describe_side(duel.first)} vs {describe_side(duel.second)}" for duel in self]
        width = max(map(len, matches), default=0)
        lines = [
            f"{number:>4}. {match:<{width}}  {duel.score:+8.3f}  -> {describe_side(duel.winner)}"
            for number, (match, duel) in enumerate(zip(matches, self.duels, strict=True), 1)
        ]
        count = f"{len(self)} duel{'s' * (len(self) != 1)}"
        return "\n".join([f"{self.strategy} chose {self.prediction} after {count}:", *lines])


def explain_scores(referee: Referee, scores: Array, classes: Array) -> Explanation:
    """Replay the strategy on one row's duel scores."""
    winner, played = referee.trace(scores)
    names, duels = classes.tolist(), []
    for duel in played:
        first, second = (
            tuple(names[label] for label in side) for side in referee.duels.sides(duel)
        )
        sides = (first[0], second[0]) if referee.family.is_pairwise else (first, second)
        score = float(scores[duel])
        duels.append(PlayedDuel(sides[0], sides[1], score, sides[0 if score > 0 else 1]))
    return Explanation(referee.strategy, names[winner], tuple(duels))
