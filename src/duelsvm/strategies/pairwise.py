"""The strategies that have a duel for every pair of classes."""

from typing import Any

import numpy as np

from duelsvm.core.arrays import Array, plain
from duelsvm.core.exponential import LOG2_E, exp2
from duelsvm.core.machine.scoring import (
    Scoreboard,
    forget_duels,
    nearest_pull,
    pair_index,
    score,
    winner,
)
from duelsvm.native.calling import FloatMatrix, Floats, entry
from duelsvm.native.marks import helper, inlined
from duelsvm.native.vectors import (
    fma,
    keep_order,
    load_like,
    maximum,
    minimum,
    splat,
    store,
    total,
    where,
    zeros,
)
from duelsvm.strategies.strategy import (
    UNDECIDED,
    ClassScratch,
    Family,
    Play,
    Rules,
    Strategy,
    every_pair,
)

# The family with a duel for every pair of classes.


MAX_LOG_ODDS = 200.0
PAD = 8  # float64s in a vector of 64 bytes


def as_square(by_pair: Array, n_classes: int) -> Array:
    """Spread a value for each pair into a symmetric matrix."""
    square = np.zeros((n_classes, n_classes))
    square[np.triu_indices(n_classes, 1)] = by_pair
    return square + square.T


@entry
def add_odds(log_odds: FloatMatrix, is_entrant: Floats, scratch: Floats, sums: FloatMatrix) -> None:
    """Add up the odds against each class. All but `log_odds` are padded by a vector of zeros."""
    zero = zeros(scratch, 64)
    one, limit, rate = splat(zero, 1.0), splat(zero, MAX_LOG_ODDS), splat(zero, -LOG2_E)
    n_classes = len(is_entrant) - PAD
    for row in range(len(log_odds)):
        own, against, pair = log_odds[row], sums[row], 0
        for k in range(len(own)):
            scratch[k] = own[k]
        for i in range(n_classes):
            against_first = zero
            for j in range(i + 1, n_classes if is_entrant[i] else 0, PAD):
                x, counts = (
                    load_like(zero, scratch, pair + j - i - 1),
                    load_like(zero, is_entrant, j),
                )
                small = exp2(rate * minimum(maximum(x, zero - x), limit))
                large = one / small
                against_first = fma(counts, where(x > zero, small, large), against_first)
                store(against, j, where(x > zero, large, small) + load_like(zero, against, j))
            against[i] += total(against_first)
            pair += n_classes - 1 - i


def couple_pairs(rules: Rules, log_odds: Array) -> Array:
    """Give log p_i = -log(1 + Σ_j odds of j against i), which is exact if the pairs agree."""
    is_entrant, sums = (
        np.zeros(rules.n_classes + PAD),
        np.zeros((len(log_odds), rules.n_classes + PAD)),
    )
    is_entrant[rules.entrants] = 1
    add_odds(plain(log_odds, np.float64), is_entrant, np.zeros(log_odds.shape[1] + PAD), sums)
    return np.asarray(-np.log1p(sums[:, : rules.n_classes]))


PAIRS = Family(
    name="pairs",
    duels=lambda n_classes, _: every_pair(n_classes),
    count_duels=lambda n_classes, _: n_classes * (n_classes - 1) // 2,
    logits=couple_pairs,
    is_pairwise=True,
)


# Max Wins, and the search for a class that wins all its duels.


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


# The decision DAG and the adaptive DAG: N - 1 duels, in an order fixed by a list of classes.


@helper
def ddag(board: Scoreboard, rules: Rules, scratch: ClassScratch) -> int:
    """Play the first in the list against the last, and drop the loser."""
    live = rules.entrants
    first, last = 0, len(live) - 1
    while first < last:
        if winner(board, rules.n_classes, live[first], live[last]) == live[first]:
            last -= 1
        else:
            first += 1
    return int(live[first])


@helper
def adag(board: Scoreboard, rules: Rules, scratch: ClassScratch) -> int:
    """Fold the list in half each round. The middle class has a bye, and stays behind the rest."""
    live, size = scratch.marks, len(rules.entrants)
    for place in range(size):
        live[place] = rules.entrants[place]
    while size > 1:
        for place in range(size // 2):
            live[place] = winner(board, rules.n_classes, live[place], live[size - 1 - place])
        size -= size // 2
    return int(live[0])


DDAG = over_pairs(ddag, follows_class_order=True, has_graph=True)
ADAG = over_pairs(adag, follows_class_order=True, has_graph=True)


# Strong and weak elimination, and candidate filtering: one pass down the pairs, best first.


@inlined
def _eliminate(board: Scoreboard, rules: Rules, is_live: Array, live_to_play: int) -> int:
    """Play each pair that has enough live classes, and eliminate its loser, until one is left."""
    n_live, order = 0, rules.order
    for label in rules.entrants:
        n_live += is_live[label]
    for place in range(len(order) if n_live > 1 else 0):
        i, j = order[place, 0], order[place, 1]
        if is_live[i] + is_live[j] >= live_to_play:
            loser = i + j - winner(board, rules.n_classes, i, j)
            n_live -= is_live[loser]
            is_live[loser] = False
            if n_live == 1:
                break
    for label in rules.entrants:
        if is_live[label]:
            return int(label)
    return UNDECIDED


@helper
def se(board: Scoreboard, rules: Rules, scratch: ClassScratch) -> int:
    """Play a pair only if both its classes are live."""
    for label in rules.entrants:
        scratch.marks[label] = True
    return _eliminate(board, rules, scratch.marks, 2)


@helper
def we(board: Scoreboard, rules: Rules, scratch: ClassScratch) -> int:
    """Play a pair if either class is live: losing to an eliminated class eliminates too."""
    champion = unbeaten(board, rules, scratch) if rules.shortcut else UNDECIDED
    if champion != UNDECIDED:
        return champion
    for label in rules.entrants:
        scratch.marks[label] = True
    return _eliminate(board, rules, scratch.marks, 1)


@helper
def vcf(board: Scoreboard, rules: Rules, scratch: ClassScratch) -> int:
    """Vote, then run weak elimination with only the classes near the top live."""
    champion = unbeaten(board, rules, scratch) if rules.shortcut else UNDECIDED
    if champion != UNDECIDED:
        return champion
    entrants, votes, top = rules.entrants, scratch.counts, 0
    for label in entrants:
        votes[label] = 0
    for place in range(len(entrants)):
        for other in entrants[place + 1 :]:
            votes[winner(board, rules.n_classes, entrants[place], other)] += 1
    for label in entrants:
        top = max(top, votes[label])
    for label in entrants:
        scratch.marks[label] = 100 * (top - votes[label]) <= rules.threshold * top
    return _eliminate(board, rules, scratch.marks, 1)


SE = over_pairs(se, needs_pair_errors=True)
WE = over_pairs(we, needs_pair_errors=True)
VCF = over_pairs(vcf, needs_pair_errors=True)
