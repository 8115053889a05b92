"""Splitting and sampling rows. Groups and times reach every split."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import blobs
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, StratifiedKFold
from sklearn.neighbors import KNeighborsClassifier

from duelsvm import NPSVC, SVC, MulticlassClassifier
from duelsvm.training.splits import Dealing, ForwardFolds, make_splits, stratified_sample


@pytest.mark.parametrize("seed", range(5))
def test_groups_stay_whole_and_every_row_is_held_out_once(seed):
    rng = np.random.default_rng(seed)
    groups, y = rng.integers(30, size=200), rng.integers(3, size=200)
    splits = make_splits(5, y, groups, random_state=seed)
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


LABELS = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [7, 41, 152]))


def held_out(splits):
    return [test.tolist() for _, test in splits]


def test_a_count_in_order_gives_the_folds_of_scikit_learn():
    splits = make_splits(4, LABELS, dealing=Dealing.IN_ORDER)
    assert held_out(splits) == held_out(StratifiedKFold(4).split(LABELS, LABELS))


def test_even_folds_are_stratified_and_of_one_size():
    counts = np.array([np.bincount(LABELS[test]) for _, test in make_splits(5, LABELS)])
    assert counts.sum(axis=1).tolist() == [40] * 5
    assert np.ptp(counts, axis=0).max() == 1


def test_folds_by_class_stay_as_they_were_when_a_class_is_left_out():
    others = np.flatnonzero(LABELS != 0)
    whole = make_splits(5, LABELS, dealing=Dealing.BY_CLASS)
    part = make_splits(5, LABELS, dealing=Dealing.BY_CLASS, among=others)
    for whole_split, split in zip(whole, part, strict=True):
        for whole_side, side in zip(whole_split, split, strict=True):
            assert side.tolist() == np.intersect1d(whole_side, others).tolist()


def test_a_share_holds_out_that_of_each_class_or_whole_groups_or_the_latest_rows():
    groups = np.arange(200) // 10
    ((_, test),) = make_splits(0.25, LABELS)
    np.testing.assert_allclose(np.bincount(LABELS[test]), np.bincount(LABELS) / 4, atol=1)
    ((train, test),) = make_splits(0.25, LABELS, groups)
    assert len(test) == 50
    assert not set(groups[train]) & set(groups[test])
    assert held_out(make_splits(0.25, LABELS, groups, is_timed=True)) == [list(range(150, 200))]


def test_a_part_of_one_time_is_split_at_random():
    times = np.arange(200) // 100
    splits = make_splits(ForwardFolds(2), LABELS, times, among=np.arange(100))
    assert len(splits) == 5
    assert all(sorted([*train, *test]) == list(range(100)) for train, test in splits)


def test_a_sample_keeps_the_shares_of_the_classes_and_a_few_rows_of_each():
    assert np.bincount(LABELS[stratified_sample(LABELS, 50)]).tolist() == [2, 11, 38]
    assert np.bincount(LABELS[stratified_sample(LABELS, 50, least=12)]).tolist() == [7, 12, 38]
    assert stratified_sample(LABELS, 500, among=np.arange(5, 9)).tolist() == [5, 6, 7, 8]


def test_the_automatic_model_takes_a_first_period_of_one_time(duelsvm):
    X, y, _ = blobs(120, 3, 2, spread=0.3)
    frame = pd.DataFrame(X).add_prefix("x").assign(year=2020 + np.arange(120) // 40, label=y)
    frame.to_csv("a.csv", index=False)
    found = json.loads(duelsvm("train a.csv --auto --time year --strategy we --json").out)
    assert found["cv_score"] > 2 * found["cv_baseline"]
