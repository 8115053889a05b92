"""The compiled loop that plays a strategy on rows."""

from collections.abc import Callable
from functools import cache

from duelsvm.core.arrays import Array
from duelsvm.core.kernels.points import Points
from duelsvm.core.machine.scoring import Expansion, Scoreboard, begin_row, load_rows
from duelsvm.native.marks import compiled
from duelsvm.strategies.rules import ClassScratch, Play, Rules

WINNER, N_PLAYED, IN_DOUBT = range(3)


@cache
def row_loop(play: Play) -> Callable[..., None]:
    """Close a loop over a strategy: as an argument, it would defeat Numba's disk cache."""

    def decide(
        board: Scoreboard,
        expansion: Expansion,
        points: Points,
        rules: Rules,
        scratch: ClassScratch,
        outcome: Array,
    ) -> None:
        n_rows = outcome.shape[1]
        for first in range(0, n_rows, len(board.rows)):
            for k in range(load_rows(board, expansion, points, first, n_rows)):
                begin_row(board, k)
                outcome[WINNER, first + k] = play(board, rules, scratch)
                outcome[N_PLAYED, first + k] = board.state.n_played
                outcome[IN_DOUBT, first + k] = board.state.in_doubt

    decide.__qualname__ = f"decide_by_{play.__name__}"
    return compiled(decide)
