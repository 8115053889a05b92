"""A folder of Parquet files that Dask's workers read, and of which only a sample comes here.

The sample settles what a whole table otherwise would: the columns' roles, and their encoding.
"""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from duelsvm.core.arrays import Array
from duelsvm.io.data.cells import as_text, composed
from duelsvm.io.data.labels import Notify
from duelsvm.io.data.missing import blanked
from duelsvm.io.data.parquet import arrow_table, open_folder
from duelsvm.io.data.side_columns import row_weights
from duelsvm.io.data.tables import extra
from duelsvm.io.encoders import TableEncoder
from duelsvm.io.training_data import Dataset, Roles, from_table

SAMPLE_ROWS, SAMPLE_CELLS = 300_000, 2**23


@dataclass(frozen=True)
class Piece:
    """One row group, and the chance by which its rows are held out or sampled."""

    fragment: Any
    schema: Any
    seed: tuple[int, int]
    test_size: float

    def read(self, is_test: bool, share: float = 1.0) -> Any:
        """Give a share of its training rows, or of its held-out ones, as an Arrow table."""
        rows = self.fragment.to_table(schema=self.schema, use_threads=False)
        for_test, for_sample = np.random.default_rng(self.seed).random((2, len(rows)))
        return rows.filter(((for_test < self.test_size) == is_test) & (for_sample < share))


@dataclass(frozen=True)
class Encoding:
    """What turns any of the rows into features, labels and weights."""

    encoder: TableEncoder
    spellings: dict[str, str]
    weight: str | None

    def apply(self, rows: Any) -> tuple[Array, Array, Array]:
        """Encode an Arrow table's labelled rows."""
        encoder, target = self.encoder, str(self.encoder.target_)
        text = [target, *encoder.categories_, *encoder.dates_]
        frame = arrow_table(rows).whole(text, lambda _: None)
        codes, written = pd.factorize(as_text(blanked(frame[[target]], encoder.missing)[target]))
        spelled = [self.spellings.get(label, label) for label in map(composed, written)]
        labels = np.array(spelled, object)[codes]
        frame, labels = frame[labels != ""], labels[labels != ""]
        weights = np.ones(len(frame))
        if self.weight and len(frame):
            weights = row_weights(frame[self.weight], ".")
        return encoder.encode(frame[encoder.columns_], ".", Counter()), labels, weights


class SpreadTable:
    """Reads a folder on the active Dask scheduler."""

    def __init__(self, folder: str, test_size: float | None, seed: int | None) -> None:
        # Workers have working folders of their own.
        whole, schema = open_folder(Path(folder).resolve())
        groups = [it for file in whole.get_fragments() for it in file.split_by_row_group()]
        self._pieces = [
            Piece(group, schema, (seed or 0, number), test_size or 0.0)
            for number, group in enumerate(groups)
        ]
        if not (n_rows := whole.count_rows()):
            raise ValueError("it has no rows.")
        self._share = min(SAMPLE_ROWS, SAMPLE_CELLS / len(schema)) / n_rows

    def sample(self, is_test: bool) -> Any:
        """Fetch some of the training rows, or of the held-out ones."""
        dask, arrow = extra("dask", "dask"), extra("pyarrow", "parquet")
        reads = [dask.delayed(piece.read)(is_test, self._share) for piece in self._pieces]
        return arrow.concat_tables(dask.compute(*reads))

    def learn(self, roles: Roles, scale: str, notify: Notify) -> tuple[Dataset, Encoding]:
        """Give a sample of the training rows, and the encoding that it leads to."""
        dataset = from_table(arrow_table(self.sample(is_test=False)), roles, notify)
        spellings = {composed(label): label for label in pd.unique(dataset.labels)}
        weight = next((name for name, it in dataset.column_fates.items() if it == "weight"), None)
        encoder: Any = dataset.fit_encoder(scale)
        return dataset, Encoding(encoder, spellings, weight)

    def training_rows(self, encoding: Encoding) -> tuple[Any, Any, Any]:
        """Give all the training rows' features, labels and weights, as Dask arrays."""
        dask, arrays = extra("dask", "dask"), extra("dask.array", "dask")
        apply = dask.delayed(encoding.apply)
        blocks = [apply(dask.delayed(piece.read)(False)) for piece in self._pieces]
        kinds = [
            ((np.nan, len(encoding.encoder.centre_)), float),
            ((np.nan,), object),
            ((np.nan,), float),
        ]
        X, y, weights = (
            arrays.concatenate([arrays.from_delayed(block[k], *kind) for block in blocks])
            for k, kind in enumerate(kinds)
        )
        return X, y, weights
