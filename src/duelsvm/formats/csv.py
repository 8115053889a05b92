"""CSV and its kin, and worksheets, which have the same titles and gaps."""

import io
import re
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from tempfile import SpooledTemporaryFile
from typing import IO, Any

import numpy as np
import pandas as pd

from duelsvm.core.arrays import Array
from duelsvm.formats.csv_header import WHITESPACE, Expected
from duelsvm.formats.csv_layout import Layout, ReadOptions, checking_points, find_layout
from duelsvm.formats.tables import BLANK, RULE, Progress, Skipped, Table, extra, rows_in_chunk
from duelsvm.table.values import as_text, distinct, listed

HEAD_LINES = 200
BLOCK_CHARACTERS = 2**18
SPOOL_BYTES = 2**24
CHUNKS_JOINED = 5  # past 32 MiB: the C library keeps smaller blocks after they are freed
_BLANK = "\x1e"
_OPEN_QUOTE = re.compile(r"inside string starting at row (\d+)")


class _Stream(io.TextIOBase):
    """Blocks of whole lines, as a file for pandas.

    pandas reads a blank line just as it does a record of empty fields. So a blank line is given a
    mark in the spare field, which is past all the others.
    """

    def __init__(self, blocks: Iterable[str], layout: Layout) -> None:
        empty_field = 2 * layout.quote + " " if layout.separator == WHITESPACE else layout.separator
        self.mark = empty_field * layout.n_fields + _BLANK
        spaces = " " if layout.separator == "\t" else r" \t"
        self._blank_line = re.compile(rf"\n[{spaces}]*(?=\n)")
        self._is_one_column = layout.width == 1
        self.has_marks, self.n_blank_at_end = False, 0
        self.n_parsed_apart = 0  # lines in earlier blocks, which pandas's messages do not count
        # pandas wants its first line to have every field.
        self._blocks = chain([self.mark + "\n"], self._marked(blocks))

    def _marked(self, blocks: Iterable[str]) -> Iterator[str]:
        held = ""  # Blank lines at the very end are never records.
        for block in blocks:
            block = held + block
            end = block.find("\n", len(block.rstrip(" \n"))) + 1 or len(block)
            block, held = (block[:end], block[end:]) if block.strip(" \n") else ("", block)
            if not self._is_one_column:  # There, a blank line is how an empty field is written.
                block, count = self._blank_line.subn(lambda _: "\n" + self.mark, "\n" + block)
                block, self.has_marks = block[1:], self.has_marks or count > 0
            if block:
                yield block
        self.n_blank_at_end = len(held.splitlines())

    def read(self, size: int | None = -1, /) -> str:
        return next(self._blocks, "")


def _is_rule(frame: pd.DataFrame, layout: Layout) -> Array:
    """Find the rows of dashes. Single ones are gaps in a record, except just below the header."""
    is_first = (frame.index == layout.skipped_lines + 1) & (layout.names is not None)
    is_number = np.array([dtype.kind in "fiu" for dtype in frame.dtypes])
    is_rule = frame.loc[:, is_number].isna().to_numpy().all(axis=1)
    has_dashes = np.zeros(len(frame), bool)
    for place in np.flatnonzero(~is_number):
        if not is_rule.any():
            break
        fields = as_text(frame.iloc[is_rule, place])
        has_dashes[is_rule] |= np.array(list(map(len, fields)), int) > ~is_first[is_rule]
        is_rule[is_rule] = [not field.strip("-") for field in fields]
    return np.asarray(is_rule & has_dashes)


def _check_header_once(frame: pd.DataFrame, layout: Layout) -> None:
    """Refuse a copy of the header, which would be a class of its own in a table of text."""
    named = [(place, name) for place, name in enumerate(layout.names or []) if name]
    if len(named) < 2:
        return
    copies = frame
    for place, name in named:
        if not (is_copy := copies[place] == name).any():
            return
        copies = copies[is_copy]
    # A row of ticks may equal the header too, but its columns hold no other words.
    for place, name in named:
        if frame[place].count() > (frame[place] == name).sum() == len(copies):
            raise ValueError(f"line {copies.index[0]} repeats the header. Delete it.")


