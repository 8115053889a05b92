"""Which duels exist, and who wins: voting, DAGs, elimination, one-vs-rest and trees."""
