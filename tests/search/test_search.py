import numpy as np
import pandas as pd
import pytest
import sklearn.svm
from helpers import blobs, rbf, sparse_blobs
from search_helpers import assert_same_results
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score

from duelsvm import NPSVC, SVC, SVMSearchCV
from duelsvm.training import trainer

GRID = {"C": [0.1, 1, 30], "gamma": [0.03, 0.3, "scale"]}


@pytest.mark.parametrize("n_features", [4, 60])
@pytest.mark.parametrize("cache_size", [200, 0.01])
def test_it_equals_scikit_learns_search(n_features, cache_size):
    X, y, _ = blobs(200, 5, n_features, n_features**0.5 / 2)
    ours = SVC(break_ties=False, tol=1e-7, cache_size=cache_size)
    assert_same_results(ours, GRID, X / n_features**0.5, y, sklearn.svm.SVC(tol=1e-7))


def test_weights_and_several_scores():
    X, y, _ = blobs(160, 4, 3)
    fit = {"sample_weight": np.arange(160) % 3 + 0.5}
    cv = list(GroupKFold(3).split(X, y, np.arange(160) % 7))
    for scoring, refit in [(None, True), (["f1_macro", "neg_log_loss"], "neg_log_loss")]:
        model, grid = SVC(probability=True, tol=1e-8), {"C": [0.3, 10]}
        assert_same_results(model, grid, X, y, fit=fit, cv=cv, scoring=scoring, refit=refit)


@pytest.mark.parametrize("kind", [SVC, NPSVC])
def test_any_parameter_may_vary_and_no_held_out_label_leaks(kind):
    X, y, _ = blobs(150, 5, 2)
    grid = [
        {
            "strategy": ["ddag", "radag", "we", "ovr", "bdt", "apbdt"],
            "membership": [None, "density"],
        },
        {"kernel": ["linear", "poly"], "C": ["svmlight"], "class_weight": ["balanced"]},
    ]
    assert_same_results(kind(tol=1e-8), grid, X, y, cv=KFold(2, shuffle=True, random_state=0))


def test_sparse_and_precomputed_input():
    X, y, _ = sparse_blobs()
    assert_same_results(SVC(tol=1e-8), GRID, X, y)
    X, y, _ = blobs()
    for scoring in (None, "f1_macro"):
        model = SVC(kernel="precomputed", tol=1e-8)
        assert_same_results(model, {"C": [0.1, 5]}, rbf(X, X, 0.2), y, scoring=scoring)


def test_pairwise_strategies_cost_no_new_solves(monkeypatch):
    solved, run_here = [], trainer.run_here

    def counting(task, *more):
        solved.append(task.duels.size * len(task.work.variants))
        return run_here(task, *more)

    monkeypatch.setattr(trainer, "run_here", counting)
    grid = {"strategy": ["max_wins", "ddag", "se", "vcf"], "vcf_threshold": [5, 50]}
    SVMSearchCV(SVC(cv=2), grid, cv=3, refit=False).fit(*blobs()[:2])
    assert sum(solved) == 6 * 3 * (1 + 2)


def test_a_setting_that_fails_gets_the_error_score():
    X, y, _ = blobs()
    with pytest.warns(FitFailedWarning, match="'C' parameter"):
        search = SVMSearchCV(SVC(), {"C": [-1, 1]}).fit(X, y)
    assert search.cv_results_["rank_test_score"].tolist() == [2, 1]
    with pytest.raises(ValueError, match="'C' parameter"):
        search.set_params(error_score="raise").fit(X, y)


@pytest.mark.parametrize("n_rows", [600, 7000])
def test_with_no_grid_it_follows_the_scale_and_goes_past_the_edge(n_rows):
    X = np.random.default_rng(0).uniform(0, 6, (n_rows, 2))
    y = np.floor(X).sum(axis=1) % 2  # a chessboard, which needs a far larger gamma than usual
    search = SVMSearchCV(SVC(), cv=3).fit(1000 * X + 1e6, y)
    assert search.best_params_["gamma"] > 4.5 / (2 * (1000 * X).var())
    assert search.best_score_ > (0.8 if n_rows < 1000 else 0.95)


def test_only_the_named_parameter_is_found():
    assert SVMSearchCV(SVC(C=3), {"gamma"}).fit(*blobs()[:2]).best_params_.keys() == {"gamma"}


@pytest.mark.parametrize("grid", [None, GRID])
def test_out_of_time_it_still_returns_a_model(grid):
    X, y, _ = blobs()
    with pytest.warns(ConvergenceWarning, match="max_time"):
        search = SVMSearchCV(SVC(), grid, max_time=0).fit(X, y)
    assert search.score(X, y) > 0.5


def test_a_scorer_gets_the_labels_with_their_index():
    def among_even_rows(model, X, y):
        return (model.predict(X) == y)[y.index % 2 == 0].mean()

    X, y, _ = blobs()
    assert_same_results(SVC(), {"C": [0.1, 10]}, X, pd.Series(y), scoring=among_even_rows)


def test_groups_can_be_routed_to_a_nested_search():
    X, y, _ = blobs()
    settings = {"cv": GroupKFold(2), "params": {"groups": np.arange(len(y)) % 8}}
    arguments = {"estimator": SVC(tol=1e-7), "param_grid": GRID, "cv": GroupKFold(2)}
    with config_context(enable_metadata_routing=True):
        ours = SVMSearchCV(**arguments).set_fit_request(groups=True)
        scores = cross_val_score(ours, X, y, **settings)
        expected = cross_val_score(GridSearchCV(**arguments), X, y, **settings)
    np.testing.assert_allclose(scores, expected)