def _records(
    frame: pd.DataFrame, layout: Layout, stream: _Stream, skipped: Skipped
) -> pd.DataFrame:
    """Drop the lines that are no records, and refuse those that are too long."""
    if (is_blank := frame[layout.n_fields] == _BLANK).any():
        # The stream's own first line is not the file's.
        skipped.add(BLANK, frame.index[is_blank & (frame.index > layout.skipped_lines)])
        frame = frame[~is_blank]
    for place in range(layout.width, layout.n_fields + 1):
        for line, field in frame[place].dropna().items():
            if str(field).strip().strip("-"):
                raise ValueError(f"line {line} has more than {layout.width} fields.")
    frame = frame.iloc[:, : layout.width]
    if stream.has_marks:  # A blank line may have been inside quotes.
        for place in [place for place, dtype in frame.dtypes.items() if dtype.kind == "O"]:
            marked = [c for c in frame[place].unique() if isinstance(c, str) and _BLANK in c]
            if marked:
                cleaned = {field: field.replace(stream.mark, "") for field in marked}
                frame = frame.replace({place: cleaned})
    _check_header_once(frame, layout)
    if (is_rule := _is_rule(frame, layout)).any():
        skipped.add(RULE, frame.index[is_rule])
        frame = frame[~is_rule]
    return frame


def _as_they_come(stream: _Stream, read: Callable[..., Any], n_rows: int) -> Iterator[pd.DataFrame]:
    """Parse each block by itself, as pandas would wait for a full chunk."""
    first_line = pending = stream.read()
    n_repeated = 0  # Only the first frame has the stream's own first line.
    for block in iter(stream.read, ""):
        try:
            frame = read(io.StringIO(pending := pending + block))
        except pd.errors.ParserError as error:
            if _OPEN_QUOTE.search(str(error)):  # The next block may close it.
                continue
            raise
        yield from (frame.iloc[at : at + n_rows] for at in range(n_repeated, len(frame), n_rows))
        stream.n_parsed_apart += len(frame) - 1
        pending, n_repeated = first_line, 1
    if pending != first_line:
        read(io.StringIO(pending))  # to raise its error


def _parse(
    blocks: Iterable[str],
    layout: Layout,
    columns: list[str],
    skipped: Skipped,
    text: Collection[str],
    n_rows: int,
    is_live: bool = False,
) -> Iterator[pd.DataFrame]:
    skipped.clear()
    for line, reason in enumerate(layout.preamble, 1):
        if reason:
            skipped.add(reason, [line])
    stream, next_line = _Stream(blocks, layout), layout.skipped_lines
    as_is = [*(place for place, name in enumerate(columns) if name in text), layout.n_fields]
    read = partial(
        pd.read_csv,
        sep=r"\s+" if layout.separator == WHITESPACE else layout.separator,
        quotechar=layout.quote,
        decimal=layout.decimal,
        header=None,
        names=range(layout.n_fields + 1),  # one to spare, to catch a row that is too long
        index_col=False,
        dtype=dict.fromkeys(as_is, object),
        keep_default_na=False,
        na_values=[""],
        skip_blank_lines=False,  # so that the index counts lines
        skipinitialspace=True,
        low_memory=False,
    )
    try:
        frames = _as_they_come(stream, read, n_rows) if is_live else read(stream, chunksize=n_rows)
        for frame in frames:
            frame.index = pd.RangeIndex(next_line, next_line := next_line + len(frame), name="line")
            yield _records(frame, layout, stream, skipped).set_axis(columns, axis=1)
        skipped.add(BLANK, range(next_line, next_line + stream.n_blank_at_end))
    except pd.errors.ParserError as error:
        first_line = layout.skipped_lines + stream.n_parsed_apart
        if found := re.search(r"Expected \d+ fields in line (\d+)", str(error)):
            line = int(found[1]) + first_line - 1
            raise ValueError(f"line {line} has more than {layout.width} fields.") from error
        if found := _OPEN_QUOTE.search(str(error)):
            line = int(found[1]) + first_line
            raise ValueError(f"line {line} opens a quote that is never closed.") from error
        raise


def _packed(frame: pd.DataFrame) -> pd.DataFrame:
    """Hold a chunk's numbers in one block, of float32 where that loses nothing."""
    is_number = np.array([dtype.kind in "fiu" for dtype in frame.dtypes])
    values = frame.loc[:, is_number].to_numpy(np.float64)
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)
    values = narrow if np.array_equal(narrow, values, equal_nan=True) else values
    numbers = pd.DataFrame(values, frame.index, frame.columns[is_number], copy=False)
    return pd.concat([numbers, frame.loc[:, ~is_number]], axis=1)


