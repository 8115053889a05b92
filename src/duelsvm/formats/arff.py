"""Weka's ARFF format.

A line is a list of tokens: words, text in either kind of quotes, and braces. Spaces and commas
separate them, and % starts a comment. No pattern here backtracks, so reading takes linear time.

    @relation NAME
    @attribute NAME numeric | real | integer | string | date [PATTERN] | { VALUE ... }
    @data
    VALUE ... [{ WEIGHT }]
    { INDEX VALUE ... } [{ WEIGHT }]
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd

from duelsvm.formats.tables import HEAD_LINES, Expected, Table, frame_table
from duelsvm.table.dates import as_moments, parse_dates, seconds_of
from duelsvm.table.values import as_text, distinct, place_of

Parsed = TypeVar("Parsed")
Value = float | str | None
WEIGHT_COLUMN = "row weight"

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_CLOSED = re.compile(_QUOTED)
# Only ASCII's spaces and control characters separate. A no-break space is part of its word.
_TOKEN = re.compile(rf"""{_QUOTED}|['"%].*|[{{}},]|[^\0- {{}},%]+""")
_TOKEN_WITH_PERCENT = re.compile(rf"""{_QUOTED}|['"%].*|[{{}},]|[^\0- {{}},]+""")
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|[0-3]?[0-7]{1,2}|.)")
_CONTROLS = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))


class _Attribute(NamedTuple):
    """A column, as the header declares it."""

    written_name: str
    is_number: bool = False
    levels: dict[str, None] | None = None  # a nominal attribute's values, as an ordered set
    date_pattern: str | None = None

    def value(self, token: str) -> Value:
        if token == "?":
            return None
        text = _text(token)
        if self.levels is not None and text not in self.levels:
            raise ValueError(f"{text[:40]!r} is not among the values of {self.written_name}")
        try:
            return float(text) if self.is_number else text
        except ValueError:
            raise ValueError(f"{text[:40]!r} is not a number") from None


def looks_like_arff(lines: list[str]) -> bool:
    """Tell whether the first line that is no comment names a relation."""
    filled = [line.strip().lower() for line in lines if line.strip()]
    first = next((line for line in filled if not line.startswith("%")), None)
    if first is None:  # Comments may go on for pages, but a few such lines are records.
        return bool(filled) and len(lines) >= HEAD_LINES
    return bool(re.match(r"@relation\b", first))


def _unescaped(escape: re.Match[str]) -> str:
    code = escape[1]
    if code[0] in "01234567":
        return chr(int(code, 8))
    return chr(int(code[1:], 16)) if len(code) > 1 else _CONTROLS.get(code, code)


def _text(token: str) -> str:
    """Give a token without its quotes and escapes."""
    if token[0] not in "'\"":
        return token
    if not _CLOSED.fullmatch(token):
        raise ValueError("a quote is never closed")
    return _ESCAPE.sub(_unescaped, token[1:-1])


def _tokens(line: str, pattern: re.Pattern[str]) -> list[str]:
    """Split a line, and drop the comment at its end."""
    tokens = pattern.findall(line.rstrip("\r\n"))
    return tokens[:-1] if tokens and tokens[-1].startswith("%") else tokens


def _parsed(parse: Callable[[list[str]], Parsed], number: int, line: str) -> Parsed:
    """Parse a line as Weka does or, failing that, with the unquoted 5% that other writers allow."""
    try:
        try:
            return parse(_tokens(line, _TOKEN))
        except ValueError:
            return parse(_tokens(line, _TOKEN_WITH_PERCENT))
    except ValueError as error:
        raise ValueError(f"line {number} is not valid ARFF: {error}.") from error


def _attribute(tokens: list[str]) -> _Attribute:
    words = [token for token in tokens if token != ","]
    if len(words) < 3 or words[0].lower() != "@attribute":
        raise ValueError("it should be @attribute with a name and a type, or @data")
    _, name, kind, *rest = words
    if kind == "{":
        if "}" not in rest:
            raise ValueError("a brace is never closed")
        return _Attribute(name, levels=dict.fromkeys(map(_text, rest[: rest.index("}")])))
    kind = kind.lower().partition("[")[0]  # A range, as in real [0, 9], says nothing to Weka.
    if kind == "date":
        pattern = rest[: rest.index("{")] if "{" in rest else rest
        return _Attribute(name, date_pattern=" ".join(map(_text, pattern)) or None)
    if kind not in ("numeric", "real", "integer", "string"):
        raise ValueError(f"attributes of the type {kind[:40]!r} are not read")
    return _Attribute(name, is_number=kind != "string")


def _row(attributes: list[_Attribute], zeros: list[float | str], tokens: list[str]) -> list[Value]:
    """Give a row's values, and then its weight or None. `zeros` fill a sparse row's gaps."""
    words = [token for token in tokens if token != ","]
    weight = None
    if len(words) > 3 and words[-3] == "{" and words[-1] == "}":
        weight = _Attribute(WEIGHT_COLUMN, is_number=True).value(words[-2])
        words = words[:-3]
    if words[:1] == ["{"]:
        if words[-1] != "}" or len(words) % 2:
            raise ValueError("a sparse row needs pairs of an index and a value, in braces")
        values = [*zeros, weight]
        for index, token in zip(words[1:-1:2], words[2:-1:2], strict=True):
            if not index.isdecimal() or int(index) >= len(zeros):
                raise ValueError(f"{index[:40]!r} is not the index of an attribute")
            values[int(index)] = attributes[int(index)].value(token)
        return values
    if len(words) < len(attributes) and weight is None:  # Some writers leave a gap empty.
        words = []
        for before, token in pairwise([",", *tokens, ","]):
            if token != ",":
                words.append(token)
            elif before == ",":
                words.append("?")
    if len(words) != len(attributes) or "{" in words or "}" in words:
        raise ValueError(f"it should have {len(attributes)} values")
    return [*map(_Attribute.value, attributes, words), weight]


