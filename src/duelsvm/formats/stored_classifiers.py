"""Fitted classifiers as JSON documents and arrays. `docs/model-format.md` describes them."""

from typing import Any

import numpy as np
from sklearn.base import clone

from duelsvm.core.arrays import Array
from duelsvm.core.kernels.functions import KERNELS, Kernel, function_of, is_precomputed
from duelsvm.core.machine.model import Machine
from duelsvm.models import KERNEL_ESTIMATORS
from duelsvm.models.cell_models import Cell, Cells
from duelsvm.models.cells import CellClassifier
from duelsvm.models.classifier import assemble, require
from duelsvm.models.kernel_classifier import KernelClassifier
from duelsvm.models.limits import Use
from duelsvm.models.open_set import EVEN, Evidence, KnownClasses, OpenSetClassifier
from duelsvm.models.svc import ImportedSVC
from duelsvm.models.validation import MAX_CLASSES, asks_for_probabilities, check_parameters
from duelsvm.storage import Archive, ensure, from_json, matrix_entries, prefixed, to_json
from duelsvm.strategies.referee import Referee
from duelsvm.strategies.row_loop import STRATEGIES
from duelsvm.training.partition import MAX_BRANCHES, Partition
from duelsvm.training.parts import UNKNOWN, Parts
from duelsvm.training.probabilities import Calibration

# A fitted classifier as a JSON document and arrays. `docs/model-format.md` describes them.
#
# Compiled code has no bounds checks, so reading verifies every shape and index that it will use.


CLASSIFIERS: dict[str, type[KernelClassifier]] = {
    entry.class_name: entry.load() for entry in KERNEL_ESTIMATORS
}
KERNELS_OF_VERSION_1 = ("linear", "poly", "rbf", "sigmoid", "precomputed")
MAX_FEATURES = 2**31 - 1


def store_template(model: KernelClassifier) -> dict[str, Any]:
    """Give a classifier's type and parameters."""
    if type(model) not in CLASSIFIERS.values():
        raise TypeError(f"Cannot save a {type(model).__name__}. Pickle the model.")
    parameters = {}
    for name, value in model.get_params().items():
        try:
            parameters[name] = to_json(value)
        except TypeError as error:
            raise TypeError(
                f"Cannot save the parameter {name!r}: {error}. Pickle the model."
            ) from None
    version = 1 if model.kernel in KERNELS_OF_VERSION_1 else 3
    return {"type": type(model).__name__, "version": version, "parameters": parameters}


def restore_template(document: dict[str, Any]) -> KernelClassifier:
    """Give an unfitted classifier with checked parameters."""
    parameters = {name: from_json(value) for name, value in document["parameters"].items()}
    template = CLASSIFIERS[document["type"]](**parameters)
    template._settings()
    return template


def store_classes(classes: Array, document: dict[str, Any], arrays: dict[str, Array]) -> None:
    """Add the classes: as an array, or to the document if they are objects."""
    if classes.dtype == object:
        document["classes"] = to_json(classes.tolist())
    else:
        arrays["classes"] = classes


def read_feature_names(document: dict[str, Any], width: int) -> Array | None:
    """Give the checked names, if there are any."""
    ensure(type(width) is int and 0 < width < MAX_FEATURES, "its number of features is impossible")
    if not (names := document["feature_names"]):
        return None
    are_sound = len(names) == width and all(isinstance(name, str) for name in names)
    ensure(are_sound, "its feature names do not fit")
    return np.array(names, object)


def store_costs(costs: Array | None, document: dict[str, Any], arrays: dict[str, Array]) -> None:
    """Add a model's costs, which an older reader would ignore."""
    if costs is not None:
        document |= {"version": 3, "has_costs": True}
        arrays["costs"] = costs


def read_costs(document: dict[str, Any], archive: Archive, n_classes: int) -> Array | None:
    """Give a model's costs, if it has any."""
    if not document.get("has_costs"):
        return None
    ensure(((costs := archive.floats("costs", n_classes)) > 0).all(), "its costs are impossible")
    return costs


def store_classifier(model: KernelClassifier) -> tuple[dict[str, Any], dict[str, Array]]:
    """Give a fitted classifier's document and arrays."""
    parts, template = model._record, store_template(model)
    machine, referee, calibration = parts.machine, parts.referee, parts.calibration
    if not calibration and asks_for_probabilities(model.probability):  # set after the fit
        template["parameters"]["probability"] = False
    document = {
        **template,
        "kernel": {**machine.kernel._asdict(), "kind": function_of(machine.kernel).name},
        "strategy": referee.strategy,
        "vcf_threshold": referee.threshold,
        "shape_fit": [int(length) for length in model.shape_fit_],
        "feature_names": to_json(list(getattr(model, "feature_names_in_", []))),
        "fit_status": model.fit_status_,
        "first_index": parts.first_index,
        "spare_column": parts.has_spare_column,
    }
    arrays = {
        **matrix_entries("vectors", machine.vectors),
        **matrix_entries("coefficients", machine.coefficients),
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
        **{f"pair_errors_{name}": errors for name, errors in parts.pair_errors.items()},
    }
    store_classes(model.classes_, document, arrays)
    if parts.class_sizes is not None:
        arrays["class_sizes"] = parts.class_sizes
    if parts.is_compressed:
        document["compressed"] = True
    # Version 1 would take a basis for each class's own vectors, and ignore two classes' offset.
    has_offset = calibration and referee.n_classes == 2 and len(calibration.sigmoids)
    document["version"] = max(template["version"], 2 if parts.is_compressed or has_offset else 1)
    store_costs(parts.costs, document, arrays)
    if calibration:
        if not calibration.follows_winner:
            document |= {"version": 3, "follows_winner": False}
        arrays["calibration_sigmoids"] = calibration.sigmoids
        arrays["calibration_slope"] = np.array([calibration.shared_slope])
        arrays["calibration_blend"] = calibration.blend
    return document, arrays


