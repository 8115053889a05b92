"""The automatic model, on small tables whose truth is known."""

import copy
import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from exports import run_c, run_onnx
from helpers import blobs, reviews, sparse_blobs, striped
from sklearn.metrics import balanced_accuracy_score, get_scorer, roc_auc_score
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import make_pipeline

from duelsvm import (
    NPSVC,
    SVC,
    AutoClassifier,
    CellClassifier,
    OpenSetClassifier,
    SVMSearchCV,
    TableEncoder,
    compress,
    load,
    save,
)
from duelsvm.export import to_c, to_libsvm, to_onnx
from duelsvm.search import auto_search as search

FRAME, Y = striped(500)
NEW, NEW_Y = striped(1000, seed=1)


@pytest.fixture(scope="module")
def model():
    return AutoClassifier().fit(FRAME, Y)


def test_it_beats_the_plain_recipe_and_knows_its_score(model):
    plain = make_pipeline(TableEncoder(), SVMSearchCV(SVC())).fit(FRAME, Y)
    assert model.score(NEW, NEW_Y) > max(0.9, plain.score(NEW, NEW_Y) + 0.1)
    assert model.best_score_ == pytest.approx(model.score(NEW, NEW_Y), abs=0.04)


def test_a_column_that_only_ranks_the_rare_class_gets_its_share():
    """The true model's shares go by how much of its probability's variance each column makes."""
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"noise": rng.random(1500), "risk": rng.random(1500)})
    frame["flag"] = rng.random(1500) < 0.03
    chances = np.where(frame["flag"], 0.8, 0.3 * frame["risk"] ** 2)
    share = chances[~frame["flag"]].var() / chances.var()
    fitted = AutoClassifier().fit(frame, rng.random(1500) < chances)
    np.testing.assert_allclose(fitted.feature_importances_, [0, share, 1 - share], atol=0.12)


def test_importances_are_by_the_tables_own_columns(model):
    shares = pd.Series(model.feature_importances_, model.feature_names_in_)
    assert list(shares.index) == list(FRAME)
    assert set(shares.nlargest(3).index) == {"size", "town", "debt"}
    assert shares.sum() == pytest.approx(1)


def test_neither_the_threads_nor_the_container_change_it(model):
    other = AutoClassifier(SVC(probability=True, n_jobs=1)).fit(pl.from_pandas(FRAME), Y)
    np.testing.assert_array_equal(other.predict_proba(NEW), model.predict_proba(NEW))


def test_noise_scores_as_noise():
    rng = np.random.default_rng(0)
    fits = [AutoClassifier().fit(rng.normal(size=(120, 150)), np.arange(120) % 2) for _ in range(3)]
    assert np.mean([it.best_score_ for it in fits]) < 0.6


def test_no_split_parts_a_group():
    rng, groups = np.random.default_rng(0), np.arange(600) // 3
    X, y = rng.normal(size=(200, 6))[groups], rng.integers(2, size=200)[groups]
    X += rng.normal(size=X.shape) / 100  # Exact copies would stay together by themselves.
    assert AutoClassifier().fit(X, y).best_score_ > 0.9
    assert AutoClassifier().fit(X, y, groups=groups).best_score_ < 0.7


def test_a_splitter_is_followed():
    X, y = np.arange(240.0)[:, None], np.arange(240) // 20 % 2
    assert AutoClassifier().fit(X, y).best_score_ > 0.85
    assert AutoClassifier(cv=TimeSeriesSplit(3)).fit(X, y).best_score_ < 0.7


def test_a_class_of_only_the_latest_rows_is_learned():
    X = np.random.default_rng(0).normal(size=(240, 6))
    y = (X[:, 0] > 0).astype(int)
    X[220:, 5] += 8
    y[220:] = 2
    assert AutoClassifier(cv=TimeSeriesSplit(3)).fit(X, y).score(X[220:], y[220:]) > 0.9


def test_rows_of_no_weight_teach_nothing():
    X, y, new = blobs(200, 2, spread=0.5)
    doubled = np.vstack([X, X]), np.concatenate([y, 1 - y])
    fitted = AutoClassifier().fit(*doubled, sample_weight=np.repeat([1, 0], 200))
    assert min(fitted.best_score_, fitted.score(new, y)) > 0.9


def rare(seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(1500, 5))
    return X, rng.random(1500) < 1 / (1 + np.exp(3.4 - X[:, 0]))


def test_a_rare_class_is_ranked_well_and_the_scorer_decides_the_answers():
    (X, y), (new, new_y) = rare(0), rare(1)
    fitted = AutoClassifier().fit(X, y)
    assert (
        roc_auc_score(new_y, fitted.predict_proba(new)[:, 1])
        > roc_auc_score(new_y, new[:, 0]) - 0.05
    )
    assert fitted.score(new, new_y) > 0.93
    for asked in {"scoring": "balanced_accuracy"}, {"estimator": SVC(class_weight="balanced")}:
        assert balanced_accuracy_score(new_y, AutoClassifier(**asked).fit(X, y).predict(new)) > 0.62


@pytest.mark.parametrize("scoring", ["neg_log_loss", "roc_auc_ovr", "f1_macro"])
@pytest.mark.parametrize("strategy", ["max_wins", "ovr", "apbdt"])
def test_best_score_is_the_scorers(scoring, strategy):
    X, y, new = blobs(400, 3, 3)
    fitted = AutoClassifier(SVC(strategy=strategy, probability=True), scoring).fit(X, y)
    assert fitted.best_score_ == pytest.approx(get_scorer(scoring)(fitted, new, y), abs=0.1)


