"""Splitting a table's first lines into fields, and telling its titles, header and data apart."""

import csv
import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise, takewhile
from statistics import median_low
from typing import NamedTuple

from duelsvm.table.values import looks_like_date, name_key, parse_number

# Splitting a table's first lines into fields: finding its separator and its quotes.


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


# Telling a table's titles, its header and its data apart.
#
# Each of the first rows is compared with the columns below it. Data has numbers where they have
# numbers, and words that they repeat. A header has neither, and a title is not shaped like a row.


TARGET_NAMES = frozenset(["label", "labels", "class", "target", "y", "category", "species", "type"])
MAX_WIDE_TITLES = 5  # Narrow ones, such as an instrument's notes, may be any number.
UNLIKELY = 0.05


@dataclass(frozen=True)
class Expected:
    """What a model knows of the file that it was trained on."""

    names: Collection[str] = ()
    target: str | None = None
    subheaders: Sequence[Mapping[str, str]] = ()
    """The header's later lines, as each column's field."""
    has_quotes: bool = False
    """Whether single quotes were kept as part of its text."""
    is_answered: bool = False
    """Whether the writer of a pipe may wait for each record's answer."""


class _Evidence(NamedTuple):
    """How a row's fields compare with their columns."""

    values: int = 0
    """Numbers among numbers, and dates among dates."""
    gaps: int = 0
    """Marks such as NA, among numbers or dates."""
    strays: int = 0
    """Words among numbers or dates."""
    familiar: int = 0
    """Words that their column has again."""
    novel: int = 0
    """Words that their column never has again, though it repeats its others."""
    chance: float = 1.0
    """How often a row of data would have those novel words."""

    @property
    def is_data(self) -> bool:
        if self.values or self.strays:
            return self.values > self.strays
        return self.familiar >= self.novel and self.familiar + self.gaps > 0

    @property
    def is_strange(self) -> bool:
        return self.strays + self.novel > 0

    @property
    def is_heading(self) -> bool:
        """Tell whether it is unlike data even below a header, where data is expected."""
        if self.strays:
            return self.strays > self.values and not self.familiar
        is_unlikely = self.novel > self.familiar and self.chance < UNLIKELY ** (1 + self.familiar)
        return is_unlikely and not self.values


def _kind(field: str) -> str:
    if value_of(field) is None:
        return "date" if looks_like_date(field) else "word"
    return "number" if is_number(field) else "gap"


