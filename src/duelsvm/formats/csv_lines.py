"""What must be seen in a table's lines before pandas parses them.

Footnotes and copies of the header would pass for records, and a code such as 01234 for a number.
"""

import re
from collections.abc import Callable
from itertools import zip_longest

import numpy as np

from duelsvm.formats.csv_header import WORDS_IN_A_NAME, column_kind, is_number, value_of
from duelsvm.formats.csv_layout import WHITESPACE, Layout, split
from duelsvm.table.values import name_key

CODE_LINES_EXAMINED = 100  # in each block

_NOTE_START = re.compile(r"[*†©]|# |(data )?(sources?|notes?|quelle|fuente|fonte) ?:", re.I)


def _fields(line: str, layout: Layout) -> list[str]:
    rows = split([line], layout.separator, layout.quote)
    return rows[0].fields if rows else [""]


def footnote_test(layout: Layout, is_live: bool) -> Callable[[str], bool]:
    """Give what tells whether a line, below the last record, is a note and not one more record."""
    firsts = [row[0] for row in layout.body if len(row) >= layout.width and any(row[1:])]
    holds_words = column_kind(firsts) == "word"
    most_words = max((len(field.split()) for field in firsts), default=0)

    def is_footnote(line: str) -> bool:
        if line.strip() == "```":  # the fence around a table that was copied from Markdown
            return True
        if not firsts or line.count(layout.quote) % 2:  # It may close a field of several lines.
            return False
        if not line.strip(layout.separator + " \n"):
            return (
                not is_live
            )  # Spreadsheets pad their ends so, but a pipe's writer may be waiting.
        first, *others = _fields(line, layout)
        if value_of(first) is not None or column_kind([first]) != "word":
            return False
        if name_key(first).rstrip(":") in ("total", "totals", "grand total"):
            has_only_sums = all(value_of(field) is not None for field in others)
            is_new = firsts.count(first) <= 1 < len(firsts) - firsts.count(first)
            return not holds_words or (has_only_sums and is_new)

        # A note fills only the first field, unless its own punctuation splits it.
        is_ragged = len(others) + 1 != layout.width
        is_punctuated = layout.separator == WHITESPACE or f"{layout.separator} " in line
        is_sentence = is_punctuated and 2 * sum(map(is_number, others)) <= len(others)
        is_marked = bool(_NOTE_START.match(line.lstrip(layout.quote + " ")))
        if any(others) and not (is_sentence and (is_ragged or (is_marked and not holds_words))):
            return False
        if not holds_words:
            return is_marked or len(" ".join([first, *others]).split()) > 1
        if most_words > WORDS_IN_A_NAME:  # Prose could hold any sentence.
            return is_marked and is_ragged
        return is_marked or len(first.split()) > most_words + 2

    return is_footnote


def header_replacer(layout: Layout) -> Callable[[str, str], tuple[str, int]]:
    """Give what replaces the copies of the header among some lines, and counts them."""

    def keys_of(fields: list[str]) -> list[str]:
        padded = (fields + [""] * layout.width)[: layout.width]
        return [name_key(field.lstrip("\ufeff").strip(layout.quote)) for field in padded]

    names = layout.headings[0] if layout.headings else []
    # Values may hold a short name, as "yes" does y, so the two longest are looked for.
    words = sorted((name for name in names if value_of(name) is None), key=len, reverse=True)[:2]
    # A row of ticks may equal the header too, but its columns hold no other words.
    others = [row for row in layout.body if row[: layout.width] != names]
    columns = zip(names, zip_longest(*others, fillvalue=""), strict=False)
    is_distinct = any(name and any(column) and name not in column for name, column in columns)
    if not words or sum(map(bool, names)) < 2 or (others and not is_distinct):
        return lambda lines, _: (lines, 0)

    def replace(lines: str, replacement: str) -> tuple[str, int]:
        parts = []
        done = 0
        found = lines.find(words[0])
        while found >= 0:
            start = lines.rfind("\n", 0, found) + 1
            end = lines.find("\n", found) % (len(lines) + 1)  # The last line may have no end.
            line = lines[start:end]
            if words[-1] in line and keys_of(_fields(line, layout)) == keys_of(names):
                parts += [lines[done:start], replacement]
                done = end
            found = lines.find(words[0], end)
        return "".join([*parts, lines[done:]]), len(parts) // 2

    return replace


def code_places(lines: str, layout: Layout) -> set[int]:
    """Give the places of the columns in which some of these lines have a field such as 01234."""
    text = f"\n{lines}\n".encode()
    letters = np.frombuffer(text, np.uint8)
    starts_field = letters[:-2] == ord("\n")
    for mark in {layout.separator, layout.quote, " ", "\t"}:
        starts_field |= letters[:-2] == mark.encode()[-1]
    is_padded = (letters[1:-1] == ord("0")) & (letters[2:] - np.uint8(ord("0")) < 10)
    found = np.flatnonzero(starts_field & is_padded) + 1

    places: set[int] = set()
    sample = found[:: 1 + len(found) // CODE_LINES_EXAMINED].tolist()
    for start in {text.rfind(b"\n", 0, at) + 1 for at in sample}:
        line = text[start : text.find(b"\n", start)].decode()
        fields = _fields(line, layout)[: layout.width]
        places.update(k for k, it in enumerate(fields) if it[1:] and it[0] == "0" and it.isdigit())
    return places
