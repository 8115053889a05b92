"""A step is one file and one registration."""

import os
import subprocess
import sys
from pathlib import Path

STEP = """
import numpy as np
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from duelsvm.table.steps import Operation, StepKind


class Cap(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.caps_, self.n_features_in_ = np.quantile(X, 0.6, axis=0), X.shape[1]
        return self

    def transform(self, X):
        return np.minimum(X, self.caps_)


def restore(document, archive, width):
    step = Cap()
    step.caps_, step.n_features_in_ = archive.floats("caps", width), width
    return step


def operations(step):
    def onnx(graph, rows):
        return graph("Min", rows, step.caps_)

    return [Operation({"caps": step.caps_}, "fmin(value, {caps}[k])", onnx)]


CAP = StepKind(
    types=(Cap,),
    describe=lambda _: "capped",
    store=lambda step: ({}, {"caps": step.caps_}),
    restore=restore,
    operations=operations,
)
"""

USE = """
import pathlib
import pandas as pd, pytest
from cap import CAP, Cap
from exports import run_c, run_onnx
from helpers import blobs
from sklearn.pipeline import make_pipeline
from duelsvm import SVC, SVMSearchCV, TableEncoder, load, save
from duelsvm.cli.main import main
from duelsvm.export import to_c, to_libsvm, to_onnx
from duelsvm.table.pipeline import STEP_KINDS

STEP_KINDS["cap"] = CAP
X, y, fresh = blobs()
uncapped = make_pipeline(TableEncoder(), SVC()).fit(X, y).predict(fresh)
for steps in ([Cap()], [TableEncoder(), Cap()]):
    model = SVMSearchCV(make_pipeline(*steps, SVC()), {"svc__C": [1]}).fit(X, y)
    expected = model.predict(fresh)
    assert (expected != uncapped).any()
    save(model, "model.npz")
    assert (load("model.npz").predict(fresh) == expected).all()
    assert (run_onnx(to_onnx(model, dtype=float), fresh)[0] == expected).all()
    assert (run_c(to_c(model, dtype=float), fresh, pathlib.Path.cwd())[0] == expected).all()
    with pytest.raises(TypeError, match="LIBSVM: that format has no Cap"):
        to_libsvm(model, "model")
    pd.DataFrame(fresh).to_csv("rows.csv", header=False, index=False)
    with pytest.raises(SystemExit):
        main("predict model.npz rows.csv -o out.csv".split())
    assert (pd.read_csv("out.csv")["prediction"] == expected).all()
main("inspect model.npz".split())
"""


def test_a_registered_step_works_everywhere(tmp_path):
    (tmp_path / "cap.py").write_text(STEP)
    paths = [str(Path(__file__).parents[1]), *sys.path]
    options = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": os.pathsep.join(paths)}}
    assert b"[-1, 1], capped" in subprocess.check_output([sys.executable, "-c", USE], **options)
    without = [sys.executable, "-m", "duelsvm", "inspect", "model.npz"]
    assert b"unknown type 'cap'" in subprocess.run(without, capture_output=True, **options).stderr
