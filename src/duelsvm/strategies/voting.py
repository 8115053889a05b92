"""Max Wins, and the search for a class that wins all its duels."""

from typing import Any

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.core.machine.scoring import (
    Scoreboard,
    forget_duels,
    nearest_pull,
    pair_index,
    score,
    winner,
)
from duelsvm.native.calling import entry
from duelsvm.native.marks import helper, inlined
from duelsvm.native.signatures import FloatMatrix
from duelsvm.native.vectors import keep_order
from duelsvm.strategies.pairs import PAIRS
from duelsvm.strategies.rules import UNDECIDED, ClassScratch, Play, Rules
from duelsvm.strategies.strategy import Strategy


@inlined
def _favourite(board: Scoreboard, rules: Rules) -> int:
    """Guess the winner: the class of the nearest support vector."""
    pull = nearest_pull(board)
    if pull < 0 or len(rules.entrants) < rules.n_classes:
        return int(rules.entrants[0])
    pair, first = pull // 2, 0
    while pair >= rules.n_classes - 1 - first:
        pair, first = pair - (rules.n_classes - 1 - first), first + 1
    return first + pull % 2 * (pair + 1)


@helper
def unbeaten(board: Scoreboard, rules: Rules, scratch: ClassScratch) -> int:
    """Find the class that wins all its duels, if any: it wins under every pairwise strategy.

    A good first guess plays no other duels, and the processor can foresee their outcomes.
    """
    champion = favourite = _favourite(board, rules) if rules.n_classes > 3 else rules.entrants[0]
    for challenger in rules.entrants:
        if (
            challenger != favourite
            and winner(board, rules.n_classes, champion, challenger) != champion
        ):
            champion = challenger
            keep_order()  # A branch lets the next duel start before this one is known.
    for other in rules.entrants[: 0 if champion == favourite else len(rules.entrants)]:
        if other != champion and winner(board, rules.n_classes, champion, other) != champion:
            return UNDECIDED
    return int(champion)


@helper
def _sum_of_scores(board: Scoreboard, rules: Rules, label: int) -> float:
    total = 0.0
    for other in rules.entrants:
        if other != label:
            value = score(board, pair_index(rules.n_classes, label, other))
            total += value if label < other else -value
    return total


@helper
def max_wins(board: Scoreboard, rules: Rules, scratch: ClassScratch) -> int:
    """Find the class with most votes, without playing the duels that cannot change it.

    A class with the fewest known losses duels those it has not met, until it loses or has met all.
    """
    if rules.shortcut:
        champion = unbeaten(board, rules, scratch)
        if champion != UNDECIDED:
            return champion
        forget_duels(board)
    entrants, losses, n_met = rules.entrants, scratch.counts, scratch.marks
    size = len(entrants)
    for label in entrants:
        losses[label] = n_met[label] = 0
    best = UNDECIDED
    for fewest in range(size):
        for place in range(size):
            label = entrants[place]
            while losses[label] == fewest and n_met[label] < size - 1:
                n_met[label] += 1
                ahead = place + n_met[label]
                other = entrants[ahead if ahead < size else ahead - size]
                if not board.is_played[pair_index(rules.n_classes, label, other)]:
                    losses[label + other - winner(board, rules.n_classes, label, other)] += 1
            if losses[label] != fewest:
                continue
            if fewest == 0 or not rules.break_ties:
                return int(label)
            if best == UNDECIDED:
                best = label
            else:
                board.state.in_doubt = True  # Ties are rare: settle them all in float64.
                if _sum_of_scores(board, rules, label) > _sum_of_scores(board, rules, best):
                    best = label
        if best != UNDECIDED:
            break
    return best


@entry
def tally(scores: FloatMatrix, votes: FloatMatrix, sums: FloatMatrix) -> None:
    """Add each row's pair scores to its classes' votes and sums of scores."""
    n_classes = votes.shape[1]
    for row in range(len(scores)):
        pair = 0
        for i in range(n_classes):
            for j in range(i + 1, n_classes):
                value = scores[row, pair]
                votes[row, i] += value > 0
                votes[row, j] += not value > 0
                sums[row, i] += value
                sums[row, j] -= value
                pair += 1


def grade_by_votes(rules: Rules, scores: Array) -> Array:
    """Give scikit-learn's values: the votes, plus the sums of scores squeezed to a third of one."""
    graded: Array
    graded, sums = np.zeros((2, len(scores), rules.n_classes))
    tally(scores, graded, sums)
    graded += sums / (3 * (np.abs(sums) + 1))
    return graded


def over_pairs(play: Play, **traits: Any) -> Strategy:
    """Describe a strategy over pairs that is graded by votes, and that an unbeaten class wins."""
    return Strategy(family=PAIRS, play=play, grade=grade_by_votes, unbeaten_wins=True, **traits)


MAX_WINS = over_pairs(max_wins, votes_as_libsvm=True, has_graph=True)
