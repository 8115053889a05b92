"""One row of stray values, in a sparse matrix that is really a dense table."""

import numpy as np
import scipy.sparse as sp
from sklearn.datasets import load_iris

from duelsvm import AutoClassifier
from duelsvm.search.refit import refit
from duelsvm.search.rows import Rows


def test_it_spoils_neither_the_automatic_model_nor_its_refit():
    X, y = load_iris(return_X_y=True)
    clean = sp.csr_array(X)
    spoiled = sp.csr_array(np.vstack([X, np.full(4, -999999.0)]))
    labels = np.append(y, 0)
    model = AutoClassifier().fit(spoiled, labels).pipeline_
    again = refit(model, Rows.checked(spoiled, labels))
    assert model.score(clean, y) > 0.9
    assert again.score(clean, y) > 0.9
    assert np.array_equal(again[0].limits_, model[0].limits_)
