"""Compressed models, against the full one and against a plain fit within the same span."""

import pickle

import numpy as np
import pytest
import sklearn.svm
from helpers import STRATEGIES, blobs, pair_scores, rbf, sparse_blobs
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from duelsvm import NPSVC, SVC, CellClassifier, OpenSetClassifier, SVMSearchCV, compress, load, save


@pytest.mark.parametrize("kind", [SVC, NPSVC])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_tenth_of_the_vectors_scores_nearly_as_well_and_saves(kind, strategy, tmp_path):
    X, y, fresh = blobs(900, 5, 4)
    full = kind(strategy=strategy, probability=True).fit(X, y)
    small = compress(full, X, y, n_vectors=40)
    assert type(small) is kind
    assert len(small.support_vectors_) == small.n_support_.sum() == 40 < len(full.support_) / 10
    assert small.score(fresh, y) > full.score(fresh, y) - 0.02
    shares = small.predict_proba(fresh)
    assert log_loss(y, shares) < 1.05 * log_loss(y, full.predict_proba(fresh))
    save(small, tmp_path / "small.npz")
    for again in (load(tmp_path / "small.npz"), pickle.loads(pickle.dumps(small))):
        assert (again.predict_proba(fresh) == shares).all()
        with pytest.raises(ValueError, match="compressed model cannot"):
            again.without_classes([0])


def test_it_is_scikit_learns_model_for_the_kernel_within_its_span():
    X, y, fresh = blobs(200, 3)
    weights = np.random.default_rng(0).uniform(0.5, 2, 200)
    full = SVC(gamma=0.2, tol=1e-8).fit(X, y, weights)
    small = compress(full, X, y, 12, sample_weight=weights)
    Z = small.support_vectors_
    back = np.linalg.solve(rbf(Z, Z, 0.2), rbf(Z, X, 0.2))
    peer = sklearn.svm.SVC(kernel="precomputed", tol=1e-8).fit(rbf(X, Z, 0.2) @ back, y, weights)
    scores = pair_scores(small, fresh)
    np.testing.assert_allclose(scores, pair_scores(peer, rbf(fresh, Z, 0.2) @ back), atol=1e-4)
    np.testing.assert_allclose(scores, rbf(fresh, Z, 0.2) @ small.dual_coef_.T + small.intercept_)


def test_moving_the_vectors_brings_the_scores_nearer(monkeypatch):
    X, y, fresh = blobs(600, 3, 20, 2)
    full = SVC().fit(X + 1e4, y)

    def error():
        small = compress(full, X + 1e4, y, 15)
        return np.abs(pair_scores(small, fresh + 1e4) - pair_scores(full, fresh + 1e4)).mean()

    moved = error()
    monkeypatch.setattr("duelsvm.models.compress._moved", lambda vectors, _: vectors)
    assert moved < 0.8 * error()


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "sigmoid"])
@pytest.mark.parametrize("data", [blobs(600, 2), sparse_blobs(600)])
def test_any_kernel_on_dense_or_sparse_rows(kernel, data):
    X, y, fresh = data
    full = SVC(kernel=kernel, coef0=0.5 * (kernel == "poly")).fit(X, y)
    assert compress(full, X, y, 40).score(fresh, y) > full.score(fresh, y) - 0.04


def test_many_rows_are_sampled_and_many_planes_are_mixed(monkeypatch):
    monkeypatch.setattr("duelsvm.models.compress.MAX_FEATURE_VALUES", 30 * 600)
    monkeypatch.setattr("duelsvm.models.compress.MAX_PLANES", 8)
    X, y, fresh = blobs(2000, 6)
    full = SVC(class_weight="balanced").fit(X, y)
    assert compress(full, X, y, 30).score(fresh, y) > full.score(fresh, y) - 0.03


def test_a_model_that_is_small_enough_is_copied_and_a_new_fit_is_plain_again():
    X, y, fresh = blobs()
    full = SVC().fit(X, y)
    assert (pair_scores(compress(full, X, y, 1000), fresh) == pair_scores(full, fresh)).all()
    assert len(compress(full, X, y, 9).fit(X, y).without_classes([0]).classes_) == 3


def test_what_cannot_be_compressed_is_refused():
    X, y, _ = blobs()
    full = SVC().fit(X, y)
    small = compress(full, X, y, 9)
    attempts = {
        "at least 4": lambda: compress(full, X, y, 3),
        "model's classes": lambda: compress(full, X, y + 1, 9),
        "5 features": lambda: compress(full, X[:, 1:], y, 9),
        "not fitted": lambda: compress(SVC(), X, y, 9),
        "compressed model cannot be compressed": lambda: compress(small, X, y, 5),
        "compressed model cannot be given": lambda: small.with_classes(X, y + 4),
        "compressed model cannot be used inside": lambda: OpenSetClassifier(small).fit(X, y),
        "CellClassifier cannot": lambda: compress(CellClassifier(SVC()).fit(X, y), X, y, 9),
        "OpenSetClassifier cannot": lambda: compress(OpenSetClassifier(SVC()).fit(X, y), X, y, 9),
    }
    for message, attempt in attempts.items():
        with pytest.raises(ValueError, match=message):
            attempt()


@pytest.mark.parametrize("kind", [SVC, NPSVC])
def test_with_many_classes_the_planes_are_pruned_to_a_smaller_file(kind):
    X, y, fresh = blobs(2400, 24, 5, 0.6)
    full = kind().fit(X, y)
    small = compress(full, X, y, 150)
    assert np.diff(small.dual_coef_.indptr).max() < 50
    assert len(pickle.dumps(small)) < 0.7 * len(pickle.dumps(full))
    assert small.score(fresh, y) > full.score(fresh, y) - 0.015


def test_a_searched_pipeline_is_compressed_behind_its_steps():
    X, y, fresh = blobs(600)
    search = SVMSearchCV(make_pipeline(StandardScaler(), SVC()), {"svc__C": [1]}).fit(9 * X, y)
    small = compress(search, 9 * X, y, 20)
    assert len(small[-1].support_) == 20
    assert small.score(9 * fresh, y) > search.score(9 * fresh, y) - 0.03
