"""`KernelLogistic` beside scikit-learn's `Nystroem` with `LogisticRegression`, as the rows grow.

The rows are drawn here, with 20 features and two classes that overlap. The peer works in float32,
which halves its time and memory, on the very basis that `KernelLogistic` chose.
"""

import numpy as np
from common import by_row, show, watched
from scipy.special import expit
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

from duelsvm import KernelLogistic

SIZES = (100_000, 1_000_000)
TEST_ROWS, WIDTH = 50_000, 20
C, GAMMA = 1.0, 0.03
CHUNK_ROWS = 50_000


def draw(n_rows, seed):
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, WIDTH))
    log_odds = X[:, 0] * X[:, 1] + 2 * np.sin(X[:, 2]) + np.abs(X[:, 3]) + X[:, 4:].mean(axis=1) - 2
    return X, random.random(n_rows) < expit(log_odds)


def ours(X, y, X_test, y_test):
    model = KernelLogistic(C=C, gamma=GAMMA)
    result = watched(model.fit, X, y)
    return model, result | {"log-loss": log_loss(y_test, model.predict_proba(X_test))}


def theirs(basis, X, y, X_test, y_test):
    nystroem = Nystroem(gamma=GAMMA, n_components=len(basis))
    linear = LogisticRegression(C=C, max_iter=1000)

    def fit():
        nystroem.fit(basis.astype(np.float32))
        features = np.empty((len(X), len(basis)), np.float32)
        for first in range(0, len(X), CHUNK_ROWS):  # All at once would take twice the memory.
            chunk = slice(first, first + CHUNK_ROWS)
            features[chunk] = nystroem.transform(X[chunk].astype(np.float32))
        linear.fit(features, y)

    result = watched(fit)
    probabilities = linear.predict_proba(nystroem.transform(X_test.astype(np.float32)))
    return result | {"log-loss": log_loss(y_test, probabilities)}


if __name__ == "__main__":
    test = draw(TEST_ROWS, seed=0)
    rows = {}
    for n_rows in SIZES:
        X, y = draw(n_rows, seed=1)
        model, rows[f"{n_rows:,}, KernelLogistic"] = ours(X, y, *test)
        rows[f"{n_rows:,}, scikit-learn"] = theirs(model.support_vectors_, X, y, *test)
    show("Fitting, and the held-out log-loss", by_row(rows, "rows"), {"log-loss": 5})
