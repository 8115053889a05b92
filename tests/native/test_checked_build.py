"""A build that checks every index: whole fits, and the solver's parts, each alone."""

import subprocess
import sys

import numpy as np
import pytest
from filelock import FileLock
from helpers import STRATEGIES, blobs, rbf, sparse_blobs
from native import probes

from duelsvm import NPSVC, SVC, SVMSearchCV
from duelsvm.core.kernels.functions import RBF, Kernel
from duelsvm.core.kernels.layout import as_points
from duelsvm.core.solver.cache import Capacity
from duelsvm.native import library
from duelsvm.training.engine.batch import memory_needed
from duelsvm.training.engine.records import Workspace

FOLDER = library.CHECKOUT / "build" / "checked"
GAMMA = 0.3
float_types = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@pytest.fixture(autouse=True, scope="module")
def checked_build():
    options = ["--checked", "--isa", library.load(), "--modules", "tests.native.probes"]
    FOLDER.parent.mkdir(exist_ok=True)
    with FileLock(f"{FOLDER}.lock"):
        command = [sys.executable, "-m", "compiler", "--output", FOLDER, *options]
        subprocess.run(command, cwd=library.CHECKOUT, check=True)
    library.load(FOLDER)
    yield
    library.load()


def workspace(X, dtype, n_values=2**24):
    capacity, memory = Capacity(len(X), len(X), n_values, 0), np.empty((0, 0), np.uint8)
    space = Workspace(
        Kernel(RBF, GAMMA), as_points(X, dtype), np.ones(len(X), dtype), capacity, memory
    )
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
