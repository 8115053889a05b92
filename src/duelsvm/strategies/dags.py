"""The decision DAG and the adaptive DAG: N - 1 duels, in an order fixed by a list of classes."""

from duelsvm.core.machine.scoring import Scoreboard, winner
from duelsvm.native.marks import helper
from duelsvm.strategies.rules import ClassScratch, Rules
from duelsvm.strategies.voting import over_pairs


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
