"""The warning of a fit that stopped short."""

import pickle

import pandas as pd
import pytest
from helpers import blobs
from sklearn.exceptions import ConvergenceWarning

from duelsvm import SVC


def test_the_warning_has_its_facts_as_fields_and_can_be_pickled():
    X, y, _ = blobs(n_features=3)
    frame = pd.DataFrame(X * [1, 1e7, 1], columns=["a", "income", "c"])
    with pytest.warns(ConvergenceWarning, match="Column 'income' is about") as caught:
        SVC(kernel="linear", max_iter=5).fit(frame, y)
    warning = pickle.loads(pickle.dumps(caught[0].message))
    assert (warning.n_duels, warning.max_iter, warning.max_time) == (6, 5, None)
    assert (warning.column, warning.column_name) == (1, "income")
    assert (str(warning), caught[0].filename) == (str(caught[0].message), __file__)
