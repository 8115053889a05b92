"""ARFF is read as Weka reads it."""

import time
from pathlib import Path

import pandas as pd
import pytest

from duelsvm.formats.csv_layout import ReadOptions
from duelsvm.formats.dataset import Roles, read_dataset
from duelsvm.formats.sources import open_source
from duelsvm.formats.tables import Expected

KIND = "@attribute kind {hop,rye}\n@data\n"


@pytest.fixture
def read(tmp_path):
    def reading(content, **roles):
        (tmp_path / "data").write_text("@relation crops\n" + content, encoding="utf-8")
        return read_dataset(str(tmp_path / "data"), ReadOptions(), Roles(**roles))

    return reading


def test_the_forms_that_weka_reads(read):
    dataset = read(
        "@attribute\tmass\tREAL [0, 50] % in grams\n"
        "@attribute wet{ 'no' , 'a, % b' } % after rain\n"
        f"{KIND}1.5\t'a, % b'\thop\n2 , no,rye, % late\n3,no,hop,{{4}}\n"
        "{0 4, 2 rye}, {0.5}\n5,no,rye% last\n"
    )
    assert dataset.rows.X.to_dict("list") == {
        "mass": [1.5, 2, 3, 4, 5],
        "wet": ["a, % b", "no", "no", "no", "no"],
    }
    assert dataset.rows.y.tolist() == ["hop", "rye", "hop", "rye", "rye"]
    assert dataset.rows.weights.tolist() == [1, 1, 4, 0.5, 1]


def test_bare_percent_signs_and_empty_gaps_are_read_too(read):
    dataset = read(f"@attribute fat% {{5%,9%}}\n{KIND}5%,hop\n,rye\n9%,rye\n")
    assert dataset.rows.X["fat%"].dropna().to_dict() == {1: "5%", 3: "9%"}
    assert len(dataset.rows) == 3


def test_names_lose_their_escapes_unless_a_model_knows_them_otherwise(read, tmp_path):
    declared = r"""@attribute 'farmer\'s lot' real
@attribute "a\\b \"c\" 5\%" real
"""
    dataset = read(f"{declared}{KIND}1,2,hop\n3,4,rye\n")
    assert list(dataset.rows.X) == ["farmer's lot", 'a\\b "c" 5%']
    former = [r"farmer\' s lot", r"a\\b \"c\" 5\%"]
    with open_source(str(tmp_path / "data"), ReadOptions(), Expected(former)) as table:
        assert table.columns[:2] == former


@pytest.mark.parametrize(
    ("pattern", "written", "moment"),
    [
        ("yyyy-dd-MM", "2021-03-04", "2021-04-03"),
        ("dd MMM yy hh:mm a", "05 Feb 21 01:30 PM", "2021-02-05 13:30"),
        ("yyyyMMdd'T'HHmmss.SSSZ", "20210304T050607.250+0100", "2021-03-04 04:06:07.25"),
        ("HH:mm", "06:30", "1970-01-01 06:30"),
    ],
)
def test_dates_follow_their_declared_pattern(pattern, written, moment, read):
    content = f'@attribute sown date "{pattern}"\n{KIND}"{written}",hop\n?,rye\n'
    assert read(content).rows.X["sown"].tolist() == [pd.Timestamp(moment), pd.NaT]
    with pytest.raises(ValueError, match=r"row 2, column 'sown'.*is not a date written as"):
        read(content.replace("?", "2021-01-31"))


def test_a_model_reads_declared_dates_and_weights_again(duelsvm):
    rows = [f"2020-{3 - k // 7}-{k},{'hop' if k < 7 else 'rye'},{{{k}}}\n" for k in range(1, 13)]
    Path("data").write_text(f"@relation r\n@attribute sown date yyyy-d-M\n{KIND}{''.join(rows)}")
    assert "row weight" in duelsvm("train data -C 100 --gamma 1").out
    assert duelsvm("predict model.npz data").lines[1:] == ["hop"] * 6 + ["rye"] * 6


def test_long_lines_take_linear_time(read):
    levels = ",".join(f"level{k}" for k in range(20_000))
    start = time.process_time()
    dataset = read(f"@attribute soil {{{levels}}} % many\n{KIND}level7,hop\nlevel9,rye\n")
    assert dataset.rows.X["soil"].tolist() == ["level7", "level9"]
    with pytest.raises(ValueError, match="line 5 is not valid ARFF"):
        read(f"@attribute note string\n{KIND}'" + "\\' " * 50_000)
    assert time.process_time() - start < 5


@pytest.mark.parametrize("row", ["1", "1,hop,2", "x,hop", "1,oat", "{7 1}", "{0 1", "1,hop,{w}"])
def test_a_bad_row_is_refused_by_its_line(row, read):
    with pytest.raises(ValueError, match="line 6 is not valid ARFF"):
        read(f"@attribute mass real\n{KIND}2,rye\n{row}\n")
