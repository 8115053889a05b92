"""What adding and removing classes share: which pairs stay, and what follows for the model."""

from dataclasses import replace
from typing import Any

import numpy as np

from duelsvm.core.arrays import Array
from duelsvm.estimators.capabilities import Use
from duelsvm.estimators.protocol import Classifier, Model, assemble, fitted_of, require, settings_of
from duelsvm.strategies.referee import Referee
from duelsvm.training.parts import Parts


def pairs_among(is_chosen: Array) -> Array:
    """Mark the pairs both of whose classes are chosen."""
    first, second = np.triu_indices(len(is_chosen), 1)
    return np.asarray(is_chosen[first] & is_chosen[second])


def planes_of(duels: Array, per_duel: int) -> Array:
    """List the planes of some duels."""
    return np.ravel(duels[:, None] * per_duel + np.arange(per_duel))


def for_classes(model: Any, classes: Array) -> Any:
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


def updatable_parts(model: Classifier) -> Parts:
    """Give a model's parts, if its classes can be changed."""
    parts: Parts = fitted_of(model)
    require(model, Use.UPDATE)
    return parts


def refereed(model: Classifier, parts: Parts, entrants: Array) -> Parts:
    """Give changed parts a referee for their classes."""
    settings = settings_of(for_classes(model, parts.classes))
    settings = replace(settings, strategy=parts.referee.strategy)
    draft = Referee(settings.strategy, len(parts.classes), entrants)
    return replace(parts, referee=settings.referee(parts.classes, draft, parts.pair_errors))


def with_parts(model: Model, parts: Parts) -> Model:
    """Give a model like this one, for parts that have other classes."""
    template: Model = for_classes(model, parts.classes)
    return assemble(template, parts)
