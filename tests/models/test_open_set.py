"""Refusing strangers, at the rate that was asked for."""

import pickle

import numpy as np
import pytest
from helpers import blobs, sparse_blobs
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score

from duelsvm import NPSVC, SVC, CellClassifier, OpenSetClassifier, load, save
from duelsvm.models.open_set import Evidence


@pytest.fixture(scope="module")
def data():
    return blobs(2400, 12, 16, 0.6)


@pytest.mark.parametrize(
    "svm", [SVC(), NPSVC(strategy="ddag"), SVC(strategy="ovr"), SVC(strategy="apbdt")]
)
@pytest.mark.parametrize("rate", [0.03, 0.2])
def test_known_rows_are_refused_at_the_rate_and_strangers_far_more(data, svm, rate):
    X, y, fresh = data
    known = y < 9
    model = OpenSetClassifier(svm, rate).fit(X[known], y[known])
    labels, scores = model.predict(fresh), model.score_samples(fresh)
    assert (labels[known] == -1).mean() == pytest.approx(rate, abs=0.02 + rate / 8)
    assert roc_auc_score(known, scores) > 0.95
    assert (
        labels == np.where(scores < model.threshold_, -1, model.estimator_.predict(fresh))
    ).all()
    assert model.score(fresh, y) == np.mean(labels == np.where(known, y, -1))


def test_the_score_is_a_blend_of_probability_and_the_nearest_vector_of_the_class(data):
    X, y, fresh = data
    model = OpenSetClassifier(SVC()).fit(X, y)
    svm, fresh = model.estimator_, 2 * fresh[:200]
    is_own = y[svm.support_] == svm.predict(fresh)[:, None]
    nearest = np.where(is_own, cdist(fresh, svm.support_vectors_), np.inf).min(axis=1)
    signs = np.column_stack([svm.predict_proba(fresh).max(axis=1), -nearest, np.ones(200)])
    weights, residual, *_ = np.linalg.lstsq(signs, model.score_samples(fresh))
    assert residual < 1e-12
    assert (weights[:2] > 0).all()


@pytest.mark.parametrize(
    ("classes", "given", "expected", "kind"),
    [
        (np.array(["a", "b", "c"]), None, "unknown", "U"),
        (np.array(["a", "b", "c"]), -1, -1, "O"),
        (np.array([1, 2, 3], np.uint8), None, -1, "i"),
        (np.array([-1, 0, 1]), None, -2, "i"),
        (np.array([1, 2, 3]), "nobody", "nobody", "O"),
    ],
)
def test_labels_keep_their_types_also_in_a_file(classes, given, expected, kind, tmp_path):
    X, y, _ = blobs(150, 3, 5, 0.3)
    model = OpenSetClassifier(SVC(), unknown_label=given).fit(X, classes[y])
    rows = np.vstack([X[y == 1].mean(axis=0), X[0] + 50])
    save(model, tmp_path / "model.npz")
    for each in (model, load(tmp_path / "model.npz"), pickle.loads(pickle.dumps(model))):
        assert each.predict(rows).tolist() == [classes.tolist()[1], expected]
        assert each.predict(rows).dtype.kind == kind
        assert (each.score_samples(X) == model.score_samples(X)).all()


def test_sparse_rows_give_the_dense_scores():
    X, y, fresh = sparse_blobs()
    sparse, dense = (OpenSetClassifier(SVC(tol=1e-8)).fit(it, y) for it in (X, X.toarray()))
    np.testing.assert_allclose(sparse.score_samples(fresh), dense.score_samples(fresh), atol=1e-4)


