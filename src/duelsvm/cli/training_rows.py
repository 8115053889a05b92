"""The rows that ``duelsvm train`` tunes, fits and tests on."""

from typing import Any, NamedTuple

from duelsvm.cli.console import notify
from duelsvm.cli.tuning import Rows
from duelsvm.io.data.layout import ReadOptions
from duelsvm.io.data.sources import naming
from duelsvm.io.spread import SpreadTable
from duelsvm.io.training_data import Roles, read_dataset
from duelsvm.training.data.hold_out import held_out_rows


class TrainingRows(NamedTuple):
    """Encoded rows. The encoder has learned nothing from those of the test."""

    encoder: Any
    fates: dict[str, str]
    here: Rows
    """The training rows in this process: all of them, or a sample."""
    whole: Rows
    test: Rows | None


def read_here(
    data: str, options: ReadOptions, roles: Roles, scale: str, test_size: float | None, seed: Any
) -> TrainingRows:
    """Read all the rows. The raw table is freed on return."""
    dataset, test = read_dataset(data, options, roles, notify), None
    with naming(data):
        if test_size:
            by = dataset.labels, dataset.groups, dataset.is_timed
            is_test = held_out_rows(test_size, seed, *by)
            test, dataset = dataset.take(is_test), dataset.take(~is_test)
        encoder = dataset.fit_encoder(scale)
        rows, held_out = (
            Rows.encoded(dataset, encoder),
            Rows.encoded(test, encoder) if test else None,
        )
        return TrainingRows(encoder, dataset.column_fates, rows, rows, held_out)


def read_on_workers(
    folder: str, _: ReadOptions, roles: Roles, scale: str, test_size: float | None, seed: Any
) -> TrainingRows:
    """Leave a folder's rows to Dask's workers, and fetch only samples."""
    if roles.groups or roles.time:
        raise ValueError("--groups and --time need all the rows here, so leave out --scheduler.")
    with naming(folder):
        table = SpreadTable(folder, test_size, seed)
        dataset, encoding = table.learn(roles, scale, notify)
        notify(f"The columns and the tuning go by a sample of {len(dataset.labels):,} rows.")
        test = None
        if test_size:
            X, y, weights = encoding.apply(table.sample(is_test=True))
            test = Rows(X, y, weights if encoding.weight else None, None)
        here = Rows.encoded(dataset, encoding.encoder)
        whole = Rows(*table.training_rows(encoding), None)
        return TrainingRows(encoding.encoder, dataset.column_fates, here, whole, test)
