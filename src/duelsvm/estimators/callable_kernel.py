"""A kernel that the user computes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array

from duelsvm.core.arrays import Array, count_rows

CallableKernel = Callable[[Any, Any], Any]


def kernel_rows(kernel: CallableKernel, training_rows: Any, rows: Any) -> Array:
    """Compare rows with all the training rows, as scikit-learn does: a kernel may rely on that."""
    given = kernel(rows, training_rows)
    values: Array = check_array(given.toarray() if sp.issparse(given) else given, dtype=np.float64)
    if values.shape != (expected := (count_rows(rows), count_rows(training_rows))):
        raise ValueError(f"The kernel returned shape {values.shape}, not {expected}.")
    return values
