"""Intervals hold the truth as often as they say."""

import numpy as np
import pytest
from scipy.stats import binom, binomtest

from duelsvm.evaluation.intervals import interval_of, wilson
from duelsvm.evaluation.predictions import Predictions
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


def rare_class(n_positives, n_found, n_alarms=0):
    classes = np.array(["no", "yes"], object)
    rows = np.arange(1000)
    is_said = (rows < n_found) | (rows >= 1000 - n_alarms)
    return Predictions.of_labels(classes, classes[1 * (rows < n_positives)], classes[1 * is_said])


def interval(predictions, metric):
    return interval_of(predictions, metric, predictions.score(metric), len(predictions))


def test_a_class_of_five_rows_says_little():
    predictions = rare_class(5, 5)
    assert interval(predictions, Metric("recall", "yes")) == pytest.approx((0.566, 1), abs=1e-3)
    for name in ("balanced_accuracy", "f1_macro", "matthews_corrcoef"):
        assert interval(predictions, Metric(name))[0] < 0.87


@pytest.mark.parametrize("n_positives", [10, 20, 50])
def test_a_rare_class_has_intervals_that_hold(n_positives):
    rng = np.random.default_rng(0)
    recalls = []
    balanced = []
    for n_found in range(n_positives + 1):
        predictions = rare_class(n_positives, n_found, rng.binomial(1000 - n_positives, 0.02))
        recalls.append(interval(predictions, Metric("recall", "yes")))
        balanced.append(interval(predictions, Metric("balanced_accuracy")))

    # Each number of rows that may be found counts by its chance.
    for recall in np.linspace(0.05, 0.99, 95):
        chances = binom.pmf(range(n_positives + 1), n_positives, recall)
        for intervals, truth in ((recalls, recall), (balanced, (recall + 0.98) / 2)):
            low, high = np.transpose(intervals)
            assert chances[(low <= truth) & (truth <= high)].sum() >= 0.92