def read_classes(document: dict[str, Any], archive: Archive) -> Array:
    """Give the checked classes."""
    if "classes" in document:
        classes = np.fromiter(from_json(document["classes"]), object)
    else:
        classes = archive.array("classes", "biufUSmM", (None,))
    ensure(
        2 <= len(set(classes.tolist())) == len(classes) <= MAX_CLASSES, "its classes are impossible"
    )
    return classes


def _read_referee(
    document: dict[str, Any], archive: Archive, n_classes: int
) -> tuple[Referee, dict[str, Array]]:
    """Give the referee and the known pair errors."""
    strategy, threshold = document["strategy"], document["vcf_threshold"]
    check_parameters("the model", {"strategy": strategy, "vcf_threshold": threshold})
    entrants = archive.integers("entrants", 0, n_classes, None)
    ensure(2 <= len(set(entrants.tolist())) == len(entrants), "its entrants are impossible")
    definition, n_pairs = STRATEGIES[strategy].among(n_classes), n_classes * (n_classes - 1) // 2
    family = definition.family
    n_nodes = len(entrants) - 1 if family.grow_tree else 0
    children = archive.integers("children", -n_classes, n_nodes, n_nodes, 2).astype(np.int64)
    if n_nodes:
        each_once = sorted(children.ravel()) == sorted([*~entrants, *range(1, n_nodes)])
        downward = ((children < 0) | (children > np.arange(n_nodes)[:, None])).all()
        ensure(each_once and downward, "its tree is not a tree")
    sigmoids = archive.floats("node_sigmoids", None, 2)
    n_sigmoids = family.count_duels(n_classes, children) * family.keeps_sigmoids
    needs_sigmoids = definition.needs_sigmoids or "calibration_blend" in archive
    ensure(len(sigmoids) in (n_sigmoids, n_sigmoids * needs_sigmoids), "its tree lacks sigmoids")

    names = [name for name in ("cv", "support", "margin") if f"pair_errors_{name}" in archive]
    pair_errors = {name: archive.floats(f"pair_errors_{name}", n_pairs) for name in names}
    errors = archive.floats("order_errors", n_pairs * definition.needs_pair_errors)
    in_range = all(
        ((each >= 0) & (each <= 1 + 1e-9)).all() for each in (errors, *pair_errors.values())
    )
    is_ordered = "support" in names or not (names or len(errors))
    ensure(
        in_range and is_ordered and (family.is_pairwise or not names),
        "its pair errors are impossible",
    )
    referee = Referee(
        strategy,
        n_classes,
        entrants.astype(np.int64),
        threshold=float(threshold),
        errors=errors,
        support_ratios=pair_errors.get("support", np.empty(0)),
        children=children,
        sigmoids=sigmoids,
    )
    return referee, pair_errors


def _read_machine(
    document: dict[str, Any], archive: Archive, n_duels: int, per_duel: int
) -> Machine:
    name, numbers = (
        document["kernel"]["kind"],
        {key: document["kernel"][key] for key in Kernel._fields[1:]},
    )
    check_parameters("the model", {"kernel": name, **numbers})
    gamma, coef0, degree = numbers.values()
    kernel = Kernel(KERNELS[name].number, float(gamma), float(coef0), int(degree))
    n_rows, width = document["shape_fit"]
    is_lookup, n_planes = is_precomputed(kernel), n_duels * per_duel
    support = archive.integers("support", 0, min(n_rows, width) if is_lookup else n_rows, None)
    shape = (0, 0) if is_lookup else (len(support), width + bool(document["spare_column"]))
    return Machine(
        kernel,
        archive.matrix("vectors", *shape),
        support,
        archive.csr("coefficients", n_planes, len(support)),
        archive.floats("biases", n_planes),
        archive.floats("scales", n_planes if per_duel == 2 else 0),
    )


