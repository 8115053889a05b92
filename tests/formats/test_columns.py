"""What becomes of each column of a training table."""

import warnings
from collections import namedtuple

import numpy as np
import pandas as pd
import pytest

from duelsvm import SVC
from duelsvm.formats import tables
from duelsvm.formats.csv_layout import ReadOptions
from duelsvm.formats.dataset import Roles, read_dataset

Read = namedtuple("Read", "rows encoder column_uses")
VISITS = pd.DataFrame(
    {
        "dose": [1.5, 2.5, 3.5, 4.5],
        "outcome": ["ill", "well", None, "well"],
        "who": ["07", "7", None, "07"],
        "when": ["1970-01-02", "1970-01-01T00:01:00", None, "1970-01-01 01:00+01:00"],
        "trust": [1, 0, None, 2.5],
    }
)


@pytest.fixture
def read(tmp_path, caplog):
    caplog.set_level("INFO", "duelsvm")

    def reading(frame, **roles):
        frame.to_csv(tmp_path / "data", index=False)
        caplog.clear()
        dataset = read_dataset(str(tmp_path / "data"), ReadOptions(), Roles(**roles))
        with warnings.catch_warnings(record=True, action="always") as caught:
            encoder = dataset.encoder.fit(dataset.rows.X)
        notices = [*caplog.messages, *(str(warning.message) for warning in caught)]
        return Read(dataset.rows, encoder, dataset.column_uses(encoder)), "\n".join(notices)

    return reading


def test_side_columns_are_no_features(read):
    dataset, _ = read(VISITS, groups="who", weight="trust", drop=["when"])
    assert (dataset.rows.groups.tolist(), dataset.rows.weights.tolist()) == ([0, 0, 0], [1, 0, 2.5])
    fates = ["number", "labels", "groups", "left out: --drop", "weight"]
    assert list(dataset.column_uses.items()) == list(zip(VISITS, fates, strict=True))
    encoder = dataset.encoder.fit(dataset.rows.X[:2])
    assert encoder.transform(VISITS[["dose"]]).ravel().tolist() == [-1, 1, 3, 5]
    dataset, _ = read(VISITS, time="when", target="outcome")
    assert (dataset.rows.is_timed, dataset.rows.groups.tolist()) == (True, [86_400, 60, 0])


@pytest.mark.parametrize(
    ("role", "cells", "cause"),
    [
        ("groups", ["a", None], "line 3, column 'it': the group is missing"),
        ("time", [1, None], "line 3, column 'it': the time is missing"),
        ("time", ["03/04/2021", "05/04/2021"], "line 2, column 'it'.*date_format"),
        ("weight", [1, -1], "line 3, column 'it': the weight is negative"),
        ("weight", [1, np.inf], "line 3, column 'it': the value is infinite"),
        ("weight", [1, None], "line 3, column 'it': the weight is missing"),
        ("weight", [0, 0], "every weight"),
    ],
)
def test_a_bad_side_cell_is_refused(role, cells, cause, read):
    with pytest.raises(ValueError, match=cause):
        read(VISITS.iloc[:2, :2].assign(it=cells), **{role: "it"})


def test_regular_words_among_numbers_are_levels_but_not_among_measurements(read):
    frame = pd.DataFrame({"seats": ["2", "4", "6+"] * 20, "y": ["a", "b"] * 30})
    dataset, notices = read(frame)
    assert dataset.column_uses["seats"] == "category of 3"
    assert "'seats' mixes numbers with words such as '6+'" in notices
    frame["seats"] = [f"{k}.5" if k % 6 else "unknown" for k in range(60)]
    assert read(frame)[0].column_uses["seats"] == "number, 10 gaps filled"
    frame["seats"] = [f"{k}.5" if k % 6 else "2 or 3" for k in range(60)]
    with pytest.raises(ValueError, match=r"'2 or 3' is not a number.*missing"):
        read(frame)
    assert read(frame, missing=["2 or 3"])[0].column_uses["seats"] == "number, 10 gaps filled"


def test_equal_numbers_are_one_class(read):
    dataset, notices = read(VISITS[["dose"]].assign(y=["2", "2.0", "3", "3"]))
    assert dataset.rows.y.tolist() == ["2", "2", "3", "3"]
    assert "'2.0' for '2'" in notices


