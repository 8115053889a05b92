"""The columns of a raw table, for a model whose own encoding cannot be opened.

Reasons and reports mix the values of different rows, in a matrix of numbers. Here a value's number
is that of the first row that has it, so any mixture can be turned back into a table of the same
kind and types.
"""

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from duelsvm.core.arrays import Array, Matrix
from duelsvm.table.encoder import TableEncoder
from duelsvm.table.pipeline import transform_by, unwrap
from duelsvm.table.schema import InputSchema
from duelsvm.table.values import as_frame


def is_polars(X: object) -> bool:
    """Tell a Polars frame, without importing Polars."""
    return type(X).__module__.startswith("polars")


def _training_values(model: BaseEstimator, X: Any, frame: pd.DataFrame) -> dict[str, object]:
    """Give the typical values that an encoder within a model knows, of columns that reach it."""
    whole = unwrap(model)
    for name, step in whole.steps:
        if isinstance(step, TableEncoder):
            seen = as_frame(X).rename(columns=str).reset_index(drop=True)
            return {
                column: step.decode(step.typical_row(), column, features)[0]
                for column, features in step.output_columns().items()
                if column in frame and column in seen and frame[column].equals(seen[column])
            }
        X = transform_by([(name, step)], X)
    values: dict[str, object] = {}
    for member in getattr(whole.classifier, "named_estimators_", {}).values():
        values |= _training_values(member, X, frame)
    return values


def _extended(column: Any, value: object) -> Any:
    """Give a pandas or Polars column one more value, of its own type."""
    if is_polars(column):
        return column.clone().append(type(column)([value]).cast(column.dtype))
    if column.dtype.kind == "b" or value not in getattr(column.dtype, "categories", [value]):
        raise ValueError(f"{value!r} is not of the column's type.")
    return pd.concat([column, pd.Series([value]).astype(column.dtype)], ignore_index=True)


class RawColumns(InputSchema):
    """Numbers the values of one table. Its `transform` gives that table's numbers."""

    def __init__(self, model: BaseEstimator, X: Any) -> None:
        given = as_frame(X).reset_index(drop=True)
        self._given_names = given.columns
        self._frame = given.rename(columns=str)
        self._kind = type(X)
        self._columns = X.get_columns() if is_polars(X) else [it for _, it in given.items()]
        self._numbers = np.empty(given.shape)
        self._typical = np.empty((1, given.shape[1]))
        known = _training_values(model, X, self._frame)
        self.knows_training = bool(known)

        for place, (name, column) in enumerate(self._frame.items()):
            codes, _ = pd.factorize(column, use_na_sentinel=False)
            _, first_rows, counts = np.unique(codes, return_index=True, return_counts=True)
            self._numbers[:, place] = first_rows[codes]
            typical = first_rows[counts.argmax()]
            if column.dtype.kind in "iufmM" and column.notna().any():
                ordered = column.dropna().sort_values().index
                typical = first_rows[codes[ordered[len(ordered) // 2]]]
            if name in known:
                with suppress(Exception):  # Each library has its own errors for a wrong type.
                    self._columns[place] = _extended(self._columns[place], known[name])
                    typical = len(column)
            self._typical[0, place] = typical

    @property
    def names(self) -> list[str]:
        """The table's columns."""
        return list(self._frame.columns)

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self._columns)

    def transform(self, X: object) -> Array:
        """Give the numbers of the table that it was made from."""
        return self._numbers

    def typical_row(self) -> Array:
        """Give training's medians and commonest values where they are known, else the table's."""
        return self._typical

    def decode(self, X: Matrix, name: str, features: Array) -> list[Any]:
        """Give back a column's values: as numbers if they are, and otherwise as text."""
        values = self._frame[name].reindex(X[:, features[0]].astype(int))
        are_numbers = self._frame[name].dtype.kind in "iuf"
        return ["" if pd.isna(it) else it if are_numbers else str(it) for it in values.tolist()]

    def table(self, numbers: Array) -> Any:
        """Turn rows of numbers into a table like the given one."""
        pairs = zip(self._columns, np.asarray(numbers).astype(int).T, strict=True)
        if is_polars(self._columns[0]):
            return self._kind([column.gather(rows) for column, rows in pairs])
        columns = [column.take(rows).reset_index(drop=True) for column, rows in pairs]
        frame = pd.concat(columns, axis=1).set_axis(self._given_names, axis=1)
        return frame.to_numpy() if self._kind is np.ndarray else frame
