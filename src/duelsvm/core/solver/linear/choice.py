"""Which method solves a duel. Only its shape matters, so no budget or thread count can."""

import sys

import scipy.sparse as sp

from duelsvm.core.arrays import Matrix
from duelsvm.core.kernels.catalogue import function_of
from duelsvm.core.kernels.kernel import Kernel
from duelsvm.core.solver.linear.solving import LinearMethod

NEWTON_WIDTH, SPARSE_NEWTON_WIDTH = 1024, 256  # features; a Newton step costs their cube
# With fewer rows than these, SMO on cached kernel values is usually quicker.
NEWTON_ROWS, SPARSE_ROWS, WIDE_ROWS = 4000, 1000, 4000
SQUARED_WIDTH_A_ROW = 16


def choose_method(kernel: Kernel, X: Matrix) -> LinearMethod:
    """Say how the large duels among some rows are solved, and which are large."""
    if not function_of(kernel).is_linear:
        return LinearMethod(sys.maxsize, by_newton=False)
    width, is_sparse = X.shape[1], sp.issparse(X)
    if width <= (SPARSE_NEWTON_WIDTH if is_sparse else NEWTON_WIDTH):
        return LinearMethod(max(NEWTON_ROWS, width**2 // SQUARED_WIDTH_A_ROW), by_newton=True)
    return LinearMethod(SPARSE_ROWS if is_sparse else WIDE_ROWS, by_newton=False)
