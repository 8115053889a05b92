"""What a table's cells mean: numbers, text, or nothing."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from duelsvm.core.arrays import Array
from duelsvm.io.data.dates import fits_digits, looks_like_date, parse_dates, seconds_of
from duelsvm.io.data.lists import list_length, list_values

# In a number column only: as text or as a label, "NA" may be a country and "None" a level.
MISSING = frozenset(["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", "--", "."])
FEW_LEVELS = 20
SLAB_CELLS = 2**21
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


def _factorized(column: pd.Series) -> tuple[Array, Any]:
    try:
        codes, distinct = pd.factorize(column)
    except TypeError as error:
        raise ValueError(
            f"column {column.name!r} holds lists or records, where single values are needed."
        ) from error
    return codes, distinct


def as_text(column: pd.Series) -> Array:
    """Give a column as text without surrounding spaces; an empty cell is the empty string."""
    codes, distinct = _factorized(column)
    return np.array([*map(_written, distinct), ""], object).take(np.asarray(codes))


def _parsed(column: pd.Series, decimal: str) -> tuple[Array, Array]:
    """Give each cell's number, and whether it is a word instead."""
    codes, distinct = _factorized(column)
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


def slabs(n_rows: int, n_columns: int) -> list[slice]:
    """Cut columns into runs that are small enough to copy."""
    step = max(1, SLAB_CELLS // max(1, n_rows))
    return [slice(at, min(at + step, n_columns)) for at in range(0, n_columns, step)]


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
            remedy = (
                "Correct it, or train with --missing for it, or --text or --drop for its column"
            )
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
    numbers, is_word = _parsed(column, decimal)
    numbers = numbers[~np.isnan(numbers)]
    if is_word.sum() > len(numbers):
        return True
    return bool(is_word.any()) and _are_levels(column, numbers, is_word, decimal)


def holds_percentages(column: pd.Series) -> bool:
    """Tell whether any cell ends in a percent sign."""
    return column.dtype.kind == "O" and any(it.endswith("%") for it in pd.unique(as_text(column)))


def holds_dates(column: pd.Series, date_format: str | None = None) -> bool:
    """Tell whether most of a column is dates or times, even in a spelling that cannot be read."""
    if column.dtype.kind == "M":
        return True
    if isinstance(column.dtype, pd.CategoricalDtype):
        return False
    cells = as_text(column.dropna().iloc[:1000])
    cells = cells[[cell.lower() not in MISSING for cell in cells]] if len(cells) else cells
    if all(cell.isdecimal() for cell in cells):
        return fits_digits(cells, date_format)
    is_date = ~np.isnan(parse_dates(cells, date_format)) | list(map(looks_like_date, cells))
    return bool(2 * is_date.sum() > len(cells))


def _typed(column: pd.Series, decimal: str, date_format: str | None) -> Any:
    """Give a column as lists, dates or categories; or None if it is of numbers."""
    if (length := list_length(column)) is not None:
        list_values(column, length)
        return column
    if holds_dates(column, date_format):
        microseconds = np.round(as_seconds(column, date_format) * 1e6)
        return pd.Series(microseconds.astype("datetime64[us]"), column.index)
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
