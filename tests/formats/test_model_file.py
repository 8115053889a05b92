import errno
import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from helpers import STRATEGIES, blobs, rbf, sparse_blobs
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from duelsvm import NPSVC, SVC, MulticlassClassifier, SVMSearchCV, TableEncoder, load, save

VERSION_1 = Path(__file__).parent / "version_1"
KEPT_MODELS = sorted(path.stem for path in VERSION_1.glob("*.npz"))


def round_trip(model, tmp_path):
    save(model, tmp_path / "model")
    return load(tmp_path / "model")


@pytest.mark.parametrize("kind", [SVC, NPSVC])
@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(("data", "n_classes"), [(blobs, 2), (sparse_blobs, 4)])
def test_every_model_comes_back_whole(kind, strategy, data, n_classes, tmp_path):
    X, y, fresh = data(60, n_classes)
    model = kind(strategy=strategy, probability=True).fit(X, np.array(list("dcba"))[y])
    loaded = round_trip(model, tmp_path)
    assert (type(loaded), loaded.get_params()) == (kind, model.get_params())
    for method in ("predict", "decision_function", "predict_proba"):
        np.testing.assert_array_equal(getattr(loaded, method)(fresh), getattr(model, method)(fresh))
    for name in ("support_", "n_support_", "intercept_", "n_iter_", "class_weight_", "shape_fit_"):
        np.testing.assert_array_equal(getattr(loaded, name), getattr(model, name))


def test_awkward_parameters_keep_their_types(tmp_path):
    X, y, _ = blobs(60, 3, spread=0.1)
    cv = RepeatedStratifiedKFold(n_splits=2, n_repeats=2, random_state=np.random.RandomState(1))
    settings = {"C": (np.inf, 2.0), "class_weight": {0: 2.0}, "class_order": np.array([2, 0, 1])}
    model = NPSVC(strategy="we", cv=cv, **settings).fit(pd.DataFrame(X, columns=list("abcde")), y)
    loaded = round_trip(model, tmp_path)
    assert repr(loaded.get_params() | {"cv": 0}) == repr(model.get_params() | {"cv": 0})
    assert loaded.cv.get_n_splits() == 4
    assert loaded.feature_names_in_.tolist() == list("abcde")
    np.testing.assert_array_equal(loaded.pair_errors_, model.pair_errors_)


def test_what_holds_code_is_refused(tmp_path):
    X, y, _ = blobs()
    for model in (
        MulticlassClassifier(LogisticRegression()),
        SVC(kernel=lambda A, B: rbf(A, B, 1)),
    ):
        with pytest.raises(TypeError, match="pickle"):
            save(model.fit(X, y), tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_a_full_disk_leaves_the_old_file_whole(tmp_path, monkeypatch):
    model, path = SVC().fit(*blobs()[:2]), tmp_path / "model.npz"
    save(model, path)
    before = path.read_bytes()

    def fill_the_disk(file, **_):
        file.write(b"PK half of it")
        file.flush()
        assert path.read_bytes() == before  # which is what a kill would leave
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        save(model, path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


def kept_case(name):
    case = json.loads((VERSION_1 / "expected.json").read_text())[name]
    rows = case["rows"]
    return pd.DataFrame(rows) if isinstance(rows, dict) else np.array(rows), case


@pytest.mark.parametrize("name", KEPT_MODELS)
def test_version_1_files_open_for_good(name):
    model, (rows, expected) = load(VERSION_1 / f"{name}.npz"), kept_case(name)
    assert model.predict(rows).tolist() == expected["predict"]
    for method in expected.keys() & {"decision_function", "predict_proba"}:
        np.testing.assert_allclose(getattr(model, method)(rows), expected[method], atol=1e-9)


def test_no_version_1_file_has_gone_missing():
    assert sorted(json.loads((VERSION_1 / "expected.json").read_text())) == KEPT_MODELS


def rewritten(source, path, change):
    with np.load(source) as archive:
        arrays = dict(archive)
    document = json.loads(arrays.pop("model").tobytes())
    change(document, arrays)
    np.savez(path, model=np.frombuffer(json.dumps(document).encode(), np.uint8), **arrays)
    return path


def test_every_model_has_the_same_layout(tmp_path):
    X, y, _ = blobs()
    cases = {
        (): SVC(),
        ("table",): make_pipeline(TableEncoder(), SVC()),
        ("table", "scaler"): make_pipeline(TableEncoder(), StandardScaler(), SVC()),
    }
    for types, model in cases.items():
        save(model.fit(X, y), tmp_path / "m.npz")
        with np.load(tmp_path / "m.npz") as arrays:
            document = json.loads(arrays["model"].tobytes())
            assert ("step0_centre" in arrays) == bool(types)
        keys = {"format", "version", "steps", "classifier_name", "classifier", "origin"}
        assert document.keys() == keys
        assert document["version"] == 4
        assert tuple(step["type"] for step in document["steps"]) == types


def test_a_newer_version_says_to_upgrade(tmp_path):
    newer = rewritten(
        VERSION_1 / "svc.npz", tmp_path / "m.npz", lambda document, _: document.update(version=5)
    )
    with pytest.raises(ValueError, match=r"version 5.*upgrade"):
        load(newer)


def test_a_file_that_would_unpack_too_far_is_refused(tmp_path):
    np.savez_compressed(tmp_path / "m.npz", model=np.zeros(2**27, np.uint8))
    with pytest.raises(ValueError, match="past the limit"):
        load(tmp_path / "m.npz")


def test_an_array_may_not_claim_more_than_it_holds(tmp_path):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "|u1", "fortran_order": False, "shape": (2**45,)}
    )
    with zipfile.ZipFile(tmp_path / "m.npz", "w") as archive:
        archive.writestr("model.npy", header.getvalue())
    with pytest.raises(ValueError, match="stated size"):
        load(tmp_path / "m.npz")


