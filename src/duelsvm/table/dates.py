"""Dates, times of day and durations, as seconds.

A field such as 03/04/2021 has two readings. Its column settles which one holds, and that *order*
("dmy", "mdy" or "ymd") then reads each field on its own. A time with no zone is in UTC.
"""

import re
from collections.abc import Collection
from datetime import date

import numpy as np
import pandas as pd

from duelsvm.core.arrays import Array
from duelsvm.table.values import coded_text, marks_gap, place_of

_EPOCH = pd.Timestamp(0, unit="s", tz="UTC").as_unit("us")
_DAY = 86_400
_PIVOT_YEAR = 40  # In a table, 55 is far likelier a year of birth than one to come.
_ORDERS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_MONTHS = [
    "january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december",
]  # fmt: skip
_MONTH_NUMBERS = {
    name[:length]: number for number, name in enumerate(_MONTHS, 1) for length in (3, 4, 9)
}
_MONTH = "|".join(_MONTH_NUMBERS)
# Hours from UTC. RFC 5322 defines the American ones; IST and the like have several meanings.
_ZONES = {"z": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9}
_ZONES |= {"edt": -4, "est": -5, "cdt": -5, "cst": -6, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8}

_ISO = re.compile(r"[12]\d{3}(-(0[1-9]|1[0-2])|([-/.])\d\d?\3\d\d?([T ]\d\d?:\d\d[\d:.]*)?)")
_ISO_WITH_ZONE = re.compile(_ISO.pattern + r"(?<=:\d\d)(\.\d+)? ?(Z|[+-][\d:]+)")
_TIME = re.compile(
    r"(?P<hours>\d+)(?=:| ?[ap]\.?m)(:(?P<minutes>[0-5]\d)(:(?P<seconds>[0-5]\d([.,]\d*)?))?)?"
    r" ?((?P<half>[ap])\.?m\.?)?"
    rf" ?(?P<zone>{'|'.join(_ZONES)})? ?((?P<ahead>[+-]\d\d?):?(?P<ahead_minutes>\d\d)?)?"
)
_DAY_NUMBER = r"(\d\d?)(?:st|nd|rd|th)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?"
_THEN_TIME = r"(?:(?:[t:]|,? (?:at |- )?)((?:[01]?\d|2[0-4])\D.*)| utc)?"
# Each has three groups for its date, and one for its time. Its key is their order, if it has one.
_DATES = {
    order: re.compile(_WEEKDAY + pattern + _THEN_TIME)
    for order, pattern in {
        "": r"(\d\d?)(?:[-/]|\. ?)(\d\d?)(?:[-/]|\. ?)(\d{4}|\d\d)",
        "ymd": rf"([12]\d{{3}}|9999|0001)[-/. 年](\d\d?|{_MONTH})[-/. 月](\d\d?)日?",
        "dmy": rf"{_DAY_NUMBER}\.?[-/ ]?({_MONTH})[-/.,]? ?(\d{{4}}|\d\d)",  # 2 Oct 2022
        "mdy": rf"({_MONTH})\.?[-/ ]{_DAY_NUMBER}(?:, ?|[-/ ])(\d{{4}}|\d\d)",  # Oct 2, 2022
        "myd": rf"({_MONTH})\.?[-/ ](\d{{4}})()",  # Oct 2022
    }.items()
}
_VERSION = re.compile(r"(\d\.\d\d?|\d\d\.\d)\.\d\d")  # 1.2.10 is hardly a date
_FOREIGN_DATE = re.compile(r"\d\d?\.?[-/ ]?(jan|feb|mar|apr|jun|jul|aug|sep|nov)[a-z]*\.? \d{4}")

_AMOUNT = r"(\d+(?:\.\d+)?)"
_CLOCKED = re.compile(r"(?:([+-]?\d+) days?,? \+?)?(-?)(?:(\d+):)?(\d+):([0-5]\d(?:[.,]\d+)?)")
_WORDED = re.compile(  # 1h 30m, 2 days, or ISO's PT1H30M
    rf"(?:p(?=\d+d|t))?(?:{_AMOUNT} ?d(?:ays?)?,? ?)?t?(?:{_AMOUNT} ?h(?:(?:ou)?rs?)?,? ?)?"
    rf"(?:{_AMOUNT} ?m(?:in(?:ute)?s?)?,? ?)?(?:{_AMOUNT} ?s(?:ec(?:ond)?s?)?)?"
)


