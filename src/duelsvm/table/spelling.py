"""How a column of numbers, dates or durations is written.

Training looks at a whole column, and records its `Spelling`. `read_numbers` then reads any rows by
that record, so what a field means never depends on the other rows that come with it.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Mapping
from functools import lru_cache
from math import isnan
from typing import TypedDict

import numpy as np
import pandas as pd

from duelsvm.core.arrays import Array
from duelsvm.table import dates, values
from duelsvm.table.values import parse_number

FEW_LEVELS = 20
MAX_GAP_WORDS = 3  # besides the usual ones; a column with more is one of codes
FIELDS_SAMPLED = 2000


class Spelling(TypedDict, total=False):
    """All that sets a column apart from plain numbers or year-first dates. Model files hold it."""

    unit: str  # the text around each number, such as "km/h", "$" or "%"
    duration: bool
    decimal: str  # its own mark, whatever that of its file
    grouped: bool  # whether the other mark stands between thousands
    fractions: bool  # whether a bare 0.35 among percentages can only be 35%
    gaps: list[str]  # words that stand for a gap, in lower case
    bounds: bool  # whether it has such fields as <5 and 90+, which count as 5 and 90
    order: str  # of a date's parts, such as "dmy"


# Gaps in any column of numbers or dates, even one in which training saw none.
GAP_WORDS = frozenset(
    ["unknown", "missing", "n.a.", "n/d", "nd", "nat", "tbd", "\\n", "—", "–", "refused"]
    + [f"not {word}" for word in ("available", "applicable", "known", "recorded", "measured")]
)

_DIGIT = re.compile(r"\d").search
_BARE = re.compile(r"-?\d+(\.\d+)?")
_AROUND = re.compile(
    r"(\D*?)([.,]?\d(?:[\d.,'’ \xa0\u202f]*\d)?(?:[eE][+-]?\d+)?)"
    r"(\D*|\D*(?:m|ft|in|s)\^?[23]|\D+/100 ?[a-zA-Z]+)"  # Such units as m2 and l/100km have digits.
)
_BOUND = re.compile(r"[<>≤≥]=? ?(.+)|(.+)\+")
_MILITARY_TIME = re.compile(r"([01]\d|2[0-4])[0-5]\d")
_CURRENCY = re.compile(
    r"usd|eur|gbp|jpy|chf|cad|aud|nzd|cny|rmb|inr|brl|mxn|sek|nok|dkk|pln|czk|huf|rub|try|zar|krw"
    r"|sgd|hkd|idr|myr|thb|php|vnd|aed|sar|ils|ngn|kes|egp|pkr|bdt|ars|clp|cop|rs|rp|rm|kr|fr|zł"
)
_PLAIN_CURRENCIES = ("$", "€", "£", "¥")  # which a number may wear with no unit in training
_FACTORS = ("%", "‰", "k", "K", "M", "B", "bn")  # without which a number is another one
_OTHER_MARK = {".": ",", ",": "."}


# One field


@lru_cache
def _is_currency(text: str) -> bool:
    has_symbol = any(unicodedata.category(letter) == "Sc" for letter in text)
    return has_symbol or bool(_CURRENCY.fullmatch(text.casefold()))


def _split(field: str) -> tuple[str, str]:
    """Part a field into its number and its unit: "-€4,50" gives "-4,50" and "€"."""
    found = _AROUND.fullmatch(field if field.isascii() else field.translate(values.PLAIN_SIGNS))
    if not found:
        return field, ""
    before, digits, after = found.groups()
    if before.endswith("(") or before.startswith("("):  # An accountant's minus.
        before, after = before.replace("(", "-", 1), after.replace(")", "", 1)
    elif after.strip() == "-" or after.startswith("- "):
        before, after = f"-{before}", after.replace("-", "", 1)
    if digits[0] in ".," and before[-1:].isalpha():  # Rs.45
        digits = digits[1:]
    sign = "-" if before.startswith("-") or before.endswith("-") else ""
    prefix = before.strip(" \xa0+-.")
    suffix = after.strip()
    if not (prefix or suffix) or suffix == ".":
        return field, ""
    if prefix and not _is_currency(prefix):
        # Zone 3, A11 and E11.9 are codes, but "pH 7.2" is a measurement.
        return sign + digits, f"{before}…{after}"
    return sign + digits, f"{prefix} {suffix}".strip()


@lru_cache
def _unit_key(unit: str) -> str:
    """Make "1 Year" and "2 years" one unit, but not m and ms, nor mW and MW."""
    unit = unicodedata.normalize("NFKC", unit).replace(" ", "").rstrip(".")
    return unit.casefold().removesuffix("s") if len(unit) > 2 or unit in ("KG", "Kg") else unit


def _is_unit(unit: str, numbers: list[str]) -> bool:
    """Tell a unit from the rest of a code, of a file's name or of an address."""
    before, is_prefixed, _ = unit.partition("…")
    if is_prefixed:
        return before.endswith((" ", "~")) and any(re.search(r"[.,]\d", it) for it in numbers)
    is_padded = any(re.fullmatch(r"0\d+", number) for number in numbers)
    return not (is_padded or re.match(r"[._+<>-]|.*@", unit) or len(unit.split()) > 3)


