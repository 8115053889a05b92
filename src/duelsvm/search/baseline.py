"""The baseline: what a model would score that knew only how common each class is."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from sklearn.dummy import DummyClassifier

from duelsvm.core.arrays import Array
from duelsvm.search.metrics import Metric
from duelsvm.search.rows import Rows
from duelsvm.training.splits import Split


class Labelled(NamedTuple):
    """All that a baseline reads of some rows."""

    y: Array
    weights: Array | None

    @classmethod
    def of(cls, rows: Rows, chosen: Array | slice = slice(None)) -> "Labelled":
        """Take the labels and weights of some rows, or of all."""
        weights = None if rows.weights is None else rows.weights[chosen]
        return cls(np.asarray(rows.y)[chosen], weights)


Sides = tuple[Labelled, Labelled]  # the training rows, and the held-out ones


def constant_score(metric: Metric, train: Labelled, test: Labelled) -> float:
    """Score a model that knows only how common each class was in training."""
    constant = DummyClassifier().fit(np.zeros((len(train.y), 1)), train.y, train.weights)
    return metric.rate(constant, np.zeros((len(test.y), 1)), test.y, test.weights)


def baseline_of(metric: Metric, train: Labelled, test: Labelled, part: str) -> float:
    """Give the baseline of some held-out rows, or refuse them if the metric cannot rate them."""
    try:
        baseline = constant_score(metric, train, test)
        if np.isfinite(baseline):
            return baseline
        cause = "its score is undefined there"
    except ValueError as error:
        cause = str(error).rstrip(".")
    raise ValueError(
        f'`scoring="{metric.name}"` cannot rate the rows of {part}: {cause}. Hold out more rows at '
        "a time, or choose a score such as accuracy or neg_log_loss."
    )


def fold_baselines(metric: Metric, rows: Rows, splits: Iterable[Split]) -> list[float]:
    """Give the baseline of each split."""
    return [
        baseline_of(metric, Labelled.of(rows, train), Labelled.of(rows, test), "one fold")
        for train, test in splits
    ]
