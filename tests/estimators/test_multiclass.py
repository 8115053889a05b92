import numpy as np
import pytest
import sklearn.svm
from helpers import STRATEGIES, blobs
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.multiclass import OneVsOneClassifier
from sklearn.naive_bayes import GaussianNB

from duelsvm import SVC, MulticlassClassifier


@pytest.mark.parametrize(
    "strategy", [name for name in STRATEGIES if name not in ("se", "we", "vcf")]
)
def test_over_scikit_learns_svc_it_equals_our_own(strategy):
    X, y, fresh = blobs(200, 5, 3)
    weights, settings = np.random.default_rng(0).uniform(0.5, 2, 200), {"gamma": 0.3, "tol": 1e-8}
    foreign = MulticlassClassifier(sklearn.svm.SVC(**settings), strategy=strategy).fit(
        X, y, weights
    )
    native = SVC(strategy=strategy, **settings).fit(X, y, weights)
    np.testing.assert_allclose(
        foreign.decision_function(fresh), native.decision_function(fresh), atol=1e-3
    )
    if strategy == "radag":
        np.testing.assert_allclose(foreign.pair_errors_, native.pair_errors_)


def test_max_wins_equals_one_vs_one():
    X, y, fresh = blobs(200, 6)
    ours, theirs = (
        kind(LinearDiscriminantAnalysis()).fit(X, y)
        for kind in (MulticlassClassifier, OneVsOneClassifier)
    )
    np.testing.assert_allclose(ours.decision_function(fresh), theirs.decision_function(fresh))


def test_a_learner_with_only_probabilities_is_scored_by_its_log_odds():
    X, y, fresh = blobs(n_classes=2)
    second, first = GaussianNB().fit(X, y).predict_log_proba(fresh).T[::-1]
    scores = MulticlassClassifier(GaussianNB()).fit(X, y).decision_function(fresh)
    np.testing.assert_allclose(scores, second - first, atol=1e-8)