def test_it_keeps_the_learner_and_the_strategy():
    fitted = AutoClassifier(NPSVC(strategy="adag")).fit(FRAME[:300], Y[:300])
    assert (type(last := fitted.pipeline_[-1]), last.strategy) == (NPSVC, "adag")
    assert not hasattr(fitted, "predict_proba")
    assert fitted.score(NEW, NEW_Y) > 0.8


def test_with_no_time_it_still_gives_a_model():
    X, y, new = blobs(200, 3, spread=0.4)
    fitted = AutoClassifier(max_time=1e-9).fit(X, y)
    assert np.isnan(fitted.best_score_)
    assert fitted.score(new, y) > 0.9


def test_many_rows_are_sampled_and_go_on_cells(monkeypatch):
    for name, value in {
        "MANY_ROWS": 600,
        "FIRST_ROWS": (400, 200),
        "CELL_SIZE": 100,
        "LONG_SECONDS": 0,
    }.items():
        monkeypatch.setattr(search, name, value)
    with pytest.warns(UserWarning, match="on cells"):
        fitted = AutoClassifier().fit(NEW, NEW_Y)
    assert isinstance(fitted.pipeline_[-1], CellClassifier)
    assert fitted.best_score_ == pytest.approx(fitted.score(FRAME, Y), abs=0.04)


@pytest.mark.parametrize("width", [200, 10**7])
def test_a_sparse_matrix(width, tmp_path):
    X, y, new = sparse_blobs()
    X, new = (sp.csr_array((it.data, it.indices, it.indptr), (150, width)) for it in (X, new))
    fitted = AutoClassifier().fit(X, y)
    assert fitted.score(new, y) > SVC().fit(X, y).score(new, y) - 0.05
    assert len(fitted.feature_importances_) == width
    save(fitted, tmp_path / "m.npz")
    np.testing.assert_array_equal(load(tmp_path / "m.npz").predict(new), fitted.predict(new))


def test_prose_and_thousands_of_categories(tmp_path):
    (frame, y), (new, new_y) = reviews(400), reviews(400, seed=1)
    fitted = AutoClassifier().fit(frame, y)
    assert fitted.score(new, new_y) > 0.9
    assert frame.columns[fitted.feature_importances_.argmax()] == "review"
    save(fitted, tmp_path / "m.npz")
    np.testing.assert_array_equal(
        load(tmp_path / "m.npz").predict_proba(new), fitted.predict_proba(new)
    )
    with pytest.raises(ValueError, match="prose of column 'review'"):
        to_onnx(fitted)
    codes = pd.DataFrame(
        {"code": [f"c{k // 2}" for k in range(12_000)], "x": np.arange(12_000) % 7}
    )
    encoder = type(fitted.pipeline_[0])(use=["code"]).fit(codes)
    assert encoder.transform(codes).shape == (12_000, 6001)


def as_inputs(frame, inputs):
    columns = [frame[it["column"]] for it in inputs]
    return np.column_stack(
        [
            (column == it["equals"]).astype(float).where(column.notna())
            if "equals" in it
            else column
            for column, it in zip(columns, inputs, strict=True)
        ]
    )


@pytest.mark.parametrize("costs", [None, {"a": 6}])
def test_it_saves_pickles_and_exports(model, costs, tmp_path):
    model = model.with_costs(costs) if costs else model
    new = NEW.assign(noise0=NEW["noise0"] * 3, town=NEW["town"].mask(NEW.index % 9 == 0))
    labels, shares = model.predict(new), model.predict_proba(new)
    save(model, tmp_path / "m.npz")
    for copied in load(tmp_path / "m.npz"), pickle.loads(pickle.dumps(model)), copy.deepcopy(model):
        np.testing.assert_array_equal(copied.predict(new), labels)
        np.testing.assert_array_equal(copied.predict_proba(new), shares)
    assert b"duelsvm." not in pickle.dumps(model)
    graph = to_onnx(model, dtype=np.float64)
    X = as_inputs(new, json.loads({it.key: it.value for it in graph.metadata_props}["inputs"]))
    in_c, in_onnx = run_c(to_c(model, dtype=np.float64), X, tmp_path), run_onnx(graph, X)
    for exported, probabilities in in_onnx, (model.classes_[in_c[0]], in_c[1]):
        np.testing.assert_array_equal(exported, labels)
        np.testing.assert_allclose(probabilities, shares, atol=1e-5)
    with pytest.raises((TypeError, ValueError), match="LIBSVM"):
        to_libsvm(model)


def test_it_compresses_and_changes_its_classes(model):
    assert compress(model, FRAME, Y, 40).score(NEW, NEW_Y) > 0.85
    fewer, is_c = model.without_classes(["c"]), Y == "c"
    assert set(fewer.predict(NEW)) == {"a", "b"}
    again = fewer.with_classes(FRAME[is_c], Y[is_c], (FRAME[~is_c], Y[~is_c]))
    assert np.mean(again.predict(NEW) == model.predict(NEW)) > 0.98


@pytest.mark.filterwarnings("ignore:.*outside the range")
@pytest.mark.parametrize("column", ["size", "noise1"])
def test_a_far_row_looks_far(column):
    fitted = AutoClassifier(OpenSetClassifier(SVC())).fit(FRAME, Y)
    assert np.mean(fitted.predict(NEW) == "unknown") < 0.1
    assert set(fitted.predict(NEW.assign(**{column: 100 * FRAME[column].max()}))) == {"unknown"}
