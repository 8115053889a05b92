"""The scores that `train` and `evaluate` report are true, and have their context."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import blobs
from sklearn import metrics

from duelsvm import load
from duelsvm.search.rows import Rows


def write(name, X, y, **more):
    frame = pd.DataFrame(X).add_prefix("x").assign(**more, label=y)
    frame.to_csv(name, index=False)
    return frame


def results(duelsvm, command):
    return json.loads(duelsvm(f"{command} --json").out)


def test_groups_keep_the_rows_of_a_patient_from_leaking(duelsvm):
    X, y, _ = blobs(100, 2, 4, spread=50)
    patient = np.repeat(np.arange(100), 4)
    visits = X[patient] + np.random.default_rng(0).normal(0, 0.01, (400, 4))
    write("a.csv", visits, y[patient], patient=[f"p{k}" for k in patient])
    leaky = results(duelsvm, "train a.csv --no-auto --drop patient --test-size 0.25")
    honest = results(
        duelsvm, "train a.csv --no-auto --groups patient --test-size 0.25 --probability"
    )
    assert min(leaky["cv_score"], leaky["test_score"]) > 0.9
    assert max(honest["cv_score"], honest["test_score"]) < 0.72
    assert (honest["test_rows"], honest["fitted_rows"]) == (100, 400)
    assert load("model.npz")[-1].n_features_in_ == 4


def test_time_validates_on_later_rows(duelsvm):
    day = np.random.default_rng(0).permutation(600)
    when = pd.Timestamp("2020-01-01") + pd.to_timedelta(day, "D")
    write("a.csv", day[:, None], day // 25 % 2, when=when)
    assert results(duelsvm, "train a.csv --drop when -C 100 --gamma 500")["cv_score"] > 0.9
    timed = results(
        duelsvm, "train a.csv --time when -C 100 --gamma 500 --test-size .2 --probability"
    )
    assert max(timed["cv_score"], timed["test_score"]) < 0.7
    assert load("model.npz")[0].centre_ == pytest.approx([599 / 2])


def test_a_weight_of_zero_takes_a_row_out_of_training_and_scores(duelsvm):
    X, y, _ = blobs(200, 2, 3, spread=0.02)
    is_wrong = np.arange(200) % 5 < 3
    write("a.csv", X, y ^ is_wrong, w=1 - is_wrong)
    found = results(duelsvm, "train a.csv --no-auto --weight w --test-size 0.3")
    assert (found["cv_score"], found["test_score"]) == (1, 1)
    assert (load("model.npz").predict(pd.read_csv("a.csv")).astype(int) == y).all()


@pytest.mark.parametrize(
    ("flags", "name", "metric"),
    [
        ("", "accuracy", metrics.accuracy_score),
        ("--class-weight balanced", "balanced_accuracy", metrics.balanced_accuracy_score),
        ("--scoring f1", "f1", lambda *both: metrics.f1_score(*both, pos_label="fraud")),
        ("--scoring matthews_corrcoef", "matthews_corrcoef", metrics.matthews_corrcoef),
    ],
)
def test_the_test_score_is_that_of_a_model_of_the_other_rows(duelsvm, flags, name, metric):
    X, y, _ = blobs(400, 4, 3)
    frame = write("a.csv", X, np.where(y, "ok", "fraud"))
    found = results(duelsvm, f"train a.csv --no-auto --test-size 0.25 {flags}")
    ((own, held_out),) = Rows.checked(X, frame.label).split(0.25)
    frame.iloc[own].to_csv("own.csv", index=False)
    duelsvm(f"train own.csv --no-auto {flags} -o own.npz")
    test = frame.iloc[held_out]
    assert (found["scoring"], found["params"].keys()) == (name, {"C", "gamma"})
    assert found["test_score"] == pytest.approx(metric(test.label, load("own.npz").predict(test)))
    assert found["test_baseline"] == pytest.approx(metric(test.label, ["ok"] * 100))


def test_a_scorer_of_probabilities_brings_them(duelsvm):
    write("a.csv", *blobs(spread=0.5)[:2])
    found = results(duelsvm, "train a.csv --scoring neg_log_loss --gamma 1")
    assert found["cv_baseline"] == pytest.approx(-np.log(4), abs=0.01)
    assert found["cv_baseline"] < found["cv_score"] < 0


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--scoring f1macro", "f1_macro"),
        ("--scoring f1", "two classes"),
        ("--scoring roc_auc", "cannot rate"),
        ("--groups x0 --time x1", "not both"),
        ("--test-size 0.001", "none of"),
    ],
)
def test_what_cannot_be_scored_is_refused(duelsvm, flags, complaint):
    write("a.csv", *blobs()[:2])
    duelsvm(f"train a.csv {flags}", fails_with=complaint)


def test_advice_comes_only_with_a_poor_model(duelsvm):
    X, y, _ = blobs(300, 2, 3, spread=0.2)
    fresh = X + np.random.default_rng(0).normal(0, 0.2, X.shape)
    noise = np.random.default_rng(0).random(300) < 0.1
    labels = {"noise": noise, "rare": np.where(np.arange(300) < 4, "rare", y), "good": y}
    for name, words in {
        "noise": "no better",
        "rare": "never predicts 'rare'",
        "good": "Clear",
    }.items():
        write("old.csv", X, labels[name])
        write("new.csv", fresh, labels[name])
        said = duelsvm("train old.csv --no-auto").out
        for out in (said, duelsvm("evaluate model.npz new.csv").out):
            assert words in out
            assert ("Advice" in out) == (name == "noise")
    assert "commonest class gets 50.00%" in said
    assert "all 300 rows" in said


def test_evaluate_scores_as_scikit_learn_does(duelsvm):
    X, y, fresh = blobs(200, 5)
    write("a.csv", X, y)
    frame = write("b.csv", fresh, np.where(y == 4, 0, y).astype(str))
    duelsvm("train a.csv -C 1 --gamma 1")
    found, both = (
        results(duelsvm, "evaluate model.npz b.csv"),
        (frame.label, load("model.npz").predict(frame)),
    )
    assert found["accuracy"] == pytest.approx(metrics.accuracy_score(*both))
    with pytest.warns(UserWarning, match="not in y_true"):
        assert found["balanced_accuracy"] == pytest.approx(metrics.balanced_accuracy_score(*both))
    assert found["f1_macro"] == pytest.approx(metrics.f1_score(*both, average="macro"))
    each = [scores["f1"] for scores in found["classes"].values()]
    assert each == pytest.approx(metrics.f1_score(*both, average=None))


def test_importance_ranks_the_users_own_columns(duelsvm):
    rng = np.random.default_rng(0)
    colour = rng.choice(["red", "green", "blue"], 200)
    write("a.csv", rng.normal(size=(200, 2)), colour == "red", colour=colour)
    duelsvm("train a.csv -C 1 --gamma 0.1")
    importance = results(duelsvm, "evaluate model.npz a.csv --importance")["importance"]
    assert next(iter(importance)) == "colour"
    assert importance == pytest.approx({"colour": 0.5, "x0": 0, "x1": 0}, abs=0.05)
    assert "colour" in duelsvm("evaluate model.npz a.csv --importance").lines[-3]


def test_labels_that_nearly_match_are_shown(duelsvm):
    X, y, _ = blobs(60, 2)
    write("a.csv", X, np.where(y, ">50K", "<=50K"))
    write("b.csv", X, np.where(y, ">50K.", "<=50K."))
    duelsvm("train a.csv -C 1 --gamma 1")
    assert "of 60 rows)" in duelsvm("evaluate model.npz b.csv").out
    write("b.csv", X, np.where(y, ">50Ks", "<=50Ks"))
    duelsvm("evaluate model.npz b.csv", fails_with="Is '<=50Ks' meant to be '<=50K'?")
