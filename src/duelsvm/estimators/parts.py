"""A fitted kernel classifier as plain parts, and the one way to build one without training.

To derive a model, change some parts::

    smaller = assemble(model, replace(take_apart(model), machine=..., n_support=...))
"""

from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from duelsvm.core.arrays import Array
from duelsvm.core.kernels.functions import PRECOMPUTED
from duelsvm.core.machine.model import Machine
from duelsvm.estimators.base import Fitted
from duelsvm.estimators.kernel_classifier import KernelClassifier
from duelsvm.estimators.queries import planes_per_duel
from duelsvm.strategies.referee import Referee
from duelsvm.training.calibration.probabilities import Calibration

Classifier = TypeVar("Classifier", bound=KernelClassifier)


@dataclass(frozen=True, eq=False, kw_only=True)
class Parts:
    """All that a fitted model knows, but for its parameters and a warm start's memory."""

    classes: Array
    machine: Machine
    referee: Referee
    n_support: Array
    """How many of the machine's vectors each class has. They lie class by class."""
    shape_fit: tuple[int, ...]
    """The shape of the training data, whose width is that of the rows to predict."""
    pair_errors: dict[str, Array] = field(default_factory=dict)
    calibration: Calibration | None = None
    feature_names: Array | None = None
    class_weight: Array | None = None
    """None stands for 1 each."""
    n_iter: Array | None = None
    """None stands for 0 each."""
    fit_status: int = 0
    training_rows: Any = None
    """What a callable kernel is evaluated against."""
    first_index: int = 1
    """The number of the first feature, in a model that was read from LIBSVM."""

    is_compressed: bool = False
    """Whether the vectors are a basis that all duels share, and not training rows."""

    @property
    def has_spare_column(self) -> bool:
        """Tell whether the vectors have the extra column that lets rows be of any width."""
        return bool(self.machine.vectors.shape[1] > self.shape_fit[-1])


def take_apart(model: KernelClassifier) -> Parts:
    """Give a fitted model's parts. The arrays are its own, so replace them and do not edit them."""
    check_is_fitted(model)
    return Parts(
        classes=model.classes_,
        machine=model._fitted.machine,
        referee=model._referee,
        n_support=model.n_support_,
        shape_fit=model.shape_fit_,
        pair_errors=model._fitted.pair_errors,
        calibration=model._fitted.calibration,
        feature_names=getattr(model, "feature_names_in_", None),
        class_weight=model.class_weight_,
        n_iter=model.n_iter_,
        fit_status=model.fit_status_,
        training_rows=model._training_rows if callable(model.kernel) else None,
        first_index=getattr(model, "first_index", 1),
        is_compressed=model._variant == "compressed",
    )


def _check_agreement(model: KernelClassifier, parts: Parts) -> None:
    """Compare the parts' sizes, since compiled code has no bounds checks."""
    machine, referee, n_classes = parts.machine, parts.referee, len(parts.classes)
    n_planes, n_vectors = referee.n_duels * planes_per_duel(model), len(machine.support)
    spare = hasattr(model, "first_index") and parts.has_spare_column
    shape = (
        (0, 0) if machine.kernel.kind == PRECOMPUTED else (n_vectors, parts.shape_fit[1] + spare)
    )
    by_class = [parts.n_support, *([] if parts.class_weight is None else [parts.class_weight])]
    agreements = {
        "classes": referee.n_classes == n_classes
        and all(len(each) == n_classes for each in by_class),
        "duels": machine.n_duels == referee.n_duels
        and all(len(errors) == referee.n_duels for errors in parts.pair_errors.values()),
        "planes": machine.coefficients.shape[0] == len(machine.biases) == n_planes
        and (parts.n_iter is None or len(parts.n_iter) == n_planes),
        "support vectors": machine.coefficients.shape[1] == parts.n_support.sum() == n_vectors
        and machine.vectors.shape[0] == shape[0],
        "features": machine.vectors.shape[1] == shape[1],
    }
    for what, agree in agreements.items():
        if not agree:
            raise ValueError(f"The model's parts disagree on the number of {what}.")


def assemble(template: Classifier, parts: Parts) -> Classifier:
    """Build a fitted model with the type and parameters of a template, which is left as it is.

    The parts' sizes are checked against each other. The indices within them are trusted.
    """
    model = type(template)(**template.get_params(deep=False))
    _check_agreement(model, parts)
    machine, referee = parts.machine, replace(parts.referee, break_ties=bool(model.break_ties))
    model.classes_ = parts.classes
    model._fitted = Fitted(machine, referee, parts.pair_errors, parts.calibration)
    model._set_attributes(
        n_support=parts.n_support,
        shape_fit=parts.shape_fit,
        class_weight=np.ones(len(parts.classes))
        if parts.class_weight is None
        else parts.class_weight,
        n_iter=np.zeros(len(machine.biases), np.int64) if parts.n_iter is None else parts.n_iter,
        fit_status=parts.fit_status,
        is_compressed=parts.is_compressed,
    )
    if parts.training_rows is None:
        model.n_features_in_ = parts.shape_fit[1]
    else:
        model._training_rows = parts.training_rows
    if parts.feature_names is not None:
        model.feature_names_in_ = parts.feature_names
    if hasattr(model, "first_index"):
        model.first_index = parts.first_index
    return model
