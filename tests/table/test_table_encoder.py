"""The command line's encoding, in Python."""

import datetime
import shutil
import subprocess

import numpy as np
import pandas as pd
import polars as pl
import pytest
from exports import run_onnx
from helpers import blobs, loans
from sklearn.compose import make_column_transformer
from sklearn.datasets import dump_svmlight_file
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, OneHotEncoder, StandardScaler

from duelsvm import SVC, SVMSearchCV, TableEncoder, load, save
from duelsvm.export import to_libsvm, to_onnx

FRAME, Y = loans()
FRESH, _ = loans(seed=1)


def test_it_fills_encodes_and_scales_as_scikit_learns_parts_do():
    text = make_pipeline(
        SimpleImputer(strategy="most_frequent"), OneHotEncoder(sparse_output=False)
    )
    columns = make_column_transformer(
        (SimpleImputer(strategy="median"), ["income", "years"]),
        (text, ["job", "home"]),
        verbose_feature_names_out=False,
    )
    theirs = make_pipeline(columns, MinMaxScaler((-1, 1))).set_output(transform="pandas").fit(FRAME)
    ours = TableEncoder().set_output(transform="pandas").fit(FRAME)
    pd.testing.assert_frame_equal(ours.transform(FRESH), theirs.transform(FRESH), check_like=True)
    assert ours.feature_names_in_.tolist() == FRAME.columns.tolist()


def test_polars_gives_the_same_features():
    columns = {
        "size": [1, None, 3],
        "kind": ["a", None, "b"],
        "flag": [True, None, False],
        "born": [datetime.date(2020, 1, 1), None, datetime.date(2021, 5, 1)],
        "vector": [[1.0, 2.0], None, [0.0, 5.0]],
        "level": ["1", "2", "1"],
    }
    frames = (
        pd.DataFrame(columns).astype({"level": "category"}),
        pl.DataFrame(columns).cast({"level": pl.Categorical}),
    )
    first, second = (TableEncoder().fit(frame) for frame in frames)
    assert first.get_feature_names_out().tolist() == [
        *("size", "born", "vector_0", "vector_1", "kind_a", "kind_b"),
        *("flag_False", "flag_True", "level_1", "level_2"),
    ]
    np.testing.assert_array_equal(first.transform(frames[0]), second.transform(frames[1]))
    assert second.set_output(transform="polars").transform(frames[1]).shape == (3, 10)


def test_python_and_the_command_make_one_model(duelsvm):
    extra = {
        "id": np.arange(len(Y)) * 7,
        "name": [f"person {k}" for k in range(len(Y))],
        "void": np.nan,
    }
    frame = FRAME.assign(**extra)
    frame.assign(label=Y).to_csv("loans.csv", index=False)
    duelsvm("train loans.csv -C 3 --gamma 0.05")
    with pytest.warns(UserWarning, match="leaves out column") as caught:
        model = make_pipeline(TableEncoder(), SVC(C=3, gamma=0.05)).fit(frame, Y)
    assert len(caught) == 3
    assert (model.decision_function(FRESH) == load("model.npz").decision_function(FRESH)).all()


@pytest.mark.parametrize("more", [[], [StandardScaler()]], ids=["alone", "with a scaler"])
@pytest.mark.parametrize("output", ["default", "pandas"])
def test_a_pipeline_is_searched_saved_exported_and_used_by_the_commands(more, output, duelsvm):
    pipeline = make_pipeline(TableEncoder(), *more, SVC()).set_output(transform=output)
    grid = {"svc__C": [0.1, 10], "tableencoder__scale": ["minmax", "standard"]}
    search, peer = (kind(pipeline, grid).fit(FRAME, Y) for kind in (SVMSearchCV, GridSearchCV))
    np.testing.assert_allclose(
        *(it.cv_results_["mean_test_score"] for it in (search, peer)), atol=0.01
    )
    save(search, "model.npz")
    loaded, expected = load("model.npz"), search.predict(FRESH)
    assert list(loaded.named_steps) == list(pipeline.named_steps)
    assert (loaded.predict(FRESH) == expected).all()

    FRESH.assign(label=expected).iloc[:, ::-1].to_csv("fresh.csv", index=False)
    assert duelsvm("predict model.npz fresh.csv").lines[1:] == expected.tolist()
    scored = duelsvm("evaluate model.npz fresh.csv --importance")
    assert "100.00%" in scored.lines[0]
    assert "Warning" not in scored.err
    unscaled = TableEncoder(scale="none").fit(FRAME).transform(FRESH)
    assert (run_onnx(to_onnx(search, dtype=float), unscaled)[0] == expected).all()


def test_every_way_in_matches_labels_by_one_rule(duelsvm):
    duelsvm("train sklearn:iris -C 1 --gamma 1")
    model = load("model.npz")
    rows = pd.DataFrame([[5.0, 3.4, 1.5, 0.2]] * 3, columns=model.feature_names_in_)
    rows.assign(target="Setosa").to_csv("new.csv", index=False)
    assert model.score(rows, ["Setosa"] * 3) == 1
    assert "100.00%" in duelsvm("evaluate model.npz new.csv").lines[0]
    assert "setosa" not in model.without_classes(["SETOSA"]).classes_
    duelsvm("update model.npz new.csv -o new.npz", fails_with="already has the class 'setosa'")
    with pytest.raises(ValueError, match="already has the class 'setosa'"):
        model.with_classes(rows, ["Setosa"] * 3)


@pytest.mark.parametrize(
    ("encoder", "X", "complaint"),
    [
        (TableEncoder(scale="robust"), FRAME, "scale must be"),
        (TableEncoder(missing="n/a"), FRAME, "list of words"),
        (TableEncoder(text="job"), FRAME, "list of columns"),
        (TableEncoder(use=["jobs"]), FRAME, "'jobs' is not among the columns"),
        (TableEncoder(text=["job"], words=["job"]), FRAME, "both name"),
        (TableEncoder(), FRAME[:0], "0 sample"),
        (TableEncoder(), FRAME["job"], "Expected a table"),
        (TableEncoder(), FRAME[["job", "job"]], "more than one column"),
    ],
)
def test_bad_input_is_named(encoder, X, complaint):
    with pytest.raises((ValueError, TypeError), match=complaint):
        encoder.fit(X)


@pytest.mark.skipif(not shutil.which("svm-predict"), reason="needs LIBSVM's programs")
def test_to_libsvm_joins_the_steps_for_svm_scale(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y, fresh = blobs()
    model = make_pipeline(TableEncoder(), StandardScaler(), SVC(break_ties=False)).fit(X, y)
    with pytest.raises(ValueError, match="Give a path"):
        to_libsvm(model)
    assert to_libsvm(model, "model") == to_libsvm(model[-1]) == (tmp_path / "model").read_text()
    dump_svmlight_file(fresh, y, "rows", zero_based=False)
    subprocess.run(
        "svm-scale -r model.range rows > scaled && svm-predict scaled model out",
        shell=True,
        check=True,
    )
    assert (np.loadtxt("out") == model.predict(fresh)).all()
