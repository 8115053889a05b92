"""CSV and its kin, and worksheets, which have the same titles and gaps.

`csv_layout` works out how the table is written, and pandas parses the lines below its header. The
frames are indexed by line, so that an error can say where it is, and every line that gives no row
is accounted for. A frame's columns are numbered until `_chunks` names them.
"""

import io
import logging
import re
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from tempfile import SpooledTemporaryFile
from typing import IO

import numpy as np
import pandas as pd

from duelsvm.core.arrays import Array
from duelsvm.formats import csv_layout, csv_lines
from duelsvm.formats.csv_layout import BLANK, WHITESPACE, Layout, ReadOptions
from duelsvm.formats.tables import (
    HEAD_LINES,
    Expected,
    Skipped,
    Table,
    extra,
    reading_progress,
    rows_in_chunk,
)
from duelsvm.table.values import as_text, is_numeric, listed, name_key

logger = logging.getLogger(__name__)

BLOCK_CHARACTERS = 2**18
SPOOL_BYTES = 2**24
CHUNKS_JOINED = 5  # past 32 MiB: the C library keeps smaller blocks after they are freed
_BLANK_MARK = "\x1e"
_HEADER_MARK = 2 * _BLANK_MARK
_OPEN_QUOTE = re.compile(r"inside string starting at row (\d+)")


def blocks_of(file: IO[str]) -> Iterator[str]:
    """Read the rest of a file in blocks of whole lines."""
    return iter(lambda: file.read(BLOCK_CHARACTERS) + file.readline(), "")


def delimited_table(
    head: list[str], later: Iterator[str], options: ReadOptions, expected: Expected, is_live: bool
) -> Table:
    """Open a table, from its first lines and the blocks of lines that follow them.

    A live table is a pipe whose writer may be waiting, so it gives each block's rows at once.
    """
    layout = csv_layout.find_layout(head, options, expected)
    names, *subheaders = layout.headings or [[""] * layout.width]
    # pandas writes "Unnamed: 0" for a column that it read without a name.
    names = ["" if re.fullmatch(r"Unnamed: \d+", name) else name for name in names]
    columns = _numbered([name or f"column {k}" for k, name in enumerate(names, 1)], expected)
    if layout.separator == ";" and layout.decimal is None:
        later = csv_layout.checking_points(later)
    blocks = chain(["".join(head[len(layout.preamble) :])], later)
    skipped = Skipped()
    read = partial(_chunks, layout, columns, skipped)
    return Table(
        columns,
        chunks=partial(read, blocks, is_live=is_live),
        whole=partial(_whole, read, blocks, layout, columns),
        has_header=bool(layout.headings),
        subheaders=tuple(map(tuple, subheaders)),
        skipped=skipped,
        decimal=layout.decimal or ".",
        doubtful={columns[place]: fields for place, fields in layout.doubtful.items()},
        row_names=columns[0] if layout.headings and not names[0] else None,
    )


def _numbered(names: list[str], expected: Expected) -> list[str]:
    """Give the copies of a name numbers, as pandas does: size, size.1, size.2."""
    taken = set(names)
    needed = set(map(name_key, expected.names))
    known = set(map(name_key, [*expected.names, *expected.file_columns]))
    n_copies: Counter[str] = Counter()
    columns = []
    for name in names:
        column = name
        while n_copies[name] and column in taken:
            column = f"{name}.{n_copies[name]}"
            n_copies[name] += column in taken
        if column != name:
            if name_key(name) in needed and name_key(column) not in known:
                raise ValueError(
                    f"more than one column is named {name!r}, and the model takes one."
                )
            logger.info(f"Another column is named {name!r} too, so it is called {column!r}.")
        n_copies[name] += 1
        taken.add(column)
        columns.append(column)
    return columns


