"""`KernelLogistic` against scikit-learn's `Nystroem` and `LogisticRegression`, on one basis."""

import pickle
import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from exports import run_c, run_onnx
from helpers import STRATEGIES, blobs, pair_scores, sparse_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from duelsvm import (
    CellClassifier,
    KernelLogistic,
    OpenSetClassifier,
    SVMSearchCV,
    compress,
    load,
    save,
)
from duelsvm.export import to_c, to_libsvm, to_onnx


def peer_of(model, X, y, weights=None):
    """Fit scikit-learn's two steps on the model's own basis."""
    basis = model.support_vectors_
    parameters = {"gamma": model.gamma_ or None, "coef0": model.coef0, "degree": model.degree}
    features = Nystroem(model.kernel, n_components=basis.shape[0], **parameters).fit(basis)
    linear = LogisticRegression(C=model.C, solver="newton-cholesky", tol=1e-10)
    return make_pipeline(features, linear.fit(features.transform(X), y, weights))


@pytest.mark.parametrize("kernel", ["rbf", "laplacian", "linear", "poly"])
@pytest.mark.parametrize(("C", "n_vectors"), [(0.1, 40), (30, 40), (3, 1500)])
def test_it_matches_nystroem_and_logistic_regression(kernel, C, n_vectors):
    X, y, fresh = blobs(300, 2, 4, spread=1.5)
    weights = np.random.default_rng(0).uniform(0.2, 3, 300)
    model = KernelLogistic(kernel=kernel, C=C, n_vectors=n_vectors, coef0=1, tol=1e-7)
    model.fit(X, y, weights)
    assert len(model.support_) <= n_vectors
    np.testing.assert_array_equal(model.support_vectors_, X[model.support_])
    expected = peer_of(model, X, y, weights).predict_proba(fresh)
    np.testing.assert_allclose(model.predict_proba(fresh), expected, atol=2e-4)


@pytest.mark.parametrize(("gamma", "C"), [(0.3, 1), (0.01, 1000), (2, 100)])
def test_the_default_tolerance_is_close_whatever_the_conditioning(gamma, C):
    X, y, fresh = blobs(6000, 2, 5, spread=1.5)
    model = KernelLogistic(gamma=gamma, C=C, n_vectors=200).fit(X, y)
    expected = peer_of(model, X, y).predict_proba(fresh)
    assert np.abs(model.predict_proba(fresh) - expected).mean() < 1e-3
    assert model.n_iter_[0] < 60


def test_each_pair_is_a_regression_of_its_own_rows_on_the_whole_basis():
    X, y, fresh = sparse_blobs(240, 3)
    model = KernelLogistic(C=5, n_vectors=50, tol=1e-7).fit(X, y)
    assert sp.issparse(model.support_vectors_)
    scores = pair_scores(model, fresh)
    for duel, (first, second) in enumerate([(0, 1), (0, 2), (1, 2)]):
        own = np.isin(y, [first, second])
        expected = peer_of(model, X[own], y[own] == first).decision_function(fresh)
        np.testing.assert_allclose(scores[:, duel], expected, atol=1e-4)


def test_a_rare_class_is_favoured_in_the_basis_and_rows_of_no_weight_are_not_in_it():
    X, _, _ = blobs(1000, 2)
    y, weights = np.arange(1000) < 30, np.arange(1000) % 2
    model = KernelLogistic(kernel="laplacian", n_vectors=100).fit(X, y, weights)
    assert model.n_support_.tolist() == [85, 15]
    assert weights[model.support_].all()


def test_no_bit_depends_on_the_threads_or_the_cache():
    X, y, fresh = blobs(9000, 3)
    ways = [{"n_jobs": 1}, {"n_jobs": 3}, {"cache_size": 4}]
    first, *others = (KernelLogistic(n_vectors=400, **way).fit(X, y) for way in ways)
    for other in others:
        np.testing.assert_array_equal(other.predict_proba(fresh), first.predict_proba(fresh))


def test_its_memory_is_far_below_the_rows_times_the_basis():
    X, y, _ = blobs(60_000, 2, 3)
    tracemalloc.start()
    KernelLogistic(kernel="laplacian", n_vectors=500, cache_size=8, n_jobs=2).fit(X, y)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 60_000 * 500 * 4 / 2


def test_class_weights_move_the_answers_but_not_the_probabilities():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 2))
    y = rng.random(4000) < 1 / (1 + np.exp(2.5 - X[:, 0]))
    model = KernelLogistic(gamma=0.05, n_vectors=50, class_weight="balanced").fit(X, y)
    assert model.predict(X).mean() > 0.3
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.01)