def _column_kind(fields: Sequence[str]) -> str:
    """Go by the later half of the fields, where no title is."""
    filled = [field for field in fields if field]
    kinds = Counter(map(_kind, filled[len(filled) // 2 :]))
    n_filled = kinds.total() - kinds["gap"]
    return next((kind for kind in ("number", "date") if 2 * kinds[kind] > n_filled), "word")


def _is_monotonic(fields: list[str]) -> bool:
    numbers = [value_of(field) or 0.0 for field in fields if is_number(field)]
    steps = {(a < b) - (a > b) for a, b in pairwise(numbers)}
    return len(numbers) >= 3 and steps in ({1}, {-1})


def _more_header(first: Row, second: Row, n_lines: int = 2) -> ValueError:
    return ValueError(
        f"lines {first.first_line + 1} and {second.first_line + 1} both look like part of a "
        f"header. Say how many lines the header has, as in --header-rows {n_lines}; the first "
        "gives the names. If it has only one, pass --header-rows 1. If the first is a title, "
        "delete it."
    )


class Head:
    """The first rows of a table, without those that are empty or are rules."""

    def __init__(self, rows: list[Row], width: int) -> None:
        self.rows, self._width = rows, width
        self._table = [ends((row.fields + [""] * width)[:width]) for row in rows]
        self._columns = list(zip(*self._table, strict=True))
        self._kinds = list(map(_column_kind, self._columns))
        self._n_filled = [sum(map(bool, fields)) for fields in self._table]
        self._usually_filled = median_low(self._n_filled[len(rows) // 2 :])
        self._first_data = next(filter(self._starts_data, range(len(rows))), len(rows))
        if self._first_data < len(rows) and not self._is_shaped(self._first_data):
            self._usually_filled = self._n_filled[self._first_data]  # The top is the sparser part.

    def _evidence(self, place: int) -> _Evidence:
        counts, chance = Counter[str](), 1.0
        row, *rest = self._table[place:]
        # Files that were joined repeat their header, and a few such copies prove nothing.
        if rest.count(row) <= len(rest) / 10:
            rest = [other for other in rest if other != row]
        for k, (field, kind) in enumerate(zip(row, self._kinds, strict=True)):
            if not field:
                continue
            column = [other[k] for other in rest]
            below = Counter(filter(None, column))
            # The next row does not count, as two lines of a header may share a word.
            recurs = field in column[1:]
            if _kind(field) == "gap" and (kind != "word" or not recurs):
                counts["gaps"] += 1
            elif kind != "word":
                counts["values" if _kind(field) == kind else "strays"] += 1
                counts["familiar"] += recurs and _kind(field) != kind
            elif recurs:
                # A survey heads a column of ticks with the tick's own word, and y may be a label.
                counts["familiar"] += len(below) > 1 and name_key(field) not in TARGET_NAMES
            elif field not in below and 0 < 2 * len(below) <= below.total():
                counts["novel"] += 1
                # Good and Turing: new words come as often as words that have come only once.
                chance *= (list(below.values()).count(1) + 1) / (below.total() + 1)
        return _Evidence(**counts, chance=chance)

    def _is_wide(self, place: int) -> bool:
        n_fields = len(self.rows[place].fields)
        is_sparse = self._usually_filled < len(self._columns)
        return n_fields >= self._width - 1 or (is_sparse and n_fields >= self._usually_filled > 1)

    def _is_shaped(self, place: int) -> bool:
        """Tell whether a row is filled as the table's rows are, and not as a title is."""
        n_filled = self._n_filled[place]
        reaches_end = n_filled > 1 and bool(self._table[place][-1])
        return self._is_wide(place) and (2 * n_filled > self._usually_filled or reaches_end)

    def _starts_data(self, place: int) -> bool:
        """Tell whether a row is data, and not a title that has some numbers or a familiar word."""
        if self._n_filled[place] < 2 and not self._is_shaped(place):
            return False
        if not (evidence := self._evidence(place)).is_data:
            return False
        if place + 1 == len(self.rows):
            return self._is_shaped(place)
        following = self._evidence(place + 1)
        if not self._is_shaped(place):
            return evidence.familiar > 0 and not evidence.is_strange and following.is_data
        is_shorter = self._n_filled[place] < self._n_filled[place + 1]
        return not (is_shorter and following.is_heading and self._names_every_column(place + 1))

    def _is_record(self, place: int) -> bool:
        """Tell whether a row with no header above it is data, however few its values."""
        evidence = self._evidence(place)
        if len(self.rows[place].fields) < self._width:
            return evidence.is_data and self._n_filled[place] > 1
        return self._is_shaped(place) or evidence.is_data or not evidence.is_strange

    def _n_names(self, place: int) -> int:
        """Count a row's fields, unless it is a sentence that runs past the table's edge."""
        return 0 if any(self.rows[place].fields[self._width :]) else self._n_filled[place]

    def _names_every_column(self, place: int) -> bool:
        names = [field for field in self._table[place] if field]
        is_complete = len(set(names)) == len(names) >= len(self._columns) - 1
        return is_complete and self._evidence(place).is_strange

    def _may_be_heading(self, place: int) -> bool:
        """Tell whether a row that is taken for a title could head the row below it instead."""
        return (
            place >= 0
            and self._n_filled[place] > 1
            and len(self.rows[place].fields) >= self._width
            and self.rows[place].end_line == self.rows[place + 1].first_line
        )

    def _is_header_after_all(self, place: int) -> bool:
        """Tell whether a first row like the data is a header, as wavelengths or 0, 1, 2 are."""
        first, *body = self._table[place:]
        filled = [field for field in first if field]
        if len(filled) > 2 and filled == [str(number) for number in range(len(filled))]:
            return bool(body)
        novel = {
            k: column[place + 1 :]
            for k, column in enumerate(self._columns)
            if body and value_of(first[k]) is None and first[k] not in column[place + 1 :]
        }
        if any(name_key(first[k]) in TARGET_NAMES for k in novel):
            return True
        stands_out = _is_monotonic(first) and sum(map(_is_monotonic, body)) <= len(body) / 20
        is_long = bool(body) and sum(map(is_number, first)) >= 8
        # A word is only surprising among numbers, or where the other rows repeat theirs.
        surprising = any(
            all(map(is_number, column)) or (any(column) and min(Counter(column).values()) > 2)
            for column in novel.values()
        )
        if stands_out and (surprising or (novel and is_long)):
            return True
        if surprising or (stands_out and is_long):
            raise ValueError(
                f"line {self.rows[place].first_line + 1} could be a header or a row of data. "
                "Pass --header or --no-header."
            )
        return False

    def find_start(
        self, known: Collection[str], told: bool | None, n_lines: int | None
    ) -> tuple[int, bool]:
        """Give the place of the first row below any titles, and whether it is a header."""
        keys, first_data = set(map(name_key, known)), self._first_data
        for place, row in enumerate(self.rows[: first_data + 1] if told is not False else []):
            if keys and 2 * len(keys & set(map(name_key, row.fields))) > len(keys):
                return place, True

        above = list(filter(self._is_shaped, range(first_data)))
        if told is False or not above:
            fallback = first_data if first_data < len(self.rows) else 0
            if told or (told is None and self._is_header_after_all(fallback)):
                return fallback, True
            return next(filter(self._is_record, range(first_data)), fallback), False
        fullest = max(above[: MAX_WIDE_TITLES + 1], key=self._n_names)
        start = fullest if self._names_every_column(fullest) else above[0]
        if n_lines:
            while first_data - start < n_lines and self._may_be_heading(start - 1):
                start -= 1
        elif self._may_be_heading(start - 1) and len(self.rows[start].fields) >= self._width:
            pairs = zip(self._table[start - 1], self._table[start], strict=True)
            if any(upper and not lower for upper, lower in pairs):
                raise _more_header(self.rows[start - 1], self.rows[start])
        return start, True

    def check_data_follows(self, header: list[Row]) -> None:
        """Ask, if the first row below what is taken for the header looks like more of it."""
        below = (k for k, row in enumerate(self.rows) if row.first_line >= header[-1].end_line)
        if more := list(takewhile(lambda place: self._evidence(place).is_heading, below)):
            raise _more_header(header[0], self.rows[more[0]], len(header) + len(more))


def count_subheaders(names: list[str], below: list[Row], expected: Expected) -> int:
    """Count the rows below a header that repeat the later lines of the training file's."""
    keys, count = list(map(name_key, names)), 0
    for place, (row, line) in enumerate(zip(below, expected.subheaders, strict=False)):
        stored = {name_key(name): name_key(field) for name, field in line.items()}
        padded = row.fields + [""] * len(keys)
        shared = {k: name_key(padded[k]) for k, key in enumerate(keys) if key in stored}
        if any(field != stored[keys[k]] for k, field in shared.items()):
            break
        if filled := [k for k, field in shared.items() if field]:  # An empty record is data.
            later = [other.fields for other in below[len(expected.subheaders) :]]
            if all(any(it[k : k + 1] == [row.fields[k]] for it in later) for k in filled):
                raise ValueError(
                    f"line {row.first_line + 1} could be part of the header, as in training, or "
                    f"a row of data. Pass --header-rows {place + 2} or --header-rows {count + 1}."
                )
            count = place + 1
    return count
