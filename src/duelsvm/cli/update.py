"""``duelsvm update``."""

import logging
import warnings
from collections.abc import Collection
from typing import Any, NamedTuple

import click
import numpy as np
import pandas as pd
import scipy.sparse as sp

from duelsvm.cli import options as shared
from duelsvm.cli.console import check_output, show_facts
from duelsvm.cli.description import describe
from duelsvm.core.arrays import Array
from duelsvm.formats.csv_layout import ReadOptions
from duelsvm.formats.dataset import labelled_rows
from duelsvm.formats.model_file import load, save
from duelsvm.formats.sources import naming
from duelsvm.formats.streaming import ModelReader
from duelsvm.models.classifier import require
from duelsvm.models.kernel_classifier import use_threads
from duelsvm.models.limits import Use
from duelsvm.models.update import StandInWarning
from duelsvm.table.labels import as_new_classes, matched_costs
from duelsvm.table.pipeline import unwrap
from duelsvm.table.values import listed

logger = logging.getLogger(__name__)

# Adding the classes of a file to a model, and removing others.


class Update(NamedTuple):
    """The new model, and the classes that went and came."""

    model: Any
    removed: list[Any]
    added: list[Any]


def _read(
    model: Any,
    data: str,
    target: str | None,
    options: ReadOptions,
) -> tuple[Any, Array]:
    """Give a file's labelled rows, through the model's stored encoding."""
    reader = ModelReader(model, target=target, labelled=True)
    blocks, labels, *_ = zip(
        *reader.chunks(
            data,
            options,
        ),
        strict=True,
    )
    if sp.issparse(blocks[0]):
        X = sp.vstack(blocks, format="csr")
    else:
        X = pd.concat(blocks) if isinstance(blocks[0], pd.DataFrame) else np.vstack(blocks)
    with naming(data):
        has_label = labelled_rows(
            y := np.concatenate(labels),
            None,
        )
        return X[has_label], as_new_classes(y[has_label], reader.classifier.classes_)


def _grown(
    classifier: Any,
    X: Any,
    y: Array,
    old: Any,
) -> Any:
    with warnings.catch_warnings(record=True, action="always") as caught:
        classifier = classifier.with_classes(X, y, old)
    for it in caught:
        logger.warning(f"{it.message}" + " Use --old DATA." * (it.category is StandInWarning))
    return classifier


def update_model(
    model: Any,
    data: str | None,
    remove: Collection[str],
    options: ReadOptions,
    *,
    old: str | None = None,
    target: str | None = None,
    n_jobs: int | None = None,
) -> Update:
    """Give a model with other classes. One that is both removed and added is replaced."""
    whole = unwrap(model)
    if not (data or remove):
        return Update(model, [], [])
    require(classifier := whole.classifier, Use.UPDATE)
    before, added = classifier.classes_, []
    removed = leaving = as_new_classes(list(remove), before).tolist()
    if data:
        X, y = _read(
            model,
            data,
            target,
            options,
        )
        rows, added = (
            _read(
                model,
                old,
                target,
                options,
            )
            if old
            else None,
            np.unique(y).tolist(),
        )
        # Removing first saves work and frees labels, but two classes must remain meanwhile.
        can_leave_first = len(before) - len(set(leaving)) >= 2
        if (replaced := set(leaving) & set(added)) and not can_leave_first:
            raise ValueError(
                f"Replacing {listed(sorted(replaced))} would keep none of the model's duels. "
                "Train a new model instead."
            )
        if leaving and can_leave_first:
            classifier, leaving = classifier.without_classes(leaving), []
            if rows:
                stays = np.isin(rows[1], classifier.classes_) | ~np.isin(rows[1], before)
                rows = rows[0][stays], rows[1][stays]
        classifier = _grown(
            use_threads(classifier, n_jobs),
            X,
            y,
            rows,
        )
    classifier = use_threads(classifier.without_classes(leaving) if leaving else classifier, None)
    return Update(whole.around(classifier), removed, added)


def with_named_costs(model: Any, costs: dict[str, float]) -> Any:
    """Give a model these costs in place of any that it had, with labels as a user writes them."""
    whole = unwrap(model)
    return whole.around(
        whole.classifier.with_costs(matched_costs(costs, whole.classifier.classes_))
    )


def run(
    model: str,
    data: str | None,
    output: str,
    remove: tuple[str, ...],
    old: str | None,
    costs: dict[str, float],
    target: str | None,
    n_jobs: int | None,
    **options: Any,
) -> None:
    """Run the command."""
    check_output(output, filter(None, [model, data, old]))
    if not data and (old or not (remove or costs)):
        raise click.UsageError(
            "Give DATA with the new classes" + ("." if old else ", or --remove or --cost.")
        )

    read_options = shared.take_read_options(options)
    new, removed, added = update_model(
        load(model), data, remove, read_options, old=old, target=target, n_jobs=n_jobs
    )
    new = with_named_costs(new, costs) if costs else new
    save(new, output)
    changes = {name: listed(it) for name, it in {"Removed": removed, "Added": added}.items() if it}
    show_facts(changes | describe(new) | {"Saved": output})