@pytest.mark.parametrize("probability", [False, True])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_strategy_plays_it_and_it_saves_and_exports(strategy, probability, tmp_path):
    X, y, fresh = blobs(400, 4, spread=0.8)
    model = KernelLogistic(C=5, n_vectors=60, strategy=strategy, probability=probability).fit(X, y)
    labels, shares = model.predict(fresh), model.predict_proba(fresh)
    softmax = LogisticRegression().fit(X, y)  # which is the truth about these blobs
    assert log_loss(y, shares) < 1.3 * log_loss(y, softmax.predict_proba(fresh))
    np.testing.assert_array_equal(shares.argmax(axis=1), labels)
    save(model, tmp_path / "m.npz")
    for copied in load(tmp_path / "m.npz"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(copied.predict_proba(fresh), shares)
    if not probability:
        answers = [run_c(to_c(model, dtype=np.float64), fresh, tmp_path)]
        if strategy in ("max_wins", "ddag", "adag", "ovr", "bdt", "apbdt"):
            answers.append(run_onnx(to_onnx(model, dtype=np.float64), fresh))
        for exported, probabilities in answers:
            np.testing.assert_array_equal(exported, labels)
            np.testing.assert_allclose(probabilities, shares, atol=1e-5)


def test_a_search_scores_it_as_grid_search_does():
    X, y, _ = blobs(300, 3)
    model = KernelLogistic(n_vectors=40, tol=1e-6)
    grid = {"C": [10, 0.3], "gamma": [0.05, 0.5], "n_vectors": [20, 300]}
    ours, theirs = (
        it(model, grid, scoring="neg_log_loss", cv=3).fit(X, y).cv_results_["mean_test_score"]
        for it in (SVMSearchCV, GridSearchCV)
    )
    np.testing.assert_allclose(ours[1::2], theirs[1::2], atol=1e-4)  # where the basis is all rows
    np.testing.assert_allclose(ours, theirs, atol=0.05)
    assert SVMSearchCV(model).fit(X, y).best_score_ > 0.7


def test_it_needs_the_old_rows_to_gain_a_class():
    X, y, fresh = blobs(300, 3)
    is_new = y == 1
    model = KernelLogistic(gamma=0.2, tol=1e-7).fit(X[~is_new], y[~is_new])
    with pytest.raises(ValueError, match="needs the old rows"):
        model.with_classes(X[is_new], y[is_new])
    with pytest.raises(ValueError, match="Add those of 2"):
        model.with_classes(X[is_new], y[is_new], (X[y == 0], y[y == 0]))
    grown = model.with_classes(X[is_new], y[is_new], (X[~is_new], y[~is_new]))
    whole = KernelLogistic(gamma=0.2, tol=1e-7).fit(X, y)
    np.testing.assert_allclose(grown.predict_proba(fresh), whole.predict_proba(fresh), atol=1e-4)


def test_it_loses_a_class_with_all_its_rows_and_keeps_the_other_duels():
    X, y, fresh = blobs(600, 3)
    model = KernelLogistic(gamma=0.1, n_vectors=150).fit(X, y)
    fewer = model.without_classes([1])
    assert set(y[fewer.support_]) == {0, 2}
    before = pair_scores(model, fresh[y != 1])[:, 1]
    assert np.abs(fewer.decision_function(fresh[y != 1]) + before).mean() < 0.01


def test_it_is_compressed():
    X, y, fresh = blobs(600, 3)
    model = KernelLogistic().fit(X, y)
    small = compress(model, X, y, 20)
    assert len(small.support_) <= 20
    assert np.abs(small.predict_proba(fresh) - model.predict_proba(fresh)).mean() < 0.03


def test_it_says_what_it_cannot_do():
    X, y, _ = blobs(60, 2)
    for refused in {"kernel": "precomputed"}, {"C": np.inf}, {"n_vectors": 0}:
        with pytest.raises(ValueError, match=f"'{next(iter(refused))}' parameter"):
            KernelLogistic(**refused).fit(X, y)
    for wrapper in OpenSetClassifier, CellClassifier:
        with pytest.raises(ValueError, match="share one basis"):
            wrapper(KernelLogistic()).fit(X, y)
    with pytest.raises(ValueError, match="LIBSVM"):
        to_libsvm(KernelLogistic().fit(X, y))
    with pytest.warns(ConvergenceWarning, match="max_iter=1,"):
        assert KernelLogistic(C=100, max_iter=1).fit(X, y).fit_status_ == 1
