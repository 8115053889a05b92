"""`SVC` as a replacement for scikit-learn's."""

import inspect
import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.svm
from helpers import PAIRWISE, blobs, pair_scores, rbf, sparse_blobs
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.model_selection import PredefinedSplit, StratifiedKFold

from duelsvm import NPSVC, SVC


def dense(matrix):
    return matrix.toarray() if sp.issparse(matrix) else matrix


def test_it_takes_every_parameter_with_the_same_defaults_but_two():
    ours, theirs = SVC().get_params(), sklearn.svm.SVC().get_params()
    theirs["probability"] = False  # which scikit-learn 1.9 spells "deprecated"
    assert {name for name in theirs if ours[name] != theirs[name]} == {"break_ties", "cache_size"}
    assert not hasattr(SVC(**theirs), "predict_proba")
    shared = inspect.signature(SVC).parameters.keys() - {"loss"}
    assert shared < inspect.signature(NPSVC).parameters.keys()


@pytest.mark.parametrize("n_classes", [2, 4])
@pytest.mark.parametrize("data", [blobs, sparse_blobs])
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
def test_scores_and_attributes_match(kernel, data, n_classes):
    X, y, fresh = data(n_classes=n_classes)
    if sp.issparse(X):
        for matrix in (X, fresh):
            matrix.indices, matrix.indptr = matrix.indices.astype("i4"), matrix.indptr.astype("i4")
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    settings = {"kernel": kernel, "gamma": 0.2, "coef0": 1, "tol": 1e-8, "class_weight": {0: 2}}
    ours, theirs = (kind(**settings).fit(X, y, weights) for kind in (SVC, sklearn.svm.SVC))
    np.testing.assert_allclose(
        ours.decision_function(fresh), theirs.decision_function(fresh), atol=1e-3
    )
    np.testing.assert_allclose(pair_scores(ours, fresh), pair_scores(theirs, fresh), atol=1e-3)
    names = ["support_", "n_support_", "support_vectors_", "dual_coef_", "intercept_", "classes_"]
    names += ["class_weight_", "shape_fit_", "fit_status_"] + ["coef_"] * (kernel == "linear")
    for name in names:
        own, expected = getattr(ours, name), getattr(theirs, name)
        assert sp.issparse(own) == sp.issparse(expected)
        np.testing.assert_allclose(dense(own), dense(expected), atol=2e-3, err_msg=name)
    assert ours.n_iter_.shape == theirs.n_iter_.shape
    assert hasattr(ours, "coef_") == (kernel == "linear")


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"gamma": "auto", "C": 0.1},
        {"kernel": "sigmoid", "gamma": 1e-4},
        {"class_weight": "balanced"},
    ],
)
def test_labels_match_on_digits(settings):
    X, y = load_digits(return_X_y=True)
    ours = SVC(**settings, break_ties=False).fit(X[::2], y[::2]).predict(X)
    assert np.mean(ours == sklearn.svm.SVC(**settings).fit(X[::2], y[::2]).predict(X)) >= 0.999


def test_precomputed_and_callable_kernels():
    X, y, fresh = blobs()
    expected = pair_scores(sklearn.svm.SVC(gamma=0.3, tol=1e-7).fit(X, y), fresh)
    table = SVC(kernel="precomputed", tol=1e-7).fit(rbf(X, X, 0.3), y)
    function = SVC(kernel=lambda A, B: rbf(A, B, 0.3), tol=1e-7).fit(X, y)
    np.testing.assert_allclose(pair_scores(table, rbf(fresh, X, 0.3)), expected, atol=1e-4)
    np.testing.assert_allclose(pair_scores(function, fresh), expected, atol=1e-4)
    assert function.shape_fit_ == sklearn.svm.SVC(kernel=function.kernel).fit(X, y).shape_fit_


def test_a_callable_kernel_may_take_strings():
    def shared_letters(A, B):
        return np.array([[len(set(a) & set(b)) for b in B] for a in A])

    model = SVC(kernel=shared_letters).fit(["abc", "abd", "xyz", "xyw"], [0, 0, 1, 1])
    assert model.predict(["ab", "zyx"]).tolist() == [0, 1]


@pytest.mark.parametrize(
    "names", [["b", "a", "c"], [2.0, -1.0, 0.0], np.array(["x", "y", "z"], object)]
)
def test_frames_any_labels_and_pickles(names):
    X, y, fresh = blobs(n_classes=3)
    frame, later = (pd.DataFrame(rows, columns=list("vwxyz")) for rows in (X, fresh))
    model = pickle.loads(pickle.dumps(SVC().fit(frame, pd.Series(np.asarray(names)[y]))))
    np.testing.assert_array_equal(
        model.predict(later), np.asarray(names)[SVC().fit(X, y).predict(fresh)]
    )
    assert model.explain(later.iloc[0]).prediction == model.predict(later)[0]
    with pytest.raises(ValueError, match="feature names"):
        model.predict(later[list("zyxwv")])


