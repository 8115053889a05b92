"""The engine's short cuts change no answer: narrowing, shared distances, and cutting up turns."""

import threading

import numpy as np
import pytest
import sklearn.svm
from helpers import blobs, pair_scores

from duelsvm import NPSVC, SVC, SVMSearchCV
from duelsvm.native import memory, threads
from duelsvm.training import task


def assert_same_bits(one, other):
    assert (one.support_ == other.support_).all()
    assert abs(one.dual_coef_ - other.dual_coef_).max() == 0
    assert (one.intercept_ == other.intercept_).all()


def test_a_narrowed_problem_meets_the_conditions_on_all_its_rows():
    X, y, fresh = blobs(12_000, 2, 4, 1.2)
    weights = np.random.default_rng(0).choice([0, 0.5, 1, 3], len(y))
    model = SVC(C=2, gamma=0.5).fit(X, y, weights)
    alpha = np.zeros(len(y))
    alpha[model.support_] = np.abs(model.dual_coef_[0])
    margins = (2 * y - 1) * model.decision_function(X)
    assert margins[alpha < 2 * weights].min() > 1 - 2e-3
    assert margins[alpha > 0].max() < 1 + 2e-3
    peer = sklearn.svm.SVC(C=2, gamma=0.5).fit(X[weights > 0], y[weights > 0], weights[weights > 0])
    scores = (it.decision_function(fresh[:300]) for it in (model, peer))
    np.testing.assert_allclose(*scores, atol=0.01)


@pytest.mark.parametrize("kind", [SVC, NPSVC])
def test_a_large_model_depends_on_neither_threads_nor_cache(kind):
    X, y, _ = blobs(9000, 2, 4, 0.8)
    assert_same_bits(kind(n_jobs=1).fit(X, y), kind(n_jobs=5, cache_size=2).fit(X, y))


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_tiles_of_classes_give_the_same_bits(kernel, monkeypatch):
    X, y, fresh = blobs(1230, 30, 200, 3.0)
    tiled, by_tiles = [], task._by_tiles
    monkeypatch.setattr(task, "_by_tiles", lambda *a: tiled.append(1) or by_tiles(*a))
    monkeypatch.setattr(task, "TILE_OVERHEAD", 0)
    weights = (y > 5) * 1.0  # which leaves one tile empty
    model = SVC(kernel=kernel, cache_size=2, strategy="we").fit(X, y, weights)
    assert tiled
    monkeypatch.setattr(task, "LOOKUP_COST", 1000)
    alone = SVC(kernel=kernel, strategy="we").fit(X, y, weights)
    assert (pair_scores(model, fresh) == pair_scores(alone, fresh)).all()
    assert (model.pair_errors_ == alone.pair_errors_).all()


def test_one_duels_folds_on_several_threads_score_the_same():
    X, y, _ = blobs(900, 2, 5, 2.0)
    one, many = (
        SVMSearchCV(SVC(), {"C": [0.1, 1, 10]}, scoring="roc_auc", n_jobs=n_jobs).fit(X, y)
        for n_jobs in (1, 4)
    )
    assert (one.cv_results_["mean_test_score"] == many.cv_results_["mean_test_score"]).all()


def test_parked_memory_is_used_again_and_then_freed(monkeypatch):
    monkeypatch.setattr(threads, "IDLE_SECONDS", 0.2)
    threads.map_in_threads(abs, range(2), 2)
    first = memory.borrow(2, memory.MIN_BYTES)
    memory.give_back(first)
    assert memory.borrow(1, memory.MIN_BYTES).base is first.base
    memory.give_back(first)
    for _ in range(200):
        if memory._parked:
            threading.Event().wait(0.05)
    assert not memory._parked


def test_a_run_of_calls_keeps_its_memory_with_no_thread_and_frees_it_at_the_end(monkeypatch):
    monkeypatch.setattr(threads, "_POOL", threads._Pool())
    with memory.keeping_memory():
        memory.give_back(first := memory.borrow(1, memory.MIN_BYTES))
        assert memory.borrow(1, memory.MIN_BYTES).base is first.base
        memory.give_back(first)
    assert not memory._parked
