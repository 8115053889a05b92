"""The strategies that have a duel for every pair of classes.

They share one trained machine, and a class that wins all its duels wins under every one of them.
They differ in which duels they play, and so in who wins when every class loses some:

- Max Wins counts the votes.
- The decision DAG and the adaptive DAG play N - 1 duels, in an order fixed by a list of classes.
- The reordering adaptive DAG plays, each round, the disjoint pairs with the least total error.
- Strong and weak elimination, and candidate filtering, go down the pairs from the most reliable.
"""

from functools import lru_cache, partial
from typing import Any

import numpy as np

from duelsvm.core.arrays import Array, plain
from duelsvm.core.machine import scoring
from duelsvm.core.machine.scoring import Scoreboard, pair_index, score, winner
from duelsvm.native.calling import FloatMatrix, Floats, entry, helper, inlined
from duelsvm.native.vectors import (
    LOG2_E,
    exp2,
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
from duelsvm.strategies import strategy
from duelsvm.strategies.strategy import UNDECIDED, ClassScratch, Family, Play, Rules, Strategy

MAX_LOG_ODDS = 200.0
PAD = 8  # float64s in a vector of 64 bytes
RESOLUTION = 2**40  # rustworkx wants whole numbers; errors are at most 1
REMEMBERED_ROUNDS = 4096


def as_square(by_pair: Array, n_classes: int) -> Array:
    """Spread a value for each pair into a symmetric matrix."""
    square = np.zeros((n_classes, n_classes))
    square[np.triu_indices(n_classes, 1)] = by_pair
    return square + square.T


@entry
def add_odds(log_odds: FloatMatrix, is_entrant: Floats, scratch: Floats, sums: FloatMatrix) -> None:
    """Add the odds against each class to the (rows, classes) `sums`, from (rows, pairs) log-odds.

    All the arrays but `log_odds` are padded by a vector of zeros. `scratch` holds one row of it.
    """
    zero = zeros(scratch, 64)
    one, limit, rate = splat(zero, 1.0), splat(zero, MAX_LOG_ODDS), splat(zero, -LOG2_E)
    n_classes = len(is_entrant) - PAD
    for row in range(len(log_odds)):
        own = log_odds[row]
        against = sums[row]
        pair = 0
        for k in range(len(own)):
            scratch[k] = own[k]
        for i in range(n_classes):
            against_first = zero
            end = n_classes if is_entrant[i] else 0
            for j in range(i + 1, end, PAD):
                x = load_like(zero, scratch, pair + j - i - 1)
                counts = load_like(zero, is_entrant, j)
                # The pair's odds are exp(-|x|) against its winner, and the inverse otherwise.
                small = exp2(rate * minimum(maximum(x, zero - x), limit))
                large = one / small
                against_first = fma(counts, where(x > zero, small, large), against_first)
                store(against, j, where(x > zero, large, small) + load_like(zero, against, j))
            against[i] += total(against_first)
            pair += n_classes - 1 - i


def couple_pairs(rules: Rules, log_odds: Array) -> Array:
    """Give log p_i = -log(1 + Σ_j odds of j against i), which is exact if the pairs agree."""
    is_entrant = np.zeros(rules.n_classes + PAD)
    sums = np.zeros((len(log_odds), rules.n_classes + PAD))
    is_entrant[rules.entrants] = 1
    add_odds(plain(log_odds, np.float64), is_entrant, np.zeros(log_odds.shape[1] + PAD), sums)
    return np.asarray(-np.log1p(sums[:, : rules.n_classes]))


PAIRS = Family(
    name="pairs",
    duels=lambda n_classes, _: strategy.every_pair(n_classes),
    count_duels=lambda n_classes, _: n_classes * (n_classes - 1) // 2,
    logits=couple_pairs,
    is_pairwise=True,
)


# Max Wins, and the search for a class that wins all its duels.


@inlined
def _favourite(board: Scoreboard, rules: Rules) -> int:
    """Guess the winner: the class of the nearest support vector."""
    side = scoring.nearest_side(board)
    if side < 0 or len(rules.entrants) < rules.n_classes:
        return int(rules.entrants[0])
    # Undo `pair_index`: skip the pairs of each earlier first class.
    pair = side // 2
    first = 0
    while pair >= rules.n_classes - 1 - first:
        pair -= rules.n_classes - 1 - first
        first += 1
    return first + pair + 1 if side % 2 else first


@helper
def unbeaten(board: Scoreboard, rules: Rules, scratch: ClassScratch) -> int:
    """Find the class that wins all its duels, if any: it wins under every pairwise strategy.

    A good first guess plays no other duels, and the processor can foresee their outcomes.
    """
    champion = favourite = _favourite(board, rules) if rules.n_classes > 3 else rules.entrants[0]
    for challenger in rules.entrants:
        if challenger == favourite:
            continue
        if winner(board, rules.n_classes, champion, challenger) != champion:
            champion = challenger
            keep_order()  # A branch lets the next duel start before this one is known.
    if champion == favourite:  # It has met all the others.
        return int(champion)
    for other in rules.entrants:
        if other != champion and winner(board, rules.n_classes, champion, other) != champion:
            return UNDECIDED
    return int(champion)


@helper
def _sum_of_scores(board: Scoreboard, rules: Rules, label: int) -> float:
    """Add up the scores of a class's duels, each signed in its favour."""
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
        scoring.forget_duels(board)
    entrants = rules.entrants
    losses = scratch.counts
    n_met = scratch.marks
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
                    loser = label + other - winner(board, rules.n_classes, label, other)
                    losses[loser] += 1
            if losses[label] != fewest:
                continue
            # It has met all the others, and none has fewer losses.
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
    """Add (rows, pairs) scores to the (rows, classes) votes and sums of scores."""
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


# The three DAGs.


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
    live = scratch.marks
    size = len(rules.entrants)
    for place in range(size):
        live[place] = rules.entrants[place]
    while size > 1:
        for place in range(size // 2):
            live[place] = winner(board, rules.n_classes, live[place], live[size - 1 - place])
        size -= size // 2
    return int(live[0])


def least_error_matching(errors: Array, live: tuple[int, ...]) -> list[tuple[int, int]]:
    """Pair off the live classes at the least total of the (classes, classes) `errors`.

    An odd one out has the bye.
    """
    if len(live) == 2:
        return [(live[0], live[1])]
    import rustworkx  # Only this strategy needs it, and the build does not have it.

    first, second = np.triu_indices(len(live), 1)
    costs = np.rint(errors[np.ix_(live, live)][first, second] * RESOLUTION).astype(np.int64)
    # It only maximises; but all full matchings have as many edges, so mirroring the costs works.
    gains = costs.max() + 1 - costs
    graph: rustworkx.PyGraph[int, int] = rustworkx.PyGraph()
    graph.add_nodes_from(live)
    graph.add_edges_from(list(zip(first.tolist(), second.tolist(), gains.tolist(), strict=True)))
    matching = rustworkx.max_weight_matching(graph, max_cardinality=True, weight_fn=int)
    return sorted((live[min(edge)], live[max(edge)]) for edge in matching)


class Radag:
    """The reordering adaptive DAG, in Python. It remembers each set of survivors' matching."""

    def __init__(self, rules: Rules, pair_errors: Array) -> None:
        errors = as_square(pair_errors, rules.n_classes)
        self._n_classes = rules.n_classes
        self._entrants = tuple(sorted(rules.entrants.tolist()))
        self._matching = lru_cache(REMEMBERED_ROUNDS)(partial(least_error_matching, errors))

    def play(self, scores: Array) -> tuple[int, list[int]]:
        """Give the winner for one row's pair scores, and the duels played."""
        live = self._entrants
        played = []
        while len(live) > 1:
            losers = set()
            for i, j in self._matching(live):
                played.append(pair_index(self._n_classes, i, j))
                losers.add(j if scores[played[-1]] > 0 else i)
            live = tuple(label for label in live if label not in losers)
        return live[0], played

    def count_duels(self, scores: Array) -> Array:
        """Count each row's duels: every one eliminates a class."""
        return np.full(len(scores), len(self._entrants) - 1)


DDAG = over_pairs(ddag, follows_class_order=True, has_graph=True)
ADAG = over_pairs(adag, follows_class_order=True, has_graph=True)
# Only the rows with no unbeaten class need the matchings.
RADAG = over_pairs(unbeaten, finisher=Radag, needs_pair_errors=True)


# Strong and weak elimination, and candidate filtering.


@inlined
def _eliminate(board: Scoreboard, rules: Rules, is_live: Array, live_to_play: int) -> int:
    """Play each pair that has enough live classes, and eliminate its loser, until one is left."""
    n_live = 0
    order = rules.order
    for label in rules.entrants:
        n_live += is_live[label]
    n_pairs = len(order) if n_live > 1 else 0
    for place in range(n_pairs):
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
    entrants = rules.entrants
    votes = scratch.counts
    top = 0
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
