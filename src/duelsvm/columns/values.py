"""What a table's fields mean: numbers, text, or nothing."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from duelsvm.columns.dates import parse_dates, seconds_of
from duelsvm.core.arrays import Array

# In a number column only: as text or as a label, "NA" may be a country and "None" a level.
_GAPS = frozenset(["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", "--", "."])
# A spreadsheet's errors in any language, as #DIV/0! or #WERT!, and the #### of a narrow column.
_ERROR_MARK = re.compile(r"#{2,}|#[¡¿]?[^\W\da-z]+(/0)?[!?]|#N/?[ABDV]|#GETTING_DATA|Err:\d{3}")
SLAB_FIELDS = 2**21
_SIGNS = str.maketrans({"−": "-", "$": None, "€": None, "£": None, "¥": None})
_ACCOUNTING_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")


def _number_pattern(decimal: str, groupers: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{groupers}'’ \xa0\u202f]\d{{3}})+"
    point = re.escape(decimal)
    return re.compile(rf"[+-]?(?:(?:{grouped}|\d+)(?:{point}\d*)?|{point}\d+)(?:[eE][+-]?\d+)?")


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def marks_gap(field: str) -> bool:
    """Tell whether a field, among numbers or dates, stands for a missing one."""
    return field.lower() in _GAPS or bool(_ERROR_MARK.fullmatch(field))


def parse_number(field: str, decimal: str) -> float | None:
    """Read a number as a spreadsheet may show it: NaN if it is missing, None if it is no number."""
    text = field.translate(_SIGNS).strip()
    if negative := _ACCOUNTING_NEGATIVE.fullmatch(text):
        text = f"-{negative[1] or negative[2]}"
    if marks_gap(field.strip()):
        return np.nan
    if text.lower().lstrip("+-") in ("inf", "infinity"):
        return np.inf
    is_percent, text = text.endswith("%"), text.removesuffix("%").rstrip()
    if not _NUMBER[decimal].fullmatch(text):
        return None
    digits = re.sub(rf"[^\deE+\-{decimal}]", "", text).replace(",", ".")
    return float(digits) / (100 if is_percent else 1)


def reading_order(labels: Collection[Any]) -> Array:
    """Give the order in which to show labels: 2 before 10 if all are numbers, else as they are."""
    numbers = np.array([parse_number(str(label), ".") for label in labels], np.float64)
    return np.arange(len(labels)) if np.isnan(numbers).any() else numbers.argsort(kind="stable")


def _written(value: Any) -> str:
    is_whole = isinstance(value, (float, np.floating)) and float(value).is_integer()
    return str(int(value)) if is_whole else str(value).strip()


def _factorized(column: pd.Series) -> tuple[Array, Any]:
    try:
        codes, distinct = pd.factorize(column)
    except TypeError as error:
        raise ValueError(
            f"column {column.name!r} holds lists or records, where single values are needed."
        ) from error
    return codes, distinct


def as_text(column: pd.Series) -> Array:
    """Give a column as text without surrounding spaces; an empty field is the empty string."""
    codes, distinct = _factorized(column)
    return np.array([*map(_written, distinct), ""], object).take(np.asarray(codes))


def numbers_and_words(column: pd.Series, decimal: str) -> tuple[Array, Array]:
    """Give each field's number, and whether it is a word instead."""
    codes, distinct = _factorized(column)
    numbers = [
        parse_number(field, decimal) if isinstance(field, str)
        else float(field) if isinstance(field, (int, float, np.number, np.bool_))
        else parse_number(str(field), ".")
        for field in distinct
    ]  # fmt: skip
    is_word = np.array([number is None for number in numbers] + [False])
    return np.array([*numbers, np.nan], np.float64)[codes], is_word[codes]


def place_of(frame: pd.DataFrame | pd.Series, row: int, name: Any) -> str:
    """Say where the user will find a field."""
    return f"{frame.index.name or 'row'} {frame.index[row]}, column {str(name)!r}"


def slabs(n_rows: int, n_columns: int) -> list[slice]:
    """Cut columns into runs that are small enough to copy."""
    step = max(1, SLAB_FIELDS // max(1, n_rows))
    return [slice(at, min(at + step, n_columns)) for at in range(0, n_columns, step)]


def as_numbers(frame: pd.DataFrame, decimal: str = ".") -> Array:
    """Give a frame of number columns as an array, with NaN for what is missing."""
    is_plain = np.array([dtype.kind in "fiu" for dtype in frame.dtypes], bool)
    values = np.empty(frame.shape)
    values[:, is_plain] = frame.loc[:, is_plain].to_numpy(np.float64, na_value=np.nan)
    for place in np.flatnonzero(~is_plain):
        column = frame.iloc[:, place]
        values[:, place], is_word = numbers_and_words(column, decimal)
        if is_word.any():
            row = int(is_word.argmax())
            field, other = str(column.iloc[row]), "," if decimal == "." else "."
            remedy = (
                "Correct it, or train with --missing for it, or --text or --drop for its column"
            )
            if parse_number(field, other) is not None:
                remedy = f"If the decimal mark is {other!r}, pass --decimal {other!r}"
            raise ValueError(
                f"{place_of(frame, row, column.name)}: {field[:40]!r} is not a number. {remedy}."
            )
    if np.isinf(values).any():
        row, place = np.argwhere(np.isinf(values))[0]
        raise ValueError(f"{place_of(frame, row, frame.columns[place])}: the value is infinite.")
    return values


def as_moments(seconds: Array, index: pd.Index) -> pd.Series:
    """Give seconds since 1970 as a column of dates."""
    return pd.Series(np.round(seconds * 1e6).astype("datetime64[us]"), index)


def as_seconds(column: pd.Series, date_format: str | None) -> Array:
    """Give a column of dates or times as seconds, with NaN for what is missing."""
    if column.dtype.kind == "M":
        return seconds_of(column)
    codes, distinct = pd.factorize(as_text(column))
    seconds = parse_dates(distinct, date_format)
    is_word = np.isnan(seconds) & np.array([not marks_gap(c) for c in distinct], bool)
    if is_word.any():
        row = int(is_word[codes].argmax())
        wanted = f"as {date_format!r} or year first" if date_format else "year first"
        raise ValueError(
            f"{place_of(column, row, column.name)}: {distinct[codes[row]][:40]!r} is not a date "
            f"written {wanted}. Correct it, or train with a --date-format such as '%d/%m/%Y', "
            "or with --text or --drop for this column."
        )
    return np.asarray(seconds[codes])
