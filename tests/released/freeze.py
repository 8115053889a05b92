"""Keep what the installed duelsvm pickles and saves, for every later one to open.

Run it once for each release, with that release installed: ``python tests/released/freeze.py``.
"""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import laplacian_kernel

import duelsvm
from duelsvm import NPSVC, SVC, MulticlassClassifier, SVMSearchCV

METHODS = ("predict", "decision_function", "predict_proba")
MODEL_FILES = Path(__file__).parents[1] / "io" / "version_1"


def data(kind):
    """Give rows of one kind, and their labels, from arithmetic that no library will change."""
    y = np.arange(48) % 4
    X = np.sin(np.arange(48 * 3).reshape(48, 3) ** 2 * 0.37) + np.eye(4, 3)[y] * 1.5
    if kind == "sparse":
        return sp.csr_array(np.hstack([X, np.zeros((48, 40))])), y
    if kind == "frame":
        return pd.DataFrame(X, columns=list("abc")), np.array(list("wxyz"), object)[y]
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
    }


def answers(model, X):
    return {name: getattr(model, name)(X).tolist() for name in METHODS if hasattr(model, name)}


def main():
    folder, expected = Path(__file__).parent / duelsvm.__version__, {}
    folder.mkdir(exist_ok=True)
    for name, (model, kind) in estimators().items():
        X, y = data(kind)
        model.fit(X, y)
        expected[name] = {"rows": kind, **answers(model, X[:8])}
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model))
        try:
            duelsvm.save(model, folder / f"{name}.npz")
        except TypeError as error:
            print(name, error, file=sys.stderr)

    X, y = data("dense")
    lone = MulticlassClassifier(LogisticRegression()).fit(X, y, sample_weight=y < 3)
    (folder / "walkover.pickle").write_bytes(pickle.dumps(lone))
    expected["walkover"] = {"rows": "dense", **answers(lone, X[:8])}
    for name in ("table", "libsvm_data", "libsvm_model"):
        loaded = duelsvm.load(MODEL_FILES / f"{name}.npz")
        (folder / f"loaded_{name}.pickle").write_bytes(pickle.dumps(loaded))
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    main()