def xlsx_table(file: IO[bytes], options: ReadOptions, expected: Expected) -> Table:
    """Open a worksheet, by way of CSV."""
    extra("openpyxl", "xlsx")
    try:
        with warnings.catch_warnings(action="ignore"), pd.ExcelFile(file, "openpyxl") as book:
            wanted = book.sheet_names if options.sheet is None else [options.sheet]
            sheets = book.parse(wanted, header=None, dtype=object, na_filter=False)
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise ValueError(f"it cannot be read as an xlsx workbook: {error}") from error
    # A sheet of one row or one column is a note, unless there is no other.
    tables = {name: sheet for name, sheet in sheets.items() if min(sheet.shape) > 1} or sheets
    if len(tables) > 1:
        raise ValueError(f"it has several sheets, {listed(tables)}. Choose one with `sheet`.")
    sheet = next(iter(tables.values()))
    sheet = sheet.loc[:, (sheet != "").any()]

    text = io.StringIO(sheet.to_csv(header=False, index=False, lineterminator="\n"))
    head = list(islice(text, HEAD_LINES))
    as_csv = ReadOptions(separator=",", header=options.header, header_rows=options.header_rows)
    table = delimited_table(head, blocks_of(text), as_csv, expected, is_live=False)
    return replace(table, doubtful={})  # A workbook's numbers have no two readings.


def _end_of_records(block: str, is_footnote: Callable[[str], bool]) -> int:
    """Give the length of a block without the blank lines and the notes at its end."""
    end = len(block)
    while end:
        start = block.rfind("\n", 0, end - 1) + 1
        line = block[start:end]
        if line.strip(" \n") and not is_footnote(line):
            break
        end = start
    return end


class _Stream(io.TextIOBase):
    """Blocks of whole lines, as a file for pandas.

    pandas reads a blank line just as it does a record of empty fields. So a blank line is given a
    mark in a spare field, past all the others, and so is a copy of the header. The stream starts
    with such a line of its own, because pandas wants its first line to have every field.
    """

    def __init__(self, blocks: Iterable[str], layout: Layout, is_live: bool) -> None:
        empty_field = 2 * layout.quote + " " if layout.separator == WHITESPACE else layout.separator
        self.marked_line = empty_field * layout.n_fields + _BLANK_MARK
        self.layout = layout
        self._is_live = is_live
        self.has_marks = False
        self.last_lines: list[str] = []  # the blank lines and footnotes below the last record
        self.n_parsed_apart = 0  # lines in earlier blocks, which pandas's messages do not count
        self._blocks = chain([self.marked_line + "\n"], self._marked(blocks, layout))

    def read(self, size: int | None = -1, /) -> str:
        return next(self._blocks, "")

    def _marked(self, blocks: Iterable[str], layout: Layout) -> Iterator[str]:
        blank_line = re.compile(r"\n *(?=\n)" if layout.separator == "\t" else r"\n[ \t]*(?=\n)")
        is_footnote = csv_lines.footnote_test(layout, self._is_live)
        replace_headers = csv_lines.header_replacer(layout)
        held: list[str] = []  # Blank lines and notes wait for a record, as the last are never ones.
        for block in blocks:
            end = _end_of_records(block, is_footnote)
            if not end:
                held.append(block)
                continue
            lines = "".join([*held, block[:end]])
            held = [block[end:]]
            if layout.width > 1:  # In a single column, a blank line is an empty field.
                lines, n_marks = blank_line.subn(lambda _: "\n" + self.marked_line, "\n" + lines)
                lines, n_headers = replace_headers(lines[1:], self.marked_line + _BLANK_MARK)
                self.has_marks |= n_marks + n_headers > 0
            yield lines
        self.last_lines = list(io.StringIO("".join(held)))

    def parse_live(
        self, parse: Callable[[IO[str]], pd.DataFrame], n_rows: int
    ) -> Iterator[pd.DataFrame]:
        """Parse each block by itself, as pandas would wait for a full chunk."""
        own_line = self.read()
        pending = own_line
        first_row = 0  # Every block is parsed below the stream's own line, but one frame keeps it.
        for block in iter(self.read, ""):
            pending += block
            try:
                frame = parse(io.StringIO(pending))
            except pd.errors.ParserError as error:
                if _OPEN_QUOTE.search(str(error)):  # The next block may close it.
                    continue
                raise
            for start in range(first_row, len(frame), n_rows):
                yield frame.iloc[start : start + n_rows]
            self.n_parsed_apart += len(frame) - 1
            pending = own_line
            first_row = 1
        if pending != own_line:
            parse(io.StringIO(pending))  # to raise its error


