"""The compiled inverse, against LAPACK."""

import numpy as np
import pytest

from duelsvm.core.inversion import inverse_of


@pytest.mark.parametrize("size", [1, 31, 32, 33, 150])
@pytest.mark.parametrize(("dtype", "atol"), [(np.float64, 1e-11), (np.float32, 2e-4)])
def test_it_matches_lapack(size, dtype, atol):
    X = np.random.default_rng(size).normal(size=(size, size))
    matrix = X @ X.T / size + np.eye(size) / 10
    inverse = inverse_of(matrix.astype(dtype))
    assert inverse.dtype == dtype
    np.testing.assert_allclose(inverse, np.linalg.inv(matrix), atol=atol)


def test_it_refuses_a_matrix_that_is_not_positive():
    with pytest.raises(np.linalg.LinAlgError, match="not positive"):
        inverse_of(np.diag([1.0] * 40 + [-1.0]))
