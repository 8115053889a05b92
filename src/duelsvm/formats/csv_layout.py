"""Working out, from its first lines, how a delimited table is laid out.

The quote is found first, then the separator, then the header (see `csv_header`), and last the
decimal mark. Where two readings fit equally well, the user is asked, as a wrong guess is silent.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, pairwise, zip_longest
from statistics import fmean
from typing import NamedTuple

from duelsvm.formats.csv_header import (
    MAX_FULL_TITLES,
    Head,
    Row,
    count_subheaders,
    examined,
    is_number,
    value_of,
)
from duelsvm.formats.tables import HEAD_LINES, Expected
from duelsvm.table.dates import looks_like_date
from duelsvm.table.values import name_key, parse_number

BLANK = "blank line(s)"
WHITESPACE = " "
SEPARATORS = ("\t", ",", ";", "|", WHITESPACE)
ROWS_EXAMINED = 20
NO_SEPARATOR = "\x1f"  # Parsers must have a separator and a quote, and text has neither of these.
NO_QUOTE = "\x1d"

_SEPARATOR_NAMES = {"\t": "tab", WHITESPACE: "space"}
_IN_SINGLE_QUOTES = re.compile(r"(?<![^\s,;|])'(?:[^'\n]|'')*+'(?![^\s,;|])")
_FIELD_WITH_POINT = re.compile(r'(?<![^;\n"]) *([-+]?[\d.]*\.\d+) *(?![^;\n"])')
_SPLIT_NUMBER = re.compile(r"[-+(]?[$€£]? ?\d[\d.]*(?<!\.\d)(?<!\.\d\d),\d[\d.]*[^\d,]*")
_ORANGE_TYPE = re.compile(r"|[dcst]|discrete|continuous|string|text|time|basket")
_ORANGE_ROLE = re.compile(r"(( |^)([cmiw]|class|meta|ignore|weight|\S+=\S+))*")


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
    decimal: str | None  # None if nothing shows the mark
    headings: list[list[str]]  # the header's lines, if any, each with a field for every column
    width: int
    n_fields: int  # the most fields in a line, counting empty ones at its end
    preamble: list[str | None]  # why each line above the data is skipped; None for the names
    doubtful: dict[int, list[str]]  # fields such as 2.500, by column, if nothing shows the mark
    body: list[list[str]]  # the fields of the first rows of data


def find_layout(lines: list[str], options: ReadOptions, expected: Expected) -> Layout:
    """Work out a table's layout from its first lines."""
    quote = '"' if expected.has_quotes or options.separator == "'" else _find_quote(lines)
    if options.separator is None and _is_one_column(lines, quote, expected):
        return _one_column(lines, quote, options, expected)
    separator = options.separator or _find_separator(lines, quote)
    records = split(lines, separator, quote)
    # Rows of dashes are left out too, unless each is a single one, which would be a gap.
    rows = [row for row in records if "".join(row.fields).strip("-") or max(row.fields) == "-"]
    if not rows:
        raise ValueError("it has no rows.")
    if not options.header_rows and not expected.subheaders:
        _check_not_orange(lines, separator)

    # Columns at the end that are empty all the way down are only trailing separators.
    width = max(map(_n_used, _regular_rows(rows)))
    head = Head(rows, width)
    said_header = True if options.header_rows else options.header
    start, has_header = head.find_start(expected, said_header, options.header_rows)
    first = rows[start]

    # Find the line where the data starts.
    header = _header_rows(first, records, head, options.header_rows, expected) if has_header else []
    first_line = header[-1].end_line if header else first.first_line
    if not header and start == 0:  # With no title above them, empty records are data.
        while first_line and not lines[first_line - 1].strip(f'{separator}" \n'):
            first_line -= 1
    body = [row.fields for row in rows if row.first_line >= first_line]

    if separator == "," and options.header is not False and (header or start):
        _check_commas(header[0] if header else rows[start - 1], body, width, lines)
    headings = _headings(header, body, width) if header else []
    width = len(headings[0]) if header else width
    longest = max(len(row.fields) for row in records if row.first_line >= first.first_line)

    decimal, doubtful = _find_decimal(body, headings, width, separator, options, expected)
    preamble = _preamble(lines[:first_line], header, separator)
    n_fields = max(width, longest)
    return Layout(separator, quote, decimal, headings, width, n_fields, preamble, doubtful, body)


