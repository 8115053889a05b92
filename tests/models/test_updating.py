"""Adding and removing classes, against fresh fits."""

import numpy as np
import pandas as pd
import pytest
import sklearn.svm
from helpers import PAIRWISE, blobs, pair_scores, sparse_blobs
from sklearn.metrics import log_loss

from duelsvm import NPSVC, SVC, CellClassifier, OpenSetClassifier, load, save


@pytest.mark.parametrize("kind", [SVC, NPSVC])
@pytest.mark.parametrize("data", [blobs(300, 6), sparse_blobs(300, 6)])
@pytest.mark.parametrize("strategy", PAIRWISE)
def test_with_the_old_rows_it_is_the_fresh_fit(kind, data, strategy, tmp_path):
    X, y, fresh = data
    is_old = np.isin(y, [1, 2, 4])
    options = {"gamma": 0.2, "tol": 1e-8, "strategy": strategy, "pair_error": "margin"}
    save(kind(**options).fit(X[is_old], y[is_old]), tmp_path / "old.npz")
    grown = load(tmp_path / "old.npz").with_classes(X[~is_old], y[~is_old], (X[is_old], y[is_old]))
    save(grown, tmp_path / "new.npz")
    grown, whole = load(tmp_path / "new.npz"), kind(**options).fit(X, y)
    assert (grown.predict(fresh) == whole.predict(fresh)).all()
    np.testing.assert_allclose(pair_scores(grown, fresh), pair_scores(whole, fresh), atol=1e-5)
    np.testing.assert_allclose(grown.pair_errors_, whole.pair_errors_, atol=1e-5)
    assert (grown.n_support_ == whole.n_support_).all()


def test_a_new_duel_is_scikit_learns_on_the_support_vectors_with_the_old_gamma():
    X, y, fresh = blobs(300, 3, spread=1.5)
    model = SVC(tol=1e-8).fit(X[y < 2], y[y < 2])
    grown = model.with_classes(X[y == 2], y[y == 2])
    rows = np.vstack([model.support_vectors_[: model.n_support_[0]], X[y == 2]])
    peer = sklearn.svm.SVC(gamma=model.gamma_, tol=1e-8)
    peer.fit(rows, np.arange(len(rows)) < model.n_support_[0])
    scores = pair_scores(grown, fresh)
    np.testing.assert_allclose(scores[:, 1], peer.decision_function(fresh), atol=1e-5)
    np.testing.assert_allclose(scores[:, 0], -model.decision_function(fresh), atol=1e-12)
    assert grown.n_iter_[0] == 0
    assert len(model.classes_) == 2


@pytest.mark.parametrize("n_old", [2, 5])
def test_probabilities_and_pair_errors_keep_working(n_old):
    X, y, fresh = blobs(1200, 7, spread=1.2)
    options = {"strategy": "we", "probability": True, "class_weight": "balanced", "gamma": 0.1}
    model, whole = SVC(**options).fit(X[y < n_old], y[y < n_old]), SVC(**options).fit(X, y)
    grown = model.with_classes(X[y >= n_old], y[y >= n_old], (X[y < n_old], y[y < n_old]))
    assert log_loss(y, grown.predict_proba(fresh)) < 1.1 * log_loss(y, whole.predict_proba(fresh))
    assert (grown.pair_errors_[:n_old, :n_old] == model.pair_errors_).all()
    np.testing.assert_allclose(grown.pair_errors_, whole.pair_errors_, atol=0.04)
    np.testing.assert_allclose(grown.class_weight_, whole.class_weight_, atol=0.02)


@pytest.mark.parametrize("model", [SVC(C=10), OpenSetClassifier(SVC(C=10), 0)])
def test_too_few_stand_ins_are_refused_until_the_old_rows_are_given(model):
    X, y, _ = blobs(600, 3, spread=0.2)
    old, new = (X[y < 2], y[y < 2]), (X[y == 2], y[y == 2])
    model.fit(*old)
    with pytest.raises(ValueError, match=r"too few to stand in.*Give the old rows"):
        model.with_classes(*new)
    with pytest.raises(ValueError, match="Add the rows of 1 to `old`"):
        model.with_classes(*new, (X[y == 0], y[y == 0]))
    assert model.with_classes(*new, old).score(X, y) > 0.98


@pytest.mark.parametrize("kind", [SVC, NPSVC])
@pytest.mark.parametrize("gone", [["b"], ["a", "c", "e"]])
def test_removed_classes_leave_nothing_behind_and_change_no_duel(kind, gone, tmp_path):
    X, y, fresh = blobs(300, 5)
    y, fresh = np.array(list("abcde"))[y], pd.DataFrame(fresh).add_prefix("x")
    options = {"class_order": list("edcba"), "class_weight": {"a": 2, "b": 3}, "warm_start": True}
    model = kind(strategy="se", probability=True, **options)
    model.fit(pd.DataFrame(X).add_prefix("x"), y)
    save(model.without_classes(gone), path := tmp_path / "model.npz")
    smaller, first, second = load(path), *np.triu_indices(5, 1)
    stays = ~np.isin(model.classes_, gone)
    expected = pair_scores(model, fresh)[:, stays[first] & stays[second]]
    expected = -expected[:, 0] if stays.sum() == 2 else expected
    np.testing.assert_allclose(pair_scores(smaller, fresh), expected, atol=1e-13)
    shares = model.predict_proba(fresh)[:, stays]
    gaps = smaller.predict_proba(fresh) - shares / shares.sum(axis=1, keepdims=True)
    assert np.abs(gaps[~np.isin(y, gone)]).mean() < 0.03
    stored = path.read_bytes()
    assert not any(row.tobytes() in stored for row in X[np.isin(y, gone)])
    assert any(row.tobytes() in stored for row in X[~np.isin(y, gone)])
    assert set(smaller.class_order) == set(smaller.classes_)


def test_what_cannot_be_done_is_refused():
    X, y, _ = blobs(90, 3, spread=2)
    model = SVC().fit(X, y)
    attempts = {
        "already has the class 0": lambda: model.with_classes(X, y),
        "same type": lambda: model.with_classes(X, y.astype(str)),
        "5 features": lambda: model.with_classes(X[:, 1:], y + 3),
        "not a class of the model": lambda: model.with_classes(X, y + 3, (X, y + 1)),
        "no class 7": lambda: model.without_classes([7]),
        "needs two": lambda: model.without_classes([0, 1]),
        "'ovr' is not pairwise": lambda: SVC(strategy="ovr").fit(X, y).with_classes(X, y + 3),
        "'bdt' is not pairwise": lambda: SVC(strategy="bdt").fit(X, y).without_classes([0]),
        "precomputed": lambda: SVC(kernel="precomputed").fit(X @ X.T, y).without_classes([0]),
        "CellClassifier": lambda: CellClassifier(SVC()).fit(X, y).without_classes([0]),
    }
    for message, attempt in attempts.items():
        with pytest.raises(ValueError, match=message):
            attempt()


def test_labels_that_are_numbers_written_as_text():
    X, y, fresh = blobs(300, 4)
    is_old, text = y < 3, y.astype(str)

    def grown(labels, heavy):
        model = SVC(class_weight={heavy: 5}).fit(X[is_old], labels[is_old])
        return model.with_classes(X[~is_old], labels[~is_old])

    by_number, by_text = grown(y, 0), grown(text, "0")
    assert by_text.class_weight_.tolist() == [5, 1, 1, 1]
    assert (by_text.predict(fresh) == by_number.predict(fresh).astype(str)).all()
