"""What kind each column of a training table is, and whether it can say anything of a new row.

`with_types` turns columns as they were written into *typed* ones: floats, dates, lists of numbers,
or categories, whose gap is the empty string. The other functions take typed columns.
"""

import logging
import re
from collections import Counter
from collections.abc import Collection, Iterable

import numpy as np
import pandas as pd

from duelsvm.core.arrays import Array
from duelsvm.table import values
from duelsvm.table.values import as_text, listed, name_key, parse_number

logger = logging.getLogger(__name__)

FEW_LEVELS = 20
MIN_ROWS_TO_JUDGE = 20  # Below it, any column may be all distinct by chance.
MIN_PROSE_WORDS = 5  # in a typical field
PROSE_FIELDS_READ = 2000
SQUEEZE = 30  # A range this many times that of the usual values leaves them all but equal.
LOOKALIKES = "differ only in letter case, spacing or a full stop"

_NO_HEADING = re.compile(r"(Unnamed: 0(\.\d+)*)?")  # as pandas and Polars name such a column
_NAMED_ID = re.compile(r"(^|[\W_])(?i:id)$|[a-z]I[dD]$")
_NAMED_COUNTER = re.compile(r"(^|[\W_])(index|key|no)$", re.IGNORECASE)


# The kind of a column as it was written


def _are_levels(column: pd.Series, numbers: Array, is_word: Array, decimal: str) -> bool:
    """Tell whether the words among numbers are too many, or too regular, to be slips."""
    words = Counter(as_text(column[is_word]))
    other_mark = "," if decimal == "." else "."
    if column.name in words or any(parse_number(word, other_mark) is not None for word in words):
        return False  # a repeated header, or the wrong decimal mark

    levels = np.unique(numbers)
    has_few_levels = len(levels) <= min(FEW_LEVELS, len(numbers) / 2)
    if not has_few_levels and _has_fractions(levels):
        return False  # Measurements would be lost as categories.

    share = words.total() / (words.total() + len(numbers))
    repeats = max(words.values())
    is_regular = has_few_levels and (repeats >= 3 or (repeats == 2 and share >= 0.1))
    is_frequent = words.total() >= 4 and share >= 0.05
    return is_regular or is_frequent


def _has_fractions(numbers: Array | pd.Series) -> bool:
    return bool((numbers[np.isfinite(numbers)] % 1 > 0).any())


def holds_text(column: pd.Series, decimal: str = ".") -> bool:
    """Tell whether a column is of categories, and not of numbers with a few mistakes."""
    if is_text(column) or pd.api.types.infer_dtype(column) == "boolean":
        return True
    if column.dtype.kind in "fiu":
        return False
    numbers, is_word = values.numbers_and_words(column, decimal)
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
    if is_text(column):
        return False
    first_fields = as_text(column.dropna().iloc[:1000])
    fields = np.array([field for field in first_fields if not values.marks_gap(field)], object)
    if all(field.isdecimal() for field in fields):
        return values.fits_digits(fields, date_format)
    is_read = ~np.isnan(values.parse_dates(fields, date_format))
    return bool(np.mean(is_read | list(map(values.looks_like_date, fields))) > 0.5)


def with_types(
    frame: pd.DataFrame, decimal: str, text: Collection[str], date_format: str | None
) -> pd.DataFrame:
    """Turn every column into floats, dates, lists or categories. Those in `text` are categories."""
    others = {}
    for name, dtype in frame.dtypes.items():
        if name in text:
            others[name] = pd.Categorical(as_text(frame[name]))
        elif dtype.kind not in "fiu" or date_format:  # With %Y%m%d, a number may be a date.
            column = frame[name]
            length = values.list_length(column)
            if length is not None:
                values.list_values(column, length)  # refuses lists of other lengths
                others[name] = column
            elif holds_dates(column, date_format):
                seconds = values.as_seconds(column, date_format)
                others[name] = values.as_moments(seconds, column.index)
            elif holds_text(column, decimal):
                others[name] = pd.Categorical(as_text(column))
    number_places = np.flatnonzero(~frame.columns.isin(list(others)))

    # A large table of floats is only checked for infinities, and is not copied.
    if (frame.dtypes.iloc[number_places] == np.float64).all():
        for slab in values.slabs(len(frame), len(number_places)):
            values.as_numbers(frame.iloc[:, number_places[slab]])
        typed = frame.copy(deep=False)
        for name, column in others.items():
            typed[name] = column
        return typed

    numbers = np.empty((len(frame), len(number_places)), order="F")
    for slab in values.slabs(*numbers.shape):
        numbers[:, slab] = values.as_numbers(frame.iloc[:, number_places[slab]], decimal)
    typed = pd.DataFrame(numbers, frame.index, frame.columns[number_places], copy=False)
    if not others:
        return typed
    return pd.concat([typed, pd.DataFrame(others, frame.index)], axis=1)[frame.columns]


