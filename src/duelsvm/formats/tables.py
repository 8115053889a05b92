"""What the reader of every format gives: a `Table`, whose rows come in chunks or all at once."""

import logging
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from itertools import count
from types import ModuleType

import pandas as pd

from duelsvm.table.values import distinct, name_key

logger = logging.getLogger(__name__)

HEAD_LINES = 200  # These show a text file's format and layout.
CHUNK_FIELDS = 2**21
CHUNKS_A_NOTICE = 4  # about a second's reading
LINES_SHOWN = 5


@dataclass(frozen=True)
class Expected:
    """What is known of a file before it is read: from a model's training file, or from the user."""

    names: Collection[str] = ()
    target: str | None = None
    subheaders: Sequence[Mapping[str, str]] = ()  # the header's later lines, by column
    has_quotes: bool = False  # Single quotes were kept as part of its text.
    is_answered: bool = False  # The writer of a pipe may wait for each record's answer.
    named: Collection[str] = ()  # the columns that the user's options name, as they were typed
    text: Collection[str] = ()  # those of `names` that are read as they are written
    file_columns: Collection[str] = ()  # all the columns of the training file
    labels: Collection[str] = ()

    @property
    def is_one_text(self) -> bool:
        """Whether a record may be a bare line of text."""
        return self.is_answered and len(self.names) == len(self.text) == 1

    def is_header(self, fields: list[str]) -> bool:
        """Tell whether some fields hold most of the names."""
        keys = set(map(name_key, self.names))
        return 2 * len(keys.intersection(map(name_key, fields))) > len(keys)


class Skipped:
    """The lines that gave no row, by their reason, so that the user can account for every one."""

    def __init__(self) -> None:
        self._counts: Counter[str] = Counter()
        self._first_lines: dict[str, list[int]] = defaultdict(list)

    def add(self, reason: str, lines: Sequence[int]) -> None:
        """Note some lines, counted from 1."""
        self._counts[reason] += len(lines)
        self._first_lines[reason].extend(lines[: LINES_SHOWN - len(self._first_lines[reason])])

    def clear(self) -> None:
        """Forget them, before the file is read again."""
        self._counts.clear()
        self._first_lines.clear()

    def log(self) -> None:
        """Log a sentence for each reason."""
        for reason, n_lines in self._counts.items():
            numbers = ", ".join(map(str, self._first_lines[reason]))
            more = " and more" if n_lines > LINES_SHOWN else ""
            noun = "line" if n_lines == 1 else "lines"
            if n_lines:
                logger.info(f"Skipped {n_lines:,} {reason}: {noun} {numbers}{more}.")


@dataclass(frozen=True)
class Table:
    """An open table. Its frames are indexed by the line or row where the user will find each.

    `chunks` and `whole` take the columns to leave as text, and `chunks` also the rows in a chunk.
    """

    columns: list[str]
    chunks: Callable[[Collection[str], int], Iterator[pd.DataFrame]]
    whole: Callable[[Collection[str]], pd.DataFrame]
    has_header: bool = True
    subheaders: tuple[tuple[str, ...], ...] = ()  # the fields of the header's later lines
    skipped: Skipped = field(default_factory=Skipped)  # complete once the frames have been read
    is_typed: bool = False  # The fields were stored as values, and not as text.
    decimal: str = "."
    doubtful: dict[str, list[str]] = field(default_factory=dict)  # see `Layout.doubtful`
    row_names: str | None = None  # the first column, if it has no heading
    index_columns: list[str] = field(default_factory=list)  # in the frames, but never features
    weight: str | None = None  # the one of `index_columns` that holds the rows' weights
    dates: Mapping[str, Callable[[pd.Series], pd.Series]] = field(default_factory=dict)  # parsers

    @property
    def names(self) -> list[str]:
        """The columns that an option may name."""
        return self.columns + self.index_columns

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


def reading_progress() -> Callable[[int], None]:
    """Give a function to call after each chunk, with the number of rows read so far."""
    chunks = count(1)

    def tell(n_rows: int) -> None:
        if next(chunks) % CHUNKS_A_NOTICE == 0:
            logger.info(f"Read {n_rows:,} rows so far...")

    return tell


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
    return Table(columns, chunks=lambda *_: iter([frame]), whole=lambda _: frame)
