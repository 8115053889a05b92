"""A folder of Parquet files that Dask's workers read, and of which only a sample comes here.

A whole model is first fitted on the sample, which settles the encoding, the warp and the settings.
Its classifier is then fitted again on all the rows, which the workers pass through those steps.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.base import clone

from duelsvm.core.arrays import Array, starts_of
from duelsvm.formats.dataset import row_weights
from duelsvm.formats.parquet import arrow_table, open_folder
from duelsvm.formats.tables import Table, extra
from duelsvm.models.table_model import TablePipeline
from duelsvm.table.encoder import TableEncoder
from duelsvm.table.labels import as_classes, without_gaps
from duelsvm.table.pipeline import transform_by, unwrap
from duelsvm.table.values import blanked, composed

if TYPE_CHECKING:
    import pyarrow.dataset

SAMPLE_ROWS = 300_000
SAMPLE_FIELDS = 2**23


@dataclass(frozen=True)
class RowGroup:
    """One row group, and the chance by which its rows are held out or sampled."""

    fragment: "pyarrow.dataset.Fragment"
    schema: "pyarrow.Schema"
    seed: tuple[int, int]
    test_size: float
    first_row: int

    def read(self, is_test: bool, share: float = 1.0) -> "tuple[pyarrow.Table, Array]":
        """Give a share of its training or held-out rows, and their numbers in the whole folder."""
        rows = self.fragment.to_table(schema=self.schema, use_threads=False)
        for_test, for_sample = np.random.default_rng(self.seed).random((2, len(rows)))
        is_kept = ((for_test < self.test_size) == is_test) & (for_sample < share)
        return rows.filter(is_kept), self.first_row + np.flatnonzero(is_kept)


def _encoded(
    encoder: TableEncoder, later_steps: list[tuple[str, object]], classes: Array, group: RowGroup
) -> tuple[Array, Array, Array]:
    """Give the features, labels and weights of a row group's training rows."""
    target = str(encoder.target_)
    as_written = [encoder.columns_[place] for place in encoder.text_places()]
    frame = arrow_table(*group.read(False)).whole([target, *as_written])
    written = without_gaps(blanked(frame[[target]], encoder.missing)[target], classes)
    codes, matched = pd.factorize(as_classes(written, classes))
    known = set(classes)
    labels = np.array([it if it in known else composed(it) for it in matched], object)[codes]
    frame = frame[labels != ""]

    X = encoder.encode(frame[encoder.columns_], ".")
    weights = np.ones(len(frame))
    if len(frame):
        X = transform_by(later_steps, X)
        if encoder.weight_:
            weights = row_weights(frame[encoder.weight_], ".")
    X = X.toarray() if sp.issparse(X) else X  # as Dask's arrays are dense
    return X, labels[labels != ""], weights


class SpreadTable:
    """Reads a folder on the active Dask scheduler."""

    def __init__(self, folder: str, test_size: float | None, seed: int | None) -> None:
        whole, schema = open_folder(Path(folder))
        groups = [it for file in whole.get_fragments() for it in file.split_by_row_group()]
        starts = starts_of([group.row_groups[0].num_rows for group in groups])
        self._groups = [
            RowGroup(group, schema, (seed or 0, number), test_size or 0.0, 1 + int(starts[number]))
            for number, group in enumerate(groups)
        ]
        n_rows = int(starts[-1])
        if not n_rows:
            raise ValueError("it has no rows.")
        self._share = min(SAMPLE_ROWS, SAMPLE_FIELDS / len(schema)) / n_rows

    def sample(self, is_test: bool) -> Table:
        """Fetch some of the training rows, or of the held-out ones."""
        dask = extra("dask", "dask")
        reads = [dask.delayed(group.read)(is_test, self._share) for group in self._groups]
        parts, numbers = zip(*dask.compute(*reads), strict=True)
        rows = extra("pyarrow", "parquet").concat_tables(parts)
        return arrow_table(rows, np.concatenate(numbers))

    def refit(self, model: TablePipeline) -> TablePipeline:
        """Give a model of the sample a classifier that has been fitted on all the training rows."""
        (_, encoder), *later_steps, (_, classifier) = model.steps
        for column in encoder.words_:
            raise ValueError(
                f"The prose of column {column!r} needs all the rows here. Leave out `scheduler`, "
                "or leave the column out with `drop`."
            )
        dask = extra("dask", "dask")
        arrays = extra("dask.array", "dask")
        encode = dask.delayed(partial(_encoded, encoder, later_steps, classifier.classes_))
        blocks = [encode(dask.delayed(group, traverse=False)) for group in self._groups]

        def joined(place: int, shape: tuple[float, ...], dtype: type) -> object:
            parts = [arrays.from_delayed(block[place], shape, dtype) for block in blocks]
            return arrays.concatenate(parts)

        X = joined(0, (np.nan, encoder.n_features_out), float)
        y = joined(1, (np.nan,), object)
        weights = joined(2, (np.nan,), float)
        refitted = clone(classifier).fit(X, y, sample_weight=weights)
        whole: TablePipeline = unwrap(model).around(refitted)
        return whole