# One field


def _plain(field: str) -> str:
    return " ".join(field.lower().split())


def _time_of_day(text: str) -> float:
    """Give the seconds since midnight in UTC, or NaN."""
    time = _TIME.fullmatch(text)
    if not time:
        return np.nan
    hours = float(time["hours"])
    if time["half"]:
        if hours > 12:
            return np.nan
        hours = hours % 12 + (12 if time["half"] == "p" else 0)
    hours -= _ZONES.get(time["zone"], 0)
    minutes = float(time["minutes"] or 0)
    if time["ahead"]:
        hours -= int(time["ahead"])
        minutes -= int(time["ahead"][0] + (time["ahead_minutes"] or "0"))
    return hours * 3600 + minutes * 60 + float((time["seconds"] or "0").replace(",", "."))


def _midnight(parts: tuple[str, ...], order: str) -> float:
    """Give the start of a day whose three parts come in an order, or NaN if there is none."""
    year, month, day = (parts[order.index(letter)] for letter in "ymd")
    if len(year) == 1:
        return np.nan
    century = 0 if len(year) == 4 else 1900 if int(year) >= _PIVOT_YEAR else 2000
    try:
        found = date(century + int(year), _MONTH_NUMBERS.get(month) or int(month), int(day or 1))
    except ValueError:
        return np.nan
    return (found - date(1970, 1, 1)).days * _DAY


def _readings(field: str) -> list[float]:
    """Give a field's seconds under each of the orders. They are NaN where it is no date or time."""
    text = _plain(field)
    for own_order, pattern in _DATES.items():
        found = pattern.fullmatch(text)
        if found:
            time = _time_of_day(found[4]) if found[4] else 0
            return [_midnight(found.groups(), own_order or order) + time for order in _ORDERS]
    return [_time_of_day(text)] * len(_ORDERS)


def looks_like_date(field: str) -> bool:
    """Tell whether text has the shape of a date in any of the usual spellings."""
    text = _plain(field)
    is_date = any(pattern.fullmatch(text) for pattern in (*_DATES.values(), _FOREIGN_DATE))
    return is_date and not _VERSION.fullmatch(text)


def is_clock_time(field: str) -> bool:
    """Tell whether a clock could show this."""
    time = _TIME.fullmatch(_plain(field))
    return time is not None and float(time["hours"]) < 24


def parse_duration(field: str) -> float | None:
    """Read a length of time as seconds, or give None. With two parts, it is minutes and seconds."""
    text = _plain(field)
    if clocked := _CLOCKED.fullmatch(text):
        days, sign, hours, minutes, seconds = clocked.groups("0")
        rest = float(hours) * 3600 + float(minutes) * 60 + float(seconds.replace(",", "."))
        return float(days) * _DAY + (-rest if sign else rest)
    worded = _WORDED.fullmatch(text)
    if not (worded and any(worded.groups())):
        return None
    amounts = zip(worded.groups("0"), (_DAY, 3600, 60, 1), strict=True)
    return sum(float(amount) * unit for amount, unit in amounts)


# Formats, and stored dates


def fits_digits(fields: Array, date_format: str | None) -> bool:
    """Tell whether numbers are all dates in a format of digits alone, such as %Y%m%d."""
    example = _EPOCH.strftime(date_format or "")
    if not example.isdecimal() or {len(field) for field in fields} != {len(example)}:
        return False
    return not np.isnan(parse_dates(fields, date_format)).any()


def check_date_format(date_format: str) -> None:
    """Refuse a format that could read nothing, or that leaves the reading to a guess."""
    try:
        if "%" not in date_format:
            raise ValueError("it has no % codes")
        pd.to_datetime(["0"], format=date_format, errors="coerce")
    except (ValueError, re.error) as error:
        raise ValueError(
            f"`date_format={date_format!r}` is not a format such as '%d/%m/%Y': {error}."
        ) from error


def seconds_of(moments: pd.Series | pd.Index) -> Array:
    """Count the seconds since 1970."""
    since = pd.DatetimeIndex(pd.to_datetime(moments, utc=True)).as_unit("us") - _EPOCH
    return np.array(since.total_seconds(), np.float64)


