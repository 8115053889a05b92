"""What the reader of every format gives: a `Table`, whose rows come in chunks or all at once."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from types import ModuleType

import pandas as pd

from duelsvm.table.values import distinct, name_key

CHUNK_FIELDS = 2**21
LINES_SHOWN = 5

# Why a line gave no row.
TITLE = "title line(s)"
HEADER = "more line(s) of the header"
BLANK = "blank line(s)"
RULE = "line(s) of dashes"
EMPTY = "row(s) of empty fields"

Progress = Callable[[int], None]
"""Takes the number of rows read so far."""


@dataclass(frozen=True)
class Expected:
    """What a model knows of the file that it was trained on, and so expects of the next."""

    names: Collection[str] = ()
    target: str | None = None
    subheaders: Sequence[Mapping[str, str]] = ()
    """Each of the header's later lines, as a field for each column's name."""
    has_quotes: bool = False
    """Whether single quotes were kept as part of its text."""
    is_answered: bool = False
    """Whether the writer of a pipe may wait for each record's answer."""

    def is_header(self, fields: list[str]) -> bool:
        """Tell whether some fields hold most of the names."""
        keys = set(map(name_key, self.names))
        return 2 * len(keys.intersection(map(name_key, fields))) > len(keys)


class Skipped:
    """The lines that gave no row, by their reason, so that the user can account for every one."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._first_lines: dict[str, list[int]] = {}

    def clear(self) -> None:
        """Forget them, before the file is read again."""
        self._counts.clear()
        self._first_lines.clear()

    def add(self, reason: str, lines: Sequence[int]) -> None:
        """Note some lines, counted from 1."""
        self._counts[reason] += len(lines)
        first_lines = self._first_lines.setdefault(reason, [])
        first_lines.extend(lines[: LINES_SHOWN - len(first_lines)])

    def notices(self) -> Iterator[str]:
        """Give a sentence for each reason."""
        for reason, count in self._counts.items():
            numbers = ", ".join(map(str, self._first_lines[reason]))
            if count > LINES_SHOWN:
                numbers += " and more"
            if count:
                yield f"Skipped {count:,} {reason}: {'line' if count == 1 else 'lines'} {numbers}."


@dataclass(frozen=True)
class Table:
    """An open table. Its frames are indexed by the line or row where the user will find each."""

    columns: list[str]
    has_header: bool
    chunks: Callable[[Collection[str], int], Iterator[pd.DataFrame]]
    """Reads it in parts. Takes the columns to leave as text, and the rows in a chunk."""
    whole: Callable[[Collection[str], Progress], pd.DataFrame]
    """Reads all of it. Takes the columns to leave as text, and what to tell of its progress."""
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
        frame = frame.copy(deep=False)
        for name, read_dates in self.dates.items():
            if name in frame and name not in text:
                frame[name] = read_dates(frame[name])
        return frame


def rows_in_chunk(width: int) -> int:
    """Give the number of rows of some width to hold at once."""
    return max(16, min(65_536, CHUNK_FIELDS // max(1, width)))


def extra(module: str, name: str) -> ModuleType:
    """Import a module that only the extra of this name installs."""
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
    return Table(columns, has_header=True, chunks=lambda *_: iter([frame]), whole=lambda *_: frame)
