"""Class weights move the answers, and leave the probabilities true."""

import numpy as np
import pytest
from exports import run_c, run_onnx
from sklearn import svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.datasets import make_classification
from sklearn.metrics import log_loss

from duelsvm import SVC, load, save
from duelsvm.export import to_c, to_onnx


@pytest.mark.parametrize(
    ("shares", "strategy"), [([0.92], "max_wins"), ([0.8, 0.13], "ddag"), ([0.8, 0.13], "apbdt")]
)
def test_probabilities_estimate_the_datas_own_shares(shares, strategy, tmp_path):
    shape = {"n_informative": 4, "n_clusters_per_class": 1, "flip_y": 0.05, "class_sep": 0.6}
    X, y = make_classification(
        4000, 6, n_classes=len(shares) + 1, weights=shares, random_state=1, **shape
    )
    setting, new = {"class_weight": "balanced", "gamma": 0.05}, X[1500:].astype(np.float32)
    model = SVC(strategy=strategy, probability=True, **setting).fit(X[:1500], y[:1500])
    peer = CalibratedClassifierCV(svm.SVC(**setting), ensemble=False).fit(X[:1500], y[:1500])
    ours = model.predict_proba(new)
    assert log_loss(y[1500:], ours) < 1.03 * log_loss(y[1500:], peer.predict_proba(new))
    np.testing.assert_allclose(ours.mean(axis=0), np.bincount(y) / len(y), atol=0.025)
    assert (model.predict(new) != ours.argmax(axis=1)).any()

    save(model, tmp_path / "m.npz")
    np.testing.assert_array_equal(load(tmp_path / "m.npz").predict_proba(new), ours)
    for labels, exported in run_onnx(to_onnx(model), new), run_c(to_c(model), new, tmp_path):
        np.testing.assert_array_equal(labels, model.predict(new))
        np.testing.assert_allclose(exported, ours, atol=1e-4)
