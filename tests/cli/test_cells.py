"""``--cell-size``, and the commands that then read the model."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import blobs

from duelsvm import SVC, CellClassifier, load, save
from duelsvm.search import recipe


@pytest.fixture
def table(duelsvm):
    X, y, _ = blobs(900, 3, 3, 0.5)
    frame = pd.DataFrame(X).add_prefix("x").assign(label=np.array(list("abc"))[y])
    frame.to_csv("a.csv", index=False)
    return frame


def test_cells_are_tuned_saved_and_read_by_every_command(duelsvm, table):
    trained = duelsvm(
        "train a.csv --no-auto --cell-size 200 --probability --test-size .2 --json --plot a.png"
    )
    exact = duelsvm("train a.csv --no-auto --test-size .2 --json -o exact.npz")
    assert json.loads(trained.out)["test_score"] > json.loads(exact.out)["test_score"] - 0.04
    labels = load("model.npz").predict(table)
    assert [
        line.split(",")[0] for line in duelsvm("predict model.npz a.csv --proba").lines[1:]
    ] == list(labels)
    scores = json.loads(duelsvm("evaluate model.npz a.csv --json --importance").out)
    assert scores["accuracy"] == pytest.approx((labels == table.label).mean())
    assert "900 rows" in duelsvm("inspect model.npz").out
    assert duelsvm("inspect model.npz").lines[4].startswith("Cells")
    assert (
        f"chose {labels[2]}"
        in duelsvm("inspect model.npz --explain a.csv --row 3 --plot b.png").out
    )
    duelsvm("export model.npz --number-labels", fails_with="CellClassifier cannot be exported")


def test_the_size_is_a_number_or_auto(duelsvm, table):
    duelsvm("train a.csv --cell-size auto -C 1 --gamma 1")
    assert load("model.npz")[-1].cell_sizes_.tolist() == [900]
    duelsvm("train a.csv --cell-size 1", fails_with="from 2, or auto")


def test_a_long_exact_fit_is_announced_with_the_flag(duelsvm, table, monkeypatch):
    monkeypatch.setattr(recipe, "FIRST_PROBE_ROWS", 100)
    monkeypatch.setattr(recipe, "_time_a_fit", lambda _, __, size: (size / 100) ** 2 * 1e-3)
    assert "--cell-size" not in duelsvm("train a.csv -C 1 --gamma 1").err
    monkeypatch.setattr(recipe, "_time_a_fit", lambda _, __, size: (size / 100) ** 2 * 20)
    assert "roughly 27 minutes. With --cell-size auto" in duelsvm("train a.csv -C 1 --gamma 1").err
    assert "roughly" not in duelsvm("train a.csv -C 1 --gamma 1 --cell-size 500").err


@pytest.mark.parametrize(
    ("entry", "damage"),
    [
        ("branches", lambda values: values[::-1]),
        ("node0_centres", lambda values: values[:, 1:]),
        ("cell_sizes", lambda values: values[1:]),
        ("classes", lambda values: values[:2]),
    ],
)
def test_damaged_cells_are_refused(entry, damage, tmp_path):
    save(CellClassifier(SVC(), 100).fit(*blobs(400)[:2]), path := tmp_path / "cells.npz")
    arrays = dict(np.load(path))
    np.savez(path, **arrays | {entry: damage(arrays[entry])})
    with pytest.raises(ValueError, match="Cannot load"):
        load(path)
