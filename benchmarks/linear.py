"""The linear kernel beside LinearSVC, which solves an easier problem: the squared hinge."""

import subprocess
import sys
from functools import partial

import numpy as np
import sklearn.svm
from common import arguments, by_row, clinc150, race, show, watched
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import TfidfTransformer

from duelsvm import SVC

N_FEATURES = 50


def noisy(n_rows):
    """Give two classes that overlap, so that a third of the rows are support vectors."""
    rng = np.random.default_rng(0)
    X, normal = rng.normal(size=(n_rows, N_FEATURES)), rng.normal(size=N_FEATURES)
    return X, X @ normal / N_FEATURES**0.5 + rng.normal(size=n_rows) / 2 > 0.2


def beside_the_peer(folder):
    X, y = load_svmlight_file(folder / "news20.svm.gz")
    X, rows = TfidfTransformer().fit_transform(X), {}
    sets = {"200,000 x 50, noisy": noisy(200_000), "news20": (X, y), "news20, two": (X, y > 10)}
    for name, data in sets.items():
        models = SVC(kernel="linear"), sklearn.svm.LinearSVC()
        own, peer = race(*(partial(it.fit, *data) for it in models), budget=10)
        rows[name] = {"duelsvm, s": own, "LinearSVC, s": peer, "ratio": own / peer}
    show("Fitting, with C=1", by_row(rows))


def cost_of(n_rows):
    """Give a fit's time and added memory. Only a new process has no memory to use again."""
    model, data = SVC(kernel="linear"), noisy(n_rows)
    model.fit(*noisy(100))
    first = watched(model.fit, *data)
    print(min(first["seconds"], *race(partial(model.fit, *data))), first["added, MB"])


def growth(_):
    rows = {}
    for n_rows in (20_000, 200_000, 2_000_000):
        command = [sys.executable, "-c", f"import linear; linear.cost_of({n_rows})"]
        figures = map(float, subprocess.check_output(command, cwd=sys.path[0]).split())
        rows[f"{n_rows:,}"] = dict(zip(("seconds", "memory added, MB"), figures, strict=True))
    show("Ten times the rows", by_row(rows, "rows"))


def prediction(folder):
    X, X_test, y, _ = clinc150(folder)[0]
    models = [SVC(C=10, gamma=1, kernel=kernel).fit(X, y) for kernel in ("linear", "rbf")]
    rows = {}
    for name, given in {"4,500 rows": X_test, "one row": X_test[:1]}.items():
        times = race(*(partial(it.predict, given) for it in models))
        rows[name] = {"linear, ms": 1000 * times[0], "RBF, ms": 1000 * times[1]}
    show("Predicting clinc150", by_row(rows, "rows"))


if __name__ == "__main__":
    parts = {"peer": beside_the_peer, "growth": growth, "prediction": prediction}
    options = arguments(__doc__, parts)
    for part in options.only:
        parts[part](options.data)
