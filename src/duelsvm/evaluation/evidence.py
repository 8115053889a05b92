"""Tests of whether predictions show more than chance would.

Each gives every row a gain, whose mean is 0 for a model that has learned nothing, and asks whether
the gains' sum stands out from their spread.
"""

from contextlib import suppress

import numpy as np
import scipy.sparse as sp
from scipy.special import stdtrit
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, clone
from sklearn.preprocessing import StandardScaler

from duelsvm.core.arrays import Array
from duelsvm.evaluation.intervals import NORMAL_QUANTILE, TAIL
from duelsvm.evaluation.predictions import EncodedModel, Predictions
from duelsvm.models.logistic import KernelLogistic
from duelsvm.search.metrics import Metric
from duelsvm.search.rows import Rows
from duelsvm.training.splits import stratified_sample

PROBED_ROWS = 5000
PROBED_FOLDS = 4
PROBING_BASIS = 300  # rows, which suffice for so smooth a kernel


def _stands_out(gains: Array, predictions: Predictions, n_folds: int) -> bool:
    """Test the gains row by row and, if the rows have groups, group by group too."""
    # The rows of several folds train on one another, which doubles the variance.
    total = gains.sum() / (np.sqrt(2) if n_folds > 1 else 1)
    if total <= NORMAL_QUANTILE * np.linalg.norm(gains):
        return False
    if not predictions.has_groups:
        return True
    by_group = np.bincount(predictions.units, gains)
    n_groups = len(by_group)
    if n_groups < 2:
        return False
    error = by_group.std(ddof=1) * np.sqrt(n_groups)
    return bool(total > stdtrit(n_groups - 1, 1 - TAIL) * error)


def _favours_own_class(predictions: Predictions, columns: Array, n_folds: int) -> bool:
    """Tell whether a class's column is higher in its own rows. All classes count alike."""
    true, _ = predictions.numbers
    weights = predictions.weights
    rows = np.flatnonzero((true < columns.shape[1]) & (weights > 0))
    own = true[rows]
    usual = weights @ columns / weights.sum()
    gains = np.zeros(len(true))
    gains[rows] = (columns[rows, own] - usual[own]).round(9) * weights[rows]
    gains[rows] /= np.bincount(true, weights)[own]
    return _stands_out(gains, predictions, n_folds)


def answers_inform(predictions: Predictions, n_folds: int) -> bool:
    """Tell whether the answers beat guessing, whichever classes a guess might favour."""
    _, predicted = predictions.numbers
    is_answer = predicted[:, None] == np.arange(len(predictions.classes))
    return _favours_own_class(predictions, is_answer, n_folds)


def ranks_rows(predictions: Predictions, n_folds: int) -> bool:
    """Tell whether the area under the ROC curve is above a half."""
    confidences = predictions.confidences
    if not confidences.size:
        return answers_inform(predictions, n_folds)
    return _favours_own_class(predictions, rankdata(confidences, axis=0), n_folds)


def beats_constant(predictions: Predictions, constant: Array, metric: Metric, n_folds: int) -> bool:
    """Tell whether the mistakes cost less than those of a constant answer, on the same rows."""
    labels = predictions.labels
    wins = (predictions.predicted == labels).astype(float) - (constant == labels)
    gains = wins * predictions.weights
    if not metric.is_share:
        gains *= metric.costs_of(labels)
    return _stands_out(gains, predictions, n_folds)


def ranks_in_folds(model: BaseEstimator, train: Rows) -> bool:
    """Cross-validate a model's SVM on a sample of its raw training rows, and test its ranking.

    A warp has seen every row's label, and would make noise look useful. So plain scaling takes
    its place, with the C and gamma that suit that.
    """
    opened = EncodedModel(model)
    rows = train.take(stratified_sample(train.labels, PROBED_ROWS))
    splits = rows.split(PROBED_FOLDS, 0).usable(rows.labels)
    X = opened.encode(rows.X)
    svm = clone(opened.closed_set._svm).set_params(probability=False, verbose=False)
    if len(opened.whole.steps) > 1:
        svm.set_params(C=1.0, gamma="scale")
        if isinstance(svm, KernelLogistic):
            svm.n_vectors = min(svm.n_vectors, PROBING_BASIS)
        X = X if sp.issparse(X) else StandardScaler().fit_transform(X)
    rows = rows.with_features(X)

    folds = []
    for own, held_out in splits:
        test = rows.take(held_out)
        groups = None if test.is_timed else test.groups
        with suppress(ValueError):  # The sample's weights may leave a fold with one class.
            fitted = rows.take_for_training(own).fit(clone(svm))
            folds.append(Predictions.of(fitted, test.X, test.y, test.weights, groups))
    return bool(folds) and ranks_rows(Predictions.pooled(folds), len(folds))
