"""A search on many rows: the splits that it skips, its threads, and its word of progress."""

import re
import threading

import numpy as np
import pytest
from helpers import blobs
from search_helpers import assert_same_results
from sklearn.model_selection import KFold, StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import QuantileTransformer, StandardScaler

from duelsvm import SVC, SVMSearchCV
from duelsvm.search import climb
from duelsvm.training import progress
from duelsvm.training.trainer import Trainer


def split_scores(search):
    results = search.cv_results_
    return np.column_stack([results[f"split{k}_test_score"] for k in range(search.n_splits_)])


def chessboard(n_rows):
    X = np.random.default_rng(0).uniform(0, 4, (n_rows, 2))
    return X, np.floor(X).sum(axis=1) % 2


def test_many_rows_need_few_splits_and_those_have_their_true_scores():
    X, y, _ = blobs(8000, 3, 4)
    search = SVMSearchCV(SVC(), refit=False).fit(X, y)
    scores = split_scores(search)[search.best_index_]
    assert np.isnan(scores).tolist() == [True, True, True, False, False]
    splits = list(StratifiedKFold().split(X, y))[3:]
    expected = cross_val_score(SVC(**search.best_params_), X, y, cv=splits)
    np.testing.assert_allclose(scores[3:], expected, atol=2e-3)
    assert search.best_score_ == pytest.approx(scores[3:].mean())


@pytest.mark.parametrize("scarce", ["groups", "class", "nothing, but there is a grid"])
def test_every_split_is_run_where_few_would_say_little(scarce):
    X, y, _ = blobs(8000, 2, 3, 0.5)
    y = (np.arange(len(y)) % 50 == 0) if scarce == "class" else y
    search = SVMSearchCV(
        SVC(C=0.1),
        {"gamma": [0.1]} if "grid" in scarce else {"gamma"},
        scoring="balanced_accuracy" if scarce == "class" else None,
        refit=False,
    ).fit(X, y, groups=np.arange(len(y)) % 20 if scarce == "groups" else None)
    assert np.isfinite(split_scores(search)).all()


def test_the_last_splits_of_a_sorted_table_are_not_enough():
    X, y, _ = blobs(8000, 2, 3, 0.5)
    search = SVMSearchCV(SVC(C=0.1), {"gamma"}, cv=KFold(), refit=False)
    scores = split_scores(search.fit(X[y.argsort()], np.sort(y)))
    assert np.isfinite(scores[search.best_index_]).all()


def test_settings_that_are_clearly_behind_are_dropped_and_rank_last():
    search = SVMSearchCV(SVC(), refit=False).fit(*chessboard(2800))
    scores, ranks = split_scores(search), search.cv_results_["rank_test_score"]
    is_dropped = np.isnan(scores[:, 0])
    assert 0 < is_dropped.sum() < len(scores)
    assert ranks[is_dropped].min() > ranks[~is_dropped].max()
    assert scores[is_dropped, 3:].mean(axis=1).max() < scores[:, 3:].mean(axis=1).max()
    np.testing.assert_allclose(search.cv_results_["mean_test_score"], np.nanmean(scores, axis=1))


def test_a_costly_setting_is_not_followed_by_a_larger_c(monkeypatch):
    def largest_c():
        search = SVMSearchCV(SVC(gamma=0.3), {"C"}, refit=False).fit(*chessboard(500))
        return search.cv_results_["param_C"].max()

    free = largest_c()
    monkeypatch.setattr(climb, "MOST_STEPS", 10)
    assert largest_c() == 2 ** max(climb.COARSE_C) < free


@pytest.mark.parametrize("n_features", [3, 60])
@pytest.mark.parametrize("is_pipeline", [False, True])
def test_two_classes_side_by_side_give_the_scores_of_one_thread(is_pipeline, n_features):
    X, y, _ = blobs(600, 2, n_features, n_features**0.5)
    model, grid = SVC(tol=1e-7), {"C": [0.3, 10], "gamma": np.array([0.1, 1, 2]) / n_features**2}
    if is_pipeline:  # Each fold has as many rows, but other distances.
        model = make_pipeline(StandardScaler(), model)
        grid = {f"svc__{name}": values for name, values in grid.items()}
        grid["standardscaler"] = [StandardScaler(), QuantileTransformer(n_quantiles=9)]
    assert_same_results(model, grid, X, y, n_jobs=1)
    alone, together = (
        SVMSearchCV(model, grid, scoring="roc_auc", n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 3)
    )
    assert np.array_equal(split_scores(alone), split_scores(together))


def test_two_gammas_are_solved_at_once_while_a_scorer_stays_on_the_callers_thread(monkeypatch):
    meeting, scored_on, train = threading.Barrier(2, timeout=30), set(), Trainer.train_together

    def scorer(model, X, y):
        scored_on.add(threading.get_ident())
        return model.score(X, y)

    monkeypatch.setattr(Trainer, "train_together", lambda *it: (meeting.wait(), train(*it))[1])
    SVMSearchCV(SVC(), {"gamma": [0.1, 1]}, scoring=scorer, n_jobs=2).fit(*blobs(600, 2)[:2])
    assert scored_on == {threading.get_ident()}


def test_a_long_run_writes_lines_of_progress_to_a_log(duelsvm, monkeypatch):
    monkeypatch.setattr(progress, "LINE_SECONDS", 0.01)
    log = duelsvm("train sklearn:digits --no-auto").err
    assert re.search(r"^After \d+ s\. Tuning: \d+ settings .*best 0\.9\d+\]$", log, re.M)
    assert "\r" not in log
