"""Dates in the patterns that an ARFF file declares, which are those of Java's SimpleDateFormat."""

import re

import numpy as np
import pandas as pd

from duelsvm.columns.dates import parse_dates, seconds_of
from duelsvm.columns.values import as_moments, as_text, place_of

_PARTS = re.compile(r"'((?:[^']|'')*+)'|(([A-Za-z])\3*+)|(.)", re.DOTALL)
# A run of letters has the code of the longest key that it starts with.
_CODES = {
    "y": "%Y", "yy": "%y", "yyy": "%Y", "Y": "%Y", "YY": "%y", "YYY": "%Y",
    "M": "%m", "MMM": "%b", "MMMM": "%B", "d": "%d", "D": "%j", "E": "%a", "EEEE": "%A",
    "H": "%H", "h": "%I", "a": "%p", "m": "%M", "s": "%S", "S": "%f",
    "z": "%Z", "Z": "%z", "X": "%z",
}  # fmt: skip


def _as_format(pattern: str) -> str:
    codes = []
    for quoted, letters, _, other in _PARTS.findall(pattern):
        if not letters:
            codes.append((other or quoted.replace("''", "'") or "'").replace("%", "%%"))
        elif keys := [key for key in _CODES if letters.startswith(key)]:
            codes.append(_CODES[keys[-1]])
        else:
            raise ValueError(f"the letter {letters[0]!r} is not read")
    return "".join(codes)


def declared_dates(column: pd.Series, pattern: str) -> pd.Series:
    """Read a column of text by its pattern."""
    fields, remedy = as_text(column), "Correct it, or train with --text or --drop for this column."
    try:
        date_format, year = _as_format(pattern), ""
        if not re.search("%[Yy]", date_format):  # Java starts from 1970, and Python from 1900.
            date_format, year = f"%Y {date_format}", "1970 "
        moments = pd.to_datetime(year + fields, format=date_format, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise ValueError(
            f"column {column.name!r} has the date pattern {pattern!r}: {error}. {remedy}"
        ) from error
    seconds = seconds_of(moments)
    if date_format.startswith("%Y-%m-%d"):  # In this order, a date has no other reading.
        seconds[np.isnan(seconds)] = parse_dates(fields[np.isnan(seconds)], None)
    if (is_bad := np.isnan(seconds) & (fields != "")).any():
        row = int(is_bad.argmax())
        raise ValueError(
            f"{place_of(column, row, column.name)}: {fields[row][:40]!r} is not a date written "
            f"as {pattern!r}. {remedy}"
        )
    return as_moments(seconds, column.index)
