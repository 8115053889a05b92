"""Names as people retype them, and as messages list them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from typing import Any


def composed(text: str) -> str:
    """Spell each accented letter in one way. macOS writes them as two characters."""
    return unicodedata.normalize("NFC", text)


def name_key(name: Any) -> str:
    """Reduce a name to what stays the same when people retype it."""
    return re.sub(r"[\s_]+", " ", unicodedata.normalize("NFKC", str(name))).strip().casefold()


def is_quoted(text: str) -> bool:
    """Tell whether text has kept a pair of single quotes around it."""
    return len(text) > 1 and text[0] == text[-1] == "'"


def match_names(wanted: Collection[str], present: Collection[Any]) -> dict[str, Any]:
    """Find names among others: exactly or else, where that is unambiguous, in another case."""
    exact, by_key = {str(name): name for name in present}, dict[str, list[Any]]()
    for spelling in exact.keys() - set(wanted):
        by_key.setdefault(name_key(spelling), []).append(exact[spelling])
    found = {}
    for name in wanted:
        if name in exact:
            found[name] = exact[name]
        elif len(similar := by_key.get(name_key(name), [])) == 1:
            found[name] = similar[0]
    return found


def listed(names: Collection[Any], most: int = 6) -> str:
    """Quote the first few of some names."""
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(repr(str(name)) for name in list(names)[:most]) + more


def distinct(names: list[str]) -> list[str]:
    """Refuse column names that repeat."""
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"more than one column is named {listed(repeated)}.")
    return names
