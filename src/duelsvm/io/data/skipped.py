"""The lines of a file that gave no row, so that the user can account for every one."""

from collections import Counter
from collections.abc import Sequence

TITLE = "title line(s)"
HEADER = "more line(s) of the header"
BLANK = "blank line(s)"
RULE = "line(s) of dashes"
EMPTY = "row(s) of empty fields"
LINES_SHOWN = 5


class Skipped:
    """Counts lines by why they were skipped, and keeps the first few numbers of each kind."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._first: dict[str, list[int]] = {}

    def clear(self) -> None:
        """Forget them, before the file is read again."""
        self._counts.clear()
        self._first.clear()

    def add(self, reason: str, lines: Sequence[int]) -> None:
        """Note some lines, counted from 1."""
        self._counts[reason] += len(lines)
        self._first[reason] = [*self._first.get(reason, []), *lines[:LINES_SHOWN]][:LINES_SHOWN]

    def notices(self) -> list[str]:
        """Give a sentence for each kind."""
        return [
            f"Skipped {count:,} {reason}: {'line' if count == 1 else 'lines'} "
            f"{', '.join(map(str, self._first[reason]))}{' and more' * (count > LINES_SHOWN)}."
            for reason, count in (+self._counts).items()
        ]
