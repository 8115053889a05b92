"""Parquet: one file, or a folder of them."""

import json
import re
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import pandas as pd

from duelsvm.formats.tables import Progress, Table, extra, numbered
from duelsvm.table.values import distinct

Batches = Callable[[int], Iterator[Any]]


def _table(schema: Any, batches: Batches, everything: Callable[[], Any]) -> Table:
    written = schema.pandas_metadata or {}
    stored = [name for name in written.get("index_columns", []) if name in schema.names]
    # A folder's partition columns come last, but pandas notes where they were.
    order = {column.get("field_name"): k for k, column in enumerate(written.get("columns", []))}
    fields = sorted(schema.names, key=lambda name: order.get(name, len(order)))
    names = {name: name.strip() for name in fields}
    columns = distinct([names[name] for name in fields if name not in stored])
    if "__index_level_0__" in stored and "index" not in columns:
        names["__index_level_0__"] = "index"
    # An evenly spaced index is stored only as its start and step.
    ranges = {
        str(index["name"] or "index"): index
        for index in written.get("index_columns", [])
        if isinstance(index, dict) and str(index["name"] or "index") not in columns
    }
    index_columns = [*(names[name] for name in stored), *ranges]

    def as_frame(batch: Any, text: Collection[str], first_row: int) -> pd.DataFrame:
        frame = batch.to_pandas(ignore_metadata=True)
        for name in (name for name in fields if names[name] in text):
            if batch[name].null_count:  # or whole numbers would pass through floats
                exact = batch.select([name]).to_pandas(
                    ignore_metadata=True, integer_object_nulls=True
                )
                frame[name] = exact[name]
        frame = numbered(frame, [names[name] for name in frame.columns], first_row)
        for name, index in ranges.items():
            frame[name] = index["start"] + index["step"] * (frame.index - 1)
        return frame

    def chunks(text: Collection[str], n_rows: int) -> Iterator[pd.DataFrame]:
        first_row = 1
        for batch in batches(n_rows):
            yield as_frame(batch, text, first_row)
            first_row += batch.num_rows

    def whole(text: Collection[str], _: Progress) -> pd.DataFrame:
        return as_frame(everything(), text, 1)

    distinct(columns + index_columns)
    return Table(columns, True, chunks, whole, index_columns=index_columns, is_typed=True)


def parquet_table(file: IO[bytes]) -> Table:
    """Open a Parquet file."""
    parquet = extra("pyarrow.parquet", "parquet").ParquetFile(file)
    return _table(parquet.schema_arrow, parquet.iter_batches, parquet.read)


def arrow_table(rows: Any) -> Table:
    """Wrap an Arrow table that is already in memory."""
    return _table(rows.schema, rows.to_batches, lambda: rows)


def _natural_order(path: str) -> list[Any]:
    """Put part.2 before part.10, as Dask does."""
    return [int(part) if k % 2 else part for k, part in enumerate(re.split(r"(\d+)", path))]


def open_folder(folder: Path) -> tuple[Any, Any]:
    """Give a folder's Arrow data set, and its schema. A folder named KEY=VALUE gives a column."""
    arrow, datasets = extra("pyarrow", "parquet"), extra("pyarrow.dataset", "parquet")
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
        partitioning = datasets.partitioning(key_schema, flavor="hive")
        whole = datasets.dataset(
            files,
            schema,
            "parquet",
            partitioning=partitioning,
            partition_base_dir=folder.as_posix(),
        )
    except arrow.ArrowException as error:
        raise ValueError(f"it is a folder, but not of one Parquet table: {error}") from error
    if len(schemas) > 1 and (written := schema.pandas_metadata):
        # One file's start and step say nothing of the others' rows.
        written["index_columns"] = [i for i in written["index_columns"] if isinstance(i, str)]
        schema = schema.with_metadata({"pandas": json.dumps(written)})
    return whole, schema


def parquet_folder(folder: Path) -> Table:
    """Open the files below a folder as one table."""
    whole, schema = open_folder(folder)
    return _table(
        schema,
        lambda n_rows: whole.to_batches(batch_size=n_rows, batch_readahead=1, fragment_readahead=1),
        whole.to_table,
    )
