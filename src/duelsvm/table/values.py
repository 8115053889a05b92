"""What a table's fields mean: numbers, lists, text, or nothing. `dates` has the dates.

Fields are read as people and spreadsheets write them. A column is read by its distinct values, so
that the work done in Python does not grow with its rows.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from duelsvm.core.arrays import Array

SLAB_FIELDS = 2**21

# Names, as people retype them and as messages list them.


def composed(text: str) -> str:
    """Spell each accented letter in one way. macOS writes them as two characters."""
    return unicodedata.normalize("NFC", text)


def name_key(name: object) -> str:
    """Reduce a name to what stays the same when people retype it."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", str(name))).strip().casefold()


def is_quoted(text: str) -> bool:
    """Tell whether text has kept a pair of single quotes around it."""
    return len(text) > 1 and text[0] == text[-1] == "'"


def match_names(wanted: Collection[str], present: Collection[Any]) -> dict[str, Any]:
    """Map each wanted name to the one that is present: the same, or else the only one like it."""
    exact = {str(name): name for name in present}
    by_key: dict[str, list[Any]] = {}
    for spelling in exact.keys() - set(wanted):
        by_key.setdefault(name_key(spelling), []).append(exact[spelling])
    found = {}
    for name in wanted:
        similar = [exact[name]] if name in exact else by_key.get(name_key(name), [])
        if len(similar) == 1:
            found[name] = similar[0]
    return found


def listed(names: Collection[object], most: int = 6) -> str:
    """Quote the first few of some names."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(str(name)) for name in list(names)[:most]) + more


def distinct(names: list[str]) -> list[str]:
    """Give back some columns' names, unless one of them repeats."""
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise ValueError(f"more than one column is named {listed(repeated)}.")
    return names


def place_of(column: pd.Series, row: int) -> str:
    """Say where the user will find a field."""
    return f"{column.index.name or 'row'} {column.index[row]}, column {str(column.name)!r}"


# Frames and text.


def as_frame(X: Any) -> pd.DataFrame:
    """Convert a Polars frame, a matrix, or rows or records. Only a matrix's names are numbers."""
    if isinstance(X, pd.DataFrame):
        return pd.DataFrame(X)
    if type(X).__module__.startswith("polars"):
        X = X.collect() if hasattr(X, "collect") else X  # a LazyFrame
        if not hasattr(X, "get_columns"):
            raise ValueError(f"Expected a table, but got a Polars {type(X).__name__}.")
        return pd.DataFrame({column.name: _from_polars(column) for column in X.get_columns()})
    if isinstance(X, Mapping) and not any(np.ndim(value) for value in X.values()):
        X = [X]  # one record
    elif sp.issparse(X):
        X = X.toarray()
    elif hasattr(X, "to_pandas"):
        X = X.to_pandas()
    elif hasattr(X, "__array__"):
        X = np.asarray(X)
    if getattr(X, "ndim", 2) != 2:
        raise ValueError(
            f"Expected a table, but got {X.ndim} dimension(s). Reshape your data, or put one "
            "row in a list."
        )
    return pd.DataFrame(X)


def _from_polars(column: Any) -> Any:
    """Convert a column by way of NumPy, as Polars' own `to_pandas` needs pyarrow."""
    values = column.to_numpy()
    if column.dtype.base_type().__name__ in ("Categorical", "Enum"):
        return pd.Categorical(values)
    return list(values) if values.ndim > 1 else values


