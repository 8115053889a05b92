"""A build that checks every index: whole fits, and the solver's parts, each alone."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import STRATEGIES, blobs, rbf, sparse_blobs
from native import probes
from released.freeze import answers, data
from sklearn.naive_bayes import GaussianNB

from duelsvm import (
    NPSVC,
    SVC,
    CellClassifier,
    MulticlassClassifier,
    OpenSetClassifier,
    SVMSearchCV,
    compress,
    load,
    save,
)
from duelsvm.core.kernels import KERNEL_NAMES
from duelsvm.core.kernels.functions import RBF, Kernel
from duelsvm.core.kernels.layout import as_points
from duelsvm.core.machine import guessing
from duelsvm.core.solver.cache import Capacity
from duelsvm.training import task
from duelsvm.training.duel_loop import Workspace, memory_needed

pytestmark = pytest.mark.usefixtures("checked_build")
GAMMA = 0.3
float_types = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def workspace(X, dtype, n_values=2**24):
    capacity, memory = Capacity(len(X), len(X), n_values, 0), np.empty((0, 0), np.uint8)
    kernel, diagonal = Kernel(RBF.number, GAMMA), np.ones(len(X), dtype)
    method = task.choose_method(kernel, X)
    space = Workspace(kernel, as_points(X, dtype), diagonal, capacity, method, memory)
    return space._replace(memory=np.full((1, memory_needed(space)), 0xFF, np.uint8))


def test_the_build_notices_an_overrun():
    assert probes.read_vector(np.arange(6.0), 2) == 14
    with pytest.raises(IndexError, match="outside an array"):
        probes.read_vector(np.arange(6.0), 3)


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("kind", [SVC, NPSVC])
def test_no_index_leaves_its_array(kind, strategy):
    for X, y, fresh in (blobs(70), blobs(333, 5, 70, 4), sparse_blobs(), blobs(9, 3, 1)):
        model = kind(strategy=strategy, probability=True, cv=2, n_jobs=3).fit(X, y)
        labels = model.predict(fresh)
        assert (labels == model.predict_proba(fresh).argmax(axis=1)).all()
        assert model.predict(fresh[:1]) == labels[0]


@pytest.mark.parametrize(
    "settings", [{}, {"cache_size": 0.01}, {"tol": 1e-7}, {"shrinking": False}]
)
def test_nor_in_large_duels_or_a_search(settings):
    for X, y, _ in (
        blobs(6000, 2, 6, 2.0),
        blobs(2500, 2, 60, 4.0),
        sparse_blobs(2400, 2),
        blobs(1200, 40, 64),
    ):
        assert SVC(C=10, n_jobs=3, **settings).fit(X, y).fit_status_ == 0
    X, y, _ = blobs(300, 3, 40)
    assert (
        SVMSearchCV(SVC(**settings), {"C": [1, 1000], "gamma": [1e-3, 0.02]}).fit(X, y).best_score_
        > 0.9
    )


@pytest.mark.parametrize("kernel", KERNEL_NAMES)
@pytest.mark.parametrize("tol", [1e-3, 1e-6], ids=["float32", "float64"])
def test_nor_under_any_kernel_in_any_feature(kernel, tol, tmp_path, monkeypatch):
    monkeypatch.setattr("duelsvm.models.update.TRUSTED_SHARE", 0)  # however few the stand-ins
    for X, y, fresh in (blobs(90, 4, 3), blobs(333, 5, 70, 2), sparse_blobs()):
        svm = SVC(kernel=kernel, tol=tol, C=0.5, probability=True, cv=2, warm_start=True, n_jobs=3)
        old, new = (X[y > 0], y[y > 0]), (X[y == 0], y[y == 0])
        models = [
            svm.fit(*old).with_classes(*new),
            svm.fit(X, y).without_classes([1]),
            compress(svm, X, y, 12),
            CellClassifier(svm, 40).fit(X, y),
            OpenSetClassifier(svm, 0).fit(*old).with_classes(*new, old),
            SVMSearchCV(svm, {"gamma": [0.01, 0.1]}, cv=2, error_score="raise").fit(X, y),
        ]
        for model in models:
            save(model, tmp_path / "model.npz")
            loaded = load(tmp_path / "model.npz")
            assert (
                loaded.predict(fresh) == model.predict_proba(fresh).argmax(1).choose(model.classes_)
            ).all()
            assert loaded.predict(fresh[:1]) == model.predict(fresh)[0]


def test_nor_with_given_values_or_a_foreign_learner():
    X, y, fresh = blobs(101)
    expected = SVC(gamma=GAMMA).fit(X, y).predict(fresh)
    looked_up = SVC(kernel="precomputed").fit(rbf(X, X, GAMMA), y).predict(rbf(fresh, X, GAMMA))
    assert (looked_up == expected).all()
    assert (MulticlassClassifier(GaussianNB()).fit(X, y).predict(fresh) == expected).mean() > 0.7


def test_nor_in_the_models_of_earlier_releases():
    for path in (Path(__file__).parents[1] / "released").glob("*/*.npz"):
        expected = json.loads((path.parent / "expected.json").read_text())[path.stem]
        assert answers(load(path), data(expected["rows"])[0][:8])["predict"] == expected["predict"]


@float_types
@pytest.mark.parametrize("n_values", [0, 2**24], ids=["small", "ample"])
def test_the_cache_gives_true_rows_and_computes_only_the_missing(dtype, n_values):
    X, rng = blobs(1500, 2, 7)[0], np.random.default_rng(0)
    epochs = rng.integers(400, size=(500, 4))
    out = np.empty((epochs.size, len(X)))
    n_computed = probes.read_rows(workspace(X, dtype, n_values), epochs, out)
    np.testing.assert_allclose(
        out, rbf(X[:400], X, GAMMA)[epochs.ravel()], atol=20 * np.finfo(dtype).eps
    )
    n_distinct = len(np.unique(epochs))
    assert n_computed == n_distinct if n_values else n_distinct < n_computed < epochs.size


@pytest.mark.parametrize("seed", range(8))
def test_the_working_set_has_the_worst_pair_and_the_free_variables(seed):
    rng, size = np.random.default_rng(seed), 5000
    slopes, beta, chosen = (
        rng.normal(size=size),
        rng.choice([-1.0, 1.0], size),
        np.empty(size, np.int64),
    )
    free = rng.choice(size, 30 * seed, replace=False)
    beta[free], slopes[free] = 0.5, slopes[free] / 100
    count = probes.choose_variables(
        workspace(rng.random((size, 2)), np.float32), slopes, beta, chosen
    )
    worst = (
        np.where(beta < 1, slopes, -np.inf).argmax(),
        np.where(beta > -1, slopes, np.inf).argmin(),
    )
    assert len(set(chosen[:count])) == count < size / 5
    assert set(chosen[:count]) >= {*worst, *free}


@float_types
@pytest.mark.parametrize("bound", [1e6, 0.3])
def test_a_newton_step_is_the_optimum_or_stops_at_the_box(dtype, bound):
    rng = np.random.default_rng(0)
    X, slopes, beta = 2 * rng.normal(size=(25, 6)), rng.normal(size=25), np.zeros(25)
    probes.newton_step(workspace(X, dtype), slopes, beta, bound)
    assert abs(beta.sum()) < 1e-12
    is_free = np.abs(beta) < bound
    assert np.abs(beta).max() <= bound
    assert is_free.all() == (bound > 1)
    assert is_free.sum() > 2
    assert np.ptp((slopes - rbf(X, X, GAMMA) @ beta)[is_free]) < 1e-4  # level, so optimal


@pytest.mark.parametrize("kind", [SVC, NPSVC])
@pytest.mark.parametrize("n_features", [1, 7, 12, 300])
@pytest.mark.parametrize("make", [blobs, sparse_blobs])
def test_the_linear_methods(kind, n_features, make, monkeypatch):
    X, y, fresh = make(131, 3, n_features)
    by_smo = kind(kernel="linear", tol=1e-6).fit(X, y).decision_function(fresh)
    monkeypatch.setattr(task, "NEWTON_WIDTH", 256)
    for name in ("NEWTON_ROWS", "SPARSE_ROWS", "WIDE_ROWS"):
        monkeypatch.setattr(task, name, 2)
    on_w = kind(kernel="linear", tol=1e-6, probability=True).fit(X, y).decision_function(fresh)
    assert np.isclose(on_w, by_smo, atol=1e-3).mean() > 0.9


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("n_features", [3, 45])
def test_checking_guesses(kernel, n_features, monkeypatch):
    monkeypatch.setattr(guessing, "WORTHWHILE", 1e9)
    X, y, fresh = blobs(301, 15, n_features, 0.2)
    model = SVC(kernel=kernel, C=10).fit(X, y)
    found = model._record.machine.guesser.unbeaten(fresh, 2)
    assert (found == model.predict(fresh)).mean() > 0.8
