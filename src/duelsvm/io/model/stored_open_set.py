"""An `OpenSetClassifier` in the model file: its estimator, its threshold, and the evidence."""

from typing import Any

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.estimators.combining import OPEN_SET, check_combines
from duelsvm.estimators.familiarity import Evidence
from duelsvm.estimators.open_set import OpenSetClassifier, adopt, evidence_of
from duelsvm.estimators.queries import check_trainable
from duelsvm.io.model.archive import Archive, require
from duelsvm.io.model.stored_classifier import (
    restore_classifier,
    restore_template,
    store_classifier,
    store_template,
)
from duelsvm.io.model.values import from_json, to_json

PARAMETERS = ("reject_rate", "unknown_label", "cv")


def store_open_set(model: OpenSetClassifier) -> tuple[dict[str, Any], dict[str, Array]]:
    """Give a fitted model's document and arrays."""
    evidence, (fitted, arrays) = evidence_of(model), store_classifier(model.estimator_)
    document = {
        "type": OpenSetClassifier.__name__,
        "version": 2,
        "estimator": store_template(model.estimator),
        "parameters": {name: to_json(getattr(model, name)) for name in PARAMETERS},
        "threshold": to_json(float(model.threshold_)),
        "fitted": fitted,
    }
    return document, arrays | {
        "evidence_signs": evidence.signs,
        "evidence_labels": evidence.labels,
        "evidence_weights": evidence.weights,
    }


def restore_open_set(document: dict[str, Any], archive: Archive) -> OpenSetClassifier:
    """Put the model together again, checking every part."""
    parameters = {name: from_json(document["parameters"][name]) for name in PARAMETERS}
    model = OpenSetClassifier(restore_template(document["estimator"]), **parameters)
    check_trainable(model)
    svm, signs = (
        restore_classifier(document["fitted"], archive),
        archive.floats("evidence_signs", None, 2),
    )
    check_combines(svm, OPEN_SET)
    require(hasattr(svm, "predict_proba"), "it has lost its probabilities")
    labels = archive.integers("evidence_labels", 0, len(svm.classes_), len(signs))
    weights, threshold = (
        archive.floats("evidence_weights", len(signs)),
        float(from_json(document["threshold"])),
    )
    require((weights > 0).all() and not np.isnan(threshold), "its threshold is impossible")
    adopt(model, svm, Evidence(signs, labels, weights)).threshold_ = threshold
    return model
