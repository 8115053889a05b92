"""Training on a real Dask cluster of worker processes, on loopback."""

import os
from itertools import combinations

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster, WorkerPlugin
from helpers import blobs, sparse_blobs
from sklearn.base import clone

from duelsvm import NPSVC, SVC, SVMSearchCV, load
from duelsvm.cli.main import main
from duelsvm.strategies.strategy import every_pair
from duelsvm.training.workers import share_out


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options, silence_logs=50) as cluster, Client(cluster) as client:
        yield client


def tasks_run(client):
    return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


def test_the_cluster_gives_the_local_models_even_when_a_worker_dies(client, tmp_path):
    cases = [
        (SVC(strategy="we", probability=True), blobs(300, 7)),
        (NPSVC(strategy="ovr"), blobs()),
        (SVC(), sparse_blobs(200, 5)),
        (SVMSearchCV(SVC(), {"C": [0.1, 10]}), blobs(200, 5, 3)),
    ]
    for model, (X, y, fresh) in cases:
        local, before = clone(model).fit(X, y), tasks_run(client)
        with joblib.parallel_config(backend="dask"):
            remote = clone(model).fit(X, y)
        assert tasks_run(client) > before
        np.testing.assert_array_equal(
            remote.decision_function(fresh), local.decision_function(fresh)
        )
        assert getattr(remote, "best_score_", None) == getattr(local, "best_score_", None)

    before, path = tasks_run(client), tmp_path / "model.npz"
    with pytest.raises(SystemExit, match="0"):
        main(
            [
                "train",
                "sklearn:iris",
                "-C",
                "1",
                "-o",
                str(path),
                "--scheduler",
                client.scheduler.address,
            ]
        )
    assert tasks_run(client) > before
    assert len(load(path).classes_) == 3

    victim = min(client.run(os.getpid).values())

    class DieAtWork(WorkerPlugin):
        def transition(self, key, start, finish, **_):
            if start == "executing" and os.getpid() == victim:
                os._exit(1)

    client.register_plugin(DieAtWork())
    X, y, fresh = blobs(1200, 12)
    with joblib.parallel_config(backend="dask"):
        survivor = SVC().fit(X, y)
    assert victim not in client.run(os.getpid).values()
    np.testing.assert_array_equal(
        survivor.decision_function(fresh), SVC().fit(X, y).decision_function(fresh)
    )


def test_each_class_travels_a_few_times_however_many_duels_it_has():
    pairs, shares = np.array(list(combinations(range(100), 2))), share_out(every_pair(100), 100, 6)
    assert sorted(np.concatenate(shares)) == list(range(len(pairs)))
    assert sum(len(np.unique(pairs[share])) for share in shares) == 4 * 100
