import numpy as np
import pytest
from helpers import STRATEGIES, blobs
from sklearn.linear_model import LogisticRegression

from duelsvm import NPSVC, SVC, load, save
from duelsvm.strategies.pairwise import couple_pairs
from duelsvm.strategies.referee import Referee
from duelsvm.training.probabilities import DuelScores, fit_sigmoids, keep_winners_ahead


def test_a_sigmoid_is_logistic_regression_on_platts_targets():
    rng = np.random.default_rng(0)
    on_first, weights = rng.random(60) < 0.3, rng.uniform(0.5, 2, 60)
    scores = on_first + rng.normal(size=60)
    n_first, n_second = weights[on_first].sum(), weights[~on_first].sum()
    targets = np.where(on_first, (n_first + 1) / (n_first + 2), 1 / (n_second + 2))
    peer = LogisticRegression(C=1e12, tol=1e-12).fit(
        np.tile(scores, 2)[:, None],
        np.repeat([1, 0], 60),
        np.r_[targets, 1 - targets] * np.tile(weights, 2),
    )
    fitted = fit_sigmoids(DuelScores(np.zeros(60, int), scores, on_first, weights), 1)
    np.testing.assert_allclose(fitted, [[-peer.coef_[0, 0], -peer.intercept_[0]]], atol=1e-5)


def test_coupling_recovers_probabilities_that_agree():
    p, (first, second) = np.array([0.5, 0.1, 0.15, 0.25]), np.triu_indices(4, 1)
    coupled = couple_pairs(
        Referee("max_wins", 4, np.arange(4)).rules, np.log(p[first] / p[second])[None]
    )
    np.testing.assert_allclose(np.exp(coupled), [p])


def test_a_winner_is_pooled_with_the_classes_above_it():
    pooled = keep_winners_ahead(np.array([[0.5, 0.3, 0.2], [0.5, 0.3, 0.2]]), np.array([0, 1]))
    np.testing.assert_allclose(pooled, [[0.5, 0.3, 0.2], [0.4, 0.4, 0.2]])
    assert pooled[1].argmax() == 1


@pytest.mark.parametrize("kind", [SVC, NPSVC])
@pytest.mark.parametrize("n_classes", [2, 7])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_probabilities_agree_with_an_unchanged_predict(kind, strategy, n_classes):
    X, y, fresh = blobs(210, n_classes, 3, 1.5)
    probabilities = kind(strategy=strategy, probability=True).fit(X, y).predict_proba(fresh)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    np.testing.assert_array_equal(
        probabilities.argmax(axis=1), kind(strategy=strategy).fit(X, y).predict(fresh)
    )


@pytest.mark.parametrize("strategy", ["max_wins", "ovr"])
def test_with_fifty_classes_confidence_matches_accuracy(strategy):
    X, y, fresh = blobs(1000, 50, 12)
    probabilities = SVC(strategy=strategy, probability=True).fit(X, y).predict_proba(fresh)
    accuracy = np.mean(probabilities.argmax(axis=1) == y)
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.06)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_class_weights_leave_the_probabilities_at_the_datas_own_shares(n_classes, tmp_path):
    X, y, fresh = blobs(6000, n_classes, 4, 0.8)
    rows = (y == 0) | (np.arange(len(y)) % 12 == 0)
    model = SVC(class_weight="balanced", probability=True).fit(X[rows], y[rows])
    save(model, tmp_path / "model.npz")
    model = load(tmp_path / "model.npz")
    probabilities, called_common = model.predict_proba(fresh[rows]), model.predict(fresh[rows]) == 0
    assert probabilities[:, 0].mean() == pytest.approx(np.mean(y[rows] == 0), abs=0.015)
    share = np.mean(y[rows][called_common] == 0)
    assert probabilities[called_common, 0].mean() == pytest.approx(share, abs=0.015)
