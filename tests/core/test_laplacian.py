"""The Laplacian kernel, against scikit-learn's, in every layout and with every feature."""

from functools import partial

import dask.array as da
import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from exports import run_c, run_onnx
from helpers import STRATEGIES, blobs, pair_scores, sparse_blobs
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.model_selection import GridSearchCV

from duelsvm import NPSVC, SVC, CellClassifier, OpenSetClassifier, SVMSearchCV, compress, load, save
from duelsvm.export import to_c, to_libsvm, to_onnx
from duelsvm.native import library
from duelsvm.training import task


def signed_sparse():
    X, y, fresh = sparse_blobs()
    for rows in (X, fresh):
        rows.data *= np.random.default_rng(0).choice([-1, 1, 1], rows.nnz)
    return X, y, fresh


def offset():
    X, y, fresh = blobs(300)
    return X + 1e7, y, fresh + 1e7


DATA = {
    "narrow": blobs(701, 3, 5),
    "wide": blobs(333, 5, 70, 4),
    "sparse": signed_sparse(),
    "offset": offset(),
}
X, Y, FRESH = blobs()


def dense(rows):
    return rows.toarray() if sp.issparse(rows) else rows


@pytest.mark.parametrize("isa", library.runnable(library.CHECKOUT / "src/duelsvm/native/lib"))
@pytest.mark.parametrize("tol", [1e-3, 1e-6], ids=["float32", "float64"])
@pytest.mark.parametrize("name", DATA)
def test_scores_are_scikit_learns(name, tol, isa, request):
    request.addfinalizer(library.load)
    library.load(isa=isa)
    X, y, fresh = DATA[name]
    ours = SVC(kernel="laplacian", C=3, tol=tol).fit(X, y)
    kernel = partial(laplacian_kernel, gamma=ours.gamma_)
    theirs = sklearn.svm.SVC(kernel=kernel, C=3, tol=1e-6, break_ties=True).fit(dense(X), y)
    assert (ours.predict(fresh) == theirs.predict(dense(fresh))).mean() > 0.99
    theirs.set_params(break_ties=False)
    np.testing.assert_allclose(
        pair_scores(ours, fresh), pair_scores(theirs, dense(fresh)), atol=max(5 * tol, 2e-5)
    )


@pytest.mark.parametrize("name", DATA)
def test_scale_is_the_inverse_mean_distance_from_the_centre(name):
    X, y, _ = DATA[name]
    repeats = np.arange(len(y)) % 3
    repeated = np.repeat(dense(X), repeats, axis=0)
    expected = 1 / np.abs(repeated - repeated.mean(axis=0)).sum(axis=1).mean()
    assert SVC(kernel="laplacian").fit(X, y, repeats).gamma_ == pytest.approx(expected)
    blocks = da.from_array(dense(X), (50, -1))
    spread = CellClassifier(SVC(kernel="laplacian"), 100).fit(blocks, y, repeats)
    assert spread.gamma_ == pytest.approx(expected)


@pytest.mark.parametrize("name", ["wide", "sparse"])
def test_a_search_shares_distances_with_no_other_relation(name, monkeypatch):
    X, y, _ = DATA[name]
    shared, tabulate = [], task.shared_distances
    monkeypatch.setattr(task, "shared_distances", lambda *a: shared.append(1) or tabulate(*a))
    grid = {"kernel": ["laplacian", "rbf"], "gamma": [0.003, 0.01, 0.03]}
    grids = [grid | {"kernel": [kernel]} for kernel in grid["kernel"]]
    ours, theirs = (kind(SVC(), grids, cv=3).fit(X, y) for kind in (SVMSearchCV, GridSearchCV))
    np.testing.assert_allclose(
        *(it.cv_results_["mean_test_score"] for it in (ours, theirs)), atol=0.011
    )
    shared.clear()
    SVMSearchCV(SVC(), grids, cv=3, refit=False).fit(X, y)
    assert 2 <= len(shared) < len(ours.cv_results_["params"]) - 2


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("kind", [SVC, NPSVC])
def test_every_learner_and_strategy(kind, strategy):
    model = kind(kernel="laplacian", gamma=0.2, strategy=strategy, tol=1e-7).fit(X, Y)
    if strategy in ("bdt", "apbdt"):  # A tree takes no callable.
        assert (model.predict(FRESH) == Y).mean() > 0.6
        return
    peer = kind(kernel=partial(laplacian_kernel, gamma=0.2), strategy=strategy, tol=1e-7).fit(X, Y)
    np.testing.assert_allclose(
        model.decision_function(FRESH), peer.decision_function(FRESH), atol=1e-4
    )


def test_an_update_equals_a_fresh_fit():
    svm = SVC(kernel="laplacian", gamma=0.2, tol=1e-7)
    old = X[Y < 3], Y[Y < 3]
    grown = svm.fit(*old).with_classes(X[Y == 3], Y[Y == 3], old)
    np.testing.assert_allclose(
        pair_scores(grown, FRESH), pair_scores(svm.fit(X, Y), FRESH), atol=1e-5
    )


@pytest.mark.parametrize(
    "wrap", [lambda it: it, OpenSetClassifier, partial(CellClassifier, cell_size=60)]
)
def test_it_is_saved_and_loaded(wrap, tmp_path):
    model = wrap(SVC(kernel="laplacian")).fit(X, Y)
    save(model, tmp_path / "model.npz")
    assert (
        load(tmp_path / "model.npz").decision_function(FRESH) == model.decision_function(FRESH)
    ).all()


@pytest.mark.parametrize("probability", [False, True])
@pytest.mark.parametrize("n_vectors", [20, 1000])
def test_exports_of_whole_and_compressed_models(probability, n_vectors, tmp_path):
    full = SVC(kernel="laplacian", probability=probability).fit(X, Y)
    model, rows = compress(full, X, Y, n_vectors), FRESH.astype(np.float32)
    assert (model.predict(FRESH) == full.predict(FRESH)).mean() > 0.8
    for labels, shares in (run_onnx(to_onnx(model), rows), run_c(to_c(model), rows, tmp_path)):
        assert (labels == model.predict(rows)).all()
        if probability:
            np.testing.assert_allclose(shares, model.predict_proba(rows), atol=1e-5)
    assert len(run_onnx(to_onnx(model), rows[:0])[0]) == 0


def test_libsvm_refuses_it_by_name(duelsvm):
    with pytest.raises(ValueError, match="laplacian kernel cannot be exported to LIBSVM"):
        to_libsvm(SVC(kernel="laplacian").fit(X, Y))
    assert "laplacian kernel, C=" in duelsvm("train sklearn:iris --kernel laplacian").out
    duelsvm("export model.npz --number-labels", fails_with="laplacian")
