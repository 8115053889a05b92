"""What the layers above may ask of a classifier, beyond scikit-learn's interface."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from duelsvm.core.arrays import Array
from duelsvm.estimators.base import DuelClassifier
from duelsvm.estimators.kernel_classifier import KernelClassifier
from duelsvm.estimators.parameters import check_parameters
from duelsvm.estimators.wrapper import Wrapper
from duelsvm.strategies.referee import Referee


def check_trainable(model: KernelClassifier | Wrapper) -> None:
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


def predict_class_numbers(model: DuelClassifier | Wrapper, X: Any) -> Array:
    """Do as `predict` does, but give each row's place in `answers_of`."""
    return model._winners(model._checked(X))


def answers_of(model: DuelClassifier | Wrapper) -> Array:
    """List all that `predict` can give: the classes, and then the unknown label if there is one."""
    answers: Array = getattr(model, "_answers", model.classes_)
    return answers


def grade_classes(model: DuelClassifier | Wrapper, X: Any) -> Array:
    """Give every class a score for each row, whatever the shape of `decision_function`."""
    return model._grades(model._checked(X))


def count_duels_played(model: DuelClassifier, X: Any) -> Array:
    """Count the duels that the strategy, as it is defined, plays for each row."""
    return model._map_scores(model._checked(X), model._referee.count_duels)


def settings_of(model: KernelClassifier | Wrapper) -> KernelClassifier:
    """Give the SVM whose parameters describe a model: itself, or the one inside it."""
    return model.estimator if isinstance(model, Wrapper) else model


def svms_in(model: KernelClassifier | Wrapper) -> list[KernelClassifier]:
    """List the fitted SVMs that make up a model."""
    return model._svms if isinstance(model, Wrapper) else [model]


def count_fitted_rows(model: KernelClassifier | Wrapper) -> int:
    """Count the rows that a model was fitted on."""
    return int(model.n_samples_fit_ if isinstance(model, Wrapper) else model.shape_fit_[0])


def use_threads(model: Any, n_jobs: int | None) -> Any:
    """Have a fitted model predict on so many threads, by default on all, and give it back."""
    for svm in (settings_of(model), getattr(model, "estimator_", None)):
        if svm is not None:
            svm.n_jobs = n_jobs or -1
            check_parameters("the model", {"n_jobs": svm.n_jobs})
    return model