def alter(rng, document, arrays):
    if rng.random() < 0.3:
        holder, key = document, None
        while key is None or (isinstance(holder[key], dict) and holder[key] and rng.random() < 0.9):
            holder = holder if key is None else holder[key]
            key = rng.choice(list(holder))
        holder[key] = [None, -1, 10**12, 0.5, "ovr", "apbdt", "we", "NPSVC", [], [3, 1], True][
            rng.integers(11)
        ]
        return
    name = rng.choice(list(arrays))
    array, way = arrays.pop(name), rng.integers(5)
    if way == 0 and array.size and array.dtype.kind == "i":
        array.flat[rng.integers(array.size)] = rng.choice([-1, 0, 1, 3, 10**6, -(10**6)])
    if way < 4:
        arrays[name] = [array, array[:-1], np.concatenate([array, array]), array[::-1]][way]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", KEPT_MODELS)
@pytest.mark.parametrize("is_saved_again", [False, True])
def test_an_altered_file_is_refused_or_safe_to_run(name, is_saved_again, tmp_path):
    source = VERSION_1 / f"{name}.npz"
    if is_saved_again:
        save(load(source), tmp_path / "again.npz")
        source = tmp_path / "again.npz"
    rng, (rows, _), n_refused = np.random.default_rng(0), kept_case(name), 0
    for _ in range(120):
        path = rewritten(source, tmp_path / "m.npz", lambda *parts: alter(rng, *parts))
        try:
            model = load(path)
            assert set(model.predict(rows)) <= set(model.classes_)
            assert len(model.decision_function(rows)) == len(rows)
        except ValueError:
            n_refused += 1
    assert n_refused > 50


def test_damaged_bytes_are_refused_or_change_nothing(tmp_path):
    rng, whole = np.random.default_rng(0), (VERSION_1 / "table.npz").read_bytes()
    (rows, expected), path = kept_case("table"), tmp_path / "m.npz"
    for place in rng.integers(len(whole), size=150):
        path.write_bytes(whole[:place])
        with pytest.raises(ValueError, match="Cannot load"):
            load(path)
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            model = load(path)
        except ValueError:
            continue
        np.testing.assert_allclose(
            model.decision_function(rows), expected["decision_function"], atol=1e-9
        )


def test_a_sparse_model_stays_sparse():
    assert sp.issparse(load(VERSION_1 / "libsvm_data.npz")[-1].support_vectors_)


def test_save_names_a_mistaken_call(tmp_path):
    search = SVMSearchCV(SVC(), {"C": [1]}, refit=False).fit(*blobs()[:2])
    with pytest.raises(TypeError, match="the model first"):
        save(tmp_path / "model", search)
    with pytest.raises(ValueError, match="refit=True"):
        save(search, tmp_path / "model")