# A single column, whose lines are not split at all.


def _is_one_column(lines: list[str], quote: str, expected: Expected) -> bool:
    """Tell whether the header is a model's only column or, with none, the lines are bare text."""
    if len(expected.names) != 1 or not expected.is_answered:
        return False
    whole = split(lines, NO_SEPARATOR, quote)
    named = next((k for k, row in enumerate(whole) if expected.is_header(row.fields)), None)
    are_numbers = all(is_number(row.fields[0]) for row in whole)  # such as 1,5
    if named is None and not (expected.is_one_text or are_numbers):
        return False
    for separator in SEPARATORS:
        rows = [row for row in split(lines, separator, quote) if any(row.fields)]
        regular = [fields for fields in _regular_rows(rows) if len(fields) > 1]
        if len(regular) < len(rows) / 2 or not regular:
            continue
        if separator == WHITESPACE and len(regular) < max(3, 0.9 * len(rows)):
            continue
        if expected.is_header(regular[0]) and (separator != WHITESPACE or named is None):
            return False
        if named is None and _are_fields(regular, separator, lines, expected):
            return False
    return True


def _are_fields(rows: list[list[str]], mark: str, lines: list[str], expected: Expected) -> bool:
    """Tell whether a mark that splits most lines alike is a separator, and not punctuation."""
    is_many = len(rows) >= 3
    if mark != WHITESPACE and not set(rows[0]).isdisjoint(expected.file_columns):
        return True  # a header that lacks the model's column
    has_labels = any(set(column) <= set(expected.labels) for column in zip(*rows, strict=True))
    text = "".join(lines)
    if mark == WHITESPACE or (mark != "\t" and text.count(mark + " ") == text.count(mark)):
        return has_labels and is_many
    if mark == "," and all(_SPLIT_NUMBER.fullmatch(",".join(fields)) for fields in rows):
        return has_labels or len(expected.file_columns) != 2
    fits_training = len(rows[0]) == len(expected.file_columns) - 1
    is_regular = is_many and sum(mark + " " in line for line in lines) < len(rows)
    return has_labels or fits_training or is_regular or mark == "\t"


def _one_column(lines: list[str], quote: str, options: ReadOptions, expected: Expected) -> Layout:
    try:
        list(csv.reader(lines, delimiter=NO_SEPARATOR, quotechar=quote, strict=True))
    except csv.Error as error:  # Its quotes are the text's own, or else the head ends inside one.
        if "end of data" not in str(error) or len(lines) < HEAD_LINES:
            quote = NO_QUOTE
    rows = split(lines, NO_SEPARATOR, quote)
    if not rows:
        raise ValueError("it has no rows.")
    start = next((k for k, row in enumerate(rows) if expected.is_header(row.fields)), None)
    if (start is None or start > MAX_FULL_TITLES) and (options.header or options.header_rows):
        start = 0
    header = []
    if start is not None and start <= MAX_FULL_TITLES and options.header is not False:
        first, *below = rows[start:]
        n_lines = options.header_rows or 1 + count_subheaders(first.fields, below, expected)
        header = rows[start : start + n_lines]
    first_line = header[-1].end_line if header else 0
    body = [row.fields for row in rows if row.first_line >= first_line]
    headings = [row.fields for row in header]
    decimal, doubtful = _find_decimal(body, headings, 1, NO_SEPARATOR, options, expected)
    preamble = _preamble(lines[:first_line], header, NO_SEPARATOR)
    return Layout(NO_SEPARATOR, quote, decimal, headings, 1, 1, preamble, doubtful, body)


# The quote and the separator.


def split(lines: list[str], separator: str, quote: str) -> list[Row]:
    """Give the records, even those of empty fields, but not the blank lines."""
    if separator == WHITESPACE:
        lines = [line.replace("\t", " ").strip() + "\n" for line in lines]
    reader = csv.reader(lines, delimiter=separator, quotechar=quote, skipinitialspace=True)
    rows = []
    start = 0
    try:
        for record in reader:
            fields = [field.strip() for field in record]
            is_excel_hint = start == 0 and re.fullmatch(r'"?sep=.?"?\s*', lines[0])
            if (any(fields) or len(fields) > 1) and not is_excel_hint:
                rows.append(Row(fields, start, reader.line_num))
            start = reader.line_num
    except csv.Error:  # a field of absurd length: this is not the separator
        return []
    return rows