def _read_calibration(
    document: dict[str, Any], archive: Archive, referee: Referee, is_asked: bool
) -> Calibration | None:
    if not any(f"calibration_{part}" in archive for part in ("sigmoids", "slope", "blend")):
        ensure(not is_asked, "it was fitted with probabilities, but has lost its calibration")
        return None
    has_two_views = referee.n_classes > 2 and not referee.family.keeps_sigmoids
    sigmoids = archive.floats("calibration_sigmoids", None, 2)
    counts = (referee.n_duels,) if has_two_views else (0, referee.n_duels)
    ensure(len(sigmoids) in counts, "its calibration does not fit its duels")
    return Calibration(
        sigmoids,
        float(archive.floats("calibration_slope", 1)[0]),
        archive.floats("calibration_blend", 1 + has_two_views),
        bool(document.get("follows_winner", True)),
    )


def restore_classifier(document: dict[str, Any], archive: Archive) -> KernelClassifier:
    """Put a classifier together again, checking every part."""
    template, (n_rows, width) = restore_template(document), document["shape_fit"]
    ensure(type(n_rows) is int, "its number of rows is impossible")
    per_duel, feature_names = (
        template._settings().learner.n_planes,
        read_feature_names(document, width),
    )
    is_imported = isinstance(template, ImportedSVC)
    ensure(is_imported or not document["spare_column"], "its width is impossible")
    classes = read_classes(document, archive)
    referee, pair_errors = _read_referee(document, archive, len(classes))
    machine = _read_machine(document, archive, referee.n_duels, per_duel)
    n_support = archive.integers("n_support", 0, len(machine.support) + 1, len(classes))
    ensure(n_support.sum() == len(machine.support), "its support vectors do not add up")
    can_win = np.isin(np.arange(len(classes)), referee.entrants) | (n_support == 0)
    ensure(can_win.all(), "one of its classes has vectors, but cannot win")
    parts = Parts(
        classes=classes,
        machine=machine,
        referee=referee,
        n_support=n_support,
        shape_fit=(n_rows, width),
        pair_errors=pair_errors,
        calibration=_read_calibration(
            document, archive, referee, asks_for_probabilities(template.probability)
        ),
        feature_names=feature_names,
        class_weight=archive.floats("class_weight", len(classes)),
        n_iter=archive.array("n_iter", "i", (len(machine.biases),)),
        fit_status=int(document["fit_status"]),
        first_index=int(bool(document["first_index"])) if is_imported else 1,
        class_sizes=archive.integers("class_sizes", UNKNOWN, n_rows + 1, len(classes))
        if "class_sizes" in archive
        else None,
        is_compressed=bool(document.get("compressed")),
        costs=read_costs(document, archive, len(classes)),
    )
    return assemble(template, parts)


# A `CellClassifier` in the model file: its tree, and each cell's model under a prefix.


def store_cells(model: CellClassifier) -> tuple[dict[str, Any], dict[str, Array]]:
    """Give a fitted model's document and arrays."""
    fitted = model._record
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
    return Cell(classes, n_rows, model and model._record)


def restore_cells(document: dict[str, Any], archive: Archive) -> CellClassifier:
    """Put the model together again, checking every part."""
    model = CellClassifier(restore_template(document["estimator"]), document["cell_size"])
    model._settings()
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


# An `OpenSetClassifier` in the model file: its estimator, its threshold, and the evidence.


PARAMETERS = ("reject_rate", "unknown_label", "cv")


def store_open_set(model: OpenSetClassifier) -> tuple[dict[str, Any], dict[str, Array]]:
    """Give a fitted model's document and arrays."""
    evidence, (fitted, arrays) = model._record.evidence, store_classifier(model.estimator_)
    document = {
        "type": OpenSetClassifier.__name__,
        "version": max(2, fitted["version"]),
        "estimator": store_template(model.estimator),
        "parameters": {name: to_json(getattr(model, name)) for name in PARAMETERS},
        "threshold": to_json(float(model.threshold_)),
        "fitted": fitted,
    }
    if evidence.blend != EVEN:
        document |= {"version": 3, "blend": evidence.blend}
    return document, arrays | {
        "evidence_signs": evidence.signs,
        "evidence_labels": evidence.labels,
        "evidence_weights": evidence.weights,
    }


def restore_open_set(document: dict[str, Any], archive: Archive) -> OpenSetClassifier:
    """Put the model together again, checking every part."""
    parameters = {name: from_json(document["parameters"][name]) for name in PARAMETERS}
    model = OpenSetClassifier(restore_template(document["estimator"]), **parameters)
    model._settings()
    svm, signs = (
        restore_classifier(document["fitted"], archive),
        archive.floats("evidence_signs", None, 2),
    )
    require(svm, Use.OPEN_SET)
    ensure(hasattr(svm, "predict_proba"), "it has lost its probabilities")
    labels = archive.integers("evidence_labels", 0, len(svm.classes_), len(signs))
    weights, threshold = (
        archive.floats("evidence_weights", len(signs)),
        float(from_json(document["threshold"])),
    )
    ensure((weights > 0).all() and not np.isnan(threshold), "its threshold is impossible")
    ensure(0 <= (blend := float(document.get("blend", EVEN))) <= 1, "its blend is impossible")
    model = assemble(model, KnownClasses(svm, Evidence(signs, labels, weights, blend)))
    model.threshold_ = threshold
    return model
