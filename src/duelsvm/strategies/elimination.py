"""Strong and weak elimination, and candidate filtering: one pass down the pairs, best first."""

from duelsvm.core.arrays import Array
from duelsvm.core.machine.scoring import Scoreboard, winner
from duelsvm.native.marks import helper, inlined
from duelsvm.strategies.rules import UNDECIDED, ClassScratch, Rules
from duelsvm.strategies.voting import over_pairs, unbeaten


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
