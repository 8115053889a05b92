"""Groups and times reach every split."""

import numpy as np
import pytest
from helpers import blobs
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold
from sklearn.neighbors import KNeighborsClassifier

from duelsvm import NPSVC, SVC, MulticlassClassifier
from duelsvm.training.splits import ForwardFolds, index_splits


@pytest.mark.parametrize("seed", range(5))
def test_groups_stay_whole_and_every_row_is_held_out_once(seed):
    rng = np.random.default_rng(seed)
    groups, y = rng.integers(30, size=200), rng.integers(3, size=200)
    splits = index_splits(5, seed, y, groups)
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(200))
    assert not any(set(groups[train]) & set(groups[test]) for train, test in splits)


@pytest.mark.parametrize("n_times", [2, 4, 7, 1000])
def test_forward_folds_validate_on_strictly_later_rows(n_times):
    times = np.random.default_rng(0).integers(n_times, size=200)
    splits = list(ForwardFolds(5).split(times, None, times))
    assert len(splits) == {2: 1, 4: 3, 7: 4, 1000: 5}[n_times]
    assert all(times[train].max() < times[test].min() for train, test in splits)


@pytest.mark.parametrize("cv", [5, GroupKFold()])
@pytest.mark.parametrize(
    "model", [SVC(gamma=5), NPSVC(gamma=5), MulticlassClassifier(KNeighborsClassifier(1))]
)
def test_copies_of_a_row_do_not_leak_into_pair_errors_or_probabilities(model, cv):
    X, y, fresh = blobs(120, 3, 3, spread=30)
    groups = np.repeat(np.arange(120), 4)
    X, y = X[groups] / 30, y[groups]
    model.set_params(strategy="we", probability=True, cv=5)
    assert model.fit(X, y).pair_errors_.max() < 0.1
    model.set_params(cv=cv).fit(X, y, groups=groups)
    assert model.pair_errors_.max() > 0.35
    assert model.predict_proba(fresh / 30).max(axis=1).mean() < 0.5


@pytest.mark.parametrize(
    ("groups", "complaint"),
    [([1, 2], "shape"), ([1] * 150, "one group"), ([np.nan, 1] * 75, "missing at row 0")],
)
def test_bad_groups_are_named(groups, complaint):
    with pytest.raises(ValueError, match=complaint):
        MulticlassClassifier(LogisticRegression(), probability=True).fit(
            *blobs()[:2], groups=groups
        )
