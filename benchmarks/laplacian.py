"""Time the Laplacian kernel beside RBF, and check its scores against scikit-learn's."""

import sys
from functools import partial

import numpy as np
import sklearn.svm
from common import arguments, by_row, geometric_mean, race, show, split
from sklearn.metrics.pairwise import laplacian_kernel
from speed import EVERYDAY

from duelsvm import SVC

MAX_DIFFERENCE = 2e-3


def measure(data):
    models = [SVC(C=10, kernel=kernel) for kernel in ("laplacian", "rbf")]
    seconds = race(*(partial(model.fit, data.X, data.y) for model in models), budget=1, most=50)
    own, rbf = (time / len(model.support_) for time, model in zip(seconds, models, strict=True))
    tight = {"C": 10, "tol": 1e-6, "decision_function_shape": "ovo"}
    ours = SVC(kernel="laplacian", **tight).fit(data.X, data.y)
    peer = sklearn.svm.SVC(kernel=partial(laplacian_kernel, gamma=ours.gamma_), **tight)
    scores = [model.decision_function(data.X_test) for model in (ours, peer.fit(data.X, data.y))]
    return {
        "fit, ms": 1000 * seconds[0],
        "times RBF's, for each vector": own / rbf,
        "largest score difference": np.abs(np.subtract(*scores)).max(),
    }


def main():
    options = arguments(__doc__, EVERYDAY)
    table = by_row({name: measure(split(options.data, name)) for name in options.only})
    show("The Laplacian kernel", table, {table.columns[1]: 2, table.columns[2]: 6})
    print(f"\nGeometric mean: {geometric_mean(table.iloc[:, 1]):.2f}")
    sys.exit(bool(table.iloc[:, 2].max() > MAX_DIFFERENCE))


if __name__ == "__main__":
    main()
