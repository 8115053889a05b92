"""``export --format onnx|c`` and ``train --max-vectors``."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from exports import run_c, run_onnx
from helpers import blobs, sparse_blobs
from sklearn.datasets import dump_svmlight_file

from duelsvm import load


@pytest.fixture
def table(duelsvm):
    X, y, _ = blobs(400, 4, 4)
    frame = pd.DataFrame(
        {"side": np.where(X[:, 0] > 0, "left", "right"), "size": 50 * X[:, 1] + 900}
    )
    frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta((20 * X[:, 2]).round(), "D")
    frame = frame.assign(mass=X[:, 3], label=np.array(list("abcd"))[y])
    frame.loc[::9, "size"], frame.loc[::13, "side"] = np.nan, None
    frame.to_csv("a.csv", index=False)
    return frame


def coded(frame, inputs):
    def values(entry):
        column = frame[entry["column"]]
        if "equals" in entry:
            return np.where(column.isna(), np.nan, column == entry["equals"])
        return (column - pd.Timestamp(0)).dt.days if "date" in entry else column

    return np.column_stack([values(entry) for entry in inputs]).astype(np.float32)


def assert_exports_agree(duelsvm, data, X, folder):
    expected = duelsvm(f"predict model.npz {data}").lines[1:]
    assert run_onnx(onnx.load("model.onnx"), X)[0].tolist() == expected
    numbers, _ = run_c(Path("model.c").read_text(), X, folder)
    assert load("model.npz").classes_[numbers].tolist() == expected


@pytest.mark.parametrize("flags", ["", "--scale standard --probability --max-vectors 30"])
def test_an_export_scales_fills_and_says_how_to_code_text(duelsvm, table, flags, tmp_path):
    duelsvm(f"train a.csv -C 3 --gamma 0.5 {flags}")
    for kind in ("onnx", "c"):
        assert (
            "Code the column(s) 'day', 'side'" in duelsvm(f"export model.npz --format {kind}").err
        )
    X = coded(table, json.loads(Path("model.c.inputs.json").read_text()))
    assert_exports_agree(duelsvm, "a.csv", X, tmp_path)


def test_a_model_of_sparse_data_is_exported_with_its_scaling(duelsvm, tmp_path):
    X, y, _ = sparse_blobs()
    dump_svmlight_file(7 * X.toarray(), y, "a.svm", zero_based=False)
    duelsvm("train a.svm -C 3 --gamma 0.1")
    for kind in ("onnx", "c"):
        duelsvm(f"export model.npz --format {kind}")
    rows = 7 * X.toarray()[:, : load("model.npz")[0].width_].astype(np.float32)
    assert_exports_agree(duelsvm, "a.svm", rows, tmp_path)


def test_values_that_float32_cannot_hold_are_exported_as_float64(duelsvm, table):
    table.assign(mass=table.mass + 1e9).to_csv("a.csv", index=False)
    duelsvm("train a.csv -C 3 --gamma 0.5")
    said = duelsvm("export model.npz --format c")
    assert said.err.count("takes float64, because float32 is too coarse for column(s) 'mass'.") == 1
    assert "float64 values" in said.out
    assert "int model_predict(const double *row)" in Path("model.c").read_text()
    assert "too coarse" not in duelsvm("export model.npz --format c --double --name fine").err
    assert "int fine_predict(const double *row)" in Path("model.c").read_text()


@pytest.mark.parametrize(
    ("flags", "command", "message"),
    [
        ("--cell-size 100", "export model.npz --format onnx", "CellClassifier cannot"),
        ("--cell-size 100", "export model.npz --format c", "CellClassifier cannot"),
        ("--reject-rate .1", "export model.npz --format onnx", "drop its threshold"),
        ("--reject-rate .1", "export model.npz --format c", "drop its threshold"),
        ("--strategy we", "export model.npz --format onnx", "export to C"),
        ("--max-vectors 20", "export model.npz --number-labels", "compressed model cannot"),
        ("--max-vectors 20", "update model.npz --remove a -o new.npz", "compressed model cannot"),
        ("", "export model.npz --format c --name a;b", "letters, digits"),
        ("", "export model.npz --format onnx --name a", "does not apply"),
        ("", "train a.csv --max-vectors 9 --cell-size 99 -o b.npz", "cannot be combined"),
        ("", "train a.csv --max-vectors 9 --reject-rate .1 -o b.npz", "cannot be combined"),
        ("", "train a.csv --max-vectors 3 -o b.npz", "at least 4"),
    ],
)
def test_a_refusal_leaves_no_file(duelsvm, table, flags, command, message):
    duelsvm(f"train a.csv -C 1 --gamma 1 {flags}")
    duelsvm(command, fails_with=message)
    assert sorted(path.name for path in Path().iterdir()) == ["a.csv", "model.npz"]


def test_max_vectors_reports_size_and_score_before_and_after(duelsvm, table):
    flags = "-C 1 --gamma 1 --test-size 0.3"
    full = json.loads(duelsvm(f"train a.csv {flags} -o full.npz --json").out)
    small = json.loads(duelsvm(f"train a.csv {flags} --max-vectors 25 --json").out)
    before, after = small["compression"]["before"], small["compression"]["after"]
    assert (before["score"], after["score"]) == (full["test_score"], small["test_score"])
    assert (before["vectors"], after["vectors"]) == (len(load("full.npz")[-1].support_), 25)
    sizes = [Path(it).stat().st_size for it in ("full.npz", "model.npz")]
    # They are measured before the summary, which tells of them, goes into the file.
    assert [before["bytes"], after["bytes"]] == pytest.approx(sizes, abs=1000)
    assert "on the training rows" in duelsvm("train a.csv -C 1 --gamma 1 --max-vectors 25").out
    assert "25 shared vectors" in duelsvm("inspect model.npz").out


def test_percentages_and_times_of_day_are_described(duelsvm, table):
    clock = [f"{k % 24}:30" for k in range(len(table))]
    table.assign(mass=[f"{it:.0%}" for it in table.mass], day=clock).to_csv("a.csv", index=False)
    duelsvm("train a.csv -C 1 --gamma 1")
    assert "'mass'" in duelsvm("export model.npz --format c").err
    inputs = json.loads(Path("model.c.inputs.json").read_text())
    assert {"column": "mass", "percent": "35% is 0.35"} in inputs
    assert {"column": "day", "date": "days since midnight"} in inputs


@pytest.mark.skipif(os.name == "nt", reason="needs symbolic links")
def test_an_export_to_a_device_has_no_file_beside_it(duelsvm, table):
    duelsvm("train a.csv -C 1 --gamma 1")
    Path("sink").symlink_to(os.devnull)
    assert "its own list of inputs" in duelsvm("export model.npz --format c -o sink").err
    assert not list(Path().glob("*.json"))
