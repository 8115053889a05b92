"""The sets that accuracy is measured on, and how each is split."""

import pandas as pd
from common import Split
from sklearn.model_selection import train_test_split

SUITE = [
    *["flights", "krkopt", "diamonds", "hpc_jobs", "churn", "spectrometer", "letter"],
    *["page_blocks", "segment", "arrhythmia", "mfeat_fourier", "optdigits", "pendigits", "yeast"],
    *["thyroid", "satellite", "shuttle", "attrition", "credit", "ames"],
]
TRAINING_ROWS, TEST_ROWS, LEAST_CLASS = 2500, 4000, 10


def table(folder, name):
    """Give a raw table and its labels."""
    frame = pd.read_csv(next(folder.rglob(f"{name}.csv.gz")))
    return frame.iloc[:, :-1], frame.iloc[:, -1].astype(str).to_numpy(object)


def suite_split(folder, name, seed):
    """Split a table, without its tiny classes. A small one trains on two thirds."""
    X, y = table(folder, name)
    is_kept = pd.Series(y).groupby(y).transform("size").to_numpy() >= LEAST_CLASS
    X, y = X[is_kept], y[is_kept]
    n_train = min(TRAINING_ROWS, 2 * len(y) // 3)
    sizes = {"train_size": n_train, "test_size": min(TEST_ROWS, len(y) - n_train)}
    return Split(*train_test_split(X, y, stratify=y, random_state=seed, **sizes))
