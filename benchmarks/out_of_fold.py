"""What the out-of-fold probabilities give: conformal sets, and a ranking of wrong labels.

The sets are measured beside LightGBM's, which needs ``pip install lightgbm catboost``.
"""

import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from accuracy_peers import CarefulLightGBM
from accuracy_suite import suite_split, table
from common import arguments, by_row, show
from sklearn.metrics import roc_auc_score

from duelsvm import AutoClassifier, TableEncoder, density_membership
from duelsvm.models import conformal

TABLES = ["spectrometer", "yeast", "hpc_jobs"]
SEEDS = range(10)
COVERAGE = 0.9
SPOILED = 0.05


def lightgbm_sets(data):
    """Apply our rule to the out-of-fold probabilities that chose LightGBM's shape."""
    model = CarefulLightGBM().fit(data.X, data.y)
    labels = model.classes_.searchsorted(data.y)
    quantiles = conformal.conformity_quantiles(model.out_of_fold, labels, np.ones(len(labels)))
    least = conformal.least_conformity(quantiles, COVERAGE)
    return conformal.plausible_classes(model.predict_proba(data.X_test), least)


def sets_of_split(data):
    model = AutoClassifier().fit(data.X, data.y)
    is_true = data.y_test[:, None] == model.classes_
    found = {"auto": model.predict_set(data.X_test, COVERAGE), "LightGBM": lightgbm_sets(data)}
    figures = {}
    for method, own in found.items():
        figures[f"{method}, coverage, %"] = 100 * own[is_true].mean()
        figures[f"{method}, size"] = own.sum(axis=1).mean()
    return figures


def sets(folder):
    rows = {}
    for name in TABLES:
        by_split = [sets_of_split(suite_split(folder, name, seed)) for seed in SEEDS]
        rows[name] = pd.DataFrame(by_split).mean()
    show(f"Sets for a coverage of {COVERAGE}, over ten splits", by_row(rows), 2)


def suspicion_in_file(X, y):
    """Run the command, and give each row's place in its file, counted from the end."""
    with tempfile.TemporaryDirectory() as scratch:
        X.assign(label=y).to_csv(Path(scratch, "table.csv"), index=False)
        command = ["-m", "duelsvm", "train", "table.csv", "--out-of-fold", "rows.csv"]
        subprocess.run([sys.executable, *command], cwd=scratch, check=True, capture_output=True)
        return -pd.read_csv(Path(scratch, "rows.csv"))["line"].argsort().to_numpy()


def wrong_labels(folder):
    rows = {}
    for name in TABLES:
        X, y = table(folder, name)
        areas = []
        for rng in map(np.random.default_rng, SEEDS):
            is_spoiled = rng.permutation(len(y)) < SPOILED * len(y)
            spoiled = y.copy()
            spoiled[is_spoiled] = [rng.choice(np.setdiff1d(y, [it])) for it in y[is_spoiled]]
            suspicions = {
                "--out-of-fold": suspicion_in_file(X, spoiled),
                "density_membership": -density_membership(TableEncoder().fit_transform(X), spoiled),
            }
            areas.append({key: roc_auc_score(is_spoiled, it) for key, it in suspicions.items()})
        rows[name] = pd.DataFrame(areas).mean()
    show("The AUC for finding 5% of labels that were changed at random", by_row(rows), 3)


if __name__ == "__main__":
    parts = {"sets": sets, "wrong_labels": wrong_labels}
    options = arguments(__doc__, parts)
    warnings.simplefilter("ignore")
    for part in options.only:
        parts[part](options.data)