def test_the_three_pair_errors_match_separate_fits():
    X, y, _ = blobs(spread=1.5)
    splits = list(StratifiedKFold(4, shuffle=True, random_state=1).split(X, y))
    model = SVC(strategy="we", cv=splits, gamma=0.2, tol=1e-8).fit(X, y)
    expected = np.zeros((3, 4, 4))
    for pair in combinations(range(4), 2):
        own, peer = np.flatnonzero(np.isin(y, pair)), sklearn.svm.SVC(gamma=0.2, tol=1e-8)
        for train, test in ((np.intersect1d(a, own), np.intersect1d(b, own)) for a, b in splits):
            expected[0][pair] += (
                peer.fit(X[train], y[train]).predict(X[test]) != y[test]
            ).sum() / len(own)
        beta, vectors = peer.fit(X[own], y[own]).dual_coef_[0], peer.support_vectors_
        expected[1][pair] = len(beta) / len(own)
        expected[2][pair] = np.sqrt(beta @ rbf(vectors, vectors, 0.2) @ beta)
    expected[2] /= expected[2].max()
    for name, errors in zip(["cv", "support", "margin"], expected, strict=True):
        actual = model.with_strategy("se", pair_error=name).pair_errors_
        np.testing.assert_allclose(actual, errors + errors.T, atol=1e-5)


def test_svmlight_chooses_c_for_each_duel():
    X, y, fresh = blobs(n_classes=3)
    scores = pair_scores(SVC(C="svmlight", gamma=0.1, tol=1e-8).fit(X, y), fresh)
    for column, pair in enumerate(combinations(range(3), 2)):
        own = np.isin(y, pair)
        C = np.sqrt(2 - 2 * rbf(X[own], np.zeros((1, 5)), 0.1)).mean() ** -2
        peer = sklearn.svm.SVC(C=C, gamma=0.1, tol=1e-8).fit(X[own], y[own])
        np.testing.assert_allclose(scores[:, column], -peer.decision_function(fresh), atol=1e-4)


@pytest.mark.parametrize("strategy", PAIRWISE)
def test_with_strategy_equals_a_fit_with_it(strategy):
    X, y, fresh = blobs(300, 8, 3)
    order = [3, 1, 7, 0, 2, 6, 5, 4]
    source = SVC(strategy="we").fit(X, y)
    switched = source.with_strategy(strategy, class_order=order)
    fitted = SVC(strategy=strategy, class_order=order).fit(X, y)
    np.testing.assert_array_equal(switched.predict(fresh), fitted.predict(fresh))
    assert (source.strategy, switched.strategy) == ("we", strategy)
    if strategy in ("ddag", "adag"):
        assert switched.explain(fresh[0])[0][:2] == (3, 4)


@pytest.mark.parametrize(
    ("name", "params", "cause"),
    [("we", {}, "pair errors"), ("ovr", {}, "different duels"), ("ddag", {"C": 3}, "C can only")],
)
def test_with_strategy_says_why_it_needs_a_refit(name, params, cause):
    with pytest.raises(ValueError, match=f"refit.*{cause}"):
        SVC().fit(*blobs()[:2]).with_strategy(name, **params)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"C": 0}, "'C' parameter"),
        ({"strategy": "best"}, "'max_wins', 'ddag'"),
        ({"class_order": [0, 1]}, "each class once"),
        ({"kernel": "precomputed", "strategy": "bdt"}, "bdt.*precomputed"),
        ({"kernel": rbf, "membership": "density"}, "density.*callable"),
        ({"strategy": "ovr", "decision_function_shape": "ovo"}, "ovo.*ovr"),
        ({"strategy": "we", "cv": [([0], [999])]}, "splits in cv"),
    ],
)
def test_bad_settings_name_their_cause_and_leave_the_model_whole(settings, message):
    X, y, fresh = blobs()
    model = SVC().fit(X, y)
    before = model.predict(fresh)
    with pytest.raises(ValueError, match=message):
        model.set_params(**settings).fit(X[:, :3], y)
    np.testing.assert_array_equal(model.set_params(**SVC().get_params()).predict(fresh), before)


def test_a_predefined_split_counts_the_rows_of_no_weight_too():
    X, y, fresh = blobs()
    fold_of, kept = np.arange(len(y)) % 3, np.arange(len(y)) % 7 > 0
    model = SVC(strategy="we", probability=True, tol=1e-8)
    weighed = clone(model).set_params(cv=PredefinedSplit(fold_of)).fit(X, y, kept)
    removed = model.set_params(cv=PredefinedSplit(fold_of[kept])).fit(X[kept], y[kept])
    np.testing.assert_allclose(weighed.pair_errors_, removed.pair_errors_)
    np.testing.assert_allclose(
        weighed.predict_proba(fresh), removed.predict_proba(fresh), atol=1e-5
    )