def as_moments(seconds: Array, index: pd.Index) -> pd.Series:
    """Give seconds since 1970 as a column of dates."""
    return pd.Series(np.round(seconds * 1e6).astype("datetime64[us]"), index)


# Many fields


def _all_readings(fields: Array, date_format: str | None) -> Array:
    """Give (n_fields, 3) seconds, under each of the orders. A format leaves only one reading."""
    seconds = np.full(len(fields), np.nan)
    if date_format:
        seconds = seconds_of(pd.to_datetime(fields, format=date_format, errors="coerce", utc=True))

    # pandas is quick with ISO dates. Those with a zone go apart, as it would lend it to the next.
    for pattern in (_ISO, _ISO_WITH_ZONE):
        unread = np.flatnonzero(np.isnan(seconds))
        places = unread[[bool(pattern.fullmatch(field)) for field in fields[unread]]]
        if len(places):
            moments = pd.to_datetime(fields[places], format="ISO8601", errors="coerce", utc=True)
            seconds[places] = seconds_of(moments)

    readings = np.repeat(seconds[:, None], len(_ORDERS), axis=1)
    for place in np.flatnonzero(np.isnan(seconds)):
        readings[place] = _readings(fields[place])
    if date_format:
        readings[~_has_one_reading(readings)] = np.nan
    return readings


def _has_one_reading(readings: Array) -> Array:
    """Mark the fields that mean the same under every order."""
    return np.asarray((readings == readings[:, :1]).all(axis=1))


def _under(readings: Array, order: str) -> Array:
    """Choose each field's reading. With no order, a field has one only if no other is possible."""
    if order:
        return readings[:, list(_ORDERS).index(order)]
    earliest = np.fmin.reduce(readings, axis=1)
    return np.where(earliest == np.fmax.reduce(readings, axis=1), earliest, np.nan)


def _find_order(readings: Array) -> str:
    """Give the one order that reads the most fields, or "" if none is needed or several do."""
    readings = readings[~_has_one_reading(readings)]
    n_read = np.count_nonzero(~np.isnan(readings), axis=0)
    if not n_read.any():
        return ""
    best = np.flatnonzero(n_read == n_read.max()).tolist()
    if len(best) == 2 and best[1] == 2:
        # 27/05/22 could be in 2027. But days that are taken for years scatter over decades.
        spans = np.fmax.reduce(readings) - np.fmin.reduce(readings)
        if spans[2] > 2 * spans[best[0]]:
            del best[1]
    return list(_ORDERS)[best[0]] if len(best) == 1 else ""


def parse_dates(fields: Array, date_format: str | None) -> Array:
    """Give text as seconds since 1970, or since midnight; NaN unless it has just one reading."""
    return _under(_all_readings(fields, date_format), "")


def read_dates(
    column: pd.Series, date_format: str | None, order: str | None, gaps: Collection[str] = ()
) -> tuple[Array, str]:
    """Give a column as seconds, with NaN for the gaps, and its order. If that is None, find it."""
    if column.dtype.kind == "M":
        return seconds_of(column), ""
    if column.dtype.kind == "m":  # as some formats store a time of day
        return column.dt.total_seconds().to_numpy(np.float64, na_value=np.nan), ""
    codes, fields = coded_text(column)
    readings = _all_readings(fields, date_format)
    if order is None:
        order = _find_order(readings)
    seconds = _under(readings, order)

    for place in np.flatnonzero(np.isnan(seconds)):
        field = fields[place]
        if marks_gap(field) or field.casefold() in gaps:
            continue
        if date_format:
            fault = f"is not a date written as {date_format!r} or year first"
        elif order:
            fault = f"is not a date written {_ORDERS[order]}, as the column's others are"
        elif np.isnan(readings[place]).all():
            fault = "is not a date in any of the usual spellings"
        else:
            fault = "has two readings as a date"
        raise ValueError(
            f"{place_of(column, int((codes == place).argmax()))}: {field[:40]!r} {fault}. "
            "Write it year first, or train with a `date_format` such as '%d/%m/%Y', "
            "with `text` for this column, or without the column."
        )
    return np.asarray(seconds[codes]), order


def as_seconds(column: pd.Series, date_format: str | None) -> Array:
    """Give a whole column of dates or times as seconds, with NaN for the gaps."""
    return read_dates(column, date_format, None)[0]
