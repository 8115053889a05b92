"""Every line of a table is read as a row, is its header, or is reported as skipped."""

import csv
import io
import re
from pathlib import Path

import numpy as np
import pytest

from duelsvm.formats.csv_layout import ReadOptions
from duelsvm.formats.dataset import Roles, read_dataset

TRAIN = "train data -C 10 --gamma 1"


def written(rows, separator=","):
    csv.writer(text := io.StringIO(), delimiter=separator, lineterminator="\n").writerows(rows)
    return text.getvalue()


@pytest.fixture
def read(tmp_path, caplog):
    caplog.set_level("INFO", "duelsvm")

    def reading(text, target=None, **options):
        (tmp_path / "data").write_text(text, encoding="utf-8")
        caplog.clear()
        path = str(tmp_path / "data")
        dataset = read_dataset(path, ReadOptions(**options), Roles(target))
        return dataset, "\n".join(caplog.messages)

    return reading


def random_table(rng):
    """Give a file's lines, the labels of its rows, and the lines of its header."""
    separator, n_rows = rng.choice([*"\t,;| "]), rng.integers(25, 70)
    mark = rng.choice([".", ","])
    makers = [
        lambda: f"{rng.normal(20, 9):.1f}".replace(".", mark),
        lambda: str(rng.integers(9)),
        lambda: rng.choice(["red", "dark blue", "green"]),
        lambda: f"2022-0{rng.integers(1, 10)}-1{rng.integers(10)}",
    ]
    columns = [
        [makers[k]() for _ in range(n_rows)] for k in rng.integers(4, size=rng.integers(1, 4))
    ]
    n_header = rng.choice([0, 1, 1, 2])
    for kind in rng.integers(4, size=rng.integers(5) * (separator != " ")):  # sparse columns
        columns.append([makers[kind]() if rng.random() < 0.1 else "" for _ in range(n_rows)])
    labels = [rng.choice(["keep", "sell", ""], p=[0.48, 0.48, 0.04]) for _ in range(n_rows)]
    labels = [label or "keep" * (separator == " ") for label in labels]
    width = len(columns) + 1
    header = [["fate", *(f"q{k}" for k in range(1, width))], ["answer"] * width][:n_header]
    lines = written([*header, *zip(labels, *columns, strict=True)], separator).splitlines()
    for extra in rng.choice(["", "-----"], rng.integers(3)):
        lines.insert(rng.integers(n_header + 1, len(lines) + 1), extra)
    padding = separator * (width - 1) * (rng.random() < 0.5)
    titles = [["Stock" + padding], ["Stock" + padding, "", "Spring" + padding], []][rng.integers(3)]
    return titles + lines, [label for label in labels if label], n_header


@pytest.mark.parametrize("seed", range(4))
def test_rows_read_and_lines_skipped_add_up_to_the_file(seed, read):
    rng = np.random.default_rng(seed)
    for _ in range(30):
        lines, labels, n_header = random_table(rng)
        text = "\n".join(lines) + "\n"
        try:
            dataset, notices = read(text, "1")
        except ValueError as error:
            if n_header == 1 or ("header_rows" if n_header else "header=False") not in str(error):
                raise
            told = {"header_rows": 2} if n_header else {"header": False}
            dataset, notices = read(text, "1", **told)
        assert dataset.rows.y.tolist() == labels, text
        n_skipped = sum(map(int, re.findall(r"Skipped (\d+)", notices)))
        assert len(labels) + n_skipped + bool(n_header) == len(lines), text


@pytest.mark.parametrize("full_row", [0, 1, 30])
@pytest.mark.parametrize("note", ["fragile", "2.5"])
def test_a_fuller_row_is_not_the_header(full_row, note, read):
    rows = [
        [("van", "rail")[k % 2], ("east", "west", "south")[k % 3], "", "", ""] for k in range(40)
    ]
    rows[full_row][2:] = [note, "this way up", "by noon"]
    dataset, notices = read(written([["mode", "zone", "", "", ""], *rows]), "mode")
    assert (len(dataset.rows.y), "Skipped" in notices) == (40, False)


@pytest.mark.parametrize("separator", "\t;| ")
@pytest.mark.parametrize("header", [[], [["ph", "soil", "sun", "crop"]]])
def test_a_decimal_comma_is_not_the_separator(separator, header, read):
    rows = [[f"{k},5", "clay", ("dim", "full")[k % 2], ("oat", "pea")[k % 2]] for k in range(30)]
    dataset, _ = read(written(header + rows, separator))
    assert (dataset.rows.X.shape, set(dataset.rows.y)) == ((30, 3), {"oat", "pea"})
    assert dataset.rows.X.iloc[:, 0].tolist() == [k + 0.5 for k in range(30)]