def _is_gap(field: str, gaps: Collection[str] = ()) -> bool:
    return values.marks_gap(field) or field.casefold() in GAP_WORDS or field.casefold() in gaps


def _read_field(field: object, spelling: Spelling, decimal: str) -> float | None:
    """Give a field's number: NaN if it is a gap, and None if it is not written as it should be."""
    text = str(field).strip()
    if not spelling and decimal == "." and _BARE.fullmatch(text):  # by far the commonest
        return float(text)
    if _is_gap(text, spelling.get("gaps", ())):
        return np.nan
    if spelling.get("duration"):
        return dates.parse_duration(text)
    if spelling.get("bounds") and (bound := _BOUND.fullmatch(text)):
        text = bound[1] or bound[2]
    if "decimal" in spelling:
        decimal = spelling["decimal"]
        if decimal == "," and "," not in text and not spelling.get("grouped"):
            decimal = "."  # as a workbook or a program writes the same number

    if not isinstance(field, str):
        return _in_unit(values.number_of(field, "."), "", spelling)
    digits, given = _split(text)
    is_bare = decimal == "." and _BARE.fullmatch(digits)
    return _in_unit(float(digits) if is_bare else parse_number(digits, decimal), given, spelling)


def _in_unit(number: float | None, given: str, spelling: Spelling) -> float | None:
    """Give a number, or None if the unit that came with it is not its column's."""
    unit = spelling.get("unit", "")
    if number is None:
        return None
    if given:
        is_right = _unit_key(given) == _unit_key(unit) if unit else given in _PLAIN_CURRENCIES
    elif unit in _FACTORS:
        is_right = number == 0 or (abs(number) <= 1 and spelling.get("fractions", False))
    else:
        is_right = True
    if not is_right:
        return None
    return number / 100 if given == "%" else number


# New rows


def _refusal(field: str, spelling: Spelling, decimal: str) -> str:
    """Say why a field was not read."""
    digits, given = _split(field)
    unit = spelling.get("unit", "")
    if spelling.get("duration"):
        return "is not a duration, such as 1:02:30 or 45 min."
    is_number = parse_number(digits, decimal) is not None
    if is_number and "…" not in given and (given or unit):
        has = f"the unit {given!r}" if given else "no unit"
        had = f"the unit {unit!r}" if unit else "no unit"
        return f"has {has}, but the column has {had} in training. Write them all alike."
    other = _OTHER_MARK[decimal]
    if "decimal" not in spelling and parse_number(digits, other) is not None:
        return (
            f"is not a number. If the decimal mark is {other!r}, read the file with "
            f"`decimal={other!r}`."
        )
    return (
        "is not a number. Correct it, or train with `missing` for it, with `text` for its column, "
        "or without the column."
    )


