"""Searches beside GridSearchCV, the default tuning beside an exhaustive grid, and warm starts."""

import copy
import json
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import sklearn.svm
from common import arguments, by_row, geometric_mean, race, read, show, split, timed, watched
from sklearn.model_selection import GridSearchCV, StratifiedKFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from duelsvm import SVC, SVMSearchCV, load

GRID_CENTRES = {"pendigits": 0.5, "satellite": 1, "letter": 2}
EVERYDAY_CENTRES = {"yeast": 0.5, "segment": 0.15, "mfeat_karhunen": 0.15}
DEFAULT_SETS = [
    *("segment", "vowel_indian", "dermatology", "libras", "ecoli", "glass", "balance"),
    *("mfeat_karhunen", "mfeat_zernike", "optdigits", "pendigits", "satellite"),
]
LARGE_SETS = {
    **dict.fromkeys(("letter", "krkopt", "shuttle", "tables/lending_club"), lambda frame: frame),
    "tables/diamonds": lambda frame: frame.sample(20_000, random_state=0),
    "flights": lambda frame: frame[::10],
}
LIBSVM_GRID = {"C": 2.0 ** np.arange(-5, 16, 2), "gamma": 2.0 ** np.arange(-15, 4, 2)}
FOLDS = StratifiedKFold(5, shuffle=True, random_state=0)


def grid(folder, centres=GRID_CENTRES):
    rows = {}
    for name, gamma in centres.items():
        X, _, y, _ = split(folder, name)
        values = {"C": np.logspace(-1, 3, 5), "gamma": gamma * np.logspace(-1, 1, 5)}
        ours = SVMSearchCV(SVC(break_ties=False), values, cv=FOLDS)
        peer = GridSearchCV(sklearn.svm.SVC(), values, cv=FOLDS, n_jobs=2)
        memory = watched(ours.fit, X, y)["added, MB"]
        own_time, peer_time = race(partial(ours.fit, X, y), partial(peer.fit, X, y), budget=10)
        scores = [search.cv_results_["mean_test_score"] for search in (ours, peer)]
        rows[name] = {
            "duelsvm, s": own_time,
            "GridSearchCV, s": peer_time,
            "times faster": peer_time / own_time,
            "memory added, MB": memory,
            "largest score difference": np.abs(scores[0] - scores[1]).max(),
        }
    rows["**geometric mean**"] = {"times faster": geometric_mean(by_row(rows)["times faster"])}
    show("A 5 x 5 grid with 5 folds", by_row(rows), {"largest score difference": 4})


def pipeline(folder):
    X, y = read(folder, "pendigits")
    scaled, rows = StandardScaler().fit_transform(X), {}
    values = {"C": np.logspace(-1, 3, 5), "gamma": np.logspace(-1, 1, 5) / X.shape[1]}
    prefixed = {f"svc__{name}": value for name, value in values.items()}
    for name, grids in {"no grid": (None, None), "5 x 5 grid": (values, prefixed)}.items():
        bare = SVMSearchCV(SVC(), grids[0], cv=FOLDS)
        piped = SVMSearchCV(make_pipeline(StandardScaler(), SVC()), grids[1], cv=FOLDS)
        own, whole = timed(bare.fit, scaled, y, budget=5)[0], timed(piped.fit, X, y, budget=5)[0]
        rows[name] = {"SVC, s": own, "Pipeline, s": whole, "ratio": whole / own}
    show("Searching a pipeline, and the bare SVC on scaled rows (pendigits)", by_row(rows))


def train_with_no_flags(folder, name):
    """Run the command on 80% of a file; give its wall time and its held-out accuracy."""
    X, y = read(folder, name)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.2, stratify=y, random_state=0)
    with tempfile.TemporaryDirectory() as scratch:
        data, model = Path(scratch, "train.csv"), Path(scratch, "model.npz")
        pd.DataFrame(X).add_prefix("x").assign(label=y).to_csv(data, index=False)
        command = [sys.executable, "-m", "duelsvm", "train", data, "--no-auto", "-o", model]
        seconds, _ = timed(lambda: subprocess.run(command, check=True, capture_output=True), most=1)
        return seconds, 100 * load(model).score(X_test, y_test.astype(str))


def default(folder):
    rows = {}
    for name in DEFAULT_SETS:
        X, X_test, y, y_test = split(folder, name)
        with warnings.catch_warnings(action="ignore"):
            exhaustive = SVMSearchCV(SVC(), LIBSVM_GRID, cv=FOLDS).fit(X, y)
        own, full = train_with_no_flags(folder, name)[1], 100 * exhaustive.score(X_test, y_test)
        rows[name] = {"duelsvm train": own, "11 x 10 grid": full, "difference": own - full}
    table = by_row(rows)
    table.loc["**mean**"] = table.mean()
    show("Held-out accuracy, %", table)

    X, _, y, _ = split(folder, "letter")
    seconds, accuracy = train_with_no_flags(folder, "letter")
    peer, _ = timed(sklearn.svm.SVC(C=10, gamma=2).fit, X, y)
    print(
        f"\nletter: {accuracy:.2f}% in {seconds:.1f} s, or {seconds / peer:.1f} scikit-learn fits"
    )


def large(folder):
    rows = {}
    for name, cut in LARGE_SETS.items():
        with tempfile.TemporaryDirectory() as scratch:
            data, model = Path(scratch, "all.csv"), Path(scratch, "model.npz")
            cut(pd.read_csv(folder / f"{name}.csv.gz")).to_csv(data, index=False)
            command = [sys.executable, "-m", "duelsvm", "train", data, "--no-auto", "-o", model]
            run = partial(subprocess.check_output, stderr=subprocess.DEVNULL)
            seconds, said = timed(run, [*command, "--test-size", "0.2", "--json"], most=1)
        result = json.loads(said)
        rows[Path(name).name] = {
            "rows": result["fitted_rows"],
            "seconds": seconds,
            "held-out accuracy, %": 100 * result["test_score"],
        }
    show("The whole command, with no flags", by_row(rows))


def warm_start(folder):
    X, _, y, _ = split(folder, "letter")
    fresh, _ = timed(SVC(C=10, gamma=2).fit, X, y)
    model = SVC(C=10, gamma=2, warm_start=True).fit(X[y < 25], y[y < 25])
    added, _ = timed(lambda: copy.copy(model).fit(X, y))
    print(f"\nAdding letter's 26th class takes {added / fresh:.2f} of a fresh fit")


if __name__ == "__main__":
    parts = {
        "grid": grid,
        "everyday": partial(grid, centres=EVERYDAY_CENTRES),
        "pipeline": pipeline,
        "default": default,
        "large": large,
        "warm_start": warm_start,
    }
    options = arguments(__doc__, parts)
    for part in options.only:
        parts[part](options.data)
