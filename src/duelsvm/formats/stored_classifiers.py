"""Fitted classifiers as JSON documents and arrays. `docs/model-format.md` describes them.

Compiled code has no bounds checks, so reading verifies every shape and index that it will use.
"""

from operator import itemgetter

import numpy as np
from sklearn.base import BaseEstimator, clone

from duelsvm import storage
from duelsvm.core.arrays import Array
from duelsvm.core.kernels.functions import KERNELS, Kernel, function_of, is_precomputed
from duelsvm.core.machine.model import Machine
from duelsvm.models.cell_models import Cell, Cells
from duelsvm.models.cells import CellClassifier
from duelsvm.models.classifier import Classifier, assemble, require
from duelsvm.models.kernel_classifier import KernelClassifier
from duelsvm.models.limits import Use
from duelsvm.models.open_set import Evidence, KnownClasses, OpenSetClassifier
from duelsvm.models.svc import KERNEL_CLASSIFIERS, ImportedSVC
from duelsvm.models.validation import MAX_CLASSES, asks_for_probabilities, check_parameters
from duelsvm.storage import Archive, Document, Stored, ensure, from_json, prefixed, to_json
from duelsvm.strategies.referee import Referee
from duelsvm.strategies.row_loop import STRATEGIES
from duelsvm.training.partition import MAX_BRANCHES, Partition
from duelsvm.training.parts import UNKNOWN, Parts
from duelsvm.training.probabilities import Calibration

MAX_FEATURES = 2**31 - 1
OPEN_SET_PARAMETERS = ("reject_rate", "unknown_label", "cv")


def store_classifier(model: BaseEstimator) -> Stored:
    """Give a fitted classifier's document and arrays."""
    require(model, Use.SAVE)
    if type(model) in KERNEL_CLASSIFIERS:
        return _store_svm(model)
    if type(model) is CellClassifier:
        return _store_cells(model)
    if type(model) is OpenSetClassifier:
        return _store_open_set(model)
    raise TypeError(f"A model file has no place for a {type(model).__name__}. Use pickle or skops.")


def restore_classifier(document: Document, archive: Archive) -> Classifier:
    """Put a classifier together again, checking every part."""
    if document["type"] == "CellClassifier":
        return _restore_cells(document, archive)
    if document["type"] == "OpenSetClassifier":
        return _restore_open_set(document, archive)
    return _restore_svm(document, archive)


# What several kinds of classifier have.


def _store_estimator(svm: KernelClassifier) -> Document:
    """Give an SVM's type and parameters."""
    if type(svm) not in KERNEL_CLASSIFIERS:
        raise TypeError(f"Cannot save a {type(svm).__name__}. Pickle the model.")
    parameters = {}
    for name, value in svm.get_params().items():
        try:
            parameters[name] = to_json(value)
        except TypeError as error:
            message = f"Cannot save the parameter {name!r}: {error}. Pickle the model."
            raise TypeError(message) from None
    return {"type": type(svm).__name__, "parameters": parameters}


def _restore_estimator(document: Document) -> KernelClassifier:
    """Give an unfitted SVM, with its parameters checked."""
    kinds = {kind.__name__: kind for kind in KERNEL_CLASSIFIERS}
    parameters = {name: from_json(value) for name, value in document["parameters"].items()}
    svm = kinds[document["type"]](**parameters)
    svm._settings()
    return svm


def _store_common(model: Classifier, fitted: Parts | Cells) -> Stored:
    """Give the shape of the training data, the features' names, the classes and their costs."""
    document = {
        "shape_fit": [int(length) for length in fitted.shape_fit],
        "feature_names": to_json(list(getattr(model, "feature_names_in_", []))),
        "has_costs": fitted.costs is not None,
    }
    arrays = {}
    if model.classes_.dtype == object:
        document["classes"] = to_json(model.classes_.tolist())
    else:
        arrays["classes"] = model.classes_
    if fitted.costs is not None:
        arrays["costs"] = fitted.costs
    return document, arrays


def _read_common(
    document: Document, archive: Archive
) -> tuple[tuple[int, int], Array | None, Array, Array | None]:
    """Give back, in that order, what `_store_common` stored."""
    n_rows, width = document["shape_fit"]
    ensure(type(n_rows) is int, "its number of rows is impossible")
    ensure(type(width) is int and 0 < width < MAX_FEATURES, "its number of features is impossible")
    if "classes" in document:
        classes = np.fromiter(from_json(document["classes"]), object)
    else:
        classes = archive.array("classes", "biufUSmM", (None,))
    are_distinct = len(set(classes.tolist())) == len(classes)
    ensure(are_distinct and 2 <= len(classes) <= MAX_CLASSES, "its classes are impossible")
    costs = archive.floats("costs", len(classes)) if document["has_costs"] else None
    ensure(costs is None or (costs > 0).all(), "its costs are impossible")
    return (n_rows, width), storage.read_feature_names(document, width), classes, costs


