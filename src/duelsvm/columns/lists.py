"""Columns whose every field is a list of numbers, such as an embedding."""

import numpy as np
import pandas as pd

from duelsvm.core.arrays import Array

_LISTS = (list, tuple, np.ndarray)


def list_length(column: pd.Series) -> int | None:
    """Give the length of a column's first list, or None if it holds no lists."""
    if column.dtype.kind != "O" or not (is_filled := column.notna().to_numpy()).any():
        return None
    first = column.iloc[int(is_filled.argmax())]
    return len(first) if isinstance(first, _LISTS) else None


def list_values(column: pd.Series, length: int) -> Array:
    """Give the lists as the rows of an array, with NaN for what is missing."""
    values, fields = np.full((len(column), length), np.nan), column.to_numpy()
    for row in np.flatnonzero(column.notna()):
        try:
            numbers = np.asarray(fields[row], np.float64)
        except (TypeError, ValueError):
            numbers = np.array(np.nan)
        if numbers.shape != (length,) or np.isinf(numbers).any():
            raise ValueError(
                f"{column.index.name or 'row'} {column.index[row]}, column {column.name!r}: it is "
                f"not a list of {length:,} finite numbers. Correct it, or train with --drop for "
                "this column."
            )
        values[row] = numbers
    return values
