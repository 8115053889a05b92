"""Cells beside the exact model, on millions of generated rows, and on a small Dask cluster."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np
from common import arguments, by_row, show, split, timed, watched
from large import LARGE

from duelsvm import SVC, CellClassifier

BLOCK_ROWS, N_TEST_ROWS = 20_000, 100_000
WORKER_MEGABYTES = 1100


def generated(n_rows, n_classes, seed, n_features=8):
    """Give classes of overlapping Gaussian clusters, of which there are at least 60."""
    n_clusters, random = max(60, n_classes), np.random.default_rng(seed)
    centres = np.random.default_rng(0).normal(size=(n_clusters, n_features))
    cluster = random.integers(n_clusters, size=n_rows)
    X = random.normal(scale=0.5 if n_classes < 60 else 0.3, size=(n_rows, n_features))
    X += centres[cluster]
    return X, cluster % n_classes


def real(folder):
    rows = {}
    for name, parameters in LARGE.items():
        data, model = split(folder, name), CellClassifier(SVC(**parameters))
        fit, _ = timed(model.fit, data.X, data.y, most=1)
        predict, labels = timed(model.predict, data.X_test, most=1)
        accuracy = 100 * np.mean(labels == data.y_test)
        rows[name] = {"cells": len(model.cell_sizes_), "fit, s": fit, "predict, s": predict}
        rows[name]["accuracy, %"] = accuracy
    show("Cells; large.py gives the exact models", by_row(rows))


def command(folder):
    with tempfile.TemporaryDirectory() as scratch:
        flags = [
            *["--no-auto", "--cell-size", "auto", "--test-size", "0.2", "--json", "-o"],
            Path(scratch, "m"),
        ]
        call = [sys.executable, "-m", "duelsvm", "train", folder / "flights.csv.gz", *flags]
        seconds, out = timed(subprocess.check_output, call, most=1)
    results = json.loads(out)
    print(
        f"train on flights: {seconds:.0f} s,",
        {it: results[it] for it in ("params", "cv_score", "test_score")},
    )


def millions(_, cases):
    rows = {}
    for n_rows, n_classes in cases:
        model = CellClassifier(SVC(C=1, gamma=0.3))
        cost = watched(model.fit, *generated(n_rows, n_classes, 1))
        accuracy = 100 * model.score(*generated(N_TEST_ROWS, n_classes, 2))
        facts = {"cells": len(model.cell_sizes_), "accuracy, %": accuracy}
        rows[f"{n_rows:,} rows, {n_classes:,} classes"] = cost | facts
    show("Generated rows", by_row(rows, "case"), {"accuracy, %": 2})


def wide_block(seed):
    """Give 128 features that mix 4, and then the label: much data, for a small model."""
    X, y = generated(BLOCK_ROWS, 3, seed, 4)
    y = (X[:, 0] + np.sin(2 * X[:, 1]) + 0.1 * (y - 1) > 0).astype(float)
    return np.column_stack([X @ np.random.default_rng(0).normal(size=(4, 128)), y])


def cluster(_):
    import dask
    import dask.array as da
    import psutil
    from distributed import Client, LocalCluster

    blocks = [dask.delayed(wide_block)(seed) for seed in range(2, 58)]
    rows = da.concatenate([da.from_delayed(it, (BLOCK_ROWS, 129), float) for it in blocks])
    test, results = np.vstack([wide_block(seed) for seed in (0, 1)]), {}

    def measure(X):
        model = CellClassifier(SVC())
        seconds, _ = timed(model.fit, X[:, :-1], X[:, -1], most=1)
        return {"seconds": seconds, "accuracy, %": 100 * model.score(test[:, :-1], test[:, -1])}

    def kill_when_training(client, killed):
        def is_training(dask_worker):
            return any("_fit_region" in str(key) for key in dask_worker.data)

        while not (busy := [it for it, answer in client.run(is_training).items() if answer]):
            time.sleep(0.5)
        psutil.Process(client.run(os.getpid, workers=busy[:1])[busy[0]]).kill()
        killed.append(busy[0])

    results["in one process"] = measure(rows.compute())
    options = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": f"{WORKER_MEGABYTES}MB"}
    with (
        LocalCluster(host="127.0.0.1", dashboard_address=None, **options) as local,
        Client(local) as client,
    ):
        killed = []
        threading.Thread(target=kill_when_training, args=(client, killed), daemon=True).start()
        results["two workers, one killed"] = measure(rows)
        assert killed
    show(
        f"{rows.nbytes / 1e6:,.0f} MB of rows; workers of {WORKER_MEGABYTES} MB",
        by_row(results, ""),
    )


if __name__ == "__main__":
    parts = {
        "real": real,
        "command": command,
        "millions": partial(millions, cases=[(10**6, 3), (10**7, 3)]),
        "classes": partial(millions, cases=[(10**6, 1000)]),
        "cluster": cluster,
    }
    options = arguments(__doc__, parts)
    for part in options.only:
        parts[part](options.data)
