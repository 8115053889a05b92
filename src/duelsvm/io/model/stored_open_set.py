"""An `OpenSetClassifier` in the model file: its estimator, its threshold, and the evidence."""

from typing import Any

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.estimators.capabilities import Use
from duelsvm.estimators.known_classes import EVEN, Evidence, KnownClasses
from duelsvm.estimators.open_set import OpenSetClassifier
from duelsvm.estimators.protocol import assemble, fitted_of, require, settings_of
from duelsvm.io.model.stored_classifier import (
    restore_classifier,
    restore_template,
    store_classifier,
    store_template,
)
from duelsvm.storage.archive import Archive, ensure
from duelsvm.storage.values import from_json, to_json

PARAMETERS = ("reject_rate", "unknown_label", "cv")


def store_open_set(model: OpenSetClassifier) -> tuple[dict[str, Any], dict[str, Array]]:
    """Give a fitted model's document and arrays."""
    evidence, (fitted, arrays) = fitted_of(model).evidence, store_classifier(model.estimator_)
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
    settings_of(model)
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
