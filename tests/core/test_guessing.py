"""Guessing and checking, and playing only some linear planes, against every duel's score."""

import numpy as np
import pytest
import scipy.sparse as sp
from helpers import PAIRWISE, blobs

from duelsvm import SVC
from duelsvm.core.machine import guessing
from duelsvm.core.machine.guessing import OPEN
from duelsvm.models import prediction

MODELS = [
    {"gamma": 0.3},
    {"gamma": 0.3, "C": 1e5},
    {"kernel": "laplacian"},
    {"kernel": "linear"},
]


@pytest.fixture(autouse=True)
def _always_guess(monkeypatch):
    monkeypatch.setattr(guessing, "WORTHWHILE", 1e9)
    monkeypatch.setattr(prediction, "GUESS_WORK", 0)
    monkeypatch.setattr(prediction, "LAYOUT_WORK", 0)
    monkeypatch.setattr(prediction, "GUESSED_VALUES", 2000)


def unbeaten_by_scores(model, X):
    scores, size = model._record.machine.exact.scores(X), len(model.classes_)
    wins, (first, second) = np.zeros((len(X), size, size)), np.triu_indices(size, 1)
    wins[:, first, second], wins[:, second, first] = scores > 0, scores <= 0
    votes = wins.sum(axis=2)
    return np.where(votes.max(axis=1) == size - 1, votes.argmax(axis=1), OPEN)


def on_borders(model, X):
    """Move each row towards another, to where its label changes."""
    near, far, labels = X, X[::-1], model.decision_function(X).argmax(axis=1)
    for _ in range(30):
        middle = (near + far) / 2
        stays = (model.decision_function(middle).argmax(axis=1) == labels)[:, None]
        near, far = np.where(stays, middle, near), np.where(stays, far, middle)
    return np.concatenate([near, far])


@pytest.mark.parametrize("given", MODELS)
@pytest.mark.parametrize("n_features", [3, 40])
def test_a_checked_guess_is_the_class_that_wins_every_duel(given, n_features):
    X, y, fresh = blobs(700, 16, n_features, 0.25 * n_features**0.5)
    X, fresh = (it / n_features**0.5 + 7 for it in (X, fresh))
    model = SVC(**given).fit(X, y)
    rows = np.concatenate([fresh, on_borders(model, fresh[:150])])
    found = model._record.machine.guesser.unbeaten(rows, 2)
    assert (found[: len(fresh)] != OPEN).mean() > 0.6
    assert np.array_equal(found[found != OPEN], unbeaten_by_scores(model, rows)[found != OPEN])
    assert np.array_equal(model.predict(rows), model.decision_function(rows).argmax(axis=1))


@pytest.mark.parametrize("strategy", PAIRWISE)
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_every_strategy_gives_the_labels_that_it_gives_one_row_at_a_time(strategy, kernel):
    X, y, fresh = blobs(500, 15, 4)
    model = SVC(kernel=kernel, strategy=strategy).fit(X, y)
    singly = [model.explain(row).prediction for row in fresh]
    assert [model.predict(row[None])[0] for row in fresh] == singly
    for rows in (fresh, sp.csr_array(fresh), fresh.tolist()):
        assert model.predict(rows).tolist() == singly


def test_a_class_with_no_weight_is_never_guessed():
    X, y, fresh = blobs(400, 6, 4, 0.3)
    assert set(SVC().fit(X, y, y != 2).predict(fresh)) == {0, 1, 3, 4, 5}


def test_a_model_of_constant_planes_is_still_played():
    X, y = np.ones((300, 3)), np.arange(300) % 15
    for model in (SVC().fit(X, y), SVC(kernel="linear").fit(X, y)):
        assert np.array_equal(model.predict(X), model.decision_function(X).argmax(axis=1))
