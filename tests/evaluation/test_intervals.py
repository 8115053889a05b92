"""Intervals hold the truth as often as they say."""

import numpy as np
import pytest
from scipy.stats import binomtest

from duelsvm.evaluation.predictions import Predictions
from duelsvm.evaluation.scores import interval_of, wilson
from duelsvm.search.metrics import Metric


@pytest.mark.parametrize(("right", "rows"), [(0, 9), (41, 57), (30, 30)])
def test_wilsons_interval_is_scipys(right, rows):
    expected = binomtest(right, rows).proportion_ci(method="wilson")
    assert wilson(right / rows, rows) == pytest.approx(tuple(expected))


@pytest.mark.parametrize("name", ["accuracy", "balanced_accuracy"])
@pytest.mark.parametrize(("n_groups", "size"), [(57, 1), (400, 1), (12, 20), (60, 8)])
def test_the_interval_holds_the_true_score(name, n_groups, size):
    rng = np.random.default_rng(0)
    classes = np.array(["a", "b"], object)
    n_rows = n_groups * size
    groups = np.arange(n_rows) // size
    metric = Metric(name)
    n_held = 0
    for _ in range(200):
        true = rng.integers(2, size=n_rows)
        is_right = rng.random(n_rows) < rng.beta(2, 0.5, n_groups)[groups]  # 0.8 on average
        predicted = classes[np.where(is_right, true, 1 - true)]
        predictions = Predictions.of_labels(
            classes, classes[true], predicted, groups=groups if size > 1 else None
        )
        low, high = interval_of(predictions, metric, predictions.score(metric), n_rows)
        n_held += low <= 0.8 <= high
    assert 180 <= n_held <= 198
