"""The solver, against the optimality conditions in float64 and against scikit-learn."""

import numpy as np
import pytest
import sklearn.svm
from helpers import blobs, rbf, sparse_blobs
from sklearn.datasets import make_classification
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.preprocessing import scale

from duelsvm import NPSVC, SVC
from duelsvm.training import trainer


def optimality_gap(model, K, y, bounds):
    """Check feasibility, and give the largest violation of a two-class model."""
    beta, sign = np.zeros(len(y)), np.where(y == 1, 1.0, -1.0)
    beta[model.support_] = np.ones(1) @ model.dual_coef_
    lower, upper = np.minimum(0, sign * bounds), np.maximum(0, sign * bounds)
    assert abs(beta.sum()) < 1e-9 * max(1, bounds.max())
    assert ((lower <= beta) & (beta <= upper)).all()
    slope = sign - K @ beta
    return slope[beta < upper].max() - slope[beta > lower].min()


@pytest.mark.parametrize("seed", range(40))
def test_random_problems_are_solved_to_the_tolerance(seed):
    rng = np.random.default_rng(seed)
    X, y, _ = blobs(rng.choice([7, 60, 400, 900]), 2, rng.choice([1, 3, 20, 70]), 2.0, seed)
    X = X.round(rng.choice([0, 8]))  # Rounding makes duplicates, with either label.
    kernel = {"gamma": 10 ** rng.uniform(-2, 0.5) / X.shape[1], "coef0": 1.0, "degree": 2}
    name, C = rng.choice(["rbf", "rbf", "linear", "poly"]), 10 ** rng.uniform(-2, 3)
    tol, weights = rng.choice([1e-3, 1e-3, 1e-7]), rng.uniform(0.1, 3, len(y))
    model = SVC(kernel=name, C=C, tol=tol, shrinking=seed % 4 > 0, **kernel).fit(X, y, weights)
    K = pairwise_kernels(X, metric=name, filter_params=True, **kernel)
    assert optimality_gap(model, K, y, C * weights) < 1.5 * tol


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("kernel", ["linear", "precomputed"])
def test_a_kernel_of_low_rank_does_not_stall_the_solver(kernel, seed):
    X, y = make_classification(160, 6, n_informative=4, n_classes=4, flip_y=0.05, random_state=seed)
    X, y = scale(X)[y >= 2], y[y >= 2] - 2
    model = SVC(kernel=kernel, C=100, tol=1e-6, max_iter=100_000)
    model.fit(X if kernel == "linear" else X @ X.T, y)
    assert optimality_gap(model, X @ X.T, y, np.full(len(y), 100.0)) < 1.5e-6


def test_more_free_variables_than_a_working_set_holds():
    X, y, _ = blobs(3000, 2, 4, 2.0)
    model = SVC(C=10, gamma=8).fit(X, y)
    assert (np.abs(model.dual_coef_) < 10).sum() > 2048
    K = pairwise_kernels(X, metric="rbf", gamma=8)
    assert optimality_gap(model, K, y, np.full(len(y), 10.0)) < 1.5e-3


@pytest.mark.parametrize(
    ("kernel", "C", "outlier", "needs_polish"),
    [("rbf", 30, 60, False), ("poly", 3, 0, False), ("rbf", 1000, 0, True)],
)
def test_a_large_plane_is_polished_only_if_its_measured_rounding_asks(
    kernel, C, outlier, needs_polish, monkeypatch
):
    X, y, _ = blobs(1500, 2, 5, 3.0)
    X /= 3
    X[0] += outlier
    types, run = [], trainer.run_here
    monkeypatch.setattr(trainer, "run_here", lambda *a: types.append(a[0].dtype) or run(*a))
    for measured_from, is_polished in [(4000, True), (500, needs_polish)]:
        types.clear()
        monkeypatch.setattr(trainer, "MEASURED_FROM", measured_from)
        model = SVC(kernel=kernel, C=C, gamma=0.3 if kernel == "rbf" else 0.19).fit(X, y)
        assert types == [np.float32] + [np.float64] * is_polished
        K = pairwise_kernels(X, metric=kernel, filter_params=True, gamma=model.gamma_, coef0=0)
        assert optimality_gap(model, K, y, np.full(len(y), float(C))) < 1.5e-3


def test_thousands_of_tied_free_variables_do_not_crowd_out_their_partners():
    X, y, _ = blobs(4000, 5, 4, 2.0)  # The kernel is nearly the identity, and the folds start warm.
    assert SVC(gamma=100, probability=True).fit(X, y == 0).fit_status_ == 0


def test_a_huge_c_with_a_flat_kernel_reaches_the_reference_objective():
    X, y, _ = blobs(200, 2, 4, 1.5)

    def objective(model):
        beta, vectors = model.dual_coef_[0], model.support_vectors_
        return np.abs(beta).sum() - beta @ rbf(vectors, vectors, 1e-3) @ beta / 2

    ours, theirs = (kind(C=1e5, gamma=1e-3).fit(X, y) for kind in (SVC, sklearn.svm.SVC))
    assert objective(ours) >= objective(theirs) * (1 - 1e-6)


@pytest.mark.parametrize("kind", [SVC, NPSVC])
@pytest.mark.parametrize(
    "data",
    [
        lambda: blobs(5000, 2, 6, 2.0),
        lambda: blobs(1500, 5, 60, 4.0),
        lambda: sparse_blobs(2400, 2),
        lambda: sparse_blobs(900, 6),
    ],
    ids=["large pair", "wide", "large sparse pair", "sparse"],
)
def test_threads_and_cache_size_change_no_bit(kind, data):
    X, y, fresh = data()
    first, *others = (
        kind(n_jobs=n_jobs, cache_size=size).fit(X, y).decision_function(fresh[:200])
        for n_jobs, size in [(1, 200), (3, 200), (2, 0.01)]
    )
    for scores in others:
        np.testing.assert_array_equal(scores, first)


def test_rows_computed_ahead_of_need_change_no_newton_step():
    X, y, _ = blobs(2000, 2, 32, 3.0)
    first, *others = (
        SVC(C=1000, gamma=1e-5, n_jobs=n_jobs, cache_size=size).fit(X, y).dual_coef_
        for n_jobs, size in [(1, 200), (3, 200), (1, 0.01)]
    )
    for coefficients in others:
        np.testing.assert_array_equal(coefficients, first)


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
@pytest.mark.parametrize("data", [blobs(333, 5, 6), blobs(333, 5, 70, 4), sparse_blobs(333, 5)])
def test_the_shared_table_changes_no_bit(data, kernel, monkeypatch):
    X, y, _ = data
    models = []
    monkeypatch.setattr("duelsvm.training.task.LOOKUP_COST", 0)
    for gain in (0, 2):
        monkeypatch.setattr("duelsvm.training.task._gain", lambda *_, gain=gain: gain)
        models.append(SVC(kernel=kernel, strategy="we").fit(X, y))
    assert abs(models[0].dual_coef_ - models[1].dual_coef_).max() == 0
    assert (models[0].pair_errors_ == models[1].pair_errors_).all()


def test_a_problem_small_enough_to_solve_by_hand():
    model = SVC(kernel="linear", C=np.inf, tol=1e-9).fit([[0.0], [1.0], [3.0], [7.0]], [0, 0, 1, 1])
    np.testing.assert_allclose(model.coef_, [[1]])
    np.testing.assert_allclose(model.intercept_, [-2])
    np.testing.assert_allclose(model.dual_coef_, [[-0.5, 0.5]])
    assert model.support_.tolist() == [1, 2]
