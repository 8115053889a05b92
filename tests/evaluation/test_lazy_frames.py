"""A Polars `LazyFrame` serves wherever its rows would."""

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from duelsvm import SVC, AutoClassifier, SVMSearchCV, TableEncoder, compare, reasons, report

pl = pytest.importorskip("polars")

RANDOM = np.random.default_rng(0)
FRAME = pl.DataFrame({"size": RANDOM.normal(size=40), "colour": RANDOM.choice(["red", "blue"], 40)})
LABELS = np.where(FRAME["size"].to_numpy() > 0, "large", "small")


def test_the_automatic_model_learns_the_same():
    lazy = AutoClassifier().fit(FRAME.lazy(), LABELS)
    eager = AutoClassifier().fit(FRAME, LABELS)
    assert np.array_equal(lazy.predict_proba(FRAME.lazy()), eager.predict_proba(FRAME))


@pytest.mark.parametrize("foreign", [[], [FunctionTransformer()]])
def test_reasons_and_a_report_take_one(foreign, tmp_path):
    model = make_pipeline(*foreign, TableEncoder(), SVC()).fit(FRAME, LABELS)
    assert reasons(model, FRAME.lazy()).equals(reasons(model, FRAME))
    report(model, FRAME.lazy(), LABELS, tmp_path / "report.html")
    assert "colour" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_search_scores_the_same():
    search = SVMSearchCV(make_pipeline(TableEncoder(), SVC()), {"svc__C": [1, 10]})
    eager_score = search.fit(FRAME, LABELS).best_score_
    assert search.fit(FRAME.lazy(), LABELS).best_score_ == eager_score


def test_a_comparison_scores_the_same():
    lazy = compare({"svc": SVC()}, {"sizes": (FRAME.lazy(), LABELS)}, cv=2)
    eager = compare({"svc": SVC()}, {"sizes": (FRAME, LABELS)}, cv=2)
    assert lazy.scores.equals(eager.scores)
