"""What the layers above may ask of a classifier, beyond scikit-learn's interface."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from duelsvm.core.arrays import Array
from duelsvm.estimators.base import DuelClassifier
from duelsvm.estimators.kernel_classifier import KernelClassifier
from duelsvm.strategies.referee import Referee


def check_trainable(model: KernelClassifier) -> None:
    """Raise now what `fit` would raise about the parameters."""
    model._check_combination()


def reads_features(model: KernelClassifier) -> bool:
    """Tell whether the kernel is computed here, and not precomputed or by a callable."""
    return model._has_features


def planes_per_duel(model: KernelClassifier) -> int:
    """Check the parameters, and ask the learner how many planes it trains for a duel."""
    model._check_parameters()
    return model._learner().n_planes


def referee_of(model: DuelClassifier) -> Referee:
    """Give a fitted model's strategy, with all that it learned."""
    check_is_fitted(model)
    return model._referee


def predict_class_numbers(model: DuelClassifier, X: Any) -> Array:
    """Do as `predict` does, but give each row's place in `classes_`."""
    return model._winners(model._checked(X))


def count_duels_played(model: DuelClassifier, X: Any) -> Array:
    """Count the duels that the strategy, as it is defined, plays for each row."""
    return model._map_scores(model._checked(X), model._referee.count_duels)
