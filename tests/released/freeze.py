"""Keep what the installed duelsvm pickles and saves, for every later one to open.

Run it once for each release, with that release installed:
``python tests/released/freeze.py VERSION``. It never writes into a folder that exists.
"""

import json
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import laplacian_kernel
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

import duelsvm
from duelsvm import (
    NPSVC,
    SVC,
    AutoClassifier,
    CellClassifier,
    MulticlassClassifier,
    OpenSetClassifier,
    SVMSearchCV,
    TableEncoder,
    compress,
)

METHODS = ("predict", "decision_function", "predict_proba", "score_samples")
MODEL_FILES = Path(__file__).parents[1] / "formats" / "version_1"
# sin(0.37 k²), written out because the last bit of a sine differs between systems.
NOISE = np.loadtxt(Path(__file__).with_name("noise.txt"))


def table(X, y):
    """Give numbers, text, dates, lists and a word for a gap."""
    return pd.DataFrame(
        {
            "size": [f"{x:.3f}" if k % 7 else "unsure" for k, x in enumerate(X[:, 0])],
            "share": [f"{10 * x:.0f}%" for x in X[:, 1]],
            "town": np.array(["Zürich", "Bern", "Genf", "unsure", None])[np.arange(48) % 5],
            "born": [f"{1 + k % 28:02}/{1 + label:02}/2020" for k, label in enumerate(y)],
            "embedding": X.round(3).tolist(),
        }
    )


def reviews(X, y):
    """Give a number with gaps, a category, and a sentence that hints at the class."""
    moods = np.array(["bitter", "sweet", "salty", "sour"])[y]
    return pd.DataFrame(
        {
            "size": np.where(np.arange(48) % 7, X[:, 0], np.nan),
            "share": X[:, 1],
            "town": np.array(["Zürich", "Bern", "Genf"], object)[np.arange(48) % 3],
            "review": [f"the dish of day {k} was rather {mood}" for k, mood in enumerate(moods)],
        }
    )


def data(kind):
    """Give rows of one kind, and their labels, from arithmetic that no library will change."""
    y = np.arange(48) % 4
    X = NOISE + np.eye(4, 3)[y] * 1.5
    if kind == "sparse":
        return sp.csr_array(np.hstack([X, np.zeros((48, 40))])), y
    if kind == "frame":
        return pd.DataFrame(X, columns=list("abc")), np.array(list("wxyz"), object)[y]
    if kind == "table":
        return table(X, y), np.array(list("wxyz"), object)[y]
    if kind == "reviews":
        return reviews(X, y), np.array(list("wxyz"), object)[y]
    if kind == "towns":
        return reviews(X, y).drop(columns="review"), np.array(list("wxyz"), object)[y]
    if kind == "wide":
        return sp.csr_array(np.hstack([X, np.zeros((48, 1100))])), y
    if kind == "rare class":
        return X, y // 3
    if kind == "precomputed":
        return X @ X.T, y
    return X, y % 2 if kind == "two classes" else y


def estimators():
    """Give each case's estimator, and the kind of rows that it takes."""
    logistic = LogisticRegression()
    return {
        "svc": (SVC(), "dense"),
        "svc_frame": (SVC(kernel="poly", probability=True, class_weight="balanced"), "frame"),
        "svc_sparse": (SVC(probability=True), "sparse"),
        "svc_two_classes": (SVC(kernel="linear", probability=True), "two classes"),
        "svc_precomputed": (SVC(kernel="precomputed"), "precomputed"),
        "svc_callable": (SVC(kernel=laplacian_kernel), "dense"),
        "svc_warm": (SVC(strategy="we", probability=True, warm_start=True), "dense"),
        "ddag": (SVC(strategy="ddag", class_order=[2, 0, 3, 1]), "dense"),
        "radag": (SVC(strategy="radag", C="svmlight"), "dense"),
        "ovr": (SVC(strategy="ovr", probability=True), "dense"),
        "bdt": (SVC(strategy="bdt", probability=True), "sparse"),
        "apbdt": (SVC(strategy="apbdt"), "dense"),
        "npsvc": (NPSVC(membership="density", plane_distance="geometric"), "dense"),
        "npsvc_warm": (NPSVC(strategy="vcf", probability=True, warm_start=True), "sparse"),
        "multiclass": (MulticlassClassifier(logistic, strategy="se", probability=True), "dense"),
        "search": (SVMSearchCV(SVC(probability=True), {"C": [1, 10]}, cv=3), "frame"),
        "search_automatic": (SVMSearchCV(NPSVC(), {"C"}, scoring="f1_macro", cv=2), "dense"),
        "two_classes_weighted": (SVC(probability=True, class_weight={0: 3, 1: 1}), "two classes"),
        "cells": (CellClassifier(SVC(probability=True, class_weight="balanced"), 20), "frame"),
        "cells_sparse": (CellClassifier(NPSVC(strategy="ddag"), 8), "sparse"),
        "cells_two_classes": (CellClassifier(SVC(), 6), "two classes"),
        "open_set": (OpenSetClassifier(SVC(), 0.3), "frame"),
        "open_set_sparse": (OpenSetClassifier(NPSVC(), 0.2, 99, StratifiedKFold(3)), "sparse"),
        "scaled": (make_pipeline(StandardScaler(), SVC(probability=True)), "frame"),
        "scaled_thrice": (
            make_pipeline(RobustScaler(), MinMaxScaler(), MaxAbsScaler(), NPSVC()),
            "dense",
        ),
        "scaled_cells": (make_pipeline(StandardScaler(), CellClassifier(SVC(), 20)), "dense"),
        "search_pipeline": (SVMSearchCV(make_pipeline(MinMaxScaler(), SVC()), cv=2), "frame"),
        "search_cells": (SVMSearchCV(CellClassifier(SVC(), 20), {"C"}, cv=2), "dense"),
        "search_scores": (
            SVMSearchCV(
                SVC(),
                {"C": [1, 10]},
                scoring=["accuracy", "f1_macro"],
                refit="accuracy",
                return_train_score=True,
            ),
            "dense",
        ),
        "laplacian": (SVC(kernel="laplacian", probability=True), "dense"),
        "laplacian_sparse": (NPSVC(kernel="laplacian"), "sparse"),
        "weighted_probabilities": (SVC(probability=True, class_weight={0: 4, 2: 0.5}), "dense"),
        "encoded": (make_pipeline(TableEncoder(), SVC(probability=True)), "towns"),
        "encoded_scaled": (
            make_pipeline(TableEncoder("none", ["unsure"], "%d/%m/%Y"), RobustScaler(), SVC()),
            "table",
        ),
        "encoded_words": (make_pipeline(TableEncoder(words=["review"]), SVC()), "reviews"),
        "search_encoded": (SVMSearchCV(make_pipeline(TableEncoder(), SVC()), cv=2), "towns"),
        "auto": (AutoClassifier(), "dense"),
        "auto_towns": (AutoClassifier(scoring="f1_macro", cv=3), "towns"),
        "auto_encoder": (AutoClassifier(encoder=TableEncoder(text=["town"])), "towns"),
        "auto_words": (AutoClassifier(), "reviews"),
        "auto_sparse": (AutoClassifier(), "sparse"),
        "auto_wide": (AutoClassifier(), "wide"),
        "auto_rare_class": (AutoClassifier(), "rare class"),
        "auto_npsvc": (AutoClassifier(NPSVC(strategy="adag")), "frame"),
        "auto_cells": (AutoClassifier(CellClassifier(SVC(), 20)), "towns"),
        "auto_open_set": (AutoClassifier(OpenSetClassifier(SVC(), 0.3)), "towns"),
    }


