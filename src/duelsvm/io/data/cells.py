"""What a table's cells mean: numbers, text, or nothing."""

import re
import unicodedata
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from duelsvm.core.arrays import Array
from duelsvm.io.data.dates import parse_dates, seconds_of

# In a number column only: as text or as a label, "NA" may be a country and "None" a level.
MISSING = frozenset(["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", "--", "."])
_SIGNS = str.maketrans({"−": "-", "$": None, "€": None, "£": None, "¥": None})
_ACCOUNTING_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")


def _number_pattern(decimal: str, groupers: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{groupers}'’ \xa0\u202f]\d{{3}})+"
    point = re.escape(decimal)
    return re.compile(rf"[+-]?(?:(?:{grouped}|\d+)(?:{point}\d*)?|{point}\d+)(?:[eE][+-]?\d+)?")


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def parse_number(cell: str, decimal: str) -> float | None:
    """Read a number as a spreadsheet may show it: NaN if it is missing, None if it is no number."""
    text = cell.translate(_SIGNS).strip()
    if negative := _ACCOUNTING_NEGATIVE.fullmatch(text):
        text = f"-{negative[1] or negative[2]}"
    if cell.strip().lower() in MISSING:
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


def composed(text: str) -> str:
    """Spell each accented letter in one way. macOS writes them as two characters."""
    return unicodedata.normalize("NFC", text)


def _written(value: Any) -> str:
    is_whole = isinstance(value, (float, np.floating)) and float(value).is_integer()
    return str(int(value)) if is_whole else str(value).strip()


def as_text(column: pd.Series) -> Array:
    """Give a column as text without surrounding spaces; an empty cell is the empty string."""
    codes, distinct = pd.factorize(column)
    return np.array([*map(_written, distinct), ""], object).take(np.asarray(codes))


def _parsed(column: pd.Series, decimal: str) -> tuple[Array, Array]:
    """Give each cell's number, and whether it is a word instead."""
    codes, distinct = pd.factorize(column)
    numbers = [
        parse_number(cell, decimal) if isinstance(cell, str)
        else float(cell) if isinstance(cell, (int, float, np.number, np.bool_))
        else parse_number(str(cell), ".")
        for cell in distinct
    ]  # fmt: skip
    is_word = np.array([number is None for number in numbers] + [False])
    return np.array([*numbers, np.nan], np.float64)[codes], is_word[codes]


def place_of(frame: pd.DataFrame | pd.Series, row: int, name: Any) -> str:
    """Say where the user will find a cell."""
    return f"{frame.index.name or 'row'} {frame.index[row]}, column {str(name)!r}"


def as_numbers(frame: pd.DataFrame, decimal: str = ".") -> Array:
    """Give a frame of number columns as an array, with NaN for what is missing."""
    is_plain = np.array([dtype.kind in "fiu" for dtype in frame.dtypes], bool)
    values = np.empty(frame.shape)
    values[:, is_plain] = frame.loc[:, is_plain].to_numpy(np.float64, na_value=np.nan)
    for place in np.flatnonzero(~is_plain):
        column = frame.iloc[:, place]
        values[:, place], is_word = _parsed(column, decimal)
        if is_word.any():
            row = int(is_word.argmax())
            cell, other = str(column.iloc[row]), "," if decimal == "." else "."
            remedy = "Correct it, or train with --text or --drop for this column"
            if parse_number(cell, other) is not None:
                remedy = f"If the decimal mark is {other!r}, pass --decimal {other!r}"
            raise ValueError(
                f"{place_of(frame, row, column.name)}: {cell[:40]!r} is not a number. {remedy}."
            )
    if np.isinf(values).any():
        row, place = np.argwhere(np.isinf(values))[0]
        raise ValueError(f"{place_of(frame, row, frame.columns[place])}: the value is infinite.")
    return values


def as_seconds(column: pd.Series, date_format: str | None) -> Array:
    """Give a column of dates or times as seconds, with NaN for what is missing."""
    if column.dtype.kind == "M":
        return seconds_of(column)
    codes, distinct = pd.factorize(as_text(column))
    seconds = parse_dates(distinct, date_format)
    is_word = np.isnan(seconds) & np.array([c.lower() not in MISSING for c in distinct], bool)
    if is_word.any():
        row = int(is_word[codes].argmax())
        wanted = f"as {date_format!r} or year first" if date_format else "year first"
        raise ValueError(
            f"{place_of(column, row, column.name)}: {distinct[codes[row]][:40]!r} is not a date "
            f"written {wanted}. Correct it, or train with a --date-format such as '%d/%m/%Y', "
            "or with --text or --drop for this column."
        )
    return np.asarray(seconds[codes])


def holds_text(column: pd.Series, decimal: str = ".") -> bool:
    """Tell whether a column is of categories. If half are numbers, its words are mistakes."""
    if (
        isinstance(column.dtype, pd.CategoricalDtype)
        or pd.api.types.infer_dtype(column) == "boolean"
    ):
        return True
    if column.dtype.kind in "fiu":
        return False
    numbers, is_word = _parsed(column, decimal)
    return bool(is_word.sum() > np.count_nonzero(~np.isnan(numbers)))


def with_types(frame: pd.DataFrame, decimal: str = ".", text: Collection[str] = ()) -> pd.DataFrame:
    """Turn every column into floats or categories."""
    is_text = np.array(
        [
            name in text or (dtype.kind not in "fiu" and holds_text(frame[name], decimal))
            for name, dtype in frame.dtypes.items()
        ],
        bool,
    )
    numbers = frame.loc[:, ~is_text]
    typed = pd.DataFrame(as_numbers(numbers, decimal), frame.index, numbers.columns)
    if not is_text.any():
        return typed
    categories = {name: pd.Categorical(as_text(frame[name])) for name in frame.columns[is_text]}
    return pd.concat([typed, pd.DataFrame(categories, frame.index)], axis=1)[frame.columns]


def name_key(name: Any) -> str:
    """Reduce a name to what stays the same when people retype it."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", str(name))).strip().casefold()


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


def inert(text: str) -> str:
    """Keep a spreadsheet from running text as a formula. Plain numbers, such as +1, stay."""
    is_formula = len(text) > 1 and text.lstrip()[:1] in ("=", "+", "-", "@")
    is_number = re.fullmatch(r"\s*[+-](\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?", text)
    return f"'{text}" if is_formula and not is_number else text
