"""What a table's fields mean: numbers, text, or nothing."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from duelsvm.core.arrays import Array

# Names as people retype them, and as messages list them.


def composed(text: str) -> str:
    """Spell each accented letter in one way. macOS writes them as two characters."""
    return unicodedata.normalize("NFC", text)


def name_key(name: Any) -> str:
    """Reduce a name to what stays the same when people retype it."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", str(name))).strip().casefold()


def is_quoted(text: str) -> bool:
    """Tell whether text has kept a pair of single quotes around it."""
    return len(text) > 1 and text[0] == text[-1] == "'"


def match_names(wanted: Collection[str], present: Collection[Any]) -> dict[str, Any]:
    """Find names among others: exactly or else, where that is unambiguous, in another case."""
    exact, by_key = {str(name): name for name in present}, dict[str, list[Any]]()
    for spelling in exact.keys() - set(wanted):
        by_key.setdefault(name_key(spelling), []).append(exact[spelling])
    found = {}
    for name in wanted:
        if name in exact:
            found[name] = exact[name]
        elif len(similar := by_key.get(name_key(name), [])) == 1:
            found[name] = similar[0]
    return found


def listed(names: Collection[Any], most: int = 6) -> str:
    """Quote the first few of some names."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(str(name)) for name in list(names)[:most]) + more


def distinct(names: list[str]) -> list[str]:
    """Refuse column names that repeat."""
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"more than one column is named {listed(repeated)}.")
    return names


# Dates and times as seconds. Only spellings that have one reading are read without a format.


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


# Columns whose every field is a list of numbers, such as an embedding.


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


# The words that the user says stand for an empty field.


def blanked(frame: pd.DataFrame, words: Collection[str], decimal: str = ".") -> pd.DataFrame:
    """Empty the fields that hold one of the words. A number matches however it is written."""
    if not words:
        return frame
    spellings = {composed(word.strip()) for word in words}
    values = (parse_number(word, "," if "," in word else ".") for word in words)
    numbers = [value for value in values if value is not None and not np.isnan(value)]

    def is_word(field: str) -> bool:
        return composed(field) in spellings or bool(
            numbers and parse_number(field, decimal) in numbers
        )

    frame = frame.copy(deep=False)
    for name, column in list(frame.items()):
        if column.dtype.kind == "f":
            # In the column's own precision, as 99.9 in float32 is not 99.9.
            is_missing = column.isin(pd.Series(numbers, dtype=column.dtype)).to_numpy(bool)
        elif column.dtype.kind in "iu":
            is_missing = column.isin(numbers).to_numpy(bool)
        elif list_length(column) is None:
            codes, distinct = pd.factorize(as_text(column))
            is_missing = np.array(list(map(is_word, distinct)), bool)[codes]
        else:
            continue
        if is_missing.any():
            frame[name] = column.mask(is_missing)
    return frame


# Any table in memory, as a pandas frame.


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
