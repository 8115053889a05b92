"""Telling a table's titles, its header and its data apart, by comparing rows with their columns.

A row is *like data* if it has numbers where its columns have numbers, or words that they repeat.
It is *full* if it is filled as the table's rows are, and not as a title is. The rule is:

1. The data starts at the first full row that is like data.
2. The header is the fullest row above the data, if that names every column, and otherwise the
   first full one. A row that has most of a model's names, or a name that the user gave, is the
   header in any case.
3. With no full row above the data there is no header, unless the first row stands out as names,
   or names soon follow it: then it is a title of numbers.
4. What is above the header, or above data that has none, is titles.
5. Where a row could be read in two ways, the user is asked.
"""

import math
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise, takewhile
from statistics import median_low
from typing import NamedTuple, TypeVar

from duelsvm.formats.tables import Expected
from duelsvm.table.dates import looks_like_date
from duelsvm.table.values import name_key, parse_number

TARGET_NAMES = frozenset(["label", "labels", "class", "target", "y", "category", "species", "type"])
COLUMNS_EXAMINED = 60  # from each end of a wide table
MAX_FULL_TITLES = 5  # Short ones, such as an instrument's notes, may be any number.
UNLIKELY = 0.05
WORDS_IN_A_NAME = 3  # A column with longer fields is prose.

Field = TypeVar("Field")


class Row(NamedTuple):
    """A record, and the lines that it spans, counted from 0."""

    fields: list[str]
    first_line: int
    end_line: int

    def padded(self, width: int) -> list[str]:
        """Give exactly so many fields."""
        return (self.fields + [""] * width)[:width]


def examined(fields: list[Field]) -> list[Field]:
    """Give the fields of a row that are examined: all, or those at both ends of a wide table."""
    return fields[:COLUMNS_EXAMINED] + fields[COLUMNS_EXAMINED:][-COLUMNS_EXAMINED:]


@lru_cache(4096)
def value_of(field: str) -> float | None:
    """Read a field under either decimal mark: NaN if it is a gap, None if it is a word."""
    number = parse_number(field, ".")
    return parse_number(field, ",") if number is None else number


def is_number(field: str) -> bool:
    """Tell whether a field is a number under either decimal mark."""
    number = value_of(field)
    return number is not None and not math.isnan(number)


def _kind(field: str) -> str:
    if value_of(field) is None:
        return "date" if looks_like_date(field) else "word"
    return "number" if is_number(field) else "gap"


