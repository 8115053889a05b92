"""Finding a table's decimal mark, and asking where a guess would be unsafe."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

from duelsvm.io.data.cells import parse_number

_POINTED_CELL = re.compile(r'(?<![^;\n"]) *([-+]?[\d.]*\.\d+) *(?![^;\n"])')


def ambiguous(cell: str) -> ValueError:
    """Give the error for a number whose mark has two readings."""
    return ValueError(
        f"the {'comma' if ',' in cell else 'point'} in {cell!r} could mark decimals or thousands. "
        "Pass --decimal ',' or --decimal '.'."
    )


def _readings(cell: str) -> tuple[bool, bool]:
    """Tell whether a cell is a number with a decimal point, and with a decimal comma."""
    return parse_number(cell, ".") is not None, parse_number(cell, ",") is not None


def _is_marked(cell: str) -> bool:
    return ("," in cell or "." in cell) and cell != "."


def evident_decimal(cells: Iterable[str]) -> str | None:
    """Give the mark that the cells with only one reading have, if there are any."""
    counts = Counter(map(_readings, filter(_is_marked, cells)))
    only_point, only_comma = counts[True, False], counts[False, True]
    return "," if only_comma > only_point else "." if only_point else None


def doubtful_points(columns: Iterable[Iterable[str]], separator: str) -> dict[int, list[str]]:
    """Give the cells such as 2.500, by column, of a table with no evident mark.

    They are read as decimals, unless something hints at thousands: semicolons, which go with
    decimal commas; or 2.500 beside 800, as what writes zeros after a point would write 800.000.
    """
    doubtful = {}
    for place, column in enumerate(map(list, columns)):
        if cells := [cell for cell in column if _is_marked(cell) and all(_readings(cell))]:
            has_bare = any(re.fullmatch(r"-?\d{2,3}", cell) for cell in column)
            for cell in cells:
                if "," in cell or separator == ";" or (has_bare and cell.endswith("0")):
                    raise ambiguous(cell)
            doubtful[place] = cells
    return doubtful


def checking_points(blocks: Iterator[str]) -> Iterator[str]:
    """Pass on a table with semicolons, whose first lines had only whole numbers."""
    for block in blocks:
        cells = _POINTED_CELL.findall(block)
        if evident_decimal(cells[:1000]) == ".":
            yield block
            break
        doubtful_points([cells], ";")
        yield block
    yield from blocks
