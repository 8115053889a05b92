import numpy as np
import pytest
import sklearn.svm
from helpers import STRATEGIES, blobs
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.multiclass import OneVsOneClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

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


@pytest.mark.parametrize("class_weight", [{0: 20, 1: 1}, {"c": 10, "a": 0.2}])
def test_the_estimators_class_weights_follow_the_real_labels(class_weight):
    X, y, fresh = blobs(200, len(class_weight) + ("c" in class_weight), 3)
    y = np.array(list("abc"))[y] if "c" in class_weight else y
    peer = sklearn.svm.SVC(gamma=0.3, tol=1e-8, class_weight=class_weight, break_ties=True)
    predicted = MulticlassClassifier(peer).fit(X, y).predict(fresh)
    np.testing.assert_array_equal(predicted, peer.fit(X, y).predict(fresh))
    assert (predicted != peer.set_params(class_weight=None).fit(X, y).predict(fresh)).any()


@pytest.mark.parametrize(
    ("estimator", "setting"),
    [
        (GaussianNB(priors=[0.9, 0.1]), "priors"),
        (make_pipeline(sklearn.svm.SVC(class_weight={0: 9})), "svc__class_weight"),
    ],
)
def test_other_settings_by_class_are_refused(estimator, setting):
    with pytest.raises(ValueError, match=f"{setting} is given class by class"):
        MulticlassClassifier(estimator).fit(*blobs(n_classes=2)[:2])
