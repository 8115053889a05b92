"""Dates and times as seconds. Only spellings that have one reading are read without a format."""

import re

import numpy as np
import pandas as pd

from duelsvm.core.arrays import Array

_EPOCH = pd.Timestamp(0, unit="s", tz="UTC").as_unit("us")
_CLOCK = re.compile(r"([01]?\d|2[0-3]):[0-5]\d(:[0-5]\d(\.\d+)?)?")
_YEAR_FIRST = re.compile(
    r"[12]\d{3}(-(0[1-9]|1[0-2])|([-/.])\d\d?\3\d\d?([T ]\d\d?:\d\d[\d:.]* ?(Z|[+-][\d:]+)?)?)"
)
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_ANY_DATE = re.compile(
    r"([a-z]{3,9},? )?"  # a weekday
    r"(\d\d?([-/])\d\d?\3(\d{4}|\d\d)|\d\d?\. ?\d\d?\. ?\d{4}|\d\d\.\d\d\.\d\d"
    rf"|\d\d?(st|nd|rd|th|\.)?[-/ ]?{_MONTH}[-/, ]*\d{{2,4}}"
    rf"|{_MONTH} \d\d?(st|nd|rd|th)?,? \d{{4}}|[12]\d{{3}}[-/.](\d\d?|{_MONTH})[-/.]\d\d?)"
    r"([T, ]+\d\d?:\d\d.*)?",
    re.IGNORECASE,
)


def looks_like_date(field: str) -> bool:
    """Tell whether text is a date in any of the usual spellings."""
    return bool(_ANY_DATE.fullmatch(field))


def fits_digits(fields: Array, date_format: str | None) -> bool:
    """Tell whether numbers are all dates in a format of digits alone, such as %Y%m%d."""
    example = _EPOCH.strftime(date_format or "")
    if not example.isdecimal() or {len(field) for field in fields} != {len(example)}:
        return False
    return not np.isnan(parse_dates(fields, date_format)).any()


def seconds_of(moments: pd.Series | pd.Index) -> Array:
    """Count the seconds since 1970. A time with no zone is taken for UTC."""
    since = pd.DatetimeIndex(pd.to_datetime(moments, utc=True)).as_unit("us") - _EPOCH
    return np.array(since.total_seconds(), np.float64)


def parse_dates(fields: Array, date_format: str | None) -> Array:
    """Give text as seconds since 1970, or since midnight; NaN where it is no date or time."""
    seconds = np.full(len(fields), np.nan)
    if date_format:
        seconds = seconds_of(pd.to_datetime(fields, format=date_format, errors="coerce", utc=True))
    fields = np.array([field.removesuffix(" UTC") for field in fields], object)
    is_iso = np.isnan(seconds) & np.array([bool(_YEAR_FIRST.fullmatch(c)) for c in fields], bool)
    if is_iso.any():
        moments = pd.to_datetime(fields[is_iso], format="ISO8601", errors="coerce", utc=True)
        seconds[is_iso] = seconds_of(moments)
    for place in np.flatnonzero(np.isnan(seconds)):
        if _CLOCK.fullmatch(fields[place]):
            parts = zip(fields[place].split(":"), (3600, 60, 1), strict=False)
            seconds[place] = sum(float(part) * unit for part, unit in parts)
    return seconds


def check_date_format(date_format: str) -> None:
    """Refuse a format that could read nothing, or that leaves the reading to a guess."""
    try:
        if "%" not in date_format:
            raise ValueError("it has no % codes")
        pd.to_datetime(["0"], format=date_format, errors="coerce")
    except (ValueError, re.error) as error:
        raise ValueError(
            f"--date-format {date_format!r} is not a format such as '%d/%m/%Y': {error}."
        ) from error