def _chunks(
    layout: Layout,
    columns: list[str],
    skipped: Skipped,
    blocks: Iterable[str],
    text: Collection[str],
    n_rows: int,
    is_live: bool = False,
) -> Iterator[pd.DataFrame]:
    """Read up to so many rows at a time, leaving the columns in `text` as they are written."""
    skipped.clear()
    for line, reason in enumerate(layout.preamble, 1):
        if reason:
            skipped.add(reason, [line])

    as_written = [place for place, name in enumerate(columns) if name in text]
    parse = partial(
        pd.read_csv,
        sep=r"\s+" if layout.separator == WHITESPACE else layout.separator,
        quotechar=layout.quote,
        decimal=layout.decimal or ".",
        names=range(layout.n_fields + 1),  # one to spare, for a mark or a row that is too long
        index_col=False,
        dtype=dict.fromkeys([*as_written, layout.n_fields], object),
        keep_default_na=False,
        na_values=[""],
        skip_blank_lines=False,  # so that the index counts lines
        skipinitialspace=True,
        low_memory=False,
    )
    stream = _Stream(blocks, layout, is_live)
    line = len(layout.preamble)  # that of the stream's own first line
    try:
        frames = stream.parse_live(parse, n_rows) if is_live else parse(stream, chunksize=n_rows)
        for frame in frames:
            frame.index = pd.RangeIndex(line, line + len(frame), name="line")
            line += len(frame)
            yield _records(frame, stream, skipped).set_axis(columns, axis=1)
    except pd.errors.ParserError as error:
        offset = len(layout.preamble) + stream.n_parsed_apart
        if found := re.search(r"Expected \d+ fields in line (\d+)", str(error)):
            line = offset + int(found[1]) - 1
            raise ValueError(f"line {line} has more than {layout.width} fields.") from error
        if found := _OPEN_QUOTE.search(str(error)):
            line = offset + int(found[1])
            raise ValueError(f"line {line} opens a quote that is never closed.") from error
        raise
    for number, last in enumerate(stream.last_lines, line):
        skipped.add(
            "footnote line(s)" if last.strip(layout.separator + " \t\n") else BLANK, [number]
        )


def _records(frame: pd.DataFrame, stream: _Stream, skipped: Skipped) -> pd.DataFrame:
    """Drop the lines that are no records, and refuse those that are too long."""
    layout = stream.layout
    is_blank = frame[layout.n_fields] == _BLANK_MARK
    if is_blank.any():
        # The stream's own first line is not the file's.
        skipped.add(BLANK, frame.index[is_blank & (frame.index > len(layout.preamble))])
        frame = frame[~is_blank]
    is_header = frame[layout.n_fields] == _HEADER_MARK
    if is_header.any():
        if any(
            reason not in (None, BLANK) for reason in layout.preamble
        ):  # These would repeat too.
            line = frame.index[is_header][0]
            raise ValueError(f"line {line} repeats the header. Delete it, and any titles with it.")
        skipped.add("repeat(s) of the header", frame.index[is_header])
        frame = frame[~is_header]

    for place in range(layout.width, layout.n_fields + 1):
        for line, excess in frame[place].dropna().items():
            if str(excess).strip().strip("-"):
                raise ValueError(f"line {line} has more than {layout.width} fields.")
    frame = frame.iloc[:, : layout.width]

    if stream.has_marks:  # Restore the blank lines that were inside quotes.
        for place in np.flatnonzero(~is_numeric(frame)).tolist():
            marked = [text for text in frame[place].unique() if _BLANK_MARK in str(text)]
            if marked:
                mark = re.compile(re.escape(stream.marked_line) + "+")
                restored = {text: mark.sub("", text) for text in marked}
                frame = frame.replace({place: restored})
    is_rule = _is_rule(frame, layout)
    if is_rule.any():
        skipped.add("line(s) of dashes", frame.index[is_rule])
        frame = frame[~is_rule]
    return frame