# Typed columns that can say nothing of a new row


def is_text(column: pd.Series) -> bool:
    """Tell whether a column is of categories."""
    return isinstance(column.dtype, pd.CategoricalDtype)


def is_filled(column: pd.Series) -> pd.Series:
    """Mark the rows that are not gaps."""
    return column != "" if is_text(column) else column.notna()


def _is_prose(column: pd.Series) -> bool:
    fields = column[is_filled(column)]
    if len(fields) < MIN_ROWS_TO_JUDGE or fields.nunique() < len(fields) / 2:
        return False
    sample = fields.iloc[:: 1 + len(fields) // PROSE_FIELDS_READ].astype(str)
    return bool(sample.str.split().str.len().median() >= MIN_PROSE_WORDS)


def prose_columns(frame: pd.DataFrame) -> list[str]:
    """Name the columns whose fields have several words each, and mostly differ."""
    return [name for name, column in frame.select_dtypes("category").items() if _is_prose(column)]


def can_be_row_names(column: pd.Series) -> bool:
    """Decide about a first column that has no heading. Fractions are data."""
    return column.dtype.kind != "f" or not _has_fractions(column)


def _hardly_repeating(frame: pd.DataFrame) -> dict[str, pd.Series]:
    """Give the filled fields of the columns of text or whole numbers that hardly ever repeat."""
    # The first rows rule most measurements out, which saves counting their values.
    first_rows = frame.iloc[:50].select_dtypes("number").fillna(0)
    starts_whole = (first_rows.to_numpy() % 1 == 0).all(axis=0)
    found = {}
    for name in [*frame.select_dtypes("category"), *first_rows.columns[starts_whole]]:
        fields = frame[name][is_filled(frame[name])]
        is_distinct = len(fields) >= MIN_ROWS_TO_JUDGE and fields.nunique() >= 0.95 * len(fields)
        if is_distinct and (is_text(fields) or not _has_fractions(fields)):
            found[name] = fields
    return found


def useless_columns(frame: pd.DataFrame, kept: Collection[str]) -> dict[str, str]:
    """Find the columns to leave out, with the reason for each. Of `kept`, only empty ones go."""
    useless = {name: "empty" for name, column in frame.items() if not is_filled(column).any()}
    for name in prose_columns(frame):
        if name not in kept:
            useless[name] = "prose"
    for name in filter(_NO_HEADING.fullmatch, frame.columns):
        if name not in kept and can_be_row_names(frame[name]):
            useless[name] = "row names"

    identifiers = {}
    for name, fields in _hardly_repeating(frame).items():
        if name in kept or name in useless:
            continue
        if is_text(fields):
            identifiers[name] = "nearly every value is different"
        elif _NAMED_ID.search(name):
            identifiers[name] = "an identifier"
    if len(useless) + len(identifiers) == frame.shape[1]:
        return useless  # A table that has nothing else may well be meant so.
    return useless | identifiers


def describe_column(column: pd.Series) -> str:
    """Say what a column becomes, as in "category of 3, 12 gaps filled"."""
    length = values.list_length(column)
    if is_text(column):
        kind = f"category of {len(_categories(column)):,}"
    elif length is not None:
        kind = f"list of {length:,} numbers"
    else:
        kind = "date" if column.dtype.kind == "M" else "number"
    n_gaps = _count_gaps(column)
    return f"{kind}, {n_gaps:,} {'gap' if n_gaps == 1 else 'gaps'} filled" if n_gaps else kind


def _categories(column: pd.Series) -> set[str]:
    return set(map(values.composed, column.cat.categories)) - {""}


def _count_gaps(column: pd.Series) -> int:
    return len(column) - int(is_filled(column).sum())


# Remarks for the log, on what was filled and on what looks suspect


def has_lookalikes(texts: Collection[str]) -> bool:
    """Tell whether some values differ only as a slip of the hand would make them."""
    return len({name_key(text).rstrip(".") for text in texts}) < len(texts)


def _outlier(column: Array) -> tuple[float, float, float] | None:
    """Give the farthest value and the range of the usual ones, if scaling would squeeze those."""
    # Distinct values, as a column that is mostly 0 is not squeezed by its other values.
    # They are halved, so that no difference overflows.
    distinct = np.unique(column[~np.isnan(column)]) / 2
    if len(distinct) < 3:
        return None
    trim = len(distinct) // 10
    cores = [distinct[trim:-trim]] if trim else [distinct[1:], distinct[:-1]]
    core = min(cores, key=np.ptp)
    low, high = core[0], core[-1]
    if np.ptp(distinct) / SQUEEZE <= high - low:
        return None
    n_usual = np.count_nonzero((column >= 2 * low) & (column <= 2 * high))
    if n_usual < np.isfinite(column).sum() / 2:
        return None
    farthest = distinct[0] if low - distinct[0] > distinct[-1] - high else distinct[-1]
    return 2 * farthest, 2 * low, 2 * high


def log_outliers(columns: Iterable[tuple[str, Array]]) -> None:
    """Name the columns of numbers that a few values stretch."""
    outliers = {name: _outlier(column) for name, column in columns}
    found = {name: outlier for name, outlier in outliers.items() if outlier}
    if not found:
        return
    name, *others = found
    farthest, low, high = found[name]
    also = f" The same holds for {listed(others)}." if others else ""
    logger.warning(
        f"column {name!r} holds {farthest:.10g}, far from its usual values "
        f"({low:g} to {high:g}), which the model will hardly tell apart. Correct it or, if it "
        f"stands for a gap in a table, name it with `missing`.{also}"
    )


def _log_categories(column: pd.Series, was_asked: bool, decimal: str) -> None:
    categories = _categories(column)
    if has_lookalikes(categories):
        logger.warning(f"some values of {column.name!r} {LOOKALIKES}; each is its own category.")
    numbers = {category: parse_number(category, decimal) for category in categories}
    words = sorted(category for category, number in numbers.items() if number is None)
    has_numbers = any(number is not None and not np.isnan(number) for number in numbers.values())
    if words and has_numbers and not was_asked:
        logger.info(
            f"Column {column.name!r} mixes numbers with words such as {listed(words, 2)}, so it "
            "is read as categories. If a word stands for a gap, name it with `missing`."
        )


def log_remarks(frame: pd.DataFrame, text: Collection[str], decimal: str, flags_gaps: bool) -> None:
    """Tell of the columns that are used. It reads them all again, so only if the log is heard."""
    if not logger.isEnabledFor(logging.INFO):
        return
    for name, fields in _hardly_repeating(frame).items():
        is_name = is_text(fields) or _NAMED_COUNTER.search(name_key(name)) or _NAMED_ID.search(name)
        if is_name or np.ptp(fields) < 2 * len(fields) or fields.is_monotonic_increasing:
            logger.warning(f"column {name!r} looks like an identifier. Leave it out with `drop`.")

    categorical = frame.select_dtypes("category")
    if len(categorical.columns):
        logger.info(f"One-hot encoding the text column(s) {listed(categorical.columns)}.")
    ticks = []
    for name, column in categorical.items():
        _log_categories(column, name in text, decimal)
        if len(_categories(column)) == 1 and _count_gaps(column):
            ticks.append(name)

    n_gaps = sum(_count_gaps(column) for _, column in frame.items())
    if n_gaps:
        logger.info(
            f"Filling {n_gaps:,} empty cell(s) with their column's median or commonest value."
        )
    if ticks and not flags_gaps:
        logger.warning(
            f"the column(s) {listed(ticks)} hold one word, which fills their gaps too, so they "
            "tell the model nothing. If a gap means no, write a word in it, or use `auto`."
        )
    log_outliers((name, it.to_numpy()) for name, it in frame.items() if it.dtype.kind == "f")
