"""The strategies by name, each compiled into its own loop over rows when it is first used."""

from typing import Literal, NamedTuple

from duelsvm.strategies.dags import adag, ddag
from duelsvm.strategies.elimination import se, vcf, we
from duelsvm.strategies.one_vs_rest import ovr
from duelsvm.strategies.rules import Play
from duelsvm.strategies.tree import apbdt, bdt
from duelsvm.strategies.voting import max_wins, unbeaten

Family = Literal["pairs", "rest", "tree"]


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
PLAYS = tuple(dict.fromkeys(strategy.play for strategy in STRATEGIES.values()))
PAIRWISE = tuple(name for name, strategy in STRATEGIES.items() if strategy.family == "pairs")
