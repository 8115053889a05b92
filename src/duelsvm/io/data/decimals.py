"""Finding a table's decimal mark, and asking where a guess would be unsafe."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from duelsvm.columns.values import parse_number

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
