"""The registered strategies, and the loop that plays one on rows."""

from importlib import import_module

from duelsvm.core.kernels.points import Points
from duelsvm.core.machine.scoring import Expansion, Scoreboard, begin_row, load_rows
from duelsvm.native.calling import IntMatrix, entry
from duelsvm.native.marks import switch
from duelsvm.strategies import STRATEGY_MODULES
from duelsvm.strategies.strategy import ClassScratch, Rules, Strategy

# The registered strategies, by name.


STRATEGIES: dict[str, Strategy] = {
    name: getattr(import_module(module), name.upper()) for name, module in STRATEGY_MODULES.items()
}
PLAYS = tuple(dict.fromkeys(strategy.play for strategy in STRATEGIES.values()))
PAIRWISE = tuple(name for name, strategy in STRATEGIES.items() if strategy.family.is_pairwise)


# The compiled loop that plays a strategy on rows.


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