def _regular_rows(rows: list[Row]) -> list[list[str]]:
    """Give the fields of the filled rows that have the usual number of them."""
    filled = [row.fields for row in rows if any(row.fields)]
    # Counted from the end, so that data wins a tie with titles.
    widths = Counter(map(len, reversed(filled)))
    usual = max(widths, key=widths.__getitem__, default=0)
    return [fields for fields in filled if len(fields) == usual]


def _find_quote(lines: list[str]) -> str:
    """Give the single quote if every text field of the data is inside a pair of them."""
    outside, n_quoted = _IN_SINGLE_QUOTES.subn("", "".join(lines[len(lines) // 2 :]))
    if not n_quoted:
        return '"'
    has_bare_text = any(
        re.search(r"[^\W\d]|['\"]", word) and value_of(word) is None and not looks_like_date(word)
        for word in set(re.split(r"[\s,;|]+", outside.lower())) - {"true", "false"}
    )
    # An apostrophe inside quotes would end them early.
    has_stray = re.search(r"(?m)(^|[,;|\t]) *'", _IN_SINGLE_QUOTES.sub("", "".join(lines)))
    return '"' if has_bare_text or has_stray else "'"


class _Candidate:
    """What one separator makes of the lines."""

    def __init__(self, lines: list[str], separator: str, quote: str) -> None:
        rows = [row for row in split(lines, separator, quote) if any(row.fields)]
        regular = [fields for fields in _regular_rows(rows) if len(fields) > 1]
        self.separator = separator
        self.n_regular = len(regular)
        self.regularity = len(regular) / max(1, len(rows))
        self.fields = [it for row in regular[-ROWS_EXAMINED:] for it in examined(row) if it]

    def merit(self) -> float:
        """Rate it: a separator should give rows of one width, and fields that are numbers."""
        numbers = sum(map(is_number, self.fields)) / max(1, len(self.fields))
        return round(self.regularity * (0.5 + numbers), 6)

    def purity(self, rivals: list["_Candidate"]) -> float:
        """Give the share of fields that hold no rival's separator, except as part of a number."""
        marks = {rival.separator for rival in rivals} - {self.separator}
        return fmean(marks.isdisjoint(field) or is_number(field) for field in self.fields)


def _find_separator(lines: list[str], quote: str) -> str:
    """Give the separator of most merit, unless others give rows that are about as regular."""
    excel_hint = re.fullmatch(r'"?sep=([\t,;|])"?\s*', "".join(lines[:1]))
    if excel_hint:
        return excel_hint[1]
    candidates = [_Candidate(lines, separator, quote) for separator in SEPARATORS]
    best = max(candidates, key=_Candidate.merit)
    if not best.fields:
        return best.separator

    # Inside quotes, no mark separates.
    bare = re.sub(f"{quote}[^{quote}]*{quote}", "text", "".join(lines)).split("\n")
    again = [_Candidate(bare, it.separator, quote) for it in candidates if it.fields]
    rivals = {it.separator: it for it in again if it.regularity >= 0.9 * best.regularity}
    if "\t" in rivals:  # Whitespace takes in tabs, so merit must choose between those two.
        rivals.pop("\t" if best.separator == WHITESPACE else WHITESPACE, None)
    if len(rivals) > 1 and best.separator in rivals:
        return _break_tie(list(rivals.values()))
    return best.separator


def _break_tie(rivals: list[_Candidate]) -> str:
    """Choose among separators that each give regular rows, or ask."""
    purity = {it.separator: it.purity(rivals) for it in rivals}
    # Spaces are at home in text, so they separate only where that explains every other mark.
    rivals = [it for it in rivals if it.separator != WHITESPACE or purity[WHITESPACE] == 1]
    purest, *others = sorted((it.separator for it in rivals), key=lambda mark: -purity[mark])
    # A header fits only the true separator, but a title may fit another by chance.
    most_rows = max(it.n_regular for it in rivals)
    fit_most = [it.separator for it in rivals if it.n_regular == most_rows]

    is_pure = purity[purest] == 1
    if not others or (is_pure and purest in (*fit_most, "\t")):
        return purest
    if not is_pure or purest == WHITESPACE:
        if len(fit_most) == 1:
            return fit_most[0]
        if "\t" in purity:
            return "\t"
        if purity[purest] - purity[others[0]] >= 0.5:
            return purest
    names = [_SEPARATOR_NAMES.get(it.separator, it.separator) for it in rivals]
    choices = " or ".join(f"`separator={name!r}`" for name in names)
    raise ValueError(f"its lines can be split into fields in more than one way. Pass {choices}.")


# The lines above the data.


def _n_used(fields: list[str]) -> int:
    """Count the fields up to the last that is filled."""
    return max(k for k, field in enumerate(fields, 1) if field)


def _check_not_orange(lines: list[str], separator: str) -> None:
    """Refuse a table whose second and third lines give its columns' types and roles."""
    if len(lines) < 3:
        return
    types, roles = ([field.strip() for field in line.split(separator)] for line in lines[1:3])
    if not any(types) or not all(map(_ORANGE_ROLE.fullmatch, roles)):
        return
    is_typed = all(map(_ORANGE_TYPE.fullmatch, types))
    # A type may also list a column's values. Single letters alone could be two rows of data.
    is_listed = all(" " in field or _ORANGE_TYPE.fullmatch(field) for field in types)
    is_marked = len(roles) < len(types) or any(len(field) != 1 for field in types + roles)
    if (is_typed and is_marked) or (is_listed and "class" in roles):
        raise ValueError(
            "it is in Orange's format, whose lines 2 and 3 give types and roles. "
            "Delete those two lines, and name the labels with `target`."
        )


def _header_rows(
    first: Row, records: list[Row], head: Head, n_lines: int | None, expected: Expected
) -> list[Row]:
    """Give all the rows of a header: as many as the user said, or as the model knows."""
    below = [row for row in records if row.first_line >= first.end_line]
    if n_lines:
        if n_lines - 1 > len(below):
            raise ValueError(f"`header_rows={n_lines}` is more lines than its header can have.")
        return [first, *below[: n_lines - 1]]
    header = [first, *below[: count_subheaders(first.fields, below, expected)]]
    head.check_data_follows(header)
    return header


def _check_commas(names: Row, body: list[list[str]], width: int, lines: list[str]) -> None:
    """Refuse rows that are longer than the names above them, as their values' own commas split."""
    n_extra = width - len(names.fields)
    rows = [fields for fields in body if len(fields) == width]
    if n_extra < 1 or len(names.fields) < 2 or not rows or not all(fields[-1] for fields in rows):
        return
    first_record = re.sub(r'"[^"]*"', "", lines[names.end_line])
    n_spaced = first_record.count(", ")
    is_header_spaced = ", " in lines[names.first_line]
    if not all(names.fields) or (is_header_spaced and not n_spaced and n_extra > 1):
        return  # a title
    # Row names, which also have no heading, count the rows. R writes them in quotes.
    firsts = [fields[0] for fields in rows]
    is_counted = any(firsts == [str(k + base) for k in range(len(rows))] for base in (0, 1))
    if lines[names.end_line].startswith(f'"{firsts[0]}"') and firsts[0].isdecimal():
        return

    def n_splits(fields: list[str]) -> int:
        pairs = pairwise(fields[is_counted:])
        return sum(bool(_SPLIT_NUMBER.fullmatch(f"{left},{right}")) for left, right in pairs)

    is_text_split = n_spaced == n_extra and not is_header_spaced  # as Doe, Jo is
    if is_text_split or all(n_splits(fields) >= n_extra for fields in rows):
        raise ValueError(
            f"line {names.first_line + 1} names {len(names.fields)} columns, but the rows have "
            f"{width} fields. If values have commas in them, put those in quotes, or separate the "
            "fields with semicolons. Otherwise add the missing name(s) to the header, or pass "
            "`header=False` if that line is a title."
        )


def _headings(header: list[Row], body: list[list[str]], width: int) -> list[list[str]]:
    """Give the header's lines a field for each column. A name alone makes a column too."""
    # R leaves its row names without a heading. Those are distinct, and are not measurements.
    if body and len(header[0].fields) == width - 1:
        names = [fields[0] for fields in body]
        is_measured = any(is_number(name) and not name.isdecimal() for name in names)
        if not all(names) or len(set(names)) < len(names) or is_measured:
            raise ValueError(
                f"line {header[0].first_line + 1} names {width - 1} columns, but the rows have "
                f"{width}, and their first fields cannot be row names. "
                "Add the missing name to the header."
            )
        header = [
            row._replace(fields=["", *row.fields]) if len(row.fields) < width else row
            for row in header
        ]
    width = max(width, _n_used(header[0].fields))
    return [row.padded(width) for row in header]


def _preamble(lines: list[str], header: list[Row], separator: str) -> list[str | None]:
    """Say why each line above the data is skipped."""
    reasons: list[str | None] = [
        "title line(s)" if line.replace(separator, "").strip('" \t\n') else BLANK for line in lines
    ]
    for place, row in enumerate(header):
        for line in range(row.first_line, row.end_line):
            reasons[line] = "more line(s) of the header" if place else None
    return reasons


# The decimal mark.


def ambiguous(field: str) -> ValueError:
    """Give the error for a number whose mark has two readings."""
    return ValueError(
        f"the {'comma' if ',' in field else 'point'} in {field!r} could mark decimals or "
        "thousands. Pass `decimal=','` or `decimal='.'`."
    )


def _find_decimal(
    body: list[list[str]],
    headings: list[list[str]],
    width: int,
    separator: str,
    options: ReadOptions,
    expected: Expected,
) -> tuple[str | None, dict[int, list[str]]]:
    """Give the table's decimal mark, or else None and the fields that it would decide."""
    if options.decimal:
        return options.decimal, {}
    columns = list(zip_longest(*(fields[:width] for fields in body), fillvalue=""))
    # What a model reads as it is written has its own mark, if any, and says nothing of the others'.
    text = set(map(name_key, expected.text))
    names = headings[0] if headings else list(expected.names) * (width == 1)
    is_text = {place for place, name in enumerate(names) if name_key(name) in text}
    plain = [() if place in is_text else column for place, column in enumerate(columns)]
    # The ends of a wide table nearly always show the decimal mark, and are quicker to read.
    decimal = _evident_decimal(chain(*examined(plain))) or _evident_decimal(chain(*plain))
    if decimal:
        return decimal, {}
    decimal = _evident_decimal(chain(*(columns[k] for k in is_text if k < len(columns))))
    # Between commas, a decimal comma needs quotes, and so is the exception.
    if decimal and separator != ",":
        return decimal, {}
    doubtful = _doubtful_points(plain, separator)
    return None if doubtful else decimal, doubtful


def _possible_decimals(field: str) -> str:
    """Give the decimal marks under which a field with a point or a comma is a number."""
    if field == "." or not ("," in field or "." in field):
        return ""
    return "".join(mark for mark in ".," if parse_number(field, mark) is not None)


def _evident_decimal(fields: Iterable[str]) -> str | None:
    """Give the mark that most fields with only one reading have, if there are any."""
    counts = Counter(map(_possible_decimals, fields))
    mark = max(".,", key=counts.__getitem__)
    return mark if counts[mark] else None


def _doubtful_points(columns: Iterable[Sequence[str]], separator: str) -> dict[int, list[str]]:
    """Give the fields such as 2.500, by column, of a table with no evident mark.

    They are read as decimals, unless something hints at thousands: semicolons, which go with
    decimal commas; or 2.500 beside 800, as what writes zeros after a point would write 800.000.
    """
    doubtful = {}
    for place, column in enumerate(columns):
        fields = [field for field in column if _possible_decimals(field) == ".,"]
        if fields:
            has_bare = any(re.fullmatch(r"-?\d{2,3}", field) for field in column)
            for field in fields:
                if "," in field or separator == ";" or (has_bare and field.endswith("0")):
                    raise ambiguous(field)
            doubtful[place] = fields
    return doubtful


def checking_points(blocks: Iterator[str]) -> Iterator[str]:
    """Pass on a table with semicolons, and refuse 2.500 until some field shows the decimal mark."""
    for block in blocks:
        fields = _FIELD_WITH_POINT.findall(block)
        if _evident_decimal(fields[:1000]) == ".":
            yield from chain([block], blocks)
            return
        _doubtful_points([fields], ";")
        yield block
