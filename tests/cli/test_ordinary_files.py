"""Files as people keep them are read as they meant them, and no output lands on an input."""

import errno
import io
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from duelsvm.formats import sources
from duelsvm.formats.csv_layout import ReadOptions
from duelsvm.formats.sources import open_source
from duelsvm.formats.tables import Expected

TRAIN = "train data -C 10 --gamma 1"
ROWS = [f"{k % 7 + 9 * (k % 2)}.5,{k % 5},{('fir', 'yew')[k % 2]}\n" for k in range(30)]
HEADER = "girth,lean,tree\n"
TREES = HEADER + "".join(ROWS)
ONE_TEXT = Expected(
    ["remark"], is_answered=True, text=["remark"], file_columns=["remark", "y"], labels=["good"]
)


@pytest.fixture
def read(tmp_path):
    def reading(content, expected=None, name="data"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with open_source(str(path), ReadOptions(), expected) as table:
            return table.with_dates(table.whole(()), ())

    return reading


@pytest.mark.parametrize("header", ["", "Remark\n"])
@pytest.mark.parametrize(
    "lines",
    [
        ["it broke at once", "we like it much", "so far so good"],
        ["cheap, good"],
        ["slow, but good", "fast, but bad", "big, and ugly"],
        ["1,000 times better", "fine"],
        ['"Superb" is too much', '"Never again', "at 10:30"],
        ["%50 off", "#1 by far", "@maker thanks"],
        ["at 10:30", "by 11:45"],
        ["1,5 kg", "2,25 kg", "7,5 kg"],
    ],
)
def test_a_line_is_one_field_for_a_model_of_one_text_column(header, lines, read):
    frame = read(header + "\n".join(lines) + "\n", ONE_TEXT)
    assert frame.to_numpy().tolist() == [[line] for line in lines]


@pytest.mark.parametrize(
    "text", ["id,remark\n1,so so\n", "y,text\nu,so so\n", "so so,good\n", "so so\tgood\n"]
)
def test_such_a_model_still_takes_wider_tables(text, read):
    frame = read(text, ONE_TEXT)
    assert frame.shape == (1, 2)
    assert "so so" in frame.iloc[0].tolist()


def test_towns_of_two_words_are_answered_whole(duelsvm):
    Path("data").write_text("town,side\n" + "San Jose,west\nSan Juan,east\n" * 15)
    duelsvm(TRAIN)
    for header in ("town\n", ""):
        Path("new").write_text(header + "San Juan\nSan Jose\nSan Juan\n")
        assert duelsvm("predict model.npz new").lines[1:] == ["east", "west", "east"]


@pytest.mark.parametrize(
    "text",
    [
        TREES + "Measured by the ranger\n",
        TREES + "\nSource: the ranger, in May,,\n* estimated,,\n",
        TREES + "Total,240,\n,,\n,,\n",
        TREES + "girth, lean ,tree \n",
        "1,2,3\n" + TREES,
    ],
    ids=["a note", "padded notes", "totals", "a padded header", "a title of numbers"],
)
def test_lines_that_are_no_records_are_skipped_by_train_and_predict(text, duelsvm):
    Path("data").write_text(text)
    assert "Skipped" in duelsvm(f"{TRAIN} --target tree").err
    assert duelsvm("predict model.npz data").lines[1:] == ["fir", "yew"] * 15


def test_a_last_record_with_only_its_first_field_is_no_footnote(read):
    assert len(read("town,size,y\n" + "Bern,1,a\nLa Paz,2,b\n" * 9 + "San Luis Potosi,,\n")) == 19


def test_a_first_review_of_a_rare_class_is_no_part_of_the_header(read):
    rows = [f"we came {k} times in May,{'uv'[k % 2]}\n" for k in range(60)]
    assert len(read("remark,y\nit was not as shown,w\n" + "".join(rows))) == 61


def test_the_users_name_finds_a_header_below_numbers(read):
    text = ",,1,,2,3\ngirth,,lean,,2020,tree\n" + "".join(f"{k},,{k % 3},,7,1\n" for k in range(20))
    assert read(text, Expected(named=["tree"])).columns[-1] == "tree"


def test_copies_of_a_name_are_numbered_unless_a_model_must_choose(read):
    text = "a,a,a.1,a\n1,2,3,4\n"
    assert set(read(text).columns) == set(pd.read_csv(io.StringIO(text)).columns)
    with pytest.raises(ValueError, match="more than one column is named 'a'"):
        read(text, Expected(["a"]))


@pytest.mark.parametrize("weight", ["3", "3,25"])
def test_unquoted_decimal_commas_are_refused(weight, read):
    rows = [f"p{k},{k + 10},{k % 9},{weight},{'uv'[k % 2]}\n" for k in range(20)]
    with pytest.raises(ValueError, match="values have commas"):
        read("part,cost,weight,y\n" + "".join(rows))


def test_so_are_unquoted_commas_in_text(read):
    with pytest.raises(ValueError, match="values have commas"):
        read("key,name,y\n" + "".join(f"p{k},Doe, Jo,{'uv'[k % 2]}\n" for k in range(20)))


def test_a_code_keeps_its_zeros_however_late_they_come(read):
    frame = read("zip,size,y\n" + "90210,10.05,a\n" * 300 + "02134,100,b\n")
    assert (frame["zip"].iloc[-1], frame["size"].dtype.kind) == ("02134", "f")


@pytest.mark.parametrize(
    ("name", "cause"),
    [("a.SAV", "SPSS"), ("a.dta", "Stata"), ("a.xls", "Excel"), ("a.orc", "binary .orc")],
)
def test_a_binary_format_is_named_by_its_ending(name, cause, read):
    with pytest.raises(ValueError, match=cause):
        read(bytes(range(256)), name=name)
    assert len(read(TREES, name=name)) == 30


def test_arff_has_wide_spaces_in_values_and_javas_century(read):
    year = pd.Timestamp.now().year
    header = "@relation r\n@attribute day date dd/MM/yy\n@attribute y {a\u3000b,c\xa0d}\n@data\n"
    frame = read(f"{header}01/06/{(year + 22) % 100},a\u3000b\n01/06/{(year + 18) % 100},c\xa0d\n")
    assert frame["day"].dt.year.tolist() == [year - 78, year + 18]
    assert frame["y"].tolist() == ["a\u3000b", "c\xa0d"]


def test_parquet_keeps_unsigned_categories_and_durations(read):
    kinds = pa.DictionaryArray.from_arrays(pa.array([1, 0], pa.uint32()), ["a", "b"])
    waits = np.array([5, 90], "timedelta64[ms]")
    pq.write_table(pa.table({"kind": kinds, "wait": waits}), file := io.BytesIO())
    frame = read(file.getvalue())
    assert frame["kind"].tolist() == ["b", "a"]
    np.testing.assert_array_equal(frame["wait"], waits)


@pytest.mark.parametrize("mark", "#%@")
def test_a_pipes_first_record_may_start_as_a_comment_does(mark):
    expected = Expected(["tag", "size"], is_answered=True)
    assert sources._has_a_record(["tag,size\n", f"{mark}a,3\n"], expected)
    assert sources._has_a_record([f"{mark}a,3\n"], expected)
    assert sources._has_a_record([f"{mark}maker thanks\n"], ONE_TEXT)
    assert not sources._has_a_record([f"{mark} made in 2020\n"], expected)


def test_an_output_never_lands_on_an_input(duelsvm, monkeypatch):
    Path("data").write_text(TREES)
    duelsvm(TRAIN)
    with Path("data").open() as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        duelsvm("predict model.npz - -o data", fails_with="overwrite standard input")
    Path("parts").mkdir()
    pd.read_csv("data").to_parquet("parts/1.parquet")
    duelsvm("predict model.npz parts -o parts/1.parquet", fails_with="being read")
    duelsvm("train parts -o parts/model.npz", fails_with="being read")


def test_a_full_disk_names_the_file(duelsvm, monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    Path("data").write_text(TREES)
    duelsvm(TRAIN)
    monkeypatch.setattr(os, "fsync", fail)
    duelsvm("predict model.npz data -o answers.csv", fails_with="answers.csv: No space")


def test_escape_codes_are_shown_on_a_terminal_and_kept_in_a_pipe(duelsvm, monkeypatch):
    Path("data").write_text(TREES.replace("yew", "y\x1b[2Jew"))
    duelsvm(TRAIN)
    assert duelsvm("predict model.npz data").lines[2] == "y\x1b[2Jew"
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert duelsvm("predict model.npz data").lines[2] == r"y\x1b[2Jew"
