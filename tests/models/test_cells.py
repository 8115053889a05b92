"""Cells, against the exact model and against plain recomputation."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.svm
from helpers import STRATEGIES, blobs, sparse_blobs
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from duelsvm import NPSVC, SVC, CellClassifier, SVMSearchCV, load, save
from duelsvm.search import runners
from duelsvm.training.partition import CellRows, partition


def cut(X, cell_size):
    return partition(X, CellRows.of(np.arange(X.shape[0])), cell_size, 2)


@pytest.mark.parametrize("kind", [SVC, NPSVC])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_rows_that_fit_one_cell_give_the_exact_model(kind, n_classes):
    X, y, fresh = blobs(200, n_classes)
    y, weights = np.array(list("dcba"))[y], np.random.default_rng(0).uniform(0.5, 2, 200)
    exact = kind(probability=True, class_weight="balanced")
    cells = CellClassifier(exact, cell_size=200).fit(X, y, weights)
    exact.fit(X, y, weights)
    for method in ("predict", "decision_function", "predict_proba"):
        assert (getattr(cells, method)(fresh) == getattr(exact, method)(fresh)).all()


def test_each_cell_is_scikit_learns_model_with_the_whole_datas_gamma_and_weights():
    X, y, fresh = blobs(1500, 3, 2)
    y = np.where(np.arange(1500) % 4, y, 0)
    model = CellClassifier(SVC(class_weight="balanced", tol=1e-6, break_ties=False), 400).fit(X, y)
    tree, cells = cut(X, 400)
    assert model.gamma_ == pytest.approx(1 / (2 * X.var()))
    weights, found = (len(y) / 3 / np.bincount(y))[y], model.predict(fresh)
    for cell, rows in zip(cells, tree.route(fresh), strict=True):
        peer = sklearn.svm.SVC(gamma=model.gamma_, tol=1e-6)
        peer.fit(X[cell.rows], y[cell.rows], weights[cell.rows])
        assert (peer.predict(fresh[rows]) == found[rows]).all()


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_class_has_a_column_where_cells_lack_some(strategy, tmp_path):
    X, y, fresh = blobs(1200, 6, 2, 0.15)
    svm = SVC(C=10, strategy=strategy, probability=True, class_order=[5, 4, 3, 2, 1, 0])
    model = CellClassifier(svm, 100).fit(X, y)
    assert {1, 2} <= {len(cell.classes) for cell in model._fitted.cells}
    labels, shares = model.predict(fresh), model.predict_proba(fresh)
    assert (labels == y).mean() > svm.fit(X, y).score(fresh, y) - 0.03
    assert (model.decision_function(fresh).argmax(axis=1) == labels).all()
    assert (shares.argmax(axis=1) == labels).all()
    np.testing.assert_allclose(shares.sum(axis=1), 1)
    assert [model.explain(row).prediction for row in fresh[:20]] == labels[:20].tolist()
    save(model, tmp_path / "cells.npz")
    for again in (load(tmp_path / "cells.npz"), pickle.loads(pickle.dumps(model))):
        assert (again.predict_proba(fresh) == shares).all()


def test_two_classes_have_one_signed_score_in_cells_of_one_class():
    X, y, fresh = blobs(600, 2, 2, 0.1)
    model = CellClassifier(SVC(), 80).fit(X, y)
    assert ((model.decision_function(fresh) > 0) == model.predict(fresh)).all()
    assert {-1, 1} <= set(model.decision_function(fresh))


def awkward_rows():
    rng = np.random.default_rng(0)
    plain = rng.normal(size=(3000, 3))
    yield "all alike", np.ones((3000, 3))
    yield "mostly alike", plain * (np.arange(3000) % 50 == 0)[:, None]
    yield "few points", plain[:7][np.arange(3000) % 7]
    yield "heavy tails", np.exp(8 * plain)
    yield "far from the origin", plain + 1e9
    yield "equidistant", sp.eye_array(3000, format="csr")
    yield "empty", sp.csr_array((3000, 5))


@pytest.mark.parametrize("X", [pytest.param(X, id=name) for name, X in awkward_rows()])
def test_no_cell_is_oversized(X):
    model = CellClassifier(SVC(gamma=1), 200).fit(X, np.arange(3000) % 3)
    assert model.cell_sizes_.max() <= 200
    assert len(model.cell_sizes_) < 150
    tree, cells = cut(X, 200)
    for cell, routed in zip(cells, tree.route(X), strict=True):
        assert (cell.own == routed).all()


def test_copies_of_a_row_keep_their_weight():
    X, y = np.repeat([[0.0], [1.0]], 500, axis=0), np.repeat([0, 1, 1, 0], [300, 200, 300, 200])
    model = CellClassifier(SVC(), 50)
    assert model.fit(X, y).predict([[0], [1]]).tolist() == [0, 1]
    weights = np.repeat([1, 2, 1, 2], [300, 200, 300, 200])
    assert model.fit(X, y, weights).predict([[0], [1]]).tolist() == [1, 0]


def test_sparse_rows_score_as_the_exact_model_nearly_does(tmp_path):
    X, y, fresh = sparse_blobs(1500)
    model = CellClassifier(SVC(), 600).fit(X, y)
    assert model.score(fresh, y) > SVC().fit(X, y).score(fresh, y) - 0.04
    save(model, tmp_path / "cells.npz")
    assert (load(tmp_path / "cells.npz").predict(fresh.toarray()) == model.predict(fresh)).all()


def test_threads_and_rows_of_no_weight_change_nothing():
    X, y, fresh = blobs(900)
    one = CellClassifier(SVC(gamma=0.2, n_jobs=1), 200).fit(X, y)
    other = CellClassifier(SVC(gamma=0.2, n_jobs=3), 200)
    other.fit(np.vstack([X, fresh]), np.r_[y, y[::-1]], np.repeat([1, 0], 900))
    assert (one.decision_function(fresh) == other.decision_function(fresh)).all()


def test_a_cell_of_one_group_is_still_calibrated():
    X, y, fresh = blobs(600, 3, 2, 0.3)
    model = CellClassifier(SVC(probability=True, cv=GroupKFold(2)), 100)
    shares = model.fit(X, y, groups=X[:, 0] > 0).predict_proba(fresh)
    assert shares[np.arange(600), y].mean() > 0.55


def test_cells_that_stop_short_give_one_warning():
    with pytest.warns(ConvergenceWarning, match=r"in \d+ of \d+ cells") as caught:
        CellClassifier(SVC(max_iter=2), 100).fit(*blobs(600)[:2])
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (CellClassifier(SVC(), 1), "cell_size"),
        (CellClassifier(SVC(kernel="precomputed")), "precomputed"),
        (CellClassifier(SVC(decision_function_shape="ovo")), "ovo"),
        (CellClassifier(SVC(cv=[([0], [1])])), "count or a splitter"),
        (CellClassifier(CellClassifier(SVC())), "cannot be used inside"),
        (CellClassifier(sklearn.svm.SVC()), "duelsvm's SVC"),
    ],
)
def test_what_cells_cannot_do_is_refused(model, message):
    with pytest.raises((ValueError, TypeError), match=message):
        model.fit(*blobs()[:2])


@pytest.mark.parametrize("scoring", ["accuracy", "neg_log_loss"])
def test_a_search_of_one_cell_scores_as_grid_search_does(scoring):
    X, y, _ = blobs(200)
    model = CellClassifier(SVC(tol=1e-8, probability=True))
    X, grid = pd.DataFrame(X).add_prefix("x"), {"estimator__C": [0.1, 3]}
    ours, peer = (it(model, grid, scoring=scoring).fit(X, y) for it in (SVMSearchCV, GridSearchCV))
    scores = (search.cv_results_["mean_test_score"] for search in (ours, peer))
    np.testing.assert_allclose(*scores, atol=1e-5)


def test_a_search_fits_no_more_cells_on_more_rows(monkeypatch):
    monkeypatch.setattr(runners, "ROWS_A_SPLIT", 400)
    sizes, fit_cell = [], runners.fit_cell
    monkeypatch.setattr(runners, "fit_cell", lambda *a: sizes.append(len(a[2])) or fit_cell(*a))
    for n_rows in (3000, 12_000):
        sizes.clear()
        X = np.random.default_rng(0).random((n_rows, 2)) * n_rows**0.5 / 10
        y, grid = np.sin(8 * X[:, 0]) > 0, {"estimator__gamma": [1e-3, 30]}
        search = SVMSearchCV(CellClassifier(SVC(), 200), grid, refit=False).fit(X, y)
        assert search.best_params_ == {"estimator__gamma": 30}
        assert sum(sizes) < 2 * 5 * 600
        assert search.n_rows_scored_ < 600


def test_a_pipeline_of_cells_is_tuned_with_no_grid():
    X, y, fresh = blobs(900, 3, 4)
    search = SVMSearchCV(make_pipeline(StandardScaler(), CellClassifier(SVC(), 300)), cv=2)
    assert search.fit(X, y).score(fresh, y) > SVC().fit(X, y).score(fresh, y) - 0.04
    assert sorted(search.best_params_) == [
        f"cellclassifier__estimator__{it}" for it in ("C", "gamma")
    ]


@pytest.mark.parametrize("scoring", ["neg_log_loss", "roc_auc_ovr"])
def test_a_search_on_a_sample_of_cells_scores_every_class(scoring, monkeypatch):
    monkeypatch.setattr(runners, "ROWS_A_SPLIT", 300)
    X, y, _ = blobs(3000, 8, 3, 0.1)
    model = CellClassifier(SVC(probability=True), 300)
    search = SVMSearchCV(model, {"estimator__C": [1]}, scoring=scoring, cv=3, error_score="raise")
    peer = GridSearchCV(model, search.param_grid, scoring=scoring, cv=3)
    assert search.fit(X, y).best_score_ == pytest.approx(peer.fit(X, y).best_score_, abs=0.05)
    assert search.n_rows_scored_ < len(y)


def test_a_splitter_that_cannot_split_the_whole_data_is_refused():
    X, y, _ = blobs()
    with pytest.raises(ValueError, match="groups"):
        CellClassifier(SVC(probability=True, cv=GroupKFold())).fit(X, y)


def test_a_cell_size_set_after_the_fit_does_not_spoil_the_file(tmp_path):
    X, y, fresh = blobs()
    model = CellClassifier(SVC(), 100).fit(X, y).set_params(cell_size=10)
    save(model, tmp_path / "a.npz")
    assert (load(tmp_path / "a.npz").predict(fresh) == model.predict(fresh)).all()
