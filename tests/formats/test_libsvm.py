"""LIBSVM's data and models, against the real programs where they are installed."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import blobs, sparse_blobs
from sklearn.pipeline import make_pipeline

from duelsvm import SVC, AutoClassifier, TableEncoder, load, save
from duelsvm.export import to_libsvm
from duelsvm.formats.libsvm import LibsvmFile

needs_libsvm = pytest.mark.skipif(not shutil.which("svm-train"), reason="needs libsvm-tools")


def write_rows(name, X, y, first=1):
    rows = X.toarray() if hasattr(X, "toarray") else X
    pairs = [" ".join(f"{k}:{x:.4f}" for k, x in enumerate(row, first) if x) for row in rows]
    Path(name).write_text("".join(f"{label} {row}\n" for label, row in zip(y, pairs, strict=True)))


def run(command):
    return subprocess.run(command.split(), check=True, capture_output=True, text=True).stdout


def test_the_formats_oddities_are_read():
    lines = ["# made by hand", "", "cat qid:7 3:1.5 1:-2e-1 # unsorted", "+1", "2:4"]
    X, labels = LibsvmFile(lines).whole()
    assert X.toarray().tolist() == [[0, -0.2, 0, 1.5], [0, 0, 0, 0], [0, 0, 4, 0]]
    assert labels.tolist() == ["cat", "+1", ""]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ("2:1 1:1 2:3", "repeated"),
        ("1:nan", "finite"),
        ("1:1e999", "infinite"),
        ("9999999999:1", "limit"),
    ],
)
def test_a_bad_entry_names_its_line(bad, cause):
    with pytest.raises(ValueError, match=f"line 3.*{cause}"):
        LibsvmFile(["a 1:1", "", f"b {bad}", "c 1:1"]).whole()


def test_columns_do_not_shift_with_another_base_or_width(duelsvm):
    Path("train").write_text("a 0:1\nb 1:1\nc 2:1\nd 3:1\n" * 3)
    duelsvm("train train -C 10 --gamma 1")
    for rows in ("? 1:1\n? 2:1\n", "? 1:1 50:7\n? 2:1\n"):
        Path("test").write_text(rows)
        assert duelsvm("predict model.npz test").lines == ["prediction", "b", "c"]


@needs_libsvm
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf", "sigmoid"])
@pytest.mark.parametrize("source", ["table", "sparse"])
def test_libsvm_gives_an_exported_models_answers(kernel, source, duelsvm):
    X, y, fresh = blobs(300, 12, 4) if source == "table" else sparse_blobs()
    if source == "table":
        X, fresh = X * [1, 50, 1, 0] + 3, fresh * [1, 50, 1, 1] + 3
        pd.DataFrame(X, columns=list("abcd")).assign(y=y).to_csv("train", index=False)
    else:
        write_rows("train", X, y)
    write_rows("test", fresh, y)
    duelsvm(f"train train -C 5 --gamma 0.1 --kernel {kernel} --no-break-ties")
    assert "tied votes" not in duelsvm("export model.npz --format libsvm -o exported").err
    Path("scaled").write_text(run("svm-scale -r exported.range test"))
    run("svm-predict scaled exported answers")
    assert Path("answers").read_text().split() == duelsvm("predict model.npz test").lines[1:]


@needs_libsvm
@pytest.mark.parametrize("kernel", range(4))
@pytest.mark.parametrize("n_classes", [2, 9])
def test_an_imported_model_gives_libsvms_answers(kernel, n_classes, duelsvm):
    X, y, fresh = blobs(300, n_classes, 4, 2.0)
    write_rows("train", X[:, :3], 5 - 3 * y)
    write_rows("test", fresh * [1, 1, 1, 0.3], 5 - 3 * y)  # wider than the model knows
    run(f"svm-train -q -t {kernel} -g 0.2 train theirs")
    accuracy = float(run("svm-predict test theirs answers").split()[2].rstrip("%"))
    expected = Path("answers").read_text().split()
    save(load("theirs"), "ours.npz")
    for model in ("theirs", "ours.npz"):
        assert duelsvm(f"predict {model} test").lines[1:] == expected
    assert f"{accuracy:.2f}%" in duelsvm("evaluate theirs test").out
    duelsvm("export ours.npz -o again")
    run("svm-predict test again answers")
    assert Path("answers").read_text().split() == expected


@needs_libsvm
def test_other_kinds_and_cut_files_are_refused(duelsvm):
    write_rows("train", *blobs(20, 3, 2)[:2])
    run("svm-train -q -s 3 train regression")
    duelsvm("inspect regression", fails_with="epsilon_svr")
    run("svm-train -q train whole")
    whole = Path("whole").read_bytes()
    for length in range(0, len(whole), 7):
        Path("cut").write_bytes(whole[:length])
        with pytest.raises(ValueError, match="Cannot load"):
            load("cut")


@pytest.mark.parametrize(
    ("options", "cause"),
    [("--learner npsvm", "NPSVC"), ("--strategy ddag", "'ddag'"), ("", "--number-labels")],
)
def test_what_the_format_cannot_express_is_refused(options, cause, duelsvm):
    duelsvm(f"train sklearn:iris -C 1 --gamma 1 {options}")
    duelsvm("export model.npz", fails_with=cause)
    assert [path.name for path in Path().iterdir()] == ["model.npz"]


def test_an_automatic_model_is_refused_with_advice_that_works(duelsvm):
    X, y, _ = blobs(60, 3)
    model = AutoClassifier().fit(X, y)
    with pytest.raises(ValueError, match=r"`auto=False`.*pipeline of TableEncoder and SVC"):
        to_libsvm(model, "exported")
    save(model, "model.npz")
    duelsvm("export model.npz -o exported", fails_with="--no-auto")
    assert not list(Path().glob("exported*"))

    assert "nr_class 3" in to_libsvm(make_pipeline(TableEncoder(), SVC()).fit(X, y), "exported")
    write_rows("train", X, y)
    duelsvm("train train --no-auto -o model.npz")
    duelsvm("export model.npz -o plain")
    assert "nr_class 3" in Path("plain").read_text()


def test_text_labels_can_be_numbered_and_tie_breaking_is_mentioned(duelsvm):
    duelsvm("train sklearn:iris -C 1 --gamma 1")
    assert "tied votes" in duelsvm("export model.npz --number-labels").err
    assert Path("model.model.labels").read_text().split() == [
        "1,setosa",
        "2,versicolor",
        "3,virginica",
    ]
    np.testing.assert_array_equal(load("model.model").classes_, [1, 2, 3])
