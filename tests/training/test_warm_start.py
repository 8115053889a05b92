import numpy as np
import pytest
from helpers import blobs, sparse_blobs
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from duelsvm import NPSVC, SVC


def refit(model, X, y, weights=None):
    """Refit, check that it equals a fresh fit, and count the duels that were solved."""
    fresh = clone(model).set_params(gamma=model.fit(X, y, weights).gamma_).fit(X, y, weights)
    np.testing.assert_allclose(model.decision_function(X), fresh.decision_function(X), atol=1e-6)
    if hasattr(fresh, "predict_proba"):
        np.testing.assert_allclose(model.predict_proba(X), fresh.predict_proba(X), atol=1e-5)
    per_duel = 2 if isinstance(model, NPSVC) else 1
    return np.count_nonzero(model.n_iter_.reshape(-1, per_duel).sum(axis=1))


@pytest.mark.parametrize("data", [blobs, sparse_blobs])
@pytest.mark.parametrize(
    "model",
    [SVC(), NPSVC(), SVC(strategy="we", probability=True), SVC(kernel="linear", C="svmlight")],
    ids=repr,
)
def test_only_changed_duels_are_solved(model, data):
    X, y, _ = data(n_classes=5)
    model = clone(model).set_params(warm_start=True, tol=1e-9)
    assert refit(model, X[y != 2], y[y != 2]) == 6
    assert refit(model, X, y) == 4
    assert refit(model, X[y != 0], y[y != 0]) == 0
    assert refit(model, X[y != 0], y[y != 0], 1.0 + (y[y != 0] == 3)) == 3
    assert refit(model.set_params(C=3), X[y != 0], y[y != 0]) == 6


def test_a_new_strategy_keeps_what_it_can():
    X, y, _ = blobs(n_classes=5)
    model = SVC(warm_start=True, tol=1e-9).fit(X, y)
    steps = [{"strategy": "we"}, {"probability": True}, {"strategy": "ddag", "probability": False}]
    assert [refit(model.set_params(**step), X, y) for step in steps] == [0, 0, 0]
    assert refit(model.set_params(strategy="ovr"), X, y) == 5
    assert refit(model, X, y) == 0


def test_scale_gamma_is_kept_only_while_duels_are():
    X, y, _ = blobs()
    model = SVC(warm_start=True).fit(X[y < 3], y[y < 3])
    first = model.gamma_
    assert model.fit(X, y).gamma_ == first
    assert model.fit(3 * X, y).gamma_ == pytest.approx(1 / (5 * (3 * X).var()))


def test_a_stopped_fit_goes_on_and_loses_nothing():
    X, y, _ = blobs(400, 3)
    model = SVC(warm_start=True, tol=1e-9, max_iter=60)
    with pytest.warns(ConvergenceWarning):
        begun = model.fit(X, y).dual_coef_
    with pytest.warns(ConvergenceWarning, match="max_time"):
        model.set_params(max_iter=-1, max_time=0).fit(X, y)
    np.testing.assert_array_equal(model.dual_coef_, begun)
    assert refit(model.set_params(max_time=None), X, y) == 3
