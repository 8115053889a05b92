"""Tables as frames, a chunk at a time: delimited text, xlsx, Parquet, and frames in memory."""

import io
import re
import warnings
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from importlib import import_module
from typing import IO, Any

import numpy as np
import pandas as pd

from duelsvm.io.data.cells import as_text, listed
from duelsvm.io.data.layout import WHITESPACE, Layout, ReadOptions, find_layout

CHUNK_CELLS = 2**21
HEAD_LINES = 200


@dataclass(frozen=True)
class Table:
    """An open table. Its frames are indexed by where the user will find each row."""

    columns: list[str]
    has_header: bool
    read: Callable[[Collection[str], int | None], Iterator[pd.DataFrame]]
    """Takes the columns to leave as text, and the rows in a chunk, or None for all at once."""
    decimal: str = "."
    row_names: str | None = None
    """The first column, if it has no heading."""

    @property
    def chunk_rows(self) -> int:
        """Give the number of rows to hold at once when streaming."""
        return max(16, min(65_536, CHUNK_CELLS // len(self.columns)))


class _Resumed(io.TextIOBase):
    """A stream with the lines that were read ahead put back."""

    def __init__(self, head: str, rest: IO[str]) -> None:
        self._head, self._rest = head, rest

    def read(self, size: int | None = -1, /) -> str:
        head, self._head = self._head, ""
        return head or self._rest.read(-1 if size is None else size)


def _distinct(names: list[str]) -> list[str]:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"more than one column is named {listed(repeated)}.")
    return names


def _without_empty_rows(frame: pd.DataFrame) -> pd.DataFrame:
    """Drop the rows that hold nothing, or only the dashes of a rule."""
    is_number = np.array([dtype.kind in "fiu" for dtype in frame.dtypes])
    is_empty = frame.loc[:, is_number].isna().to_numpy().all(axis=1)
    for place in np.flatnonzero(~is_number):
        is_empty[is_empty] = [not cell.strip("-") for cell in as_text(frame.iloc[is_empty, place])]
    return frame[~is_empty] if is_empty.any() else frame


def _parse(
    stream: Any, layout: Layout, columns: list[str], text: Collection[str], n_rows: int | None
) -> Iterator[pd.DataFrame]:
    try:
        reader = pd.read_csv(
            stream,
            sep=r"\s+" if layout.separator == WHITESPACE else layout.separator,
            decimal=layout.decimal,
            header=None,
            names=range(layout.n_fields + 1),  # one to spare, to catch a row that is too long
            index_col=False,
            dtype={place: object for place, name in enumerate(columns) if name in text},
            keep_default_na=False,
            na_values=[""],
            skip_blank_lines=False,  # so that the index counts lines
            skipinitialspace=True,
            low_memory=False,
            chunksize=n_rows or 2**62,
        )
        for frame in reader:
            frame.index = (frame.index + layout.skipped_lines + 1).rename("line")
            if len(excess := _without_empty_rows(frame.iloc[:, layout.width :])):
                raise ValueError(f"line {excess.index[0]} has more than {layout.width} fields.")
            yield _without_empty_rows(frame.iloc[:, : layout.width].set_axis(columns, axis=1))
    except pd.errors.ParserError as error:
        if found := re.search(r"Expected \d+ fields in line (\d+)", str(error)):
            line = int(found[1]) + layout.skipped_lines
            raise ValueError(f"line {line} has more than {layout.width} fields.") from error
        if found := re.search(r"inside string starting at row (\d+)", str(error)):
            line = int(found[1]) + layout.skipped_lines + 1
            raise ValueError(f"line {line} opens a quote that is never closed.") from error
        raise


def delimited_table(
    head: list[str], rest: IO[str], options: ReadOptions, known: Collection[str]
) -> Table:
    """Open CSV or its kin, of which the first lines have been read."""
    layout = find_layout(head, options, known)
    given = [
        "" if re.fullmatch(r"Unnamed: \d+", name) else name
        for name in layout.names or [""] * layout.width
    ]
    columns = _distinct([name or f"column {place}" for place, name in enumerate(given, 1)])
    # pandas wants its first line to have every field. It is dropped again as an empty row.
    padding = layout.separator.join(['""'] * (layout.n_fields + 1)) + "\n"
    stream = _Resumed(padding + "".join(head[layout.skipped_lines :]), rest)
    layout = layout._replace(skipped_lines=layout.skipped_lines - 1)
    return Table(
        columns,
        layout.names is not None,
        lambda text, n_rows: _parse(stream, layout, columns, text, n_rows),
        layout.decimal,
        columns[0] if layout.names and not given[0] else None,
    )


def _extra(module: str, extra: str) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        raise ValueError(f"reading it needs the extra: pip install '.[{extra}]'.") from error


def xlsx_table(file: IO[bytes], options: ReadOptions, known: Collection[str]) -> Table:
    """Open a worksheet. It goes the way of CSV, as it has the same titles and gaps."""
    _extra("openpyxl", "xlsx")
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
    text = io.StringIO(sheet.loc[:, (sheet != "").any()].to_csv(header=False, index=False))
    head = [line for _, line in zip(range(HEAD_LINES), text, strict=False)]
    return delimited_table(head, text, ReadOptions(separator=",", header=options.header), known)


def _numbered(frame: pd.DataFrame, columns: list[str], first_row: int) -> pd.DataFrame:
    rows = pd.RangeIndex(first_row, first_row + len(frame), name="row")
    return frame.set_axis(columns, axis=1).set_axis(rows, axis=0)


def parquet_table(file: IO[bytes]) -> Table:
    """Open a Parquet file."""
    parquet = _extra("pyarrow.parquet", "parquet").ParquetFile(file)
    names = parquet.schema_arrow.empty_table().to_pandas().columns
    columns = _distinct([str(name).strip() for name in names])

    def read(text: Collection[str], n_rows: int | None) -> Iterator[pd.DataFrame]:
        first_row = 1
        for batch in [parquet.read()] if n_rows is None else parquet.iter_batches(n_rows):
            yield _without_empty_rows(_numbered(batch.to_pandas(), columns, first_row))
            first_row += batch.num_rows

    return Table(columns, True, read)


def frame_table(frame: pd.DataFrame) -> Table:
    """Wrap a frame that is already in memory."""
    columns = _distinct([str(name) for name in frame.columns])
    return Table(columns, True, lambda *_: iter([_numbered(frame, columns, 1)]))
