"""What the commands print about a model is true, or they stop."""

import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from helpers import blobs
from sklearn.metrics import accuracy_score

from duelsvm import load


def table(X, y, **more):
    return pd.DataFrame(X).add_prefix("x").assign(**more, label=y)


def test_a_class_that_training_never_saw_counts_against_the_test(duelsvm):
    X, y = blobs(240, 3, spread=0.2)[:2]
    names = np.array(["a", "b", "c"], object)[y]
    names[180:][y[180:] == 2] = "d"
    table(X, names, day=range(240)).to_csv("t.csv", index=False)
    options = "--time day --test-size .25 --scoring roc_auc_ovr -C 1 --gamma 1 --json"
    outcome = duelsvm(f"train t.csv --no-auto -o m.npz {options}")
    assert json.loads(outcome.out)["test_score"] == pytest.approx((1 + 1 + 0.5) / 3)
    assert "'d'" in outcome.err


def test_log_loss_rates_folds_that_lack_a_class(duelsvm):
    X, y = blobs(90, 3)[:2]
    y[:2] = 3
    table(X, y).to_csv("t.csv", index=False)
    summary = json.loads(
        duelsvm("train t.csv --no-auto -o m.npz --scoring neg_log_loss --json").out
    )
    assert -1.4 < summary["cv_score"] < 0


def test_folds_of_one_label_have_no_roc_curve(duelsvm, tmp_path):
    X, y = blobs(100, 2)[:2]
    table(X, y, site=y * 10 + np.arange(100) % 3).to_csv("t.csv", index=False)
    duelsvm("train t.csv -o m.npz --groups site --scoring roc_auc", fails_with="cannot rate")
    assert not (tmp_path / "m.npz").exists()


def test_a_scorer_without_weights_goes_without(duelsvm):
    X, y = blobs(90, 3)[:2]
    table(X, y, w=1 + y).to_csv("t.csv", index=False)
    options = "--weight w --scoring adjusted_rand_score --test-size .3 -C 1 --json"
    summary = json.loads(duelsvm(f"train t.csv --no-auto -o m.npz {options}").out)
    assert not summary["weighted"]
    assert summary["test_score"] > 0.3


def test_evaluate_weighs_as_training_did(duelsvm):
    X, y = blobs(200, 3, spread=3)[:2]
    frame = table(X, y, w=1 + 9 * (y == 0))
    frame.to_csv("t.csv", index=False)
    frame.drop(columns="w").to_csv("bare.csv", index=False)
    assert "weighted" in duelsvm("train t.csv -o m.npz --weight w -C 1").out
    predicted = load("m.npz").predict(frame).astype(int)
    for name, weights in (("t", frame["w"]), ("bare", None)):
        scores = json.loads(duelsvm(f"evaluate m.npz {name}.csv --json").out)
        assert scores["accuracy"] == pytest.approx(
            accuracy_score(y, predicted, sample_weight=weights)
        )
    assert "weighted by 'w'" in duelsvm("evaluate m.npz t.csv").out


def test_importance_finds_columns_that_only_matter_together(duelsvm):
    rng, y = np.random.default_rng(0), np.arange(60) % 2
    X = rng.normal(size=(60, 200))
    X[:, :40] += 4 * y[:, None]
    table(X, y).to_csv("t.csv", index=False)
    duelsvm("train t.csv -o m.npz -C 1 --gamma scale")
    assert "No single column matters" in duelsvm("evaluate m.npz t.csv --importance").out
    ranked = json.loads(duelsvm("evaluate m.npz t.csv --importance --json").out)["importance"]
    assert set(list(ranked)[:40]) == {f"x{k}" for k in range(40)}


def test_two_classes(duelsvm):
    (frame := table(*blobs(80, 2, spread=3)[:2])).to_csv("t.csv", index=False)
    duelsvm("train t.csv -o m.npz -C 1 --gamma 1")
    duelsvm("predict m.npz t.csv --top 1 -o p.csv")
    expected = np.abs(load("m.npz").decision_function(frame))
    np.testing.assert_allclose(pd.read_csv("p.csv")["score_1"], expected, atol=1e-4)
    assert "strategies cannot differ" in duelsvm("compare t.csv -C 1 --gamma 1").err
    duelsvm("inspect m.npz --plot p.png", fails_with="only one duel")


def test_update_counts_the_rows_that_stay(duelsvm):
    X, y = blobs(120, 4)[:2]
    table(X, y).to_csv("t.csv", index=False)
    duelsvm("train t.csv -o m.npz -C 1 --gamma 1")
    duelsvm("update m.npz --remove 0 -o fewer.npz")
    assert f"{np.count_nonzero(y)} rows" in duelsvm("inspect fewer.npz").out


def test_too_many_classes_for_probabilities_are_refused_before_tuning(duelsvm, monkeypatch):
    monkeypatch.delattr("duelsvm.search.recipe.Recipe._tune")
    y = [f"c{k}" for k in np.arange(3134 * 3) % 3134]
    table(np.random.default_rng(0).random((len(y), 1)), y).to_csv("t.csv", index=False)
    duelsvm("train t.csv -o m.npz --probability", fails_with="16.01 GiB; the limit is 16")


@pytest.mark.parametrize("options", ["", "--kernel laplacian --membership", "--cell-size 15"])
def test_memory_follows_the_values_stored(duelsvm, tmp_path, options):
    lines = (f"{k % 3} {1 + k % 3}:1 7:{k / 40} {99_999_999 if k % 2 else 50}:1" for k in range(40))
    (tmp_path / "t.svm").write_text("\n".join(lines))
    tracemalloc.start()
    try:
        duelsvm(f"train t.svm -o m.npz -C 1 {options}")
        ranked = json.loads(duelsvm("evaluate m.npz t.svm --importance --json").out)["importance"]
        assert tracemalloc.get_traced_memory()[1] < 99_999_999  # a byte for each column
    finally:
        tracemalloc.stop()
    assert len(ranked) == 6
