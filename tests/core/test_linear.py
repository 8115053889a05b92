"""The linear kernel's own methods, against the optimality conditions and scikit-learn."""

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from core.test_solver import optimality_gap
from helpers import blobs, pair_scores, sparse_blobs
from search_helpers import assert_same_results
from sklearn.exceptions import ConvergenceWarning

from duelsvm import NPSVC, SVC
from duelsvm.core.solver.linear import MAX_STEPS
from duelsvm.training import task

SHAPES = {
    "narrow": lambda n_classes: blobs(600, n_classes, 7, 2.0),
    "narrow and sparse": lambda n_classes: sparse_blobs(600, n_classes, 90),
    "wide and sparse": lambda n_classes: sparse_blobs(900, n_classes, 700),
    "wide": lambda n_classes: blobs(300, n_classes, 1030, 12.0),
}
shapes = pytest.mark.parametrize("shape", SHAPES)


@pytest.fixture
def _small_is_large(monkeypatch):
    for name in ("NEWTON_ROWS", "SPARSE_ROWS", "WIDE_ROWS"):
        monkeypatch.setattr(task, name, 2)
    monkeypatch.setattr(task, "SQUARED_WIDTH_A_ROW", 10**9)


on_w = pytest.mark.usefixtures("_small_is_large")


class Products:
    """The kernel matrix, as far as multiplying by it."""

    def __init__(self, X):
        self.X = X

    def __matmul__(self, beta):
        return self.X @ (self.X.T @ beta)


@on_w
@pytest.mark.parametrize("seed", range(30))
def test_random_problems_are_solved_to_the_tolerance(seed):
    rng = np.random.default_rng(seed)
    X, y, _ = (sparse_blobs if seed % 3 == 0 else blobs)(
        rng.choice([9, 80, 700]), 2, rng.choice([1, 5, 60, 300]), seed=seed
    )
    X = X if sp.issparse(X) else X.round(rng.choice([0, 8])) + rng.choice([0, 50])
    C, tol = 10 ** rng.uniform(-3, 2), rng.choice([1e-3, 1e-7])
    weights = rng.uniform(0.1, 3, len(y))
    model = SVC(kernel="linear", C=C, tol=tol).fit(X, y, weights)
    assert optimality_gap(model, Products(X), y, C * weights) < 1.5 * tol


@on_w
@shapes
def test_many_classes_get_scikit_learns_planes_on_any_threads(shape):
    X, y, fresh = SHAPES[shape](3)
    given = {"kernel": "linear", "C": 0.5, "tol": 1e-7, "class_weight": {0: 3}}
    ours, alone = (SVC(**given, n_jobs=n_jobs).fit(X, y) for n_jobs in (3, 1))
    X, fresh = (it.toarray() if sp.issparse(it) else it for it in (X, fresh))
    peer = sklearn.svm.SVC(**given).fit(X, y)
    np.testing.assert_allclose(pair_scores(ours, fresh), pair_scores(peer, fresh), atol=2e-4)
    assert np.array_equal(ours.support_, peer.support_)
    assert np.array_equal(pair_scores(ours, fresh), pair_scores(alone, fresh))


@pytest.mark.parametrize("shape", ["narrow", "wide and sparse"])
def test_the_nonparallel_svm_gets_the_same_planes_as_by_smo(shape, request):
    X, y, fresh = SHAPES[shape](2)
    by_smo = NPSVC(kernel="linear", tol=1e-7).fit(X, y)
    request.getfixturevalue("_small_is_large")
    on_planes = NPSVC(kernel="linear", tol=1e-7).fit(X, y)
    assert (on_planes.n_iter_ != by_smo.n_iter_).all()
    scores = (it.decision_function(fresh) for it in (on_planes, by_smo))
    np.testing.assert_allclose(*scores, atol=1e-4)


@on_w
@pytest.mark.parametrize("shape", ["narrow", "wide and sparse"])
def test_a_search_starts_from_neighbours_and_gets_the_same_scores(shape):
    X, y, _ = SHAPES[shape](2)
    assert_same_results(SVC(kernel="linear", tol=1e-7), {"C": [0.01, 0.3, 10]}, X, y, cv=3)


def test_a_long_noisy_table_takes_few_steps():
    X, y, _ = blobs(30_000, 2, 20, 4.0)
    model = SVC(kernel="linear").fit(X, y)
    assert optimality_gap(model, Products(X), y, np.ones(len(y))) < 1.5e-3
    assert model.n_iter_[0] < MAX_STEPS < len(model.support_) / 10


@on_w
@shapes
@pytest.mark.parametrize("limit", [{"max_iter": 2}, {"max_time": 0}])
def test_a_fit_that_is_cut_short_says_so_and_stays_feasible(shape, limit):
    X, y, _ = SHAPES[shape](2)
    with pytest.warns(ConvergenceWarning, match=next(iter(limit))):
        model = SVC(kernel="linear", **limit).fit(X, y)
    assert model.n_iter_[0] <= 2
    assert abs(model.dual_coef_.sum()) < 1e-9
