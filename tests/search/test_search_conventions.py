"""Splitters, scorers, groups and interruptions."""

import tracemalloc
import warnings

import numpy as np
import pytest
from helpers import blobs
from search_helpers import assert_same_results
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, LeaveOneOut
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from duelsvm import SVC, SVMSearchCV
from duelsvm.search.metrics import COUNTED
from duelsvm.training.splits import ForwardFolds
from duelsvm.training.trainer import Trainer

X, y, _ = blobs()
GRID = {"C": [0.1, 10]}
WEIGHTED = {"sample_weight": np.arange(len(y)) % 3}
MODELS = [(SVC(tol=1e-8), GRID), (make_pipeline(StandardScaler(), SVC(tol=1e-8)), {"svc__C": [1]})]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("fit", [{}, WEIGHTED])
def test_counted_scores_equal_scikit_learns_even_where_folds_lack_classes(fit):
    settings = {"scoring": list(COUNTED), "refit": "f1_macro", "cv": KFold(25)}
    assert_same_results(SVC(tol=1e-8), GRID, X[:, :2], y, fit=fit, **settings)


class ByColumnAndLabel(KFold):
    def split(self, X, y, groups=None):
        is_held_out = np.asarray((X["a"] > 0) & (y != "cat"))
        yield np.flatnonzero(~is_held_out), np.flatnonzero(is_held_out)
        yield np.arange(0, len(y), 2), np.arange(1, len(y), 2)


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize(("model", "grid"), MODELS)
def test_a_splitter_and_a_scorer_get_what_was_passed(library, model, grid):
    module = pytest.importorskip(library)
    frame = module.DataFrame(dict(zip("abcde", X.T, strict=True)))
    labels = module.Series(np.array(["cat", "dog", "eel", "fox"])[y])
    with warnings.catch_warnings(action="error"):
        cv = ByColumnAndLabel(2)
        assert_same_results(model, grid, frame, labels, cv=cv, scoring="matthews_corrcoef")


@pytest.mark.parametrize(("model", "grid"), MODELS)
def test_an_empty_test_fold_gets_the_error_score(model, grid):
    cv = [(np.arange(100), np.arange(100, 150)), (np.arange(150), np.arange(0))]
    with pytest.warns(UserWarning, match="Scoring failed"):
        search = SVMSearchCV(model, grid, cv=cv, error_score=-1).fit(X, y)
    assert set(search.cv_results_["split1_test_score"]) == {-1}


@pytest.mark.parametrize("n_each", [1, 2, 3])
def test_tiny_classes_are_tuned(n_each):
    rows, labels, _ = blobs(4 * n_each, spread=0.05)
    search = SVMSearchCV(SVC()).fit(rows, labels)
    assert search.best_params_.keys() == {"C", "gamma"}
    assert search.score(rows, labels) == 1


def test_with_nothing_to_hold_out_the_estimator_is_fitted_as_it_is():
    with pytest.warns(UserWarning, match="too few rows"):
        search = SVMSearchCV(SVC()).fit([[0], [1]], ["a", "b"])
    assert (search.predict([[0], [1]]).tolist(), search.n_rows_scored_) == (["a", "b"], 0)


def plain_scorer(model, rows, labels):
    return np.mean(model.predict(rows) == labels)


@pytest.mark.parametrize("scorer", [plain_scorer, make_scorer(lambda a, b: np.mean(a == b))])
def test_a_scorer_without_weights_goes_without(scorer):
    with pytest.warns(UserWarning, match="does not support sample_weight"):
        assert_same_results(SVC(tol=1e-8), GRID, X, y, fit=WEIGHTED, scoring=scorer)
    search = SVMSearchCV(SVC(), GRID, scoring={"own": scorer, "plain": "accuracy"}, refit="own")
    with pytest.warns(UserWarning, match="does not support sample_weight"):
        both = search.fit(X, y, **WEIGHTED).cv_results_
    weighted = GridSearchCV(SVC(), GRID).fit(X, y, **WEIGHTED).cv_results_["mean_test_score"]
    np.testing.assert_allclose(both["mean_test_plain"], weighted)
    assert 0 < np.abs(both["mean_test_own"] - weighted).max() < 0.1


def test_a_scorer_that_raises_gets_the_error_score():
    def picky(model, rows, labels):
        return {10: 0.5}[model.C]

    scoring = {"picky": picky, "plain": "accuracy"}
    with pytest.warns(UserWarning, match="Scoring failed"):
        assert_same_results(SVC(tol=1e-8), GRID, X, y, scoring=scoring, refit="plain")
    with pytest.raises(KeyError):
        SVMSearchCV(SVC(), GRID, scoring=picky, error_score="raise").fit(X, y)