def test_the_threshold_follows_the_classes(data, tmp_path):
    X, y, fresh = data
    save(OpenSetClassifier(SVC(), 0.1).fit(X[y % 2 == 0], y[y % 2 == 0]), tmp_path / "model.npz")
    model = load(tmp_path / "model.npz")
    assert (model.predict(fresh[y % 2 == 1]) == -1).mean() > 0.8
    grown = model.with_classes(X[y % 2 == 1], y[y % 2 == 1], old=(X[y % 2 == 0], y[y % 2 == 0]))
    assert (grown.predict(fresh) == -1).mean() == pytest.approx(0.1, abs=0.05)
    labels = grown.without_classes([3, 4]).predict(fresh)
    assert (labels[np.isin(y, [3, 4])] == -1).mean() > 0.8
    assert (labels[~np.isin(y, [3, 4])] == -1).mean() == pytest.approx(0.1, abs=0.05)
    assert len(model.classes_) == 6


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (OpenSetClassifier(SVC(), unknown_label=2), "also a class"),
        (OpenSetClassifier(SVC(), reject_rate=1), "reject_rate"),
        (OpenSetClassifier(SVC(kernel="precomputed")), "precomputed"),
        (OpenSetClassifier(CellClassifier(SVC())), "CellClassifier cannot be used inside"),
        (OpenSetClassifier(OpenSetClassifier(SVC())), "OpenSetClassifier cannot be used inside"),
        (CellClassifier(OpenSetClassifier(SVC())), "OpenSetClassifier cannot be used inside"),
    ],
)
def test_what_it_cannot_do_is_refused(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*blobs()[:2])


def test_a_class_of_one_row_is_warned_of():
    X, y, _ = blobs()
    with pytest.warns(UserWarning, match="such as 9, have under 3 rows"):
        OpenSetClassifier(SVC()).fit(X, np.r_[9, y[1:]])
    with pytest.warns(UserWarning, match="such as 7, have under 3 rows"):
        OpenSetClassifier(SVC()).fit(X, y).with_classes(X[:1] + 5, [7])


def test_strangers_do_not_take_a_removed_classs_label(tmp_path):
    X, y, _ = blobs()
    save(OpenSetClassifier(SVC()).fit(X, y - 1).without_classes([-1]), tmp_path / "a.npz")
    assert load(tmp_path / "a.npz").predict(X[:1] + 99).tolist() == [-2]


def test_the_blend_follows_the_sign_that_finds_strangers(tmp_path):
    X, y = blobs(900, 6, n_features=2, spread=0.3, seed=1)[:2]
    model = OpenSetClassifier(SVC(gamma=0.01)).fit(X[y < 5], y[y < 5])
    evidence = model._record.evidence
    far = Evidence(evidence.signs - [0, 5], evidence.labels, evidence.weights)
    assert evidence.blended_against(far).blend <= 0.5
    unsure = Evidence(evidence.signs - [0.02, -0.5], evidence.labels, evidence.weights)
    assert evidence.blended_against(unsure).blend == 0.95
    save(model, tmp_path / "m.npz")
    np.testing.assert_array_equal(load(tmp_path / "m.npz").score_samples(X), model.score_samples(X))


def test_classes_added_one_at_a_time_keep_the_reject_rate():
    X, y = blobs(6000, 20, n_features=8, spread=2)[:2]
    (X, X_test), y = np.split(X, [1500]), y[:1500]
    model = OpenSetClassifier(SVC()).fit(X[y < 3], y[y < 3])
    for label in range(3, 20):
        model = model.with_classes(X[y == label], y[y == label], (X[y < label], y[y < label]))
    assert 0.025 < np.mean(model.predict(X_test) == model.unknown_label_) < 0.075


def test_a_sample_of_many_rows_has_each_classs_weight_and_nearly_the_same_threshold(monkeypatch):
    X, y, _ = blobs(2000, 3)
    monkeypatch.setattr("duelsvm.models.open_set.MAX_ROWS", 500)
    model = OpenSetClassifier(SVC(), reject_rate=0.2).fit(X, y)
    evidence = model._record.evidence
    assert 500 <= len(evidence.labels) <= 503
    np.testing.assert_allclose(np.bincount(evidence.labels, evidence.weights), np.bincount(y))
    assert np.mean(model.predict(X) == -1) == pytest.approx(0.2, abs=0.06)
