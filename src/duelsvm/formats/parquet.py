"""Parquet: one file, or a folder of them.

pandas stores a frame's index beside its columns, and describes it in the schema's metadata. Such
an index is offered by name, as the table's `index_columns`, but is never taken for a feature.
"""

import json
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, TYPE_CHECKING
from urllib.parse import unquote

import pandas as pd

from duelsvm.core.arrays import Array
from duelsvm.formats.tables import Table, extra, numbered
from duelsvm.table.values import distinct

if TYPE_CHECKING:
    import pyarrow as pa
    from pyarrow.dataset import Dataset


def parquet_table(file: IO[bytes]) -> Table:
    """Open a Parquet file."""
    parquet = extra("pyarrow.parquet", "parquet").ParquetFile(file)
    return _table(parquet.schema_arrow, parquet.iter_batches, parquet.read)


def arrow_table(rows: "pa.Table", numbers: Array) -> Table:
    """Wrap some rows of a folder. A complaint will name a row by its number in the whole folder."""
    table = _table(rows.schema, rows.to_batches, lambda: rows)
    return replace(table, whole=lambda text: table.whole(text).set_axis(numbers))


def parquet_folder(folder: Path) -> Table:
    """Open the files below a folder as one table."""
    files, schema = open_folder(folder)
    scan = partial(files.to_batches, batch_readahead=1, fragment_readahead=1)
    return _table(schema, lambda n_rows: scan(batch_size=n_rows), files.to_table)


def _table(
    schema: "pa.Schema",
    read_batches: "Callable[[int], Iterator[pa.RecordBatch]]",
    read_all: "Callable[[], pa.Table]",
) -> Table:
    """Make a table from what reads Arrow's rows, so many at a time or all at once."""
    metadata = schema.pandas_metadata or {}
    indexes = metadata.get("index_columns", [])
    stored_indexes = [name for name in indexes if name in schema.names]

    # A folder's partition columns come last, but pandas notes where they were.
    order = {column.get("field_name"): k for k, column in enumerate(metadata.get("columns", []))}
    fields = sorted(schema.names, key=lambda name: order.get(name, len(order)))
    names = {name: name.strip() for name in fields}
    columns = distinct([names[name] for name in fields if name not in stored_indexes])
    if "__index_level_0__" in stored_indexes and "index" not in columns:
        names["__index_level_0__"] = "index"

    # An evenly spaced index is stored only as its start and step.
    ranges = {str(it["name"] or "index"): it for it in indexes if isinstance(it, dict)}
    ranges = {name: index for name, index in ranges.items() if name not in columns}
    index_columns = [*(names[name] for name in stored_indexes), *ranges]
    distinct(columns + index_columns)

    def as_frame(batch: "pa.Table", text: Collection[str], first_row: int) -> pd.DataFrame:
        batch = _with_signed_codes(batch)
        frame = batch.to_pandas(ignore_metadata=True)
        for name in fields:
            # Whole numbers with gaps would pass through floats, and long ones would lose digits.
            if names[name] in text and batch[name].null_count:
                alone = batch.select([name])
                frame[name] = alone.to_pandas(ignore_metadata=True, integer_object_nulls=True)[name]
        frame = numbered(frame, [names[name] for name in frame.columns], first_row)
        for name, index in ranges.items():
            frame[name] = index["start"] + index["step"] * (frame.index - 1)
        return frame

    def chunks(text: Collection[str], n_rows: int) -> Iterator[pd.DataFrame]:
        first_row = 1
        for batch in read_batches(n_rows):
            yield as_frame(batch, text, first_row)
            first_row += batch.num_rows

    def whole(text: Collection[str]) -> pd.DataFrame:
        return as_frame(read_all(), text, 1)

    return Table(columns, chunks, whole, index_columns=index_columns, is_typed=True)


def _with_signed_codes(batch: "pa.Table") -> "pa.Table":
    """Recode Polars' categories, whose unsigned codes pyarrow 22 cannot give to pandas."""
    arrow = extra("pyarrow", "parquet")
    for place, field in enumerate(batch.schema):
        kind = field.type
        if arrow.types.is_dictionary(kind) and arrow.types.is_unsigned_integer(kind.index_type):
            signed = arrow.dictionary(arrow.int32(), kind.value_type, kind.ordered)
            batch = batch.set_column(place, field.name, batch.column(place).cast(signed))
    return batch


def _natural_order(path: str) -> list[int | str]:
    """Put part.2 before part.10, as Dask does."""
    return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"(\d+)", path))]


def open_folder(folder: Path) -> "tuple[Dataset, pa.Schema]":
    """Give a folder's Arrow data set, and its schema. A folder named KEY=VALUE gives a column."""
    arrow = extra("pyarrow", "parquet")
    datasets = extra("pyarrow.dataset", "parquet")
    folder = folder.resolve()  # Dask's workers have working folders of their own.
    try:
        found = datasets.dataset(folder, format="parquet")
        schemas = [fragment.physical_schema for fragment in found.get_fragments()]
        if not schemas:
            raise ValueError("it is a folder with no Parquet files.")
        files = sorted(found.files, key=_natural_order)

        parts = (part for file in files for part in Path(file).relative_to(folder).parent.parts)
        in_paths = dict.fromkeys(unquote(part.partition("=")[0]) for part in parts if "=" in part)
        # Polars writes the keys into the files too, and there they have their types.
        keys = [key for key in in_paths if any(key not in it.names for it in schemas)]
        # Keys stay text, so that the label 007 is not read as 7.
        key_schema = arrow.schema([(name, arrow.string()) for name in keys])

        schema = arrow.unify_schemas([*schemas, key_schema], promote_options="permissive")
        hive = datasets.partitioning(key_schema, flavor="hive")
        base = folder.as_posix()
        whole = datasets.dataset(files, schema, partitioning=hive, partition_base_dir=base)
    except arrow.ArrowException as error:
        raise ValueError(f"it is a folder, but not of one Parquet table: {error}") from error

    metadata = schema.pandas_metadata
    if metadata and len(schemas) > 1:
        # One file's start and step say nothing of the others' rows.
        metadata["index_columns"] = [it for it in metadata["index_columns"] if isinstance(it, str)]
        schema = schema.with_metadata({"pandas": json.dumps(metadata)})
    return whole, schema
