"""One duel for each class, against all the others."""

from duelsvm.core.machine.scoring import Scoreboard, doubt_if_close, score
from duelsvm.native.marks import helper
from duelsvm.strategies.rules import ClassScratch, Rules


@helper
def ovr(board: Scoreboard, rules: Rules, scratch: ClassScratch) -> int:
    """Take the class with the largest score."""
    best, errors = int(rules.entrants[0]), board.planes.errors
    for label in rules.entrants[1:]:
        lead = score(board, best) - score(board, label)
        doubt_if_close(board, lead, errors[best] + errors[label])
        if lead < 0:
            best = label
    return best
