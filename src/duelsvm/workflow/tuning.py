"""Tuning a model on a table, and scoring it beside a baseline."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from duelsvm.core.arrays import Array
from duelsvm.evaluation.answers import Interval, lead_of_chance
from duelsvm.search.climb import standard_error
from duelsvm.search.metrics import Metric
from duelsvm.search.search_cv import SVMSearchCV
from duelsvm.table.values import listed
from duelsvm.training.splits import index_splits
from duelsvm.workflow.listener import Listener
from duelsvm.workflow.rows import EncodedRows

logger = logging.getLogger(__name__)

FEW_FOLDS = 3  # whose spread says little
OWN_ROWS = (5, 500)  # of each class, to see whether it is ever predicted: a few settle most


@dataclass(frozen=True)
class Score:
    """A score, and that of always answering the commonest class."""

    value: float
    baseline: float
    interval: Interval
    """Of held-out rows, 95%. Of the best of some settings, as far as chance could carry it."""

    @classmethod
    def best_of(
        cls, metric: Metric, scores: Array, baseline: float, n_settings: int, n_rows: float
    ) -> "Score":
        """Sum up the folds of a search's winner. A few folds may agree by chance."""
        value, error = float(scores.mean()), scores.std() / np.sqrt(len(scores))
        if metric.is_share:  # Rows train on one another, which doubles a coin's variance.
            error = max(error, np.sqrt(2 * baseline * (1 - baseline) / n_rows))
        elif len(scores) < FEW_FOLDS:
            error = max(error, standard_error(value, n_rows))
        lead = lead_of_chance(error, n_settings)
        return cls(value, baseline, (value - lead, value + lead))

    @property
    def beats_baseline(self) -> bool:
        """Tell whether the lead is more than chance. No score says nothing against it."""
        return not self.interval[0] <= self.baseline + 1e-12


@dataclass(frozen=True)
class Tuning:
    """What a search chose, and by how much evidence."""

    params: dict[str, Any]
    score: Score
    n_settings: int
    n_splits: int
    n_rows: int
    n_skipped: int = 0
    """The splits that were not needed, as the others held out enough rows."""


def check_metric(metric: Metric, y: Array) -> None:
    """Refuse, before any work, a scorer that cannot rate these labels."""
    firsts = np.unique(y, return_index=True)[1]
    try:
        metric.baseline(y, None, firsts, firsts)
    except (ValueError, TypeError) as error:
        raise ValueError(f"--scoring {metric.name} cannot rate these labels: {error}") from error


def _baseline(
    metric: Metric, y: Array, weights: Array | None, train: Array, test: Array, part: str
) -> float:
    """Give the baseline of some held-out rows, or refuse rows that the scorer cannot rate."""
    try:
        if np.isfinite(baseline := metric.baseline(y, weights, train, test)):
            return baseline
        cause = "its score is undefined there"
    except ValueError as error:
        cause = str(error).rstrip(".")
    raise ValueError(
        f"--scoring {metric.name} cannot rate the rows of {part}: {cause}. Hold out more rows at a "
        "time, or choose a score such as accuracy or neg_log_loss."
    )


def baseline_of(metric: Metric, rows: EncodedRows, splits: Iterable[tuple[Array, Array]]) -> float:
    """Give the folds' mean baseline, or refuse folds that the scorer cannot rate."""
    return fmean(_baseline(metric, rows.y, rows.weights, *split, "one fold") for split in splits)


def held_out_baseline(
    train: EncodedRows,
    test: EncodedRows,
    metric: Metric,
) -> float:
    """Give the test rows' baseline, and name the classes that only they have."""
    y, n_rows = np.concatenate([train.y, test.y]), len(train.y)
    if unseen := sorted(set(test.y) - set(train.y)):
        logger.warning(
            f"only the test rows have the label(s) {listed(unseen)}, which count against the score."
        )
    weights = None if test.weights is None else np.append(np.asarray(train.weights), test.weights)
    return _baseline(metric, y, weights, np.arange(n_rows), np.arange(n_rows, len(y)), "the test")


def tune(
    model: Any, names: set[str], rows: EncodedRows, metric: Metric, listener: Listener
) -> tuple[Any, Tuning] | None:
    """Cross-validate, tuning the named parameters if there are any. Also give the search."""
    classifier, searched = model._svm, clone(model)
    searched._svm.set_params(probability=metric.needs_probabilities)
    splits = index_splits(classifier.cv, classifier.random_state, rows.y, rows.groups)
    if len(splits) < 2 - (rows.groups is not None):
        logger.info(
            "There are too few rows to cross-validate" + "; using the defaults" * bool(names) + "."
        )
        return None
    baselines = np.array([baseline_of(metric, rows, [split]) for split in splits])
    if names and not listener.shows_progress:
        logger.info(f"Tuning {' and '.join(sorted(names))}...")
    search = SVMSearchCV(
        searched,
        names or {},
        scoring=metric.scorer,
        cv=splits,
        refit=False,
        n_jobs=classifier.n_jobs,
        max_time=classifier.max_time,
        verbose=listener.shows_progress,
    )
    rows.fit(search)
    results, best = search.cv_results_, search.best_index_
    scores = np.array([results[f"split{k}_test_score"][best] for k in range(len(splits))])
    n_settings, n_rows = len(results["params"]), search.n_rows_scored_
    is_run = ~np.isnan(scores) | np.isnan(search.best_score_)
    baseline, share = float(baselines[is_run].mean()), float(is_run.mean())
    score = Score.best_of(metric, scores[is_run], baseline, n_settings, n_rows * share)
    return search, Tuning(
        search.best_params_, score, n_settings, int(is_run.sum()), n_rows, int((~is_run).sum())
    )


def never_predicted(classifier: Any, rows: EncodedRows) -> list[str]:
    """List the classes that the model does not even give to their own training rows."""
    rows_of = pd.Series(rows.y).groupby(rows.y).indices
    for n_rows in OWN_ROWS:
        if some := [own[:: max(1, len(own) // n_rows)] for own in rows_of.values()]:
            for label in set(classifier.predict(rows.X[np.concatenate(some)])):
                rows_of.pop(label, None)
    return sorted(rows_of)