def derived():
    """Give the models that no single `fit` makes."""
    X, y = data("dense")
    old, new = (X[y < 3], y[y < 3]), (X[y == 3], y[y == 3])
    return {
        "walkover": MulticlassClassifier(LogisticRegression()).fit(X, y, sample_weight=y < 3),
        "compressed": compress(SVC(probability=True).fit(X, y), X, y, 8),
        "compressed_scaled": compress(make_pipeline(StandardScaler(), NPSVC()).fit(X, y), X, y, 8),
        "grown": SVC(probability=True, strategy="we").fit(*old).with_classes(*new, old),
        "grown_open_set": OpenSetClassifier(SVC(), 0.3).fit(*old).with_classes(*new, old),
        "reduced": SVC(probability=True).fit(X, y).without_classes([1]),
        "costs": SVC(probability=True).fit(X, y).with_costs({1: 9}),
        "costs_cells": CellClassifier(SVC(probability=True), 20).fit(X, y).with_costs({1: 9}),
        "auto_costs": AutoClassifier().fit(X, y).with_costs({1: 9}),
        "auto_compressed": compress(AutoClassifier().fit(X, y), X, y, 8),
        "auto_grown": AutoClassifier().fit(*old).with_classes(*new, old),
    }


def from_the_command_line(scratch):
    """Give the models that `duelsvm train` makes of a table, and the kind of each one's rows."""
    gaps_and_dates = "--missing unsure --date-format %d/%m/%Y"
    given = f"-C 3 --gamma 0.2 {gaps_and_dates}"
    cases = {
        "table": (f"{given} --probability", "table"),
        "table_cells": (f"{given} --cell-size 20 --scale standard", "table"),
        "table_open_set": (f"{given} --reject-rate 0.3", "table"),
        "table_compressed": (f"{given} --max-vectors 8", "table"),
        "table_costs": (f"{given} --cost x=9", "table"),
        "table_words": ("-C 3 --gamma 0.2 --words review", "reviews"),
        "table_auto": (f"--auto {gaps_and_dates}", "table"),
        "table_auto_words": ("--auto", "reviews"),
        "table_auto_costs": ("--auto --cost x=9", "towns"),
        "table_auto_cells": ("--auto --cell-size 20", "towns"),
        "table_auto_open_set": ("--auto --reject-rate 0.3", "towns"),
        "table_auto_compressed": ("--auto --max-vectors 8", "towns"),
    }
    source = scratch / "table.parquet"
    for name, (flags, kind) in cases.items():
        X, y = data(kind)
        X.assign(label=y).to_parquet(source)
        command = [sys.executable, "-m", "duelsvm", "train", *flags.split()]
        subprocess.run([*command, source, "-o", scratch / name], check=True)
        yield name, (duelsvm.load(scratch / name), kind)


def answers(model, X):
    return {name: getattr(model, name)(X).tolist() for name in METHODS if hasattr(model, name)}


def main(version):
    folder, expected = Path(__file__).parent / version, {}
    folder.mkdir()
    models = {name: (model.fit(*data(kind)), kind) for name, (model, kind) in estimators().items()}
    models |= {name: (model, "dense") for name, model in derived().items()}
    with tempfile.TemporaryDirectory() as scratch:
        models |= dict(from_the_command_line(Path(scratch)))
    for name, (model, kind) in models.items():
        expected[name] = {"rows": kind, **answers(model, data(kind)[0][:8])}
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model))
        try:
            duelsvm.save(model, folder / f"{name}.npz")
        except TypeError as error:
            print(name, error, file=sys.stderr)
    for name in ("table", "libsvm_data", "libsvm_model"):
        loaded = duelsvm.load(MODEL_FILES / f"{name}.npz")
        (folder / f"loaded_{name}.pickle").write_bytes(pickle.dumps(loaded))
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
