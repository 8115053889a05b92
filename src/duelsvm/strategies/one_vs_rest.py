"""One duel for each class, against all the others."""

from functools import lru_cache

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.core.machine.scoring import Scoreboard, doubt_if_close, score
from duelsvm.native.calling import helper
from duelsvm.strategies.pairwise import MAX_WINS
from duelsvm.strategies.strategy import ClassScratch, Duels, Family, Rules, Strategy


@lru_cache(2)
def _each_against_rest(n_classes: int) -> Duels:
    starts = np.arange(n_classes + 1) * n_classes
    classes = np.tile(np.arange(n_classes), n_classes)
    return Duels(starts, classes, np.eye(n_classes, dtype=np.bool_).ravel())


@helper
def ovr(board: Scoreboard, rules: Rules, scratch: ClassScratch) -> int:
    """Take the class with the largest score."""
    best = int(rules.entrants[0])
    errors = board.planes.errors
    for label in rules.entrants[1:]:
        lead = score(board, best) - score(board, label)
        doubt_if_close(board, lead, errors[best] + errors[label])
        if lead < 0:
            best = label
    return best


def _own_scores(rules: Rules, scores: Array) -> Array:
    """Grade each class by its own duel. One that had no weight in training gets -inf."""
    graded = np.full_like(scores, -np.inf)
    graded[:, rules.entrants] = scores[:, rules.entrants]
    return graded


REST = Family(
    name="rest",
    duels=lambda n_classes, _: _each_against_rest(n_classes),
    count_duels=lambda n_classes, _: n_classes,
    logits=lambda _, log_odds: log_odds,
)
# With two classes, one against the rest is the only pair.
OVR = Strategy(
    family=REST,
    play=ovr,
    grade=_own_scores,
    unbeaten_wins=True,
    has_graph=True,
    for_two_classes=MAX_WINS,
)
