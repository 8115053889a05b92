"""One model's evaluation, and the verdict that the terminal and the page share."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import blobs, loans
from sklearn.dummy import DummyClassifier
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import KFold, cross_val_predict, cross_val_score
from sklearn.pipeline import make_pipeline

from duelsvm import SVC, OpenSetClassifier, TableEncoder
from duelsvm.evaluation.scores import Lead, Score, check_metric, evaluate, judge
from duelsvm.search.metrics import Metric
from duelsvm.search.rows import Rows


def write_rare_class(name, seed):
    """One row in ten is rare, and lies only a little apart from the others."""
    is_rare = np.arange(600) % 10 == 0
    x = np.random.default_rng(seed).normal(size=600) + 1.3 * is_rare
    pd.DataFrame({"x": x, "label": np.where(is_rare, "rare", "usual")}).to_csv(name, index=False)


@pytest.mark.parametrize(
    ("training", "scoring", "is_clear"),
    [
        ("", "", False),
        ("--probability", "--scoring roc_auc", True),
        ("--class-weight balanced", "", True),
        ("--class-weight balanced", "--scoring accuracy", False),
    ],
)
def test_the_terminal_and_the_page_agree(duelsvm, training, scoring, is_clear):
    write_rare_class("old.csv", 0)
    write_rare_class("new.csv", 1)
    duelsvm(f"train old.csv -C 1 --gamma 1 {training}")
    said = json.loads(duelsvm(f"evaluate model.npz new.csv {scoring} --report r.html --json").out)
    page = Path("r.html").read_text("utf-8")
    assert ("Clearly better" in (said["verdict"] or "")) == ("clearly better" in page) == is_clear
    assert ("for ranking" in (said["verdict"] or "")) == ("for ranking" in page)
    assert ("no better" in (said["advice"] or "")) == ("do not show" in page)


def test_a_verdict_needs_neither_matplotlib_nor_the_report():
    code = "import sys, duelsvm.cli.train; print(*sys.modules)"
    imported = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "duelsvm.evaluation.scores" in imported
    assert not imported & {"matplotlib", "jinja2", "duelsvm.evaluation.report"}


def test_pooled_folds_score_as_scikit_learns_predictions_do():
    frame, y = loans()
    rows = Rows.checked(frame, y)
    cv = KFold(3, shuffle=True, random_state=0)
    folds = []
    for train, test in cv.split(frame):
        model = rows.take(train).fit(make_pipeline(TableEncoder(), SVC()))
        folds.append((model, rows.take(train), rows.take(test)))
    evaluation = evaluate(Metric("balanced_accuracy"), folds)

    predicted = cross_val_predict(make_pipeline(TableEncoder(), SVC()), frame, y, cv=cv)
    assert evaluation.score.value == pytest.approx(balanced_accuracy_score(y, predicted))
    constant = cross_val_score(DummyClassifier(), frame, y, cv=cv).mean()
    assert evaluation.score_by(Metric("accuracy")).baseline == pytest.approx(constant)
    assert evaluation.refused is None


def test_refusals_are_counted_beside_the_score():
    X, y, new = blobs(spread=0.3)
    new[::2] += 100
    model = OpenSetClassifier(SVC()).fit(X, y)
    evaluation = evaluate(Metric("accuracy"), [(model, Rows.checked(X, y), Rows.checked(new, y))])
    assert evaluation.refused == np.mean(model.predict(new) == model.unknown_label_) >= 0.5
    assert evaluation.score.value == model.estimator_.score(new, y)


def test_a_few_held_out_rows_need_only_agree_with_a_sure_search():
    train = Rows.checked(np.array([[0.0], [0], [1], [1]]), np.array([0, 0, 1, 1]))
    model = train.fit(SVC())
    sure = Score(0.9, 0.5, (0.8, 1.0))
    lucky = Score(0.6, 0.5, (0.4, 0.8))

    def lead(labels, tuned):
        test = Rows.checked(train.X, np.array(labels))
        return judge(model, [evaluate(Metric("accuracy"), [(model, train, test)])], tuned).lead

    assert lead([0, 0, 1, 0], sure) is Lead.NOT_SHOWN  # The constant answer does as well.
    assert lead([0, 1, 1, 1], sure) is Lead.LIKELY  # Its baseline is that of training's class 0.
    assert lead([0, 0, 0, 0], None) is Lead.UNKNOWN
    few = Rows.checked(train.X[1:3], train.y[1:3])
    held_out = [evaluate(Metric("accuracy"), [(model, train, few)])]
    assert judge(model, held_out, sure).lead is Lead.LIKELY
    assert judge(model, held_out, lucky).lead is Lead.NOT_SHOWN
    assert judge(model, [], lucky, train).lead is Lead.NOT_SHOWN
    assert judge(model, [], sure, train).advice is None


def test_the_best_of_more_settings_needs_a_larger_lead():
    rows = Rows.checked(np.zeros((400, 1)), np.arange(400) % 2)
    splits = list(KFold(4).split(rows.X))
    one, many = (
        Score.best_of(Metric("accuracy"), np.full(4, 0.57), rows, splits, n_settings)
        for n_settings in (1, 100)
    )
    assert (one.baseline, one.beats_baseline, many.beats_baseline) == (0.5, True, False)


def test_a_fold_of_one_class_is_refused_before_any_fit():
    rows = Rows.checked(np.zeros((40, 1)), np.arange(40) // 20)
    with pytest.raises(ValueError, match="cannot rate the rows of one fold"):
        check_metric(Metric("roc_auc"), rows, splits=KFold(4).split(rows.X))
