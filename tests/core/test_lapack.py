"""The LAPACK routines that are called in place, beside NumPy."""

import numpy as np
import pytest

from duelsvm.core.lapack import invert_triangle, pivoted_cholesky


@pytest.mark.parametrize(("size", "rank"), [(1, 1), (2, 2), (70, 70), (70, 9), (5, 0)])
def test_a_padded_matrix_is_factored_up_to_its_rank_and_inverted(size, rank):
    rows = np.random.default_rng(size).normal(size=(size, rank))
    matrix = rows @ rows.T
    memory = np.full((size, size + 3), 7.0)
    memory[:, :size] = matrix

    factor, order = pivoted_cholesky(memory[:, :size], 1e-9)
    triangle = factor[:, :rank].copy()
    assert factor.shape == (rank, size)
    np.testing.assert_array_equal(triangle, np.triu(triangle))
    np.testing.assert_allclose(triangle.T @ triangle, matrix[np.ix_(order, order)], atol=1e-9)

    if rank:
        invert_triangle(factor[:, :rank])
        np.testing.assert_allclose(factor[:, :rank], np.linalg.inv(triangle), atol=1e-8)
    assert (memory[:, size:] == 7).all()
