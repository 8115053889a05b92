import numpy as np
import pandas as pd
import pytest
import scipy.stats

from duelsvm.stats import bonferroni_dunn, friedman, paired_t_test, win_draw_loss

# Table 3 of "Directed acyclic graph fuzzy nonparallel support vector machine".
ACCURACIES = [
    [100, 100, 100, 100, 100, 100],
    [93.09, 93.85, 97.00, 97.81, 97.54, 98.41],
    [96.67, 96.67, 97.33, 98.33, 97.33, 98.33],
    [97.19, 97.46, 100, 100, 100, 100],
    [93.33, 92.86, 95.71, 96.24, 95.3, 96.10],
    [61.23, 61.23, 70.58, 71.01, 70.32, 70.98],
    [85.02, 84.78, 88.67, 89.30, 88.70, 89.55],
    [95.55, 95.74, 98.25, 99.14, 98.61, 99.57],
    [85.30, 85.44, 85.66, 86.22, 85.85, 86.51],
    [58.48, 58.71, 63.42, 64.35, 63.70, 64.64],
]


def test_the_papers_example_as_corrected():
    result = friedman(ACCURACIES)
    assert (result.chi2, result.f) == pytest.approx((35.4714, 21.9735), abs=1e-4)
    assert result.p_value == pytest.approx(scipy.stats.f.sf(21.9735, 5, 45), rel=1e-3)
    ranking = bonferroni_dunn(pd.DataFrame(ACCURACIES, columns=list("abcdef")), alpha=0.1)
    assert ranking.critical_difference == pytest.approx(1.946, abs=1e-3)
    assert (ranking.control, ranking.differs.index[ranking.differs].tolist()) == ("f", ["a", "b"])


@pytest.mark.parametrize("seed", range(8))
def test_the_tests_match_scipy(seed):
    scores = np.random.default_rng(seed).normal([0, seed / 3, 0], size=(6, 3))
    expected = scipy.stats.ttest_rel(scores[:, 1], scores[:, 0], alternative="greater")
    result = paired_t_test(scores[:, 1], scores[:, 0])
    assert result[:2] == pytest.approx((expected.statistic, expected.pvalue))
    assert result.mark.count("+") == sum(expected.pvalue < level for level in (0.1, 0.05, 0.01))
    assert paired_t_test(scores[:, 0], scores[:, 1]).mark.count("-") == result.mark.count("+")
    assert friedman(scores).chi2 == pytest.approx(scipy.stats.friedmanchisquare(*scores.T)[0])


def test_degenerate_scores_get_a_sensible_answer_or_a_message():
    assert paired_t_test([0.9, 0.8], [0.9, 0.8]) == (0, 0.5, "")
    assert paired_t_test([0.9, 0.8], [0.8, 0.7]).mark == "+++"
    assert friedman(np.ones((4, 3))).p_value == 1
    assert friedman([[1, 2], [1, 2]]).p_value == pytest.approx(0.5)
    with pytest.raises(ValueError, match="two or more folds"):
        paired_t_test([0.9], [0.8])
    with pytest.raises(ValueError, match="single data set"):
        friedman([[0.9, 0.8]])


def test_a_record_is_of_the_column_against_the_row():
    low, high = [0.5, 0.6, 0.55], [0.8, 0.91, 0.84]
    table = win_draw_loss({"a": [low, low, low], "b": [high, high, low]})
    assert (table.loc["a", "b"], table.loc["b", "a"]) == ("2-1-0", "0-1-2")
