"""Faults that users of other SVM libraries meet."""

import _thread
import gc
import multiprocessing
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers import STRATEGIES, blobs, rbf, sparse_blobs
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import load_iris
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import BaggingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from duelsvm import NPSVC, SVC, MulticlassClassifier, SVMSearchCV


def logistic(**settings):
    return MulticlassClassifier(LogisticRegression(), n_jobs=1, **settings)


def search(**settings):
    return SVMSearchCV(SVC(**settings), {"C": [1, 10]}, cv=3)


kernel_machines = pytest.mark.parametrize("kind", [SVC, NPSVC])
classifiers = pytest.mark.parametrize("kind", [SVC, NPSVC, logistic])
everything = pytest.mark.parametrize("kind", [SVC, NPSVC, logistic, search])
IRIS = load_iris(return_X_y=True)


@kernel_machines
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("gamma", ["scale", 1.0])
def test_two_nearly_equal_rows_come_back(kind, gamma):
    model = kind(kernel="poly", degree=2, gamma=gamma).fit([[1, 99999], [2, 99999]], [0, 1])
    assert model.n_iter_.max() < 1000


@kernel_machines
def test_an_outsized_column_is_named(kind):
    X, y, _ = blobs(600, 6, 5, 2.0)
    frame = pd.DataFrame(X * [1, 1, 1e7, 1, 1], columns=["a", "b", "income", "d", "e"])
    with pytest.warns(ConvergenceWarning, match="'income'.*scale"):
        model = kind(kernel="linear").fit(frame, y)
    assert model.n_iter_.sum() <= 60_000_000


@pytest.mark.parametrize("kind", [SVC, NPSVC, search])
def test_ctrl_c_ends_a_long_fit_and_its_threads(kind):
    X, y, _ = blobs(200_000, 3, 8, 10.0)
    kind().fit(X[:600], y[:600])  # starts the parked threads
    before, timer = threading.active_count(), threading.Timer(0.5, _thread.interrupt_main)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        kind().fit(X, y)
    timer.join()
    assert threading.active_count() == before


@kernel_machines
@pytest.mark.parametrize("strategy", ["max_wins", "we", "apbdt"])
@pytest.mark.parametrize("limit", [{"max_iter": 3}, {"max_time": 0}])
def test_a_fit_cut_short_warns_and_still_predicts(kind, strategy, limit):
    X, y, fresh = blobs()
    with pytest.warns(ConvergenceWarning, match=next(iter(limit))):
        model = kind(strategy=strategy, **limit).fit(X, y)
    assert model.fit_status_ == 1
    assert model.n_iter_.max() <= 3
    assert np.isfinite(model.decision_function(fresh)).all()


def test_verbose_shows_progress(capsys):
    SVC(verbose=True).fit(*IRIS)
    assert "3/3" in capsys.readouterr().err


@everything
def test_a_regression_target_is_refused_at_once(kind):
    with pytest.raises(ValueError, match=r"47,000 classes.*regression target"):
        kind().fit(np.zeros((47_000, 2)), np.arange(47_000))


@classifiers
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_class_of_no_weight_is_never_predicted_and_keeps_its_column(kind, strategy):
    X, y, fresh = blobs(n_classes=5, spread=2.0)
    model = kind(strategy=strategy, probability=True).fit(X, y, y != 1)
    without = kind(strategy=strategy).fit(X[y != 1], y[y != 1])
    np.testing.assert_array_equal(model.predict(fresh), without.predict(fresh))
    np.testing.assert_array_equal(
        model.decision_function(fresh).argmax(axis=1), model.predict(fresh)
    )
    assert not model.predict_proba(fresh)[:, 1].any()


@kernel_machines
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "precomputed"])
def test_weights_are_repetitions(kind, kernel):
    X, y, fresh = blobs(60, 3)
    weights = np.arange(60) % 4
    repeats = np.arange(60).repeat(weights)

    def fit(rows, weights=None):
        pose = (lambda A: rbf(A, X[rows], 0.2)) if kernel == "precomputed" else (lambda A: A)
        model = kind(kernel=kernel, tol=1e-10, strategy="se", pair_error="support")
        return model.fit(pose(X[rows]), y[rows], weights), model.decision_function(pose(fresh))

    (weighted, scores), (repeated, expected) = fit(np.arange(60), weights), fit(repeats)
    np.testing.assert_allclose(scores, expected, atol=1e-6)
    np.testing.assert_allclose(weighted.pair_errors_, repeated.pair_errors_)
    assert set(weighted.support_) == set(repeats[repeated.support_])


@everything
@pytest.mark.parametrize("bad", [-1.0, np.nan, np.inf])
def test_an_impossible_weight_is_refused(kind, bad):
    with pytest.raises(ValueError, match="sample_weight"):
        kind().fit(*IRIS, sample_weight=np.r_[bad, np.ones(149)])


