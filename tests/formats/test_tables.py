"""Tables as people save them give the clean file's result, or a message that names the cause."""

import gzip
import io
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import blobs

from duelsvm import load
from duelsvm.formats import tables
from duelsvm.formats.csv_layout import ReadOptions
from duelsvm.formats.dataset import Roles, read_dataset
from duelsvm.table.values import as_numbers

X, y, _ = blobs(45, 3, 4)
FRAME = pd.DataFrame(X.round(2), columns=["width", "height", "depth", "mass"])
FRAME["kind"] = np.array(["oak", "elm", "ash"])[y]
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
HEADER, BODY = CLEAN.split("\n", 1)
TRAIN = "train data -C 1 --gamma 1"

DIALECTS = {
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "aligned with spaces": FRAME.to_string(index=False),
    "spaces after commas": CLEAN.replace(",", ", "),
    "all quoted": FRAME.to_csv(index=False, quoting=1),
    "text in single quotes": FRAME.to_csv(index=False, quoting=2, quotechar="'"),
    "all in single quotes": FRAME.to_csv(index=False, quoting=1, quotechar="'", sep=";"),
    "a title as long as a row": "The trees that we measured in May\n" + CLEAN.replace(",", " "),
    "a BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n \n", 5) + " \n",
    "a title": "Trees, measured\n\n" + CLEAN,
    "a padded title": "Trees,,,,\n2024,,,,\n,,,,\n" + CLEAN,
    "a sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "a rule below the header": f"{HEADER}\n-,-,--,-,\n{BODY}",
    "dashes for units": f"{HEADER}\n-,-,-,-,\n{BODY}",
    "negatives in brackets": re.sub(r"-([\d.]+)", r"(\1)", CLEAN),
    "trailing minus signs": re.sub(r"-([\d.]+)", r"\1-", CLEAN),
    "no header": BODY,
    "an unnamed index": FRAME.to_csv(),
    "row names as R writes them": FRAME.to_csv(index_label=False),
    "wavelengths for names": "400,410.5,420,430,class\n" + BODY,
    "numbered columns": "0,1,2,3,4\n" + BODY,
}


def write(content, name="data"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())


def assert_reads_as_clean(path):
    dataset = read_dataset(str(path), ReadOptions(), Roles())
    np.testing.assert_array_equal(as_numbers(dataset.rows.X), FRAME.iloc[:, :4])
    assert dataset.rows.y.tolist() == FRAME["kind"].tolist()


@pytest.mark.parametrize("dialect", DIALECTS)
def test_a_dialect_trains_and_predicts_as_the_clean_file(dialect, duelsvm):
    write(CLEAN, "clean")
    write(DIALECTS[dialect])
    assert_reads_as_clean("data")
    duelsvm("train clean -C 1 --gamma 1")
    if "number" not in dialect and "wavelengths" not in dialect:
        assert duelsvm("predict model.npz data").out == duelsvm("predict model.npz clean").out


def test_gzip_xlsx_parquet_and_standard_input(tmp_path, monkeypatch):
    write(gzip.compress(CLEAN.encode()), tmp_path / "a.gz")
    FRAME.to_excel(tmp_path / "a.xlsx", startrow=2, startcol=1, index=False)
    FRAME.set_axis(range(90, 0, -2)).to_parquet(tmp_path / "a.parquet")
    FRAME.to_csv(tmp_path / "a.csv.zip", index=False)
    for name in ("a.xlsx", "a.parquet"):
        write(gzip.compress((tmp_path / name).read_bytes()), tmp_path / f"{name}.gz")
    for path in tmp_path.iterdir():
        assert_reads_as_clean(path)
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
        assert_reads_as_clean("-")


def with_cell(line, column, text):
    rows = [row.split(",") for row in CLEAN.splitlines()]
    rows[line - 1][column] = text
    return "\n".join(map(",".join, rows))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (with_cell(7, 1, "tall"), "data: line 7, column 'height': 'tall' is not a number"),
        ("Title\n\n" + with_cell(7, 1, "tall"), "line 9, column 'height'"),
        (with_cell(9, 2, "inf"), "line 9, column 'depth'"),
        (with_cell(5, 4, "oak,extra"), "line 5 has more than 5 fields"),
        (with_cell(5, 4, '"oak'), "line 5 opens a quote"),
        (with_cell(3, 4, "chêne").encode("cp1252"), "--encoding"),
        (CLEAN.encode("utf-16"), "--encoding utf-16"),
        ("1,a;b\n2,c;d\n" * 9, "--sep ',' or --sep ';'"),
        (gzip.compress(CLEAN.encode())[:-20], "cut short"),
        ("3,1,4,2,variety\n" + BODY, "--header or --no-header"),
        ("a;b\n1,200;x\n2,500;y\n", "--decimal"),
        ("", "no rows"),
        (HEADER, "no labelled rows"),
        (FRAME.iloc[:, :4].to_csv(index=False), "regression target"),
        ("id,y\n" + "".join(f"user{k},{k % 2}\n" for k in range(6000)), "'id' has 6,000 values"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "bytes",
)
def test_bad_input_names_its_cause_and_writes_nothing(content, message, duelsvm):
    write(content)
    duelsvm(TRAIN, fails_with=message)
    assert not Path("model.npz").exists()


