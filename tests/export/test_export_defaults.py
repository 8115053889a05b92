"""With no options, an export gives the model's answers and harms no other file."""

import json
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from exports import convert, run_c, run_on_columns, run_onnx
from helpers import blobs
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    AdaBoostClassifier,
    BaggingClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from duelsvm import SVC, AutoClassifier, SVMSearchCV, TableEncoder, compress, save
from duelsvm.export import to_c, to_libsvm, to_onnx
from duelsvm.formats import portable

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")


def scaled(svm):
    return make_pipeline(StandardScaler(), svm)


@pytest.mark.parametrize("model", [scaled(SVC()), AutoClassifier()])
def test_a_timestamp_is_exported_as_float64(model, tmp_path):
    X, y, fresh = blobs(120, 3, 2)
    X, fresh = (rows * [60, 1] + [1.7e9, 0] for rows in (X, fresh))
    model.fit(X, y)
    with pytest.warns(UserWarning, match="takes float64"):
        graph = to_onnx(model)
    with pytest.warns(UserWarning, match="takes float64"):
        source = to_c(model)
    assert np.array_equal(run_onnx(graph, fresh)[0], model.predict(fresh))
    assert np.array_equal(run_c(source, fresh, tmp_path)[0], model.predict(fresh))
    with pytest.warns(UserWarning, match="some answers may differ"):
        assert "const float *row" in to_c(model, dtype=np.float32)


def test_large_whole_numbers_and_idle_columns_stay_float32():
    X, y, _ = blobs(120, 3, 3)
    assert "const float *row" in to_c(scaled(SVC()).fit(X.round() + 1e6, y))
    assert "const float *row" in to_c(SVC().fit(X * [1, 1, 1e-7] + [0, 0, 1], y))


def test_a_linear_model_of_far_rows_keeps_its_intercept(tmp_path):
    X, y, fresh = blobs(120, 3, 2)
    X, fresh = X + 1e7, fresh + 1e7
    model = SVC(kernel="linear").fit(X, y)
    with pytest.warns(UserWarning, match="takes float64"):
        graph = to_onnx(model)
    assert np.array_equal(run_onnx(graph, fresh)[0], model.predict(fresh))
    numbers = run_c(to_c(model, dtype=np.float64), fresh, tmp_path)[0]
    assert np.array_equal(numbers, model.predict(fresh))


def test_a_steep_sigmoid_counts():
    X, y, fresh = blobs(600, 3, 2)
    model = SVC(gamma=1e-5, probability=True).fit(X, y)
    with pytest.warns(UserWarning, match="takes float64"):
        graph = to_onnx(model)
    np.testing.assert_allclose(run_onnx(graph, fresh)[1], model.predict_proba(fresh), atol=1e-4)


def test_a_sigmoid_kernel_that_has_levelled_off_stays_float32():
    X, y, fresh = blobs(300, 3, 4)
    model = SVC(kernel="sigmoid", gamma=0.01, coef0=-1).fit(100 * X, y)
    rows = 100 * fresh.astype("f")
    assert np.array_equal(run_onnx(to_onnx(model), rows)[0], model.predict(rows))


def test_a_number_that_marks_a_gap_is_one_in_every_export(tmp_path):
    X, y, fresh = blobs(120, 3, 2)
    X[::7, 0] = fresh[::2, 0] = 99.9
    model = make_pipeline(TableEncoder(missing=["99.9"]), SVC()).fit(X, y)
    rows = fresh.astype("f")
    assert np.array_equal(run_onnx(to_onnx(model), rows)[0], model.predict(fresh))
    assert np.array_equal(run_c(to_c(model), rows, tmp_path)[0], model.predict(fresh))
    with pytest.raises(ValueError, match=r"takes 99\.9 for a gap"):
        to_libsvm(model, tmp_path / "model")


def test_raw_columns_match_each_value_on_its_own():
    towns = pd.DataFrame({"town": ["Bern", "Genf", "New_York", "2"] * 10})
    model = make_pipeline(TableEncoder(), SVC()).fit(towns, [0, 1, 2, 3] * 10)
    fresh = pd.DataFrame({"town": ["GENF", "genf", "BERN", "bern", "new york", "2.0"]})
    assert run_on_columns(to_onnx(model, inputs="columns"), fresh)[0].tolist() == [1, 1, 0, 0, 2, 3]


def test_dates_units_durations_and_ticks_are_exported_as_described(duelsvm, tmp_path):
    def table(X):
        days, months, seconds = (100 + 9 * X[:, :3]).round().astype(int).T
        is_ticked = X[:, 3] > 0
        written = {
            "day": pd.to_datetime(19_000 + days, unit="D"),
            "term": [f"{it} months" for it in months],
            "lap": pd.to_timedelta(seconds, unit="s"),
            "paid": np.where(is_ticked, "x", None),
        }
        coded = {"day": 19_000 + days, "term": months, "lap": seconds}
        return pd.DataFrame(written), pd.DataFrame(written | coded)

    X, y, fresh = blobs(200, 3, 4)
    model = make_pipeline(TableEncoder(), SVC()).fit(table(X)[0], y)
    written, coded = table(fresh + np.array([9, 0, 0, 0]))  # past the last day of training
    save(model, "a.npz")
    said = duelsvm("export a.npz --format onnx --inputs columns")
    assert "Code the column(s) 'day', 'term', 'lap' as" in said.err
    expected = model.predict(written)
    for given in (coded, coded.fillna({"paid": "no"})):
        assert np.array_equal(run_on_columns(onnx.load("a.onnx"), given)[0], expected)
    inputs = json.loads(Path("a.onnx.inputs.json").read_text())
    columns = [
        coded[it["column"]].fillna("") == it["equals"] if "equals" in it else coded[it["column"]]
        for it in inputs
    ]
    rows = np.column_stack(columns).astype("f")
    assert np.array_equal(run_c(to_c(model), rows, tmp_path)[0], expected)
    for name in ("day", "paid"):
        alone = make_pipeline(TableEncoder(), SVC()).fit(table(X)[0][["term", name]], y)
        with pytest.raises(ValueError, match=name):
            to_libsvm(alone, "a.model")


