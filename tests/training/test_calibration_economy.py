"""Probabilities of a large set, beside those from every row of exact folds."""

import numpy as np
import pytest
from helpers import blobs
from sklearn.metrics import log_loss

from duelsvm import SVC
from duelsvm.models.validation import as_sample
from duelsvm.training import plan
from duelsvm.training.probabilities import SCORED_ROWS
from duelsvm.training.splits import importance_sample


@pytest.mark.parametrize(("n_classes", "spread"), [(2, 1.5), (5, 0.7), (12, 0.6)])
def test_the_log_loss_is_that_of_the_full_work(n_classes, spread, monkeypatch):
    X, y, fresh = blobs(8000, n_classes, 6, spread)
    approximate = SVC(C=3, probability=True).fit(X, y)
    monkeypatch.setattr(plan, "MANY_ROWS", np.inf)
    full = SVC(C=3, probability=True).fit(X, y)
    losses = [log_loss(y, it.predict_proba(fresh)) for it in (approximate, full)]
    assert losses[0] != losses[1]
    assert losses[0] == pytest.approx(losses[1], rel=0.02)
    assert np.array_equal(approximate.dual_coef_, SVC(C=3).fit(X, y).dual_coef_)


@pytest.mark.parametrize(("one_in", "n_classes", "n_folds"), [(2, 2, 1), (30, 2, 5), (2, 3, 5)])
def test_only_two_large_classes_get_fewer_folds(one_in, n_classes, n_folds):
    y = np.where(np.arange(18_000) % one_in == 0, 0, 1)
    y[-6000:] += 2 * y[-6000:] * (n_classes == 3)
    sample = as_sample(np.zeros((len(y), 1)), y, None)
    assert len(plan.Plan(SVC(probability=True)._settings(), sample).folds) == n_folds


@pytest.mark.parametrize("strategy", ["we", "apbdt"])
def test_what_decides_a_label_is_never_approximated(strategy):
    X, y, fresh = blobs(5000, 4, 4)
    models = [SVC(strategy=strategy, probability=it).fit(X, y) for it in (False, True)]
    assert np.array_equal(*(it.decision_function(fresh) for it in models))


def test_hard_rows_are_sure_to_be_scored_and_every_row_may_be():
    importances = np.repeat([0.05, 0.15, 10], [20_000, 3000, 300])
    rows, stands_for = importance_sample(importances, SCORED_ROWS)
    assert len(rows) == SCORED_ROWS
    assert stands_for.sum() == pytest.approx(len(importances), rel=0.01)
    assert rows[0] < 20
    assert np.array_equal(rows[-300:], 23_000 + np.arange(300))
