"""Time and memory on generated data, each case in a process of its own and at a tenth too."""

import argparse
import multiprocessing

import numpy as np
import sklearn.svm
from common import by_row, show, timed, watched

from duelsvm import SVC


def blobs(n_classes, n_rows, n_features, spread):
    rng = np.random.default_rng(0)
    y = np.arange(n_rows) % n_classes
    X = rng.normal(size=(n_rows, n_features))
    X *= spread
    X += rng.normal(size=(n_classes, n_features))[y]
    return X, y


def warmed_up(**parameters):
    X, y = blobs(2, 200, 64, 1)
    SVC().fit(X, y).predict(X)
    return SVC(**parameters)


def many_classes(size):
    X, y = blobs(1000 // size, 50_000 // size, 64, 1.5)
    row = watched(warmed_up(C=10).fit, X, y)
    peer, _ = timed(sklearn.svm.SVC(C=10).fit, X, y)
    return row | {"ratio": f"{peer / row['seconds']:.1f} times faster than scikit-learn"}


def many_rows(size):
    return watched(warmed_up(cache_size=200).fit, *blobs(10, 200_000 // size, 16, 1.5))


def two_classes(size):
    X, y = blobs(2, 60_000 // size, 16, 2.0)
    row = watched(warmed_up().fit, X, y)
    alone, _ = timed(SVC(n_jobs=1).fit, X, y, most=1)
    return row | {"ratio": f"{alone / row['seconds']:.2f} times faster than one thread"}


def many_predictions(size):
    X, y = blobs(26, 2_000_000 // size, 16, 1.0)
    model = SVC().fit(X[:10_000], y[:10_000])
    model.predict(X[:1000])
    return watched(model.predict, X)


CASES = {
    "fit 1,000 classes of 50 rows": many_classes,
    "fit 200,000 rows in 10 classes": many_rows,
    "fit 60,000 rows in 2 classes": two_classes,
    "predict 2,000,000 rows": many_predictions,
}


def lazy_prediction(n_classes):
    """Time each strategy's predictions against the evaluation of every pair."""
    X, y = blobs(n_classes, 50 * n_classes + 400, 64, 1.0)
    X, X_test, y = X[:-400], X[-400:], y[:-400]
    model = SVC(C=10, pair_error="support", decision_function_shape="ovo").fit(X, y)
    every_pair, _ = timed(model.decision_function, X_test[:100])
    row = {}
    for strategy in ("max_wins", "ddag", "adag", "radag", "se", "we"):
        other = model.with_strategy(strategy)
        other.predict(X_test[:4])
        row[strategy] = every_pair / timed(other.predict, X_test[:100])[0]
    return row


def main():
    argparse.ArgumentParser(description=__doc__).parse_args()
    rows = {}
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        for name, case in CASES.items():
            for size, label in ((1, name), (10, f"{name}, at a tenth")):
                rows[label] = {"ratio": ""} | pool.apply(case, (size,))
    table = by_row(rows, "case")[["seconds", "peak, MB", "added, MB", "ratio"]]
    show("Scale", table, {"seconds": 2, "peak, MB": 0, "added, MB": 0})
    lazy = {n_classes: lazy_prediction(n_classes) for n_classes in (100, 1000)}
    show("Times faster than scoring every pair", by_row(lazy, "classes"), 1)


if __name__ == "__main__":
    main()
