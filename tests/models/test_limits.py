"""Work and memory that must not grow beyond what the job needs."""

import itertools
import threading
from multiprocessing.pool import ThreadPool

import joblib
import numpy as np
import pandas as pd
import pytest
from helpers import blobs
from joblib.parallel import ParallelBackendBase
from sklearn.linear_model import LogisticRegression

from duelsvm import SVC, MulticlassClassifier
from duelsvm.strategies.pairwise import Radag
from duelsvm.training import workers


def test_probabilities_for_millions_of_pairs_are_refused_with_their_size():
    with pytest.raises(ValueError, match=r"12,497,500 duels .* 40\.74 GiB"):
        SVC(probability=True).fit(*blobs(10_000, 5000)[:2])


def test_many_threads_share_a_few_copies_of_the_rows(monkeypatch):
    X, y, _ = blobs(3000, 40, 100)
    spaces, lay_out = [], workers._workspace
    monkeypatch.setattr(workers, "_workspace", lambda *a: spaces.append(lay_out(*a)) or spaces[-1])
    shared = SVC(strategy="ovr", cache_size=1, n_jobs=32).fit(X, y)
    assert len(spaces[0].memory) == 2
    assert (shared.intercept_ == SVC(strategy="ovr", n_jobs=1).fit(X, y).intercept_).all()


@pytest.mark.parametrize("container", [np.asarray, pd.DataFrame, np.ndarray.tolist])
def test_a_callable_kernel_meets_all_the_training_rows(container):
    X, y, fresh = blobs(spread=0.3)
    widths = []

    def dots(A, B):
        widths.append(len(B))
        return np.asarray(A) @ np.asarray(B).T

    model = SVC(kernel=dots).fit(container(X), y)
    expected = SVC(kernel="precomputed").fit(X @ X.T, y).decision_function(fresh @ X.T)
    np.testing.assert_allclose(model.decision_function(container(fresh)), expected, atol=1e-9)
    assert set(widths[1:]) == {len(X)} != {len(model.support_)}


class ListsOnly(ParallelBackendBase):
    """A backend like Spark's, which cannot give results as they come."""

    def __init__(self, **options):
        super().__init__(**options)
        self.pool, self.n_tasks = ThreadPool(2), 0

    def effective_n_jobs(self, n_jobs):
        return 2

    def submit(self, function, callback=None):
        self.n_tasks += 1
        return self.pool.apply_async(function, callback=callback)


@pytest.mark.parametrize("model", [SVC(), MulticlassClassifier(LogisticRegression())])
def test_a_backend_that_gives_no_generator_is_used(model):
    X, y, fresh = blobs()
    expected, backend = model.fit(X, y).decision_function(fresh), ListsOnly(nesting_level=0)
    with backend.pool, joblib.parallel_config(backend=backend):
        model.fit(X, y)
    assert backend.n_tasks
    np.testing.assert_allclose(model.decision_function(fresh), expected)


def test_ctrl_c_stops_the_other_threads_rounds_of_radag(monkeypatch):
    X, y, _ = blobs(600, 60, 2)
    model = SVC(strategy="radag", pair_error="support", n_jobs=2).fit(X, y)
    fresh, play, calls = np.tile(X, (20, 1)), Radag.play, itertools.count()
    helping = threading.Event()

    def interrupted(self, scores):
        if threading.current_thread() is threading.main_thread():
            helping.wait(30)
            raise KeyboardInterrupt
        helping.set()
        next(calls)
        threading.Event().wait(0.01)
        return play(self, scores)

    monkeypatch.setattr(Radag, "play", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.predict(fresh)
    assert 0 < next(calls) < 100