def _is_rule(frame: pd.DataFrame, layout: Layout) -> Array:
    """Mark the rows that are only dashes."""
    # Single dashes are the gaps of a record, except just below the header.
    least_dashes = np.full(len(frame), 2)
    if layout.headings:
        least_dashes[frame.index == len(layout.preamble) + 1] = 1

    is_number = is_numeric(frame)
    is_rule = frame.loc[:, is_number].isna().to_numpy().all(axis=1)
    longest = np.zeros(len(frame), int)
    for place in np.flatnonzero(~is_number):
        if not is_rule.any():
            break
        texts = as_text(frame.iloc[is_rule, place])
        longest[is_rule] = np.maximum(longest[is_rule], list(map(len, texts)))
        is_rule[is_rule] = [not text.strip("-") for text in texts]
    return np.asarray(is_rule & (longest >= least_dashes))


def _packed(frame: pd.DataFrame) -> pd.DataFrame:
    """Hold a chunk's numbers in one block, of float32 where that loses nothing."""
    is_number = is_numeric(frame)
    values = frame.loc[:, is_number].to_numpy(np.float64)
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)
    if np.array_equal(narrow, values, equal_nan=True):
        values = narrow
    numbers = pd.DataFrame(values, frame.index, frame.columns[is_number], copy=False)
    return pd.concat([numbers, frame.loc[:, ~is_number]], axis=1)


def _joined(chunks: Iterator[pd.DataFrame]) -> tuple[pd.DataFrame, set[str]]:
    """Join chunks, and name the columns that were numbers in some of them but not in all."""
    progress = reading_progress()
    parts, recent = [], []
    kinds: set[tuple[str, str]] = set()
    for frame in map(_packed, chunks):
        kinds.update((name, dtype.kind) for name, dtype in frame.dtypes.items())
        recent.append(frame)
        if len(recent) == CHUNKS_JOINED:
            parts.append(pd.concat(recent))
            recent.clear()
        progress(sum(map(len, parts + recent)))
    n_kinds = Counter(name for name, _ in kinds)
    return pd.concat(parts + recent), {name for name, count in n_kinds.items() if count > 1}


def _whole(
    read: partial[Iterator[pd.DataFrame]],
    blocks: Iterable[str],
    layout: Layout,
    columns: list[str],
    text: Collection[str],
) -> pd.DataFrame:
    """Read every row. It goes by chunks, as pandas would take several times the file's size."""
    n_rows = max(1024, rows_in_chunk(len(columns)))
    text = set(text)
    # A pipe cannot be read twice, but its copy can.
    with SpooledTemporaryFile(SPOOL_BYTES, "w+", encoding="utf-8", newline="\n") as copy:
        for block in blocks:  # `writelines` would hold them all in memory before it spills.
            copy.write(block)
            text.update(columns[place] for place in csv_lines.code_places(block, layout))
        copy.seek(0)
        frame, mixed = _joined(read(blocks_of(copy), text, n_rows))
        if mixed:  # Words began late in these columns, so earlier fields became numbers: 7 for 007.
            del frame
            copy.seek(0)
            frame, _ = _joined(read(blocks_of(copy), {*text, *mixed}, n_rows))
    return frame