def read_column(column: pd.Series, spelling: Spelling, decimal: str) -> Array:
    """Give a column of numbers or durations as floats, with NaN for the gaps."""
    if column.dtype.kind == "m" and spelling.get("duration"):
        return np.asarray(column.dt.total_seconds().to_numpy(np.float64, na_value=np.nan))
    needs_text = spelling.get("duration") or spelling.get("unit") in _FACTORS
    if column.dtype.kind in "fiu" and not needs_text:
        return values.as_numbers(column.to_frame())[:, 0]
    codes, fields = values.factorized(column)
    numbers = [_read_field(field, spelling, decimal) for field in fields]
    for place, number in enumerate(numbers):
        if number is None or abs(number) == np.inf:
            where = values.place_of(column, int((codes == place).argmax()))
            if number is not None:
                raise ValueError(f"{where}: the value is infinite.")
            field = str(fields[place]).strip()
            raise ValueError(f"{where}: {field[:40]!r} {_refusal(field, spelling, decimal)}")
    return np.asarray(np.array([*numbers, np.nan], np.float64)[codes])


def read_numbers(
    frame: pd.DataFrame,
    spellings: Mapping[str, Spelling] | None,
    decimal: str,
    date_format: str | None = None,
    date_columns: Collection[str] = (),
) -> Array:
    """Give columns as (n_rows, n_columns) floats, with dates as seconds and NaN for the gaps.

    With None for `spellings`, a number may have any percent or currency sign, and no other unit.
    """
    is_plain = ~frame.columns.isin(list(date_columns))
    if spellings is not None:
        is_plain &= values.is_numeric(frame) & ~frame.columns.isin(list(spellings))
    if is_plain.all():
        return values.as_numbers(frame, decimal)

    numbers = np.empty(frame.shape)
    numbers[:, is_plain] = values.as_numbers(frame.loc[:, is_plain], decimal)
    for place in np.flatnonzero(~is_plain):
        column = frame.iloc[:, place]
        spelling = (spellings or {}).get(column.name, {})
        if column.name in date_columns:
            gaps = GAP_WORDS.union(spelling.get("gaps", ()))
            order = spelling.get("order", "")
            numbers[:, place], _ = dates.read_dates(column, date_format, order, gaps)
        else:
            numbers[:, place] = read_column(column, spelling, decimal)
    return numbers


def export_note(spelling: Spelling) -> dict[str, str]:
    """Tell the caller of an export, which takes bare numbers, what a column's are measured in."""
    unit = "seconds" if spelling.get("duration") else spelling.get("unit", "%")
    return {} if unit == "%" else {"unit": unit}


# A training column


def _counted(column: pd.Series) -> Counter[str]:
    """Count a column's fields, all but the empty ones."""
    counts = values.count_texts(column)
    del counts[""]
    return counts


def _without_gaps(counts: Counter[str]) -> Counter[str]:
    return Counter({field: count for field, count in counts.items() if not _is_gap(field)})


def _gap_words(words: Mapping[str, int], name: object) -> list[str]:
    """Find the words that stand for a gap. One that occurs once may be a slip, or a stray line."""
    gaps = {
        word.casefold()
        for word, count in words.items()
        if count > 1 and word != name and not (_DIGIT(word) or _is_gap(word))
    }
    return sorted(gaps) if len(gaps) <= MAX_GAP_WORDS else []


def _decimal_mark(numbers: Collection[str], default: str) -> str:
    """Choose the mark under which more fields are numbers. Both read 1,234."""
    marked = [number for number in numbers if "," in number or "." in number]
    if default == "." and not any("," in it or it.count(".") > 1 for it in marked):
        return default
    n_read = {mark: sum(parse_number(it, mark) is not None for it in marked) for mark in ".,"}
    other = _OTHER_MARK[default]
    return other if n_read[other] > n_read[default] else default


