"""What kind each column is, and which columns can say nothing of a new row."""

import logging
import re
from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from duelsvm.core.arrays import Array
from duelsvm.table.values import (
    as_moments,
    as_numbers,
    as_seconds,
    as_text,
    fits_digits,
    list_length,
    list_values,
    listed,
    looks_like_date,
    marks_gap,
    name_key,
    numbers_and_words,
    parse_dates,
    parse_number,
    slabs,
)

logger = logging.getLogger(__name__)

# Telling sentences from categories.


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


# Telling numbers, categories, dates and lists apart.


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


# Which columns can say nothing of a new row.


MIN_ROWS_TO_JUDGE = 20  # below it, any column may be all distinct by chance
_NAMED_ID = re.compile(r"(^|[\W_])(?i:id)$|[a-z]I[dD]$")


_NAMED_COUNTER = re.compile(r"(^|[\W_])(index|key|no)$", re.IGNORECASE)


def is_text(column: pd.Series) -> bool:
    """Tell whether a typed column is of categories."""
    return isinstance(column.dtype, pd.CategoricalDtype)


def is_filled(column: pd.Series) -> pd.Series:
    """Mark a typed column's rows that are not gaps."""
    return column != "" if is_text(column) else column.notna()


def _all_but_distinct(features: pd.DataFrame) -> dict[str, pd.Series]:
    """Give the filled fields of the columns of text or whole numbers that hardly ever repeat."""
    first = features.iloc[:50].select_dtypes("number").fillna(0)
    is_whole = (first.to_numpy() % 1 == 0).all(axis=0)
    found = {}
    for name in [*features.select_dtypes("category"), *first.columns[is_whole]]:
        fields = features[name][is_filled(features[name])]
        is_distinct = len(fields) >= MIN_ROWS_TO_JUDGE and fields.nunique() >= 0.95 * len(fields)
        if is_distinct and (is_text(fields) or (fields % 1 == 0).all()):
            found[name] = fields
    return found


def useless_columns(
    features: pd.DataFrame, text: Collection[str], words: Collection[str] = ()
) -> dict[str, str]:
    """Find the columns that can say nothing of a new row, and give the reason for each."""
    empty = [name for name, column in features.items() if not is_filled(column).any()]
    prose = [name for name in prose_columns(features) if name not in (*text, *words)]
    candidates = {
        n: it for n, it in _all_but_distinct(features).items() if n not in (*prose, *words)
    }
    names = [name for name, fields in candidates.items() if is_text(fields) and name not in text]
    ids = [n for n, fields in candidates.items() if not is_text(fields) and _NAMED_ID.search(n)]
    if len(empty) + len(prose) + len(names) + len(ids) == features.shape[1]:
        names, ids = [], []
    if empty:
        logger.info(f"Leaving out the empty column(s) {listed(empty)}.")
    for name in prose:
        logger.info(
            f"Leaving out column {name!r}: it is prose. Use its words with --auto or --words."
        )
    for name, fields in candidates.items():
        about = f"column {name!r} looks like an identifier"
        if name in names:
            logger.info(f"Leaving out text that hardly repeats: {about}. Keep it with --text.")
        elif name in ids:
            logger.info(f"Leaving out numbers that hardly repeat: {about}. To keep it, rename it.")
        elif (
            is_text(fields)
            or _NAMED_COUNTER.search(name_key(name))
            or _NAMED_ID.search(name)
            or np.ptp(fields) < 2 * len(fields)
            or fields.is_monotonic_increasing
        ):
            logger.warning(f"{about}. Leave it out with --drop.")
    return (
        dict.fromkeys(empty, "empty")
        | dict.fromkeys(prose, "prose")
        | dict.fromkeys(names, "nearly every value is different")
        | dict.fromkeys(ids, "an identifier")
    )
