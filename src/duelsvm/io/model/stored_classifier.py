"""A fitted classifier as a JSON document and arrays. `docs/model-format.md` describes them.

Compiled code has no bounds checks, so reading verifies every shape and index that it will use.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.core.kernels.functions import KERNEL_NAMES, PRECOMPUTED, Kernel
from duelsvm.core.machine.model import Machine
from duelsvm.estimators.base import Fitted
from duelsvm.estimators.inputs import MAX_CLASSES
from duelsvm.estimators.kernel_classifier import KernelClassifier
from duelsvm.estimators.npsvc import NPSVC
from duelsvm.estimators.parameters import check_parameters
from duelsvm.estimators.svc import SVC
from duelsvm.io.libsvm_model import ImportedSVC
from duelsvm.io.model.archive import Archive, matrix_entries, require
from duelsvm.io.model.values import from_json, to_json
from duelsvm.strategies.catalogue import STRATEGIES
from duelsvm.strategies.referee import Referee, family_of
from duelsvm.training.calibration.probabilities import Calibration

CLASSIFIERS: dict[str, type[KernelClassifier]] = {
    "SVC": SVC,
    "NPSVC": NPSVC,
    "ImportedSVC": ImportedSVC,
}
MAX_FEATURES = 2**31 - 1


def store_classifier(model: KernelClassifier) -> tuple[dict[str, Any], dict[str, Array]]:
    """Take a fitted classifier apart."""
    machine, referee, calibration = model._fitted.machine, model._referee, model._fitted.calibration
    parameters = {}
    for name, value in model.get_params().items():
        try:
            parameters[name] = to_json(value)
        except TypeError as error:
            raise TypeError(
                f"Cannot save the parameter {name!r}: {error}. Pickle the model."
            ) from None
    document = {
        "type": type(model).__name__,
        "parameters": parameters,
        "kernel": {**machine.kernel._asdict(), "kind": KERNEL_NAMES[machine.kernel.kind]},
        "strategy": referee.strategy,
        "vcf_threshold": referee.threshold,
        "shape_fit": [int(length) for length in model.shape_fit_],
        "feature_names": to_json(list(getattr(model, "feature_names_in_", []))),
        "fit_status": model.fit_status_,
        "first_index": getattr(model, "first_index", 1),
        "spare_column": isinstance(model, ImportedSVC) and model._is_open_ended,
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
        **{f"pair_errors_{name}": errors for name, errors in model._fitted.pair_errors.items()},
    }
    if model.classes_.dtype == object:
        document["classes"] = to_json(model.classes_.tolist())
    else:
        arrays["classes"] = model.classes_
    if calibration:
        arrays["calibration_sigmoids"] = calibration.sigmoids
        arrays["calibration_slope"] = np.array([calibration.shared_slope])
        arrays["calibration_blend"] = calibration.blend
    return document, arrays


def _read_classes(document: dict[str, Any], archive: Archive) -> Array:
    if "classes" in document:
        classes = np.fromiter(from_json(document["classes"]), object)
    else:
        classes = archive.array("classes", "biufUSmM", (None,))
    require(
        2 <= len(set(classes.tolist())) == len(classes) <= MAX_CLASSES, "its classes are impossible"
    )
    return classes


def _read_referee(
    document: dict[str, Any], archive: Archive, n_classes: int
) -> tuple[Referee, dict[str, Array], int]:
    """Give the referee, the known pair errors and the number of duels."""
    strategy, threshold = document["strategy"], document["vcf_threshold"]
    check_parameters("the model", {"strategy": strategy, "vcf_threshold": threshold})
    entrants = archive.integers("entrants", 0, n_classes, None)
    require(2 <= len(set(entrants.tolist())) == len(entrants), "its entrants are impossible")
    family, n_pairs = family_of(strategy, n_classes), n_classes * (n_classes - 1) // 2
    n_nodes = len(entrants) - 1 if family == "tree" else 0
    children = archive.integers("children", -n_classes, n_nodes, n_nodes, 2).astype(np.int64)
    if n_nodes:
        each_once = sorted(children.ravel()) == sorted([*~entrants, *range(1, n_nodes)])
        downward = ((children < 0) | (children > np.arange(n_nodes)[:, None])).all()
        require(each_once and downward, "its tree is not a tree")
    sigmoids = archive.floats("node_sigmoids", None, 2)
    needs_sigmoids = strategy == "apbdt" or "calibration_blend" in archive
    require(len(sigmoids) in (n_nodes, n_nodes * needs_sigmoids), "its tree lacks sigmoids")

    names = [name for name in ("cv", "support", "margin") if f"pair_errors_{name}" in archive]
    pair_errors = {name: archive.floats(f"pair_errors_{name}", n_pairs) for name in names}
    errors = archive.floats("order_errors", n_pairs * STRATEGIES[strategy].needs_pair_errors)
    in_range = all(
        ((each >= 0) & (each <= 1 + 1e-9)).all() for each in (errors, *pair_errors.values())
    )
    is_ordered = "support" in names or not (names or len(errors))
    require(
        in_range and is_ordered and (family == "pairs" or not names),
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
    return referee, pair_errors, {"pairs": n_pairs, "rest": n_classes, "tree": n_nodes}[family]


def _read_machine(
    document: dict[str, Any], archive: Archive, n_duels: int, planes_per_duel: int
) -> Machine:
    name, numbers = (
        document["kernel"]["kind"],
        {key: document["kernel"][key] for key in Kernel._fields[1:]},
    )
    check_parameters("the model", {"kernel": name, **numbers})
    gamma, coef0, degree = numbers.values()
    kernel = Kernel(KERNEL_NAMES.index(name), float(gamma), float(coef0), int(degree))
    n_rows, width = document["shape_fit"]
    is_precomputed, n_planes = kernel.kind == PRECOMPUTED, n_duels * planes_per_duel
    support = archive.integers("support", 0, min(n_rows, width) if is_precomputed else n_rows, None)
    shape = (0, 0) if is_precomputed else (len(support), width + bool(document["spare_column"]))
    return Machine(
        kernel,
        archive.matrix("vectors", *shape),
        support,
        archive.csr("coefficients", n_planes, len(support)),
        archive.floats("biases", n_planes),
        archive.floats("scales", n_planes if planes_per_duel == 2 else 0),
    )


def _read_calibration(archive: Archive, referee: Referee, n_duels: int) -> Calibration | None:
    if "calibration_blend" not in archive:
        return None
    has_two_views = referee.n_classes > 2 and referee.family != "tree"
    return Calibration(
        archive.floats("calibration_sigmoids", n_duels * has_two_views, 2),
        float(archive.floats("calibration_slope", 1)[0]),
        archive.floats("calibration_blend", 1 + has_two_views),
    )


def restore_classifier(document: dict[str, Any], archive: Archive) -> KernelClassifier:
    """Put a classifier together again, checking every part."""
    parameters = {name: from_json(value) for name, value in document["parameters"].items()}
    model = CLASSIFIERS[document["type"]](**parameters)
    model._check_parameters()
    n_rows, width = document["shape_fit"]
    is_possible = (
        all(type(length) is int for length in (n_rows, width)) and 0 < width < MAX_FEATURES
    )
    require(is_possible, "its number of features is impossible")
    require(
        isinstance(model, ImportedSVC) or not document["spare_column"], "its width is impossible"
    )
    model.classes_ = _read_classes(document, archive)
    n_classes = len(model.classes_)
    referee, pair_errors, n_duels = _read_referee(document, archive, n_classes)
    referee = replace(referee, break_ties=bool(model.break_ties))
    machine = _read_machine(document, archive, n_duels, 2 if isinstance(model, NPSVC) else 1)
    model._fitted = Fitted(
        machine, referee, pair_errors, _read_calibration(archive, referee, n_duels)
    )

    n_support = archive.integers("n_support", 0, len(machine.support) + 1, n_classes)
    require(n_support.sum() == len(machine.support), "its support vectors do not add up")
    model._set_views(n_support)
    model.n_iter_ = archive.array("n_iter", "i", (len(machine.biases),))
    model.class_weight_ = archive.floats("class_weight", n_classes)
    model.shape_fit_, model.n_features_in_ = (n_rows, width), width
    model.fit_status_ = int(document["fit_status"])
    if names := document["feature_names"]:
        require(
            len(names) == width and all(isinstance(name, str) for name in names),
            "its feature names do not fit",
        )
        model.feature_names_in_ = np.array(names, object)
    if isinstance(model, ImportedSVC):
        model.first_index = int(bool(document["first_index"]))
    return model
