"""Checking a search against GridSearchCV."""

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV

from duelsvm import SVMSearchCV


def assert_same_results(estimator, grid, X, y, peer=None, fit=None, **settings):
    ours = SVMSearchCV(estimator, grid, **settings).fit(X, y, **fit or {})
    theirs = GridSearchCV(peer or estimator, grid, **settings).fit(X, y, **fit or {})
    assert ours.cv_results_.keys() == theirs.cv_results_.keys()
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    for key, expected in theirs.cv_results_.items():
        if ("_test_" in key or "_train_" in key) and "rank" not in key:
            np.testing.assert_allclose(ours.cv_results_[key], expected, atol=1e-5, err_msg=key)
    assert ours.best_score_ == pytest.approx(theirs.best_score_, abs=1e-5)
    if ours.best_params_ != theirs.best_params_:  # Rounding in a sum may break a tie for theirs.
        assert ours.best_score_ == pytest.approx(theirs.best_score_, abs=1e-12)
        assert ours.best_index_ < theirs.best_index_
        return
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y), abs=1e-5)