@pytest.mark.parametrize("tags", ["a;b;c;d;e", "room 12 b", "x|y"])
def test_marks_inside_a_text_column_are_not_the_separator(tags, read):
    dataset, _ = read(written([["tags", "y"], *([tags, label] for label in "uv" * 10)]))
    assert set(dataset.rows.X["tags"]) == {tags}


def test_sparse_rows_at_the_top_are_data_and_a_title_with_numbers_is_not(read):
    rows = [[f"n{k}", "uv"[k % 2], *[str(k) * (k > 14)] * 4] for k in range(40)]
    dataset, _ = read(written([["name", "y", "", "", "", ""], *rows]), "y")
    assert len(dataset.rows.y) == 40
    dataset, notices = read(written([["Run", 7, 2024, 3, 1, ""], list("nyabcd"), *rows[15:]]), "y")
    assert (len(dataset.rows.y), "1 title line" in notices) == (25, True)


def test_a_copy_of_the_header_is_not_a_class(read):
    part = written([["hue", "fate"], *([("red", "tan")[k % 2], "uvw"[k % 3]] for k in range(15))])
    dataset, notices = read(part + part)
    assert (len(dataset.rows.y), set(dataset.rows.y)) == (30, set("uvw"))
    assert "1 repeat(s) of the header: line 17" in notices
    with pytest.raises(ValueError, match="line 19 repeats the header"):
        read(f"Paints\n{part}" * 2)


PETS = [["cat" * (k % 2), "dog" * (k % 3 > 0), "NS"[k // 4 % 2], "yn"[k % 2]] for k in range(40)]
PROBES = [[f"2023-01-{k + 1:02}", f"{k / 4}", ("low", "high")[k > 14]] for k in range(30)]
LONG_HEADERS = {
    "a survey": ([["Pet", "Other pet", "Area", "Adopt"], ["Reply"] * 4], PETS),
    "a spanning question": (
        [["Pets", "", "Area", "Adopt"], ["cat", "dog", "Reply", "Reply"]],
        PETS,
    ),
    "units": ([["day", "depth", "tide"], ["UTC", "m", ""]], PROBES),
    "three lines": ([["a", "b", "c"], ["Day", "Depth", "Tide"], ["{1}", "{2}", "{3}"]], PROBES),
}


@pytest.mark.parametrize("case", LONG_HEADERS)
def test_a_long_header_is_asked_about_and_the_model_keeps_it(case, duelsvm):
    header, rows = LONG_HEADERS[case]
    Path("data").write_text("Field notes\n" + written(header + rows))
    Path("clean").write_text(written(header[:1] + rows))
    flag = f"--header-rows {len(header)}"
    duelsvm(TRAIN, fails_with=flag)
    assert "more line(s) of the header: line" in duelsvm(f"{TRAIN} {flag}").err
    answers = duelsvm("predict model.npz clean").lines
    assert len(answers) == 1 + len(rows)
    assert duelsvm("predict model.npz data").lines == answers
    assert f"of {len(rows)} rows" in duelsvm("evaluate model.npz data").out
    Path("one").write_text(written(row[:-1] for row in header + rows[1:2]))
    assert duelsvm("predict model.npz one").lines == [answers[0], answers[2]]


def test_a_row_that_may_be_the_training_files_second_line_is_asked_about(duelsvm):
    header, rows = LONG_HEADERS["a spanning question"]
    Path("data").write_text(written(header + rows))
    duelsvm(f"{TRAIN} --header-rows 2 --drop Area")
    Path("new").write_text(written(row[:2] for row in header[:1] + rows[1:]))
    duelsvm("predict model.npz new", fails_with="--header-rows 2 or --header-rows 1")
    assert len(duelsvm("predict model.npz new --header-rows 1").lines) == len(rows)
    duelsvm("predict model.npz new --header-rows 2 --no-header", fails_with="not both")


def test_predict_and_evaluate_report_what_they_skip(duelsvm):
    header, body = "day,depth,tide\n", written(PROBES)
    Path("data").write_text(f"Harbour\n\n{header}---,---,---\n{body}\n,,\n{body}\n")
    duelsvm(TRAIN)
    for command in ("predict", "evaluate"):
        notices = duelsvm(f"{command} model.npz data").err
        assert "1 title line(s): line 1." in notices
        assert "1 line(s) of dashes: line 4." in notices
        assert "3 blank line(s): lines 2, 35, 67." in notices
    assert "1 row(s) of empty fields: line 36." in notices
