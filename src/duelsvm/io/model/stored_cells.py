"""A `CellClassifier` in the model file: its tree, and each cell's model under a prefix."""

from typing import Any

import numpy as np
from sklearn.base import clone

from duelsvm.core.arrays import Array
from duelsvm.core.machine.model import Machine
from duelsvm.estimators.cells.classifier import CellClassifier
from duelsvm.estimators.cells.training import Cell, Cells
from duelsvm.estimators.parameters import check_parameters
from duelsvm.estimators.protocol import assemble, fitted_of, settings_of
from duelsvm.io.model.stored_classifier import (
    read_classes,
    read_costs,
    read_feature_names,
    restore_classifier,
    restore_template,
    store_classes,
    store_classifier,
    store_costs,
    store_template,
)
from duelsvm.storage.archive import Archive, ensure, matrix_entries, prefixed
from duelsvm.storage.values import to_json
from duelsvm.training.data.partition import MAX_BRANCHES, Partition


def store_cells(model: CellClassifier) -> tuple[dict[str, Any], dict[str, Array]]:
    """Give a fitted model's document and arrays."""
    fitted = fitted_of(model)
    tree, cells, estimator = fitted.partition, fitted.cells, store_template(model.estimator)
    # A cell's classes are numbers, and it has only some of them.
    own_parameters = {"gamma": fitted.gamma, "class_weight": None, "class_order": None, "n_jobs": 1}
    template = clone(model.estimator).set_params(**own_parameters)
    arrays = {
        "branches": np.array([node.n_duels if node else 0 for node in tree.nodes]),
        "cell_sizes": model.cell_sizes_,
    }
    for number, node in enumerate(tree.nodes):
        arrays |= matrix_entries(f"node{number}_centres", node.vectors) if node else {}
    stored: list[Any] = []
    for number, cell in enumerate(cells):
        part, own = (
            store_classifier(assemble(template, cell.parts))
            if cell.parts
            else (int(cell.classes[0]), {})
        )
        stored.append(part)
        arrays |= prefixed(f"cell{number}_", own)
    document = {
        "type": CellClassifier.__name__,
        "version": max(
            2, estimator["version"], *(it["version"] for it in stored if isinstance(it, dict))
        ),
        "estimator": estimator,
        "cell_size": int(model.cell_size),
        "gamma": model.gamma_,
        "shape_fit": [int(model.n_samples_fit_), int(model.n_features_in_)],
        "feature_names": to_json(list(getattr(model, "feature_names_in_", []))),
        "cells": stored,
    }
    store_classes(model.classes_, document, arrays)
    store_costs(fitted.costs, document, arrays)
    return document, arrays


def _read_partition(archive: Archive, n_cells: int, width: int) -> Partition:
    branches = archive.integers("branches", 0, MAX_BRANCHES + 1, None)
    waiting = 1 + np.cumsum(branches - 1)
    is_tree = len(waiting) and waiting[-1] == 0 and (waiting[:-1] > 0).all()
    ensure(is_tree and np.count_nonzero(branches == 0) == n_cells, "its cells are not a tree")
    return Partition(
        tuple(
            Machine.of_distances(archive.matrix(f"node{k}_centres", size, width)) if size else None
            for k, size in enumerate(branches.tolist())
        )
    )


def _read_cell(part: Any, archive: Archive, n_rows: int, n_classes: int, width: int) -> Cell:
    model = None if type(part) is int else restore_classifier(part, archive)
    classes = model.classes_ if model else np.array([part])
    are_known = classes.dtype.kind == "i" and 0 <= classes.min() <= classes.max() < n_classes
    ensure(are_known and (np.diff(classes) > 0).all(), "a cell's classes are impossible")
    if model:
        is_plain = model.support_vectors_.shape[1] == width and not part["spare_column"]
        ensure(is_plain, "a cell has the wrong number of features")
    return Cell(classes, n_rows, model and fitted_of(model))


def restore_cells(document: dict[str, Any], archive: Archive) -> CellClassifier:
    """Put the model together again, checking every part."""
    model = CellClassifier(restore_template(document["estimator"]), document["cell_size"])
    settings_of(model)
    check_parameters("the model", {"gamma": float(document["gamma"])})
    (n_rows, width), stored = document["shape_fit"], document["cells"]
    names, classes = read_feature_names(document, width), read_classes(document, archive)
    sizes = archive.integers("cell_sizes", 0, int(n_rows) + 1, len(stored)).tolist()
    cells = [
        _read_cell(part, archive.within(f"cell{number}_"), size, len(classes), width)
        for number, (part, size) in enumerate(zip(stored, sizes, strict=True))
    ]
    tree = _read_partition(archive, len(cells), width)
    gamma, costs = float(document["gamma"]), read_costs(document, archive, len(classes))
    return assemble(model, Cells(tree, cells, classes, gamma, (int(n_rows), width), names, costs))