def _with_unit(counts: Counter[str], decimal: str) -> Spelling:
    """Find a column's unit, if all of its numbers that have one agree, and its decimal mark."""
    by_unit: dict[str, list[str]] = {}
    n_rows: Counter[str] = Counter()
    for field, count in counts.items():
        digits, unit = _split(field)
        if unit or field[-1].isdigit() or field[-1] in ")-":
            by_unit.setdefault(unit, []).append(digits)
            n_rows[unit] += count
    spelling: Spelling = {}
    numbers = by_unit.pop("", [])
    n_bare = n_rows.pop("", 0)
    if n_rows:
        unit = n_rows.most_common(1)[0][0]
        alike = [it for it in by_unit if _unit_key(it) == _unit_key(unit)]
        is_throughout = sum(n_rows[it] for it in alike) >= 0.9 * (n_rows.total() + n_bare)
        if (is_throughout or unit == "%" or _is_currency(unit)) and _is_unit(unit, by_unit[unit]):
            spelling["unit"] = unit
            numbers += [number for it in alike for number in by_unit[it]]

    mark = _decimal_mark(numbers, decimal)
    # A file's mark is found from its bare numbers, so it may differ in the next file.
    if mark != decimal or (spelling and any(mark in number for number in numbers)):
        spelling["decimal"] = mark
        spelling["grouped"] = any(_OTHER_MARK[mark] in number for number in numbers)
    if spelling.get("unit") == "%":
        sizes = np.abs(np.array([parse_number(it, mark) for it in by_unit["%"]], np.float64))
        spelling["fractions"] = bool(np.mean((sizes > 0) & (sizes <= 1)) < 0.1)
    return spelling


def _are_levels(words: Counter[str], levels: Array, n_numbers: int) -> bool:
    """Tell whether the words among numbers are too many, or too regular, to be slips."""
    if words.total() > n_numbers:
        return True
    has_few_levels = len(levels) <= min(FEW_LEVELS, n_numbers / 2)
    if not has_few_levels and values.has_fractions(levels):
        return False  # Measurements would be lost as categories.
    share = words.total() / (words.total() + n_numbers)
    repeats = max(words.values())
    is_regular = has_few_levels and (repeats >= 3 or (repeats == 2 and share >= 0.1))
    is_frequent = words.total() >= 4 and share >= 0.05
    return is_regular or is_frequent


def _are_codes(fields: Collection[str]) -> bool:
    """Tell whether digits are such as postal codes. Months and times such as 0930 are amounts."""
    padded = [field for field in fields if field[0] == "0" and re.fullmatch(r"0\d\d+", field)]
    if not padded or any("." in field or "," in field for field in fields):
        return False
    if len(fields) > FEW_LEVELS and all(map(_MILITARY_TIME.fullmatch, fields)):
        return False
    n_as_long = sum(len(field) == len(padded[0]) for field in fields)
    return n_as_long >= 0.9 * len(fields) or len(padded) >= len(fields) / FEW_LEVELS


def _likely_spelling(counts: Counter[str], decimal: str) -> Spelling | None:
    """Find a spelling from a sample of the fields, or give None if they are plainly text."""
    with_digits = list(filter(_DIGIT, counts))
    if not with_digits or _are_codes(with_digits):
        return None
    step = 1 + len(with_digits) // FIELDS_SAMPLED
    sample = Counter({field: counts[field] for field in with_digits[::step]})
    spelling: Spelling = {"duration": True}
    if not _are_durations(sample):
        spelling = _with_unit(sample, decimal)
    n_read = sum(_read_field(field, spelling, decimal) is not None for field in sample)
    return None if step > 1 and n_read < len(sample) / 10 else spelling


