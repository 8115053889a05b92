"""Statistical tests for comparing classifiers."""

from duelsvm.evaluation.significance import bonferroni_dunn, friedman, paired_t_test, win_draw_loss

__all__ = ["bonferroni_dunn", "friedman", "paired_t_test", "win_draw_loss"]
