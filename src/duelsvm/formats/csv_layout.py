"""Working out, from its first lines, how a delimited table is laid out."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

from duelsvm.formats.csv_header import (
    Expected,
    Head,
    Row,
    count_subheaders,
    ends,
    find_quote,
    find_separator,
    is_number,
    regular_rows,
    split,
)
from duelsvm.formats.tables import BLANK, HEADER, TITLE
from duelsvm.table.values import parse_number

# Recognising the formats that are not read, so that each is refused by its name.


_SIGNATURES = {
    rb"\xd0\xcf\x11\xe0": "an old or encrypted Excel file",
    rb"\x93NUMPY": "a NumPy .npy array",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"\x89HDF": "an HDF5 file",
    rb"ARROW1\0|FEA1.{0,8}\0": "an Arrow or Feather file",
    rb"SQLite format 3\0": "an SQLite database",
    rb"MATLAB \d\.\d MAT": "a MATLAB file",
    rb"RD[XA]\d\n|X\n\0\0\0": "an R data file",
    rb"\$FL[23]@": "an SPSS file",
    rb"<stata_dta>": "a Stata file",
    rb"%PDF-": "a PDF document",
    rb"\x89PNG|\xff\xd8\xff": "an image",
    rb"%%MatrixMarket": "a Matrix Market file",
    rb"svm_type \w+\r?\n": "a LIBSVM model",
    rb"(\xef\xbb\xbf)?\s*(\{\s*\"[^\"]*\"\s*:|\[\s*[\[{])": "JSON",
    rb"(\xef\xbb\xbf)?\s*(?i:<\?xml|<!doctype|<html|<table)": "XML or HTML",
}
_ARCHIVES = {
    rb"\x28\xb5\x2f\xfd": "Zstandard",
    rb"\x04\x22\x4d\x18": "LZ4",
    rb"7z\xbc\xaf": "7-Zip",
    rb"Rar!\x1a": "RAR",
    rb".{257}ustar(\0|  \0)": "tar",
}
_ORANGE_TYPE = re.compile(r"|[dcst]|discrete|continuous|string|text|time|basket")
_ORANGE_ROLE = re.compile(r"(( |^)([cmiw]|class|meta|ignore|weight|\S+=\S+))*")


def not_read(what: str) -> ValueError:
    """Give the error for a format that is known but not read."""
    return ValueError(f"it is {what}, which is not read. Save the table as CSV, xlsx or Parquet.")


def check_signature(start: bytes) -> None:
    """Refuse a file by its first bytes."""
    for signature, what in _SIGNATURES.items():
        if re.match(signature, start, re.DOTALL):
            raise not_read(what)
    for signature, what in _ARCHIVES.items():
        if re.match(signature, start, re.DOTALL):
            raise ValueError(f"it is a {what} archive. Unpack it first.")


def check_not_orange(rows: list[list[str]]) -> None:
    """Refuse a table whose second and third lines give its columns' types and roles."""
    if len(rows) < 3 or not any(rows[1]) or not all(map(_ORANGE_ROLE.fullmatch, rows[2])):
        return
    types, roles = rows[1], rows[2]
    is_typed = all(map(_ORANGE_TYPE.fullmatch, types))
    # A type may also list a column's values. Single letters alone could be two rows of data.
    is_listed = all(" " in field or _ORANGE_TYPE.fullmatch(field) for field in types)
    is_marked = len(roles) < len(types) or any(len(field) != 1 for field in types + roles)
    if (is_typed and is_marked) or (is_listed and "class" in roles):
        raise ValueError(
            "it is in Orange's format, whose lines 2 and 3 give types and roles. "
            "Delete those two lines, and name the labels with --target."
        )


# Finding a table's decimal mark, and asking where a guess would be unsafe.


_POINTED_FIELD = re.compile(r'(?<![^;\n"]) *([-+]?[\d.]*\.\d+) *(?![^;\n"])')


def ambiguous(field: str) -> ValueError:
    """Give the error for a number whose mark has two readings."""
    return ValueError(
        f"the {'comma' if ',' in field else 'point'} in {field!r} could mark decimals or "
        "thousands. Pass --decimal ',' or --decimal '.'."
    )


def _readings(field: str) -> tuple[bool, bool]:
    """Tell whether a field is a number with a decimal point, and with a decimal comma."""
    return parse_number(field, ".") is not None, parse_number(field, ",") is not None


def _is_marked(field: str) -> bool:
    return ("," in field or "." in field) and field != "."


def evident_decimal(fields: Iterable[str]) -> str | None:
    """Give the mark that the fields with only one reading have, if there are any."""
    counts = Counter(map(_readings, filter(_is_marked, fields)))
    only_point, only_comma = counts[True, False], counts[False, True]
    return "," if only_comma > only_point else "." if only_point else None


def doubtful_points(columns: Iterable[Iterable[str]], separator: str) -> dict[int, list[str]]:
    """Give the fields such as 2.500, by column, of a table with no evident mark.

    They are read as decimals, unless something hints at thousands: semicolons, which go with
    decimal commas; or 2.500 beside 800, as what writes zeros after a point would write 800.000.
    """
    doubtful = {}
    for place, column in enumerate(map(list, columns)):
        if fields := [field for field in column if _is_marked(field) and all(_readings(field))]:
            has_bare = any(re.fullmatch(r"-?\d{2,3}", field) for field in column)
            for field in fields:
                if "," in field or separator == ";" or (has_bare and field.endswith("0")):
                    raise ambiguous(field)
            doubtful[place] = fields
    return doubtful


def checking_points(blocks: Iterator[str]) -> Iterator[str]:
    """Pass on a table with semicolons, whose first lines had only whole numbers."""
    for block in blocks:
        fields = _POINTED_FIELD.findall(block)
        if evident_decimal(fields[:1000]) == ".":
            yield block
            break
        doubtful_points([fields], ";")
        yield block
    yield from blocks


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
