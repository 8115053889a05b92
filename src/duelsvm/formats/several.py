"""Several labelled files of the same columns, read as one data set.

Each file is read by its own layout, and their raw rows are joined before anything is learned from
them. So a label, a group or a category means the same in all of them.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.sparse import stacked
from duelsvm.formats.csv_layout import ReadOptions
from duelsvm.formats.dataset import (
    Dataset,
    Roles,
    columns_as_written,
    find_columns,
    from_libsvm,
    from_table,
    read_dataset,
    read_libsvm,
)
from duelsvm.formats.libsvm import LibsvmFile
from duelsvm.formats.sources import naming, open_source
from duelsvm.formats.tables import Skipped, Table
from duelsvm.table.values import as_text, coded_text, list_length, listed, match_names

OF_FILE = " of "  # A row's place is written as in "line 7 of may.csv".
COUNTS_ROWS = "left out: it counts the rows of each file"
_WITH_MARK = re.compile(r"\D*\d+[.,]\d+\D*")


class _TablePart(NamedTuple):
    table: Table
    frame: pd.DataFrame  # with the first table's names, in its order


def read_datasets(specs: Sequence[str], options: ReadOptions, roles: Roles) -> Dataset:
    """Read one labelled file, or several as if each followed the last."""
    if len(specs) == 1:
        return read_dataset(specs[0], options, roles)
    paths = [Path(spec).resolve() for spec in specs]
    if len(set(paths)) < len(paths):
        raise ValueError(f"{max(paths, key=paths.count).name} is named twice.")

    tables: list[_TablePart] = []
    matrices: list[tuple[Matrix, Array]] = []
    places = []
    for spec in specs:
        with open_source(spec, options, roles.expected()) as source:
            if isinstance(source, LibsvmFile):
                matrices.append(read_libsvm(source, roles))
                numbers = pd.RangeIndex(1, 1 + len(matrices[-1][1]), name="row")
            else:
                tables.append(_read_like(tables[0].table if tables else source, source, roles))
                numbers = tables[-1].frame.index
            if tables and matrices:
                raise ValueError("a table cannot be joined with a file in LIBSVM's format.")
        places.append(numbers.astype(str) + f"{OF_FILE}{spec}")

    unit = " or ".join(sorted({it.name for it in places}))
    index = pd.Index(np.concatenate(places), name=unit)
    with naming(", ".join(specs)):
        if matrices:
            blocks, labels = zip(*matrices, strict=True)
            return from_libsvm(stacked(blocks), np.concatenate(labels), index)
        counters = _counters(tables, roles)
        dataset = from_table(_joined(tables, index), replace(roles, drop=(*roles.drop, *counters)))
    return replace(dataset, uses=dataset.uses | dict.fromkeys(counters, COUNTS_ROWS))


def _counters(parts: list[_TablePart], roles: Roles) -> list[str]:
    """Name the columns that count each file's rows. The encoder misses one that restarts."""
    first = parts[0].table
    named = columns_as_written(first, roles) + find_columns(roles.use, first.names, "use")
    named += find_columns([roles.weight] if roles.weight else [], first.names, "weight")

    def counts(column: pd.Series) -> bool:
        return column.dtype.kind in "iuf" and len(column) > 2 and bool((np.diff(column) == 1).all())

    return [
        name
        for name in first.columns
        if name not in named and all(counts(part.frame[name]) for part in parts)
    ]


def _read_like(first: Table, table: Table, roles: Roles) -> _TablePart:
    """Read a table that must have the first one's columns, in any order or letter case."""
    if table.has_header != first.has_header:
        raise ValueError("only one of it and the first file has a header. Save them alike.")
    own_name = match_names(first.names, table.names)
    lacking = [name for name in first.names if name not in own_name]
    extra = [name for name in table.columns if name not in own_name.values()]
    if set(lacking) & set(first.columns):
        raise ValueError(f"it lacks the first file's column(s) {listed(lacking)}.")
    if extra:
        raise ValueError(f"the first file lacks its column(s) {listed(extra)}.")

    as_written = [own_name[name] for name in columns_as_written(first, roles) if name in own_name]
    frame = table.whole(as_written)
    table.skipped.log()
    return _TablePart(table, frame[list(own_name.values())].set_axis(list(own_name), axis=1))


def _decimal_mark(parts: list[_TablePart]) -> str:
    """Give the mark of the numbers that are still text, such as 1,5 kg. The others are read."""
    marks = set()
    for table, frame in parts:
        columns = (column for _, column in frame.items() if column.dtype.kind == "O")
        texts = (text for it in columns if list_length(it) is None for text in coded_text(it)[1])
        if any(map(_WITH_MARK.fullmatch, texts)):
            marks.add(table.decimal)
    if len(marks) > 1:
        raise ValueError("some have decimal commas and some decimal points. Save them alike.")
    return marks.pop() if marks else parts[0].table.decimal


def _joined(parts: list[_TablePart], index: pd.Index) -> Table:
    """Give the first table with the rows of them all."""
    first, first_frame = parts[0]
    decimal = _decimal_mark(parts)
    frames = [part.frame for part in parts]
    if decimal != ".":
        # A column that one file has as text is read from text, so its numbers need the mark again.
        text = {name for it in frames for name, column in it.items() if column.dtype.kind == "O"}
        for frame in frames:
            for name in text.intersection(frame.select_dtypes("floating")):
                fields = pd.Series(as_text(frame[name]), frame.index).str.replace(".", decimal)
                frame[name] = fields.where(frame[name].notna())
    whole = pd.concat(frames).set_axis(index)
    # pandas forgets that a column is categorical if its categories differ between the parts.
    whole = whole.astype(dict.fromkeys(first_frame.select_dtypes("category"), "category"))
    return replace(first, whole=lambda _: whole, skipped=Skipped(), decimal=decimal)
