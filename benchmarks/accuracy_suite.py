"""The sets that accuracy is measured on, how each is split, and how a model is scored."""

import time

import numpy as np
import pandas as pd
from common import Split
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import StratifiedKFold, train_test_split

SUITE = [
    *["flights", "krkopt", "diamonds", "hpc_jobs", "churn", "spectrometer", "letter"],
    *["page_blocks", "segment", "arrhythmia", "mfeat_fourier", "optdigits", "pendigits", "yeast"],
    *["thyroid", "satellite", "shuttle", "attrition", "credit", "ames"],
]
TRAINING_ROWS, TEST_ROWS, LEAST_CLASS = 2500, 4000, 10
TABARENA_FOLDS = StratifiedKFold(3, shuffle=True, random_state=0)


def read_table(path):
    """Give a raw table and its labels."""
    frame = pd.read_csv(path, low_memory=False)
    return frame.iloc[:, :-1], frame.iloc[:, -1].astype(str).to_numpy(object)


def table(folder, name):
    """Find a table outside TabArena's folder, which has a `churn` of its own."""
    paths = folder.rglob(f"{name}.csv.gz")
    return read_table(next(path for path in paths if path.parent.name != "tabarena"))


def suite_split(folder, name, seed):
    """Split a table, without its tiny classes. A small one trains on two thirds."""
    X, y = table(folder, name)
    is_kept = pd.Series(y).groupby(y).transform("size").to_numpy() >= LEAST_CLASS
    X, y = X[is_kept], y[is_kept]
    n_train = min(TRAINING_ROWS, 2 * len(y) // 3)
    sizes = {"train_size": n_train, "test_size": min(TEST_ROWS, len(y) - n_train)}
    return Split(*train_test_split(X, y, stratify=y, random_state=seed, **sizes))


def tabarena_names(folder):
    """List TabArena's tables, the smallest file first."""
    paths = sorted((folder / "tabarena").glob("*.csv.gz"), key=lambda path: path.stat().st_size)
    return [path.name.removesuffix(".csv.gz") for path in paths]


def tabarena_split(folder, name, fold):
    """Give one of the three folds of a whole table."""
    X, y = read_table(folder / "tabarena" / f"{name}.csv.gz")
    train, test = list(TABARENA_FOLDS.split(X, y))[fold]
    return Split(X.iloc[train], X.iloc[test], y[train], y[test])


def measured(fit, data):
    """Fit a model, and give its time and its scores on the held-out rows.

    The error is TabArena's: 1 - AUC for two classes, and otherwise the log-loss.
    """
    start = time.perf_counter()
    model = fit(data.X, data.y)
    seconds = time.perf_counter() - start
    predicted = np.ravel(model.predict(data.X_test))
    is_known = np.isin(data.y_test, model.classes_)  # A tiny class may have no training row.
    labels = data.y_test[is_known]
    probabilities = model.predict_proba(data.X_test[is_known])
    error = loss = log_loss(labels, probabilities, labels=model.classes_)
    if len(model.classes_) == 2:
        error = 1 - roc_auc_score(labels, probabilities[:, 1])
    return {
        "accuracy": 100 * np.mean(predicted == data.y_test),
        "log-loss": loss,
        "error": error,
        # The plain recipe is charged what `train` takes, which fits no probabilities.
        "seconds": getattr(model, "seconds_without_probabilities", seconds),
        "best_score_": 100 * getattr(model, "best_score_", np.nan),
    }
