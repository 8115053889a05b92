"""A save that is ended leaves nothing, and a model that has lost a part is refused."""

import signal
import subprocess
import sys

import numpy as np
import pytest
from helpers import blobs

from duelsvm import SVC, load, save

ENDED = """
import signal, sys
from duelsvm.io.atomic import replacing
with replacing(sys.argv[1]) as outer, replacing(sys.argv[1] + "2") as inner:
    outer.write(b"new")
    signal.raise_signal(signal.SIGTERM)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends a process without a signal")
def test_sigterm_leaves_only_the_old_file(tmp_path):
    (tmp_path / "model").write_text("old")
    ended = subprocess.run([sys.executable, "-c", ENDED, tmp_path / "model"], check=False)
    assert ended.returncode == -signal.SIGTERM
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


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
    handler = signal.getsignal(signal.SIGTERM)
    save(SVC().fit(X, y).set_params(probability=True), tmp_path / "model.npz")
    assert not hasattr(load(tmp_path / "model.npz"), "predict_proba")
    assert signal.getsignal(signal.SIGTERM) == handler
