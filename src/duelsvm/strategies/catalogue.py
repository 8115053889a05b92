"""The strategies by name, each compiled into its own loop over rows when it is first used."""

from collections.abc import Callable
from functools import cache
from typing import Literal, NamedTuple

from duelsvm.core.arrays import Array
from duelsvm.core.jit import compiled
from duelsvm.core.points import Points
from duelsvm.core.scoring import Expansion, Scoreboard, begin_row, load_rows
from duelsvm.strategies.dags import adag, ddag
from duelsvm.strategies.elimination import se, vcf, we
from duelsvm.strategies.one_vs_rest import ovr
from duelsvm.strategies.rules import Notes, Rules
from duelsvm.strategies.tree import apbdt, bdt
from duelsvm.strategies.voting import max_wins, unbeaten

Family = Literal["pairs", "rest", "tree"]
Play = Callable[[Scoreboard, Rules, Notes], int]


class Strategy(NamedTuple):
    """Which duels a strategy needs, and how it plays one row."""

    family: Family
    play: Play
    needs_pair_errors: bool = False
    follows_class_order: bool = False


STRATEGIES = {
    "max_wins": Strategy("pairs", max_wins),
    "ddag": Strategy("pairs", ddag, follows_class_order=True),
    "adag": Strategy("pairs", adag, follows_class_order=True),
    # Rows with no unbeaten class come back undecided, for the matchings in `radag.py`.
    "radag": Strategy("pairs", unbeaten, needs_pair_errors=True),
    "se": Strategy("pairs", se, needs_pair_errors=True),
    "we": Strategy("pairs", we, needs_pair_errors=True),
    "vcf": Strategy("pairs", vcf, needs_pair_errors=True),
    "ovr": Strategy("rest", ovr),
    "bdt": Strategy("tree", bdt),
    "apbdt": Strategy("tree", apbdt),
}
PAIRWISE = tuple(name for name, strategy in STRATEGIES.items() if strategy.family == "pairs")

# The rows of what a loop writes.
WINNER, N_PLAYED, IN_DOUBT = range(3)


@cache
def row_loop(play: Play) -> Callable[..., None]:
    """Close a loop over a strategy: as an argument, it would defeat Numba's disk cache."""

    def decide(
        board: Scoreboard,
        expansion: Expansion,
        points: Points,
        rules: Rules,
        notes: Notes,
        outcome: Array,
    ) -> None:
        n_rows = outcome.shape[1]
        for first in range(0, n_rows, len(board.rows)):
            for k in range(load_rows(board, expansion, points, first, n_rows)):
                begin_row(board, k)
                outcome[WINNER, first + k] = play(board, rules, notes)
                outcome[N_PLAYED, first + k] = board.state.n_played
                outcome[IN_DOUBT, first + k] = board.state.in_doubt

    decide.__qualname__ = f"decide_by_{play.__name__}"
    return compiled(decide)
