"""Cells on Dask collections, on a real cluster of worker processes on loopback."""

import json
import os

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, WorkerPlugin
from helpers import blobs

from duelsvm import SVC, CellClassifier, SVMSearchCV, load
from duelsvm.formats import spread
from duelsvm.models import cells_on_dask


@pytest.fixture(autouse=True)
def small_regions(monkeypatch):
    monkeypatch.setattr(cells_on_dask, "MAX_REGION_CELLS", 4)


def test_dask_arrays_give_the_whole_datas_gamma_and_the_local_accuracy():
    X, y, fresh = blobs(6000, 4, 3)
    X[:3000, 0] += 1
    fresh[:3000, 0] += 1
    weights = np.r_[np.zeros(700), np.random.default_rng(0).uniform(1, 3, 5300)]
    local, model = (CellClassifier(SVC(class_weight="balanced"), 400) for _ in range(2))
    model.fit(da.from_array(X, (700, 2)), da.from_array(y, 1000), weights)
    assert model.gamma_ == pytest.approx(local.fit(X, y, weights).gamma_)
    assert model.score(fresh, y) == pytest.approx(local.score(fresh, y), abs=0.015)
    assert model.score(da.from_array(fresh, 900), da.from_array(y, 900)) == model.score(fresh, y)
    assert model.cell_sizes_.max() <= 400
    assert model.cell_sizes_.sum() > 1.2 * 5300  # with the rows beyond their borders


def test_a_collection_that_fits_one_cell_gives_the_exact_model():
    X, y, fresh = blobs(300)
    model = CellClassifier(SVC(gamma=0.3)).fit(da.from_array(X, 70), y)
    exact = SVC(gamma=0.3).fit(X, y)
    assert (model.decision_function(fresh) == exact.decision_function(fresh)).all()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_predictions_are_lazy_and_keep_the_collections_kind(n_classes):
    X, y, _ = blobs(900, n_classes, 3)
    frame = pd.DataFrame(X, np.arange(900) * 2, list("abc")).assign(label=np.array(list("xyz"))[y])
    rows = dd.from_pandas(frame, npartitions=4)
    model = CellClassifier(SVC(probability=True), 150).fit(rows[list("abc")], rows["label"])
    plain = CellClassifier(SVC(probability=True), 150).fit(X, y)
    for method in ("predict", "decision_function", "predict_proba"):
        with dask.config.set(scheduler=lambda *_, **__: pytest.fail("It computed.")):
            of_frame = getattr(model, method)(rows[list("abc")])
            of_array = getattr(plain, method)(da.from_array(X, (200, 2)))
        assert (of_frame.compute().index == frame.index).all()
        assert (of_frame.compute().to_numpy() == getattr(model, method)(frame.iloc[:, :3])).all()
        assert (of_array.compute() == getattr(plain, method)(X)).all()
    with pytest.raises(ValueError, match="feature names"):
        model.predict(rows[list("cba")])


def test_copies_travel_as_one_row():
    X, y, _ = blobs(6000, 2, 2)
    X[500:], y[500:] = 9, np.arange(5500) % 10 > 0
    model = CellClassifier(SVC(gamma=1), 100).fit(da.from_array(X, 1000), y)
    assert model.predict([[9, 9]]) == 1
    assert model.cell_sizes_.sum() < 2500


def test_bad_collections_are_refused():
    X, y, _ = blobs(100)
    with pytest.raises(ValueError, match="100 rows, but y has 99"):
        CellClassifier(SVC()).fit(da.from_array(X, 30), y[1:])
    X[70, 1] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        CellClassifier(SVC()).fit(da.from_array(X, 30), y)


def dies_once(mark):
    class Plugin(WorkerPlugin):  # local, so that it travels whole
        def transition(self, key, start, finish, **_):
            if "_fit_region" in str(key) and finish == "executing" and not mark.exists():
                mark.touch()
                os._exit(1)

    return Plugin()


def test_a_cluster_survives_a_dead_worker_and_reads_a_folder(duelsvm, tmp_path, monkeypatch):
    X, y, fresh = blobs(6000, 3, 3)
    frame = pd.DataFrame(X).add_prefix("x").assign(w=1.0, label=np.array(["a", "b", "007"])[y])
    frame.loc[::50, "x0"] = np.nan
    frame.to_parquet("rows", partition_cols=["label"], row_group_size=700, index=False)
    monkeypatch.setattr(spread, "SAMPLE_ROWS", 1500)
    with dask.config.set(scheduler="synchronous"):
        undisturbed = CellClassifier(SVC(), 300).fit(da.from_array(X, 500), y)

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", silence_logs=50, **options) as cluster:
        with Client(cluster) as client:
            client.register_plugin(dies_once(tmp_path / "died"))
            model = CellClassifier(SVC(verbose=True), 300).fit(da.from_array(X, 500), y)
            labels = model.predict(da.from_array(fresh, 2000)).compute()
        flags = f"--cell-size 300 --scheduler {cluster.scheduler_address}"
        outcome = duelsvm(f"train rows {flags} --weight w -C 1 --test-size 0.2 --json")
        duelsvm(f"train rows {flags} --no-auto --groups w", fails_with="need all the rows here")
        pd.DataFrame(X).add_prefix("x").assign(label=y).to_csv("rows.csv", index=False)
        duelsvm(f"train rows.csv {flags} -C 1 --gamma scale --scale none -o csv.npz")
    assert (tmp_path / "died").exists()
    assert (labels == undisturbed.predict(fresh)).all()
    results, local = json.loads(outcome.out), CellClassifier(SVC(), 300).fit(X, y)
    assert results["fitted_rows"] == 6000
    assert results["test_score"] == pytest.approx(local.score(fresh, y), abs=0.08)
    assert load("model.npz").classes_.tolist() == ["007", "a", "b"]
    assert (load("csv.npz").predict(fresh).astype(int) == local.predict(fresh)).mean() > 0.99


@pytest.mark.parametrize("reorder", ["sort_values", "shuffle"])
def test_rows_keep_their_labels_through_a_shuffle_that_has_no_fixed_order(reorder):
    X, y, _ = blobs(1200, 3, 4, 0.05)
    frame = pd.DataFrame(X, columns=list("abcd")).assign(y=y, key=np.arange(len(y)) % 7)
    mixed = getattr(dd.from_pandas(frame, 8), reorder)("key")
    for _ in range(4):
        model = CellClassifier(SVC(), 500).fit(mixed[list("abcd")], mixed.y)
        assert model.score(frame[list("abcd")], y) == 1
    with pytest.raises(TypeError, match="cannot split a Dask frame"):
        SVMSearchCV(model).fit(mixed[list("abcd")], mixed.y)