def test_words_that_begin_late_leave_earlier_cells_as_written(read, monkeypatch):
    monkeypatch.setattr(tables, "CHUNK_FIELDS", 1)
    dataset, notices = read(
        pd.DataFrame({"code": ["007", "1.50"] * 2000 + ["none of these"] * 200, "y": [0, 1] * 2100})
    )
    assert set(dataset.rows.X["code"]) == {"007", "1.50", "none of these"}
    assert "rows so far" in notices


def test_a_passenger_list_needs_only_its_target(read):
    rng, n = np.random.default_rng(0), 500
    sex, deck = rng.choice(["male", "female"], n), rng.integers(1, 4, n)
    frame = pd.DataFrame(
        {
            "PassengerId": np.arange(n) + 1,
            "Survived": ((sex == "female") ^ (rng.random(n) < 0.1)).astype(int),
            "Pclass": deck,
            "Name": [f"Family{k}, Mx. Given" for k in range(n)],
            "Sex": sex,
            "Age": np.where(np.arange(n) % 5, rng.integers(1, 160, n) / 2, np.nan),
            "Ticket": [f"{'PC ' * int(k % 4 == 0)}{17000 + k}" for k in rng.integers(600, size=n)],
            "Cabin": [f"C{k}" if k < 60 else None for k in rng.integers(300, size=n)],
        }
    )
    dataset, notices = read(frame, target="Survived")
    fates = dataset.column_uses
    assert list(fates) == list(frame)
    assert [name for name in fates if "left out" in fates[name]] == [
        "PassengerId",
        "Name",
        "Ticket",
        "Cabin",
    ]
    assert fates["Age"] == "number, 100 gaps filled"
    assert all(f"{name!r}" in notices for name in ("PassengerId", "Name", "Ticket"))
    encoder = dataset.encoder
    X, y = encoder.transform(dataset.rows.X), dataset.rows.y
    assert SVC(C=10).fit(X[:400], y[:400]).score(X[400:], y[400:]) > 0.8
    places = np.concatenate(list(encoder.output_columns().values()))
    assert sorted(places) == list(range(X.shape[1]))
    assert "category" in read(frame, target="Survived", text=["Name"])[0].column_uses["Name"]


@pytest.mark.parametrize(
    "mark", ["####", "#DIV/0!", "#VALUE!", "#NAME?", "#NV", "#¡REF!", "Err:502"]
)
def test_a_spreadsheets_error_marks_are_gaps(mark, read):
    frame = pd.DataFrame({"n": ["1", "2", "3"] * 10, "day": "2021-05-06", "y": ["a", "b"] * 15})
    frame.loc[::5, ["n", "day"]] = mark
    uses = read(frame)[0].column_uses
    assert (uses["n"], uses["day"]) == ("number, 6 gaps filled", "date, 6 gaps filled")


def test_a_group_is_one_however_its_number_is_written(read):
    who = ["12", "12.0", "1.2e1", "012", str(2**60), str(2**60 + 1)]
    frame = pd.DataFrame({"x": np.arange(6) + 0.5, "who": who, "y": ["a", "b"] * 3})
    assert read(frame, groups="who")[0].rows.groups.tolist() == [0, 0, 0, 0, 1, 2]
    frame = pd.DataFrame(
        {"x": ["0,5", "1,5"] * 2, "who": ["3", "3,0", "4", "4"], "y": list("abab")}
    )
    assert read(frame, groups="who")[0].rows.groups.tolist() == [0, 0, 1, 1]


def test_a_measured_target_is_refused_and_numbered_classes_are_not(read):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.random(1000)})
    for measured in (rng.normal(500, 60, 1000).round(), rng.normal(7, 1, 1000).round(1)):
        with pytest.raises(ValueError, match="continuous measurement"):
            read(frame.assign(y=measured))
    assert read(frame.assign(y=np.arange(1000) % 100))[1] == ""


def test_a_column_of_ticks_is_yes_or_no(read):
    frame = pd.DataFrame({"x": [0.5, 1.5] * 4, "owns": ["x", None] * 4, "y": ["a", "b"] * 4})
    for mark in ("x", 1):
        dataset, _ = read(frame.assign(owns=[mark, None] * 4))
        assert dataset.column_uses["owns"] == "yes or no"
        ticked, blank = dataset.encoder.transform(dataset.rows.X)[:2, 1:]
        assert (ticked != blank).all()
