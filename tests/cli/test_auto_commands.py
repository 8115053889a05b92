"""``--auto``, ``--words`` and ``--peer``."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import reviews, striped

from duelsvm import AutoClassifier, load


def write(frame, y, name="t.csv"):
    frame.assign(label=y).to_csv(name, index=False)


def test_the_command_gives_the_model_that_python_gives(duelsvm, tmp_path):
    write(*striped(400))
    out = duelsvm("train t.csv --auto -o m.npz --plot warps.png").out
    assert "Matters" in out
    assert (tmp_path / "warps.png").stat().st_size > 10_000
    frame = pd.read_csv("t.csv")
    y = frame.pop("label")
    duelsvm("predict m.npz t.csv -o p.csv")
    expected = AutoClassifier().fit(frame, y)
    assert list(pd.read_csv("p.csv")["prediction"]) == list(expected.predict(frame))
    np.testing.assert_allclose(
        load("m.npz").predict_proba(frame), expected.predict_proba(frame), atol=1e-3
    )


@pytest.mark.parametrize(
    "options",
    [
        "--time noise0 --scoring f1_macro",
        "--groups noise0 --weight w --cv 3",
        "--max-vectors 60 --class-weight balanced",
        "--cell-size 250 --strategy radag",
        "--reject-rate 0.05 --learner npsvm",
    ],
)
def test_it_combines(duelsvm, options):
    frame, y = striped(500)
    write(frame.assign(w=1 + np.arange(500) % 2), y)
    summary = json.loads(duelsvm(f"train t.csv --auto --test-size .2 --json {options}").out)
    assert summary["test_score"] > 0.8
    assert set(list(summary["importance"])[:3]) == {"size", "town", "debt"}
    assert summary["params"]["kernel"] in duelsvm("inspect model.npz").out


def test_it_refuses_what_it_chooses(duelsvm):
    write(*striped(50))
    for flag in "-C 1", "--kernel rbf", "--scale minmax":
        duelsvm(f"train t.csv --auto {flag}", fails_with="--auto chooses")


def test_prose(duelsvm):
    frame, y = reviews()
    write(frame, y)
    write(*reviews(seed=1), "new.csv")
    write(frame[["review"]], y, "only.csv")
    assert "'review': prose" in duelsvm("train t.csv -C 1 --gamma 1").err
    duelsvm("train only.csv --no-auto -o only.npz", fails_with="--words")
    for command in "t.csv --words review", "t.csv --auto --plot p.png", "only.csv --auto":
        duelsvm(f"train {command} -o model.npz")
        scores = json.loads(duelsvm("evaluate model.npz new.csv --importance --json").out)
        assert scores["accuracy"] > 0.9
        assert next(iter(scores["importance"])) == "review"
    duelsvm("export model.npz --format c -o m.c", fails_with="prose")


@pytest.mark.parametrize(("make", "loser"), [(striped, "logistic"), (reviews, None)])
def test_compare_with_peers(duelsvm, make, loser):
    write(*make(300))
    duelsvm("compare t.csv --auto --peer all --cv 2 -o folds.csv --report r.html")
    scores = pd.read_csv("folds.csv").groupby("method")["accuracy"].mean()
    assert set(scores.index) == {"max_wins", "auto", "boosting", "forest", "logistic"}
    assert scores["auto"] > scores[loser] + 0.1 if loser else scores.min() > 0.85
