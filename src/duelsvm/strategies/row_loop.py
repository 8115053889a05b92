"""The compiled loop that plays a strategy on rows."""

from duelsvm.core.kernels.points import Points
from duelsvm.core.machine.scoring import Expansion, Scoreboard, begin_row, load_rows
from duelsvm.native.calling import entry
from duelsvm.native.marks import switch
from duelsvm.native.signatures import IntMatrix
from duelsvm.strategies.catalogue import PLAYS
from duelsvm.strategies.rules import ClassScratch, Rules

# The rows of its outcome.
WINNER, N_PLAYED, IN_DOUBT = range(3)

_play = switch(*PLAYS)


@entry
def decide_rows(
    play: int,
    board: Scoreboard,
    expansion: Expansion,
    rules: Rules,
    scratch: ClassScratch,
    outcome: IntMatrix,
    points: Points,
) -> None:
    """Decide each point by one of `PLAYS`."""
    n_rows = outcome.shape[1]
    for first in range(0, n_rows, len(board.rows)):
        for k in range(load_rows(board, expansion, points, first, n_rows)):
            begin_row(board, k)
            outcome[WINNER, first + k] = _play(play, (board, rules, scratch))
            outcome[N_PLAYED, first + k] = board.state.n_played
            outcome[IN_DOUBT, first + k] = board.state.in_doubt
