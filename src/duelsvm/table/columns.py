"""What kind each column of a training table is, and whether it can say anything of a new row.

`typed_columns` turns columns as they were written into *typed* ones: floats, dates, lists of
numbers, or categories, whose gap is the empty string. The other functions take typed columns.
"""

import logging
import re
from collections import Counter
from collections.abc import Callable, Collection
from functools import cache, partial

import numpy as np
import pandas as pd

from duelsvm.core.arrays import Array
from duelsvm.table import dates, values
from duelsvm.table.labels import unified
from duelsvm.table.prose import count_words
from duelsvm.table.spelling import (
    Spelling,
    export_note,
    holds_dates,
    learn_dates,
    number_spelling,
    read_numbers,
)
from duelsvm.table.values import as_text, listed, name_key, parse_number

logger = logging.getLogger(__name__)

MIN_ROWS_TO_JUDGE = 20  # Below it, any column may be all distinct by chance.
MIN_PROSE_WORDS = 5  # in a typical field
PROSE_FIELDS_READ = 2000
MAX_MERGED = 5000  # More values than these are names or prose, and no categories.
MAX_COPIES = 10  # of a row, on average, in a table that was oversampled
MAX_PARTS = 12  # of a table that was pasted together, such as a year's monthly files
MIN_REPEATS = 5  # A value in fewer rows is too rare to learn from.

_NO_HEADING = re.compile(r"(Unnamed: 0(\.\d+)*)?")  # as pandas and Polars name such a column
_NAMED_ID = re.compile(r"(^|[\W_])(?i:id|key|no|nr)\.?$|[a-z](I[dD]|Key|No)$")


# The kind of a column as it was written


def _spelling(column: pd.Series, decimal: str) -> Spelling | None:
    """Find how a column that is not stored as numbers writes them, or give None for categories."""
    if is_text(column) or pd.api.types.infer_dtype(column) == "boolean":
        return None
    return number_spelling(column, decimal)


def holds_text(column: pd.Series, decimal: str = ".") -> bool:
    """Tell whether a column is of categories, and not of numbers with a few mistakes."""
    return column.dtype.kind not in "fiu" and _spelling(column, decimal) is None


def _as_categories(column: pd.Series) -> pd.Categorical:
    """Give text as categories. Those that differ only in spacing or capitals become one."""
    places, texts = values.coded_text(column)
    as_written = pd.Categorical(texts).take(places)
    if len(texts) > MAX_MERGED:
        return as_written
    spaced = {" ".join(text.split()) for text in texts}
    n_alike = Counter(map(str.casefold, spaced))
    alike = [text for text in spaced if n_alike[text.casefold()] > 1]
    # Case has a meaning in short codes, and wherever it is irregular, as in Aa or AaBb.
    ignores_case = any(len(text) > 2 for text in alike) and all(
        len(text) > 1 and text in (text.lower(), text.upper(), text.title(), text.capitalize())
        for text in alike
    )
    if ignores_case:
        return pd.Categorical(unified(texts[places], lambda it: " ".join(it.casefold().split())))
    if len(spaced) < len(texts):
        return pd.Categorical(unified(texts[places], lambda it: " ".join(it.split())))
    return as_written


def _ticked(frame: pd.DataFrame) -> list[str]:
    """Name the stored columns of numbers that hold only ones and gaps, and so mean yes or no."""
    first_rows = frame.iloc[:50].loc[:, values.is_numeric(frame)]
    numbers = first_rows.to_numpy(np.float64, na_value=np.nan)
    starts_so = ((numbers == 1) | np.isnan(numbers)).all(axis=0)
    return [
        name
        for name in first_rows.columns[starts_so]
        if frame[name].hasnans and frame[name].dropna().unique().tolist() == [1]
    ]


def typed_columns(
    frame: pd.DataFrame, decimal: str, text: Collection[str], date_format: str | None
) -> tuple[pd.DataFrame, dict[str, Spelling]]:
    """Turn every column into floats, dates, lists or categories. Those in `text` are categories.

    It also gives the spelling of each column of numbers or dates that is not written plainly.
    """
    text = {*text, *_ticked(frame)}
    others = {}
    spellings: dict[str, Spelling] = {}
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
                seconds, spellings[name] = learn_dates(column, date_format)
                others[name] = dates.as_moments(seconds, column.index)
            elif dtype.kind not in "fiu":
                spelling = _spelling(column, decimal)
                if spelling is None:
                    others[name] = _as_categories(column)
                else:
                    spellings[name] = spelling
    spellings = {name: spelling for name, spelling in spellings.items() if spelling}
    return _with_numbers(frame, others, spellings, decimal), spellings