def test_another_encoding_is_read_when_named(duelsvm):
    write(CLEAN.replace("oak", "chêne").encode("utf-16"))
    assert "chêne" in duelsvm(TRAIN + " --encoding utf-16").out


def test_labels_come_back_as_written_and_formulas_stay_text(duelsvm):
    labels = ["01", "1", "2.0", "+3", "-1", "None", "True", "=1+1", "@x"]
    write("x,note,y\n" + "".join(f"{k},=A{k},{label}\n" for k, label in enumerate(labels)) * 3)
    duelsvm("train data -C 100 --gamma 50 --drop note")
    lines = duelsvm("predict model.npz data --keep note").lines
    written = [*labels[:7], "'=1+1", "'@x"]
    assert lines[:10] == [
        "prediction,note",
        *(f"{label},'=A{k}" for k, label in enumerate(written)),
    ]
    assert "100.00%" in duelsvm("evaluate model.npz data").out


def test_text_and_gaps_are_learned_in_training(duelsvm):
    frame = FRAME.assign(id=range(45), soil=np.array(["clay", "clay", "sand"])[y])
    frame.loc[0, "mass"] = frame.loc[1, "soil"] = frame.loc[2, "kind"] = None
    write(frame.to_csv(index=False))
    notices = duelsvm(TRAIN + " --target Kind").err
    for notice in ("Skipped 1 row", "One-hot", "Filling 2 empty", "'id': an identifier"):
        assert notice in notices
    encoder, used = load("model.npz")[0], frame.drop(index=2)
    filled = frame.fillna({"mass": used["mass"].median(), "soil": "clay"})
    np.testing.assert_array_equal(encoder.transform(frame), encoder.transform(filled))
    encoded = encoder.transform(used)
    np.testing.assert_allclose([encoded.min(axis=0), encoded.max(axis=0)], [[-1] * 6, [1] * 6])
    write(frame.replace("sand", "peat").to_csv(index=False))
    assert "never saw" in duelsvm("predict model.npz data").err


def test_columns_are_matched_by_name_in_any_chunking(duelsvm, monkeypatch):
    write(CLEAN)
    duelsvm(TRAIN)
    expected = ["prediction", *load("model.npz").predict(FRAME)]
    monkeypatch.setattr(tables, "CHUNK_FIELDS", 1)
    shuffled = (
        FRAME[["mass", "width", "depth", "height"]].rename(columns=str.upper).assign(extra="x")
    )
    write(shuffled.to_csv(index=False))
    assert duelsvm("predict model.npz data").lines == expected
    duelsvm("evaluate model.npz data", fails_with="--target")
    write(shuffled.drop(columns="MASS").to_csv(index=False))
    duelsvm("predict model.npz data", fails_with="missing column(s) 'mass'")

    write("old", "out.csv")
    write(with_cell(44, 0, "late"))
    duelsvm("predict model.npz data -o out.csv", fails_with="line 44")
    assert Path("out.csv").read_text() == "old"


@pytest.mark.parametrize("text", [CLEAN, "a 1:0.5 3:2\nb 2:1 # note\n" * 9], ids=["csv", "libsvm"])
def test_mangled_files_are_read_or_refused_but_never_crash(text, tmp_path):
    rng, n_read = np.random.default_rng(0), 0
    for _ in range(150):
        characters = list(text[: rng.integers(1, 400)])
        for place in rng.integers(len(characters), size=rng.integers(4)):
            characters[place] = rng.choice([*',;\t"\n :.-e#', "", "nan", "9" * 20])
        write("".join(characters), tmp_path / "data")
        try:
            dataset = read_dataset(str(tmp_path / "data"), ReadOptions(), Roles())
            encoded = dataset.encoder.fit_transform(dataset.rows.X)
        except ValueError:
            continue
        assert encoded.shape[0] == len(dataset.rows.y)
        n_read += 1
    assert 10 < n_read < 150