def test_several_scorers_and_training_scores():
    settings = {"scoring": ["accuracy", "f1_macro"], "refit": "accuracy"}
    assert_same_results(SVC(tol=1e-8), GRID, X, y, return_train_score=True, **settings)
    search = SVMSearchCV(SVC(), GRID, **settings).fit(X, y)
    assert search.scorer_["accuracy"](search, X, y) == np.mean(search.predict(X) == y)


@pytest.mark.parametrize("kind", [SVMSearchCV, GridSearchCV])
@pytest.mark.parametrize(("index", "error"), [(-1, IndexError), (2, IndexError), (0.0, TypeError)])
def test_refit_must_give_a_row_of_the_results(kind, index, error):
    with pytest.raises(error, match="best_index_"):
        kind(SVC(), GRID, refit=lambda _: index).fit(X, y)


def test_leaving_one_out_takes_memory_linear_in_the_rows():
    peaks = []
    for n_rows in (100, 500):
        rows, labels, _ = blobs(n_rows, 2, spread=0.2)
        tracemalloc.start()
        SVMSearchCV(SVC(cache_size=5), {"C": [1]}, cv=LeaveOneOut(), n_jobs=1).fit(rows, labels)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 6 * peaks[0]
    assert_same_results(SVC(tol=1e-8), GRID, X[:70], y[:70], cv=LeaveOneOut())


@pytest.mark.parametrize("wrap", [lambda svm: svm, lambda svm: make_pipeline(None, svm)])
def test_groups_reach_every_split(wrap):
    rng, groups, seen = np.random.default_rng(0), np.arange(240) // 4, []
    copies, labels = rng.normal(size=(60, 5))[groups], rng.integers(0, 2, 60)[groups]
    copies, labels = (it[order] for order in [rng.permutation(240)] for it in (copies, labels))
    groups = np.unique(copies[:, 0], return_inverse=True)[1]
    search = SVMSearchCV(wrap(SVC()))
    assert search.fit(copies, labels, groups=groups).best_score_ < 0.75
    assert search.fit(copies, labels).best_score_ > 0.9

    class Watching(GroupKFold):
        def split(self, X, y, groups):
            seen.append(len(groups))
            return super().split(X, y, groups)

    search = SVMSearchCV(wrap(SVC(probability=True, cv=Watching(2))), {}, cv=2)
    search.set_params(scoring="neg_log_loss").fit(copies, labels, groups=groups)
    assert seen == [120, 120, 240]


def test_a_first_period_of_one_time_still_has_a_score():
    model, times = SVC(strategy="we", cv=ForwardFolds(2)), np.arange(len(y)) // 50
    search = SVMSearchCV(model, GRID, cv=ForwardFolds(2)).fit(X, y, groups=times)
    assert search.best_score_ > 0.5


def after_batches(monkeypatch, count, act):
    calls, train = [], Trainer.train_together

    def counting(trainer, jobs):
        calls.append(1)
        if len(calls) > count:
            act(trainer)
        return train(trainer, jobs)

    monkeypatch.setattr(Trainer, "train_together", counting)


def test_an_interruption_names_the_best_so_far(monkeypatch, capsys):
    def interrupt(trainer):
        raise KeyboardInterrupt

    first = GridSearchCV(SVC(gamma=0.1), GRID).fit(X, y)
    after_batches(monkeypatch, 1, interrupt)
    with pytest.raises(KeyboardInterrupt) as caught:
        SVMSearchCV(SVC(), GRID | {"gamma": [0.1, 1]}, verbose=1).fit(X, y)
    setting = f"C={first.best_params_['C']}, gamma=0.1"
    assert caught.value.__notes__ == [
        f"Best so far: {setting} ({first.best_score_:.4f} accuracy, cross-validated)"
    ]
    assert f"best {first.best_score_:.4f}" in capsys.readouterr().err


def test_a_score_from_the_sample_says_so(monkeypatch):
    rows, labels, _ = blobs(7000, spread=0.3)
    assert SVMSearchCV(SVC(), {"C": [1]}, cv=2).fit(rows, labels).n_rows_scored_ == 7000
    after_batches(monkeypatch, 2, lambda trainer: setattr(trainer.budget, "deadline", 0))
    with pytest.warns(ConvergenceWarning, match="max_time"):
        search = SVMSearchCV(SVC(), cv=2, max_time=1000, n_jobs=1).fit(rows, labels)
    assert 2800 < search.n_rows_scored_ < 3200