def _name(attribute: _Attribute, expected: Expected) -> str:
    """Give Weka's name for it, unless a model of version 0.2 knows it with its backslashes."""
    written = attribute.written_name
    if "\\" in written:
        former = written[1:-1]
        if written[0] == "'":
            former = re.sub(r"'\s*", "' ", former, count=1)
        if former in expected.names or former == expected.target:
            return former
    return _text(written)


def arff_table(lines: Iterable[str], expected: Expected) -> Table:
    """Read a dense or a sparse file. A nominal attribute is text, even if it lists numbers."""
    numbered = enumerate(lines, 1)
    statements = ((number, line) for number, line in numbered if line.strip()[:1] not in ("", "%"))
    next(statements, None)  # the relation's name
    attributes = []
    for number, line in statements:
        if line.lstrip().lower().startswith("@data"):
            break
        attributes.append(_parsed(_attribute, number, line))
    else:
        raise ValueError("it is not valid ARFF: it has no @data line.")
    names = distinct([_name(attribute, expected) for attribute in attributes])

    zeros = [0.0 if it.is_number else next(iter(it.levels or ["0"])) for it in attributes]
    parse = partial(_row, attributes, zeros)
    rows = [_parsed(parse, number, line) for number, line in statements]
    frame = pd.DataFrame(rows, columns=range(len(names) + 1))
    weights = frame.pop(len(names)).astype(np.float64)
    kinds = {}
    dates = {}  # These stay text for now, since the user may want them as categories.
    for name, attribute in zip(names, attributes, strict=True):
        if attribute.is_number or attribute.levels is not None:
            kinds[name] = "float64" if attribute.is_number else "category"
        elif attribute.date_pattern:
            dates[name] = partial(_declared_dates, pattern=attribute.date_pattern)
    frame = frame.set_axis(names, axis=1).astype(kinds)
    if weights.isna().all():
        return replace(frame_table(frame), dates=dates)
    table = frame_table(pd.concat([frame, weights.fillna(1).rename(WEIGHT_COLUMN)], axis=1))
    return replace(
        table, columns=names, index_columns=[WEIGHT_COLUMN], weight=WEIGHT_COLUMN, dates=dates
    )


# Dates in the patterns that an ARFF file declares, which are those of Java's SimpleDateFormat.

_PARTS = re.compile(r"'((?:[^']|'')*+)'|(([A-Za-z])\3*+)|(.)", re.DOTALL)
# A run of letters has the code of the longest key that it starts with.
_CODES = {
    "y": "%Y", "yy": "%y", "yyy": "%Y", "Y": "%Y", "YY": "%y", "YYY": "%Y",
    "M": "%m", "MMM": "%b", "MMMM": "%B", "d": "%d", "D": "%j", "E": "%a", "EEEE": "%A",
    "H": "%H", "h": "%I", "a": "%p", "m": "%M", "s": "%S", "S": "%f",
    "z": "%Z", "Z": "%z", "X": "%z",
}  # fmt: skip


def _as_format(pattern: str) -> str:
    """Translate a pattern into the codes of `strptime`."""
    codes = []
    for quoted, letters, _, other in _PARTS.findall(pattern):
        if letters:
            keys = [key for key in _CODES if letters.startswith(key)]
            if not keys:
                raise ValueError(f"the letter {letters[0]!r} is not read")
            codes.append(_CODES[keys[-1]])
        else:
            literal = other or quoted.replace("''", "'") or "'"
            codes.append(literal.replace("%", "%%"))
    return "".join(codes)


def _in_javas_century(moments: pd.DatetimeIndex) -> pd.DatetimeIndex:
    """Put two-digit years within 80 years before today and 20 after. Python has 1969 to 2068."""
    century = pd.DateOffset(years=100)
    end = pd.Timestamp.now("UTC") + pd.DateOffset(years=20)
    moments = moments.where(moments < end, moments - century)
    return moments.where(moments >= end - century, moments + century)


def _declared_dates(column: pd.Series, pattern: str) -> pd.Series:
    fields = as_text(column)
    remedy = "Correct it, or train with `text` or `drop` for this column."
    try:
        date_format = _as_format(pattern)
        with_year = fields
        if not re.search("%[Yy]", date_format):  # Java starts from 1970, and Python from 1900.
            date_format = "%Y " + date_format
            with_year = "1970 " + fields
        moments = pd.to_datetime(with_year, format=date_format, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise ValueError(
            f"column {column.name!r} has the date pattern {pattern!r}: {error}. {remedy}"
        ) from error
    seconds = seconds_of(_in_javas_century(moments) if "%y" in date_format else moments)
    if date_format.startswith("%Y-%m-%d"):  # In this order, a date has no other reading.
        seconds[np.isnan(seconds)] = parse_dates(fields[np.isnan(seconds)], None)
    is_bad = np.isnan(seconds) & (fields != "")
    if is_bad.any():
        row = int(is_bad.argmax())
        fault = f"{fields[row][:40]!r} is not a date written as {pattern!r}"
        raise ValueError(f"{place_of(column, row)}: {fault}. {remedy}")
    return as_moments(seconds, column.index)
