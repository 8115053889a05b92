import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from helpers import blobs
from scipy.spatial.distance import cdist
from sklearn.multiclass import OneVsRestClassifier

from duelsvm import SVC
from duelsvm.strategies.referee import Referee
from duelsvm.strategies.strategy import log_odds_of
from duelsvm.strategies.tree import grow_tree, log_path_products
from duelsvm.training.sample import centre_distances


def tree_on_a_line(*centres):
    line = np.array(centres, float)
    return grow_tree(np.abs(line[:, None] - line), np.arange(len(line))).tolist()


def test_classes_join_the_nearer_seed_and_a_tie_goes_to_the_second():
    assert tree_on_a_line(0, 1, 9, 10) == [[1, 2], [~0, ~1], [~2, ~3]]
    assert tree_on_a_line(0, 5, 10) == [[~0, 1], [~1, ~2]]
    assert tree_on_a_line(3, 3, 3) == [[~0, 1], [~1, ~2]]


def test_path_products_can_overrule_the_signs():
    children, sigmoids = np.array([[1, ~2], [~0, ~1]]), np.array([[-1.0, 0], [-1, 0]])
    scores = np.log([[0.6 / 0.4, 0.55 / 0.45]])
    products = np.exp(
        log_path_products(
            Referee("apbdt", 3, np.arange(3), children=children).rules,
            log_odds_of(sigmoids, scores),
        )
    )
    np.testing.assert_allclose(products, [[0.6 * 0.55, 0.6 * 0.45, 0.4]])
    for strategy, winner in [("bdt", 0), ("apbdt", 2)]:
        referee = Referee(strategy, 3, np.arange(3), children=children, sigmoids=sigmoids)
        assert referee.decide_scores(scores) == [winner]


def test_best_first_search_is_exact_and_visits_few_nodes():
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(40, 3))
    children, sigmoids = grow_tree(cdist(centres, centres), np.arange(40)), rng.normal(size=(39, 2))
    referee = Referee("apbdt", 40, np.arange(40), children=children, sigmoids=sigmoids)
    scores = 3 * rng.normal(size=(300, 39))
    products = log_path_products(referee.rules, log_odds_of(sigmoids, scores))
    np.testing.assert_array_equal(referee.decide_scores(scores), products.argmax(axis=1))
    assert referee.count_duels(scores).mean() < 15


@pytest.mark.parametrize("as_input", [np.asarray, sp.csr_array])
@pytest.mark.parametrize("metric", ["euclidean", "seuclidean", "mahalanobis", "manhattan"])
def test_metrics_match_scipy_on_repeated_rows(metric, as_input):
    X, y, _ = blobs(80, 4, 3)
    X, weights = X @ [[1, 2, 0], [0, 1, 3], [0, 0, 9]], np.arange(80) % 3
    rows, labels = X.repeat(weights, axis=0), y.repeat(weights)
    centres = np.array([rows[labels == label].mean(axis=0) for label in range(4)])
    pooled = np.cov((rows - centres[labels]).T)
    arguments = {
        "manhattan": {"metric": "cityblock"},
        "seuclidean": {"V": np.diag(pooled)},
        "mahalanobis": {"VI": np.linalg.inv(0.9 * pooled + 0.1 * np.diag(np.diag(pooled)))},
    }
    expected = cdist(centres, centres, **{"metric": metric, **arguments.get(metric, {})})
    distances = centre_distances(as_input(X), y, weights * 1.0, 4, metric)
    np.testing.assert_allclose(distances / distances.max(), expected / expected.max(), atol=1e-9)


def test_explain_walks_down_the_tree():
    X = np.repeat([0.0, 1, 9, 10], 3)[:, None] + np.tile([-0.1, 0, 0.1], 4)[:, None]
    explanation = SVC(strategy="bdt", C=100).fit(X, np.repeat(list("abcd"), 3)).explain([9.0])
    sides = [(duel.first, duel.second, duel.winner) for duel in explanation]
    assert sides == [(("a", "b"), ("c", "d"), ("c", "d")), (("c",), ("d",), ("c",))]
    assert "{a, b} vs {c, d}" in str(explanation)


def test_one_vs_rest_matches_scikit_learn():
    X, y, fresh = blobs()
    ours = SVC(strategy="ovr", gamma=0.2, tol=1e-7).fit(X, y)
    theirs = OneVsRestClassifier(sklearn.svm.SVC(gamma=0.2, tol=1e-7)).fit(X, y)
    np.testing.assert_allclose(
        ours.decision_function(fresh), theirs.decision_function(fresh), atol=1e-4
    )
    assert sp.issparse(ours.dual_coef_)
    assert ours.dual_coef_.shape == (4, len(ours.support_))