def test_the_limit_counts_a_graphs_dense_coefficients(monkeypatch):
    X, y, _ = blobs(300, 30, 2)
    model = compress(SVC().fit(X, y), X, y, n_vectors=120)
    monkeypatch.setattr(portable, "MAX_VALUES", 435 * len(model.support_vectors_))
    assert "model_predict" in to_c(model)
    with pytest.raises(ValueError, match="the limit is"):
        to_onnx(model)


INNER = {
    "pipeline": scaled(SVC(probability=True)),
    "grid": GridSearchCV(scaled(SVC(probability=True)), {"svc__C": [2]}, cv=2),
    "search": scaled(SVMSearchCV(SVC(probability=True), {"C": [2]}, cv=2)),
}
EXACT = {
    "calibrated": lambda inner: CalibratedClassifierCV(inner, cv=2),
    "stacked": lambda inner: StackingClassifier([("svm", inner)], cv=2),
    "final": lambda inner: StackingClassifier([("svm", SVC(probability=True))], inner, cv=2),
    "bagged": lambda inner: BaggingClassifier(inner, 2, bootstrap=False, random_state=0),
}


def assert_converts(model, n_classes):
    X, y, fresh = blobs(120, n_classes)
    rows = fresh.astype("f")
    labels, shares = convert(model.fit(X, np.array(list("cab"))[y]), rows)
    assert np.array_equal(labels, model.predict(rows))
    np.testing.assert_allclose(shares, model.predict_proba(rows), atol=1e-3)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("inner", INNER)
@pytest.mark.parametrize("outer", EXACT)
def test_skl2onnx_sees_through_pipelines_and_searches(outer, inner, n_classes):
    assert_converts(EXACT[outer](INNER[inner]), n_classes)


@pytest.mark.parametrize(
    "model",
    [
        CalibratedClassifierCV(scaled(SVC()), cv=2),
        StackingClassifier([("svm", INNER["pipeline"])], stack_method="decision_function", cv=2),
        scaled(SVC(kernel="laplacian", probability=True)),
        AutoClassifier(),
    ],
)
def test_skl2onnx_converts(model):
    assert_converts(model, 3)


@pytest.mark.parametrize(
    "model",
    [
        *map(OneVsRestClassifier, INNER.values()),
        OneVsOneClassifier(SVC(probability=True)),
        AdaBoostClassifier(SVC(C=100, probability=True), n_estimators=2),
        VotingClassifier([("svm", INNER["pipeline"])], flatten_transform=False),
        CalibratedClassifierCV(INNER["pipeline"], method="isotonic", cv=2),
        CalibratedClassifierCV(BaggingClassifier(SVC(probability=True), 2), cv=2),
    ],
)
def test_skl2onnx_refuses_what_it_would_get_wrong(model):
    with pytest.raises(ValueError, match="would not give"):
        assert_converts(model, 3)


def test_skl2onnx_points_a_model_of_a_table_to_to_onnx():
    X, y, fresh = blobs(60, 2, 2)
    frame = pd.DataFrame({"size": X[:, 0], "side": np.where(y, "left", "right")})
    for model in (AutoClassifier(), make_pipeline(TableEncoder(), SVC())):
        with pytest.raises(ValueError, match="to_onnx"):
            convert(model.fit(frame, y), fresh.astype("f"))


def save_model(name, C=1, scale="minmax"):
    save(make_pipeline(TableEncoder(scale), SVC(C=C)).fit(*blobs(40, 2, 2)[:2]), name)


@pytest.mark.parametrize(
    ("kind", "name"), [("c", "a.c"), ("onnx", "a.onnx"), ("libsvm", "a.model")]
)
def test_a_default_name_replaces_only_an_earlier_export(kind, name, duelsvm):
    save_model("a.npz")
    Path(name).write_text("mine")
    duelsvm(f"export a.npz --format {kind}", fails_with=f"{name} exists")
    assert Path(name).read_text() == "mine"
    duelsvm(f"export a.npz --format {kind} -o {name}")
    earlier = Path(name).read_bytes()
    save_model("a.npz", C=5)
    duelsvm(f"export a.npz --format {kind}")
    assert Path(name).read_bytes() != earlier


def test_another_models_export_and_an_edited_one_are_kept(duelsvm):
    save_model("a.npz")
    save_model("b.npz")
    for kind in ("c", "onnx"):
        duelsvm(f"export b.npz --format {kind} -o a.{kind}")
        duelsvm(f"export a.npz --format {kind}", fails_with="exists")
    duelsvm("export b.npz --format c")
    Path("b.c").write_bytes(Path("b.c").read_bytes() + b"int main(void) {}\n")
    duelsvm("export b.npz --format c", fails_with="exists")


def test_a_users_files_beside_an_export_are_kept(duelsvm):
    mine = {"a.model.range": "x\n-1 1\n1 0 5\n", "a.model.labels": "?", "a.c.inputs.json": "[1]"}
    for name, text in mine.items():
        Path(name).write_text(text)
    save_model("a.npz", scale="none")
    for kind in ("libsvm", "libsvm", "c"):
        duelsvm(f"export a.npz --format {kind}")
    duelsvm("export a.npz --number-labels", fails_with="a.model.labels")
    save_model("a.npz")
    duelsvm("export a.npz", fails_with="a.model.range")
    assert {name: Path(name).read_text() for name in mine} == mine