def _gathered(frames: Iterator[pd.DataFrame], progress: Progress) -> tuple[pd.DataFrame, set[str]]:
    """Join chunks, and find the columns that were numbers in some of them but not in all."""
    parts, recent, n_read, kinds = [], [], 0, set[tuple[str, str]]()
    for frame in map(_packed, frames):
        kinds |= {(name, dtype.kind) for name, dtype in frame.dtypes.items()}
        recent.append(frame)
        if len(recent) == CHUNKS_JOINED:
            parts.append(pd.concat(recent))
            recent.clear()
        progress(n_read := n_read + len(frame))
    n_kinds = Counter(name for name, _ in kinds)
    return pd.concat(parts + recent), {name for name, count in n_kinds.items() if count > 1}


def _whole(
    blocks: Iterable[str],
    layout: Layout,
    columns: list[str],
    skipped: Skipped,
    text: set[str],
    progress: Progress,
) -> pd.DataFrame:
    """Read in chunks, as pandas takes several times the file's size to read it at once."""

    def read(as_written: set[str]) -> tuple[pd.DataFrame, set[str]]:
        copy.seek(0)
        n_rows = max(1024, rows_in_chunk(len(columns)))
        return _gathered(
            _parse(blocks_of(copy), layout, columns, skipped, as_written, n_rows), progress
        )

    # A pipe cannot be read twice, but its copy can.
    with SpooledTemporaryFile(SPOOL_BYTES, "w+", encoding="utf-8", newline="\n") as copy:
        for block in blocks:
            copy.write(block)
        frame, mixed = read(text)
        if not mixed:
            return frame
        # Where words begin late in a column, its earlier fields were taken for numbers: 007 for 7.
        del frame
        return read(text | mixed)[0]


def blocks_of(file: IO[str]) -> Iterator[str]:
    """Read the rest of a file in blocks of whole lines."""
    return iter(lambda: file.read(BLOCK_CHARACTERS) + file.readline(), "")


def delimited_table(
    head: list[str],
    later: Iterator[str],
    options: ReadOptions,
    expected: Expected,
    is_live: bool = False,
) -> Table:
    """Open CSV or its kin, from its first lines. A live one gives its rows block by block."""
    layout = find_layout(head, options, expected)
    given = [
        "" if re.fullmatch(r"Unnamed: \d+", name) else name
        for name in layout.names or [""] * layout.width
    ]
    columns = distinct([name or f"column {place}" for place, name in enumerate(given, 1)])
    if layout.separator == ";" and not layout.is_decimal_known:
        later = checking_points(later)
    blocks = chain(["".join(head[layout.skipped_lines :])], later)
    skipped = Skipped()
    return Table(
        columns,
        layout.names is not None,
        lambda text, n_rows: _parse(blocks, layout, columns, skipped, text, n_rows, is_live),
        lambda text, progress: _whole(blocks, layout, columns, skipped, set(text), progress),
        layout.decimal,
        columns[0] if layout.names and not given[0] else None,
        doubtful={columns[place]: fields for place, fields in layout.doubtful.items()},
        subheaders=tuple(map(tuple, layout.subheaders)),
        skipped=skipped,
    )


def xlsx_table(file: IO[bytes], options: ReadOptions, expected: Expected) -> Table:
    """Open a worksheet."""
    extra("openpyxl", "xlsx")
    try:
        with (
            warnings.catch_warnings(action="ignore"),
            pd.ExcelFile(file, engine="openpyxl") as book,
        ):
            wanted = book.sheet_names if options.sheet is None else [options.sheet]
            sheets = book.parse(wanted, header=None, dtype=object, na_filter=False)
    except Exception as error:  # openpyxl passes on whatever its zip and XML readers raise
        raise ValueError(f"it cannot be read as an xlsx workbook: {error}") from error
    tables = {name: sheet for name, sheet in sheets.items() if min(sheet.shape) > 1} or sheets
    if len(tables) > 1:
        raise ValueError(f"it has several sheets, {listed(tables)}. Choose one with --sheet.")
    sheet = next(iter(tables.values()))
    sheet = sheet.loc[:, (sheet != "").any()]
    text = io.StringIO(sheet.to_csv(header=False, index=False, lineterminator="\n"))
    head = list(islice(text, HEAD_LINES))
    as_csv = ReadOptions(separator=",", header=options.header, header_rows=options.header_rows)
    table = delimited_table(head, blocks_of(text), as_csv, expected)
    return replace(table, doubtful={})  # A workbook's numbers have no two readings.
