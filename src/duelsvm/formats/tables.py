"""What every kind of table offers: frames, a chunk at a time or all at once."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import Any

import pandas as pd

from duelsvm.table.values import distinct

# The lines of a file that gave no row, so that the user can account for every one.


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


CHUNK_FIELDS = 2**21
Progress = Callable[[int], None]
"""Takes the number of rows read so far."""


@dataclass(frozen=True)
class Table:
    """An open table. Its frames are indexed by where the user will find each row."""

    columns: list[str]
    has_header: bool
    chunks: Callable[[Collection[str], int], Iterator[pd.DataFrame]]
    """Takes the columns to leave as text, and the rows in a chunk."""
    whole: Callable[[Collection[str], Progress], pd.DataFrame]
    decimal: str = "."
    row_names: str | None = None
    """The first column, if it has no heading."""
    index_columns: list[str] = field(default_factory=list)
    """A stored index. It is in the frames, but is used only where it is asked for by name."""
    is_typed: bool = False
    """Whether the fields were stored as values, and not as text."""
    doubtful: dict[str, list[str]] = field(default_factory=dict)
    """Fields such as 2.500, by column, if nothing else shows that the point marks decimals."""
    subheaders: tuple[tuple[str, ...], ...] = ()
    """The fields of the header's later lines."""
    skipped: Skipped = field(default_factory=Skipped)
    """The lines that gave no row. It is complete once the frames have been read."""
    weight: str | None = None
    """The one of `index_columns` that holds the rows' weights, if the format has them."""
    dates: Mapping[str, Callable[[pd.Series], pd.Series]] = field(default_factory=dict)
    """What reads each column of dates whose pattern the file declares. The frames hold its text."""

    def with_dates(self, frame: pd.DataFrame, text: Collection[str]) -> pd.DataFrame:
        """Read the declared dates among a frame's columns, except in those to leave as text."""
        names = [name for name in self.dates if name in frame and name not in text]
        frame = frame.copy(deep=False)
        for name in names:
            frame[name] = self.dates[name](frame[name])
        return frame

    @property
    def chunk_rows(self) -> int:
        """Give the number of rows to hold at once when streaming."""
        return rows_in_chunk(len(self.columns))


def rows_in_chunk(width: int) -> int:
    """Give the number of rows of some width to hold at once."""
    return max(16, min(65_536, CHUNK_FIELDS // max(1, width)))


def extra(module: str, name: str) -> Any:
    """Import a module that only an extra installs."""
    try:
        return import_module(module)
    except ImportError as error:
        raise ValueError(f"reading it needs the extra: pip install '.[{name}]'.") from error


def numbered(frame: pd.DataFrame, columns: list[str], first_row: int) -> pd.DataFrame:
    """Give a frame its columns' names and its rows' numbers."""
    rows = pd.RangeIndex(first_row, first_row + len(frame), name="row")
    return frame.set_axis(columns, axis=1).set_axis(rows, axis=0)


def frame_table(frame: pd.DataFrame) -> Table:
    """Wrap a frame that is already in memory."""
    columns = distinct([str(name) for name in frame.columns])
    frame = numbered(frame, columns, 1)
    return Table(columns, True, lambda *_: iter([frame]), lambda *_: frame)
