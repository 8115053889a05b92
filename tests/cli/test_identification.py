"""``--reject-rate``, ``--top`` and ``update``."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import blobs

from duelsvm import SVC, load, save


@pytest.fixture
def table(duelsvm):
    X, y, _ = blobs(500, 5, 10, 0.5)
    names = np.array(["ann", "bob", "=cy", "di", "ed"])[y]
    frame = (
        pd.DataFrame(100 * X + 7)
        .add_prefix("x")
        .assign(side=np.where(X[:, 0] > 0, "l", "r"), who=names)
    )
    for name, rows in {"all": y >= 0, "old": y < 3, "new": y >= 3}.items():
        frame[rows].to_csv(f"{name}.csv", index=False)
    return frame


def test_evaluate_counts_both_kinds_of_mistake(duelsvm, table):
    trained = duelsvm("train old.csv --no-auto --reject-rate 0.1 --test-size 0.3 --json")
    assert 0 < json.loads(trained.out)["test_refused"] < 0.3
    labels, is_known = load("model.npz").predict(table), ~table.who.isin(["di", "ed"])
    results = json.loads(duelsvm("evaluate model.npz all.csv --json").out)
    assert results["strangers"] == 200
    assert results["strangers_accepted"] == np.mean(labels[~is_known] != "unknown") < 0.3
    assert results["known_refused"] == np.mean(labels[is_known] == "unknown")
    assert results["accuracy"] == np.mean(labels == table.who.where(is_known, "unknown"))
    assert "Strangers accepted" in duelsvm("evaluate model.npz new.csv").out
    assert "about 10% of known" in duelsvm("inspect model.npz").out
    row = np.argmax(labels == "unknown") + 1
    assert "unfamiliar" in duelsvm(f"inspect model.npz --explain all.csv --row {row}").err
    duelsvm("export model.npz --number-labels", fails_with="drop its threshold")
    duelsvm("train old.csv --reject-rate .1 --unknown-label ann", fails_with="is a class")
    duelsvm("train old.csv --reject-rate .1 --cell-size 99", fails_with="cannot be combined")


@pytest.mark.parametrize(
    "flags", ["", "--probability", "--strategy bdt", "--cell-size 150", "--reject-rate 0.2"]
)
def test_top_ranks_the_classes_of_any_model(duelsvm, table, flags):
    duelsvm(f"train all.csv -C 1 --gamma 0.3 {flags}")
    out, model = (
        pd.read_csv(io.StringIO(duelsvm("predict model.npz all.csv --top 2").out)),
        load("model.npz"),
    )
    assert out.columns.tolist() == ["prediction", "class_1", "score_1", "class_2", "score_2"]
    scores = getattr(model, "predict_proba", model.decision_function)(table)
    np.testing.assert_allclose(out[["score_2", "score_1"]], np.sort(scores)[:, -2:])
    assert (out.class_1.str.lstrip("'") == model.classes_[scores.argmax(axis=1)]).all()
    assert (out.prediction.str.lstrip("'") == model.predict(table)).all()
    assert "'=cy" in set(out.class_2)
    assert duelsvm("predict model.npz all.csv --top 99").lines[0].endswith("score_5")


@pytest.mark.parametrize("flags", ["", "--reject-rate 0.02"])
def test_update_adds_and_removes_through_the_stored_encoding(duelsvm, table, flags):
    duelsvm(f"train old.csv -C 10 --gamma 0.1 {flags}")
    before = Path("model.npz").read_bytes()
    advice = "Give the old rows too, with --old."
    duelsvm("update model.npz new.csv -o a.npz", fails_with=advice)
    assert not Path("a.npz").exists()
    duelsvm("update model.npz new.csv --old old.csv --remove bob -o b.npz")
    stays = table[table.who != "bob"]
    assert load("b.npz").classes_.tolist() == ["=cy", "ann", "di", "ed"]
    assert load("b.npz").score(stays, stays.who) > 0.93
    assert (load("b.npz")[0].centre_ == load("model.npz")[0].centre_).all()
    stays.to_csv("stays.csv", index=False)
    duelsvm("update b.npz new.csv --old stays.csv --remove di --remove ed -o c.npz")
    duelsvm("update model.npz new.csv --old old.csv --remove ann --remove bob -o d.npz")
    assert load("d.npz").classes_.tolist() == ["=cy", "di", "ed"]
    new, old = table[table.who.isin(["di", "ed"])], table[~table.who.isin(["di", "ed"])]
    grown = load("model.npz").with_classes(new, new.who, (old, old.who)).without_classes(["bob"])
    assert (grown.predict(stays) == load("b.npz").predict(stays)).mean() > 0.98

    duelsvm("update model.npz all.csv -o e.npz", fails_with="already has the class")
    duelsvm("update model.npz --remove ann --remove bob -o e.npz", fails_with="needs two")
    duelsvm("update model.npz --remove zoe -o e.npz", fails_with="no class 'zoe'")
    duelsvm("update model.npz -o e.npz", fails_with="or --remove")
    duelsvm("update model.npz new.csv -o model.npz", fails_with="would overwrite")
    assert Path("model.npz").read_bytes() == before
    assert not Path("e.npz").exists()


@pytest.mark.parametrize(
    ("flags", "message"), [("--strategy ovr", "not pairwise"), ("--cell-size 99", "CellClassifier")]
)
def test_update_refuses_before_it_reads(duelsvm, table, flags, message):
    duelsvm(f"train old.csv -C 1 --gamma 1 {flags}")
    duelsvm("update model.npz missing.csv -o a.npz", fails_with=message)


def test_update_keeps_the_number_labels_of_a_model_from_python(duelsvm):
    X, y, _ = blobs(200, 4, spread=2)
    save(SVC().fit(X[y < 3], y[y < 3]), "model.npz")
    pd.DataFrame(X).add_prefix("x").assign(label=y)[y == 3].to_csv("new.csv", index=False)
    duelsvm("update model.npz new.csv --remove 0 -o new.npz")
    assert load("new.npz").classes_.tolist() == [1, 2, 3]


def test_numbered_classes_can_be_added_and_a_last_duel_is_not_replaced(duelsvm, table):
    table["who"] = pd.factorize(table.who)[0]
    table[table.who < 2].to_csv("old.csv", index=False)
    table[table.who == 2].to_csv("new.csv", index=False)
    duelsvm("train old.csv -C 1 --gamma 1 --class-weight balanced")
    duelsvm("update model.npz new.csv --old old.csv -o more.npz")
    assert load("more.npz").classes_.tolist() == ["0", "1", "2"]
    duelsvm("update more.npz new.csv --remove 1 --remove 2 -o x.npz", fails_with="a new model")
