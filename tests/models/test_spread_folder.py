"""With a cluster and cells, a folder's rows stay on the workers, whatever else is asked for."""

import json

import dask
import numpy as np
import pandas as pd
import pytest
from distributed import LocalCluster
from helpers import blobs
from sklearn.pipeline import make_pipeline

from duelsvm import SVC, CellClassifier, load
from duelsvm.cli import train
from duelsvm.formats import spread
from duelsvm.formats.dataset import Roles, from_table
from duelsvm.models.table_model import TablePipeline


def test_the_automatic_model_its_outer_folds_and_its_report_fetch_only_a_sample(
    duelsvm, monkeypatch
):
    X, y, fresh = blobs(3000, 3, 3, spread=0.5)
    frame = pd.DataFrame(X).add_prefix("x").assign(label=y)
    frame.to_parquet("rows", partition_cols=["label"], row_group_size=500, index=False)
    monkeypatch.setattr(spread, "SAMPLE_ROWS", 400)
    monkeypatch.delattr(train, "read_datasets")
    options = {"n_workers": 1, "processes": False, "dashboard_address": None}
    with LocalCluster(host="127.0.0.1", protocol="tcp", silence_logs=50, **options) as cluster:
        flags = f"--cell-size 300 --scheduler {cluster.scheduler_address} --cv 2"
        results = json.loads(duelsvm(f"train rows {flags} --nested --report r.html --json").out)
    assert results["fitted_rows"] == 3000
    assert results["cv_rows"] < 500
    exact = SVC().fit(X, y).score(fresh, y)
    assert results["nested_score"] == pytest.approx(exact, abs=0.07)
    assert load("model.npz").score(fresh, y) == pytest.approx(exact, abs=0.03)


def refitted(folder, test_size):
    table = spread.SpreadTable(folder, test_size, 0)
    dataset = from_table(table.sample(is_test=False), Roles(weight="w"))
    model = dataset.rows.fit(make_pipeline(dataset.encoder, CellClassifier(SVC(), 1000)))
    dataset.teach_layout(model[0])
    return model, table.refit(TablePipeline(model.steps))


def test_a_row_group_may_have_no_weight_and_a_bad_field_is_found_by_its_row(tmp_path, monkeypatch):
    X, y, fresh = blobs(600, 2, 2)
    frame = pd.DataFrame(X, columns=["a", "b"]).assign(w=np.arange(600) // 200, label=y)
    frame.to_parquet(tmp_path / "a.parquet", row_group_size=200)
    with dask.config.set(scheduler="synchronous"):
        here, on_workers = refitted(tmp_path, None)
        assert (here.predict(fresh) == on_workers.predict(fresh)).mean() > 0.99

        frame.loc[450, "b"] = np.inf
        frame.to_parquet(tmp_path / "a.parquet", row_group_size=200)
        for sample_rows in (600, 60):  # so that the sample has the row, and then only a worker
            monkeypatch.setattr(spread, "SAMPLE_ROWS", sample_rows)
            with pytest.raises(ValueError, match="row 451, column 'b'"):
                refitted(tmp_path, 0.01)
