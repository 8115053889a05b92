"""The squared hinge against its primal problem, solved by cvxpy, and against LIBLINEAR."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from helpers import STRATEGIES, blobs, pair_scores, rbf
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.svm import LinearSVC

from duelsvm import SVC, load, save
from duelsvm.core.solver.working_set import MAX_SIZE


def primal_values(K, is_second, weights, C):
    """Give the best plane's values on the training rows."""
    eigenvalues, eigenvectors = np.linalg.eigh(K)
    features = (eigenvectors * np.sqrt(eigenvalues.clip(0)))[:, eigenvalues > 1e-11]
    w, b = cp.Variable(features.shape[1]), cp.Variable()
    f = features @ w + b
    shortfalls = cp.pos(1 - cp.multiply(np.where(is_second, 1, -1), f))
    loss = C * weights @ cp.square(shortfalls)
    cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + loss)).solve("CLARABEL")
    return f.value


def assert_optimal(model, X, y, weights, atol):
    """Check that each coefficient is 2·C·weight times its row's shortfall, and that they cancel."""
    sides = np.where(y == model.classes_[1], 1, -1)
    shortfalls = (1 - sides * model.decision_function(X)).clip(0)
    coefficients = np.zeros(len(y))
    coefficients[model.support_] = sp.csr_array(model.dual_coef_).toarray()[0]
    np.testing.assert_allclose(
        coefficients / (2 * model.C * weights), sides * shortfalls, atol=atol
    )
    assert abs(coefficients.sum()) < 1e-8 * abs(coefficients).sum()


@pytest.mark.parametrize("kernel", ["linear", "rbf", "laplacian", "poly", "precomputed"])
@pytest.mark.parametrize("C", [0.05, 3, 300])
def test_it_matches_the_primal(kernel, C):
    X, y, _ = blobs(70, 2, 3, spread=1.5)
    weights = np.random.default_rng(0).uniform(0.3, 2, 70) * (np.arange(70) % 9 > 0)
    parameters = {"gamma": 0.4, "coef0": 1, "degree": 2}
    K = rbf(X, X, 0.4)
    if kernel != "precomputed":
        K = pairwise_kernels(X, metric=kernel, filter_params=True, **parameters)
    rows = K if kernel == "precomputed" else X
    model = SVC(loss="squared_hinge", kernel=kernel, C=C, tol=1e-8, **parameters)
    values = model.fit(rows, y, weights).decision_function(rows)
    np.testing.assert_allclose(values, primal_values(K, y == 1, weights, C), atol=2e-3)


def test_each_pair_is_its_own_primal():
    X, y, _ = blobs(90, 3, 3)
    scores = pair_scores(SVC(loss="squared_hinge", gamma=0.5, C=2, tol=1e-8).fit(X, y), X)
    for duel, (first, second) in enumerate([(0, 1), (0, 2), (1, 2)]):
        own = np.isin(y, [first, second])
        expected = primal_values(rbf(X[own], X[own], 0.5), y[own] == first, np.ones(60), 2)
        np.testing.assert_allclose(scores[own, duel], expected, atol=1e-3)


@pytest.mark.parametrize(
    ("n_rows", "gamma", "C"), [(3000, 0.2, 1), (9000, 0.5, 5), (400, 0.01, 1e4)]
)
def test_large_and_flat_problems_reach_the_optimum(n_rows, gamma, C):
    X, y, _ = blobs(n_rows, 2, 4, spread=0.6)
    weights = np.random.default_rng(0).uniform(0.5, 2, n_rows)
    model = SVC(loss="squared_hinge", gamma=gamma, C=C).fit(X, y, weights)
    assert_optimal(model, X, y, weights, atol=2e-3)


@pytest.mark.parametrize(("width", "density"), [(8, 1.0), (3000, 0.01)])
def test_a_large_linear_duel_matches_liblinear_in_few_steps(width, density):
    rng = np.random.default_rng(0)
    X = sp.random_array((5000, width), density=density, format="csr", rng=rng)
    X.indices, X.indptr = sp.safely_cast_index_arrays(X, np.int32)
    truth = X @ rng.normal(size=width)
    y = truth + rng.normal(size=5000) / 2 > np.median(truth)
    weights = rng.uniform(0.5, 2, 5000)
    model = SVC(loss="squared_hinge", kernel="linear", C=0.5).fit(X, y, weights)
    assert_optimal(model, X, y, weights, atol=2e-3)
    assert model.n_iter_[0] < 500  # SMO would take a step for each of thousands of vectors.
    # LIBLINEAR penalises its bias too, but hardly if that feature is large.
    peer = LinearSVC(C=0.5, dual=False, intercept_scaling=100, tol=1e-10).fit(X, y, weights)
    np.testing.assert_allclose(model.decision_function(X), peer.decision_function(X), atol=0.02)


def test_an_indefinite_kernel_gives_a_finite_model():
    X, y, fresh = blobs(200, 2, 4, spread=0.5)
    model = SVC(loss="squared_hinge", kernel="sigmoid", gamma=1, coef0=1, C=100).fit(X, y)
    assert np.isfinite(model.decision_function(fresh)).all()
    assert SVC(loss="squared_hinge", kernel="sigmoid", gamma=0.01).fit(X, y).score(fresh, y) > 0.9


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_strategy_plays_it_and_it_is_saved(strategy, tmp_path):
    X, y, fresh = blobs(200, 4, spread=0.6)
    model = SVC(loss="squared_hinge", strategy=strategy, probability=True).fit(X, y)
    assert model.score(fresh, y) > SVC(strategy=strategy).fit(X, y).score(fresh, y) - 0.04
    save(model, tmp_path / "m.npz")
    loaded = load(tmp_path / "m.npz")
    assert loaded.loss == "squared_hinge"
    np.testing.assert_array_equal(loaded.predict_proba(fresh), model.predict_proba(fresh))


def test_more_free_variables_than_a_working_set_holds_converge_in_few_steps():
    rng = np.random.default_rng(0)
    X = rng.integers(2, size=(3500, 9)) + 0.02 * rng.normal(size=(3500, 9))  # near copies
    y = X[:, 0] + X[:, 1] + rng.normal(size=3500) > 1
    model = SVC(C=10, loss="squared_hinge", kernel="laplacian", gamma=0.1).fit(X, y)
    assert len(model.support_) > MAX_SIZE
    assert_optimal(model, X, y, 1, atol=2e-3)
    assert model.n_iter_.sum() < 8 * len(y)
