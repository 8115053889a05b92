"""Splitting a table's first lines into fields: finding its separator and its quotes."""

import csv
import math
import re
from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from duelsvm.columns.dates import looks_like_date
from duelsvm.columns.values import parse_number

WHITESPACE = " "
SEPARATORS = ("\t", ",", ";", "|", WHITESPACE)
COLUMNS_EXAMINED = 60  # from each end of a wide table
ROWS_EXAMINED = 20
_SPOKEN = {"\t": "tab", WHITESPACE: "space"}
_IN_SINGLE_QUOTES = re.compile(r"(?<![^\s,;|])'(?:[^'\n]|'')*+'(?![^\s,;|])")


class Row(NamedTuple):
    """A record, and the lines that it spans, counted from 0."""

    fields: list[str]
    first_line: int
    end_line: int

    @property
    def is_rule(self) -> bool:
        """Tell whether it is only dashes. Single ones would be gaps."""
        return max(map(len, self.fields)) > 1 and not "".join(self.fields).strip("-")


def split(lines: list[str], separator: str, quote: str) -> list[Row]:
    """Give the records, even those of empty fields, but not the blank lines."""
    if separator == WHITESPACE:
        lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=separator, quotechar=quote, skipinitialspace=True)
    rows, start = [], 0
    try:
        for record in reader:
            fields = [field.strip() for field in record]
            is_hint = start == 0 and re.fullmatch(r'"?sep=.?"?\s*', lines[0])
            if (any(fields) or len(fields) > 1) and not is_hint:
                rows.append(Row(fields, start, reader.line_num))
            start = reader.line_num
    except csv.Error:  # a field of absurd length: this is not the separator
        return []
    return rows


def ends(fields: list[str]) -> list[str]:
    """Give the fields that are examined."""
    short = len(fields) <= 2 * COLUMNS_EXAMINED
    return fields if short else fields[:COLUMNS_EXAMINED] + fields[-COLUMNS_EXAMINED:]


@lru_cache(4096)
def value_of(field: str) -> float | None:
    """Read a field under either decimal mark: NaN if it is a gap, None if it is a word."""
    number = parse_number(field, ".")
    return parse_number(field, ",") if number is None else number


def is_number(field: str) -> bool:
    """Tell whether a field is a number under either decimal mark."""
    return (number := value_of(field)) is not None and not math.isnan(number)


def regular_rows(rows: list[Row]) -> list[list[str]]:
    """Give the fields of the filled rows that have the usual number of them."""
    filled = [row.fields for row in rows if any(row.fields)]
    # Counted from the end, so that data wins a tie with titles.
    widths = Counter(map(len, reversed(filled)))
    usual = max(widths, key=widths.__getitem__, default=0)
    return [fields for fields in filled if len(fields) == usual]


def find_quote(lines: list[str]) -> str:
    """Give the single quote if every text field of the data is inside a pair of them."""
    outside, n_quoted = _IN_SINGLE_QUOTES.subn("", "".join(lines[len(lines) // 2 :]))
    if not n_quoted:
        return '"'
    is_bare = all(
        value_of(word) is not None or looks_like_date(word) or not re.search(r"[^\W\d]|['\"]", word)
        for word in set(re.split(r"[\s,;|]+", outside.lower())) - {"true", "false"}
    )
    # An apostrophe inside quotes would end them early.
    has_stray = re.search(r"(?m)(^|[,;|\t]) *'", _IN_SINGLE_QUOTES.sub("", "".join(lines)))
    return "'" if is_bare and not has_stray else '"'


class _Reading(NamedTuple):
    """What one separator makes of the lines."""

    separator: str
    n_regular: int
    regularity: float
    fields: list[str]
    """The filled fields of the last regular rows."""

    @classmethod
    def of(cls, lines: list[str], separator: str, quote: str) -> "_Reading":
        rows = [row for row in split(lines, separator, quote) if any(row.fields)]
        regular = regular_rows(rows)
        if not regular or len(regular[0]) < 2:
            return cls(separator, 0, 0.0, [])
        fields = [field for row in regular[-ROWS_EXAMINED:] for field in ends(row) if field]
        return cls(separator, len(regular), len(regular) / len(rows), fields)

    def merit(self) -> float:
        """Rate it: a separator should give rows of one width, and fields that are numbers."""
        numbers = sum(map(is_number, self.fields)) / max(1, len(self.fields))
        return round(self.regularity * (0.5 + numbers), 6)

    def purity(self, rivals: list["_Reading"]) -> float:
        """Give the share of fields that hold no rival's separator, except as part of a number."""
        marks = {rival.separator for rival in rivals} - {self.separator}
        is_pure = (marks.isdisjoint(field) or is_number(field) for field in self.fields)
        return sum(is_pure) / len(self.fields)


def _settled(rivals: list[_Reading]) -> str:
    """Choose among separators that each give regular rows, or ask."""
    purity = {it.separator: it.purity(rivals) for it in rivals}
    # Spaces are at home in text, so they separate only where that explains every other mark.
    rivals = [it for it in rivals if it.separator != WHITESPACE or purity[WHITESPACE] == 1]
    best, *others = sorted(rivals, key=lambda it: -purity[it.separator])
    widest = max(rivals, key=lambda it: it.n_regular)
    # A header fits only the true separator, but a title may fit another by chance.
    fits_most = best.n_regular == widest.n_regular
    if not others or (purity[best.separator] == 1 and (fits_most or best.separator == "\t")):
        return best.separator
    if purity[best.separator] < 1 or best.separator == WHITESPACE:
        if sum(it.n_regular == widest.n_regular for it in rivals) == 1:
            return widest.separator
        if "\t" in purity:
            return "\t"
        if purity[best.separator] - purity[others[0].separator] >= 0.5:
            return best.separator
    flags = " or ".join(f"--sep {_SPOKEN.get(it.separator, repr(it.separator))}" for it in rivals)
    raise ValueError(f"its lines can be split into fields in more than one way. Pass {flags}.")


def find_separator(lines: list[str], quote: str) -> str:
    """Give the separator, or ask for it if two would do."""
    if lines and (hint := re.fullmatch(r'"?sep=([\t,;|])"?\s*', lines[0])):
        return hint[1]
    readings = [_Reading.of(lines, separator, quote) for separator in SEPARATORS]
    first = max(readings, key=_Reading.merit)
    if not first.fields:
        return first.separator
    # Inside quotes, no mark separates.
    bare = re.sub(f"{quote}[^{quote}]*{quote}", "text", "".join(lines)).split("\n")
    rivals = [_Reading.of(bare, it.separator, quote) for it in readings if it.fields]
    rivals = [it for it in rivals if it.regularity >= 0.9 * first.regularity]
    if "\t" in (it.separator for it in rivals):  # Whitespace takes in tabs, so merit must choose.
        loser = "\t" if first.separator == WHITESPACE else WHITESPACE
        rivals = [it for it in rivals if it.separator != loser]
    has_choice = len(rivals) > 1 and first.separator in (it.separator for it in rivals)
    return _settled(rivals) if has_choice else first.separator
