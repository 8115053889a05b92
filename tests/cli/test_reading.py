"""What the commands make of files: the right rows and values, or a message that names the cause."""

import io
import os
import subprocess
import sys
import unicodedata
from http.client import IncompleteRead
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sklearn.datasets
from sklearn.pipeline import Pipeline

from duelsvm import load
from duelsvm.formats import csv, tables

TRAIN = "train data -C 10 --gamma 1"
SIDE = np.arange(40) % 2
FRAME = pd.DataFrame(
    {
        "girth": (np.linspace(0, 1, 40) + 4 * SIDE).round(2),
        "lean": np.cos(np.arange(40)).round(2),
        "tree": np.array(["fir", "yew"])[SIDE],
    }
)


def write(content, name="data"):
    text = content if isinstance(content, str) else content.to_csv(index=False)
    Path(name).write_text(text, encoding="utf-8", newline="")


def predicted(outcome):
    return pd.read_csv(io.StringIO(outcome.out), dtype=str, keep_default_na=False)


@pytest.mark.parametrize("form", ["csv", "tsv", "bare", "xlsx", "parquet"])
def test_an_empty_record_has_a_prediction(form, duelsvm):
    write(FRAME)
    duelsvm(TRAIN)
    rows = pd.DataFrame({"girth": [None, 0.5, None, 4.5], "lean": [None, 0.1, None, 0.1]})
    with Path("new").open("wb") as file:
        if form in ("xlsx", "parquet"):
            (rows.to_excel if form == "xlsx" else rows.to_parquet)(file, index=False)
        else:
            rows.to_csv(
                file, sep="\t" if form == "tsv" else ",", header=form != "bare", index=False
            )
    outcome = duelsvm("predict model.npz new")
    assert (len(outcome.lines), outcome.lines[2::2]) == (5, ["fir", "yew"])
    assert "2 record(s) had only empty cells" in outcome.err


@pytest.mark.parametrize("block", [1, 1000])
def test_a_blank_line_is_a_record_only_within_a_single_column(block, duelsvm, monkeypatch):
    monkeypatch.setattr(csv, "BLOCK_CHARACTERS", block)
    monkeypatch.setattr(csv, "HEAD_LINES", 2)
    write(FRAME)
    duelsvm(TRAIN + " --drop lean")
    write("girth\n0.5\n\n4.5\n\n\n")
    assert duelsvm("predict model.npz data --keep girth").out.count("\n") == 4
    write('girth,note\n0.5,x\n\n4.5,"two\n\nparts"\n\n')
    assert predicted(duelsvm("predict model.npz data --keep note"))["note"].tolist() == [
        "x",
        "two\n\nparts",
    ]


@pytest.mark.parametrize("rows", ["4.100;2\n", "4.100,2\n", "900;2\n" * 300 + "4.100;2\n"], ids=len)
def test_a_point_that_may_mark_thousands_is_not_guessed(rows, duelsvm):
    write("rent;beds;band\n" + "".join(f"{r};2;{r > 2500}\n" for r in range(500, 5000, 100)))
    duelsvm(TRAIN + " --use rent")
    write(("rent;beds\n" if ";" in rows else "rent,beds\n") + rows, "new")
    duelsvm("predict model.npz new", fails_with="--decimal")
    assert duelsvm("predict model.npz new --decimal ,").lines[-1] == "True"


def test_kept_parquet_columns_come_back_as_stored(duelsvm):
    write(FRAME)
    duelsvm(TRAIN)
    columns = {"girth": [0.5, 4.5], "lean": [0, 0], "id": [2**61 + 1, None], "tag": [" a", "b"]}
    pq.write_table(pa.table(columns), "new")
    assert duelsvm("predict model.npz new --keep id,tag").lines[1:] == [
        f"fir,{2**61 + 1}, a",
        "yew,,b",
    ]
    for index in (pd.Index([2**61 + 1, 5, 6], name="plot"), pd.RangeIndex(7, 13, 2, name="plot")):
        FRAME[:3].set_axis(index).to_parquet("new")
        kept = predicted(duelsvm("predict model.npz new --keep plot"))["plot"]
        assert kept.tolist() == list(map(str, index))


