"""The loop that shuffles columns."""

import numpy as np
import pytest
import scipy.sparse as sp

from duelsvm.search.importance import shuffling_losses


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_a_columns_features_move_together_and_the_others_stay(container):
    values = np.arange(1.0, 7.0)
    X = container(np.column_stack([values, values, values]))

    def agreements(rows):
        first, second, third = sp.csr_array(rows).toarray().T
        return np.array([np.mean(first == second), np.mean(first == values), third.sum()])

    columns = {"pair": np.array([0, 1]), "single": np.array([2])}
    losses = shuffling_losses(agreements, X, columns, n_repeats=10)
    assert losses["pair"].tolist() == [0, 1, 0]
    assert losses["single"].tolist() == [0, 0, 0]
