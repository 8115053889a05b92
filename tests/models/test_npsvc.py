"""The nonparallel SVM against its primal problem, solved by cvxpy."""

import cvxpy as cp
import numpy as np
import pytest
from helpers import blobs, rbf

from duelsvm import NPSVC


def primal_plane(K, own, weights, C, C_band, epsilon):
    """Give the plane's values on the training rows, and its ‖w‖."""
    eigenvalues, eigenvectors = np.linalg.eigh(K)
    features = (eigenvectors * np.sqrt(eigenvalues.clip(0)))[:, eigenvalues > 1e-11]
    w, b = cp.Variable(features.shape[1]), cp.Variable()
    f = features @ w + b
    band = C_band * weights[own] @ cp.pos(cp.abs(f[own]) - epsilon)
    others = C * weights[~own] @ cp.pos(1 + f[~own])
    tight = {"tol_gap_abs": 1e-11, "tol_gap_rel": 1e-11, "tol_feas": 1e-11}
    cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + band + others)).solve("CLARABEL", **tight)
    return f.value, np.linalg.norm(w.value)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("epsilon", [0.0, 0.1, 0.6])
@pytest.mark.parametrize("seed", range(2))
def test_both_planes_and_both_distances_match_the_primal(kernel, epsilon, seed):
    X, y, _ = blobs(50, 2, 3, seed=seed)
    X[:, 0] += 4 * y  # far enough apart that neither plane is w = 0
    weights = np.random.default_rng(seed).uniform(0.3, 2, 50)
    K, C, C_band = X @ X.T if kernel == "linear" else rbf(X, X, 0.5), (2.0, 0.7), (0.5, 3.0)
    values, norms = zip(
        *(primal_plane(K, y == side, weights, C[side], C_band[side], epsilon) for side in (0, 1)),
        strict=True,
    )
    model = NPSVC(kernel=kernel, gamma=0.5, C=C, C_band=C_band, epsilon=epsilon, tol=1e-9)
    model.fit(X, y, weights)
    planes = model.dual_coef_ @ K[model.support_] + model.intercept_[:, None]
    np.testing.assert_allclose(planes, values, atol=1e-4)
    np.testing.assert_allclose(
        model.decision_function(X), abs(values[0]) - abs(values[1]), atol=2e-4
    )
    geometric = model.set_params(plane_distance="geometric").fit(X, y, weights).decision_function(X)
    np.testing.assert_allclose(
        geometric, abs(values[0]) / norms[0] - abs(values[1]) / norms[1], atol=1e-3
    )


def test_a_plane_with_no_normal_compares_plain_values():
    X, _, fresh = blobs(80, 2, 2)
    y = np.arange(80) < 3  # so few and so scattered that the best planes ignore them
    X[:3] = X[3:].mean(axis=0) + np.array([[0.1, 0], [-0.1, 0.1], [0, -0.1]])
    functional, geometric = (
        NPSVC(kernel="linear", plane_distance=distance).fit(X, y)
        for distance in ("functional", "geometric")
    )
    assert np.linalg.norm(geometric.coef_, axis=1).min() < 1e-3
    np.testing.assert_array_equal(
        geometric.decision_function(fresh), functional.decision_function(fresh)
    )


def test_cross_validated_errors_use_both_planes():
    X, y, _ = blobs(90, 2, 2, 1.5)
    settings = {"gamma": 0.5, "plane_distance": "geometric", "tol": 1e-8}
    train, test = np.arange(50), np.arange(50, 90)
    error = NPSVC(strategy="we", cv=[(train, test)], **settings).fit(X, y).pair_errors_[0, 1]
    assert error == pytest.approx(
        1 - NPSVC(**settings).fit(X[train], y[train]).score(X[test], y[test])
    )
