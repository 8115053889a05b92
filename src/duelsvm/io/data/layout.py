"""Working out, from its first lines, how a delimited table is laid out."""

import csv
import math
import re
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise, zip_longest
from typing import NamedTuple

from duelsvm.columns.names import name_key
from duelsvm.columns.values import parse_number
from duelsvm.io.data.decimals import doubtful_points, evident_decimal
from duelsvm.io.data.formats import check_not_orange

WHITESPACE = " "
SEPARATORS = ("\t", ",", ";", "|", WHITESPACE)
TARGET_NAMES = frozenset(["label", "labels", "class", "target", "y", "category", "species", "type"])
COLUMNS_EXAMINED = 60  # from each end of a wide table


@dataclass(frozen=True)
class ReadOptions:
    """What the user said about a file. None leaves it to be worked out."""

    encoding: str = "utf-8"
    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    sheet: str | None = None


class Layout(NamedTuple):
    """Where a table's data starts, and how it is written."""

    separator: str
    decimal: str
    names: list[str] | None
    """The header's fields, one for each column, if there is a header."""
    width: int
    n_fields: int
    """The most fields in a line, counting empty ones at its end."""
    skipped_lines: int
    is_decimal_known: bool
    doubtful: dict[int, list[str]]
    """Fields such as 2.500, by column, if the decimal mark is only assumed."""


class Row(NamedTuple):
    """A record that is not empty, and the lines that it spans, counted from 0."""

    fields: list[str]
    first_line: int
    end_line: int


def _split(lines: list[str], separator: str) -> list[Row]:
    if separator == WHITESPACE:
        lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
    reader, rows, start = csv.reader(lines, delimiter=separator, skipinitialspace=True), [], 0
    try:
        for record in reader:
            fields = [field.strip() for field in record]
            if any(fields) and not (start == 0 and re.fullmatch(r'"?sep=.?"?\s*', lines[0])):
                rows.append(Row(fields, start, reader.line_num))
            start = reader.line_num
    except csv.Error:  # a field of absurd length: this is not the separator
        return []
    return rows


def _ends(fields: list[str]) -> list[str]:
    short = len(fields) <= 2 * COLUMNS_EXAMINED
    return fields if short else fields[:COLUMNS_EXAMINED] + fields[-COLUMNS_EXAMINED:]


@lru_cache(4096)
def _value(field: str) -> float | None:
    """Read a field under either decimal mark."""
    number = parse_number(field, ".")
    return parse_number(field, ",") if number is None else number


def _is_number(field: str) -> bool:
    return (number := _value(field)) is not None and not math.isnan(number)


def _usual_width(rows: list[Row]) -> int:
    # Counted from the end, so that data wins a tie with titles.
    return Counter(len(row.fields) for row in reversed(rows)).most_common(1)[0][0]


def _merit(rows: list[Row]) -> float:
    """Rate a separator: it should give rows of one width, and fields that are numbers."""
    if not rows or (width := _usual_width(rows)) < 2:
        return 0.0
    regular = [row for row in rows if len(row.fields) == width]
    fields = [field for row in regular[-20:] for field in _ends(row.fields) if field]
    return len(regular) / len(rows) * (0.5 + sum(map(_is_number, fields)) / len(fields))


def _can_be_names(fields: list[str]) -> bool:
    """Tell whether fields could be R's row names: distinct, and words or whole numbers."""
    is_measured = any(_is_number(field) and not field.isdecimal() for field in fields)
    return all(fields) and len(set(fields)) == len(fields) and not is_measured


def _is_monotonic(fields: list[str]) -> bool:
    numbers = [_value(field) or 0.0 for field in fields if _is_number(field)]
    steps = {(a < b) - (a > b) for a, b in pairwise(numbers)}
    return len(numbers) >= 3 and steps in ({1}, {-1})


def _numbers_are_names(first: list[str], body: list[list[str]], line: int) -> bool:
    """Tell whether a first row of numbers is a header, as wavelengths or 0, 1, 2, ... are."""
    filled = [field for field in first if field]
    if len(filled) > 2 and filled == [str(number) for number in range(len(filled))]:
        return True
    columns = list(zip(*body, strict=True))
    novel = [
        place
        for place, column in enumerate(columns)
        if _value(first[place]) is None and first[place] not in column
    ]
    if any(name_key(first[place]) in TARGET_NAMES for place in novel):
        return True
    stands_out = _is_monotonic(first) and sum(map(_is_monotonic, body)) <= len(body) / 20
    is_long = sum(map(_is_number, first)) >= 8
    if novel and stands_out and is_long:
        return True
    # A word is only surprising among numbers, or where the other rows repeat theirs.
    surprising = any(
        all(map(_is_number, columns[place])) or min(Counter(columns[place]).values()) > 2
        for place in novel
    )
    if surprising and stands_out:
        return True
    if surprising or (stands_out and is_long):
        raise ValueError(
            f"line {line + 1} could be a header with numbers for names, or a row of data. "
            "Pass --header or --no-header."
        )
    return False