def column_kind(fields: Sequence[str]) -> str:
    """Give the kind of most of a column's later half, where no title is."""
    filled = [field for field in fields if field]
    kinds = Counter(map(_kind, filled[len(filled) // 2 :]))
    n_values = kinds.total() - kinds["gap"]
    return next((kind for kind in ("number", "date") if 2 * kinds[kind] > n_values), "word")


def _is_prose(fields: list[str]) -> bool:
    return median_low(len(field.split()) for field in fields) > WORDS_IN_A_NAME


def _is_monotonic(fields: list[str]) -> bool:
    numbers = [value_of(field) or 0.0 for field in fields if is_number(field)]
    steps = [after - before for before, after in pairwise(numbers)]
    return len(numbers) >= 3 and (min(steps) > 0 or max(steps) < 0)


class _Verdict(NamedTuple):
    is_like_data: bool
    has_names: bool  # Some words are out of place in their columns.
    has_repeats: bool  # Some words come again in their columns.
    is_heading: bool  # It is unlike data even below a header, where data is expected.


class Head:
    """The first rows of a table, without those that are empty or are only dashes."""

    def __init__(self, rows: list[Row], width: int) -> None:
        self._rows = rows
        self._width = width
        self._fields = [examined(row.padded(width)) for row in rows]
        self._kinds = [column_kind(column) for column in zip(*self._fields, strict=True)]
        self._n_filled = [sum(map(bool, fields)) for fields in self._fields]
        self._usually_filled = median_low(self._n_filled[len(rows) // 2 :])
        self._first_data = next(filter(self._starts_data, range(len(rows))), len(rows))
        if self._first_data < len(rows) and not self._is_full(self._first_data):
            self._usually_filled = self._n_filled[self._first_data]  # The top is the sparser part.

    def find_start(
        self, expected: Expected, has_header: bool | None, n_lines: int | None
    ) -> tuple[int, bool]:
        """Give the place of the first row below any titles, and whether it is a header.

        `has_header` and `n_lines` are what the user said of the header, if anything.
        """
        first_data = self._first_data
        full = list(filter(self._is_full, range(first_data)))
        if has_header is not False:
            for place, row in enumerate(self._rows[: first_data + 1]):
                if expected.is_header(row.fields):
                    return place, True
            named = None if n_lines else self._named_row(expected)
            if named is not None:
                return named, True
            if full and not has_header and self._has_label(full[0], expected):
                return full[0], False
            if full:
                return self._header_among(full, n_lines), True
            for place in self._late_headings():
                names = [field for field in self._fields[place] if field]
                are_words = all(_kind(name) == "word" for name in names)
                if are_words and len(set(names)) == len(names) >= max(2, self._usually_filled):
                    return place, True

        first = first_data if first_data < len(self._rows) else 0
        if has_header or (has_header is None and self._stands_out(first)):
            return first, True
        return next(filter(self._is_record, range(first_data)), first), False

    def check_data_follows(self, header: list[Row]) -> None:
        """Ask, if the rows below what is taken for the header look like more of it."""
        below = (k for k, row in enumerate(self._rows) if row.first_line >= header[-1].end_line)
        more = list(takewhile(lambda place: self._compare(place).is_heading, below))
        if more:
            raise _longer_header(header[0], self._rows[more[0]], len(header) + len(more))

    def _has_label(self, place: int, expected: Expected) -> bool:
        """Tell whether a row has a word that is one of a model's classes, and so is a record."""
        words = {field for field in self._fields[place] if value_of(field) is None}
        return not (words - set(expected.file_columns)).isdisjoint(expected.labels)

    def _late_headings(self) -> list[int]:
        """List the rows that are unlike data, just below the first that are like it."""
        places = range(self._first_data + 1, len(self._rows) - 1)[:MAX_FULL_TITLES]
        return [place for place in places if self._compare(place).is_heading]

    def _named_row(self, expected: Expected) -> int | None:
        """Find the row that has the user's or the model's names, if the top row lacks them."""
        typed = [name for text in expected.named for name in (text, *text.split(","))]
        keys = {name_key(name) for name in typed if not name.isdecimal()} - {""}

        def has_names(place: int) -> bool:
            fields = self._rows[place].fields
            return expected.is_header(fields) or not keys.isdisjoint(map(name_key, fields))

        top = range(min(self._first_data + 1, len(self._rows)))
        if not (keys or expected.names) or any(map(has_names, top)):
            return None  # The other steps choose among these rows.
        return next(filter(has_names, self._late_headings()), None)

    def _compare(self, place: int) -> _Verdict:
        """Compare each field of a row with the column below it."""
        row, *below = self._fields[place:]
        # Files that were joined repeat their header, and a few such copies prove nothing.
        if below.count(row) <= len(below) / 10:
            below = [other for other in below if other != row]
        values = gaps = strays = repeated = novel = 0
        has_prose = False
        chance = 1.0  # how often a row of data would have the novel words
        for k, (field, kind) in enumerate(zip(row, self._kinds, strict=True)):
            if not field:
                continue
            column = [other[k] for other in below]
            counts = Counter(filter(None, column))
            recurs = field in column[1:]  # Not in the next row: a header's lines may share a word.
            if _kind(field) == "gap" and (kind != "word" or not recurs):
                gaps += 1
            elif kind != "word" and _kind(field) == kind:
                values += 1
            elif kind != "word":  # a word among numbers or dates
                strays += 1
                repeated += recurs
            elif recurs:
                # A survey heads a column of ticks with the tick's own word, and y may be a label.
                repeated += len(counts) > 1 and name_key(field) not in TARGET_NAMES
            elif 2 * len(counts) > counts.total():
                has_prose |= _is_prose([field]) and _is_prose(list(counts))
            elif counts and name_key(field) not in map(name_key, counts):
                novel += 1  # Its column never has it again, though it repeats its other words.
                # Good and Turing: new words come as often as words that have come only once.
                chance *= (list(counts.values()).count(1) + 1) / (counts.total() + 1)

        if values or strays:
            is_like_data = values > strays
            is_heading = strays > values and not repeated
        else:
            is_like_data = repeated >= novel and repeated + gaps > 0
            is_heading = novel > repeated and chance < UNLIKELY ** (1 + repeated)
            is_heading &= not (has_prose and novel == 1)  # a record of a rare class
        return _Verdict(is_like_data, strays + novel > 0, repeated > 0, is_heading)

    def _is_full(self, place: int) -> bool:
        n_fields = len(self._rows[place].fields)
        n_filled = self._n_filled[place]
        usual = self._usually_filled
        # The header of a sparse table may stop short of its last columns.
        is_sparse = 1 < usual < len(self._kinds)
        is_wide = n_fields >= self._width - 1 or (is_sparse and n_fields >= usual)
        reaches_end = n_filled > 1 and self._fields[place][-1] != ""
        return is_wide and (2 * n_filled > usual or reaches_end)

    def _names_every_column(self, place: int) -> bool:
        names = [field for field in self._fields[place] if field]
        is_complete = len(set(names)) == len(names) >= len(self._kinds) - 1
        return is_complete and self._compare(place).has_names

    def _starts_data(self, place: int) -> bool:
        """Apply step 1. Sparse rows start the data too, but a title with some numbers does not."""
        is_full = self._is_full(place)
        if not is_full and self._n_filled[place] < 2:
            return False
        row = self._compare(place)
        if not row.is_like_data or place + 1 == len(self._rows):
            return row.is_like_data and is_full
        following = self._compare(place + 1)
        if not is_full:
            return row.has_repeats and not row.has_names and following.is_like_data
        is_shorter = self._n_filled[place] < self._n_filled[place + 1]
        return not (is_shorter and following.is_heading and self._names_every_column(place + 1))

    def _header_among(self, full: list[int], n_lines: int | None) -> int:
        """Apply step 2. A line just above the header may be its first, with spanning headings."""
        rows = self._rows
        # A sentence that runs past the table's edge is a title.
        fitting = [k for k in full[: MAX_FULL_TITLES + 1] if not any(rows[k].fields[self._width :])]
        fullest = max(fitting, key=self._n_filled.__getitem__, default=full[0])
        start = fullest if self._names_every_column(fullest) else full[0]

        def may_span(upper: int) -> bool:
            if upper < 0 or rows[upper].end_line != rows[upper + 1].first_line:
                return False
            return self._n_filled[upper] > 1 and len(rows[upper].fields) >= self._width

        if n_lines:
            while self._first_data - start < n_lines and may_span(start - 1):
                start -= 1
        elif may_span(start - 1) and len(rows[start].fields) >= self._width:
            pairs = zip(self._fields[start - 1], self._fields[start], strict=True)
            if any(upper and not lower for upper, lower in pairs):
                raise _longer_header(rows[start - 1], rows[start], 2)
        return start

    def _stands_out(self, place: int) -> bool:
        """Apply step 3: names can be like data, as 0, 1, 2 are, or wavelengths beside a label."""
        first, *body = self._fields[place:]
        if not body:
            return False
        filled = [field for field in first if field]
        if len(filled) > 2 and filled == [str(number) for number in range(len(filled))]:
            return True

        columns = zip(first, zip(*body, strict=True), strict=True)
        novel = [(top, rest) for top, rest in columns if value_of(top) is None and top not in rest]
        if any(name_key(word) in TARGET_NAMES for word, _ in novel):
            return True
        # A word is only surprising among numbers, or where the other rows repeat theirs.
        is_surprising = any(
            all(map(is_number, rest)) or (any(rest) and min(Counter(rest).values()) > 2)
            for _, rest in novel
        )
        is_scale = _is_monotonic(first) and sum(map(_is_monotonic, body)) <= len(body) / 20
        is_long_scale = is_scale and sum(map(is_number, first)) >= 8
        if (is_scale and is_surprising) or (is_long_scale and novel):
            return True
        if is_surprising or is_long_scale:
            raise ValueError(
                f"line {self._rows[place].first_line + 1} could be a header or a row of data. "
                "Pass `header=True` or `header=False`."
            )
        return False

    def _is_record(self, place: int) -> bool:
        """Apply step 4: with no header above it, a row that is no title is data, however sparse."""
        row = self._compare(place)
        if len(self._rows[place].fields) < self._width:
            return row.is_like_data and self._n_filled[place] > 1
        return self._is_full(place) or row.is_like_data or not row.has_names


def _longer_header(first: Row, second: Row, n_lines: int) -> ValueError:
    return ValueError(
        f"lines {first.first_line + 1} and {second.first_line + 1} both look like part of a "
        f"header. Say how many lines the header has, as in `header_rows={n_lines}`; the first "
        "gives the names. If it has only one, pass `header_rows=1`. If the first is a title, "
        "delete it."
    )


def count_subheaders(names: list[str], below: list[Row], expected: Expected) -> int:
    """Count the rows below a header that repeat the later lines of the training file's header."""
    keys = [name_key(name) for name in names]
    data = [row.padded(len(keys)) for row in below[len(expected.subheaders) :]]
    count = 0
    for place, (row, line) in enumerate(zip(below, expected.subheaders, strict=False)):
        stored = {name_key(name): name_key(field) for name, field in line.items()}
        shared = {k: field for k, field in enumerate(row.padded(len(keys))) if keys[k] in stored}
        if any(name_key(field) != stored[keys[k]] for k, field in shared.items()):
            break
        filled = [k for k, field in shared.items() if name_key(field)]
        if not filled:  # An empty record is data.
            continue
        if all(any(fields[k] == shared[k] for fields in data) for k in filled):
            raise ValueError(
                f"line {row.first_line + 1} could be part of the header, as in training, or a row "
                f"of data. Pass `header_rows={place + 2}` or `header_rows={count + 1}`."
            )
        count = place + 1
    return count