def test_tied_votes_do_not_depend_on_class_names():
    X, y, _ = blobs(200, 10, 2, 3.0)
    fresh, names = np.random.default_rng(0).uniform(-6, 6, (1000, 2)), np.array(list("qwertyuiop"))
    model, renamed = (SVC(tol=1e-9).fit(X, labels) for labels in (y, names[y]))
    winners = model.predict(fresh)
    np.testing.assert_array_equal(renamed.predict(fresh), names[winners])
    assert (model.set_params(break_ties=False).predict(fresh) != winners).any()


@classifiers
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("strategy", ["max_wins", "we", "ovr", "apbdt"])
def test_classes_smaller_than_the_folds_fit_quietly(kind, strategy):
    X, y = np.array([[0.0], [0.2], [5], [9], [9.1], [9.2]]), [0, 0, 1, 2, 2, 2]
    probabilities = kind(strategy=strategy, probability=True).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert probabilities.argmax(axis=1)[[0, -1]].tolist() == [0, 2]


@classifiers
@pytest.mark.parametrize("strategy", ["max_wins", "ovr", "apbdt"])
@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("separation", [0, 100])
def test_constant_or_separated_scores_give_finite_probabilities(
    kind, strategy, n_classes, separation
):
    y = np.arange(30) % n_classes
    X = separation * np.eye(n_classes)[y]
    probabilities = kind(strategy=strategy, probability=True).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)


@kernel_machines
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("as_input", [np.asarray, sp.csr_array])
def test_an_offset_changes_nothing(kind, kernel, as_input):
    X, y = IRIS
    shifted = as_input((X + 10_000).astype(np.float32))
    np.testing.assert_array_equal(
        kind(kernel=kernel).fit(shifted, y).predict(shifted),
        kind(kernel=kernel).fit(X, y).predict(X),
    )


@kernel_machines
def test_untidy_sparse_input_equals_dense(kind):
    X, y, fresh = sparse_blobs()
    backwards = np.concatenate(
        [np.arange(a, b)[::-1] for a, b in zip(X.indptr, X.indptr[1:], strict=False)]
    )
    untidy = sp.csr_array((X.data[backwards], X.indices[backwards], X.indptr), X.shape)
    untidy.indices, untidy.indptr = untidy.indices.astype(np.int64), untidy.indptr.astype(np.int64)
    from_dense, from_sparse = (kind(tol=1e-9).fit(rows, y) for rows in (X.toarray(), untidy))
    expected = from_dense.decision_function(fresh.toarray())
    for model, rows in [
        (from_dense, fresh),
        (from_sparse, fresh.tocoo()),
        (from_sparse, fresh.toarray()),
    ]:
        np.testing.assert_allclose(model.decision_function(rows), expected, atol=1e-6)
    np.testing.assert_array_equal(untidy.indices, X.indices[backwards])
    untidy.indices[0] = 10**6
    with pytest.raises(ValueError, match="corrupt"):
        from_sparse.predict(untidy)


def test_one_row_of_many_classes_plays_few_duels():
    X, y, fresh = blobs(600, 100, 30, 0.5)
    assert len(SVC(C=10).fit(X, y).explain(fresh[0])) < 3 * 99


def test_no_table_of_rows_by_pairs_is_ever_held():
    X, y, fresh = blobs(300, 60, 3)
    model, many = SVC(n_jobs=1).fit(X, y), np.tile(fresh, (100, 1))
    model.decision_function(fresh)
    tracemalloc.start()
    model.decision_function(many)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(many) * 1770 * 8 / 5


def test_refits_keep_nothing_alive():
    model = SVC(strategy="we")

    def objects_after(n_fits):
        for _ in range(n_fits):
            model.fit(*IRIS).predict(IRIS[0])
        gc.collect()
        return len(gc.get_objects())

    before = objects_after(5)
    assert objects_after(100) - before < 100


def refit_and_predict(model):
    return model.fit(*IRIS).predict(IRIS[0])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="cannot fork")
def test_threads_and_forks_give_the_same_answers():
    X, y, fresh = blobs(600, 8, 3)
    model = SVC(strategy="radag").fit(X, y)
    with ThreadPoolExecutor(8) as threads:
        answers = list(threads.map(model.predict, [fresh] * 16))
    np.testing.assert_array_equal(answers, [model.predict(fresh)] * 16)
    expected = refit_and_predict(SVC())
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(
            pool.apply_async(refit_and_predict, [SVC()]).get(120), expected
        )


@everything
@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: make_pipeline(StandardScaler(), model),
        lambda model: GridSearchCV(model, {"n_jobs": [1, 2]}, cv=2),
        lambda model: BaggingClassifier(model, 3, random_state=0),
        lambda model: CalibratedClassifierCV(model, cv=2),
    ],
)
def test_it_works_inside_scikit_learns_tools(kind, wrap):
    assert wrap(kind()).fit(*IRIS).score(*IRIS) > 0.9


def test_a_foreign_learner_that_cannot_be_combined_fails_before_training():
    for settings, message in [
        ({"membership": "density"}, "density.*LinearDiscriminantAnalysis"),
        ({"pair_error": "margin"}, "margin.*LinearDiscriminantAnalysis"),
    ]:
        with pytest.raises(ValueError, match=message):
            MulticlassClassifier(LinearDiscriminantAnalysis(), **settings).fit(*IRIS)
