"""Reasons, against Shapley's formula on the raw table."""

from itertools import combinations
from math import comb

import numpy as np
import pandas as pd
import pytest
from helpers import blobs, loans, reviews, sparse_blobs
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from duelsvm import (
    NPSVC,
    SVC,
    AutoClassifier,
    CellClassifier,
    MulticlassClassifier,
    OpenSetClassifier,
    TableEncoder,
    reasons,
)


def own_scores(model, X, answers):
    scores = model.decision_function(X)
    scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
    return scores[np.arange(len(scores)), model.classes_.searchsorted(answers)]


def by_formula(model, row, typical):
    names = list(row.columns)
    teams = [it for size in range(len(names) + 1) for it in combinations(names, size)]
    mixed = pd.DataFrame([typical | row.iloc[0][list(team)].to_dict() for team in teams])
    worth = dict(
        zip(map(frozenset, teams), own_scores(model, mixed, model.predict(row)), strict=True)
    )
    return [
        sum(
            (worth[it | {name}] - worth[it]) / comb(len(names) - 1, len(it))
            for it in worth
            if name not in it
        )
        / len(names)
        for name in names
    ]


@pytest.mark.parametrize(("n_numbers", "n_classes", "error"), [(7, 3, 1e-9), (10, 2, 0.1)])
def test_they_are_shapley_values(n_numbers, n_classes, error):
    X, y, _ = blobs(151, n_classes, n_numbers)
    frame = (
        pd.DataFrame(X)
        .add_prefix("x")
        .assign(town=np.where(y == 0, "Bern", ["Chur", "Chur", "Sion"] * 50 + ["Chur"]))
    )
    model = make_pipeline(TableEncoder(), SVC()).fit(frame, y)
    typical = frame.iloc[:, :-1].median().to_dict() | {"town": frame["town"].mode()[0]}
    found = reasons(model, frame[:4])
    for row in range(4):
        exact = by_formula(model, frame[row : row + 1], typical)
        np.testing.assert_allclose(found.iloc[row], exact, atol=error * np.abs(exact).max())
        assert found.iloc[row].sum() == pytest.approx(sum(exact))


def test_they_have_the_frames_shape_and_do_not_depend_on_the_batch(monkeypatch):
    frame, y = loans()
    model = make_pipeline(TableEncoder(), SVC()).fit(frame, y)
    given = frame[::-7].assign(note="unused").iloc[:, ::-1]
    found = reasons(model, given)
    assert found.index.equals(given.index)
    assert found.columns.equals(given.columns)
    assert not found["note"].any()
    monkeypatch.setattr("duelsvm.evaluation.reasons.VALUES_AT_ONCE", 40)
    pd.testing.assert_frame_equal(reasons(model, given[5:9]), found[5:9])


@pytest.mark.parametrize(
    "model",
    [
        SVC(),
        NPSVC(strategy="bdt"),
        CellClassifier(SVC(), 100),
        OpenSetClassifier(SVC(), reject_rate=0),
        MulticlassClassifier(LogisticRegression()),
        make_pipeline(StandardScaler(), SVC()),
        make_pipeline(PCA(), SVC()),
        AutoClassifier(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_every_kind_of_model_names_the_column_that_decides(model):
    X = np.random.default_rng(0).normal(size=(200, 4))
    found = reasons(model.fit(X, X[:, 2] > 0), X[:30])
    assert found.mean().idxmax() == 2
    # A row's score less the sum of its shares is the typical row's, up to the class's sign.
    typical = own_scores(model, X[:30], model.predict(X[:30])) - found.sum(axis=1)
    assert np.ptp(np.abs(typical)) < 1e-9


def test_sparse_rows_are_measured_from_zero():
    X, y, _ = sparse_blobs()
    model = SVC().fit(X, y)
    answers = model.predict(X[:5])
    distances = own_scores(model, X[:5], answers) - own_scores(model, 0 * X[:5], answers)
    np.testing.assert_allclose(reasons(model, X[:5]).sum(axis=1), distances, atol=1e-9)


def test_prose_names_its_words(duelsvm):
    frame, y = reviews()
    frame.assign(label=y).to_csv("t.csv", index=False)
    duelsvm("train t.csv --words review -C 10 --gamma 0.3")
    duelsvm("predict model.npz t.csv --reasons 1 -o p.csv")
    found = pd.read_csv("p.csv")
    assert np.mean(found["value_1"].str.split("; ").str[0] == found["prediction"]) > 0.9
