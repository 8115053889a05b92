"""The linear kernel on rows far from the origin, against the same rows near it."""

import pickle

import numpy as np
import pytest
import scipy.sparse as sp
from exports import run_c, run_onnx
from helpers import blobs, pair_scores

from duelsvm import NPSVC, SVC, CellClassifier, SVMSearchCV, compress, load, save
from duelsvm.export import to_c, to_libsvm, to_onnx

OFFSET = 1e8


def agreement(first, second):
    return np.mean(first == second)


@pytest.mark.parametrize("kind", [SVC, NPSVC])
@pytest.mark.parametrize("n_rows", [300, 4400], ids=["by SMO", "by Newton"])
@pytest.mark.parametrize("offset", [1e6, np.array([0, 1.7e9, 0, -1e10, 0, 5])])
@pytest.mark.parametrize("layout", [np.asarray, sp.csr_array])
def test_an_offset_changes_no_score(kind, n_rows, offset, layout):
    X, y, fresh = blobs(n_rows, 2, 6, 3.0)
    near = kind(kernel="linear", tol=1e-5).fit(X, y)
    far = kind(kernel="linear", tol=1e-5).fit(layout(X + offset), y)
    rows = layout(fresh + offset)
    expected = near.decision_function(fresh)
    np.testing.assert_allclose(far.decision_function(rows), expected, atol=1e-3)
    if kind is SVC and layout is np.asarray:
        np.testing.assert_allclose(rows @ far.coef_[0] + far.intercept_, expected, atol=1e-3)
        assert (far.support_vectors_ == (X + offset)[far.support_]).all()


def grown(X, y):
    old = X[y > 1], y[y > 1]
    return SVC(kernel="linear", strategy="se").fit(*old).with_classes(X[y < 2], y[y < 2], old)


FITS = {
    "probabilities": lambda X, y: SVC(kernel="linear", strategy="we", probability=True).fit(X, y),
    "search": lambda X, y: SVMSearchCV(SVC(kernel="linear"), {"C": [1e-4, 1]}, cv=3).fit(X, y),
    "cells": lambda X, y: CellClassifier(SVC(kernel="linear"), 1000).fit(X, y),
    "warm": lambda X, y: SVC(kernel="linear", warm_start=True).fit(X[y > 0], y[y > 0]).fit(X, y),
    "grown": grown,
    "smaller": lambda X, y: SVC(kernel="linear").fit(X, y).without_classes([3]),
    "compressed": lambda X, y: compress(SVC(kernel="linear").fit(X, y), X, y, 32),
}


@pytest.mark.parametrize("fit", FITS.values(), ids=FITS)
def test_nor_the_labels_of_any_model_of_many_classes(fit):
    X, y, fresh = blobs(1600, 16, 6, 1.5)
    rows = np.tile(fresh, (8, 1))  # enough to be guessed
    far = pickle.loads(pickle.dumps(fit(X + OFFSET, y)))
    assert agreement(far.predict(rows + OFFSET), fit(X, y).predict(rows)) > 0.995


@pytest.fixture(scope="module")
def far():
    X, y, fresh = blobs(900, 3, 6, 3.0)
    return SVC(kernel="linear", break_ties=False).fit(X + OFFSET, y), fresh + OFFSET


def test_a_saved_model_keeps_its_scores(far, tmp_path):
    model, rows = far
    save(model, tmp_path / "model.npz")
    assert (pair_scores(load(tmp_path / "model.npz"), rows) == pair_scores(model, rows)).all()


def test_the_exports_keep_the_labels(far, tmp_path):
    model, rows = far
    labels = model.predict(rows)
    to_libsvm(model, tmp_path / "libsvm.model")
    assert agreement(load(tmp_path / "libsvm.model").predict(rows), labels) > 0.995
    assert agreement(run_onnx(to_onnx(model, dtype=np.float64), rows)[0], labels) > 0.995
    assert agreement(run_c(to_c(model, dtype=np.float64), rows, tmp_path)[0], labels) > 0.995
