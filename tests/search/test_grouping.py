"""Copies of a row stay on one side of a split, and a column of unnamed groups is refused."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

from duelsvm import AutoClassifier
from duelsvm.search.grouping import grouped
from duelsvm.search.rows import Rows


def people(n_rows=300):
    """Give a table whose labels are noise. A fifth of them are True."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "age": random.integers(18, 80, n_rows),
            "town": random.choice(list("abcd"), n_rows),
            "income": random.normal(50, 9, n_rows).round(2),
        }
    )
    return frame, random.permutation(n_rows) % 5 == 0


def assert_never_parted(rows, originals):
    for cv in (5, 0.25):
        for train, test in rows.split(cv):
            assert not set(originals[train]) & set(originals[test])
            assert rows.labels[test].mean() == pytest.approx(rows.labels.mean(), abs=0.05)


@pytest.mark.parametrize("kind", ["twice", "oversampled", "some"])
@pytest.mark.parametrize("identifier", [None, int, "row-{}".format])
def test_copies_stay_together_in_stratified_splits(kind, identifier):
    frame, y = people()
    more = {"twice": range(300), "oversampled": np.flatnonzero(y).repeat(3), "some": range(40)}
    originals = np.random.default_rng(0).permutation([*range(300), *more[kind]])
    X = frame.iloc[originals]
    if identifier:
        X = X.assign(key=list(map(identifier, range(len(X)))))
    assert_never_parted(grouped(Rows.checked(X, y[originals])), originals)


@pytest.mark.parametrize("kind", ["dense", "sparse", "prose"])
def test_copies_are_found_in_any_container(kind):
    random = np.random.default_rng(0)
    originals = np.tile(np.arange(200), 2)[:330]
    X = {
        "dense": random.normal(size=(200, 2))[originals],
        "sparse": sp.random_array((200, 900), density=0.02, format="csr", rng=0)[originals],
        "prose": [f"the parcel with the number {k} came late" for k in originals],
    }[kind]
    assert_never_parted(grouped(Rows.checked(X, originals % 2)), originals)


def test_copies_join_the_given_groups():
    frame, y = people()
    originals = np.tile(np.arange(300), 2)
    given = np.arange(600) // 3
    rows = grouped(Rows.checked(frame.iloc[originals], y[originals], groups=given))
    for train, test in rows.split(5):
        assert not set(originals[train]) & set(originals[test])
        assert not set(given[train]) & set(given[test])


@pytest.mark.parametrize("n_levels", [2, 6, 12, 30])
@pytest.mark.parametrize("is_one_hot", [False, True])
def test_repeats_by_chance_are_not_copies(n_levels, is_one_hot):
    X = pd.DataFrame(np.random.default_rng(0).integers(n_levels, size=(2000, 3)))
    y = X.sum(axis=1) % 2
    assert (
        grouped(Rows.checked(pd.get_dummies(X.astype(str)) if is_one_hot else X, y)).groups is None
    )


def test_blank_rows_are_not_copies():
    frame, y = people()
    frame.iloc[:100] = [0, "", 0.0]
    assert grouped(Rows.checked(frame, y)).groups is None


def visits(name, spell, n_values):
    frame, _ = people(600)
    owner = np.arange(600) % n_values
    y = np.random.default_rng(1).integers(2, size=n_values)[owner]
    y[:10] ^= 1
    return frame.assign(**{name: list(map(spell, owner))}), y, owner


@pytest.mark.parametrize(
    ("name", "spell", "n_values"),
    [
        ("patient_id", int, 100),
        ("Patient ID", str, 15),
        ("mrn", int, 100),
        ("who", "p{}".format, 200),
    ],
)
def test_a_column_of_groups_is_refused_until_it_is_named(name, spell, n_values):
    X, y, owner = visits(name, spell, n_values)
    with pytest.raises(ValueError, match=f"'{name}' looks like groups.*`groups`.*`use`"):
        AutoClassifier().fit(X, y)
    assert grouped(Rows.checked(X, y), use=[name]).groups is None
    assert grouped(Rows.checked(X, y, groups=owner)).groups.tolist() == owner.tolist()


def test_honest_columns_that_decide_the_label_are_not_refused():
    for name, n_values in [("product_id", 30), ("species", 8)]:
        X, y, _ = visits(name, "k{}".format, n_values)
        assert grouped(Rows.checked(X, y)).groups is None
    X, _, owner = visits("pressure", int, 100)
    assert grouped(Rows.checked(X, owner > 50)).groups is None


def test_the_automatic_score_is_not_fooled_by_copies():
    frame, _ = people(120)
    originals = np.tile(np.arange(120), 3)
    assert AutoClassifier().fit(frame.iloc[originals], originals % 2).best_score_ < 0.7