def slabs(n_rows: int, n_columns: int) -> list[slice]:
    """Cut columns into runs that are small enough to copy."""
    step = max(1, SLAB_FIELDS // max(1, n_rows))
    return [slice(start, min(start + step, n_columns)) for start in range(0, n_columns, step)]


def factorized(column: pd.Series) -> tuple[Array, pd.Index]:
    """Give each field's place among the column's distinct values, or -1 if empty; and those."""
    try:
        codes, values = pd.factorize(column)
    except TypeError as error:
        raise ValueError(
            f"column {column.name!r} holds lists or records, where single values are needed."
        ) from error
    return codes, values


def _text_of(value: object) -> str:
    if isinstance(value, (float, np.floating)) and float(value).is_integer():
        return str(int(value))
    return str(value).strip()


def coded_text(column: pd.Series) -> tuple[Array, Array]:
    """Give each field's place among the distinct texts of `as_text`, and those texts.

    They are in the order in which they first come.
    """
    codes, values = factorized(column)
    text_of_value, texts = pd.factorize(np.array([*map(_text_of, values.tolist()), ""], object))
    places, used = pd.factorize(text_of_value.take(codes))
    return places, texts[used]


def as_text(column: pd.Series) -> Array:
    """Give a column as text without surrounding spaces; an empty field is the empty string."""
    places, texts = coded_text(column)
    return np.asarray(texts.take(places))


def count_texts(column: pd.Series) -> Counter[str]:
    """Count the fields of each text."""
    places, texts = coded_text(column)
    return Counter(dict(zip(texts, np.bincount(places).tolist(), strict=True)))


# Numbers, and the gaps among them.

# Among numbers or dates only: as text or as a label, "NA" may be a country and "None" a level.
_GAPS = frozenset(["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", "--", "."])
# A spreadsheet's errors in any language, as #DIV/0! or #WERT!, and the #### of a narrow column.
_ERROR_MARK = re.compile(r"#{2,}|#[¡¿]?[^\W\da-z]+(/0)?[!?]|#N/?[ABDV]|#GETTING_DATA|Err:\d{3}")
PLAIN_SIGNS = str.maketrans("−－．，％￥", "--.,%¥")  # the minus sign, and full-width forms
_SIGNS = PLAIN_SIGNS | dict.fromkeys(map(ord, "$€£¥￥"))
_ACCOUNTING_NEGATIVE = re.compile(r"\((.+)\)|(.+)-")


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9]\d{{0,2}}(?:[{thousands}'’ \xa0\u202f]\d{{3}})+"
    if decimal == ".":
        grouped += r"|[1-9]\d?(?:,\d\d)+,\d{3}"  # as in India
    point = re.escape(decimal)
    return re.compile(rf"[+-]?(?:(?:{grouped}|\d+)(?:{point}\d*)?|{point}\d+)(?:[eE][+-]?\d+)?")


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}


def marks_gap(field: str) -> bool:
    """Tell whether a field, among numbers or dates, stands for a missing one."""
    return field.lower() in _GAPS or bool(_ERROR_MARK.fullmatch(field))


def parse_number(field: str, decimal: str) -> float | None:
    """Read a number as a spreadsheet may show it: NaN if it is missing, None if it is no number."""
    if marks_gap(field.strip()):
        return np.nan
    text = field.translate(_SIGNS).strip()
    if negative := _ACCOUNTING_NEGATIVE.fullmatch(text):
        text = f"-{negative[1] or negative[2]}"
    if text.lower().lstrip("+-") in ("inf", "infinity"):
        return np.inf
    divisor = 100 if text.endswith("%") else 1
    text = text.removesuffix("%").rstrip()
    if not _NUMBER[decimal].fullmatch(text):
        return None
    digits = re.sub(rf"[^\deE+\-{decimal}]", "", text).replace(",", ".")
    return float(digits) / divisor


def has_fractions(numbers: Array | pd.Series) -> bool:
    """Tell whether any of some numbers is not whole."""
    return bool((numbers[np.isfinite(numbers)] % 1 > 0).any())


def reading_order(labels: Collection[object]) -> Array:
    """Give the order in which to show labels: 2 before 10 if all are numbers, else as they are."""
    numbers = np.array([parse_number(str(label), ".") for label in labels], np.float64)
    return np.arange(len(labels)) if np.isnan(numbers).any() else numbers.argsort(kind="stable")


def number_of(value: object, decimal: str) -> float | None:
    """Do as `parse_number` does, for a field that need not be text."""
    if isinstance(value, str):
        return parse_number(value, decimal)
    if isinstance(value, (int, float, np.number, np.bool_)):
        return float(value)
    return parse_number(str(value), ".")  # such as a Decimal


def numbers_and_words(column: pd.Series, decimal: str) -> tuple[Array, Array]:
    """Give each field's number, or NaN; and whether it is a word instead. Both are (n_rows,)."""
    codes, values = factorized(column)
    numbers = [number_of(value, decimal) for value in values] + [np.nan]
    is_word = np.array([number is None for number in numbers])
    return np.array(numbers, np.float64)[codes], is_word[codes]


def is_numeric(frame: pd.DataFrame) -> Array:
    """Mark the columns that are stored as numbers, and so need no parsing."""
    return np.array([dtype.kind in "fiu" for dtype in frame.dtypes], bool)


def as_numbers(frame: pd.DataFrame, decimal: str = ".") -> Array:
    """Give a frame of number columns as (n_rows, n_columns) floats, with NaN for the gaps."""
    is_stored = is_numeric(frame)
    values = np.empty(frame.shape)
    values[:, is_stored] = frame.loc[:, is_stored].to_numpy(np.float64, na_value=np.nan)
    for place in np.flatnonzero(~is_stored):
        column = frame.iloc[:, place]
        values[:, place], is_word = numbers_and_words(column, decimal)
        if is_word.any():
            row = int(is_word.argmax())
            field = str(column.iloc[row])
            other = "," if decimal == "." else "."
            remedy = (
                "Correct it, or train with `missing` for it, with `text` for its column, or "
                "without the column"
            )
            if parse_number(field, other) is not None:
                remedy = f"If the decimal mark is {other!r}, read the file with `decimal={other!r}`"
            raise ValueError(f"{place_of(column, row)}: {field[:40]!r} is not a number. {remedy}.")
    if np.isinf(values).any():
        row, place = np.argwhere(np.isinf(values))[0]
        raise ValueError(f"{place_of(frame.iloc[:, place], row)}: the value is infinite.")
    return values


def blanked(frame: pd.DataFrame, words: Collection[str], decimal: str = ".") -> pd.DataFrame:
    """Empty the fields that hold one of the words. A number matches however it is written."""
    if not words:
        return frame
    spellings = {composed(word.strip()) for word in words}
    parsed = (parse_number(word, "," if "," in word else ".") for word in words)
    numbers = [number for number in parsed if number is not None and not np.isnan(number)]

    def matches(field: str) -> bool:
        if composed(field) in spellings:
            return True
        return bool(numbers) and parse_number(field, decimal) in numbers

    frame = frame.copy(deep=False)
    for name, column in list(frame.items()):
        if column.dtype.kind == "f":
            # In the column's own precision, as 99.9 in float32 is not 99.9.
            is_missing = column.isin(pd.Series(numbers, dtype=column.dtype)).to_numpy(bool)
        elif column.dtype.kind in "iu":
            is_missing = column.isin(numbers).to_numpy(bool)
        elif list_length(column) is None:
            codes, fields = coded_text(column)
            is_missing = np.array(list(map(matches, fields)), bool)[codes]
        else:
            continue
        if is_missing.any():
            frame[name] = column.mask(is_missing)
    return frame


# Columns whose every field is a list of numbers, such as an embedding.


def list_length(column: pd.Series) -> int | None:
    """Give the length of a column's first list, or None if it holds no lists."""
    if column.dtype.kind != "O" or column.empty:
        return None
    first = column.iloc[int(column.notna().to_numpy().argmax())]
    return len(first) if isinstance(first, list | tuple | np.ndarray) else None


def list_values(column: pd.Series, length: int) -> Array:
    """Give the lists as (n_rows, length) floats, with NaN for the gaps."""
    fields = column.to_numpy()
    values = np.full((len(column), length), np.nan)
    for row in np.flatnonzero(column.notna()).tolist():
        try:
            numbers = np.asarray(fields[row], np.float64)
        except (TypeError, ValueError):
            numbers = np.array(np.nan)
        if numbers.shape != (length,) or np.isinf(numbers).any():
            raise ValueError(
                f"{place_of(column, row)}: it is not a list of {length:,} finite numbers. "
                "Correct it, or train without this column."
            )
        values[row] = numbers
    return values
