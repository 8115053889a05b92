"""A folder of Parquet files that Dask's workers read, and of which only a sample comes here.

The sample settles what a whole table otherwise would: the columns' roles, and their encoding.
"""

from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from duelsvm.core.arrays import Array, starts_of
from duelsvm.formats.dataset import Dataset, Roles, from_table, row_weights
from duelsvm.formats.parquet import arrow_table, open_folder
from duelsvm.formats.tables import Table, extra
from duelsvm.table.encoder import TableEncoder, encode
from duelsvm.table.values import as_text, blanked, composed

SAMPLE_ROWS, SAMPLE_FIELDS = 300_000, 2**23


class Excerpt(NamedTuple):
    """Some rows as an Arrow table, and their numbers in the whole folder."""

    rows: Any
    numbers: Array

    def table(self) -> Table:
        """Open it, so that a complaint names the row that the user will find."""
        table = arrow_table(self.rows)
        return replace(table, whole=lambda *asked: table.whole(*asked).set_axis(self.numbers))


@dataclass(frozen=True)
class RowGroup:
    """One row group, and the chance by which its rows are held out or sampled."""

    fragment: Any
    schema: Any
    seed: tuple[int, int]
    test_size: float
    first_row: int

    def read(self, is_test: bool, share: float = 1.0) -> Excerpt:
        """Give a share of its training rows, or of its held-out ones."""
        rows = self.fragment.to_table(schema=self.schema, use_threads=False)
        for_test, for_sample = np.random.default_rng(self.seed).random((2, len(rows)))
        is_kept = ((for_test < self.test_size) == is_test) & (for_sample < share)
        return Excerpt(rows.filter(is_kept), self.first_row + np.flatnonzero(is_kept))


@dataclass(frozen=True)
class RowEncoding:
    """What turns any of the rows into features, labels and weights."""

    encoder: TableEncoder
    spellings: dict[str, str]

    def apply(self, rows: Excerpt) -> tuple[Array, Array, Array]:
        """Encode the rows that have a label."""
        encoder, target = self.encoder, str(self.encoder.target_)
        text = [target, *encoder.categories_, *encoder.dates_]
        frame = rows.table().whole(text, lambda _: None)
        codes, written = pd.factorize(as_text(blanked(frame[[target]], encoder.missing)[target]))
        spelled = [self.spellings.get(label, label) for label in map(composed, written)]
        labels = np.array(spelled, object)[codes]
        frame, labels = frame[labels != ""], labels[labels != ""]
        weights = np.ones(len(frame))
        if encoder.weight_ and len(frame):
            weights = row_weights(frame[encoder.weight_], ".")
        return encode(encoder, frame[encoder.columns_], ".", Counter()), labels, weights


class SpreadTable:
    """Reads a folder on the active Dask scheduler."""

    def __init__(self, folder: str, test_size: float | None, seed: int | None) -> None:
        whole, schema = open_folder(Path(folder))
        groups = [it for file in whole.get_fragments() for it in file.split_by_row_group()]
        firsts = 1 + starts_of([group.row_groups[0].num_rows for group in groups])
        self._groups = [
            RowGroup(group, schema, (seed or 0, number), test_size or 0.0, int(firsts[number]))
            for number, group in enumerate(groups)
        ]
        if not (n_rows := int(firsts[-1]) - 1):
            raise ValueError("it has no rows.")
        self._share = min(SAMPLE_ROWS, SAMPLE_FIELDS / len(schema)) / n_rows

    def sample(self, is_test: bool) -> Excerpt:
        """Fetch some of the training rows, or of the held-out ones."""
        dask, arrow = extra("dask", "dask"), extra("pyarrow", "parquet")
        reads = [dask.delayed(group.read)(is_test, self._share) for group in self._groups]
        rows, numbers = zip(*dask.compute(*reads), strict=True)
        return Excerpt(arrow.concat_tables(rows), np.concatenate(numbers))

    def learn(
        self,
        roles: Roles,
        scale: str,
    ) -> tuple[Dataset, RowEncoding]:
        """Give a sample of the training rows, and the encoding that it leads to."""
        dataset = from_table(
            self.sample(is_test=False).table(),
            roles,
        )
        spellings = {composed(label): label for label in pd.unique(dataset.labels)}
        encoder: Any = dataset.fit_encoder(scale)
        return dataset, RowEncoding(encoder, spellings)

    def training_rows(self, encoding: RowEncoding) -> tuple[Any, Any, Any]:
        """Give all the training rows' features, labels and weights, as Dask arrays."""
        dask, arrays = extra("dask", "dask"), extra("dask.array", "dask")
        apply = dask.delayed(encoding.apply)
        blocks = [apply(dask.delayed(group.read)(False)) for group in self._groups]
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
