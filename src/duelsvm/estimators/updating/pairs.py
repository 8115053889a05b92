"""What adding and removing classes share: which pairs stay, and what follows for the model."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.estimators.combining import UPDATE, check_combines
from duelsvm.estimators.kernel_classifier import KernelClassifier
from duelsvm.estimators.parts import Parts, assemble, take_apart
from duelsvm.strategies.catalogue import STRATEGIES
from duelsvm.strategies.referee import Referee

Classifier = TypeVar("Classifier", bound=KernelClassifier)


def updatable_parts(model: KernelClassifier) -> Parts:
    """Take a model apart, if its classes can be changed."""
    parts = take_apart(model)
    check_combines(model, UPDATE)
    if not STRATEGIES[strategy := parts.referee.strategy].family.is_pairwise:
        raise ValueError(
            f"Strategy {strategy!r} is not pairwise: its duels mix many classes, so none can be "
            "added or removed. Train again, with a strategy such as 'max_wins'."
        )
    return parts


def pairs_among(is_chosen: Array) -> Array:
    """Mark the pairs both of whose classes are chosen."""
    first, second = np.triu_indices(len(is_chosen), 1)
    return np.asarray(is_chosen[first] & is_chosen[second])


def planes_of(duels: Array, per_duel: int) -> Array:
    """List the planes of some duels."""
    return np.ravel(duels[:, None] * per_duel + np.arange(per_duel))


def for_classes(model: Classifier, classes: Array) -> Classifier:
    """Give an unfitted model whose parameters name no other classes. New ones come last."""
    labels, parameters = dict.fromkeys(classes.tolist()), model.get_params(deep=False)
    if model.class_order is not None:
        parameters["class_order"] = [
            it for it in dict.fromkeys(model.class_order) | labels if it in labels
        ]
    if isinstance(model.class_weight, dict):
        parameters["class_weight"] = {k: v for k, v in model.class_weight.items() if k in labels}
    if not isinstance(model.cv, int) and not hasattr(model.cv, "split"):
        parameters["cv"] = 5  # Fixed splits speak of the old rows.
    return type(model)(**parameters)


def rebuilt(model: Classifier, parts: Parts, entrants: Array, **changes: Any) -> Classifier:
    """Assemble a model from changed parts, with a referee for their classes."""
    parts = replace(parts, **changes)
    template = for_classes(model, parts.classes)
    template.classes_, ratios = parts.classes, parts.pair_errors.get("support", np.empty(0))
    draft = Referee(parts.referee.strategy, len(parts.classes), entrants, support_ratios=ratios)
    referee = template._configure_referee(draft, parts.pair_errors)
    return assemble(template, replace(parts, referee=referee))
