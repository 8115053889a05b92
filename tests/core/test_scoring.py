"""Evaluating a model: exact kernels, invisible float32, and no trace of batching."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import STRATEGIES, blobs
from sklearn.metrics.pairwise import pairwise_kernels

from duelsvm import NPSVC, SVC, KernelLogistic
from duelsvm.core.machine.model import Machine


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
@pytest.mark.parametrize("n_features", [1, 9, 70])
def test_scores_are_the_kernel_expansion_in_float64(kernel, n_features):
    X, y, fresh = blobs(90, 2, n_features)
    settings = {"gamma": 0.4 / n_features, "coef0": -0.3, "degree": 5}
    model = SVC(kernel=kernel, **settings).fit(X, y)
    fresh *= np.geomspace(0.01, 30, len(fresh))[:, None]
    K = pairwise_kernels(fresh, model.support_vectors_, kernel, filter_params=True, **settings)
    expected = K @ model.dual_coef_[0] + model.intercept_
    np.testing.assert_allclose(model.decision_function(fresh), expected, rtol=1e-10, atol=1e-12)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_close_calls_are_decided_in_float64(strategy):
    X, y, fresh = blobs(120, 4, 3)
    model = SVC(strategy=strategy).fit(X, y)
    inside, outside = fresh[:60], fresh[60:]
    label = model.predict(inside)
    for _ in range(34):  # bisect to within 1e-10 of a border
        middle = (inside + outside) / 2
        same = (model.decision_function(middle).argmax(axis=1) == label)[:, None]
        inside, outside = np.where(same, middle, inside), np.where(same, outside, middle)
    rows = np.vstack([inside, outside])
    assert (model.predict(inside) != model.predict(outside)).sum() > 20
    np.testing.assert_array_equal(model.predict(rows), model.decision_function(rows).argmax(axis=1))


@pytest.mark.parametrize("n_features", [5, 70])
def test_batches_and_threads_change_no_bit(n_features):
    X, y, fresh = blobs(2000, 6, n_features, 3.0)
    model = SVC(n_jobs=3).fit(X, y)
    scores, labels = model.decision_function(fresh), model.predict(fresh)
    model.set_params(n_jobs=1)
    for rows in (slice(0, 1), slice(7, 10), slice(100, 1003)):
        np.testing.assert_array_equal(model.decision_function(fresh[rows]), scores[rows])
        np.testing.assert_array_equal(model.predict(fresh[rows]), labels[rows])


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_threads_asking_row_by_row_get_the_batchs_labels(strategy):
    X, y, fresh = blobs(300, 9, spread=2.5)  # noisy enough for cycles and tied votes
    model = SVC(strategy=strategy, C=100, gamma=1).fit(X, y)
    with ThreadPoolExecutor(4) as pool:
        singly = np.concatenate(list(pool.map(model.predict, fresh[:, None])))
    assert (singly == model.predict(fresh)).all()


@pytest.mark.parametrize("method", ["predict", "decision_function"])
def test_threads_asking_for_batches_do_not_share_a_board(method):
    X, y, fresh = blobs(1200, 9, spread=2.5)
    ask = getattr(SVC(strategy="se", C=100, gamma=1, n_jobs=1).fit(X, y), method)
    with ThreadPoolExecutor(6) as pool:
        in_batches = np.concatenate(list(pool.map(ask, np.array_split(fresh, 37))))
    np.testing.assert_array_equal(in_batches, ask(fresh))


def test_hashed_features_cost_nothing_for_their_width():
    X, y, fresh = blobs(60, 3, 4)
    columns = np.array([3, 2**20, 2**29, 2**30])

    def spread(rows):
        starts = np.arange(0, rows.size + 1, 4)
        return sp.csr_array((rows.ravel(), np.tile(columns, len(rows)), starts), (60, 2**30 + 9))

    wide, narrow = SVC(gamma=0.2, tol=1e-9).fit(spread(X), y), SVC(gamma=0.2, tol=1e-9).fit(X, y)
    np.testing.assert_allclose(
        wide.decision_function(spread(fresh)), narrow.decision_function(fresh), atol=1e-7
    )


@pytest.mark.parametrize("kind", [SVC, NPSVC, KernelLogistic])
def test_stacked_machines_score_as_each_does_alone(kind):
    X, y, X_test = blobs()
    machines = [kind(C=C).fit(X, y)._record.machine for C in (30, 0.1, 1)]
    stacked = Machine.stacked(machines, X, np.unique(y, return_inverse=True)[1])
    alone = np.hstack([machine.exact.scores(X_test) for machine in machines])
    np.testing.assert_allclose(stacked.exact.scores(X_test), alone, atol=1e-8)
