"""Telling numbers, categories, dates and lists apart."""

from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from duelsvm.columns.dates import fits_digits, looks_like_date, parse_dates
from duelsvm.columns.lists import list_length, list_values
from duelsvm.columns.values import (
    as_moments,
    as_numbers,
    as_seconds,
    as_text,
    marks_gap,
    numbers_and_words,
    parse_number,
    slabs,
)
from duelsvm.core.arrays import Array

FEW_LEVELS = 20


def _are_levels(column: pd.Series, numbers: Array, is_word: Array, decimal: str) -> bool:
    """Tell whether the words among numbers are too many, or too regular, to be slips."""
    words, levels = Counter(as_text(column[is_word])), np.unique(numbers)
    other_mark = "," if decimal == "." else "."
    if column.name in words or any(parse_number(w, other_mark) is not None for w in words):
        return False  # a repeated header, or the wrong decimal mark
    is_few = len(levels) <= min(FEW_LEVELS, len(numbers) / 2)
    if not is_few and (levels[np.isfinite(levels)] % 1 > 0).any():
        return False  # Measurements would be lost as categories.
    share, repeats = words.total() / (words.total() + len(numbers)), max(words.values())
    is_regular = is_few and (repeats >= 3 or (repeats == 2 and share >= 0.1))
    return is_regular or (words.total() >= 4 and share >= 0.05)


def holds_text(column: pd.Series, decimal: str = ".") -> bool:
    """Tell whether a column is of categories, and not of numbers with a few mistakes."""
    if (
        isinstance(column.dtype, pd.CategoricalDtype)
        or pd.api.types.infer_dtype(column) == "boolean"
    ):
        return True
    if column.dtype.kind in "fiu":
        return False
    numbers, is_word = numbers_and_words(column, decimal)
    numbers = numbers[~np.isnan(numbers)]
    if is_word.sum() > len(numbers):
        return True
    return bool(is_word.any()) and _are_levels(column, numbers, is_word, decimal)


def holds_percentages(column: pd.Series) -> bool:
    """Tell whether any field ends in a percent sign."""
    return column.dtype.kind == "O" and any(it.endswith("%") for it in pd.unique(as_text(column)))


def holds_dates(column: pd.Series, date_format: str | None = None) -> bool:
    """Tell whether most of a column is dates or times, even in a spelling that cannot be read."""
    if column.dtype.kind == "M":
        return True
    if isinstance(column.dtype, pd.CategoricalDtype):
        return False
    fields = as_text(column.dropna().iloc[:1000])
    fields = fields[[not marks_gap(field) for field in fields]] if len(fields) else fields
    if all(field.isdecimal() for field in fields):
        return fits_digits(fields, date_format)
    is_date = ~np.isnan(parse_dates(fields, date_format)) | list(map(looks_like_date, fields))
    return bool(2 * is_date.sum() > len(fields))


def _typed(column: pd.Series, decimal: str, date_format: str | None) -> Any:
    """Give a column as lists, dates or categories; or None if it is of numbers."""
    if (length := list_length(column)) is not None:
        list_values(column, length)
        return column
    if holds_dates(column, date_format):
        return as_moments(as_seconds(column, date_format), column.index)
    return pd.Categorical(as_text(column)) if holds_text(column, decimal) else None


def with_types(
    frame: pd.DataFrame,
    decimal: str = ".",
    text: Collection[str] = (),
    date_format: str | None = None,
) -> pd.DataFrame:
    """Turn every column into floats, dates, categories or lists of numbers."""
    others = {}
    for name, dtype in frame.dtypes.items():
        if name in text:
            others[name] = pd.Categorical(as_text(frame[name]))
        elif dtype.kind not in "fiu" or date_format:
            others[name] = _typed(frame[name], decimal, date_format)
    others = {name: column for name, column in others.items() if column is not None}
    places = np.flatnonzero(~frame.columns.isin(list(others)))
    if (frame.dtypes.iloc[places] == np.float64).all():  # A large table is not copied again.
        for slab in slabs(len(frame), len(places)):
            as_numbers(frame.iloc[:, places[slab]])  # refuses infinities
        typed = frame.copy(deep=False)
        for name, column in others.items():
            typed[name] = column
        return typed
    values = np.empty((len(frame), len(places)), order="F")
    for slab in slabs(*values.shape):
        values[:, slab] = as_numbers(frame.iloc[:, places[slab]], decimal)
    typed = pd.DataFrame(values, frame.index, frame.columns[places], copy=False)
    if not others:
        return typed
    return pd.concat([typed, pd.DataFrame(others, frame.index)], axis=1)[frame.columns]
