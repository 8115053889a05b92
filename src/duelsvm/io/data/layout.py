"""Working out, from its first lines, how a delimited table is laid out."""

from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

from duelsvm.io.data.decimals import doubtful_points, evident_decimal
from duelsvm.io.data.formats import check_not_orange
from duelsvm.io.data.header import Expected, Head, count_subheaders
from duelsvm.io.data.skipped import BLANK, HEADER, TITLE
from duelsvm.io.data.splitting import (
    Row,
    ends,
    find_quote,
    find_separator,
    is_number,
    regular_rows,
    split,
)


@dataclass(frozen=True)
class ReadOptions:
    """What the user said about a file. None leaves it to be worked out."""

    encoding: str = "utf-8"
    separator: str | None = None
    decimal: str | None = None
    header: bool | None = None
    sheet: str | None = None
    header_rows: int | None = None


class Layout(NamedTuple):
    """Where a table's data starts, and how it is written."""

    separator: str
    quote: str
    decimal: str
    names: list[str] | None
    """The fields of the header's first line, one for each column, if there is a header."""
    subheaders: list[list[str]]
    """The same for each of its later lines."""
    width: int
    n_fields: int
    """The most fields in a line, counting empty ones at its end."""
    preamble: list[str | None]
    """Why each line above the data is skipped. None stands for the line of names."""
    is_decimal_known: bool
    doubtful: dict[int, list[str]]
    """Fields such as 2.500, by column, if the decimal mark is only assumed."""

    @property
    def skipped_lines(self) -> int:
        """Count the lines above the data."""
        return len(self.preamble)


def _n_used(fields: list[str]) -> int:
    return max(k for k, field in enumerate(fields, 1) if field)


def _check_row_names(header: Row, body: list[Row]) -> None:
    """Refuse a short header, unless the first fields are R's row names: distinct, not measured."""
    fields = [row.fields[0] for row in body]
    is_measured = any(is_number(field) and not field.isdecimal() for field in fields)
    if not all(fields) or len(set(fields)) < len(fields) or is_measured:
        raise ValueError(
            f"line {header.first_line + 1} names {len(header.fields)} columns, but the rows have "
            f"{len(header.fields) + 1}, and their first fields cannot be row names. "
            "Add the missing name to the header."
        )


def _header_rows(
    first: Row, records: list[Row], head: Head, told: int | None, expected: Expected
) -> list[Row]:
    """Give all the rows of a header: as many as the user said, or as the model knows."""
    below = [row for row in records if row.first_line >= first.end_line]
    if told:
        if told - 1 > len(below):
            raise ValueError(f"--header-rows {told} is more lines than its header can have.")
        return [first, *below[: told - 1]]
    header = [first, *below[: count_subheaders(first.fields, below, expected)]]
    head.check_data_follows(header)
    return header


def _preamble(lines: list[str], header: list[Row], separator: str) -> list[str | None]:
    reasons: list[str | None] = [
        TITLE if line.replace(separator, "").strip('" \t\n') else BLANK for line in lines
    ]
    for place, row in enumerate(header):
        for line in range(row.first_line, row.end_line):
            reasons[line] = HEADER if place else None
    return reasons


def find_layout(lines: list[str], options: ReadOptions, expected: Expected) -> Layout:
    """Work out a table's layout."""
    quote = '"' if expected.has_quotes or options.separator == "'" else find_quote(lines)
    separator = options.separator or find_separator(lines, quote)
    records = split(lines, separator, quote)
    if not (rows := [row for row in records if any(row.fields) and not row.is_rule]):
        raise ValueError("it has no rows.")
    if not options.header_rows and not expected.subheaders:
        check_not_orange([[field.strip() for field in line.split(separator)] for line in lines[:3]])
    # Columns at the end that are empty all the way down are only trailing separators.
    width = max(map(_n_used, regular_rows(rows)))
    head = Head(rows, width)
    told = True if options.header_rows else options.header
    start, has_header = head.find_start(expected.names, told, options.header_rows)
    first = rows[start]

    header = _header_rows(first, records, head, options.header_rows, expected) if has_header else []
    skipped = header[-1].end_line if header else first.first_line
    if not header and start == 0:  # With no title above them, empty records are data.
        while skipped and not lines[skipped - 1].strip(f'{separator}" \n'):
            skipped -= 1
    body = [row for row in rows if row.first_line >= skipped]
    headings = [row.fields for row in header]
    if header:
        if len(first.fields) == width - 1 and body:  # R leaves its row names without a heading.
            _check_row_names(first, body)
            headings = [[""] * (len(fields) < width) + fields for fields in headings]
        width = max(width, _n_used(headings[0]))
        headings = [(fields + [""] * width)[:width] for fields in headings]
    columns = list(zip_longest(*(row.fields[:width] for row in body), fillvalue=""))
    decimal = (
        options.decimal
        or evident_decimal(field for row in body for field in ends(row.fields))
        or evident_decimal(field for column in columns for field in column)
    )
    return Layout(
        separator,
        quote,
        decimal or ".",
        headings[0] if headings else None,
        headings[1:],
        width,
        max(width, *(len(row.fields) for row in records if row.first_line >= first.first_line)),
        _preamble(lines[:skipped], header, separator),
        bool(decimal),
        {} if decimal else doubtful_points(columns, separator),
    )