def _find_header(
    rows: list[Row], width: int, known: Collection[str], told: bool | None
) -> tuple[int, bool]:
    """Give the place of the table's first row, below any titles, and whether it is a header."""
    table = [_ends((row.fields + [""] * width)[:width]) for row in rows]
    n_filled = [sum(map(bool, fields)) for fields in table]
    later = table[len(table) // 2 :]
    numeric = [
        place
        for place, column in enumerate(zip(*later, strict=True))
        if 2 * sum(map(_is_number, column))
        > sum(_value(c) is None or _is_number(c) for c in column)
    ]

    def is_data(place: int) -> bool:
        fields = [table[place][column] for column in numeric]
        has_numbers = sum(map(_is_number, fields)) > sum(_value(field) is None for field in fields)
        return (
            has_numbers and len(rows[place].fields) >= width - 1 and n_filled[place] > (width > 2)
        )

    first_data = next(filter(is_data, range(len(rows))), len(rows))
    keys = set(map(name_key, known))
    for place, row in enumerate(rows[: first_data + 1] if told is not False else []):
        if keys and 2 * len(keys & set(map(name_key, row.fields))) > len(keys):
            return place, True

    above = [place for place in range(first_data) if 2 * n_filled[place] > len(table[0])]
    above = [place for place in above if len(rows[place].fields) >= width - 1]
    if not above:
        first_data = first_data if first_data < len(rows) else 0
        first, *body = table[first_data:]
        if told is None:
            told = bool(body) and _numbers_are_names(first, body, rows[first_data].first_line)
        return first_data, told
    start = max(above if numeric else above[:3], key=n_filled.__getitem__)
    if told is None and not numeric:
        first, *body = table[start:]
        repeated = sum(any(fields[k] == field for fields in body) for k, field in enumerate(first))
        told = 2 * repeated <= len(first)
    return start, told is not False


def find_layout(lines: list[str], options: ReadOptions, known: Collection[str] = ()) -> Layout:
    """Work out a table's layout. `known` names that the header is expected to have."""
    candidates = SEPARATORS if options.separator is None else (options.separator,)
    splits = {separator: _split(lines, separator) for separator in candidates}
    separator = max(splits, key=lambda separator: round(_merit(splits[separator]), 6))
    if not (rows := splits[separator]):
        raise ValueError("it has no rows.")
    check_not_orange([[field.strip() for field in line.split(separator)] for line in lines[:3]])
    usual = _usual_width(rows)
    # Columns at the end that are empty all the way down are only trailing separators.
    regular = [row.fields for row in rows if len(row.fields) == usual]
    width = max(max(k for k, field in enumerate(fields, 1) if field) for fields in regular)
    start, has_header = _find_header(rows, width, known, options.header)

    names, body = None, rows[start + has_header :]
    if has_header:
        names = rows[start].fields
        if len(names) == width - 1 and body:  # R leaves its row names without a heading.
            if not _can_be_names([row.fields[0] for row in body]):
                raise ValueError(
                    f"line {rows[start].first_line + 1} names {len(names)} columns, but the rows "
                    f"have {width}, and their first cells cannot be row names. "
                    "Add the missing name to the header."
                )
            names = ["", *names]
        width = max(width, max(k for k, name in enumerate(names, 1) if name))
        names = (names + [""] * width)[:width]
    columns = list(zip_longest(*(row.fields[:width] for row in body), fillvalue=""))
    decimal = (
        options.decimal
        or evident_decimal(field for row in body for field in _ends(row.fields))
        or evident_decimal(field for column in columns for field in column)
    )
    doubtful = {} if decimal else doubtful_points(columns, separator)
    n_fields = max(width, *(len(row.fields) for row in rows[start:]))
    skipped = rows[start].end_line if has_header else rows[start].first_line
    if not has_header and start == 0:  # With no title above them, empty records are data.
        while skipped and not lines[skipped - 1].strip(f'{separator}" \n'):
            skipped -= 1
    return Layout(
        separator, decimal or ".", names, width, n_fields, skipped, bool(decimal), doubtful
    )
