"""Plots of models, searches and comparisons. Each takes an optional `ax`, and gives a figure."""

from duelsvm.evaluation.comparison_plots import accuracy_vs_cost, critical_difference, search_scores
from duelsvm.evaluation.model_plots import class_tree, confusion_matrix, duels_played, pair_errors

__all__ = [
    "accuracy_vs_cost",
    "class_tree",
    "confusion_matrix",
    "critical_difference",
    "duels_played",
    "pair_errors",
    "search_scores",
]