# An `SVC`, an `NPSVC`, or a model from LIBSVM.


def _store_svm(model: KernelClassifier) -> Stored:
    parts = model._record
    machine = parts.machine
    referee = parts.referee
    calibration = parts.calibration

    estimator = _store_estimator(model)
    if calibration is None and asks_for_probabilities(model.probability):  # set after the fit
        estimator["parameters"]["probability"] = False
    document, arrays = _store_common(model, parts)
    document |= {
        "kernel": machine.kernel._asdict() | {"kind": function_of(machine.kernel).name},
        "strategy": referee.strategy,
        "vcf_threshold": referee.threshold,
        "fit_status": model.fit_status_,
        "first_index": parts.first_index,
        "spare_column": parts.has_spare_column,
        "compressed": parts.is_compressed,
        "follows_winner": calibration is None or bool(calibration.follows_winner),
    }
    arrays |= {
        **storage.matrix_entries("vectors", machine.vectors),
        **storage.matrix_entries("coefficients", machine.coefficients),
        "support": machine.support,
        "biases": machine.biases,
        "scales": machine.scales,
        "n_support": model.n_support_,
        "n_iter": model.n_iter_,
        "class_weight": model.class_weight_,
        "entrants": referee.entrants,
        "children": referee.children,
        "node_sigmoids": referee.sigmoids,
        "order_errors": referee.errors,
        **prefixed("pair_errors_", parts.pair_errors),
    }
    if machine.centre is not None:
        arrays["vectors_centre"] = machine.centre
    if parts.class_sizes is not None:
        arrays["class_sizes"] = parts.class_sizes
    if calibration is not None:
        arrays["calibration_sigmoids"] = calibration.sigmoids
        arrays["calibration_slope"] = np.array([calibration.shared_slope])
        arrays["calibration_blend"] = calibration.blend
    return estimator | document, arrays


def _read_errors(archive: Archive, name: str, n_pairs: int) -> Array:
    errors = archive.floats(name, n_pairs)
    ensure(((errors >= 0) & (errors <= 1 + 1e-9)).all(), "its pair errors are impossible")
    return errors


def _read_referee(
    document: Document, archive: Archive, n_classes: int
) -> tuple[Referee, dict[str, Array]]:
    """Give the referee, and each known estimate of the pairs' errors."""
    check_parameters("the model", {key: document[key] for key in ("strategy", "vcf_threshold")})
    strategy = STRATEGIES[document["strategy"]].among(n_classes)
    family = strategy.family
    entrants = archive.integers("entrants", 0, n_classes, None)
    ensure(2 <= len(set(entrants.tolist())) == len(entrants), "its entrants are impossible")

    # Each of a node's two children is a later node, or ``~label`` for a class.
    n_nodes = len(entrants) - 1 if family.grow_tree else 0
    children = archive.integers("children", -n_classes, n_nodes, n_nodes, 2).astype(np.int64)
    if n_nodes:
        has_each_once = sorted(children.ravel()) == sorted([*~entrants, *range(1, n_nodes)])
        goes_down = ((children < 0) | (children > np.arange(n_nodes)[:, None])).all()
        ensure(has_each_once and goes_down, "its tree is not a tree")

    # A tree has a sigmoid for every node, or for none if nothing needs them.
    sigmoids = archive.floats("node_sigmoids", None, 2)
    if len(sigmoids) or strategy.needs_sigmoids or "calibration_blend" in archive:
        n_sigmoids = family.count_duels(n_classes, children) if family.keeps_sigmoids else 0
        ensure(len(sigmoids) == n_sigmoids, "its tree lacks sigmoids")

    # Only pairs have errors. The support ratios come with any, since they settle their ties.
    n_pairs = n_classes * (n_classes - 1) // 2
    pair_errors = {
        name: _read_errors(archive, f"pair_errors_{name}", n_pairs)
        for name in ("cv", "support", "margin")
        if f"pair_errors_{name}" in archive
    }
    errors = _read_errors(archive, "order_errors", n_pairs if strategy.needs_pair_errors else 0)
    if pair_errors or len(errors):
        ensure(family.is_pairwise and "support" in pair_errors, "its pair errors are impossible")

    referee = Referee(
        document["strategy"],
        n_classes,
        entrants.astype(np.int64),
        threshold=float(document["vcf_threshold"]),
        errors=errors,
        support_ratios=pair_errors.get("support", np.empty(0)),
        children=children,
        sigmoids=sigmoids,
    )
    return referee, pair_errors


