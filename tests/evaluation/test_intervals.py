"""Intervals hold the truth as often as they say."""

import numpy as np
import pytest
from scipy.stats import binomtest

from duelsvm.evaluation.answers import Answers, wilson
from duelsvm.search.metrics import Metric


@pytest.mark.parametrize(("right", "rows"), [(0, 9), (41, 57), (30, 30)])
def test_wilsons_interval_is_scipys(right, rows):
    expected = binomtest(right, rows).proportion_ci(method="wilson")
    assert wilson(right / rows, rows) == pytest.approx(tuple(expected))


@pytest.mark.parametrize("name", ["accuracy", "balanced_accuracy"])
@pytest.mark.parametrize(("n_groups", "size"), [(57, 1), (400, 1), (12, 20), (60, 8)])
def test_the_interval_holds_the_true_score(name, n_groups, size):
    rng, classes, n_rows = np.random.default_rng(0), np.array(["a", "b"], object), n_groups * size
    groups = np.arange(n_rows) // size
    named, none = groups.astype(str) if size > 1 else np.full(n_rows, ""), np.empty((n_rows, 0))
    metric, n_held = Metric.named(name, classes), 0
    for _ in range(200):
        true = rng.integers(2, size=n_rows)
        is_right = rng.random(n_rows) < rng.beta(2, 0.5, n_groups)[groups]  # 0.8 on average
        predicted = classes[np.where(is_right, true, 1 - true)]
        answers = Answers(
            classes, classes[true], predicted, none, none, np.ones(n_rows), named.astype(object)
        )
        low, high = answers.interval(metric, answers.rate(metric))
        n_held += low <= 0.8 <= high
    assert 180 <= n_held <= 198
