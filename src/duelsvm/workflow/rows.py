"""The rows that a model is tuned, fitted and tested on."""

import logging
from typing import Any, NamedTuple

from duelsvm.core.arrays import Array
from duelsvm.formats.csv_layout import ReadOptions
from duelsvm.formats.dataset import Roles, read_dataset
from duelsvm.formats.sources import naming
from duelsvm.formats.spread import SpreadTable
from duelsvm.table.intake import expecting_unfamiliar_rows
from duelsvm.table.pipeline import with_encoder
from duelsvm.training.splits import held_out_rows

logger = logging.getLogger(__name__)


class EncodedRows(NamedTuple):
    """Encoded rows, with all that a fit takes."""

    X: Any
    y: Array
    weights: Array | None
    groups: Array | None

    @classmethod
    def encoded(cls, dataset: Any, encoder: Any) -> "EncodedRows":
        """Encode a data set."""
        with expecting_unfamiliar_rows():
            X = encoder.transform(dataset.features)
        return cls(X, dataset.labels, dataset.weights, dataset.groups)

    def fit(self, model: Any) -> Any:
        """Fit a classifier or a search."""
        return model.fit(self.X, self.y, sample_weight=self.weights, groups=self.groups)


class TrainingRows(NamedTuple):
    """Encoded rows. The encoder has learned nothing from those of the test."""

    encoder: Any
    column_uses: dict[str, str]
    here: EncodedRows
    """The training rows in this process: all of them, or a sample."""
    whole: EncodedRows
    test: EncodedRows | None
    test_places: Any = None
    """Where the test rows are in the file."""
    table: Any = None
    """The raw training rows, if they were asked for."""
    warp: Any = None
    """What they have passed through since the encoder."""

    def warped(self, warp: Any) -> "TrainingRows":
        """Pass rows that are all here through a warp."""
        here = self.here._replace(X=warp.transform(self.here.X))
        test = self.test and self.test._replace(X=warp.transform(self.test.X))
        return self._replace(here=here, whole=here, test=test, warp=warp)

    def model_of(self, classifier: Any) -> Any:
        """Put a classifier behind the steps that made these rows."""
        return with_encoder(self.encoder, classifier, self.warp)


def encoded_rows(dataset: Any, test: Any, scale: str) -> TrainingRows:
    """Learn an encoding from some rows, and encode them and any test rows."""
    encoder = dataset.fit_encoder(scale)
    rows, held_out = (
        EncodedRows.encoded(dataset, encoder),
        test and EncodedRows.encoded(test, encoder),
    )
    places = getattr(test and test.features, "index", None)
    return TrainingRows(encoder, dataset.column_uses, rows, rows, held_out, places)


def read_here(
    data: str,
    options: ReadOptions,
    roles: Roles,
    scale: str,
    test_size: float | None,
    seed: Any,
    is_for_auto: bool = False,
    keeps_table: bool = False,
) -> TrainingRows:
    """Read all the rows. The raw table is freed on return, unless it is to be kept."""
    dataset, test = read_dataset(data, options, roles, is_for_auto), None
    with naming(data):
        if test_size:
            by = dataset.labels, dataset.groups, dataset.is_timed
            is_test = held_out_rows(test_size, seed, *by)
            test, dataset = dataset.take(is_test), dataset.take(~is_test)
        return encoded_rows(dataset, test, scale)._replace(table=dataset if keeps_table else None)


def read_on_workers(
    folder: str,
    _: ReadOptions,
    roles: Roles,
    scale: str,
    test_size: float | None,
    seed: Any,
) -> TrainingRows:
    """Leave a folder's rows to Dask's workers, and fetch only samples."""
    if roles.groups or roles.time or roles.words:
        raise ValueError(
            "--groups, --time and --words need all the rows here, so leave out --scheduler."
        )
    with naming(folder):
        table = SpreadTable(folder, test_size, seed)
        dataset, encoding = table.learn(
            roles,
            scale,
        )
        logger.info(f"The columns and the tuning go by a sample of {len(dataset.labels):,} rows.")
        test = None
        if test_size:
            X, y, weights = encoding.apply(table.sample(is_test=True))
            test = EncodedRows(X, y, weights if encoding.encoder.weight_ else None, None)
        here = EncodedRows.encoded(dataset, encoding.encoder)
        whole = EncodedRows(*table.training_rows(encoding), None)
        return TrainingRows(encoding.encoder, dataset.column_uses, here, whole, test)
