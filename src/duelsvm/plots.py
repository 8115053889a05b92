"""Plots of models, searches and comparisons. Each gives a figure, and most take an `ax`."""

from duelsvm.evaluation.comparison_report import accuracy_vs_cost, critical_difference
from duelsvm.evaluation.plots import (
    class_tree,
    confusion_matrix,
    duels_played,
    pair_errors,
    search_scores,
    warps,
)

__all__ = [
    "accuracy_vs_cost",
    "class_tree",
    "confusion_matrix",
    "critical_difference",
    "duels_played",
    "pair_errors",
    "search_scores",
    "warps",
]
