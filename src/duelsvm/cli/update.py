"""``duelsvm update``: add the classes of a file to a model, remove others, or give it costs."""

from typing import Any

import click
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from duelsvm.cli.console import check_output, show_facts
from duelsvm.core.arrays import Array, Matrix
from duelsvm.core.sparse import stacked
from duelsvm.formats.csv_layout import ReadOptions
from duelsvm.formats.dataset import labelled_rows
from duelsvm.formats.model_file import load, save
from duelsvm.formats.sources import naming
from duelsvm.formats.streaming import ModelReader
from duelsvm.models.classifier import Classifier, require
from duelsvm.models.limits import Use
from duelsvm.models.summary import describe
from duelsvm.table.labels import as_new_classes, matched_costs
from duelsvm.table.pipeline import unwrap
from duelsvm.table.values import listed

Encoded = tuple[Matrix, Array]  # rows as the classifier takes them, and their labels


def _read(model: BaseEstimator, data: str, target: str | None, reading: ReadOptions) -> Encoded:
    """Give a file's labelled rows, through the model's stored encoding."""
    reader = ModelReader(model, target=target, labelled=True)
    chunks = list(reader.chunks(data, reading))
    blocks = [chunk.X for chunk in chunks]
    X = pd.concat(blocks) if isinstance(blocks[0], pd.DataFrame) else stacked(blocks)
    y = np.concatenate([chunk.labels for chunk in chunks])
    with naming(data):
        has_label = labelled_rows(y)
        return X[has_label], as_new_classes(y[has_label], reader.classifier.classes_)


def _add_and_remove(
    classifier: Classifier, new: Encoded, old: Encoded | None, removed: list[Any]
) -> Any:
    """Give a classifier with other classes. One that is both removed and added is replaced."""
    X, y = new
    if not removed:
        return classifier.with_classes(X, y, old)
    # Removing first saves work and frees labels, but two classes must remain meanwhile.
    if len(classifier.classes_) - len(set(removed)) >= 2:
        if old is not None:
            X_old, y_old = old
            stays = ~np.isin(y_old, removed)
            old = X_old[stays], y_old[stays]
        return classifier.without_classes(removed).with_classes(X, y, old)
    replaced = set(removed) & set(y.tolist())
    if replaced:
        raise ValueError(
            f"Replacing {listed(sorted(replaced))} would keep none of the model's duels. "
            "Train a new model instead."
        )
    return classifier.with_classes(X, y, old).without_classes(removed)


def run(
    model: str,
    data: str | None,
    output: str,
    remove: tuple[str, ...],
    old: str | None,
    costs: dict[str, float],
    target: str | None,
    n_jobs: int | None,
    reading: ReadOptions,
) -> None:
    """Run the command."""
    check_output(output, model, data, old)
    if old and not data:
        raise click.UsageError("Give DATA with the new classes.")
    if not (data or remove or costs):
        raise click.UsageError("Give DATA with the new classes, or --remove or --cost.")
    loaded = load(model)
    whole = unwrap(loaded)
    classifier = whole.classifier

    changes = {}
    if data or remove:
        require(classifier, Use.UPDATE)
        removed = as_new_classes(list(remove), classifier.classes_).tolist()
        if removed:
            changes["Removed"] = listed(removed)
        if data:
            X, y = _read(loaded, data, target, reading)
            old_rows = _read(loaded, old, target, reading) if old else None
            classifier._set_n_jobs(n_jobs)
            classifier = _add_and_remove(classifier, (X, y), old_rows, removed)
            changes["Added"] = listed(np.unique(y).tolist())
        else:
            classifier = classifier.without_classes(removed)
        classifier._set_n_jobs(None)  # The limit on threads is not the saved model's.
    if costs:
        classifier = classifier.with_costs(matched_costs(costs, classifier.classes_))

    updated = whole.around(classifier, "classes" if changes else "costs")
    save(updated, output)
    show_facts(changes | describe(updated) | {"Saved": output})
