"""Pickles and model files that a release wrote stay whole for good."""

import io
import json
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from released.freeze import MODEL_FILES, answers, data
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

from duelsvm import load, save
from duelsvm.records import RECORDS, record_class

HERE = Path(__file__).parent
FILES = sorted([*HERE.glob("*/*.npz"), *HERE.glob("*/*.pickle")])
FITTED = [path for path in FILES if not path.stem.startswith("loaded_")]

# The pickles name the version of scikit-learn that wrote them.
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def opened(path):
    model = load(path) if path.suffix == ".npz" else pickle.loads(path.read_bytes())
    if isinstance(foreign := getattr(model, "estimator", None), LogisticRegression):
        # scikit-learn cannot clone its own old pickles, which lack its newer parameters.
        vars(foreign).update(LogisticRegression().get_params() | vars(foreign))
    return model


def can_be_refitted(model):
    """Tell whether it has no warp, which is learned with its SVM and cannot be fitted alone."""
    return "warp" not in getattr(model, "named_steps", {})


def assert_answers(model, X, expected, tolerance):
    found = answers(model, X)
    assert found["predict"] == expected["predict"]
    for method in expected.keys() - {"rows", "predict"}:
        np.testing.assert_allclose(found[method], expected[method], atol=tolerance)


@pytest.mark.parametrize("path", FITTED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_it_predicts_prints_clones_refits_and_saves(path, tmp_path):
    expected = json.loads((path.parent / "expected.json").read_text())[path.stem]
    model, (X, y) = opened(path), data(expected["rows"])
    assert_answers(model, X[:8], expected, 1e-9)
    assert_answers(pickle.loads(pickle.dumps(model)), X[:8], expected, 1e-9)
    assert repr(clone(model)) == repr(model)
    if path.with_suffix(".npz").exists():
        save(model, tmp_path / "again.npz")
        assert_answers(load(tmp_path / "again.npz"), X[:8], expected, 1e-9)
    if not can_be_refitted(model):
        return
    weights = {"sample_weight": y < 3} if path.stem == "walkover" else {}
    first, second = (
        it.fit(X, y, **weights).predict(X[:8]).tolist() for it in (clone(model), model)
    )
    assert first == second
    is_derived = re.search("auto|compressed|costs|grown|reduced|open_set|table_words", path.stem)
    if not is_derived:  # or a fit makes another model
        assert first == expected["predict"]


class PublicUnpickler(pickle.Unpickler):
    def find_class(self, module, name):
        assert not module.startswith("duelsvm."), f"{module}.{name} is not public"
        return super().find_class(module, name)


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_new_pickle_names_only_public_classes(path):
    models = [opened(path)]
    if path in FITTED and can_be_refitted(models[0]):
        rows = json.loads((path.parent / "expected.json").read_text())[path.stem]["rows"]
        models.append(clone(models[0]).fit(*data(rows)))
    for model in models:
        assert type(PublicUnpickler(io.BytesIO(pickle.dumps(model))).load()) is type(model)


@pytest.mark.parametrize("name", ["0.1.0/search", "0.2.0/search_cells", "0.2.0/table_open_set"])
def test_a_pickle_opens_in_a_process_that_has_imported_nothing(name):
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).classes_.size)"
    given = (HERE / f"{name}.pickle").read_bytes()
    assert int(subprocess.check_output([sys.executable, "-c", code], input=given)) == 4


@pytest.mark.parametrize("name", RECORDS)
def test_each_record_is_listed_where_it_is_defined(name):
    # Otherwise it would still load, but new pickles would name its module.
    kind = record_class(name)
    assert f"{kind.__module__}.{kind.__name__}" == f"duelsvm.{RECORDS[name]}"


@pytest.mark.parametrize("name", ["svc_warm", "npsvc_warm"])
@pytest.mark.parametrize("release", ["0.1.0", "0.2.0", "0.3.0"])
def test_a_warm_start_keeps_the_pickled_duels(release, name):
    model = opened(HERE / release / f"{name}.pickle")
    assert model.n_iter_.any()
    X, y = data("dense" if name == "svc_warm" else "sparse")
    assert not model.fit(X, y).n_iter_.any()


@pytest.mark.parametrize("path", sorted(set(FILES) - set(FITTED)), ids=lambda path: path.name)
def test_a_loaded_model_was_pickled_whole(path, tmp_path):
    name, model = path.stem.removeprefix("loaded_"), opened(path)
    case = json.loads((MODEL_FILES / "expected.json").read_text())[name]
    rows = pd.DataFrame(case["rows"]) if isinstance(case["rows"], dict) else np.array(case["rows"])
    save(model, tmp_path / "again.npz")
    assert repr(clone(model)) == repr(model)
    refitted = clone(model).fit(rows, np.arange(len(rows)) % 2)
    assert set(refitted.predict(rows)) <= {0, 1}
    for each in (model, load(tmp_path / "again.npz")):
        assert each.predict(rows).tolist() == case["predict"]


def test_no_file_has_gone_missing():
    for listing in HERE.glob("*/expected.json"):
        pickles = {path.stem for path in listing.parent.glob("*.pickle")}
        assert pickles >= json.loads(listing.read_text()).keys()
    assert len(FILES) >= 248
