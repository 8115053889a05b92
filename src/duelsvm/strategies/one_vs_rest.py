"""One duel for each class, against all the others."""

from duelsvm.core.jit import helper
from duelsvm.core.scoring import Scoreboard, doubt_if_close, score
from duelsvm.strategies.rules import Notes, Rules


@helper
def ovr(board: Scoreboard, rules: Rules, notes: Notes) -> int:
    """Take the class with the largest score."""
    best, errors = int(rules.entrants[0]), board.planes.errors
    for label in rules.entrants[1:]:
        lead = score(board, best) - score(board, label)
        doubt_if_close(board, lead, errors[best] + errors[label])
        if lead < 0:
            best = label
    return best
