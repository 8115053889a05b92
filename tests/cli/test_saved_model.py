"""What ``train`` saves, where, and what it says of it."""

import errno
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import blobs
from sklearn import config_context

from duelsvm import SVC, AutoClassifier, SVMSearchCV, load
from duelsvm.cli import train
from duelsvm.table.pipeline import unwrap

QUICK = "-C 1 --gamma 1"


def write(name, prefix="x", **more):
    X, y, _ = blobs(120, 3, 4)
    frame = pd.DataFrame(X).add_prefix(prefix).assign(**more, label=y)
    frame.to_csv(name, index=False)
    return frame


@pytest.mark.parametrize("flags", ["", "--no-auto", f"{QUICK} --cost new=2 --max-vectors 12"])
def test_the_saved_model_knows_the_newest_class_and_category(duelsvm, flags):
    random = np.random.default_rng(0)
    size = random.normal(size=200)
    frame = pd.DataFrame({"day": range(200), "size": size, "shop": random.choice(["a", "b"], 200)})
    frame["note"] = [
        f"it was a {word} day, the {k}th" for k, word in enumerate(["fine", "wet"] * 100)
    ]
    frame["label"] = np.where(size > 0, "large", "small")
    frame.loc[180:, ["shop", "label"]] = ["c", "new"]
    frame.drop(columns=["note"] if flags else []).to_csv("a.csv", index=False)
    results = json.loads(duelsvm(f"train a.csv --time day --test-size 0.2 --json {flags}").out)
    assert (results["test_rows"], results["fitted_rows"]) == (40, 200)
    assert results["test_score"] <= 0.5 or "cost" in flags  # The tested model never saw it.
    is_right = load("model.npz").predict(frame) == frame["label"]
    assert min(is_right[:180].mean(), is_right[180:].mean()) > 0.9


def test_the_default_name_replaces_only_a_model_of_the_same_data(duelsvm):
    Path("other").mkdir()
    write("a.csv")
    write("b.csv")
    write("other/a.csv", prefix="z")
    duelsvm(f"train a.csv {QUICK}")
    duelsvm(f"train a.csv {QUICK} --drop x0")
    first = Path("model.npz").read_bytes()
    duelsvm(f"train b.csv {QUICK}", fails_with="model.npz is already there")
    duelsvm(f"train other/a.csv {QUICK}", fails_with="model.npz is already there")
    assert Path("model.npz").read_bytes() == first
    duelsvm(f"train b.csv {QUICK} -o model.npz")
    assert Path("model.npz").read_bytes() != first


def test_the_model_remembers_its_scorer_and_the_rows_in_its_file_are_counted(duelsvm):
    write("a.csv")
    out = duelsvm(f"train a.csv {QUICK} --scoring f1_macro").out
    model = load("model.npz")
    assert unwrap(model).origin.scoring == "f1_macro"
    assert f"the file holds {len(model[-1].support_)} of these training rows" in out


def test_a_report_that_cannot_be_written_says_what_was_saved(duelsvm, monkeypatch):
    def fill_the_disk(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device", arguments[-1])

    monkeypatch.setattr(train, "save_report", fill_the_disk)
    write("a.csv")
    message = "a.html: No space left on device. The model was saved to model.npz."
    duelsvm(f"train a.csv {QUICK} --report a.html", fails_with=message)


@pytest.mark.filterwarnings("ignore:The search stopped")
def test_a_search_with_no_time_still_gives_a_model(duelsvm):
    frame = write("a.csv")
    results = json.loads(duelsvm("train a.csv --no-auto --max-time 1e-9 --json").out)
    assert (results["cv_score"], results["fitted_rows"]) == (None, 120)
    assert load("model.npz").score(frame, frame["label"]) > 0.7


@pytest.mark.parametrize("model", [SVMSearchCV(SVC()), AutoClassifier()])
def test_the_search_for_c_follows_the_mean_weight(model):
    X, y, _ = blobs(90, 3, 4)
    C = model.fit(X, y).best_params_["C"]
    labels = model.predict(X)
    model.fit(X, y, sample_weight=np.full(90, 1e-4))
    assert model.best_params_["C"] == pytest.approx(C * 1e4)
    assert np.mean(model.predict(X) == labels) > 0.97
    if hasattr(model, "predict_proba"):
        assert model.predict_proba(X).max(axis=1).mean() > 0.6


def test_the_automatic_model_works_where_transformers_give_frames():
    X, y, _ = blobs(60, 3, 4)
    frame = pd.DataFrame(X).add_prefix("x")
    expected = AutoClassifier().fit(frame, y).predict_proba(frame)
    with config_context(transform_output="pandas"):
        assert np.array_equal(AutoClassifier().fit(frame, y).predict_proba(frame), expected)


@pytest.mark.parametrize(("scoring", "best"), [("f1", 1), ("neg_brier_score", 0)])
def test_a_search_scores_two_classes_of_text(scoring, best):
    X, y, _ = blobs(60, 2, spread=0.1)
    labels = np.where(y, "ok", "fraud")
    search = SVMSearchCV(SVC(probability=True), {"C": [1]}, scoring=scoring).fit(X, labels)
    assert search.score(X, labels) == pytest.approx(best, abs=0.05)