def _read_machine(document: Document, archive: Archive, n_duels: int, per_duel: int) -> Machine:
    """Read the kernel, the vectors, and `per_duel` planes for each duel."""
    kind, gamma, coef0, degree = itemgetter("kind", "gamma", "coef0", "degree")(document["kernel"])
    parameters = {"kernel": kind, "gamma": gamma, "coef0": coef0, "degree": degree}
    check_parameters("the model", parameters)
    kernel = Kernel(KERNELS[kind].number, float(gamma), float(coef0), int(degree))
    n_rows, width = document["shape_fit"]
    if is_precomputed(kernel):  # There are no vectors: `support` picks columns of the input.
        support = archive.integers("support", 0, min(n_rows, width), None)
        vectors = archive.matrix("vectors", 0, 0)
    else:
        support = archive.integers("support", 0, n_rows, None)
        n_columns = width + 1 if document["spare_column"] else width
        vectors = archive.matrix("vectors", len(support), n_columns)
    n_planes = n_duels * per_duel
    coefficients = archive.csr("coefficients", n_planes, len(support))
    biases = archive.floats("biases", n_planes)
    scales = archive.floats("scales", n_planes if per_duel == 2 else 0)
    centre = None
    if "vectors_centre" in archive:
        centre = archive.floats("vectors_centre", vectors.shape[1])
    return Machine(kernel, vectors, support, coefficients, biases, scales, centre)


def _read_calibration(document: Document, archive: Archive, referee: Referee) -> Calibration | None:
    if not any(f"calibration_{part}" in archive for part in ("sigmoids", "slope", "blend")):
        return None
    # Many classes blend the duels' own sigmoids with a shared one, unless a tree keeps its own.
    blends_two = referee.n_classes > 2 and not referee.family.keeps_sigmoids
    sigmoids = archive.floats("calibration_sigmoids", None, 2)
    if blends_two or len(sigmoids):
        ensure(len(sigmoids) == referee.n_duels, "its calibration does not fit its duels")
    slope = float(archive.floats("calibration_slope", 1)[0])
    blend = archive.floats("calibration_blend", 2 if blends_two else 1)
    return Calibration(sigmoids, slope, blend, bool(document["follows_winner"]))


def _restore_svm(document: Document, archive: Archive) -> KernelClassifier:
    estimator = _restore_estimator(document)
    is_imported = isinstance(estimator, ImportedSVC)
    ensure(is_imported or not document["spare_column"], "its width is impossible")
    (n_rows, width), names, classes, costs = _read_common(document, archive)
    n_classes = len(classes)

    referee, pair_errors = _read_referee(document, archive, n_classes)
    planes_per_duel = estimator._settings().learner.n_planes
    machine = _read_machine(document, archive, referee.n_duels, planes_per_duel)
    calibration = _read_calibration(document, archive, referee)
    if calibration is None and asks_for_probabilities(estimator.probability):
        raise ValueError("it was fitted with probabilities, but has lost its calibration")

    n_support = archive.integers("n_support", 0, len(machine.support) + 1, n_classes)
    ensure(n_support.sum() == len(machine.support), "its support vectors do not add up")
    can_win = np.isin(np.flatnonzero(n_support), referee.entrants)
    ensure(can_win.all(), "one of its classes has vectors, but cannot win")
    class_sizes = None
    if "class_sizes" in archive:
        class_sizes = archive.integers("class_sizes", UNKNOWN, n_rows + 1, n_classes)

    parts = Parts(
        classes=classes,
        machine=machine,
        referee=referee,
        n_support=n_support,
        shape_fit=(n_rows, width),
        pair_errors=pair_errors,
        calibration=calibration,
        feature_names=names,
        class_weight=archive.floats("class_weight", n_classes),
        n_iter=archive.array("n_iter", "i", (len(machine.biases),)),
        fit_status=int(document["fit_status"]),
        first_index=0 if is_imported and not document["first_index"] else 1,
        class_sizes=class_sizes,
        is_compressed=bool(document["compressed"]),
        costs=costs,
    )
    return assemble(estimator, parts)


# A `CellClassifier`: its tree, and each cell's SVM under a prefix.


def _store_cells(model: CellClassifier) -> Stored:
    fitted = model._record
    estimator = _store_estimator(model.estimator)
    document, arrays = _store_common(model, fitted)
    nodes = fitted.partition.nodes
    arrays["cell_sizes"] = model.cell_sizes_
    arrays["branches"] = np.array([0 if node is None else node.n_duels for node in nodes])
    for number, node in enumerate(nodes):
        if node is not None:
            arrays |= storage.matrix_entries(f"node{number}_centres", node.vectors)

    # A cell's classes are numbers, and it has only some of them, so no parameter may name one.
    cell_estimator = clone(model.estimator).set_params(
        gamma=fitted.gamma, class_weight=None, class_order=None, n_jobs=1
    )
    cells: list[Document | int] = []
    for number, cell in enumerate(fitted.cells):
        if cell.parts is None:
            cells.append(int(cell.classes[0]))
        else:
            cell_document, cell_arrays = _store_svm(assemble(cell_estimator, cell.parts))
            cells.append(cell_document)
            arrays |= prefixed(f"cell{number}_", cell_arrays)

    document |= {
        "type": "CellClassifier",
        "estimator": estimator,
        "cell_size": int(model.cell_size),
        "gamma": model.gamma_,
        "cells": cells,
    }
    return document, arrays


