"""A kernel that the user computes."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array

from duelsvm.core.arrays import Array, count_rows

CallableKernel = Callable[[Any, Any], Any]


def _call(kernel: CallableKernel, rows: Any, others: Any, *widths: int) -> Array:
    given = kernel(rows, others)
    values: Array = check_array(given.toarray() if sp.issparse(given) else given, dtype=np.float64)
    if len(values) != count_rows(rows) or values.shape[1] not in widths:
        expected = count_rows(rows), widths[0]
        raise ValueError(f"The kernel returned shape {values.shape}, not {expected}.")
    return values


def _select(rows: Any, chosen: Array) -> Any:
    """Pick rows out of a container that is known to allow it, and otherwise give them all."""
    if isinstance(rows, list | tuple):
        return [rows[row] for row in chosen]
    if isinstance(rows, np.ndarray) or getattr(rows, "format", None) in ("csr", "csc"):
        return rows[chosen]
    return rows.iloc[chosen] if hasattr(rows, "iloc") else rows


def kernel_matrix(kernel: CallableKernel, rows: Any) -> Array:
    """Compare the training rows with each other."""
    return _call(kernel, rows, rows, count_rows(rows))


def kernel_rows(kernel: CallableKernel, training_rows: Any, support: Array, rows: Any) -> Array:
    """Give a column for each training row, but compute only those of the support vectors."""
    n_training = count_rows(training_rows)
    others = _select(training_rows, support) if 0 < len(support) < n_training else training_rows
    values = _call(kernel, rows, others, count_rows(others), n_training)
    if values.shape[1] == n_training:
        return values
    spread = np.zeros((len(values), n_training))
    spread[:, support] = values
    return spread
