"""Scores that do not mislead: training rows, rare classes, noise, and what a page gives away."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier, StackingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, f1_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from duelsvm import (
    SVC,
    AutoClassifier,
    SVMSearchCV,
    TableEncoder,
    compare,
    compress,
    load,
    reasons,
    report,
)
from duelsvm.evaluation.report import _shown_values
from duelsvm.evaluation.scores import evaluate, judge
from duelsvm.evaluation.training_rows import TrainingRowFinder
from duelsvm.search.metrics import Metric
from duelsvm.search.rows import Rows
from duelsvm.table.pipeline import Origin, remember, unwrap

QUICK = "-C 1 --gamma 1"


def people(n_rows, seed=0, shift=0.0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "salary": rng.integers(31_000, 99_000, n_rows),
            "height": rng.normal(170, 9, n_rows),
            "team": rng.choice(["sales", "stores"], n_rows),
        }
    )
    risk = (frame["salary"] - 65_000) / 15_000 + shift + rng.logistic(size=n_rows)
    return frame, np.where(risk > 0, "leaves", "stays")


def write(name, frame, y):
    frame.assign(label=y).to_csv(name, index=False)


def test_a_model_keeps_its_origin():
    frame, y = people(80)
    model = make_pipeline(TableEncoder(), SVC(probability=True)).fit(frame, y)
    assert unwrap(model).origin == Origin()
    remember(model, scoring="roc_auc", source="staff.csv")
    model = pickle.loads(pickle.dumps(compress(model, frame, y, 6)))
    assert unwrap(model[-1].with_costs({"leaves": 2})).origin == Origin("roc_auc", "staff.csv")


def test_training_rows_get_no_interval_and_no_verdict(duelsvm):
    frame, y = people(150)
    write("old.csv", frame, y)
    write("new.csv", *people(150, 1))
    duelsvm(f"train old.csv {QUICK} -o m.npz")
    said = duelsvm("evaluate m.npz old.csv --report r.html")
    assert "trained on these rows" in said.lines[0]
    assert not any(word in said.out for word in ("95%", "% to", "Verdict", "Advice"))
    report(load("m.npz"), frame[::-1], y[::-1], "p.html")
    for page in (Path(name).read_text("utf-8") for name in ("r.html", "p.html")):
        assert "trained on these rows" in page
        assert not any(words in page for words in ("likely between", "better than", "nan%"))
    fresh = json.loads(duelsvm("evaluate m.npz new.csv --json").out)
    assert (fresh["training_rows"], fresh["useful"]) == (False, True)


@pytest.mark.parametrize("n_values", [2, 4, 7, 12])
@pytest.mark.parametrize("noise", [0, 1])
def test_new_rows_of_a_table_of_few_possible_rows_are_new(n_values, noise):
    def is_recognised(rows):
        finder = TrainingRowFinder(unwrap(model))
        for part in np.array_split(rows, 2):
            finder.add(part)
        return finder.are_training_rows()

    rng = np.random.default_rng(0)
    X = rng.integers(n_values, size=(400, 3)).astype(float)
    model = SVC().fit(X, X[:, 0] + noise * n_values * rng.normal(size=400) > (n_values - 1) / 2)
    assert is_recognised(X)
    for n_rows in [20, 100, 400, 3000] * 10:
        assert not is_recognised(rng.integers(n_values, size=(n_rows, 3)).astype(float))


def test_a_model_that_only_ranks_well_is_useful(duelsvm):
    write("old.csv", *people(700, 0, shift=-3.5))
    write("new.csv", *people(4000, 1, shift=-3.5))
    assert "Advice" not in duelsvm("train old.csv --no-auto --scoring roc_auc").out
    said = json.loads(duelsvm("evaluate model.npz new.csv --json").out)
    assert said["accuracy"] <= said["baseline"] + 0.01
    assert (list(said["scores"]), said["useful"], said["advice"]) == (["roc_auc"], True, None)
    assert "Advice" not in duelsvm("train old.csv --max-time 2 -o auto.npz").out


@pytest.mark.parametrize("name", ["accuracy", "f1_macro", "recall", "roc_auc"])
def test_guessing_is_not_useful(name):
    X = np.zeros((200, 1))
    rows = Rows.checked(X, np.where(np.arange(200) % 5, "no", "yes"))
    n_useful = 0
    for seed in range(20):
        model = rows.fit(DummyClassifier(strategy="stratified", random_state=seed))
        evaluation = evaluate(Metric.named(name, rows.y), [(model, rows, rows)])
        n_useful += judge(model, [evaluation]).is_useful
    assert n_useful <= 2


def test_the_advice_names_the_baseline_of_costs(duelsvm):
    write("noise.csv", people(120)[0], people(120, 1)[1])
    said = duelsvm(f"train noise.csv {QUICK} --cost leaves=5 --test-size .4").out
    assert "no better than the best constant answer" in said


@pytest.mark.parametrize(("shift", "answer"), [(-2.5, "Yes."), (-3.0, "No.")])
def test_probabilities_that_are_too_high_are_not_believed(tmp_path, shift, answer):
    frame, y = people(6000, 0, shift=-2.5)
    model = LogisticRegression().fit(frame[["salary"]].to_numpy() / 1e4, y)
    frame, y = people(2000, 1, shift)
    report(model, frame[["salary"]].to_numpy() / 1e4, y, tmp_path / "r.html")
    assert f"<b>{answer}</b>" in (tmp_path / "r.html").read_text("utf-8")


def test_the_page_has_no_individuals_values(duelsvm):
    frame, y = people(200)
    frame["born"] = pd.Timestamp("2000-01-01") - pd.to_timedelta(frame["salary"] // 7, "D")
    write("staff.csv", frame, y)
    duelsvm(f"train staff.csv {QUICK} --test-size .5 --report r.html")
    page = Path("r.html").read_text("utf-8")
    mistakes = page[page.index("Its surest mistakes") : page.index("How to repeat")]
    assert "<li>salary</li>" in mistakes
    assert "by born" in page
    assert not any(str(value) in mistakes for value in [*frame["salary"], *frame["born"].dt.date])


def test_charts_single_nobody_out():
    rows = np.arange(100)
    assert list(_shown_values(["a"] * 60 + ["b"] * 37 + ["rare"] * 3, rows)) == ["a", "b"]
    assert not _shown_values([f"p{k // 3}@example.org" for k in rows], rows)
    assert not _shown_values([f"p{k // 20}" for k in rows], rows // 20)
    salaries = [40_007 + 100 * k for k in range(97)] + [900_001] * 3
    shown = _shown_values(salaries, rows)
    assert 41_000 <= min(shown) < max(shown) < 49_000
    assert not set(shown) & set(salaries)


def foreign_model(kind):
    if kind == "pipeline":
        return make_pipeline(FunctionTransformer(), AutoClassifier(max_time=0.3))
    if kind == "stack":
        return StackingClassifier([("svm", make_pipeline(TableEncoder(), SVC()))], cv=2)
    columns = make_column_transformer((OneHotEncoder(), ["team"]), remainder="passthrough")
    return make_pipeline(columns, RandomForestClassifier(5, random_state=0))


@pytest.mark.parametrize("kind", ["pipeline", "stack", "forest"])
def test_reasons_and_reports_take_any_classifier_of_raw_frames(tmp_path, kind):
    model = foreign_model(kind).fit(*people(120))
    new, y = people(60, 1)
    found = reasons(model, new)
    assert found.mean().idxmax() == "salary"
    if kind != "forest":  # Its encoder knows the typical row.
        pd.testing.assert_frame_equal(reasons(model, new[3:4]), found[3:4])
    report(model, new, y, tmp_path / "r.html")
    assert f"<b>{model.score(new, y):.1%}</b>" in (tmp_path / "r.html").read_text("utf-8")


def test_polars_comes_back():
    polars = pytest.importorskip("polars")
    frame, y = people(60)
    table = polars.DataFrame(frame.to_dict("list"))
    for model in (make_pipeline(TableEncoder(), SVC()), foreign_model("stack")):
        found = reasons(model.fit(table, y), table)
        assert isinstance(found, polars.DataFrame)
        np.testing.assert_allclose(found.to_numpy(), reasons(model, frame))


@pytest.mark.parametrize("name", ["neg_brier_score", "f1", "average_precision", "recall"])
def test_scorers_need_no_positive_label(name):
    frame, y = people(90, shift=-1)
    X = frame[["salary"]].to_numpy() / 1e4
    search = SVMSearchCV(SVC(probability=True), {"C": [1]}, scoring=name, cv=2).fit(X, y)
    assert np.isfinite(search.best_score_)
    expected = {
        "neg_brier_score": -brier_score_loss(y == "stays", search.predict_proba(X)[:, 1]),
        "f1": f1_score(y, search.predict(X), pos_label="leaves"),
    }
    if name in expected:
        assert search.score(X, y) == pytest.approx(expected[name])


def test_a_comparison_skips_unlabelled_rows_and_keeps_copies_together():
    frame, _ = people(100)
    y = np.where(np.arange(100) < 10, "?", people(100, 1)[1])
    twice = (pd.concat([frame, frame]), np.tile(y, 2))
    with pytest.warns(UserWarning, match="label"):
        result = compare({"svm": SVC(C=100, gamma=1000)}, {"twice": twice})
    assert result.folds["accuracy"].mean() < 0.7
    assert dict(result.record)["Data: twice"].startswith("180 rows")