def _read_partition(archive: Archive, n_cells: int, width: int) -> Partition:
    # Each node comes before its branches, so the count of nodes still to come ends at its first 0.
    branches = archive.integers("branches", 0, MAX_BRANCHES + 1, None)
    to_come = 1 + np.cumsum(branches - 1)
    is_tree = len(to_come) > 0 and to_come[-1] == 0 and (to_come[:-1] > 0).all()
    ensure(is_tree and np.count_nonzero(branches == 0) == n_cells, "its cells are not a tree")
    nodes = [
        Machine.of_distances(archive.matrix(f"node{number}_centres", size, width)) if size else None
        for number, size in enumerate(branches.tolist())
    ]
    return Partition(tuple(nodes))


def _read_cell(
    entry: Document | int, archive: Archive, n_rows: int, n_classes: int, width: int
) -> Cell:
    """Read a cell's SVM, or the number of its only class."""
    if isinstance(entry, int):
        cell = Cell(np.array([entry]), n_rows, None)
    else:
        svm = _restore_svm(entry, archive)
        fits = svm.support_vectors_.shape[1] == width and not entry["spare_column"]
        ensure(fits, "a cell has the wrong number of features")
        cell = Cell(svm.classes_, n_rows, svm._record)
    classes = cell.classes
    are_known = classes.dtype.kind == "i" and 0 <= classes.min() <= classes.max() < n_classes
    ensure(are_known and (np.diff(classes) > 0).all(), "a cell's classes are impossible")
    return cell


def _restore_cells(document: Document, archive: Archive) -> CellClassifier:
    model = CellClassifier(_restore_estimator(document["estimator"]), document["cell_size"])
    model._settings()
    gamma = float(document["gamma"])
    check_parameters("the model", {"gamma": gamma})
    (n_rows, width), names, classes, costs = _read_common(document, archive)

    entries = document["cells"]
    sizes = archive.integers("cell_sizes", 0, n_rows + 1, len(entries)).tolist()
    cells = [
        _read_cell(entry, archive.within(f"cell{number}_"), sizes[number], len(classes), width)
        for number, entry in enumerate(entries)
    ]
    partition = _read_partition(archive, len(cells), width)
    return assemble(model, Cells(partition, cells, classes, gamma, (n_rows, width), names, costs))


# An `OpenSetClassifier`: its SVM, its threshold, and the held-out rows that set the threshold.


def _store_open_set(model: OpenSetClassifier) -> Stored:
    evidence = model._record.evidence
    svm, arrays = _store_svm(model.estimator_)
    document = {
        "type": "OpenSetClassifier",
        "estimator": _store_estimator(model.estimator),
        "parameters": {name: to_json(getattr(model, name)) for name in OPEN_SET_PARAMETERS},
        "threshold": to_json(float(model.threshold_)),
        "blend": evidence.blend,
        "fitted": svm,
    }
    arrays["evidence_signs"] = evidence.signs
    arrays["evidence_labels"] = evidence.labels
    arrays["evidence_weights"] = evidence.weights
    return document, arrays


def _restore_open_set(document: Document, archive: Archive) -> OpenSetClassifier:
    parameters = {name: from_json(document["parameters"][name]) for name in OPEN_SET_PARAMETERS}
    model = OpenSetClassifier(_restore_estimator(document["estimator"]), **parameters)
    model._settings()
    svm = _restore_svm(document["fitted"], archive)
    require(svm, Use.OPEN_SET)
    ensure(hasattr(svm, "predict_proba"), "it has lost its probabilities")

    signs = archive.floats("evidence_signs", None, 2)
    labels = archive.integers("evidence_labels", 0, len(svm.classes_), len(signs))
    weights = archive.floats("evidence_weights", len(signs))
    threshold = float(from_json(document["threshold"]))
    ensure((weights > 0).all() and not np.isnan(threshold), "its threshold is impossible")
    blend = float(document["blend"])
    ensure(0 <= blend <= 1, "its blend is impossible")

    model = assemble(model, KnownClasses(svm, Evidence(signs, labels, weights, blend)))
    model.threshold_ = threshold
    return model
