"""Any table in memory, as a pandas frame."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp


def _from_polars(column: Any) -> Any:
    # Polars' own `to_pandas` needs pyarrow.
    values, kind = column.to_numpy(), column.dtype.base_type().__name__
    if kind in ("Categorical", "Enum"):
        return pd.Categorical(values)
    return list(values) if values.ndim > 1 else values


def as_frame(X: Any) -> pd.DataFrame:
    """Convert a Polars frame, a matrix, or rows or records. Only a matrix's names are numbers."""
    if type(X).__module__.startswith("polars"):
        return pd.DataFrame({column.name: _from_polars(column) for column in X.get_columns()})
    if isinstance(X, Mapping) and not any(np.ndim(value) for value in X.values()):
        X = [X]
    if sp.issparse(X):
        X = X.toarray()
    elif hasattr(X, "to_pandas") or (hasattr(X, "__array__") and not isinstance(X, pd.DataFrame)):
        X = X.to_pandas() if hasattr(X, "to_pandas") else np.asarray(X)
    if getattr(X, "ndim", 2) != 2:
        raise ValueError(
            f"Expected a table, but got {X.ndim} dimension(s). Reshape your data, or put one "
            "row in a list."
        )
    return pd.DataFrame(X)
