"""Which duels exist, and who wins: voting, DAGs, elimination, one-vs-rest and trees."""

# The strategies that `row_loop.py` registers. The command line reads this list for its help, so
# nothing is imported here.
STRATEGY_NAMES = ["max_wins", "ddag", "adag", "radag", "se", "we", "vcf", "ovr", "bdt", "apbdt"]
