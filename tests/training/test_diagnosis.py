"""The warning of a fit that stopped short."""

import pickle

import pandas as pd
import pytest
from helpers import blobs
from sklearn.exceptions import ConvergenceWarning

from duelsvm import SVC
from duelsvm.training import plan


def test_the_warning_has_its_facts_as_fields_and_can_be_pickled():
    X, y, _ = blobs(n_features=3)
    frame = pd.DataFrame(X * [1, 1e7, 1], columns=["a", "income", "c"])
    with pytest.warns(ConvergenceWarning, match="Column 'income' is about") as caught:
        SVC(kernel="linear", max_iter=5).fit(frame, y)
    warning = pickle.loads(pickle.dumps(caught[0].message))
    assert (warning.n_duels, warning.max_iter, warning.max_time) == (6, 5, None)
    assert (warning.column, warning.column_name) == (1, "income")
    assert (str(warning), caught[0].filename) == (str(caught[0].message), __file__)


def test_duels_that_converge_soon_are_not_stopped_for_an_outsized_column():
    X, y, _ = blobs(1600, 200, 10, 3.0)
    X[:, :6] *= 1e-4
    assert SVC(kernel="linear", C=100).fit(X, y).fit_status_ == 0


def test_a_slow_duel_goes_on_with_the_iterations_that_the_others_left(monkeypatch):
    X, y, _ = blobs(1600, 200, 10)
    X[:, :6] *= 1e-4
    unlimited = SVC(kernel="linear", C=100, max_iter=10**6).fit(X, y)
    in_all = 4 * int(unlimited.n_iter_.sum())
    monkeypatch.setattr(plan, "OUTSIZED_WORK", in_all * (plan.ITERATION_OVERHEAD + 16))
    model = SVC(kernel="linear", C=100).fit(X, y)
    assert model.n_iter_.max() > in_all / len(model.n_iter_)
    assert (model.dual_coef_ == unlimited.dual_coef_).all()
