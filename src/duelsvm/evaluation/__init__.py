"""Judging models: scores and the verdict on one, its reasons, comparisons, plots and reports."""
