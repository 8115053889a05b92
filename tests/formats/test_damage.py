"""A model that has lost a part is refused."""

import numpy as np
import pytest
from helpers import blobs

from duelsvm import SVC, load, save


@pytest.mark.parametrize("lost", ["calibration_", "calibration_blend", "calibration_slope"])
def test_a_model_without_its_calibration_is_refused(lost, tmp_path):
    X, y, _ = blobs()
    save(SVC(probability=True).fit(X, y), path := tmp_path / "model.npz")
    with np.load(path) as arrays:
        kept = {name: arrays[name] for name in arrays if not name.startswith(lost)}
    np.savez(path, **kept)
    with pytest.raises(ValueError, match="calibration"):
        load(path)


def test_probability_that_was_set_after_the_fit_is_not_saved(tmp_path):
    X, y, _ = blobs()
    save(SVC().fit(X, y).set_params(probability=True), tmp_path / "model.npz")
    assert not hasattr(load(tmp_path / "model.npz"), "predict_proba")