def _with_numbers(
    frame: pd.DataFrame,
    others: dict[str, pd.Series | pd.Categorical],
    spellings: dict[str, Spelling],
    decimal: str,
) -> pd.DataFrame:
    """Put the other typed columns in their places, and read the rest as floats."""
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
        numbers[:, slab] = read_numbers(frame.iloc[:, number_places[slab]], spellings, decimal)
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


def _are_rare(fields: pd.Series) -> bool:
    """Tell whether most rows have a value that only a few others share."""
    counts = np.bincount(fields.cat.codes)
    is_common = counts >= MIN_REPEATS
    n_values = np.count_nonzero(counts)
    # Where values have under three rows on average, the few common ones may well be chance.
    least_share = 1 / 2 if len(fields) < 3 * n_values else 1 / 4
    is_few = counts[is_common].sum() < least_share * len(fields)
    return bool(n_values >= MIN_ROWS_TO_JUDGE and is_few)


def _is_prose(column: pd.Series) -> bool:
    fields = column[is_filled(column)]
    if len(fields) < MIN_ROWS_TO_JUDGE:
        return False
    if fields.nunique() < len(fields) / 2 and not _are_rare(fields):
        return False
    sample = fields.iloc[:: 1 + len(fields) // PROSE_FIELDS_READ].astype(str)
    return bool(np.median(list(map(count_words, sample))) >= MIN_PROSE_WORDS)


def prose_columns(frame: pd.DataFrame) -> list[str]:
    """Name the columns whose fields have several words each, and mostly differ."""
    return [name for name, column in frame.select_dtypes("category").items() if _is_prose(column)]


def can_be_row_names(column: pd.Series) -> bool:
    """Decide about a first column with no heading. Fractions are data, unless they only rise."""
    if column.dtype.kind != "f" or not values.has_fractions(column):
        return True
    return len(column) >= MIN_ROWS_TO_JUDGE and column.is_monotonic_increasing and column.is_unique


def _is_counter(name: str, numbers: Array) -> bool:
    """Tell whether whole numbers, which hardly repeat, number the rows."""
    distinct = np.unique(numbers)
    low, high = distinct[0], distinct[-1]
    if max(-low, high) > 2**53:
        return False
    is_year = low >= 1500 and high <= 2100
    is_age = high <= 120 and (low > 10 or "age" in name_key(name).split())
    if is_year or is_age:
        return False
    step, *other_steps = np.unique(np.diff(distinct))
    # 10, 20, 30 counts, and so does 5000, 5010, 5020. But 500, 600, 700 may be prices.
    is_serial = low >= 100 * step and np.array_equal(numbers, distinct)
    if not other_steps and (step == 1 or low in (0, step) or is_serial):
        return True
    # Measurements as crowded as these would coincide by chance. Some rows may have been dropped.
    n_places = high - low + 1
    n_by_chance = len(numbers) ** 2 / (2 * n_places)
    n_repeats = len(numbers) - len(distinct)
    return bool(n_places <= 5 * len(numbers) and n_by_chance >= 8 * (1 + n_repeats))


def _count_originals(frame: pd.DataFrame, without: str | None) -> int:
    """Count the rows that differ, in all the columns but one and those of lists."""
    compared = [name for name, it in frame.items() if name != without and it.dtype != object]
    if not compared:
        return 1
    return int(pd.util.hash_pandas_object(frame[compared], index=False).nunique())


def _counts_copied_rows(numbers: pd.Series, n_originals: Callable[[str | None], int]) -> bool:
    """Tell whether whole numbers are a counter that repeats only where its whole row does."""
    distinct = numbers.unique()
    if len(distinct) < max(MIN_ROWS_TO_JUDGE, len(numbers) / MAX_COPIES):
        return False
    if not _is_counter(numbers.name, distinct) or len(distinct) < 0.95 * n_originals(None):
        return False
    # A level that only decides a few other values is a measurement.
    return n_originals(numbers.name) >= 0.9 * len(distinct)


def _starts_again(numbers: pd.Series) -> bool:
    """Tell whether an identifier counts the rows of each part of a table that was pasted together.

    Without such a name it may be a real cycle, as the day of the year is.
    """
    if not _NAMED_ID.search(numbers.name):
        return False
    before, after = numbers.to_numpy()[:-1], numbers.to_numpy()[1:]
    n_parts = 1 + np.count_nonzero(after < before)
    has_long_parts = n_parts <= min(MAX_PARTS, len(numbers) / MIN_ROWS_TO_JUDGE)
    return bool(has_long_parts and (after != before).all())


def _identifiers(frame: pd.DataFrame) -> dict[str, str]:
    """Find the columns that only tell rows apart, with the reason for each."""
    # The first rows rule most measurements out, which saves counting their values.
    first_rows = frame.iloc[:50].select_dtypes("number")
    ordered = np.sort(first_rows.to_numpy(), axis=0)
    starts_whole = (np.nan_to_num(ordered) % 1 == 0).all(axis=0)
    starts_distinct = (ordered[1:] == ordered[:-1]).sum(axis=0) <= 0.8 * len(ordered)
    n_originals = cache(partial(_count_originals, frame))
    found = {}
    for name in [
        *frame.select_dtypes("category"),
        *first_rows.columns[starts_whole & starts_distinct],
    ]:
        fields = frame[name][is_filled(frame[name])]
        is_distinct = len(fields) >= MIN_ROWS_TO_JUDGE and fields.nunique() >= 0.95 * len(fields)
        if is_text(fields):
            if is_distinct:
                found[name] = "nearly every value is different"
            elif _are_rare(fields):
                found[name] = "its values are too rare to learn from"
        elif values.has_fractions(fields):
            continue
        elif is_distinct:
            if _NAMED_ID.search(name):
                found[name] = "an identifier"
            elif _is_counter(name, fields.to_numpy()):
                found[name] = "a row counter"
        elif _starts_again(fields) or _counts_copied_rows(fields, n_originals):
            found[name] = "a row counter"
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

    identifiers = {
        name: reason
        for name, reason in _identifiers(frame).items()
        if name not in kept and name not in useless
    }
    if len(useless) + len(identifiers) == frame.shape[1]:
        return useless  # A table that has nothing else may well be meant so.
    return useless | identifiers


def describe_column(column: pd.Series, spelling: Spelling | None = None) -> str:
    """Say what a column becomes, as in "category of 3, 12 gaps filled"."""
    length = values.list_length(column)
    unit = export_note(spelling or {}).get("unit")
    n_gaps = _count_gaps(column)
    if is_text(column) and len(_categories(column)) == 1 and n_gaps:
        return "yes or no"
    if unit:
        kind = f"number ({unit})"
    elif is_text(column):
        kind = f"category of {len(_categories(column)):,}"
    elif length is not None:
        kind = f"list of {length:,} numbers"
    else:
        kind = "date" if column.dtype.kind == "M" else "number"
    return f"{kind}, {n_gaps:,} {'gap' if n_gaps == 1 else 'gaps'} filled" if n_gaps else kind


def _categories(column: pd.Series) -> set[str]:
    return set(map(values.composed, column.cat.categories.tolist())) - {""}


def _count_gaps(column: pd.Series) -> int:
    return len(column) - int(is_filled(column).sum())


# Remarks for the log, on what was encoded and filled


def _log_categories(column: pd.Series, was_asked: bool, decimal: str) -> None:
    numbers = {category: parse_number(category, decimal) for category in _categories(column)}
    words = sorted(category for category, number in numbers.items() if number is None)
    has_numbers = any(number is not None and not np.isnan(number) for number in numbers.values())
    if words and has_numbers and not was_asked:
        logger.info(
            f"Column {column.name!r} mixes numbers with words such as {listed(words, 2)}, so it "
            "is read as categories. If a word stands for a gap, name it with `missing`."
        )


def log_remarks(frame: pd.DataFrame, text: Collection[str], decimal: str) -> None:
    """Tell of the columns that are used. It reads them all again, so only if the log is heard."""
    if not logger.isEnabledFor(logging.INFO):
        return
    categorical = frame.select_dtypes("category")
    if len(categorical.columns):
        logger.info(f"One-hot encoding the text column(s) {listed(categorical.columns)}.")
    n_gaps = sum(_count_gaps(column) for _, column in frame.items())
    for name, column in categorical.items():
        _log_categories(column, name in text, decimal)
        if len(_categories(column)) == 1:  # Its gaps mean no.
            n_gaps -= _count_gaps(column)
    if n_gaps:
        logger.info(
            f"Filling {n_gaps:,} empty cell(s) with their column's median or commonest value."
        )
