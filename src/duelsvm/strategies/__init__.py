"""Which duels exist, and who wins: voting, DAGs, elimination, one-vs-rest and trees."""

# Each strategy's name, and the module that defines its `Strategy` under that name in capitals.
# The command line reads this for its help, so nothing is imported here.
STRATEGY_MODULES = {
    "max_wins": "duelsvm.strategies.pairwise",
    "ddag": "duelsvm.strategies.pairwise",
    "adag": "duelsvm.strategies.pairwise",
    "radag": "duelsvm.strategies.radag",
    "se": "duelsvm.strategies.pairwise",
    "we": "duelsvm.strategies.pairwise",
    "vcf": "duelsvm.strategies.pairwise",
    "ovr": "duelsvm.strategies.one_vs_rest",
    "bdt": "duelsvm.strategies.tree",
    "apbdt": "duelsvm.strategies.tree",
}