def number_spelling(column: pd.Series, decimal: str) -> Spelling | None:
    """Find how a column's numbers or durations are written, or give None if it is of text.

    Reading by the result refuses any field that is a slip.
    """
    if column.dtype.kind == "m":
        return {"duration": True}
    counts = _counted(column)
    if all(map(values.marks_gap, counts)):
        return {}
    spelling = _likely_spelling(counts, decimal)
    if spelling is None:
        return None

    read = {field: _read_field(field, spelling, decimal) for field in counts}
    numbers = {
        it: number for it, number in read.items() if number is not None and not isnan(number)
    }
    words = Counter({field: counts[field] for field in counts if read[field] is None})
    levels = np.unique(list(numbers.values()))
    n_numbers = sum(counts[field] for field in numbers)
    if len(levels) == 1 and n_numbers < len(column) and (spelling or levels[0] == 1):
        return None  # All that it says is yes or no.

    if len(levels) > FEW_LEVELS or (values.has_fractions(levels) and len(levels) > n_numbers / 2):
        if gaps := _gap_words(words, column.name):
            spelling["gaps"] = gaps
        if 0 < sum(bool(_BOUND.fullmatch(word)) for word in words) < len(levels) / 2:
            spelling["bounds"] = True
        for word in [it for it in words if _read_field(it, spelling, decimal) is not None]:
            del words[word]
    else:  # Among a few levels, "unknown" is one more, and so is "None" beside "2 cars".
        named_levels = GAP_WORDS | {"none"} if "unit" in spelling else GAP_WORDS
        words.update({it: counts[it] for it in counts if it.casefold() in named_levels})

    repeats_header = column.name in words and words.total() <= n_numbers
    # Two decimal marks, two currencies, or percentages among bare numbers.
    mixes_spellings = all(
        _DIGIT(word) and (parse_number(word, ".") or parse_number(word, ",")) for word in words
    )
    if not words or repeats_header or mixes_spellings:
        return spelling
    return None if _are_levels(words, levels, n_numbers) else spelling


def _are_durations(fields: Collection[str]) -> bool:
    """Tell whether nearly all fields are lengths of time, and not all in one unit."""
    durations = [field for field in fields if dates.parse_duration(field) is not None]
    if len(durations) < 0.9 * len(fields):
        return False
    if any(re.search(r"\d[^\d.]+\d|^P", field) for field in durations):
        return True
    units = {_unit_key(_split(field)[1]) for field in durations}
    return len(units) > 1 and max(map(len, units)) > 1  # 1d and 2h alone may be codes.


def holds_dates(column: pd.Series, date_format: str | None = None) -> bool:
    """Tell whether most of a column is dates or times of day, even if they cannot be read."""
    if column.dtype.kind in "Mm" or isinstance(column.dtype, pd.CategoricalDtype):
        return bool(column.dtype.kind == "M")
    first_fields = _without_gaps(_counted(column.dropna().iloc[:1000]))
    fields = np.array(list(filter(_DIGIT, first_fields)), object)
    if all(field.isdecimal() for field in fields):
        return dates.fits_digits(fields, date_format)
    is_date = np.array(list(map(dates.looks_like_date, fields)))
    is_read = ~np.isnan(dates.parse_dates(fields, date_format))
    is_read &= [not re.fullmatch(r"\d+\.\d+\.\d\d", field) or bool(date_format) for field in fields]
    n_rows = sum(first_fields[field] for field in fields[is_date | is_read])
    has_many = np.count_nonzero(is_date | is_read) > max(FEW_LEVELS, 0.9 * len(first_fields))
    if n_rows <= first_fields.total() / 2 and not has_many:
        return False
    if date_format or is_date.any():
        return True
    timed = [field for field in _counted(column) if dates.parse_duration(field) is not None]
    return all(map(dates.is_clock_time, timed))  # No clock shows 35:25.


def learn_dates(column: pd.Series, date_format: str | None) -> tuple[Array, Spelling]:
    """Give a training column of dates as seconds, and how they are written."""
    spelling: Spelling = {}
    gaps = []
    if column.dtype.kind != "M":
        repeated = column[column.duplicated(keep=False)]
        gaps = _gap_words(_counted(repeated), column.name)
    seconds, order = dates.read_dates(column, date_format, None, GAP_WORDS.union(gaps))
    if gaps:
        spelling["gaps"] = gaps
    if order:
        spelling["order"] = order
    return seconds, spelling
