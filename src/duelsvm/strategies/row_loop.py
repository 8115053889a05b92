"""The registered strategies, and the compiled loop that plays one on rows."""

from duelsvm.core.kernels.points import Points
from duelsvm.core.machine.scoring import Expansion, Scoreboard, begin_row, load_rows
from duelsvm.native.calling import IntMatrix, entry, switch
from duelsvm.strategies import one_vs_rest, pairwise, tree
from duelsvm.strategies.strategy import ClassScratch, Rules, Strategy

STRATEGIES: dict[str, Strategy] = {
    "max_wins": pairwise.MAX_WINS,
    "ddag": pairwise.DDAG,
    "adag": pairwise.ADAG,
    "radag": pairwise.RADAG,
    "se": pairwise.SE,
    "we": pairwise.WE,
    "vcf": pairwise.VCF,
    "ovr": one_vs_rest.OVR,
    "bdt": tree.BDT,
    "apbdt": tree.APBDT,
}
PAIRWISE = tuple(name for name, strategy in STRATEGIES.items() if strategy.family.is_pairwise)
PLAYS = tuple(dict.fromkeys(strategy.play for strategy in STRATEGIES.values()))
_play = switch(*PLAYS)

WINNER, N_PLAYED, IN_DOUBT = range(3)  # the rows of the loop's outcome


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
    """Play ``PLAYS[play]`` on each point, and fill the (3, points) `outcome`."""
    n_rows = outcome.shape[1]
    for first in range(0, n_rows, len(board.rows)):
        for k in range(load_rows(board, expansion, points, first, n_rows)):
            begin_row(board, k)
            outcome[WINNER, first + k] = _play(play, (board, rules, scratch))
            outcome[N_PLAYED, first + k] = board.state.n_played
            outcome[IN_DOUBT, first + k] = board.state.in_doubt