def test_a_folder_is_read_in_the_order_of_its_numbers(duelsvm):
    write(FRAME)
    duelsvm(TRAIN)
    Path("parts").mkdir()
    for number in range(12):
        FRAME[number : number + 1].assign(n=number).to_parquet(f"parts/part.{number}.parquet")
    kept = predicted(duelsvm("predict model.npz parts --keep n"))["n"]
    assert kept.tolist() == list(map(str, range(12)))


def test_partition_keys_may_be_in_the_files_too(duelsvm):
    frame = FRAME.assign(plot=np.arange(40) // 3, tree=np.array(["a/b", "007"])[SIDE])
    polars = pytest.importorskip("polars")  # which the tests under Wine go without
    polars.DataFrame(frame.to_dict("list")).write_parquet("data", partition_by=["plot", "tree"])
    duelsvm(TRAIN + " --target tree")
    assert "plot" in load("model.npz")[0].numbers_
    answers = predicted(duelsvm("predict model.npz data --keep plot,tree"))
    assert answers["plot"].astype(int).tolist() == frame["plot"].tolist()
    assert answers["prediction"].tolist() == answers["tree"].tolist()


def test_a_bare_worksheet_keeps_its_empty_first_record_on_windows(duelsvm, monkeypatch):
    write(FRAME)
    duelsvm(TRAIN)
    rows = pd.DataFrame([[None, None], [0.5, 0.1], [4.5, 0.1]])
    rows.to_excel("new.xlsx", header=False, index=False)
    monkeypatch.setattr(os, "linesep", "\r\n")
    assert duelsvm("predict model.npz new.xlsx").lines[2:] == ["fir", "yew"]


def test_a_model_that_learned_quotes_keeps_reading_them(duelsvm):
    frame = FRAME.assign(tree="'" + FRAME["tree"] + "'")
    write(frame.assign(site="north"))
    duelsvm(TRAIN + " --target tree --drop site")
    write(frame)
    assert "(40 of 40 rows)" in duelsvm("evaluate model.npz data").out


def test_a_list_column_is_features_and_a_folder_is_one_table(duelsvm):
    frame = pd.DataFrame({"vector": FRAME.iloc[:, :2].to_numpy().tolist(), "code": "007"})
    frame.loc[SIDE == 1, "code"] = "08"
    frame.to_parquet("data", partition_cols=["code"])
    duelsvm(TRAIN)
    model = load("model.npz")
    assert model[0].output_columns()["vector"].tolist() == [0, 1]
    assert model.predict(frame).tolist() == frame["code"].tolist()
    assert duelsvm("predict model.npz data").lines[1:] == ["007"] * 20 + ["08"] * 20
    pd.DataFrame({"vector": [[1.0, 2.0], [1.0]]}).to_parquet("new")
    duelsvm("predict model.npz new", fails_with="row 2, column 'vector': it is not a list of 2")


def test_missing_words_hold_after_training_too(duelsvm):
    frame = FRAME.copy()
    frame.loc[:2, "tree"], frame.loc[5, "lean"] = "NA", -77
    write(frame)
    duelsvm(TRAIN, fails_with="--missing")
    notices = duelsvm(TRAIN + " --missing NA --missing -77").err
    assert "Skipped 3 row" in notices
    assert "Warning" not in notices
    assert "(37 of 37 rows)" in duelsvm("evaluate model.npz data").out
    write("girth,lean\n4.5,-77.0\n")
    outcome = duelsvm("predict model.npz data --keep lean")
    assert outcome.lines[1] == "yew,-77.0"
    write("girth,lean\n4.5,-77.0\n4.5,\n")
    _, marked, empty = duelsvm("predict model.npz data --top 1").lines
    assert marked == empty


@pytest.mark.parametrize(
    ("spelling", "flags"),
    [("%Y-%m-%d", ""), ("%Y/%m/%d %H:%M", ""), ("%Y-%m-%dT%H:%M:%S+02:00", "")]
    + [("%d/%m/%Y", ""), ("%d.%m.%Y", "")]
    + [(it, f" --date-format {it}") for it in ("%d-%b-%y", "%Y%m%d")],
)
def test_dates_are_numbers(spelling, flags, duelsvm):
    days = pd.date_range("2019-11-01", periods=120)
    frame = pd.DataFrame({"day": days.strftime(spelling), "year": days.year})
    write(frame[::2])
    duelsvm(TRAIN + flags)
    model = load("model.npz")
    np.testing.assert_allclose(model[0].transform(frame[:-1]).ravel(), np.linspace(-1, 1, 119))
    assert model.score(pd.DataFrame({"day": days}), days.year) > 0.95
    write(frame[1::2])
    assert (predicted(duelsvm("predict model.npz data"))["prediction"] == "2019").sum() in (30, 31)


def test_both_spellings_of_an_accent_are_one(duelsvm):
    def mixed(words):
        forms = ["NFC", "NFC", "NFD", "NFD"] * 10
        return [unicodedata.normalize(f, words[k]) for f, k in zip(forms, SIDE, strict=True)]

    write(pd.DataFrame({"town": mixed(["Zürich", "Genève"]), "tree": mixed(["chêne", "hêtre"])}))
    assert "Warning" not in duelsvm(TRAIN).err
    model = load("model.npz")
    assert (len(model.classes_), model[-1].n_features_in_) == (2, 2)
    outcome = duelsvm("predict model.npz data")
    assert (outcome.lines[1:], outcome.err) == (["chêne", "hêtre"] * 20, "")


@pytest.mark.parametrize("scale", ["minmax", "standard", "none"])
@pytest.mark.parametrize("factor", [1000, 0.001])
def test_a_column_in_other_units_is_named(scale, factor, duelsvm, monkeypatch):
    monkeypatch.setattr(tables, "CHUNK_FIELDS", 1)
    frame = FRAME.assign(girth=FRAME["girth"] + 3)
    write(frame)
    duelsvm(f"{TRAIN} --scale {scale}")
    assert duelsvm("predict model.npz data").err == ""
    write(frame.assign(girth=frame["girth"] * factor))
    assert "column(s) 'girth' lie well outside" in duelsvm("predict model.npz data").err


def test_an_export_leaves_no_stale_file(duelsvm):
    write(FRAME)
    duelsvm(TRAIN)
    duelsvm("export model.npz -o out --number-labels")
    assert len(list(Path().glob("out.*"))) == 2
    write(FRAME.assign(tree=SIDE))
    duelsvm(TRAIN + " --scale none")
    assert "Removed out.range" in duelsvm("export model.npz -o out").err
    assert not list(Path().glob("out.*"))


def test_output_is_utf8_in_any_locale(duelsvm):
    write(FRAME.replace("fir", "jodła"))
    duelsvm(TRAIN)
    command = [sys.executable, "-m", "duelsvm", "predict", "model.npz", "data"]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert output.decode().split()[1] == "jodła"


@pytest.mark.parametrize("labels", [("3", "10"), ("+1", "-1"), ("1.0", "2.0"), ("TRUE", "FALSE")])
def test_a_loaded_model_scores_labels_as_pandas_reads_them(labels, duelsvm):
    write(FRAME.assign(tree=np.array(labels)[SIDE]))
    duelsvm(TRAIN)
    model, frame = load("model.npz"), pd.read_csv("data")
    assert isinstance(model, Pipeline)
    assert model.score(frame, frame["tree"]) == 1
    assert model.score(frame, frame["tree"][::-1], sample_weight=SIDE) == 0
    assert model.predict(frame[:2]).tolist() == list(labels)


@pytest.mark.parametrize("error", [IncompleteRead(b"@rel", 90), EOFError("ended early")])
def test_a_cut_download_gets_one_line(error, duelsvm, monkeypatch):
    def fetch(**_):
        raise error

    monkeypatch.setattr(sklearn.datasets, "fetch_openml", fetch)
    assert duelsvm("train openml:61", fails_with="could not be downloaded").err.count("\n") == 1
