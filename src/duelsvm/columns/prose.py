"""Telling sentences from categories."""

from collections.abc import Collection
from typing import Any

import pandas as pd

MARK = "duelsvm words"
MIN_WORDS = 5  # in a typical field
MIN_FIELDS, FIELDS_READ = 20, 2000


def is_prose(column: pd.Series) -> bool:
    """Tell whether a typed column's fields have several words each, and mostly differ."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return False
    fields = column[column != ""]
    if len(fields) < MIN_FIELDS or fields.nunique() < len(fields) / 2:
        return False
    some = fields.iloc[:: 1 + len(fields) // FIELDS_READ].astype(str)
    return bool(some.str.split().str.len().median() >= MIN_WORDS)


def prose_columns(frame: pd.DataFrame) -> list[str]:
    """Name a typed frame's columns of prose."""
    return [name for name, column in frame.select_dtypes("category").items() if is_prose(column)]


def marked_as_words(frame: Any, names: Collection[str]) -> Any:
    """Note on a frame which columns are to be read as prose, by whichever encoder gets its rows."""
    if names:
        frame = frame.copy(deep=False)
        frame.attrs[MARK] = tuple(names)
    return frame


def marked_words(frame: Any) -> tuple[str, ...]:
    """Give the columns that were noted so."""
    return tuple(getattr(frame, "attrs", {}).get(MARK, ()))
